"""The skip round of the batched sumcheck (docs/protocol.md, section 9, steps 1 to 3).

Columns are extended to cosets of the skip domain, a batch of rows at a time, and each chunk of each AIR is evaluated on
as many cosets as its degree needs. The results are summed with eq over the other variables.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from swirlforge.air.plan import Kind
from swirlforge.compiler.control import barrier, lane, lanes, loop, target, when
from swirlforge.compiler.kernel import kernel
from swirlforge.compiler.memory import Ptr, Record
from swirlforge.compiler.target import Target
from swirlforge.compiler.values import Int, Var, Wide, select
from swirlforge.kernels.evaluators import Evaluator, Index, Inputs, Interpreter, Unit, unit_sum
from swirlforge.kernels.field import E, F, total
from swirlforge.kernels.hashing import Hasher
from swirlforge.kernels.skip import SkipRound, inverse_roots
from swirlforge.kernels.sums import SUM_WORDS, accumulate, read_sum, sum_over, warp_total
from swirlforge.kernels.tables import eq_at, lagrange_at, power
from swirlforge.kernels.transcript import WRONG_SUM, Channel
from swirlforge.protocol.shape import Shape
from swirlforge.prover.extension import extend_columns, trace_columns
from swirlforge.prover.gkr import LogUp
from swirlforge.prover.instance import E_BYTES, E_WORDS, Instance, Pyramid, Workshop
from swirlforge.prover.programs import Units
from swirlforge.prover.weights import weigh, weigh_terms
from swirlforge.runtime.device import Buffer, Launcher, Work
from swirlforge.runtime.schedule import first_warp, locate, spread, tile_items, tiles_of


def _run_length(machine: Target) -> int:
    """How many tiles a worker sums before its atomics, at which a CPU's cores would otherwise queue."""
    return 1 if machine.is_gpu else 8


class _Piece(Record):
    units: Ptr[Wide]
    unit_count: Int
    table: Ptr[F]
    inputs: Int
    eq: Ptr[E]
    """From the piece's first chunk on."""
    chunks: Int
    public_values: Ptr[F]
    weights: Ptr[E]
    sums: Ptr[Wide]


@kernel(16, blocks_per_core=1)
def evaluate_cosets(evaluator: Evaluator, l_skip: int, cosets: int, /, work: Ptr[Int]) -> None:
    """A warp takes one chunk of an AIR at one point. Neighbours run the same code, and then read the same tile."""
    piece, item = locate(_Piece, work)
    size = 1 << l_skip
    rest, z = divmod(item, size)
    run, number = divmod(rest, piece.unit_count)
    unit = Unit.read(piece.units, number)
    value = Var(E.of(0), varying=True)
    length = _run_length(target())
    for tile in [run] if length == 1 else loop(run * length, ((run + 1) * length).min(tiles_of(piece.chunks))):
        cells = piece.table.advance((tile * cosets + unit.point) * size + z, piece.inputs * lanes()) + lane()
        next_point = cells.advance(1, piece.inputs * lanes())

        def cell(_: Index, __: Index, slot: Index) -> F:
            # Another core may have written it, and the hardware sees no stream here.
            (next_point + slot * lanes()).prefetch()
            return cells[slot * lanes()]

        for x in tile_items(tile, piece.chunks):
            inputs = Inputs(F, cell, piece.public_values, piece.weights)
            term = unit_sum(evaluator, unit, inputs) * piece.eq[x]
            value.value = term if length == 1 else value.value + term
    accumulate(piece.sums.advance(unit.output * size + z, 4), value.value)


