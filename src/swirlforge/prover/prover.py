"""The prover of one key."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import partial
from typing import Literal

from swirlforge.errors import InvalidJobError, OutOfMemoryError, WrongTraceError
from swirlforge.kernels.tapes import Capacity
from swirlforge.kernels.transcript import NO_WITNESS, UNBALANCED_BUS
from swirlforge.protocol.key import Key
from swirlforge.protocol.shape import Shape
from swirlforge.protocol.trace import Traces
from swirlforge.prover.background import Background
from swirlforge.prover.batch_skip import evaluate_cosets
from swirlforge.prover.blueprint import Subject, blueprints
from swirlforge.prover.budget import Budget
from swirlforge.prover.budget import Memory as Memory
from swirlforge.prover.diagnosis import find_fault
from swirlforge.prover.leaves import make_leaves
from swirlforge.prover.loading import Fitted, LoadedTraces, Loader
from swirlforge.prover.memory import loading_and_proving_bytes, loading_bound, proving_bound, proving_bytes
from swirlforge.prover.phases import Phases, highest_degree
from swirlforge.prover.profile import Profile
from swirlforge.prover.programs import AirProgram
from swirlforge.runtime.choose import open_device
from swirlforge.runtime.device import Device, Span, freeing_on_error

Tier = Literal["auto", "tape", "compiled"]
TIERS = ("auto", "tape", "compiled")


class Prover:
    """Make it once for a key, and prove many times. Threads may share it, and then take turns.

    `device` is `auto`, `cpu`, `cuda` or `cuda:N`. `tier` says how constraints and interactions are evaluated: by the
    `tape` interpreter, by kernels `compiled` for each AIR, or (`auto`) by those cached, or made in the background.
    `names`, one for each AIR, are for error messages. With `memory` set to `low`, the codeword is computed twice and
    never kept; `auto` does that for proofs that would not fit otherwise. `memory_limit` caps the bytes that the device
    holds. Work that cannot fit raises OutOfMemoryError.
    """

    def __init__(
        self,
        key: Key,
        device: str | Device = "auto",
        tier: Tier = "auto",
        names: Sequence[str] = (),
        *,
        memory: Memory = "auto",
        memory_limit: int | None = None,
    ) -> None:
        if not isinstance(key, Key):
            raise TypeError(f"a prover takes a key, not {type(key).__name__}: make one with keygen or load_key")
        if tier not in TIERS:
            raise ValueError(f"unknown tier {tier!r}: choose auto, tape or compiled")
        self.key, self.tier = key, tier
        self.names = tuple(names) or (key.metadata.air_names if key.metadata else ())
        self.device = open_device(device) if isinstance(device, str) else device
        self._budget = Budget(self.device, memory, memory_limit)
        self._background = Background()
        with self.device.turn():
            self._phases = Phases(key, self.device, highest_degree(key))
            self._loader = Loader(self._phases, self.names)

    def compile(self, airs: Iterable[int] | None = None) -> None:
        """Compile all that this tier needs for any traces of these AIRs, by default all, and keep it in the cache."""
        with self.device.turn():
            self.device.ask_for_own_kernels()
            self._prepare(range(len(self.key.airs)) if airs is None else airs)

    def load(self, traces: Traces) -> LoadedTraces:
        """Copy traces, given by AIR index or name, to the device.

        Before it reads them, it raises InvalidJobError unless they fit the key, and OutOfMemoryError unless their
        proof fits the memory.
        """
        with freeing_on_error():
            return self._load(self._loader.fit(traces))

    def prove(self, traces: Traces | LoadedTraces, *, diagnose: bool = True) -> bytes:
        """The proof's bytes. Raises WrongTraceError if there is none.

        The error names the AIR or bus at fault. Finding it takes a while, and `diagnose=False` does without.
        """
        with freeing_on_error():
            return self._load_and_prove(self._fit(traces), diagnose)

    def prove_all(self, jobs: Iterable[Traces]) -> Iterator[bytes]:
        """A proof for each set of traces, in order. Each set is taken while the one before it is proved.

        A GPU copies it meanwhile too, if it has room for both.
        """
        with freeing_on_error():
            yield from self._prove_all(map(self._loader.fit, jobs))

    def profile(self, traces: Traces | LoadedTraces, *, kernels: bool = True) -> tuple[bytes, Profile]:
        """Prove, and time each phase. Timing each kernel too slows a GPU down a little."""
        with self._budget.turn():
            return self._profile(self._load(self._fit(traces)), kernels)

    def peak_bytes(self, traces: Traces | LoadedTraces, *, low: bool = False) -> int:
        """The most that the device would hold while `prove` ran now, in the fast or the low mode. It reads no trace."""
        given = self._fit(traces)
        with self.device.turn():
            if isinstance(given, LoadedTraces):
                return self.device.live_bytes + proving_bytes(self._phases, given.shape, low)
            self._prepare(given.traces)
            return self.device.live_bytes + loading_and_proving_bytes(self._loader, given, low)

    def _prepare(self, airs: Iterable[int]) -> None:
        phases, shop = self._phases, self._phases.shop
        is_gpu, new = self.device.target.is_gpu, [index for index in airs if index not in phases.programs]
        subjects = [Subject(self.key.airs[index], shop.degree, is_gpu) for index in new]
        for index, subject, blueprint in zip(new, subjects, blueprints(subjects), strict=True):
            program = AirProgram(self.device, subject, blueprint)
            if self.tier != "tape":
                program.compile(
                    lambda code: (make_leaves, code),
                    lambda code: (evaluate_cosets, code, shop.params.l_skip, shop.degree),
                    only_cached=self.tier == "auto",
                )
            phases.slots = max(phases.slots, Capacity.holding(program.slots).slots)
            phases.programs[index] = program
        phases.ask_for_interpreters()
        self.device.compile()

    def _fit(self, traces: Traces | LoadedTraces) -> Fitted | LoadedTraces:
        if not isinstance(traces, LoadedTraces):
            return self._loader.fit(traces)
        if traces.loader is not self._loader:
            raise ValueError("these traces were loaded by another prover")
        return traces

    def _bound(self, fitted: Fitted) -> int:
        return loading_bound(fitted) + proving_bound(fitted.shape, self.device)

    def _load(self, traces: Fitted | LoadedTraces) -> LoadedTraces:
        if isinstance(traces, LoadedTraces):
            return traces
        if self._budget.is_plenty(bound := self._bound(traces)):
            # After a failure, the check below has the right figures.
            with suppress(OutOfMemoryError), freeing_on_error():
                return self._load_beside_a_proof(traces)
            self._budget.forget()
        self.compile(traces.traces)
        with self._budget.turn():
            self._budget.choose(bound, partial(loading_and_proving_bytes, self._loader, traces))
            return self._loader.load(traces)

    def _load_beside_a_proof(self, fitted: Fitted) -> LoadedTraces:
        staged = self._loader.stage(fitted)
        with self._budget.turn():
            self._prepare(fitted.traces)
            return self._loader.load(fitted, staged)

    def _load_and_prove(self, traces: Fitted | LoadedTraces, diagnose: bool) -> bytes:
        # Where memory is scarce, no other thread's traces may come between the two.
        shares = isinstance(traces, LoadedTraces) or self._budget.is_plenty(self._bound(traces))
        with nullcontext() if shares else self.device.turn():
            return self._prove(self._load(traces), None, diagnose)

    def _prove_all(self, jobs: Iterator[Fitted]) -> Iterator[bytes]:
        def take_next(shape: Shape, room: int) -> Fitted | LoadedTraces | None:
            fitted = next(jobs, None)
            if fitted is None or not self.device.target.is_gpu:
                return fitted
            room -= loading_bound(fitted)
            if proving_bound(shape, self.device) <= room or proving_bytes(self._phases, shape, low) <= room:
                return self._load_beside_a_proof(fitted)
            return fitted

        low = self._budget.modes[0]
        taken: Fitted | LoadedTraces | None = next(jobs, None)
        with ThreadPoolExecutor(1, "swirlforge-load") as thread:
            while taken is not None:
                taken = self._load(taken)
                with self._budget.turn():
                    upcoming = thread.submit(take_next, taken.shape, self._budget.room())
                    proof = self._prove(taken, None)
                del taken
                yield proof
                taken = upcoming.result()
                del upcoming

    def _profile(self, loaded: LoadedTraces, kernels: bool) -> tuple[bytes, Profile]:
        device, phases, launches = self.device, list[Span](), list[Span]()
        try:
            device.peak_bytes, device.kernel_spans = device.live_bytes, launches if kernels else None
            proof = self._prove(loaded, phases)
        finally:
            device.kernel_spans = None
        return proof, Profile.of(device, phases, launches)

    def _prove(self, loaded: LoadedTraces, spans: list[Span] | None, diagnose: bool = True) -> bytes:
        def attempt(low: bool) -> tuple[bytes, list[int]]:
            if spans:
                spans.clear()
            messages, canonical, known, faults = self._phases.enqueue(loaded, low=low, spans=spans)
            assemble = messages.assembler(canonical, known)
            self.device.wait()
            return assemble(), faults.array.tolist()

        with self._budget.turn():
            self._background.before_proof(self._phases.programs, loaded.shape)
            need = partial(proving_bytes, self._phases, loaded.shape)
            proof, faults = self._budget.run(proving_bound(loaded.shape, self.device), need, attempt)
            if not any(faults):
                return proof
            if faults[NO_WITNESS]:
                raise InvalidJobError(
                    "no element of F passes one of the proofs of work: the key asks for too many bits"
                )
            cause = "a bus does not balance" if faults[UNBALANCED_BUS] else "a constraint does not hold"
            if diagnose:
                with suppress(OutOfMemoryError):
                    cause = find_fault(self.key, loaded, self.names, buses_first=bool(faults[UNBALANCED_BUS]))
        raise WrongTraceError(cause)
