"""The pieces of long integers: 64-bit columns with bounds, and the two ways in which machines multiply limbs.

There are no carry flags. A column has spare bits, carries move only when asked, and tracing fails on an overflow.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ldexp
from typing import NamedTuple, Protocol

from swirlforge.compiler.control import target
from swirlforge.compiler.values import Int, Real, Wide, cast, emit

_REGISTER = 1 << 64
_SUBNORMAL, _LARGE = -1074, 800
"""The exponent of the least f64, and one that brings its multiples back among the normal ones."""


def bitwise(code: str, wide: Wide, operand: int) -> Wide:
    """`and`, `or`, `shl` or `shr`, with a constant."""
    return Wide(emit(code, "u64", wide.op, Wide.of(operand).op))


def require(holds: bool, what: str) -> None:
    if not holds:
        raise OverflowError(f"{what} could overflow")


@dataclass(frozen=True)
class Column:
    """The integer v + offset, where v lies in [low, high] and `wide` holds v modulo 2^64.

    The offset is known while tracing, so constants cost nothing until they are `moved` into the register.
    """

    wide: Wide
    low: int
    high: int
    offset: int = 0

    @staticmethod
    def constant(value: int = 0) -> Column:
        return Column(Wide.of(0), 0, 0, value)

    def __add__(self, other: Column) -> Column:
        return Column(self.wide + other.wide, self.low + other.low, self.high + other.high, self.offset + other.offset)

    def moved(self, amount: int) -> Column:
        """The same integer, with this much more in the register."""
        return Column(self.wide + amount, self.low + amount, self.high + amount, self.offset - amount)

    def plain(self) -> Column:
        """The same integer, with v in [0, 2^64). It takes an addition only if v may cross a multiple of 2^64."""
        require(self.high - self.low < _REGISTER, "a column")
        turns = self.low // _REGISTER
        return self.moved(-turns * _REGISTER if self.high // _REGISTER == turns else -self.low)

    def split(self, bits: int) -> tuple[Column, Column]:
        """The low bits, which keep the offset, and the carry."""
        v = self.plain()
        if not v.high >> bits:
            return v, Column.constant()
        digit = Column(bitwise("and", v.wide, (1 << bits) - 1), 0, (1 << bits) - 1, v.offset)
        return digit, Column(bitwise("shr", v.wide, bits), v.low >> bits, v.high >> bits)

    def without_offset(self) -> Column:
        return replace(self, offset=0)


class Limb(NamedTuple):
    """A signed integer in [low, high], ready to be multiplied."""

    value: Real | Int
    low: int
    high: int
    exponent: int = 0
    """An f64 holds the integer times 2^exponent."""

    def doubled(self) -> Limb:
        return Limb(self.value + self.value, 2 * self.low, 2 * self.high, self.exponent)  # type: ignore[operator]


class Radix(Protocol):
    """Limb i of `count` has the weight 2^(bits·i)."""

    bits: int
    count: int

    def constant(self, value: int) -> Limb: ...

    def limb(self, column: Column) -> Limb: ...

    def product(self, a: Limb, b: Limb) -> Sequence[Column]:
        """As one column, or as two neighbouring ones."""


def product_range(a: Limb, b: Limb) -> tuple[int, int]:
    corners = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    return 0 if a is b else min(corners), max(corners)


class IntegerRadix:
    """A product is one multiply-add into a column, which has room for all those of a modular product."""

    bits, count = 29, 9

    def constant(self, value: int) -> Limb:
        return Limb(Int.of(value), value, value)

    def limb(self, column: Column) -> Limb:
        return Limb(column.wide.low + column.offset, column.low + column.offset, column.high + column.offset)

    def product(self, a: Limb, b: Limb) -> Sequence[Column]:
        require(all(limb.low >= -(2**31) and limb.high < 2**31 for limb in (a, b)), "a limb")
        return [Column(Wide(emit("smulwide", "u64", a.value.op, b.value.op)), *product_range(a, b))]


class FloatRadix:
    """A product is three f64 operations, and two integer additions that run beside them.

    One `fma` rounds a·b to a multiple of 2^51, and a second gives what was lost. Each adds a constant that pins its
    result's exponent, so the result's bits, read as an integer, are those of the constant plus the wanted half.
    """

    bits, count = 51, 5

    def constant(self, value: int) -> Limb:
        return Limb(Real.of(ldexp(value, _LARGE)), value, value, _LARGE)

    def limb(self, column: Column) -> Limb:
        v = column.plain()
        require(v.high < 2**52 and abs(v.offset) <= 2**52, "a limb")
        bounds = v.low + v.offset, v.high + v.offset
        if not target().is_gpu:
            return Limb(cast(Real, bitwise("or", v.wide, _bits_of(2**52))) + float(v.offset - 2**52), *bounds)
        # The register is a subnormal number as it stands. Only a GPU multiplies those at full speed.
        if not v.offset:
            return Limb(cast(Real, v.wide), *bounds, _SUBNORMAL)
        exponent = _SUBNORMAL + _LARGE
        return Limb(cast(Real, v.wide).fma(2.0**_LARGE, ldexp(v.offset, exponent)), *bounds, exponent)

    def product(self, a: Limb, b: Limb) -> Sequence[Column]:
        assert isinstance(a.value, Real) and isinstance(b.value, Real)
        least, most = product_range(a, b)
        require(max(-least, most) < 2**102, "a product of limbs")
        exponent = a.exponent + b.exponent
        require(exponent >= -1022, "an exponent")
        low_pin, high_pin = ldexp(1.5, 52 + exponent), ldexp(1.5, 52 + self.bits + exponent)
        high = a.value.fma(b.value, high_pin)
        low = a.value.fma(b.value, (high_pin + low_pin) - high)
        return [
            pinned(low, low_pin, -(2**50), 2**50),
            pinned(high, high_pin, least >> self.bits, (most >> self.bits) + 1),
        ]


def _bits_of(value: float) -> int:
    return int.from_bytes(struct.pack("<d", value), "little")


def pinned(value: Real, pin: float, low: int, high: int) -> Column:
    """The integer in [low, high] that was added to the pin, in units of its last place."""
    return Column(cast(Wide, value), _bits_of(pin) + low, _bits_of(pin) + high, -_bits_of(pin))


def radix() -> Radix:
    """The one that suits the device. NEON's integer products accumulate, which makes them the shorter way there."""
    return FloatRadix() if target().fast_f64 or target().has("fma") else IntegerRadix()
