"""The AIR builder (docs/airs.md)."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from swirlforge.builder.buses import Bus, StatedInteraction, check_name
from swirlforge.builder.draft import COMMON_PART, PUBLIC_VALUES, Draft, Place, StatedConstraint
from swirlforge.builder.expressions import INTEGERS, Expr, ExprArray, Scalar, Values, as_array, node_of
from swirlforge.builder.origins import mistake
from swirlforge.protocol.field import P
from swirlforge.protocol.limits import DEGREE
from swirlforge.protocol.metadata import Origin, element_name
from swirlforge.protocol.nodes import Entry, Selector


class AirBuilder:
    """Declares one AIR's columns, and states its constraints and interactions.

    A proof may leave out an `optional` AIR. A degree above `max_degree` is refused on the line that states it.
    `when` and `scope` give views, which add to the same AIR, so a gadget is any function that takes a builder.
    """

    def __init__(self, name: str, *, optional: bool = False, max_degree: int = 8) -> None:
        check_name(name, "an AIR")
        if max_degree not in range(1, DEGREE.most + 1):
            raise mistake(f"max_degree is from 1 to {DEGREE.most}, not {max_degree!r}")
        self.draft = Draft(name, bool(optional), max_degree)
        self._conditions: tuple[Expr, ...] = ()
        self._prefix = ""

    @property
    def name(self) -> str:
        return self.draft.name

    def __repr__(self) -> str:
        draft = self.draft
        columns = sum(width for place, width in draft.widths.items() if place != PUBLIC_VALUES)
        counts = f"columns={columns} constraints={len(draft.constraints)} interactions={len(draft.interactions)}"
        return f"<AirBuilder {self.name}: {counts}>"

    # Columns and public values. Within each part they lie in the order of their declaration.

    def column(self, name: str) -> Expr:
        return self._declare_one(COMMON_PART, name)

    def columns(self, name: str, shape: int | Sequence[int]) -> ExprArray:
        return self._declare(COMMON_PART, name, shape)

    def cached_column(self, name: str, *, part: int = 0) -> Expr:
        """A column of a part that has a commitment of its own, which the verifier reports."""
        return self._declare_one(self._cached_part(part), name)

    def cached_columns(self, name: str, shape: int | Sequence[int], *, part: int = 0) -> ExprArray:
        return self._declare(self._cached_part(part), name, shape)

    def preprocessed(self, name: str, values: ArrayLike) -> Any:
        """Values that the key fixes, and with them the AIR's height, which is their first axis.

        It gives an Expr for one dimension, and otherwise an ExprArray with the shape of a row.
        """
        columns = self.draft.declare_preprocessed(self._scoped(name, "a column"), values)
        return columns if columns.ndim else columns.item()

    def public_value(self, name: str) -> Expr:
        return self._declare_one(PUBLIC_VALUES, name)

    def public_values(self, name: str, shape: int | Sequence[int]) -> ExprArray:
        return self._declare(PUBLIC_VALUES, name, shape)

    def constant(self, value: int) -> Expr:
        """Integers serve as they are. This is for code that needs an Expr."""
        return self._expr(value)

    # Selectors are 1 on the rows that they name and 0 on the others, and have degree 1.

    @property
    def is_first_row(self) -> Expr:
        return self._selector(Selector.IS_FIRST)

    @property
    def is_last_row(self) -> Expr:
        return self._selector(Selector.IS_LAST)

    @property
    def is_transition(self) -> Expr:
        """Every row but the last."""
        return self._selector(Selector.IS_TRANSITION)

    # Views

    def when(self, condition: Scalar) -> Self:
        """A view that multiplies each constraint, and each interaction's count, by the condition."""
        view = copy(self)
        view._conditions += (self._expr(condition),)
        return view

    def when_ne(self, x: Scalar, y: Scalar) -> Self:
        return self.when(self._expr(x) - y)

    def when_first_row(self) -> Self:
        return self.when(self.is_first_row)

    def when_last_row(self) -> Self:
        return self.when(self.is_last_row)

    def when_transition(self) -> Self:
        return self.when(self.is_transition)

    def scope(self, name: str) -> Self:
        """A view that puts `name.` before the names and labels given to it."""
        view = copy(self)
        view._prefix = self._scoped(name, "a scope") + "."
        return view

    # Constraints. An array gives one for each element.

    def assert_zero(self, x: Values, *, label: str | None = None) -> None:
        here, stated = self._here(label), []
        for index, value in np.ndenumerate(as_array(x)):
            origin = Origin(here.stack, element_name(here.label, index)) if here.label else here
            if isinstance(value, INTEGERS) and int(value) % P and not self._conditions:
                raise mistake(f"this asserts that the constant {value} is 0, which no trace can satisfy", origin)
            stated.append(StatedConstraint(self._checked(self._guarded(value), origin), origin))
        self.draft.constraints += stated

    def assert_eq(self, x: Values, y: Values, *, label: str | None = None) -> None:
        left, right = as_array(x), as_array(y)
        try:
            np.broadcast_shapes(left.shape, right.shape)
        except ValueError:
            raise mistake(f"the shapes {left.shape} and {right.shape} do not broadcast", self._here(label)) from None
        self.assert_zero(self._exprs(left) - right, label=label)

    def assert_one(self, x: Values, *, label: str | None = None) -> None:
        self.assert_eq(x, 1, label=label)

    def assert_bool(self, x: Values, *, label: str | None = None) -> None:
        values = self._exprs(x)
        self.assert_zero(values * (values - 1), label=label)

    def assert_tern(self, x: Values, *, label: str | None = None) -> None:
        """Each value is 0, 1 or 2."""
        values = self._exprs(x)
        self.assert_zero(values * (values - 1) * (values - 2), label=label)

    # Interactions. Each call makes one, whose message is all the values given, flattened.

    def send(
        self, bus: Bus, message: Values, count: Scalar = 1, *, count_weight: int | None = None, label: str | None = None
    ) -> None:
        """`count_weight` is the largest count that the constraints allow. Without it, keygen finds that from them."""
        self.push_interaction(bus, message, count, count_weight, label=label)

    def receive(
        self, bus: Bus, message: Values, count: Scalar = 1, *, count_weight: int | None = None, label: str | None = None
    ) -> None:
        self.push_interaction(bus, message, -self._expr(count), count_weight, label=label)

    def lookup_key(
        self, bus: Bus, key: Values, enabled: Scalar = 1, *, count_weight: int | None = None, label: str | None = None
    ) -> None:
        """The key is in the bus's table wherever `enabled`, which must never be negative, is not 0."""
        self._interact(bus, key, enabled, count_weight, label, is_lookup=True)

    def add_key_with_lookups(self, bus: Bus, key: Values, num_lookups: Scalar, *, label: str | None = None) -> None:
        """Put a key in the bus's table. `num_lookups` is how often it is looked up, and needs no constraint."""
        self.receive(bus, key, num_lookups, count_weight=0, label=label)

    def push_interaction(
        self, bus: Bus, message: Values, count: Scalar, count_weight: int | None = None, *, label: str | None = None
    ) -> None:
        """A positive count sends, and a negative one receives."""
        self._interact(bus, message, count, count_weight, label, is_lookup=False)

    def _interact(
        self, bus: Bus, message: Values, count: Scalar, count_weight: int | None, label: str | None, is_lookup: bool
    ) -> None:
        origin = self._here(label)
        if not isinstance(bus, Bus):
            raise mistake(f"the first argument must be a Bus, not a value of type {type(bus).__name__}", origin)
        if count_weight is not None and not (isinstance(count_weight, INTEGERS) and 0 <= count_weight < P):
            raise mistake(f"count_weight is an integer from 0 to p - 1, not {count_weight!r}", origin)
        fields = tuple(self._checked(self._expr(field), origin) for field in _flattened(message))
        if not fields:
            raise mistake("the message is empty", origin)
        multiplicity = self._checked(self._guarded(count), origin)
        self.draft.interactions.append(StatedInteraction(bus, fields, multiplicity, count_weight, is_lookup, origin))

    def _declare(self, place: Place, name: str, shape: int | Sequence[int]) -> ExprArray:
        lengths = tuple(shape) if isinstance(shape, Iterable) else (shape,)
        return self.draft.declare(place, self._scoped(name, "a column or a public value"), lengths)

    def _declare_one(self, place: Place, name: str) -> Expr:
        return self._expr(self._declare(place, name, ()).item())

    def _cached_part(self, part: int) -> Place:
        declared = len(self.draft.cached_parts)
        if part not in range(declared + 1):
            raise mistake(f"cached parts are numbered in order, so the next is {declared}, not {part!r}", self._here())
        return Place(Entry.MAIN, int(part))

    def _scoped(self, name: str, owner: str) -> str:
        check_name(name, owner)
        return self._prefix + name

    def _here(self, label: str | None = None) -> Origin:
        return self.draft.here(self._prefix[:-1] or None if label is None else self._scoped(label, "a label"))

    def _selector(self, selector: Selector) -> Expr:
        return Expr(self.draft.graph, self.draft.graph.leaf(selector))

    def _expr(self, value: object) -> Expr:
        return Expr(self.draft.graph, node_of(value, self.draft.graph))

    def _exprs(self, values: Values) -> ExprArray:
        return as_array(np.frompyfunc(self._expr, 1, 1)(as_array(values)))

    def _guarded(self, value: object) -> Expr:
        """`when(a).when(b)` gives a * (b * value), as in Plonky3."""
        product = self._expr(value)
        for condition in reversed(self._conditions):
            product = condition * product
        return product

    def _checked(self, value: Expr, origin: Origin) -> int:
        self.draft.check_degree(value.index, origin, self.draft.max_degree, "give the AirBuilder a higher max_degree")
        return value.index


def _flattened(values: object) -> Iterator[object]:
    if isinstance(values, np.ndarray):
        yield from values.flat
    elif isinstance(values, Iterable) and not isinstance(values, str):
        for value in values:
            yield from _flattened(value)
    else:
        yield values
