"""How much memory a proof takes. The prover's own code finds out, by a rehearsal on a device that only counts."""

import copy
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from swirlforge.arrays.tables import Table
from swirlforge.arrays.views import WORD, View
from swirlforge.kernels.evaluators import Unit
from swirlforge.protocol.key import Air, Key
from swirlforge.protocol.nodes import SELECTOR_ROW, Selector
from swirlforge.protocol.shape import CommitmentShape, Shape
from swirlforge.protocol.trace import FittedTrace
from swirlforge.prover.blueprint import Blueprint, Column, Subject, blueprints
from swirlforge.prover.loading import Fitted, LoadedTraces, Loader
from swirlforge.prover.phases import Phases, highest_degree
from swirlforge.prover.programs import AirProgram, Compiled
from swirlforge.runtime.counting import CountingDevice
from swirlforge.runtime.device import Device

_TAPE_WORDS = 24
"""For each node, constraint and field of a message, in all of a blueprint's tables."""
_CLOSE_ENOUGH = 1.1
_MOST_PLANNED_NODES = 1 << 16
_MOST_REHEARSED_BLOWUP_BITS = 8
_SMALL_BUFFERS = 1 << 26


class _Rehearsal:
    def __init__(self, key: Key, like: Device | None, degree: int) -> None:
        self.device = CountingDevice(like)
        self.phases = Phases(key, self.device, degree)
        self.loader = Loader(self.phases, ())

    @staticmethod
    def of(real: Phases, shape: Shape) -> "_Rehearsal":
        """With the programs and tables that the real phases have."""
        rehearsal = _Rehearsal(real.key, real.device, real.shop.degree)
        for trace in shape.traces:
            program = rehearsal.phases.programs[trace.air_index] = copy.copy(real.programs[trace.air_index])
            if program.compiled:
                program.compiled = Compiled(
                    **{
                        name: [(rehearsal.device.kernel(launcher.request.kernel), units) for launcher, units in each]
                        for name, each in vars(program.compiled).items()
                    }
                )
        if real.has_tables:
            rehearsal.phases.make_tables()
        return rehearsal

    def load(self, fitted: Fitted) -> LoadedTraces:
        with self.device.turn():
            return self.loader.load(fitted)

    def rise(self, work: Callable[[], object]) -> int:
        """How far the work raises the live bytes."""
        self.device.wait()
        start = self.device.peak_bytes = self.device.live_bytes
        work()
        return self.device.peak_bytes - start


def proving_bytes(real: Phases, shape: Shape, low: bool) -> int:
    """What a proof of loaded traces adds, at its peak, to what the device holds."""
    rehearsal = _Rehearsal.of(real, shape)
    loaded = rehearsal.load(_stand_in(shape))
    return rehearsal.rise(lambda: rehearsal.phases.enqueue(loaded, low=low))


def loading_and_proving_bytes(real: Loader, fitted: Fitted, low: bool) -> int:
    """The same for traces that are not loaded yet. A cached part that is committed already counts as unchanged."""
    rehearsal = _Rehearsal.of(real.phases, fitted.shape)
    for place, known in real.committed.items():
        if place[0] in fitted.traces:
            rehearsal.loader.commit_part(place, replace(known.matrix, cells=rehearsal.device.empty(known.matrix.words)))
    return rehearsal.rise(lambda: rehearsal.phases.enqueue(rehearsal.load(fitted), low=low))


def predict_peak(shape: Shape, like: Device | None = None, *, low: bool = False) -> int:
    """For a new prover of any tier and column-major 32-bit traces, by default on a GPU. It compiles nothing.

    Planning the AIRs is slow, so it is done only for a small proof of a small key, where their tables matter.
    """
    # The low mode takes a step for each coset. If there are very many, the fast mode's figure stands in.
    low &= shape.key.params.log_blowup <= _MOST_REHEARSED_BLOWUP_BITS
    degree = highest_degree(shape.key)
    # One plan serves both kinds of device: a CPU's has the same tapes, and a few more chunks to compile.
    subjects = [Subject(trace.air, degree, is_gpu=False) for trace in shape.traces]

    def peak(plans: list[Blueprint]) -> int:
        rehearsal = _Rehearsal(shape.key, like, degree)
        for trace, subject, plan in zip(shape.traces, subjects, plans, strict=True):
            rehearsal.phases.programs[trace.air_index] = AirProgram(rehearsal.device, subject, plan)
        rehearsal.phases.enqueue(rehearsal.load(_stand_in(shape)), low=low)
        return rehearsal.device.peak_bytes

    least, most = (peak([_sketch(trace.air, is_upper) for trace in shape.traces]) for is_upper in (False, True))
    if most <= _CLOSE_ENOUGH * least or sum(len(trace.air.nodes) for trace in shape.traces) > _MOST_PLANNED_NODES:
        return most
    # The margin is for the compiled tier's work lists.
    return int(peak(blueprints(subjects)) * _CLOSE_ENOUGH)


