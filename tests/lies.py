"""Proofs that break exactly one rule each, with the message of the check that must catch them."""

from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import count

import numpy as np
from handmade import with_value
from mutations import spans_of, start_of, with_bytes, word
from naive.bn254 import Q
from naive.prover import prove
from sample_airs import fibonacci_air, fibonacci_trace, messenger_air, messenger_trace
from vectors_index import golden, job_of

from swirlforge import P, decode_key, encode_key, keygen
from swirlforge.protocol.hashing import default_hash
from swirlforge.protocol.key import HeightConstraint
from swirlforge.protocol.key_codec import encode_key_body, pre_hash

PARAMS = replace(job_of("fib").key.params, n_stack=4, k=1, query_counts=(6, 5, 4))
"""With l = 2 and m = 6, and some bits in every proof of work."""

FIBONACCI, SENDER, RECEIVER, ABSENT = range(4)
ENABLED = [1, 1, 0, 1, 1, 0, 1, 1]


def stepping(enabled):
    return replace(fibonacci_trace(len(enabled), enabled), preprocessed=np.array(enabled)[:, None])


TRUE = {
    FIBONACCI: stepping(ENABLED),
    SENDER: messenger_trace([[2, 7], [1, 9]], cached=True),
    RECEIVER: messenger_trace([[1, 7], [1, 9], [0, 4], [1, 7], *[[0, 0]] * 4]),
}
FALSE_ROW = with_value(TRUE, FIBONACCI, "common", (3, 0), 100)
FALSE_PUBLIC_VALUE = with_value(TRUE, FIBONACCI, "public_values", 2, 100)
FALSE_COUNT = with_value(TRUE, RECEIVER, "common", (0, 0), 2)
FALSE_MESSAGE = with_value(TRUE, RECEIVER, "common", (0, 1), 8)
FALSE_CACHED = with_value(TRUE, SENDER, 0, (0, 0), 8)


@cache
def key_of(hash="babybear"):
    airs = [
        fibonacci_air(enabled=ENABLED),
        messenger_air("Sender", 1, cached=True),
        messenger_air("Receiver", -1),
        fibonacci_air("Absent"),
    ]
    return keygen(airs, params=PARAMS, security_bits=0, hash=hash)


def changed_key(**changes):
    key = replace(key_of(), **changes)
    return decode_key(encode_key(replace(key, pre_hash=pre_hash(encode_key_body(key), default_hash()))))


@cache
def honest(hash="babybear"):
    return key_of(hash), prove(key_of(hash), TRUE)


@dataclass(frozen=True)
class Lie:
    make: object
    """Gives the key and the proof."""
    failures: tuple
    """There are two where the decoder reads a number twice: ahead of the layout, and in it."""
    inseparable: str = ""
    """Why no proof is accepted without the check, if that is so."""


LIES = {}


def lie(name, failure, make, *, again=None, inseparable=""):
    assert name not in LIES
    LIES[name] = Lie(cache(make), (failure, again) if again else (failure,), inseparable)


def told(lies=(), traces=TRUE, key=key_of):
    return lambda: (key(), prove(key(), traces, lies))


def edited(edit, hash="babybear"):
    return lambda: (key_of(hash), edit(*honest(hash)))


def plus_one(value, *_):
    changed = value.copy()
    changed.flat[0] += 1
    return changed % P


def using(traces, *phases):
    return {f"traces: {phase}": lambda _: traces for phase in phases}


# Section 4

