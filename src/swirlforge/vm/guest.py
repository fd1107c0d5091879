"""A guest program with its configuration, and OpenVM's verdict on its proofs."""

import json
import re
from codecs import BOM_UTF8
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import NamedTuple, cast

from swirlforge.cluster.store import identity
from swirlforge.errors import ProofRejectedError
from swirlforge.protocol.key_codec import decode_key
from swirlforge.protocol.limits import STARK_PROOF_BYTES
from swirlforge.protocol.proof_codec import decode_proof
from swirlforge.vm.stages import Stages, import_extension

DEFAULT_CONFIG = "[app_vm_config.rv32i]\n[app_vm_config.rv32m]\n[app_vm_config.io]\n"
"""What `cargo openvm` takes when there is no openvm.toml."""


class Verified(NamedTuple):
    exe_commit: str
    vm_commit: str | None
    """An app proof has none."""
    public_values: list[int]


@dataclass(frozen=True)
class Guest:
    program: bytes
    """The content of an ELF file, or of a `.vmexe` file."""
    config: str = DEFAULT_CONFIG
    """The text of an openvm.toml."""
    segment_max_memory: int | None = None
    """OpenVM cuts a segment where its own prover would need this many bytes. The default is 15 GiB."""

    @cached_property
    def stages(self) -> Stages:
        return cast(Stages, import_extension().Stages(self.program, self.config, self.segment_max_memory))

    @property
    def identity(self) -> bytes:
        return identity(import_extension().__version__, *astuple(self))

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), astuple(self)

    def verify(self, file: bytes) -> Verified:
        """Raises ProofRejectedError unless OpenVM's SDK accepts this app proof or STARK proof for this program."""
        file = file.removeprefix(BOM_UTF8)
        # A STARK proof is JSON, and an app proof is binary.
        aggregated = bool(re.match(rb'\s*\{\s*"', file))
        if aggregated:
            # OpenVM's decoder believes lengths, so a few bytes that list billions of empty rows would fill the memory.
            proof = _proof_in(file)
            decode_proof(decode_key(self.stages.key("recursive")["content"]), proof)
        values = self.stages.verify(file, aggregated)
        return Verified(self.stages.exe_commit(), self.stages.vm_commit() if aggregated else None, values)


def _proof_in(stark_file: bytes) -> bytes:
    STARK_PROOF_BYTES.check(len(stark_file), "it is JSON, as a STARK proof is, but", ProofRejectedError)
    try:
        return bytes.fromhex(json.loads(stark_file)["proof"])
    except (ValueError, TypeError, KeyError, RecursionError):
        raise ProofRejectedError('it is malformed: a STARK proof is JSON, with hex digits under "proof"') from None
