"""The Poseidon2 permutation over BabyBear at width 16 (docs/protocol.md, section 2).

The rounds are stated once, in `permute`. A *layout* says where the state lives and how the linear layers reach it.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from importlib.resources import files
from typing import Protocol, TypeVar

from swirlforge.compiler.control import lane, loop, shuffle, target
from swirlforge.compiler.values import Int, Real, Var, cast, select
from swirlforge.kernels.field import Constants, F, R, pairwise_total, total
from swirlforge.kernels.floats import FACTOR_LIMIT, ROUNDER, Exact, Factor, rounders
from swirlforge.protocol.field import P

_INSTANCE = json.loads(files(__package__).joinpath("poseidon2_babybear.json").read_bytes())
WIDTH: int = _INSTANCE["width"]
DIAGONAL: list[int] = _INSTANCE["internal_diagonal"]
PARTIAL_CONSTANTS: list[int] = _INSTANCE["partial_rounds"]
FULL_CONSTANTS: list[int] = [
    c for row in _INSTANCE["initial_full_rounds"] + _INSTANCE["final_full_rounds"] for c in row
]
HALF_FULL_ROUNDS = len(_INSTANCE["initial_full_rounds"])

S = TypeVar("S", F, Factor)


class Layout(Protocol):
    def steps(self, count: int) -> Iterable[Int | int]:
        """A loop, rolled or unrolled."""

    def external_layer(self) -> None: ...

    def internal_layer(self) -> None: ...

    def substitute_all(self, round: Int | int) -> None:
        """Add a full round's constants, and apply the S-box to every element."""

    def substitute_first(self, round: Int | int) -> None:
        """Add a partial round's constant to element 0, and apply the S-box to it."""


def permute(state: Layout) -> None:
    def full_rounds(first: int) -> None:
        for round in state.steps(HALF_FULL_ROUNDS):
            state.substitute_all(round + first)
            state.external_layer()

    state.external_layer()
    full_rounds(0)
    for round in state.steps(len(PARTIAL_CONSTANTS)):
        state.substitute_first(round)
        state.internal_layer()
    full_rounds(HALF_FULL_ROUNDS)


def sbox(x: S) -> S:
    """x^7, three products deep."""
    square = x * x
    return (square * x) * (square * square)


def internal_layer(state: Sequence[R], everything: R) -> list[R]:
    return [everything + value * factor for value, factor in zip(state, DIAGONAL, strict=True)]


def external_layer(state: Iterable[R]) -> list[R]:
    """Row i of the 4x4 matrix is the sum of the four, plus x_i, plus twice x_(i+1)."""
    mixed = []
    for a, b, c, d in zip(*[iter(state)] * 4, strict=True):
        ab, cd = a + b, c + d
        with_b, with_d = ab + cd + b, ab + cd + d
        mixed += [with_b + ab, with_b + c * 2, with_d + cd, with_d + a * 2]
    sums = [pairwise_total(mixed[i::4]) for i in range(4)]
    return [value + sums[i % 4] for i, value in enumerate(mixed)]


class InIntegers:
    """Each lane has a whole state of its own: the layout for throughput."""

    def __init__(self, state: Sequence[F]) -> None:
        # Negated, since a difference that only feeds products needs no correction at all.
        self._full, self._partial = (Constants([-c for c in each]) for each in (FULL_CONSTANTS, PARTIAL_CONSTANTS))
        self.state = list(state)
        self._substituted: Iterable[F] | None = None
        """S-boxes are traced only as the next layer takes them, so that its sums run beside their products."""
        self._others: F | None = None
        """The sum of all elements but the first, while the rest of an internal layer is still to come."""

    def steps(self, count: int) -> Iterable[Int | int]:
        if count != len(PARTIAL_CONSTANTS) or not target().has("avx512f"):
            for step in self._rolled(0, count):
                yield step
                self._finish_internal_layer()
            return
        # With a register for each element, a layer is best finished beside the next round's S-box.
        yield 0
        assert self._others is not None
        others = Var(self._others, varying=True)
        for step in self._rolled(1, count):
            self._others = others.value
            yield step
            others.value = self._others
        self._others = others.value
        self._finish_internal_layer()

    def _rolled(self, start: int, stop: int) -> Iterable[Int]:
        cells = [Var(value, varying=True) for value in self.state]
        for step in loop(start, stop):
            self.state = [cell.value for cell in cells]
            yield step
            for cell, value in zip(cells, self.state, strict=True):
                cell.value = value
        self.state = [cell.value for cell in cells]

    def external_layer(self) -> None:
        self.state, self._substituted = external_layer(self._substituted or self.state), None

    def internal_layer(self) -> None:
        self._others = pairwise_total(self.state[1:])

    def substitute_all(self, round: Int | int) -> None:
        constants = self._full.array.advance(round, WIDTH).load(WIDTH)
        self._substituted = (sbox(value - constant) for value, constant in zip(self.state, constants, strict=True))

    def substitute_first(self, round: Int | int) -> None:
        if self._others is None:
            self.state[0] = sbox(self.state[0] - self._partial[round])
        else:
            self._finish_internal_layer(lambda others, first: sbox(others - self._partial[round] - first))

    def _finish_internal_layer(self, new_first: Callable[[F, F], F] = F.__sub__) -> None:
        """Element 0 is just leaving the S-box, and is the next to enter it, so it takes the shortest way."""
        if (others := self._others) is not None:
            first, self._others = self.state[0], None
            self.state = [
                new_first(others, first * (-1 - DIAGONAL[0])),
                *internal_layer(self.state, others + first)[1:],
            ]