lie(
    "no traces",
    "there are no traces",
    edited(lambda _, data: data[:40] + b"\0" + word(4) + word(0) * 4 + data[-2000:]),
    inseparable="without a trace there is no n_max and no common commitment, so the rest of a proof is not defined",
)
lie(
    "a trace taller than a stacked column",
    "AIR 2 has 2^7 rows, and the key allows 2^6",
    edited(lambda _, data: with_bytes(data, 89, word(7))),
    inseparable="its columns have no slot, and u has too few variables for their weights",
)
lie(
    "a required AIR is missing",
    "AIR 3 is required, but has no trace",
    told(key=lambda: changed_key(airs=(*key_of().airs[:ABSENT], replace(key_of().airs[ABSENT], is_required=True)))),
)
# Stacking pads with zeros, so a column with zeros after it has the same commitment.
lie(
    "a preprocessed part of another height",
    "AIR 0 has 2^4 rows, but its preprocessed part has 2^3",
    told(traces={**TRUE, FIBONACCI: stepping(ENABLED + [0] * 8)}),
)
lie(
    "more stacked columns than w_stack",
    "the traces fill 3 stacked columns, and the key allows 2",
    told(key=lambda: changed_key(params=replace(PARAMS, w_stack=2))),
)
# The sender has 2 rows, but counts as lifted to 4.
lie(
    "heights that reach a height constraint",
    "too tall for the key's height constraint 0: 12 is not below 12",
    told(key=lambda: changed_key(height_constraints=(HeightConstraint((0, 1, 1, 1), 12),))),
)

# Section 6


def other_number(meaning, change=1):
    def edit(key, data):
        start, item = next((start, item) for start, item in spans_of(key, data) if meaning in item)
        return with_bytes(data, start, (item.value + change).to_bytes(item.size, "little"))

    return edited(edit)


def witness_of_p():
    """A proof of work of no bits, whose witness nothing else reads."""
    key, data = job_of("no-grinding").key, golden("no-grinding")
    return key, with_bytes(data, start_of("mu_witness", key, data), word(P))


def sibling_plus_q(key, data):
    start = start_of("row_siblings", key, data)
    return with_bytes(data, start, (int.from_bytes(data[start : start + 32], "big") + Q).to_bytes(32, "big"))


lie("another codec", "has codec version 4", other_number("the codec version"), again="the codec version is not")
lie("another number of AIRs", "for a key with 5 AIRs", other_number("the number of AIRs"), again="number of AIRs is")
lie(
    "another number of cached parts",
    "the number of cached parts of AIR 0",
    other_number("a number of cached parts"),
    again="a number of cached parts is not",
)
lie("a spare bit", "the set of present AIRs is not", other_number("the set of present AIRs", 0x80))
LENGTHS = [
    *("the number of lists of public values", "a number of public values", "the number of GKR layers"),
    *("the number of traces", "the length of the batch skip round", "the number of batch rounds"),
    *("the degree of the batch rounds", "a number of opened parts", "a number of openings"),
    *("the length of the stacking skip round", "the number of stacking rounds"),
    *("the number of lists of stacked openings", "a number of stacked openings"),
    *("the number of WHIR sumcheck rounds", "the number of codeword commitments", "the number of opened commitments"),
    *("the number of first-round queries", "the length of a first-round path", "the width of an opened row"),
    *("a number of queries", "the length of a second-round path", "the length of the final polynomial"),
]
for meaning in LENGTHS:
    lie(f"{meaning}, plus 1", f"encoding: {meaning} is not", other_number(meaning))
lie("p in place of 0", "mu_witness holds a value that is not below p", witness_of_p)
lie("a digest plus q", "row_siblings[0] holds a digest that is not below q", edited(sibling_plus_q, "bn254"))
lie("a byte after the end", "1 more byte(s) follow", edited(lambda _, data: data + b"\0"))
lie(
    "a missing byte",
    "the proof ends too early",
    edited(lambda _, data: data[:-1]),
    inseparable="the value that the byte belongs to cannot be read",
)

# Section 2


def failing_witness(_, passes):
    return next(witness for witness in count() if not passes(witness))


for step, numbers in [("LogUp", [""]), ("WHIR batching", [""]), ("WHIR folding", "012"), ("WHIR queries", "012")]:
    for place in (f"pow: {step} {number}".strip() for number in numbers):
        lie(f"a bad {place}", f"{step}: the proof of work is wrong", told({place: failing_witness}))

# Section 8

