"""Compiled nox formulas on each machine, against the recorded cases, definitions and the evaluator."""

import random
from itertools import product

import numpy as np
import pytest
from random_formulas import EDGES, P, damaged, jump, let, loop, push, random_atom, random_formula, slot
from simulator import SimulatedGpu
from test_dlpack import Foreign
from test_nox_language import CASES, COUNTDOWN, evaluated, expected_of, nested_loops

from swirlforge import nox
from swirlforge.arrays.dlpack import CUDA
from swirlforge.nox import function
from swirlforge.nox.nouns import leaves_of

WORD = 2**32
DIFFERENCE = "[6 [0 6] [0 2]]"


def outcomes(formula, rows, device, **options):
    """For each row of parameters: the value's atoms, or the name of the failure."""
    compiled = nox.compile(formula, len(rows[0]), device=device)
    values, statuses = compiled(*np.array(rows, np.uint64).T, statuses=True, **options)
    values = values.reshape(len(rows), -1)
    assert (values[statuses != 0] - P == statuses[statuses != 0, None]).all()
    return [nox.Status(code).name if code else row for row, code in zip(values.tolist(), statuses, strict=True)]


def assert_agrees(formula, rows, device, **options):
    parsed = nox.parse(formula)
    expected = [evaluated(parsed, *row, **options) for row in rows]
    expected = [value if isinstance(value, str) else leaves_of(value) for value in expected]
    assert outcomes(parsed, rows, device, **options) == expected, formula


def test_every_case(device):
    found = {}
    for case in CASES:
        try:
            found[case["name"]] = nox.compile(case["formula"], len(case["params"]), device=device)(
                *map(int, case["params"])
            )
        except nox.FormulaFailedError as failure:
            found[case["name"]] = failure.status.name
        except nox.FormulaRefusedError:
            found[case["name"]] = "refused"
    assert found == {case["name"]: expected_of(case) for case in CASES} | {"ext_non_tail_recursion": "refused"}


def test_a_formula_of_many_blocks_fails_and_halts_where_the_evaluator_does(device):
    chain = "[7 [0 6] [5 [1 3] " * 200 + "[8 [0 2]]" + "]]" * 200
    formula = f"[4 [0 6] [1 7] [5 {chain} [8 [6 [0 6] [1 5]]]]]"
    for budget in (500, 10_000):
        assert_agrees(formula, [(0, 0), (2, 0), (5, 3), (2, 3), (P - 1, P - 1)], device, budget=budget)


def on_words(definition):
    return lambda a, b: definition(a, b) if max(a, b) < WORD else "TypeError"


DEFINITIONS = {
    "[5 [0 6] [0 2]]": lambda a, b: (a + b) % P,
    DIFFERENCE: lambda a, b: (a - b) % P,
    "[7 [0 6] [0 2]]": lambda a, b: a * b % P,
    "[8 [0 6]]": lambda a, b: pow(a, P - 2, P) or "InvZero",
    "[9 [0 6] [0 2]]": lambda a, b: 0 if a == b else 1,
    "[10 [0 6] [0 2]]": lambda a, b: 0 if a < b else 1,
    "[11 [0 6] [0 2]]": on_words(lambda a, b: a ^ b),
    "[12 [0 6] [0 2]]": on_words(lambda a, b: a & b),
    "[13 [0 6]]": lambda a, b: WORD - 1 - a if a < WORD else "TypeError",
    "[14 [0 6] [0 2]]": on_words(lambda a, b: a * pow(2, b, WORD) % WORD),
}


@pytest.mark.parametrize("formula", DEFINITIONS)
def test_arithmetic(device, formula):
    rng = random.Random(0)
    halves = [0, 1, 2, 2**31, WORD - 2, WORD - 1]
    rows = [*product({*EDGES, *(low + high * WORD for low, high in product(halves, halves))}, repeat=2)]
    rows += [(random_atom(rng), random_atom(rng)) for _ in range(1001)]
    expected = [DEFINITIONS[formula](a % P, b % P) for a, b in rows]
    assert outcomes(formula, rows, device) == [value if isinstance(value, str) else [value] for value in expected]


@pytest.mark.parametrize("seed", range(4))
def test_random_formulas_agree_with_the_evaluator(device, seed):
    rng = random.Random(seed)
    for _ in range(12):
        parameters = rng.randint(1, 3)
        formula = random_formula(rng, parameters, rng.randint(2, 4))
        rows = [[random_atom(rng) for _ in range(parameters)] for _ in range(37)]
        assert_agrees(formula, rows, device, budget=rng.choice([100, 400, 2000]))


