"""Section 10: reduce the columns' openings to openings of the stacked matrices at one point."""

import numpy as np
from numpy.typing import NDArray

from swirlforge.protocol.proof import Proof
from swirlforge.protocol.shape import Shape
from swirlforge.verifier.arrays import (
    Exts,
    eq,
    eq_at_index,
    eq_subgroup,
    evaluate,
    join,
    lagrange,
    root_power,
    successor,
)
from swirlforge.verifier.batch import opening_pairs, split_heights
from swirlforge.verifier.check import check
from swirlforge.verifier.sumcheck import skip_round, sumcheck_rounds
from swirlforge.verifier.transcript import Transcript


def verify_stacking(transcript: Transcript, proof: Proof, r: Exts) -> Exts:
    """Returns the point u = (u_0, u_1, ...) at which the stacked openings are claimed."""
    shape = proof.shape
    lam = transcript.sample()
    claim = evaluate(Exts(opening_pairs(proof)), lam)

    u_0, claim = skip_round(transcript, claim, proof.stacking_skip_round, shape.key.params.skip_size, "stacking")
    later, claim = sumcheck_rounds(transcript, claim, proof.stacking_rounds)
    u = join(u_0, later)

    stacked_openings = np.concatenate(proof.stacked_openings)
    transcript.observe(stacked_openings)
    summand = _summand(shape, Exts(stacked_openings), lam, r, u)
    check(claim == summand, "stacking: the sumcheck does not end at the stacked openings")
    return u


def _summand(shape: Shape, stacked_openings: Exts, lam: Exts, r: Exts, u: Exts) -> Exts:
    """Σ_j S_j(u)·K_j(u), as a sum over the columns g: what each adds to its K_j(u), times that S_j(u)."""
    l, (a, n) = shape.key.params.l_skip, split_heights(shape)

    # These have an entry for each trace.
    r_prime, U, V = r[0] ** (1 << l - a), u.cut(1, 1 + n), r.cut(1, 1 + n)
    r_next, eq_uv = root_power(a, 1) * r_prime, eq(U, V)
    plain = eq_subgroup(a, u[0], r_prime) * eq_uv
    wrapped = lagrange(a, 0, u[0]) * lagrange(a, 0, r_next) * (successor(U, V) - eq_uv)
    rotated = eq_subgroup(a, u[0], r_next) * eq_uv + wrapped
    rotated.words[[not trace.air.need_rot for trace in shape.traces]] = 0
    weight = lagrange(l - a, 0, u[0] ** (1 << a)) * (plain + lam * rotated)

    # And these for each column.
    t, j, o = _slots(shape)
    terms = eq_at_index(u.cut(1 + n[t], len(u)), o >> l + n[t]) * weight[t] * stacked_openings[j]
    return evaluate(terms, lam * lam)


def _slots(shape: Shape) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
    """For each column: its trace t, and the stacked column j and the row o at which its slot starts."""
    m = shape.key.params.log_stacked_height
    matrices = [
        (x.trace, x.first_column, (c.first_stacked_column << m) + x.first_cell, shape.traces[x.trace].log_lifted_height)
        for c in shape.commitments
        for x in c.matrices
    ]
    t, first_column, first_cell, lifted = np.repeat(matrices, [x.width for x in shape.matrices], axis=0).T
    j, o = np.divmod(first_cell + (np.arange(len(t)) - first_column << lifted), 1 << m)
    return t, j, o
