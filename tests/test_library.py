"""The library's functions against their definitions."""

from functools import reduce

import numpy as np
import pytest
from naive import codes, polynomials
from naive.poseidon2 import NaiveHash, permute
from naive.traces import node_values
from vectors_index import job_of

from swirlforge import InvalidJobError, InvalidKeyError, P, ProofRejectedError, columns, library


def random_values(*shape):
    values = np.random.default_rng(shape).integers(P, size=shape)
    values.flat[:2] = [P - 1, 0][: values.size]
    return values


def by_stages(values, sign, stages, height=None, stride=1):
    result = np.array(values, np.int64)
    rows = result[::stride][:height]
    for stage in stages:
        upper = np.flatnonzero(np.arange(len(rows)) >> stage & 1)
        rows[upper] = (rows[upper] + sign * rows[upper - (1 << stage)]) % P
    return result


def words(values):
    return np.asfortranarray(values, np.uint32)


@pytest.mark.parametrize("log_height", [0, 1, 4, 6, 10])
def test_coefficients_sum_to_the_values_over_subsets(device, log_height):
    values, index = random_values(1 << log_height, 3), np.arange(1 << log_height)
    coefficients = library.mle_interpolate(values, device=device)
    is_subset = index[:, None] & index == index
    assert np.array_equal(is_subset @ np.asarray(coefficients, np.int64) % P, values)
    assert np.array_equal(library.mle_evaluate(coefficients, device=device), values)


@pytest.mark.parametrize(
    ("log_height", "stages"), [(14, range(14)), (14, range(2, 7)), (14, range(5, 14)), (9, range(0)), (9, range(1))]
)
def test_any_range_of_stages(device, log_height, stages):
    values = random_values(1 << log_height, 2)
    for given in (words(values), columns.field(values, device=device)):
        assert np.array_equal(
            library.mle_interpolate(given, stages=stages, device=device), by_stages(values, -1, stages)
        )
        assert np.array_equal(given, values)


def test_both_passes_of_a_tall_column(real_device):
    values = random_values(1 << 22)
    result = np.asarray(library.mle_interpolate(columns.field(values, device=real_device), device=real_device))
    for stage in range(22):
        pairs = values.reshape(-1, 2, 1 << stage)
        pairs[:, 1] -= pairs[:, 0]
    assert np.array_equal(result, values % P)


def test_the_upper_pass_of_a_tall_column(device):
    values = random_values(1 << 15, 1)
    result = library.mle_evaluate(values, stages=range(6, 15), device=device)
    assert np.array_equal(result, by_stages(values, 1, range(6, 15)))


