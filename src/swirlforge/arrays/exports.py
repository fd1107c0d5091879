"""Results that stay on their device, for any array library to take by DLPack."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from swirlforge.arrays import dlpack
from swirlforge.arrays.dlpack import HOST, Place
from swirlforge.arrays.machines import Machine
from swirlforge.arrays.views import View


class Exported(ABC):
    """A subclass also has `__array__`."""

    def __init__(self, machine: Machine, view: View) -> None:
        self.machine, self.view = machine, view

    @property
    def shape(self) -> tuple[int, ...]:
        return self.view.shape

    def tolist(self) -> Any:
        return np.asarray(self).tolist()

    def __dlpack_device__(self) -> Place:
        return self.machine.device.dlpack_device

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: Place | None = None,
        copy: bool | None = None,
    ) -> Any:
        """The values are complete, so no stream needs to wait. NumPy makes the capsule, and with it the deleter."""
        here = self.__dlpack_device__()
        wanted = here if dl_device is None else (dl_device[0], dl_device[1])
        if wanted == HOST and (here == HOST or copy is not False):
            array = np.array(self, copy=copy)
        else:
            view = self._shared(wanted, bool(copy))
            array = view.as_numpy()
            self.machine.device.lend(array, view.owner)
        return dlpack.relabel(array.__dlpack__(max_version=max_version), wanted, bool(copy) or wanted != here)

    @abstractmethod
    def _shared(self, wanted: tuple[int, ...], copy: bool) -> View:
        """The device memory to hand over. Raises BufferError if there is none at that place."""
