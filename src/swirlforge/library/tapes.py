"""Rule tapes (docs/formats.md): build, encode, decode and evaluate."""

from collections.abc import Sequence

import numpy as np

from swirlforge.air import tape_codec
from swirlforge.air.tape import Slot, Tape, schedule_range
from swirlforge.arrays.machines import DeviceChoice, machine_for
from swirlforge.arrays.results import FieldArray
from swirlforge.arrays.tape_programs import Operands, evaluate
from swirlforge.arrays.views import Array, View
from swirlforge.errors import InvalidJobError, InvalidKeyError
from swirlforge.library.sizes import matrix_of, rows_of
from swirlforge.protocol.field import Words
from swirlforge.protocol.key import Air
from swirlforge.protocol.nodes import Entry, Variable


def build_tape(
    air: Air, nodes: range | None = None, *, roots: Sequence[int] | None = None, buffer_vars: bool = False
) -> Tape:
    """The tape of the constraints, or of other `roots`, that lie in a range of the AIR's nodes."""
    nodes, roots = range(len(air.nodes)) if nodes is None else nodes, air.constraints if roots is None else roots
    if nodes.step != 1 or not all(0 <= root < len(air.nodes) for root in roots):
        raise InvalidJobError(f"the range must have step 1, and the roots lie among the AIR's {len(air.nodes)} nodes")
    return schedule_range(air.nodes, roots, nodes.start, nodes.stop, buffer_vars)


def encode_tape(tape: Tape) -> Words:
    """128 bits for each rule, as an array of shape (rules, 4)."""
    return tape_codec.encode(tape)


def decode_tape(words: Array) -> Tape:
    """Its roots are the flagged rules, in order."""
    try:
        rules = tape_codec.decode(np.asarray(words))
    except ValueError as error:
        raise InvalidKeyError(f"these words are no tape: {error}") from None
    roots = tuple(number for number, rule in enumerate(rules) if rule.is_root)
    return Tape(rules, roots, max((rule.z.index + 1 for rule in rules if rule.z), default=0))


def evaluate_tape(
    tape: Tape,
    *main: Array,
    preprocessed: Array | None = None,
    public_values: Array = (),
    device: DeviceChoice = None,
) -> FieldArray:
    """The flagged rules' values on every row, a column for each. `main` is the cached parts, and then the common."""
    if not main:
        raise InvalidJobError("a tape needs at least the common part")
    machine = machine_for(device, [*main, preprocessed])
    parts = {f"main part {number}": part for number, part in enumerate(main)}
    parts |= {} if preprocessed is None else {"the preprocessed part": preprocessed}
    views = {what: matrix_of(machine, part, what) for what, part in parts.items()}
    public, (height, *others) = (
        rows_of(machine, public_values, "the public values"),
        {v.shape[0] for v in views.values()},
    )
    if others or not height:
        raise InvalidJobError("the parts must have the same number of rows, and at least one")
    _check_operands(tape, views, public.size)
    with machine.device.turn():
        cells = [machine.copy_in(view, what, montgomery=True) for what, view in views.items()]
        values = machine.copy_in(public, "the public values", montgomery=True)
        addresses = [cells[-1].address, *(part.address for part in cells[: len(main)])]
        results = evaluate(machine.device, tape, Operands(addresses, values.address, height), range(height))
    return FieldArray.of_columns(machine, results, (height, results.words // height))


def _check_operands(tape: Tape, parts: dict[str, View], public_values: int) -> None:
    """The kernel trusts its rules. Encoding them checks the number of slots, and the width of each field."""
    written: set[Slot] = set()
    for number, rule in enumerate(tape.rules):
        for operand in (rule.x, rule.y):
            if isinstance(operand, Slot) and operand not in written:
                raise InvalidKeyError(f"rule {number} reads slot {operand.index} before any rule writes it")
            if isinstance(operand, Variable):
                _check_variable(number, operand, parts, public_values)
        if rule.z and not 0 <= rule.z.index < tape.buffer_size:
            raise InvalidKeyError(f"rule {number} writes slot {rule.z.index} of {tape.buffer_size}")
        written |= {rule.z} if rule.z else set()


def _check_variable(rule: int, variable: Variable, parts: dict[str, View], public_values: int) -> None:
    if variable.offset > 1 or (variable.part and variable.entry is not Entry.MAIN):
        raise InvalidKeyError(f"rule {rule} reads {variable}, which no AIR has")
    names = {Entry.PUBLIC: "the public values", Entry.PREPROCESSED: "the preprocessed part"}
    what = names.get(variable.entry, f"main part {variable.part}")
    width = public_values if variable.entry is Entry.PUBLIC else parts[what].shape[1] if what in parts else 0
    if variable.column >= width:
        raise InvalidJobError(f"rule {rule} reads index {variable.column} of {what}, and {width} are given")
