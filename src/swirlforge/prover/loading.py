"""Putting traces on a prover's device, and committing to the parts that last from proof to proof."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from swirlforge.arrays.machines import machine_for
from swirlforge.arrays.tables import table_of
from swirlforge.arrays.transfer import Staged, Transfer
from swirlforge.arrays.views import Array, View
from swirlforge.errors import InvalidJobError
from swirlforge.kernels.hashing import HASHERS, canonical_digests
from swirlforge.kernels.layouts import compare_words
from swirlforge.kernels.merkle import Merkle, Tree
from swirlforge.kernels.ntt import Twiddles
from swirlforge.protocol.field import Words
from swirlforge.protocol.hashing import DIGEST_WORDS, Digest, HashName, check_hash_name
from swirlforge.protocol.key import Key, Params, air_label
from swirlforge.protocol.shape import Shape
from swirlforge.protocol.trace import FittedTrace, Traces, fit_traces
from swirlforge.prover.commit import Committer
from swirlforge.prover.matrices import Matrices, Matrix
from swirlforge.runtime.device import Buffer, Device

if TYPE_CHECKING:
    from swirlforge.prover.phases import Phases

_RUN_ALIGNMENT = 16
"""In bytes: kernels load four words at once."""
_WORDS_A_COMPARISON = 1 << 30


class CommittedPart(NamedTuple):
    """A preprocessed or cached part."""

    matrix: Matrix
    tree: Tree
    root: Words


@dataclass(frozen=True, eq=False)
class LoadedTraces:
    """Traces on a prover's device, with their preprocessed and cached parts committed, to be proved many times."""

    loader: "Loader"
    shape: Shape
    common: list[Matrix]
    others: list[list[CommittedPart]]
    public_values: list[Words]


class Fitted(NamedTuple):
    """Traces that fit a key, still where the caller has them."""

    shape: Shape
    traces: Mapping[int, FittedTrace]


@dataclass(eq=False)
class Loader:
    phases: "Phases"
    names: Sequence[str]
    committed: dict[tuple[int, int], CommittedPart] = field(default_factory=dict)
    """The last commitment of each AIR's each part. It is reused while the values stay the same."""

    def __post_init__(self) -> None:
        self.key, self.device = self.phases.key, self.phases.device
        self.transfer, self._compare = Transfer(self.device), self.device.kernel(compare_words)
        self.transfer.prepare()

    def fit(self, traces: Traces) -> Fitted:
        return Fitted(*fit_traces(self.key, traces, self.names, self.device))

    def stage(self, fitted: Fitted) -> list[Staged]:
        """It needs no turn, and so can overlap another thread's proof."""
        return [self.transfer.stage(table) for trace in fitted.traces.values() for table in trace.parts]

    def load(self, fitted: Fitted, staged: list[Staged] | None = None) -> LoadedTraces:
        """It needs the turn, and empties the list."""
        self.phases.check_reach(fitted.shape)
        (shape, traces), staged = fitted, staged or self.stage(fitted)
        places = [(air, part) for air, trace in traces.items() for part in range(len(trace.parts))]
        matrices = dict(zip(places, bring(self.transfer, staged), strict=True))
        self.phases.make_tables()
        for place in self._changed({place: matrix for place, matrix in matrices.items() if place[1]}):
            self.committed.pop(place, None)
            if isinstance((matrix := matrices.pop(place)).cells, View):
                # The commitment outlives the caller's memory.
                (matrix,) = bring(self.transfer, [self.transfer.stage(traces[place[0]].parts[place[1]])], borrow=False)
            self.commit_part(place, matrix)
        others = [[self.committed[t.air_index, i] for i in range(1, len(t.air.parts))] for t in shape.traces]
        common = [matrices[trace.air_index, 0] for trace in shape.traces]
        return LoadedTraces(self, shape, common, others, [traces[t.air_index].public_values for t in shape.traces])

    def commit_part(self, place: tuple[int, int], matrix: Matrix) -> None:
        tree, root = _commit(self.device, self.phases.matrices, self.phases.committer, matrix, self.key.hash)
        if place[1] == 1 and self.device.computes:
            check_preprocessed(self.key, place[0], tuple(root.tolist()), self.names)
        self.committed[place] = CommittedPart(matrix, tree, root)

    def _changed(self, parts: Mapping[tuple[int, int], Matrix]) -> list[tuple[int, int]]:
        """Those that differ from the last ones committed."""
        if not parts:
            return []
        flags, is_new = self.device.zeros(len(parts)), []
        for number, (place, matrix) in enumerate(parts.items()):
            known = self.committed.get(place)
            is_new.append(known is None or known.matrix.log_height != matrix.log_height)
            if known and not is_new[-1]:
                for start in range(0, matrix.words, _WORDS_A_COMPARISON):
                    sides = (side.cells.address + 4 * start for side in (matrix, known.matrix))
                    self._compare.map(min(matrix.words - start, _WORDS_A_COMPARISON), *sides, flags.at(number))
        differ = self.device.download(flags, len(parts))
        return [place for place, new, differs in zip(parts, is_new, differ, strict=True) if new or differs]


