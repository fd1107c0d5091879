"""What the prover needs of a machine. Work is only *enqueued*: it runs in order, and is done after `wait`."""

from __future__ import annotations

import threading
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import accumulate, chain
from types import SimpleNamespace
from typing import Any, NamedTuple, SupportsIndex, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from swirlforge.compiler.kernel import Kernel
from swirlforge.compiler.target import Target
from swirlforge.errors import DeviceError, OutOfMemoryError
from swirlforge.runtime.cache import Request, compile_all
from swirlforge.runtime.host_memory import host_shortage

GPU_SCRATCH_WORDS = 1 << 28
MOST_ITEMS = 1 << 31
"""Of a launch. A lane's index is a signed word."""
GRAIN = 1 << 21
"""A huge page. The CPU leaves smaller buffers to malloc, which reuses them well."""
GPU_SMALL_BITS = 20
"""Allocations of up to 2^20 bytes are most of a proof's, and calling the driver for each would take a millisecond."""

T = TypeVar("T")

Launch = Callable[[int, Sequence[SupportsIndex]], None]
"""Enqueues a loaded kernel, given the number of workers and the arguments."""


def words_at(address: int, count: int, owner: object = None) -> NDArray[np.uint32]:
    """A view of host memory, which keeps its owner alive."""
    interface = {"version": 3, "data": (address, False), "typestr": "=u4", "shape": (count,)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))


@contextmanager
def freeing_on_error() -> Iterator[None]:
    """An exception's frames would keep their buffers for as long as it lives, which in a notebook is long."""
    try:
        yield
    except BaseException as error:
        _drop_frames(error)
        raise


def _drop_frames(error: BaseException) -> None:
    traceback.clear_frames(ours := error.__traceback__)
    if isinstance(error, KeyboardInterrupt | OutOfMemoryError) and ours and (callers := ours.tb_next):
        # A frame that is cleared still has its closure. These two are no bugs, so the inner frames can go.
        callers.tb_next = error.__context__ = None


class Buffer:
    """Device memory, counted in 32-bit words. Work that is already enqueued may outlive the last reference to it."""

    __slots__ = ("_device", "_handle", "_size", "address", "words")

    def __init__(self, device: Device, words: int, allocate: Callable[[T], tuple[int, object]], request: T) -> None:
        """No call lies between the allocation and its record, so no interrupt does."""
        self._device, self.words, self._size = device, words, device.footprint(words)
        if (limit := device.limit) is not None and device.live_bytes + self._size > limit:
            raise device.shortage(device.live_bytes + self._size, limit)
        try:
            self.address, self._handle = allocate(request)
        except MemoryError:
            # If as much seems free, it lies in pieces.
            free = min(device.available_bytes(), self._size - 1)
            raise device.shortage(device.live_bytes + self._size, device.live_bytes + free) from None
        device.live_bytes += self._size
        device.peak_bytes = max(device.peak_bytes, device.live_bytes)

    def __index__(self) -> int:
        return self.address

    def at(self, word: int) -> int:
        """The address of a word. It does not keep the buffer alive."""
        return self.address + 4 * word

    def __del__(self) -> None:
        if hasattr(self, "_handle"):
            self._device.live_bytes -= self._size
            self._device.release(self._handle)


class HostBuffer(NamedTuple):
    """Host memory that kernels can read and write."""

    array: NDArray[np.uint32]
    address: int


class Work(NamedTuple):
    """A list of rows that each own a run of workers. `schedule.locate` reads it."""

    workers: int
    address: int


def _too_large(items: int) -> DeviceError:
    return DeviceError(f"the work is too large: one launch would have {items:,} items, and the limit is 2^31")


