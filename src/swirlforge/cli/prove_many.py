"""`swirlforge prove` with several jobs, or on Ray."""

import os
import sys
from collections import Counter
from contextlib import closing, redirect_stdout, suppress
from pathlib import Path
from time import perf_counter

from tqdm import tqdm

from swirlforge import Memory, Tier
from swirlforge.cli.errors import UsageError, explaining
from swirlforge.cli.files import check_writable, write_whole
from swirlforge.cli.report import duration
from swirlforge.cli.terminal import note
from swirlforge.cluster import prove_jobs
from swirlforge.text import counted


def prove_many(
    folders: list[Path],
    output: Path,
    device: str,
    tier: Tier,
    memory: Memory,
    memory_limit: int | None,
    ray: bool | str,
    workers: int | None,
) -> None:
    start, resumed = perf_counter(), 0
    files = [output / f"{os.path.basename(os.path.abspath(folder))}.proof" for folder in folders]
    [(commonest, count)] = Counter(files).most_common(1)
    if count > 1:
        raise UsageError(f"{count} jobs would be written to {commonest}: give their folders different names")
    is_new = not os.path.isdir(output)
    with explaining(f"make the folder {output}"):
        output.mkdir(exist_ok=True)
    try:
        for file in files:
            check_writable(file)
        file_of = dict(zip(folders, files, strict=True))
        proofs = prove_jobs(
            folders,
            device=device,
            tier=tier,
            memory=memory,
            memory_limit=memory_limit,
            ray=ray,
            workers=workers,
            parts=output / ".parts",
        )
        # Ray reports a lost worker on standard output.
        with closing(proofs), redirect_stdout(sys.stderr):
            for proved in tqdm(proofs, "proving", len(folders), leave=False, disable=None, unit="job"):
                write_whole(file_of[proved.folder], proved.proof)
                resumed += proved.seconds is None
    finally:
        if is_new:
            with suppress(OSError):
                output.rmdir()
    earlier = f" ({resumed:,} of them in an earlier run)" if resumed else ""
    note(f"proved {counted(len(folders), 'job')}{earlier} in {duration(perf_counter() - start)}, and wrote {output}")
