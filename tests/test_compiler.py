"""Each operation of the IR on each machine, and the passes that know nothing of fields."""

import struct
from collections import Counter
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from transfers import map_rows

from swirlforge.compiler import control
from swirlforge.compiler.control import lane, lanes, loop, repeat_while, when, worker, workers
from swirlforge.compiler.ir import walk
from swirlforge.compiler.kernel import kernel, subroutine
from swirlforge.compiler.memory import Ptr, Record, constant_array, private_array, shared_array
from swirlforge.compiler.passes import liveness_order
from swirlforge.compiler.target import Target
from swirlforge.compiler.values import Int, Real, Var, Wide, cast, emit, pick, select
from swirlforge.runtime.schedule import locate, mapped, spread

WORD = 2**32
EDGES = [0, 1, 2, 31, 2**16, 2**31 - 1, 2**31, 0x9E3779B9, WORD - 1]
PAIRS = list(product(EDGES, repeat=2))


def random_words(*shape):
    return np.random.default_rng(0).integers(0, WORD, shape, np.uint32)


def signed(word):
    return word - WORD * (word >> 31)


def flag(condition):
    return select(condition, Int.of(1), 0)


def same(function):
    return function, function


def compared(function):
    return lambda a, b: flag(function(a, b)), function


def wide_order(a, b, pack):
    x, y = pack(a, b), pack(b ^ 1, a)
    return [x < y, x <= y, x == y, x != y, x > 2**63, x >= pack(b, a), x == pack(b, a)]


def wide_comparisons(a, b):
    return sum(flag(holds) << bit for bit, holds in enumerate(wide_order(a, b, Wide.pack)))


def wide_comparisons_defined(a, b):
    return sum(holds << bit for bit, holds in enumerate(wide_order(a, b, lambda low, high: low + high * WORD)))


@subroutine
def called(a, b):
    total = Var(a)
    for _ in loop(0, 3):
        total.value = total.value * b + Wide.pack(a.high.min(b.low))
    return total.value


def called_defined(a, b):
    x, y, least = a + b * WORD, b, b
    return ((x * y + least) * y + least) * y + least


def trim(a, b):
    return Wide(emit("trim", "u64", Wide.pack(a, b).op, Int.of(2**31 - 1).op))


