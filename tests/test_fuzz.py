"""The fuzzing targets keep their promises on a seeded sample of changed seeds."""

import random

import pytest

from fuzz.targets import TARGETS

SAMPLES = 300


def changed(rng, data):
    start = rng.randrange(min(len(data), rng.choice([100, 10**9])))
    old = data[start]
    new = rng.choice(
        [[old ^ 1 << rng.randrange(8)], [old ^ 1], [0], [], [old, old], [0xFF] * 4, rng.choices(data, k=2)]
    )
    return data[:start] + bytes(new) + data[start + rng.choice([1, 1, len(new)]) :]


@pytest.mark.parametrize("name", TARGETS)
def test_a_sample(name):
    rng, (run, seeds) = random.Random(name), TARGETS[name]
    seeds = list(seeds())
    assert all(map(run, seeds[:8]))
    accepted = sum(run(changed(rng, rng.choice(seeds))) for _ in range(SAMPLES))
    # Otherwise the sample would try only the first checks, or none.
    assert 0 < accepted < SAMPLES
