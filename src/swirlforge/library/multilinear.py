"""Multilinear interpolation, and the small functions that go with it."""

import operator
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from swirlforge.arrays.machines import DeviceChoice, Machine, machine_for
from swirlforge.arrays.results import FieldArray
from swirlforge.arrays.views import WORD, Array, View
from swirlforge.errors import InvalidJobError
from swirlforge.kernels.field import HALF, E
from swirlforge.kernels.rowwise import Cell
from swirlforge.kernels.stages import Pass, mle_pass, plan_passes
from swirlforge.library.elementwise import elementwise
from swirlforge.library.rows import RowFunction
from swirlforge.library.sizes import exact_log, rows_of
from swirlforge.protocol.field import P

_MOST_INDEX_BITS = 30


def mle_interpolate(
    values: Array,
    *,
    stages: range | None = None,
    height: int | None = None,
    stride: int = 1,
    in_place: bool = False,
    device: DeviceChoice = None,
) -> Any:
    """From each column's values on the hypercube to its coefficients: stage i is `v -= u`, for rows 2^i apart.

    Only `height` rows take part, by default all, and they lie `stride` apart. The others stay as they are. Further axes
    are columns, so an element of E is a last axis of 4. With `in_place` it overwrites `values`, and returns them.
    """
    return _transform(values, True, stages, height, stride, in_place, device)


def mle_evaluate(
    coefficients: Array,
    *,
    stages: range | None = None,
    height: int | None = None,
    stride: int = 1,
    in_place: bool = False,
    device: DeviceChoice = None,
) -> Any:
    """The inverse of `mle_interpolate`: stage i is `v += u`."""
    return _transform(coefficients, False, stages, height, stride, in_place, device)


def _transform(
    values: Array,
    subtracts: bool,
    stages: range | None,
    height: int | None,
    stride: int,
    in_place: bool,
    device: DeviceChoice,
) -> Any:
    machine = machine_for(device, [values])
    view, gap = rows_of(machine, values, "the array"), exact_log(stride, "the stride")
    variables = exact_log(max(view.shape[0] >> gap, 1) if height is None else height, "the height")
    if (span := 1 << variables + gap) > view.shape[0] or (height is None and span != view.shape[0]):
        raise InvalidJobError(f"the array has {view.shape[0]} rows, and the height and the stride need {span}")
    stages = range(variables) if stages is None else stages
    if not isinstance(stages, range) or (stages and (stages.step != 1 or stages.start < 0 or stages.stop > variables)):
        raise InvalidJobError(f"the stages must be a range within range({variables}), not {stages!r}")

    def run(source: View, result: View, checks: bool) -> bool:
        """Whether every word that it read was below p."""
        flag = machine.device.zeros(1)
        for reading, writing in zip(source.matrices(), result.matrices(), strict=True):
            inner = (reading.strides[0] - 1).bit_length()
            shift, columns = inner + gap, reading.shape[1] >> inner
            bits = range(stages.start + shift, stages.stop + shift)
            for work in _passes(variables + shift, bits, subtracts, stride - 1 << inner, checks):
                log_tiles = variables + shift - work.bits
                places = [(item.address, 4 * item.strides[1] % 2**64) for item in (writing, reading)]
                machine.device.kernel(mle_pass, work)(columns << log_tiles, *places[0], *places[1], log_tiles, flag)
                reading = writing
        return not (checks and machine.device.download(flag, 1)[0])

    with machine.device.turn():
        if in_place:
            if not (view.is_writable and _suits(machine, view, interleaved=True)):
                raise InvalidJobError(
                    f"in place, the array must be writable, on {machine.device.name} and of 32-bit integers, and "
                    "either column-major or row-major with a width that is a power of two"
                )
            if view.size and not run(view, view, checks=True):
                raise InvalidJobError(f"a value was negative or not below p = {P}, so the array now holds no result")
            return values
        if stages and view.size and span == view.shape[0] and len(view.shape) <= 2 and _suits(machine, view):
            result = FieldArray.of_columns(machine, machine.device.empty(view.size), view.shape)
            if run(view, result.view, checks=True):
                return result
        # The copy takes negative values to their residues, and names any that is too large.
        result = FieldArray.of_columns(machine, machine.copy_in(view, "the array"), view.shape)
        if view.size:
            run(result.view, result.view, checks=False)
        return result


