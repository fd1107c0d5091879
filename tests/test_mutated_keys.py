"""No key that loads makes a kernel stray. The simulator fails on any access outside a live allocation."""

import random
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from handmade import air_of, cell, minus, times
from simulator import SimulatedGpu
from vectors_index import job_of

from swirlforge import (
    InvalidJobError,
    InvalidKeyError,
    P,
    Prover,
    Trace,
    WrongTraceError,
    check,
    commit_matrix,
    library,
    verify,
)
from swirlforge.protocol.key import Interaction
from swirlforge.protocol.key_codec import decode_key, encode_key_body, with_pre_hash
from swirlforge.protocol.nodes import Constant, Entry, Op, Operation, Selector, Variable

SOURCES = ("fib", "preprocessed-cached", "send-receive", "interactions-only")
PARAMS = replace(
    job_of("fib").key.params,
    n_stack=3,
    query_counts=(2,),
    **{f"{step}_pow_bits": 0 for step in ("mu", "query", "folding", "logup")},
)


def reloaded(key):
    return decode_key(with_pre_hash(encode_key_body(key)))


def mutated(rng, air):
    """One field changed, mostly to a value near an edge of what is allowed."""

    def index(size):
        return rng.choice([0, max(size - 1, 0), size, rng.randrange(size + 1), rng.randrange(size + 1)])

    def root():
        return index(len(air.nodes))

    place, entry = index(len(air.nodes)), rng.choice(list(Entry))
    op, left, part = rng.choice(list(Op)), index(place), index(len(air.cached_widths)) * (entry is Entry.MAIN)
    node = rng.choice(
        [
            Variable(entry, part, rng.randrange(2) * (entry is not Entry.PUBLIC), index(air.common_width)),
            Operation(op, left, left if op is Op.NEG else index(place), rng.choice([0, 2**64 - 1])),
            Constant(rng.choice([0, 1, P - 1])),
            rng.choice(list(Selector)),
        ]
    )
    message = tuple(root() for _ in range(rng.choice([0, 1, 3, 150])))
    changes = [
        *[{"nodes": [*air.nodes[:place], node, *air.nodes[place + 1 :]]}] * 4,
        {"constraints": tuple(root() for _ in range(rng.randrange(4)))},
        {"constraints": air.constraints * 2},
        {"interactions": (*air.interactions, Interaction(message, root(), rng.choice([0, 65535]), 2**32 - 1))},
        {"interactions": air.interactions[1:]},
        {"nodes": [], "constraints": (), "interactions": ()},
        {"common_width": rng.choice([0, 1, 5, 130]), "unused": ()},
        {"cached_widths": tuple(rng.randrange(4) for _ in range(rng.randrange(4))), "unused": ()},
        {"num_public_values": rng.randrange(5)},
        {"need_rot": not air.need_rot},
        {"max_degree": rng.choice([0, 255])},
    ]
    return replace(air, **rng.choice(changes))


def always_holding(air):
    """Any trace satisfies it: its roots become messages, and each is received as often as it is sent."""
    uses = [*air.interactions, *(Interaction((root,), root, 1, 0) for root in air.constraints)]
    negated = [Operation(Op.NEG, use.count, use.count, 0) for use in uses]
    undone = [replace(use, count=len(air.nodes) + number) for number, use in enumerate(uses)]
    return replace(air, nodes=[*air.nodes, *negated], constraints=(), interactions=(*uses, *undone))


def random_job(rng, key, log_heights):
    """The key, committing to the traces' preprocessed parts, and the traces."""
    numbers, airs, traces = np.random.default_rng(rng.getrandbits(32)), [], {}
    for index, (air, log_height) in enumerate(zip(key.airs, log_heights, strict=True)):
        common, *others = (numbers.integers(P, size=(1 << log_height, part.width)) for part in air.parts)
        fixed = others.pop(0) if air.preprocessed else None
        if air.preprocessed:
            commitment, dim = commit_matrix(key.params, fixed), log_height - key.params.l_skip
            air = replace(air, preprocessed=replace(air.preprocessed, commitment=commitment, hypercube_dim=dim))
        airs.append(air)
        traces[index] = Trace(common, tuple(others), fixed, numbers.integers(P, size=air.num_public_values))
    return reloaded(replace(key, airs=tuple(airs))), traces


