"""A job folder: a key, the AIRs' names and their traces (docs/formats.md)."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import prod
from os import PathLike
from pathlib import Path

from swirlforge.errors import InvalidJobError, InvalidKeyError, OutOfMemoryError
from swirlforge.protocol import limits, npy
from swirlforge.protocol.job_files import ARCHIVE, ARRAY_NAME, KEY, METADATA, NAMES, files_in, is_trace_file
from swirlforge.protocol.key import Key, air_label, air_names
from swirlforge.protocol.key_codec import load_key
from swirlforge.protocol.metadata import KeyMetadata
from swirlforge.protocol.metadata_codec import decode_metadata
from swirlforge.protocol.trace import Integers, Trace, check_traces
from swirlforge.reading import read_within
from swirlforge.runtime.host_memory import available_host_bytes, host_shortage
from swirlforge.text import printable

_NOT_A_TRACE = "transcript.npy"

_Arrays = Mapping[tuple[int, str], Integers]
"""By AIR index and part."""


@dataclass(frozen=True, eq=False)
class Job:
    key: Key
    names: tuple[str, ...]
    """One for each AIR of the key, safe to print. An AIR without a name is called `AIR <index>`."""
    traces: Mapping[int, Trace]
    """The present AIRs' traces, by AIR index."""


def load_job(folder: str | PathLike[str]) -> Job:
    """Read a job folder and check that its traces fit its key. Loose arrays are mapped into memory, not read."""
    return _read_job(Path(folder), inflating=True)


def outline_job(folder: Path) -> Job:
    """For its sizes alone: an archive's arrays are not read, and zeros stand in for them."""
    return _read_job(folder, inflating=False)


def _read_job(folder: Path, inflating: bool) -> Job:
    key, names = load_named_key(folder)
    files = job_files(folder)
    loose = sorted(name for name in files.keys() - {_NOT_A_TRACE} if name.endswith(".npy") and name[0] != ".")
    if ARCHIVE in files:
        for name in filter(is_trace_file, loose):
            raise InvalidJobError(f"{folder} has both traces.npz and loose arrays such as {name}; keep one kind")
        return _read_archive(files[ARCHIVE], key, names, inflating)
    if not loose:
        raise InvalidJobError(f"{folder} has no traces: neither traces.npz nor loose .npy files")
    arrays = {}
    for name in loose:
        place = _parse_name(name, folder, len(key.airs))
        with _reading(files[name]):
            arrays[place] = npy.map_array(files[name])
    return _checked_job(key, names, _needed(key, names, arrays))


def load_named_key(folder: Path) -> tuple[Key, tuple[str, ...]]:
    """A job's key with its metadata, and its AIRs' names. It needs no traces."""
    files = job_files(folder)
    if KEY not in files:
        raise InvalidJobError(f"{folder} is not a job folder: it has no key.vk")
    key = load_key(files[KEY])
    if METADATA in files:
        key = replace(key, metadata=_read_metadata(files[METADATA], key))
    return key, _read_names(files[NAMES], len(key.airs)) if NAMES in files else air_names(key)


def job_files(folder: Path) -> dict[str, Path]:
    with _reading(folder):
        return files_in(folder)


def _read_text(path: Path, limit: limits.Limit) -> bytes:
    with _reading(path):
        return read_within(path, limit, InvalidJobError)


def _read_metadata(path: Path, key: Key) -> KeyMetadata:
    try:
        return decode_metadata(_read_text(path, limits.METADATA_BYTES), key)
    except InvalidKeyError as error:
        raise InvalidJobError(f"{path}: {error}. Without that file, the job has indices for names") from None


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidJobError(f"cannot read {path}: {error.strerror or error}") from None
    except MemoryError as error:
        raise host_shortage(error).about(f"cannot read {path}") from None
    except npy.DAMAGE as error:
        raise InvalidJobError(f"{path} is truncated, damaged or in another format: {printable(str(error))}") from None