class Launcher:
    """A specialised kernel. It is compiled at its first launch, together with all others asked for until then."""

    def __init__(self, device: Device, request: Request) -> None:
        self._device = device
        self.request = request
        self.name = request.kernel.name
        self.lanes = request.kernel.lanes(device.target)
        self.launch: Launch | None = None

    def __call__(self, workers: int, *arguments: SupportsIndex) -> None:
        if not workers:
            return
        if workers > MOST_ITEMS:
            raise _too_large(workers)
        if self.launch is None:
            self._device.ask_for(self)
            self._device.compile()
            assert self.launch is not None
        if self._device.kernel_spans is None:
            self.launch(workers, arguments)
        else:
            with self._device.span(self.name, self._device.kernel_spans):
                self.launch(workers, arguments)

    def map(self, count: int, *arguments: SupportsIndex) -> None:
        """Launch a lane for each of `count` items. The count is the kernel's first argument."""
        if count > MOST_ITEMS:
            raise _too_large(count)
        self(self.tiles(count), count, *arguments)

    def tiles(self, count: int) -> int:
        """How many workers have a lane for each of `count` items."""
        return -(-count // self.lanes)

    def over(self, work: Work, *arguments: SupportsIndex) -> None:
        """Launch the workers of a work list, which is the kernel's first argument."""
        self(work.workers, work.address, *arguments)


class Span(NamedTuple):
    name: str
    start: Any
    end: Any


class Device(ABC):
    name: str
    target: Target
    cores: int
    """Threads or multiprocessors."""
    scratch_words: int
    """A good size for a buffer that one kernel fills and the next consumes."""
    computes: bool = True
    """Not so one that only counts memory."""
    launch_cost: int = 0
    """How many operations the interpreter does in the time that one more launch takes."""
    dlpack_device: tuple[int, int] = (1, 0)
    """The kind of memory and its number, as `__dlpack_device__` gives them. 1 is the host's."""
    dlpack_stream: int | None = None
    """The `stream` to give `__dlpack__`, so that the producer's work comes before ours."""

    def __init__(self) -> None:
        self.live_bytes = self.peak_bytes = 0
        self.limit: int | None = None
        """The most that `live_bytes` may be during the present turn."""
        self.kernel_spans: list[Span] | None = None
        """While this is a list, every launch is timed into it."""
        self._launchers: dict[str, Launcher] = {}
        self._asked: dict[tuple[Any, ...], Launcher] = {}
        """By the arguments of `kernel`, since finding a request's key takes longer than a launch."""
        self._lock = threading.RLock()

    @contextmanager
    def turn(self, limit: int | None = None) -> Iterator[None]:
        """Threads take turns to enqueue. The work is done at the turn's end, so any stream may then read it."""
        with self._lock, self.activated():
            outer = self.limit
            try:
                self.limit = outer if limit is None else limit
                with freeing_on_error():
                    yield
            except MemoryError as error:
                raise host_shortage(error) from None
            finally:
                self.limit = outer
                self.wait()

    def footprint(self, words: int) -> int:
        """The bytes that a buffer takes, as the allocator rounds them."""
        size = 4 * words or 4
        if self.target.is_gpu:
            return size if size >> GPU_SMALL_BITS else 1 << (size - 1).bit_length()
        return size if size < GRAIN else size + -size % GRAIN

    def capacity(self) -> int:
        """The most that `live_bytes` could be now. It needs the turn."""
        most = self.live_bytes + self.available_bytes()
        return most if self.limit is None else min(most, self.limit)

    def shortage(self, needed: int, capacity: int, advice: str = "") -> OutOfMemoryError:
        place = "the GPU" if self.target.is_gpu else "the host"
        cause = "the memory limit is too low" if capacity == self.limit else f"{place} is out of memory"
        message = f"{cause}: {needed:,} bytes are needed, and {capacity:,} are available{advice}"
        return OutOfMemoryError(message, needed, capacity)

    def kernel(self, kernel: Kernel, *specialisation: Any) -> Launcher:
        asked = kernel, specialisation, self.target
        if (launcher := self._asked.get(asked)) is None:
            request = Request(*asked)
            launcher = self._asked[asked] = self._launchers.setdefault(request.key, Launcher(self, request))
        return launcher

    def adopt(self, request: Request, code: bytes) -> Launcher:
        """Like `kernel`, for one that has been compiled elsewhere."""
        launcher = self.kernel(request.kernel, *request.specialisation)
        launcher.launch = launcher.launch or self._load(request.kernel, code)
        return launcher

    def ask_for(self, launcher: Launcher) -> None:
        """Have it in the next `compile`, even if one that failed has dropped it."""
        self._launchers[launcher.request.key] = launcher

    def ask_for_own_kernels(self) -> None:  # noqa: B027
        """Have in the next `compile` those that the device would otherwise compile once it needs them."""

    def compile(self) -> None:
        """Load every kernel asked for so far."""
        pending = [launcher for launcher in self._launchers.values() if launcher.launch is None]
        try:
            codes = compile_all([launcher.request for launcher in pending])
        except Exception:
            # Otherwise the kernel at fault would be part of every later batch, and fail it.
            self._launchers = {key: each for key, each in self._launchers.items() if each.launch is not None}
            self._asked.clear()
            raise
        for launcher, code in zip(pending, codes, strict=True):
            launcher.launch = self._load(launcher.request.kernel, code)

    def empty(self, words: int) -> Buffer:
        """Uninitialised memory, aligned to at least 64 bytes."""
        return Buffer(self, words, self._allocate, 4 * words or 4)

    def zeros(self, words: int) -> Buffer:
        buffer = self.empty(words)
        self.clear(buffer.address, words)
        return buffer

    def upload(self, array: NDArray[Any]) -> Buffer:
        """A lasting copy of an array's bytes, in row-major order. It may run beside another thread's work."""
        words = np.ascontiguousarray(array).reshape(-1).view(np.uint32)
        return Buffer(self, words.size, self._allocate_copy, words)

    def table(self, rows: ArrayLike, dtype: type[np.generic] = np.uint64) -> int:
        """The address of a copy of a small array, valid until the next `wait`. Making it never waits."""
        return self._stage(np.array(rows, dtype).reshape(-1).view(np.uint32))

    def work(self, rows: Sequence[tuple[int, list[int]]]) -> Work:
        """A work list from (number of workers, `Record.row`) pairs. It is valid like a `table`."""
        rows = [row for row in rows if row[0]]
        starts = [0, *accumulate(workers for workers, _ in rows)]
        if starts[-1] > MOST_ITEMS:
            raise _too_large(starts[-1])
        header = np.array([len(rows), *starts[:-1], *[0] * (1 - len(rows) % 2)], np.uint32)
        records = np.fromiter(chain.from_iterable(row for _, row in rows), np.uint64)
        return Work(starts[-1], self._stage(np.concatenate([header, records.view(np.uint32)])))

    @contextmanager
    def span(self, name: str, spans: list[Span]) -> Iterator[None]:
        """Time the work enqueued inside. `seconds` reads the result after a `wait`."""
        start = self._mark()
        yield
        spans.append(Span(name, start, self._mark()))

    @contextmanager
    def concurrently(self) -> Iterator[None]:
        """The launches inside are independent, and may overlap. Nothing may be allocated inside."""
        yield

    def trim(self) -> None:  # noqa: B027
        """Wait, and give the memory that is kept for the next proof back to the system."""

    def activated(self) -> AbstractContextManager[None]:
        """Inside, the device is the calling thread's current one. A turn includes this."""
        return nullcontext()

    def lend(self, borrower: object, memory: object) -> None:  # noqa: B027
        """Keep the memory until the borrower is gone, and the work that another library has enqueued on it is done."""

    def release(self, handle: Any) -> None:  # noqa: B027
        """Free an allocation, once the work enqueued so far is done. Any thread may call it."""

    @abstractmethod
    def available_bytes(self) -> int:
        """How much more can be allocated."""

    @abstractmethod
    def clear(self, address: int, words: int) -> None: ...

    @abstractmethod
    def download(self, address: SupportsIndex, words: int) -> NDArray[np.uint32]:
        """Wait, and then copy words to the host."""

    @abstractmethod
    def host_buffer(self, words: int) -> HostBuffer:
        """Uninitialised memory. It stays whole through the next `wait`, until more is asked for or enqueued."""

    @abstractmethod
    def host_kernel(self, kernel: Kernel, *specialisation: Any) -> Callable[..., None]:
        """Like `kernel`, but its one worker runs on the host's CPU, in order with the rest. It sees host buffers."""

    @abstractmethod
    def wait(self) -> None: ...

    @abstractmethod
    def seconds(self, span: Span) -> float: ...

    @abstractmethod
    def _mark(self) -> Any: ...

    @abstractmethod
    def _allocate(self, size: int) -> tuple[int, object]:
        """The address of `size` new bytes, and the handle that `release` takes. It may raise MemoryError."""

    def _allocate_copy(self, words: NDArray[np.uint32]) -> tuple[int, object]:
        """For a device whose memory is the host's."""
        address, handle = self._allocate(max(words.nbytes, 4))
        words_at(address, words.size)[:] = words
        return address, handle

    @abstractmethod
    def _stage(self, words: NDArray[np.uint32]) -> int: ...

    @abstractmethod
    def _load(self, kernel: Kernel, code: bytes) -> Launch: ...
