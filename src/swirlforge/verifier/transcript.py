"""The verifier's side of the transcript (section 2, "Observing and sampling")."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from swirlforge.protocol.field import ExtArray
from swirlforge.protocol.hashing import Sponge
from swirlforge.verifier.arrays import Exts
from swirlforge.verifier.check import check


class Transcript:
    def __init__(self, sponge: Sponge) -> None:
        self._sponge = sponge

    def observe(self, values: ArrayLike) -> None:
        """Observe values of F or E, in row-major order."""
        self._sponge.observe(np.asarray(values, np.uint32).ravel())

    def observe_digest(self, digest: ArrayLike) -> None:
        self._sponge.observe_digest(np.asarray(digest, np.uint32))

    def sample(self) -> Exts:
        return Exts(np.array(self._sponge.sample(4), np.uint32))

    def rounds(self, messages: ExtArray) -> Exts:
        """For each list of E in turn, observe it and sample a challenge."""
        count, length, _ = messages.shape
        return Exts(self._sponge.rounds(messages.reshape(count, 4 * length), 4))

    def sample_bits(self, bits: int, count: int) -> NDArray[np.int64]:
        return np.array(self._sponge.sample(count), np.int64) % (1 << bits)

    def check_pow(self, bits: int, witness: int, name: str) -> None:
        if bits > 0:
            self.observe(witness)
            check(self.sample_bits(bits, 1)[0] == 0, f"{name}: the proof of work is wrong")
