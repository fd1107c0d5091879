"""Tracing a function of one row into a kernel."""

from collections.abc import Callable, Mapping, Sequence
from functools import update_wrapper
from math import prod
from typing import Any, NamedTuple

import numpy as np

from swirlforge.arrays.machines import DeviceChoice, Machine, machine_for
from swirlforge.arrays.results import FieldArray
from swirlforge.arrays.views import Array, View, too_large
from swirlforge.compiler import values as traced
from swirlforge.errors import InvalidJobError
from swirlforge.kernels.rowwise import Cell, Condition, Integer, Recorder, Recording, fill_rows
from swirlforge.protocol.field import P

Shape = tuple[int, ...]
_Signature = tuple[Shape | None, ...]
"""The shape of each argument's row, or None for a value that all rows share."""

_MOST_ROWS = 2**30 - 1
"""A column's length in bytes fits a word."""
_NO_STEP = 2**32 - 1


class _Traced(NamedTuple):
    recording: Recording
    shapes: list[Shape]
    """Of one row of each result."""
    container: type | None
    names: list[Any]


class RowFunction:
    """Calling it runs the function on every row of its arguments. See `rowwise`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self._function, self._name = function, getattr(function, "__name__", "the function")
        self._traced: dict[_Signature, _Traced] = {}

    def __call__(self, *arguments: Array, height: int | None = None, device: DeviceChoice = None) -> Any:
        machine = machine_for(device, arguments)
        labels = [f"{self._name}, argument {number}" for number in range(len(arguments))]
        values = [operand(machine, argument, label) for argument, label in zip(arguments, labels, strict=True)]
        for value, label in zip(values, labels, strict=True):
            if isinstance(value, View):
                height = value.shape[0] if height is None else height
                if value.shape[0] != height:
                    raise InvalidJobError(f"{label}: it has {value.shape[0]} rows, not {height}")
        if height is None:
            raise InvalidJobError(f"{self._name}: no argument has rows, so give their number as height=")
        with machine.device.turn():
            memory = [v if isinstance(v, int) else machine.read_only(v, l) for v, l in zip(values, labels, strict=True)]
            signature = tuple(None if isinstance(value, int) else value.shape[1:] for value in values)
            return self.enqueue(machine, signature, [m if isinstance(m, int) else m.address for m in memory], height)

    def enqueue(self, machine: Machine, signature: _Signature, arguments: Sequence[int], height: int) -> Any:
        """On the addresses of canonical columns, and on canonical values."""
        if not 0 <= height <= _MOST_ROWS:
            raise InvalidJobError(f"{self._name}: it takes from 0 to {_MOST_ROWS:,} rows at once, not {height:,}")
        recording, shapes, container, names = self.trace(signature)
        cells, results, start = machine.device.empty(len(recording.outputs) * height), [], 0
        machine.device.kernel(fill_rows, recording).map(height, cells, machine.device.table([_NO_STEP, *arguments]))
        for shape in shapes:
            results.append(FieldArray.of_columns(machine, cells, (height, *shape), start))
            start += results[-1].size
        if container is dict:
            return dict(zip(names, results, strict=True))
        return tuple(results) if container is tuple else results[0]

    def trace(self, signature: _Signature) -> _Traced:
        if signature not in self._traced:
            recorder = Recorder()
            with recorder.active():
                result = self._function(*(_argument(recorder, *pair) for pair in enumerate(signature)))
                container = dict if isinstance(result, Mapping) else tuple if isinstance(result, tuple) else None
                parts = list(result.values()) if container is dict else list(result) if container else [result]
                arrays = [np.array(part, object) for part in parts]
                recording = recorder.finish([Cell.of(value) for array in arrays for value in array.flat])
            names = list(result) if container is dict else []
            self._traced[signature] = _Traced(recording, [array.shape for array in arrays], container, names)
        return self._traced[signature]


def rowwise(function: Callable[..., Any]) -> RowFunction:
    """Make a kernel of a function of one row. It is traced once for each combination of its arguments' widths.

    It gets a `Cell` for a column or an integer, and a NumPy array of them for a matrix. It returns a value or an array
    of them, or a tuple or a mapping of those, and the call gives the same with a first axis for the rows.
    """
    return RowFunction(function)


def select(condition: traced.Bool, chosen: Any, otherwise: Any) -> Any:
    """Inside a row-wise function, in place of `if`. It gives a traced integer if a choice is one, or else a `Cell`."""
    are_integers = {
        isinstance(choice, traced.Int) for choice in (chosen, otherwise) if isinstance(choice, traced.Value)
    }
    kind = Integer if are_integers == {True} else Cell
    return traced.select(Condition.of(condition), kind.of(chosen), kind.of(otherwise))


def operand(machine: Machine, argument: Array, what: str) -> View | int:
    """An array that has rows, or else one residue."""
    if not isinstance(argument, int):
        if (view := machine.view(argument, what)).shape:
            return view
        argument = int(argument)
    if argument >= P:
        raise InvalidJobError(f"{what}: {too_large(argument)}")
    return int(argument % P)


def _argument(recorder: Recorder, number: int, shape: Shape | None) -> Any:
    if shape is None:
        return recorder.scalar(number)
    cells = [recorder.column(number, column) for column in range(prod(shape))]
    return np.array(cells, object).reshape(shape) if shape else cells[0]
