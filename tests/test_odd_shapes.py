"""Shapes and values that have broken other provers. Both verifiers judge each proof."""

import gc
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pytest
from judges import assert_accepted
from only_counting import OnlyCounting, unreadable
from sample_airs import toy_key
from simulator import SimulatedGpu
from transfers import RADIX
from vectors_index import job_of

from swirlforge import AirBuilder, Bus, DeviceError, P, Prover, Trace, WrongTraceError, keygen
from swirlforge.runtime.cpu import CpuDevice
from swirlforge.runtime.words import copy_words

TIERS = ["tape", "compiled"]
PARAMS = job_of("mixture").key.params
"""Its skip domain has 4 rows, and its stacked columns 1,024."""
SKIP_VECTORS = {0: "skip-0", 1: "skip-1", 2: "mixture", 3: "skip-3", 4: "one-row", 6: "skip-6", 9: "skip-9"}
MONTGOMERY_TOP = P - pow(RADIX, -1, P)
"""Its Montgomery form is p - 1."""
EXTREMES = [0, P - 1, MONTGOMERY_TOP, P - MONTGOMERY_TOP]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def sliding_air(name, width, *, sends=1, bus=None, linked=None):
    """Each row is the one before, moved a column to the left. So no two columns are alike, and none can be mistaken."""
    air, bus = AirBuilder(name, optional=True), bus or Bus("bus")
    x = air.columns("x", width)
    for column in range(width - 1) if linked is None else linked:
        air.when_transition().assert_eq(x[column].next, x[column + 1])
    air.when_last_row().assert_eq(x[0] * x[width - 1], air.public_value("product"))
    for count in [x[0]] * sends + [x[0] * -sends] * bool(sends):
        air.push_interaction(bus, [x[0], x[width - 1]], count, 0)
    return air


def sliding_trace(height, width, seed=0):
    values = np.random.default_rng(seed).integers(0, P, height + width - 1, np.uint32)
    corner = int(values[height - 1]) * int(values[-1]) % P
    return Trace(np.lib.stride_tricks.sliding_window_view(values, width), public_values=[corner])


def sliding_system(sizes, params=PARAMS, **options):
    """For each AIR, its height, width and number of sends."""
    airs = [sliding_air(f"Air{i}", width, sends=sends, **options) for i, (_, width, sends) in enumerate(sizes)]
    return toy_key(*airs, params=params), {i: sliding_trace(*size[:2], seed=i) for i, size in enumerate(sizes)}


def assert_proves(key, traces, device, tier="tape", memory="fast"):
    """The peak must be the predicted one too."""
    prover = Prover(key, device, tier, memory=memory)
    predicted = prover.peak_bytes(traces, low=memory == "low")
    device.peak_bytes = 0
    proof = prover.prove(traces)
    assert device.peak_bytes <= predicted
    statement = assert_accepted(key, proof)
    assert {air: each.height for air, each in statement.traces.items()} == {
        air: len(trace.common) for air, trace in traces.items()
    }
    return proof


def skip_system(l_skip):
    """Traces of one row, and of half, one and more skip domains. A vector's parameters serve if there is one."""
    params = job_of(SKIP_VECTORS.get(l_skip, "skip-9")).key.params
    params = replace(params, l_skip=l_skip, n_stack=params.log_stacked_height - l_skip)
    logs = 0, max(l_skip - 1, 0), l_skip, l_skip + 1, params.log_stacked_height
    return sliding_system([(1 << log, 2 + i, i % 3) for i, log in enumerate(logs)], params)


@pytest.mark.parametrize(
    ("l_skip", "tier"),
    [
        (l_skip, tier) if tier == "tape" and l_skip in (*SKIP_VECTORS, 10) else slow(l_skip, tier)
        for l_skip in range(11)
        for tier in TIERS
    ],
)
def test_every_skip_domain(real_device, l_skip, tier):
    assert_proves(*skip_system(l_skip), real_device, tier)


@pytest.mark.slow
@pytest.mark.parametrize("l_skip", [5, 7, 10])
def test_more_skip_domains_on_the_simulator(l_skip):
    assert_proves(*skip_system(l_skip), SimulatedGpu())


@pytest.mark.parametrize("tier", ["tape", slow("compiled")])
def test_more_than_65535_columns(real_device, tier):
    key, traces = sliding_system([(8, 70_001, 1)], linked=[0, 32_767, 65_534, 65_535, 65_536, 69_999])
    assert_proves(key, traces, real_device, tier)
    changed = np.array(traces[0].common)
    changed[3, 65_537] ^= 1
    with pytest.raises(WrongTraceError):
        Prover(key, real_device, tier).prove({0: replace(traces[0], common=changed)}, diagnose=False)


