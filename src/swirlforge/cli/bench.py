"""`swirlforge bench`: the clock starts with the traces on the device, and stops with the proof on the host."""

import gc
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from time import perf_counter

from swirlforge import Job, LoadedTraces, Memory, Profile, Prover, Tier, Trace, WrongTraceError, load_job, verify
from swirlforge.cli.errors import UsageError
from swirlforge.cli.files import check_writable, write_whole
from swirlforge.cli.report import duration, profile_lines
from swirlforge.cli.terminal import progress, say
from swirlforge.errors import DeviceError
from swirlforge.text import counted, size


@dataclass(frozen=True)
class Measurement:
    device: str
    tier: Tier
    variant: str
    proof: bytes
    runs: list[float]
    first_seconds: float
    """Making the prover, compiling what the cache lacks, committing, uploading and proving."""
    upload_seconds: float
    profile: Profile


def run(
    folders: Sequence[Path],
    device: str,
    tier: Tier,
    profile: bool,
    as_json: bool,
    runs: int,
    proof_out: Path | None,
    memory: Memory,
    memory_limit: int | None,
    variants: Sequence[str],
    verifying: bool,
) -> None:
    if proof_out:
        if len(folders) > 1:
            raise UsageError(f"--proof-out takes the proof of one job, and there are {len(folders)}")
        check_writable(proof_out)
    for folder in folders:
        name = os.path.basename(os.path.abspath(folder))
        job, proof = load_job(folder), None
        for variant in ("default", *variants):
            with progress(f"timing {name}"):
                measured = measure(job, device, tier, runs, memory, memory_limit, variant)
                if proof is None and verifying:
                    verify(job.key, measured.proof)
            if proof is None:
                proof = measured.proof
                if proof_out:
                    write_whole(proof_out, proof)
            elif measured.proof != proof:
                raise DeviceError(f"the {variant} variant's proof differs from the default's")
            say(*([_json_line(name, measured, profile)] if as_json else _text_lines(name, measured, profile)))
            # A device and its kernels refer to each other, and the next prover needs the memory.
            gc.collect()


@contextmanager
def _f64_setting(variant: str) -> Iterator[None]:
    """The integer variant is what a user gets with SWIRLFORGE_F64=0."""
    before = os.environ.get("SWIRLFORGE_F64")
    if variant == "integer":
        os.environ["SWIRLFORGE_F64"] = "0"
    try:
        yield
    finally:
        os.environ.pop("SWIRLFORGE_F64", None)
        if before is not None:
            os.environ["SWIRLFORGE_F64"] = before


def measure(
    job: Job, device: str, tier: Tier, runs: int, memory: Memory, memory_limit: int | None, variant: str
) -> Measurement:
    start = perf_counter()
    with _f64_setting(variant):
        memory = "low" if variant == "low" else memory
        prover = Prover(job.key, device, tier, job.names, memory=memory, memory_limit=memory_limit)
    prover.prove(job.traces)
    first_seconds = perf_counter() - start

    start = perf_counter()
    loaded = prover.load(job.traces)
    upload_seconds = perf_counter() - start
    # This comes before the other shape is loaded, which would count towards the peak.
    _, by_kernel = prover.profile(loaded)

    other_shape = prover.load(halved(job.traces))
    seconds, proofs = [], set()
    for _ in range(runs):
        _disturb(prover, other_shape)
        start = perf_counter()
        proof = prover.prove(loaded)
        seconds.append(perf_counter() - start)
        proofs.add(proof)
    _disturb(prover, other_shape)
    _, by_phase = prover.profile(loaded, kernels=False)

    if len(proofs) > 1:
        raise DeviceError("proofs of the same traces differ")
    profile = replace(by_kernel, phases=by_phase.phases)
    return Measurement(prover.device.name, tier, variant, proof, seconds, first_seconds, upload_seconds, profile)


def halved(traces: Mapping[int, Trace]) -> dict[int, Trace]:
    """Another shape that fits the key: the top half of each trace whose height the key leaves free."""

    def top_half(trace: Trace) -> Trace:
        height = max(len(trace.common) // 2, 1)
        return replace(trace, common=trace.common[:height], cached=tuple(part[:height] for part in trace.cached))

    return {air: top_half(trace) if trace.preprocessed is None else trace for air, trace in traces.items()}


def _disturb(prover: Prover, other_shape: LoadedTraces) -> None:
    """Leave nothing warm that depends on heights. Wrong traces serve, since they go through every phase too."""
    with suppress(WrongTraceError):
        prover.prove(other_shape, diagnose=False)


def _json_line(name: str, measured: Measurement, with_kernels: bool) -> str:
    profile = measured.profile
    fields = {
        "job": name,
        "device": measured.device,
        "tier": measured.tier,
        "variant": measured.variant,
        "seconds": median(measured.runs),
        "runs": measured.runs,
        "peak_bytes": profile.peak_bytes,
        "phases": profile.phases,
        "grinding_seconds": profile.kernels.get("grind", 0.0),
        "upload_seconds": measured.upload_seconds,
        "first_seconds": measured.first_seconds,
    }
    return json.dumps(fields | ({"kernels": profile.kernels, "launches": profile.launches} if with_kernels else {}))


def _text_lines(name: str, measured: Measurement, with_kernels: bool) -> list[str]:
    runs, profile = measured.runs, measured.profile
    label = name if measured.variant == "default" else f"{name}, {measured.variant}"
    return [
        f"{label}: {duration(median(runs))} on {measured.device}, {measured.tier} tier "
        f"(median of {counted(len(runs), 'proof')}, {duration(min(runs))} to {duration(max(runs))})",
        f"  grinding {duration(profile.kernels.get('grind', 0.0))}, upload {duration(measured.upload_seconds)}, "
        f"first proof {duration(measured.first_seconds)}, peak memory {size(profile.peak_bytes)}",
        *(profile_lines(profile) if with_kernels else ()),
    ]
