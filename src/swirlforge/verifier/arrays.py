"""Arrays of E, and the polynomials of docs/protocol.md on them. Variable i is bit i of an index.

A point or a list of coefficients is a *row*: a list of E, or a cut of one. Any element, integer or bound of a cut may
be an array, and the result is then an array too. So one line states a formula for all traces, layers or queries at
once. The loops are in `kernels/host_formulas.py`.
"""

from __future__ import annotations

from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swirlforge.kernels import host_formulas
from swirlforge.kernels.host_launch import host_function
from swirlforge.kernels.host_rows import Cut, Ints
from swirlforge.protocol.field import TWO_ADICITY, ExtArray, P, Words, embed, inverse, root_of_unity

_MODULUS = np.array(P, np.uint32)


class Exts:
    """One element of E, or an array of them. It mixes with ints, which stand for elements of F."""

    __slots__ = ("words",)

    def __init__(self, words: ExtArray) -> None:
        self.words = words

    def __len__(self) -> int:
        return len(self.words)

    def __getitem__(self, index: Any) -> Exts:
        return Exts(self.words.take(index, axis=0) if isinstance(index, np.ndarray) else self.words[index])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Exts | int) and self.words.tolist() == _words(other).tolist()

    def __add__(self, other: Exts | int) -> Exts:
        # A sum is below 2p < 2^32, and if it is below p too, taking p away wraps round to more.
        sums = self.words + _words(other)
        return Exts(np.minimum(sums, sums - _MODULUS))

    def __sub__(self, other: Exts | int) -> Exts:
        differences = self.words - _words(other)
        return Exts(np.minimum(differences, differences + _MODULUS))

    def __rsub__(self, other: int) -> Exts:
        return Exts(_words(other)) - self

    def __mul__(self, other: Exts | int) -> Exts:
        return Exts(host_formulas.multiply(self.words, _words(other)))

    def __pow__(self, exponent: Ints) -> Exts:
        """An exponent is from 0 to 2^32 - 1."""
        return Exts(host_formulas.power(self.words, exponent))

    def cut(self, start: Ints, stop: Ints) -> Cut:
        """`self[start:stop]`, for bounds that may be arrays."""
        return Cut(self.words, start, stop)

    def runs(self, lengths: NDArray[np.int64]) -> Cut:
        """The list cut into consecutive rows of these lengths."""
        starts = starts_of(lengths)
        return self.cut(starts, starts + lengths)


def _words(value: Exts | int) -> ExtArray:
    return value.words if isinstance(value, Exts) else np.array([value % P, 0, 0, 0], np.uint32)


def _row(row: Exts | Cut) -> Cut:
    return row if isinstance(row, Cut) else Cut(row.words, 0, row.words.size // 4)


ZERO, ONE, HALF = (Exts(_words(value)) for value in (0, 1, inverse(2)))


def join(*pieces: Exts) -> Exts:
    """One list of all the elements, in row-major order."""
    return Exts(np.frombuffer(b"".join([piece.words.tobytes() for piece in pieces]), np.uint32).reshape(-1, 4))


def root_power(log_order: Ints, exponent: Ints) -> Exts:
    """ω_n^x, where x may be negative."""
    return Exts(_words(root_of_unity(TWO_ADICITY))) ** (exponent % (1 << log_order) << TWO_ADICITY - log_order)


def total(row: Exts | Cut) -> Exts:
    if isinstance(row, Cut):
        return evaluate(row, ONE)
    return Exts((np.einsum("ij->j", row.words, dtype=np.uint64) % P).astype(np.uint32))


def product(row: Exts | Cut) -> Exts:
    return Exts(host_formulas.product(_row(row)))


def evaluate(coefficients: Exts | Cut, z: Exts) -> Exts:
    """Σ_j coefficients[j]·z^j"""
    return Exts(host_formulas.evaluate(_row(coefficients), z.words))


def evaluate_table(table: Exts, point: Exts) -> Exts:
    """The multilinear polynomial that a table stands for."""
    return total(table * eq_at_index(point, np.arange(1 << len(point))))


def combine_rows(rows: Words, weights: Exts) -> Exts:
    """Σ_j rows[..., j]·weights[j], for rows of F and one weight for each column."""
    results, width = np.empty((*rows.shape[:-1], 4), np.uint32), rows.shape[-1]
    cells, factors = np.ascontiguousarray(rows, np.uint32), np.ascontiguousarray(weights.words).reshape(width, 4)
    host_function(host_formulas.combine_rows)(results.size // 4, results.size // 4, results, cells, width, factors)
    return Exts(results)


def eq(x: Exts | Cut, y: Exts | Cut) -> Exts:
    return Exts(host_formulas.eq(*_points(x, y)))


def eq_at_index(x: Exts | Cut, index: Ints) -> Exts:
    """eq(x, the bits of the index). Bits past the length of x play no part."""
    return Exts(host_formulas.eq_at_index(_row(x), index))


def eq_at_squarings(x: Exts, z: Exts) -> Exts:
    """eq(x, (z, z², z⁴, ...))"""
    return Exts(host_formulas.eq_at_squarings(_row(x), z.words))


def eq_subgroup(a: Ints, x: Exts, y: Exts) -> Exts:
    """eqD_a(X, Y): on the subgroup of order 2^a, 1 where X = Y and 0 elsewhere."""
    return Exts(host_formulas.eq_subgroup(a, x.words, y.words))


def lagrange(a: Ints, z: Ints, y: Exts) -> Exts:
    """Lag_a(z, Y): 1 at Y = ω_a^z, and 0 on the rest of the subgroup of order 2^a."""
    return eq_subgroup(a, root_power(a, z), y)


def successor(u: Exts | Cut, v: Exts | Cut) -> Exts:
    """next(U, V): the multilinear polynomial that is 1 where U = V + 1 mod 2^n."""
    return Exts(host_formulas.successor(*_points(u, v)))


def fold(a: Exts, b: Exts, inverse_point: Exts, alpha: Exts) -> Exts:
    """(A + B)/2 + α·(A - B)/(2P), given 1/P."""
    return Exts(host_formulas.fold(a.words, b.words, inverse_point.words, alpha.words))


def last_claim(claim: Exts, messages: ExtArray, challenges: Exts | Cut) -> Exts:
    """The claim after some sumcheck rounds. Message i is s(1), s(2), ... of the round whose challenge is at place i."""
    if not len(messages):
        return claim
    scales = _lagrange_scales(messages.shape[1] + 1)
    return Exts(host_formulas.last_claim(claim.words, _row(challenges), _row(Exts(messages)), _row(scales)))


@cache
def _lagrange_scales(count: int) -> Exts:
    """1 / Π_{y≠x} (x - y), for each x and all y below `count`."""
    last, factorials = count - 1, list(accumulate(range(1, count), lambda a, b: a * b % P, initial=1))
    scales = [inverse((-1) ** (last - x) * factorials[x] * factorials[last - x]) for x in range(count)]
    return Exts(embed(np.array(scales)))


def starts_of(lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    """Where each of some consecutive runs starts."""
    return np.cumsum(lengths) - lengths


def _points(x: Exts | Cut, y: Exts | Cut) -> tuple[Cut, Cut]:
    x, y = _row(x), _row(y)
    if np.any(x.stop - x.start != y.stop - y.start):
        raise ValueError("two points differ in their number of variables")
    return x, y
