"""`python -m benchmarks.startup BINARIES [KEY PROOF]...`: the verifier beside OpenVM's, and the time to a first result.

Both verifiers run on one thread, in turns, and are timed by the CPU time that they use. Both are warm: OpenVM's time is
that of a batch of proofs in one process, less that of a process which loads the key and verifies one.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

import swirlforge
from benchmarks.jobs import unpack
from benchmarks.process import BenchmarkError, Word, log
from benchmarks.provers import OpenVM
from benchmarks.results import hardware
from swirlforge import AirBuilder, P, Prover, Trace, keygen, load_key, verify

_DEMO = Path(swirlforge.__file__).with_name("demo")
_DEMO_PROOF = Path(__file__).parent.parent / "tests" / "vectors" / "vm-sort-proof" / "proof.bin"
_TIMEOUT = 600
_PROOFS_IN_A_TURN = 5
_SMALL_HEIGHT = 1024


class Spent(NamedTuple):
    """In seconds. CPU time counts all threads, and the child processes that have ended."""

    wall: float
    cpu: float


def timed(work: Callable[[], object]) -> Spent:
    def clocks() -> tuple[float, float]:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), time.process_time() + children.ru_utime + children.ru_stime

    before = clocks()
    work()
    return Spent(*(end - start for start, end in zip(before, clocks(), strict=True)))


def process(command: Sequence[Word], **environment: str) -> Spent:
    def work() -> None:
        words = list(map(str, command))
        done = subprocess.run(words, env={**os.environ, **environment}, capture_output=True, timeout=_TIMEOUT)
        if done.returncode:
            raise BenchmarkError(f"`{' '.join(words)}` ended with status {done.returncode}:\n{done.stderr.decode()}")

    return timed(work)


def openvm_batch(peer: OpenVM, key_path: Path, proof: bytes, count: int) -> float:
    """The CPU time of a process that verifies the proof so many times."""

    def work() -> None:
        command, environment = [peer.binary("verify"), key_path, "--batch"], {**os.environ, "RAYON_NUM_THREADS": "1"}
        done = subprocess.run(command, stdin=batch, env=environment, capture_output=True, text=True, timeout=_TIMEOUT)
        if done.stdout.splitlines() != ["accepted"] * count:
            raise BenchmarkError(f"OpenVM's verifier did not accept the proof:\n{done.stdout}{done.stderr}")

    with tempfile.TemporaryFile() as batch:
        batch.write((len(proof).to_bytes(8, "little") + proof) * count)
        batch.seek(0)
        return timed(work).cpu


def verifier_row(peer: OpenVM, key_path: Path, proof_path: Path, runs: int) -> list[str]:
    proof, key = proof_path.read_bytes(), load_key(key_path)
    verify(key, proof)
    decoding, first, ours, theirs = [], [], [], []
    for _ in range(runs):
        decoding.append(timed(partial(load_key, key_path)).cpu)
        first.append(timed(partial(verify, load_key(key_path), proof)).cpu)
        ours.append(mean(timed(partial(verify, key, proof)).cpu for _ in range(_PROOFS_IN_A_TURN)))
        start, whole = (openvm_batch(peer, key_path, proof, count) for count in (1, 1 + _PROOFS_IN_A_TURN))
        theirs.append((whole - start) / _PROOFS_IN_A_TURN)
    times = [_spread(seconds, 1000, 1) for seconds in (decoding, first, ours, theirs)]
    return [proof_path.parent.name, f"{len(proof) / 1e6:.2f}", *times, f"{median(theirs) / median(ours):.1f}x"]


def process_rows(peer: OpenVM, runs: int, cold_runs: int) -> Iterator[list[str]]:
    ours: list[Word] = [sys.executable, "-m", "swirlforge"]
    with tempfile.TemporaryDirectory() as scratch:
        proof, loose = Path(scratch, "proof"), Path(scratch, "loose")
        unpack(_DEMO, loose)
        light: dict[str, list[Word]] = {
            "`python -c pass`": [sys.executable, "-c", "pass"],
            "`import swirlforge`": [sys.executable, "-c", "import swirlforge"],
            "`swirlforge --help`": [*ours, "--help"],
            "`openvm-cpu prove`": [peer.binary("cpu"), "prove", loose, proof],
        }
        for name, command in light.items():
            yield _row(name, [process(command) for _ in range(runs)])
        compiling: dict[str, list[Word]] = {
            "verify": [*ours, "verify", _DEMO, _DEMO_PROOF],
            "prove": [*ours, "prove", _DEMO, "--device", "cpu", "-o", proof],
        }
        for name, command in compiling.items():
            caches = [tempfile.mkdtemp(dir=scratch) for _ in range(cold_runs)]
            yield _row(f"`swirlforge {name}`, cache empty", [process(command, SWIRLFORGE_CACHE=c) for c in caches])
            warm = [process(command, SWIRLFORGE_CACHE=caches[0]) for _ in range(runs)]
            yield _row(f"`swirlforge {name}`, cache warm", warm)
        peer.verify(_DEMO / "key.vk", proof)


def prove_recurrence(factor: int) -> None:
    """Write the AIR of x'' = x' + factor·x, make its key, and prove it."""
    air = AirBuilder("Recurrence")
    a, b = air.column("a"), air.column("b")
    air.when_first_row().assert_eq([a, b], [0, 1])
    air.when_transition().assert_eq([a.next, b.next], [b, b + factor * a])
    numbers = [0, 1]
    while len(numbers) <= _SMALL_HEIGHT:
        numbers.append((numbers[-1] + factor * numbers[-2]) % P)
    trace = Trace(np.array([numbers[:-1], numbers[1:]]).T)
    Prover(keygen(air, max_height=_SMALL_HEIGHT), "cpu").prove({0: trace})


