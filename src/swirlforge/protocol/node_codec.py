"""The nodes and field elements among a key's integers (docs/protocol.md, section 3). A list is read in long runs."""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
from numpy.typing import NDArray

from swirlforge.errors import InvalidKeyError
from swirlforge.protocol import limits
from swirlforge.protocol.field import P, inverse
from swirlforge.protocol.nodes import (
    CONSTANT_ROW,
    SELECTOR_ROW,
    Constant,
    Entry,
    Node,
    NodeTable,
    Op,
    Operation,
    PackedNodes,
    Selector,
    Variable,
)
from swirlforge.protocol.varints import RUN, VarintReader

_TO_MONTGOMERY = 2**32 % P
_FROM_MONTGOMERY = inverse(_TO_MONTGOMERY)
_VARIABLE, _CONSTANT = 0, 4

# How many integers follow the kind of a node, and the entry of a variable. The last is for any unknown one.
_AFTER_KIND = np.array([0, 0, 0, 0, 1, 3, 3, 2, 3, 0], np.uint8)
_AFTER_ENTRY = np.array([2, 3, 1, 0], np.uint8)
_LONGEST = 5

_Integers = NDArray[np.uint64]


def write_node(node: Node) -> Sequence[int]:
    if isinstance(node, Operation):
        return (node.op, node.left, node.stated_degree) if node.op is Op.NEG else node
    if isinstance(node, Variable):
        return (_VARIABLE, *write_variable(node))
    if isinstance(node, Constant):
        return (_CONSTANT, *write_fields(node))
    return (node,)


def write_variable(variable: Variable) -> Sequence[int]:
    match variable.entry:
        case Entry.MAIN:
            return variable
        case Entry.PREPROCESSED:
            return (variable.entry, variable.offset, variable.column)
        case Entry.PUBLIC:
            return (variable.entry, variable.column)


def write_fields(values: Sequence[int]) -> Sequence[int]:
    return [value * _TO_MONTGOMERY % P for value in values]


def read_nodes(reader: VarintReader) -> PackedNodes:
    """A count, and then that many nodes."""
    return _read_list(reader, limits.NODES, _node_sizes, _node_rows)


def read_variables(reader: VarintReader) -> Sequence[Variable]:
    """A count, and then that many variables."""
    return cast(Sequence[Variable], _read_list(reader, limits.UNUSED_VARIABLES, _variable_sizes, _variable_rows))


def read_fields(stored: NDArray[np.uint64]) -> NDArray[np.uint64]:
    if stored.max(initial=0) >= P:
        raise InvalidKeyError("it holds a field element that is not below p")
    return stored * np.uint64(_FROM_MONTGOMERY) % np.uint64(P)


def _read_list(
    reader: VarintReader,
    limit: limits.Limit,
    sizes: Callable[[_Integers], NDArray[np.uint8]],
    rows: Callable[[_Integers, NDArray[np.int64]], NodeTable],
) -> PackedNodes:
    table = np.empty((reader.count(limit), 4), np.uint64)
    for first in range(0, len(table), RUN // _LONGEST):
        run = table[first : first + RUN // _LONGEST]
        # Zeros stand for what cannot be read. Skipping any of them fails.
        found, integers = reader.ahead(_LONGEST * len(run)), np.zeros(_LONGEST * len(run) + 1, np.uint64)
        integers[: len(found)] = found
        starts, end = _starts(sizes(integers), len(run))
        reader.skip(end)
        run[:] = rows(integers, starts)
    return PackedNodes(table)


def _starts(sizes: NDArray[np.uint8], count: int) -> tuple[NDArray[np.int64], int]:
    """Where each item starts and the last one ends, given the size that an item would have at each position."""
    size_at, position = sizes.tobytes(), 0
    bounds = np.array([0] + [position := position + size_at[position] for _ in range(count)], np.int64)
    return bounds[:-1], position


def _node_sizes(integers: _Integers) -> NDArray[np.uint8]:
    kinds = np.minimum(integers[:-1], len(_AFTER_KIND) - 1).astype(np.uint8)
    sizes: NDArray[np.uint8] = 1 + np.where(kinds == _VARIABLE, _variable_sizes(integers[1:]), _AFTER_KIND.take(kinds))
    return sizes


def _node_rows(integers: _Integers, starts: NDArray[np.int64]) -> NodeTable:
    table = np.stack([integers.take(starts + i) for i in range(4)], axis=1)
    kind = integers[starts]
    if len(unknown := kind[kind > max(Op)]):
        raise InvalidKeyError(f"it has a node of unknown kind {unknown[0]}")
    (variables,), (constants,), (negations,) = (np.nonzero(kind == each) for each in (_VARIABLE, _CONSTANT, Op.NEG))
    (selectors,) = np.nonzero((kind >= min(Selector)) & (kind <= max(Selector)))
    table[variables] = _variable_rows(integers, starts[variables] + 1)
    table[negations] = table[negations][:, [0, 1, 1, 2]]
    table[constants], table[selectors] = (CONSTANT_ROW, 0, 0, 0), (SELECTOR_ROW, 0, 0, 0)
    table[constants, 3], table[selectors, 3] = read_fields(integers[starts[constants] + 1]), kind[selectors]
    return table


def _variable_sizes(entries: _Integers) -> NDArray[np.uint8]:
    sizes: NDArray[np.uint8] = 1 + _AFTER_ENTRY.take(np.minimum(entries, len(_AFTER_ENTRY) - 1).astype(np.uint8))
    return sizes


def _variable_rows(integers: _Integers, starts: NDArray[np.int64]) -> NodeTable:
    """After the entry come the last of (part, offset, column), and those left out are 0."""
    entry = integers[starts]
    if len(unknown := entry[entry > max(Entry)]):
        raise InvalidKeyError(f"it has a variable of kind {unknown[0]}, which is neither a column nor a public value")
    written = _AFTER_ENTRY[entry]
    fields = [np.where(written > back, integers[starts + written - back], 0) for back in (2, 1, 0)]
    return np.stack([entry, *fields], axis=1)
