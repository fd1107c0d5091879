"""Section 5, "Tree": check the openings of a commitment, all queries at once."""

import numpy as np
from numpy.typing import ArrayLike

from swirlforge.protocol.field import Words
from swirlforge.protocol.hashing import Hash
from swirlforge.verifier.check import check


def check_openings(hasher: Hash, root: ArrayLike, indices: ArrayLike, rows: Words, siblings: Words, name: str) -> None:
    """`rows` is (queries, 2^k, width), and `siblings` is (queries, depth, 8), from the bottom up."""
    queries, rows_per_query, width = rows.shape
    digests = hasher.hash_rows(rows.reshape(queries * rows_per_query, width))
    # Each query has a power of two of digests, so neighbours belong to the same query until one each is left.
    while len(digests) > queries:
        left, right = digests[0::2], digests[1::2]
        digests = hasher.climb(left, np.zeros(len(left), np.uint32), right[:, None])
    check(bool(np.all(hasher.climb(digests, indices, siblings) == root)), f"WHIR: an opening does not match {name}")