def _read_names(path: Path, air_count: int) -> tuple[str, ...]:
    with _reading(path):
        names = json.loads(_read_text(path, limits.NAMES_BYTES))  # From bytes, json skips a byte order mark.
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InvalidJobError(f"{path} is not a list of strings")
    if len(names) != air_count:
        raise InvalidJobError(f"{path} has {len(names)} names, but the key has {air_count} AIRs")
    return tuple(printable(name) or air_label(index) for index, name in enumerate(names))


def _read_archive(path: Path, key: Key, names: tuple[str, ...], inflating: bool) -> Job:
    """Arrays are inflated only once their headers fit the key."""
    with _reading(path), npy.open_archive(path) as archive:
        members = {_parse_name(member.filename, path, len(key.airs)): member for member in archive.infolist()}
        outlines = _needed(key, names, {place: npy.outline_of(archive, member) for place, member in members.items()})
        outlined = _checked_job(key, names, outlines)
        if not inflating:
            return outlined
        _check_room(path, sum(outline.nbytes for outline in outlines.values()))
        return _checked_job(key, names, {place: npy.inflate(archive, members[place]) for place in outlines})


def _check_room(path: Path, size: int) -> None:
    if size > (available := available_host_bytes()):
        message = (
            f"{path} holds {size:,} bytes of arrays, and {available:,} bytes of memory are available. "
            "Loose .npy files are mapped instead of read"
        )
        raise OutOfMemoryError(message, size, available)


def _needed(key: Key, names: Sequence[str], arrays: _Arrays) -> _Arrays:
    """Those of present AIRs, and those that the key will carry. It checks the sizes that nothing later bounds."""
    needed = {}
    for (index, part), array in arrays.items():
        label, fixed = air_label(index, names), key.airs[index].preprocessed
        if part == "preprocessed" and fixed and key.metadata:
            if array.shape != (shape := (1 << fixed.hypercube_dim + key.params.l_skip, fixed.width)):
                raise InvalidJobError(f"{label}, preprocessed part: its shape is {array.shape}, and not {shape}")
        elif (index, "common") not in arrays:
            continue
        if part == "public":
            limits.PUBLIC_VALUES.check(prod(max(length, 1) for length in array.shape), label, InvalidJobError)
        needed[index, part] = array
    return needed


def _checked_job(key: Key, names: tuple[str, ...], arrays: _Arrays) -> Job:
    if key.metadata:
        # As keygen made it, so that it proves new traces too.
        matrices = {index: array for (index, part), array in arrays.items() if part == "preprocessed"}
        key = replace(key, preprocessed_matrices=matrices)
    traces = _group_by_air(arrays, names)
    check_traces(key, traces, names)
    return Job(key, names, traces)


def _parse_name(file_name: str, holder: Path, air_count: int) -> tuple[int, str]:
    name = file_name.removesuffix(".npy")
    match = ARRAY_NAME.fullmatch(name)
    if not match:
        raise InvalidJobError(
            f"{holder} has an array with the unknown name {name!r}; "
            "the names are <air>.common, <air>.cached<j>, <air>.preprocessed and <air>.public"
        )
    if int(match[1]) >= air_count:
        raise InvalidJobError(f"{holder} has the array {name}, but the key has {air_count} AIRs")
    return int(match[1]), match[2]


def _group_by_air(arrays: _Arrays, names: Sequence[str]) -> dict[int, Trace]:
    by_air: dict[int, dict[str, Integers]] = {}
    for index, part in sorted(arrays):
        by_air.setdefault(index, {})[part] = arrays[index, part]
    traces = {}
    for index, parts in by_air.items():
        if "common" not in parts:
            continue
        cached = [f"cached{j}" for j in range(sum(part.startswith("cached") for part in parts))]
        for part in cached:
            if part not in parts:
                raise InvalidJobError(f"{air_label(index, names)}: the {part} part is missing")
        traces[index] = Trace(
            parts["common"], tuple(parts[part] for part in cached), parts.get("preprocessed"), parts.get("public", ())
        )
    return traces
