"""The behaviour that OpenVM's `openvm-backend-tests` 2.0.1 asks of a backend. Docstrings name the cases covered."""

import random
from dataclasses import replace

import numpy as np
import pytest
from judges import assert_accepted, assert_rejected
from naive.polynomials import add, embed, mul
from sample_airs import BUS, fibonacci_air, fibonacci_trace, messenger_air, messenger_trace, toy_key
from vectors_index import job_of

from swirlforge import AirBuilder, Bus, P, Prover, Trace, WrongTraceError, commit_matrix, decode_proof
from swirlforge.protocol.field import root_of_unity
from swirlforge.protocol.key import HeightConstraint
from swirlforge.protocol.proof_codec import encode_proof
from swirlforge.verifier.arrays import Exts
from swirlforge.verifier.whir import fold_queries

TOY = job_of("fib").key.params
# The tallest that TOY allows, and then above, at and below its skip domain's 4 rows.
HEIGHTS = [1024, 8, 4, 2, 1]
# Vectors whose parameters have l = 2, 3, 4 and 6, and k = 3 and 4.
PARAMS = ["fib", "skip-3", "whir-k4", "skip-6"]

SENT = [[0, 9], [4, 20], [6, 21], [700, 22]]
RECEIVED = [[1, 20], [2, 21], [4, 21], [3, 20], [0, 50], [699, 22], [1, 22], [0, 51]]


@pytest.fixture
def prove(real_device):
    """Gives the proof, once both verifiers have accepted it for these traces."""

    def prove(key, traces):
        traces = traces if isinstance(traces, dict) else dict(enumerate(traces))
        proof = Prover(key, real_device, "tape").prove(traces)
        stated = assert_accepted(key, proof).traces
        assert {air: (each.height, list(each.public_values)) for air, each in stated.items()} == {
            air: (len(trace.common), list(trace.public_values)) for air, trace in traces.items()
        }
        return proof

    return prove


def pair(cached=False, repeat=1):
    airs = [messenger_air(f"{name} {cached}", sign, cached=cached) for name, sign in (("Send", 1), ("Receive", -1))]
    return airs, [messenger_trace(rows * repeat, cached=cached) for rows in (SENT, RECEIVED)]


def selector_fibonacci(height):
    enabled = np.arange(height) % 2 == 0
    return [fibonacci_air("Selector", enabled)], [fibonacci_trace(height, enabled)]


def self_interacting(widths, height):
    """Each row sends itself, and receives the next row."""
    airs = [AirBuilder(f"Loop {number}") for number in range(len(widths))]
    for air, width in zip(airs, widths, strict=True):
        x, bus = air.columns("x", width), Bus("loop", index=4, mixed_lengths=True)
        air.send(bus, x, x[0], count_weight=1)
        air.receive(bus, x.next, x[0].next, count_weight=1)
    return airs, [Trace(np.random.default_rng(width).integers(P, size=(height, width))) for width in widths]


def with_cached_parts(widths, height):
    """The common column is the sum of the cached ones, where a preprocessed column says so."""
    air, enabled = AirBuilder("Sum"), np.arange(height) % 2
    parts = [air.cached_columns(f"part{j}", width, part=j) for j, width in enumerate(widths)]
    air.when(air.preprocessed("enabled", enabled)).assert_eq(air.column("sum"), np.concatenate(parts).sum())
    cached = tuple(np.random.default_rng(j).integers(P, size=(height, width)) for j, width in enumerate(widths))
    return [air], [Trace((np.hstack(cached).sum(axis=1) * enabled % P)[:, None], cached)]


def joined(*systems, params="fib"):
    key = toy_key(*(air for airs, _ in systems for air in airs), params=params)
    return key, [trace for _, traces in systems for trace in traces]


def plain_fibonacci(height):
    return [fibonacci_air()], [fibonacci_trace(height)]


@pytest.mark.parametrize("params", PARAMS)
@pytest.mark.parametrize("height", [256, 4, 2, 1])
def test_constraints_alone(prove, params, height):
    """fib_air_roundtrip, batch_sumcheck_zero_interactions, proof_shape_verifier"""
    key, traces = joined(plain_fibonacci(height), params=params)
    proof = decode_proof(key, prove(key, traces))
    assert len(proof.batch_rounds) == max(height.bit_length() - 1 - key.params.l_skip, 0)
    assert len(proof.gkr_claims) == 0


