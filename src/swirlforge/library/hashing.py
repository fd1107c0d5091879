"""Poseidon2 at width 16, and its sponge (docs/protocol.md, section 2)."""

from swirlforge.arrays.machines import DeviceChoice, machine_for
from swirlforge.arrays.results import FieldArray
from swirlforge.arrays.views import Array
from swirlforge.errors import InvalidJobError
from swirlforge.kernels.hashing import BabyBearPoseidon2
from swirlforge.kernels.poseidon2 import WIDTH
from swirlforge.kernels.sponges import digest_rows, permute_states
from swirlforge.library.sizes import matrix_of
from swirlforge.protocol.hashing import DIGEST_WORDS


def poseidon2(states: Array, *, device: DeviceChoice = None) -> FieldArray:
    """The permutation of each row of 16 values. Its first 8 are the compression of the row's two halves."""
    machine = machine_for(device, [states])
    view = matrix_of(machine, states, "the states")
    if view.shape[1] != WIDTH:
        raise InvalidJobError(f"the states: their shape is {view.shape}, not (rows, {WIDTH})")
    with machine.device.turn():
        cells, results = machine.read_only(view, "the states"), machine.device.empty(view.size)
        machine.device.kernel(permute_states).map(view.shape[0], results, cells.address)
    return FieldArray.of_columns(machine, results, view.shape)


def hash_rows(matrix: Array, *, device: DeviceChoice = None) -> FieldArray:
    """The digest of each row, as 8 values."""
    machine = machine_for(device, [matrix])
    view = matrix_of(machine, matrix, "the matrix")
    height, width = view.shape
    with machine.device.turn():
        cells, results = machine.read_only(view, "the matrix"), machine.device.empty(DIGEST_WORDS * height)
        machine.device.kernel(digest_rows, BabyBearPoseidon2()).map(height, results, cells.address, width)
    return FieldArray.of_columns(machine, results, (height, DIGEST_WORDS))
