"""Times every command and public call on a small and a large input of each odd family, and flags steep growth.

    python -m benchmarks.sweep [CASE...] [--device D] [--all]

Each case has a process of its own, in which a tiny input first loads the general kernels. The cache starts empty, so
planning and compiling for an AIR count. Times are CPU seconds of all threads and child processes, and with a GPU
seconds on the clock. Memory is how far the process's resident memory rises during a step. It needs Linux.
The steps are functions, and commands after a `$`. The status is 1 if a step is flagged or a case fails.
"""

import argparse
import gc
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from math import log2
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil

from benchmarks.odd import calls, proofs
from benchmarks.odd.case import Case, Run

CASES = proofs.CASES | calls.CASES
GROUPS = {
    "prover": ["many-airs", "wide", "tall", "long-message", "wrong-rows", "layouts"],
    "proofs": list(proofs.CASES),
    "calls": list(calls.CASES),
}

_SLACK = 1.5
"""Over n log n: a large input falls out of the processor's caches, and a small one reuses freed memory."""


class Cost(NamedTuple):
    seconds: float
    mebibytes: float


_NOISE = Cost(0.03, 8)
"""A smaller cost counts as this much. Proofs of work are luck, and memory comes in large pages."""


def allowed_growth(small: int, large: int) -> float:
    return _SLACK * large * log2(large) / (small * log2(small))


def _processor_seconds() -> float:
    ended = os.times()
    seconds = time.process_time() + ended.children_user + ended.children_system
    for child in psutil.Process().children():
        with suppress(psutil.NoSuchProcess):
            seconds += sum(child.cpu_times()[:2])
    return seconds


def _peak_mebibytes() -> float:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def measure(case: Case, size: int, device: str) -> dict[str, Cost]:
    costs, clock = {}, _processor_seconds if device == "cpu" else time.perf_counter

    @contextmanager
    def timed(step: str) -> Iterator[None]:
        # This lowers the peak to what is resident now.
        Path("/proc/self/clear_refs").write_text("5")
        resident, start = _peak_mebibytes(), clock()
        with open(os.devnull, "w") as sink, redirect_stdout(sink), redirect_stderr(sink):
            yield
        costs[step] = Cost(clock() - start, max(_peak_mebibytes() - resident, 0))

    gc.collect()
    with TemporaryDirectory() as folder:
        case.run(Run(size, device, Path(folder), timed))
    return costs


def _report(name: str, device: str, every_step: bool) -> None:
    case, flagged = CASES[name], False
    _, small, large = (measure(case, size, device) for size in case.sizes)
    allowed = allowed_growth(*case.sizes[1:])
    print(f"\n{name}: {case.sizes[1]:,} and {case.sizes[2]:,} {case.unit}; growth over {allowed:.0f}x is flagged")
    for step in large:
        cells, is_notable = [], False
        for few, many, noise, unit, digits in zip(small[step], large[step], _NOISE, ("s", "MiB"), (3, 0), strict=True):
            growth = max(many, noise) / max(few, noise)
            cells.append(f"{few:8.{digits}f} {many:8.{digits}f} {unit} {growth:6.1f}x{' !'[growth > allowed]}")
            flagged, is_notable = flagged or growth > allowed, is_notable or many > 3 * noise
        if every_step or is_notable:
            print(f"  {step:<36}", *cells)
    sys.exit(flagged)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", metavar="CASE", nargs="*", help=f"of {', '.join([*GROUPS, *CASES])}; by default all")
    parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N")
    parser.add_argument("--all", action="store_true", help="also list the steps of under 0.1 s and 24 MiB")
    args = parser.parse_args()
    names = [name for word in args.cases or CASES for name in GROUPS.get(word, [word])]
    if unknown := [name for name in names if name not in CASES]:
        parser.error(f"there is no case {unknown[0]!r}")
    failed = []
    with TemporaryDirectory() as cache:
        os.environ["SWIRLFORGE_CACHE"] = cache
        for name in names:
            (process := get_context("spawn").Process(target=_report, args=(name, args.device, args.all))).start()
            process.join()
            failed += [name] * bool(process.exitcode)
    sys.exit(f"\nflagged or failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
