"""The PTX of one AIR's own kernels, found without a GPU."""

from collections.abc import Iterator

from swirlforge.compiler.ptx import emit_ptx
from swirlforge.compiler.target import Target
from swirlforge.protocol.key import Key
from swirlforge.prover.prover import Prover, Tier
from swirlforge.runtime.cache import Request
from swirlforge.runtime.cpu import CpuDevice
from swirlforge.text import counted

_H100 = Target("sm_90", fast_f64=True)


def ptx_lines(key: Key, air_index: int) -> Iterator[str]:
    """The kernels that the compiled tier adds to the tape tier's, for an H100."""
    general = _requests(key, air_index, "tape")
    own = [request for name, request in _requests(key, air_index, "compiled").items() if name not in general]
    yield f"// AIR {air_index} has {counted(len(own), 'kernel')} of its own. General kernels do the rest."
    for request in own:
        yield ""
        # A tab would reach the terminal as an escape.
        yield from emit_ptx(request.kernel.trace(request.target, *request.specialisation)).expandtabs(4).splitlines()


def _requests(key: Key, air_index: int, tier: Tier) -> dict[str, Request]:
    device = _PretendGpu()
    Prover(key, device, tier).compile([air_index])
    return device.requests


class _PretendGpu(CpuDevice):
    """It notes the kernels that a GPU would be asked for, and neither compiles nor runs them."""

    def __init__(self) -> None:
        super().__init__()
        self.target = _H100

    @property
    def requests(self) -> dict[str, Request]:
        return {name: launcher.request for name, launcher in self._launchers.items()}

    def compile(self) -> None:
        for launcher in self._launchers.values():
            launcher.launch = lambda workers, arguments: None
