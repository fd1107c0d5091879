"""Pieces that the sumchecks share: binding, round polynomials, and the rounds of a dense product."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Literal

from swirlforge.compiler.control import loop
from swirlforge.compiler.kernel import kernel
from swirlforge.compiler.memory import Ptr
from swirlforge.compiler.values import Bool, Int, Var
from swirlforge.kernels.field import E, F, total
from swirlforge.kernels.hashing import Hasher
from swirlforge.kernels.sums import launch_totals
from swirlforge.kernels.transcript import Channel
from swirlforge.protocol.field import inverse
from swirlforge.runtime.schedule import mapped, own_tiles, tile_items, tiles_of

Basis = Literal["values", "coefficients"]

_COLUMNS_AT_ONCE = 8


def bind(even: E, odd: E, challenge: E) -> E:
    return (odd - even) * challenge + even


def interpolate(values: Sequence[E], x: E | F) -> E:
    """At x, the polynomial that takes these values at 0, 1, 2, ... By Newton's forward differences."""
    leading = []
    while values:
        leading.append(values[0])
        values = [b - a for a, b in pairwise(values)]
    result = leading[-1]
    for order in reversed(range(len(leading) - 1)):
        result = result * ((x - order) * inverse(order + 1)) + leading[order]
    return result


def weighted_sum(count: Int, weight: Callable[[Int, Bool], E], value: Callable[[Int, Bool], F]) -> E:
    """Σ_i weight(i)·value(i). Both also get whether i exists: several are taken at once, to share one reduction."""
    result = Var(E.of(0), varying=True)
    for start in loop(0, count, _COLUMNS_AT_ONCE):
        indices = [(start + i, start + i < count) for i in range(_COLUMNS_AT_ONCE)]
        values = [value(*index) for index in indices]
        result.value += total(weight(*index) * cell for index, cell in zip(indices, values, strict=True))
    return result.value


def _fold(basis: Basis, even: E, odd: E, challenge: E) -> E:
    return bind(even, odd, challenge) if basis == "values" else odd * challenge + even


def _fold_weights(basis: Basis, even: E, odd: E, challenge: E) -> E:
    at_zero, slope = _weight_line(basis, even, odd)
    return slope * challenge + at_zero


def _weight_line(basis: Basis, even: E, odd: E) -> tuple[E, E]:
    """The value at 0 and the slope. The weights of coefficients are w(0) + w(1) and w(1)."""
    at_zero = even if basis == "values" else even - odd
    return at_zero, odd - at_zero


@kernel()
def bind_table(count: Int, bound: Ptr[E], table: Ptr[E], challenge: Ptr[E]) -> None:
    for index in mapped(count):
        even, odd = (table + 2 * index).load(2)
        bound[index] = bind(even, odd, challenge[0])


@kernel()
def bind_product(basis: Basis, /, count: Int, bound: Ptr[E], tables: Ptr[E], challenge: Ptr[E]) -> None:
    """Both tables of `product_round`, to `count` entries each."""
    for index in mapped(count):
        for number, fold in enumerate((_fold, _fold_weights)):
            even, odd = (tables.advance(count, 2 * number) + 2 * index).load(2)
            bound.advance(count, number)[index] = fold(basis, even, odd, challenge[0])


@kernel(8, cooperative=True)
def product_round(
    hasher: Hasher,
    basis: Basis,
    binds: bool,
    /,
    memory: Ptr[F],
    bound: Ptr[E],
    tables: Ptr[E],
    pairs: Int,
    previous: Ptr[E],
    message: Ptr[E],
    challenge: Ptr[E],
    sample: Int,
) -> None:
    """A round of the sumcheck on Σ_i f[i]·w[i], with the table of w right after that of f.

    If it `binds`, both are first bound to the previous challenge. `basis` says what f holds of its polynomial.
    """
    channel = Channel(hasher, memory)
    sums = [Var(E.of(0), varying=True) for _ in range(2)]
    for tile in own_tiles(tiles_of(pairs)):
        for pair in tile_items(tile, pairs):
            lines = []
            for number, fold in enumerate((_fold, _fold_weights)):
                if binds:
                    entries = (tables.advance(pairs, 4 * number) + 4 * pair).load(4)
                    line = [fold(basis, entries[i], entries[i + 1], previous[0]) for i in (0, 2)]
                    (bound.advance(pairs, 2 * number) + 2 * pair).store(line)
                else:
                    line = (tables.advance(pairs, 2 * number) + 2 * pair).load(2)
                lines.append(line)
            (f_even, f_odd), (w_even, w_odd) = lines
            f_slope = f_odd - f_even if basis == "values" else f_odd
            f_one = f_odd if basis == "values" else f_even + f_odd
            sums[0].value += f_one * w_odd
            sums[1].value += (f_one + f_slope) * (w_odd + _weight_line(basis, w_even, w_odd)[1])
    with launch_totals([running.value for running in sums], channel.tally) as totals:
        message.store(totals.load(2))
        channel.exchange(totals, 2, challenge, sample)
