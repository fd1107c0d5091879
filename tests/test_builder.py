"""The AIR builder states what the maths says, and refuses a mistake on its own line."""

import inspect
import re

import numpy as np
import pytest
from naive.traces import faults, node_values
from sample_airs import BUS, toy_key

from swirlforge import AirBuilder, Bus, InvalidAirError, P, Trace, keygen


def this_line():
    return inspect.currentframe().f_back.f_lineno


def failing_rows(air, rows):
    return sorted({row for _, row, _ in faults(toy_key(air), {0: Trace(np.array(rows) % P)})[0]})


@pytest.mark.parametrize(
    "function",
    [
        lambda x: 3 - x[0] * 2 + -x[1],
        lambda x: x[0] ** 3 + x[1] ** 0 + (+x[2]) ** 1,
        lambda x: np.int64(5) * x[0] - np.uint8(7) + True,
        lambda x: x[0] * (2**100) - P,
        lambda x: sum(x),
        lambda x: (x * x[::-1]).sum(),
        lambda x: x @ [1, 2, 4, 8],
        lambda x: (np.array([[1, 2], [3, 4]]) @ x.reshape(2, 2))[1, 0],
        lambda x: np.concatenate([x, np.roll(x, 1)])[4:7].prod(),
        lambda x: (np.arange(4) * x[0] - x)[3],
    ],
)
def test_an_expression_has_the_value_that_it_has_on_integers(function):
    air, row = AirBuilder("Air"), np.random.default_rng(1).integers(P, size=4)
    air.assert_zero(function(air.columns("x", 4)))
    (made,) = toy_key(air).airs
    assert node_values(made, Trace(row[None]), 0)[made.constraints[0]] == int(function(row.astype(object))) % P


@pytest.mark.parametrize(
    ("state", "failing"),
    [
        (lambda air, x: air.assert_zero(x), [1, 2, 3]),
        (lambda air, x: air.assert_one(x), [0, 2, 3]),
        (lambda air, x: air.assert_bool(x), [2, 3]),
        (lambda air, x: air.assert_tern(x), [3]),
        (lambda air, x: air.assert_eq(x / 2, 1), [0, 1, 3]),
        (lambda air, x: air.assert_eq(x.next, x + 1), [3]),
        (lambda air, x: air.assert_eq((x * x).next, 4), [0, 2, 3]),
        (lambda air, x: air.when_first_row().assert_eq(x, 9), [0]),
        (lambda air, x: air.when_last_row().assert_eq(x, 9), [3]),
        (lambda air, x: air.when_transition().assert_eq(x, 9), [0, 1, 2]),
        (lambda air, x: air.when(x).when_ne(x, 2).assert_zero(1), [1, 3]),
    ],
)
def test_an_assertion_fails_in_the_rows_where_it_is_false(state, failing):
    air = AirBuilder("Air")
    state(air, air.column("x"))
    assert failing_rows(air, [[0], [1], [2], [3]]) == failing


@pytest.mark.parametrize(
    ("interact", "count", "weight"),
    [
        (lambda air, x: air.send(BUS, x), 1, 1),
        (lambda air, x: air.send(BUS, [x], x, count_weight=9), 7, 9),
        (lambda air, x: air.receive(BUS, [x], 3), -3, 3),
        (lambda air, x: air.lookup_key(BUS, [x], x, count_weight=1), 7, 1),
        (lambda air, x: air.add_key_with_lookups(BUS, [x], x), -7, 0),
        (lambda air, x: air.when(x - 5).receive(BUS, [x], count_weight=1), -2, 1),
    ],
)
def test_an_interaction_has_its_count_and_weight(interact, count, weight):
    air = AirBuilder("Air")
    interact(air, air.column("x"))
    key = toy_key(air)
    assert faults(key, {0: Trace(np.array([[7]]))})[1] == {(0, (7,)): count % P}
    assert key.airs[0].interactions[0].count_weight == weight


def test_buses_take_the_free_indices_in_order_of_use():
    air = AirBuilder("Air")
    x = air.column("x")
    for bus in (Bus("a"), Bus("b", index=1), Bus("c"), Bus("a")):
        air.send(bus, x)
    key = toy_key(air)
    assert [interaction.bus for interaction in key.airs[0].interactions] == [0, 1, 2, 0]
    assert key.metadata.buses == {0: "a", 1: "b", 2: "c"}


