"""Every kind of kernel assembles for the machines that we may not have."""

import importlib
import importlib.metadata
import os
import pkgutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import pytest
from naive.bn254 import NaiveBn254Hash, Q, to_numbers, to_words
from simulator import SimulatedGpu
from vectors_index import VECTORS, job_of

from swirlforge import kernels, prover
from swirlforge.compiler.kernel import Kernel
from swirlforge.compiler.target import Target
from swirlforge.kernels import (
    faults,
    host_list,
    inversion,
    layouts,
    lookups,
    merkle,
    reversal,
    sponges,
    stages,
    tapes,
)
from swirlforge.kernels.hashing import HASHERS, BabyBearPoseidon2
from swirlforge.kernels.rowwise import fill_rows
from swirlforge.library import row_number, rowwise
from swirlforge.prover.prover import Prover
from swirlforge.runtime.assemble import assemble, emit_text, host_target
from swirlforge.runtime.cpu import CpuDevice

AVX2_FEATURES = "+avx2,+fma"
ELF_X86_64, ELF_AARCH64, ELF_CUDA = 62, 183, 190
FULL_SIZE_N_STACK = 20
BN254_KERNELS = {"hash_rows", "observe_digest", "product_round"}
HOST_KERNELS = host_list.host_kernels(BabyBearPoseidon2())


def requests_of(key, tier):
    device = SimulatedGpu()
    Prover(key, device, tier).compile()
    return device.requests


def kernels_beside_the_prover():
    """The debugger's and the library's, which are asked for only when they are needed."""
    on_tapes = (faults.find_broken_rows, faults.sum_fingerprints, faults.follow_messages, tapes.evaluate_roots)
    plain = [inversion.invert, reversal.reverse_rows, reversal.scale_words, sponges.permute_states]
    plain += [lookups.clear_slots, lookups.index_rows, lookups.count_lookups, lookups.reduce_sums]
    passes = [*stages.plan_passes(22, range(22), True, 0, True), *stages.plan_passes(6, range(2, 6), False, 3, False)]
    row = rowwise(lambda x, y: [x / y, x.to_int() // row_number() >> y.to_int()]).trace(((), None))
    return [
        *((kernel, (tapes.Capacity(tapes.FEWEST_SLOTS),)) for kernel in on_tapes),
        *((kernel, ()) for kernel in plain),
        *((stages.mle_pass, (work,)) for work in passes),
        *((layouts.convert, (layouts.Element(1, "i", True), walk)) for walk in layouts.Walk),
        (sponges.digest_rows, (BabyBearPoseidon2(),)),
        (fill_rows, (row.recording,)),
    ]


@cache
def specialised_kernels():
    """All that the VM needs on the tape tier at full size, and one of each kind from two compiled tiers.

    The small key's skip domain is too large for registers, which gives its kernels their other form. BN254's
    permutation is long, so only a few kernels stand for that configuration.
    """
    vm = job_of("vm-sort").key
    vm = replace(vm, params=replace(vm.params, n_stack=FULL_SIZE_N_STACK))
    requests = requests_of(vm, "tape")
    for key in (vm, job_of("skip-6").key):
        requests += {request.kernel: request for request in requests_of(key, "compiled")}.values()
    root = {request.kernel: request for request in requests_of(job_of("bn254-1").key, "tape")}
    requests += [request for request in root.values() if request.kernel.name in BN254_KERNELS]
    distinct = {request.key: (request.kernel, request.specialisation) for request in requests}
    return [*distinct.values(), *kernels_beside_the_prover()]


def texts_for(target):
    wanted = specialised_kernels() + ([] if target.is_gpu else HOST_KERNELS)
    return [emit_text(kernel.trace(target, *specialisation)) for kernel, specialisation in wanted]


def elf_machine(code):
    assert code[:4] == b"\x7fELF"
    return int.from_bytes(code[18:20], "little")


@pytest.fixture
def ptxas():
    try:
        return next(file.locate() for file in importlib.metadata.files("nvidia-cuda-nvcc") if file.name == "ptxas")
    except importlib.metadata.PackageNotFoundError:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip("ptxas comes with the package nvidia-cuda-nvcc, which is not installed")


def test_no_kind_of_kernel_is_left_out():
    modules = [
        importlib.import_module(module.name)
        for package in (kernels, prover)
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    ]
    defined = {value.name for module in modules for value in vars(module).values() if isinstance(value, Kernel)}
    assert {kernel.name for kernel, _ in specialised_kernels() + HOST_KERNELS} == defined


@pytest.mark.parametrize("arch", ["sm_80", "sm_89", "sm_90", "sm_120"])
def test_ptxas_assembles_every_kernel(ptxas, arch, tmp_path):
    def run_ptxas(number, text):
        source, cubin = tmp_path / f"{number}.ptx", tmp_path / f"{number}.cubin"
        source.write_text(text)
        result = subprocess.run([ptxas, f"-arch={arch}", source, "-o", cubin], capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return elf_machine(cubin.read_bytes())

    # Only the kernels that hash have two forms.
    texts = {text for fast_f64 in (False, True) for text in texts_for(Target(arch, fast_f64=fast_f64))}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        assert set(pool.map(run_ptxas, range(len(texts)), texts)) == {ELF_CUDA}


@pytest.mark.parametrize("arch", [80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121])
def test_the_assembler_takes_our_ptx_for_every_gpu_that_it_knows(arch):
    pytest.importorskip("cuda.bindings")
    target = Target(f"sm_{arch}")
    assert elf_machine(assemble(emit_text(reversal.scale_words.trace(target)), target)) == ELF_CUDA


@pytest.mark.parametrize(
    ("target", "machine"),
    [
        pytest.param(Target("x86_64-unknown-linux-gnu", AVX2_FEATURES), ELF_X86_64, id="avx2"),
        pytest.param(Target("aarch64-unknown-linux-gnu", "+neon"), ELF_AARCH64, id="neon"),
    ],
)
def test_llvm_compiles_every_kernel(target, machine):
    assert {elf_machine(assemble(text, target)) for text in texts_for(target)} == {machine}


@pytest.mark.parametrize("tier", ["tape", "compiled"])
def test_a_cpu_limited_to_avx2_proves(tier):
    if not set(AVX2_FEATURES.split(",")) <= set(host_target().features.split(",")):
        pytest.skip("this CPU has no AVX2")
    device, job = CpuDevice(), job_of("one-row")
    device.target = replace(device.target, features=AVX2_FEATURES)
    assert Prover(job.key, device, tier).prove(job.traces) == VECTORS["one-row"].proof.read_bytes()


@pytest.mark.parametrize("features", [AVX2_FEATURES, "+avx2"], ids=["in f64", "in integers"])
def test_a_cpu_limited_to_avx2_compresses_in_bn254(features):
    if not set(features.split(",")) <= set(host_target().features.split(",")):
        pytest.skip("this CPU has no AVX2")
    device, nodes = CpuDevice(), to_words(Q - 1 - 7**i for i in range(40))
    device.target, buffer = replace(device.target, features=features), device.upload(nodes)
    device.kernel(merkle.compress_level, HASHERS["bn254"]).map(20, buffer, buffer)
    assert to_numbers(device.download(buffer, 8 * 20)) == to_numbers(NaiveBn254Hash().compress(nodes[:20], nodes[20:]))
