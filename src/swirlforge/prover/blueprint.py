"""All that the prover derives from an AIR, as plain tables. Making them takes a while, so the cache keeps them."""

import hashlib
import marshal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from swirlforge.air import tape_codec
from swirlforge.air.chunks import Chunk
from swirlforge.air.plan import Group, Kind, Plan
from swirlforge.air.tape import forwarded, schedule
from swirlforge.compiler.memory import Record
from swirlforge.compiler.values import Int
from swirlforge.kernels.evaluators import Inputs, Sink, Traced, Unit
from swirlforge.kernels.field import Field, to_montgomery
from swirlforge.protocol.key import Air
from swirlforge.runtime.cache import remembered

NO_SLOT = 2**32 - 1

TAPE_BUDGET = 64
"""Operations in a tape's chunk. A late round lasts as long as its longest tape, and has few rows to spread."""
_GPU_BUDGET, _CPU_BUDGET = 1000, 300
"""Operations in a compiled chunk: one fits a GPU's instruction cache, and LLVM's time grows faster than a block."""
_CHUNKS_PER_KERNEL = 16
"""At full size. Kernels compile in parallel, but each costs a launch and reads its columns from memory again."""
_LARGEST_COMPILED_CHUNK = 20_000
_MOST_CPU_LEAF_TERMS = 500
"""LLVM takes six times as long over a term as over a node, and a tape adds up many terms as fast as their code does."""
_NODES_WORTH_A_POOL = 30_000


class Column(Record):
    """The slots of a column and of its rotation, and the cosets from `first` up to `end` that each is extended to."""

    part: Int
    column: Int
    slot: Int
    first: Int
    end: Int
    rotated_slot: Int
    rotated_first: Int
    rotated_end: Int


@dataclass(frozen=True, eq=False)
class Subject:
    """An AIR, with the highest degree of any AIR of its key and the kind of device."""

    air: Air
    degree: int
    is_gpu: bool

    @cached_property
    def digest(self) -> str:
        air = self.air
        widths = [(part.name, part.width) for part in air.parts]
        facts = air.constraints, air.interactions, widths, air.need_rot, self.degree, self.is_gpu
        return hashlib.sha256(repr(facts).encode() + air.node_table.tobytes()).hexdigest()

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Subject) and self.digest == other.digest

    def __repr__(self) -> str:
        return self.digest


@dataclass(frozen=True)
class Bundle:
    """The chunks of one compiled kernel. They are found only if it has to be traced."""

    subject: Subject
    number: int
    nodes: int = field(repr=False)

    def evaluate(self, unit: Unit, inputs: Inputs[Field], sink: Sink[Field]) -> None:
        Traced(tuple(chunk for _, chunk in _bundles(self.subject)[self.number])).evaluate(unit, inputs, sink)


@dataclass(frozen=True)
class Blueprint:
    """Units add to numbered outputs:

    - in the skip round, (kind·degree + k - 1)·degree + coset for a part of degree k;
    - later, (k - 1)·(degree + 1) + i for its value at point i, with i = degree for that of a trace fully bound.
    """

    rules: NDArray[np.uint32]
    term_weights: NDArray[np.uint32]
    units: NDArray[np.uint64]
    """Their two pointers count in bytes from the start of `rules` and of `term_weights`."""
    unit_counts: NDArray[np.int64]
    """Of the tapes of the leaves, the skip round, the later rounds and the final check, and then of each bundle."""
    bundles: NDArray[np.int64]
    """Whether each makes leaves, and its number of nodes."""
    columns: NDArray[np.uint64]
    sources: NDArray[np.uint32]
    source_starts: NDArray[np.uint32]
    sizes: NDArray[np.int64]
    """The interpreter's slots, the inputs, the extended ones, and where each kind's weights end."""


def blueprints(subjects: Sequence[Subject]) -> list[Blueprint]:
    stored = remembered(_encoded_blueprint, subjects, lambda subject: len(subject.air.nodes) / _NODES_WORTH_A_POOL)
    # NumPy's own format takes longer to parse than a small AIR takes to prove.
    return [Blueprint(*(np.ndarray(*array) for array in marshal.loads(data))) for data in stored]


class _Tape(NamedTuple):
    rules: int
    length: int
    weights: int


@lru_cache(1)
def _plan(subject: Subject) -> Plan:
    return Plan(subject.air)


@lru_cache(1)
def _bundles(subject: Subject) -> list[list[tuple[Group | None, Chunk]]]:
    """The leaves' chunks have no group. An AIR with a chunk that would take too long to compile has no bundles."""
    plan, budget = _plan(subject), _GPU_BUDGET if subject.is_gpu else _CPU_BUDGET
    leaves = [(None, chunk) for chunk in plan.leaf_chunks(budget)]
    skip = [(group, chunk) for group, chunk in plan.sum_chunks(budget) if group.cosets]
    if any(len(chunk.nodes) > _LARGEST_COMPILED_CHUNK for _, chunk in (*leaves, *skip)):
        return []
    if not subject.is_gpu and sum(len(terms) for _, chunk in leaves for terms in chunk.sums) > _MOST_CPU_LEAF_TERMS:
        leaves = []
    return [*_cut(leaves, _CHUNKS_PER_KERNEL * budget), *_cut(skip, _CHUNKS_PER_KERNEL * budget)]


