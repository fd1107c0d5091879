"""Messages, codewords and Merkle trees by their definitions (docs/protocol.md, section 5)."""

import numpy as np

from naive.polynomials import P
from naive.poseidon2 import NaiveHash


def omega(bits):
    return pow(31, (P - 1) >> bits, P)


def reverse(index, bits):
    return sum((index >> bit & 1) << bits - 1 - bit for bit in range(bits))


def horner(coefficients, points):
    """A polynomial's values. Long ones go as p(x) = Σ_i x^i·p_i(x^n), with all the p_i side by side."""
    points, n = np.array(points, np.int64), min(len(coefficients), 1024)
    strides = np.array([pow(int(x), n, P) for x in points])[:, None]
    parts = np.zeros((len(points), n), np.int64)
    for row in np.reshape(coefficients, (-1, n))[::-1]:
        parts = (parts * strides + row) % P
    values = np.zeros_like(points)
    for part in parts.T[::-1]:
        values = (values * points + part) % P
    return values


def message(chunk):
    size = len(chunk)
    inverse_powers = [pow(omega(size.bit_length() - 1), -j, P) for j in range(size)]
    coefficients = horner(chunk, inverse_powers) * pow(size, -1, P) % P
    return [sum(coefficients[j] for j in range(size) if j & z == j) % P for z in range(size)]


def query_rows(matrix, k, query):
    return matrix[query :: len(matrix) >> k]


def merkle_levels(matrix, k, hasher=None):
    """From the roots of the queries' subtrees up to the root."""
    hasher = hasher or NaiveHash()
    levels = [hasher.hash_rows(np.vstack([query_rows(matrix, k, query) for query in range(len(matrix) >> k)]))]
    while len(levels[-1]) > 1:
        levels.append(hasher.compress(levels[-1][0::2], levels[-1][1::2]))
    return levels[k:]
