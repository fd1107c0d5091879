"""Makes the benchmark's jobs, races swirlforge against OpenVM's prover on them, and prints the tables."""

import argparse
import sys
from pathlib import Path
from typing import Any

from benchmarks.chart import svg
from benchmarks.jobs import JobMaker
from benchmarks.process import BenchmarkError
from benchmarks.provers import VARIANTS, OpenVM, Swirlforge
from benchmarks.race import Race, prepare
from benchmarks.report import markdown
from benchmarks.results import Result, hardware, merge, read_json, write_json
from benchmarks.suite import Recipe, Stream, suite

_ROOT = Path(__file__).resolve().parent.parent
_WORK = _ROOT / "build" / "benchmarks"
_TIERS = ("auto", "tape", "compiled")


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="JOB", help="the jobs to run (default: all)")
    add("--device", choices=("cuda", "cpu"), default="cuda", help="where both provers run (default: cuda)")
    add("--only", choices=("jobs", "ours", "peer"), help="only make the jobs, or time one prover alone")
    add("--guests", type=Path, metavar="DIR", help="OpenVM's benchmarks/guest folder (default: our own guests)")
    add("--shrink", type=int, choices=range(11), default=0, metavar="K", help="cut segments down by 2^K")

    add = parser.add_argument_group("timing").add_argument
    add("--runs", type=_positive, metavar="N", help="timed proofs in a turn (default: 5, or 3 on the CPU)")
    add("--turns", type=_positive, default=1, metavar="N", help="turns that each prover has at a job (default: 1)")
    add("--tier", choices=_TIERS, default="compiled", help="our tier (default: compiled)")
    add("--variants", nargs="*", choices=VARIANTS, help="ours to time too (default: both on a GPU, none on a CPU)")
    add("--cold", choices=_TIERS, help="also time our first proof with an empty cache, on this tier")
    add("--timeout", type=_positive, default=900, metavar="S", help="seconds that one process may take (default: 900)")

    add = parser.add_argument_group("files").add_argument
    add("--bridge", type=Path, default=_ROOT / "bridge/target/timing", metavar="DIR", help="the bridge's binaries")
    add("--jobs", type=Path, default=_WORK / "jobs", metavar="DIR", help="where jobs are kept")
    add("--children", type=Path, default=_WORK / "children", metavar="DIR", help="where child proofs are kept")
    add("--tiny", type=Path, default=_ROOT / "src/swirlforge/demo", metavar="JOB", help="the tiny job")
    add("--json", type=Path, default=_WORK / "results.json", metavar="FILE", help="where the results are written")
    add("--baseline", type=Path, metavar="FILE", help="with --only ours: take the peer's times from these results")
    add("--report", type=Path, nargs="+", metavar="FILE", help="run nothing: print the tables of these results")
    add("--svg", type=Path, metavar="FILE", help="also write the chart by phase")
    return parser


def _chosen(args: argparse.Namespace) -> dict[str, Recipe]:
    recipes = suite(args.guests, args.tiny, args.shrink)
    for name in args.names:
        if name not in recipes:
            raise BenchmarkError(f"there is no job {name}; there are {', '.join(recipes)}")
    return {name: recipes[name] for name in args.names or recipes}


def _contestants(args: argparse.Namespace) -> Race:
    openvm = OpenVM(args.bridge, args.device, args.timeout)
    variants = list(VARIANTS) * (args.device == "cuda") if args.variants is None else args.variants
    ours = Swirlforge(args.device, args.tier, args.timeout, variants) if args.only in (None, "ours") else None
    with_peer = args.only in (None, "peer")
    for name in ["export", "verify", *([args.device] if with_peer else [])]:
        if not openvm.binary(name).exists():
            raise BenchmarkError(f"{openvm.binary(name)} is not built: see docs/bridge.md")
    runs = args.runs or (3 if args.device == "cpu" else 5)
    return Race(openvm, ours, with_peer, runs, args.turns, args.cold)


def _show(args: argparse.Namespace, setting: dict[str, Any], results: list[Result]) -> list[Result]:
    print(markdown(setting, results))
    if args.svg:
        args.svg.write_text(svg(results))
    return results


def _run(args: argparse.Namespace) -> list[Result]:
    if args.report:
        return _show(args, *merge(args.report))
    if args.baseline and args.only != "ours":
        raise BenchmarkError("--baseline goes with --only ours")
    recipes, race = _chosen(args), _contestants(args)
    setting = {
        "hardware": hardware(args.device),
        "device": args.device,
        "guests": "openvm" if args.guests else "own",
        "shrink": args.shrink,
        "tier": args.tier,
        "cold_tier": args.cold,
        "peer_from_earlier_run": bool(args.baseline),
    }
    baseline = {r.job: r.peer for r in read_json(args.baseline, setting)[1]} if args.baseline else {}
    by_name = {name: Result(name, peer=baseline.get(name)) for name in recipes}
    results = list(by_name.values())

    maker = JobMaker(race.openvm, args.jobs, args.children)
    folders = prepare(recipes, by_name, maker, race.ours if args.tier != "tape" else None)
    if args.only == "jobs":
        print("\n".join(map(str, folders.values())))
        return results
    for name, folder in folders.items():
        (race.run_stream if isinstance(recipes[name], Stream) else race.run)(folder, by_name[name])
        # After every job, so that a run that is cut short keeps what it found.
        write_json(args.json, setting, results)
    return _show(args, setting, results)


def main() -> int:
    try:
        results = _run(_parser().parse_intermixed_args())
    except (BenchmarkError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 1 if any(result.errors for result in results) else 0


if __name__ == "__main__":
    sys.exit(main())