def bring(transfer: Transfer, staged: list[Staged], *, borrow: bool = True) -> list[Matrix]:
    """The tables as matrices. Raises InvalidJobError at a value that is not below p.

    It empties the list, so that each raw copy is freed as soon as it is converted.
    """
    device, flags, tables = transfer.device, transfer.device.zeros(len(staged)), [item.table for item in staged]

    def take(number: int) -> Buffer | View:
        item = staged.pop(0)
        return (
            item.pieces[0] if borrow and _is_ready(item) else transfer.convert(item, flags.at(number), montgomery=True)
        )

    cells = [take(number) for number in range(len(tables))]
    if any(isinstance(memory, Buffer) for memory in cells):
        for table, memory, flag in zip(tables, cells, device.download(flags, len(tables)), strict=True):
            if flag and isinstance(memory, Buffer):
                raise transfer.refusal(table, memory)
    return [
        Matrix(memory, table.width, table.height.bit_length() - 1) for memory, table in zip(cells, tables, strict=True)
    ]


def _is_ready(staged: Staged) -> bool:
    """Whether the caller's memory is just what the prover reads."""
    if len(staged.pieces) != 1 or (piece := staged.pieces[0]) is not staged.table.pieces[0]:
        return False
    return piece.is_montgomery and piece.is_column_major and piece.address % _RUN_ALIGNMENT == 0


def _commit(
    device: Device, matrices: Matrices, committer: Committer, matrix: Matrix, hash: HashName
) -> tuple[Tree, Words]:
    tree = committer.commit(matrices.lift([matrix]))
    return tree, canonical_digests(HASHERS[hash], device.download(tree.root, DIGEST_WORDS))


def check_preprocessed(key: Key, air_index: int, root: Digest, names: Sequence[str]) -> None:
    if (preprocessed := key.airs[air_index].preprocessed) and root != preprocessed.commitment:
        raise InvalidJobError(
            f"{air_label(air_index, names)}: the preprocessed part is not the one that the key commits to"
        )


def root_of(device: Device, params: Params, matrix: Matrix, hash: HashName) -> Digest:
    matrices, merkle = Matrices(device, params), Merkle(device, HASHERS[hash], params.k)
    committer = Committer(device, params, Twiddles(device, params.log_codeword_height), merkle)
    return tuple(_commit(device, matrices, committer, matrix, hash)[1].tolist())


def commit_matrix(params: Params, matrix: Array, device: str = "cpu", *, hash: HashName = "babybear") -> Digest:
    """The commitment of one preprocessed or cached part, of shape (height, width)."""
    check_hash_name(hash)
    machine = machine_for(device)
    opened, transfer = machine.device, machine.transfer
    with opened.turn():
        (loaded,) = bring(transfer, [transfer.stage(table_of(matrix, "the matrix", consumer=opened))])
        root = root_of(opened, params, loaded, hash)
        # The device lasts, and a prover will want the memory.
        del loaded
        opened.trim()
    return root
