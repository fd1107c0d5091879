"""The two kinds of sumcheck round (section 1). Each returns its challenges and the new claim."""

from swirlforge.protocol.field import ExtArray
from swirlforge.verifier.arrays import Exts, evaluate, last_claim, total
from swirlforge.verifier.check import check
from swirlforge.verifier.transcript import Transcript


def sumcheck_rounds(transcript: Transcript, claim: Exts, messages: ExtArray) -> tuple[Exts, Exts]:
    challenges = transcript.rounds(messages)
    return challenges, last_claim(claim, messages, challenges)


def skip_round(transcript: Transcript, claim: Exts, message: ExtArray, skip_size: int, phase: str) -> tuple[Exts, Exts]:
    transcript.observe(message)
    r, s = transcript.sample(), Exts(message)
    check(claim == total(s[::skip_size]) * skip_size, f"{phase}: the skip round does not sum to the claim")
    return r, evaluate(s, r)