@kernel(16, cooperative=True)
def send_batch_skip(
    hasher: Hasher,
    skip: SkipRound,
    /,
    memory: Ptr[F],
    sums: Ptr[Wide],
    traces: Int,
    xi: Ptr[E],
    scratch: Ptr[E],
    numerator_sums: Ptr[E],
    denominator_sums: Ptr[E],
    message: Ptr[E],
    challenge: Ptr[E],
    lagrange: Ptr[E],
    factors: Ptr[E],
    claims: Ptr[E],
) -> None:
    """Steps 1 to 3. It leaves each trace's factors for Num, Den and Con, and the claim of each degree."""
    channel, degree, size = Channel(hasher, memory), skip.cosets, 1 << skip.l_skip
    trace_sums, mu = scratch + skip.scratch_elements, challenge + 1

    def summed(trace: Int, kind: Int | int, part: Int, coset: Int | int, z: Int) -> E:
        return read_sum(sums + ((((trace * len(Kind) + kind) * degree + part) * degree + coset) * size + z) * 4)

    # Products 0..degree-1 are Sharp times Num and Den, by degree. The others are Flat times Con.
    for z in spread(size):
        sharp = eq_at(xi, Int.of(skip.l_skip), z, Int.of(skip.l_skip))
        flat = lagrange_at(xi[0], inverse_roots(skip.l_skip)[z], skip.l_skip)
        for number in range(2 * degree):
            scratch[skip.value_index(number, 0, z)] = sharp if number < degree else flat
    barrier()
    for item in spread(2 * traces):
        trace, kind = divmod(item, 2)
        value = sum_over(size, lambda z: sum_over(degree, lambda part: summed(trace, kind, part, 0, z)) * scratch[z])
        trace_sums[item] = value
        (numerator_sums + trace).store([value], kind == 0)
        (denominator_sums + trace).store([value], kind == 1)
    barrier()
    with first_warp():
        channel.exchange(trace_sums, 2 * traces, mu, 1)
    barrier()

    for item in spread(3 * traces):
        trace, kind = divmod(item, 3)
        exponent = select(kind == Kind.CONSTRAINT, 2 * traces + trace, 2 * trace + kind)
        factors[item] = power(mu[0], exponent, 3 * traces)
    barrier()
    for item in spread(2 * degree * degree * size):
        rest, z = divmod(item, size)
        product, coset = divmod(rest, degree)
        is_flat, part = product >= degree, product % degree

        def share(trace: Int) -> E:
            kind = select(is_flat, Int.of(Kind.CONSTRAINT), Kind.NUMERATOR)
            denominator = summed(trace, Kind.DENOMINATOR, part, coset, z) * factors[3 * trace + Kind.DENOMINATOR]
            return summed(trace, kind, part, coset, z) * factors[3 * trace + kind] + select(
                is_flat, E.of(0), denominator
            )

        scratch[skip.value_index(product, coset + 1, z)] = sum_over(traces, share)
    with first_warp():
        claimed = Var(E.of(0), varying=True)
        for item in spread(2 * traces, target().warp_lanes):
            claimed.value += trace_sums[item] * factors[item + item // 2]
        mu[0] = warp_total(claimed.value)
    skip.run(channel, scratch, message, challenge, lagrange)

    with when(lane() == 0):
        on_domain = total(message[i] for i in range(0, skip.length, size)) * size
        with when(~(on_domain - mu[0]).is_zero()):
            channel.report(WRONG_SUM)
    at_challenge = scratch
    for item in spread(4 * degree):
        at_challenge[item] = skip.factor_at(scratch, item // 2, item % 2 == 1, challenge[0])
    barrier()
    sharp, flat = at_challenge[0], at_challenge[2 * degree]
    for part in spread(degree):
        claims[part] = sharp * at_challenge[2 * part + 1] + flat * at_challenge[2 * (degree + part) + 1]
    for item in spread(3 * traces):
        factors[item] *= select(item % 3 == Kind.CONSTRAINT, flat, sharp)


@dataclass(frozen=True)
class AfterSkip:
    """What the skip round leaves for the later ones."""

    point: Buffer
    """r_0, with room for the other challenges."""
    lagrange: Buffer
    """Lag_l(z, r_0)"""
    eq: Pyramid
    """Of ξ[l:]."""
    weights: list[int]
    """For each trace, the address of its weights."""
    weight_memory: Buffer
    factors: Buffer
    """For each trace and kind: its power of μ, times Sharp or Flat at r_0 without the factor in X."""
    claims: Buffer
    """For each degree, the sum of its parts, times those factors."""


def batch_words(shape: Shape, scratch_words: int) -> int:
    """Room for a batch of extended rows. Larger batches are faster, but should not set a small proof's peak."""
    return min(max(shape.commitments[0].cells // 2, scratch_words // 4), scratch_words)


class BatchSkip:
    def __init__(self, shop: Workshop) -> None:
        self._shop, device, params = shop, shop.device, shop.params
        length = (params.max_constraint_degree + 1) * (params.skip_size - 1) + 1
        self._skip = SkipRound(params.l_skip, shop.degree, 2 * shop.degree, length)
        self._weigh = device.kernel(weigh_terms)
        self._extend = device.kernel(extend_columns, params.l_skip, shop.degree)
        self._send = device.kernel(send_batch_skip, shop.hasher, self._skip)
        self._trace_words = len(Kind) * shop.degree**2 * params.skip_size * SUM_WORDS

    def interpreter(self, slots: int) -> Launcher:
        return self._shop.device.kernel(
            evaluate_cosets, Interpreter(slots), self._shop.params.l_skip, self._shop.degree
        )

    def run(self, instance: Instance, logup: LogUp) -> AfterSkip:
        shop, messages, traces = self._shop, instance.messages, instance.traces
        point = shop.elements(instance.shape.n_max + 2)
        shop.transcript.exchange(0, 0, point, E_WORDS)
        weight_memory = shop.elements(sum(trace.program.weight_ends[-1] for trace in traces))
        result = AfterSkip(
            point,
            shop.elements(shop.params.skip_size),
            shop.eq_pyramid(logup.xi + E_BYTES * shop.params.l_skip, instance.shape.n_max),
            weigh(shop, self._weigh, instance, logup, point.address, weight_memory),
            weight_memory,
            shop.elements(len(Kind) * len(traces)),
            shop.elements(shop.degree),
        )
        sums = shop.device.zeros(self._trace_words * len(traces))
        self._evaluate(instance, result, sums)
        scratch = shop.elements(self._skip.scratch_elements + 2 * len(traces))
        sent = (messages.at(field) for field in ("numerator_sums", "denominator_sums", "batch_skip_round"))
        left = point, result.lagrange, result.factors, result.claims
        self._send(1, shop.transcript, sums, len(traces), logup.xi, scratch, *sent, *left)
        return result

    def _evaluate(self, instance: Instance, after: AfterSkip, sums: Buffer) -> None:
        device, size, warp = self._shop.device, self._shop.params.skip_size, self._extend.lanes
        interpreter = self.interpreter(instance.interpreter_slots)
        tile_words = [self._shop.degree * size * t.program.extended_inputs * warp for t in instance.traces]
        tile_counts = [self._extend.tiles(1 << trace.shape.n) for trace in instance.traces]
        needed = sum(words * count for words, count in zip(tile_words, tile_counts, strict=True))
        table = device.empty(min(needed, max(batch_words(instance.shape, device.scratch_words), *tile_words)))

        launches: list[tuple[Work, list[tuple[Launcher, Work]]]] = []
        for batch in _batches(tile_words, tile_counts, table.words):
            extended, interpreted, kernels = [], [], []
            for t, first_tile, tiles, offset in batch:
                trace, runs = instance.traces[t], -(-tiles // _run_length(device.target))

                def row(units: Units) -> tuple[int, list[int]]:
                    return runs * units.length * size, _Piece.row(
                        units=units.address,
                        unit_count=units.length,
                        table=table.at(offset),
                        inputs=trace.program.extended_inputs,
                        eq=after.eq.level(trace.shape.n) + E_BYTES * warp * first_tile,
                        chunks=min((1 << trace.shape.n) - warp * first_tile, warp * tiles),
                        public_values=trace.public_values,
                        weights=after.weights[t],
                        sums=sums.at(self._trace_words * t),
                    )

                extended.append(
                    (tiles * trace.program.column_count, trace_columns(trace, table.at(offset), first_tile))
                )
                if compiled := trace.program.compiled_for(trace.shape.log_lifted_height):
                    kernels += [(launch, device.work([row(units)])) for launch, units in compiled.skip]
                else:
                    interpreted.append(row(trace.program.skip))
            launches.append((device.work(extended), [(interpreter, device.work(interpreted)), *kernels]))
        for extension, evaluations in launches:
            self._extend.over(extension)
            with device.concurrently():
                for launch, work in evaluations:
                    launch.over(work)


def _batches(tile_words: list[int], tile_counts: list[int], room: int) -> Iterator[list[tuple[int, int, int, int]]]:
    """Lists of (trace, first tile, tiles, offset in words), each of which fits the room."""
    batch, used = list[tuple[int, int, int, int]](), 0
    for t, (words, count) in enumerate(zip(tile_words, tile_counts, strict=True)):
        first = 0
        while first < count:
            if used + words > room:
                yield batch
                batch, used = [], 0
            tiles = min(count - first, (room - used) // words if words else count)
            batch.append((t, first, tiles, used))
            first, used = first + tiles, used + tiles * words
    yield batch
