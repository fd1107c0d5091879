"""The tapes that the interpreter runs for one AIR, with names."""

from collections.abc import Callable, Iterator, Sequence

from swirlforge.air.chunks import Chunk
from swirlforge.air.plan import Kind, Plan, Source
from swirlforge.air.tape import Operand, RuleOp, Slot, schedule
from swirlforge.protocol.formulas import leaf_text
from swirlforge.protocol.key import Key
from swirlforge.protocol.naming import bus_name, column_name, public_value_name
from swirlforge.protocol.nodes import Constant, Entry, Selector, Variable
from swirlforge.prover.blueprint import TAPE_BUDGET
from swirlforge.text import counted

_FORMS = {RuleOp.ADD: "{} + {}", RuleOp.SUB: "{} - {}", RuleOp.MUL: "{} * {}", RuleOp.NEG: "-{}", RuleOp.READ: "{}"}


def tape_lines(key: Key, air_index: int) -> Iterator[str]:
    """A tape for each interaction's leaf of the LogUp tree, and then those of the batched sumcheck."""
    air, described = key.airs[air_index], key.metadata.airs[air_index] if key.metadata else None
    plan = Plan(air)
    cell_of_slot = {entry.slot: cell for cell, entry in plan.inputs.items()}

    def name(variable: Variable) -> str:
        if variable.entry is Entry.PUBLIC:
            return public_value_name(key, air_index, variable.column)
        return column_name(key, air_index, variable.part, variable.column)

    def by_cell(operand: Operand) -> str:
        if isinstance(operand, Slot):
            return f"%{operand.index}"
        if isinstance(operand, Variable) and operand.part == plan.selector_part:
            operand = Selector.IS_LAST if operand.offset else Selector.IS_FIRST
        return leaf_text(operand, name)

    def by_slot(operand: Operand) -> str:
        if isinstance(operand, Variable) and operand.entry is not Entry.PUBLIC:
            part, column, offset = cell_of_slot[operand.column]
            operand = Variable(Entry.MAIN, part, offset, column)
        return by_cell(operand)

    def share_of_constraint(source: Source) -> str:
        """A long constraint may be cut into terms, which it shares with others."""
        times = "" if source.factor == 1 else f"times {by_cell(Constant(source.factor))} "
        origin = f", {described.constraints[source.power]}" if described else ""
        return f"{times}in constraint {source.power}{origin}"

    def meaning(kind: Kind, weight: int) -> str:
        if kind is Kind.CONSTRAINT:
            return "; ".join(map(share_of_constraint, plan.sources[weight]))
        users = sorted({source.interaction for source in plan.sources[weight]})
        return f"in interaction {', '.join(map(str, users))}"

    for number, (interaction, chunk) in enumerate(zip(air.interactions, plan.leaf_chunks(0), strict=True)):
        origin = f", {described.interactions[number]}" if described else ""
        meanings = [*(f"field {field}" for field in range(len(interaction.message))), "bus index + 1", "count"]
        heading = f"interaction {number} on {bus_name(key, interaction.bus)}{origin}"
        yield from _chunk_lines(heading, chunk, by_cell, meanings)
    for group, chunk in plan.sum_chunks(TAPE_BUDGET):
        meanings = [meaning(group.kind, term.weight) for term in chunk.sums[0]]
        yield from _chunk_lines(f"{group.kind.name.lower()} terms of degree {group.degree}", chunk, by_slot, meanings)


def _chunk_lines(heading: str, chunk: Chunk, text: Callable[[Operand], str], meanings: Sequence[str]) -> Iterator[str]:
    tape = schedule(chunk.nodes, [term.node for term in chunk.sums[0]])
    meaning_of_rule = dict(zip(tape.root_rules, meanings, strict=True))
    yield f"# {heading}: {counted(tape.buffer_size, 'slot')}"
    for number, rule in enumerate(tape.rules):
        line = (f"{text(rule.z)} = " if rule.z else "") + _FORMS[rule.op].format(text(rule.x), text(rule.y))
        if rule.is_root:
            yield f"{line:<40}  # {meaning_of_rule[number]}"
        elif rule.z:
            yield line
    yield ""