@pytest.mark.parametrize("tier", ["tape", slow("compiled")])
def test_300_airs(real_device, tier):
    rng = random.Random(0)
    sizes = [(1 << rng.randrange(7), rng.randint(1, 3), rng.randrange(2)) for _ in range(300)]
    assert_proves(*sliding_system(sizes), real_device, tier)


def test_hundreds_of_interactions_beside_a_few(real_device):
    """A CPU compiles the leaves of the second AIR only."""
    crowded, bus = AirBuilder("Crowded"), Bus("bus")
    x = crowded.columns("x", 3)
    for shift, count in product(range(150), (x[0], -x[0])):
        crowded.push_interaction(bus, [x[1] + shift, x[2] * (shift + 1)], count, 0)
    key = toy_key(crowded, sliding_air("Plain", 2, bus=bus), params=PARAMS)
    assert_proves(key, {0: Trace(sliding_trace(64, 3).common), 1: sliding_trace(128, 2)}, real_device, "compiled")


@pytest.mark.parametrize("scratch_words", [1, 2500, 28_000, 44_000])
def test_batches_that_end_inside_a_trace(scratch_words):
    device = CpuDevice()
    device.scratch_words = scratch_words
    assert_proves(*sliding_system([(1024, 2, 1), (1024, 3, 1), (512, 3, 1), (8, 2, 0)]), device)


@pytest.mark.parametrize("memory", ["fast", "low"])
def test_one_row_beside_a_tall_trace(real_device, memory):
    sizes = [(1, 3, 1), (1 << 19, 1, 0), (1, 1, 2)]
    params = replace(job_of("vm-sort").key.params, query_counts=(9, 5, 3), query_pow_bits=1)
    assert_proves(*sliding_system(sizes, params), real_device, memory=memory)


@pytest.mark.parametrize("tier", TIERS)
def test_bus_65535_is_not_bus_0(real_device, tier):
    last, first = Bus("last", index=65_535), Bus("first", index=0)
    assert_proves(*sliding_system([(8, 2, 1)], bus=last), real_device, tier)
    air = sliding_air("Crossed", 2, sends=0)
    air.send(last, 5)
    air.receive(first, 5)
    with pytest.raises(WrongTraceError, match="bus does not balance"):
        Prover(toy_key(air, params=PARAMS), real_device, tier).prove({0: sliding_trace(8, 2)}, diagnose=False)


PARTIAL = [
    [(1, 1, 0)],
    [(2, 7, 2), (1, 9, 6)],
    [(1024, 1, 0), (4, 1, 1)],
    [(256, 3, 2), (128, 1, 0), (64, 1, 1), (32, 1, 0), (16, 1, 0), (8, 1, 0), (4, 1, 0)],
    [(64, 15, 6), (128, 17, 1), (32, 33, 8)],
    [(4, 127, 1), (128, 129, 0), (2, 257, 30)],
    [(1024, 9, 2), (512, 1, 4), (4, 1, 1)],
]
"""Just under and over: a stacked column, the hash's rate, a vector, a warp, a group of columns, a GKR layer."""


@pytest.mark.parametrize("tier", ["tape", slow("compiled")])
@pytest.mark.parametrize("sizes", PARTIAL, ids=range(len(PARTIAL)))
def test_partial_blocks(real_device, sizes, tier):
    key, traces = sliding_system(sizes)
    assert assert_proves(key, traces, real_device, tier) == assert_proves(key, traces, real_device, tier, "low")


@pytest.mark.parametrize("number", [n if n == 4 else slow(n) for n in range(len(PARTIAL))])
def test_partial_blocks_on_the_simulator(number):
    assert_proves(*sliding_system(PARTIAL[number]), SimulatedGpu())


def long_sums(x):
    """Of expressions or of integers. Sums of many products of the greatest factors fill each accumulator."""
    pairs = [(x[i], x[j]) for i in range(len(x)) for j in (i, i - 1)]
    return [
        sum(x[i] * (EXTREMES[1 + i % 3]) for i in range(len(x))),
        sum(a * b for a, b in pairs),
        sum((a + b + x[0]) * (0 - a - b) * (a - x[1] * MONTGOMERY_TOP) for a, b in pairs[:12]),
    ]


