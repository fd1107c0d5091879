"""Making a verifying key from AIRs (docs/protocol.md, section 3)."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from math import floor, inf

import numpy as np

from swirlforge.builder.air import AirBuilder
from swirlforge.builder.buses import number_buses
from swirlforge.builder.draft import Draft
from swirlforge.builder.fitting import fit_params
from swirlforge.builder.heights import height_constraints
from swirlforge.builder.lowering import lower, stated_roots
from swirlforge.builder.origins import mistake
from swirlforge.errors import InvalidJobError, InvalidKeyError, InvalidParamsError
from swirlforge.protocol.field import Words
from swirlforge.protocol.hashing import HashName, check_hash_name
from swirlforge.protocol.key import Key, Params, Preprocessed
from swirlforge.protocol.key_checks import check_params
from swirlforge.protocol.key_codec import seal
from swirlforge.protocol.metadata import KeyMetadata
from swirlforge.protocol.presets import SECURITY_BITS, PresetName, preset
from swirlforge.protocol.shape import build_shape
from swirlforge.protocol.soundness import bits_text, key_soundness, log2_ceil


def keygen(
    airs: AirBuilder | Iterable[AirBuilder],
    *,
    max_height: int | Mapping[str, int] | None = None,
    params: Params | PresetName | None = None,
    security_bits: float = SECURITY_BITS,
    hash: HashName = "babybear",
) -> Key:
    """The key of these AIRs, in this order. It carries their names, source lines and preprocessed matrices.

    `max_height` is the most rows that traces will have: one number, or one for each AIR's name. Without `params`,
    they are fitted to it, and to 2^16 rows where it is silent. A key of less than `security_bits` is refused.
    `hash` names the hash configuration. OpenVM's root layer has `bn254`.
    """
    check_hash_name(hash)
    if not 0 <= security_bits < inf:
        raise InvalidParamsError(f"security_bits is a number from 0 up, not {security_bits!r}")
    drafts = _drafts(airs)
    bus_indices = number_buses(interaction for draft in drafts for interaction in draft.interactions)
    lowered, described = zip(*(lower(draft, bus_indices) for draft in drafts), strict=True)
    log_heights = _log_heights(drafts, max_height)
    if params is None:
        params = fit_params(lowered, log_heights, security_bits)
    elif isinstance(params, str):
        params = preset(params)
    _check_params_suit(params, drafts)

    matrices = {index: _preprocessed_matrix(draft) for index, draft in enumerate(drafts) if draft.fixed_height}
    committed = tuple(
        replace(air, preprocessed=_commit(params, matrices[index], drafts[index], hash)) if index in matrices else air
        for index, air in enumerate(lowered)
    )
    metadata = KeyMetadata(described, {index: name for name, index in bus_indices.items()})
    limits = height_constraints(committed, params.max_interaction_count)
    key = Key(params, committed, limits, (), metadata, matrices, hash=hash)
    _check_heights_fit(key, log_heights, metadata.air_names)
    _check_security(key, security_bits)
    try:
        return seal(key)
    except InvalidKeyError as error:
        raise mistake(f"the key would be unusable: {error}") from None


def _drafts(airs: AirBuilder | Iterable[AirBuilder]) -> list[Draft]:
    by_name: dict[str, Draft] = {}
    for air in airs if isinstance(airs, Iterable) else [airs]:
        if not isinstance(air, AirBuilder):
            raise mistake(f"keygen takes AirBuilders, not a value of type {type(air).__name__}")
        if air.name in by_name:
            raise mistake(f"two AIRs are called {air.name}: from {by_name[air.name].origin} and {air.draft.origin}")
        by_name[air.name] = air.draft
    if not by_name:
        raise mistake("keygen needs at least one AIR")
    return list(by_name.values())


def _log_heights(drafts: Sequence[Draft], max_height: int | Mapping[str, int] | None) -> dict[int, int]:
    """Of the AIRs whose height is stated, or fixed by a preprocessed part."""
    names = [draft.name for draft in drafts]
    stated = max_height if isinstance(max_height, Mapping) else dict.fromkeys(names, max_height)
    for name, height in stated.items():
        if name not in names:
            raise InvalidParamsError(f"max_height names {name!r}, but the AIRs are {', '.join(names)}")
        if height is not None and not (isinstance(height, int | np.integer) and height >= 1):
            raise InvalidParamsError(f"max_height is a number of rows, at least 1, not {height!r}")
    heights = (draft.fixed_height or stated.get(draft.name) for draft in drafts)
    return {index: log2_ceil(int(height)) for index, height in enumerate(heights) if height}


def _check_params_suit(params: Params, drafts: Sequence[Draft]) -> None:
    if not isinstance(params, Params):
        raise InvalidParamsError(f"params is a Params or the name of a preset, not {params!r}")
    try:
        check_params(params)
    except InvalidKeyError as error:
        raise InvalidParamsError(f"the parameters are unusable: {error}") from None
    for draft in drafts:
        for node, origin in stated_roots(draft):
            draft.check_degree(
                node, origin, params.max_constraint_degree, "raise the parameters' max_constraint_degree"
            )
        for interaction in draft.interactions:
            # The bus index takes one place.
            if log2_ceil(len(interaction.message) + 1) > params.log_max_message_length:
                raise mistake(
                    f"the message has {len(interaction.message)} fields, and the parameters allow "
                    f"{(1 << params.log_max_message_length) - 1}",
                    interaction.origin,
                )


def _preprocessed_matrix(draft: Draft) -> Words:
    matrix = np.asfortranarray(np.hstack(draft.preprocessed_blocks))
    matrix.flags.writeable = False
    return matrix


def _commit(params: Params, matrix: Words, draft: Draft, hash: HashName) -> Preprocessed:
    # Imported late, so that a key without preprocessed parts never loads the prover.
    from swirlforge.prover.loading import commit_matrix

    height, width = matrix.shape
    log_height, m = log2_ceil(height), params.log_stacked_height
    if log_height > m:
        raise InvalidParamsError(f"{draft.name} has 2^{log_height} preprocessed rows, and the parameters allow 2^{m}")
    cells = width << max(log_height, params.l_skip)
    return Preprocessed(width, commit_matrix(params, matrix, hash=hash), log_height - params.l_skip, -(-cells >> m))


def _check_heights_fit(key: Key, log_heights: Mapping[int, int], names: Sequence[str]) -> None:
    """With one row for each AIR of unknown height."""
    try:
        build_shape(key, {index: log_heights.get(index, 0) for index in range(len(key.airs))}, names)
    except InvalidJobError as error:
        raise InvalidParamsError(f"traces of the stated heights would not fit: {error}") from None


def _check_security(key: Key, security_bits: float) -> None:
    bits = key_soundness(key)
    if not bits.total >= security_bits:
        raise InvalidParamsError(
            f"the key would have {bits_text(bits.total)} of security, limited by {bits.weakest}, and not "
            f"{security_bits}. To accept that, pass security_bits={floor(bits.total)}"
        )
