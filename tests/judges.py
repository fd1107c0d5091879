"""Both verifiers, for keys and proofs that a test has made."""

import os
import resource
import signal
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from test_openvm import ACCEPTED, REJECTED, VERIFIER

from swirlforge import ProofRejectedError, decode_key, encode_key, verify

_OPENVM_MEMORY = 1 << 29


def assert_accepted(key, proof):
    """Gives the statement. Our verifier gets the key from its bytes, as OpenVM's does."""
    _assert_openvm_says(ACCEPTED, key, proof)
    return verify(decode_key(encode_key(key)), proof)


def assert_rejected(key, proof):
    _assert_openvm_says(REJECTED, key, proof)
    try:
        verify(key, proof)
    except ProofRejectedError as error:
        return str(error)
    raise AssertionError("the proof is accepted")


def openvm_verdicts(key_path, proofs):
    """For each proof: `accepted`, `rejected:` with the reason, or `aborted` if it ran out of memory."""
    verdicts = []
    while len(verdicts) < len(proofs):
        done = subprocess.run(
            [VERIFIER, key_path, "--batch"],
            input=b"".join(len(proof).to_bytes(8, "little") + proof for proof in proofs[len(verdicts) :]),
            env={**os.environ, "RAYON_NUM_THREADS": "1", "RUST_BACKTRACE": "0"},
            preexec_fn=_limit_memory,
            capture_output=True,
        )
        assert done.returncode in (0, -signal.SIGABRT), done.stderr
        verdicts += done.stdout.decode().splitlines()
        verdicts += ["aborted"] if done.returncode else []
    return verdicts


def _limit_memory():
    resource.setrlimit(resource.RLIMIT_AS, (_OPENVM_MEMORY, _OPENVM_MEMORY))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _assert_openvm_says(status, key, proof):
    """Outside CI it may not be built, which test_openvm.py reports."""
    if VERIFIER.exists() or os.environ.get("CI") == "true":
        with TemporaryDirectory() as folder:
            Path(folder, "key").write_bytes(encode_key(key))
            Path(folder, "proof").write_bytes(proof)
            done = subprocess.run([VERIFIER, "key", "proof"], cwd=folder, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
