"""DLPack, by which array libraries share memory: https://dmlc.github.io/dlpack/latest/"""

import ctypes
from types import SimpleNamespace
from typing import Any, NamedTuple

Place = tuple[int, int]
"""A kind of memory and its number, as `__dlpack_device__` gives them."""

HOST: Place = (1, 0)
CUDA = 2
_SAME_AS = {3: 1, 13: CUDA}
"""Page-locked memory is the host's, and managed memory a GPU's."""
_TYPE_NAMES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_BOOL = 6
_VERSIONED, _UNVERSIONED = b"dltensor_versioned", b"dltensor"
_READ_ONLY, _COPIED = 1, 2
_MAJOR_VERSION = 1

_is_named = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_IsValid", ctypes.pythonapi))
_content = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _DLTensor),
    )


class Tensor(NamedTuple):
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements."""
    type_name: str
    is_writable: bool
    capsule: object
    """It is never marked as used, so dropping it calls the producer's deleter."""


def place_of(array: Any) -> Place:
    kind, number = map(int, array.__dlpack_device__())
    kind = _SAME_AS.get(kind, kind)
    return HOST if kind == HOST[0] else (kind, number)


def borrow(array: Any, stream: int | None) -> Tensor:
    """The producer makes `stream` wait for the work that fills the array."""
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(_MAJOR_VERSION, 0))
    except TypeError:  # The producer is older than DLPack 1.0.
        capsule = array.__dlpack__(stream=stream)
    managed = _content_of(capsule)
    tensor = managed.tensor
    shape = tuple(tensor.shape[axis] for axis in range(tensor.ndim))
    strides = tuple(tensor.strides[: tensor.ndim]) if tensor.strides else row_major_strides(shape)
    name = "bool" if tensor.code == _BOOL else f"{_TYPE_NAMES.get(tensor.code, 'float')}{tensor.bits}"
    name += f"x{tensor.lanes}" if tensor.lanes != 1 else ""
    is_writable = not managed.flags & (_READ_ONLY | _COPIED)
    return Tensor((tensor.data or 0) + tensor.byte_offset, shape, strides, name, is_writable, capsule)


def relabel(capsule: object, place: Place, is_copy: bool) -> object:
    """Say where a fresh capsule's memory really is, and whether the consumer has it to itself."""
    managed = _content_of(capsule)
    tensor = managed.tensor
    tensor.device_type, tensor.device_id = place
    managed.flags |= _COPIED * is_copy
    if place != HOST and 0 in tensor.shape[: tensor.ndim]:
        tensor.data = None
    return capsule


def row_major_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    strides = [1] * len(shape)
    for axis in reversed(range(1, len(shape))):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


def _content_of(capsule: object) -> _Versioned | SimpleNamespace:
    if not _is_named(capsule, _VERSIONED):
        return SimpleNamespace(tensor=_DLTensor.from_address(_content(capsule, _UNVERSIONED)), flags=0)
    managed = _Versioned.from_address(_content(capsule, _VERSIONED))
    if managed.major != _MAJOR_VERSION:
        raise BufferError(f"it gave version {managed.major} of DLPack, not {_MAJOR_VERSION}")
    return managed
