"""Predicted memory beside what the system counts, for each job and mode in a process of its own.

    python -m benchmarks.memory JOB... [--device D] [--peer bridge/target/release/openvm-cpu]

`taken` is how far the driver's count or the resident memory rises at most, from before the traces are loaded. A
`limited` proof has a limit of just what the low mode needs. `process` is the peak resident memory of
`swirlforge prove`, and `peer` that of `openvm-cpu prove`. The kernel cache should be warm.
"""

import argparse
import gc
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter
from unittest.mock import patch

import psutil

from swirlforge import Prover, Tier, load_job, summarize
from swirlforge.runtime.device import Device


def driver_bytes(device: Device) -> int:
    """In use on the whole card, or 0 for the CPU."""
    if not device.target.is_gpu:
        return 0
    from cuda.bindings import driver as cu

    with device.activated():
        _, free, total = cu.cuMemGetInfo()
    return int(total - free)


def _measure(folder: Path, device_name: str, tier: Tier, mode: str) -> list[int]:
    """The CPU still holds its peak after a proof. A GPU is asked after each allocation."""

    def held() -> int:
        resident = psutil.Process().memory_info()
        return driver_bytes(prover.device) or int(resident.rss - resident.shared)

    def allocate(size: int) -> object:
        allocation = unwatched(size)
        samples.append(held())
        return allocation

    job, memory = load_job(folder), "fast" if mode == "fast" else "low"
    prover = Prover(job.key, device_name, tier, memory=memory)
    prefix = ("" if prover.device.target.is_gpu else "cpu_") + ("low_memory_" if memory == "low" else "")
    inspected = getattr(summarize(job.key, job.traces).cost, f"{prefix}peak_bytes")
    predicted, before = prover.peak_bytes(job.traces, low=memory == "low"), held() - prover.device.live_bytes
    if mode == "limited":
        device = prover.device
        del prover
        gc.collect()
        prover = Prover(job.key, device, tier, memory_limit=predicted)
    samples, unwatched = [], prover.device._allocate
    with patch.object(prover.device, "_allocate", allocate if prover.device.target.is_gpu else unwatched):
        prover.prove(job.traces)
    start = perf_counter()
    prover.prove(job.traces)
    milliseconds = round(1000 * (perf_counter() - start))
    return [milliseconds, inspected, predicted, prover.device.peak_bytes, max([*samples, held()]) - before]


def _peak_resident_bytes(*command: object) -> int:
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return usage.ru_maxrss << 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", metavar="JOB", type=Path, nargs="+")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--tier", default="tape")
    parser.add_argument("--peer", type=Path, help="OpenVM's CPU prover")
    args = parser.parse_args()
    headings = ["ms", "inspect", "predicted", "counted", "taken", *(["process", "peer"] if args.peer else [])]
    print(f"{'sizes in MiB':<24}", *(f"{heading:>10}" for heading in headings))
    for folder in args.jobs:
        for memory in ("fast", "low", "limited"):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                milliseconds, *figures = process.submit(_measure, folder, args.device, args.tier, memory).result()
            if args.peer and memory == "fast":
                options = "-o", os.devnull, "--device", args.device, "--tier", args.tier
                figures.append(_peak_resident_bytes(sys.executable, "-m", "swirlforge", "prove", folder, *options))
                figures.append(_peak_resident_bytes(args.peer, "prove", folder, os.devnull))
            sizes = (f"{x / 2**20:>10,.0f}" for x in figures)
            print(f"{folder.name + ', ' + memory:<24}", f"{milliseconds:>10,}", *sizes, flush=True)


if __name__ == "__main__":
    main()
