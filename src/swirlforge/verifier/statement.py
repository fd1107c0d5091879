"""What an accepted proof proves."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from swirlforge.errors import InvalidKeyError
from swirlforge.protocol.hashing import Digest
from swirlforge.protocol.proof import Proof
from swirlforge.protocol.soundness import key_soundness
from swirlforge.text import suggestion


@dataclass(frozen=True)
class TraceStatement:
    height: int
    public_values: tuple[int, ...]
    cached_commitments: tuple[Digest, ...]


class PresentTraces(Mapping[int, TraceStatement]):
    """Its keys are AIRs' indices. Their names find the same entries."""

    def __init__(self, by_index: dict[int, TraceStatement], names: Sequence[str]) -> None:
        self._by_index, self._names = by_index, names

    def __getitem__(self, air: int | str) -> TraceStatement:
        index = self._index_of(air) if isinstance(air, str) else air
        if index not in self._by_index:
            raise KeyError(f"the proof has no trace for AIR {air!r}")
        return self._by_index[index]

    def __iter__(self) -> Iterator[int]:
        return iter(self._by_index)

    def __len__(self) -> int:
        return len(self._by_index)

    def __repr__(self) -> str:
        return repr(self._by_index)

    def _index_of(self, name: str) -> int:
        # No KeyError, or else `name in traces` would deny a trace that is there, only not under that name.
        if not self._names:
            raise InvalidKeyError(f"the key has no names, so look {name!r} up by its index")
        if (count := self._names.count(name)) != 1:
            advice = "" if count else f"; {suggestion(name, self._names)}"
            raise InvalidKeyError(f"{count or 'no'} AIRs of the key are called {name!r}{advice}")
        return self._names.index(name)


@dataclass(frozen=True)
class Statement:
    """There are traces like these which satisfy the key's constraints and balance its buses.

    The key does not say which optional AIRs ought to be present, nor what their heights, public values and cached
    commitments ought to be. That is for the caller to judge.
    """

    traces: PresentTraces
    """The present AIRs, by rising index. If the key has names, they work too."""
    security_bits: float
    """The key's proven soundness. A key may be as weak as its maker likes, so this too is for the caller to judge."""


def statement_of(proof: Proof) -> Statement:
    key = proof.shape.key
    traces = {
        index: TraceStatement(
            height=1 << proof.shape.traces[t].log_height,
            public_values=tuple(proof.public_values[t].tolist()),
            cached_commitments=tuple(map(tuple, proof.cached_commitments[t].tolist())),
        )
        for index, t in proof.shape.trace_of_air.items()
    }
    return Statement(PresentTraces(traces, key.metadata.air_names if key.metadata else ()), key_soundness(key).total)
