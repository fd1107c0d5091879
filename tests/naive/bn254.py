"""The BN254 configuration in Python's integers, straight from docs/protocol.md, section 2."""

import json
from importlib.resources import files

import numpy as np

from naive.hashing import RoundByRound, StepByStep
from naive.poseidon2 import P

INSTANCES = json.loads((files("swirlforge") / "kernels" / "poseidon2_bn254.json").read_text())
Q = int(INSTANCES["3"]["modulus"], 16)


def permute(state):
    instance = INSTANCES[str(len(state))]

    def mix(x, diagonal=(1, 1, 1)):
        return [(value * factor + sum(x)) % Q for value, factor in zip(x, diagonal, strict=False)]

    def full_rounds(x, rounds):
        for constants in rounds:
            x = mix([pow(value + int(c, 16), 5, Q) for value, c in zip(x, constants, strict=True)])
        return x

    x = full_rounds(mix(state), instance["initial_full_rounds"])
    for constant in instance["partial_rounds"]:
        x = mix([pow(x[0] + int(constant, 16), 5, Q), *x[1:]], instance["internal_diagonal"])
    return full_rounds(x, instance["final_full_rounds"])


def pack(values):
    return sum(int(value) << 31 * i for i, value in enumerate(values))


def to_words(numbers):
    return np.frombuffer(b"".join(number.to_bytes(32, "little") for number in numbers), "<u4").reshape(-1, 8)


def to_numbers(words):
    return [int.from_bytes(row.tobytes(), "little") for row in np.asarray(words, "<u4").reshape(-1, 8)]


class NaiveBn254Sponge(RoundByRound):
    def __init__(self):
        self.state, self.absorbed, self.unsqueezed = [0, 0, 0], 0, 0
        self.inputs, self.outputs = [], []

    def _permute(self):
        self.state, self.absorbed, self.unsqueezed = permute(self.state), 0, 2

    def _absorb(self, element):
        self.state[self.absorbed] = element
        self.absorbed += 1
        if self.absorbed == 2:
            self._permute()

    def _flush(self):
        if self.inputs:
            self._absorb(pack(self.inputs))
        self.inputs = []

    def observe(self, values):
        for value in values:
            self.inputs, self.outputs = [*self.inputs, value], []
            if len(self.inputs) == 8:
                self._flush()

    def observe_digest(self, digest):
        self.outputs = []
        self._flush()
        self._absorb(*to_numbers(digest))

    def sample(self, count):
        values = []
        for _ in range(count):
            if not self.outputs:
                self._flush()
                if self.absorbed != 0 or self.unsqueezed == 0:
                    self._permute()
                self.unsqueezed -= 1
                self.outputs = [self.state[self.unsqueezed] // P**i % P for i in range(5)]
            values.append(self.outputs.pop(0))
        return values


class NaiveBn254Hash(StepByStep):
    """The twin of `HostHash("bn254")`."""

    def hash_rows(self, rows):
        def digest(row):
            state = [0, 0, 0]
            for start in range(0, len(row), 16):
                first, rest = row[start : start + 8], row[start + 8 : start + 16]
                state = permute([pack(first), pack(rest) if len(rest) else state[1], state[2]])
            return state[0]

        return to_words(map(digest, rows))

    def compress(self, left, right):
        return to_words(permute(pair)[0] for pair in zip(to_numbers(left), to_numbers(right), strict=True))

    def transcript(self):
        return NaiveBn254Sponge()
