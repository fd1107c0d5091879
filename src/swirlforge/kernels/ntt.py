"""The Reed-Solomon encoding: number-theoretic transforms, a few index bits to a pass.

A polynomial is reduced modulo the factors of x^n - 1, halving their degree at each level. Block k of any level splits
with the same twiddle, `twiddles[k]`, so a coset is just a block of a higher level and needs no scaling. Coefficients
go in in their natural order, and row i of the codeword comes out at *position* reverse(i).

A codeword of several columns is stored as [coset][column][position within the coset].
"""

import operator
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple, SupportsIndex

from swirlforge.compiler.control import barrier, loop, target, worker
from swirlforge.compiler.kernel import kernel
from swirlforge.compiler.memory import Ptr, shared_array
from swirlforge.compiler.values import Int, Var, select
from swirlforge.kernels.field import Constants, F
from swirlforge.protocol.field import TWO_ADICITY, root_of_unity
from swirlforge.runtime.device import Buffer, Device
from swirlforge.runtime.schedule import mapped, spread

_TILE_BITS = 13
_UPPER_PASS_BITS = 8
"""An upper pass takes rows that lie far apart, and so leaves 5 bits of its tile to adjacent cells."""
_STEP_BITS = 4


@kernel()
def make_twiddles(count: Int, twiddles: Ptr[F]) -> None:
    """Entry k is ω_(s+1)^reverse(k), with k reversed as s bits. That is the same for every s."""
    roots = Constants([root_of_unity(bit + 2) for bit in range(TWO_ADICITY - 1)])
    for index in mapped(count):
        value = Var(F.of(1), varying=True)
        for bit in loop(0, TWO_ADICITY - 1):
            value.value = select(index.bit(bit), value.value * roots[bit], value.value)
        twiddles[index] = value.value


def root_power(twiddles: Ptr[F], log_order: Int | int, exponent: Int) -> F:
    """ω^exponent, for the ω of order 2^log_order > 1. The table needs 2^(log_order - 1) entries."""
    value = twiddles[exponent.reversed(log_order - 1)]
    return select(exponent.bit(log_order - 1), -value, value)


def _butterflies(values: Sequence[F], twiddles: Ptr[F], block: Int) -> list[F]:
    """Split one block, given as its evenly spaced coefficients, down to single ones."""
    values = list(values)
    for level in range(len(values).bit_length() - 1):
        half = len(values) >> level + 1
        for part, twiddle in enumerate((twiddles + (block << level)).load(1 << level)):
            for low in range(2 * half * part, 2 * half * part + half):
                a, b = values[low], values[low + half] * twiddle
                values[low], values[low + half] = a + b, a - b
    return values


def _width_bits(high: int, low: int) -> int:
    return min(low, _TILE_BITS - (high - low))


