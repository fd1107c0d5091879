"""Traces a residual program into the IR, and the kernel that maps it over arrays.

A lane that fails or jumps runs on through the steps, on values that no longer count. So a failure is only noted, with
the time on the lane's clock, and the first one stays. Only loops must look at that note, and at the budget.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

from swirlforge.compiler.control import lane, lanes, repeat_while, split_block, target, when, worker
from swirlforge.compiler.kernel import kernel, subroutine
from swirlforge.compiler.memory import Ptr
from swirlforge.compiler.target import Target
from swirlforge.compiler.values import Bool, Int, V, Var, Wide, select
from swirlforge.kernels import goldilocks
from swirlforge.nox.errors import Status
from swirlforge.nox.patterns import ADD, AND, EQ, INV, LT, MUL, NOT, PATTERNS, SHL, SUB, WORD, XOR
from swirlforge.nox.residual import Name, Operand, Residual, Step

_TICKS = 8
"""A clock counts this many for each step of the budget, which leaves its low bits to a status."""
_SIZES = {ADD: 0.3, SUB: 0.3, MUL: 1, INV: 8}
"""Of the code of an operation, in products. Others are about `_SMALL`."""
_SMALL = 0.15
_MOST_INLINE = 100
"""In a larger formula the arithmetic is called, as LLVM takes milliseconds for each inlined product."""
_BLOCK_STEPS = 256
_SMALLEST_SKIPPED = 3
"""A smaller arm of a branch runs in every lane, and its effects are selected."""
_DEEPEST_SKIPPED = 16
"""So does a deeper one, since LLVM's time grows with the square of the depth."""
_MOST_LIGHT_STEPS = 16
_LIGHT_ELEMENTS = 4
"""A GPU needs this many loads under way in each lane to fill its memory bus."""

_FIELD: dict[int, Callable[..., Wide]] = {
    ADD: goldilocks.add,
    SUB: goldilocks.subtract,
    MUL: goldilocks.multiply,
    INV: goldilocks.inverse,
}
_CALLED = {tag: subroutine(function) for tag, function in _FIELD.items()}
_WORDS: dict[int, Callable[..., Int]] = {
    XOR: Int.__xor__,
    AND: Int.__and__,
    NOT: lambda a: a ^ WORD - 1,
    SHL: lambda a, b: select(b < 32, a << (b & 31), 0),
}
_RELATIONS: dict[int, Callable[[Wide, Wide], Bool]] = {EQ: Wide.__eq__, LT: Wide.__lt__}


class Outcome(NamedTuple):
    atoms: list[Wide]
    """If the lane has failed, each is p + its status."""
    status: Int


def trace_formula(residual: Residual, parameters: Sequence[Wide], budget: Wide) -> Outcome:
    """The parameters may be any 64-bit integers."""
    return _Tracer(residual, parameters, budget).run()


@dataclass
class _Scope:
    """An `if` or a `loop` that is open."""

    results: dict[Name, Var[Wide]]
    guard: Bool
    """That of the code round it."""
    cost: int = 0
    otherwise: Bool | None = None
    regions: ExitStack = field(default_factory=ExitStack)


