"""Schedule an expression DAG into three-address rules over a small buffer of reused slots (docs/formats.md)."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from swirlforge.protocol.limits import PROVER_SLOTS
from swirlforge.protocol.nodes import Constant, Node, Op, Operation, Selector, Variable, reached_nodes


class RuleOp(IntEnum):
    ADD = 0
    SUB = 1
    MUL = 2
    NEG = 3
    READ = 4


@dataclass(frozen=True, slots=True)
class Slot:
    """A place in the buffer. It is no tuple, so that it never equals the `Constant` of the same number."""

    index: int


Operand = Variable | Selector | Constant | Slot

UNUSED = Constant(0)
LATEST = Slot(2**20 - 1)
"""As the first operand in a `forwarded` tape: the result of the rule before, which is still in registers."""


class Rule(NamedTuple):
    op: RuleOp
    x: Operand
    y: Operand
    """`UNUSED` for NEG and READ."""
    z: Slot | None
    """Where the result is stored, if anywhere. It may be the slot of an operand."""
    is_root: bool


@dataclass(frozen=True)
class Tape:
    rules: tuple[Rule, ...]
    root_rules: tuple[int, ...]
    """For each root, as they were given, the rule that computes it. Take its value there: its slot is soon reused."""
    buffer_size: int


_RULE_OPS = {Op.ADD: RuleOp.ADD, Op.SUB: RuleOp.SUB, Op.MUL: RuleOp.MUL, Op.NEG: RuleOp.NEG}


def schedule(nodes: Sequence[Node], roots: Sequence[int], buffer_vars: bool = False) -> Tape:
    """One rule for each node that the roots reach, in the nodes' order. Roots may come in any order, and repeat.

    With `buffer_vars`, a variable that an operation uses is read once, into a slot.
    """
    order = reached_nodes(nodes, roots)
    slots, buffer_size = _assign_slots(nodes, order, buffer_vars)

    def operand(index: int) -> Operand:
        node = nodes[index]
        return slots[index] if isinstance(node, Operation) else slots.get(index, node)

    root_set = set(roots)
    rules = []
    for index in order:
        node = nodes[index]
        if isinstance(node, Operation):
            y = UNUSED if node.op is Op.NEG else operand(node.right)
            rules.append(Rule(_RULE_OPS[node.op], operand(node.left), y, slots[index], index in root_set))
        else:
            rules.append(Rule(RuleOp.READ, node, UNUSED, slots.get(index), index in root_set))
    rule_of = {index: rule for rule, index in enumerate(order)}
    return Tape(tuple(rules), tuple(rule_of[root] for root in roots), buffer_size)


def schedule_range(
    nodes: Sequence[Node], roots: Sequence[int], start: int, stop: int, buffer_vars: bool = False
) -> Tape:
    """The tape of the roots among `nodes[start:stop]`. It also holds the earlier nodes that they need.

    An earlier root is never flagged, so ranges that partition the nodes yield each root exactly once.
    """
    return schedule(nodes, [root for root in roots if start <= root < stop], buffer_vars)


def forwarded(rules: Sequence[Rule]) -> tuple[Rule, ...]:
    """The same computation with less use of the buffer, for the prover. Raises InvalidKeyError if it needs too much."""
    PROVER_SLOTS.check(max((rule.z.index + 1 for rule in rules if rule.z), default=0), "a constraint or an interaction")
    # Operands name variables and constants themselves, so a rule that only reads one does nothing.
    rules = [rule for rule in rules if rule.z or rule.is_root]
    result, wanted = [], set[Operand]()
    for index in reversed(range(len(rules))):
        op, x, y, z, is_root = rules[index]
        latest = rules[index - 1].z if index else None
        if y == latest and op in (RuleOp.ADD, RuleOp.MUL):
            x, y = y, x
        result.append(Rule(op, LATEST if x == latest else x, y, z if z in wanted else None, is_root))
        if z:
            wanted.discard(z)
        wanted |= {result[-1].x, y}
    return tuple(result[::-1])


def _assign_slots(nodes: Sequence[Node], order: Sequence[int], buffer_vars: bool) -> tuple[dict[int, Slot], int]:
    """The slot of each node that gets one, and the number of slots."""
    last_use = {}
    for index in order:
        node = nodes[index]
        last_use[index] = index
        if isinstance(node, Operation):
            last_use[node.left] = last_use[node.right] = index

    slots = {}
    by_last_use: list[tuple[int, int]] = []  # A heap with one (last use, slot) for each slot.
    for index in order:
        node = nodes[index]
        if isinstance(node, Operation) or (buffer_vars and isinstance(node, Variable) and last_use[index] > index):
            is_free = by_last_use and by_last_use[0][0] <= index
            slot = heapq.heappop(by_last_use)[1] if is_free else len(by_last_use)
            heapq.heappush(by_last_use, (last_use[index], slot))
            slots[index] = Slot(slot)
    return slots, len(by_last_use)
