"""The largest count that an AIR's constraints allow. Under a smaller weight, p sends could pass for none."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from swirlforge.builder.buses import StatedInteraction
from swirlforge.builder.draft import Draft
from swirlforge.builder.graph import operands_first
from swirlforge.builder.origins import mistake
from swirlforge.protocol.field import P
from swirlforge.protocol.limits import DEGREE
from swirlforge.protocol.nodes import Constant, Entry, Node, Op, Operation, Selector, Variable

_LARGEST_FOUND = 1 << 24
"""A larger bound comes from a division, and would leave room for few rows."""


class _Span(NamedTuple):
    """In every row of a trace that holds, the value is congruent to an integer in this range."""

    low: int
    high: int

    @property
    def size(self) -> int:
        return max(-self.low, self.high)


_ANY = _Span(-(P // 2), P // 2)


class CountWeights:
    """`nodes` are the simplified ones, in which equal expressions are one node."""

    def __init__(self, draft: Draft, nodes: Sequence[Node], constraints: Iterable[int]) -> None:
        self._draft, self._nodes, self._constraints = draft, nodes, constraints
        self._spans: dict[int, _Span] = {}

    def of(self, use: StatedInteraction, count: int) -> int:
        if use.count_weight is not None:
            return int(use.count_weight)
        for index in operands_first(self._nodes, count, self._spans):
            asserted = self._asserted.get(_on_any_row(self._nodes[index]), _ANY)
            self._spans[index] = min(asserted, self._from_operands(self._nodes[index]), key=_width)
        span = self._spans[count]
        if span.size > _LARGEST_FOUND and span.low != span.high:
            fault = "could be any value"
        elif use.is_lookup and span.low < 0:
            fault = "could be negative, and so cancel another lookup"
        else:
            return span.size
        raise mistake(
            f"the count {self._draft.graph.formula(use.multiplicity)} {fault}, as far as keygen can tell. Use "
            "`assert_bool` on it or on its parts, outside any `when`. If other constraints or lookups bound it, "
            "pass that bound as count_weight",
            use.origin,
        )

    def _from_operands(self, node: Node) -> _Span:
        if isinstance(node, Constant):
            return _Span(_signed(node.value), _signed(node.value))
        if isinstance(node, Selector):
            return _Span(0, 1)
        if isinstance(node, Variable):
            return self._preprocessed[node.column] if node.entry is Entry.PREPROCESSED else _ANY
        x, y = self._spans[node.left], self._spans[node.right]
        if node.op is Op.MUL:
            ends = [a * b for a in x for b in y]
        else:
            x = _Span(0, 0) if node.op is Op.NEG else x
            ends = [a + b if node.op is Op.ADD else a - b for a in x for b in y]
        span = _Span(min(ends), max(ends))
        return span if span.size < _ANY.size else _ANY

    @cached_property
    def _preprocessed(self) -> list[_Span]:
        signed = (np.hstack(self._draft.preprocessed_blocks).astype(np.int64) + P // 2) % P - P // 2
        return list(map(_Span, signed.min(axis=0).tolist(), signed.max(axis=0).tolist()))

    @cached_property
    def _asserted(self) -> dict[Node, _Span]:
        """From each constraint that is a product of factors x - c, for one expression x and some constants c."""
        spans: dict[Node, _Span] = {}
        for constraint in self._constraints:
            node = self._nodes[constraint]
            last = node.right if isinstance(node, Operation) and node.op is Op.MUL else constraint
            for subject in (last, *self._subtracted(last)):
                if roots := self._roots(constraint, subject):
                    place = _on_any_row(self._nodes[subject])
                    spans[place] = min(spans.get(place, _ANY), _Span(min(roots), max(roots)), key=_width)
        return spans

    def _roots(self, product: int, subject: int) -> list[int]:
        """The constants c, or nothing if the product has another form."""
        roots, pending = list[int](), [product]
        while pending and len(roots) + len(pending) <= DEGREE.most:
            node = self._nodes[factor := pending.pop()]
            if (root := 0 if factor == subject else self._subtracted(factor).get(subject)) is not None:
                roots.append(root)
            elif isinstance(node, Operation) and node.op is Op.MUL:
                pending += node.left, node.right
            else:
                return []
        return [] if pending else roots

    def _subtracted(self, index: int) -> dict[int, int]:
        """{x: c} if the node is x - c or c - x."""
        node = self._nodes[index]
        if not isinstance(node, Operation) or node.op is not Op.SUB:
            return {}
        sides = (node.left, self._nodes[node.right]), (node.right, self._nodes[node.left])
        return {subject: _signed(other.value) for subject, other in sides if isinstance(other, Constant)}


def _on_any_row(node: Node) -> Node:
    """A constraint holds in all rows, and the row after the last is the first."""
    return node._replace(offset=0) if isinstance(node, Variable) else node


def _width(span: _Span) -> int:
    return span.high - span.low


def _signed(value: int) -> int:
    return value - P if value > P // 2 else value
