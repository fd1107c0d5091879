"""`swirlforge inspect`"""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from swirlforge import Summary, summarize
from swirlforge.cli.errors import UsageError
from swirlforge.cli.files import read_named_key
from swirlforge.cli.terminal import progress, say
from swirlforge.inspection.ptx import ptx_lines
from swirlforge.inspection.tapes import tape_lines
from swirlforge.protocol.job import job_files, outline_job
from swirlforge.protocol.job_files import is_trace_file


def run(path: Path, as_json: bool, tape: str | None, ptx: str | None) -> None:
    with progress("inspecting"):
        if (air := ptx if tape is None else tape) is not None:
            key, names = read_named_key(path)
            lines = list((ptx_lines if tape is None else tape_lines)(key, _air_index(air, names)))
        else:
            summary = _summary(path)
            lines = [json.dumps(asdict(summary))] if as_json else repr(summary).split("\n")
    say(*lines)


def _summary(path: Path) -> Summary:
    if os.path.isdir(path) and any(map(is_trace_file, job_files(path))):
        job = outline_job(path)
        return summarize(job.key, job.traces, job.names)
    key, names = read_named_key(path)
    return summarize(key, None, names)


def _air_index(wanted: str, names: Sequence[str]) -> int:
    """An index wins over a name, so that every AIR can be asked for."""
    indices = list(map(str, range(len(names))))
    if wanted in indices:
        return int(wanted)
    matches = [index for index, name in zip(indices, names, strict=True) if name == wanted]
    if not matches:
        raise UsageError(
            f"there is no AIR {wanted!r}: give a name that `inspect` lists, or an index below {len(names)}"
        )
    if len(matches) > 1:
        raise UsageError(f"AIRs {', '.join(matches)} are all called {wanted!r}: give an index")
    return int(matches[0])
