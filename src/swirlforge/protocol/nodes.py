"""The nodes of an AIR's expression DAG. Operands are indices of earlier nodes in the same list.

The enumerations carry the numbers that a key's bytes use. Those of `Entry` and `Op` do not overlap, so two nodes are
equal as tuples only if they are the same node.
"""

from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from functools import cached_property
from itertools import chain, starmap
from typing import NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

DEGREE_CAP = 2**64
"""Degrees saturate here, above any bound a key can state, since n squarings in a row would need n-bit integers."""


class Entry(IntEnum):
    PREPROCESSED = 0
    MAIN = 1
    PUBLIC = 2


class Selector(IntEnum):
    IS_FIRST = 1
    IS_LAST = 2
    IS_TRANSITION = 3


class Op(IntEnum):
    ADD = 5
    SUB = 6
    NEG = 7
    MUL = 8


class Variable(NamedTuple):
    """A cell of the current row (offset 0) or the next (offset 1), or a public value."""

    entry: Entry
    part: int
    """Of a main variable: the cached parts in order, then the common one last. Otherwise 0."""
    offset: int
    column: int
    """The column within the part, or the index of the public value."""


class Constant(NamedTuple):
    value: int


class Operation(NamedTuple):
    op: Op
    left: int
    right: int
    """A negation repeats its one operand here, so that a walk over operands needs no special case."""
    stated_degree: int
    """The degree of the source expression, as the key gives it. `node_degrees` finds that of the node."""


Node = Variable | Selector | Constant | Operation


NodeTable = NDArray[np.uint64]
"""A row of four for each node: a variable's or an operation's fields, or else a kind, two zeros and the value."""

SELECTOR_ROW, CONSTANT_ROW = 3, 4
"""The kinds of row that are neither an `Entry` nor an `Op`."""


class PackedNodes(Sequence[Node]):
    """Nodes that become objects only when one is asked for. A key can hold 365,000, and a verifier needs none."""

    def __init__(self, table: NodeTable) -> None:
        self.table = table

    @cached_property
    def _nodes(self) -> list[Node]:
        return list(starmap(node_of_row, _rows(self)))

    def __len__(self) -> int:
        return len(self.table)

    @overload
    def __getitem__(self, index: int) -> Node: ...

    @overload
    def __getitem__(self, index: slice) -> list[Node]: ...

    def __getitem__(self, index: int | slice) -> Node | list[Node]:
        return self._nodes[index]

    def __iter__(self) -> Iterator[Node]:
        return iter(self._nodes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._nodes == list(other)

    def __repr__(self) -> str:
        return repr(self._nodes)

    def __reduce__(self) -> tuple[type["PackedNodes"], tuple[NodeTable]]:
        return PackedNodes, (self.table,)


_RUN = 1 << 14
_OPS, _ENTRIES = {op.value: op for op in Op}, {entry.value: entry for entry in Entry}


def node_of_row(kind: int, a: int, b: int, c: int) -> Node:
    if kind in _OPS:
        return Operation(_OPS[kind], a, b, c)
    if kind in _ENTRIES:
        return Variable(_ENTRIES[kind], a, b, c)
    return Constant(c) if kind == CONSTANT_ROW else Selector(c)


def node_table(nodes: Sequence[Node]) -> NodeTable:
    if isinstance(nodes, PackedNodes):
        return nodes.table
    return np.fromiter(chain.from_iterable(_rows(nodes)), np.uint64, 4 * len(nodes)).reshape(-1, 4)


def _rows(nodes: Sequence[Node]) -> Iterable[Sequence[int]]:
    if isinstance(nodes, PackedNodes):
        runs = (nodes.table[first : first + _RUN] for first in range(0, len(nodes), _RUN))
        return chain.from_iterable(zip(*run.T.tolist(), strict=True) for run in runs)
    return (
        ((CONSTANT_ROW, 0, 0, *node) if len(node) == 1 else node)
        if isinstance(node, tuple)
        else (SELECTOR_ROW, 0, 0, node)
        for node in nodes
    )


def node_degrees(nodes: Sequence[Node]) -> list[int]:
    """The degree of each node, from its operands alone."""
    degrees: list[int] = []
    product, of_degree_0 = Op.MUL.value, (Entry.PUBLIC.value, CONSTANT_ROW)
    for kind, left, right, _ in _rows(nodes):
        if kind == product:
            degree = degrees[left] + degrees[right]
            degrees.append(degree if degree < DEGREE_CAP else DEGREE_CAP)
        elif kind in _OPS:
            degrees.append(degrees[left] if degrees[left] > degrees[right] else degrees[right])
        else:
            degrees.append(0 if kind in of_degree_0 else 1)
    return degrees


def reached_nodes(nodes: Sequence[Node], roots: Iterable[int]) -> list[int]:
    """The roots and all they depend on, in rising order. The cost follows their number, not the list's length."""
    reached = set(roots)
    pending = list(reached)
    while pending:
        node = nodes[pending.pop()]
        if isinstance(node, Operation):
            for operand in (node.left, node.right):
                if operand not in reached:
                    reached.add(operand)
                    pending.append(operand)
    return sorted(reached)
