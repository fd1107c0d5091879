"""Kernels as plain functions of the host: one thread, no device, and arrays for pointers."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swirlforge.compiler.kernel import Kernel
from swirlforge.runtime.assemble import host_target
from swirlforge.runtime.linking import Entry, host_address, pack_slots

Memory = NDArray[Any] | bytearray
_MEMORY = (np.ndarray, bytearray)


@cache
def host_function(kernel: Kernel, *specialisation: Any) -> Callable[..., None]:
    """A call gives how many lanes it needs, and then the kernel's arguments. Arrays must be contiguous.

    A verifier makes some hundred short calls, for which a device's bookkeeping would take longer than the work.
    """
    entry = Entry(host_address(kernel, *specialisation))
    lanes = kernel.lanes(host_target())

    def call(items: int, *arguments: int | Memory) -> None:
        if workers := -(-items // lanes):
            entry(pack_slots(workers, workers, [_address(a) if isinstance(a, _MEMORY) else a for a in arguments]))

    return call


def _address(memory: Memory) -> int:
    view = memory.data if isinstance(memory, np.ndarray) else memoryview(memory)
    if view.nbytes >> 33:
        raise MemoryError("a kernel's lanes cannot index an array of 2^31 words")
    if not view.c_contiguous:
        raise ValueError("a kernel needs contiguous arrays")
    if view.readonly or not view.nbytes:
        return np.asarray(memory).ctypes.data
    # Three times as fast as the general way.
    return ctypes.addressof(ctypes.c_char.from_buffer(view))
