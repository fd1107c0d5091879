"""Each target takes any bytes, and says whether they were accepted. It raises only if a promise is broken."""

import io
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from swirlforge import AirBuilder, Bus, InvalidJobError, InvalidKeyError, ProofRejectedError, keygen, nox
from swirlforge.air.plan import Plan
from swirlforge.inspection.summary import summarize
from swirlforge.library.tapes import build_tape, decode_tape, encode_tape, evaluate_tape
from swirlforge.protocol.hashing import HASH_NAMES
from swirlforge.protocol.job import load_job
from swirlforge.protocol.key import Key
from swirlforge.protocol.key_codec import decode_key, encode_key, encode_key_body, load_key, with_pre_hash
from swirlforge.protocol.metadata_codec import encode_metadata
from swirlforge.protocol.proof_codec import decode_proof, encode_proof
from swirlforge.verifier import verify

_TESTS = Path(__file__).parent.parent / "tests"
_SMALL = ("fib", "preprocessed-cached", "send-receive", "skip-0", "one-row", "bus-65535", "whir-one-round", "bn254-0")
_PLANNED_COLUMNS = 1000


class Target(NamedTuple):
    run: Callable[[bytes], bool]
    seeds: Callable[[], Iterator[bytes]]


@cache
def _key(vector: str) -> Key:
    return load_key(_TESTS / "vectors" / vector / "key.vk")


def _proof(vector: str) -> bytes:
    return (_TESTS / "vectors" / vector / "proof.bin").read_bytes()


def key(data: bytes) -> bool:
    """An accepted key has one encoding, and can be described and planned."""
    try:
        accepted = decode_key(data)
    except InvalidKeyError:
        return False
    assert encode_key(accepted) == data
    # Wider keys only take longer.
    if sum(air.num_public_values + sum(part.width for part in air.parts) for air in accepted.airs) < _PLANNED_COLUMNS:
        repr(summarize(accepted))
        for plan in map(Plan, accepted.airs):
            plan.leaf_chunks(0), plan.sum_chunks(4)
    return True


def sealed_key(data: bytes) -> bool:
    """A byte that chooses the hash, and then a key's body. It gets the right pre-hash."""
    return bool(data) and key(with_pre_hash(data[1:], HASH_NAMES[data[0] % 2]))


def proof(data: bytes) -> bool:
    """A byte that chooses the key, and then a proof. One that decodes has one encoding, and is judged."""
    vector = _SMALL[sum(data[:1]) % len(_SMALL)]
    try:
        assert encode_proof(decode_proof(_key(vector), data[1:])) == data[1:]
    except ProofRejectedError:
        return False
    with suppress(ProofRejectedError):
        verify(_key(vector), data[1:])
        assert data[1:] == _proof(vector)
    return True


def tape(data: bytes) -> bool:
    """Rule words. Those that decode have one encoding, and are run or refused."""
    words = np.frombuffer(data[: len(data) - len(data) % 16], "<u4").reshape(-1, 4)
    part = np.arange(20).reshape(5, 4)
    try:
        decoded = decode_tape(words)
        assert np.array_equal(encode_tape(decoded), words)
        values = evaluate_tape(decoded, part, part, part, preprocessed=part, public_values=range(4), device="cpu")
    except (InvalidKeyError, InvalidJobError):
        return False
    assert values.shape == (len(part), len(decoded.root_rules))
    return True


def formula(data: bytes) -> bool:
    """Nox text. What parses prints to the same noun, and is evaluated and compiled or refused."""
    try:
        parsed = nox.parse(data.decode(errors="surrogateescape"))
    except nox.FormulaSyntaxError as error:
        assert str(error).isprintable()
        return False
    text = nox.noun_text(parsed.noun)
    with suppress(nox.FormulaSyntaxError):  # With brackets round every pair, a long list nests too deep.
        assert nox.noun_text(nox.parse(text).noun) == text
    with suppress(nox.NoxError):
        nox.evaluate(parsed, 3, 5, budget=200)
    with suppress(nox.NoxError):
        nox.to_ptx(parsed, 2)
    return True


@cache
def _job_files() -> dict[str, bytes]:
    air = AirBuilder("Air")
    x, bus = air.columns("x", 2), Bus("bus")
    air.assert_eq(x[0] + air.preprocessed("fixed", [1, 2]), air.public_value("v"), label="sum")
    air.send(bus, x)
    made = keygen(air, params=_key("fib").params, security_bits=0)
    arrays = {"0.common": np.eye(2, dtype=">i2"), "0.preprocessed": np.array([[1], [2]]), "0.public": np.array([2])}
    files = {"key.vk": encode_key(made), "names.json": b'["Air"]', "metadata.json": encode_metadata(made).encode()}
    for name, array in arrays.items():
        np.save(file := io.BytesIO(), array)
        files[f"{name}.npy"] = file.getvalue()
    np.savez_compressed(file := io.BytesIO(), **arrays)
    return files | {"traces.npz": file.getvalue()}


def job(data: bytes) -> bool:
    """A byte that chooses one of a job's files, and then its content. Names come out safe to print."""
    chosen = list(_job_files())[sum(data[:1]) % len(_job_files())]
    with TemporaryDirectory() as folder:
        for name, content in (_job_files() | {chosen: data[1:]}).items():
            if not name.endswith(".npy" if chosen == "traces.npz" else ".npz"):
                Path(folder, name).write_bytes(content)
        try:
            loaded = load_job(folder)
        except (InvalidJobError, InvalidKeyError) as error:
            assert str(error).isprintable()
            return False
        assert repr(summarize(loaded.key, loaded.traces, loaded.names)).replace("\n", "").isprintable()
    return True


def _formulas() -> Iterator[bytes]:
    for line in (_TESTS / "nox_cases.jsonl").read_text().splitlines():
        if len(text := json.loads(line)["formula"]) < 400:
            yield text.encode()


TARGETS = {
    "key": Target(key, lambda: (encode_key(_key(name)) for name in _SMALL)),
    "sealed-key": Target(
        sealed_key, lambda: (bytes([HASH_NAMES.index(each.hash)]) + encode_key_body(each) for each in map(_key, _SMALL))
    ),
    "proof": Target(proof, lambda: (bytes([number]) + _proof(name) for number, name in enumerate(_SMALL))),
    "tape": Target(tape, lambda: (encode_tape(build_tape(_key(name).airs[0])).tobytes() for name in _SMALL[:2])),
    "nox": Target(formula, _formulas),
    "job": Target(job, lambda: (bytes([number]) + data for number, data in enumerate(_job_files().values()))),
}