# Each is traced on two Int, and then defined on two Python integers.
INTEGER_OPERATIONS = {
    "add": same(lambda a, b: a + b),
    "sub": same(lambda a, b: a - b),
    "mul": same(lambda a, b: a * b),
    "div": same(lambda a, b: a // (b | 1)),
    "rem": same(lambda a, b: a % (b | 1)),
    "divmod": same(lambda a, b: sum(divmod(a, b | 1)) + a // 8 + b % 8 + a // 7 + b % 7),
    "and": same(lambda a, b: a & b),
    "or": same(lambda a, b: a | b),
    "xor": same(lambda a, b: a ^ b),
    "shl": same(lambda a, b: a << (b & 31)),
    "shr": same(lambda a, b: a >> (b & 31)),
    "lt": compared(lambda a, b: a < b),
    "le": compared(lambda a, b: a <= b),
    "eq": compared(lambda a, b: a == b),
    "ne": compared(lambda a, b: a != b),
    "logic": (lambda a, b: flag(~(a > b) & (a >= 2) | (b == 0)), lambda a, b: 2 <= a <= b or b == 0),
    "min": (Int.min, min),
    "pick": (lambda a, b: pick([a, b, a + b], b % 3), lambda a, b: [a, b, a + b][b % 3]),
    "reverse": (lambda a, b: a.reversed(b & 31), lambda a, b: int("0" + f"{a:032b}"[::-1][: b & 31], 2)),
    "mulwide": (Int.widening_mul, lambda a, b: a * b),
    "smulwide": (lambda a, b: Wide(emit("smulwide", "u64", a.op, b.op)), lambda a, b: signed(a) * signed(b)),
    "multiply-add": (lambda a, b: a.widening_mul(b) + Wide.pack(b, a), lambda a, b: a * b + b + a * WORD),
    "wide sub": (lambda a, b: Wide.pack(a, b) - Wide.pack(b, a), lambda a, b: (b - a) * (WORD - 1)),
    "wide mul": (lambda a, b: Wide.pack(a, b) * Wide.pack(b, a), lambda a, b: (a + b * WORD) * (b + a * WORD)),
    "wide select": (lambda a, b: select(a < b, Wide.pack(a, b), 7), lambda a, b: a + b * WORD if a < b else 7),
    "wide order": (wide_comparisons, wide_comparisons_defined),
    "call": (lambda a, b: called(Wide.pack(a, b), Wide.pack(b)), called_defined),
    "lo hi": (lambda a, b: a.widening_mul(b).low ^ a.widening_mul(b).high, lambda a, b: a * b ^ a * b >> 32),
    "trim": (trim, lambda a, b: a + WORD * min(b, (b - 2**31 + 1) % WORD)),
}
WIDE_RESULTS = {"mulwide", "smulwide", "multiply-add", "wide sub", "wide mul", "wide select", "trim", "call"}
FOLDED_PAIRS = [(0, 0), (1, WORD - 1), (2**31, 1), (0x9E3779B9, 31)]


@kernel()
def integer_operation(name: str, /, count: Int, results: Ptr[Wide], pairs: Ptr[Int]) -> None:
    """On varying, uniform, mixed and constant operands, since the compiler treats each in its own way."""
    for row in mapped(count):
        (a, b), (x, y) = (pairs + 2 * row).load(2), pairs.advance(worker() + 25, 2).load(2)
        operands = [(a, b), (x, y), (a, y), (x, b)]
        for left, right in FOLDED_PAIRS:
            operands += [(a, Int.of(right)), (Int.of(left), b), (Int.of(left), Int.of(right))]
        for position, pair in enumerate(operands):
            value = INTEGER_OPERATIONS[name][0](*pair)
            results[row * len(operands) + position] = value if name in WIDE_RESULTS else Wide.pack(value)


@pytest.mark.parametrize("name", INTEGER_OPERATIONS)
def test_integer_operations(device, name):
    launcher, expected = device.kernel(integer_operation, name), []
    for row, (a, b) in enumerate(PAIRS):
        x, y = PAIRS[row // launcher.lanes + 25]
        operands = [(a, b), (x, y), (a, y), (x, b)]
        for left, right in FOLDED_PAIRS:
            operands += [(a, right), (left, b), (left, right)]
        expected.append(
            [INTEGER_OPERATIONS[name][1](*pair) % WORD ** (1 + (name in WIDE_RESULTS)) for pair in operands]
        )
    assert map_rows(device, launcher, PAIRS, 2 * len(expected[0])).view(np.uint64).tolist() == expected


@kernel()
def real_operations(count: Int, results: Ptr[Wide], operands: Ptr[Wide]) -> None:
    for row in mapped(count):
        a, b, c = (cast(Real, operands[3 * row + i]) for i in range(3))
        (results + 4 * row).store([cast(Wide, value) for value in (a + b, a - 0.1, a * b + c, a.fma(b, c))])


def test_f64_rounds_once_in_an_fma_and_twice_otherwise(device):
    rng = np.random.default_rng(0)
    triples = [(a, b, c) for a, b, x in rng.normal(size=(50, 3)).tolist() for c in (x, -a * b, x * 2**52, x / 2**52)]
    # The rounded product makes a tie, which only the product's lost bits can break.
    triples += [(1 + 2**-30, sign - sign * 2**-30, 2.0**53 + step) for sign in (1, -1) for step in (2, 4)]
    words = np.array([struct.unpack("<6I", struct.pack("<3d", *triple)) for triple in triples])
    expected = [[a + b, a - 0.1, a * b + c, float(Fraction(a) * Fraction(b) + Fraction(c))] for a, b, c in triples]
    assert map_rows(device, device.kernel(real_operations), words, 8).view(np.float64).tolist() == expected


PATTERN = [(5 * i + 3) % 16 // 2 * 2 for i in range(16)]


@kernel()
def lanes_meet(count: Int, results: Ptr[Int], words: Ptr[Int]) -> None:
    for row in mapped(count):
        word = words[row]
        met = [control.shuffle(word, PATTERN), control.shuffle(row, PATTERN), control.warp_sum(word)]
        (results + 8 * row).store(
            [*met, control.warp_sum(worker()), control.warp_min(word), lane(), worker(), workers()]
        )


def test_lanes_meet(device):
    width = device.target.warp_lanes
    words, rows = random_words(5, width), np.arange(5 * width)
    sources, warp = rows - rows % 16 + np.take(PATTERN, rows % 16), rows // width
    expected = [words.ravel()[sources], sources, words.sum(axis=1, dtype=np.uint32)[warp], warp * width]
    expected += [words.min(axis=1)[warp], rows % width, warp, np.full_like(rows, 5)]
    assert np.array_equal(map_rows(device, device.kernel(lanes_meet), words.ravel(), 8).T, expected)


@kernel()
def branches_and_loops(count: Int, results: Ptr[Int], words: Ptr[Int]) -> None:
    for row in mapped(count):
        word = words[row]
        value, wide = Var(word), Var(Wide.of(0), varying=True)
        with when(word.bit(0)):
            for outer in loop(1, worker() + 2):
                for inner in loop(0, outer, 2):
                    with when(word.bit(outer)):
                        value.value = value.value * 3 + inner
                        wide.value += Wide.pack(outer, inner)
            with when(worker() != 1):
                results[4 * row + 3] = word + 1
        with when(row >= count):
            value.value = Int.of(0)
        (results + 4 * row).store([value.value, wide.value.low])
        results[4 * row + 2] = wide.value.high


def test_branches_and_loops_touch_only_their_own_lanes(device):
    words, expected = random_words(150), []
    for row, word in enumerate(words.tolist()):
        warp, value, low, high = row // device.target.warp_lanes, word, 0, 0
        for outer in range(1, warp + 2):
            for inner in range(0, outer, 2):
                if word & word >> outer & 1:
                    value, low, high = (value * 3 + inner) % WORD, low + outer, high + inner
        expected.append([value, low, high, word + 1 if word & 1 and warp != 1 else 0])
    assert map_rows(device, device.kernel(branches_and_loops), words, 4).tolist() == expected


@kernel()
def collatz_steps(count: Int, results: Ptr[Int], words: Ptr[Int]) -> None:
    for row in mapped(count):
        value, halvings, rounds = Var(words[row]), Var(Wide.of(0), varying=True), Var(Int.of(0), varying=True)
        with when(row % 5 != 0), repeat_while(lambda: value.value != 1, varying=True):
            value.value = select(value.value.bit(0), 3 * value.value + 1, value.value)
            with repeat_while(lambda: ~value.value.bit(0), varying=True):
                value.value >>= 1
                halvings.value += 1
            rounds.value += 1
        (results + 2 * row).store([halvings.value.low, rounds.value])


def test_lanes_leave_a_varying_loop_one_by_one(device):
    expected = []
    for row in range(70):
        value, halvings, rounds = row + 1, 0, 0
        while row % 5 and value != 1:
            value, rounds = 3 * value + 1 if value % 2 else value, rounds + 1
            while value % 2 == 0:
                value, halvings = value // 2, halvings + 1
        expected.append([halvings, rounds])
    assert map_rows(device, device.kernel(collatz_steps), np.arange(1, 71), 2).tolist() == expected


# Each maps the rows below 100 to distinct runs below 400. The compiler may or may not see a stride in them.
PLACES = {
    "dense": lambda row: row,
    "shifted": lambda row: row + 3,
    "strided": lambda row: row * 3,
    "backwards": lambda row: 200 - row,
    "scattered": lambda row: row * 37 % 101,
    "cut at a warp": lambda row: (row >> 5 << 6) + (row & 31),
    "cut within a warp": lambda row: (row >> 3 << 4) + (row & 7),
    "cut off its alignment": lambda row: (row + 5 >> 5 << 6) + (row + 5 & 31),
}


@kernel()
def copy_runs(place: str, run: int, masked: bool, /, count: Int, packed: Ptr[Int], placed: Ptr[Int], words: Ptr[Int]):
    for row in mapped(count):
        mask, start = row % 3 != 0 if masked else None, PLACES[place](row) * run
        (packed + row * run).store((words + start).load(run, mask))
        (placed + start).store((words + row * run).load(run), mask)


@pytest.mark.parametrize(("run", "masked"), [(1, False), (2, True), (4, False), (8, True), (32, True)])
@pytest.mark.parametrize("place", PLACES)
def test_loads_and_stores(device, place, run, masked):
    words = random_words(400, run)
    source, packed, placed = (device.upload(words) for _ in range(3))
    device.kernel(copy_runs, place, run, masked).map(100, packed, placed, source)
    expected_packed, expected_placed = words.copy(), words.copy()
    expected_packed[:100] = 0
    for row in range(100):
        if row % 3 or not masked:
            expected_packed[row], expected_placed[PLACES[place](row)] = words[PLACES[place](row)], words[row]
    assert np.array_equal(device.download(packed, words.size), expected_packed.ravel())
    assert np.array_equal(device.download(placed, words.size), expected_placed.ravel())


@kernel()
def masked_off(count: Int, results: Ptr[Int], null: Ptr[Int]) -> None:
    for row in mapped(count):
        never = [(null, count == 0), (null + row, row >= count), (null + row * row, row >= count), (null, row >= count)]
        (results + 4 * row).store([address.load(1, mask)[0] + 1 for address, mask in never])
        for address, mask in never:
            address.store([count], mask)


def test_a_masked_access_touches_no_memory(device):
    results = device.zeros(4 * 40)
    device.kernel(masked_off).map(40, results, 0)
    assert device.download(results, results.words).tolist() == [1] * results.words


@kernel(3, cooperative=True)
def declared_arrays(results: Ptr[Int], words: Ptr[Int]) -> None:
    shared, private, table = shared_array(Int, 200), private_array(Int, 5), constant_array(Int, EDGES)
    for item in spread(200):
        shared[item] = words[worker() * 200 + item]
    control.barrier()
    for item in spread(200):
        for slot in loop(0, 5):
            private[slot] = shared[199 - item] + table[slot]
        with when(item.bit(0)):
            private[worker()] = table[item % len(EDGES)]
        results[worker() * 200 + item] = private[worker()]


def test_shared_private_and_constant_arrays(device):
    words, items = random_words(5, 200), np.arange(200)
    source, results = device.upload(words), device.empty(words.size)
    device.kernel(declared_arrays)(5, results, source)
    table = np.array(EDGES, np.uint32)
    expected = np.where(items % 2, table[items % len(EDGES)], words[:, ::-1] + table[:5, None])
    assert np.array_equal(device.download(results, words.size), expected.ravel())


@kernel()
def atomics(cells: Ptr[Wide], seen: Ptr[Int]) -> None:
    ticket = cells.atomic("add", Wide.of(WORD + 1))
    control.fence()
    (cells + 1).view(Int).atomic("min", 1000 - worker())
    displaced = (cells + 2).view(Int).atomic("exchange", worker() + 1)
    (seen + (worker() * lanes() + lane()) * 2).store([ticket.high, displaced])


def test_atomics_happen_once_for_a_warp(device):
    count, launcher = 300, device.kernel(atomics)
    cells, seen = device.upload(np.array([0, 2000, 0], np.uint64)), device.empty(2 * count * launcher.lanes)
    launcher(count, cells, seen)
    total, least, last = device.download(cells, 6).view(np.uint64).tolist()
    by_lane = device.download(seen, seen.words).reshape(count, -1, 2)
    assert (total, least) == (count * (WORD + 1), 1001 - count)
    assert (by_lane == by_lane[:, :1]).all()
    assert sorted(by_lane[:, 0, 0]) == list(range(count))
    assert sorted([*by_lane[:, 0, 1], last]) == list(range(count + 1))


@kernel()
def histogram(count: Int, totals: Ptr[Wide], tickets: Ptr[Int], bins: Ptr[Int], seen: Ptr[Int]) -> None:
    for item in mapped(count):
        (totals + bins[item]).atomic("add", item.widening_mul(WORD - 1))
        seen[item] = (tickets + bins[item]).atomic("add", Int.of(1))


def test_varying_atomics_happen_in_each_active_lane(device):
    bins = np.random.default_rng(0).integers(0, 5, 203, np.uint32)
    totals, tickets, seen = device.zeros(10), device.zeros(5), device.empty(bins.size)
    device.kernel(histogram).map(bins.size, totals, tickets, device.upload(bins), seen)
    drawn = device.download(seen, bins.size)
    for number, total in enumerate(device.download(totals, 10).view(np.uint64).tolist()):
        items = np.flatnonzero(bins == number)
        assert total == int(items.sum()) * (WORD - 1)
        assert sorted(drawn[items]) == list(range(items.size))


class Run(Record):
    label: Int
    destination: Ptr[Int]


@kernel()
def label_runs(work: Ptr[Int]) -> None:
    run, tile = locate(Run, work)
    run.destination[tile] = run.label + tile


@pytest.mark.parametrize("rows", [2, 3, 70])
def test_each_worker_finds_its_row_of_a_work_list(device, rows):
    sizes, results = [(row + 1) % 4 for row in range(rows)], device.zeros(4 * rows)
    runs = [(size, Run.row(label=100 * (row + 1), destination=results.at(4 * row))) for row, size in enumerate(sizes)]
    device.kernel(label_runs).over(device.work(runs))
    expected = [(100 * (row + 1) + tile) * (tile < size) for row, size in enumerate(sizes) for tile in range(4)]
    assert device.download(results, results.words).tolist() == expected


def operations_of(body):
    """How often each operation occurs in a kernel that calls `body` on a pointer and two varying words."""

    def traced(words: Ptr[Int]) -> None:
        body(words + lane(), *(words + 2 * lane()).load(2))

    return Counter(op.code for op in walk(kernel()(traced).trace(Target("sm_90")).body))


def test_a_common_subexpression_is_computed_once():
    assert operations_of(lambda out, a, b: out.store([(a ^ b) + (b ^ a)]))["xor"] == 1
    assert operations_of(lambda out, a, b: out.store([(a - b) + (b - a)]))["sub"] == 2


def test_a_value_of_a_branch_is_not_shared_past_its_end():
    def body(out, a, b):
        with when(a < b):
            out[0] = a ^ b
        out[1] = a ^ b

    assert operations_of(body)["xor"] == 2


def test_a_load_is_not_shared_across_a_store():
    def body(out, a, b):
        out[0] = out[0] ^ a
        out[0] = out[0] ^ b

    assert operations_of(body)["load"] == 3


def test_dead_code_goes_and_effects_stay():
    def body(out, a, b):
        with when(a == b):
            _ = out[0] ^ a
        out[0] = b
        control.fence()

    found = operations_of(body)
    # One branch remains: the one by which every kernel leaves out spare workers.
    assert [found[code] for code in ("xor", "eq", "if", "load", "store", "fence")] == [0, 0, 1, 1, 1, 1]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (lambda out, a, b: bool(a < b), "not known while tracing"),
        (lambda out, a, b: list(loop(0, a)), "same in all lanes"),
        (lambda out, a, b: setattr(Var(Int.of(0)), "value", a), "variable is uniform"),
        (lambda out, a, b: shared_array(Int, 1).store([a]), "different values at one address"),
        (lambda out, a, b: shared_array(Int, 1).atomic("add", a), "device memory only"),
    ],
)
def test_tracing_refuses_what_lanes_cannot_do(body, reason):
    with pytest.raises(TypeError, match=reason):
        operations_of(body)


def test_liveness_order_takes_the_needier_operand_first():
    operands = {"root": "ab", "b": "cd", "other": "cae"}
    needs, done = {"b": 2}, {"e"}
    order = liveness_order(["root", "other"], lambda n: operands.get(n, ""), lambda n: needs.get(n, 1), done)
    assert order == ["c", "d", "b", "a", "root", "other"]
    assert done == {*order, "e"}


def test_liveness_order_needs_no_recursion():
    assert liveness_order([5000], lambda n: [n - 1] * (n > 0), lambda _: 1, set()) == list(range(5001))
