"""A user's function of one row: recorded once as straight-line steps, and replayed inside a kernel."""

from __future__ import annotations

import hashlib
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, NoReturn, Self

from swirlforge.compiler.control import split_block, target
from swirlforge.compiler.ir import Builder, Op, Program, Type
from swirlforge.compiler.kernel import kernel, subroutine
from swirlforge.compiler.memory import Ptr
from swirlforge.compiler.target import Target
from swirlforge.compiler.values import Bool, Int, Value, Wide, cast, emit, select, tracing
from swirlforge.kernels.field import F
from swirlforge.protocol.field import P
from swirlforge.runtime.schedule import mapped

_BLOCK_STEPS = 48
_MOST_INLINE_CPU_STEPS = 2500
"""A longer function calls the field's arithmetic. That compiles ten times as fast, and runs up to twice as long."""
_EXACT_OPERATIONS = {"div", "rem", "shl", "shr", "min", "lt", "le", "eq", "ne"}
"""Those whose result changes if an operand wraps round."""


def _constant(value: Any) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"expected a traced value or an integer, not {type(value).__name__}")
    return operator.index(value)


def _is_array(value: Any) -> bool:
    """An array on the right does the operation itself, element by element."""
    return bool(getattr(value, "ndim", 0))


def _reflected(operation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda self, other: operation(self.of(other), self)


def _on_number(operation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """A condition counts as 0 or 1: an integer beside an integer, and otherwise a cell."""
    return lambda self, other: operation((Integer if isinstance(other, Int) else Cell).of(self), other)


class _UsersValue(Value):
    """The compiler's own values trust the kernels that use them. These check their operands."""

    def __bool__(self) -> NoReturn:
        raise TypeError("a traced value is not known while tracing: use `select` in place of `if`")


class Condition(_UsersValue, Bool):
    @classmethod
    def of(cls, value: Any) -> Self:
        if not isinstance(value, Bool | bool):
            raise TypeError(f"expected a condition, such as `x != 0`, not {type(value).__name__}")
        return cls(Bool.of(value).op)

    def __invert__(self) -> Condition:
        return self ^ True

    def __xor__(self, other: Any) -> Condition:
        return self._binary("xor", other)

    def __ne__(self, other: Any) -> Condition:  # type: ignore[override]
        return Cell.of(self).__ne__(other)

    def __eq__(self, other: Any) -> Condition:  # type: ignore[override]
        return Cell.of(self).__eq__(other)

    __rand__, __ror__, __rxor__ = map(_reflected, (operator.and_, operator.or_, operator.xor))
    __add__ = __radd__ = _on_number(operator.add)
    __mul__ = __rmul__ = _on_number(operator.mul)
    __sub__, __rsub__ = _on_number(operator.sub), _on_number(lambda x, y: y - x)


class Integer(_UsersValue, Int):
    """An unsigned 32-bit integer in a row-wise function. Beside a cell, it counts as its residue."""

    @classmethod
    def of(cls, value: Any) -> Self:
        if isinstance(value, Bool):
            value = select(value, Int.of(1), 0)
        return cls((value if isinstance(value, Int) else Int.of(_constant(value))).op)

    def _operation(self, code: str, other: Any, kind: type[Value]) -> Any:
        if isinstance(other, F) or _is_array(other):
            return NotImplemented
        if code in _EXACT_OPERATIONS and not isinstance(other, Value) and not 0 <= _constant(other) < 2**32:
            raise ValueError(f"traced integers are from 0 to 2^32 - 1, and {other} is not")
        return kind(emit(code, kind.TYPE, self.op, self.of(other).op))

    def _binary(self, code: str, other: Any) -> Any:
        return self._operation(code, other, Integer)

    def _compare(self, code: str, other: Any) -> Any:
        return self._operation(code, other, Condition)

    def __gt__(self, other: Any) -> Any:
        return ~(self <= other)

    def __ge__(self, other: Any) -> Any:
        return ~(self < other)

    # `Int` would take -4 for a power of two.

    def __floordiv__(self, other: Any) -> Any:
        return super().__floordiv__(other) if isinstance(other, int) and other > 0 else self._binary("div", other)

    def __mod__(self, other: Any) -> Any:
        return super().__mod__(other) if isinstance(other, int) and other > 0 else self._binary("rem", other)

    def __neg__(self) -> Any:
        return 0 - self

    def __invert__(self) -> Any:
        return self ^ -1

    __rand__, __ror__, __rxor__ = map(_reflected, (operator.and_, operator.or_, operator.xor))
    __rlshift__, __rrshift__ = map(_reflected, (operator.lshift, operator.rshift))
    __rfloordiv__, __rmod__ = map(_reflected, (operator.floordiv, operator.mod))


class Cell(_UsersValue, F):
    """An element of F in a row-wise function. It takes traced integers and conditions as operands, too."""

    @classmethod
    def of(cls, value: Any) -> Self:
        if isinstance(value, Bool):
            value = select(value, F.of(1), 0)
        elif isinstance(value, Int):
            value = F.from_int(value.min(value - P).min(value - 2 * P))
        elif not isinstance(value, F):
            value = F.of(_constant(value))
        return cls(value.op)

    def _binary(self, code: str, other: Any) -> Self:
        return NotImplemented if _is_array(other) else super()._binary(code, other)

    def to_int(self) -> Integer:
        return Integer.of(super().to_int())

    def inverse(self) -> Cell:
        """0 gives 0."""
        return Cell(emit("inverse", "F", self.op))

    def __truediv__(self, other: Any) -> Cell:
        return self * (pow(other, P - 2, P) if isinstance(other, int) else Cell.of(other).inverse())

    def __rtruediv__(self, other: int) -> Cell:
        return self.inverse() * other

    def __pow__(self, exponent: int) -> Cell:
        if exponent <= 0:
            return self.inverse() ** -exponent if exponent else Cell.of(1)
        result = self
        for bit in f"{(exponent - 1) % (P - 1) + 1:b}"[1:]:
            result = result * result * self if bit == "1" else result * result
        return result

    def __eq__(self, other: Any) -> Condition:  # type: ignore[override]
        return Condition.of(Int(emit("cast", "u32", (self - Cell.of(other)).op)) == 0)

    def __ne__(self, other: Any) -> Condition:  # type: ignore[override]
        return ~self.__eq__(other)

    def _needs_integer(self, _: Any) -> NoReturn:
        raise TypeError("a Cell is in a field, which has no order, bits or remainders: take `.to_int()` first")

    __lt__ = __le__ = __gt__ = __ge__ = __floordiv__ = __mod__ = __lshift__ = __rshift__ = _needs_integer
    __and__ = __or__ = __xor__ = __rand__ = __ror__ = __rxor__ = __rlshift__ = __rrshift__ = _needs_integer


class Step(NamedTuple):
    """An operation of the IR, or `column`, `scalar`, `row` or `inverse`. Its arguments are earlier steps."""

    code: str
    type: Type
    args: tuple[int, ...]
    attr: Any


@dataclass(frozen=True, eq=False, repr=False)
class Recording:
    steps: tuple[Step, ...]
    outputs: tuple[int, ...]
    """The step of each column."""

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(repr((self.steps, self.outputs)).encode()).hexdigest()

    def __repr__(self) -> str:
        return f"Recording({self.digest})"


class Recorder:
    def __init__(self) -> None:
        self._program = Program("recording", Target("none"), 1, 1, 0)

    @contextmanager
    def active(self) -> Iterator[None]:
        token = tracing.set(Builder(self._program))
        try:
            yield
        finally:
            tracing.reset(token)

    def column(self, argument: int, column: int) -> Cell:
        return Cell(emit("column", "F", attr=(argument, column)))

    def scalar(self, argument: int) -> Cell:
        return Cell(emit("scalar", "F", attr=argument))

    def finish(self, outputs: Sequence[Cell]) -> Recording:
        """An input's step comes just before its first use, so that it holds no register until then."""
        steps: list[Step] = []
        numbers: dict[Op, int] = {}

        def number(op: Op) -> int:
            if op not in numbers:
                args = tuple(map(number, op.args))
                numbers[op] = len(steps)
                steps.append(Step(op.code, op.type, args, op.attr))
            return numbers[op]

        for op in self._program.body:
            if op.body is not None or op.code == "var":
                raise TypeError("a row-wise function has no traced branches or loops: use `select`, and Python's `for`")
            if op.args:
                number(op)
        columns = tuple(number(output.op) for output in outputs)
        return Recording(tuple(steps), columns)


def row_number() -> Integer:
    """Inside a row-wise function: the row, counted from 0."""
    return Integer(emit("row", "u32"))


def _inline(function: Callable[..., Value], kind: type[Value]) -> Callable[..., Op]:
    return lambda *args: function(*map(kind, args)).op


def _called(function: Callable[..., Value], kind: type[Value], result: type[Value]) -> Callable[..., Op]:
    on_words = subroutine(lambda *words: cast(Int, function(*(cast(kind, word) for word in words))))
    return lambda *args: cast(result, on_words(*(cast(Int, kind(arg)) for arg in args))).op


_Arithmetic = dict[str, Callable[..., Op]]
_FUNCTIONS: dict[str, tuple[Callable[..., Value], type[Value], type[Value]]] = {
    "add": (operator.add, F, F),
    "sub": (operator.sub, F, F),
    "mul": (operator.mul, F, F),
    "inverse": (F.inverse, F, F),
    "from_int": (F.from_int, Int, F),
    "to_int": (F.to_int, F, Int),
}
"""Each with the kinds of its operands and of its result."""
_INLINE = {name: _inline(function, kind) for name, (function, kind, _) in _FUNCTIONS.items()}
_CALLED = {name: _called(*entry) for name, entry in _FUNCTIONS.items()}


@kernel()
def fill_rows(recording: Recording, /, height: Int, results: Ptr[Int], arguments: Ptr[Wide]) -> None:
    """An argument is the address of canonical columns, or a canonical value. Results are canonical too."""
    field = _CALLED if len(recording.steps) > _MOST_INLINE_CPU_STEPS and not target().is_gpu else _INLINE
    columns_of = defaultdict(list)
    for column, number in enumerate(recording.outputs):
        columns_of[number].append(column)
    for row in mapped(height):
        ops: list[Op] = []
        for number, step in enumerate(recording.steps):
            if (number + 1) % _BLOCK_STEPS == 0:
                split_block()
            ops.append(_replay(step, [ops[arg] for arg in step.args], field, arguments + 1, height, row))
            for column in columns_of.get(number, ()):
                results.advance(column, height)[row] = Int(field["to_int"](ops[-1]))


def _replay(step: Step, args: list[Op], field: _Arithmetic, arguments: Ptr[Wide], height: Int, row: Int) -> Op:
    match step.code:
        case "const":
            return tracing.get().const(step.type, step.attr)
        case "row":
            return row.op
        case "scalar":
            return F.from_int(arguments[step.attr].low).op
        case "column":
            return field["from_int"](Ptr(Int, arguments[step.attr[0]]).advance(step.attr[1], height)[row].op)
        case "add" | "sub" | "mul" | "inverse" if step.type == "F":
            return field[step.code](*args)
        case "div" | "rem":
            # Dividing by 0 would end the process.
            args[1] = select(Int(args[1]) == 0, Int.of(1), Int(args[1])).op
        case "shl" | "shr":
            shifted = Int(emit(step.code, "u32", args[0], (Int(args[1]) & 31).op))
            return select(Int(args[1]) < 32, shifted, 0).op
    return emit(step.code, step.type, *args, attr=step.attr)
