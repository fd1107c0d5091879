"""One AIR's expressions, as written. They lie in one flat list, so that nothing which handles them recurses."""

from collections.abc import Container, Iterator, Sequence

from swirlforge.builder.origins import mistake
from swirlforge.protocol.formulas import formula
from swirlforge.protocol.nodes import DEGREE_CAP, Constant, Entry, Node, Op, Operation, Selector, Variable

COMMON = -1
"""The common part's number until keygen. In a key it follows the cached parts, of which more may yet be declared."""


class Graph:
    def __init__(self, air_name: str) -> None:
        self.air_name = air_name
        self.nodes: list[Node] = []
        self.degrees: list[int] = []
        self.names: dict[Variable, str] = {}
        """Of the public values, and of the columns at offset 0."""
        self._on_next_row: dict[int, int] = {}

    def leaf(self, node: Variable | Selector | Constant) -> int:
        is_fixed = isinstance(node, Constant) or (isinstance(node, Variable) and node.entry is Entry.PUBLIC)
        return self._append(node, 0 if is_fixed else 1)

    def operation(self, op: Op, left: int, right: int) -> int:
        first, second = self.degrees[left], self.degrees[right]
        degree = min(first + second, DEGREE_CAP) if op is Op.MUL else max(first, second)
        return self._append(Operation(op, left, right, degree), degree)

    def on_next_row(self, root: int) -> int:
        """The same expression with each column read one row later."""
        moved = self._on_next_row
        for index in operands_first(self.nodes, root, moved):
            node = self.nodes[index]
            if isinstance(node, Operation):
                moved[index] = self.operation(node.op, moved[node.left], moved[node.right])
            elif not self.degrees[index]:
                moved[index] = index
            elif isinstance(node, Variable) and not node.offset:
                moved[index] = self.leaf(node._replace(offset=1))
            else:
                raise mistake(
                    f"{self.formula(index)} has no `.next`: an AIR sees the columns of two rows, and the selectors of "
                    "the first. Copy the value into a column of its own"
                )
        return moved[root]

    def formula(self, root: int) -> str:
        return formula(self.nodes, root, lambda variable: self.names[variable._replace(offset=0)])

    def _append(self, node: Node, degree: int) -> int:
        self.nodes.append(node)
        self.degrees.append(degree)
        return len(self.nodes) - 1


def operands_first(nodes: Sequence[Node], root: int, done: Container[int]) -> Iterator[int]:
    """Depth first, left before right, leaving out what is `done`. The caller adds each node to `done` as it comes."""
    pending = [root]
    while pending:
        index = pending[-1]
        node = nodes[index]
        if index in done:
            pending.pop()
        elif isinstance(node, Operation) and (node.left not in done or node.right not in done):
            pending += (node.right, node.left)
        else:
            yield pending.pop()
