"""Cuts weighted sums of an AIR's nodes into chunks: small DAGs that are evaluated independently, and then added up."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from swirlforge.air.optimise import linear_terms
from swirlforge.compiler.passes import liveness_order
from swirlforge.protocol.field import P
from swirlforge.protocol.limits import REPEATED_NODES
from swirlforge.protocol.nodes import Constant, Entry, Node, Op, Operation, Variable

_CLUSTER_WINDOW = 4096
"""Clustering takes quadratic time, so it looks at this many terms at once."""
_LARGEST_SIZE = 1 << 30
_DEEPEST_CUT = 6
_LARGE_SUM = 16
"""In budgets."""
_USUAL_REPEATS = 4
"""Chunks repeat what they share. Only what exceeds this many times the nodes and terms counts towards the limit."""
_LONG_NODE, _MOST_SUMMAND_STEPS = 64, 200


class Term(NamedTuple):
    node: int
    weight: int
    """An index into a table of E."""


Sum = tuple[Term, ...]


@dataclass(frozen=True)
class Chunk:
    """Each term has a node of its own, and those come in the order of the terms."""

    nodes: tuple[Node, ...]
    sums: tuple[Sum, ...]
    first_sum: int = 0


class Dag:
    """A node list, with what it takes to cut it up."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes: list[Node] = []
        self._need: list[int] = []
        self._sizes: list[int] = []
        """For each node, its operations if nothing is shared, up to a bound."""
        self._columns: list[int] = []
        """For each node, the cells that it depends on, as a bit set."""
        self._cells = 0
        self._orders: dict[tuple[int, ...], list[int]] = {}
        self._uses = Counter(operand for node in nodes if isinstance(node, Operation) for operand in node[1:3])
        for node in nodes:
            self._append(node)

    def reach(self, root: int, done: set[int]) -> list[int]:
        return liveness_order([root], self._operands, self._need.__getitem__, done)

    def cut_sum(self, terms: Sequence[Term], budget: int) -> list[Chunk]:
        """Chunks of about `budget` operations whose sums add up to that of the terms. Neighbours share columns."""
        roots = {term.node for term in terms}
        terms = [Term(piece, term.weight) for term in terms for piece in self._pieces(term.node, budget, roots)]
        ordered = (
            terms[start + place]
            for start in range(0, len(terms), _CLUSTER_WINDOW)
            for place in self._order(terms[start : start + _CLUSTER_WINDOW])
        )
        chunks = self.group([(term,) for term in ordered], budget)
        return [Chunk(chunk.nodes, (tuple(term for (term,) in chunk.sums),)) for chunk in chunks]

    def group(self, sums: Sequence[Sum], budget: int) -> list[Chunk]:
        """Consecutive sums, in chunks of about `budget` operations. A budget of 0 gives each sum its own."""
        chunks: list[Chunk] = []
        builder, limit = _ChunkBuilder(self), 0
        repeated = -_USUAL_REPEATS * (len(self.nodes) + sum(map(len, sums)))
        for number, terms in enumerate(sums):
            before = builder.size
            builder.add(terms)
            if len(builder.sums) == 1 or builder.size - before > _LARGE_SUM * budget:
                # What a large sum computes, the next ones probably need too. Growing by a share of its size
                # bounds the work that chunks repeat.
                limit = budget and max(budget, builder.size * 5 // 4)
            if builder.size >= limit or number == len(sums) - 1:
                chunks.append(Chunk(tuple(builder.nodes), tuple(builder.sums), number + 1 - len(builder.sums)))
                REPEATED_NODES.check(repeated := repeated + len(builder.nodes), "an AIR")
                builder = _ChunkBuilder(self)
        return chunks

    def summands(self, root: int, degrees: Sequence[int]) -> dict[int, int]:
        """A long node as a weighted sum of products and linear nodes. Nothing if it is short, or they are many."""
        weights, stack = defaultdict[int, int](int), [(root, 1)]
        for _ in range(_MOST_SUMMAND_STEPS * (self._sizes[root] > _LONG_NODE)):
            index, factor = stack.pop()
            if degrees[index] > 1 and (terms := linear_terms(self.nodes, index)):
                stack += [(operand, factor * weight % P) for operand, weight in terms]
            else:
                weights[index] = (weights[index] + factor) % P
            if not stack:
                return weights
        return {}

    def _append(self, node: Node) -> int:
        if isinstance(node, Operation):
            left, right = self._need[node.left], self._need[node.right]
            self._need.append(max(left, right) + (left == right))
            self._sizes.append(min(1 + self._sizes[node.left] + self._sizes[node.right], _LARGEST_SIZE))
            self._columns.append(self._columns[node.left] | self._columns[node.right])
        else:
            is_cell = isinstance(node, Variable) and node.entry is not Entry.PUBLIC
            self._need.append(0)
            self._sizes.append(0)
            self._columns.append(is_cell << self._cells % _CLUSTER_WINDOW)
            self._cells += is_cell
        self.nodes.append(node)
        return len(self.nodes) - 1

    def _pieces(self, root: int, budget: int, roots: set[int], nesting: int = 0) -> list[int]:
        """Nodes that add up to the root. Long sums are cut, also where a small factor multiplies them."""
        sizes, summands, index = self._sizes, list[tuple[Op, int]](), root
        if sizes[root] <= budget * 3 // 2 or nesting > _DEEPEST_CUT:
            return [root]

        # Only what nothing else shares is taken apart, so that the work stays linear.
        def is_own(index: int) -> bool:
            return self._uses[index] <= 1 and (index not in roots or (index == root and not nesting))

        node = self.nodes[root]
        if isinstance(node, Operation) and node.op is Op.MUL and (not nesting or is_own(root)):
            small, large = sorted(node[1:3], key=sizes.__getitem__)
            if sizes[small] > budget // 4 or len(pieces := self._pieces(large, budget, roots, nesting + 1)) == 1:
                return [root]
            return [self._append(Operation(Op.MUL, piece, small, 0)) for piece in pieces]
        while isinstance(node, Operation) and node.op in (Op.ADD, Op.SUB) and is_own(index):
            summands += [(node.op, piece) for piece in self._pieces(node.right, budget, roots, nesting + 1)]
            node = self.nodes[index := node.left]
        if not summands:
            return [root]
        pieces = self._pieces(index, budget, roots, nesting + 1)
        for op, summand in reversed(summands):
            if sizes[pieces[-1]] < budget:
                pieces[-1] = self._append(Operation(op, pieces[-1], summand, 0))
            else:
                pieces.append(summand if op is Op.ADD else self._append(Operation(Op.NEG, summand, summand, 0)))
        return pieces

    def _operands(self, index: int) -> tuple[int, ...]:
        node = self.nodes[index]
        return (node.left, node.right) if isinstance(node, Operation) else ()

    def _order(self, terms: Sequence[Term]) -> list[int]:
        """Short terms are the same at any budget, so a second cut finds its order here."""
        nodes = tuple(term.node for term in terms)
        if nodes not in self._orders:
            self._orders[nodes] = list(_clustered([self._columns[node] for node in nodes]))
        return self._orders[nodes]


def _clustered(columns: Sequence[int]) -> Iterator[int]:
    """An order of these bit sets. Greedily: next comes the one of whose columns the largest share was read lately."""
    size = max(columns).bit_length() // 8 + 1
    packed = np.frombuffer(b"".join(bits.to_bytes(size, "little") for bits in columns), np.uint8)
    by_byte = packed.reshape(len(columns), size).T.copy()
    counts = np.array([bits.bit_count() + 1.0 for bits in columns])
    # A set that is placed stays at minus infinity.
    shared, unshared, read = np.zeros(len(columns)), np.zeros(len(columns)), 0
    users = np.stack([by_byte >> bit & 1 for bit in range(8)], axis=1).reshape(8 * size, len(columns))
    for _ in columns:
        yield (best := int((shared / counts).argmax()))
        shared[best] = unshared[best] = -np.inf
        if read.bit_count() > 4 * counts[best] + 128:
            shared[:], read = unshared, 0
        if fresh := columns[best] & ~read:
            read |= fresh
            shared += users[_set_bits(fresh)].sum(axis=0, dtype=np.uint16)


def _set_bits(bits: int) -> list[int]:
    places = []
    while bits:
        places.append(bits.bit_length() - 1)
        bits ^= 1 << places[-1]
    return places


class _ChunkBuilder:
    def __init__(self, dag: Dag) -> None:
        self._dag = dag
        self._done: set[int] = set()
        self._local: dict[int, int] = {}
        self.nodes: list[Node] = []
        self.sums: list[Sum] = []
        self.size = 0

    def add(self, terms: Sum) -> None:
        self.sums.append(tuple(Term(self._root(term.node), term.weight) for term in terms))

    def _root(self, root: int) -> int:
        order = self._dag.reach(root, self._done)
        for index in order:
            node = self._dag.nodes[index]
            if isinstance(node, Operation):
                node = Operation(node.op, self._local[node.left], self._local[node.right], 0)
                self.size += 1
            self._local[index] = len(self.nodes)
            self.nodes.append(node)
        if not order:
            node = self._dag.nodes[root]
            if isinstance(node, Operation):
                self.nodes.append(Constant(0))
                node = Operation(Op.ADD, self._local[root], len(self.nodes) - 1, 0)
            self.nodes.append(node)
        # Weighing a term costs about as much as three operations.
        self.size += 3
        return len(self.nodes) - 1