@cache
def extreme_key(params, hash="babybear"):
    air = AirBuilder("Extreme")
    x, y = air.columns("x", 21), air.columns("y", 3)
    offsets = air.public_values("offsets", 3)
    for i, total in enumerate(long_sums([x[i].next if i % 2 else x[i] for i in range(21)])):
        air.assert_eq(total + offsets[i], y[i])
    for count in (x[0], -x[0]):
        air.push_interaction(Bus("bus"), [x, x[0] * x[1]], count, 0)
    return keygen(air, params=job_of(params).key.params, security_bits=0, hash=hash)


def extreme_trace(value, height=128):
    """Every cell holds the value."""
    offsets = [(value - total) % P for total in long_sums([value] * 21)]
    return {0: Trace(np.full((height, 24), value, np.uint32), public_values=offsets)}


@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize("value", EXTREMES)
@pytest.mark.parametrize(("params", "hash"), [("mixture", "babybear"), ("one-row", "babybear"), ("bn254-0", "bn254")])
def test_extreme_values(real_device, params, hash, value, tier):
    assert_proves(extreme_key(params, hash), extreme_trace(value), real_device, tier)


@pytest.mark.parametrize(
    ("value", "tier", "fast_f64"),
    [
        case if case in [(MONTGOMERY_TOP, "compiled", True), (P - 1, "tape", False)] else slow(*case)
        for case in product(EXTREMES, TIERS, [False, True])
    ],
)
def test_extreme_values_on_the_simulator(value, tier, fast_f64):
    assert_proves(extreme_key("mixture"), extreme_trace(value, 8), SimulatedGpu(fast_f64=fast_f64), tier)


@pytest.mark.gpu
@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize("value", EXTREMES)
def test_extreme_values_with_the_integer_hash_on_a_gpu(new_gpu, value, tier):
    device = new_gpu()
    device.target = replace(device.target, fast_f64=False)
    assert_proves(extreme_key("mixture"), extreme_trace(value), device, tier)


def assert_a_wide_matrix_is_proved(device, params, width):
    height = 1 << params.log_stacked_height
    key, traces = sliding_system([(height, width, 1), (1, 3, 1), (height >> 3, 2, 0)], params)
    sliding, matrix = traces[0].common, np.empty((height, width), np.uint32, order="F")
    with ThreadPoolExecutor(16) as threads:
        list(threads.map(lambda column: np.copyto(matrix[:, column], sliding[:, column]), range(width)))
    traces[0] = replace(traces[0], common=matrix)
    try:
        fast = assert_proves(key, traces, device, "compiled")
        assert assert_proves(key, traces, device, "tape", "low") == fast
    finally:
        device.trim()


def test_a_wide_matrix(real_device):
    assert_a_wide_matrix_is_proved(real_device, PARAMS, 12)


HUGE_PARAMS = replace(job_of("whir-k4").key.params, n_stack=20, query_counts=(40, 20, 10, 5))


@pytest.mark.gpu
@pytest.mark.slow
def test_a_commitment_of_more_than_2_to_the_32_cells(new_gpu):
    """It takes 17 GiB of the host's memory, and 62 GiB of the GPU's."""
    gc.collect()
    assert_a_wide_matrix_is_proved(new_gpu(), HUGE_PARAMS, 260)


@pytest.mark.parametrize(("width", "constraints", "cause"), [(16, 0, "entries"), (2, 600, "terms")])
def test_tables_that_32_bits_cannot_count_are_refused_before_the_traces_are_read(width, constraints, cause):
    air = sliding_air("Long", width)
    y = air.column("y")
    for number in range(constraints):
        air.assert_zero((y + number) * (y.next + 2 * number) * (y - 3 * number))
    key = toy_key(air, params=replace(HUGE_PARAMS, l_skip=0, n_stack=26))
    prover = Prover(key, OnlyCounting(), "tape")
    with pytest.raises(DeviceError, match=f"too large: .* {cause} in the batched sumcheck"):
        prover.prove({0: Trace(unreadable(1 << 26, width + 1), public_values=[0])})
    assert prover.device.uploads == 0


def test_a_launch_that_32_bits_cannot_count_is_refused():
    device, most = OnlyCounting(), 1 << 31
    copy = device.kernel(copy_words)
    for launch in (copy, copy.map, lambda count: device.work([(count - 1, [0]), (1, [0])])):
        launch(most)
        with pytest.raises(DeviceError, match="too large"):
            launch(most + 1)
