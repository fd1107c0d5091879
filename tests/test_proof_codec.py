"""Proofs decode against their shape and encode to OpenVM's bytes."""

from dataclasses import replace

import pytest
from vectors_index import VECTORS, job_of

from swirlforge.errors import ProofRejectedError
from swirlforge.protocol.field import P
from swirlforge.protocol.proof_codec import decode_proof, encode_proof


def rejected(name, data, message):
    with pytest.raises(ProofRejectedError, match=message):
        decode_proof(job_of(name).key, data)


def with_word(data, offset, value):
    return data[:offset] + value.to_bytes(4, "little") + data[offset + 4 :]


@pytest.mark.parametrize("name", VECTORS)
def test_round_trip(name):
    data = VECTORS[name].proof.read_bytes()
    assert encode_proof(decode_proof(job_of(name).key, data)) == data


def test_truncation_and_trailing_bytes():
    data = VECTORS["mixture"].proof.read_bytes()
    for size in [*range(150), *range(150, len(data), 211), len(data) - 1]:
        rejected("mixture", data[:size], "ends too early")
    rejected("mixture", data + b"\0", "1 more byte")


@pytest.mark.parametrize("name", ["preprocessed-cached", "whir-one-round"])
def test_no_word_may_be_out_of_range(name):
    """Each word after the set of present AIRs is a length, a height or an F, and none of those can be p."""
    data = VECTORS[name].proof.read_bytes()
    words = range(41, len(data), 4)
    for offset in [4, *words[:500], *words[500::17], *words[-100:]]:
        rejected(name, with_word(data, offset, P), "not below p|not what the key and the heights give|shape")


def test_the_head():
    data = VECTORS["fib"].proof.read_bytes()
    rejected("fib", with_word(data, 0, 2), "the proof has codec version 2, and swirlforge reads version 3")
    rejected("fib", b"PK\3\4" + data, "not a proof: it starts with no codec version")
    rejected("fib", with_word(data, 36, 2**32 - 1), "for a key with 4294967295 AIRs, and this key has 1")
    rejected("fib", data[:40] + b"\x00" + data[41:], "shape: there are no traces")
    rejected("fib", data[:40] + b"\x03" + data[41:], "the set of present AIRs")
    rejected("fib", with_word(data, 41, 2**32 - 1), r"shape: AIR 0 has 2\^4294967295 rows")
    rejected("fib", with_word(data, 45, 2**32 - 1), "the number of cached parts of AIR 0")


@pytest.mark.parametrize("name", VECTORS)
def test_a_key_in_the_proofs_place(name):
    rejected("fib", VECTORS[name].key.read_bytes(), "not a proof: it looks like a key")


def test_encoding_refuses_an_array_of_other_dimensions():
    proof = decode_proof(job_of("fib").key, VECTORS["fib"].proof.read_bytes())
    with pytest.raises(ValueError, match=r"q_root has dimensions \(1, 4\), not \(4,\)"):
        encode_proof(replace(proof, q_root=proof.q_root[None]))
