"""The host's kernels, for compiling them ahead of time. Otherwise each is compiled at its first call."""

from typing import Any

from swirlforge.compiler.kernel import Kernel
from swirlforge.kernels.hashing import HASHERS, Hasher
from swirlforge.kernels.host_formulas import combine_rows, run_operations
from swirlforge.kernels.host_hash import climb_paths, exchange_canonical, hash_row_major
from swirlforge.kernels.host_rows import FORMULAS, apply_formula
from swirlforge.kernels.transcript import observe_digest
from swirlforge.protocol.hashing import HashName
from swirlforge.runtime.linking import host_code


def host_kernels(hasher: Hasher) -> list[tuple[Kernel, tuple[Any, ...]]]:
    """All that reading a key and verifying can call, each with its specialisation."""
    hashing = [hash_row_major, climb_paths, exchange_canonical] + [observe_digest] * (not hasher.digests_are_fields)
    return [
        *((body, (hasher,)) for body in hashing),
        *((apply_formula, (name,)) for name in FORMULAS),
        *((body, ()) for body in (combine_rows, run_operations)),
    ]


def compile_host_kernels(hash: HashName) -> None:
    for body, specialisation in host_kernels(HASHERS[hash]):
        host_code(body, *specialisation)
