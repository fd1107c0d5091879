"""Many proofs of mixed keys and heights, which must verify, repeat byte for byte, and leave memory flat.

    python -m benchmarks.soak --proofs 2000

Each pass proves the same jobs in a new order, by provers of both tiers and both memory modes on one device. The status
is 0 if all is well, and otherwise 1.
"""

import argparse
import gc
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.resources import files
from itertools import groupby
from time import perf_counter
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.memory import driver_bytes
from swirlforge import AirBuilder, Bus, Key, P, Prover, Trace, WrongTraceError, keygen, load_job, verify
from swirlforge.runtime.choose import open_device
from swirlforge.runtime.device import Device

_TABLE_ROWS = 256
_WIDTHS = (3, 10, 37)
_VARIANTS = (("tape", "fast"), ("compiled", "low"), ("compiled", "fast"), ("tape", "low"))
_ALLOWED_GROWTH = {"live bytes": 0, "driver bytes": 32 << 20, "resident bytes": 16 << 20, "threads": 0, "files": 0}
"""From the most in the first half of the passes to the most in the second. A GPU's pool grows 32 MiB at a time."""


class Task(NamedTuple):
    key: Key
    traces: Mapping[int, Trace]


def _airs(width: int) -> list[AirBuilder]:
    """A preprocessed table, and AIRs that look up a cached column in it and multiply their neighbouring columns."""
    bus, table = Bus("bytes"), AirBuilder("Table")
    table.add_key_with_lookups(bus, table.preprocessed("byte", np.arange(_TABLE_ROWS)), table.column("uses"))
    airs = [table]
    for number in range(3):
        airs.append(air := AirBuilder(f"Products{number}", optional=number > 0))
        x, byte = air.columns("x", width + number), air.cached_column("byte")
        air.lookup_key(bus, byte)
        air.assert_eq(x[0] * x[1].next * byte, x[2])
        for column in range(3, width + number):
            air.assert_eq(x[column - 2] * x[column - 1], x[column])
    return airs


def _traces(key: Key, log_height: int, has_all: bool, rng: np.random.Generator) -> dict[int, Trace]:
    traces, uses = {}, np.zeros(_TABLE_ROWS, np.int64)
    for index in [1, *(index for index in (2, 3) if has_all or rng.random() < 0.7)]:
        height, width = 1 << int(rng.integers(log_height + 1)), key.airs[index].common_width
        x, byte = np.asfortranarray(rng.integers(P, size=(height, width))), rng.integers(_TABLE_ROWS, size=(height, 1))
        x[:, 2] = x[:, 0] * np.roll(x[:, 1], -1) % P * byte[:, 0] % P
        for column in range(3, width):
            x[:, column] = x[:, column - 2] * x[:, column - 1] % P
        uses += np.bincount(byte[:, 0], minlength=_TABLE_ROWS)
        traces[index] = Trace(x.astype(rng.choice(["u4", "i8"]), rng.choice(["C", "F"])), (byte,))
    return {0: Trace(uses[:, None]), **traces}


def _tasks(count: int, log_height: int, with_segment: bool, rng: np.random.Generator) -> list[Task]:
    """The first ones have each key once, with all AIRs. There are two sets of parameters, and the segment's."""
    heights = [log_height, log_height, min(log_height, 10)]
    widest = keygen(_airs(_WIDTHS[1]), max_height=1 << log_height)
    keys = [
        keygen(_airs(_WIDTHS[0]), params=widest.params),
        widest,
        keygen(_airs(_WIDTHS[2]), max_height=1 << heights[2]),
    ]
    segment = [Task((job := load_job(str(files("swirlforge") / "demo"))).key, job.traces)] if with_segment else []
    turns = (divmod(number, len(keys)) for number in range(count - len(segment)))
    return segment + [Task(keys[i], _traces(keys[i], heights[i], turn == 0, rng)) for turn, i in turns]


def _proofs(prover: Prover, jobs: list[Mapping[int, Trace]], rng: np.random.Generator) -> Iterator[bytes]:
    """By one of the ways to prove, and now and then after a refusal."""
    if rng.random() < 0.1:
        trace = jobs[0][0]
        try:
            prover.prove({**jobs[0], 0: replace(trace, common=(trace.common + 1) % P)}, diagnose=False)
        except WrongTraceError:
            pass
        else:
            sys.exit("a wrong trace was proved")
    way = rng.integers(3)
    yield from prover.prove_all(jobs) if way == 0 else map(prover.prove, jobs if way == 1 else map(prover.load, jobs))


def _figures(device: Device) -> dict[str, int]:
    gc.collect()
    process = psutil.Process()
    values = (
        device.live_bytes,
        driver_bytes(device),
        process.memory_info().rss,
        process.num_threads(),
        process.num_fds(),
    )
    return dict(zip(_ALLOWED_GROWTH, values, strict=True))


def soak(device: Device, tasks: list[Task], passes: int, rng: np.random.Generator) -> Iterator[str]:
    """Gives what went wrong."""
    keys = {task.key.pre_hash: task.key for task in tasks}
    provers = {
        name: [Prover(key, device, tier, memory=memory) for tier, memory in _VARIANTS] for name, key in keys.items()
    }
    first, rows, start = dict[int, bytes](), [], perf_counter()
    print(f"{'proofs':>7}{'seconds':>9}", *(f"{name:>16}" for name in _ALLOWED_GROWTH), flush=True)
    for done in range(1, passes + 1):
        for name, group in groupby(rng.permutation(len(tasks)), lambda number: tasks[number].key.pre_hash):
            # In turn, so that the segment, which sets the peak, meets each variant in the early passes.
            numbers = list(group)
            prover = provers[name][(done + numbers[0]) % len(_VARIANTS)]
            for number, proof in zip(numbers, _proofs(prover, [tasks[n].traces for n in numbers], rng), strict=True):
                if number not in first:
                    verify(prover.key, first.setdefault(number, proof))
                elif proof != first[number]:
                    yield f"job {number} has another proof in pass {done}"
        # A prover keeps its last cached parts, so all end each pass with the same ones.
        for task in tasks[: len(keys)]:
            for prover in provers[task.key.pre_hash]:
                prover.load(task.traces)
        rows.append(_figures(device))
        print(
            f"{done * len(tasks):>7}{perf_counter() - start:>9.1f}",
            *(f"{x:>16,}" for x in rows[-1].values()),
            flush=True,
        )
    for name, allowed in _ALLOWED_GROWTH.items():
        early, late = (max(row[name] for row in half) for half in (rows[: passes // 2], rows[passes // 2 :]))
        if late > early + allowed:
            yield f"{name} grew from {early:,} to {late:,}"


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--proofs", type=int, default=200)
    parser.add_argument("--passes", type=int, default=10)
    parser.add_argument("--log-height", type=int, help="of the tallest traces (default: 18 on a GPU, 14 on the CPU)")
    parser.add_argument("--no-segment", dest="segment", action="store_false", help="leave out the demo's job")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)
    if args.passes < 2 or args.proofs < 4 * args.passes:
        parser.error("it takes at least 2 passes, of at least 4 proofs each")
    device, rng = open_device(args.device), np.random.default_rng(args.seed)
    log_height = args.log_height or (18 if device.target.is_gpu else 14)
    tasks = _tasks(-(-args.proofs // args.passes), log_height, args.segment, rng)
    faults = list(soak(device, tasks, args.passes, rng))
    verdict = f"all proofs of {len(tasks)} jobs on {device.name} verify, repeat and leave memory flat"
    print("\n".join(faults) or verdict)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
