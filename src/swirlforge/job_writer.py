"""Writing a job folder (docs/formats.md)."""

import json
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path

from swirlforge.arrays.tables import Table
from swirlforge.arrays.transfer import Transfer
from swirlforge.errors import InvalidJobError
from swirlforge.kernels.field import from_montgomery
from swirlforge.protocol import limits
from swirlforge.protocol.field import Words
from swirlforge.protocol.job_files import KEY, METADATA, NAMES, files_in, is_job_file, replacing_job
from swirlforge.protocol.key import Key, air_names
from swirlforge.protocol.key_codec import encode_key
from swirlforge.protocol.metadata_codec import encode_metadata
from swirlforge.protocol.npy import write_words
from swirlforge.protocol.trace import FittedTrace, Integers, Traces, fit_traces
from swirlforge.prover.loading import bring
from swirlforge.runtime.choose import open_device
from swirlforge.runtime.device import words_at

_WORDS_AT_ONCE = 1 << 15
"""So that the 64-bit products stay in the processor's cache."""


def save_job(
    folder: str | PathLike[str],
    key: Key,
    traces: Traces,
    names: Sequence[str] = (),
    *,
    overwrite: bool = False,
) -> None:
    """Write the key, with any names and source lines that it carries, and traces that fit it. They may be wrong.

    A job that is in the folder already is replaced only with `overwrite`. Other files stay.
    """
    folder, names = Path(folder), tuple(names) or air_names(key)
    if len(names) != len(key.airs):
        raise InvalidJobError(f"there are {len(names)} names, but the key has {len(key.airs)} AIRs")
    device = open_device("cpu")
    _, fitted = fit_traces(key, traces, names, device)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        earlier = set(filter(is_job_file, files_in(folder)))
        if earlier and not overwrite:
            raise InvalidJobError(f"{folder} holds {min(earlier)} already. To replace that job, pass overwrite=True")
        # The earlier job stays whole until all is written, and the traces may be mapped from its files.
        with replacing_job(folder) as draft:
            _write_key(draft, key, names)
            for name, array in _arrays(key, fitted, Transfer(device)):
                write_words(draft / f"{name}.npy", array)
    except OSError as error:
        raise InvalidJobError(f"cannot write the job {folder}: {error.strerror or error}") from None


def _write_key(folder: Path, key: Key, names: Sequence[str]) -> None:
    def write(name: str, limit: limits.Limit, data: bytes) -> None:
        limit.check(len(data), f"the job's {name}", InvalidJobError)
        (folder / name).write_bytes(data)

    write(KEY, limits.KEY_BYTES, encode_key(key))
    write(NAMES, limits.NAMES_BYTES, json.dumps(names).encode())
    if key.metadata:
        write(METADATA, limits.METADATA_BYTES, encode_metadata(key).encode())


def _arrays(key: Key, traces: Mapping[int, FittedTrace], transfer: Transfer) -> Iterator[tuple[str, Integers]]:
    """One at a time, so that saving takes little memory."""
    for index in key.preprocessed_matrices.keys() - traces.keys():
        yield f"{index}.preprocessed", key.preprocessed_matrices[index]
    for index, trace in traces.items():
        for part, table in zip(key.airs[index].parts, trace.parts, strict=True):
            yield f"{index}.{part.name}", _canonical(table, transfer)
        yield f"{index}.public", trace.public_values


def _canonical(table: Table, transfer: Transfer) -> Words:
    """Read as the prover reads it, with the same refusals."""
    if any(piece.place is None for piece in table.pieces):
        raise InvalidJobError(f"{table.what}: it is in a prover's memory; pass a copy on the host instead")
    (matrix,) = bring(transfer, [transfer.stage(table)], borrow=False)
    words = words_at(matrix.cells.address, table.width * table.height, matrix.cells)
    for start in range(0, words.size, _WORDS_AT_ONCE):
        words[start : start + _WORDS_AT_ONCE] = from_montgomery(words[start : start + _WORDS_AT_ONCE])
    return words.reshape(table.width, table.height).T
