"""A device that counts allocations and launches nothing, to learn what code will need before it runs."""

from collections.abc import Callable
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from swirlforge.compiler.kernel import Kernel
from swirlforge.compiler.target import Target
from swirlforge.runtime.cache import Request
from swirlforge.runtime.device import GPU_SCRATCH_WORDS, Buffer, Device, HostBuffer, Launch, Launcher, Span

_ADDRESS = 1 << 48
"""That of every buffer. No process can map it."""


class CountingDevice(Device):
    """It makes code take the same paths as `like` does. Without one, that is an H100. All its memory reads as zeros."""

    name, computes = "counting", False
    target, cores, scratch_words = Target("sm_90"), 132, GPU_SCRATCH_WORDS

    def __init__(self, like: Device | None = None) -> None:
        super().__init__()
        if like is not None:
            self.target, self.cores, self.launch_cost = like.target, like.cores, like.launch_cost
            self.scratch_words = like.scratch_words
        self._until_wait: list[Buffer] = []

    def kernel(self, kernel: Kernel, *specialisation: Any) -> Launcher:
        launcher = Launcher(self, Request(kernel, specialisation, self.target))
        launcher.launch = _nothing
        return launcher

    def available_bytes(self) -> int:
        return _ADDRESS

    def clear(self, address: int, words: int) -> None:
        pass

    def download(self, address: SupportsIndex, words: int) -> NDArray[np.uint32]:
        return np.zeros(words, np.uint32)

    def host_buffer(self, words: int) -> HostBuffer:
        if not self.target.is_gpu:
            self._until_wait.append(self.empty(words))
        array = np.zeros(words, np.uint32)
        return HostBuffer(array, array.ctypes.data)

    def host_kernel(self, kernel: Kernel, *specialisation: Any) -> Callable[..., None]:
        return _nothing

    def wait(self) -> None:
        self._until_wait.clear()

    def seconds(self, span: Span) -> float:
        return 0.0

    def _mark(self) -> None:
        pass

    def _allocate(self, size: int) -> tuple[int, object]:
        return _ADDRESS, None

    def _allocate_copy(self, words: NDArray[np.uint32]) -> tuple[int, object]:
        return _ADDRESS, None

    def _stage(self, words: NDArray[np.uint32]) -> int:
        if not self.target.is_gpu:
            self._until_wait.append(self.empty(words.size))
        return _ADDRESS

    def _load(self, kernel: Kernel, code: bytes) -> Launch:
        return _nothing


def _nothing(*arguments: object) -> None:
    pass
