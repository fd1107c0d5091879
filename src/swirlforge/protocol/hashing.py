"""What the protocol needs of a hash configuration (docs/protocol.md, section 2). All values are canonical."""

from collections.abc import Iterable
from typing import Literal, Protocol, get_args

from numpy.typing import ArrayLike

from swirlforge.errors import InvalidParamsError
from swirlforge.protocol.field import Words

HashName = Literal["babybear", "bn254"]
HASH_NAMES: tuple[HashName, ...] = get_args(HashName)

DIGEST_WORDS = 8
DIGEST_BYTES = 4 * DIGEST_WORDS
BN254_MODULUS = 0x30644E72E131A029B85045B68181585D2833E84879B9709143E1F593F0000001

Digest = tuple[int, ...]
"""8 elements of F, or the 8 words of one element of BN254's scalar field, lowest first."""


def digest_number(digest: Iterable[int]) -> int:
    """The element that a BN254 digest is."""
    return sum(word << 32 * i for i, word in enumerate(digest))


def number_digest(number: int) -> Digest:
    return tuple(number >> 32 * i & 2**32 - 1 for i in range(DIGEST_WORDS))


def check_hash_name(name: object) -> None:
    if name not in HASH_NAMES:
        raise InvalidParamsError(f"there is no hash configuration {name!r}: choose {' or '.join(HASH_NAMES)}")


class Sponge(Protocol):
    """A Fiat-Shamir transcript of base-field values."""

    def observe(self, values: ArrayLike, /) -> None:
        """Absorb a one-dimensional run of values."""

    def observe_digest(self, digest: Words, /) -> None:
        """Absorb one digest."""

    def sample(self, count: int, /) -> list[int]:
        """Squeeze `count` values."""

    def rounds(self, messages: Words, count: int, /) -> Words:
        """For each row in turn, absorb it and squeeze `count` values: (n, length) gives (n, count)."""


class Hash(Protocol):
    """A hash configuration. Its calls take whole batches."""

    def hash_rows(self, rows: Words, /) -> Words:
        """Hash each row by itself: (n, width) gives (n, 8)."""

    def climb(self, digests: Words, indices: ArrayLike, siblings: Words, /) -> Words:
        """Compress each digest with its siblings in turn: (n, 8), (n,) and (n, depth, 8) give (n, 8).

        At step j, the running digest goes on the right if bit j of its index is set.
        """

    def transcript(self) -> Sponge:
        """Start an empty transcript."""


def default_hash(name: HashName = "babybear") -> Hash:
    """A configuration, compiled for this CPU."""
    # Imported late, as the kernels build on this module.
    from swirlforge.kernels.host_hash import HostHash

    return HostHash(name)
