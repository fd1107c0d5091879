"""The kernel cache spares later processes all compiling, runs only the user's own code, and need not be whole."""

import errno
import os
import shutil
import stat
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from vectors_index import VECTORS, job_of

import swirlforge
from swirlforge.cli import main
from swirlforge.compiler.kernel import kernel
from swirlforge.compiler.memory import Ptr
from swirlforge.compiler.target import Target
from swirlforge.compiler.values import Int
from swirlforge.kernels.reversal import scale_words
from swirlforge.prover.prover import Prover
from swirlforge.runtime import cache, cache_files
from swirlforge.runtime.assemble import host_target
from swirlforge.runtime.cache import Request, compile_all
from swirlforge.runtime.cpu import CpuDevice
from swirlforge.runtime.words import copy_words

BLOCK = 4096
PROVE_WITHOUT_A_COMPILER = """
import sys
from swirlforge.protocol.job import load_job
from swirlforge.prover.prover import Prover
from swirlforge.runtime import cache

del cache._compile
job = load_job(sys.argv[1])
sys.stdout.buffer.write(Prover(job.key, "cpu", "compiled").prove(job.traces))
"""
COPY_AND_EVICT = """
import sys, numpy as np
from swirlforge.runtime import cache_files, cpu, words

cache_files.LIMIT_BYTES = 6 * 4096
sys.stdin.read()
for round in range(20):
    device = cpu.CpuDevice()
    source, copy = device.upload(np.arange(3, dtype=np.uint32)), device.zeros(3)
    device.kernel(words.copy_words).map(3, copy, source)
    print(*device.download(copy, 3))
    cache_files.write(f"{round:064x}.data", bytes(5000))
"""


@kernel()
def write_square(value: int, /, result: Ptr[Int]) -> None:
    result[0] = Int.of(value * value)


def square(value):
    """On a new device, which has loaded nothing."""
    device = CpuDevice()
    result = device.zeros(1)
    device.kernel(write_square, value)(1, result)
    return device.download(result, 1)[0]


def copies():
    device = CpuDevice()
    source, copy = device.upload(np.arange(3, dtype=np.uint32)), device.zeros(3)
    device.kernel(copy_words).map(3, copy, source)
    return device.download(copy, 3).tolist() == [0, 1, 2]


def name_of(number):
    return f"{number:064x}.data"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SWIRLFORGE_CACHE", str(tmp_path))
    return cache_files.cache_folder()


@pytest.fixture
def assembled(monkeypatch):
    """The texts that get assembled from now on."""
    texts, assemble = [], cache.assemble

    def spy(text, target):
        texts.append(text)
        return assemble(text, target)

    monkeypatch.setattr(cache, "assemble", spy)
    return texts


def test_a_second_process_compiles_nothing():
    vector = VECTORS["preprocessed-cached"]
    # Loading a job compiles the host's hash.
    Prover(job_of(vector.name).key, "cpu", "compiled").compile()
    result = subprocess.run(
        [sys.executable, "-c", PROVE_WITHOUT_A_COMPILER, vector.job],
        capture_output=True,
        env=os.environ | {"PYTHONHASHSEED": "random"},
    )
    assert result.stdout == vector.proof.read_bytes(), result.stderr.decode()


def test_code_is_assembled_once_for_each_text(folder, assembled):
    assert [square(3), square(3), square(-3), square(4)] == [9, 9, 9, 16]
    assert len(assembled) == 2


def test_a_kernel_of_the_user_s_is_never_stale(folder):
    def writing(value):
        # As in a notebook, its source is in no file, and the second has the name of the first.
        names = {"Int": Int, "Ptr": Ptr, "__name__": "__main__"}
        exec(f"def write(out: Ptr[Int]): out[0] = Int.of({value})", names)
        return kernel()(names["write"])

    device = CpuDevice()
    out = device.zeros(2)
    for place, value in enumerate([5, 6]):
        device.kernel(writing(value))(1, out.at(place))
    assert device.download(out, 2).tolist() == [5, 6]