def edit_row(runs: int) -> list[str]:
    # A cache of its own, so that no earlier run has seen the changed constraints.
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, SWIRLFORGE_CACHE=cache):
        prove_recurrence(2)
        spent = [timed(partial(prove_recurrence, 3 + run)) for run in range(runs)]
    return _row("change a constraint, and prove again in the same process", spent)


def _row(name: str, spent: Sequence[Spent]) -> list[str]:
    return [name, *(_spread(seconds, 1, 2) for seconds in zip(*spent, strict=True))]


def _spread(seconds: Sequence[float], scale: int, digits: int) -> str:
    middle, least, most = (f"{pick(seconds) * scale:.{digits}f}" for pick in (median, min, max))
    return f"{middle} ({least} to {most})"


def _print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def _print_header(*cells: str) -> None:
    print()
    _print_row(*cells)
    _print_row("---", *["---:"] * (len(cells) - 1))


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.startup", description=__doc__)
    parser.add_argument("binaries", type=Path, help="the folder with openvm-verify and openvm-cpu")
    parser.add_argument("files", type=Path, nargs="*", metavar="KEY PROOF", help="more proofs, beside that of vm-sort")
    parser.add_argument("--runs", type=int, default=9, help="of each measurement (default: 9)")
    parser.add_argument("--cold-runs", type=int, default=3, help="of those with an empty cache (default: 3)")
    parser.add_argument("--only", choices=("verifier", "processes"), help="print one of the two tables")
    options = parser.parse_args()
    if len(options.files) % 2 or min(options.runs, options.cold_runs) < 1:
        parser.error("give a proof after each key, and at least one run")
    peer, files = OpenVM(options.binaries, "cpu", _TIMEOUT), [_DEMO / "key.vk", _DEMO_PROOF, *options.files]

    print(f"On {hardware('cpu')}. Medians, with the least and the most.")
    if options.only != "processes":
        _print_header("proof", "MB", "key decoding, ms", "key's first proof, ms", "verify, ms", "OpenVM, ms", "speed")
        for key, proof in zip(files[::2], files[1::2], strict=True):
            _print_row(*verifier_row(peer, key, proof, options.runs))
    if options.only != "verifier":
        _print_header("vm-sort, as whole processes", "wall, s", "CPU, s")
        for row in process_rows(peer, options.runs, options.cold_runs):
            _print_row(*row)
        _print_row(*edit_row(options.runs))


if __name__ == "__main__":
    try:
        main()
    except (BenchmarkError, swirlforge.SwirlforgeError, OSError) as error:
        log(f"FAILED: {error}")
        sys.exit(1)
