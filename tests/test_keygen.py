"""Keygen gives OpenVM's keys, and parameters that are sound and fit the stated heights."""

import operator
import random
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from judges import assert_accepted
from naive.keygen import add_tree, degree
from naive.traces import faults
from sample_airs import BUS, fibonacci_air, fibonacci_trace, messenger_air, toy_key
from vectors_index import VECTORS, job_of

from swirlforge import (
    AirBuilder,
    InvalidAirError,
    InvalidJobError,
    InvalidParamsError,
    P,
    Prover,
    Trace,
    decode_key,
    encode_key,
    keygen,
    preset,
    summarize,
)
from swirlforge.builder.heights import height_constraints
from swirlforge.protocol.nodes import Constant, Entry, Op, Selector, Variable

WRITTEN_OUT = {
    "fib": lambda: [fibonacci_air()],
    "preprocessed": lambda: [fibonacci_air(enabled=np.arange(32) % 3 != 1)],
    "send-receive": lambda: [messenger_air("A", 1), messenger_air("B", -1)],
    "cached": lambda: [messenger_air("A", 1, cached=True), messenger_air("B", -1, cached=True)],
}
OPERATORS = {Op.ADD: operator.add, Op.SUB: operator.sub, Op.MUL: operator.mul, Op.NEG: operator.neg}


