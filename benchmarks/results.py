"""What a race found, and its JSON form."""

import json
import os
import platform
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.floors import Work
from benchmarks.process import BenchmarkError, run
from benchmarks.provers import Timing
from benchmarks.suite import HELD_OUT, TINY


@dataclass
class Result:
    """A prover has a timing only if OpenVM's verifier accepted its proofs."""

    job: str
    ours: Timing | None = None
    peer: Timing | None = None
    variants: dict[str, Timing] = field(default_factory=dict)
    work: dict[str, Work] = field(default_factory=dict)
    """By phase."""
    rates: dict[str, float] = field(default_factory=dict)
    """A stream has these, in proofs a second, and no timings."""
    errors: list[str] = field(default_factory=list)

    @property
    def counts(self) -> bool:
        """Whether it belongs in the mean."""
        return self.job != TINY and self.job not in HELD_OUT

    def speed(self, timing: Timing | None) -> float | None:
        """Above 1 when this timing of ours is the faster."""
        return self.peer.seconds / timing.seconds if timing and self.peer else None

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> "Result":
        ours, peer = (Timing.from_json(entry[side]) if entry.get(side) else None for side in ("ours", "peer"))
        variants = {name: Timing.from_json(timing) for name, timing in entry.get("variants", {}).items()}
        work = {phase: Work(**counts) for phase, counts in entry.get("work", {}).items()}
        return cls(entry["job"], ours, peer, variants, work, entry.get("rates", {}), entry["errors"])


def hardware(device: str) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    model = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), None)
    cpu = f"{os.cpu_count()} cores of {model or platform.machine()}"
    if device == "cpu":
        return cpu + ", held to AVX2" * (os.environ.get("SWIRLFORGE_AVX512") == "0")
    try:
        gpus = run(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"], timeout=30)
    except BenchmarkError:
        return f"an unknown GPU beside {cpu}"
    name, _, driver = gpus.partition("\n")[0].rpartition(", ")
    return f"{name} (driver {driver}) beside {cpu}"


def write_json(path: Path, setting: dict[str, Any], results: list[Result]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({**setting, "jobs": [asdict(result) for result in results]}, indent=1) + "\n")


def read_json(path: Path, like: dict[str, Any] | None = None) -> tuple[dict[str, Any], list[Result]]:
    """A race's setting and results. With `like`, it must be over the same jobs as that setting."""
    try:
        setting = json.loads(path.read_text())
        results = [Result.from_json(entry) for entry in setting.pop("jobs")]
        for name in ("device", "guests", "shrink"):
            if setting[name] != (like or setting)[name]:
                raise BenchmarkError(f"{path} has {name} {setting[name]}, which differs from the other race's")
    except (ValueError, KeyError, TypeError, AttributeError):
        raise BenchmarkError(f"{path} is not the JSON of a race") from None
    return setting, results


def merge(paths: Sequence[Path]) -> tuple[dict[str, Any], list[Result]]:
    """Each job comes whole from the last file that measured it, so no ratio mixes two runs."""
    first, _ = read_json(paths[0])
    races = [read_json(path, first) for path in paths]
    by_name: dict[str, Result] = {}
    for _, results in races:
        by_name |= {r.job: r for r in results if r.ours or r.peer or r.rates or r.job not in by_name}
    machines = "; ".join(dict.fromkeys(setting["hardware"] for setting, _ in races))
    earlier = any(setting["peer_from_earlier_run"] for setting, _ in races)
    return {**first, "hardware": machines, "peer_from_earlier_run": earlier}, list(by_name.values())