def test_the_key_covers_the_machine():
    cpu, gpu = Target("x86_64-unknown-linux-gnu", "+avx2"), Target("sm_90", driver=13000)
    others = replace(cpu, features="+avx2,+avx512f"), replace(gpu, driver=13010), replace(gpu, arch="sm_89")
    assert len({Request(copy_words, (), target).key for target in (cpu, gpu, *others)}) == 5


def test_machine_code_outlasts_a_driver(folder, assembled):
    pytest.importorskip("cuda.bindings")
    first, second = (compile_all([Request(copy_words, (), Target("sm_90", driver=d))]) for d in (0, 13000))
    assert first == second and len(assembled) == 1


def test_the_key_covers_every_module_and_numpy(tmp_path, monkeypatch):
    package = Path(
        shutil.copytree(Path(swirlforge.__file__).parent, tmp_path / "p", ignore=lambda *_: ["__pycache__", "demo"])
    )
    monkeypatch.setattr(cache, "__file__", str(package / "runtime" / "cache.py"))
    digests = [cache._package_digest.__wrapped__()]
    for name in ("compiler/ptx.py", "nox/patterns.py", "kernels/poseidon2_babybear.json", "columns.py"):
        (package / name).write_text("")
        digests.append(cache._package_digest.__wrapped__())
    monkeypatch.setattr(np, "__version__", "0")
    assert len({*digests, cache._package_digest.__wrapped__()}) == 6


def test_the_folder_and_its_files_are_private(folder):
    umask = os.umask(0)
    try:
        assert copies()
    finally:
        os.umask(umask)
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}


def give_away(path):
    if os.geteuid():
        pytest.skip("only the superuser can give a file away")
    os.chown(path, 12345, -1)


def move_behind_a_link(path):
    path.symlink_to(path.rename(path.with_name("elsewhere")))


EXPOSURES = {
    "another user's": give_away,
    "the group writes": lambda path: path.chmod(0o720),
    "anyone writes": lambda path: path.chmod(0o702),
    "a link": move_behind_a_link,
}


@pytest.mark.parametrize("exposure", EXPOSURES)
@pytest.mark.parametrize("exposed", ["folder", "entry"])
def test_what_another_user_could_have_written_is_not_run(folder, assembled, exposure, exposed):
    assert copies() and copies() and len(assembled) == 1
    EXPOSURES[exposure](folder if exposed == "folder" else next(folder.glob("*.code")))
    assert copies() and len(assembled) == 2


DAMAGE = {
    "emptied": lambda data, other: b"",
    "truncated": lambda data, other: data[:-1],
    "one bit changed": lambda data, other: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
    "another entry's content": lambda data, other: other,
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("kind", ["*.code", "*.link"])
def test_a_damaged_entry_is_made_again(folder, damage, kind):
    assert copies()
    (entry,) = folder.glob(kind)
    compile_all([Request(scale_words, (), host_target())])
    (other,) = set(folder.glob(kind)) - {entry}
    whole = entry.read_bytes()
    entry.write_bytes(DAMAGE[damage](whole, other.read_bytes()))
    assert copies()
    assert entry.read_bytes() == whole


def test_a_proof_is_right_after_its_tables_and_kernels_are_damaged(tmp_path, monkeypatch):
    job, warm, used = job_of("fib"), cache_files.cache_folder(), set()
    Prover(job.key, "cpu", "compiled").prove(job.traces)
    monkeypatch.setattr(cache, "read", lambda name: used.add(name) or cache_files.read(name))
    Prover(job.key, "cpu", "compiled").prove(job.traces)
    monkeypatch.setenv("SWIRLFORGE_CACHE", str(tmp_path))
    folder = cache_files.cache_folder()
    folder.mkdir(0o700)
    for name in used:
        shutil.copy(warm / name, folder)
    for kind in ("*.data", "*.code", "*.link"):
        entry = min(folder.glob(kind), key=lambda path: (path.stat().st_size, path))
        entry.write_bytes(entry.read_bytes()[:-1])
    assert Prover(job.key, "cpu", "compiled").prove(job.traces) == VECTORS["fib"].proof.read_bytes()


def test_an_unwritable_folder_costs_only_time(folder, assembled):
    # A file in the folder's place stops even the superuser.
    folder.touch()
    assert copies() and copies() and len(assembled) == 2


def test_a_read_only_disk_still_serves(folder, assembled, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, "read-only")

    assert copies()
    for name in ("utime", "replace", "unlink"):
        monkeypatch.setattr(os, name, refuse)
    assert copies() and len(assembled) == 1 and square(3) == 9


def test_a_full_disk_costs_only_time_and_keeps_no_scrap(folder):
    limited = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))" + COPY_AND_EVICT
    assert subprocess.check_output([sys.executable, "-B", "-c", limited], input="", text=True) == "0 1 2\n" * 20
    assert [path.suffix for path in folder.glob("[0-9a-f]*")] == [".link"]


