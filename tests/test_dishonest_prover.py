"""Every check of the verifier has a proof that only it rejects."""

import re

import pytest
from checks import checks_beyond, switched_off
from judges import assert_accepted, assert_rejected
from lies import GKR_LAYERS, LENGTHS, LIES, TRUE, honest
from naive.prover import prove
from vectors_index import golden, job_of

from swirlforge import ProofRejectedError, decode_proof, verify
from swirlforge.protocol.proof_layout import Number, proof_layout


@pytest.mark.parametrize("name", ["fib-optional", "skip-0", "all-short", "whir-one-round", "no-grinding", "bn254-0"])
def test_without_lies_the_naive_prover_gives_openvms_bytes(name):
    assert prove(job_of(name).key, job_of(name).traces) == golden(name)


@pytest.mark.parametrize("hash", ["babybear", "bn254"])
def test_the_proof_that_the_lies_start_from_is_accepted(hash):
    assert list(assert_accepted(*honest(hash)).traces) == sorted(TRUE)


@pytest.mark.parametrize("name", LIES)
def test_both_verifiers_reject_a_lie_and_ours_names_the_check(name):
    assert LIES[name].failures[0] in assert_rejected(*LIES[name].make())


@pytest.mark.parametrize("name", [name for name, lie in LIES.items() if not lie.inseparable])
def test_without_that_check_the_lie_is_accepted(name):
    failures, (key, proof) = LIES[name].failures, LIES[name].make()
    with switched_off(failures) as noted:
        verify(key, proof)
    assert len(noted) == len(failures)


def test_switching_off_one_check_leaves_the_others_and_does_not_last():
    balance, q_root = LIES["a count that unbalances the bus"], LIES["a wrong q_root"]
    with switched_off(balance.failures), pytest.raises(ProofRejectedError, match=re.escape(q_root.failures[0])):
        verify(*q_root.make())
    with pytest.raises(ProofRejectedError, match=balance.failures[0]):
        verify(*balance.make())


def test_every_check_in_the_source_has_a_lie():
    errors = []
    for lie in LIES.values():
        with pytest.raises(ProofRejectedError) as caught:
            verify(*lie.make())
        errors.append(caught.value)
    assert checks_beyond(errors) == []
    # It is the lies that empty the list.
    assert len(checks_beyond([])) > 30


def test_every_number_of_the_layout_and_every_layer_has_a_lie():
    shape = decode_proof(*honest()).shape
    head = ["the codec version", "the number of AIRs", "the set of present AIRs", "a number of cached parts"]
    # A height is the prover's own choice.
    assert {item.meaning for item in proof_layout(shape) if isinstance(item, Number)} == {
        "a log height",
        *head,
        *LENGTHS,
    }
    assert shape.gkr_layers == GKR_LAYERS