def test_parts_keep_their_own_order_however_they_are_interleaved():
    air = AirBuilder("Air")
    a, c0, table = air.column("a"), air.cached_column("c0"), air.preprocessed("table", [[4, -5]])
    c1, b = air.cached_columns("c1", 1, part=1), air.columns("b", (1, 2))
    air.send(BUS, [a, b, c0, c1, table, air.public_value("v")])
    key = toy_key(air)
    trace = Trace(np.array([[1, 2, 3]]), (np.array([[6]]), np.array([[7]])), key.preprocessed_matrices[0], [8])
    assert faults(key, {0: trace})[1] == {(0, (1, 2, 3, 6, 7, 4, P - 5, 8)): 1}
    assert key.metadata.airs[0].column_names == {
        "common": ("a", "b[0, 0]", "b[0, 1]"),
        "preprocessed": ("table[0]", "table[1]"),
        "cached0": ("c0",),
        "cached1": ("c1[0]",),
    }
    assert key.airs[0].is_required


def is_zero(air, value):
    inverse, flag = air.column("inverse"), air.column("flag")
    air.assert_zero([flag * value, 1 - flag - value * inverse], label="is zero")
    return flag, this_line() - 1


def test_a_gadgets_constraints_keep_its_scope_and_both_lines():
    air = AirBuilder("Air")
    x = air.column("x")
    is_zero(air.scope("first"), x)
    (flag, inner), outer = is_zero(air.scope("second"), x - 1), this_line()
    described = toy_key(air).metadata.airs[0]
    assert repr(flag) == described.column_names["common"][-1] == "second.flag"
    assert described.constraints[-1].stack == ((__file__, inner), (__file__, outer))
    assert described.constraints[-1].label == "second.is zero[1]"


def test_an_expression_reads_as_it_was_written():
    air = AirBuilder("Air")
    x, y = air.column("x"), air.columns("y", 2)
    assert repr(air.is_transition * (x.next - (y[0] + -y[1]) * -2)) == "is_transition * (x.next - (y[0] + -y[1]) * -2)"


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda air, x, xs: 1 if x else 0, "`if`"),
        (lambda air, x, xs: 1 if xs else 0, "`if`"),
        (lambda air, x, xs: x == 1, "`==`"),
        (lambda air, x, xs: xs != 1, "`!=`"),
        (lambda air, x, xs: x in {0, 1}, "a set or a dict"),
        (lambda air, x, xs: np.max(xs), "no order"),
        (lambda air, x, xs: x ^ x, "no bitwise"),
        (lambda air, x, xs: x % 2, "limbs"),
        (lambda air, x, xs: [1, 2][x], "no Python number"),
        (lambda air, x, xs: xs * 0.5, "0.5 is a float"),
        (lambda air, x, xs: x / x, "cannot divide by x"),
        (lambda air, x, xs: x / P, "cannot divide"),
        (lambda air, x, xs: x**-1, "an exponent"),
        (lambda air, x, xs: x.next.next, "x.next has no `.next`"),
        (lambda air, x, xs: air.assert_zero(x**4), "x * x * (x * x) has degree 4, and the most is 3"),
        (lambda air, x, xs: air.when_transition().assert_tern(x), "has degree 4"),
        (lambda air, x, xs: air.send(BUS, x**4), "has degree 4"),
        (lambda air, x, xs: air.assert_zero(1), "no trace can satisfy"),
        (lambda air, x, xs: air.assert_zero("x"), "type str"),
        (lambda air, x, xs: air.assert_eq(xs, [1, 2, 3]), "(2,) and (3,) do not broadcast"),
        (lambda air, x, xs: air.assert_zero(AirBuilder("Other").column("y")), "y belongs to the AIR Other"),
        (lambda air, x, xs: air.when(xs), "type ExprArray"),
        (lambda air, x, xs: air.column("x"), "has the name x already"),
        (lambda air, x, xs: air.column("a\x1b[2J"), r"not 'a\x1b[2J'"),
        (lambda air, x, xs: air.columns("y", 0), "cannot have the shape"),
        (lambda air, x, xs: air.cached_column("y", part=1), "the next is 0"),
        (lambda air, x, xs: air.preprocessed("y", [1, 2, 3]), "3 rows, which is not a power of two"),
        (lambda air, x, xs: air.preprocessed("y", [0.5]), "float64"),
        (lambda air, x, xs: air.preprocessed("y", [P]), "Reduce it mod p"),
        (lambda air, x, xs: [air.preprocessed("y", [1]), air.preprocessed("z", [1, 2])], "the other preprocessed"),
        (lambda air, x, xs: air.send("bus", x), "must be a Bus"),
        (lambda air, x, xs: air.send(BUS, []), "the message is empty"),
        (lambda air, x, xs: air.send(BUS, x, count_weight=-1), "count_weight"),
        (lambda air, x, xs: Bus("b", index=65536), "from 0 to 65535"),
        (lambda air, x, xs: [air.send(BUS, x), air.receive(BUS, xs), keygen(air)], "cannot cancel"),
        (lambda air, x, xs: [air.send(BUS, x), air.send(Bus("bus", index=3), x), keygen(air)], "this uses Bus("),
        (lambda air, x, xs: [*(air.send(Bus(name, index=0), x) for name in "ab"), keygen(air)], "both have index 0"),
        (lambda air, x, xs: keygen([air, air]), "two AIRs are called Air"),
        (lambda air, x, xs: keygen(AirBuilder("Empty")), "no common column"),
        (lambda air, x, xs: [(idle := AirBuilder("Idle")).column("y"), keygen(idle)], "no constraints and no"),
        (lambda air, x, xs: keygen([]), "at least one AIR"),
    ],
)
def test_a_mistake_is_refused_at_its_line(mistake, cause):
    air = AirBuilder("Air", max_degree=3)
    line = f"{__file__}:{mistake.__code__.co_firstlineno}"
    with pytest.raises(InvalidAirError, match=rf"^{re.escape(line)}\b.*{re.escape(cause)}"):
        mistake(air, air.column("x"), air.columns("xs", 2))


