"""NumPy's files, measured from their headers before any values are read. Nothing is ever unpickled."""

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

DAMAGE = (
    BadZipFile,
    EOFError,
    IndexError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TokenError,
    TypeError,
    ValueError,
    zlib.error,
)
"""What this module, zipfile and NumPy's header parser raise on a damaged file."""

_LONGEST_HEADER = 1 << 12
_LONGEST_END = 1 << 17
_LARGEST_ITEM = 32
_LARGEST_READ = 1 << 23
"""Room for the directory of an archive with every array that a key can ask for."""


def map_array(path: Path) -> NDArray[Any]:
    """The file is mapped into memory, and not read."""
    with path.open("rb") as file:
        _outline(file, path.stat().st_size)
    array: NDArray[Any] = npy.open_memmap(path, mode="r")
    return array


def write_words(path: Path, values: NDArray[Any]) -> None:
    """As column-major uint32. `np.save` would not notice a disk that fills up during its last few kB."""
    words = np.asfortranarray(values, "<u4")
    with path.open("wb") as file:
        npy.write_array_header_1_0(file, npy.header_data_from_array_1_0(words))
        file.write(words.T.data)


@contextmanager
def open_archive(path: Path) -> Iterator[ZipFile]:
    with _CappedFile(path) as file, ZipFile(file) as archive:
        yield archive


def outline_of(archive: ZipFile, member: ZipInfo) -> NDArray[Any]:
    """An array of the member's shape and type that takes no memory."""
    # zipfile inflates the other methods without a bound.
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise ValueError("it is compressed in another way than by NumPy")
    with archive.open(member) as file:
        return _outline(file, member.file_size)


def inflate(archive: ZipFile, member: ZipInfo) -> NDArray[Any]:
    with archive.open(member) as file:
        array: NDArray[Any] = npy.read_array(file, allow_pickle=False)
    return array


def _outline(file: IO[bytes], size: int) -> NDArray[Any]:
    # NumPy reads as long a header as the file claims, before it objects to the length.
    start = io.BytesIO(file.read(_LONGEST_HEADER))
    read_header = npy.read_array_header_1_0 if npy.read_magic(start) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(start)
    if dtype.hasobject or dtype.itemsize > _LARGEST_ITEM:
        raise ValueError("it holds objects or records, not integers")
    outline = np.broadcast_to(np.zeros((), dtype), shape)
    if start.tell() + outline.nbytes > size:
        raise ValueError(f"an array of shape {shape} needs more than its {size:,} bytes")
    return outline


class _CappedFile(io.BufferedReader):
    """zipfile reads as long a directory as the file claims."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))

    def read(self, size: int | None = -1, /) -> bytes:
        # It asks for all the rest only to find the end record, which with its comment is short.
        return super().read(_LONGEST_END if size is None or size < 0 else min(size, _LARGEST_READ))
