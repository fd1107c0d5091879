"""A compiled formula as a Python callable."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from swirlforge.arrays.dlpack import HOST, row_major_strides
from swirlforge.arrays.machines import DeviceChoice, Machine, machine_for
from swirlforge.arrays.views import WORD, Array, View
from swirlforge.kernels.goldilocks import P
from swirlforge.nox.arguments import Source, common_shape, source_of, view_argument
from swirlforge.nox.errors import FormulaFailedError, InvalidArgumentError, Status
from swirlforge.nox.lowering import elements_per_lane, map_formula
from swirlforge.nox.nouns import map_leaves
from swirlforge.nox.parser import Formula, parse
from swirlforge.nox.patterns import DEFAULT_BUDGET, checked_budget
from swirlforge.nox.results import DeviceArray, download
from swirlforge.nox.specialiser import specialise
from swirlforge.runtime.device import Device

_ATOM = np.dtype(np.uint64)
_MOST_ATOMS_A_LAUNCH = 1 << 29
"""A lane's index into the words of an array must fit a signed word."""
_MOST_LOOPING_A_THREAD = 1 << 14
"""On a CPU, Python sees Ctrl-C only between launches."""
_FIRST_LOOPING_A_THREAD, _FIRST_LOOPING_A_MULTIPROCESSOR = 64, 2048


def compile(formula: str | Formula, parameters: int, *, device: DeviceChoice = None) -> "CompiledFormula":
    """Raises FormulaRefusedError for what cannot be compiled. Machine code is made, or found, at the first call.

    Without a device, each call runs on the GPU that an argument lies on, and otherwise on the CPU.
    """
    return CompiledFormula(parse(formula), parameters, device)


class _Outputs(NamedTuple):
    results: View
    statuses: View | None


class CompiledFormula:
    def __init__(self, formula: Formula, parameters: int, device: DeviceChoice) -> None:
        self.residual, self._shape = specialise(formula, parameters)
        self._device = device

    def __call__(self, *arguments: Array, budget: SupportsIndex = DEFAULT_BUDGET, statuses: bool = False) -> Any:
        """The value for x0, x1, ..., which are integers, or arrays that broadcast together.

        Integers give a noun. Arrays give uint64 values, with one more axis for the atoms of a pair. They stay on a GPU
        if an argument was there. A failed element raises FormulaFailedError, unless `statuses` is set: then the call
        gives (values, statuses).
        """
        if len(arguments) != self.residual.parameters:
            raise InvalidArgumentError(f"the formula takes {self.residual.parameters} arguments, not {len(arguments)}")
        machine = machine_for(self._device, arguments)
        with machine.device.turn():
            views = [view_argument(machine, argument, number) for number, argument in enumerate(arguments)]
            shape = common_shape(views)
            sources = [source_of(machine, view, shape) for view in views]
            outputs = self._allocate(machine.device, shape, statuses)
            has_failed = self._launch(machine, sources, outputs, prod(shape), checked_budget(budget))
            if has_failed and not statuses:
                raise _first_failure(_on_host(machine.device, outputs.results), shape)
            stays = bool(shape) and machine.device.target.is_gpu and any(view.place != HOST for view in views)
            values, *codes = (
                DeviceArray(machine, view) if stays else _on_host(machine.device, view) for view in outputs if view
            )
        if not shape:
            atoms = iter(np.ravel(values).tolist())
            noun = map_leaves(self._shape, lambda _: next(atoms))
            return (noun, Status(codes[0].tolist())) if statuses else noun
        return (values, *codes) if statuses else values

    def _allocate(self, device: Device, shape: tuple[int, ...], with_statuses: bool) -> _Outputs:
        def empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> View:
            buffer = device.empty(prod(shape) * dtype.itemsize // WORD.itemsize)
            return View(buffer.address, shape, row_major_strides(shape), dtype, None, buffer)

        atoms_axis = (len(self.residual.results),) if isinstance(self._shape, tuple) else ()
        return _Outputs(empty(shape + atoms_axis, _ATOM), empty(shape, WORD) if with_statuses else None)

    def _launch(self, machine: Machine, sources: Sequence[Source], outputs: _Outputs, count: int, budget: int) -> bool:
        """Gives whether any element has failed."""
        device, residual, width = machine.device, self.residual, len(self.residual.results)
        launcher = device.kernel(map_formula, residual, tuple(source.column for source in sources))
        tile = launcher.lanes * elements_per_lane(residual, device.target)
        flags, has_failed = device.zeros(1 + len(sources)), False
        for first, size in self._batches(device, count):
            results = outputs.results.address + _ATOM.itemsize * width * first
            statuses = outputs.statuses.address + WORD.itemsize * first if outputs.statuses else 0
            addresses = device.table([*(source.at(first) for source in sources), 0])
            launcher(-(-size // tile), size, results, statuses, addresses, budget, flags)
            has_failed, *are_negative = device.download(flags, flags.words).tolist()
            if any(are_negative):
                raise InvalidArgumentError(
                    f"x{are_negative.index(1)} holds a negative number, but atoms are unsigned; "
                    "if its integers are bit patterns, view them as unsigned"
                )
            if has_failed and not outputs.statuses:
                break
        return bool(has_failed)

    def _batches(self, device: Device, count: int) -> Iterator[tuple[int, int]]:
        """The start and size of each launch. With loops they start small, so that an endless one is reported soon."""
        size = most = _MOST_ATOMS_A_LAUNCH // len(self.residual.results)
        if self.residual.has_loops and device.target.is_gpu:
            size = _FIRST_LOOPING_A_MULTIPROCESSOR * device.cores
        elif self.residual.has_loops:
            size, most = _FIRST_LOOPING_A_THREAD * device.cores, min(most, _MOST_LOOPING_A_THREAD * device.cores)
        first = 0
        while first < count:
            size = min(size, most, count - first)
            yield first, size
            first, size = first + size, 8 * size


def _on_host(device: Device, view: View) -> Any:
    return download(device, view) if device.target.is_gpu else view.as_numpy()


def _first_failure(results: Any, shape: tuple[int, ...]) -> FormulaFailedError:
    markers = results.reshape(prod(shape), -1)[:, 0]
    element = int(np.argmax(markers >= P))
    return FormulaFailedError(Status(int(markers[element]) - P), tuple(map(int, np.unravel_index(element, shape))))
