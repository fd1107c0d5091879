"""A kill or a full disk leaves the whole of the earlier proof or job, or the whole of the new one."""

import itertools
import os
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from sample_airs import fibonacci_air, fibonacci_trace, toy_key
from vectors_index import VECTORS, job_of

from swirlforge import InvalidJobError, load_job, save_job
from swirlforge.cli import main
from swirlforge.cluster.errors import ClusterError
from swirlforge.cluster.store import Store, Stored, identity

# A process that does the same write over and over in children, and kills each one a file operation later.
KILLER = """
import itertools, os, signal, sys
{setup}
for last in itertools.count():
    if not (child := os.fork()):
        steps = itertools.count()
        def kill(event, _):
            if event in ("open", "os.rename", "os.remove", "os.rmdir", "os.mkdir") and next(steps) == last:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(kill)
        {write}
        os._exit(0)
    print(status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    if not input():
        break
"""


def killed_writes(setup, write):
    """Yields after each attempt, the last of which is not killed."""
    script = KILLER.format(setup=setup, write=write)
    with subprocess.Popen([sys.executable, "-c", script], stdin=-1, stdout=-1, text=True) as process:
        while (status := int(process.stdout.readline())) == -signal.SIGKILL:
            yield
            print("again", file=process.stdin, flush=True)
        assert status == 0
        yield
        print(file=process.stdin, flush=True)


@contextmanager
def room_for(size):
    """No file can grow past this size. Python ignores the signal, so writes fail as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def key():
    return toy_key(*map(fibonacci_air, "ABC"))


def test_a_killed_save_leaves_one_whole_job(tmp_path, key):
    def save_old():
        save_job(folder, key, {0: fibonacci_trace(2), 1: fibonacci_trace(2)}, ["old"] * 3, overwrite=True)

    def heights():
        job = load_job(folder)
        return job.names[0], {index: len(trace.common) for index, trace in job.traces.items()}

    folder, found = tmp_path / "job", []
    save_job(tmp_path / "new", key, {1: fibonacci_trace(4), 2: fibonacci_trace(4)}, ["new"] * 3)
    save_old()
    (folder / "notes.txt").write_text("mine")
    before = contents(folder)
    setup = (
        f"from swirlforge import *; job = load_job({str(tmp_path / 'new')!r})\n"
        f"save_job({str(tmp_path / 'warm')!r}, job.key, job.traces)"
    )
    for _ in killed_writes(setup, f"save_job({str(folder)!r}, job.key, job.traces, job.names, overwrite=True)"):
        found.append(heights())
        if (folder / "key.vk").exists():
            assert {path.name[0] for path in folder.glob("*.npy")} in ({"0", "1"}, {"1", "2"})
        save_old()
        assert contents(folder) == before
    assert [state for state, _ in itertools.groupby(found)] == [("old", {0: 2, 1: 2}), ("new", {1: 4, 2: 4})]
    assert len(found) > 20


def test_a_killed_write_leaves_one_whole_proof(tmp_path):
    proof, found = tmp_path / "proof", []
    proof.write_bytes(b"old")
    setup = "from pathlib import Path; from swirlforge.cli.files import write_whole"
    for _ in killed_writes(setup, f"write_whole(Path({str(proof)!r}), b'new' * 100_000)"):
        found.append(proof.read_bytes())
    assert [state for state, _ in itertools.groupby(found)] == [b"old", b"new" * 100_000]


@pytest.mark.parametrize(("height", "room"), [(64, 0), (64, 639), (4096, 5000), (4096, 32895)])
def test_a_full_disk_leaves_the_earlier_job(tmp_path, height, room):
    key = job_of("fib").key
    save_job(tmp_path, key, {0: fibonacci_trace(4)})
    key, before = replace(key, params=replace(key.params, n_stack=10)), contents(tmp_path)
    with pytest.raises(InvalidJobError, match="cannot write the job"), room_for(room):
        save_job(tmp_path, key, {0: fibonacci_trace(height)}, overwrite=True)
    assert contents(tmp_path) == before


def test_a_full_disk_leaves_the_earlier_proof(tmp_path, capsys):
    (tmp_path / "proof").write_bytes(b"earlier")
    prove = ["prove", str(VECTORS["fib"].job), "--device", "cpu", "-o"]
    assert main([*prove, os.devnull]) == 0
    with room_for(VECTORS["fib"].proof.stat().st_size - 1):
        status = main([*prove, str(tmp_path / "proof")])
    assert (status, contents(tmp_path)) == (2, {"proof": b"earlier"})
    assert "cannot write" in capsys.readouterr().err


def test_a_part_that_was_cut_short_counts_as_absent(tmp_path):
    store, of = Store(tmp_path), identity("run")
    with pytest.raises(ClusterError, match="cannot keep a proof"), room_for(1000):
        store.save("leaf", of, Stored(np.arange(1000).tobytes()))
    assert store.load("leaf", of) is None
