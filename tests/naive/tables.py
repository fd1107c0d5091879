"""Arrays of E, and tables, by their definitions (docs/protocol.md, section 1). A table runs along the first axis."""

from functools import reduce

import numpy as np

from naive.codes import horner, omega
from naive.polynomials import P

# Row 4i + j holds y^i·y^j.
_PRODUCTS = np.array([np.eye(4, dtype=np.int64)[(i + j) % 4] * 11 ** (i + j > 3) for i in range(4) for j in range(4)])


def embed(values):
    return np.multiply.outer(np.asarray(values, np.int64) % P, [1, 0, 0, 0])


ONE = embed(1)


def mul(*factors):
    def times(a, b):
        terms = a[..., :, None] * b[..., None, :] % P
        return terms.reshape(*terms.shape[:-2], 16) @ _PRODUCTS % P

    return reduce(times, (factor % P for factor in factors))


def total(values, axis=0):
    return np.sum(values, axis) % P


def powers(x, count):
    values = [ONE]
    while len(values) < count:
        values.append(mul(values[-1], x))
    return np.array(values)[:count]


def squarings(x, count):
    """x, x², x⁴, ..."""
    return [x, *squarings(mul(x, x), count - 1)] if count else []


def evaluate(coefficients, x):
    return total(mul(coefficients, powers(x, len(coefficients))))


def on_subgroup(coefficients, log_size, sign=1):
    """Row i is the value at ω^(±i), for coefficients that are rows of F."""
    points = [pow(omega(log_size), sign * i, P) for i in range(1 << log_size)]
    return np.array([horner(column, points) for column in coefficients.T], np.int64).reshape(-1, len(points)).T


def product_table(pairs):
    """The table of Π_i (pairs[i][0] where X_i = 0, and pairs[i][1] where X_i = 1)."""
    table = ONE[None]
    for pair in pairs:
        table = np.concatenate([mul(table, factor) for factor in pair])
    return table


def eq_table(point):
    return product_table((ONE - x, x) for x in point)


def lagrange_table(a, y):
    """Lag_a(z, y) for each z."""
    return on_subgroup(powers(y, 1 << a), a, -1) * pow(2, -a, P) % P


def prism_weights(a, point):
    """By these, the rows of a prism table add up to its value at the point."""
    return mul(eq_table(point[1:])[:, None], lagrange_table(a, point[0])).reshape(-1, 4)


def bind(table, r):
    return (table[0::2] + mul(r, table[1::2] - table[0::2])) % P


def bind_skip(table, l, r):
    return sum(mul(weight, table[z :: 1 << l]) for z, weight in enumerate(lagrange_table(l, r))) % P


def subset_sums(values):
    """Entry z is the sum of the entries j for which j AND z = j."""
    places = np.arange(len(values))
    return (places[:, None] & places == places) @ values % P
