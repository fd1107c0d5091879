"""The verifier's inner loops, each the definition of what it is named for. No prover uses them.

`verifier/arrays.py` and `verifier/nodes.py` call them, and say what they stand for.
"""

from swirlforge.compiler.control import loop, repeat_while, when
from swirlforge.compiler.kernel import kernel
from swirlforge.compiler.memory import Ptr
from swirlforge.compiler.values import Int, Var, Wide, select
from swirlforge.kernels.field import HALF, E, F
from swirlforge.kernels.host_rows import Row, formula, load_canonical, store_canonical
from swirlforge.protocol.nodes import Op
from swirlforge.runtime.schedule import mapped


def _starting_at(value: int) -> Var[E]:
    return Var(E.of(value), varying=True)


def _eq(a: E, b: E) -> E:
    return a * b * 2 - a - b + 1


@formula
def multiply(a: E, b: E) -> E:
    return a * b


@formula
def power(base: E, exponent: Int) -> E:
    result, square, rest = _starting_at(1), Var(base, varying=True), Var(exponent, varying=True)
    with repeat_while(lambda: rest.value != 0, varying=True):
        result.value = select(rest.value.bit(0), result.value * square.value, result.value)
        square.value *= square.value
        rest.value >>= 1
    return result.value


@formula
def product(factors: Row) -> E:
    result = _starting_at(1)
    for i in factors.places():
        result.value *= factors[i]
    return result.value


@formula
def evaluate(coefficients: Row, z: E) -> E:
    result = _starting_at(0)
    for j in coefficients.places(backwards=True):
        result.value = result.value * z + coefficients[j]
    return result.value


@formula
def eq(x: Row, y: Row) -> E:
    result = _starting_at(1)
    for a, b in x.pairs(y):
        result.value *= _eq(a, b)
    return result.value


@formula
def eq_at_index(x: Row, index: Wide) -> E:
    result, low, high = _starting_at(1), Var(index.low, varying=True), Var(index.high, varying=True)
    for i in x.places():
        result.value *= select(low.value.bit(0), x[i], 1 - x[i])
        low.value, high.value = low.value >> 1 | high.value << 31, high.value >> 1
    return result.value


@formula
def eq_at_squarings(x: Row, z: E) -> E:
    result, square = _starting_at(1), Var(z, varying=True)
    for i in x.places():
        result.value *= _eq(x[i], square.value)
        square.value *= square.value
    return result.value


@formula
def eq_subgroup(a: Int, x: E, y: E) -> E:
    """Σ_{j<2^a} X^j·Y^(2^a - j) = Y·Π_{i<a} (X^(2^i) + Y^(2^i)), and eqD has 1 in place of the term for j = 0."""
    terms, x_power, y_power = (Var(value, varying=True) for value in (y, x, y))
    scale, left = Var(F.of(1), varying=True), Var(a, varying=True)
    with repeat_while(lambda: left.value != 0, varying=True):
        terms.value *= x_power.value + y_power.value
        x_power.value *= x_power.value
        y_power.value *= y_power.value
        scale.value *= HALF
        left.value -= 1
    return (terms.value - y_power.value + 1) * scale.value


@formula
def successor(u: Row, v: Row) -> E:
    """The recursion of section 10, from the last variable to the first."""
    later_next, later_eq = _starting_at(1), _starting_at(1)
    for a, b in u.pairs(v, backwards=True):
        both = a * b
        later_next.value = (a - both) * later_eq.value + (b - both) * later_next.value
        later_eq.value *= _eq(a, b)
    return later_next.value


@formula
def last_claim(claim: E, challenges: Row, messages: Row, scales: Row) -> E:
    """Each round sets c = s(r) = Σ_x s(x)·scales[x]·Π_{y≠x} (r - y), for x and y from 0 to the degree."""
    c, degree = Var(claim, varying=True), scales.length - 1
    for i in challenges.places():
        r = challenges[i]
        s_0 = c.value - messages[i * degree]
        c.value, earlier = s_0 * scales[0].coefficients[0], Var(r)
        for x in loop(1, degree + 1):
            factor, term = r - F.from_int(x), messages[i * degree + x - 1] * scales[x].coefficients[0]
            c.value = c.value * factor + term * earlier.value
            earlier.value *= factor
    return c.value


@formula
def fold(a: E, b: E, inverse_point: E, alpha: E) -> E:
    return (a + b + (a - b) * inverse_point * alpha) * HALF


@kernel()
def combine_rows(count: Int, results: Ptr[Int], rows: Ptr[Int], width: Int, weights: Ptr[Int]) -> None:
    for i in mapped(count):
        result = _starting_at(0)
        for j in loop(0, width):
            result.value += load_canonical(weights + j * 4) * F.from_int((rows + i * width)[j])
        store_canonical(results + i * 4, result.value)


@kernel()
def run_operations(count: Int, operations: Ptr[Int], values: Ptr[E]) -> None:
    """Each operation is four words: its `Op`, its operands' places among the values, and its own.

    The values stay canonical. Kernels take words for Montgomery forms, which matters only to a product: it comes out
    2^32 times too small.
    """
    for i in loop(0, count):
        op, left, right, node = (operations + i * 4).load(4)
        a, b = values[left], values[right]
        with when(op == int(Op.ADD)):
            values[node] = a + b
        with when(op == int(Op.SUB)):
            values[node] = a - b
        with when(op == int(Op.NEG)):
            values[node] = -a
        with when(op == int(Op.MUL)):
            values[node] = a * b * 2**32
