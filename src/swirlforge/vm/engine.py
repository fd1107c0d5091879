"""The Python side of the bridge's engine: it proves traces that lie in OpenVM's buffers."""

import os
import threading
from collections.abc import Sequence
from functools import cache, partial
from time import perf_counter
from typing import Any, NamedTuple, TypedDict, cast

from swirlforge.arrays import MontgomeryMatrix
from swirlforge.errors import DeviceError
from swirlforge.protocol.key_codec import decode_key
from swirlforge.protocol.trace import Trace
from swirlforge.prover.prover import TIERS, Prover, Tier
from swirlforge.runtime.choose import open_device
from swirlforge.runtime.device import Device

TRACES_AT_ONCE = 3
"""One set is proved while two are made."""
_OPENVM_SCRATCH_BYTES = 5 << 30
"""Mostly the Merkle tree of a guest's memory, which OpenVM builds beside the traces."""

_opening = threading.Lock()


class KeyFile(TypedDict):
    name: str
    content: bytes
    air_names: list[str]


class LentTrace(TypedDict):
    """Each matrix is the arguments of a `MontgomeryMatrix`."""

    air: int
    common: dict[str, Any]
    cached: list[dict[str, Any]]
    preprocessed: dict[str, Any] | None
    public_values: list[int]


class Proved(NamedTuple):
    proof: bytes
    seconds: float


class Engine:
    """A prover for each key. They share one device, and so one pool of memory, and take turns."""

    def __init__(self, device: Device, tier: Tier, memory_limit: int | None = None) -> None:
        self.device, self._open = device, partial(Prover, device=device, tier=tier, memory_limit=memory_limit)
        self.capacity = device.available_bytes()
        self._provers: dict[str, Prover] = {}

    def __contains__(self, key_name: str) -> bool:
        return key_name in self._provers

    def add_key(self, key: KeyFile) -> float:
        """Gives the seconds that it took, once it had its turn."""
        with self.device.turn():
            start = perf_counter()
            if key["name"] not in self:
                prover = self._open(decode_key(key["content"]), names=key["air_names"])
                prover.compile()
                self._provers[key["name"]] = prover
            return perf_counter() - start

    def prove(self, key_name: str, lent: Sequence[LentTrace]) -> Proved:
        """The device has finished with the traces when it returns."""
        traces = {trace["air"]: _borrow(trace) for trace in lent}
        trace_bytes = sum(4 * trace["common"]["height"] * trace["common"]["width"] for trace in lent)
        with self.device.turn():
            start = perf_counter()
            try:
                return Proved(self._provers[key_name].prove(traces), perf_counter() - start)
            finally:
                # Each allocator keeps what it frees, and OpenVM's cannot be asked to give anything back.
                if self.device.peak_bytes + TRACES_AT_ONCE * trace_bytes + _OPENVM_SCRATCH_BYTES > self.capacity:
                    self.device.trim()


def engine_for_rust(trace_device: str | None) -> Engine:
    """Rust callers have no arguments for the device and the tier, so those come from the environment."""
    device, tier = os.environ.get("SWIRLFORGE_DEVICE") or "auto", os.environ.get("SWIRLFORGE_TIER") or "auto"
    if tier not in TIERS:
        raise DeviceError(f"SWIRLFORGE_TIER is {tier!r}: choose auto, tape or compiled")
    with _opening:
        return _shared_engine(trace_device or device, cast(Tier, tier))


@cache
def _shared_engine(device: str, tier: Tier) -> Engine:
    return Engine(open_device(device), tier)


def _borrow(trace: LentTrace) -> Trace:
    preprocessed = trace["preprocessed"]
    return Trace(
        MontgomeryMatrix(**trace["common"]),
        tuple(MontgomeryMatrix(**matrix) for matrix in trace["cached"]),
        None if preprocessed is None else MontgomeryMatrix(**preprocessed),
        trace["public_values"],
    )