def test_eight_processes_write_read_and_evict_at_once(folder):
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    processes = [subprocess.Popen([sys.executable, "-c", COPY_AND_EVICT], text=True, **pipes) for _ in range(8)]
    for process in processes:
        process.stdin.close()
    for process in processes:
        with process:
            assert process.stdout.read() == "0 1 2\n" * 20


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 12 * BLOCK)), min_size=10))
def test_the_size_stays_within_the_limit(writes):
    with TemporaryDirectory() as place, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SWIRLFORGE_CACHE", place)
        patch.setattr(cache_files, "LIMIT_BYTES", 32 * BLOCK)
        for number, size in writes:
            cache_files.write(name_of(number), bytes(size))
            assert cache_files.read(name_of(number)) == bytes(size)
            assert sum(path.stat().st_size for path in Path(place).rglob("*.data")) <= 32 * BLOCK


def test_the_least_recently_used_go_first_and_so_does_a_killed_writer_s_draft(folder, monkeypatch):
    names = [name_of(0) + ".0123456789abcdef", *map(name_of, range(1, 8))]
    for second, name in enumerate(names):
        cache_files.write(name, b"x")
        os.utime(folder / name, (second, second))
    cache_files.read(name_of(1))
    monkeypatch.setattr(cache_files, "LIMIT_BYTES", 8 * BLOCK)
    cache_files.write(name_of(8), b"x")
    assert {path.name for path in folder.glob("0*")} == set(map(name_of, [1, 3, 4, 5, 6, 7, 8]))


def test_the_command_shows_and_clears_our_files_alone(folder, capsys):
    assert main(["cache"]) == 0 and not folder.exists()
    assert copies()
    others = [folder.parent / name_of(1), folder / "notes.code", folder / ("0" * 64), folder / name_of(2) / name_of(3)]
    for path in others:
        path.parent.mkdir(exist_ok=True)
        path.write_text("precious")
    (folder / name_of(4)).symlink_to(others[0])
    assert main(["cache"]) == main(["cache", "--clear"]) == 0
    counts = [line.removeprefix(f"{folder}: ").split(",")[0] for line in capsys.readouterr().out.splitlines()]
    assert counts == ["0 files", "2 files", "0 files"] and not list(folder.glob("*.link"))
    assert {path.read_text() for path in (*others, folder / name_of(4))} == {"precious"}


def test_the_command_says_why_a_folder_is_not_used(folder, capsys):
    assert copies()
    folder.chmod(0o777)
    assert main(["cache", "--clear"]) == 2 and list(folder.glob("*.code"))
    assert "another user owns it, or may write to it" in capsys.readouterr().err


@kernel()
def store_constant(value: object, /, out: Ptr[Int]) -> None:
    out[0] = Int.of(value)


def test_a_kernel_that_fails_to_compile_spoils_no_other():
    device = CpuDevice()
    out, good = device.zeros(1), device.kernel(store_constant, 7)
    with pytest.raises(TypeError):
        device.kernel(store_constant, "seven")(1, out)
    good(1, out)
    assert device.download(out, 1).tolist() == [7]
