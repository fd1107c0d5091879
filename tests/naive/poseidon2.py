"""Poseidon2 over BabyBear, its hash and its sponge, straight from docs/protocol.md, section 2."""

import json
from importlib.resources import files

import numpy as np

from naive.hashing import RoundByRound, StepByStep

CONSTANTS = json.loads((files("swirlforge") / "kernels" / "poseidon2_babybear.json").read_text())
P = CONSTANTS["modulus"]
RATE = 8

# Each group of four lanes goes through the small matrix, and then every group gains the sum of all four.
SMALL_MATRIX = [[2, 3, 1, 1], [1, 2, 3, 1], [1, 1, 2, 3], [3, 1, 1, 2]]
EXTERNAL = np.kron(np.eye(4, dtype=np.int64) + 1, SMALL_MATRIX).T
DIAGONAL = np.array(CONSTANTS["internal_diagonal"])
INITIAL_ROUNDS = np.array(CONSTANTS["initial_full_rounds"])
FINAL_ROUNDS = np.array(CONSTANTS["final_full_rounds"])


def _seventh_power(x):
    cube = x * x % P * x % P
    return cube * cube % P * x % P


def _full_rounds(x, rounds):
    for constants in rounds:
        x = _seventh_power((x + constants) % P) @ EXTERNAL % P
    return x


def permute(states):
    """The permutation of each row of an array of shape (n, 16)."""
    x = _full_rounds(np.asarray(states, np.int64) @ EXTERNAL % P, INITIAL_ROUNDS)
    for constant in CONSTANTS["partial_rounds"]:
        x[:, 0] = _seventh_power((x[:, 0] + constant) % P)
        x = (x * DIAGONAL + x.sum(axis=1, keepdims=True)) % P
    return _full_rounds(x, FINAL_ROUNDS).astype(np.uint32)


class NaiveSponge(RoundByRound):
    def __init__(self):
        self.state = np.zeros(16, np.uint32)
        self.absorbed = 0
        self.unsqueezed = 0

    def _permute(self):
        self.state = permute(self.state[None])[0]
        self.absorbed, self.unsqueezed = 0, RATE

    def observe(self, values):
        for value in values:
            self.state[self.absorbed] = value
            self.absorbed += 1
            if self.absorbed == RATE:
                self._permute()

    def observe_digest(self, digest):
        self.observe(digest)

    def sample(self, count):
        values = []
        for _ in range(count):
            if self.absorbed != 0 or self.unsqueezed == 0:
                self._permute()
            self.unsqueezed -= 1
            values.append(int(self.state[self.unsqueezed]))
        return values


class NaiveHash(StepByStep):
    """The twin of `HostHash`."""

    def hash_rows(self, rows):
        states = np.zeros((len(rows), 16), np.uint32)
        for start in range(0, rows.shape[1], RATE):
            block = rows[:, start : start + RATE]
            states[:, : block.shape[1]] = block
            states = permute(states)
        return states[:, :8]

    def compress(self, left, right):
        return permute(np.hstack([left, right]))[:, :8]

    def transcript(self):
        return NaiveSponge()