def wide_air(width, interactions=0, power=2):
    air = AirBuilder("Wide")
    x = air.columns("x", width)
    air.assert_eq(x**power, x)
    for _ in range(interactions // 2):
        air.send(BUS, x[:100])
        air.receive(BUS, x[:100])
    return air


@pytest.mark.parametrize("vector", WRITTEN_OUT)
def test_the_key_is_openvms(vector):
    assert encode_key(toy_key(*WRITTEN_OUT[vector]())) == VECTORS[vector].key.read_bytes()


@pytest.mark.parametrize("vector", VECTORS)
def test_height_constraints_are_openvms(vector):
    key = job_of(vector).key
    assert height_constraints(key.airs, key.params.max_interaction_count) == key.height_constraints


@pytest.mark.parametrize("seed", range(40))
def test_the_node_list_follows_the_definition(seed):
    rng, air = random.Random(seed), AirBuilder("Random", max_degree=16)
    x, fixed = air.column("x"), air.cached_column("fixed")
    leaves = {
        Variable(Entry.MAIN, 1, 0, 0): x,
        Variable(Entry.MAIN, 1, 1, 0): x.next,
        Variable(Entry.MAIN, 0, 0, 0): fixed,
        Variable(Entry.PUBLIC, 0, 0, 0): air.public_value("v"),
        Selector.IS_LAST: air.is_last_row,
        **{Constant(value): air.constant(value) for value in (0, 1, 2, P - 1)},
    }

    def grow(depth):
        if not depth or rng.random() < 0.15:
            return rng.choice(list(leaves))
        op = rng.choice(list(Op))
        return [op, *(grow(depth - 1) for _ in range(1 if op is Op.NEG else 2))]

    def build(tree):
        return OPERATORS[tree[0]](*map(build, tree[1:])) if isinstance(tree, list) else leaves[tree]

    constraints, fields = [grow(4) for _ in range(8)], [grow(3) for _ in range(3)]
    air.push_interaction(BUS, map(build, fields[:2]), build(fields[2]), 1)
    air.assert_zero(map(build, constraints))
    (made,) = toy_key(air, params=replace(job_of("fib").key.params, max_constraint_degree=16)).airs

    nodes = []
    roots = [add_tree(nodes, tree) for tree in constraints + fields]
    assert made.nodes == nodes
    assert made.roots == (*sorted(set(roots[:8])), *roots[8:])
    assert made.max_degree == max(map(degree, constraints + fields))
    assert made.need_rot == (Variable(Entry.MAIN, 1, 1, 0) in nodes)
    cells = [Variable(Entry.MAIN, part, offset, 0) for part in (0, 1) for offset in range(1 + made.need_rot)]
    assert list(made.unused) == [cell for cell in cells if cell not in nodes]


def test_a_sum_of_100_000_terms_takes_a_node_for_each():
    air = AirBuilder("Long")
    x = air.columns("x", 100)
    total = np.tile(x, 1000).sum()
    air.assert_zero(total.next)
    assert len(repr(total)) < 400
    assert len(decode_key(encode_key(toy_key(air))).airs[0].nodes) == 100 + 99_999


def test_an_expression_shared_5000_deep_takes_a_node_for_each_level():
    air = AirBuilder("Deep")
    value = air.column("x")
    for _ in range(5000):
        value = value + value
    air.assert_zero(value.next)
    assert len(repr(value)) < 400
    assert len(toy_key(air).airs[0].nodes) == 5001


def test_plonky3s_trace_satisfies_the_benchmarks_keccak_air():
    air = runpy.run_path(str(Path(__file__).parent.parent / "benchmarks" / "keygen.py"))["keccak_air"]()
    key, job = keygen(air), job_of("keccak-air")
    assert (key.airs[0].common_width, len(key.airs[0].constraints)) == (2633, len(job.key.airs[0].constraints))
    assert faults(key, {0: Trace(job.traces[0].common[:2])}) == ([], {})


@pytest.mark.parametrize("log_height", [0, 3, 10, 11, 17, 22, 26])
@pytest.mark.parametrize(("width", "interactions"), [(1, 0), (2, 2), (300, 16)])
def test_fitted_parameters_are_sound_and_hold_the_stated_height(width, interactions, log_height):
    key = keygen(wide_air(width, interactions), max_height=1 << log_height)
    rows = np.broadcast_to(np.uint32(0), (1 << log_height, width))
    assert 100 <= summarize(decode_key(encode_key(key)), {0: Trace(rows)}).security_bits < 102
    # No taller than the trace, or than what 32 stacked columns need.
    assert 1 << key.params.log_stacked_height <= max(len(rows), 2 * width * max(len(rows), 16) // 32, 16)


def test_a_default_key_gives_proofs_that_both_verifiers_accept(real_device):
    key = keygen(fibonacci_air(), max_height=1000)
    prover = Prover(key, real_device, "tape")
    for height in (1, 1024):
        assert assert_accepted(key, prover.prove({0: fibonacci_trace(height)})).security_bits >= 100
    with pytest.raises(InvalidJobError, match=r"2\^11 rows, and the key allows 2\^10"):
        prover.prove({0: fibonacci_trace(2048)})


def test_the_highest_default_degree_can_be_proved(real_device):
    key = keygen(wide_air(1, power=8), max_height=1024)
    assert_accepted(key, Prover(key, real_device, "tape").prove({0: Trace(np.arange(64)[:, None] % 2)}))


def test_heights_may_be_stated_by_name():
    airs = [fibonacci_air("Short"), fibonacci_air("Tall")]
    assert keygen(airs, max_height={"Short": 8, "Tall": 1 << 18}).params.log_stacked_height == 18
    assert keygen(airs, max_height={"Short": 8}).params.log_stacked_height == 16


def test_weaker_parameters_are_given_only_when_asked_for():
    with pytest.raises(InvalidParamsError, match=r"5\.1 bits of security, limited by whir.*security_bits=5$"):
        keygen(fibonacci_air(), params=job_of("fib").key.params)
    assert 40 <= summarize(keygen(fibonacci_air(), security_bits=40)).security_bits < 42


@pytest.mark.parametrize("name", ["app", "leaf", "internal", "root", "hook"])
def test_a_preset_may_be_named(name):
    assert keygen(wide_air(3, 2), params=name).params == preset(name)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_height": 0}, "at least 1, not 0"),
        ({"max_height": 2.5}, "at least 1, not 2.5"),
        ({"max_height": {"Narrow": 8}}, "names 'Narrow', but the AIRs are Wide"),
        ({"max_height": 1 << 27}, r"2\^26 rows, not 2\^27"),
        ({"max_height": 1 << 22, "params": "leaf"}, r"would not fit.*allows 2\^21"),
        ({"params": "fast"}, "no preset 'fast'"),
        ({"params": 3}, "Params or the name of a preset"),
        ({"params": replace(preset("app"), k=0)}, "unusable: WHIR's k is 0"),
        ({"params": replace(preset("app"), l_skip=-1)}, "unusable: l_skip is -1"),
        ({"params": replace(preset("app"), max_interaction_count=1 << 32)}, "unusable: max_interaction_count"),
        ({"security_bits": 128}, "and not 128"),
        ({"security_bits": float("nan")}, "not nan"),
    ],
)
def test_unusable_choices_are_refused(options, cause):
    with pytest.raises(InvalidParamsError, match=cause):
        keygen(wide_air(2), **options)


def test_what_the_parameters_cannot_hold_is_refused_at_its_line():
    with pytest.raises(InvalidAirError, match=r"test_keygen.py:\d+: .* has degree 4, and the most is 3"):
        keygen(wide_air(1, power=4), params="app")
    with pytest.raises(InvalidAirError, match=r"sample_airs.py:\d+: .*128 fields, and the parameters allow 127"):
        keygen(messenger_air("Long", 1, fields=128), params="app")
    with pytest.raises(InvalidParamsError, match=r"2\^11 preprocessed rows"):
        toy_key(fibonacci_air(enabled=np.ones(2048, bool)))
