"""The integers of the postcard format: 7 bits a byte, lowest first, the top bit set on all bytes but the last."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from swirlforge.errors import InvalidKeyError
from swirlforge.protocol.limits import Limit

MAX_BYTES = 10
RUN = 1 << 15
"""How many integers are best decoded at once."""
_FEW = 64


def encode_varints(values: Iterable[int]) -> bytes:
    data = bytearray()
    for value in values:
        while value >= 0x80:
            data.append(value & 0x7F | 0x80)
            value >>= 7
        data.append(value)
    return bytes(data)


class VarintReader:
    """Hands out a key's integers in order. Each must have its shortest form, so that a key has one encoding."""

    def __init__(self, data: bytes) -> None:
        self._data, self._raw = data, np.frombuffer(data, np.uint8)
        self.bytes_read = 0
        self._ends = np.zeros(0, np.int64)
        self._totals = Counter[Limit]()

    def byte(self) -> int:
        if self.bytes_read == len(self._data):
            raise InvalidKeyError("it ends too early")
        self.bytes_read += 1
        return self._data[self.bytes_read - 1]

    def number(self) -> int:
        value = last = self.byte()
        shift = 0
        while last >= 0x80:
            shift += 7
            last = self.byte()
            value += last - 1 << shift  # The 1 clears the top bit of the byte before.
            if shift == 7 * (MAX_BYTES - 1) and last > 1:
                raise InvalidKeyError("it holds an integer of more than 64 bits")
            if not last:
                raise InvalidKeyError("it holds an integer that is padded with zeros")
        return value

    def count(self, limit: Limit) -> int:
        """A number that adds to the key's total for this limit."""
        return self.charge(self.number(), limit)

    def charge(self, amount: int, limit: Limit) -> int:
        self._totals[limit] += amount
        limit.check(self._totals[limit])
        return amount

    def flag(self) -> bool:
        value = self.number()
        if value > 1:
            raise InvalidKeyError(f"it holds {value} where 0 or 1 belongs")
        return bool(value)

    def take(self, count: int) -> tuple[int, ...]:
        return tuple(self.array(count).tolist())

    def array(self, count: int) -> NDArray[np.uint64]:
        if count <= _FEW:
            return np.array([self.number() for _ in range(count)], np.uint64)
        values = np.empty(count, np.uint64)
        for first in range(0, count, RUN):
            found = self.ahead(size := min(count - first, RUN))
            self.skip(size)
            values[first : first + size] = found
        return values

    def ahead(self, count: int) -> NDArray[np.uint64]:
        """The next integers, up to the end or the first malformed one. They stay unread."""
        raw = self._raw[self.bytes_read :][: MAX_BYTES * count]
        # Most have one byte or two, so a short look usually finds enough of them.
        if len(ends := np.flatnonzero(raw[: 2 * count] < 0x80)) < count:
            ends = np.flatnonzero(raw < 0x80)
        ends = ends[:count]
        lengths, values = np.diff(ends, prepend=-1), raw[ends].astype(np.uint64)
        (long,) = np.nonzero(lengths > 1)
        is_malformed = (values[long] == 0) | (lengths[long] + (values[long] > 1) > MAX_BYTES)
        sound = long[is_malformed].min(initial=len(ends))
        # From each integer's last byte, which is its highest, back to its first.
        for back in range(1, MAX_BYTES):
            if len(long := long[lengths[long] > back]):
                values[long] = values[long] << np.uint64(7) | raw[ends[long] - back] & 0x7F
        self._ends = self.bytes_read + 1 + ends[:sound]
        return values[:sound]

    def skip(self, count: int) -> None:
        """Read the first of the integers that `ahead` was just asked for."""
        if found := min(count, len(self._ends)):
            self.bytes_read = int(self._ends[found - 1])
        if found < count:
            self.number()  # It raises what stopped `ahead`.

    def raw_number(self, size: int, limit: int) -> int:
        """A little-endian number in `size` raw bytes."""
        value = int.from_bytes(bytes(self.byte() for _ in range(size)), "little")
        if value >= limit:
            raise InvalidKeyError("it holds a field element that is not below the modulus")
        return value

    def finish(self) -> None:
        if self.bytes_read != len(self._data):
            raise InvalidKeyError(f"{len(self._data) - self.bytes_read} more byte(s) follow its end")
