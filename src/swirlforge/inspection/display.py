"""Summaries, keys and proofs as text and as HTML."""

from collections.abc import Iterator, Sequence

from swirlforge.inspection.summary import AirSummary, Cost, Summary, summarize
from swirlforge.inspection.tables import Block, Cell, Table, as_html, as_text
from swirlforge.protocol.key import Key, Params, air_label, air_names
from swirlforge.protocol.proof_layout import proof_size
from swirlforge.protocol.shape import Shape
from swirlforge.protocol.soundness import bits_text, key_soundness
from swirlforge.text import counted, printable, size

_MOST_LISTED = 8


def summary_text(summary: Summary) -> str:
    return as_text(list(_summary_blocks(summary)))


def summary_html(summary: Summary) -> str:
    return as_html(list(_summary_blocks(summary)))


def key_repr(key: Key) -> str:
    names = f" ({_listed(air_names(key))})" if key.metadata else ""
    bits, rows = bits_text(key_soundness(key).total), key.params.log_stacked_height
    return f"<Key: {counted(len(key.airs), 'AIR')}{names}, up to 2^{rows} rows, {bits}>"


def key_html(key: Key) -> str:
    return summary_html(summarize(key))


def proof_repr(shape: Shape) -> str:
    return f"<Proof: {_proof_headline(shape)}>"


def proof_html(shape: Shape) -> str:
    names = air_names(shape.key)
    traces = (shape.traces[t] for t in shape.trace_of_air.values())
    rows: list[list[Cell]] = [
        [trace.air_index, names[trace.air_index], 1 << trace.log_height, sum(part.width for part in trace.air.parts)]
        for trace in traces
    ]
    return as_html([f"Proof: {_proof_headline(shape)}", Table(["AIR", "name", "rows", "columns"], rows)])


def _proof_headline(shape: Shape) -> str:
    key = shape.key
    return (
        f"{proof_size(shape):,} bytes, {len(shape.traces)} of {counted(len(key.airs), 'AIR')}, "
        f"up to {counted(1 << shape.traces[0].log_height, 'row')}, for a key of {bits_text(key_soundness(key).total)}"
    )


def _summary_blocks(summary: Summary) -> Iterator[Block]:
    counts = f"{counted(len(summary.airs), 'AIR')}, {counted(len(summary.buses), 'bus')}"
    yield f"{counts}, {bits_text(summary.security_bits)} of security\n{_cost_line(summary.cost)}"
    yield _air_table(summary.airs)
    if summary.buses:
        rows: list[list[Cell]] = [
            [str(bus.index), bus.name, bus.interactions, _listed(bus.message_lengths), _listed(bus.airs)]
            for bus in summary.buses
        ]
        yield Table(["bus", "name", "interactions", "fields", "AIRs"], rows)
    names = [printable(air.name) for air in summary.airs]
    if untouched := [f"  {air_label(a.index, names)}: {_listed(a.untouched)}" for a in summary.airs if a.untouched]:
        yield "\n".join(["Read by no constraint and no interaction:", *untouched])
    yield Table(["component", "soundness"], [[name, bits_text(bits)] for name, bits in summary.soundness.items()])
    yield f"Hash: {summary.hash}\n{_params_lines(summary.params)}"


def _air_table(airs: Sequence[AirSummary]) -> Table:
    columns: dict[str, list[Cell]] = {
        "AIR": [air.index for air in airs],
        "name": [air.name for air in airs],
        "required": ["yes" if air.required else "no" for air in airs],
        "rows": [air.height or "" for air in airs],
        "common": [air.widths["common"] for air in airs],
        "preprocessed": [air.widths.get("preprocessed", "") for air in airs],
        "cached": [sum(width for part, width in air.widths.items() if "cached" in part) or "" for air in airs],
        "public": [air.public_values or "" for air in airs],
        "constraints": [air.constraints for air in airs],
        "interactions": [air.interactions for air in airs],
        "degree": [air.degree for air in airs],
        "bus-only": [len(air.bus_only) or "" for air in airs],
    }
    shown = {heading: cells for heading, cells in columns.items() if any(cell != "" for cell in cells)}
    return Table(list(shown), list(zip(*shown.values(), strict=True)))


def _cost_line(cost: Cost | None) -> str:
    if cost is None:
        return "No proof can have all of its AIRs at once"
    subject = f"With {counted(cost.assumed_height, 'row')} in each AIR, a proof" if cost.assumed_height else "The proof"
    return (
        f"{subject} has {cost.proof_bytes:,} bytes and takes about {size(cost.peak_bytes)} on a GPU "
        f"or {size(cost.cpu_peak_bytes)} on the CPU "
        f"({size(cost.low_memory_peak_bytes)} or {size(cost.cpu_low_memory_peak_bytes)} in the low-memory mode)"
    )


def _params_lines(params: Params) -> str:
    return (
        f"Stacking: 2^{params.log_stacked_height} rows, up to {counted(params.w_stack, 'column')}, "
        f"l_skip {params.l_skip}, degree {params.max_constraint_degree}\n"
        f"WHIR: blowup {1 << params.log_blowup}, k {params.k}, queries {', '.join(map(str, params.query_counts))}\n"
        f"Proof-of-work bits: LogUp {params.logup_pow_bits}, batching {params.mu_pow_bits}, "
        f"folding {params.folding_pow_bits}, queries {params.query_pow_bits}"
    )


def _listed(items: Sequence[object]) -> str:
    rest = len(items) - _MOST_LISTED
    return printable(", ".join(map(str, items[:_MOST_LISTED]))) + (f" and {rest:,} more" if rest > 0 else "")
