"""The prover of one key."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from itertools import accumulate, chain
from typing import Literal

import numpy as np

from swirlforge.air.plan import max_degree
from swirlforge.errors import InvalidJobError, WrongTraceError
from swirlforge.kernels.hashing import HASHERS
from swirlforge.kernels.tapes import FEWEST_SLOTS, Capacity
from swirlforge.kernels.transcript import FAULT_KINDS, NO_WITNESS, UNBALANCED_BUS
from swirlforge.protocol.field import Words
from swirlforge.protocol.hashing import DIGEST_WORDS
from swirlforge.protocol.key import Key
from swirlforge.protocol.shape import Shape
from swirlforge.protocol.trace import Trace
from swirlforge.prover.batch_rounds import BatchRounds
from swirlforge.prover.batch_skip import BatchSkip, evaluate_cosets
from swirlforge.prover.blueprint import Subject, blueprints
from swirlforge.prover.commit import Committer
from swirlforge.prover.diagnosis import find_fault
from swirlforge.prover.gkr import Gkr
from swirlforge.prover.instance import Instance, TraceData, Workshop
from swirlforge.prover.leaves import Leaves, make_leaves
from swirlforge.prover.loading import LoadedTraces, Loader
from swirlforge.prover.matrices import Matrices
from swirlforge.prover.memory import working_bytes
from swirlforge.prover.messages import Messages, Place, make_canonical
from swirlforge.prover.preamble import Preamble
from swirlforge.prover.profile import Profile
from swirlforge.prover.programs import AirProgram
from swirlforge.prover.stacking import Stacking
from swirlforge.prover.whir import Whir
from swirlforge.runtime.choose import open_device
from swirlforge.runtime.device import Device, Span
from swirlforge.runtime.words import copy_words

Tier = Literal["auto", "tape", "compiled"]
TIERS = ("auto", "tape", "compiled")
Memory = Literal["auto", "fast", "low"]
MEMORY_MODES = ("auto", "fast", "low")

_TRIFLING_WORDS = 1 << 25
_USABLE_SHARE = 0.9
"""The rest of the free memory is lost to fragmentation."""


class Prover:
    """Make it once for a key, and prove many times. Threads may share it, and then take turns.

    `device` is `auto`, `cpu`, `cuda` or `cuda:N`. `tier` says how constraints and interactions are evaluated: by the
    `tape` interpreter, by kernels `compiled` for each AIR, or (`auto`) by those of them that are in the cache already.
    `names`, one for each AIR, are for error messages. With `memory` set to `low`, the codeword is computed twice and
    never kept; `auto` does that for proofs that would not fit otherwise.
    """

    def __init__(
        self,
        key: Key,
        device: str | Device = "auto",
        tier: Tier = "auto",
        names: Sequence[str] = (),
        *,
        memory: Memory = "auto",
    ) -> None:
        if not isinstance(key, Key):
            raise TypeError(f"a prover takes a key, not {type(key).__name__}: make one with keygen or load_key")
        if tier not in TIERS:
            raise ValueError(f"unknown tier {tier!r}: choose auto, tape or compiled")
        if memory not in MEMORY_MODES:
            raise ValueError(f"unknown memory mode {memory!r}: choose auto, fast or low")
        self.key, self.tier, self.memory = key, tier, memory
        self.names = tuple(names) or (key.metadata.air_names if key.metadata else ())
        self.device = open_device(device) if isinstance(device, str) else device
        self._programs: dict[int, AirProgram] = {}
        self._slots = FEWEST_SLOTS

        degree = max(map(max_degree, key.airs), default=1)
        longest = max((len(i.message) for air in key.airs for i in air.interactions), default=0)
        with self.device.turn():
            shop = self._shop = Workshop(self.device, HASHERS[key.hash], key.params, degree)
            self._matrices = Matrices(self.device, key.params)
            self._committer = Committer(self.device, key.params, shop.twiddles, shop.merkle)
            self._loader = Loader(key, self.names, self.device, self._matrices, self._committer)
            self._leaves = Leaves(shop, longest)
            self._gkr, self._batch_skip = Gkr(shop, self._leaves), BatchSkip(shop)
            self._batch_rounds, self._stacking, self._whir = BatchRounds(shop), Stacking(shop), Whir(shop)
            self._copy, self._canonical = self.device.kernel(copy_words), self.device.kernel(make_canonical)

    def compile(self, airs: Iterable[int] | None = None) -> None:
        """Compile all that this tier needs for any traces of these AIRs, by default all, and keep it in the cache."""
        with self.device.turn():
            self._prepare(range(len(self.key.airs)) if airs is None else airs)

    def load(self, traces: Mapping[int, Trace]) -> LoadedTraces:
        """Copy traces, given by AIR index, to the device. Raises InvalidJobError unless they fit the key."""
        loaded = self._loader.load(traces)
        self.compile(trace.air_index for trace in loaded.shape.traces)
        return loaded

    def prove(self, traces: Mapping[int, Trace] | LoadedTraces, *, diagnose: bool = True) -> bytes:
        """The proof's bytes. Raises WrongTraceError if there is none.

        The error names the AIR or bus at fault. Finding it takes a while, and `diagnose=False` does without.
        """
        return self._prove(traces if isinstance(traces, LoadedTraces) else self.load(traces), None, diagnose)

    def prove_all(self, jobs: Iterable[Mapping[int, Trace]]) -> Iterator[bytes]:
        """A proof for each set of traces, in order. Each set is taken and copied while the one before it is proved."""
        loads = map(self.load, jobs)
        with ThreadPoolExecutor(1, "swirlforge-load") as loader:
            upcoming = loader.submit(next, loads, None)
            while (loaded := upcoming.result()) is not None:
                upcoming = loader.submit(next, loads, None)
                yield self.prove(loaded)

    def profile(self, traces: Mapping[int, Trace] | LoadedTraces, *, kernels: bool = True) -> tuple[bytes, Profile]:
        """Prove, and time each phase. Timing each kernel too slows a GPU down a little."""
        loaded = traces if isinstance(traces, LoadedTraces) else self.load(traces)
        device, phases, launches = self.device, list[Span](), list[Span]()
        with device.turn():
            device.peak_bytes, device.kernel_spans = device.live_bytes, launches if kernels else None
            try:
                proof = self._prove(loaded, phases)
            finally:
                device.kernel_spans = None
            return proof, Profile.of(device, phases, launches)

    def _prepare(self, airs: Iterable[int]) -> None:
        shop = self._shop
        is_gpu, new = self.device.target.is_gpu, [index for index in airs if index not in self._programs]
        subjects = [Subject(self.key.airs[index], shop.degree, is_gpu) for index in new]
        for index, subject, blueprint in zip(new, subjects, blueprints(subjects), strict=True):
            program = AirProgram(self.device, subject, blueprint)
            if self.tier != "tape":
                program.compile(
                    lambda code: (make_leaves, code),
                    lambda code: (evaluate_cosets, code, shop.params.l_skip, shop.degree),
                    only_cached=self.tier == "auto",
                )
            self._programs[index] = program
            self._slots = max(self._slots, Capacity.holding(program.slots).slots)
        for phase in (self._leaves, self._batch_skip, self._batch_rounds):
            phase.interpreter(self._slots)
        self.device.compile()

    def _prove(self, loaded: LoadedTraces, spans: list[Span] | None, diagnose: bool = True) -> bytes:
        if loaded.loader is not self._loader:
            raise ValueError("these traces were loaded by another prover")
        device = self.device
        with self.device.turn():
            messages, known = self._enqueue(loaded, spans)
            canonical, faults = device.host_buffer(messages.words), device.host_buffer(FAULT_KINDS)
            fields = messages.field_words
            self._canonical.map(fields, canonical.address, messages.buffer)
            self._copy.map(messages.words - fields, canonical.address + 4 * fields, messages.buffer.at(fields))
            self._copy.map(FAULT_KINDS, faults.address, self._shop.transcript.faults)
            assemble = messages.assembler(canonical, known)
            device.wait()
            if not faults.array.any():
                return assemble()
            no_witness, unbalanced = faults.array[NO_WITNESS], bool(faults.array[UNBALANCED_BUS])
        if no_witness:
            raise InvalidJobError("no element of F passes one of the proofs of work: the key asks for too many bits")
        if not diagnose:
            raise WrongTraceError("a bus does not balance" if unbalanced else "a constraint does not hold")
        raise WrongTraceError(find_fault(self.key, loaded, self.names, buses_first=unbalanced))

    def _enqueue(self, loaded: LoadedTraces, spans: list[Span] | None) -> tuple[Messages, dict[Place, Words]]:
        """Gives the messages that the device makes, and those that the host has."""

        def phase(name: str) -> AbstractContextManager[None]:
            return nullcontext() if spans is None else self.device.span(name, spans)

        with phase("commit"):
            instance, known = self._commit(loaded)
        with phase("gkr"):
            logup = self._gkr.run(instance)
        with phase("round0"):
            after_skip = self._batch_skip.run(instance, logup)
        with phase("mle"):
            opened = self._batch_rounds.run(instance, logup, after_skip)
        with phase("stacking"):
            point = self._stacking.run(instance, opened)
        with phase("whir"):
            self._whir.run(instance, point)
        return instance.messages, known

    def _is_short_of_memory(self, shape: Shape) -> bool:
        if self.memory != "auto":
            return self.memory == "low"
        # The estimate takes too long for a small proof, which has little to save anyway.
        if shape.commitments[0].cells << shape.key.params.log_blowup < _TRIFLING_WORDS:
            return False
        return working_bytes(shape, self.device) > self.device.available_bytes() * _USABLE_SHARE

    def _commit(self, loaded: LoadedTraces) -> tuple[Instance, dict[Place, Words]]:
        """Commit to the common parts, and observe the preamble (docs/protocol.md, section 7)."""
        device, shape, transcript = self.device, loaded.shape, self._shop.transcript
        parts = [
            [common, *(part.matrix for part in others)]
            for common, others in zip(loaded.common, loaded.others, strict=True)
        ]
        flat = iter(self._matrices.lift([matrix for matrices in parts for matrix in matrices]))
        lifted = [[next(flat) for _ in matrices] for matrices in parts]
        tree = self._committer.commit([views[0] for views in lifted], keep_codeword=not self._is_short_of_memory(shape))

        preamble = Preamble(self._shop.hasher)
        # The common commitment is not known yet, and is copied in on the device.
        preamble.add_digests([self.key.pre_hash, [0] * DIGEST_WORDS])
        public_starts, known, trace_of_air = {}, dict[Place, Words](), shape.trace_of_air
        for index, air in enumerate(self.key.airs):
            preamble.add_values([] if air.is_required else [index in trace_of_air])
            if (t := trace_of_air.get(index)) is not None:
                roots = [part.root for part in loaded.others[t]]
                preamble.add_values([] if air.preprocessed else [shape.traces[t].log_height])
                preamble.add_digests(roots)
                public_starts[t] = len(preamble.words)
                preamble.add_values(loaded.public_values[t].tolist())
                known["cached_commitments", (t,)] = np.array(roots[bool(air.preprocessed) :], np.uint32)
                known["public_values", (t,)] = loaded.public_values[t]
        observed = device.table(preamble.words, np.uint32)
        addresses = [
            [*(view.repeated for view in views), self._matrices.is_first(trace.log_height)]
            for trace, views in zip(shape.traces, lifted, strict=True)
        ]
        tables = device.table(list(chain.from_iterable(addresses)))
        part_tables = list(accumulate((8 * len(row) for row in addresses), initial=tables))
        traces = [
            TraceData(trace, self._programs[trace.air_index], views, part_tables[t], observed + 4 * public_starts[t])
            for t, (trace, views) in enumerate(zip(shape.traces, lifted, strict=True))
        ]
        messages = Messages(device, shape)
        transcript.reset()
        for place in (observed + 4 * DIGEST_WORDS, messages.at("common_commitment")):
            self._copy.map(DIGEST_WORDS, place, tree.root)
        transcript.exchange_with_digests(observed, len(preamble.words), preamble.digest_starts)
        trees = [tree, *(part.tree for others in loaded.others for part in others)]
        return Instance(shape, traces, trees, messages, self._slots), known
