"""Buses, and their numbers in a key."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from itertools import count
from typing import NamedTuple

from swirlforge.builder.origins import mistake
from swirlforge.protocol.metadata import Origin

_BUSES = 1 << 16


@dataclass(frozen=True)
class Bus:
    """A channel between AIRs, on which each message's counts must add up to 0. Buses of one name are the same bus.

    Without an `index`, keygen gives it the lowest free one. Messages of different lengths never cancel, so a bus
    carries only one length unless it has `mixed_lengths`.
    """

    name: str
    _: KW_ONLY
    index: int | None = None
    mixed_lengths: bool = False

    def __post_init__(self) -> None:
        check_name(self.name, "a bus")
        if self.index is not None and self.index not in range(_BUSES):
            raise mistake(f"a bus index is from 0 to {_BUSES - 1}, not {self.index!r}")


class StatedInteraction(NamedTuple):
    """The message and the count are nodes of the AIR's graph."""

    bus: Bus
    message: tuple[int, ...]
    multiplicity: int
    count_weight: int | None
    """None if it is to be found from the constraints."""
    is_lookup: bool
    origin: Origin


def check_name(name: object, owner: str) -> None:
    if not isinstance(name, str) or not name or not name.isprintable():
        raise mistake(f"the name of {owner} must be a string of printable characters, not {name!r}")


def number_buses(interactions: Iterable[StatedInteraction]) -> dict[str, int]:
    """Each bus's index, by its name. Raises InvalidAirError if two uses disagree."""
    first_uses: dict[str, StatedInteraction] = {}
    for use in interactions:
        first = first_uses.setdefault(use.bus.name, use)
        if use.bus != first.bus:
            raise mistake(f"this uses {use.bus}, but {first.origin} uses {first.bus}", use.origin)
        if len(use.message) != len(first.message) and not use.bus.mixed_lengths:
            raise mistake(
                f"this message on the bus {use.bus.name} has length {len(use.message)}, but the one at {first.origin} "
                f"has length {len(first.message)}, so they cannot cancel. If that is meant, give the bus "
                "mixed_lengths=True",
                use.origin,
            )
    owners: dict[int, str] = {}
    for name, use in first_uses.items():
        if use.bus.index is not None and (owner := owners.setdefault(int(use.bus.index), name)) != name:
            raise mistake(f"the buses {owner} and {name} both have index {use.bus.index}", use.origin)
    free = (index for index in count() if index not in owners)
    indices = {name: next(free) if use.bus.index is None else int(use.bus.index) for name, use in first_uses.items()}
    for name, index in indices.items():
        if index >= _BUSES:
            raise mistake(f"a key has room for {_BUSES:,} buses, and {name} is one more", first_uses[name].origin)
    return indices