@pytest.mark.parametrize(("rows", "height", "stride"), [(100, 32, 1), (256, None, 4), (512, 4, 64)])
def test_padded_and_spread_rows(device, rows, height, stride):
    values = random_values(rows, 2, 4)
    stages = range((height or rows // stride).bit_length() - 1)
    result = library.mle_evaluate(values, height=height, stride=stride, device=device)
    assert np.array_equal(result, by_stages(values, 1, stages, height, stride))


def test_in_place_on_the_device(device):
    values = random_values(64, 5)
    array = columns.field(values, device=device)
    assert library.mle_interpolate(array[:, 1:3], height=32, in_place=True, device=device).shape == (64, 2)
    values[:, 1:3] = by_stages(values[:, 1:3], -1, range(5), 32)
    assert np.array_equal(array, values)


def test_in_place_on_elements_of_the_extension():
    values = random_values(3, 64, 4).astype(np.uint32).transpose(1, 0, 2)
    expected = by_stages(values, -1, range(5), stride=2)
    assert library.mle_interpolate(values, stride=2, in_place=True) is values
    assert np.array_equal(values, expected)


def test_more_columns_than_a_grid_has_rows(real_device):
    values = random_values(2, 70_000)
    assert np.array_equal(library.mle_interpolate(values, device=real_device), by_stages(values, -1, range(1)))


def test_negative_words_mean_their_residues():
    assert library.mle_interpolate(np.array([-1, 5], np.int32)).tolist() == [P - 1, 6]


@pytest.mark.parametrize(
    ("values", "options", "cause"),
    [
        (np.zeros(6, int), {}, "the height, 6, is not a power of two"),
        (np.zeros(9, int), {"stride": 2}, "has 9 rows"),
        (np.zeros(8, int), {"height": 16}, "need 16"),
        (np.zeros(8, int), {"stages": range(4)}, r"within range\(3\)"),
        (np.zeros(8, int), {"in_place": True}, "32-bit"),
        (np.frombuffer(bytes(32), np.uint32), {"in_place": True}, "writable"),
        (np.array([0, P], np.uint32), {}, f"row 1, column 0: {P} is not below p"),
        (np.array([0, P], np.uint32), {"in_place": True}, "holds no result"),
        (np.zeros(8), {}, "float64, not integers"),
    ],
)
def test_bad_interpolations(values, options, cause):
    with pytest.raises(InvalidJobError, match=cause):
        library.mle_interpolate(values, **options)


def test_the_helpers(device):
    x, index = random_values(5, 4), np.arange(16)
    base = [int(value) for value in x[:, 0]]
    assert library.square_repeatedly(base, 5, device=device).tolist() == [pow(v, 32, P) for v in base]
    means = [sum(pow(v, i, P) for i in range(8)) * pow(8, -1, P) % P for v in base]
    assert library.mean_of_powers(base, 8, device=device).tolist() == means
    elements = [tuple(row) for row in x.tolist()]
    squares = library.square_repeatedly(x, 2, extension=True, device=device).tolist()
    assert squares == [list(polynomials.power(e, 4)) for e in elements]
    means = library.mean_of_powers(x, 4, extension=True, device=device).tolist()
    assert means == [list(polynomials.lagrange(2, 0, e)) for e in elements]
    for bits in (0, 3):
        assert library.reverse_bits(index, bits, device=device).tolist() == [codes.reverse(i, bits) for i in range(16)]
    assert np.array_equal(
        library.with_top_bits(index, 5, [True, index < 3], device=device), 16 + 8 * (index < 3) + index % 8
    )


@pytest.mark.parametrize(("log_height", "log_blowup"), [(0, 0), (0, 2), (1, 0), (3, 4), (11, 1)])
def test_the_ntt_evaluates(device, log_height, log_blowup):
    coefficients, bits = random_values(1 << log_height, 2), log_height + log_blowup
    points = [pow(codes.omega(bits), i, P) for i in range(1 << bits)]
    values = library.ntt(coefficients, log_blowup=log_blowup, device=device)
    assert np.array_equal(values, np.stack([codes.horner(column, points) for column in coefficients.T], axis=1))
    assert np.array_equal(library.inverse_ntt(values[:: 1 << log_blowup], device=device), coefficients)


def test_poseidon2_and_its_sponge(hashing_device):
    states, rows = random_values(37, 16), random_values(5, 19)
    assert np.array_equal(library.poseidon2(states, device=hashing_device), permute(states))
    assert np.array_equal(library.hash_rows(rows, device=hashing_device), NaiveHash().hash_rows(rows))


@pytest.mark.parametrize(("height", "k"), [(1, 0), (16, 0), (32, 2), (4, 2)])
def test_merkle_trees(device, height, k):
    matrix = random_values(height, 11)
    tree, levels = library.MerkleTree(matrix, k=k, device=device), codes.merkle_levels(matrix, k)
    assert list(tree.root) == levels[-1][0].tolist()
    queries = [tree.queries - 1, 0, tree.queries // 3]
    rows, siblings = opening = tree.open(queries)
    assert rows.tolist() == [codes.query_rows(matrix, k, query).tolist() for query in queries]
    assert siblings.tolist() == [[level[q >> j ^ 1].tolist() for j, level in enumerate(levels[:-1])] for q in queries]
    library.verify_opening(tree.root, height, queries, opening)
    with pytest.raises(ProofRejectedError, match="does not match"):
        library.verify_opening(tree.root, height, queries, (rows + 1, siblings))
    with pytest.raises(InvalidJobError, match="a query is an integer from 0"):
        tree.open([tree.queries])


@pytest.mark.parametrize("buffer_vars", [False, True])
@pytest.mark.parametrize("vector", ["preprocessed-cached", "fib"])
def test_tapes_evaluate_every_node(device, vector, buffer_vars):
    air, trace = job_of(vector).key.airs[0], job_of(vector).traces[0]
    expected = np.array([node_values(air, trace, row) for row in range(len(trace.common))])
    for nodes in (range(len(air.nodes)), range(len(air.nodes) // 2, len(air.nodes) - 1)):
        tape = library.build_tape(air, nodes, roots=range(len(air.nodes)), buffer_vars=buffer_vars)
        decoded = library.decode_tape(library.encode_tape(tape))
        assert decoded == tape
        others = {"preprocessed": trace.preprocessed, "public_values": trace.public_values}
        values = library.evaluate_tape(decoded, *trace.cached, trace.common, **others, device=device)
        assert np.array_equal(values, expected[:, nodes])


def test_a_tape_reads_only_what_it_is_given():
    tape, trace = library.build_tape(job_of("fib").key.airs[0]), job_of("fib").traces[0]
    with pytest.raises(InvalidJobError, match="index 1 of main part 0, and 1 are given"):
        library.evaluate_tape(tape, trace.common[:, :1], public_values=trace.public_values)
    with pytest.raises(InvalidJobError, match="of the public values"):
        library.evaluate_tape(tape, trace.common)
    with pytest.raises(InvalidKeyError, match="before any rule writes it"):
        library.evaluate_tape(library.decode_tape(library.encode_tape(tape)[-1:]), trace.common)


def test_a_row_function(device):
    @library.rowwise
    def row(x, limbs, offset):
        word = x.to_int()
        return {
            "mixed": reduce(lambda a, b: a * 3 + b, limbs) - offset + library.row_number(),
            "quotient": limbs[0] / x,
            "bits": [[word >> 2 * i + j & 1 for j in range(2)] for i in range(3)],
            "is_zero": x == 0,
            "choice": library.select(word < 5, x**5, -1),
            "wrapped": word * 0x9E3779B1,
            "by_zero": word // limbs[1].to_int() + (word << limbs[2].to_int()) % 1024,
            "scaled": x * limbs,
        }

    xs, limbs = np.array([0, 3, P - 1, 77]), np.array([[1, 0, 40], [2, 2, 1], [3, 4, 0], [4, 5, 2]])
    result = {name: value.tolist() for name, value in row(xs, limbs, -2, device=device).items()}
    for i, (x, (a, b, c)) in enumerate(zip(xs.tolist(), limbs.tolist(), strict=True)):
        assert {name: values[i] for name, values in result.items()} == {
            "mixed": 9 * a + 3 * b + c + 2 + i,
            "quotient": a * pow(x, P - 2, P) % P,
            "bits": [[x >> 2 * i + j & 1 for j in range(2)] for i in range(3)],
            "is_zero": x == 0,
            "choice": x**5 if x < 5 else P - 1,
            "wrapped": x * 0x9E3779B1 % 2**32 % P,
            "by_zero": x // (b or 1) + (x << c) % 1024,
            "scaled": [x * limb % P for limb in (a, b, c)],
        }


def test_a_long_row_function(device):
    """On a CPU its arithmetic is in subroutines."""

    def steps(x, y, offset, row, invert, word, reduced):
        for i in range(700):
            x, y = y, reduced(x * y - 3 * x + i)
        return [x, invert(y), invert(offset) * offset - 5, y + row, 7, (word(x) >> 3) - y]

    def traced(x, y, offset):
        return steps(x, y, offset, library.row_number(), library.Cell.inverse, library.Cell.to_int, lambda x: x)

    pairs = [(0, 0), (P - 1, P - 1), *np.random.default_rng(0).integers(0, P, (35, 2)).tolist()]
    expected = [
        [value % P for value in steps(*pair, 9, row, lambda x: pow(x, P - 2, P), int, lambda x: x % P)]
        for row, pair in enumerate(pairs)
    ]
    assert library.rowwise(traced)(*np.array(pairs).T, 9, device=device).tolist() == expected


def test_functions_that_differ_only_in_their_closures_get_their_own_kernels():
    results = [library.rowwise(lambda: (library.row_number() * factor, 7))(height=3) for factor in (2, 3)]
    assert [[part.tolist() for part in result] for result in results] == [[[0, 2, 4], [7] * 3], [[0, 3, 6], [7] * 3]]


def test_mistakes_in_row_functions():
    with pytest.raises(TypeError, match="`select` in place of `if`"):
        library.rowwise(lambda x: 1 if x == 0 else 2)([1])
    with pytest.raises(TypeError, match="not float"):
        library.rowwise(lambda x: x * 0.5)([1])
    with pytest.raises(InvalidJobError, match="argument 1: it has 1 rows, not 2"):
        library.rowwise(lambda x, y: x + y)([1, 2], [1])


def test_integers_conditions_and_cells_mix_in_any_order(device):
    def formulas(cell, word):
        is_zero, is_odd = cell == 0, word & 1 == 1
        return [
            ~word & 255,
            -word & 255,
            (255 & word) + (1 | word) + (3 ^ word) % 8,
            1000 // (word | 1) + 1000 % (word | 1),
            word & np.int64(6),
            word + cell,
            word - cell * 2,
            word * cell,
            word == cell,
            word > 5,
            word >= 5,
            1 - is_zero,
            is_zero + is_odd,
            (is_odd + word) >> 1,
            (word - is_odd) >> 1,
            is_zero ^ is_odd,
            is_zero == is_odd,
            is_zero != is_odd,
            *(word >> np.arange(3) & 1),
        ]

    values = [0, 1, 5, 6, 1000, P - 1]
    result = library.rowwise(lambda x: formulas(x, x.to_int()))(values, device=device)
    assert result.tolist() == [[int(item) % P for item in formulas(x, x)] for x in values]


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x.to_int() * 0.5, TypeError, "not float"),
        (lambda x: x.to_int() < 2**32, ValueError, "and 4294967296 is not"),
        (lambda x: x.to_int() > -1, ValueError, "and -1 is not"),
        (lambda x: x.to_int() // -4, ValueError, "and -4 is not"),
        (lambda x: x.to_int() % -4, ValueError, "and -4 is not"),
        (lambda x: library.row_number() * 0.5, TypeError, "not float"),
        (lambda x: library.select(x == 0, x.to_int(), 1) * 0.5, TypeError, "not float"),
        (lambda x: library.select(x, 7, 8), TypeError, "a condition, such as `x != 0`, not Cell"),
        (lambda x: (x == 0) & 2, TypeError, "expected a condition"),
        (lambda x: x & 255, TypeError, "to_int"),
        (lambda x: x < 6, TypeError, "to_int"),
        (lambda x: 1 if x.to_int() < 3 else 2, TypeError, "use `select` in place"),
    ],
)
def test_a_row_function_refuses_what_it_would_get_wrong(function, error, message):
    with pytest.raises(error, match=message):
        library.rowwise(function)([1])


def test_a_stride_beyond_the_array():
    with pytest.raises(InvalidJobError, match="has 8 rows, and the height and the stride need 16"):
        library.mle_interpolate(np.arange(8), stride=16)
