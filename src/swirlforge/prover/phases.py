"""A proof's phases in their order, on one device."""

import operator
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from swirlforge.air.plan import max_degree
from swirlforge.errors import DeviceError
from swirlforge.kernels.hashing import HASHERS
from swirlforge.kernels.tapes import FEWEST_SLOTS
from swirlforge.kernels.transcript import FAULT_KINDS
from swirlforge.protocol.field import Words
from swirlforge.protocol.hashing import DIGEST_WORDS
from swirlforge.protocol.key import Key
from swirlforge.protocol.shape import Shape
from swirlforge.prover.batch_rounds import BatchRounds
from swirlforge.prover.batch_skip import BatchSkip
from swirlforge.prover.commit import Committer
from swirlforge.prover.gkr import Gkr
from swirlforge.prover.instance import Instance, TraceData, Workshop
from swirlforge.prover.leaves import Leaves
from swirlforge.prover.loading import LoadedTraces
from swirlforge.prover.matrices import Matrices
from swirlforge.prover.messages import Messages, Place, make_canonical
from swirlforge.prover.preamble import Preamble
from swirlforge.prover.programs import AirProgram
from swirlforge.prover.stacking import Stacking
from swirlforge.prover.whir import Whir
from swirlforge.runtime.device import Device, HostBuffer, Span
from swirlforge.runtime.words import copy_words


class Outcome(NamedTuple):
    """The host buffers are filled once the device has done its work."""

    messages: Messages
    canonical: HostBuffer
    known: Mapping[Place, Words]
    """The messages that the host has."""
    faults: HostBuffer


def highest_degree(key: Key) -> int:
    return max(map(max_degree, key.airs), default=1)


class Phases:
    """They never read device memory on the host, and so can be rehearsed on a device that only counts."""

    def __init__(self, key: Key, device: Device, degree: int) -> None:
        self.key, self.device = key, device
        self.programs: dict[int, AirProgram] = {}
        """By AIR index. Each trace needs one."""
        self.slots = FEWEST_SLOTS
        """Enough for the interpreter to run any of them."""
        self.has_tables = False

        longest = max((len(i.message) for air in key.airs for i in air.interactions), default=0)
        shop = self.shop = Workshop(device, HASHERS[key.hash], key.params, degree)
        self.matrices = Matrices(device, key.params)
        self.committer = Committer(device, key.params, shop.twiddles, shop.merkle)
        self._leaves = Leaves(shop, longest)
        self._gkr, self._batch_skip, self._batch_rounds = Gkr(shop, self._leaves), BatchSkip(shop), BatchRounds(shop)
        self._stacking, self._whir = Stacking(shop), Whir(shop)
        self._copy, self._canonical = device.kernel(copy_words), device.kernel(make_canonical)

    def ask_for_interpreters(self) -> None:
        for phase in (self._leaves, self._batch_skip, self._batch_rounds):
            phase.interpreter(self.slots)

    def make_tables(self) -> None:
        """Those that all proofs share. They are large, and so wait for the first traces."""
        operator.index(self.shop.twiddles)
        self.matrices.is_first(0)
        self.has_tables = True

    def check_reach(self, shape: Shape) -> None:
        """Addresses have 64 bits, but lanes index the sumchecks' tables with 32, and each sum takes 2^32 terms."""
        chunks = [(self.programs[trace.air_index], 1 << trace.n) for trace in shape.traces]
        for amount, bits, what in (
            (sum(program.inputs * count for program, count in chunks), 31, "entries in the batched sumcheck's tables"),
            (sum(program.final.length * count for program, count in chunks), 32, "terms in the batched sumcheck"),
            (shape.stacked_columns << shape.key.params.n_stack >> 4, 31, "entries in the stacked sumcheck's tables"),
        ):
            if amount > 1 << bits:
                raise DeviceError(f"the traces are too large: they make {amount:,} {what}, and the limit is 2^{bits}")

    def enqueue(self, loaded: LoadedTraces, *, low: bool, spans: list[Span] | None = None) -> Outcome:
        def phase(name: str) -> AbstractContextManager[None]:
            return nullcontext() if spans is None else self.device.span(name, spans)

        with phase("commit"):
            instance, known = self._commit(loaded, low)
        with phase("gkr"):
            logup = self._gkr.run(instance)
        with phase("round0"):
            after_skip = self._batch_skip.run(instance, logup)
        with phase("mle"):
            opened = self._batch_rounds.run(instance, logup, after_skip)
        del logup, after_skip
        with phase("stacking"):
            point = self._stacking.run(instance, opened)
        with phase("whir"):
            self._whir.run(instance, point)

        messages, fields = instance.messages, instance.messages.field_words
        del instance
        canonical, faults = self.device.host_buffer(messages.words), self.device.host_buffer(FAULT_KINDS)
        self._canonical.map(fields, canonical.address, messages.buffer)
        self._copy.map(messages.words - fields, canonical.address + 4 * fields, messages.buffer.at(fields))
        self._copy.map(FAULT_KINDS, faults.address, self.shop.transcript.faults)
        return Outcome(messages, canonical, known, faults)

    def _commit(self, loaded: LoadedTraces, low: bool) -> tuple[Instance, dict[Place, Words]]:
        """Commit to the common parts, and observe the preamble (docs/protocol.md, section 7)."""
        device, shape, transcript = self.device, loaded.shape, self.shop.transcript
        parts = [
            [common, *(part.matrix for part in others)]
            for common, others in zip(loaded.common, loaded.others, strict=True)
        ]
        flat = iter(self.matrices.lift([matrix for matrices in parts for matrix in matrices]))
        lifted = [[next(flat) for _ in matrices] for matrices in parts]
        tree = self.committer.commit([views[0] for views in lifted], keep_codeword=not low)

        preamble = Preamble(self.shop.hasher)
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
            [*(view.repeated for view in views), self.matrices.is_first(trace.log_height)]
            for trace, views in zip(shape.traces, lifted, strict=True)
        ]
        tables = device.table(list(chain.from_iterable(addresses)))
        part_tables = list(accumulate((8 * len(row) for row in addresses), initial=tables))
        traces = [
            TraceData(trace, self.programs[trace.air_index], views, part_tables[t], observed + 4 * public_starts[t])
            for t, (trace, views) in enumerate(zip(shape.traces, lifted, strict=True))
        ]
        messages = Messages(device, shape)
        transcript.reset()
        for place in (observed + 4 * DIGEST_WORDS, messages.at("common_commitment")):
            self._copy.map(DIGEST_WORDS, place, tree.root)
        transcript.exchange_with_digests(observed, len(preamble.words), preamble.digest_starts)
        trees = [tree, *(part.tree for others in loaded.others for part in others)]
        return Instance(shape, traces, trees, messages, self.slots), known