def test_without_interactions_the_root_must_be_one(prove):
    """batch_sumcheck_zero_interactions_malleable_q0"""
    key, traces = joined(plain_fibonacci(16))
    proof = decode_proof(key, prove(key, traces))
    assert proof.q_root.tolist() == [1, 0, 0, 0]
    proof.q_root[0] = 2
    assert "the root's denominator is not 1" in assert_rejected(key, encode_proof(proof))


@pytest.mark.parametrize("params", PARAMS)
@pytest.mark.parametrize("cached", [False, True])
def test_one_sender_and_one_receiver(prove, params, cached):
    """interactions_single_sender_receiver_happy, dummy_interactions_roundtrip, single_cached_trace_stark,
    cached_trace_roundtrip, gkr_verify_zero_interactions, batch_constraints_with_interactions"""
    key, traces = joined(pair(cached), params=params)
    positions = sum(max(len(trace.common), key.params.skip_size) for trace in traces)
    assert len(decode_proof(key, prove(key, traces)).gkr_claims) == positions.bit_length()


@pytest.mark.parametrize("seed", range(10))
def test_random_parameters(prove, seed):
    """proof_shape_verifier_rng_system_params. Those that choose kernels come from vectors."""
    rng = random.Random(seed)
    base = job_of(["whir-k1", "whir-k2", "whir-k4", "blowup-3", "skip-1"][seed % 5]).key.params
    queries = tuple(rng.randint(1, 10) for _ in range(rng.randint(1, 2)))
    work = {f"{step}_pow_bits": rng.randrange(6) for step in ("mu", "query", "folding", "logup")}
    prove(*joined(pair(), params=replace(base, w_stack=16, query_counts=queries, **work)))


@pytest.mark.parametrize(("params", "height"), [*(("fib", height) for height in HEIGHTS), ("whir-k4", 256)])
def test_a_preprocessed_part(prove, params, height):
    """single_preprocessed_trace_stark, preprocessed_trace_roundtrip"""
    prove(*joined(selector_fibonacci(height), params=params))


@pytest.mark.parametrize("params", ["fib", "whir-k4"])
@pytest.mark.parametrize("parts", [1, 2, 3])
def test_preprocessed_and_cached_parts(prove, params, parts):
    """preprocessed_and_cached_trace_roundtrip"""
    key, (trace,) = joined(with_cached_parts([1] * parts, 256), params=params)
    stated = decode_proof(key, prove(key, [trace])).cached_commitments[0]
    assert list(map(tuple, stated)) == [commit_matrix(key.params, part) for part in trace.cached]


@pytest.mark.parametrize("height", HEIGHTS)
def test_messages_of_many_lengths(prove, height):
    """multi_interaction_traces_stark"""
    prove(*joined(self_interacting([4, 7, 8, 8, 10, 100], height)))


@pytest.mark.parametrize("height", HEIGHTS)
def test_a_mixture(prove, height):
    """mixture_traces_stark"""
    systems = plain_fibonacci(height), selector_fibonacci(height), self_interacting([4, 7, 100], height)
    prove(*joined(*systems, pair(), pair(cached=True), with_cached_parts([2], height)))


def test_short_traces_spill_into_another_stacked_column(prove):
    """matrix_stacking_overflow"""
    key, traces = joined(self_interacting([4, 7, 8, 8, 10], 2), params="skip-3")
    assert len(decode_proof(key, prove(key, traces)).stacked_openings[0]) == 2


@pytest.mark.parametrize("height", [16, 8, 4, 2])
def test_interactions_beside_a_shorter_trace_without(prove, height):
    """single_fib_and_dummy_trace_stark"""
    prove(*joined(pair(repeat=4), plain_fibonacci(height)))


def test_optional_airs(prove):
    """optional_air"""
    key = toy_key(fibonacci_air(), messenger_air("A", 1), messenger_air("B", 1, cached=True), messenger_air("C", -1))
    sent, received = messenger_trace(SENT), messenger_trace(RECEIVED)
    prove(key, [fibonacci_trace(8), sent, messenger_trace(SENT, cached=True), messenger_trace(RECEIVED * 2)])
    prove(key, {1: sent, 3: received})
    with pytest.raises(WrongTraceError, match="does not balance"):
        prove(key, {3: received})


def test_a_key_describes_its_airs():
    """vkey_methods"""
    key, _ = joined(plain_fibonacci(1), pair())
    assert [(air.common_width, len(air.interactions)) for air in key.airs] == [(2, 0), (2, 1), (2, 1)]


