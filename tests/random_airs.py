"""Seeded random systems of AIRs, with right traces. Values are computed beside their expressions, as Python ints."""

import operator
import random
from typing import NamedTuple

import numpy as np

from swirlforge import AirBuilder, Bus, P, Trace


class Cell(NamedTuple):
    """A cell that one constraint or one interaction reads, in its own row, and nothing else."""

    air: str
    column: str
    row: int
    bus: str | None = None


class Value(NamedTuple):
    expr: object
    rows: np.ndarray


class RandomSystem:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.airs, self.traces, self.constrained, self.received = [], {}, [], []
        for number in range(self.rng.randint(1, 3)):
            self._add_computing_air(f"Air{number}")
        absent = self._start("Absent", optional=True)
        absent.assert_bool(absent.column("x"))
        self.rng.shuffle(self.airs)

    def with_changed(self, cell):
        trace = self.traces[cell.air]
        column = trace.common[cell.column].copy()
        column[cell.row] = (column[cell.row] + self.rng.randrange(1, P)) % P
        changed = Trace(trace.common | {cell.column: column}, trace.cached, None, trace.public_values)
        return self.traces | {cell.air: changed}

    def _start(self, name, optional=None):
        self.airs.append(AirBuilder(name, optional=self.rng.random() < 0.5 if optional is None else optional))
        return self.airs[-1]

    def _random_rows(self, height):
        return np.array([self.rng.choice([0, 1, P - 1, *[self.rng.randrange(P)] * 5]) for _ in range(height)], object)

    def _add_computing_air(self, name):
        rng, air, height = self.rng, self._start(name), 1 << self.rng.randrange(7)
        common = {f"in{i}": self._random_rows(height) for i in range(rng.randint(1, 4))}
        cached = [{f"cached{j}": self._random_rows(height)} for j in range(rng.randrange(3))]
        public = self._random_rows(rng.randrange(3))

        columns = [Value(air.column(column), rows) for column, rows in common.items()]
        columns += [Value(air.cached_column(f"cached{j}", part=j), part[f"cached{j}"]) for j, part in enumerate(cached)]
        if rng.random() < 0.4:
            rows = self._random_rows(height)
            columns.append(Value(air.preprocessed("fixed", rows.astype(int)), rows))
        if rng.random() < 0.7:
            columns += [Value(expr.next, np.roll(rows, -1)) for expr, rows in columns]
        first, last = (np.array([int(row == at) for row in range(height)], object) for at in (0, height - 1))
        selectors = [Value(air.is_first_row, first), Value(air.is_last_row, last), Value(air.is_transition, 1 - last)]
        scalars = [(air.public_value(f"public{i}"), value) for i, value in enumerate(public)]
        scalars += [(air.constant(value), value) for value in (0, 1, rng.randrange(P))]
        leaves = [[Value(expr, np.full(height, value, object)) for expr, value in scalars], columns * 3 + selectors]

        for number in range(rng.randint(1, 5)):
            # The first is unconditional and of full degree, so that all systems share their kernels.
            condition = rng.choice([None, *selectors]) if number else None
            value = self._expression(leaves, 2 if condition else 3, depth=3)
            if not number:
                value = Value(value.expr + columns[0].expr ** 3, (value.rows + columns[0].rows ** 3) % P)
            column, active = f"out{number}", condition.rows if condition else np.ones(height, int)
            (air.when(condition.expr) if condition else air).assert_eq(air.column(column), value.expr, label=column)
            common[column] = np.where(active, value.rows, self._random_rows(height))
            self.constrained += [Cell(name, column, int(row)) for row in np.flatnonzero(active)]
        for number in range(rng.randrange(3)):
            count, *message = (self._expression(leaves, rng.randrange(4), depth=2) for _ in range(rng.randint(2, 5)))
            bus = Bus(f"{name} bus{number}")
            # A count may be any element, which no height constraint could bound.
            air.send(bus, [field.expr for field in message], count.expr, count_weight=0)
            self._add_receiving_air(bus, count.rows, [field.rows for field in message])
        self.traces[name] = Trace(common, tuple(cached), public_values=list(public))

    def _add_receiving_air(self, bus, counts, fields):
        """It takes the messages in another order, maybe among rows that count for nothing."""
        air, height = self._start(f"{bus.name} receiver"), len(counts) << self.rng.randrange(2)
        places = self.rng.sample(range(height), len(counts))
        common = {"count": np.zeros(height, object)} | {
            f"field{i}": self._random_rows(height) for i in range(len(fields))
        }
        for column, rows in zip(common.values(), [counts, *fields], strict=True):
            column[places] = rows
        count, *message = map(air.column, common)
        air.receive(bus, message, count, count_weight=1)
        self.traces[air.name] = Trace(common)
        self.received += [Cell(air.name, "field0", int(row), bus.name) for row in np.flatnonzero(common["count"])]

    def _expression(self, leaves, degree, depth):
        """Of at most this degree."""
        rng = self.rng
        if not depth:
            return rng.choice(leaves[min(degree, 1)])
        op = rng.choice([operator.add, operator.sub, operator.mul, operator.mul, operator.neg])
        share = rng.randint(0, degree)
        degrees = {operator.neg: [degree], operator.mul: [share, degree - share]}.get(op, [degree, degree])
        exprs, rows = zip(*(self._expression(leaves, each, depth - 1) for each in degrees), strict=True)
        return Value(op(*exprs), op(*rows) % P)
