"""The PTX for other hosts: its text, ptxas, and plain launches on the simulator and through the driver."""

import random
import re
import subprocess
import warnings

import numpy as np
import pytest
from random_formulas import P, jump, loop, random_atom
from simulator import SimulatedGpu
from simulator.machine import Executable
from test_assembly import AVX2_FEATURES, ELF_AARCH64, ELF_CUDA, ELF_X86_64, elf_machine, ptxas  # noqa: F401
from test_nox_compiled import UNUSUAL, chain
from test_nox_language import CASES, COUNTDOWN, evaluated, expected_of

from swirlforge import nox
from swirlforge.compiler.target import Target
from swirlforge.nox.export import trace_parallel, trace_single
from swirlforge.nox.lowering import Column, map_formula
from swirlforge.nox.nouns import leaves_of
from swirlforge.runtime.assemble import assemble, emit_text

BUDGET = 30_000
UNTOUCHED = 0x5555555555555555
CALLING = chain(lambda n, rest: f"[{5 + n % 3} {rest} [0 2]]", 300, "[8 [0 6]]")
"""Long enough for its arithmetic to be called."""
EVERY_PATTERN = (
    f"[3 [4 [10 [0 2] [0 6]] [14 [13 [0 2]] [11 [0 6] [1 3]]] [7 [8 [0 2]] [12 [1 9] [9 [0 2] [0 6]]]]] {COUNTDOWN}]"
)
COMPILED_CASES = [case for case in CASES if case["name"] != "ext_non_tail_recursion"]


def stored(outcome, width=1):
    return [P + nox.Status[outcome]] * width if isinstance(outcome, str) else leaves_of(outcome)


def launch_on_simulator(device, formula, parameters, parallel, blocks, threads, arguments):
    program = (trace_parallel if parallel else trace_single)(nox.compile(formula, parameters).residual, BUDGET)
    device._order.settle()
    Executable(program).run(device._heap, device._order, -(-blocks * threads // 32), arguments)


def launch_by_driver(device, formula, parameters, parallel, blocks, threads, arguments):
    from cuda.bindings import driver

    from swirlforge.runtime.cuda_driver import check

    text = nox.to_ptx(formula, parameters, parallel=parallel, budget=BUDGET)
    check(driver.cuCtxSynchronize())
    loaded = driver.cuModuleLoadData(text.encode() + b"\0")
    if loaded[0] == driver.CUresult.CUDA_ERROR_JIT_COMPILER_NOT_FOUND:
        warnings.warn("this driver has no PTX compiler, so nvJitLink assembles the module", stacklevel=1)
        loaded = driver.cuModuleLoadData(assemble(text, device.target))
    module = check(loaded)
    entry = check(driver.cuModuleGetFunction(module, b"main_parallel" if parallel else b"main"))
    values = np.array(arguments, np.uint64)
    pointers = values.ctypes.data + 8 * np.arange(values.size)
    check(driver.cuLaunchKernel(entry, blocks, 1, 1, threads, 1, 1, 0, 0, pointers.ctypes.data, 0))
    check(driver.cuCtxSynchronize())
    check(driver.cuModuleUnload(module))


@pytest.fixture
def launch(device):
    if not device.target.is_gpu:
        pytest.skip("plain entries are for GPUs")
    with device.activated():
        yield launch_on_simulator if isinstance(device, SimulatedGpu) else launch_by_driver


def test_main_gives_every_case(device, launch):
    found, result = {}, device.empty(2)
    for case in COMPILED_CASES:
        parameters = [*map(int, case["params"])]
        launch(device, case["formula"], len(parameters), False, 1, 1, [*parameters, result.address])
        found[case["name"]] = device.download(result, 2).view(np.uint64).tolist()
    assert found == {case["name"]: stored(expected_of(case)) for case in COMPILED_CASES}


@pytest.mark.parametrize(
    ("formula", "width", "threads"),
    [("[6 [0 6] [0 2]]", 1, 1024), (EVERY_PATTERN, 2, 100), (CALLING, 1, 256)],
    ids=["difference", "every pattern", "calling"],
)
def test_main_parallel_covers_many_blocks_and_no_more(device, launch, formula, width, threads):
    rng, parsed, count = random.Random(0), nox.parse(formula), 2501
    rows = [(random_atom(rng), random_atom(rng)) for _ in range(61)]
    expected = [stored(evaluated(parsed, *row, budget=BUDGET), width) for row in rows]
    order = np.random.default_rng(0).integers(len(rows), size=count)
    inputs = [device.upload(column) for column in np.array(rows, np.uint64)[order].T]
    output = device.upload(np.full((count + 50, width), UNTOUCHED, np.uint64))
    launch(
        device, parsed, 2, True, count // threads + 2, threads, [*(i.address for i in inputs), output.address, count]
    )
    found = device.download(output, output.words).view(np.uint64).reshape(-1, width).tolist()
    assert found == [expected[row] for row in order] + [[UNTOUCHED] * width] * 50


@pytest.mark.parametrize(
    ("parameters", "parallel", "entry", "names"),
    [
        (0, False, "main", ["result_ptr"]),
        (2, False, "main", ["param0", "param1", "result_ptr"]),
        (2, True, "main_parallel", ["input0_ptr", "input1_ptr", "output_ptr", "count"]),
    ],
)
def test_the_signatures_are_tridents(parameters, parallel, entry, names):
    text = nox.to_ptx("[1 5]", parameters, parallel=parallel)
    assert text.startswith(".version 7.0\n.target sm_70\n.address_size 64\n")
    assert re.findall(r"\.entry (\w+)\((.*)\)", text) == [(entry, ", ".join(f".param .u64 {n}" for n in names))]
    assert not re.search("griddepcontrol|maxntid|sync", text)


@pytest.mark.parametrize("arch", ["sm_75", "sm_90", "sm_120"])
def test_ptxas_assembles_the_modules(ptxas, arch, tmp_path):  # noqa: F811
    formulas = [("[1 5]", 0), ("42", 0), (loop(jump()), 0), (EVERY_PATTERN, 2), (CALLING, 2)]
    formulas.append((UNUSUAL["a loop under 40 branches"], 1))
    source, cubin = tmp_path / "formula.ptx", tmp_path / "formula.cubin"
    for formula, parameters in formulas:
        for parallel in (False, True):
            source.write_text(nox.to_ptx(formula, parameters, parallel=parallel))
            result = subprocess.run([ptxas, f"-arch={arch}", source, "-o", cubin], capture_output=True, text=True)
            assert (result.returncode, result.stderr) == (0, "")
            assert elf_machine(cubin.read_bytes()) == ELF_CUDA


@pytest.mark.parametrize(
    ("target", "machine"),
    [
        pytest.param(Target("sm_90"), ELF_CUDA, id="sm_90"),
        pytest.param(Target("x86_64-unknown-linux-gnu", AVX2_FEATURES), ELF_X86_64, id="avx2"),
        pytest.param(Target("aarch64-unknown-linux-gnu", "+neon"), ELF_AARCH64, id="neon"),
    ],
)
def test_the_array_kernel_assembles(target, machine):
    if target.is_gpu:
        pytest.importorskip("cuda.bindings")
    columns = Column(2, True, False), Column(1, False, True)
    for formula in ("[5 [0 2] [0 6]]", EVERY_PATTERN, CALLING):
        program = map_formula.trace(target, nox.compile(formula, 2).residual, columns)
        assert elf_machine(assemble(emit_text(program), target)) == machine
