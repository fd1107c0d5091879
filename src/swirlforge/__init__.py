"""A compiling prover and a verifier for SWIRL, the proof system of the OpenVM zkVM. See docs/usage.md."""

from importlib import import_module
from typing import TYPE_CHECKING

from swirlforge.errors import (
    DeviceError,
    InvalidAirError,
    InvalidJobError,
    InvalidKeyError,
    InvalidParamsError,
    OutOfMemoryError,
    ProofRejectedError,
    SwirlforgeError,
    WrongTraceError,
)

__version__ = "0.1.0"

__all__ = [
    "AirBuilder",
    "Bus",
    "DeviceError",
    "Expr",
    "ExprArray",
    "InvalidAirError",
    "InvalidJobError",
    "InvalidKeyError",
    "InvalidParamsError",
    "Job",
    "Key",
    "LoadedTraces",
    "Memory",
    "OutOfMemoryError",
    "P",
    "Params",
    "Profile",
    "ProofRejectedError",
    "Prover",
    "Report",
    "Statement",
    "Summary",
    "SwirlforgeError",
    "Tier",
    "Trace",
    "TraceStatement",
    "WrongTraceError",
    "check",
    "commit_matrix",
    "decode_key",
    "decode_proof",
    "encode_key",
    "keygen",
    "load_job",
    "load_key",
    "preset",
    "save_job",
    "summarize",
    "verify",
]

if TYPE_CHECKING:
    from swirlforge.builder.air import AirBuilder
    from swirlforge.builder.buses import Bus
    from swirlforge.builder.expressions import Expr, ExprArray
    from swirlforge.builder.keygen import keygen
    from swirlforge.debugger import Report, check
    from swirlforge.inspection.summary import Summary, summarize
    from swirlforge.job_writer import save_job
    from swirlforge.protocol.field import P
    from swirlforge.protocol.job import Job, load_job
    from swirlforge.protocol.key import Key, Params
    from swirlforge.protocol.key_codec import decode_key, encode_key, load_key
    from swirlforge.protocol.presets import preset
    from swirlforge.protocol.proof_codec import decode_proof
    from swirlforge.protocol.trace import Trace
    from swirlforge.prover.loading import LoadedTraces, commit_matrix
    from swirlforge.prover.profile import Profile
    from swirlforge.prover.prover import Memory, Prover, Tier
    from swirlforge.verifier import Statement, TraceStatement, verify
else:
    # Each name is imported at its first use, so that `--help` waits for neither NumPy nor the compiler.
    _HOMES = {
        "AirBuilder": "builder.air",
        "Bus": "builder.buses",
        "Expr": "builder.expressions",
        "ExprArray": "builder.expressions",
        "keygen": "builder.keygen",
        "Report": "debugger",
        "check": "debugger",
        "Summary": "inspection.summary",
        "summarize": "inspection.summary",
        "save_job": "job_writer",
        "Params": "protocol.key",
        "encode_key": "protocol.key_codec",
        "preset": "protocol.presets",
        "decode_proof": "protocol.proof_codec",
        "commit_matrix": "prover.loading",
        "P": "protocol.field",
        "Job": "protocol.job",
        "load_job": "protocol.job",
        "Key": "protocol.key",
        "decode_key": "protocol.key_codec",
        "load_key": "protocol.key_codec",
        "Trace": "protocol.trace",
        "Profile": "prover.profile",
        "LoadedTraces": "prover.loading",
        "Prover": "prover.prover",
        "Memory": "prover.prover",
        "Tier": "prover.prover",
        "Statement": "verifier",
        "TraceStatement": "verifier",
        "verify": "verifier",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
