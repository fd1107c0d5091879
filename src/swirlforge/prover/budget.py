"""Choosing the memory mode in which work fits, or refusing it before it starts."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Literal, TypeVar

from swirlforge.errors import OutOfMemoryError
from swirlforge.runtime.device import Device, freeing_on_error

Memory = Literal["auto", "fast", "low"]
MEMORY_MODES = ("auto", "fast", "low")

Need = Callable[[bool], int]
"""The bytes that work adds to the live ones, given whether the mode is the low one."""
T = TypeVar("T")


class Budget:
    def __init__(self, device: Device, mode: Memory, limit: int | None) -> None:
        if mode not in MEMORY_MODES:
            raise ValueError(f"unknown memory mode {mode!r}: choose auto, fast or low")
        if limit is not None and not limit >= 1:
            raise ValueError(f"the memory limit is a number of bytes, at least 1, not {limit!r}")
        self._device, self._limit = device, None if limit is None else int(limit)
        self.modes = {"auto": (False, True), "fast": (False,), "low": (True,)}[mode]
        """Whether each is the low one. The first that fits is taken."""
        self._last_capacity = 0

    def turn(self) -> AbstractContextManager[None]:
        return self._device.turn(self._limit)

    def is_plenty(self, size: int) -> bool:
        """Without asking the driver, which is slow. Should the figure be stale, a GPU just refuses an allocation."""
        device = self._device
        return device.target.is_gpu and self._limit is None and 2 * size <= self._last_capacity - device.live_bytes

    def forget(self) -> None:
        self._last_capacity = 0

    def room(self) -> int:
        """It needs the turn, as does all that follows."""
        self._last_capacity = self._device.capacity()
        return self._last_capacity - self._device.live_bytes

    def choose(self, bound: int, need: Need) -> bool:
        """Whether to take the low mode. `need` is slow, and not asked if a bound on it fits."""
        return self.modes[0] if self.is_plenty(bound) or bound <= self.room() else self._choose_exactly(need)

    def run(self, bound: int, need: Need, work: Callable[[bool], T]) -> T:
        """Memory may run out all the same, if others take some meanwhile or it lies in pieces."""
        low = self.choose(bound, need)
        while True:
            try:
                with freeing_on_error():
                    return work(low)
            except OutOfMemoryError:
                self._device.wait()
                self._device.trim()
                self.room()
                self._choose_exactly(need)
                if low == self.modes[-1]:
                    raise
            low = True

    def _choose_exactly(self, need: Need) -> bool:
        live = self._device.live_bytes
        for low in self.modes:
            if (needed := live + need(low)) <= self._last_capacity:
                return low
        would_fit = not low and live + need(True) <= self._last_capacity
        raise self._device.shortage(
            needed, self._last_capacity, "; the low memory mode would fit" * would_fit
        ) from None
