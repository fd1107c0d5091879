"""The rules of "What makes a key usable" (docs/protocol.md, section 3) that do not concern the key's bytes."""

import numpy as np

from swirlforge.errors import InvalidKeyError
from swirlforge.protocol import limits
from swirlforge.protocol.field import TWO_ADICITY
from swirlforge.protocol.key import Air, Key, Params
from swirlforge.protocol.nodes import Entry, NodeTable, Op, Variable, node_of_row, node_table


def check_key(key: Key) -> None:
    """Raise InvalidKeyError, with the cause, unless the prover and the verifier can rely on the key."""
    check_params(key.params)
    for index, air in enumerate(key.airs):
        try:
            _check_parts(air, key.params)
            _check_nodes(air, key.params.max_constraint_degree)
        except InvalidKeyError as error:
            raise InvalidKeyError(f"AIR {index}: {error}") from None
    for index, constraint in enumerate(key.height_constraints):
        if len(constraint.coefficients) != len(key.airs):
            raise InvalidKeyError(
                f"height constraint {index} has {len(constraint.coefficients)} coefficients for {len(key.airs)} AIRs"
            )


def check_params(params: Params) -> None:
    for name, value in vars(params).items():
        if name not in ("query_counts", "proximity") and not (isinstance(value, int) and value >= 0):
            raise InvalidKeyError(f"{name} is {value!r}, not an int from 0 up")
    if params.max_interaction_count >> 32:
        raise InvalidKeyError("max_interaction_count does not fit 32 bits")
    k, rounds, m = params.k, params.whir_rounds, params.log_stacked_height
    if k < 1:
        raise InvalidKeyError("WHIR's k is 0")
    if rounds < 1:
        raise InvalidKeyError("WHIR has no rounds")
    if k * rounds > m:
        raise InvalidKeyError(f"WHIR folds {k * rounds} variables, but a stacked column has only {m}")
    if params.log_codeword_height > TWO_ADICITY:
        raise InvalidKeyError(f"a codeword has 2^{params.log_codeword_height} rows, and the most is 2^{TWO_ADICITY}")
    if min(params.query_counts) < 1:
        raise InvalidKeyError("a round of WHIR makes no queries")
    for limit, value in (
        (limits.POW_BITS, max(params.mu_pow_bits, params.query_pow_bits, params.folding_pow_bits)),
        (limits.POW_BITS, params.logup_pow_bits),
        (limits.L_SKIP, params.l_skip),
        (limits.DEGREE, params.max_constraint_degree),
        (limits.SKIP_POINTS, params.max_constraint_degree * params.skip_size),
        (limits.WHIR_K, k),
        (limits.QUERIES, max(params.query_counts)),
        (limits.LOG_MESSAGE_LENGTH, params.log_max_message_length),
    ):
        limit.check(value)


def check_operands(air: Air) -> None:
    kind, left, right, _ = air.node_table.T
    (late,) = np.nonzero((kind >= min(Op)) & (np.maximum(left, right) >= np.arange(len(kind), dtype=np.uint64)))
    if len(late):
        raise InvalidKeyError(f"node {late[0]} has an operand that does not come before it")


def _check_parts(air: Air, params: Params) -> None:
    for part in air.parts:
        if part.width < 1:
            raise InvalidKeyError(f"the {part.name} part has no columns")
    if air.preprocessed:
        log_height, most = air.preprocessed.hypercube_dim + params.l_skip, params.log_stacked_height
        if not 0 <= log_height <= most:
            raise InvalidKeyError(f"the preprocessed part has 2^{log_height} rows, not from 1 to 2^{most}")


def _check_nodes(air: Air, max_degree: int) -> None:
    check_operands(air)
    for table, name in ((air.node_table, "node {}"), (node_table(air.unused), "an unused variable")):
        for index in _farthest_variables(table):
            node = node_of_row(*table[index].tolist())
            if isinstance(node, Variable) and (fault := _variable_fault(air, node)):
                raise InvalidKeyError(f"{name.format(index)} {fault}")
    if not air.roots:
        return
    if (root := max(air.roots)) >= len(air.nodes):
        raise InvalidKeyError(f"a constraint or an interaction names node {root}, which does not exist")
    if air.degrees[root := max(air.roots, key=air.degrees.__getitem__)] > max_degree:
        raise InvalidKeyError(f"node {root} has degree {air.degrees[root]}, above the key's bound of {max_degree}")


def _farthest_variables(table: NodeTable) -> list[int]:
    """For each entry and part, the nodes with the largest offset and the largest column. If these fit, all do."""
    (variables,) = np.nonzero(table[:, 0] <= max(Entry))
    entry, part, offset, column = table[variables].T
    farthest = set()
    for size in (offset, column):
        order = np.lexsort((size, part, entry))
        is_last = np.ones(len(order), bool)
        is_last[:-1] = (np.diff(entry[order]) | np.diff(part[order])) != 0
        farthest.update(variables[order[is_last]].tolist())
    return sorted(farthest)


def _variable_fault(air: Air, variable: Variable) -> str | None:
    if variable.entry is Entry.PUBLIC:
        if variable.column >= air.num_public_values:
            return f"reads public value {variable.column}, but there are {air.num_public_values}"
        return None
    if variable.entry is Entry.PREPROCESSED and not air.preprocessed:
        return "reads a preprocessed part, but there is none"
    if variable.part > len(air.cached_widths):
        return f"reads main part {variable.part}, but there are {len(air.cached_widths) + 1}"
    part = air.parts[air.part_of(variable)]
    if variable.column >= part.width:
        return f"reads column {variable.column} of the {part.name} part, which has {part.width}"
    if variable.offset > air.need_rot:
        return f"reads at row offset {variable.offset}" + ("" if air.need_rot else " without need_rot")
    return None
