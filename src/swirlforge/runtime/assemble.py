"""From emitted text to machine code: nvJitLink for a GPU, LLVM for a CPU. Neither needs a device."""

import os
from functools import cache

from swirlforge.compiler.ir import Program
from swirlforge.compiler.llvm import emit_llvm
from swirlforge.compiler.ptx import emit_ptx
from swirlforge.compiler.target import Target


def emit_text(program: Program) -> str:
    return emit_ptx(program) if program.target.is_gpu else emit_llvm(program)


def assemble(text: str, target: Target) -> bytes:
    """A cubin or an object file."""
    return _cubin(text, target) if target.is_gpu else _object_file(text, target)


@cache
def host_target() -> Target:
    import llvmlite.binding as llvm

    # The feature list is exact, whereas LLVM misnames some processors.
    features = llvm.get_host_cpu_features()
    if os.environ.get("SWIRLFORGE_AVX512") == "0":
        features.update({name: False for name in features if name.startswith(("avx512", "avx10"))})
    return Target(llvm.get_process_triple(), features.flatten())


def _cubin(text: str, target: Target) -> bytes:
    from cuda.bindings import nvjitlink

    options = [f"-arch={target.arch}", "-no-cache"]
    linker = nvjitlink.create(len(options), options)
    try:
        source = text.encode() + b"\0"
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, source, len(source), "kernel")
        nvjitlink.complete(linker)
        cubin = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, cubin)
    except nvjitlink.nvJitLinkError as error:
        log = bytearray(nvjitlink.get_error_log_size(linker))
        nvjitlink.get_error_log(linker, log)
        raise RuntimeError(f"PTX for {target.arch} did not assemble: {log.decode()}") from error
    finally:
        nvjitlink.destroy(linker)
    return bytes(cubin)


def _object_file(text: str, target: Target) -> bytes:
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    # Where only the low words of a product matter, LLVM would take DQ's 64-bit product, which is 3 times as slow.
    features = target.features + ",-avx512dq" * ("+avx512dq" in target.features)
    machine = llvm.Target.from_triple(target.arch).create_target_machine(
        features=features, opt=2, reloc="pic", codemodel="small"
    )
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = target.arch, str(machine.target_data)
        # Our own passes have done the rest, and LLVM's would move the idioms that select vector products apart.
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        return bytes(machine.emit_object(module))
