"""The IR: a tree of operations that many lanes run in lockstep.

A *worker* is a group of lanes: a warp or a block of a GPU, or the vector lanes of a CPU thread. Memory is 32-bit words.

| code | arguments (attr) | meaning |
|---|---|---|
| const, param | (value), (index) | a literal; a 64-bit argument of the launch |
| lane, worker, workers | | this lane's number in its worker; the worker's number; their count |
| thread | | in a plain entry: this thread's 64-bit number in the grid |
| add sub mul div rem min and or xor shl shr | a, b | unsigned and wrapping; add, sub and mul also on f64 and F |
| lt le eq ne | a, b | unsigned comparisons, of u32 or u64 |
| select | condition, a, b | |
| fma | a, b, c | a·b + c in f64, rounded once |
| mulwide, smulwide | a, b | the 64-bit product of unsigned, of signed words |
| lo, hi, pack | a; a; low, high | between u64 and its two words |
| trim | a, m | a u64 whose high word h becomes min(h, h - m) |
| reverse | a | the 32 bits in the opposite order |
| cast | a | the same bits as another type: u32 and F, or u64 and f64 |
| reduce | a | the F whose Montgomery form is a/2^32, for a u64 below p·2^32 |
| shuffle | a (pattern) | lane i of each 16 takes the value of lane pattern[i] |
| warp_sum, warp_min | a | over a warp, all of whose lanes must be active |
| load | base, index, mask (Access) | consecutive words for each lane, zeros where the mask is false |
| word | load (i) | one of those words |
| store | base, index, mask, words... (Access) | |
| atomic | address, value (add, min, exchange) | gives the old value; once for a warp if both are uniform |
| var, get, set | ; var; var, value | a mutable value |
| if, loop, exit_unless | condition; ; condition | `body` runs in the lanes that meet the condition |
| call | arguments... (Program) | the value of a subroutine, which touches no memory |
| call_host | address, argument | on a CPU: the word that a C function of one 64-bit argument gives |
| argument, return | (index); value | inside a subroutine |
| barrier, warp_barrier, fence | | order memory within a worker, within a warp, across the device |
| prefetch | base (words) | on a CPU: a hint that this address will be read, which may be any |
| split | | on a CPU: ends a basic block of the emitted code |

Field operations (type F) stay whole until `reductions.lower_field` turns them into integer ones.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from swirlforge.compiler.target import Target

Type = Literal["bool", "u32", "u64", "f64", "F", "void"]

MODULUS = 15 * 2**27 + 1
MASKS: dict[Type, int] = {"bool": 1, "u32": 2**32 - 1, "u64": 2**64 - 1}


class Op:
    __slots__ = ("align", "args", "attr", "body", "code", "stride", "type")

    def __init__(self, code: str, type: Type, args: tuple[Op, ...] = (), attr: Any = None) -> None:
        self.code, self.type, self.args, self.attr = code, type, args, attr
        self.body: list[Op] | None = None
        self.stride: int | None = 0
        """Lane i holds lane 0's value plus i·stride. 0 is *uniform*, and None is anything."""
        self.align = 0
        """How many low bits of lane 0's value are known to be zero."""


class Array(NamedTuple):
    """Memory that a kernel declares: `shared` by a worker, `private` to each lane, or a `constant` table."""

    name: str
    space: Literal["shared", "private", "constant"]
    words: int
    values: tuple[int, ...] = ()


class Access(NamedTuple):
    """A lane touches `count` words from byte address base + 4·(scale·index + offset), with a signed index.

    The base is uniform. In a declared array it counts from the array's start. A run of 2 or 4k words is aligned to
    min(count, 4) words.
    """

    array: Array | None
    scale: int
    offset: int
    count: int  # type: ignore[assignment]


@dataclass(eq=False)
class Program:
    name: str
    target: Target
    lanes: int
    """Of one worker."""
    workers_per_block: int
    """On a GPU, independent warps are launched several to a block."""
    parameters: int
    blocks_per_core: int = 0
    """If not 0, registers are limited so that a GPU multiprocessor holds this many blocks."""
    plain_names: tuple[str, ...] | None = None
    """The parameters of a plain entry, which any host launches with any grid."""
    subroutines: dict[object, Program] = field(default_factory=dict, repr=False)
    arrays: list[Array] = field(default_factory=list)
    body: list[Op] = field(default_factory=list)

    def __str__(self) -> str:
        return self.name


EFFECTS = frozenset(
    {
        "store",
        "atomic",
        "set",
        "exit_unless",
        "return",
        "barrier",
        "warp_barrier",
        "fence",
        "call_host",
        "split",
        "prefetch",
    }
)
"""Operations that stay even if nothing uses their result."""

_UNSHARED = EFFECTS | {"load", "var", "get", "if", "loop"}
_COMMUTATIVE = frozenset({"add", "mul", "min", "and", "or", "xor", "eq", "ne", "mulwide", "smulwide"})
_RIGHT_IDENTITY = {"add": 0, "sub": 0, "mul": 1, "div": 1, "or": 0, "xor": 0, "shl": 0, "shr": 0}

FOLDS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "mulwide": operator.mul,
    "div": operator.floordiv,
    "rem": operator.mod,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "lt": operator.lt,
    "le": operator.le,
    "eq": operator.eq,
    "ne": operator.ne,
    "min": min,
    "lo": lambda a: a,
    "hi": lambda a: a >> 32,
    "pack": lambda low, high: low | high << 32,
}


