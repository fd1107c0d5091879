"""The batched calls of a hash configuration, as plain loops over its single ones."""

import numpy as np


class RoundByRound:
    def rounds(self, messages, count):
        samples = []
        for message in messages:
            self.observe(message)
            samples.append(self.sample(count))
        return np.array(samples, np.uint32).reshape(-1, count)


class StepByStep:
    def climb(self, digests, indices, siblings):
        for j in range(siblings.shape[1]):
            on_right, sibling = np.array(indices)[:, None] >> j & 1, siblings[:, j]
            digests = self.compress(np.where(on_right, sibling, digests), np.where(on_right, digests, sibling))
        return digests
