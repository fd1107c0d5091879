"""Field arithmetic on whole columns, and lookup multiplicities (docs/traces.md).

Arguments are integers or any library's arrays. The work is done on the GPU that one of them lies on, else on the CPU.
"""

import operator
from functools import lru_cache

import numpy as np

from swirlforge.arrays.machines import DeviceChoice, Machine, machine_for
from swirlforge.arrays.results import FieldArray
from swirlforge.arrays.views import Array, View
from swirlforge.errors import InvalidJobError
from swirlforge.kernels.inversion import BATCH, invert
from swirlforge.kernels.lookups import EMPTY, clear_slots, count_lookups, index_rows, reduce_sums
from swirlforge.library.elementwise import broadcast, elementwise
from swirlforge.library.rows import RowFunction

__all__ = ["FieldArray", "add", "divide", "field", "inverse", "multiplicities", "multiply", "power", "subtract"]

_ADD, _SUBTRACT, _MULTIPLY = map(RowFunction, (operator.add, operator.sub, operator.mul))
_MOST_VALUES = 2**30 - 1


def field(values: Array, *, device: DeviceChoice = None) -> FieldArray:
    """A copy of the residues, whose `+ - * / **` work mod p."""
    machine = machine_for(device, [values])
    view = machine.view(values, "the array")
    with machine.device.turn():
        return FieldArray.of_columns(
            machine, machine.copy_in(broadcast(view, view.shape or (1,)), "the array"), view.shape
        )


def add(x: Array, y: Array, *, device: DeviceChoice = None) -> FieldArray:
    return elementwise(_ADD, x, y, device=device)


def subtract(x: Array, y: Array, *, device: DeviceChoice = None) -> FieldArray:
    return elementwise(_SUBTRACT, x, y, device=device)


def multiply(x: Array, y: Array, *, device: DeviceChoice = None) -> FieldArray:
    return elementwise(_MULTIPLY, x, y, device=device)


def divide(x: Array, y: Array, *, device: DeviceChoice = None) -> FieldArray:
    """Where y is 0, the quotient is 0."""
    return multiply(x, inverse(y, device=device), device=device)


def power(x: Array, exponent: int, *, device: DeviceChoice = None) -> FieldArray:
    """A negative power is that of the `inverse`. 0^0 is 1."""
    if (exponent := operator.index(exponent)) < 0:
        x = inverse(x, device=device)
    return elementwise(_power(abs(exponent)), x, device=device)


def inverse(x: Array, *, device: DeviceChoice = None) -> FieldArray:
    """By batch inversion. 0 gives 0, which is what an is-zero gadget wants."""
    machine = machine_for(device, [x])
    view = machine.view(x, "the array")
    _check_size(view.size)
    with machine.device.turn():
        values, launch = (
            machine.read_only(broadcast(view, view.shape or (1,)), "the array"),
            machine.device.kernel(invert),
        )
        results = machine.device.empty(view.size)
        launch(-(-launch.tiles(view.size) // BATCH), view.size, results, values.address)
    return FieldArray.of_columns(machine, results, view.shape)


def multiplicities(table: Array, *lookups: Array | tuple[Array, Array], device: DeviceChoice = None) -> FieldArray:
    """How often each row of the table is looked up. Of equal rows, the first takes all.

    The table has shape (rows,), or (rows, fields). A lookup has any shape, which in the second case ends in `fields`.
    As a pair (keys, counts), each key counts that often: 0 or False skips it. A key that is not there is refused.
    """
    pairs = [lookup if isinstance(lookup, tuple) and len(lookup) == 2 else (lookup, None) for lookup in lookups]
    machine = machine_for(device, [table, *(array for pair in pairs for array in pair)])
    view = machine.view(table, "the table")
    if len(view.shape) not in (1, 2) or not view.size:
        raise InvalidJobError(f"the table: its shape is {view.shape}, not (rows,) or (rows, fields)")
    _check_size(2 * view.size)
    with machine.device.turn():
        counter = _Counter(machine, view)
        for number, (keys, counts) in enumerate(pairs):
            counter.add(keys, counts, f"lookup {number}")
        return counter.totals()


class _Counter:
    def __init__(self, machine: Machine, table: View) -> None:
        self._machine, self._height, self._fields = machine, table.shape[0], table.shape[1:]
        self._width, self._table = table.size // self._height, machine.read_only(table, "the table")
        # At most half of the slots are taken.
        self._slots = machine.device.empty(2 << (self._height - 1).bit_length())
        self._sums = machine.device.zeros(2 * self._height)
        machine.device.kernel(clear_slots).map(self._slots.words, self._slots)
        machine.device.kernel(index_rows).map(
            self._height, self._slots, self._slots.words - 1, self._table.address, self._width
        )

    def add(self, keys: Array, counts: Array | None, what: str) -> None:
        machine, view = self._machine, self._machine.view(keys, what)
        shape = view.shape[: len(view.shape) - len(self._fields)]
        if view.shape[len(shape) :] != self._fields or not shape:
            wanted = f"rows of {self._width} fields; join columns with np.stack(..., axis=-1)"
            wanted = wanted if self._fields else "an array of keys"
            advice = "" if counts is None else ". A tuple of two is taken as (keys, counts)"
            raise InvalidJobError(f"{what}: its shape is {view.shape}, not that of {wanted}{advice}")
        _check_size(view.size)
        # With the fields' axis second, each field's values come to lie together.
        order = (0, len(shape), *range(1, len(shape))) if self._fields else range(len(shape))
        turned = view._replace(shape=tuple(view.shape[i] for i in order), strides=tuple(view.strides[i] for i in order))
        cells, weights, height = machine.read_only(turned, what), None, view.size // self._width
        if counts is not None:
            given = machine.view(counts, f"the counts of {what}")
            # A count for each row goes with all of that row's keys.
            spare = max(len(shape) - len(given.shape), 0)
            given = given._replace(shape=given.shape + (1,) * spare, strides=given.strides + (0,) * spare)
            weights = machine.read_only(broadcast(given, shape), f"the counts of {what}")
        missing = machine.device.upload(np.array([EMPTY], np.uint32))
        table = self._slots, self._slots.words - 1, self._table.address, self._height, self._width
        counting = (0, 0) if weights is None else (weights.address, 1)
        machine.device.kernel(count_lookups).map(height, self._sums, cells.address, *counting, *table, missing)
        if (first := int(machine.device.download(missing, 1)[0])) != EMPTY:
            key = [
                int(machine.device.download(cells.address + 4 * (i * height + first), 1)[0]) for i in range(self._width)
            ]
            place = [first % shape[0], *map(int, np.unravel_index(first // shape[0], shape[1:] or 1))][: len(shape)]
            raise InvalidJobError(f"{what}, at {place}: {key if self._fields else key[0]} is not in the table")

    def totals(self) -> FieldArray:
        results = self._machine.device.empty(self._height)
        self._machine.device.kernel(reduce_sums).map(self._height, results, self._sums)
        return FieldArray.of_columns(self._machine, results, (self._height,))


@lru_cache(64)
def _power(exponent: int) -> RowFunction:
    return RowFunction(lambda x: x**exponent)


def _check_size(values: int) -> None:
    if values > _MOST_VALUES:
        raise InvalidJobError(f"one call takes at most {_MOST_VALUES:,} values; split the array")
