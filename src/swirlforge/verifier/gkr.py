"""Section 8: reduce "the buses balance" to claims on the leaves of the LogUp tree."""

from typing import NamedTuple

import numpy as np

from swirlforge.protocol.proof import Proof
from swirlforge.verifier.arrays import ZERO, Exts, eq, join, last_claim
from swirlforge.verifier.check import check
from swirlforge.verifier.transcript import Transcript


class LogupClaim(NamedTuple):
    """With these α and β, the leaves' numerators are c_p at ξ, and their denominators c_q."""

    alpha: Exts
    beta: Exts
    xi: Exts
    c_p: Exts
    c_q: Exts


def verify_gkr(transcript: Transcript, proof: Proof) -> LogupClaim:
    shape, params = proof.shape, proof.shape.key.params
    transcript.check_pow(params.logup_pow_bits, proof.logup_witness.item(), "LogUp")
    alpha = transcript.sample()
    beta = transcript.sample()

    if shape.gkr_layers == 0:
        check(Exts(proof.q_root) == 1, "LogUp: there are no interactions, but the root's denominator is not 1")
        xi, c_p, c_q = join(), ZERO, alpha
    else:
        transcript.observe(proof.q_root)
        xi, c_p, c_q = _verify_layers(transcript, proof)

    fresh = [transcript.sample() for _ in range(len(xi), params.l_skip + shape.n_max)]
    return LogupClaim(alpha, beta, join(xi, *fresh), c_p, c_q)


def _verify_layers(transcript: Transcript, proof: Proof) -> tuple[Exts, Exts, Exts]:
    """Gives the last ξ, c_p and c_q. The transcript runs through all layers first, and then all are checked at once."""
    lams, rhos, mus, xis = [], [], [], []
    for j, message in enumerate(proof.gkr_claims.take([0, 2, 1, 3], axis=1)):
        if j > 0:
            lams.append(transcript.sample())
            first = j * (j - 1) // 2
            rhos.append(transcript.rounds(proof.gkr_rounds[first : first + j]))
        transcript.observe(message)
        mus.append(transcript.sample())
        xis.append(join(mus[-1], *rhos[-1:]))

    # These have an entry for each layer j. That of c_p, c_q and ξ is what layer j leaves to the next.
    p0, p1, q0, q1 = (Exts(proof.gkr_claims[:, i]) for i in range(4))
    numerator, denominator, mu = p0 * q1 + p1 * q0, q0 * q1, join(*mus)
    c_p, c_q = p0 + mu * (p1 - p0), q0 + mu * (q1 - q0)
    check(numerator[0] == 0, "LogUp: the buses do not balance")
    check(denominator[0] == Exts(proof.q_root), "LogUp: the first layer does not give the root's denominator")

    # These have an entry for each layer j > 0, whose points have j variables.
    layers = np.arange(1, len(mus))
    lam, xi, rho = join(*lams), join(*xis[:-1]).runs(layers), join(*rhos).runs(layers)
    claim = last_claim(c_p[:-1] + lam * c_q[:-1], proof.gkr_rounds, rho)
    summand = eq(xi, rho) * (numerator[1:] + lam * denominator[1:])
    for j in range(1, len(mus)):
        check(claim[j - 1] == summand[j - 1], f"LogUp: the sumcheck of layer {j} does not end at its claims")
    return xis[-1], c_p[-1], c_q[-1]
