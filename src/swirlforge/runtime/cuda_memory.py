"""A GPU's memory, page-locked host memory, and the copies from the one to the other."""

import os
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import numpy as np
from cuda.bindings import driver as cu
from numpy.typing import NDArray

from swirlforge.errors import OutOfMemoryError
from swirlforge.runtime.cuda_driver import Resources, check
from swirlforge.runtime.device import GPU_SMALL_BITS, HostBuffer, words_at
from swirlforge.runtime.host_memory import available_host_bytes

_PAGE_WORDS = 1 << 20
_DRIVER_BYTES = 1 << 27
"""Left for what is not a buffer: the pool's granularity, staged tables and the kernels' code."""
_POOL_GRAIN = 1 << 25
_MOST_COPIERS = 8
"""One thread copies a fifth as fast as the bus carries."""


class Pool:
    """Device memory, allocated and freed in the order of one stream."""

    def __init__(self, resources: Resources, ordinal: int, stream: Any) -> None:
        self._released, self._stream = resources.released, stream
        properties = cu.CUmemPoolProps()
        properties.allocType = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = ordinal
        self._pool = resources.own(cu.cuMemPoolCreate(properties), cu.cuMemPoolDestroy)
        # The pool keeps what is freed, or each proof would map its memory anew.
        keep = cu.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        check(cu.cuMemPoolSetAttribute(self._pool, keep, cu.cuuint64_t(2**64 - 1)))
        self._own = resources.own
        self._spare: list[list[int]] = [[] for _ in range(GPU_SMALL_BITS + 1)]
        """By the logarithm of their size."""

    def allocate(self, size: int, limit: int | None) -> tuple[int, tuple[Any, int]]:
        """The address and a handle: the list to which it returns, and the address again."""
        bits = (size - 1).bit_length()
        if bits > GPU_SMALL_BITS:
            self.free_released()
            return self.allocate_on(self._stream, size, limit)
        spare = self._spare[bits]
        if not spare:
            spare.append(self._own((0, self.allocate_on(self._stream, 1 << bits, limit)[0]), cu.cuMemFree))
        address = spare.pop()
        return address, (spare, address)

    def allocate_on(self, stream: Any, size: int, limit: int | None) -> tuple[int, tuple[Any, int]]:
        # If its free memory lies in pieces, the pool grows by the whole size. So near a limit they go back first.
        if limit is not None and size >= _POOL_GRAIN and self._count("RESERVED") + size > limit:
            self.trim()
        result = cu.cuMemAllocFromPoolAsync(size, self._pool, stream)
        if result[0] == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            self.trim()
            result = cu.cuMemAllocFromPoolAsync(size, self._pool, stream)
        if result[0] == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise MemoryError
        address = int(check(result))
        return address, (self._released, address)

    def free_released(self) -> None:
        while self._released:
            check(cu.cuMemFreeAsync(self._released.popleft(), self._stream))

    def trim(self) -> None:
        # Only what the stream is known to have freed can go.
        check(cu.cuStreamSynchronize(self._stream))
        check(cu.cuMemPoolTrimTo(self._pool, 0))

    def available(self) -> int:
        status, free, _ = cu.cuMemGetInfo()
        return max(int(check((status, free))) + self._count("RESERVED") - self._count("USED") - _DRIVER_BYTES, 0)

    def _count(self, kind: str) -> int:
        attribute = getattr(cu.CUmemPool_attribute, f"CU_MEMPOOL_ATTR_{kind}_MEM_CURRENT")
        return int(check(cu.cuMemPoolGetAttribute(self._pool, attribute)))


def _pinned(resources: Resources, words: int) -> HostBuffer:
    # With unified addressing, kernels reach mapped memory at its host address.
    result = cu.cuMemHostAlloc(size := 4 * words, cu.CU_MEMHOSTALLOC_DEVICEMAP)
    if result[0] == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        message = f"the host is out of memory: the GPU's driver cannot lock {size:,} more bytes of it"
        raise OutOfMemoryError(message, size, min(available_host_bytes(), size - 1))
    address = resources.own(result, cu.cuMemFreeHost)
    return HostBuffer(words_at(address, words), address)


class PinnedArena:
    """Page-locked host memory, handed out in order and taken back all at once."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._pages: list[HostBuffer] = []
        self.reset()

    def reset(self) -> None:
        self._page = self._used = 0

    def take(self, words: int) -> tuple[HostBuffer, int, int]:
        """A page, its number, and the start of `words` free words in it."""
        while self._page < len(self._pages) and self._used + words > self._pages[self._page].array.size:
            self._page, self._used = self._page + 1, 0
        if self._page == len(self._pages):
            self._pages.append(_pinned(self._resources, max(2 * words, _PAGE_WORDS)))
        start = self._used
        self._used += -(-words // 16) * 16
        return self._pages[self._page], self._page, start


class Uploader:
    """Copies to new device memory on streams of its own, so that a proof can run meanwhile."""

    def __init__(self, resources: Resources, pool: Pool) -> None:
        self._resources, self._pool, self._stream = resources, pool, resources.stream()
        self._copiers = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_COPIERS), "swirlforge-upload")
        self._copier = threading.local()

    def upload(self, words: NDArray[np.uint32], limit: int | None) -> tuple[int, tuple[Any, int]]:
        """Any thread in the device's context may call it. The copy is complete when it returns."""
        address, handle = self._pool.allocate_on(self._stream, max(words.nbytes, 4), limit)
        copies: list[Future[None]] = []
        try:
            if words.size <= _PAGE_WORDS:
                check(cu.cuMemcpyHtoDAsync(address, words.ctypes.data, words.nbytes, self._stream))
            check(cu.cuStreamSynchronize(self._stream))
            for start in range(0, words.size, _PAGE_WORDS) if words.size > _PAGE_WORDS else ():
                copies.append(self._copiers.submit(self._copy, address + 4 * start, words[start:][:_PAGE_WORDS]))
            for copy in copies:
                copy.result()
        except BaseException:
            # Even after an interrupt the memory goes back, but not while a copy to it runs.
            cu.cuStreamSynchronize(self._stream)
            wait([copy for copy in copies if not copy.cancel()])
            self._resources.released.append(address)
            raise
        return address, handle

    def _copy(self, address: int, words: NDArray[np.uint32]) -> None:
        copier = self._copier
        if not hasattr(copier, "stream"):
            check(cu.cuCtxSetCurrent(self._resources.context))
            copier.page, copier.stream = _pinned(self._resources, _PAGE_WORDS), self._resources.stream()
        copier.page.array[: words.size] = words
        check(cu.cuMemcpyHtoDAsync(address, copier.page.address, words.nbytes, copier.stream))
        check(cu.cuStreamSynchronize(copier.stream))
