"""`python -m benchmarks.refusals`: the time and memory that `swirlforge verify` takes to refuse what is too large."""

import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from swirlforge import encode_key, load_key
from swirlforge.protocol import limits
from swirlforge.protocol.key import Interaction
from swirlforge.protocol.nodes import Entry, Op, Operation, Variable

_FIB = Path(__file__).parent.parent / "tests" / "vectors" / "fib"
_SPARSE_BYTES = 100 * 10**9


def _oversized_keys() -> Iterator[tuple[str, bytes]]:
    """The fault comes last, after as much as the limits allow."""
    key = load_key(_FIB / "key.vk")
    (small,) = key.airs
    blank = replace(small, nodes=[], constraints=())
    nodes = {"nodes": [Operation(Op.ADD, 300, 300, 1)] * limits.NODES.most}
    interactions = {"interactions": (Interaction((300,) * 4, 300, 300, 1),) * limits.INTERACTIONS.most}
    constraints = {"constraints": (300,) * limits.CONSTRAINTS.most}
    for name, fields in {
        "nodes": nodes,
        "nodes, constraints and interactions": nodes | interactions | constraints,
    }.items():
        yield f"{name} at their limits, then more", encode_key(replace(key, airs=(replace(blank, **fields), small)))
    share = limits.AIRS.most
    spread = replace(
        small,
        nodes=[Operation(Op.ADD, 1, 300, 1)] * (limits.NODES.most // share),
        unused=[Variable(Entry.MAIN, 0, 0, 0)] * (limits.UNUSED_VARIABLES.most // share),
        **{name: items[: len(items) // share] for name, items in (interactions | constraints).items()},
    )
    yield (
        "all lists and AIRs at their limits, then more",
        encode_key(replace(key, airs=(spread,) * (share - 1) + (replace(spread, unused=[*spread.unused] * 2),))),
    )
    yield "a trillion columns", encode_key(replace(key, airs=(replace(small, common_width=10**12),)))


def _write_files(folder: Path) -> None:
    for name, data in _oversized_keys():
        (folder / f"key: {name}").write_bytes(data)
    for role, start in {"key": "key.vk", "proof": "proof.bin"}.items():
        (path := folder / f"{role}: 100 GB").write_bytes((_FIB / start).read_bytes())
        os.truncate(path, _SPARSE_BYTES)
        (folder / f"{role}: endless").symlink_to("/dev/zero")


def _measure(name: str, key: Path, proof: Path) -> None:
    with subprocess.Popen([sys.executable, "-m", "swirlforge", "verify", key, proof], stdout=-1, stderr=-2) as process:
        answer = process.stdout.read().decode().splitlines()[0].split(": ")[-1]
        usage = os.wait4(process.pid, 0)[2]
    print(f"{name:<70}{usage.ru_utime + usage.ru_stime:6.2f} s{usage.ru_maxrss * 1024 / 1e6:6.0f} MB  {answer[-70:]}")


def main() -> None:
    with TemporaryDirectory() as folder:
        # In another process, as a child's peak memory starts from its parent's.
        (writer := get_context("spawn").Process(target=_write_files, args=(Path(folder),))).start()
        writer.join()
        _measure("a right key and proof", _FIB / "key.vk", _FIB / "proof.bin")
        for path in sorted(Path(folder).iterdir()):
            files = (path, _FIB / "proof.bin") if path.name.startswith("key") else (_FIB / "key.vk", path)
            _measure(path.name, *files)


if __name__ == "__main__":
    main()
