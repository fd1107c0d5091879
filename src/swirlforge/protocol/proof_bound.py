"""How long a proof for a key can be, so that no more of a file is ever read."""

from dataclasses import replace

from swirlforge.protocol.key import Key
from swirlforge.protocol.limits import COLUMNS
from swirlforge.protocol.proof_layout import proof_size
from swirlforge.protocol.shape import build_shape


def most_proof_bytes(key: Key) -> int:
    """No part of a proof shrinks as traces are added or grow, so this takes them all, each at its tallest."""
    if not key.airs:
        return 0
    params = key.params
    log_heights = {
        index: air.preprocessed.hypercube_dim + params.l_skip if air.preprocessed else params.log_stacked_height
        for index, air in enumerate(key.airs)
    }
    shape = build_shape(replace(key, params=replace(params, w_stack=COLUMNS.most), height_constraints=()), log_heights)
    # A stacked column takes as many bytes in one commitment as in another.
    widths = [min(shape.stacked_columns, params.w_stack), *[0] * (len(shape.commitments) - 1)]
    commitments = (replace(each, stacked_width=width) for each, width in zip(shape.commitments, widths, strict=True))
    return proof_size(replace(shape, commitments=tuple(commitments)))
