"""The prover of one guest."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Self, cast

from swirlforge.cluster.store import Store
from swirlforge.cluster.workers import open_workers
from swirlforge.prover.prover import Tier
from swirlforge.runtime.device import Device
from swirlforge.vm.engine import Engine
from swirlforge.vm.guest import Guest
from swirlforge.vm.inputs import Input, as_words
from swirlforge.vm.run import GuestProof, Tally, prove_run
from swirlforge.vm.worker import LANES, Worker


class GuestProver:
    """Make it once for a guest, prove many runs, and close it. Its workers keep their keys and kernels.

    `ray` is True for a Ray instance on this machine, or a cluster's address. `workers` is then their number, by
    default one for each GPU, or for each machine if there are no GPUs. `memory_limit` is for each worker's
    provers, and does not count the traces, which are OpenVM's.
    """

    def __init__(
        self,
        guest: Guest,
        device: str = "auto",
        tier: Tier = "auto",
        *,
        memory_limit: int | None = None,
        ray: bool | str = False,
        workers: int | None = None,
    ) -> None:
        self.guest, self._stages, self._resources = guest, guest.stages, ExitStack()
        make = partial(_make_worker, guest, tier, memory_limit)
        self._workers = self._resources.enter_context(open_workers(make, LANES, device, ray, workers))

    def prove(
        self,
        inputs: Sequence[Input] = (),
        *,
        aggregate: bool = True,
        parts: Path | None = None,
        progress: Callable[[Tally], None] | None = None,
    ) -> GuestProof:
        """One STARK proof, or without `aggregate` an app proof. Raises GuestError if the guest fails.

        Each finished proof is kept in the folder `parts`, and those that belong to this run are not made again.
        """
        words = [as_words(values) for values in inputs]
        return prove_run(self._stages, self._workers, words, aggregate, Store(parts), self.guest.identity, progress)

    def exe_commit(self) -> str:
        return cast(str, self._workers.call("ask", "exe_commit"))

    def vm_commit(self) -> str:
        return cast(str, self._workers.call("ask", "vm_commit"))

    def baseline_file(self) -> bytes:
        """What `cargo openvm verify stark --app-baseline` takes."""
        return cast(bytes, self._workers.call("ask", "baseline_file"))

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _make_worker(guest: Guest, tier: Tier, memory_limit: int | None, device: Device) -> Worker:
    return Worker(guest.stages, Engine(device, tier, memory_limit))
