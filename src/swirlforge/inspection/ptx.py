"""The PTX of one AIR's own kernels, found without a GPU."""

from collections.abc import Iterator
from typing import Any

from swirlforge.compiler.kernel import Kernel
from swirlforge.compiler.ptx import emit_ptx
from swirlforge.compiler.target import Target
from swirlforge.protocol.key import Key
from swirlforge.prover.prover import Prover, Tier
from swirlforge.runtime.cache import Request
from swirlforge.runtime.counting import CountingDevice
from swirlforge.runtime.device import Launcher
from swirlforge.text import counted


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
    device = _Listener()
    Prover(key, device, tier).compile([air_index])
    return device.requests


class _Listener(CountingDevice):
    """It notes the kernels that an H100 would be asked for."""

    target = Target("sm_90", fast_f64=True)

    def __init__(self) -> None:
        super().__init__()
        self.requests: dict[str, Request] = {}

    def kernel(self, kernel: Kernel, *specialisation: Any) -> Launcher:
        launcher = super().kernel(kernel, *specialisation)
        self.requests[launcher.request.key] = launcher.request
        return launcher