GKR_LAYERS = 4
lie(
    "a q_root other than 1, with no interactions",
    "there are no interactions, but the root's denominator is not 1",
    told({"gkr: q_root": plus_one}, {FIBONACCI: TRUE[FIBONACCI]}),
)
lie("a count that unbalances the bus", "the buses do not balance", told(traces=FALSE_COUNT))
lie("a message that nobody sent", "the buses do not balance", told(traces=FALSE_MESSAGE))
lie("a wrong q_root", "the first layer does not give the root's denominator", told({"gkr: q_root": plus_one}))
for j in range(1, GKR_LAYERS):
    for i in {0, j - 1}:
        place = f"gkr layer {j}: round {i}"
        lie(f"a wrong {place}", f"the sumcheck of layer {j} does not end", told({place: plus_one}))

# Section 9. A cheat can put off being caught by one check, only to be caught by the next.


def summing_to_the_claim(coefficients, claim):
    size, patched = 1 << PARAMS.l_skip, coefficients.copy()
    patched[0] += claim * pow(size, -1, P) - coefficients[::size].sum(axis=0)
    return patched % P


lie("a tree on other counts", "numerator sums do not add up", told(using(TRUE, "gkr"), FALSE_COUNT))
lie("a tree on other messages", "denominator sums do not add up", told(using(TRUE, "gkr"), FALSE_MESSAGE))
AT_THE_OPENINGS = "batch: the constraints and interactions fail on the openings"
for name, traces in [("a false constraint", FALSE_ROW), ("a false public value", FALSE_PUBLIC_VALUE)]:
    lie(name, "batch: the skip round does not sum", told(traces=traces))
    lie(f"{name}, hidden in the skip round", AT_THE_OPENINGS, told({"batch: skip round": summing_to_the_claim}, traces))
lie("a wrong batch round", AT_THE_OPENINGS, told({"batch: round 0": plus_one}))

# Section 10

AT_THE_STACK = "stacking: the sumcheck does not end at the stacked openings"
for name, traces in [("common", FALSE_ROW), ("cached", FALSE_CACHED)]:
    lies = using(TRUE, "gkr", "batch")
    lie(f"openings of another {name} part", "stacking: the skip round does not sum", told(lies, traces))
    lies = {**lies, "stacking: skip round": summing_to_the_claim}
    lie(f"openings of another {name} part, hidden in the skip round", AT_THE_STACK, told(lies, traces))
lie("a wrong stacking round", AT_THE_STACK, told({"stacking: round 3": plus_one}))

# Section 11. Its one equation has a term for each of these lies.

AT_THE_END = "WHIR: the final polynomial does not give the last claim"
for name, traces in [("common", FALSE_ROW), ("cached", FALSE_CACHED)]:
    lie(f"stacked openings of another {name} part", AT_THE_END, told(using(traces, "roots", "whir", "openings")))
    lie(f"WHIR on another {name} part", AT_THE_END, told(using(traces, "roots", "openings")))
for i in range(PARAMS.whir_rounds):
    places = ["round", "fold", *(["codeword", "out-of-domain value"] if i < PARAMS.whir_rounds - 1 else [])]
    for place in (f"whir: {kind} {i}" for kind in places):
        lie(f"a wrong {place}", AT_THE_END, told({place: plus_one}))

# Section 5


def last_sibling_changed(opening):
    rows, siblings = opening
    siblings[-1, -1, -1] ^= 1
    return rows, siblings


MISMATCH = "WHIR: an opening does not match"
lie("rows of another common part", f"{MISMATCH} commitment 0", told(using(FALSE_ROW, "roots")))
lie("rows of another cached part", f"{MISMATCH} commitment 2", told(using(FALSE_CACHED, "roots")))
lie(
    "rows of another preprocessed part",
    f"{MISMATCH} commitment 1",
    told(traces={**TRUE, FIBONACCI: stepping([1] * len(ENABLED))}),
)
lie(
    "rows of another common part, under BN254",
    f"{MISMATCH} commitment 0",
    told(using(FALSE_ROW, "roots"), key=partial(key_of, "bn254")),
)
lie("a wrong sibling in the last query", f"{MISMATCH} commitment 0", told({"whir: opening 0": last_sibling_changed}))
for i in range(PARAMS.whir_rounds - 1):
    lie(f"a zero root in round {i}", f"{MISMATCH} the codeword of round {i}", told({f"whir: root {i}": np.zeros_like}))
