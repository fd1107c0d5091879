"""The cache's entries on disk. They hold code that gets run, so only the user's own are read, and only whole ones."""

import errno
import hashlib
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_ISREG, S_IWGRP, S_IWOTH
from typing import NamedTuple

from platformdirs import user_cache_path

LIMIT_BYTES = 1 << 30
_SLACK_SHARE = 8
"""Listing the folder is slow. So an eviction frees an eighth of the limit, and the next comes once that is written."""
_BLOCK_BYTES = 4096
_CHECKSUM_BYTES = 32
_ENTRY = re.compile(r"[0-9a-f]{64}\.(code|link|data)(\.[0-9a-f]{16})?")
"""With the second suffix it is being written, or its writer was killed."""
_TALLY = ".swirlforge-blocks"
"""A byte for each block written since the last eviction."""


class Entry(NamedTuple):
    last_use: int
    name: str
    size: int
    """In whole blocks, as a disk counts."""


def cache_folder() -> Path:
    """A folder of the user's own, since the one that holds it may be shared, or hold anything else."""
    return Path(os.environ.get("SWIRLFORGE_CACHE") or user_cache_path("swirlforge")) / f"kernels-{os.geteuid()}"


def read(name: str) -> bytes | None:
    with suppress(OSError), _opened_folder() as folder, open(_open(folder, name, os.O_RDONLY), "rb") as file:
        if _is_private(os.fstat(file.fileno())):
            checksum, payload = file.read(_CHECKSUM_BYTES), file.read()
            if checksum == _checksum(name, payload):
                with suppress(OSError):
                    os.utime(file.fileno())
                return payload
    return None


def write(name: str, payload: bytes) -> None:
    """A read-only or full disk costs only a later compilation."""
    with suppress(OSError), _opened_folder(create=True) as folder:
        _make_room(folder, _blocks(_CHECKSUM_BYTES + len(payload)))
        draft = f"{name}.{secrets.token_hex(8)}"
        try:
            with open(_open(folder, draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL), "wb") as file:
                file.write(_checksum(name, payload) + payload)
            os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            _remove(folder, draft)


def check_writable() -> None:
    """Raises the OSError for which `write` would keep nothing."""
    with _opened_folder(create=True) as folder:
        _make_room(folder, 1)


def entries() -> list[Entry]:
    """Raises OSError if the folder is there, but cannot be used."""
    with suppress(FileNotFoundError), _opened_folder() as folder:
        return list(_entries(folder))
    return []


def clear() -> None:
    with suppress(FileNotFoundError), _opened_folder() as folder:
        _evict(folder, -1)


@contextmanager
def _opened_folder(*, create: bool = False) -> Iterator[int]:
    """All access is through the descriptor, so that nobody can swap the folder after the check."""
    if create:
        cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = os.open(cache_folder(), os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if not _is_private(os.fstat(folder)):
            raise PermissionError(errno.EPERM, "another user owns it, or may write to it")
        yield folder
    finally:
        os.close(folder)


def _open(folder: int, name: str, flags: int) -> int:
    return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=folder)


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & (S_IWGRP | S_IWOTH)


def _checksum(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + b"\0" + payload).digest()


def _blocks(size: int) -> int:
    return -(-size // _BLOCK_BYTES)


def _make_room(folder: int, blocks: int) -> None:
    slack = LIMIT_BYTES // _SLACK_SHARE
    with open(_open(folder, _TALLY, os.O_WRONLY | os.O_CREAT | os.O_APPEND), "ab", buffering=0) as tally:
        tally.write(bytes(blocks))
        if tally.tell() * _BLOCK_BYTES > slack:
            tally.truncate(0)
            _evict(folder, LIMIT_BYTES - slack - blocks * _BLOCK_BYTES)


def _evict(folder: int, room: int) -> None:
    for entry in sorted(_entries(folder), reverse=True):
        room -= entry.size
        if room < 0:
            _remove(folder, entry.name)


def _entries(folder: int) -> Iterator[Entry]:
    for name in filter(_ENTRY.fullmatch, os.listdir(folder)):
        with suppress(FileNotFoundError):
            status = os.stat(name, dir_fd=folder, follow_symlinks=False)
            if S_ISREG(status.st_mode) and status.st_uid == os.geteuid():
                yield Entry(status.st_mtime_ns, name, _blocks(status.st_size) * _BLOCK_BYTES)


def _remove(folder: int, name: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(name, dir_fd=folder)
