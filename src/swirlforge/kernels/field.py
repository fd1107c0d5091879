"""BabyBear, F, and its quartic extension, E, inside kernels. In memory both are in Montgomery form."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from typing import Protocol, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from swirlforge.compiler.control import loop
from swirlforge.compiler.memory import Ptr, constant_array
from swirlforge.compiler.reductions import montgomery
from swirlforge.compiler.values import Bool, Int, Number, Var, Wide, cast, emit, select
from swirlforge.protocol.field import NONRESIDUE, P, Words

HALF = (P + 1) // 2


class F(Number):
    """Sums of products need no care here: the compiler places the reductions."""

    TYPE = "F"

    @staticmethod
    def from_int(value: Int) -> F:
        """From a canonical value, which must be below p."""
        return cast(F, value) * 2**32

    @staticmethod
    def from_sum(total: Wide) -> F:
        """From the integer sum of up to 2^32 Montgomery forms."""
        return F(emit("reduce", "F", total.op)) * 2**32

    def to_int(self) -> Int:
        """The canonical value."""
        return cast(Int, F(emit("reduce", "F", Wide.pack(cast(Int, self)).op)))

    def __neg__(self) -> F:
        return 0 - self

    def inverse(self) -> F:
        """By Fermat's little theorem, so 0 gives 0."""
        result = Var(self)
        for step in loop(0, (P - 2).bit_length() - 1):
            square = result.value * result.value
            result.value = select(Int.of(P - 2).bit((P - 2).bit_length() - 2 - step), square * self, square)
        return result.value


class E(Number):
    """F[y]/(y^4 - 11). It mixes with F and with ints, which go on the right."""

    TYPE = "F"
    PARTS = 4

    @staticmethod
    def from_coefficients(coefficients: Iterable[F | int]) -> E:
        return E(*(F.of(coefficient).op for coefficient in coefficients))

    @classmethod
    def of(cls, value: Self | F | float) -> Self:
        return cls(value.op, *[F.of(0).op] * 3) if isinstance(value, F) else super().of(value)

    @property
    def coefficients(self) -> list[F]:
        return [F(op) for op in self.ops]

    def _binary(self, code: str, other: Self | F | float) -> Self:
        return type(self)(*(emit(code, "F", a, b) for a, b in zip(self.ops, self.of(other).ops, strict=True)))

    def __add__(self, other: E | F | float) -> E:
        return self._binary("add", other)

    def __sub__(self, other: E | F | float) -> E:
        return self._binary("sub", other)

    def __neg__(self) -> E:
        return 0 - self

    def __mul__(self, other: E | F | float) -> E:
        """The right factor's multiples of 11 are shared by all its products, so put a recurring factor there."""
        a = self.coefficients
        if not isinstance(other, E):
            return E.from_coefficients(coefficient * other for coefficient in a)
        b = other.coefficients
        # y^i·b is a window of (11·b1, 11·b2, 11·b3, b0, b1, b2, b3).
        wrapped = [coefficient * NONRESIDUE for coefficient in b[1:]] + b
        return E.from_coefficients(total(a[i] * wrapped[3 - i + j] for i in range(4)) for j in range(4))

    def inverse(self) -> E:
        """By the norm down to F, in two steps of degree 2. 0 gives 0."""
        a0, a1, a2, a3 = self.coefficients
        conjugate = E.from_coefficients([a0, -a1, a2, -a3])
        n0, _, n2, _ = (self * conjugate).coefficients
        norm = n0 * n0 - n2 * n2 * NONRESIDUE
        return conjugate * E.from_coefficients([n0, 0, -n2, 0]) * norm.inverse()

    def is_zero(self) -> Bool:
        return reduce(Int.__or__, (cast(Int, coefficient) for coefficient in self.coefficients)) == 0


Field = TypeVar("Field", F, E)


class Ring(Protocol):
    def __add__(self, other: Self, /) -> Self: ...

    def __mul__(self, other: int, /) -> Self: ...


R = TypeVar("R", bound=Ring)


def total(terms: Iterable[R]) -> R:
    return reduce(lambda a, b: a + b, terms)


def pairwise_total(terms: Sequence[R]) -> R:
    """For where latency counts."""
    half = len(terms) // 2
    return pairwise_total(terms[:half]) + pairwise_total(terms[half:]) if half else terms[0]


def square_repeatedly(value: Field, times: Int | int) -> Field:
    """value^(2^times)"""
    result = Var(value)
    for _ in loop(0, times):
        result.value = result.value * result.value
    return result.value


class Constants:
    """A list of field elements. An index known while tracing gives a literal, and any other a load."""

    def __init__(self, values: Sequence[int]) -> None:
        self._values = values

    def __getitem__(self, index: Int | int) -> F:
        return F.of(self._values[index]) if isinstance(index, int) else self.array[index]

    @cached_property
    def array(self) -> Ptr[F]:
        return constant_array(F, [montgomery(value) for value in self._values])


def to_montgomery(values: ArrayLike) -> Words:
    """On the host, for short arrays of canonical values."""
    return ((np.asarray(values, np.uint64) << np.uint64(32)) % np.uint64(P)).astype(np.uint32)


def from_montgomery(words: Words) -> Words:
    return (words.astype(np.uint64) * np.uint64(pow(2, -32, P)) % np.uint64(P)).astype(np.uint32)
