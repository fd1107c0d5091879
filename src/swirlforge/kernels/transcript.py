"""The transcript, kept on the device so that no round waits for the host. Also grinding."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import SupportsIndex

import numpy as np

from swirlforge.compiler.control import lane, lanes, loop, repeat_while, target, warp_min, when, worker, workers
from swirlforge.compiler.kernel import kernel
from swirlforge.compiler.memory import Ptr
from swirlforge.compiler.values import Int, Var, Wide, select
from swirlforge.kernels.bn254_hashing import Bn254Poseidon2
from swirlforge.kernels.field import E, F
from swirlforge.kernels.hashing import MOST_GRINDING_WARPS, TRANSCRIPT_WORDS, Hasher
from swirlforge.kernels.sums import TALLY_WORDS, count_finished
from swirlforge.protocol.field import P
from swirlforge.protocol.hashing import DIGEST_WORDS
from swirlforge.runtime.device import Device
from swirlforge.runtime.words import copy_words

_FAULTS = TRANSCRIPT_WORDS
_BEST_WITNESS = _FAULTS + 8
_LAST_SAMPLE = _BEST_WITNESS + 1
_DRAWN = _FAULTS + 32
"""In a cache line of its own."""
_TALLY = _DRAWN + 32

_STINT = 1 << 18

UNBALANCED_BUS, WRONG_SUM, NO_WITNESS = range(3)
FAULT_KINDS = 3


@dataclass(frozen=True)
class Channel:
    """Inside a kernel: the transcript, and the other state that the steps of a proof share."""

    hasher: Hasher
    memory: Ptr[F]

    def exchange(self, observed: Ptr[E], observe: Int | int, sampled: Ptr[E], sample: Int | int) -> None:
        """One warp observes elements of E, and then samples some."""
        self.hasher.exchange(self.memory, observed.view(F), 4 * observe, sampled.view(F), 4 * sample)

    def report(self, fault: int) -> None:
        (self.memory + _FAULTS).view(Int)[fault] = Int.of(1)

    @property
    def tally(self) -> Ptr[Wide]:
        return Ptr(Wide, self.memory.base, offset=_TALLY)


@kernel(1)
def exchange(hasher: Hasher, /, state: Ptr[F], observed: Ptr[F], observe: Int, sampled: Ptr[F], sample: Int) -> None:
    hasher.exchange(state, observed, observe, sampled, sample)


@kernel(1)
def observe_digest(hasher: Bn254Poseidon2, /, state: Ptr[F], digest: Ptr[F]) -> None:
    hasher.observe_digest(state, digest)


@kernel(4, blocks_per_core=MOST_GRINDING_WARPS // 4, persistent=True)
def grind(
    hasher: Hasher, /, memory: Ptr[F], bits: Int, batch: Int, brief: Int, witness: Ptr[F], sampled: Ptr[F], sample: Int
) -> None:
    """Find and observe the smallest witness, and then sample.

    Workers draw batches of candidates from a counter. With fixed shares, fast ones would run far past the winner.
    The first `brief` workers stop after a stint, so that a CPU notices an interrupt.
    """
    channel = Channel(hasher, memory)
    # Between searches the best witness rests at p, which stands for none.
    best, drawn = ((memory + word).view(Int) for word in (_BEST_WITNESS, _DRAWN))
    if target().is_gpu:
        # So many workers would queue at the counter, so each starts with a batch of its own.
        first, taken = Var(worker() * batch), workers() * batch
    else:
        first, taken = Var(drawn.atomic("add", batch)), Int.of(0)
    bound, tried = Var(Int.of(P)), Var(Int.of(0))
    with repeat_while(lambda: first.value < bound.value):
        found = Var(Int.of(P), varying=True)
        for start in loop(first.value, first.value + batch, lanes()):
            candidate = (start + lane()).min(P - 1)
            passes = hasher.try_witness(memory, F.from_int(candidate)).to_int() & (1 << bits) - 1 == 0
            found.value = found.value.min(select(passes, candidate, P))
        least = warp_min(found.value)
        bound.value = best.atomic("min", least).min(least)
        if not target().is_gpu:
            tried.value += batch
            bound.value = select((worker() < brief) & (tried.value >= _STINT), Int.of(0), bound.value)
        first.value = drawn.atomic("add", select(bound.value == 0, Int.of(0), batch)) + taken
    with when(count_finished(channel.tally) == workers()):
        drawn[0] = Int.of(0)
        smallest = best.atomic("exchange", Int.of(P))
        with when(smallest == P):
            channel.report(NO_WITNESS)
        witness[0] = F.from_int(smallest.min(P - 1))
        hasher.exchange(memory, witness, 1, memory + _LAST_SAMPLE, 1)
        hasher.exchange(memory, witness, 0, sampled, sample)


class Transcript:
    """On the host: enqueues the transcript's steps. Counts are in elements of F."""

    def __init__(self, device: Device, hasher: Hasher) -> None:
        self._device, self._hasher = device, hasher
        self._exchange, self._grind = device.kernel(exchange, hasher), device.kernel(grind, hasher)
        self._copy = device.kernel(copy_words)
        self._observe_digest = None if hasher.digests_are_fields else device.kernel(observe_digest, hasher)
        self._exchange_on_host = device.host_kernel(exchange, hasher)
        self._memory = device.empty(_TALLY + TALLY_WORDS)
        self.faults = self._memory.at(_FAULTS)
        """The address of `FAULT_KINDS` words, each of which is 1 once that fault has been reported."""

    def __index__(self) -> int:
        """The address from which a kernel makes its `Channel`."""
        return self._memory.address

    def reset(self) -> None:
        initial = [P * (word == _BEST_WITNESS) for word in range(self._memory.words)]
        self._copy.map(len(initial), self, self._device.table(initial, np.uint32))

    def exchange(self, observed: SupportsIndex, observe: int, sampled: SupportsIndex = 0, sample: int = 0) -> None:
        if observe >= self._hasher.long_run and self._device.target.is_gpu:
            # The permutations are serial, and a CPU does each one faster.
            state, run = (self._device.host_buffer(words).address for words in (TRANSCRIPT_WORDS, observe))
            self._copy.map(observe, run, observed)
            self._copy.map(TRANSCRIPT_WORDS, state, self)
            self._exchange_on_host(state, run, observe, 0, 0)
            self._copy.map(TRANSCRIPT_WORDS, self, state)
            observe = 0
        self._exchange(1, self, observed, observe, sampled, sample)

    def exchange_with_digests(
        self, observed: SupportsIndex, observe: int, starts: Sequence[int], sampled: SupportsIndex = 0, sample: int = 0
    ) -> None:
        """Like `exchange`, for words among which a digest starts at each of these rising places."""
        address, done = operator.index(observed), 0
        if self._observe_digest is not None:
            for start in starts:
                if start > done:
                    self.exchange(address + 4 * done, start - done)
                self._observe_digest(1, self, address + 4 * start)
                done = start + DIGEST_WORDS
        self.exchange(address + 4 * done, observe - done, sampled, sample)

    def grind(self, bits: int, witness: SupportsIndex, sampled: SupportsIndex, sample: int) -> None:
        """pow(bits), and then samples. With no bits the witness is left as it is, which must be zero."""
        if not bits:
            self.exchange(0, 0, sampled, sample)
            return
        device, lanes = self._device, self._grind.lanes
        resident = device.cores * (self._hasher.grinding_warps if device.target.is_gpu else 1)
        # A CPU's cores take long to pass a counter around, so they draw about 64 times in a search of usual length.
        batch = lanes if device.target.is_gpu else lanes * max(1, min((1 << bits) // (64 * resident * lanes), 64))
        # All but one search in e^8 ends within the stints.
        brief = 0 if device.target.is_gpu else (8 << bits) // _STINT
        self._grind(brief + min(resident, -(-(8 << bits) // lanes)), self, bits, batch, brief, witness, sampled, sample)
