"""The verifier accepts OpenVM's proofs, with OpenVM's transcript, and rejects any change to them."""

from dataclasses import fields

import numpy as np
import pytest
from naive.hashing import RoundByRound
from naive.poseidon2 import NaiveHash
from sample_airs import fibonacci_air
from vectors_index import VECTORS, golden, job_of

from swirlforge.errors import ProofRejectedError
from swirlforge.protocol.field import P
from swirlforge.protocol.hashing import default_hash
from swirlforge.protocol.proof import Proof
from swirlforge.protocol.proof_codec import decode_proof, encode_proof
from swirlforge.verifier import verify

SAMPLED = 1 << 31
PROOF_FIELDS = [field.name for field in fields(Proof) if field.name != "shape"]


class WithSponge:
    """The real hash, with another transcript."""

    def __init__(self, sponge):
        hasher = default_hash()
        self.hash_rows, self.climb, self.transcript = hasher.hash_rows, hasher.climb, lambda: sponge


class RecordingSponge(RoundByRound):
    def __init__(self):
        self.sponge = default_hash().transcript()
        self.log = []

    def observe(self, values):
        self.log += values.tolist()
        self.sponge.observe(values)

    def observe_digest(self, digest):
        self.log += digest.tolist()
        self.sponge.observe_digest(digest)

    def sample(self, count):
        values = self.sponge.sample(count)
        self.log += [value | SAMPLED for value in values]
        return values


def arrays_of(value):
    return [array for item in value for array in arrays_of(item)] if isinstance(value, list) else [value]


def editable(name, field):
    """A vector's proof, and flat views of the arrays in one of its fields."""
    proof = decode_proof(job_of(name).key, VECTORS[name].proof.read_bytes())
    return proof, [array.reshape(-1) for array in arrays_of(getattr(proof, field)) if array.size]


@pytest.mark.parametrize("name", [name for name, vector in VECTORS.items() if vector.transcript.exists()])
def test_accepts_with_openvms_transcript_and_returns_the_statement(name):
    job, sponge = job_of(name), RecordingSponge()
    statement = verify(job.key, VECTORS[name].proof.read_bytes(), WithSponge(sponge))
    assert sponge.log == np.load(VECTORS[name].transcript).tolist()
    assert list(statement.traces) == sorted(job.traces)
    for index, trace in job.traces.items():
        found = statement.traces[index]
        assert (found.height, found.public_values) == (len(trace.common), tuple(trace.public_values))
        assert len(found.cached_commitments) == len(trace.cached)


def test_the_statement_has_the_cached_commitments_of_the_proofs_head():
    data = VECTORS["preprocessed-cached"].proof.read_bytes()
    found = verify(job_of("preprocessed-cached").key, data).traces[0].cached_commitments
    assert np.array_equal(found, np.frombuffer(data, "<u4", count=16, offset=49).reshape(2, 8))


def test_accepts_with_the_naive_hash():
    assert verify(job_of("fib").key, VECTORS["fib"].proof.read_bytes(), NaiveHash()).traces[0].height == 64


@pytest.mark.parametrize("field", PROOF_FIELDS)
def test_rejects_any_one_field_changed(field):
    name = "degree-2"
    proof, arrays = editable(name, field)
    assert arrays
    for array in arrays:
        for index in {0, array.size // 2, array.size - 1}:
            honest = int(array[index])
            array[index] = (honest + 1) % P
            with pytest.raises(ProofRejectedError):
                verify(job_of(name).key, encode_proof(proof))
            array[index] = honest


@pytest.mark.parametrize(
    ("field", "step"),
    [
        ("logup_witness", "LogUp"),
        ("mu_witness", "WHIR batching"),
        ("folding_witnesses", "WHIR folding"),
        ("query_witnesses", "WHIR queries"),
    ],
)
def test_a_witness_below_the_smallest_fails_its_proof_of_work(field, step):
    proof, (witnesses,) = editable("vm-sort", field)
    witnesses[np.flatnonzero(witnesses)[0]] -= 1
    with pytest.raises(ProofRejectedError, match=f"{step}: the proof of work is wrong"):
        verify(job_of("vm-sort").key, encode_proof(proof))


def test_a_proof_of_work_of_no_bits_takes_any_witness():
    job = job_of("no-grinding")
    proof, (witness,) = editable("no-grinding", "mu_witness")
    witness[0] = 5
    assert list(verify(job.key, encode_proof(proof)).traces) == sorted(job.traces)


def test_rejects_another_height():
    data = bytearray(VECTORS["all-short"].proof.read_bytes())
    data[41] -= 1
    with pytest.raises(ProofRejectedError, match="LogUp"):
        verify(job_of("all-short").key, bytes(data))


def test_rejects_the_proof_of_another_key():
    with pytest.raises(ProofRejectedError):
        verify(job_of("preprocessed").key, VECTORS["fib"].proof.read_bytes())


def test_arguments_of_the_wrong_type_do_not_blame_the_proof():
    key, proof, vector = job_of("fib").key, golden("fib"), VECTORS["fib"]
    for wrong in (fibonacci_air(), job_of("fib"), vector.key, vector.key.read_bytes(), None):
        with pytest.raises(TypeError, match=f"the key must be a Key, .* not {type(wrong).__name__}"):
            verify(wrong, proof)
    for wrong in (key, decode_proof(key, proof), vector.proof, str(vector.proof), len(proof), np.zeros(9, np.uint32)):
        with pytest.raises(TypeError, match=f"the proof must be bytes, not {type(wrong).__name__}"):
            verify(key, wrong)


def test_a_proof_may_lie_in_any_kind_of_bytes():
    key, proof = job_of("fib").key, golden("fib")
    for data in (bytearray(proof), memoryview(proof), memoryview(proof[::-1])[::-1]):
        assert verify(key, data) == verify(key, proof)
