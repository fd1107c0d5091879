"""Compiles a formula in E, and applies it to arrays of canonical values: one lane for each result."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from math import prod
from struct import Struct
from typing import Any, NamedTuple, get_type_hints

import numpy as np
from numpy.typing import NDArray

from swirlforge.compiler.control import lane, lanes, loop, warp_min, when, worker
from swirlforge.compiler.kernel import kernel
from swirlforge.compiler.memory import Ptr
from swirlforge.compiler.values import Bool, Int, Wide, select
from swirlforge.kernels.field import E, F
from swirlforge.kernels.host_launch import host_function
from swirlforge.protocol.field import ExtArray

Ints = int | NDArray[np.int64]

_ALL_ONES = 2**32 - 1


class Cut(NamedTuple):
    """On the host: `values[start:stop]` of a list of E, where each result may have its own bounds."""

    values: ExtArray
    start: Ints
    stop: Ints


def load_canonical(words: Ptr[Int], where: Bool | None = None) -> E:
    return E.from_coefficients(map(F.from_int, words.load(4, where)))


def store_canonical(words: Ptr[Int], value: E, where: Bool | None = None) -> None:
    words.store([coefficient.to_int() for coefficient in value.coefficients], where)


@dataclass(frozen=True)
class Row:
    """Inside a formula: a `Cut`. All lanes share the list, and each has its own bounds."""

    words: Ptr[Int]
    length: Int
    start: Int
    stop: Int

    def __getitem__(self, place: Int | int) -> E:
        """Places count from the start of the whole list. Past its end, no memory is read and the element is 0."""
        return load_canonical(self.words + place * 4, self.length > place)

    def places(self, *, backwards: bool = False) -> Iterator[Int]:
        """A loop over this lane's places. The lanes sweep the list together, each sitting out what is not its own."""
        first, end = warp_min(self.start), (warp_min(self.stop ^ _ALL_ONES) ^ _ALL_ONES).min(self.length)
        for step in loop(first, end):
            place = first + end - 1 - step if backwards else step
            with when((self.start <= place) & (place < self.stop)):
                yield place

    def pairs(self, other: "Row", *, backwards: bool = False) -> Iterator[tuple[E, E]]:
        for place in self.places(backwards=backwards):
            yield self[place], other[place - self.start + other.start]


FORMULAS: dict[str, Callable[..., E]] = {}


@cache
def _kinds(name: str) -> list[Any]:
    return [kind for parameter, kind in get_type_hints(FORMULAS[name]).items() if parameter != "return"]


def _array_count(name: str) -> int:
    return sum(3 if kind is Row else 1 for kind in _kinds(name))


@kernel()
def apply_formula(name: str, /, count: Int, results: Ptr[Int], packet: Ptr[Int]) -> None:
    """The packet has the size in bytes of each array, and then the arrays. A `Row` takes three."""
    index = worker() * lanes() + lane()
    exists = index < count

    def arrays() -> Iterator[tuple[Ptr[Int], Int]]:
        words = packet + _array_count(name)
        for number in range(_array_count(name)):
            size = packet[number] // 4
            yield words, size
            words += size

    rest = arrays()

    def own(width: int) -> list[Int]:
        """This lane's item of the next array, or the only one."""
        words, size = next(rest)
        pairs = zip(words.load(width), (words + index * width).load(width, exists & (size != width)), strict=True)
        return [select(size == width, shared, item) for shared, item in pairs]

    def argument(kind: Any) -> Row | E | Int | Wide:
        if kind is Row:
            words, size = next(rest)
            return Row(words, size // 4, select(exists, own(2)[0], _ALL_ONES), own(2)[0])
        if kind is E:
            return E.from_coefficients(map(F.from_int, own(4)))
        return Wide.pack(*own(2)) if kind is Wide else own(2)[0]

    store_canonical(results + index * 4, FORMULAS[name](*map(argument, _kinds(name))), exists)


def formula(body: Callable[..., E]) -> Callable[..., ExtArray]:
    """The body's annotations say what the host passes: a `Cut` for a `Row`, elements for an `E`, else integers.

    Elements, integers and bounds are each either one for all results, or an array with one for each. The body must lie
    in this package, whose source is part of the cache's keys.
    """
    name = f"{body.__module__}.{body.__name__}"
    FORMULAS[name] = body
    kinds, header = _kinds(name), Struct(f"={_array_count(name)}I")

    def apply(*arguments: Any) -> ExtArray:
        arrays, dimensions = [], {()}
        for kind, argument in zip(kinds, arguments, strict=True):
            if kind is Row:
                values, *integers = argument
                arrays.append(_element_bytes(values))
            elif kind is E:
                integers = []
                arrays.append(_element_bytes(argument))
                dimensions.add(argument.shape[:-1])
            else:
                integers = [argument]
            for integer in integers:
                array = np.asarray(integer, np.int64)
                arrays.append(array.tobytes())
                dimensions.add(array.shape)
        if len(dimensions) > 2:
            raise ValueError(f"the arguments of {body.__name__} differ in their dimensions: {sorted(dimensions)}")
        shape = max(dimensions)
        results, count = np.empty((*shape, 4), np.uint32), prod(shape)
        packet = bytearray().join([header.pack(*map(len, arrays)), *arrays])
        host_function(apply_formula, name)(count, count, results, packet)
        return results

    return apply


def _element_bytes(values: ExtArray) -> bytes:
    if values.dtype != np.uint32 or values.shape[-1] != 4:
        raise ValueError(f"elements of E cannot be {values.dtype} of dimensions {values.shape}")
    return values.tobytes()
