"""The devices on which calls outside a prover run. Each is opened once, and threads take turns on it."""

import threading
from collections.abc import Iterable
from functools import cache, lru_cache

from swirlforge.arrays.dlpack import CUDA, place_of
from swirlforge.arrays.tables import Table
from swirlforge.arrays.transfer import Transfer
from swirlforge.arrays.views import WORD, Array, MontgomeryMatrix, View, view_of
from swirlforge.errors import DeviceError, InvalidJobError
from swirlforge.runtime.choose import open_device
from swirlforge.runtime.device import Buffer, Device

DeviceChoice = str | Device | None
"""None is the GPU that an argument lies on, and otherwise the CPU."""

_opening = threading.Lock()


class Machine:
    def __init__(self, device: Device) -> None:
        self.device, self.transfer = device, Transfer(device)

    def view(self, array: Array, what: str) -> View:
        if getattr(array, "machine", None) is self:
            return view_of(array.view, what)
        if isinstance(array, MontgomeryMatrix):
            raise InvalidJobError(f"{what}: only traces take a MontgomeryMatrix")
        return view_of(array, what, self.device)

    def copy_in(self, view: View, what: str, *, montgomery: bool = False) -> Buffer:
        """New memory with the residues, a column after another. The view's first axis counts the rows."""
        table = Table(what, view.shape[0], list(view.matrices()) if view.size else [])
        flag = self.device.zeros(1)
        cells = self.transfer.convert(self.transfer.stage(table), flag.address, montgomery=montgomery)
        if self.device.download(flag, 1)[0]:
            raise self.transfer.refusal(table, cells)
        return cells

    def read_only(self, view: View, what: str) -> Buffer | View:
        """Like `copy_in`, but an earlier result serves as it is."""
        if isinstance(view.owner, Buffer) and view.place is None and view.size and view.dtype == WORD:
            first, *others = view.matrices()
            if not others and first.is_column_major:
                return view
        return self.copy_in(view, what)


def machine_for(device: DeviceChoice, arrays: Iterable[Array] = ()) -> Machine:
    if device is None:
        device = "cpu"
        for array in arrays:
            if isinstance(machine := getattr(array, "machine", None), Machine) and machine.device.target.is_gpu:
                return machine
            if hasattr(array, "__dlpack_device__") and (place := place_of(array))[0] == CUDA:
                device = f"cuda:{place[1]}"
                break
    with _opening:
        return _named(device) if isinstance(device, str) else _around(device)


@cache
def _named(name: str) -> Machine:
    if name == "auto":
        try:
            return _named("cuda")
        except DeviceError:
            return _named("cpu")
    return _named("cuda:0") if name == "cuda" else Machine(open_device(name))


_around = lru_cache(8)(Machine)