def _suits(machine: Machine, view: View, *, interleaved: bool = False) -> bool:
    """Whether passes can work on the memory as it is. Interleaved columns are just more low bits of the index."""

    def suits(matrix: View) -> bool:
        (height, width), (down, across) = matrix.shape, matrix.strides
        is_interleaved = interleaved and across == 1 and down == width and width.bit_count() == 1
        return (down == 1 and (width == 1 or abs(across) >= height)) or is_interleaved

    is_plain = view.dtype.itemsize == WORD.itemsize
    return is_plain and machine.transfer.can_read(view) and all(map(suits, view.matrices()))


@lru_cache(256)
def _passes(log_length: int, stages: range, subtracts: bool, skipped: int, checks: bool) -> list[Pass]:
    if log_length > _MOST_INDEX_BITS:
        raise InvalidJobError(f"a column has at most 2^{_MOST_INDEX_BITS} words")
    return list(plan_passes(log_length, stages, subtracts, skipped, checks))


def square_repeatedly(x: Array, times: int, *, extension: bool = False, device: DeviceChoice = None) -> FieldArray:
    """x^(2^times). With `extension`, x has shape (rows, 4) and holds elements of E."""
    if operator.index(times) < 0:
        raise InvalidJobError(f"a value cannot be squared {times} times")
    return _apply(_squarings, times, x, extension, device)


def mean_of_powers(x: Array, count: int, *, extension: bool = False, device: DeviceChoice = None) -> FieldArray:
    """The mean of 1, x, ..., x^(count - 1), for a count that is a power of two."""
    return _apply(_mean, exact_log(count, "the count"), x, extension, device)


def reverse_bits(index: Array, bits: int, *, device: DeviceChoice = None) -> FieldArray:
    """The low `bits` bits in the opposite order. No bits give 0."""
    return elementwise(_reversal(_index_bits(bits)), index, device=device)


def with_top_bits(index: Array, bits: int, flags: Sequence[Array], *, device: DeviceChoice = None) -> FieldArray:
    """An index of `bits` bits, whose highest is the first flag, whose next is the second, and so on."""
    if len(flags) > _index_bits(bits):
        raise InvalidJobError(f"there are {len(flags)} flags for {bits} bits")
    return elementwise(_top_bits(bits), index, *flags, device=device)


def _index_bits(bits: int) -> int:
    if not 0 <= operator.index(bits) <= _MOST_INDEX_BITS:
        raise InvalidJobError(f"an index has from 0 to {_MOST_INDEX_BITS} bits, not {bits}")
    return bits


def _squarings(x: Any, times: int) -> Any:
    for _ in range(times):
        x = x * x
    return x


def _mean(x: Any, log_count: int) -> Any:
    product = x.of(1)
    for _ in range(log_count):
        product, x = product * ((x + 1) * HALF), x * x
    return product


def _apply(formula: Callable[[Any, int], Any], n: int, x: Array, extension: bool, device: DeviceChoice) -> FieldArray:
    if not extension:
        return elementwise(_in_field(formula, n, False), x, device=device)
    if len(shape := tuple(np.shape(x))) != 2 or shape[1] != E.PARTS:
        raise InvalidJobError(f"elements of E have shape (rows, 4), not {shape}")
    result: FieldArray = _in_field(formula, n, True)(x, device=device)
    return result


@lru_cache(64)
def _in_field(formula: Callable[[Any, int], Any], n: int, extension: bool) -> RowFunction:
    return RowFunction(lambda x: formula(E.from_coefficients(x), n).coefficients if extension else formula(x, n))


@cache
def _reversal(bits: int) -> RowFunction:
    return RowFunction(lambda index: index.to_int().reversed(bits))


@cache
def _top_bits(bits: int) -> RowFunction:
    def combine(index: Cell, *flags: Cell) -> Any:
        result = index.to_int() % (1 << bits - len(flags))
        for position, flag in enumerate(flags, 1):
            result |= flag.to_int().min(1) << bits - position
        return result

    return RowFunction(combine)
