"""The CPU as a device: LLVM's code, run by a pool of threads that do not hold the GIL."""

import ctypes
import operator
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache, partial
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from swirlforge.compiler.kernel import Kernel
from swirlforge.runtime.assemble import host_target
from swirlforge.runtime.cpu_memory import Arena, Extent
from swirlforge.runtime.device import GRAIN, Device, HostBuffer, Launch, Span, words_at
from swirlforge.runtime.host_memory import available_host_bytes

_ALIGNMENT = 64
_DRAWS_PER_THREAD = 8
"""Threads draw runs of workers from a counter: enough runs to even out the load, and no more."""
_LIGHT_WORKERS_PER_THREAD = 128
"""Waking a thread costs as much as this many workers of a kernel that is not cooperative."""

_libraries: dict[bytes, Any] = {}
_linking = threading.Lock()


@cache
def _jit() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # The older linker aborts if a kernel's code and its constants are mapped more than 2 GiB apart.
    return llvm.create_lljit_compiler(use_jit_link=True)


def entry_address(name: str, code: bytes) -> int:
    """Link an object file into this process, for good."""
    import llvmlite.binding as llvm

    with _linking:
        if code not in _libraries:
            builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process().export_symbol(name)
            _libraries[code] = builder.link(_jit(), f"library{len(_libraries)}")
    return int(_libraries[code][name])


def pack_slots(workers: int, draw: int, arguments: Sequence[SupportsIndex]) -> ctypes.Array[ctypes.c_uint64]:
    """What a kernel's entry takes; see `compiler.llvm`."""
    slots = (0, draw, workers, *map(operator.index, arguments))
    return (ctypes.c_uint64 * len(slots))(*slots)


def _aligned_array(size: int) -> tuple[int, NDArray[np.uint8]]:
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    return -(-memory.ctypes.data // _ALIGNMENT) * _ALIGNMENT, memory


class CpuDevice(Device):
    """Launches finish before they return, so there is never anything to wait for."""

    name = "cpu"

    def __init__(self, threads: int | None = None) -> None:
        super().__init__()
        self.target = host_target()
        available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.cores = threads or available or 1
        self.scratch_words = self.cores << 20
        self._pool = ThreadPoolExecutor(self.cores, "swirlforge")
        self._staged: list[object] = []
        self._arena = Arena()

    def available_bytes(self) -> int:
        # The system counts offered pages as available.
        self._arena.offer_back()
        return available_host_bytes()

    def clear(self, address: int, words: int) -> None:
        ctypes.memset(address, 0, 4 * words)

    def download(self, address: SupportsIndex, words: int) -> NDArray[np.uint32]:
        return words_at(operator.index(address), words).copy()

    def host_buffer(self, words: int) -> HostBuffer:
        self._staged.append(buffer := self.empty(words))
        return HostBuffer(words_at(buffer.address, words, buffer), buffer.address)

    def host_kernel(self, kernel: Kernel, *specialisation: Any) -> Callable[..., None]:
        return partial(self.kernel(kernel, *specialisation), 1)

    def wait(self) -> None:
        self._staged.clear()
        self._arena.offer_back()

    def trim(self) -> None:
        self._arena.offer_back(at_once=True)

    def release(self, handle: object) -> None:
        if isinstance(handle, Extent):
            handle.release()

    def seconds(self, span: Span) -> float:
        return float(span.end - span.start)

    def _mark(self) -> float:
        return time.perf_counter()

    def _allocate(self, size: int) -> tuple[int, object]:
        return _aligned_array(size) if size < GRAIN else self._arena.allocate(size)

    def _stage(self, words: NDArray[np.uint32]) -> int:
        array, address = self.host_buffer(words.size)
        array[:] = words
        return address

    def _load(self, kernel: Kernel, code: bytes) -> Launch:
        entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(entry_address(kernel.name, code))
        worth_a_thread = 1 if kernel.cooperative or kernel.persistent else _LIGHT_WORKERS_PER_THREAD
        cores, pool = self.cores, self._pool

        def launch(workers: int, arguments: Sequence[SupportsIndex]) -> None:
            threads = min(cores, -(-workers // worth_a_thread))
            slots = pack_slots(workers, -(-workers // (threads * _DRAWS_PER_THREAD)), arguments)
            helpers = [pool.submit(entry, slots) for _ in range(threads - 1)]
            try:
                entry(slots)
            finally:
                # Even on an interrupt, no buffer may be freed under a running thread.
                wait(helpers)

        return launch
