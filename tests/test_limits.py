"""Input at a limit is taken, and input past one is refused before it costs much memory."""

import io
import os
import subprocess
import sys
import tracemalloc
import zipfile
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np
import pytest
from handmade import air_of, cell, key_of
from hypothesis import given
from hypothesis import strategies as st
from sample_airs import fibonacci_air, fibonacci_trace, toy_key
from strategies import quick
from vectors_index import VECTORS, job_of

from swirlforge import (
    AirBuilder,
    InvalidAirError,
    InvalidJobError,
    InvalidKeyError,
    InvalidParamsError,
    OutOfMemoryError,
    Prover,
    Trace,
    check,
    keygen,
    library,
    load_job,
    load_key,
    save_job,
    verify,
)
from swirlforge.air.plan import Plan
from swirlforge.air.tape import UNUSED, Rule, RuleOp, Slot, Tape
from swirlforge.cli import main
from swirlforge.protocol import limits
from swirlforge.protocol.key import HeightConstraint, Interaction
from swirlforge.protocol.key_codec import decode_key, encode_key
from swirlforge.protocol.nodes import SELECTOR_ROW, Entry, Op, Operation, PackedNodes, Variable
from swirlforge.protocol.proof_bound import most_proof_bytes
from swirlforge.protocol.proof_layout import proof_size
from swirlforge.protocol.shape import build_shape

FIB = VECTORS["fib"]
SPARSE_BYTES = 100 * 10**9


