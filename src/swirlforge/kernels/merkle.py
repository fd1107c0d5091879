"""Merkle trees over codewords (docs/protocol.md, section 5).

Codewords are in bit-reversed order, and so are the levels of a tree. Neighbours then lie half a level apart, and a
level of n nodes is `compress(nodes[i], nodes[i + n/2])`. A tree stores the level of n nodes at n, from the roots of
the queries' subtrees up to the root, which is at 1.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import SupportsIndex

from swirlforge.compiler.control import barrier, lane, lanes, loop, when, worker
from swirlforge.compiler.kernel import kernel
from swirlforge.compiler.memory import Ptr
from swirlforge.compiler.values import Bool, Int, select
from swirlforge.kernels.field import F
from swirlforge.kernels.hashing import NARROW_LANES, BabyBearPoseidon2, Hasher
from swirlforge.kernels.ntt import Cosets, Encoder
from swirlforge.protocol.hashing import DIGEST_WORDS
from swirlforge.runtime.device import Buffer, Device
from swirlforge.runtime.schedule import mapped, spread, tile_items, tiles_of

COLUMNS_PER_WORKER = 8
_TOP_LEVELS = 5
"""One worker of `compress_top` takes this many levels."""


@kernel()
def hash_rows(
    hasher: Hasher,
    /,
    digests: Ptr[F],
    codeword: Ptr[F],
    columns: Int,
    height: Int,
    k: Int,
    queries: Int,
    first_coset: Int,
) -> None:
    """`height` is that of one coset. The digest of a query's e-th position goes to e·queries + the query's place."""
    coset, tile = divmod(worker(), tiles_of(height))
    for row in tile_items(tile, height):
        first = codeword.advance(coset * columns, height) + row

        def read(start: Int, i: int, exists: Bool) -> F:
            return first.advance(start + i, height).load(1, exists)[0]

        position = (first_coset + coset) * height + row
        place = (position & (1 << k) - 1) * queries + (position >> k)
        (digests + place * DIGEST_WORDS).store(hasher.hash(columns, read))


@kernel()
def compress_level(hasher: Hasher, /, count: Int, parents: Ptr[F], children: Ptr[F]) -> None:
    """It may work in place."""
    for node in mapped(count):
        left = children + node * DIGEST_WORDS
        digest = hasher.compress(left.load(DIGEST_WORDS), left.advance(count, DIGEST_WORDS).load(DIGEST_WORDS))
        (parents + node * DIGEST_WORDS).store(digest)


@kernel(8, cooperative=True)
def compress_top(hasher: BabyBearPoseidon2, /, tree: Ptr[F], log_tops: Int, levels: Int) -> None:
    """Each worker climbs `levels` levels to one of 2^log_tops nodes. So few nodes are bound by latency."""
    for step in loop(0, levels):
        mine = 1 << levels - 1 - step
        size = mine << log_tops
        for tile in loop(0, tiles_of(mine * NARROW_LANES)):
            index, word = divmod(tile * lanes() + lane(), NARROW_LANES)
            node, side = worker() + (index << log_tops), word // DIGEST_WORDS
            child = tree + ((2 + side) * size + node) * DIGEST_WORDS + word % DIGEST_WORDS
            result = hasher.compress_across_lanes(child.load(1, index < mine)[0])
            (tree + (size + node) * DIGEST_WORDS + word).store([result], (index < mine) & (side == 0))
        barrier()


@kernel()
def open_queries(
    rows: Ptr[F],
    siblings: Ptr[F],
    samples: Ptr[F],
    codeword: Ptr[F],
    tree: Ptr[F],
    columns: Int,
    log_height: Int,
    depth: Int,
    k: Int,
    first_coset: Int,
    cosets: Int,
) -> None:
    """A query has a worker for each few columns, and one for its path. `log_height` is that of one coset."""
    groups = (columns + (COLUMNS_PER_WORKER - 1)) // COLUMNS_PER_WORKER
    query, group = divmod(worker(), groups + 1)
    place = samples[query].to_int().reversed(depth)
    first = (place << k) & (1 << log_height) - 1
    coset = ((place << k) >> log_height) - first_coset
    end = select(coset < cosets, ((group + 1) * COLUMNS_PER_WORKER).min(columns), 0)
    for column in loop(group * COLUMNS_PER_WORKER, end):
        cells = codeword.advance(coset * columns + column, 1 << log_height) + first
        for position in spread(1 << k):
            (rows.advance(query << k, columns) + column)[position.reversed(k) * columns] = cells[position]
    with when(group == groups):
        for item in spread(depth * DIGEST_WORDS):
            step, word = divmod(item, DIGEST_WORDS)
            size = 1 << depth - step
            sibling = size + (place & size - 1 ^ size >> 1)
            siblings.advance(query * depth, DIGEST_WORDS)[item] = tree[sibling * DIGEST_WORDS + word]


def opening_workers(queries: int, columns: int) -> int:
    return queries * (-(-columns // COLUMNS_PER_WORKER) + 1)


@dataclass(frozen=True)
class Tree:
    encoder: Encoder
    codeword: Iterable[Cosets]
    """Each pass over it gives all cosets. It may make them anew, in memory that the next ones overwrite."""
    nodes: Buffer

    @property
    def root(self) -> int:
        return self.nodes.at(DIGEST_WORDS)


class Merkle:
    """Builds and opens trees whose queries own 2^k rows. A coset has at least that many."""

    def __init__(self, device: Device, hasher: Hasher, k: int) -> None:
        self._device, self._k = device, k
        self._hash_rows, self._open = device.kernel(hash_rows, hasher), device.kernel(open_queries)
        self._level, self._narrow_levels = device.kernel(compress_level, hasher), 0
        if hasher.digests_are_fields:
            # A GPU has more lanes than a small level has nodes. On a CPU that is so only for the very top.
            self._top, self._narrow_levels = device.kernel(compress_top, hasher), 12 if device.target.is_gpu else 2

    def build(self, encoder: Encoder, codeword: Iterable[Cosets]) -> Tree:
        k, height = self._k, 1 << encoder.log_length
        depth = encoder.log_length + encoder.log_blowup - k
        nodes, digests = self._device.empty(2 * DIGEST_WORDS << depth), self._device.empty(DIGEST_WORDS << depth + k)
        for cells, columns, numbers in codeword:
            workers = self._hash_rows.tiles(height) * len(numbers)
            self._hash_rows(workers, digests, cells, columns, height, k, 1 << depth, numbers.start)
        children, narrow = digests.address, min(depth, self._narrow_levels)
        for level in reversed(range(narrow, depth + k)):
            parents = digests.address if level > depth else nodes.at(DIGEST_WORDS << level)
            self._level.map(1 << level, parents, children)
            children = parents
        for level in range(narrow, 0, -_TOP_LEVELS):
            log_tops = max(level - _TOP_LEVELS, 0)
            self._top(1 << log_tops, nodes, log_tops, level - log_tops)
        return Tree(encoder, codeword, nodes)

    def open(self, tree: Tree, samples: SupportsIndex, queries: int, rows: int, siblings: int) -> None:
        """Open the queries that the low bits of the sampled F give."""
        log_height = tree.encoder.log_length
        depth = log_height + tree.encoder.log_blowup - self._k
        for cells, columns, numbers in tree.codeword:
            workers = opening_workers(queries, columns)
            sizes = columns, log_height, depth, self._k, numbers.start, len(numbers)
            self._open(workers, rows, siblings, samples, cells, tree.nodes, *sizes)
