"""Proofs of any size, with no memory and no work."""

from swirlforge.arrays import MontgomeryMatrix
from swirlforge.runtime.counting import CountingDevice
from swirlforge.runtime.device import GRAIN


def unreadable(height, width):
    """Nothing lies at its address."""
    return MontgomeryMatrix(1 << 50, height, width, row_major=False, on_device=False)


class OnlyCounting(CountingDevice):
    """A prover's own device, for proofs of any size. Their messages are zeros."""

    def __init__(self, like=None, capacity=1 << 60):
        super().__init__(like)
        self._capacity, self.uploads = capacity, 0

    def _allocate_copy(self, words):
        self.uploads += words.nbytes > GRAIN
        return super()._allocate_copy(words)

    def available_bytes(self):
        return self._capacity - self.live_bytes
