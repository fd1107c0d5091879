"""An AIR's blueprint on the device, and its compiled kernels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

from swirlforge.compiler.kernel import Kernel
from swirlforge.kernels.evaluators import Unit
from swirlforge.prover.blueprint import Blueprint, Bundle, Subject
from swirlforge.runtime.cache import Request, cached_code
from swirlforge.runtime.device import Device, Launcher

Specialise = Callable[[Bundle], tuple[Kernel, *tuple[Any, ...]]]
"""Gives a kernel and its specialisation."""


class Units(NamedTuple):
    """A table of `Unit` rows."""

    address: int
    length: int


@dataclass(frozen=True)
class Compiled:
    """Kernels traced for one AIR, each with the units that it evaluates."""

    leaves: list[tuple[Launcher, Units]]
    """Without any, the interpreter makes the leaves."""
    skip: list[tuple[Launcher, Units]]


class AirProgram:
    def __init__(self, device: Device, subject: Subject, blueprint: Blueprint) -> None:
        self._device, self._subject, self._bundles = device, subject, blueprint.bundles.tolist()
        self.slots, self.inputs, self.extended_inputs, *self.weight_ends = map(int, blueprint.sizes)
        self.nodes = len(subject.air.nodes)
        self.requests: list[Request] = []
        self.compiled: Compiled | None = None

        tables = blueprint.rules, blueprint.term_weights, blueprint.columns, blueprint.sources, blueprint.source_starts
        self._buffers = [device.upload(table) for table in tables]
        rules, weights, self.columns, self.sources, self.source_starts = (table.address for table in self._buffers)
        self.column_count, widths = len(blueprint.columns), (part.width for part in subject.air.parts)
        self.part_columns = [self.columns + blueprint.columns[0].nbytes * i for i in accumulate(widths, initial=0)]

        units, names = blueprint.units.copy(), list(Unit.fields())
        units[:, names.index("rules")] += rules
        units[:, names.index("weights")] += weights
        self._buffers.append(device.upload(units))
        counts = blueprint.unit_counts.tolist()
        self.leaves, self.skip, self.rounds, self.final, *self._bundle_units = (
            Units(self._buffers[-1].at(2 * len(names) * first), count)
            for first, count in zip(accumulate(counts, initial=0), counts, strict=False)
        )

    def compile(self, leaves: Specialise, skip: Specialise, only_cached: bool) -> None:
        """Ask for this AIR's own kernels."""
        device = self._device
        for number, (makes_leaves, nodes) in enumerate(self._bundles):
            kernel, *specialisation = (leaves if makes_leaves else skip)(Bundle(self._subject, number, nodes))
            self.requests.append(Request(kernel, tuple(specialisation), device.target))
        if self.requests and (not only_cached or all(map(cached_code, self.requests))):
            self._use([device.kernel(request.kernel, *request.specialisation) for request in self.requests])

    def adopt(self, codes: Sequence[bytes]) -> None:
        """Given the machine code of each of its `requests`."""
        self._use([self._device.adopt(*pair) for pair in zip(self.requests, codes, strict=True)])

    def compiled_for(self, log_height: int) -> Compiled | None:
        return self.compiled if self._is_worth_a_launch(log_height) else None

    def would_gain(self, log_height: int) -> bool:
        """Whether such a trace is interpreted only because its kernels are missing."""
        return bool(self.requests) and self.compiled is None and self._is_worth_a_launch(log_height)

    def _is_worth_a_launch(self, log_height: int) -> bool:
        """The interpreter takes a small trace in one launch with all the others."""
        return self.nodes << log_height > self._device.launch_cost

    def _use(self, launchers: Sequence[Launcher]) -> None:
        kernels = list(zip(launchers, self._bundle_units, strict=True))
        count = sum(makes_leaves for makes_leaves, _ in self._bundles)
        self.compiled = Compiled(kernels[:count], kernels[count:])
