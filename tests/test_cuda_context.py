"""A GPU is shared with other libraries, whose current context and pending work must be left whole."""

import ctypes
import gc
import os
import threading
from functools import cache
from itertools import count

import numpy as np
import pytest
from vectors_index import VECTORS, job_of

from swirlforge import DeviceError, OutOfMemoryError, P, Prover, check, columns, commit_matrix, library, nox
from swirlforge.arrays import machines
from swirlforge.runtime import device as device_module
from swirlforge.runtime.choose import open_device

cu = pytest.importorskip("cuda.bindings.driver")

OURS, THEIRS = 100, 200
ANSWERS = {
    "cuDriverGetVersion": 13000,
    "cuDeviceGetCount": 2,
    "cuDeviceGetName": b"Fake\0",
    "cuDeviceGetAttribute": 8,
    "cuDevicePrimaryCtxRetain": OURS,
    "cuDevicePrimaryCtxRelease": None,
    "cuInit": None,
}
"""The calls that need no context."""


class FakeDriver:
    """It runs no kernel, so every result is zero. It notes each call, and fails one in the wrong context."""

    def __init__(self, monkeypatch):
        self.calls, self._thread, self._handles, self._pinned = [], threading.local(), count(1 << 40, 1 << 30), []
        self.short = []
        """Calls that find no memory, once for each mention."""
        for name in dir(cu):
            if name.startswith("cu") and name[2].isupper():
                monkeypatch.setattr(cu, name, lambda *arguments, name=name: self._call(name, *arguments))
        monkeypatch.setattr(device_module, "compile_all", lambda requests: [b""] * len(requests))
        monkeypatch.setattr("swirlforge.runtime.cuda.CudaDevice.host_kernel", lambda *_: lambda *_: None)
        # The driver is gone by the time that a device is collected.
        monkeypatch.setattr("swirlforge.runtime.cuda_driver.Resources.close", lambda _: None)

    @property
    def context(self):
        return getattr(self._thread, "context", 0)

    def _call(self, name, *arguments):
        self.calls.append(name)
        done = cu.CUresult.CUDA_SUCCESS
        assert name in {*ANSWERS, "cuDeviceGet", "cuCtxGetCurrent", "cuCtxSetCurrent"} or self.context == OURS, name
        if name in self.short:
            self.short.remove(name)
            return cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY, None
        match name:
            case "cuDeviceGet":
                return done, arguments[0]
            case "cuCtxGetCurrent":
                return done, self.context
            case "cuCtxSetCurrent":
                self._thread.context = arguments[0]
            case "cuMemHostAlloc":
                self._pinned.append(np.zeros(arguments[0], np.uint8))
                return done, self._pinned[-1].ctypes.data
            case "cuMemcpyDtoHAsync":
                ctypes.memset(arguments[0], 0, arguments[2])
            case "cuMemGetInfo":
                return done, 1 << 36, 1 << 36
        answer = ANSWERS.get(name, next(self._handles))
        return (done,) if answer is None else (done, answer)


@pytest.fixture
def driver(monkeypatch):
    # Shared devices must not outlast the driver that they were opened on.
    monkeypatch.setattr(machines, "_named", cache(machines._named.__wrapped__))
    return FakeDriver(monkeypatch)


def use_in_every_way(name):
    """Gives a proof, and three times the numbers below 8."""
    job, device = job_of("preprocessed-cached"), open_device(name)
    prover = Prover(job.key, device, "tape")
    _, proof = prover.prove_all([job.traces] * 2)
    prover.profile(job.traces)
    check(job.key, prover.load(job.traces))
    commit_matrix(job.key.params, np.ones((4, 2), int), name)
    library.MerkleTree(np.ones((4, 2), int), device=device).open([1])
    nox.compile("[1 5]", 1, device=device)(np.arange(4))
    columns.field(np.zeros(1 << 21, np.uint32), device=device)
    device.trim()
    assert device.available_bytes() > 0
    return proof, columns.multiply(np.arange(8), 3, device=device).tolist()


@pytest.mark.parametrize("before", [0, THEIRS], ids=["no context", "another context"])
def test_every_call_is_in_our_context_and_the_thread_s_own_comes_back(driver, monkeypatch, before):
    monkeypatch.setattr("swirlforge.prover.loading.check_preprocessed", lambda *_: None)
    cu.cuCtxSetCurrent(before)
    use_in_every_way("cuda:1")
    assert "cuLaunchKernelEx" in driver.calls and driver.context == before


def test_lent_memory_is_reused_only_after_the_borrower_s_work(driver):
    device = open_device("cuda:1")
    result = columns.field(np.arange(8), device=device)
    address, capsule = result.view.address, result.__dlpack__(stream=1)
    del result
    assert columns.field(np.arange(8), device=device).view.address != address
    assert "cuCtxSynchronize" not in driver.calls
    del capsule
    assert columns.field(np.arange(8), device=device).view.address == address
    assert driver.calls.count("cuCtxSynchronize") == 1


@pytest.mark.parametrize(
    ("call", "place"), [("cuModuleLoadData", "GPU"), ("cuLaunchKernelEx", "GPU"), ("cuMemHostAlloc", "host")]
)
def test_the_driver_s_own_shortage_is_out_of_memory(driver, call, place):
    job, driver.short = job_of("fib"), [call] * 9
    with pytest.raises(OutOfMemoryError, match=f"the {place} is out of memory") as caught:
        Prover(job.key, "cuda:1", "tape").prove(job.traces)
    assert caught.value.needed > caught.value.available
    assert place == "host" or caught.value.available == 1 << 36


def test_a_proof_is_tried_again_once_the_driver_has_its_memory_back(driver):
    job = job_of("fib")
    prover = Prover(job.key, "cuda:1", "tape")
    loaded = prover.load(job.traces)
    driver.short = ["cuLaunchKernelEx"]
    assert len(prover.prove(loaded)) == VECTORS["fib"].proof.stat().st_size
    assert not driver.short and "cuMemPoolTrimTo" in driver.calls


def test_a_forked_process_is_told_why_it_has_no_gpu(driver, monkeypatch):
    device = open_device("cuda:1")
    monkeypatch.setattr(os, "getpid", lambda: 0)
    with pytest.raises(DeviceError, match="after a fork"):
        columns.field([1], device=device)


@pytest.mark.gpu
def test_a_context_of_the_caller_s_stays_current():
    try:
        open_device("cuda")
    except DeviceError as error:
        pytest.skip(str(error))
    status, context = cu.cuCtxCreate(None, 0, cu.cuDeviceGet(0)[1])
    assert not status
    try:
        assert use_in_every_way("cuda") == (VECTORS["preprocessed-cached"].proof.read_bytes(), [*range(0, 24, 3)])
        gc.collect()
        assert int(cu.cuCtxGetCurrent()[1]) == int(context)
    finally:
        cu.cuCtxDestroy(context)


@pytest.mark.gpu
def test_a_result_outlasts_the_work_that_pytorch_has_enqueued_on_it():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no GPU")
    ones = np.ones(1 << 12, np.int32)
    for _ in range(2):  # The first round loads kernels, which may wait for the whole GPU.
        shared = torch.from_dlpack(columns.field(ones, device="cuda"))
        torch.cuda._sleep(10**9)
        copy = shared.view(torch.int32).clone()
        del shared
        others = [columns.field(-ones, device="cuda") for _ in range(4)]
        assert copy.tolist() == ones.tolist() and others[0].tolist() == [P - 1] * len(ones)