def test_damaged_formulas_agree_or_are_refused():
    rng, device, compared = random.Random(0), SimulatedGpu(), 0
    for _ in range(150):
        formula = damaged(rng, random_formula(rng, 2, 3))
        try:
            assert_agrees(formula, [[random_atom(rng), random_atom(rng)] for _ in range(8)], device, budget=500)
            compared += 1
        except nox.FormulaRefusedError:
            pass
    assert compared > 140


def less_one(depth):
    return f"[6 {slot(depth)} [1 1]]"


def chain(link, length, end):
    for number in range(length):
        end = link(number, end)
    return end


GROWING = f"[2 {push([slot(0), less_one(1), f'[5 {slot(2)} {slot(1)}]'])} {slot(0)}]"
UNUSUAL = {
    "code chosen by a branch": "[2 [0 2] [4 [12 [0 2] [1 1]] [1 7 [0 1] 0 1] [1 8 0 1]]]",
    "code built round a parameter": "[2 [1 3] [3 [1 5] [3 [3 [1 1] [0 2]] [1 0 1]]]]",
    "a shape that nothing reads": let("[4 [0 2] [1 1] [1 1 2]]", slot(1)),
    "a hash that no run reaches": "[4 [1 0] [0 2] [15 [0 2]]]",
    "recursion to a known depth": loop(f"[4 {slot(1)} [1 1] [7 {slot(2)} {jump(less_one(1))}]]", "[1 9]"),
    "a walk down a known list": loop(
        f"[4 [9 {slot(1)} [1 0]] {slot(2)} {jump('[0 13]', f'[5 [0 12] [7 {slot(2)} {slot(3)}]]')}]",
        f"[1 3 1 4 {'5 ' * 400}0]",
        "[1 0]",
    ),
    "a list of known length": loop(
        f"[4 {slot(1)} {slot(2)} {jump(less_one(1), f'[3 [7 {slot(1)} {slot(3)}] {slot(2)}]')}]", "[1 6]", "[1 0]"
    ),
    "an axis from a counter": loop(
        f"[4 [9 {slot(1)} [1 3]] {slot(2)} "
        + jump(less_one(1), f"[5 [7 {slot(2)} {slot(3)}] [2 [1 [10 20] 30 40] [3 [1 0] {slot(1)}]]]")
        + "]",
        "[1 7]",
        "[1 0]",
    ),
    "functions that take turns": loop(
        f"[4 {slot(1)} {slot(2)} {jump(less_one(1), f'[2 {slot(2)} {slot(3)}]', slot(4), slot(3))}]",
        *(slot(0), "[1 2]", "[1 5 [0 1] 1 3]", "[1 7 [0 1] 0 1]"),
    ),
    "a subject that grows unread": loop(f"[4 {slot(1)} {slot(2)} {GROWING}]", slot(0), "[1 0]"),
    "a pair carried round a loop": loop(
        f"[4 {slot(1)} {slot(2)} {jump(less_one(1), '[3 [0 29] [5 [0 28] [0 29]]]')}]", slot(0), "[1 0 1]"
    ),
    "a loop without an exit": loop(jump()),
    "loops 12 deep": nested_loops(12),
    "branches 300 deep": chain(lambda n, rest: f"[4 [9 [0 2] [1 {300 - n}]] [1 {n}] {rest}]", 300, "[8 [0 2]]"),
    "a loop under 40 branches": chain(lambda n, rest: f"[4 [9 [0 2] [1 {n + 5}]] [1 {n}] {rest}]", 40, COUNTDOWN),
    "nesting of 4000": chain(lambda n, rest: f"[{5 + n % 3} {rest} [0 2]]", 4000, "[8 [0 2]]"),
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_unusual_formulas(device, name):
    assert_agrees(UNUSUAL[name], [[x] for x in (0, 1, 2, 3, 4, 7, 30, 77, 299, P - 1)], device, budget=12_000)


def test_the_budget_ends_each_element_at_the_step_where_nox_does(device):
    formula = f"[5 [8 [6 [0 2] [1 2]]] [8 [6 {COUNTDOWN} [1 6]]]]"
    for budget in (*range(66, 70), *range(140, 205)):
        assert_agrees(formula, [[x] for x in range(5)], device, budget=budget)


def test_a_loop_runs_past_the_reducers_depth(real_device):
    total = nox.compile(COUNTDOWN, 1, device=real_device)
    assert total(10**6, budget=10**8) == 10**6 * (10**6 + 1) // 2
    with pytest.raises(nox.FormulaFailedError, match="Halt"):
        total(P - 1)


def test_a_failure_spares_the_later_elements_their_budgets(real_device):
    counts = np.arange(1 << 22) % 5
    total = nox.compile(COUNTDOWN, 1, device=real_device)
    assert np.array_equal(total(counts), counts * (counts + 1) // 2)
    counts[3:] = 2**62
    with pytest.raises(nox.FormulaFailedError, match="Halt at element 3"):
        total(counts, budget=10**6)


def test_integers_give_nouns(device):
    split = nox.compile("[3 [3 [0 2] [1 5]] [8 [0 2]]]", 1, device=device)
    assert split(2**64 - 1) == ((WORD - 2, 5), pow(WORD - 2, -1, P))
    assert split(np.uint8(1), statuses=True) == (((1, 5), 1), nox.Status.Ok)
    assert split(0, statuses=True)[1] is nox.Status.InvZero


def test_the_first_failed_element_is_named(device):
    values = np.ones((3, 50), np.uint64)
    values[1, 7], values[2, 0] = 0, WORD
    with pytest.raises(nox.FormulaFailedError, match="InvZero at element 1, 7") as failure:
        nox.compile("[3 [13 [0 2]] [8 [0 2]]]", 1, device=device)(values)
    assert (failure.value.status, failure.value.index) == (nox.Status.InvZero, (1, 7))


GRID = np.arange(120).reshape(8, 15)
ARGUMENTS = {
    "words": (GRID.astype(np.uint32), GRID[::-1].astype(np.int32).copy()),
    "small types": (GRID.astype(np.int8), GRID % 2 == 0),
    "strides": (GRID.T, GRID[::-1].T.astype(">u8")),
    "a slice": (GRID.ravel()[1:100], GRID.ravel()[5:104].astype(np.uint32)),
    "an integer": (GRID, 2**64 - 1),
    "broadcast": (GRID[:, :1], GRID[0]),
    "lists": ([1, 2**63, 2**64 - 1], [[3], [4]]),
    "empty": (GRID[:0], 1),
}


@pytest.mark.parametrize("name", ARGUMENTS)
def test_arrays_as_users_have_them(device, name):
    a, b = ARGUMENTS[name]
    result = nox.compile(DIFFERENCE, 2, device=device)(a, b)
    assert result.dtype == np.uint64
    assert np.array_equal(result.astype(object), (np.array(a, object) - np.array(b, object)) % P)


def test_a_long_array_takes_several_launches(device, monkeypatch):
    monkeypatch.setattr(function, "_MOST_ATOMS_A_LAUNCH", 200)
    assert_agrees("[3 [8 [0 2]] [0 6]]", [[x, x % 7] for x in range(333)], device)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((1,), "takes 2 arguments, not 1"),
        ((1, -1), "x1 must lie between 0 and"),
        ((2**64, 1), "x0 must lie between 0 and"),
        ((1.0, 1), "x0 must be an integer, not float"),
        (([[1], [2, 3]], 1), "x0 must be an integer, not list"),
        ((1, np.ones(3)), "x1: it holds float64, not integers$"),
        ((GRID, GRID - 1), "x1 holds a negative number"),
        ((GRID.astype(np.int32) - 1, GRID), "x0 holds a negative number"),
        ((GRID, GRID.T), r"x0 has \(8, 15\), x1 has \(15, 8\)"),
    ],
)
def test_unusable_arguments(arguments, message):
    with pytest.raises(nox.InvalidArgumentError, match=message):
        nox.compile(DIFFERENCE, 2)(*arguments)


