"""The values of the constraints and interactions on the openings. No loop over nodes is in Python."""

from itertools import accumulate, chain
from typing import NamedTuple
from weakref import finalize

import numpy as np
from numpy.typing import NDArray

from swirlforge.kernels.host_formulas import run_operations
from swirlforge.kernels.host_launch import host_function
from swirlforge.protocol.field import ExtArray, Words, embed
from swirlforge.protocol.key import Air
from swirlforge.protocol.key_checks import check_operands
from swirlforge.protocol.nodes import CONSTANT_ROW, SELECTOR_ROW, Entry, Op, Selector, Variable
from swirlforge.protocol.proof import Proof
from swirlforge.verifier.arrays import Exts


class Roots(NamedTuple):
    """Each list runs through the traces, and through each one's constraints or interactions in key order."""

    constraints: Exts
    counts: Exts
    fields: Exts
    """The messages end to end, each with bus + 1 as one more field."""
    constraint_counts: NDArray[np.int64]
    """Of each trace."""
    interaction_counts: NDArray[np.int64]
    """Of each trace."""
    field_counts: NDArray[np.int64]
    """Of each interaction."""


def root_values(proof: Proof, is_first: Exts, is_last: Exts, is_transition: Exts) -> Roots:
    """The selectors have an entry for each trace."""
    selectors = np.stack([is_first.words, is_last.words, is_transition.words], axis=1)
    airs = [arrays_of(trace.air) for trace in proof.shape.traces]
    constraints, counts, fields = [], [], []
    for t, air in enumerate(airs):
        values = air.node_values(proof.openings[t], proof.public_values[t], selectors[t])
        constraints.append(values.take(air.constraints, axis=0))
        counts.append(values.take(air.counts, axis=0))
        fields.append(values.take(air.fields, axis=0))
    return Roots(
        constraints=Exts(np.concatenate(constraints)),
        counts=Exts(np.concatenate(counts)),
        fields=Exts(np.concatenate(fields)),
        constraint_counts=np.array(list(map(len, constraints))),
        interaction_counts=np.array(list(map(len, counts))),
        field_counts=np.concatenate([air.field_counts for air in airs]),
    )


class AirArrays:
    """An AIR's nodes and interactions as arrays of indices."""

    def __init__(self, air: Air) -> None:
        # The compiled loop trusts the operands, and a key that was made in Python has had no check.
        check_operands(air)
        table = air.node_table.astype(np.int64)
        kind, part, offset, column = table.T
        (operations,) = np.nonzero(kind >= min(Op))
        self._operations = np.column_stack([table[operations, :3], operations]).astype(np.uint32)
        self._constants = embed(column[kind == CONSTANT_ROW])

        # Where each leaf lies among the inputs of `node_values`.
        rotations = 1 + air.need_rot
        *starts, publics = accumulate((width * rotations for _, width in air.parts), initial=0)
        selectors = publics + air.num_public_values
        constants = selectors + len(Selector)
        mains = [starts[air.part_of(Variable(Entry.MAIN, j, 0, 0))] for j in range(len(air.cached_widths) + 1)]
        is_main, cell = kind == Entry.MAIN, column * rotations + offset
        self._sources = np.select(
            [is_main, kind == Entry.PREPROCESSED, kind == Entry.PUBLIC, kind == SELECTOR_ROW, kind == CONSTANT_ROW],
            [
                np.take(mains, part * is_main) + cell,
                air.common_width * rotations + cell,
                publics + column,
                selectors + column - min(Selector),
                constants + np.cumsum(kind == CONSTANT_ROW) - 1,
            ],
        )

        self.constraints = np.array(air.constraints, np.int64)
        self.counts = np.array([interaction.count for interaction in air.interactions], np.int64)
        # The values of bus + 1 come after the nodes'.
        messages = [(*interaction.message, len(table) + sigma) for sigma, interaction in enumerate(air.interactions)]
        self.fields = np.fromiter(chain.from_iterable(messages), np.int64)
        self.field_counts = np.array([len(message) for message in messages], np.int64)
        buses = np.array([interaction.bus + 1 for interaction in air.interactions], np.uint32)
        self._sources = np.concatenate([self._sources, constants + len(self._constants) + np.arange(len(buses))])
        self._constants = np.concatenate([self._constants, embed(buses)])

    def node_values(self, openings: list[ExtArray], public_values: Words, selectors: ExtArray) -> ExtArray:
        """The value of each node, and then bus + 1 of each interaction. Selectors come in the order of `Selector`."""
        inputs = [*(part.reshape(-1, 4) for part in openings), embed(public_values), selectors, self._constants]
        values: ExtArray = np.concatenate(inputs).take(self._sources, axis=0)
        host_function(run_operations)(1, len(self._operations), self._operations, values)
        return values


# By identity, since comparing two AIRs takes longer than evaluating one.
_arrays: dict[int, AirArrays] = {}


def arrays_of(air: Air) -> AirArrays:
    """They are made once, and last as long as the AIR."""
    if id(air) not in _arrays:
        _arrays[id(air)] = AirArrays(air)
        finalize(air, _arrays.pop, id(air), None)
    return _arrays[id(air)]
