"""The sizes past which input is refused (docs/formats.md, "Limits")."""

from typing import NamedTuple

from swirlforge.errors import InvalidKeyError, SwirlforgeError


class Limit(NamedTuple):
    most: int
    unit: str

    def check(self, amount: int, owner: str = "it", error: type[SwirlforgeError] = InvalidKeyError) -> None:
        if amount > self.most:
            raise error(self.complaint(owner))

    def complaint(self, owner: str) -> str:
        return f"{owner} has more than the limit of {self.most:,} {self.unit}"


# Over all AIRs of a key. A count is checked before the items are read, so these bound the work of reading any file.
KEY_BYTES = Limit(1 << 24, "bytes")
AIRS = Limit(1 << 10, "AIRs")
NODES = Limit(3 << 19, "nodes")
COLUMNS = Limit(1 << 18, "columns")
UNUSED_VARIABLES = Limit(2 * COLUMNS.most, "unused variables")
PUBLIC_VALUES = Limit(1 << 16, "public values")
CACHED_PARTS = Limit(1 << 7, "cached parts in one AIR")
"""A rule has 8 bits for a part, and the prover adds one for the selectors."""
CONSTRAINTS = Limit(1 << 19, "constraints")
INTERACTIONS = Limit(1 << 17, "interactions")
MESSAGE_FIELDS = Limit(1 << 19, "message fields")
HEIGHT_CONSTRAINTS = Limit(1 << 9, "height constraints")

# Parameters. Kernels unroll over the degree, and hold tables of the skip domain's cosets in 64 kB of constant memory.
DEGREE = Limit(16, "for max_constraint_degree")
L_SKIP = Limit(10, "for l_skip")
SKIP_POINTS = Limit(1 << 13, "for max_constraint_degree times 2^l_skip")
WHIR_K = Limit(8, "for WHIR's k")
"""With COLUMNS, this keeps the 2^k rows of a query within reach of a 32-bit index."""
WHIR_ROUNDS = Limit(27, "rounds of WHIR")
QUERIES = Limit(1 << 11, "queries in a round of WHIR")
POW_BITS = Limit(30, "bits in a proof of work")
LOG_MESSAGE_LENGTH = Limit(32, "for log_max_message_length")

# Tapes. On a CPU the slots lie on the thread's stack, of which either kind takes at most 1 MiB.
SLOTS = Limit(1 << 14, "slots")
PROVER_SLOTS = Limit(1 << 12, "values that are needed at once")
REPEATED_NODES = Limit(1 << 20, "nodes that its constraints or interactions would compute again for one another")

# A job's other files.
NAMES_BYTES = Limit(1 << 20, "bytes")
METADATA_BYTES = Limit(1 << 26, "bytes")

# A guest's files.
PROGRAM_BYTES = Limit(1 << 30, "bytes")
CONFIG_BYTES = Limit(1 << 20, "bytes")
INPUT_BYTES = Limit(1 << 30, "bytes")
APP_PROOF_BYTES = Limit(1 << 30, "bytes")
STARK_PROOF_BYTES = Limit(1 << 24, "bytes")
