"""Compiling in other processes works from any program, in the background too, and Ctrl-C or an exit ends it."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial

import psutil
import pytest
from vectors_index import VECTORS, job_of

from swirlforge import Prover
from swirlforge.prover import background, programs
from swirlforge.runtime import cache
from swirlforge.runtime.processes import Processes

PATIENCE = 60
"""In seconds. What a test expects to be cut short would take far longer."""
FIB = VECTORS["fib"]

UNGUARDED = """
import threading, numpy as np
from swirlforge.compiler.kernel import kernel
from swirlforge.compiler.memory import Ptr
from swirlforge.compiler.values import Int
from swirlforge.runtime import cache, cpu, words

@kernel()
def own(out: Ptr[Int]) -> None:
    out[0] = Int.of(7)

def work():
    device = cpu.CpuDevice()
    first, second = device.zeros(1), device.zeros(1)
    write, copy = device.kernel(own), device.kernel(words.copy_words)
    write(1, first)
    copy.map(1, second, first)
    print(*device.download(second, 1))

print("started")
cache._WORTH_A_POOL = 1
(thread := threading.Thread(target=work)).start()
thread.join()
"""
A_COMMAND_THAT = """
import ctypes, os, signal, sys, threading, time
import swirlforge.__main__, swirlforge.cli

class Slow:
    def __del__(self):
        block(time.sleep)

def block(wait):
    print(flush=True)
    wait(1000)

def is_deaf():
    threading.Thread(target=time.sleep, args=(1000,), daemon=True).start()
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    block(ctypes.CDLL(None).sleep)

def has_a_busy_thread():
    threading.Thread(target=time.sleep, args=(1000,)).start()
    block(time.sleep)

def is_in_a_finaliser():
    Slow()
    time.sleep(1000)

def changes_the_error():
    try:
        block(time.sleep)
    except KeyboardInterrupt:
        raise ImportError

def starts_ray():
    import ray, subprocess, swirlforge.cluster.session

    # Like Ray's agents, the child does not see the signal. It would keep standard error open.
    ray.init = lambda *_, **__: (subprocess.Popen(["sleep", "100"], process_group=0), block(time.sleep))
    swirlforge.cluster.session._start_locally()

swirlforge.cli.main = globals()[sys.argv[1]]
swirlforge.__main__.run()
"""
LEAVES_A_TASK_RUNNING = """
import functools, sys, time
from swirlforge.runtime.processes import Processes

