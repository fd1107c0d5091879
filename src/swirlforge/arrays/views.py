"""One description for the memory of any library's array. Nothing here reads an element."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from math import prod
from types import SimpleNamespace
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from swirlforge.arrays import dlpack
from swirlforge.arrays.dlpack import HOST, Place
from swirlforge.errors import InvalidJobError
from swirlforge.protocol.field import P

Array: TypeAlias = Any
"""Integers or booleans: a NumPy array, nested lists, or anything with `__dlpack__`."""

WORD = np.dtype(np.uint32)
_TYPES = {dtype.name: dtype for dtype in map(np.dtype, ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"])}


@dataclass(frozen=True)
class MontgomeryMatrix:
    """32-bit words x·2^32 mod p, without gaps, in memory that the caller keeps alive and unchanged.

    With `on_device` they are in the memory of the prover's device, and the work that fills them is finished.
    Column-major ones there, at a multiple of 16 bytes, are used in place, and are trusted to be below p.
    """

    address: int
    height: int
    width: int
    row_major: bool
    on_device: bool

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    def __len__(self) -> int:
        return self.height


class Consumer(Protocol):
    """A device, as far as DLPack needs to know it."""

    dlpack_device: Place
    dlpack_stream: int | None

    def activated(self) -> AbstractContextManager[None]: ...


class View(NamedTuple):
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements."""
    dtype: np.dtype[Any]
    place: Place | None
    """None is the consumer's own memory, whatever that is."""
    owner: object
    is_montgomery: bool = False
    is_writable: bool = True

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def is_column_major(self) -> bool:
        """Whether a matrix's columns follow each other without gaps."""
        (height, width), (down, across) = self.shape, self.strides
        return (height == 1 or down == 1) and (width == 1 or across == height)

    def matrices(self) -> Iterator[View]:
        """Matrices that, side by side, have a row for each index of the first axis, and the other axes in C order."""
        axes = [(size, stride) for size, stride in zip(self.shape[1:], self.strides[1:], strict=True) if size != 1]
        width, across = axes.pop() if axes else (1, 0)
        while axes and axes[-1][1] == width * across:
            width *= axes.pop()[0]
        for index in np.ndindex(*(size for size, _ in axes)) if axes else [()]:
            start = sum(i * stride for i, (_, stride) in zip(index, axes, strict=True)) * self.dtype.itemsize
            yield self._replace(
                address=self.address + start, shape=(self.shape[0], width), strides=(self.strides[0], across)
            )

    def as_numpy(self) -> NDArray[Any]:
        """An array over the same addresses, which keeps the owner alive. Only the host's memory may be read by it."""
        if not self.size:
            return np.empty(self.shape, self.dtype)
        interface = {
            "version": 3,
            "data": (self.address, False),
            "typestr": self.dtype.str,
            "shape": self.shape,
            "strides": tuple(stride * self.dtype.itemsize for stride in self.strides),
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface, owner=self.owner))


def view_of(array: Array, what: str, consumer: Consumer | None = None) -> View:
    """Raises InvalidJobError, which starts with `what`, unless it holds integers or booleans.

    An array on the consumer's GPU stays there. One on any other is copied to the host by its own library.
    """
    if isinstance(array, View):
        return array
    if isinstance(array, MontgomeryMatrix):
        if array.address % WORD.itemsize or (array.address <= 0 and array.height * array.width):
            raise InvalidJobError(f"{what}: {array.address:#x} is not the address of a 32-bit word")
        strides = (array.width, 1) if array.row_major else (1, array.height)
        return View(array.address, array.shape, strides, WORD, None if array.on_device else HOST, array, True, False)
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack__"):
        return _host_view(array, what)
    try:
        place = dlpack.place_of(array)
        if place != HOST and consumer and place != consumer.dlpack_device:
            return _host_view(np.from_dlpack(array, device="cpu"), what)._replace(is_writable=False)
        # PyTorch shares only the tensors of the thread's current device.
        with consumer.activated() if consumer else nullcontext():
            tensor = dlpack.borrow(array, consumer.dlpack_stream if consumer and place != HOST else None)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InvalidJobError(f"{what}: its library cannot share it ({error}); pass it as a NumPy array") from error
    dtype = _integer_type(tensor.type_name, what)
    return View(tensor.address, tensor.shape, tensor.strides, dtype, place, tensor, is_writable=tensor.is_writable)


def too_large(value: int) -> str:
    return f"{value} is not below p = {P}; reduce it with % p, or split it into limbs"


def _integer_type(name: str, what: str) -> np.dtype[Any]:
    if name not in _TYPES:
        raise InvalidJobError(
            f"{what}: it holds {name}, not integers; make it with an integer dtype, "
            "and divide with // or with swirlforge.columns.divide"
        )
    return _TYPES[name]


def _host_view(values: Array, what: str) -> View:
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        raise InvalidJobError(f"{what}: some of its values are masked; fill them in")
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O" or (array.dtype.kind == "f" and not hasattr(values, "dtype")):
            array = _from_python_integers(np.array(values, object), what)
    except ValueError:
        raise InvalidJobError(f"{what}: its rows differ in length") from None
    if array.dtype.kind not in "biu" or not array.dtype.isnative or not array.flags.aligned:
        array = array.astype(_integer_type(array.dtype.name, what))
    strides = tuple(stride // array.itemsize for stride in array.strides)
    is_writable = array.flags.writeable and isinstance(values, np.ndarray) and np.may_share_memory(array, values)
    return View(array.ctypes.data, array.shape, strides, array.dtype, HOST, array, is_writable=is_writable)


def _from_python_integers(objects: NDArray[Any], what: str) -> NDArray[np.int64]:
    """NumPy takes integers beyond 64 bits as objects, or as floats."""
    for index, value in np.ndenumerate(objects):
        if not isinstance(value, int | np.integer | np.bool_):
            _integer_type(type(value).__name__, what)
        if value >= P:
            raise InvalidJobError(f"{what}, at {list(index)}: {too_large(value)}")
    return np.array([int(value) % P for value in objects.flat], np.int64).reshape(objects.shape)
