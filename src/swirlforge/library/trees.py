"""Merkle commitments to a matrix's rows, and their openings (docs/protocol.md, section 5)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from swirlforge.arrays.dlpack import row_major_strides
from swirlforge.arrays.machines import DeviceChoice, machine_for
from swirlforge.arrays.results import FieldArray
from swirlforge.arrays.views import WORD, Array, View
from swirlforge.errors import InvalidJobError, ProofRejectedError
from swirlforge.kernels import merkle
from swirlforge.kernels.field import from_montgomery, to_montgomery
from swirlforge.kernels.hashing import BabyBearPoseidon2
from swirlforge.kernels.host_hash import HostHash
from swirlforge.kernels.reversal import scale_words
from swirlforge.library.sizes import exact_log, matrix_of
from swirlforge.library.transforms import reversed_rows
from swirlforge.protocol.field import P, Words
from swirlforge.protocol.hashing import DIGEST_WORDS, Digest
from swirlforge.verifier.merkle import check_openings


class Opening(NamedTuple):
    rows: FieldArray
    """Of shape (queries, 2^k, width)."""
    siblings: FieldArray
    """Of shape (queries, depth, 8), from the bottom up."""


class MerkleTree:
    """It keeps a copy of the matrix. Query i opens the 2^k rows i, i + queries, i + 2·queries, and so on."""

    def __init__(self, matrix: Array, *, k: int = 0, device: DeviceChoice = None) -> None:
        machine = self._machine = machine_for(device, [matrix])
        view = matrix_of(machine, matrix, "the matrix")
        log_height, hasher = exact_log(view.shape[0], "the height"), BabyBearPoseidon2()
        if not 0 <= k <= log_height:
            raise InvalidJobError(f"k is from 0 to {log_height} for this height, not {k}")
        (self.height, self.width), self.k, self.depth = view.shape, k, log_height - k
        with machine.device.turn():
            # The kernels take Montgomery forms in bit-reversed order.
            cells = machine.read_only(view, "the matrix")
            self._cells = reversed_rows(machine, cells.address, self.width, log_height, log_height, 2**32)
            # Unlike the prover's trees, this one keeps its leaves, which are siblings too if k is 0.
            nodes = self._nodes = machine.device.empty(2 * DIGEST_WORDS << log_height)
            hash_rows = machine.device.kernel(merkle.hash_rows, hasher)
            sizes = self.width, self.height, k, self.queries, 0
            hash_rows(hash_rows.tiles(self.height), nodes.at(DIGEST_WORDS << log_height), self._cells, *sizes)
            for level in reversed(range(log_height)):
                places = nodes.at(DIGEST_WORDS << level), nodes.at(2 * DIGEST_WORDS << level)
                machine.device.kernel(merkle.compress_level, hasher).map(1 << level, *places)
            root = machine.device.download(nodes.at(DIGEST_WORDS), DIGEST_WORDS)
        self.root: Digest = tuple(from_montgomery(root).tolist())

    @property
    def queries(self) -> int:
        return 1 << self.depth

    def open(self, indices: Sequence[int] | Array) -> Opening:
        machine, numbers = self._machine, _query_numbers(indices, self.depth)
        shapes = (len(numbers), 1 << self.k, self.width), (len(numbers), self.depth, DIGEST_WORDS)
        with machine.device.turn():
            buffers = [machine.device.empty(int(np.prod(shape))) for shape in shapes]
            workers = merkle.opening_workers(len(numbers), self.width)
            sources = machine.device.upload(to_montgomery(numbers)), self._cells, self._nodes
            sizes = self.width, self.depth + self.k, self.depth, self.k, 0, 1
            machine.device.kernel(merkle.open_queries)(workers, *buffers, *sources, *sizes)
            for buffer in buffers:
                # The word 1 is the Montgomery form of 1/2^32.
                machine.device.kernel(scale_words).map(buffer.words, buffer, 1)
        views = (View(b.address, s, row_major_strides(s), WORD, None, b) for b, s in zip(buffers, shapes, strict=True))
        return Opening(*(FieldArray(machine, view) for view in views))

    def __repr__(self) -> str:
        return f"<MerkleTree of {self.height} x {self.width}, k={self.k}, root={list(self.root)}>"


def verify_opening(root: Digest, height: int, indices: Sequence[int] | Array, opening: tuple[Array, Array]) -> None:
    """On the host. Raises ProofRejectedError unless these are the queries' rows in a matrix of that height."""
    rows, siblings = map(np.asarray, opening)
    fits = rows.ndim == siblings.ndim == 3 and siblings.shape[2] == DIGEST_WORDS
    if not fits or not len(rows) == len(siblings) == len(indices) or rows.shape[1] << siblings.shape[1] != height:
        raise ProofRejectedError(f"the shapes {rows.shape} and {siblings.shape} do not fit the queries and the height")
    if any(part.dtype.kind not in "iu" or ((part < 0) | (part >= P)).any() for part in (rows, siblings)):
        raise ProofRejectedError("the opening holds a value that is not an element of F")
    exact_log(height, "the height")
    numbers = _query_numbers(indices, siblings.shape[1]).tolist()
    try:
        check_openings(HostHash(), root, numbers, rows.astype(WORD), siblings.astype(WORD), "the root")
    except ProofRejectedError:
        raise ProofRejectedError("the opening does not match the root") from None


def _query_numbers(indices: Sequence[int] | Array, depth: int) -> Words:
    numbers = indices.tolist() if hasattr(indices, "tolist") else list(indices)
    for number in numbers:
        if not isinstance(number, int | np.integer) or not 0 <= number < 1 << depth:
            raise InvalidJobError(f"a query is an integer from 0 to {(1 << depth) - 1}, not {number!r}")
    return np.array(numbers, np.uint32)
