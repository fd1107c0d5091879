"""What the phases of one proof share."""

from dataclasses import dataclass

from swirlforge.kernels.hashing import Hasher
from swirlforge.kernels.merkle import Merkle, Tree
from swirlforge.kernels.ntt import Twiddles
from swirlforge.kernels.tables import eq_pyramid, power_table
from swirlforge.kernels.transcript import Transcript
from swirlforge.protocol.key import Params
from swirlforge.protocol.shape import Shape, TraceShape
from swirlforge.prover.matrices import Lifted
from swirlforge.prover.messages import Messages
from swirlforge.prover.programs import AirProgram
from swirlforge.runtime.device import Buffer, Device

E_WORDS = 4
E_BYTES = 16
_CPU_WORKERS_A_CORE = 16
"""Enough that one slow thread or an interrupt does not wait long."""


class Workshop:
    """What lasts from proof to proof, and is used by more than one phase."""

    def __init__(self, device: Device, hasher: Hasher, params: Params, degree: int) -> None:
        self.device, self.hasher, self.params = device, hasher, params
        self.degree = degree
        """The highest degree that any AIR of the key really has, and at least 1."""
        self.transcript = Transcript(device, hasher)
        self.twiddles = Twiddles(device, params.log_codeword_height)
        self.merkle = Merkle(device, hasher, params.k)
        self._powers, self._pyramid = device.kernel(power_table), device.kernel(eq_pyramid)

    def elements(self, count: int) -> Buffer:
        """Uninitialised memory for elements of E."""
        return self.device.empty(E_WORDS * count)

    def powers(self, base: int, count: int) -> Buffer:
        table = self.elements(count)
        self._powers.map(count, table, base)
        return table

    def eq_pyramid(self, point: int, variables: int) -> "Pyramid":
        table = self.elements(2 << variables)
        self._pyramid.map(2 << variables, table, point, variables)
        return Pyramid(table)

    def reducing_workers(self, tiles: int) -> int:
        """How many workers share the tiles of a sum. Each ends with atomics, so there are few more than fit at once."""
        return min(tiles, self.device.cores * (4 if self.device.target.is_gpu else _CPU_WORKERS_A_CORE))


@dataclass(frozen=True)
class Pyramid:
    table: Buffer

    def level(self, variables: int) -> int:
        """The address of the table of eq over the point's first variables."""
        return self.table.at(E_WORDS << variables)


@dataclass(frozen=True)
class TraceData:
    shape: TraceShape
    program: AirProgram
    parts: list[Lifted]
    part_table: int
    """The address of a table of the repeated parts' addresses, and last that of the selectors."""
    public_values: int


@dataclass(frozen=True)
class Instance:
    shape: Shape
    traces: list[TraceData]
    trees: list[Tree]
    """One for each commitment."""
    messages: Messages
    interpreter_slots: int
