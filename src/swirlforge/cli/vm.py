"""`swirlforge vm prove` and `swirlforge vm verify`"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import astuple
from pathlib import Path
from time import perf_counter
from typing import Any

from tqdm import tqdm

from swirlforge import ProofRejectedError, SwirlforgeError, Tier
from swirlforge.cli.errors import UsageError, explaining
from swirlforge.cli.files import check_writable, is_stream, write_whole
from swirlforge.cli.report import duration
from swirlforge.cli.terminal import note, progress, say
from swirlforge.cluster.store import Store
from swirlforge.protocol import limits
from swirlforge.reading import read_within
from swirlforge.text import counted
from swirlforge.vm import Guest, GuestProver
from swirlforge.vm.guest import DEFAULT_CONFIG
from swirlforge.vm.inputs import read_inputs
from swirlforge.vm.run import Tally
from swirlforge.vm.tree import Layer
from swirlforge.vm.worker import Seconds

_ROWS: dict[str, tuple[Layer, ...]] = {
    "segments": ("app",),
    "leaves": ("leaf",),
    "internal": ("internal-for-leaf", "first-recursive", "recursive"),
}
_COLUMNS = ("proofs", "execution", "recording", "tracing", "proving", "set-up")


def run(action: str, **options: Any) -> None:
    (_prove if action == "prove" else _verify)(**options)


def _prove(
    program: Path,
    config: Path | None,
    output: Path,
    inputs: list[str],
    app: bool,
    baseline: Path | None,
    segment_max_memory: int | None,
    device: str,
    tier: Tier,
    memory_limit: int | None,
    ray: bool | str,
    workers: int | None,
) -> None:
    start = perf_counter()
    for path in filter(None, (output, baseline)):
        check_writable(path)
    guest = _read_guest(program, config, segment_max_memory)
    values = [value for argument in inputs for value in read_inputs(argument)]
    parts = None if is_stream(output) else output.with_name(f"{output.name}.parts")
    with progress("making keys and starting workers"):
        prover = GuestProver(guest, device, tier, memory_limit=memory_limit, ray=ray, workers=workers)
    # Ray reports a lost worker on standard output, where the proof may be going.
    with redirect_stdout(sys.stderr), prover:
        with _progress_bar() as show:
            proof = prover.prove(values, aggregate=not app, parts=parts, progress=show)
        if proof.tally.resumed:
            with progress("verifying, since some proofs came from the disk"):
                guest.verify(proof.file)
        commits = _commit_lines(prover.exe_commit(), None if app else prover.vm_commit())
        if baseline:
            write_whole(baseline, prover.baseline_file())
        write_whole(output, proof.file)
    Store(parts).remove()
    tally = proof.tally
    note(
        f"proved {counted(tally.instructions, 'instruction')} in {counted(tally.proofs['app'], 'segment')} "
        f"in {duration(perf_counter() - start)} ({len(proof.file):,} bytes), and wrote {output}",
        *([f"{counted(tally.resumed, 'proof')} came from {parts}"] if tally.resumed else []),
        *commits,
        "",
        *_time_table(tally),
    )


def _verify(program: Path, config: Path | None, proof_path: Path) -> None:
    guest, file = _read_guest(program, config), _read(proof_path, limits.APP_PROOF_BYTES, ProofRejectedError)
    with progress("making keys and verifying"):
        verified = guest.verify(file)
    say(
        "accepted",
        *_commit_lines(verified.exe_commit, verified.vm_commit),
        f"public values: {bytes(verified.public_values).hex()}",
    )


def _read(path: Path, limit: limits.Limit, error: type[SwirlforgeError] = UsageError) -> bytes:
    with explaining(f"read {path}"):
        return read_within(path, limit, error)


def _read_guest(program: Path, config: Path | None, segment_max_memory: int | None = None) -> Guest:
    try:
        text = DEFAULT_CONFIG if config is None else _read(config, limits.CONFIG_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{config} is not UTF-8 text, as TOML must be") from None
    return Guest(_read(program, limits.PROGRAM_BYTES), text, segment_max_memory)


def _commit_lines(exe_commit: str, vm_commit: str | None) -> list[str]:
    return [f"exe commit: {exe_commit}", *([f"vm commit: {vm_commit}"] if vm_commit else [])]


@contextmanager
def _progress_bar() -> Iterator[Callable[[Tally], None]]:
    with tqdm(desc="proving", leave=False, disable=None, unit="proof") as bar:

        def show(tally: Tally) -> None:
            bar.total = tally.started.total()
            bar.set_postfix({row: sum(map(tally.proofs.__getitem__, layers)) for row, layers in _ROWS.items()})
            bar.update()

        yield show


def _time_table(tally: Tally) -> list[str]:
    lines = [f"{'seconds':<8}" + "".join(f"{column:>11}" for column in _COLUMNS)]
    for row, layers in {**_ROWS, "total": tuple(tally.seconds)}.items():
        if proofs := sum(tally.proofs[layer] for layer in layers):
            seconds = sum((tally.seconds.get(layer, Seconds()) for layer in layers), Seconds())
            lines.append(f"{row:<8}{proofs:>11,}" + "".join(f"{spent:>11.2f}" for spent in astuple(seconds)))
    return lines
