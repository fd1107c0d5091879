"""Proving many job folders. The worker that proves a job reads it, so only paths and proofs travel."""

import os
from collections.abc import Generator, Sequence
from concurrent.futures import as_completed
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

from swirlforge.cluster.store import Store, Stored, identity
from swirlforge.cluster.workers import Lanes, open_workers, waiting_threads
from swirlforge.errors import InvalidJobError, OutOfMemoryError, WrongTraceError
from swirlforge.protocol.job import Job, load_job
from swirlforge.protocol.job_files import files_in
from swirlforge.prover.prover import Memory, Prover, Tier
from swirlforge.runtime.device import Device

_LANES = Lanes(on_cpu=1, on_gpu=3)
"""On a GPU, jobs are read while another is proved."""
_MOST_PROVERS = 4
"""Each keeps tables and commitments on the device. One guest's app and recursion keys fit."""


class JobProof(NamedTuple):
    folder: Path
    proof: bytes
    seconds: float | None
    """The time to load and prove the traces, or None for a proof from an earlier run."""


class JobWorker:
    def __init__(self, device: Device, tier: Tier, memory: Memory, memory_limit: int | None) -> None:
        self._device = device
        self._open = partial(Prover, device=device, tier=tier, memory=memory, memory_limit=memory_limit)
        self._provers: dict[object, Prover] = {}
        """The last one used comes last."""

    def _prover_for(self, job: Job) -> Prover:
        # Two jobs of one key may give it different names and source lines, which errors quote.
        known_by = job.key.pre_hash, tuple(job.names), repr(job.key.metadata)
        prover = self._provers.pop(known_by) if known_by in self._provers else self._open(job.key, names=job.names)
        self._provers[known_by] = prover
        if len(self._provers) > _MOST_PROVERS:
            del self._provers[next(iter(self._provers))]
        return prover

    def prove(self, folder: Path) -> tuple[bytes, float]:
        job = load_job(folder)
        with self._device.turn():
            prover, start = self._prover_for(job), perf_counter()
            try:
                loaded = prover.load(job.traces)
                # So that the traces are in memory only once.
                del job
                return prover.prove(loaded), perf_counter() - start
            except (InvalidJobError, WrongTraceError) as error:
                raise type(error)(f"{folder}: {error}") from None
            except OutOfMemoryError as error:
                raise error.about(folder) from None


def prove_jobs(
    folders: Sequence[str | os.PathLike[str]],
    *,
    device: str = "auto",
    tier: Tier = "auto",
    memory: Memory = "auto",
    memory_limit: int | None = None,
    ray: bool | str = False,
    workers: int | None = None,
    parts: Path | None = None,
) -> Generator[JobProof, None, None]:
    """Each job's proof, as soon as it is done.

    `ray` is True for a Ray instance on this machine, or a cluster's address. The folder `parts` keeps the proofs until
    the last one has been taken, and a later call takes from it those whose job's files have not changed.
    """
    store, jobs = Store(parts), [(folder, _identity(folder)) for folder in map(Path, folders)]
    make = partial(JobWorker, tier=tier, memory=memory, memory_limit=memory_limit)
    with open_workers(make, _LANES, device, ray, workers) as pool, waiting_threads(pool.lanes) as threads:

        def prove(folder: Path, of: bytes) -> JobProof:
            if stored := store.load(of.hex(), of):
                return JobProof(folder, stored.proof, None)
            proof, seconds = pool.call("prove", folder if ray is False else folder.absolute())
            store.save(of.hex(), of, Stored(proof))
            return JobProof(folder, proof, seconds)

        for task in as_completed([threads.submit(prove, folder, of) for folder, of in jobs]):
            yield task.result()
    store.remove()


def _identity(folder: Path) -> bytes:
    """Hashing gigabytes of traces would take longer than proving them, so files are known by their size and times."""
    try:
        files = sorted((name, path.stat()) for name, path in files_in(folder).items() if path.is_file())
    except OSError as error:
        raise InvalidJobError(f"cannot read the job folder {folder}: {error.strerror or error}") from None
    facts = (fact for name, stat in files for fact in (name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    return identity(os.path.realpath(folder), *facts)
