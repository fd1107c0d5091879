"""Section 9: reduce the constraints and the LogUp leaves to openings of the columns at one point."""

import numpy as np
from numpy.typing import NDArray

from swirlforge.protocol.field import ExtArray
from swirlforge.protocol.proof import Proof
from swirlforge.protocol.shape import Shape
from swirlforge.verifier.arrays import (
    HALF,
    ONE,
    Exts,
    eq,
    eq_at_index,
    eq_subgroup,
    evaluate,
    join,
    lagrange,
    product,
    starts_of,
    total,
)
from swirlforge.verifier.check import check
from swirlforge.verifier.gkr import LogupClaim
from swirlforge.verifier.nodes import Roots, root_values
from swirlforge.verifier.sumcheck import skip_round, sumcheck_rounds
from swirlforge.verifier.transcript import Transcript


def verify_batch(transcript: Transcript, proof: Proof, logup: LogupClaim) -> Exts:
    """Returns the point r = (r_0, r_1, ...) at which the openings are claimed."""
    lam = transcript.sample()

    sums = np.stack([proof.numerator_sums, proof.denominator_sums], axis=1)
    transcript.observe(sums)
    numerator, denominator = total(Exts(proof.numerator_sums)), total(Exts(proof.denominator_sums))
    check(numerator == logup.c_p, "batch: the traces' numerator sums do not add up")
    check(denominator == logup.c_q - logup.alpha, "batch: the traces' denominator sums do not add up")

    mu = transcript.sample()
    claim = evaluate(Exts(sums), mu)
    r_0, claim = skip_round(transcript, claim, proof.batch_skip_round, proof.shape.key.params.skip_size, "batch")
    later, claim = sumcheck_rounds(transcript, claim, proof.batch_rounds)
    r = join(r_0, later)

    transcript.observe(opening_pairs(proof))
    check(claim == _summand(proof, logup, lam, mu, r), "batch: the constraints and interactions fail on the openings")
    return r


def opening_pairs(proof: Proof) -> ExtArray:
    """For each column g, its opening and its rotated opening, or zero without need_rot."""
    pairs = np.zeros((proof.shape.columns, 2, 4), np.uint32)
    for matrix in proof.shape.matrices:
        openings = proof.openings[matrix.trace][matrix.part]
        pairs[matrix.first_column : matrix.first_column + matrix.width, : openings.shape[1]] = openings
    return pairs


def split_heights(shape: Shape) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """a = min(h_t, l) and n_t, for each trace."""
    h = np.array([trace.log_height for trace in shape.traces], np.int64)
    a = np.minimum(h, shape.key.params.l_skip)
    return a, h - a


def _summand(proof: Proof, logup: LogupClaim, lam: Exts, mu: Exts, r: Exts) -> Exts:
    """The summand of step 2 at r, with the openings as the variables. Arrays have an entry for each trace."""
    shape, xi = proof.shape, logup.xi
    l, T = shape.key.params.l_skip, len(shape.traces)
    t, z, (a, n) = np.arange(T), np.arange(1 << l), split_heights(shape)

    r_prime, X = r[0] ** (1 << l - a), r.cut(1, 1 + n)
    is_first = lagrange(a, 0, r_prime) * eq_at_index(X, 0)
    is_last = lagrange(a, (1 << a) - 1, r_prime) * product(X)
    roots = root_values(proof, is_first, is_last, 1 - is_last)

    con = evaluate(roots.constraints.runs(roots.constraint_counts), lam)
    num, den = _interaction_sums(shape, roots, logup)
    eq_x = eq(xi.cut(l, l + n), X)
    sharp = total(eq_at_index(xi[:l], z) * lagrange(l, z, r[0])) * eq_x
    # With l = 0 the first factor is 1, and ξ may be empty.
    flat = (eq_subgroup(l, xi[0], r[0]) if l > 0 else ONE) * eq_x
    terms = sharp * mu ** (2 * t) * (num + mu * den) + mu ** (2 * T + t) * flat * con
    return total(terms * product(r.cut(1 + n, len(r))))


def _interaction_sums(shape: Shape, roots: Roots, logup: LogupClaim) -> tuple[Exts, Exts]:
    """Num_t and Den_t for each trace. The arrays before them have an entry for each interaction of each trace."""
    l, (a, n) = shape.key.params.l_skip, split_heights(shape)
    lifted = np.repeat(l + n, roots.interaction_counts)
    e = eq_at_index(logup.xi.cut(lifted, shape.gkr_layers), starts_of(1 << lifted) >> lifted)
    den = evaluate(roots.fields.runs(roots.field_counts), logup.beta)
    counts, dens = (total((e * values).runs(roots.interaction_counts)) for values in (roots.counts, den))
    return counts * HALF ** (l - a), dens
