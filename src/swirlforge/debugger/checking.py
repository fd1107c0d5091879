"""One pass over all rows finds whether anything is wrong. Only then do further passes find what."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from swirlforge.arrays.machines import machine_for
from swirlforge.arrays.tape_programs import Operands, Run, work_for
from swirlforge.debugger.buses import bus_failures
from swirlforge.debugger.constraints import constraint_failures
from swirlforge.debugger.programs import CheckingProgram
from swirlforge.debugger.report import BusFailure, ConstraintFailure, Report
from swirlforge.debugger.subjects import Subject
from swirlforge.errors import InvalidKeyError
from swirlforge.kernels.faults import BUS_COPIES, NO_ROW, find_broken_rows, sum_fingerprints
from swirlforge.kernels.field import to_montgomery
from swirlforge.kernels.tapes import Capacity
from swirlforge.protocol.field import P, Words
from swirlforge.protocol.key import Key, air_label
from swirlforge.protocol.trace import Traces, fit_traces
from swirlforge.prover.loading import LoadedTraces, Loader, bring, check_preprocessed, root_of
from swirlforge.prover.matrices import Matrix
from swirlforge.runtime.device import Device


class _Resident(NamedTuple):
    parts: Sequence[Matrix]
    """In proof order."""
    public_values: Words


class _Checker:
    """What lasts between checks of one key on one device. It holds no reference to the key."""

    def __init__(self, key: Key, device: Device) -> None:
        self._device = device
        self._buses = sorted({interaction.bus for air in key.airs for interaction in air.interactions})
        self._bus_places = {bus: place for place, bus in enumerate(self._buses)}
        self._programs: dict[int, CheckingProgram] = {}

    def check(self, key: Key, traces: Mapping[int, _Resident], names: Sequence[str], limit: int) -> Report:
        device, buses = self._device, self._buses
        subjects = [self._subject(key, index, traces[index], names) for index in sorted(traces)]
        capacity = Capacity.holding(max(subject.program.tapes.slots for subject in subjects))
        starts = list(accumulate((len(subject.air.constraints) for subject in subjects), initial=0))
        pairs, constraints, sum_words = (
            list(zip(subjects, starts, strict=False)),
            starts[-1],
            2 * BUS_COPIES * len(buses),
        )
        initial = np.zeros(sum_words + 2 * constraints, np.uint32)
        initial[sum_words + constraints :] = NO_ROW
        tallies = device.upload(initial)

        judge, add = device.kernel(find_broken_rows, capacity), device.kernel(sum_fingerprints, capacity)
        runs = [Run(s.program.tapes, s.operands, s.program.constraint_units, start) for s, start in pairs]
        judge.over(work_for(device, capacity, runs), tallies.at(sum_words + constraints), tallies.at(sum_words))
        runs = [Run(s.program.tapes, s.operands, s.program.interaction_units) for s in subjects]
        add.over(work_for(device, capacity, runs), tallies, len(buses))
        sums, row_counts, first_rows = np.split(
            device.download(tallies, initial.size), [sum_words, sum_words + constraints]
        )

        broken: list[ConstraintFailure] = []
        for subject, start in pairs if row_counts.any() else ():
            own = slice(start, start + len(subject.air.constraints))
            broken += constraint_failures(subject, first_rows[own], row_counts[own], limit - len(broken))
        totals = (sums.view(np.uint64) % P).reshape(BUS_COPIES, len(buses)).sum(axis=0) % P
        unbalanced, messages = [buses[place] for place in np.flatnonzero(totals)], list[BusFailure]()
        for bus in unbalanced:
            if len(messages) < limit:
                name = key.metadata.buses.get(bus) if key.metadata else None
                messages += bus_failures(device, capacity, subjects, bus, name, limit - len(messages))
        return Report(tuple(broken), tuple(messages), int(row_counts.sum(dtype=np.uint64)), tuple(unbalanced))

    def _subject(self, key: Key, index: int, trace: _Resident, names: Sequence[str]) -> Subject:
        air, device = key.airs[index], self._device
        if index not in self._programs:
            self._programs[index] = CheckingProgram(device, air, self._bus_places)
        common, *others = (matrix.cells.address for matrix in trace.parts)
        parts = [*others, common] if air.preprocessed else [0, *others, common]
        public_values = device.table(to_montgomery(trace.public_values), np.uint32) if air.num_public_values else 0
        operands = Operands(parts, public_values, 1 << trace.parts[0].log_height)
        name = names[index] if names else air_label(index)
        return Subject(device, key, index, name, self._programs[index], operands)


_checkers: WeakKeyDictionary[Key | Loader, dict[Device, _Checker]] = WeakKeyDictionary()


def check(
    key: Key,
    traces: Traces | LoadedTraces,
    *,
    device: str | Device = "auto",
    names: Sequence[str] = (),
    limit: int = 10,
) -> Report:
    """Evaluate every constraint and bus. The report lists up to `limit` failures of each of the two kinds.

    Loaded traces are checked where they are. Raises InvalidJobError unless the traces fit the key.
    """
    if not isinstance(key, Key):
        raise InvalidKeyError(
            f"the key is of type {type(key).__name__}; make one with keygen, or read one with load_key"
        )
    if limit < 1:
        raise ValueError(f"the limit must be at least 1, not {limit}")
    names = names or (key.metadata.air_names if key.metadata else ())
    if isinstance(traces, LoadedTraces):
        loader = traces.loader
        if key.pre_hash != loader.key.pre_hash:
            raise ValueError("these traces were loaded for another key")
        loaded = {
            trace.air_index: _Resident(
                [traces.common[t], *(o.matrix for o in traces.others[t])], traces.public_values[t]
            )
            for t, trace in enumerate(traces.shape.traces)
        }
        with loader.device.turn():
            return _checker(loader, key, loader.device).check(key, loaded, names or loader.names, limit)

    machine = machine_for(device)
    _, fitted = fit_traces(key, traces, names, machine.device)
    with machine.device.turn():
        matrices = iter(bring(machine.transfer, [machine.transfer.stage(p) for t in fitted.values() for p in t.parts]))
        resident = {i: _Resident([next(matrices) for _ in t.parts], t.public_values) for i, t in fitted.items()}
        for index, trace in fitted.items():
            own = key.preprocessed_matrices.get(index)
            if key.airs[index].preprocessed and trace.parts[1].pieces[0].owner is not own:
                root = root_of(machine.device, key.params, resident[index].parts[1], key.hash)
                check_preprocessed(key, index, root, names)
        return _checker(key, key, machine.device).check(key, resident, names, limit)


def _checker(owner: Key | Loader, key: Key, device: Device) -> _Checker:
    known = _checkers.setdefault(owner, {})
    if device not in known:
        known[device] = _Checker(key, device)
    return known[device]
