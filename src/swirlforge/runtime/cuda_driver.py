"""Finding a GPU, checking the driver's answers, and owning its objects."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from cuda.bindings import driver as cu

from swirlforge.errors import DeviceError, OutOfMemoryError

_OLDEST_DRIVER = 13000


def check(result: tuple[Any, ...]) -> Any:
    """The value of a driver call."""
    if not result[0]:
        return result[-1]
    if result[0] == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise _driver_shortage()
    raise DeviceError(f"the GPU failed: {cu.cuGetErrorString(result[0])[1].decode()} ({result[0].name})")


def _driver_shortage() -> OutOfMemoryError:
    """For a context, a kernel's code or its local memory. The driver never says how much it wanted."""
    status, free, _ = cu.cuMemGetInfo()
    if status:
        return OutOfMemoryError("the GPU is out of memory: its driver has no room to start", 1, 0)
    message = f"the GPU is out of memory: its driver needs more than the {free:,} bytes that are free"
    return OutOfMemoryError(message, free + 1, free)


def driver_version() -> int:
    return int(check(cu.cuDriverGetVersion()))


def find_gpu(ordinal: int) -> Any:
    try:
        (status,) = cu.cuInit(0)
    except (RuntimeError, OSError):
        raise DeviceError("no NVIDIA driver is installed: libcuda cannot be loaded") from None
    if status != cu.CUresult.CUDA_SUCCESS:
        raise DeviceError(f"the NVIDIA driver finds no usable GPU ({status.name})")
    if (version := driver_version()) < _OLDEST_DRIVER:
        raise DeviceError(f"the NVIDIA driver supports CUDA {version // 1000}, and swirlforge needs 13 (driver 580)")
    if ordinal >= (count := check(cu.cuDeviceGetCount())):
        raise DeviceError(f"there is no GPU {ordinal}: the driver finds {count}")
    return check(cu.cuDeviceGet(ordinal))


class Resources:
    """Driver objects, to be destroyed in the opposite order of their making."""

    def __init__(self, gpu: Any) -> None:
        self._gpu, self._process = gpu, os.getpid()
        self.context = check(cu.cuDevicePrimaryCtxRetain(gpu))
        self._owned: list[tuple[Callable[[Any], Any], Any]] = []
        self.released: deque[Any] = deque()
        """Allocations that nothing refers to any more."""

    def own(self, result: tuple[Any, ...], destroy: Callable[[Any], Any]) -> Any:
        self._owned.append((destroy, check(result)))
        return result[-1]

    @contextmanager
    def activated(self) -> Iterator[None]:
        """The thread's context is also the current device of PyTorch and the like, so it is put back afterwards."""
        if os.getpid() != self._process:
            raise DeviceError("a GPU cannot be used after a fork: start processes with the method spawn")
        before = check(cu.cuCtxGetCurrent())
        check(cu.cuCtxSetCurrent(self.context))
        try:
            yield
        finally:
            # To those libraries no context means the first GPU's, so that one may stay.
            if int(before) or int(self._gpu):
                cu.cuCtxSetCurrent(before)

    def stream(self) -> Any:
        return self.own(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING), cu.cuStreamDestroy)

    def close(self) -> None:
        if os.getpid() != self._process:
            return
        cu.cuCtxPushCurrent(self.context)
        cu.cuCtxSynchronize()
        for pointer in self.released:
            cu.cuMemFree(pointer)
        for destroy, handle in reversed(self._owned):
            destroy(handle)
        cu.cuCtxPopCurrent()
        cu.cuDevicePrimaryCtxRelease(self._gpu)
