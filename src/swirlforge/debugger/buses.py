"""From an unbalanced bus to its messages. There are too many to list, so each pass fixes a digit of their names."""

from collections.abc import Sequence
from math import prod

import numpy as np
from numpy.typing import NDArray

from swirlforge.arrays.tape_programs import Run, work_for
from swirlforge.debugger.report import BusFailure, Use, listing
from swirlforge.debugger.subjects import Subject
from swirlforge.kernels.faults import DIGIT_BITS, MOST_DIGITS, NO_ROW, follow_messages
from swirlforge.kernels.tapes import Capacity
from swirlforge.protocol.field import P, Words
from swirlforge.runtime.device import Device

_SPARE_BITS = 24
"""Beyond the logarithm of the number of messages, so that no other is likely to share the digits."""
_MOST_ENTRIES = 1 << 24
"""Bounds the tables, and with them how many messages of one bus are listed."""
_FIELDS_SHOWN = 8


def bus_failures(
    device: Device, capacity: Capacity, subjects: Sequence[Subject], bus: int, name: str | None, limit: int
) -> list[BusFailure]:
    runs, members = [], list[tuple[Subject, int]]()
    for subject in subjects:
        if units := subject.program.bus_units.get(bus):
            runs.append(Run(subject.program.tapes, subject.operands, units, len(members)))
            members += [(subject, number) for number in subject.program.interactions[bus]]
    launch, work = device.kernel(follow_messages, capacity), work_for(device, capacity, runs)
    limit = max(1, min(limit, _MOST_ENTRIES // max(len(members), 1 << DIGIT_BITS)))
    bits = sum(subject.operands.height for subject, _ in members).bit_length() + _SPARE_BITS
    tree, nodes, digits = np.zeros(0, np.uint32), 1, min(-(-bits // DIGIT_BITS), MOST_DIGITS)

    def follow(depth: int, entries: int, interactions: int) -> tuple[NDArray[np.uint64], Words]:
        sums, first_rows = device.zeros(2 * entries), device.upload(np.full(entries * bool(interactions), NO_ROW, "u4"))
        launch.over(work, device.upload(tree), depth, sums, first_rows, interactions)
        rows = device.download(first_rows, entries) if interactions else tree[:0]
        return device.download(sums, 2 * entries).view(np.uint64), rows

    for depth in range(digits):
        sums, _ = follow(depth, nodes << DIGIT_BITS, 0)
        chosen, children = np.flatnonzero(sums % P)[:limit], np.zeros(len(sums), np.uint32)
        children[chosen] = 1 + np.arange(nodes := len(chosen))
        tree = np.concatenate([tree, np.array([len(children)], np.uint32), children])
    shape = nodes, len(members), 2
    times, rows = follow(digits, prod(shape), len(members))
    failures = [_failure(bus, name, members, times.reshape(shape)[i], rows.reshape(shape)[i]) for i in range(nodes)]
    return sorted(failures, key=lambda failure: failure.message)


def _failure(
    bus: int, name: str | None, members: Sequence[tuple[Subject, int]], times: NDArray[np.uint64], first_rows: Words
) -> BusFailure:
    """Both tables have a row for each member, with sends in one column and receives in the other."""
    senders, receivers = (
        tuple(
            _use(*members[i], int(times[i, side]), int(first_rows[i, side]))
            for i in map(int, np.flatnonzero(times[:, side]))
        )
        for side in range(2)
    )
    member, side = np.argwhere(times)[0]
    (subject, number), row = members[member], int(first_rows[member, side])
    message = subject.values(subject.air.interactions[number].message, range(row, row + 1))[:, 0]
    return BusFailure(bus, name, tuple(message.tolist()), senders, receivers)


def _use(subject: Subject, number: int, times: int, first_row: int) -> Use:
    interaction = subject.air.interactions[number]
    fields = listing([subject.formula(node) for node in interaction.message], _FIELDS_SHOWN)
    formula = f"[{fields}] with count {subject.formula(interaction.count)}"
    source = str(subject.metadata.interactions[number]) if subject.metadata else None
    return Use(subject.index, subject.name, number, times, first_row, formula, source)
