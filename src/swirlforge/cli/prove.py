"""`swirlforge prove`"""

from pathlib import Path
from time import perf_counter
from typing import NamedTuple

from swirlforge import Job, LoadedTraces, Memory, Profile, Prover, Tier, load_job
from swirlforge.cli.errors import UsageError
from swirlforge.cli.files import check_writable, write_whole
from swirlforge.cli.prove_many import prove_many
from swirlforge.cli.report import duration, profile_lines
from swirlforge.cli.terminal import note, progress
from swirlforge.text import counted


class Proved(NamedTuple):
    proof: bytes
    summary: str
    profile: Profile | None


def run(
    folders: list[Path],
    output: Path,
    device: str,
    tier: Tier,
    profile: bool,
    memory: Memory,
    memory_limit: int | None,
    ray: bool | str,
    workers: int | None,
) -> None:
    if len(folders) > 1 or ray is not False or workers:
        if profile:
            raise UsageError("--profile takes one job, and no --ray")
        return prove_many(folders, output, device, tier, memory, memory_limit, ray, workers)
    check_writable(output)
    proved = prove_loaded(*load(read_job(folders[0]), device, tier, memory, memory_limit), profile)
    write_whole(output, proved.proof)
    # Standard output stays free for the proof itself.
    note(f"{proved.summary}, and wrote {output}", *(profile_lines(proved.profile) if proved.profile else ()))


def read_job(folder: Path) -> Job:
    with progress("reading the job"):
        return load_job(folder)


def load(
    job: Job, device: str, tier: Tier, memory: Memory = "auto", memory_limit: int | None = None
) -> tuple[Prover, LoadedTraces]:
    """The job may then be dropped, so that the traces are in memory only once."""
    with progress("loading kernels and traces"):
        prover = Prover(job.key, device, tier, job.names, memory=memory, memory_limit=memory_limit)
        return prover, prover.load(job.traces)


def prove_loaded(prover: Prover, loaded: LoadedTraces, profile: bool) -> Proved:
    with progress(f"proving on {prover.device.name}"):
        start = perf_counter()
        proof, measured = prover.profile(loaded) if profile else (prover.prove(loaded), None)
        seconds = perf_counter() - start
    summary = f"proved {counted(len(loaded.shape.traces), 'AIR')} on {prover.device.name} in {duration(seconds)}"
    return Proved(proof, f"{summary} ({len(proof):,} bytes)", measured)
