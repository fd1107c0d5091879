"""Both verifiers give one verdict on a changed proof. `pytest -m slow -s tests/test_agreement.py` is the long run."""

import tracemalloc
from collections import Counter
from contextlib import contextmanager
from itertools import islice

import pytest
from judges import openvm_verdicts
from mutations import KINDS, Mutator, spans_of, start_of, with_bytes, word
from test_openvm import verifier_is_built  # noqa: F401
from vectors_index import VECTORS, golden, job_of

from swirlforge import ProofRejectedError, verify

SAMPLE = ["fib-optional", "preprocessed-cached", "whir-one-round", "no-grinding", "bn254-0"]
ALL = [*SAMPLE, "bn254-1", "send-receive", "skip-0", "all-short", "whir-k2", "one-row", "tall-without-interactions"]
IGNORED_UPSTREAM = "the length of a second-round path"
"""With one round of WHIR: see the end of section 6 of docs/protocol.md."""


@contextmanager
def tracing_memory():
    tracemalloc.start()
    try:
        yield
    finally:
        tracemalloc.stop()


def our_verdict(key, proof):
    """While memory is traced. Any error but a rejection fails the test."""
    tracemalloc.reset_peak()
    before = tracemalloc.get_traced_memory()[0]
    try:
        verify(key, proof)
        verdict = "accepted"
    except ProofRejectedError as error:
        verdict = str(error)
    assert tracemalloc.get_traced_memory()[1] - before < 100_000 + 20 * len(proof)
    return verdict


def compare(name, count, seed):
    """Gives how many mutations there were of each kind, and how many ended in each way."""
    key, honest = job_of(name).key, golden(name)
    ignored = start_of(IGNORED_UPSTREAM, key, honest)
    assert verify(key, honest).traces and openvm_verdicts(VECTORS[name].key, [honest]) == ["accepted"]
    mutations, kinds, endings = Mutator(key, honest, seed).distinct(count), Counter(), Counter()
    while batch := list(islice(mutations, 1000)):
        verdicts = openvm_verdicts(VECTORS[name].key, [proof for _, proof in batch])
        with tracing_memory():
            for (kind, proof), theirs in zip(batch, verdicts, strict=True):
                ours = our_verdict(key, proof)
                if theirs == "accepted" and key.params.whir_rounds == 1 and IGNORED_UPSTREAM in ours:
                    endings["ours is stricter"] += 1
                    ours = our_verdict(key, with_bytes(proof, ignored, word(0)))
                else:
                    endings[ours.split(":")[0].split(" ")[0]] += 1
                assert (ours == "accepted") == (theirs == "accepted"), (kind, ours, theirs)
                kinds[kind] += 1
                if "panicked" in theirs or "aborted" in theirs:
                    endings[f"OpenVM: {theirs}"] += 1
    return kinds, endings


@pytest.mark.parametrize("name", SAMPLE)
def test_a_sample_of_mutations(name):
    kinds, endings = compare(name, 300, seed=0)
    assert set(kinds) == set(KINDS)
    assert {"shape", "encoding", "LogUp", "batch", "stacking", "WHIR"} <= set(endings)


@pytest.mark.slow
def test_120_000_mutations():
    kinds, endings = (sum(counts, Counter()) for counts in zip(*(compare(n, 10_000, seed=1) for n in ALL), strict=True))
    print(dict(kinds), dict(endings), sep="\n")
    assert kinds.total() == 120_000 and endings["accepted"] and endings["ours is stricter"]


def test_only_we_read_the_length_of_a_path_that_does_not_exist():
    key, honest = job_of("whir-one-round").key, golden("whir-one-round")
    start = start_of(IGNORED_UPSTREAM, key, honest)
    proof = with_bytes(honest, start, word(2**32 - 1))
    assert openvm_verdicts(VECTORS["whir-one-round"].key, [proof]) == ["accepted"]
    with pytest.raises(ProofRejectedError, match=IGNORED_UPSTREAM):
        verify(key, proof)


def test_a_proof_that_exhausts_openvms_memory_is_refused_at_once():
    """Upstream makes room for each of 2^32 - 1 rounds of degree 0, which take no bytes."""
    key, honest = job_of("fib").key, golden("fib")
    start = start_of("the number of batch rounds", key, honest)
    proof = with_bytes(honest, start, word(2**32 - 1) + word(0))
    assert openvm_verdicts(VECTORS["fib"].key, [honest, proof, honest]) == ["accepted", "aborted", "accepted"]
    with tracing_memory():
        assert "the number of batch rounds" in our_verdict(key, proof)


def test_a_head_that_promises_a_large_proof_costs_no_more_than_its_bytes():
    key, honest = job_of("vm-sort").key, golden("vm-sort")
    head = honest[: start_of("gkr_claims", key, honest)]
    verdicts = set()
    with tracing_memory():
        for start in (start for start, item in spans_of(key, honest) if "a log height" in item):
            for height in (key.params.log_stacked_height, 31, 2**32 - 1):
                verdicts.add(our_verdict(key, with_bytes(head, start, word(height))).split(":")[0])
    assert verdicts == {"shape", "encoding"}
