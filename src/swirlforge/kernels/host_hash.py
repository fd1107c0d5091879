"""The hash configuration for the host: the same kernels, compiled for this CPU, on arrays of canonical values."""

import numpy as np
from numpy.typing import ArrayLike

from swirlforge.compiler.control import lane, lanes, loop, warp_barrier, worker
from swirlforge.compiler.kernel import kernel
from swirlforge.compiler.memory import Ptr
from swirlforge.compiler.values import Bool, Int, Var, cast, select
from swirlforge.kernels.field import F
from swirlforge.kernels.hashing import HASHERS, TRANSCRIPT_WORDS, Hasher
from swirlforge.kernels.host_launch import host_function
from swirlforge.kernels.transcript import observe_digest
from swirlforge.protocol.field import Words
from swirlforge.protocol.hashing import DIGEST_WORDS, HashName
from swirlforge.runtime.schedule import mapped, spread


def _load_digest(hasher: Hasher, digest: Ptr[Int]) -> list[F]:
    return [F.from_int(word) if hasher.digests_are_fields else cast(F, word) for word in digest.load(DIGEST_WORDS)]


def _store_digest(hasher: Hasher, digest: Ptr[Int], words: list[F]) -> None:
    digest.store([word.to_int() if hasher.digests_are_fields else cast(Int, word) for word in words])


@kernel()
def hash_row_major(hasher: Hasher, /, count: Int, digests: Ptr[Int], rows: Ptr[Int], width: Int) -> None:
    for row in mapped(count):
        cells = rows.advance(worker() * lanes(), width) + lane() * width

        def read(start: Int, i: int, exists: Bool) -> F:
            return F.from_int((cells + start + i).load(1, exists)[0])

        _store_digest(hasher, digests + row * DIGEST_WORDS, hasher.hash(width, read))


@kernel()
def climb_paths(
    hasher: Hasher, /, count: Int, digests: Ptr[Int], indices: Ptr[Int], siblings: Ptr[Int], depth: Int
) -> None:
    for path in mapped(count):
        running = [Var(word) for word in _load_digest(hasher, digests + path * DIGEST_WORDS)]
        index = Var(indices[path])
        for j in loop(0, depth):
            sibling = _load_digest(hasher, siblings + path * depth * DIGEST_WORDS + j * DIGEST_WORDS)
            on_right, pairs = index.value.bit(0), list(zip((word.value for word in running), sibling, strict=True))
            left, right = [select(on_right, b, a) for a, b in pairs], [select(on_right, a, b) for a, b in pairs]
            for word, value in zip(running, hasher.compress(left, right), strict=True):
                word.value = value
            index.value >>= 1
        _store_digest(hasher, digests + path * DIGEST_WORDS, [word.value for word in running])


@kernel(1)
def exchange_canonical(
    hasher: Hasher, /, state: Ptr[F], words: Ptr[Int], rounds: Int, observe: Int, sample: Int
) -> None:
    """Each round observes and then samples. The observed words come first, and are spoilt. The samples follow them."""
    values, observed = words.view(F), rounds * observe
    for i in spread(observed):
        values[i] = F.from_int(words[i])
    warp_barrier()
    for i in loop(0, rounds):
        hasher.exchange(state, values + i * observe, observe, values + observed + i * sample, sample)
    warp_barrier()
    for i in spread(rounds * sample):
        (words + observed)[i] = (values + observed)[i].to_int()


class HostHash:
    """See `protocol.hashing.Hash`."""

    def __init__(self, name: HashName = "babybear") -> None:
        self._hasher = HASHERS[name]

    def hash_rows(self, rows: Words, /) -> Words:
        count, width = rows.shape
        if count == 1 and width and self._hasher.digests_are_fields:
            # The transcript is the same sponge, squeezed from the last word down, and is laid out for one long run.
            sponge = self.transcript()
            sponge.observe(rows[0])
            return np.array([sponge.sample(DIGEST_WORDS)[::-1]], np.uint32)
        digests = np.empty((count, DIGEST_WORDS), np.uint32)
        host_function(hash_row_major, self._hasher)(count, count, digests, np.ascontiguousarray(rows, np.uint32), width)
        return digests

    def climb(self, digests: Words, indices: ArrayLike, siblings: Words, /) -> Words:
        count, depth, _ = siblings.shape
        tops = np.array(digests, np.uint32, order="C").reshape(count, DIGEST_WORDS)
        sides = np.ascontiguousarray(indices, np.uint32).reshape(count)
        paths = np.ascontiguousarray(siblings, np.uint32).reshape(count, depth, DIGEST_WORDS)
        host_function(climb_paths, self._hasher)(count, count, tops, sides, paths, depth)
        return tops

    def transcript(self) -> "HostTranscript":
        return HostTranscript(self._hasher)


class HostTranscript:
    """What is observed waits for the next sample, so that a round takes one call."""

    def __init__(self, hasher: Hasher) -> None:
        self._hasher, self._exchange = hasher, host_function(exchange_canonical, hasher)
        self._state = np.zeros(TRANSCRIPT_WORDS, np.uint32)
        self._waiting = bytearray()

    def observe(self, values: ArrayLike, /) -> None:
        self._waiting += np.asarray(values, np.uint32).tobytes()

    def observe_digest(self, digest: Words, /) -> None:
        if self._hasher.digests_are_fields:
            self.observe(digest)
        else:
            self.sample(0)
            host_function(observe_digest, self._hasher)(1, self._state, np.array(digest, np.uint32))

    def sample(self, count: int, /) -> list[int]:
        waiting, self._waiting = self._waiting, bytearray()
        samples: list[int] = self._run(waiting, 1, len(waiting) // 4, count).tolist()
        return samples

    def rounds(self, messages: Words, count: int, /) -> Words:
        if self._waiting:
            self.sample(0)
        words = bytearray(np.asarray(messages, np.uint32).tobytes())
        rounds, length = messages.shape
        return self._run(words, rounds, length, count).reshape(rounds, count)

    def _run(self, words: bytearray, rounds: int, observe: int, sample: int) -> Words:
        words += bytes(4 * rounds * sample)
        self._exchange(1, self._state, words, rounds, observe, sample)
        return np.frombuffer(words, np.uint32)[rounds * observe :]