def proving_bound(shape: Shape, device: Device) -> int:
    """Well above `proving_bytes`, and found in microseconds. Where this much is free, no rehearsal is needed."""
    params, traces = shape.key.params, shape.traces
    widths = [sum(part.width + 2 for part in trace.air.parts) for trace in traces]
    chunks = sum(width << trace.n for width, trace in zip(widths, traces, strict=True))
    groups = sum(
        (width >> 7) + len(t.air.parts) << t.log_lifted_height for width, t in zip(widths, traces, strict=True)
    )
    degree, height = params.max_constraint_degree + 1, 1 << params.log_stacked_height
    largest_phase = max(
        64 * shape.interaction_positions,
        4 * device.scratch_words + (256 * max(widths) + 256 * degree * (len(traces) + 32) << params.l_skip) * degree,
        64 * chunks + 24 * groups + (64 * groups + 8 * shape.stacked_columns * height >> params.l_skip),
        64 * height + (32 + (256 >> params.k) << params.log_codeword_height),
    )
    opened = sum(params.query_counts) * ((shape.stacked_columns + 4 << params.k) + 256 * len(shape.commitments))
    by_air = (
        2048 * sum(widths) + 32 * sum(len(trace.air.nodes) for trace in traces) + (16 * sum(widths) << params.l_skip)
    )
    return _commitment_bound(shape, shape.commitments[0]) + largest_phase + 16 * opened + by_air + _SMALL_BUFFERS


def loading_bound(fitted: Fitted) -> int:
    """Likewise, for what loading adds."""
    shape, params = fitted.shape, fitted.shape.key.params
    pieces = [piece for trace in fitted.traces.values() for table in trace.parts for piece in table.pieces]
    # An allocator's rounding at most doubles a buffer, and adds at most a huge page.
    sizes = [size for piece in pieces for size in (piece.size * piece.dtype.itemsize, piece.size * WORD.itemsize)]
    lasting = sum(_commitment_bound(shape, commitment) for commitment in shape.commitments[1:])
    digests_and_tables = (32 * bool(lasting) + 8 << params.log_codeword_height) + (4 * params.l_skip << params.l_skip)
    return sum(size + min(size, 1 << 21) for size in sizes) + lasting + digests_and_tables + _SMALL_BUFFERS


def _commitment_bound(shape: Shape, commitment: CommitmentShape) -> int:
    params = shape.key.params
    size = 4 * commitment.stacked_width + (64 >> params.k) + 1 << params.log_codeword_height
    return size + min(size, 1 << 22)


def _stand_in(shape: Shape) -> Fitted:
    """Traces of this shape that have no memory."""

    def table(height: int, width: int) -> Table:
        return Table("", height, [View(0, (height, width), (1, height), WORD, None, None)])

    traces = {
        trace.air_index: FittedTrace(
            [table(1 << trace.log_height, part.width) for part in trace.air.parts],
            np.zeros(trace.air.num_public_values, np.uint32),
        )
        for trace in shape.traces
    }
    return Fitted(shape, traces)


def _sketch(air: Air, is_upper: bool) -> Blueprint:
    """A blueprint that leads to at least the memory of the real one, or else to at most that."""
    columns, (kinds, *_, values) = sum(part.width for part in air.parts), air.node_table.T
    selectors = len(np.unique(values[kinds == SELECTOR_ROW] == Selector.IS_FIRST))
    inputs = columns * (1 + air.need_rot) + selectors * is_upper
    terms = (len(air.constraints) + sum(len(each.message) + 2 for each in air.interactions)) * is_upper
    nothing = np.zeros(0, np.uint32)
    return Blueprint(
        rules=np.zeros(_TAPE_WORDS * (len(air.nodes) + terms) * is_upper, np.uint32),
        term_weights=nothing,
        units=np.zeros((64 * is_upper, len(Unit.fields())), np.uint64),
        unit_counts=np.ones(4, np.int64),
        bundles=np.zeros((0, 2), np.int64),
        columns=np.zeros((columns + 1, len(Column.fields())), np.uint64),
        sources=nothing,
        source_starts=nothing,
        sizes=np.array([1, inputs, inputs * is_upper, terms, terms, terms]),
    )
