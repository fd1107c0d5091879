"""AIRs and traces that are large in one way each. A family takes a size, and gives the builders and their traces."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from benchmarks.odd.case import random_values
from swirlforge import AirBuilder, Bus, P, Trace

_FEW_ROWS = 16


class Written(NamedTuple):
    airs: list[AirBuilder]
    height: int
    fill: Callable[[], dict[str, Trace]]
    """Apart, so that writing the AIRs can be timed alone."""


def _alone(air: AirBuilder, height: int, fill: Callable[[], Trace]) -> Written:
    return Written([air], height, lambda: {air.name: fill()})


def many_airs(count: int) -> Written:
    """All differ, and each hands its column on to the next."""
    airs, ring, x = [AirBuilder(f"Air{i}") for i in range(count)], Bus("ring"), random_values(4)
    for i, air in enumerate(airs):
        column = air.column("x")
        air.assert_eq(air.column("y"), column * (column + i))
        air.send(ring, [i, column])
        air.receive(ring, [(i + 1) % count, column])
    return Written(airs, 4, lambda: {air.name: Trace({"x": x, "y": x * (x + i) % P}) for i, air in enumerate(airs)})


def wide(width: int) -> Written:
    air = AirBuilder("Wide")
    air.assert_bool(air.columns("bits", width))
    return _alone(air, _FEW_ROWS, lambda: Trace(random_values(_FEW_ROWS, width) & 1))


def named_columns(width: int) -> Written:
    """Each is declared and filled by itself, and one constraint adds them all up."""
    air, names = AirBuilder("Named"), [f"x{i}" for i in range(width)]
    air.assert_eq(sum(air.column(name) for name in names), air.column("total"))
    x = random_values(width, _FEW_ROWS)
    return _alone(air, _FEW_ROWS, lambda: Trace(dict(zip(names, x, strict=True)) | {"total": x.sum(axis=0) % P}))


def tall(height: int) -> Written:
    air = AirBuilder("Tall")
    x = air.column("x")
    air.assert_eq(air.column("y"), x * x)
    return _alone(air, height, lambda: Trace(random_values(height, 1) ** np.array([1, 2]) % P))


def many_buses(count: int) -> Written:
    air = AirBuilder("Buses")
    x = air.column("x")
    for i in range(count):
        air.push_interaction(bus := Bus(f"bus{i}"), x + i, 1, count_weight=0)
        air.push_interaction(bus, x.next + i, -1, count_weight=0)
    return _alone(air, _FEW_ROWS, lambda: Trace(random_values(_FEW_ROWS, 1)))


def long_message(fields: int) -> Written:
    air, bus = AirBuilder("Message"), Bus("long")
    air.send(bus, x := air.columns("x", fields))
    air.receive(bus, x.next)
    return _alone(air, _FEW_ROWS, lambda: Trace(random_values(_FEW_ROWS, fields)))


def deep_expression(depth: int) -> Written:
    """Horner's rule at a public point, which no rewriting flattens."""
    air = AirBuilder("Deep")
    column, point, x = air.column("x"), air.public_value("point"), random_values(_FEW_ROWS)
    air.assert_eq(reduce(lambda total, i: total * point + column + i, range(depth), column), air.column("y"))

    def fill() -> Trace:
        return Trace({"x": x, "y": reduce(lambda y, i: (y * 7 + x + i) % P, range(depth), x)}, public_values=[7])

    return _alone(air, _FEW_ROWS, fill)


def public_values(count: int) -> Written:
    air = AirBuilder("Public")
    air.when_first_row().assert_eq(air.column("x"), air.public_values("p", count))
    return _alone(air, _FEW_ROWS, lambda: Trace(np.full((_FEW_ROWS, 1), 5), public_values=np.full(count, 5)))


def cached_parts(count: int) -> Written:
    air, parts = AirBuilder("Cached"), random_values(count, _FEW_ROWS, 1)
    air.assert_eq(sum(air.cached_column(f"x{i}", part=i) for i in range(count)), air.column("total"))
    return _alone(air, _FEW_ROWS, lambda: Trace(parts.sum(axis=0) % P, cached=tuple(parts)))


def lookup_table(height: int) -> Written:
    """It is preprocessed, and all rows look up the same one of its rows."""
    air, bus = AirBuilder("Table"), Bus("table")
    air.add_key_with_lookups(bus, air.preprocessed("entry", np.arange(height)), air.column("uses"))
    air.lookup_key(bus, air.column("x"))
    return _alone(air, height, lambda: Trace({"x": 0, "uses": height * (np.arange(height) == 0)}))


def many_tables(count: int) -> Written:
    """Each AIR has a preprocessed part to commit to, and a bus of its own."""
    airs, entries = [AirBuilder(f"Table{i}") for i in range(count)], np.arange(_FEW_ROWS)
    for i, air in enumerate(airs):
        air.add_key_with_lookups(bus := Bus(air.name), air.preprocessed("entry", entries + i), air.column("uses"))
        air.lookup_key(bus, air.column("x"))
    return Written(
        airs, _FEW_ROWS, lambda: {air.name: Trace({"x": entries + i, "uses": 1}) for i, air in enumerate(airs)}
    )


def running_sums(width: int) -> Written:
    """Each constraint reads all columns before it, through a sum that it shares with the others."""
    air, x = AirBuilder("Sums"), random_values(_FEW_ROWS, width)
    air.assert_eq(np.cumsum(air.columns("x", width)), air.columns("sums", width))
    return _alone(air, _FEW_ROWS, lambda: Trace({"x": x, "sums": np.cumsum(x, axis=1) % P}))


def bounded_counts(count: int) -> Written:
    """Keygen has to find each count's weight from the constraints."""
    air, bus = AirBuilder("Counts"), Bus("flags")
    air.assert_bool(flags := air.columns("flags", count))
    for i, flag in enumerate(flags):
        air.send(bus, i, flag + flags[0])
        air.receive(bus, i, flags[0] + flag)
    return _alone(air, _FEW_ROWS, lambda: Trace(random_values(_FEW_ROWS, count) & 1))


def products(width: int) -> Written:
    air = AirBuilder("Products")
    x = air.columns("x", width)
    air.assert_eq(air.columns("y", width), x * np.roll(x, 1))
    values = random_values(_FEW_ROWS, width)
    return _alone(air, _FEW_ROWS, lambda: Trace({"x": values, "y": values * np.roll(values, 1, axis=1) % P}))


def wrong(height: int, width: int) -> Written:
    """Every constraint fails in every row, and no message is received."""
    air = AirBuilder("Wrong")
    air.assert_bool(x := air.columns("x", width))
    for column in x:
        air.send(Bus("lost"), column)
    return _alone(air, height, lambda: Trace(random_values(height, width)))