class _Tracer:
    """Each code of a step is the method of its name."""

    def __init__(self, residual: Residual, parameters: Sequence[Wide], budget: Wide) -> None:
        self._residual = residual
        self._values = {Name(number): goldilocks.reduce(value) for number, value in enumerate(parameters)}
        self._is_zero: dict[Operand, Bool] = {}
        self._field = _FIELD if sum(map(_size, residual.steps)) <= _MOST_INLINE else _CALLED
        self._arm_sizes = iter(_arm_sizes(residual.steps))
        self._deadline = budget * _TICKS + (_TICKS - 1)
        self._clock, self._failure = _variable(Wide.of(0)), _variable(Wide.of(0))
        self._cost = 0
        """Steps that are not on the clock yet."""
        self._label = _variable(Int.of(0))
        """Of the loop that the lane is about to run again."""
        self._guard = Bool.of(1)
        """Of the active lanes, those that are on this path."""
        self._scopes: list[_Scope] = []
        self._variables: dict[int, list[Var[Wide]]] = {}

    def run(self) -> Outcome:
        for number, step in enumerate(self._residual.steps, 1):
            if number % _BLOCK_STEPS == 0:
                split_block()
            self._cost += step.cost
            getattr(self, f"_{step.code}")(step)
        failure = self._failure.value
        is_late = select(failure == 0, self._now(), failure) > self._deadline
        status = select(is_late, Int.of(Status.Halt), failure.low % _TICKS)
        marker = Wide.pack(status + goldilocks.P % WORD, goldilocks.P // WORD)
        return Outcome([select(status == 0, atom, marker) for atom in self._read(self._residual.results)], status)

    def _charge(self, step: Step) -> None:
        pass

    def _compute(self, step: Step) -> None:
        tag, operands, (name,) = step.detail, self._read(step.operands), step.targets
        if tag == INV:
            self._fail_if(operands[0] == 0, Status.InvZero)
        if PATTERNS[tag].limit == WORD:
            self._fail_if(reduce(Int.__or__, (operand.high for operand in operands)) != 0, Status.TypeError)
            self._values[name] = Wide.pack(_WORDS[tag](*(operand.low for operand in operands)))
        elif tag in _RELATIONS:
            self._is_zero[name] = _RELATIONS[tag](*operands)
            self._values[name] = Wide.pack(select(self._is_zero[name], Int.of(0), 1))
        else:
            self._values[name] = self._field[tag](*operands)

    def _fail(self, step: Step) -> None:
        self._fail_if(Bool.of(1), step.detail)

    def _if(self, step: Step) -> None:
        (test,) = step.operands
        holds = self._is_zero[test] if test in self._is_zero else self._read([test])[0] == 0
        self._scopes.append(_Scope(_results(step.targets), self._guard, self._cost, ~holds))
        self._enter_arm(holds)

    def _else(self, step: Step) -> None:
        scope = self._leave_path(step)
        assert scope.otherwise is not None
        self._cost = scope.cost
        self._enter_arm(scope.otherwise)

    def _loop(self, step: Step) -> None:
        label, exported = step.detail, len(step.targets) - len(step.operands)
        variables = self._variables[label] = [_variable(value) for value in self._read(step.operands)]
        scope = _Scope(_results(step.targets[:exported]), self._guard)
        self._scopes.append(scope)
        self._advance_clock()
        self._assign(self._label, Int.of(label))

        def goes_on() -> Bool:
            return (self._label.value == label) & (self._failure.value == 0) & (self._clock.value <= self._deadline)

        scope.regions.enter_context(repeat_while(goes_on, varying=True))
        self._guard, self._label.value = Bool.of(1), Int.of(0)
        self._values.update(zip(step.targets[exported:], (variable.value for variable in variables), strict=True))

    def _jump(self, step: Step) -> None:
        for variable, value in zip(self._variables[step.detail], self._read(step.operands), strict=True):
            self._assign(variable, value)
        self._assign(self._label, Int.of(step.detail))

    def _end(self, step: Step) -> None:
        self._values.update((name, result.value) for name, result in self._leave_path(step).results.items())
        self._scopes.pop()

    def _enter_arm(self, condition: Bool) -> None:
        self._guard &= condition
        if next(self._arm_sizes) >= _SMALLEST_SKIPPED and len(self._scopes) <= _DEEPEST_SKIPPED:
            self._scopes[-1].regions.enter_context(when(self._guard))
            self._guard = Bool.of(1)

    def _leave_path(self, step: Step) -> _Scope:
        scope = self._scopes[-1]
        for result, value in zip(scope.results.values(), self._read(step.operands), strict=False):
            self._assign(result, value)
        self._advance_clock()
        scope.regions.close()
        self._guard = scope.guard
        return scope

    def _fail_if(self, condition: Bool, status: int) -> None:
        if condition.op.code != "const" or condition.op.attr:
            first = self._failure.value
            self._assign(self._failure, select(condition & (first == 0), self._now(status), first))

    def _now(self, status: int = Status.Ok) -> Wide:
        return self._clock.value + (self._cost * _TICKS + status)

    def _advance_clock(self) -> None:
        if self._cost:
            self._assign(self._clock, self._now())
        self._cost = 0

    def _assign(self, variable: Var[V], value: V) -> None:
        variable.value = select(self._guard, value, variable.value)

    def _read(self, operands: Sequence[Operand]) -> list[Wide]:
        return [self._values[operand] if isinstance(operand, Name) else Wide.of(operand) for operand in operands]


def _size(step: Step) -> float:
    return _SIZES.get(step.detail, _SMALL) if step.code == "compute" else 0


def _arm_sizes(steps: Sequence[Step]) -> list[float]:
    """In the order in which the arms start."""
    sizes: dict[int, float] = {}
    starts: list[tuple[int, float]] = []
    total = 0.0
    for position, step in enumerate(steps):
        total += _size(step)
        if step.code in ("else", "end"):
            start, before = starts.pop()
            sizes[start] = total - before
        if step.code in ("if", "else", "loop"):
            starts.append((position, total))
    return [sizes[start] for start in sorted(sizes) if steps[start].code != "loop"]


def _variable(initial: V) -> Var[V]:
    return Var(initial, varying=True)


def _results(names: Sequence[Name]) -> dict[Name, Var[Wide]]:
    return {name: _variable(Wide.of(0)) for name in names}


class Column(NamedTuple):
    """How a parameter's integers lie in memory."""

    words: int
    is_signed: bool
    is_repeated: bool
    """Whether one integer serves every element."""


def elements_per_lane(residual: Residual, machine: Target) -> int:
    work = [step for step in residual.steps if step.code != "charge"]
    is_light = len(work) <= _MOST_LIGHT_STEPS and residual.parameters <= _MOST_LIGHT_STEPS // 2
    repeats = residual.has_loops or any(step.code == "compute" and step.detail == INV for step in work)
    return _LIGHT_ELEMENTS if machine.is_gpu and is_light and not repeats else 1


@kernel()
def map_formula(
    residual: Residual,
    columns: tuple[Column, ...],
    /,
    count: Int,
    results: Ptr[Wide],
    statuses: Ptr[Int],
    addresses: Ptr[Wide],
    budget: Wide,
    flags: Ptr[Int],
) -> None:
    """`statuses` may be null. Flag 0 is set if an element fails, and flag 1 + i if parameter i is negative."""
    elements, width = elements_per_lane(residual, target()), len(residual.results)
    rows = [worker() * (elements * lanes()) + (tile * lanes() + lane()) for tile in range(elements)]
    starts = [addresses[number] for number in range(len(columns))]
    # Every load comes before the first store, which the assembler could not move it past.
    loaded = [[_load(*pair, row, row < count) for pair in zip(columns, starts, strict=True)] for row in rows]
    for row, parameters in zip(rows, loaded, strict=True):
        with when(row < count):
            atoms, status = trace_formula(residual, parameters, budget)
            for position, atom in enumerate(atoms):
                results[row * width + position] = atom
            with when(statuses.base.low | statuses.base.high != 0):
                statuses[row] = status
            with when(status != 0):
                flags[0] = Int.of(1)
            for number, (column, value) in enumerate(zip(columns, parameters, strict=True)):
                if column.is_signed:
                    with when((value.high if column.words == 2 else value.low).bit(31)):
                        flags[1 + number] = Int.of(1)


def _load(column: Column, start: Wide, row: Int, exists: Bool) -> Wide:
    words = Ptr(Int, start)
    if column.is_repeated:
        return Wide.pack(*words.load(column.words))
    return Wide.pack(*(words + row * column.words).load(column.words, exists))