processes = Processes([bytes, functools.partial(time.sleep, 1000)], 1, idle=sys.argv[1] == "idle")
print(processes.results.get(), flush=True)
sys.stdin.read()
"""


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def start(*arguments, **environment):
    """In a process group of its own, as a shell would."""
    return subprocess.Popen(
        [sys.executable, *arguments],
        **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE),
        env=os.environ | environment,
        text=True,
        process_group=0,
        preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
    )


def assert_ctrl_c_ends(process):
    os.killpg(process.pid, signal.SIGINT)
    assert (process.communicate(timeout=PATIENCE)[1], process.returncode) == ("swirlforge: interrupted\n", 130)


def test_a_task_that_fails_or_loses_its_process_gives_none():
    tasks = [partial(bytes, 2), partial(bytes, -1), lambda: b"", partial(print, "noise"), bytes, partial(os._exit, 1)]
    processes = Processes([*tasks, bytes], 1)
    results = [processes.results.get(timeout=PATIENCE) for _ in range(7)]
    assert results == list(enumerate([b"\0\0", None, None, None, b"", None, None]))


def test_without_an_interpreter_to_start_the_work_is_done_here(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    assert cache._run_all([partial(bytes, 1), partial(bytes, 2)], [1, 2], "") == [b"\0", b"\0\0"]


def test_a_process_with_another_version_of_the_package_does_no_work():
    processes = Processes([partial(cache._run_as_version, d, bytes, 1) for d in ("old", cache._package_digest())], 1)
    assert [processes.results.get(timeout=PATIENCE) for _ in range(2)] == [(0, None), (1, b"\0")]


@pytest.mark.parametrize("is_a_file", [True, False], ids=["script", "notebook"])
def test_an_unguarded_program_compiles_on_a_thread(tmp_path, is_a_file):
    (script := tmp_path / "script.py").write_text(UNGUARDED)
    process = start(*([script] if is_a_file else ["-c", UNGUARDED]), SWIRLFORGE_CACHE=str(tmp_path))
    assert process.communicate(timeout=PATIENCE) == ("started\n7\n", "")


@pytest.mark.parametrize("ending", ["idle", "killed"])
def test_an_exit_waits_for_no_task_and_leaves_no_process(ending):
    process = start("-c", LEAVES_A_TASK_RUNNING, ending)
    assert process.stdout.readline() == "(0, b'')\n"
    (child,) = psutil.Process(process.pid).children()
    if ending == "killed":
        process.kill()
    else:
        assert child.nice() == 19
    assert process.communicate(timeout=PATIENCE)[1] == ""
    assert eventually(lambda: has_ended(child))


@pytest.mark.parametrize(
    "state", ["is_deaf", "has_a_busy_thread", "is_in_a_finaliser", "changes_the_error", "starts_ray"]
)
def test_ctrl_c_ends_a_command_that(state):
    if state == "starts_ray":
        pytest.importorskip("ray")
    process = start("-c", A_COMMAND_THAT, state)
    process.stdout.readline()
    assert_ctrl_c_ends(process)


def test_ctrl_c_while_the_compiling_processes_start(tmp_path):
    command = "-m", "swirlforge", "prove", FIB.job, "--device", "cpu", "-o", tmp_path / "proof"
    process = start(*command, SWIRLFORGE_CACHE=str(tmp_path / "cache"))
    children = eventually(psutil.Process(process.pid).children)
    assert_ctrl_c_ends(process)
    assert eventually(lambda: all(map(has_ended, children))) and not (tmp_path / "proof").exists()


@pytest.fixture
def batches(monkeypatch):
    """What is compiled in the background, by provers that find no AIR's kernels in the cache."""
    asked = []
    monkeypatch.setattr(programs, "cached_code", lambda _: None)
    monkeypatch.setattr(background, "_MOST_PROCESSES", 1)
    monkeypatch.setattr(background, "compile_when_idle", lambda *a: asked.append(a[0]) or start_at_usual_priority(*a))
    return asked


def start_at_usual_priority(requests, count):
    """Other tests may leave the machine no idle time."""
    return Processes([cache._task(cache._compile, request) for request in requests], count)


def test_a_long_lived_prover_changes_tier_and_gives_the_same_bytes(real_device, batches, monkeypatch):
    monkeypatch.setattr(background, "_ROWS_WORTH_COMPILING", 0)
    job, expected = job_of("preprocessed-cached"), VECTORS["preprocessed-cached"].proof.read_bytes()
    prover = Prover(job.key, real_device, "auto")
    loaded = prover.load(job.traces)
    assert prover.prove(loaded) == expected and not batches
    monkeypatch.delattr(cache, "_run_all")

    def is_compiled():
        assert prover.prove(loaded) == expected
        return all(program.compiled for program in prover._phases.programs.values())

    assert not is_compiled() and eventually(is_compiled) and len(batches) == 1


def test_the_costliest_air_goes_first_and_a_cheap_one_waits(batches, monkeypatch):
    job = job_of("mixture")
    costs = {
        index: len(job.key.airs[index].nodes) * max(len(trace.common), 1 << job.key.params.l_skip)
        for index, trace in job.traces.items()
    }
    monkeypatch.setattr(background, "compile_when_idle", lambda r, _: batches.append(r) or Processes([], 0))
    prover = Prover(job.key, "cpu", "auto")
    for _ in range(3):
        prover.prove(job.traces)
    assert not batches
    monkeypatch.setattr(background, "_ROWS_WORTH_COMPILING", 0)
    prover.prove(job.traces)
    airs = [request.specialisation[0].subject.air for request in batches[0]]
    order = [next(costs[index] for index in costs if job.key.airs[index] is air) for air in airs]
    assert order == sorted(order, reverse=True) and len(set(order)) > 2


def test_the_tape_tier_compiles_nothing_in_the_background(batches, monkeypatch):
    monkeypatch.setattr(background, "_ROWS_WORTH_COMPILING", 0)
    job = job_of("fib")
    assert list(Prover(job.key, "cpu", "tape").prove_all([job.traces] * 3)) == [FIB.proof.read_bytes()] * 3
    assert not batches
