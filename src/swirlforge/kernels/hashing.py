"""A hash configuration inside kernels: all that trees, transcripts and grinding know of the hash."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike

from swirlforge.compiler.control import lane, loop, repeat_while, warp_barrier, when
from swirlforge.compiler.memory import Ptr
from swirlforge.compiler.values import Bool, Int, Var, select
from swirlforge.kernels.bn254_hashing import Bn254Poseidon2
from swirlforge.kernels.field import F, from_montgomery, to_montgomery
from swirlforge.kernels.poseidon2 import WIDTH, AcrossLanes, permute, permuted
from swirlforge.protocol.field import Words
from swirlforge.protocol.hashing import DIGEST_WORDS, HashName

TRANSCRIPT_WORDS = 64
"""A transcript's state in memory. Zeros are the empty transcript."""

NARROW_LANES = 16
"""How many lanes share one compression in `compress_across_lanes`."""

MOST_GRINDING_WARPS = 24

_RATE = 8


class Hasher(Protocol):
    """Kernels are specialised by one of these. A digest is `DIGEST_WORDS` words, typed as F."""

    digests_are_fields: ClassVar[bool]
    """If so, a digest is observed like any 8 values, and the hasher has `compress_across_lanes`.

    If not, its words are canonical in memory too, and the hasher has `observe_digest`.
    """
    long_run: ClassVar[int]
    """From this many values on, the host observes them sooner than a GPU does."""
    grinding_warps: ClassVar[int]
    """Enough to keep a multiprocessor busy. More would only add to the candidates that are tried past the winner."""

    def __hash__(self) -> int: ...

    def hash(self, length: Int, read: Callable[[Int, int, Bool], F]) -> list[F]:
        """Each lane's digest of a list. `read(start, i, exists)` gives element start + i, if that exists."""

    def compress(self, left: Sequence[F], right: Sequence[F]) -> list[F]:
        """Each lane's compression of two digests."""

    def exchange(self, state: Ptr[F], observed: Ptr[F], observe: Int | int, sampled: Ptr[F], sample: Int | int) -> None:
        """One warp observes values from memory, and then samples values to memory."""

    def try_witness(self, state: Ptr[F], witness: F) -> F:
        """What each lane would sample after observing its own witness. The transcript stays as it is."""


@dataclass(frozen=True)
class BabyBearPoseidon2:
    """The transcript's state is the 16 elements of the duplex sponge, and then its two counters."""

    digests_are_fields: ClassVar[bool] = True
    long_run: ClassVar[int] = 1024
    grinding_warps: ClassVar[int] = MOST_GRINDING_WARPS

    def hash(self, length: Int, read: Callable[[Int, int, Bool], F]) -> list[F]:
        state = [Var(F.of(0), varying=True) for _ in range(WIDTH)]
        for start in loop(0, length, _RATE):
            values = [cell.value for cell in state]
            for i in range(_RATE):
                exists = start + i < length
                values[i] = select(exists, read(start, i, exists), values[i])
            for cell, value in zip(state, permuted(values), strict=True):
                cell.value = value
        return [cell.value for cell in state[:DIGEST_WORDS]]

    def compress(self, left: Sequence[F], right: Sequence[F]) -> list[F]:
        return permuted([*left, *right])[:DIGEST_WORDS]

    def compress_across_lanes(self, word: F) -> F:
        """A group of lanes holds two digests, a word each. Its first lanes get the words of their compression."""
        return _permuted_across(AcrossLanes(), word)

    def exchange(self, state: Ptr[F], observed: Ptr[F], observe: Int | int, sampled: Ptr[F], sample: Int | int) -> None:
        warp_barrier()
        layout, position, counters = AcrossLanes(), lane() % WIDTH, (state + WIDTH).view(Int)
        element = Var(state[position])
        absorbed, unread = (Var(counter) for counter in counters.load(2))
        seen, drawn = Var(Int.of(0)), Var(Int.of(0))
        with repeat_while(lambda: seen.value + drawn.value < observe + sample):
            taking = (_RATE - absorbed.value).min(observe - seen.value)
            place = position - absorbed.value
            incoming = (observed + seen.value + place).load(1, place < taking)[0]
            element.value = select(place < taking, incoming, element.value)
            absorbed.value += taking
            seen.value += taking
            squeezing = (seen.value == observe) & (drawn.value < sample)
            with when((absorbed.value == _RATE) | squeezing & ((absorbed.value != 0) | (unread.value == 0))):
                element.value = _permuted_across(layout, element.value)
                absorbed.value, unread.value = Int.of(0), Int.of(_RATE)
            with when(squeezing):
                giving, place = unread.value.min(sample - drawn.value), unread.value - 1 - position
                (sampled + drawn.value + place).store([element.value], place < giving)
                unread.value -= giving
                drawn.value += giving
        # No lane may still be reading the old state.
        warp_barrier()
        state[position] = element.value
        counters.store([absorbed.value, unread.value])
        warp_barrier()

    def try_witness(self, state: Ptr[F], witness: F) -> F:
        # Whether the witness fills the rate or not, exactly one permutation comes before the sample.
        absorbed = (state + WIDTH).view(Int)[0]
        values = state.load(WIDTH)
        values[:_RATE] = [select(absorbed == i, witness, value) for i, value in enumerate(values[:_RATE])]
        return permuted(values)[_RATE - 1]


def _permuted_across(layout: AcrossLanes, element: F) -> F:
    layout.state = element
    permute(layout)
    return layout.state


HASHERS: dict[HashName, Hasher] = {"babybear": BabyBearPoseidon2(), "bn254": Bn254Poseidon2()}


def stored_digests(hasher: Hasher, digests: ArrayLike) -> Words:
    """On the host: canonical digests as kernels keep them."""
    return to_montgomery(digests) if hasher.digests_are_fields else np.array(digests, np.uint32)


def canonical_digests(hasher: Hasher, stored: Words) -> Words:
    return from_montgomery(stored) if hasher.digests_are_fields else stored
