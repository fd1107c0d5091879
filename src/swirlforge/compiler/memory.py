"""Typed pointers, and the arrays and records that kernels reach through them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Generic, Literal, Self, TypeVar, get_args, get_origin, get_type_hints

from swirlforge.compiler.ir import Access, Array, Op
from swirlforge.compiler.values import Bool, Int, V, Value, Wide, emit, tracing

W = TypeVar("W", bound=Value)


def words_of(kind: type[Value]) -> int:
    return 2 if kind is Wide else kind.PARTS


@dataclass(frozen=True, eq=False)
class Ptr(Generic[V]):
    """The address of an element. Adding an integer moves it by that many elements.

    What is added at run time must not be negative if it is uniform, and must fit a signed word if it varies.
    """

    kind: type[V]
    base: Wide
    """In bytes, and uniform."""
    index: Int | None = None
    """In elements: the part that differs between lanes."""
    offset: int = 0
    """In words."""
    array: Array | None = None

    def __add__(self, step: Int | int) -> Ptr[V]:
        if isinstance(step, int) or step.op.code == "const":
            return replace(self, offset=self.offset + words_of(self.kind) * _literal(step))
        if step.is_uniform:
            return self.advance(step, 1)
        return replace(self, index=step if self.index is None else self.index + step)

    def advance(self, count: Int | int, stride: Int | int) -> Ptr[V]:
        """Move by count·stride elements, both uniform. The product may pass 2^32; a stride is below 2^32 bytes."""
        if isinstance(count, int) and isinstance(stride, int):
            return self + count * stride
        return replace(self, base=self.base + Int.of(count).widening_mul(stride * (4 * words_of(self.kind))))

    def of_thread(self, index: Wide) -> Ptr[V]:
        """Move by a 64-bit number of elements that differs between lanes. Only a GPU can."""
        return replace(self, base=self.base + index * (4 * words_of(self.kind)), index=Int.of(0))

    def view(self, kind: type[W]) -> Ptr[W]:
        index = None if self.index is None else self.index * (words_of(self.kind) // words_of(kind))
        return Ptr(kind, self.base, index, self.offset, self.array)

    def prefetch(self) -> None:
        """Have a CPU fetch the cache line of this address, less its index. It need not exist."""
        if not tracing.get().program.target.is_gpu:
            emit("prefetch", "void", self.base.op, attr=self.offset)

    def __getitem__(self, index: Int | int) -> V:
        return (self + index).load(1)[0]

    def __setitem__(self, index: Int | int, value: V) -> None:
        (self + index).store([value])

    def load(self, count: int, where: Bool | None = None) -> list[V]:
        """`count` consecutive elements, a power of two, aligned to their size or 16 bytes. Zeros unless `where`."""
        size = words_of(self.kind)
        run = emit("load", "void", *self._address(where), attr=self._access(count * size))
        if issubclass(self.kind, Wide):
            halves = [emit("word", "u32", run, attr=i) for i in range(2 * count)]
            return [self.kind(emit("pack", "u64", *halves[2 * i : 2 * i + 2])) for i in range(count)]
        words = [emit("word", self.kind.TYPE, run, attr=i) for i in range(count * size)]
        return [self.kind(*words[i * size : (i + 1) * size]) for i in range(count)]

    def store(self, values: Sequence[V], where: Bool | None = None) -> None:
        """Consecutive elements, aligned as for `load`."""
        words = [op for v in values for op in ((v.low.op, v.high.op) if isinstance(v, Wide) else v.ops)]
        private = self.array is not None and self.array.space == "private"
        if self.index is None and not private and any(op.stride != 0 for op in words):
            raise TypeError("lanes would store different values at one address")
        emit("store", "void", *self._address(where), *words, attr=self._access(len(words)))

    def atomic(self, operation: Literal["add", "min", "exchange"], value: V) -> V:
        """Gives the old value. If address and value are uniform, a warp does it once, and all of it must be active."""
        if self.array is not None:
            raise TypeError("atomics work on device memory only")
        address = self.base + 4 * self.offset
        if self.index is not None:
            address += Wide(emit("smulwide", "u64", self.index.op, Int.of(4 * words_of(self.kind)).op))
        return self.kind(emit("atomic", value.TYPE, address.op, value.op, attr=operation))

    def _address(self, where: Bool | None) -> tuple[Op, Op, Op]:
        index = Int.of(0 if self.index is None else self.index)
        return self.base.op, index.op, Bool.of(1 if where is None else where).op

    def _access(self, words: int) -> Access:
        return Access(self.array, words_of(self.kind), self.offset, words)


def _literal(value: Int | int) -> int:
    return value if isinstance(value, int) else int(value.op.attr)


def _declare(kind: type[V], array: Array) -> Ptr[V]:
    arrays = tracing.get().program.arrays
    array = array._replace(name=f"{array.name}{len(arrays)}")
    arrays.append(array)
    return Ptr(kind, Wide.of(0), array=array)


def shared_array(kind: type[V], length: int) -> Ptr[V]:
    """Uninitialised memory for the lanes of one block."""
    return _declare(kind, Array("shared", "shared", length * words_of(kind)))


def private_array(kind: type[V], length: int) -> Ptr[V]:
    """Uninitialised memory of which each lane has its own copy. Indices must be uniform."""
    return _declare(kind, Array("private", "private", length * words_of(kind)))


def constant_array(kind: type[V], words: Sequence[int]) -> Ptr[V]:
    return _declare(kind, Array("constant", "constant", len(words), tuple(words)))


def from_slot(annotation: Any, slot: Wide) -> Any:
    """The `Int`, `Wide` or `Ptr[...]` that a 64-bit slot of a launch or of a record holds."""
    if get_origin(annotation) is Ptr:
        return Ptr(get_args(annotation)[0], slot)
    return slot.low if annotation is Int else slot


class Record:
    """A row of a table that the host writes and kernels read. Each annotated field takes one 64-bit slot."""

    @classmethod
    @cache
    def fields(cls) -> dict[str, Any]:
        return get_type_hints(cls)

    @classmethod
    def row(cls, **values: int) -> list[int]:
        """On the host: the slots of one row."""
        return [values[name] for name in cls.fields()]

    @classmethod
    def read(cls, table: Ptr[Wide], index: Int | int) -> Self:
        """In a kernel: one row. Fields that go unused are never loaded. Only a uniform row has pointers."""
        record, slots = cls(), table + index * len(cls.fields())
        for position, (name, annotation) in enumerate(cls.fields().items()):
            setattr(record, name, from_slot(annotation, slots[position]))
        return record