def test_a_refused_array_adds_none_of_its_constraints():
    air = AirBuilder("Air", max_degree=2)
    x = air.column("x")
    with pytest.raises(InvalidAirError):
        air.assert_zero([x, x**3])
    air.assert_bool(x)
    assert failing_rows(air, [[0], [1]]) == []


def weight_of(interact):
    """a and b are bits, t is 0, 1 or 2, and x is free."""
    air = AirBuilder("Air")
    a, b, t, x = map(air.column, "abtx")
    air.assert_bool(a)
    air.assert_zero((1 - b) * b)
    air.assert_tern(t)
    interact(air, a, b, t, x)
    return keygen(air, max_height=4).airs[0].interactions[0].count_weight


@pytest.mark.parametrize(
    ("interact", "weight"),
    [
        (lambda air, a, b, t, x: air.send(BUS, x, 1000 * a), 1000),
        (lambda air, a, b, t, x: air.receive(BUS, x, -(a * 4) * 2), 8),
        (lambda air, a, b, t, x: air.send(BUS, x, air.constant(1 << 25)), 1 << 25),
        (lambda air, a, b, t, x: air.when(3 * b.next).send(BUS, x, 5), 15),
        (lambda air, a, b, t, x: air.send(BUS, x, a + b + t), 4),
        (lambda air, a, b, t, x: air.send(BUS, x, a - 3 * b), 3),
        (lambda air, a, b, t, x: air.when_transition().lookup_key(BUS, x, (1 - a) * t), 2),
        (lambda air, a, b, t, x: [air.lookup_key(BUS, x, a + b), air.assert_bool(a + b)], 1),
        (lambda air, a, b, t, x: [air.assert_bool(x * t), air.send(BUS, x, x * t)], 1),
        (lambda air, a, b, t, x: [air.assert_bool(x - 5), air.send(BUS, x, x - 5)], 1),
        (lambda air, a, b, t, x: [air.assert_eq(x, 7), air.send(BUS, x, x)], 7),
        (lambda air, a, b, t, x: air.send(BUS, x, air.preprocessed("n", [0, 3, -9, 1])), 9),
    ],
)
def test_the_default_weight_is_the_largest_count_that_the_constraints_allow(interact, weight):
    assert weight_of(interact) == weight


@pytest.mark.parametrize(
    ("interact", "cause"),
    [
        (lambda air, a, b, t, x: air.send(BUS, a, x), "the count x could be any value"),
        (lambda air, a, b, t, x: air.when(x).receive(BUS, a), "could be any value"),
        (lambda air, a, b, t, x: air.lookup_key(BUS, a, air.public_value("v")), "could be any value"),
        (lambda air, a, b, t, x: [air.when(a).assert_bool(x), air.send(BUS, a, x)], "could be any value"),
        (lambda air, a, b, t, x: [air.assert_zero(x * (x.next - 1)), air.send(BUS, a, x)], "could be any value"),
        (lambda air, a, b, t, x: air.send(BUS, x, t * (t - 1) / 2), "could be any value"),
        (lambda air, a, b, t, x: air.lookup_key(BUS, x, a - b), "could be negative"),
    ],
)
def test_a_count_that_nothing_bounds_needs_a_stated_weight(interact, cause):
    with pytest.raises(InvalidAirError, match=f"test_builder.py.*{cause}.*count_weight"):
        weight_of(interact)


def test_a_list_may_mix_single_values_and_arrays():
    air = AirBuilder("Air")
    air.assert_eq([air.column("x"), air.columns("xs", 2)], [1, [2, 3]])
    assert failing_rows(air, [[1, 2, 3], [0, 2, 3], [1, 2, 0], [1, 2, 3]]) == [1, 2]
