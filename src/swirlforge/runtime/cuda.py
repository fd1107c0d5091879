"""An NVIDIA GPU as a device, through the driver alone."""

import ctypes
import operator
import struct
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle, repeat
from typing import Any, SupportsIndex

import numpy as np
from cuda.bindings import driver as cu
from numpy.typing import NDArray

from swirlforge.arrays.dlpack import CUDA
from swirlforge.compiler.kernel import Kernel
from swirlforge.compiler.target import Target
from swirlforge.errors import DeviceError
from swirlforge.runtime.cuda_driver import Resources, check, driver_version, find_gpu
from swirlforge.runtime.cuda_memory import PinnedArena, Pool, Uploader
from swirlforge.runtime.device import GPU_SCRATCH_WORDS, Device, HostBuffer, Launch, Span
from swirlforge.runtime.linking import host_address, pack_slots
from swirlforge.runtime.words import copy_words

_OLDEST_ARCH, _NEWEST_ARCH = 80, 121
"""The newest is that of the assembler."""
_SIDE_STREAMS = 8
_MOST_CLEARED_BY_KERNEL = 1 << 20


class CudaDevice(Device):
    def __init__(self, ordinal: int = 0, *, use_f64: bool = True) -> None:
        super().__init__()
        gpu = find_gpu(ordinal)

        def attribute(name: str) -> int:
            return int(
                check(cu.cuDeviceGetAttribute(getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), gpu))
            )

        model = check(cu.cuDeviceGetName(256, gpu)).split(b"\0")[0].decode()
        arch = 10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR")
        if not _OLDEST_ARCH <= arch <= _NEWEST_ARCH:
            raise DeviceError(
                f"the {model} is sm_{arch}, but swirlforge needs sm_{_OLDEST_ARCH} (Ampere) to sm_{_NEWEST_ARCH}"
            )
        self.name = f"cuda:{ordinal} ({model})"
        fast_f64 = use_f64 and attribute("SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO") <= 2
        self.target = Target(f"sm_{arch}", fast_f64=fast_f64, driver=driver_version())
        self.cores = attribute("MULTIPROCESSOR_COUNT")
        self.scratch_words, self.launch_cost = GPU_SCRATCH_WORDS, 1 << 21

        resources = self._resources = Resources(gpu)
        weakref.finalize(self, resources.close).atexit = False
        with resources.activated():
            self._stream, *self._sides = (resources.stream() for _ in range(1 + _SIDE_STREAMS))
            self._signal = resources.own(cu.cuEventCreate(cu.CUevent_flags.CU_EVENT_DISABLE_TIMING), cu.cuEventDestroy)
            self._pool = Pool(resources, ordinal, self._stream)
            self._uploader = Uploader(resources, self._pool)
        self._streams: Iterator[Any] = repeat(self._stream)
        self.dlpack_device, self.dlpack_stream = (CUDA, ordinal), int(self._stream)

        self._returned: deque[object] = deque()
        """Lent memory that its borrower has dropped, but may still be reading on a stream of its own."""
        self._host_memory, self._staging = PinnedArena(resources), PinnedArena(resources)
        self._mirrors: dict[int, int] = {}
        """For each page of the staging arena, its copy on the device."""
        self._unsent: dict[int, tuple[int, int, int]] = {}
        """By page: the host address, start and end of tables that the next launch must find on the device."""
        self._host_calls: list[object] = []
        self._spare_events: list[Any] = []
        self._copy = self.kernel(copy_words)

    @contextmanager
    def activated(self) -> Iterator[None]:
        with self._resources.activated():
            if self._returned:
                self._take_back()
            yield

    def lend(self, borrower: object, memory: object) -> None:
        weakref.finalize(borrower, self._returned.append, memory).atexit = False

    def _take_back(self) -> None:
        # The borrowers' streams may be gone by now, so it takes a wait for the whole context.
        with self._lock:
            count = len(self._returned)
            check(cu.cuCtxSynchronize())
            for _ in range(count):
                self._returned.popleft()

    def release(self, handle: Any) -> None:
        # No driver call: a finaliser may run on a thread without a context, or between concurrent launches.
        home, address = handle
        home.append(address)

    def trim(self) -> None:
        with self.turn():
            self._pool.free_released()
            self._pool.trim()

    def available_bytes(self) -> int:
        with self._lock, self.activated():
            self._pool.free_released()
            return self._pool.available()

    def clear(self, address: int, words: int) -> None:
        if words > _MOST_CLEARED_BY_KERNEL:
            check(cu.cuMemsetD32Async(address, 0, words, self._stream))
        else:
            self._copy.map(words, address, 0)

    def download(self, address: SupportsIndex, words: int) -> NDArray[np.uint32]:
        array = np.empty(words, np.uint32)
        check(cu.cuMemcpyDtoHAsync(array.ctypes.data, operator.index(address), array.nbytes, self._stream))
        check(cu.cuStreamSynchronize(self._stream))
        return array

    def host_buffer(self, words: int) -> HostBuffer:
        page, _, start = self._host_memory.take(words)
        return HostBuffer(page.array[start : start + words], page.address + 4 * start)

    def host_kernel(self, kernel: Kernel, *specialisation: Any) -> Callable[..., None]:
        function = host_address(kernel, *specialisation)
        # The driver itself calls the machine code, so it never waits for the GIL.
        enqueue = ctypes.CDLL("libcuda.so.1").cuLaunchHostFunc
        enqueue.argtypes = [ctypes.c_void_p] * 3

        def launch(*arguments: SupportsIndex) -> None:
            slots = pack_slots(1, 1, arguments)
            self._host_calls.append(slots)
            check((cu.CUresult(enqueue(int(self._stream), function, slots)),))

        return launch

    @contextmanager
    def concurrently(self) -> Iterator[None]:
        if self.kernel_spans is not None:
            yield
            return
        self._send_tables()
        used: list[Any] = []

        def forked() -> Iterator[Any]:
            yield self._stream
            for side in self._sides:
                check(cu.cuStreamWaitEvent(side, self._signal, 0))
                used.append(side)
                yield side
            yield from cycle([self._stream, *self._sides])

        check(cu.cuEventRecord(self._signal, self._stream))
        self._streams = forked()
        try:
            yield
        finally:
            self._streams = repeat(self._stream)
            for side in used:
                check(cu.cuEventRecord(self._signal, side))
                check(cu.cuStreamWaitEvent(self._stream, self._signal, 0))

    def wait(self) -> None:
        self._pool.free_released()
        check(cu.cuStreamSynchronize(self._stream))
        self._host_memory.reset()
        self._staging.reset()
        self._unsent.clear()
        self._host_calls.clear()

    def seconds(self, span: Span) -> float:
        self._spare_events += [span.start, span.end]
        return float(check(cu.cuEventElapsedTime(span.start, span.end))) / 1000

    def _mark(self) -> Any:
        event = (
            self._spare_events.pop()
            if self._spare_events
            else self._resources.own(cu.cuEventCreate(0), cu.cuEventDestroy)
        )
        check(cu.cuEventRecord(event, self._stream))
        return event

    def _allocate(self, size: int) -> tuple[int, object]:
        return self._pool.allocate(size, self.limit)

    def _allocate_copy(self, words: NDArray[np.uint32]) -> tuple[int, object]:
        with self._resources.activated():
            return self._uploader.upload(words, self.limit)

    def _stage(self, words: NDArray[np.uint32]) -> int:
        page, number, start = self._staging.take(words.size)
        if number not in self._mirrors:
            self._mirrors[number] = int(self._resources.own(cu.cuMemAlloc(page.array.nbytes), cu.cuMemFree))
        page.array[start : start + words.size] = words
        first = self._unsent[number][1] if number in self._unsent else start
        self._unsent[number] = page.address, first, start + words.size
        return self._mirrors[number] + 4 * start

    def _send_tables(self) -> None:
        unsent, self._unsent = self._unsent, {}
        for number, (host, start, end) in unsent.items():
            self._copy.map(end - start, self._mirrors[number] + 4 * start, host + 4 * start)

    def _load(self, kernel: Kernel, code: bytes) -> Launch:
        module = self._resources.own(cu.cuModuleLoadData(code), cu.cuModuleUnload)
        function = check(cu.cuModuleGetFunction(module, kernel.name.encode()))
        packed = kernel.workers_per_block(self.target)
        threads = kernel.lanes(self.target) * packed
        layout = struct.Struct(f"<{len(kernel.arguments) + 1}Q")
        slots = ctypes.create_string_buffer(layout.size)
        parameters = ctypes.pointer(slots)
        config = cu.CUlaunchConfig()
        config.blockDimX, config.blockDimY, config.blockDimZ, config.gridDimY, config.gridDimZ = threads, 1, 1, 1, 1
        if self.target.overlaps_launches:
            overlap = cu.CUlaunchAttribute()
            overlap.id = cu.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
            overlap.value.programmaticStreamSerializationAllowed = 1
            config.attrs, config.numAttrs = [overlap], 1

        pack, enqueue, address = layout.pack_into, cu.cuLaunchKernelEx, ctypes.addressof

        def launch(workers: int, arguments: Sequence[SupportsIndex]) -> None:
            if self._unsent:
                self._send_tables()
            pack(slots, 0, workers, *arguments)
            config.gridDimX, config.hStream = -(-workers // packed), next(self._streams)
            result = enqueue(config, function, address(parameters), 0)
            if result[0]:
                check(result)

        return launch
