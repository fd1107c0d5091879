"""The number-theoretic transform, in natural order."""

from functools import lru_cache

from swirlforge.arrays.machines import DeviceChoice, Machine, machine_for
from swirlforge.arrays.results import FieldArray
from swirlforge.arrays.views import Array
from swirlforge.compiler.reductions import montgomery
from swirlforge.errors import InvalidJobError
from swirlforge.kernels.ntt import Encoder, Twiddles
from swirlforge.kernels.reversal import reverse_rows, side_bits
from swirlforge.library.sizes import exact_log, rows_of
from swirlforge.protocol.field import TWO_ADICITY, inverse
from swirlforge.runtime.device import Buffer

_MOST_WORDS_IN_COSETS = 2**31


def ntt(coefficients: Array, *, log_blowup: int = 0, device: DeviceChoice = None) -> FieldArray:
    """Each column's polynomial at ω^0, ω^1, ..., for the ω whose order is the height times 2^log_blowup."""
    return _transform(coefficients, log_blowup, False, device)


def inverse_ntt(values: Array, *, device: DeviceChoice = None) -> FieldArray:
    return _transform(values, 0, True, device)


def _transform(array: Array, log_blowup: int, inverts: bool, device: DeviceChoice) -> FieldArray:
    machine = machine_for(device, [array])
    view = rows_of(machine, array, "the array")
    log_length = exact_log(view.shape[0], "the height")
    if not 0 <= log_blowup <= TWO_ADICITY - log_length:
        raise InvalidJobError(f"F has no transform from 2^{log_length} to 2^{log_length + log_blowup} rows")
    if log_blowup and view.size << log_blowup > _MOST_WORDS_IN_COSETS:
        raise InvalidJobError("an extension has at most 2^31 values; split the columns")
    columns, log_height = view.size >> log_length, log_length + log_blowup
    with machine.device.turn():
        # The transform is linear, so canonical values pass for Montgomery forms.
        source, encoder = machine.copy_in(view, "the array"), _encoder(machine, log_length, log_blowup)
        cosets = encoder.allocate(columns)
        encoder.encode(cosets, source)
        del source
        factor = inverse(view.shape[0]) if inverts else 1
        cells = reversed_rows(machine, cosets.cells.address, columns, log_height, log_length, factor, negates=inverts)
    return FieldArray.of_columns(machine, cells, (1 << log_height, *view.shape[1:]))


def reversed_rows(
    machine: Machine, source: int, columns: int, log_height: int, log_coset: int, factor: int, *, negates: bool = False
) -> Buffer:
    cells, side = machine.device.empty(columns << log_height), side_bits(machine.device.target.warp_lanes, log_height)
    sizes = columns, log_height, log_coset, side
    machine.device.kernel(reverse_rows)(
        columns << log_height - 2 * side, cells, source, *sizes, montgomery(factor), negates
    )
    return cells


@lru_cache(4)
def _encoder(machine: Machine, log_length: int, log_blowup: int) -> Encoder:
    twiddles = Twiddles(machine.device, max(log_length + log_blowup, 1))
    return Encoder(machine.device, twiddles, log_length, log_blowup)
