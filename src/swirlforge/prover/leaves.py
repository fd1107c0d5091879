"""The leaves of the LogUp tree: each interaction's fraction on each row (docs/protocol.md, section 8)."""

from swirlforge.compiler.kernel import kernel
from swirlforge.compiler.memory import Ptr, Record
from swirlforge.compiler.reductions import montgomery
from swirlforge.compiler.values import Int, Wide, cast, select
from swirlforge.kernels.evaluators import Evaluator, Index, Inputs, Interpreter, Unit
from swirlforge.kernels.field import E, F
from swirlforge.kernels.fractions import LEAVES, Layer
from swirlforge.protocol.field import inverse
from swirlforge.prover.instance import E_WORDS, Instance, TraceData, Workshop
from swirlforge.prover.programs import Units
from swirlforge.runtime.device import Buffer, Launcher, Work
from swirlforge.runtime.schedule import locate, mapped, tile_items
from swirlforge.runtime.words import copy_words


class _Blocks(Record):
    """The interaction blocks of one trace."""

    first_block: Ptr[F]
    units: Ptr[Wide]
    unit_count: Int
    parts: Ptr[Wide]
    height: Int
    public_values: Ptr[F]
    scale: Int


def numerator_scale(trace: TraceData) -> int:
    """In Montgomery form, the factor that undoes the repetition of a short trace."""
    return montgomery(inverse(1 << trace.shape.log_lifted_height - trace.shape.log_height))


@kernel()
def make_leaves(evaluator: Evaluator, /, work: Ptr[Int], nodes: Int, alpha: Ptr[E], weights: Ptr[E]) -> None:
    """The weights are 0, and then the powers of β."""
    trace, item = locate(_Blocks, work)
    tile, unit = divmod(item, trace.unit_count)
    for row in tile_items(tile, trace.height):

        def cell(part: Index, offset: Index, column: Index) -> F:
            cells = Ptr(F, trace.parts[part]).advance(column, trace.height)
            if isinstance(offset, int) and not offset:
                return cells[row]
            wraps = row + offset == trace.height
            return select(wraps, cells[0], (cells + offset + row).load(1, ~wraps)[0])

        def store(interaction: Index, denominator: E, count: F) -> None:
            block = Layer(trace.first_block.advance(interaction, trace.height), nodes, LEAVES)
            block.store(row, [(E.of(count * cast(F, trace.scale)), denominator + alpha[0])])

        evaluator.evaluate(Unit.read(trace.units, unit), Inputs(F, cell, trace.public_values, weights), store)


@kernel()
def pad_leaves(count: Int, leaves: Ptr[F], nodes: Int, alpha: Ptr[E]) -> None:
    for index in mapped(count):
        Layer(leaves + (nodes - count), nodes, LEAVES).store(index, [(E.of(0), alpha[0])])


class Leaves:
    def __init__(self, shop: Workshop, longest_message: int) -> None:
        self._shop, self._powers = shop, longest_message + 1
        self._pad, self._copy = shop.device.kernel(pad_leaves), shop.device.kernel(copy_words)

    def interpreter(self, slots: int) -> Launcher:
        return self._shop.device.kernel(make_leaves, Interpreter(slots))

    def beta_powers(self, beta: int) -> Buffer:
        """0, and then the powers."""
        table = self._shop.device.zeros(E_WORDS * (self._powers + 1))
        self._copy.map(E_WORDS * self._powers, table.at(E_WORDS), self._shop.powers(beta, self._powers))
        return table

    def fill(self, instance: Instance, leaves: Buffer, nodes: int, alpha: int, weights: Buffer) -> None:
        """`nodes` is the number of positions rounded up, and the rest is padding."""
        device, interpreter = self._shop.device, self.interpreter(instance.interpreter_slots)

        def row(trace: TraceData, units: Units) -> tuple[int, list[int]]:
            height = 1 << trace.shape.log_lifted_height
            return interpreter.tiles(height) * units.length, _Blocks.row(
                first_block=leaves.at(trace.shape.first_block),
                units=units.address,
                unit_count=units.length,
                parts=trace.part_table,
                height=height,
                public_values=trace.public_values,
                scale=numerator_scale(trace),
            )

        launches: list[tuple[Launcher, Work]] = []
        interpreted = []
        for trace in instance.traces:
            if (compiled := trace.program.compiled_for(trace.shape.log_lifted_height)) and compiled.leaves:
                launches += [(launch, device.work([row(trace, units)])) for launch, units in compiled.leaves]
            else:
                interpreted.append(row(trace, trace.program.leaves))
        launches.insert(0, (interpreter, device.work(interpreted)))
        with device.concurrently():
            for launch, work in launches:
                launch.over(work, nodes, alpha, weights)
        self._pad.map(nodes - instance.shape.interaction_positions, leaves, nodes, alpha)