def test_a_result_on_a_gpu_stays_there():
    gpu = SimulatedGpu()
    gpu.dlpack_device, gpu.dlpack_stream = (CUDA, 0), None
    buffer = gpu.upload(GRID)
    machine = function.machine_for(gpu)
    view = function.View(buffer.address, GRID.shape, (15, 1), GRID.dtype, None, buffer)
    x, turned = (nox.DeviceArray(machine, v) for v in (view, view._replace(strides=(1, 8))))
    difference = nox.compile(DIFFERENCE, 2, device=gpu)
    result = difference(difference(Foreign(x), 5), Foreign(turned))
    assert result.__dlpack_device__() == (CUDA, 0)
    assert result.tolist() == ((GRID - 5 - GRID.reshape(15, 8).T).astype(object) % P).tolist()
    assert np.array_equal(np.from_dlpack(result, device="cpu"), result)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["cupy", "torch"])
def test_arrays_of_gpu_libraries(name):
    library = pytest.importorskip(name)
    if not library.cuda.is_available():
        pytest.skip(f"{name} finds no GPU")
    x = library.asarray(GRID, **({"device": "cuda"} if name == "torch" else {}))
    values, statuses = nox.compile("[7 [8 [0 6]] [0 2]]", 2)(x, x[:, :1] + 1, statuses=True)
    expected = [[pow(a, -1, P) * (row[0] + 1) % P if a else P + 3 for a in row] for row in GRID.tolist()]
    assert library.from_dlpack(values).tolist() == values.tolist() == expected
    assert np.array_equal(statuses, (GRID == 0) * nox.Status.InvZero)
