"""A trace's part as a table: views side by side, whether it came as one matrix or by column names."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import NamedTuple

from swirlforge.arrays.views import Array, Consumer, View, view_of
from swirlforge.errors import InvalidJobError
from swirlforge.protocol.metadata import Declaration
from swirlforge.text import printable, suggestion


class Table(NamedTuple):
    what: str
    """How an error refers to it."""
    height: int
    pieces: Sequence[View]
    """Matrices, from left to right."""
    declarations: Sequence[Declaration] = ()

    @property
    def width(self) -> int:
        return sum(piece.shape[1] for piece in self.pieces)

    def describe_cell(self, row: int, column: int) -> str:
        names = [name for declaration in self.declarations for name in declaration.element_names]
        return f"{self.what}, row {row}, column {printable(names[column]) if names else column}"


def table_of(
    part: Array,
    what: str,
    declarations: Sequence[Declaration] = (),
    consumer: Consumer | None = None,
    height: int | None = None,
) -> Table:
    """Of a matrix of shape (height, width), or of a mapping from the declarations' names.

    `height` is what a mapping's columns must have, if another part has settled it.
    """
    if isinstance(part, Table):
        return part
    if isinstance(part, Mapping):
        return _table_by_names(part, what, declarations, consumer, height)
    view = view_of(part, what, consumer)
    if len(view.shape) != 2:
        raise InvalidJobError(f"{what}: its shape is {view.shape}, not (height, width)")
    return Table(what, view.shape[0], [view], declarations)


def select_by_names(values: Mapping[str, Array], what: str, declarations: Sequence[Declaration]) -> list[Array]:
    """The value of each declaration."""
    if values and not declarations:
        raise InvalidJobError(f"{what}: the key has no names for it; pass an array in place of a mapping")
    names = [declaration.name for declaration in declarations]
    if unknown := values.keys() - set(names):
        name = next(name for name in values if name in unknown)
        raise InvalidJobError(f"{what}: nothing is called {name!r}; {suggestion(str(name), names)}")
    if missing := [name for name in names if name not in values]:
        raise InvalidJobError(f"{what}: there are no values for {', '.join(map(repr, missing[:20]))}")
    return [values[name] for name in names]


def _table_by_names(
    columns: Mapping[str, Array],
    what: str,
    declarations: Sequence[Declaration],
    consumer: Consumer | None,
    height: int | None,
) -> Table:
    labels = [f"{what}, column {printable(declaration.name)}" for declaration in declarations]
    arrays = select_by_names(columns, what, declarations)
    views = [view_of(array, label, consumer) for array, label in zip(arrays, labels, strict=True)]
    for view, label, declaration in zip(views, labels, declarations, strict=True):
        if declaration.shape and view.shape[:-1] == declaration.shape and not _has_rows_of(view, declaration):
            raise InvalidJobError(
                f"{label}: its shape is {view.shape}, not {(view.shape[-1], *declaration.shape)}; "
                "the first axis counts the rows, so transpose it"
            )
    first = next((i for i, view in enumerate(views) if view.shape), 0)
    source = "the AIR"
    if height is None and views[first].shape:
        height, source = views[first].shape[0], f"column {printable(declarations[first].name)}"
    if height is None:
        raise InvalidJobError(f"{what}: no column has rows, so the height is unknown; pass at least one as an array")
    pieces = list[View]()
    check_height(height, labels[first])
    for view, label, declaration in zip(views, labels, declarations, strict=True):
        if not view.shape:
            view = view._replace(shape=(height, prod(declaration.shape)), strides=(0, 0))
        if view.shape[0] != height:
            raise InvalidJobError(f"{label}: it has {view.shape[0]} rows, but {source} has {height}")
        if not _has_rows_of(view, declaration):
            raise InvalidJobError(f"{label}: its shape is {view.shape}, not {(height, *declaration.shape)}")
        pieces += view.matrices()
    return Table(what, height, pieces, declarations)


def _has_rows_of(view: View, declaration: Declaration) -> bool:
    return view.shape[1:] in (declaration.shape, (prod(declaration.shape),))


def check_height(height: int, what: str) -> None:
    if height.bit_count() != 1:
        raise InvalidJobError(
            f"{what}: its height, {height}, is not a power of two; "
            f"pad it to {1 << height.bit_length()} rows that satisfy the constraints"
        )
