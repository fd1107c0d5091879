"""The files that commands read and write."""

import errno
import os
import secrets
import shutil
import tempfile
from pathlib import Path

from swirlforge.cli.errors import explaining
from swirlforge.errors import ProofRejectedError
from swirlforge.protocol.job import job_files, load_named_key
from swirlforge.protocol.job_files import KEY
from swirlforge.protocol.key import Key, air_names
from swirlforge.protocol.key_codec import load_key
from swirlforge.protocol.proof_bound import most_proof_bytes
from swirlforge.protocol.proof_codec import looks_like_key
from swirlforge.reading import read_at_most

_DESCRIPTOR_FOLDERS = (Path("/dev/fd"), Path("/proc/self/fd"))


def read_key(path: Path) -> Key:
    """The key in this file, or in this job folder."""
    return load_key(job_files(path).get(KEY, path / KEY) if os.path.isdir(path) else path)


def read_named_key(path: Path) -> tuple[Key, tuple[str, ...]]:
    """Like `read_key`, with the names that a job folder has."""
    if os.path.isdir(path):
        return load_named_key(path)
    key = load_key(path)
    return key, air_names(key)


def read_proof(path: Path, key: Key) -> bytes:
    most = most_proof_bytes(key)
    with explaining(f"read the proof {path}"), path.open("rb") as file:
        start = file.peek()
        if (proof := read_at_most(file, most)) is not None:
            return proof
    if looks_like_key(start):
        raise ProofRejectedError("not a proof: it looks like a key")
    raise ProofRejectedError(f"it is longer than any proof for this key, which has at most {most:,} bytes")


def check_writable(path: Path) -> None:
    """Fail now, and not after the proof, if `write_whole` is going to."""
    with explaining(f"write {path}"):
        if path.is_dir():
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        if path.exists() and not os.access(path, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        if not is_stream(path):
            tempfile.TemporaryFile(dir=_behind_links(path).parent).close()


def write_whole(path: Path, data: bytes) -> None:
    """A file gets all of the data, or stays as it was. A link stays a link."""
    with explaining(f"write {path}"):
        if is_stream(path):
            with path.open("ab") as stream:
                stream.write(data)
            return
        target = _behind_links(path)
        draft = target.with_name(f".swirlforge-{secrets.token_hex(8)}")
        try:
            with draft.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def is_stream(path: Path) -> bool:
    """A pipe, a device or an open descriptor must be written to. Replacing it would cut off its reader."""
    is_descriptor = path == Path("/dev/stdout") or path.parent in _DESCRIPTOR_FOLDERS
    return is_descriptor or (path.exists() and not path.is_file())


def _behind_links(path: Path) -> Path:
    try:
        return Path(os.path.realpath(path, strict=True))
    except FileNotFoundError:
        return Path(os.path.realpath(path))