@contextmanager
def allocating_at_most(megabytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes << 20
    finally:
        tracemalloc.stop()


def halves(amount, **field):
    """Two AIRs that reach the amount only together."""
    ((name, make),) = field.items()
    return {"airs": [replace(air_of(1, [cell(0)]), **{name: make(n)}) for n in (amount // 2, amount - amount // 2)]}


def selectors(count):
    return PackedNodes(np.broadcast_to(np.array([SELECTOR_ROW, 0, 0, 1], np.uint64), (count, 4)))


KEYS = {
    "AIRS": lambda n: {"airs": [air_of(1)] * n},
    "NODES": lambda n: halves(n, nodes=selectors),
    "COLUMNS": lambda n: halves(n, common_width=int),
    "UNUSED_VARIABLES": lambda n: halves(n, unused=lambda n: [cell(0)] * n),
    "PUBLIC_VALUES": lambda n: halves(n, num_public_values=int),
    "CACHED_PARTS": lambda n: {"airs": [replace(air_of(1), cached_widths=(1,) * n)] * 2},
    "CONSTRAINTS": lambda n: halves(n, constraints=lambda n: (0,) * n),
    "INTERACTIONS": lambda n: halves(n, interactions=lambda n: (Interaction((), 0, 65535, 1),) * n),
    "MESSAGE_FIELDS": lambda n: halves(n, interactions=lambda n: (Interaction((0,) * n, 0, 0, 1),)),
    "DEGREE": lambda n: {"max_constraint_degree": n},
    "L_SKIP": lambda n: {"l_skip": n},
    "SKIP_POINTS": lambda n: {"l_skip": 10, "max_constraint_degree": -(-n // 1024)},
    "WHIR_K": lambda n: {"k": n, "query_counts": (1,)},
    "WHIR_ROUNDS": lambda n: {"k": 1, "query_counts": (1,) * n, "n_stack": 25, "log_blowup": 0},
    "QUERIES": lambda n: {"query_counts": (1, n)},
    "LOG_MESSAGE_LENGTH": lambda n: {"log_max_message_length": n},
    **{
        f"POW_BITS {name}": lambda n, name=name: {f"{name}_pow_bits": n} for name in ("mu", "query", "folding", "logup")
    },
}
LARGE = {"NODES", "UNUSED_VARIABLES", "INTERACTIONS"}


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (name in LARGE)) for name in KEYS])
def test_a_key_may_reach_a_limit_and_not_pass_it(name):
    def make(amount):
        changes = KEYS[name](amount)
        return key_of(*changes.pop("airs", [air_of(1)]), **changes)

    limit = getattr(limits, name.split()[0])
    make(limit.most)
    with pytest.raises(InvalidKeyError, match=f"more than the limit of {limit.most:,} {limit.unit[:20]}"):
        make(limit.most + 1)


def test_too_many_height_constraints():
    key = replace(job_of("fib").key, height_constraints=(HeightConstraint((1,), 9),) * 513)
    with pytest.raises(InvalidKeyError, match="limit of 512 height constraints"):
        decode_key(encode_key(key))


def test_large_shapes_are_within_the_limits():
    key = key_of(air_of(70_000, [cell(69_999)]), *[air_of(1)] * 299, n_stack=22, w_stack=2**17)
    assert build_shape(key, {0: 24}).commitments[0].cells > 2**32


def test_keygen_refuses_what_loading_would():
    air = AirBuilder("Air")
    for part in range(129):
        air.assert_eq(air.column(f"x{part}"), air.cached_column(f"y{part}", part=part))
    with pytest.raises(InvalidAirError, match="limit of 128 cached parts"):
        keygen(air)
    with pytest.raises(InvalidParamsError, match="limit of 10 for l_skip"):
        keygen(air, params=replace(job_of("fib").key.params, l_skip=11))


def test_a_key_from_python_is_checked_before_any_kernel_runs():
    job = job_of("fib")
    key = replace(job.key, airs=(replace(job.key.airs[0], common_width=1),))
    traces = {0: replace(job.traces[0], common=job.traces[0].common[:, :1])}
    for run in (lambda: Prover(key, "cpu").prove(traces), lambda: check(key, traces, device="cpu")):
        with pytest.raises(InvalidKeyError, match="reads column 1 of the common part"):
            run()


def sparse(path, start=b""):
    path.write_bytes(start)
    os.truncate(path, SPARSE_BYTES)
    return str(path)


def test_huge_and_endless_keys(tmp_path):
    for path in (sparse(tmp_path / "key.vk", FIB.key.read_bytes()), "/dev/zero"):
        with allocating_at_most(20), pytest.raises(InvalidKeyError, match="limit of 16,777,216 bytes"):
            load_key(path)


@pytest.mark.parametrize("byte", [b"\x00", b"\x01", b"\x80", b"\xff"])
def test_a_long_file_that_is_no_key(byte):
    data = byte * limits.KEY_BYTES.most
    with allocating_at_most(5), pytest.raises(InvalidKeyError):
        decode_key(data)


def test_huge_and_endless_proofs(tmp_path, capsys):
    for path in (sparse(tmp_path / "proof", FIB.proof.read_bytes()), "/dev/zero"):
        assert main(["verify", str(FIB.key), path]) == 1
        assert "longer than any proof for this key" in capsys.readouterr().err


def test_a_long_key_as_the_proof_is_called_a_key(tmp_path, capsys):
    assert main(["verify", str(FIB.key), sparse(tmp_path / "proof", FIB.key.read_bytes())]) == 1
    assert "not a proof: it looks like a key" in capsys.readouterr().err


@quick
@given(st.sampled_from(["mixture", "many-airs", "preprocessed-cached", "bn254-1"]), st.integers(4, 40), st.data())
def test_no_proof_is_longer_than_its_keys_bound(name, w_stack, data):
    key = job_of(name).key
    key = replace(key, params=replace(key.params, w_stack=w_stack * len(key.airs)), height_constraints=())
    heights = {
        index: air.preprocessed.hypercube_dim + key.params.l_skip
        if air.preprocessed
        else data.draw(st.integers(0, key.params.log_stacked_height))
        for index, air in enumerate(key.airs)
        if air.is_required or not index or data.draw(st.booleans())
    }
    with suppress(InvalidJobError):
        assert proof_size(build_shape(key, heights)) <= most_proof_bytes(key)


def test_the_bound_on_proofs_is_reached_and_holds_for_the_vectors():
    key = job_of("fib").key
    assert most_proof_bytes(key) == len(Prover(key, "cpu").prove({0: fibonacci_trace(1024)}))
    assert all(vector.proof.stat().st_size <= most_proof_bytes(job_of(name).key) for name, vector in VECTORS.items())


def test_a_proof_can_come_from_a_pipe():
    command = [sys.executable, "-m", "swirlforge", "verify", FIB.key, "/dev/stdin"]
    assert subprocess.run(command, input=FIB.proof.read_bytes(), capture_output=True).stdout.startswith(b"accepted")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    # Reading a key reserves room for the largest, which would hide what else is allocated.
    monkeypatch.setattr(limits, "KEY_BYTES", limits.KEY_BYTES._replace(most=1 << 16))
    job_of("fib")
    (tmp_path / "key.vk").write_bytes(FIB.key.read_bytes())
    return tmp_path


@pytest.mark.parametrize("name", ["names.json", "metadata.json"])
def test_huge_text_files(folder, name):
    sparse(folder / name)
    with allocating_at_most(70), pytest.raises(InvalidJobError, match=f"{name} has more than the limit"):
        load_job(folder)


def header(shape, descr="|u1"):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": descr, "fortran_order": False, "shape": shape})
    return file.getvalue()


COMMON, PUBLIC = header((4, 2)) + bytes(8), header((3,)) + bytes(3)
LONG_HEADER = b"\x93NUMPY\x02\x00" + (1 << 23).to_bytes(4, "little")
TOO_LARGE = {
    "it has 2097152 columns": {"0.common": header((4, 1 << 21))},
    "has 2\\^22 rows": {"0.common": header((1 << 22, 2))},
    "limit of 65,536 public values": {"0.public": header((1 << 23,))},
    "more than the limit": {"0.public": header((1 << 40, 0))},
    "there is a cached0 part": {"0.cached0": header((4, 1 << 21))},
    "objects or records": {"0.public": header((3,), "|V2000000")},
    "needs more than its": {"0.common": header((1 << 40, 2))},
    "truncated, damaged": {"0.common": LONG_HEADER},
    "in another format": {"0.common": header((4, 2), ())},
}


@pytest.mark.parametrize("is_archive", [True, False])
@pytest.mark.parametrize("cause", TOO_LARGE)
def test_arrays_are_measured_before_they_are_read(folder, cause, is_archive):
    files = {"0.common": COMMON, "0.public": PUBLIC}
    files |= {name: start + bytes(1 << 23) for name, start in TOO_LARGE[cause].items()}
    if is_archive:
        with zipfile.ZipFile(folder / "traces.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, data in files.items():
                archive.writestr(f"{name}.npy", data)
    else:
        for name, data in files.items():
            (folder / f"{name}.npy").write_bytes(data)
    with allocating_at_most(2), pytest.raises(InvalidJobError, match=cause):
        load_job(folder)


def test_an_archive_must_fit_the_container(folder, monkeypatch):
    np.savez_compressed(folder / "traces.npz", **{"0.common": np.zeros((4, 2), "u4"), "0.public": np.zeros(3, "u4")})
    monkeypatch.setattr("swirlforge.runtime.host_memory.cgroup_rooms", lambda _: [0])
    with pytest.raises(OutOfMemoryError, match="holds 44 bytes of arrays") as caught:
        load_job(folder)
    assert (caught.value.needed, caught.value.available) == (44, 0)


def test_an_absent_airs_arrays_are_not_inflated(folder):
    (folder / "key.vk").write_bytes(VECTORS["send-receive"].key.read_bytes())
    np.savez_compressed(folder / "traces.npz", **{"0.common": np.zeros((1, 2), int), "1.cached0": np.zeros(1 << 22)})
    with allocating_at_most(2):
        assert list(load_job(folder).traces) == [0]


def test_a_preprocessed_part_that_the_key_will_carry_is_measured(tmp_path):
    key = toy_key(fibonacci_air("Plain"), fibonacci_air("Fixed", np.arange(8) % 2))
    save_job(tmp_path, key, {0: fibonacci_trace(4)})
    np.save(tmp_path / "1.preprocessed.npy", 7)
    with pytest.raises(InvalidJobError, match=r"its shape is \(\), and not \(8, 1\)"):
        load_job(tmp_path)


def test_other_compression_is_refused(folder):
    with zipfile.ZipFile(folder / "traces.npz", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("0.common.npy", COMMON)
    with pytest.raises(InvalidJobError, match="compressed in another way"):
        load_job(folder)


def test_an_archive_with_a_huge_directory(folder):
    with open(sparse(folder / "traces.npz"), "ab") as file:
        file.write(b"PK\5\6" + bytes(8) + (2**32 - 2).to_bytes(4, "little") + bytes(6))
    with allocating_at_most(20), pytest.raises(InvalidJobError, match="truncated, damaged"):
        load_job(folder)


def test_nothing_is_unpickled(folder):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(folder / "unpickled"),)

    np.savez(folder / "traces.npz", **{"0.common": np.array([[Marker()] * 2]), "0.public": [0, 1, 1]})
    with pytest.raises(InvalidJobError, match="objects or records"):
        load_job(folder)
    assert not (folder / "unpickled").exists()


def filling(slots):
    """A tape that copies a column into every slot, and gives the last."""
    rules = [Rule(RuleOp.READ, cell(0), UNUSED, Slot(index), False) for index in range(slots)]
    return Tape((*rules, Rule(RuleOp.READ, Slot(slots - 1), UNUSED, None, True)), (slots,), slots)


def test_a_tape_may_fill_all_slots(real_device):
    column = np.arange(64)[:, None]
    assert np.array_equal(library.evaluate_tape(filling(limits.SLOTS.most), column, device=real_device), column)
    with pytest.raises(InvalidKeyError, match="limit of 16,384 slots"):
        library.evaluate_tape(filling(limits.SLOTS.most + 1), column, device=real_device)


def test_a_variable_cannot_pass_for_a_slot():
    tape = Tape((Rule(RuleOp.READ, Variable(4, 0, 0, 1), UNUSED, None, True),), (0,), 0)
    with pytest.raises(ValueError, match="not a valid Entry"):
        library.evaluate_tape(tape, np.zeros((1, 2), int), device="cpu")


@pytest.mark.parametrize("words", [[[4, 0, 0, 2**32]], [[-1, 0, 0, 0]], [[0.5, 0, 0, 0]]])
def test_a_tape_holds_words(words):
    with pytest.raises(InvalidKeyError, match="integers from 0"):
        library.decode_tape(words)


class Nodes(list):
    def add(self, op, left, right):
        self.append(Operation(op, left, right, 0))
        return len(self) - 1

    def column(self):
        self.append(cell(len(self)))
        return len(self) - 1

    def product(self):
        return self.add(Op.MUL, self.column(), self.column())

    def running(self, step, start, count):
        values = [start]
        for _ in range(count):
            values.append(step(values[-1]))
        return values

    def sums(self, count):
        return self.running(lambda x: self.add(Op.ADD, x, self.product()), self.column(), count)

    def horner(self, count):
        self.append(Variable(Entry.PUBLIC, 0, 0, 0))
        point = len(self) - 1
        return self.running(lambda x: self.add(Op.ADD, self.add(Op.MUL, x, point), self.column()), self.column(), count)

    def air(self, constraints=(), interactions=()):
        fields = {"nodes": self, "constraints": tuple(constraints), "interactions": tuple(interactions)}
        return replace(air_of(len(self)), num_public_values=1, need_rot=False, **fields)


def doubling(nodes, size):
    return nodes.running(lambda x: nodes.add(Op.ADD, x, nodes.add(Op.SUB, x, nodes.product())), nodes.column(), size)


def shared_product(nodes, size):
    shared = nodes.add(Op.MUL, nodes.sums(size)[-1], nodes.column())
    return [nodes.add(Op.MUL, shared, nodes.column()) for _ in range(size)]


@pytest.mark.parametrize("roots", [Nodes.sums, Nodes.horner, doubling, shared_product])
@pytest.mark.parametrize("wanted", [slice(None), slice(-1, None)], ids=["all", "last"])
def test_chunks_grow_with_the_air(roots, wanted):
    nodes = Nodes()
    air = nodes.air(roots(nodes, 1200)[wanted])
    assert sum(len(chunk.nodes) for _, chunk in Plan(air).sum_chunks(64)) < 20 * len(nodes)


def test_interactions_may_repeat_only_so_much(monkeypatch):
    monkeypatch.setattr("swirlforge.air.chunks.REPEATED_NODES", limits.REPEATED_NODES._replace(most=10_000))
    nodes = Nodes()
    air = nodes.air(interactions=[Interaction((0,), nodes.horner(100)[-1], 0, 1)] * 100)
    with pytest.raises(InvalidKeyError, match="would compute again"):
        Plan(air).leaf_chunks(0)


def needing_at_once(count):
    """The sum of some products, times the same sum with every other sign changed."""
    nodes = Nodes()
    products = [nodes.product() for _ in range(count)]
    plain = alternating = products[0]
    for number, product in enumerate(products[1:]):
        plain, alternating = nodes.add(Op.ADD, plain, product), nodes.add(Op(Op.ADD + number % 2), alternating, product)
    message = Interaction((plain, alternating), nodes.column(), 0, 1)
    air = nodes.air(interactions=[message])
    return key_of(air, w_stack=2**15), {0: Trace(np.zeros((1, len(nodes)), np.uint32), public_values=[0])}


def test_the_prover_keeps_its_slots_within_a_threads_stack(real_device):
    key, traces = needing_at_once(4000)
    assert verify(key, Prover(key, real_device, "tape").prove(traces)).traces.keys() == {0}
    key, traces = needing_at_once(4200)
    with pytest.raises(InvalidKeyError, match="4,096 values that are needed at once"):
        Prover(key, real_device, "tape").prove(traces)
