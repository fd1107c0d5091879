"""Writing LLVM's text: typed operands, instructions and vector idioms."""

from collections.abc import Iterable, Sequence

_SUFFIXES = {"i1": "i1", "i32": "i32", "i64": "i64", "double": "f64"}


class Typed(str):
    """An operand as LLVM writes it in a list: `<type> <name>`."""

    element: str
    length: int
    """0 for a scalar."""
    name: str

    @property
    def type(self) -> str:
        return vector_type(self.element, self.length)


def vector_type(element: str, length: int) -> str:
    return f"<{length} x {element}>" if length else element


def typed(element: str, length: int, name: object) -> Typed:
    value = Typed(f"{vector_type(element, length)} {name}")
    value.element, value.length, value.name = element, length, str(name)
    return value


def literal(element: str, values: Iterable[int]) -> Typed:
    items = [f"{element} {value}" for value in values]
    return typed(element, len(items), f"<{', '.join(items)}>")


class Text:
    """A function's instructions, and the vector idioms that they are made of."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.allocas: list[str] = []
        self.declarations: set[str] = set()
        self._count = 0

    def fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def assign(self, element: str, length: int, instruction: str) -> Typed:
        name = self.fresh("%v")
        self.lines.append(f"{name} = {instruction}")
        return typed(element, length, name)

    def binary(self, instruction: str, a: Typed, b: Typed | int) -> Typed:
        other = b.name if isinstance(b, Typed) else f"splat ({a.element} {b})" if a.length else b
        return self.assign("i1" if "icmp" in instruction else a.element, a.length, f"{instruction} {a}, {other}")

    def convert(self, instruction: str, value: Typed, element: str, length: int | None = None) -> Typed:
        length = value.length if length is None else length
        return self.assign(element, length, f"{instruction} {value} to {vector_type(element, length)}")

    def intrinsic(self, name: str, result: tuple[str, int] | None, *args: Typed, overload: Typed) -> Typed:
        suffix = f"v{overload.length}" * (overload.length > 0) + _SUFFIXES[overload.element]
        function = f"{vector_type(*result) if result else 'void'} @llvm.{name.format(suffix)}"
        self.declarations.add(f"declare {function}({', '.join(arg.type for arg in args)})")
        call = f"call {function}({', '.join(args)})"
        if result is None:
            self.lines.append(call)
            return overload
        return self.assign(*result, call)

    def select(self, condition: Typed, a: Typed, b: Typed) -> Typed:
        return self.assign(a.element, a.length, f"select {condition}, {a}, {b}")

    def any(self, mask: Typed) -> Typed:
        return self.intrinsic("vector.reduce.or.{}", ("i1", 0), mask, overload=mask)

    def prefetch(self, pointer: Typed, *, to_write: bool) -> None:
        """It never faults, whatever the address."""
        self.declarations.add("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
        self.lines.append(f"call void @llvm.prefetch.p0({pointer}, i32 {int(to_write)}, i32 3, i32 1)")

    def shuffle(self, a: Typed, b: Typed, pattern: Sequence[int]) -> Typed:
        return self.assign(a.element, len(pattern), f"shufflevector {a}, {b}, {literal('i32', pattern)}")

    def splat(self, value: Typed, length: int) -> Typed:
        if not value.name.startswith("%"):
            return typed(value.element, length, f"splat ({value})")
        one = self.assign(value.element, 1, f"insertelement <1 x {value.element}> poison, {value}, i32 0")
        return self.shuffle(one, one, [0] * length)

    def offset(self, pointer: Typed, element: str, index: Typed | int) -> Typed:
        index = typed("i64", 0, index) if isinstance(index, int) else index
        return self.assign("ptr", max(pointer.length, index.length), f"getelementptr {element}, {pointer}, {index}")

    def deinterleave(self, vectors: list[Typed]) -> list[Typed]:
        """Vectors that hold records one after another become one vector for each word of a record."""
        size = vectors[0].length
        for _ in range(len(vectors).bit_length() - 1):
            pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
            vectors = [self.shuffle(a, b, range(parity, 2 * size, 2)) for parity in (0, 1) for a, b in pairs]
        return vectors

    def interleave(self, vectors: list[Typed]) -> list[Typed]:
        size, half = vectors[0].length, len(vectors) // 2
        zipped = [i // 2 + i % 2 * size for i in range(2 * size)]
        for _ in range(len(vectors).bit_length() - 1):
            pairs = list(zip(vectors[:half], vectors[half:], strict=True))
            vectors = [self.shuffle(a, b, part) for a, b in pairs for part in (zipped[:size], zipped[size:])]
        return vectors
