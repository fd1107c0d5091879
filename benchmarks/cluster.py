"""Times the same jobs on one, two or more Ray workers of one CPU core each."""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from time import perf_counter

from swirlforge import SwirlforgeError
from swirlforge.cluster.jobs import JobWorker
from swirlforge.cluster.session import ray_session
from swirlforge.cluster.workers import Lanes, open_workers
from swirlforge.runtime.cpu import CpuDevice

_DEMO = Path(__file__).resolve().parent.parent / "src" / "swirlforge" / "demo"
_WARMING_ROUNDS = 2


def seconds(job: Path, copies: int, workers: int) -> float:
    def one_core(_: object) -> JobWorker:
        return JobWorker(CpuDevice(1), "auto", "auto", None)

    with open_workers(one_core, Lanes(1, 1), "cpu", True, workers) as pool, ThreadPoolExecutor(workers) as threads:
        prove = partial(pool.call, "prove")
        list(threads.map(prove, [job] * _WARMING_ROUNDS * workers))
        start = perf_counter()
        list(threads.map(prove, [job] * copies))
        return perf_counter() - start


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("job", nargs="?", type=Path, default=_DEMO, help="a job folder (default: the demo's)")
    parser.add_argument("--copies", type=int, default=12, metavar="N", help="proofs to time (default: %(default)s)")
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2], metavar="N", help="(default: 1 2)")
    args = parser.parse_args()
    try:
        with ray_session(None):
            times = [seconds(args.job.absolute(), args.copies, workers) for workers in args.workers]
    except SwirlforgeError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print("| workers | seconds | speed-up |\n|---|---|---|")
    for workers, spent in zip(args.workers, times, strict=True):
        print(f"| {workers} | {spent:.2f} | {times[0] / spent:.2f} |")
    return 0


if __name__ == "__main__":
    sys.exit(main())
