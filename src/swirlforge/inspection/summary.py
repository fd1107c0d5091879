"""What there is to know of a key, and of a proof for it. Its fields are those of `swirlforge inspect --json`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from swirlforge.errors import DeviceError, InvalidJobError
from swirlforge.protocol.hashing import HashName
from swirlforge.protocol.key import Air, Interaction, Key, Params, air_names
from swirlforge.protocol.naming import bus_name, column_name, public_value_name
from swirlforge.protocol.nodes import Entry, Variable, reached_nodes
from swirlforge.protocol.proof_layout import proof_size
from swirlforge.protocol.shape import Shape, build_shape
from swirlforge.protocol.soundness import key_soundness
from swirlforge.protocol.trace import Traces, check_traces


@dataclass(frozen=True)
class AirSummary:
    index: int
    name: str
    required: bool
    height: int | None
    """Of its trace, if there is one."""
    widths: dict[str, int]
    public_values: int
    constraints: int
    interactions: int
    degree: int
    untouched: list[str]
    """The columns and public values that neither a constraint nor an interaction reads."""
    bus_only: list[str]
    """Those that an interaction reads, but no constraint."""


@dataclass(frozen=True)
class BusSummary:
    index: int
    name: str
    interactions: int
    message_lengths: list[int]
    airs: list[int]


@dataclass(frozen=True)
class Cost:
    proof_bytes: int
    peak_bytes: int
    low_memory_peak_bytes: int
    """Both on a GPU."""
    cpu_peak_bytes: int
    cpu_low_memory_peak_bytes: int
    assumed_height: int | None
    """Without traces, the most rows that all AIRs can have at once. A preprocessed part keeps its own height."""


@dataclass(frozen=True, repr=False)
class Summary:
    security_bits: float
    soundness: dict[str, float]
    """Bits, by component."""
    hash: HashName
    params: Params
    airs: list[AirSummary]
    buses: list[BusSummary]
    cost: Cost | None
    """None without traces, if no proof can have all AIRs."""

    def __repr__(self) -> str:
        # Imported late, as the display builds on this module.
        from swirlforge.inspection.display import summary_text

        return summary_text(self)

    def _repr_html_(self) -> str:
        from swirlforge.inspection.display import summary_html

        return summary_html(self)


def summarize(key: Key, traces: Traces | None = None, names: Sequence[str] = ()) -> Summary:
    """Describe a key. Traces give the heights for a proof's size and memory; their values are not read."""
    names, bits = tuple(names) or air_names(key), key_soundness(key)
    heights: dict[int, int] = {}
    if traces is None:
        cost = _cost_of_tallest(key)
    else:
        shape = check_traces(key, traces, names)
        heights = {trace.air_index: 1 << trace.log_height for trace in shape.traces}
        cost = _cost(shape, None)
    airs = [_air_summary(key, index, names[index], heights.get(index)) for index in range(len(key.airs))]
    components = {name: max(value, 0.0) for name, value in bits.components.items()}
    return Summary(bits.total, components, key.hash, key.params, airs, _bus_summaries(key), cost)


def _air_summary(key: Key, index: int, name: str, height: int | None) -> AirSummary:
    air = key.airs[index]
    names: dict[tuple[int | None, int], str] = {
        (number, column): column_name(key, index, number, column)
        for number, part in enumerate(air.parts)
        for column in range(part.width)
    }
    names |= {(None, number): public_value_name(key, index, number) for number in range(air.num_public_values)}
    constrained, read = _read_by(air, air.constraints), _read_by(air, air.roots)
    return AirSummary(
        index=index,
        name=name,
        required=air.is_required,
        height=height,
        widths=dict(air.parts),
        public_values=air.num_public_values,
        constraints=len(air.constraints),
        interactions=len(air.interactions),
        degree=max((air.degrees[root] for root in air.roots), default=0),
        untouched=[name for place, name in names.items() if place not in read],
        bus_only=[name for place, name in names.items() if place in read and place not in constrained],
    )


def _read_by(air: Air, roots: Iterable[int]) -> set[tuple[int | None, int]]:
    """Each as (part, column), with no part for a public value. The key's own `unused` misses what `0 * x` drops."""
    nodes = (air.nodes[index] for index in reached_nodes(air.nodes, roots))
    variables = (node for node in nodes if isinstance(node, Variable))
    return {(None if each.entry is Entry.PUBLIC else air.part_of(each), each.column) for each in variables}


def _bus_summaries(key: Key) -> list[BusSummary]:
    uses: dict[int, list[tuple[int, Interaction]]] = defaultdict(list)
    for index, air in enumerate(key.airs):
        for interaction in air.interactions:
            uses[interaction.bus].append((index, interaction))
    return [
        BusSummary(
            index=bus,
            name=bus_name(key, bus),
            interactions=len(uses[bus]),
            message_lengths=sorted({len(interaction.message) for _, interaction in uses[bus]}),
            airs=sorted({index for index, _ in uses[bus]}),
        )
        for bus in sorted(uses)
    ]


def _cost_of_tallest(key: Key) -> Cost | None:
    l_skip = key.params.l_skip
    fixed = {i: air.preprocessed.hypercube_dim + l_skip for i, air in enumerate(key.airs) if air.preprocessed}
    for log_height in reversed(range(key.params.log_stacked_height + 1)):
        with suppress(InvalidJobError, DeviceError):
            return _cost(build_shape(key, dict.fromkeys(range(len(key.airs)), log_height) | fixed), 1 << log_height)
    return None


def _cost(shape: Shape, assumed_height: int | None) -> Cost:
    # Imported late, so that a key's `repr` never loads the prover.
    from swirlforge.prover.memory import predict_peak
    from swirlforge.runtime.cpu import CpuDevice

    gpu, cpu = ((predict_peak(shape, like), predict_peak(shape, like, low=True)) for like in (None, CpuDevice()))
    return Cost(proof_size(shape), *gpu, *cpu, assumed_height)
