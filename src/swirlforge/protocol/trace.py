"""An AIR's trace, and the checks that traces fit a key."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from swirlforge.arrays.tables import Table, check_height, select_by_names, table_of
from swirlforge.arrays.views import Array, Consumer, too_large
from swirlforge.errors import InvalidJobError
from swirlforge.protocol.field import P, Words
from swirlforge.protocol.key import Air, Key, air_label
from swirlforge.protocol.metadata import AirMetadata
from swirlforge.protocol.shape import Shape, build_shape
from swirlforge.text import printable, suggestion

Integers = NDArray[np.integer[Any]]


@dataclass(frozen=True, eq=False)
class Trace:
    """Each part is a matrix of shape (height, width), or a mapping from column names (docs/traces.md).

    Values are integers below p, or booleans. A negative one means its residue.
    """

    common: Array
    cached: tuple[Array, ...] = ()
    preprocessed: Array | None = None
    public_values: Array = ()

    @property
    def parts(self) -> tuple[Array, ...]:
        """The matrices in proof order, like `Air.parts`."""
        return (self.common, *([] if self.preprocessed is None else [self.preprocessed]), *self.cached)


Traces = Mapping[Any, Any]
"""By AIR index or name, a `Trace`, or a common part that stands for one."""


class FittedTrace(NamedTuple):
    """A trace whose sizes fit its AIR."""

    parts: list[Table]
    """In proof order."""
    public_values: Words


def fit_traces(
    key: Key, traces: Traces, names: Sequence[str] = (), consumer: Consumer | None = None
) -> tuple[Shape, dict[int, FittedTrace]]:
    """The shape of their proof, and the traces by AIR index. Raises InvalidJobError unless they fit the key.

    It reads no matrix.
    """
    # One that was put together in Python has had no check yet.
    key.check()
    if not isinstance(traces, Mapping):
        raise InvalidJobError(f"the traces are a {type(traces).__name__}, not a mapping from AIRs to traces")
    fitted = {}
    for which, trace in traces.items():
        index = _air_index(key, which, names)
        label, air = air_label(index, names), key.airs[index]
        if index in fitted:
            raise InvalidJobError(f"{label}: there are two traces for it")
        trace = trace if isinstance(trace, Trace) else Trace(trace)
        if trace.preprocessed is None:
            trace = replace(trace, preprocessed=key.preprocessed_matrices.get(index))
        metadata = key.metadata.airs[index] if key.metadata else None
        fixed = len(key.preprocessed_matrices[index]) if index in key.preprocessed_matrices else None
        fitted[index] = FittedTrace(
            _fit_parts(air, metadata, trace, label, consumer, fixed), _fit_public_values(air, metadata, trace, label)
        )
    log_heights = {index: trace.parts[0].height.bit_length() - 1 for index, trace in fitted.items()}
    return build_shape(key, log_heights, names), fitted


def check_traces(key: Key, traces: Traces, names: Sequence[str] = ()) -> Shape:
    """The shape of the proof of these traces. Raises InvalidJobError unless they fit the key. It reads no matrix."""
    return fit_traces(key, traces, names)[0]


def _air_index(key: Key, which: object, names: Sequence[str]) -> int:
    if isinstance(which, str):
        names = names or (key.metadata.air_names if key.metadata else ())
        if (count := names.count(which)) != 1:
            advice = f"; {suggestion(which, names)}" if names and not count else ""
            raise InvalidJobError(f"there is a trace for {which!r}, but {count or 'no'} AIRs have that name{advice}")
        return names.index(which)
    if not isinstance(which, int | np.integer) or which not in range(len(key.airs)):
        raise InvalidJobError(f"there is a trace for AIR {which!r}, but the key has {len(key.airs)} AIRs")
    return int(which)


def _fit_parts(
    air: Air, metadata: AirMetadata | None, trace: Trace, label: str, consumer: Consumer | None, fixed: int | None
) -> list[Table]:
    """`fixed` is the height of the preprocessed part that the key carries, if any."""
    if metadata and isinstance(trace.common, Mapping):
        _check_all_are_common(metadata, trace.common, label)
    if not isinstance(trace.cached, tuple | list):
        raise InvalidJobError(f"{label}: `cached` takes a tuple with one entry for each cached part")
    if air.preprocessed and trace.preprocessed is None:
        raise InvalidJobError(f"{label}: the preprocessed part is missing")
    if not air.preprocessed and trace.preprocessed is not None:
        raise InvalidJobError(f"{label}: there is a preprocessed part, but the key has none")
    if len(trace.cached) < len(air.cached_widths):
        raise InvalidJobError(f"{label}: the cached{len(trace.cached)} part is missing")
    if len(trace.cached) > len(air.cached_widths):
        raise InvalidJobError(f"{label}: there is a cached{len(air.cached_widths)} part, but the key has no such part")
    tables: list[Table] = []
    for part, values in zip(air.parts, trace.parts, strict=True):
        where = f"{label}, {part.name} part"
        declarations = metadata.columns[part.name] if metadata else ()
        tables.append(table := table_of(values, where, declarations, consumer, tables[0].height if tables else fixed))
        if table.width != part.width:
            raise InvalidJobError(f"{where}: it has {table.width} columns, and the key says {part.width}")
        check_height(table.height, where)
        if table.height != tables[0].height:
            raise InvalidJobError(f"{where}: it has {table.height} rows, but the common part has {tables[0].height}")
    return tables


def _check_all_are_common(metadata: AirMetadata, columns: Mapping[str, Array], label: str) -> None:
    for part, declarations in {**metadata.columns, "public": metadata.public_values}.items():
        for declared in declarations if part != "common" else ():
            if declared.name in columns:
                remedies = {
                    "public": "is a public value; give it as Trace(columns, public_values={...})",
                    "preprocessed": "is preprocessed, so the key fixes it; leave it out",
                }
                remedy = remedies.get(part, f"is in the {part} part; give it as Trace(columns, cached=[{{...}}])")
                raise InvalidJobError(f"{label}, common part: {declared.name!r} {remedy}")


def _fit_public_values(air: Air, metadata: AirMetadata | None, trace: Trace, label: str) -> Words:
    if isinstance(trace.public_values, Mapping):
        where, declarations = f"{label}, public values", metadata.public_values if metadata else ()
        groups = [_objects(group) for group in select_by_names(trace.public_values, where, declarations)]
        for group, declared in zip(groups, declarations, strict=True):
            if group.shape != declared.shape:
                raise InvalidJobError(
                    f"{where}: {printable(declared.name)} has shape {group.shape}, not {declared.shape}"
                )
        values = [value for group in groups for value in group.flat]
    elif (objects := _objects(trace.public_values)).ndim == 1:
        values = list(objects)
    else:
        raise InvalidJobError(f"{label}: the public values have shape {objects.shape}, not one dimension")
    if len(values) != air.num_public_values:
        advice = "" if values else "; give them as Trace(columns, public_values=...)"
        raise InvalidJobError(
            f"{label}: there are {len(values)} public values, and the key says {air.num_public_values}{advice}"
        )
    for index, value in enumerate(values):
        if not isinstance(value, int) or value >= P:
            name = printable(metadata.public_value_names[index]) if metadata else index
            cause = too_large(value) if isinstance(value, int) else f"it is a {type(value).__name__}, not an integer"
            raise InvalidJobError(f"{label}, public value {name}: {cause}")
    return np.array([value % P for value in values], np.uint32)


def _objects(values: Array) -> NDArray[Any]:
    """So that a Python integer of any size is judged by its value. `tolist` is how any library's array is read."""

    def plain(value: Array) -> Array:
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        return value.tolist() if hasattr(value, "tolist") else value

    return np.array(plain(values), object)