def mutated_key(rng):
    airs = [rng.choice(job_of(rng.choice(SOURCES)).key.airs) for _ in range(4)]
    # Kernels are traced for a key's highest degree, so one AIR holds that still.
    key = replace(job_of("fib").key, params=PARAMS, airs=(power_air(3), *airs), height_constraints=())
    for _ in range(40):
        airs, chosen = list(key.airs), rng.randrange(1, len(key.airs))
        airs[chosen] = mutated(rng, airs[chosen])
        with suppress(InvalidKeyError):
            key = reloaded(replace(key, airs=tuple(airs)))
    return key


def power_air(degree):
    """Its one constraint is x^degree - x^degree."""
    power = cell(0) if degree else Constant(5)
    for _ in range(degree - 1):
        power = times(power, cell(0, 1))
    return air_of(1, [minus(power, power)], [(0, Constant(0), [power])])


def seeds(quick, count):
    return [*range(quick), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(quick, count))]


@pytest.mark.parametrize("seed", seeds(4, 100))
def test_changed_airs(seed):
    rng, device, tier = random.Random(seed), SimulatedGpu(), ("tape", "compiled")[seed % 2]
    key = mutated_key(rng)
    if holds := seed % 4 < 2:
        key = replace(key, airs=tuple(map(always_holding, key.airs)))
    key, traces = random_job(rng, key, [rng.choice([0, 1, 2, 5]) for _ in key.airs])
    report = check(key, traces, device=device, limit=1)
    try:
        verify(key, Prover(key, device, tier).prove(traces, diagnose=False))
    except WrongTraceError:
        assert not holds and not report.ok
    else:
        assert report.ok


EXTREMES = {
    "smallest": {"l_skip": 0, "n_stack": 1, "k": 1, "log_blowup": 0, "max_constraint_degree": 1},
    "no stacking rounds": {"l_skip": 3, "n_stack": 0},
    "one leaf": {"n_stack": 6, "k": 8, "log_blowup": 0},
    "every round": {"k": 1, "query_counts": (1,) * 5, "log_blowup": 0},
    "most queries": {"query_counts": (2048,)},
    "large blowup": {"log_blowup": 8},
    "degree 0": {"max_constraint_degree": 0},
    "degree 16": {"max_constraint_degree": 16},
    "no interactions allowed": {"max_interaction_count": 0, "log_max_message_length": 0, "w_stack": 2**64 - 1},
}


@pytest.mark.parametrize("name", EXTREMES)
def test_extreme_parameters(name):
    params = replace(PARAMS, **EXTREMES[name])
    air = power_air(params.max_constraint_degree)
    key = replace(job_of("fib").key, params=params, airs=(air, air), height_constraints=())
    key, traces = random_job(random.Random(name), key, [0, params.log_stacked_height])
    assert verify(key, Prover(key, SimulatedGpu(), "tape").prove(traces)).traces.keys() == {0, 1}


def test_changed_tapes():
    rng, device, trace, ran = random.Random(0), SimulatedGpu(), job_of("preprocessed-cached").traces[0], 0
    words = library.encode_tape(library.build_tape(job_of("preprocessed-cached").key.airs[0]))
    others = {"preprocessed": trace.preprocessed[:3], "public_values": trace.public_values, "device": device}
    for _ in range(400):
        changed = words.copy()
        changed[rng.randrange(len(words)), rng.randrange(4)] ^= 1 << rng.choice([0, 1, 2, 4, 5, 12, 16, 17, 20, 28, 31])
        with suppress(InvalidKeyError, InvalidJobError):
            library.evaluate_tape(
                library.decode_tape(changed), *(p[:3] for p in (*trace.cached, trace.common)), **others
            )
            words, ran = changed, ran + 1
    assert ran > 20
