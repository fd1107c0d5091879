"""From a draft to its entry in a key, and to its names."""

from collections.abc import Mapping, Sequence

from swirlforge.builder.draft import COMMON_PART, PREPROCESSED_PART, PUBLIC_VALUES, Draft, Place
from swirlforge.builder.origins import mistake
from swirlforge.builder.simplify import Simplifier
from swirlforge.builder.weights import CountWeights
from swirlforge.protocol.hashing import DIGEST_WORDS
from swirlforge.protocol.key import Air, Interaction, Preprocessed
from swirlforge.protocol.metadata import AirMetadata, Origin
from swirlforge.protocol.nodes import Entry, Node, Variable


def lower(draft: Draft, bus_indices: Mapping[str, int]) -> tuple[Air, AirMetadata]:
    """Of a preprocessed part it fills in only the width, as the rest depends on the parameters."""
    cached_widths = tuple(draft.widths[place] for place in draft.cached_parts)
    common_width, preprocessed_width = draft.widths.get(COMMON_PART, 0), draft.widths.get(PREPROCESSED_PART, 0)
    if not common_width:
        raise mistake(f"{draft.name} has no common column: declare one with `column` or `columns`", draft.origin)
    if not draft.constraints and not draft.interactions:
        raise mistake(f"{draft.name} has no constraints and no interactions", draft.origin)

    simplifier = Simplifier(draft.graph, len(cached_widths))
    origins: dict[int, Origin] = {}
    for constraint in draft.constraints:
        origins.setdefault(simplifier.add(constraint.node), constraint.origin)
    roots = [(tuple(map(simplifier.add, use.message)), simplifier.add(use.multiplicity)) for use in draft.interactions]
    weights = CountWeights(draft, simplifier.nodes, origins.keys())
    interactions = tuple(
        Interaction(message, count, bus_indices[use.bus.name], weights.of(use, count))
        for use, (message, count) in zip(draft.interactions, roots, strict=True)
    )
    need_rot = any(isinstance(node, Variable) and node.offset for node in simplifier.nodes)
    air = Air(
        preprocessed=Preprocessed(preprocessed_width, (0,) * DIGEST_WORDS, 0, 0) if preprocessed_width else None,
        cached_widths=cached_widths,
        common_width=common_width,
        num_public_values=draft.widths.get(PUBLIC_VALUES, 0),
        need_rot=need_rot,
        nodes=simplifier.nodes,
        constraints=tuple(sorted(origins)),
        interactions=interactions,
        max_degree=max(draft.graph.degrees[node] for node, _ in stated_roots(draft)),
        is_required=not draft.optional,
        unused=_unused(simplifier.nodes, preprocessed_width, (*cached_widths, common_width), need_rot),
    )
    places = [COMMON_PART, *([PREPROCESSED_PART] if air.preprocessed else []), *draft.cached_parts]
    metadata = AirMetadata(
        name=draft.name,
        columns={part.name: tuple(draft.declarations[place]) for part, place in zip(air.parts, places, strict=True)},
        public_values=tuple(draft.declarations.get(PUBLIC_VALUES, ())),
        constraints=tuple(origins[node] for node in air.constraints),
        interactions=tuple(stated.origin for stated in draft.interactions),
    )
    return air, metadata


def stated_roots(draft: Draft) -> list[tuple[int, Origin]]:
    """Every constraint, message field and count, as a node of the draft's graph."""
    fields = ((node, use.origin) for use in draft.interactions for node in (*use.message, use.multiplicity))
    return [*draft.constraints, *fields]


def _unused(
    nodes: Sequence[Node], preprocessed_width: int, main_widths: Sequence[int], need_rot: bool
) -> tuple[Variable, ...]:
    present = set(nodes)
    widths = {PREPROCESSED_PART: preprocessed_width} | {Place(Entry.MAIN, j): w for j, w in enumerate(main_widths)}
    variables = (
        Variable(*place, offset, column)
        for place, width in widths.items()
        for column in range(width)
        for offset in range(1 + need_rot)
    )
    return tuple(variable for variable in variables if variable not in present)