@pytest.mark.parametrize(
    ("weights", "of_buses"), [([(0, 3), (0, 1), (1, 7)], [(0, 3, 1, 0), (0, 0, 0, 7)]), ([(0, 0), (1, 0)], [])]
)
def test_height_constraints(weights, of_buses):
    """interaction_trace_height_constraints, trace_height_constraints_implied_removal"""
    first = fibonacci_air()
    first.push_interaction(BUS, first.column("x"), 1, 0)
    buses = [BUS, Bus("other")]
    senders = [messenger_air(f"Send {i}", 1, bus=buses[bus], weight=weight) for i, (bus, weight) in enumerate(weights)]
    assert toy_key(first, *senders).height_constraints == (
        *(HeightConstraint(coefficients, P) for coefficients in of_buses),
        HeightConstraint((1,) * (1 + len(senders)), TOY.max_interaction_count),
    )


def bus_system(senders, receivers, **options):
    sides = [(1, rows) for rows in senders] + [(-1, rows) for rows in receivers]
    fields = len(senders[0][0]) - 1
    airs = [messenger_air(f"Side {i}", sign, fields=fields, **options) for i, (sign, _) in enumerate(sides)]
    return toy_key(*airs), [messenger_trace(rows, **options) for _, rows in sides]


@pytest.mark.parametrize(
    ("senders", "receivers"),
    [
        ([[[0, 9], [0, 20], [0, 21], [0, 22]]], []),
        ([[[0, 9], [4, 20], [5, 21], [400, 22]], [[1, 21], [300, 22]]], [RECEIVED]),
        ([SENT, [[2, 21], [1, 60]]], [[*RECEIVED[:7], [2, 21]], [[1, 60]]]),
    ],
)
def test_a_balanced_bus(prove, senders, receivers):
    """interaction_all_zero_sender, interaction_multi_senders, interaction_multi_sender_receiver"""
    prove(*bus_system(senders, receivers))


@pytest.mark.parametrize(
    ("senders", "receivers", "cached"),
    [
        ([[[0, 9], [3, 20], [7, 4], [700, 0]]], [[[3, 20], [7, 4], [699, 0], [0, 0]]], False),
        ([[[0, 9], [4, 20], [4, 21], [400, 22]], [[1, 21], [300, 22]]], [RECEIVED], False),
        ([[[2, 20, 1], [5, 22, 4]]], [[[2, 20, 1], [4, 22, 4], [1, 22, 10], [0, 50, 5]]], True),
    ],
)
def test_an_unbalanced_bus(prove, senders, receivers, cached):
    """interaction_multi_rows_neg, interaction_multi_senders_neg, interaction_cached_trace_neg"""
    with pytest.raises(WrongTraceError, match="does not balance"):
        prove(*bus_system(senders, receivers, cached=cached))


@pytest.mark.parametrize("k", [1, 2])
def test_folding_binds_the_low_variables(k):
    """fold_single, fold_double"""
    rng, log_size, query = np.random.default_rng(k), 6, 5
    coefficients, alphas = (rng.integers(P, size=(n, 4)).tolist() for n in (1 << k, k))
    points = [pow(root_of_unity(log_size), query, P) * pow(root_of_unity(k), e, P) for e in range(1 << k)]
    values = [add(*(mul(c, embed(x**i)) for i, c in enumerate(coefficients))) for x in points]
    for alpha in alphas:
        coefficients = [add(a, mul(alpha, b)) for a, b in zip(coefficients[::2], coefficients[1::2], strict=True)]
    values, alphas, expected = (Exts(np.array(x, np.uint32)) for x in ([values], alphas, coefficients))
    assert fold_queries(values, np.array([query]), log_size, alphas) == expected


@pytest.mark.parametrize(
    ("n_stack", "log_blowup", "k", "rounds"),
    [(0, 1, 1, 2), (2, 1, 1, 2), (2, 1, 2, 2), (2, 1, 3, 1), (2, 1, 4, 1), (2, 2, 4, 1)],
)
def test_whir_on_one_tiny_commitment(prove, n_stack, log_blowup, k, rounds):
    """whir_single_fib"""
    params = replace(TOY, n_stack=n_stack, log_blowup=log_blowup, k=k, query_counts=(4,) * rounds)
    prove(*joined(plain_fibonacci(1 << params.log_stacked_height), params=params))


def test_whir_on_five_commitments(prove):
    """whir_multiple_commitments, whir_multiple_commitments_negative"""
    key, traces = joined(with_cached_parts([3, 12, 7], 256), params="whir-k2")
    proof = decode_proof(key, prove(key, traces))
    assert list(map(len, proof.stacked_openings)) == [1, 1, 3, 12, 7]
    proof.stacked_openings[3][2] = [1, 0, 0, 0]
    assert_rejected(key, encode_proof(proof))
