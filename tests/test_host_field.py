"""The host's field arithmetic and polynomials, against their definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from naive import polynomials as naive
from naive.bn254 import NaiveBn254Hash
from naive.codes import omega
from naive.poseidon2 import CONSTANTS, NaiveHash, permute
from strategies import base_values, ext_values, quick

from swirlforge.errors import InvalidKeyError
from swirlforge.protocol import field
from swirlforge.protocol.field import P
from swirlforge.protocol.hashing import default_hash
from swirlforge.protocol.key import Air, Interaction, Preprocessed
from swirlforge.protocol.nodes import Constant, Entry, Op, Operation, Selector, Variable
from swirlforge.verifier import arrays
from swirlforge.verifier.arrays import Exts
from swirlforge.verifier.nodes import arrays_of

points = st.lists(ext_values, max_size=4)
point_pairs = st.lists(st.tuples(ext_values, ext_values), max_size=4).map(
    lambda pairs: ([x for x, _ in pairs], [y for _, y in pairs])
)


def words(values):
    return np.array(values, np.uint32).reshape(-1, 4)


def many(values):
    return Exts(words(values))


def one(value):
    return many([value])[0]


def plain(values):
    """As the naive twin has them."""
    return tuple(values.words.tolist()) if values.words.ndim == 1 else list(map(tuple, values.words.tolist()))


def random_words(*dimensions):
    return np.random.default_rng(dimensions).integers(P, size=dimensions, dtype=np.uint32)


def test_naive_poseidon2_gives_the_published_output():
    assert permute([CONSTANTS["test_input"]])[0].tolist() == CONSTANTS["test_output"]


def test_roots_of_unity_are_those_of_the_protocol():
    assert [field.root_of_unity(n) for n in (0, 1, 2, 27)] == [1, P - 1, 0x67055C21, 0x1A427A41]


@quick
@given(ext_values, ext_values, base_values, st.integers(0, 20))
def test_arithmetic(a, b, scalar, exponent):
    x, y = one(a), one(b)
    assert plain(x + y) == naive.add(a, b)
    assert plain(x * y) == naive.mul(a, b)
    assert naive.add(plain(x - y), b) == a
    assert plain(x * scalar) == naive.mul(naive.embed(scalar), a)
    assert naive.add(plain(scalar - x), a) == naive.embed(scalar)
    assert plain(x**exponent) == naive.power(a, exponent)


def test_equality_sees_every_coefficient_of_every_element():
    values = random_words(3, 4)
    assert Exts(values) == Exts(values.copy()) and one((5, 0, 0, 0)) == 5
    assert Exts(values) != Exts(values[:2]) and one((5, 0, 0, 1)) != 5
    for change in np.eye(12, dtype=np.uint32):
        assert Exts(values) != Exts(values ^ change.reshape(3, 4))


@quick
@given(point_pairs, ext_values)
def test_arithmetic_on_lists(pair, z):
    xs, ys = pair
    assert plain(many(xs) * many(ys)) == list(map(naive.mul, xs, ys))
    assert plain(many(xs) + many(ys)) == list(map(naive.add, xs, ys))
    assert plain(one(z) * many(xs)) == [naive.mul(z, x) for x in xs]
    assert plain(one(z) ** np.arange(len(xs))) == [naive.power(z, i) for i in range(len(xs))]
    assert plain(arrays.total(many(xs))) == naive.add(*xs)
    assert plain(arrays.product(many(xs))) == naive.mul(*xs)


def test_the_largest_values_do_not_overflow():
    top = (P - 1,) * 4
    assert plain(one(top) * one(top)) == naive.mul(top, top)
    assert plain(one(top) + one(top)) == naive.add(top, top)
    assert plain(one(naive.embed(3)) ** (2**32 - 1)) == naive.embed(pow(3, 2**32 - 1, P))


@quick
@given(st.integers(0, 27), st.integers(-(2**28), 2**28))
def test_powers_of_roots(log_order, exponent):
    assert plain(arrays.root_power(log_order, exponent)) == naive.embed(pow(omega(log_order), exponent, P))


@quick
@given(st.lists(st.tuples(base_values, ext_values), min_size=1, max_size=9))
def test_combine_rows(terms):
    row, weights = zip(*terms, strict=True)
    combined = arrays.combine_rows(np.array([row], np.uint32), many(weights))
    assert plain(combined) == [naive.add(*(naive.mul(naive.embed(value), weight) for value, weight in terms))]


@quick
@given(point_pairs)
def test_eq_and_next_extend_their_truth_tables(pair):
    u, v = pair
    size = 1 << len(u)
    for function, step in ((arrays.eq, 0), (arrays.successor, 1)):
        expected = naive.add(
            *(naive.mul(naive.eq_index(u, (i + step) % size), naive.eq_index(v, i)) for i in range(size))
        )
        assert plain(function(many(u), many(v))) == expected


@quick
@given(points, ext_values, st.data())
def test_tables(point, z, data):
    size = 1 << len(point)
    table = data.draw(st.lists(ext_values, min_size=size, max_size=size))
    weights = [naive.eq_index(point, i) for i in range(size)]
    assert plain(arrays.eq_at_index(many(point), np.arange(size))) == weights
    assert plain(arrays.evaluate_table(many(table), many(point))) == naive.add(*map(naive.mul, weights, table))
    squarings = [naive.power(z, 1 << i) for i in range(len(point))]
    expected = naive.add(*(naive.mul(weight, naive.eq_index(squarings, i)) for i, weight in enumerate(weights)))
    assert plain(arrays.eq_at_squarings(many(point), one(z))) == expected


@quick
@given(ext_values, ext_values)
def test_subgroup_polynomials(x, y):
    expected = []
    for a in range(4):
        at_x, at_y = ([naive.lagrange(a, z, point) for z in range(1 << a)] for point in (x, y))
        assert plain(arrays.lagrange(a, np.arange(1 << a), one(x))) == at_x
        expected.append(naive.add(*map(naive.mul, at_x, at_y)))
    assert plain(arrays.eq_subgroup(np.arange(4), one(x), one(y))) == expected


def at(coefficients, x):
    return naive.add(*(naive.mul(c, naive.power(x, j)) for j, c in enumerate(coefficients)))


@quick
@given(st.lists(ext_values, max_size=6), ext_values)
def test_evaluation(coefficients, r):
    assert plain(arrays.evaluate(many(coefficients), one(r))) == at(coefficients, r)


@pytest.mark.parametrize("count", [0, 1, 17, 40])
def test_each_cut_gets_its_own_result(count):
    x, y, points = Exts(random_words(12, 4)), Exts(random_words(13, 4)), Exts(random_words(count, 4))
    x.words.flags.writeable = False
    starts, others, lengths, indices = np.random.default_rng(count).integers(7, size=(4, count))
    left, right = x.cut(starts, starts + lengths), y.cut(others, others + lengths)
    rows = [(x[a : a + n], y[b : b + n]) for a, b, n in zip(starts, others, lengths, strict=True)]
    for function in (arrays.eq, arrays.successor):
        assert plain(function(left, right)) == [plain(function(*pair)) for pair in rows]
    rows = [plain(row) for row, _ in rows]
    assert plain(arrays.total(left)) == [naive.add(*row) for row in rows]
    assert plain(arrays.product(left)) == [naive.mul(*row) for row in rows]
    assert plain(arrays.evaluate(left, points[::-1])) == list(map(at, rows, plain(points)[::-1]))
    assert plain(arrays.eq_at_index(left, indices)) == list(map(naive.eq_index, rows, indices))


def test_a_cut_ends_with_its_list_like_a_slice():
    x = Exts(random_words(3, 4))
    assert plain(arrays.product(x.cut(np.array([1, 5, 2]), np.array([99, 99, 1])))) == [
        naive.mul(*plain(x[1:])),
        *[naive.embed(1)] * 2,
    ]


def test_eq_takes_indices_of_more_than_32_bits():
    point, index = Exts(random_words(130, 4)), 0x5A3_8000_0001
    assert plain(arrays.eq_at_index(point, index)) == naive.eq_index(plain(point), index)


@pytest.mark.parametrize("function", [Exts.__mul__, arrays.eq, arrays.successor, arrays.evaluate_table])
def test_rows_that_do_not_fit_never_reach_compiled_code(function):
    with pytest.raises(ValueError, match=r"dimensions|variables"):
        function(Exts(random_words(3, 4)), Exts(random_words(2, 4)))


@pytest.mark.parametrize("degree", [1, 2, 5])
def test_a_sumcheck_ends_at_its_last_polynomial(degree):
    challenges, messages, claims = Exts(random_words(3, 4)), [], [(1, 2, 3, 4)]
    for r, higher in zip(plain(challenges), random_words(3, degree, 4).tolist(), strict=True):
        # s(0) + s(1) is twice the constant term, plus all other coefficients.
        rest = naive.add(claims[-1], naive.mul(naive.embed(-1), naive.add(*higher)))
        s = [naive.mul(rest, naive.embed((P + 1) // 2)), *higher]
        messages.append([at(s, naive.embed(x)) for x in range(1, degree + 1)])
        claims.append(at(s, r))
    messages = np.array(messages, np.uint32)
    assert plain(arrays.last_claim(one(claims[0]), messages, challenges)) == claims[3]
    assert plain(arrays.last_claim(many(claims[:2]), messages, challenges.runs(np.array([1, 2])))) == claims[1::2]


def test_no_rounds_of_a_huge_degree_allocate_nothing():
    assert arrays.last_claim(arrays.ONE, np.zeros((0, 2**40, 4), np.uint32), many([])) == 1


def air_of(nodes, interactions=()):
    """Its parts are 2, 3 and 1 wide, in proof order."""
    return Air(Preprocessed(3, (), 0, 1), (1,), 2, 2, True, nodes, (), interactions, 3, True, ())


def test_nodes_take_their_values():
    openings, selectors = [random_words(width, 2, 4) for width in (2, 3, 1)], random_words(3, 4)
    leaves = {
        Variable(Entry.MAIN, 1, 1, 0): openings[0][0, 1],
        Variable(Entry.PREPROCESSED, 0, 0, 2): openings[1][2, 0],
        Variable(Entry.MAIN, 0, 1, 0): openings[2][0, 1],
        Variable(Entry.PUBLIC, 0, 0, 1): words(naive.embed(8))[0],
        Constant(P - 1): words(naive.embed(-1))[0],
        **dict(zip(Selector, selectors, strict=True)),
    }
    nodes, values = list(leaves), [tuple(value.tolist()) for value in leaves.values()]
    for op, left, right in [(Op.MUL, 0, 1), (Op.SUB, 2, 8), (Op.NEG, 9, 9), (Op.ADD, 10, 4), (Op.MUL, 11, 11)]:
        a, b, minus_b = values[left], values[right], naive.mul(naive.embed(-1), values[right])
        nodes.append(Operation(op, left, right, 0))
        values.append(
            {Op.ADD: naive.add(a, b), Op.SUB: naive.add(a, minus_b), Op.MUL: naive.mul(a, b)}.get(op, minus_b)
        )
    air = arrays_of(air_of(nodes, (Interaction((), 0, 6, 1),)))
    found = air.node_values(openings, np.array([7, 8], np.uint32), selectors)
    assert found.tolist() == words([*values, naive.embed(7)]).tolist()


def test_an_operand_out_of_range_never_reaches_compiled_code():
    with pytest.raises(InvalidKeyError, match="node 1 has an operand"):
        arrays_of(air_of([Constant(1), Operation(Op.ADD, 0, 2**32, 0)]))


@pytest.mark.parametrize("count", [1, 2, 19])
@pytest.mark.parametrize("width", [0, 1, 8, 21, 24])
def test_the_host_hashes_like_the_naive_twin(count, width):
    rows = random_words(count, width)
    assert np.array_equal(default_hash().hash_rows(rows), NaiveHash().hash_rows(rows))


@pytest.mark.parametrize(("name", "twin"), [("babybear", NaiveHash()), ("bn254", NaiveBn254Hash())])
@pytest.mark.parametrize(("count", "depth"), [(0, 1), (1, 0), (2, 1), (19, 4)])
def test_the_host_climbs_and_runs_rounds_like_the_naive_twin(name, twin, count, depth):
    # Small words make digests of both kinds.
    paths = random_words(count, 8) >> 3, random_words(count) % 16, random_words(count, depth, 8) >> 3
    assert np.array_equal(default_hash(name).climb(*paths), twin.climb(*paths))

    def samples(sponge):
        sponge.observe(random_words(3))
        return sponge.rounds(random_words(count, 3 * depth), 4).tolist(), sponge.sample(2)

    assert samples(default_hash(name).transcript()) == samples(twin.transcript())
