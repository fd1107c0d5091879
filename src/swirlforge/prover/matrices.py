"""Trace matrices on the device: column-major, and in Montgomery form."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from swirlforge.arrays.views import View
from swirlforge.compiler.kernel import kernel
from swirlforge.compiler.memory import Ptr, Record
from swirlforge.compiler.values import Int
from swirlforge.kernels.field import F, to_montgomery
from swirlforge.protocol.key import Params
from swirlforge.runtime.device import Buffer, Device
from swirlforge.runtime.schedule import locate, tile_items
from swirlforge.runtime.words import copy_words


@dataclass(frozen=True)
class Matrix:
    cells: Buffer | View
    """A view is the caller's memory, which is never written to."""
    width: int
    log_height: int

    @property
    def words(self) -> int:
        return self.width << self.log_height


class Lifted(NamedTuple):
    """A matrix with at least N rows. A shorter one is repeated for constraints, and spread for stacking."""

    repeated: int
    spread: int
    cells: int
    buffer: Buffer | View


class _ShortMatrix(Record):
    source: Ptr[F]
    repeated: Ptr[F]
    spread: Ptr[F]
    cells: Int
    log_height: Int


@kernel()
def lift_short(l_skip: int, /, work: Ptr[Int]) -> None:
    matrix, tile = locate(_ShortMatrix, work)
    gap = l_skip - matrix.log_height
    for cell in tile_items(tile, matrix.cells):
        column, z = divmod(cell, 1 << l_skip)
        rows = matrix.source + (column << matrix.log_height)
        matrix.repeated[cell] = rows[z & (1 << matrix.log_height) - 1]
        matrix.spread[cell] = (rows + (z >> gap)).load(1, z >> gap << gap == z)[0]


class Matrices:
    def __init__(self, device: Device, params: Params) -> None:
        self._device, self._params = device, params
        self._lift = device.kernel(lift_short, params.l_skip)
        self._copy = device.kernel(copy_words)
        self._selectors: Buffer | None = None

    def lift(self, matrices: Sequence[Matrix]) -> list[Lifted]:
        l_skip = self._params.l_skip
        copies = self._device.empty(sum(2 * m.width << l_skip for m in matrices if m.log_height < l_skip))
        lifted, rows, used = [], [], 0
        for matrix in matrices:
            source = matrix.cells.address
            if matrix.log_height >= l_skip:
                lifted.append(Lifted(source, source, matrix.words, matrix.cells))
                continue
            cells = matrix.width << l_skip
            repeated, spread = copies.at(used), copies.at(used + cells)
            used += 2 * cells
            row = _ShortMatrix.row(
                source=source, repeated=repeated, spread=spread, cells=cells, log_height=matrix.log_height
            )
            rows.append((self._lift.tiles(cells), row))
            lifted.append(Lifted(repeated, spread, cells, copies))
        self._lift.over(self._device.work(rows))
        return lifted

    def is_first(self, log_height: int) -> int:
        """The address of the lifted column that is 1 in row 0."""
        l_skip = self._params.l_skip
        if self._selectors is None:
            # One column for each short height, and then one whose start serves all the others.
            start = [z % (1 << a) == 0 for a in range(l_skip) for z in range(1 << l_skip)] + [True]
            selectors = self._device.zeros((l_skip << l_skip) + (1 << self._params.log_stacked_height))
            self._copy.map(len(start), selectors, self._device.table(to_montgomery(start), np.uint32))
            self._selectors = selectors
        return self._selectors.at(min(log_height, l_skip) << l_skip)
