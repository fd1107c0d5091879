"""Which files make up the job in a folder, and how a new job takes their place all at once.

A new job passes through three hidden folders. In `draft` it is incomplete, and readers ignore it. Once it is renamed
to `new`, it is the job, and the old files go. In `moving`, its files that have moved out already still count.
So wherever a process is killed, readers see all of one job, and the next writer finishes the move.
"""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ARRAY_NAME = re.compile(r"(0|[1-9][0-9]{0,9})\.(common|preprocessed|public|cached(?:0|[1-9][0-9]{0,9}))")
KEY, NAMES, METADATA, ARCHIVE = "key.vk", "names.json", "metadata.json", "traces.npz"

_DRAFT, _NEW, _MOVING = (f".swirlforge-{stage}" for stage in ("draft", "new", "moving"))


def is_trace_file(name: str) -> bool:
    return name == ARCHIVE or (name.endswith(".npy") and bool(ARRAY_NAME.fullmatch(name.removesuffix(".npy"))))


def is_job_file(name: str) -> bool:
    return name in (KEY, NAMES, METADATA) or is_trace_file(name)


def files_in(folder: Path) -> dict[str, Path]:
    """By name."""
    files = _entries(folder)
    if _NEW in files:
        return _entries(files[_NEW])
    return files | _entries(files[_MOVING]) if _MOVING in files else files


@contextmanager
def replacing_job(folder: Path) -> Iterator[Path]:
    """Gives an empty folder to write a job in. Unless that fails, it replaces the job here. Other files stay."""
    _finish_move(folder)
    draft = folder / _DRAFT
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    try:
        yield draft
        draft.rename(folder / _NEW)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    _finish_move(folder)


def _finish_move(folder: Path) -> None:
    """The key goes first and comes last, so a program that knows no hidden folders never finds a mixture with a key."""
    if (folder / _NEW).exists():
        for name in sorted(filter(is_job_file, _entries(folder)), key=KEY.__ne__):
            (folder / name).unlink()
        (folder / _NEW).rename(folder / _MOVING)
    if (folder / _MOVING).exists():
        for name in sorted(_entries(folder / _MOVING), key=KEY.__eq__):
            (folder / _MOVING / name).replace(folder / name)
        (folder / _MOVING).rmdir()


def _entries(folder: Path) -> dict[str, Path]:
    return {path.name: path for path in folder.iterdir()}
