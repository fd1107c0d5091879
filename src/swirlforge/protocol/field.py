"""BabyBear, F, and its extension E = F[y]/(y^4 - 11), on the host (docs/protocol.md, section 1).

An F is a Python int. Elements of E are an `ExtArray`, whose arithmetic is in `verifier/arrays.py`.
"""

from functools import cache
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

P: Final = 15 * 2**27 + 1
TWO_ADICITY: Final = 27
GENERATOR: Final = 31
NONRESIDUE: Final = 11

Words = NDArray[np.uint32]
"""Canonical values of F, as keys, proofs and hashes hold them."""

ExtArray = Words
"""Canonical elements of E, with the coefficients along a last axis of 4."""


@cache
def root_of_unity(log_order: int) -> int:
    """ω_n, which generates the subgroup of order 2^n."""
    return pow(GENERATOR, (P - 1) >> log_order, P)


def inverse(value: int) -> int:
    """The inverse in F of a value that is not zero."""
    return pow(value, -1, P)


def embed(values: NDArray[np.integer[Any]]) -> ExtArray:
    """Elements of F as elements of E."""
    result = np.zeros((*values.shape, 4), np.uint32)
    result[..., 0] = values
    return result
