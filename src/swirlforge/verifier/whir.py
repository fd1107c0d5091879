"""Section 11: check the stacked openings against the commitments."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from swirlforge.protocol.hashing import Hash
from swirlforge.protocol.proof import Proof
from swirlforge.verifier.arrays import (
    Exts,
    combine_rows,
    eq_at_squarings,
    evaluate,
    evaluate_table,
    fold,
    join,
    last_claim,
    product,
    root_power,
    total,
)
from swirlforge.verifier.check import check
from swirlforge.verifier.merkle import check_openings
from swirlforge.verifier.transcript import Transcript


class Points(NamedTuple):
    """Where one round's folded f has claimed values, and the weights by which those join the sum."""

    z: Exts
    weights: Exts


def verify_whir(transcript: Transcript, hasher: Hash, proof: Proof, u: Exts) -> None:
    params = proof.shape.key.params
    k, rounds = params.k, params.whir_rounds
    v = join(u[0] ** (1 << np.arange(params.l_skip)), u[1:])
    transcript.check_pow(params.mu_pow_bits, proof.mu_witness.item(), "WHIR batching")
    mu_powers = transcript.sample() ** np.arange(proof.shape.stacked_columns)
    claim = total(mu_powers * Exts(np.concatenate(proof.stacked_openings)))

    alphas, points_by_round = join(), []
    for i in range(rounds):
        L = params.log_codeword_height - i
        for step in range(k * i, k * (i + 1)):
            transcript.observe(proof.whir_rounds[step])
            transcript.check_pow(params.folding_pow_bits, proof.folding_witnesses.item(step), "WHIR folding")
            alphas = join(alphas, transcript.sample())
        claim = last_claim(claim, proof.whir_rounds[k * i : k * (i + 1)], alphas[-k:])

        outside_z, outside_y = [], []
        if i < rounds - 1:
            transcript.observe_digest(proof.codeword_commitments[i])
            outside_z, outside_y = [transcript.sample()], [Exts(proof.out_of_domain_values[i])]
            transcript.observe(proof.out_of_domain_values[i])
        else:
            transcript.observe(proof.final_polynomial)

        transcript.check_pow(params.query_pow_bits, proof.query_witnesses.item(i), "WHIR queries")
        indices = transcript.sample_bits(L - k, params.query_counts[i])
        opened = _open_rows(hasher, proof, indices, mu_powers) if i == 0 else _open_values(hasher, proof, indices, i)
        z = join(*outside_z, root_power(L - k, indices))
        y = join(*outside_y, fold_queries(opened, indices, L, alphas[-k:]))

        # The out-of-domain pair, if there is one, has the weight γ, and the queries have γ², γ³, ...
        weights = transcript.sample() ** np.arange(2 - len(outside_z), 2 + len(indices))
        claim += total(weights * y)
        points_by_round.append(Points(z, weights))

    f, bound = Exts(proof.final_polynomial), v[: k * rounds]
    expected = product((1 - bound * 2) * (1 - alphas) + bound * alphas) * evaluate_table(f, v[k * rounds :])
    for i, (z, weights) in enumerate(points_by_round):
        later = alphas[k * (i + 1) :]
        expected += total(weights * eq_at_squarings(later, z) * evaluate(f, z ** (1 << len(later))))
    check(claim == expected, "WHIR: the final polynomial does not give the last claim")


def _roots(proof: Proof) -> Iterator[ArrayLike]:
    """The commitments, in the order of section 4."""
    yield proof.common_commitment
    for t, trace in enumerate(proof.shape.traces):
        if trace.air.preprocessed:
            yield trace.air.preprocessed.commitment
        yield from proof.cached_commitments[t]


def _open_rows(hasher: Hash, proof: Proof, indices: NDArray[np.int64], mu_powers: Exts) -> Exts:
    """Round 0: open every commitment, and combine each row across them."""
    for kappa, root in enumerate(_roots(proof)):
        rows, siblings = proof.opened_rows[kappa], proof.row_siblings[kappa]
        check_openings(hasher, root, indices, rows, siblings, f"commitment {kappa}")
    return combine_rows(np.concatenate(proof.opened_rows, axis=-1), mu_powers)


def _open_values(hasher: Hash, proof: Proof, indices: NDArray[np.int64], i: int) -> Exts:
    """A later round: open the codeword that the round before committed to."""
    root, values, siblings = proof.codeword_commitments[i - 1], proof.opened_values[i - 1], proof.value_siblings[i - 1]
    check_openings(hasher, root, indices, values, siblings, f"the codeword of round {i - 1}")
    return Exts(values)


def fold_queries(values: Exts, indices: NDArray[np.int64], L: int, alphas: Exts) -> Exts:
    """y_x for each query x. Its value number e is that of f at ω_L^x·ω_k^e."""
    k = len(alphas)
    # 1/P for the first half of each query's points. The others are their negatives.
    inverses = root_power(L, -(indices[:, None] + (np.arange(1 << k - 1) << L - k)))
    for step in range(k):
        half = 1 << k - 1 - step
        inverses = inverses[:, :half]
        values = fold(values[:, :half], values[:, half:], inverses, alphas[step])
        inverses *= inverses
    return values[:, 0]
