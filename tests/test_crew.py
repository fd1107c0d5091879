"""Linking a CPU's kernels, and the threads that share its launches."""

import _thread
import gc
import multiprocessing
import signal
import threading
import time

import numpy as np
import pytest

from swirlforge.compiler.control import loop, worker
from swirlforge.compiler.kernel import kernel
from swirlforge.compiler.memory import Ptr
from swirlforge.compiler.values import Int, Var
from swirlforge.runtime.assemble import assemble, emit_text, host_target
from swirlforge.runtime.cpu import CpuDevice
from swirlforge.runtime.device import words_at
from swirlforge.runtime.linking import entry_address


@kernel()
def count_visits(visits: Ptr[Int], steps: Int) -> None:
    busy = Var(Int.of(1))
    for _ in loop(0, steps):
        busy.value = busy.value * busy.value | 1
    (visits + worker()).atomic("add", busy.value & 1)


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_each_worker_runs_once_whether_the_helpers_watch_or_sleep(threads):
    device, sizes = CpuDevice(threads), np.random.default_rng(threads).integers(1, 3000, 300).tolist()
    visits, expected = device.zeros(3000), np.zeros(3000, np.uint32)
    for number, workers in enumerate(sizes):
        device.kernel(count_visits)(workers, visits, number % 3 * 20)
        expected[:workers] += 1
        assert np.array_equal(device.download(visits, 3000), expected)
        time.sleep(0.02 * (number % 50 == 0))


@pytest.fixture
def interruptible():
    """A shell's background job starts with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("threads", [1, 3])
def test_an_interrupt_ends_a_launch_and_leaves_no_thread_in_it(threads, interruptible):
    device, workers = CpuDevice(threads), 1 << 22
    visits, launch = device.zeros(workers), device.kernel(count_visits)
    seen = words_at(visits.address, workers)

    def interrupt_once_started():
        while not seen[0]:
            time.sleep(0.001)
        _thread.interrupt_main()

    with pytest.raises(KeyboardInterrupt):
        threading.Thread(target=interrupt_once_started).start()
        launch(workers, visits, 20_000)
    done = seen.sum()
    time.sleep(0.1)
    assert 0 < seen.sum() == done < workers

    device.clear(visits.address, workers)
    launch(workers, visits, 0)
    assert seen.all()


def test_the_helpers_end_with_their_device():
    before, device = set(threading.enumerate()), CpuDevice(4)
    device.kernel(count_visits)(1000, device.zeros(1000), 0)
    helpers = [thread for thread in set(threading.enumerate()) - before if thread.name == "swirlforge"]
    del device
    gc.collect()
    for helper in helpers:
        helper.join(60)
    assert [helper.is_alive() for helper in helpers] == [False] * 3


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_forked_process_gets_helpers_of_its_own():
    device = CpuDevice(3)
    visits, launch = device.zeros(1000), device.kernel(count_visits)
    launch(1000, visits, 0)

    def again():
        launch(1000, visits, 0)
        assert device.download(visits, 1000).tolist() == [2] * 1000
        assert [thread.name for thread in threading.enumerate()].count("swirlforge") == 2

    child = multiprocessing.get_context("fork").Process(target=again)
    child.start()
    child.join()
    assert child.exitcode == 0


def test_a_failed_link_does_not_spoil_the_next():
    code = assemble(emit_text(count_visits.trace(host_target())).replace("count_visits", "renamed"), host_target())
    with pytest.raises(RuntimeError):
        entry_address("count_visits", code)
    assert entry_address("renamed", code)
