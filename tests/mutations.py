"""Seeded changes to a proof that know its layout, so that most get past the first length."""

import random
from itertools import accumulate

from naive.bn254 import Q

from swirlforge import InvalidJobError, P, decode_proof
from swirlforge.protocol.proof_layout import Array, Number, proof_layout
from swirlforge.protocol.shape import build_shape

EXTREMES = [0, 1, 2, 31, 32, 63, 64, 255, 2**16, P - 1, P, P + 1, 2**31, 2**32 - 2, 2**32 - 1]


def word(value):
    return (value % 2**32).to_bytes(4, "little")


def with_bytes(data, start, new):
    return data[:start] + new + data[start + len(new) :]


def spans_of(key, proof):
    """Each item of the layout, after the place where it starts."""
    items = list(proof_layout(decode_proof(key, proof).shape))
    return list(zip(accumulate((item.size for item in items), initial=0), items, strict=False))


def start_of(name, key, proof):
    """Of the first array of this field, or number of this meaning."""
    return next(start for start, item in spans_of(key, proof) if name in item)


class Mutator:
    """Each method that `KINDS` names gives one changed proof."""

    def __init__(self, key, proof, seed):
        self.key, self.proof, self.rng = key, proof, random.Random(seed)
        self.spans, self.shape = spans_of(key, proof), decode_proof(key, proof).shape
        self.numbers = [(start, item) for start, item in self.spans if isinstance(item, Number)]
        self.arrays = [(start, item) for start, item in self.spans if isinstance(item, Array) and item.size]
        self.digests = [(start, item) for start, item in self.arrays if item.holds_digests]
        self._body = proof[start_of("logup_witness", key, proof) :]

    def distinct(self, count):
        """Pairs of a kind and a proof. No two proofs are equal, and none is the honest one."""
        seen = {hash(self.proof)}
        while len(seen) <= count:
            kind = self.rng.choice(KINDS)
            data = getattr(self, kind)()
            if hash(data) not in seen:
                seen.add(hash(data))
                yield kind, data

    def _entry(self, arrays=None, size=None):
        """The start and the size of an entry of an array, at any depth: from all of it down to one word."""
        start, item = self.rng.choice(arrays or self.arrays)
        if size is None:
            size = item.size
            for length in item.dims[: self.rng.randrange(len(item.dims) + 1)]:
                size //= length
        return start + size * self.rng.randrange(max(item.size // size, 1)), size

    def _value_at(self, start):
        return int.from_bytes(self.proof[start : start + 4], "little")

    def _near_a_boundary(self):
        return max(self.rng.choice(self.spans)[0] + self.rng.choice([0, 0, 0, -1, 1, 4, -4]), 0)

    def _junk(self):
        size = self.rng.choice([1, 2, 3, 4, 16, 32, 1000])
        return self.rng.choice([bytes(size), b"\xff" * size, self.proof[:size], self.rng.randbytes(size)])

    def truncated(self):
        return self.proof[: self.rng.choice([self._near_a_boundary(), self.rng.randrange(len(self.proof))])]

    def trailing_bytes(self):
        return self.proof + self._junk()

    def shifted(self):
        cut, junk = self._near_a_boundary(), self._junk()
        return self.proof[:cut] + self.rng.choice([junk + self.proof[cut:], self.proof[cut + len(junk) :]])

    def flipped_bit(self):
        start, item = self.rng.choice(self.numbers + self.arrays)
        place = start + self.rng.randrange(item.size)
        return with_bytes(self.proof, place, bytes([self.proof[place] ^ 1 << self.rng.randrange(8)]))

    def lengths(self):
        data, first = self.proof, self.rng.randrange(len(self.numbers))
        for start, item in self.numbers[first : first + self.rng.choice([1, 1, 2, 3])]:
            value = self.rng.choice([2**32 - 1, 0, item.value + self.rng.choice([-1, 1]), self.rng.choice(EXTREMES)])
            data = with_bytes(data, start, word(value)[: item.size])
        return data

    def other_value(self):
        start, _ = self._entry(size=4)
        value = self.rng.choice([0, 1, P - 1, self._value_at(start) + 1, -self._value_at(start), self.rng.randrange(P)])
        return with_bytes(self.proof, start, word(value % P))

    def not_canonical(self):
        if self.key.hash == "bn254" and self.rng.random() < 0.5:
            start, _ = self._entry(self.digests, 32)
            value = self.rng.choice([int.from_bytes(self.proof[start : start + 32], "big") + Q, Q, 2**256 - 1])
            return with_bytes(self.proof, start, value.to_bytes(32, "big"))
        start, _ = self._entry(size=4)
        return with_bytes(self.proof, start, word(self.rng.choice([self._value_at(start) + P, P, 2**32 - 1])))

    def zeroed(self):
        start, size = self._entry()
        return with_bytes(self.proof, start, bytes(size))

    def zero_digest(self):
        return with_bytes(self.proof, self._entry(self.digests, 32)[0], bytes(32))

    def zeros_to_the_end(self):
        data = bytearray(self.proof)
        for start, item in self.arrays[self.rng.randrange(len(self.arrays)) :]:
            data[start : start + item.size] = bytes(item.size)
        return bytes(data)

    def _two_entries(self):
        arrays = self.rng.choice([self.arrays, self.digests, [self.rng.choice(self.arrays)]])
        a, size = self._entry(arrays)
        b, _ = self._entry(arrays, size)
        size = min(size, len(self.proof) - b)
        return (a, self.proof[a : a + size]), (b, self.proof[b : b + size])

    def swapped(self):
        (a, first), (b, second) = self._two_entries()
        return with_bytes(with_bytes(self.proof, a, second), b, first)

    def duplicated(self):
        (_, first), (b, _) = self._two_entries()
        return with_bytes(self.proof, b, first)

    def resized(self):
        """An array gains or loses an entry, and the length before it agrees."""
        start, item = self.rng.choice(self.arrays)
        at, number = [span for span in self.numbers if span[0] < start][-1]
        size, change = item.size // item.dims[0], self.rng.choice([-1, 1])
        data = with_bytes(self.proof, at, word(number.value + change)[: number.size])
        return data[: start + size * (change > 0)] + data[start + size * (change < 0) :]

    def heights(self):
        """Traces come, go or change their height, and every length agrees if the heights allow any."""
        heights = {trace.air_index: trace.log_height for trace in self.shape.traces}
        for _ in range(self.rng.choice([1, 1, 2, 5])):
            index = self.rng.randrange(len(self.key.airs))
            heights[index] = self.rng.randrange(self.key.params.log_stacked_height + 2)
            if self.rng.random() < 0.3:
                del heights[index]
        try:
            return self._fitted(build_shape(self.key, heights))
        except InvalidJobError:
            return self._with_head(heights)

    def no_traces(self):
        return self._with_head({})[: self.rng.choice([None, self.rng.randrange(len(self.proof))])]

    def _fitted(self, shape):
        old = {(item.field, item.path): self.proof[start : start + item.size] for start, item in self.arrays}
        return b"".join(
            item.value.to_bytes(item.size, "little")
            if isinstance(item, Number)
            else old.get((item.field, item.path), b"")[: item.size].ljust(item.size, b"\0")
            for item in proof_layout(shape)
        )

    def _with_head(self, heights):
        airs = self.key.airs
        pieces = [self.proof[:40], sum(1 << index for index in heights).to_bytes(-(-len(airs) // 8), "little")]
        for index, height in sorted(heights.items()):
            pieces += [word(height), word(len(airs[index].cached_widths)), bytes(32 * len(airs[index].cached_widths))]
        pieces.append(word(len(airs)))
        for index, air in enumerate(airs):
            values = air.num_public_values * (index in heights)
            pieces += [word(values), bytes(4 * values)]
        return b"".join(pieces) + self._body


KINDS = [name for name in vars(Mutator) if not name.startswith("_") and name != "distinct"]