def _cut(chunks: Sequence[tuple[Group | None, Chunk]], nodes: int) -> Iterator[list[tuple[Group | None, Chunk]]]:
    start = size = 0
    for end, (_, chunk) in enumerate(chunks, 1):
        size += len(chunk.nodes)
        if size >= nodes or end == len(chunks):
            yield list(chunks[start:end])
            start, size = end, 0


def _encoded_blueprint(subject: Subject) -> bytes:
    plan, degree, bundles = _plan(subject), subject.degree, _bundles(subject)
    leaves, sums = plan.leaf_chunks(0), plan.sum_chunks(TAPE_BUDGET)
    rules, term_weights, tapes, slots = _schedule([*leaves, *(chunk for _, chunk in sums)])
    # The longest go first, so that none is left running alone.
    parts = sorted(zip((group for group, _ in sums), tapes[len(leaves) :], strict=True), key=lambda p: -p[1].length)

    def skip_units(chunk: int, group: Group, tape: _Tape | None = None) -> list[list[int]]:
        first = (group.kind * degree + group.degree - 1) * degree
        return [_unit(chunk, tape, group, coset, first + coset) for coset in group.cosets]

    units = [
        [_unit(number, tape) for number, tape in enumerate(tapes[: len(leaves)])],
        [row for group, tape in parts for row in skip_units(0, group, tape)],
        # A linear constraint that holds is the zero polynomial. Only the final check needs it.
        [
            _unit(0, tape, group, point, (group.degree - 1) * (degree + 1))
            for group, tape in parts
            if group != (Kind.CONSTRAINT, 1)
            for point in range(group.degree)
        ],
        [_unit(0, tape, Group(kind, 1), 0, k * (degree + 1) - 1) for (kind, k), tape in parts],
        *(
            [row for i, (group, _) in enumerate(bundle) for row in (skip_units(i, group) if group else [_unit(i)])]
            for bundle in bundles
        ),
    ]
    sources = np.array([(*source, 0) for shares in plan.sources for source in shares], np.uint32).reshape(-1, 4)
    sources[:, 2] = to_montgomery(sources[:, 2])
    blueprint = Blueprint(
        rules,
        term_weights,
        np.array([row for rows in units for row in rows], np.uint64).reshape(-1, len(Unit.fields())),
        np.array([len(rows) for rows in units]),
        np.array([(bundle[0][0] is None, sum(len(chunk.nodes) for _, chunk in bundle)) for bundle in bundles], int),
        np.array(list(_columns(plan)), np.uint64),
        sources,
        np.array(list(accumulate(map(len, plan.sources), initial=0)), np.uint32),
        np.array([slots, len(plan.inputs), plan.extended_inputs, *plan.weight_ends]),
    )
    return marshal.dumps([(array.shape, array.dtype.str, array.tobytes()) for array in vars(blueprint).values()])


def _schedule(chunks: Sequence[Chunk]) -> tuple[NDArray[Any], NDArray[Any], list[_Tape], int]:
    """All rules and a spare one, all their weights, each chunk's place among them, and the most slots."""
    encoded, weights, tapes, slots, size = [], list[int](), [], 1, 0
    for chunk in chunks:
        (terms,) = chunk.sums
        tape = schedule(chunk.nodes, [term.node for term in terms])
        encoded.append(tape_codec.encode(replace(tape, rules=forwarded(tape.rules))))
        tapes.append(_Tape(size, len(encoded[-1]), 4 * len(weights)))
        weights += [term.weight for term in terms]
        slots, size = max(slots, tape.buffer_size), size + encoded[-1].nbytes
    return np.concatenate([*encoded, np.zeros((1, 4), np.uint32)]), np.array(weights, np.uint32), tapes, slots


def _columns(plan: Plan) -> Iterator[list[int]]:
    """In proof order, and then the selectors' column."""
    for part, width in enumerate([*(part.width for part in plan.air.parts), 1]):
        for column in range(width):
            row = {"part": part, "column": column}
            for offset, prefix in enumerate(("", "rotated_")):
                slot, cosets = plan.inputs.get((part, column, offset), (NO_SLOT, range(0)))
                row |= {f"{prefix}slot": slot, f"{prefix}first": cosets.start, f"{prefix}end": cosets.stop}
            yield Column.row(**row)


def _unit(
    chunk: int, tape: _Tape | None = None, group: Group | None = None, point: int = 0, output: int = 0
) -> list[int]:
    (rules, length, weights), (kind, degree) = tape or (0, 0, 0), group or (0, 0)
    return Unit.row(
        chunk=chunk, rules=rules, length=length, weights=weights, kind=kind, degree=degree, point=point, output=output
    )