@kernel(8, cooperative=True, blocks_per_core=4)
def ntt_pass(
    log_length: int,
    high: int,
    low: int,
    /,
    codeword: Ptr[F],
    source: Ptr[F],
    source_columns: Int,
    columns: Int,
    cosets_each: Int,
    groups: Int,
    first_coset: Int,
    twiddles: Ptr[F],
) -> None:
    """The levels of index bits low..high-1, on one tile of one column, for `cosets_each` cosets in turn.

    The source's cosets are `source_columns` columns apart. With 0 they all start from the same coefficients.
    """
    width = _width_bits(high, low)
    bits = high - low + width
    rest, group = divmod(worker(), groups)
    column, tile_number = divmod(rest, 1 << log_length - bits)
    top, middle = divmod(tile_number, 1 << low - width)
    corner = (top << high) + (middle << width)

    # Lanes take adjacent cells wherever a step leaves them enough. The last step gives each lane a run of its own.
    cuts = [width] if low else [0, min(bits, target().warp_lanes.bit_length() - 1)]
    cuts = [*cuts[:-1], *range(cuts[-1], bits, _STEP_BITS), bits][::-1]
    # A GPU's lanes then start 36 words apart, which spreads them over the memory banks.
    padded = target().is_gpu and not low
    tile = shared_array(F, (9 << bits) // 8 if padded else 1 << bits)

    def in_tile(cell: Int | int) -> Int | int:
        return cell + (cell >> 5 << 2) if padded else cell

    def in_column(cell: Int | int) -> Int | int:
        return (cell >> width << low) + (cell & (1 << width) - 1) if low else cell

    Place = Callable[[Int | int], Int | int]

    def cells(start: Ptr[F], place: Place, first: Int, step: int, count: int) -> list[Ptr[F]]:
        return [start + place(first) + place(i << step) for i in range(count)]

    for coset in loop(group * cosets_each, (group + 1) * cosets_each):
        reading = source.advance(coset * source_columns + column, 1 << log_length) + corner
        writing = codeword.advance(coset * columns + column, 1 << log_length) + corner
        for upper, lower in pairwise(cuts):
            count = 1 << upper - lower
            for item in spread(1 << bits - upper + lower):
                part, within = divmod(item, 1 << lower)
                first = (part << upper) + within
                inputs = cells(*((reading, in_column) if upper == bits else (tile, in_tile)), first, lower, count)
                outputs = cells(*((writing, in_column) if lower == width > 0 else (tile, in_tile)), first, lower, count)
                values = [cell[0] for cell in inputs] if lower else inputs[0].load(count)
                block = ((first_coset + coset << log_length - high) + top << bits - upper) + part
                values = _butterflies(values, twiddles, block)
                if lower:
                    for cell, value in zip(outputs, values, strict=True):
                        cell[0] = value
                else:
                    outputs[0].store(values)
            barrier()
        if not low:
            run = min(4, 1 << bits) if target().is_gpu else 1
            for item in spread((1 << bits) // run):
                (writing + item * run).store((tile + in_tile(item * run)).load(run))
            barrier()


class Twiddles:
    """The table for domains of up to 2^log_size points."""

    def __init__(self, device: Device, log_size: int) -> None:
        self._device, self._log_size = device, log_size
        self._make = device.kernel(make_twiddles)
        self._table: Buffer | None = None

    def __index__(self) -> int:
        if self._table is None:
            table = self._device.empty(1 << self._log_size - 1)
            self._make.map(table.words, table)
            self._table = table
        return self._table.address


class Cosets(NamedTuple):
    """A codeword, or some of its cosets."""

    cells: Buffer
    columns: int
    numbers: range

    @property
    def last(self) -> int:
        """The last coset's address. Coefficients that are put here need no memory of their own."""
        return self.cells.at(self.cells.words - self.cells.words // len(self.numbers))


class Encoder:
    """Evaluates columns of 2^log_length coefficients on 2^log_blowup cosets."""

    def __init__(self, device: Device, twiddles: Twiddles, log_length: int, log_blowup: int) -> None:
        self._device, self._twiddles, self.log_length, self.log_blowup = device, twiddles, log_length, log_blowup
        last = min(log_length, _TILE_BITS)
        uppers = -(-(log_length - last) // _UPPER_PASS_BITS)
        cuts = [log_length - (log_length - last) * i // uppers for i in range(uppers)] + [last, 0]
        self._passes = [
            (device.kernel(ntt_pass, log_length, high, low), log_length - (high - low) - _width_bits(high, low))
            for high, low in pairwise(cuts)
        ]

    def allocate(self, columns: int, numbers: range | None = None) -> Cosets:
        """By default, for all cosets."""
        numbers = numbers or range(1 << self.log_blowup)
        return Cosets(self._device.empty(len(numbers) * columns << self.log_length), columns, numbers)

    def encode(self, cosets: Cosets, coefficients: SupportsIndex) -> None:
        (cells, columns, numbers), twiddles = cosets, operator.index(self._twiddles)
        # In place, a worker must have read its tile for every other coset before it overwrites it with the last.
        each = len(numbers) if operator.index(coefficients) == cosets.last else 1
        source = coefficients, 0
        for launch, log_tiles in self._passes:
            groups = len(numbers) // each
            launch(groups * columns << log_tiles, cells, *source, columns, each, groups, numbers.start, twiddles)
            source, each = (cells, columns), 1