class Builder:
    """Appends operations to a program. It folds constants and shares common subexpressions as it goes."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._block = program.body
        self._constants: dict[tuple[Type, float], Op] = {}
        self._known: dict[Hashable, Op] = {}

    def const(self, type: Type, value: float) -> Op:
        if type != "f64":
            value = int(value) % MODULUS if type == "F" else int(value) & MASKS[type]
        op = self._constants.get((type, value))
        if op is None:
            op = self._constants[type, value] = Op("const", type, attr=value)
            op.align = _trailing_zeros(int(value))
        return op

    def emit(self, code: str, type: Type, *args: Op, attr: Any = None) -> Op:
        if code in _UNSHARED:
            return self._append(Op(code, type, args, attr))
        if code in _COMMUTATIVE and args[0].code == "const":
            args = args[::-1]
        if args and (simpler := self._simplify(code, type, args)):
            return simpler
        key = (code, type, args, attr)
        op = self._known.get(key)
        if op is None and code in _COMMUTATIVE:
            op = self._known.get((code, type, args[::-1], attr))
        if op is None:
            op = self._known[key] = self._append(Op(code, type, args, attr))
        return op

    @contextmanager
    def nested(self, code: str, *args: Op) -> Iterator[None]:
        """Operations emitted inside go to the body of a new `if` or `loop`, and are not shared past its end."""
        op = self.emit(code, "void", *args)
        outer, known = self._block, len(self._known)
        self._block = op.body = []
        yield
        self._block = outer
        while len(self._known) > known:
            self._known.popitem()

    def _append(self, op: Op) -> Op:
        op.stride, op.align = _lane_pattern(op, self.program.lanes)
        self._block.append(op)
        return op

    def _simplify(self, code: str, type: Type, args: tuple[Op, ...]) -> Op | None:
        first, last = args[0], args[-1]
        if code == "select":
            if first.code == "const":
                return args[1] if first.attr else last
            return last if args[1] is last else None
        if code in ("lo", "hi") and first.code == "pack":
            return first.args[code == "hi"]
        if last.code != "const":
            return None
        if first.code == "const" and code in FOLDS:
            return self.const(type, FOLDS[code](*(arg.attr for arg in args)))
        if _RIGHT_IDENTITY.get(code) == last.attr or (code == "and" and last.attr == MASKS[type]):
            return first
        if last.attr == 0 and code in ("mul", "mulwide", "and"):
            return self.const(type, 0)
        if code == "lt" and first.code == "lane" and last.attr >= self.program.lanes:
            return self.const("bool", 1)
        return None


def _trailing_zeros(value: int) -> int:
    return (value & -value).bit_length() - 1 if value else 32


def _lane_pattern(op: Op, lanes: int) -> tuple[int | None, int]:
    """The stride and alignment of a new operation. They let a CPU use plain vector loads in place of gathers."""
    code, args = op.code, op.args
    if code == "lane":
        return 1, 32
    if code in ("thread", "call", "argument"):
        return None, 0
    if code == "var":
        return (None if op.attr else 0), 0
    if code in ("warp_sum", "warp_min") or (code == "shuffle" and op.attr == op.attr[:1] * lanes):
        return 0, 0
    for arg in args:
        if arg.stride is None:
            return None, 0
    if op.type == "u32" and len(args) == 2:
        a, b = args
        assert a.stride is not None and b.stride is not None
        if code in ("add", "sub"):
            return FOLDS[code](a.stride, b.stride), min(a.align, b.align)
        if b.code == "const":
            if code in ("mul", "shl"):
                factor = b.attr if code == "mul" else 1 << b.attr
                return a.stride * factor, min(a.align + _trailing_zeros(factor), 32)
            # If the lanes differ only below a cut, the bits above it are uniform and those below keep the stride.
            span = (a.stride * (lanes - 1)).bit_length()
            if a.stride >= 0 and span <= a.align:
                if code == "shr" and span <= b.attr:
                    return 0, 0
                if code == "and" and span <= _trailing_zeros(b.attr + 1):
                    return a.stride, a.align
    if code == "load" and op.attr.array and op.attr.array.space == "private":
        return None, 0
    return (0 if all(arg.stride == 0 for arg in args) else None), 0


def walk(block: list[Op]) -> Iterator[Op]:
    """Every operation of a block and of the blocks inside it, in program order."""
    for op in block:
        yield op
        if op.body:
            yield from walk(op.body)


def listing(program: Program) -> str:
    """The program as text, for people."""
    numbers = {op: number for number, op in enumerate(walk(program.body))}

    def lines(block: list[Op], indent: str) -> Iterator[str]:
        for op in block:
            args = ", ".join(str(arg.attr) if arg.code == "const" else f"%{numbers[arg]}" for arg in op.args)
            result = "" if op.type == "void" else f"%{numbers[op]}: {op.type} = "
            yield f"{indent}{result}{op.code} {args}" + ("" if op.attr is None else f" [{op.attr}]")
            yield from lines(op.body or [], indent + "  ")

    head = f"kernel {program.name}, {program.lanes} lanes"
    return "\n".join([head, *lines(program.body, "  "), *map(listing, program.subroutines.values())])