class InFloats:
    """Like `InIntegers`, but in f64: the linear layers then need next to no reductions."""

    def __init__(self, state: Sequence[F]) -> None:
        self._rounders = rounders(FULL_CONSTANTS)
        self._values = [Exact.from_field(value) for value in state]

    @property
    def state(self) -> list[F]:
        return [value.to_field() for value in self._values]

    def steps(self, count: int) -> Iterable[Int | int]:
        if count == len(PARTIAL_CONSTANTS):
            # Unrolled, so that each element is reduced only as often as its own growth demands.
            yield from range(count)
            return
        cells = [Var(value.settled().real, varying=True) for value in self._values]
        for step in loop(0, count):
            self._values = [Exact(cell.value, FACTOR_LIMIT - P) for cell in cells]
            yield step
            self._values = [value.settled() for value in self._values]
            for cell, value in zip(cells, self._values, strict=True):
                cell.value = value.real
        self._values = [replace(value, real=cell.value) for cell, value in zip(cells, self._values, strict=True)]

    def external_layer(self) -> None:
        self._values = external_layer(self._values)

    def internal_layer(self) -> None:
        # The elements with fractions are small and the others large. Only apart do their sums fit 53 bits.
        fractions = [value for value in self._values if value.fraction_bits]
        integers = [value for value in self._values[::-1] if not value.fraction_bits]
        everything = total(([total(fractions).whole()] if fractions else []) + integers)
        self._values = internal_layer(self._values, everything.reduced())

    def substitute_all(self, round: Int | int) -> None:
        constants = self._rounders.advance(round, WIDTH).load(WIDTH)
        pairs = zip(self._values, constants, strict=True)
        self._values = [sbox(value.as_factor(cast(Real, constant))).exact() for value, constant in pairs]

    def substitute_first(self, round: Int | int) -> None:
        assert isinstance(round, int)
        self._values[0] = sbox(self._values[0].as_factor(ROUNDER + PARTIAL_CONSTANTS[round])).exact()


def permuted(state: Sequence[F]) -> list[F]:
    """The permutation of each lane's own state, in the form that suits the device."""
    layout = InFloats(state) if target().fast_f64 else InIntegers(state)
    permute(layout)
    return layout.state


class AcrossLanes:
    """Each group of 16 lanes holds one state, an element to a lane: the layout for latency."""

    def __init__(self) -> None:
        position = lane() % WIDTH
        full = Constants(FULL_CONSTANTS)
        self._constants = [full[position + round * WIDTH] for round in range(2 * HALF_FULL_ROUNDS)]
        self._diagonal = Constants([0, *DIAGONAL[1:]])[position]
        self._is_first = position == 0
        self.state = self._first = self._others = F.of(0)

    def steps(self, count: int) -> Iterable[int]:
        if count != len(PARTIAL_CONSTANTS):
            yield from range(count)
            return
        # Every lane follows element 0 and the sum of the others, so no exchange stands between two S-boxes.
        self._first, self._others = shuffle(self.state, [0] * WIDTH), _sum(select(self._is_first, F.of(0), self.state))
        yield from range(count)
        self.state = select(self._is_first, self._first, self.state)

    def external_layer(self) -> None:
        x = self.state
        x1, x2, x3 = (shuffle(x, [i & ~3 | i + step & 3 for i in range(WIDTH)]) for step in (1, 2, 3))
        pair = x + x1
        mixed = (pair + x1) + (pair + (x2 + x3))
        a, b, c = (shuffle(mixed, [i ^ flip for i in range(WIDTH)]) for flip in (4, 8, 12))
        self.state = (mixed + mixed + a) + (b + c)

    def internal_layer(self) -> None:
        everything, scaled = self._first + self._others, self.state * self._diagonal
        self._first = self._others - self._first * (-1 - DIAGONAL[0])
        self._others = _sum(scaled) + everything * (WIDTH - 1)
        self.state = scaled + everything

    def substitute_all(self, round: Int | int) -> None:
        assert isinstance(round, int)
        self.state = sbox(self.state + self._constants[round])

    def substitute_first(self, round: Int | int) -> None:
        self._first = sbox(self._first + Constants(PARTIAL_CONSTANTS)[round])


def _sum(value: F) -> F:
    """Over the 16 lanes. A CPU goes on with it as a scalar, whose products take half as long."""
    for step in (1, 4):
        a, b, c = (shuffle(value, [i ^ step * flip for i in range(WIDTH)]) for flip in (1, 2, 3))
        value = (value + a) + (b + c)
    return value if target().is_gpu else shuffle(value, [0] * WIDTH)
