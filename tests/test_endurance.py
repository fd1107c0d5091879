"""A prover that is left running: beside other threads and libraries, and through failures and interrupts."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from itertools import count

import numpy as np
import pytest
from handmade import converted, with_value
from transfers import montgomery
from vectors_index import golden, job_of

from benchmarks import soak
from swirlforge import InvalidJobError, P, Prover, WrongTraceError
from swirlforge.arrays import MontgomeryMatrix
from swirlforge.runtime.device import Buffer, Launcher

NAMES = ["mixture", "preprocessed-cached", "one-row", "cached"]


@pytest.mark.parametrize("is_shared", [True, False], ids=["one device", "own devices"])
def test_provers_in_threads(new_device, is_shared):
    shared = new_device()
    if shared.name == "simulator":
        pytest.skip("it has no threads of its own, and takes long")

    def prove(number):
        job = job_of(NAMES[number % len(NAMES)])
        tier, memory = ("tape", "compiled")[number % 2], ("fast", "low")[number // 4]
        prover = Prover(job.key, shared if is_shared else new_device(), tier, memory=memory)
        return {prover.prove(job.traces), *prover.prove_all([job.traces] * 2), prover.prove(prover.load(job.traces))}

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(8) as threads:
            assert list(threads.map(prove, range(8))) == [{golden(name)} for name in NAMES * 2]
    finally:
        sys.setswitchinterval(interval)
    gc.collect()
    assert shared.live_bytes == 0


def test_threads_that_share_a_prover_with_room_for_one_proof(real_device):
    job = job_of("one-row")
    gc.collect()
    limit = Prover(job.key, real_device, "tape").peak_bytes(job.traces, low=True)
    gc.collect()
    prover = Prover(job.key, real_device, "tape", memory_limit=limit)
    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(prover.prove, [job.traces] * 8)) == {golden("one-row")}


@pytest.mark.gpu
def test_pytorch_works_on_the_same_card_meanwhile(new_gpu):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no GPU")
    job = job_of("vm-sort")
    prover = Prover(job.key, new_gpu(), "tape")
    tensors = converted(job.traces, lambda part: torch.from_numpy(np.array(part, np.int32)).cuda())

    def multiply():
        with torch.cuda.stream(torch.cuda.Stream()):
            for size in [512, 2048, 1024] * 100:
                ones = torch.ones(size, size, device="cuda")
                assert bool((ones @ ones == size).all())
                del ones
                torch.cuda.empty_cache()

    assert prover.prove(tensors) == golden("vm-sort")
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(multiply)
        for traces in [job.traces, tensors] * 20:
            assert prover.prove(traces) == golden("vm-sort")
        running.result()
    for air, trace in tensors.items():
        for tensor, original in zip(trace.parts, job.traces[air].parts, strict=True):
            assert np.array_equal(tensor.cpu().numpy(), original)


@pytest.mark.parametrize("memory", ["fast", "low"])
@pytest.mark.parametrize("on_device", [True, False], ids=["device", "host"])
@pytest.mark.parametrize("order", "CF")
def test_borrowed_memory_is_never_changed(real_device, order, on_device, memory):
    """Column-major words on the device are used in place. The vector has short traces and every kind of part."""
    job, lent = job_of("one-row"), []

    def lend(part):
        words = montgomery(part).ravel(order)
        copy = real_device.upload(words) if on_device else words.copy()
        lent.append((words, copy))
        return MontgomeryMatrix(copy.address if on_device else copy.ctypes.data, *part.shape, order == "C", on_device)

    prover, traces = Prover(job.key, real_device, "tape", memory=memory), converted(job.traces, lend)
    assert [prover.prove(traces) for _ in range(2)] == [golden("one-row")] * 2
    with real_device.turn():
        for words, copy in lent:
            assert np.array_equal(real_device.download(copy, words.size) if on_device else copy, words)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.uint32, np.int32, np.int64])
def test_arrays_are_not_changed_by_a_proof_or_a_refusal(real_device, dtype, order):
    job = job_of("preprocessed-cached")
    prover = Prover(job.key, real_device, "tape")
    for value, error in [(None, None), (5, WrongTraceError), (P, InvalidJobError)]:
        original = job.traces if value is None else with_value(job.traces, 0, "common", (3, 0), value)
        traces = converted(original, lambda part: np.array(part, dtype, order=order))
        with pytest.raises(error) if error else nullcontext():
            prover.prove(traces)
        assert all(map(np.array_equal, traces[0].parts, original[0].parts))


@contextmanager
def failing_at(number, error, is_counted):
    """As a signal does, it raises at the start of a Python function. Finalisers are spared: they cannot pass it on."""
    calls = count()

    def on_event(frame, event, _):
        if event == "call" and is_counted(frame.f_code) and next(calls) == number:
            while frame := frame.f_back:
                if frame.f_code.co_name == "__del__":
                    raise_later()
                    return
            raise error

    def raise_later():
        nonlocal number
        number += 1

    sys.setprofile(on_event)
    try:
        yield
    finally:
        sys.setprofile(None)


def is_launch_or_allocation(code):
    return code in (Launcher.__call__.__code__, Buffer.__init__.__code__)


def is_ours(code):
    return "swirlforge" in code.co_filename and code.co_name != "__del__"


@pytest.mark.parametrize(
    ("error", "is_counted", "places"),
    [
        (KeyboardInterrupt, is_launch_or_allocation, lambda: (number * number // 8 + number for number in count())),
        (ZeroDivisionError, is_ours, lambda: count(0, 149)),
        pytest.param(KeyboardInterrupt, is_ours, lambda: count(0, 7), marks=pytest.mark.slow),
    ],
    ids=["launches", "any call", "many calls"],
)
def test_a_failure_anywhere_leaves_the_prover_fit_and_leaks_nothing(real_device, error, is_counted, places):
    name = "preprocessed-cached"
    job = job_of(name)
    prover = Prover(job.key, real_device, "tape")
    assert prover.prove(job.traces) == golden(name)
    gc.collect()
    live, failures = real_device.live_bytes, 0
    for place in places():
        # A new prover has its tables and commitments still to make.
        prover = Prover(job.key, real_device, "tape")
        prover.compile()
        try:
            with failing_at(place, error, is_counted):
                prover.prove(job.traces)
            break
        except error:
            assert prover.prove(job.traces) == golden(name)
            # A notebook keeps the exception. That of a bug may keep some buffers with it.
            assert real_device.live_bytes == live or error is not KeyboardInterrupt
        assert real_device.live_bytes == live
        failures += 1
    assert failures > 20


def test_the_soak_passes_and_notices_a_leak(monkeypatch, capsys):
    arguments = ["--device", "cpu", "--proofs", "24", "--passes", "6", "--log-height", "10", "--no-segment"]
    assert soak.main(arguments) == 0
    kept, load = [], Prover._load
    monkeypatch.setattr(Prover, "_load", lambda *given: kept.append(load(*given)) or kept[-1])
    assert soak.main(arguments) == 1
    assert "live bytes grew" in capsys.readouterr().out
