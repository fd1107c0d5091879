"""The prover knows its peak memory beforehand, keeps within what there is, and survives running out."""

import gc
import os
import pickle
import subprocess
import sys
from argparse import ArgumentTypeError

import numpy as np
import pytest
from handmade import air_of, cell, converted, key_of, minus, with_value
from hypothesis import assume, given
from hypothesis import strategies as st
from only_counting import OnlyCounting, unreadable
from simulator import SimulatedGpu
from strategies import quick
from vectors_index import VECTORS, golden, job_of

from swirlforge import InvalidJobError, OutOfMemoryError, P, Prover, WrongTraceError, summarize
from swirlforge.cli import main
from swirlforge.cli.options import byte_count
from swirlforge.errors import DeviceError
from swirlforge.protocol.trace import check_traces
from swirlforge.prover.memory import predict_peak
from swirlforge.runtime.cpu import CpuDevice
from swirlforge.runtime.cpu_memory import Arena
from swirlforge.runtime.device import GRAIN, words_at
from swirlforge.runtime.host_memory import cgroup_rooms

USUAL = ["all-short", "many-airs", "mixture", "one-row", "preprocessed-cached", "skip-6"]
ROOMY = "one-row"
"""The low mode saves a fifth of its memory."""


@pytest.mark.parametrize("name", ["mixture", "one-row", "send-receive", "skip-0"])
def test_a_tree_with_implicit_layers(name):
    device, job = SimulatedGpu(), job_of(name)
    device.scratch_words = 64
    assert Prover(job.key, device, "tape").prove(job.traces) == golden(name)


def assert_peaks_are_foreseen(key, traces, device, tier, memory):
    """Gives the proof, and the first one's peak. Earlier tests may have left memory on the device."""
    gc.collect()
    before, low, peaks = device.live_bytes, memory == "low", []
    prover = Prover(key, device, tier, memory=memory)
    # The first proof makes tables and commitments, the second finds them, and the third has its traces loaded.
    for prepare in (dict, dict, prover.load):
        given = prepare(traces)
        predicted = prover.peak_bytes(given, low=low)
        device.peak_bytes = device.live_bytes
        proof = prover.prove(given)
        assert device.peak_bytes == predicted
        peaks.append(predicted - before)
    return proof, peaks[0]


def assert_vector_is_foreseen(name, device, tier, memory):
    job = job_of(name)
    proof, peak = assert_peaks_are_foreseen(job.key, job.traces, device, tier, memory)
    assert proof == golden(name)
    assert peak <= predict_peak(check_traces(job.key, job.traces), device, low=memory == "low") <= 1.15 * peak


@pytest.mark.parametrize(("tier", "memory"), [("tape", "fast"), ("compiled", "low")])
@pytest.mark.parametrize("name", USUAL)
def test_the_prediction(real_device, name, tier, memory):
    assert_vector_is_foreseen(name, real_device, tier, memory)


def test_the_prediction_with_large_buffers(real_device):
    assert_vector_is_foreseen("vm-sort", real_device, "tape", "low")


@pytest.mark.slow
@pytest.mark.parametrize("memory", ["fast", "low"])
@pytest.mark.parametrize("tier", ["tape", "compiled"])
@pytest.mark.parametrize("name", VECTORS)
def test_the_prediction_for_every_vector(real_device, name, tier, memory):
    assert_vector_is_foreseen(name, real_device, tier, memory)


def test_the_prediction_on_the_simulator():
    job = job_of("cached")
    traces = converted(job.traces, lambda part: np.ascontiguousarray(part, np.int64))
    assert assert_peaks_are_foreseen(job.key, traces, SimulatedGpu(), "tape", "low")[0] == golden("cached")


def test_inspect_predicts_for_each_kind_of_device():
    job = job_of(ROOMY)
    cost = summarize(job.key, job.traces).cost
    for device, memory, predicted in [
        (OnlyCounting(), "fast", cost.peak_bytes),
        (OnlyCounting(), "low", cost.low_memory_peak_bytes),
        (CpuDevice(), "fast", cost.cpu_peak_bytes),
        (CpuDevice(), "low", cost.cpu_low_memory_peak_bytes),
    ]:
        Prover(job.key, device, "tape", memory=memory).prove(job.traces)
        assert device.peak_bytes <= predicted <= 1.15 * device.peak_bytes


@quick
@given(
    st.lists(
        st.tuples(st.sampled_from([1, 2, 40, 300]), st.integers(0, 24), st.integers(0, 9)), min_size=1, max_size=4
    ),
    st.fixed_dictionaries({"l_skip": st.integers(0, 10), "log_blowup": st.integers(1, 3), "k": st.integers(1, 4)}),
    st.integers(12, 24),
    st.sampled_from([None, CpuDevice(16)]),
)
def test_a_byte_too_few_is_refused_at_any_size_before_the_traces_are_read(sizes, params, log_height, like):
    airs = [air_of(width, [minus(cell(0), cell(0, 1))], [(0, cell(0), [cell(0)])] * sends) for width, _, sends in sizes]
    key = key_of(*airs, **params, n_stack=log_height - params["l_skip"])
    traces = {index: unreadable(1 << min(height, log_height), width) for index, (width, height, _) in enumerate(sizes)}
    assume(sum(trace.height * trace.width for trace in traces.values()) >> params["l_skip"] < 1 << 29)
    needed = Prover(key, OnlyCounting(like), "tape").peak_bytes(traces)
    with pytest.raises(OutOfMemoryError) as refusal:
        Prover(key, OnlyCounting(like, needed - 1), "tape", memory="fast").load(traces)
    assert (refusal.value.needed, refusal.value.available) == (needed, needed - 1)


def needs(job, device):
    prover = Prover(job.key, device, "tape")
    return prover.peak_bytes(job.traces), prover.peak_bytes(job.traces, low=True)


def test_a_limit_gives_the_fast_mode_then_the_low_one_and_then_a_refusal(new_device):
    job = job_of(ROOMY)
    fast, low = needs(job, new_device())
    for limit, peak in [(fast, fast), (fast - 1, low), (low, low)]:
        prover = Prover(job.key, new_device(), "tape", memory_limit=limit)
        assert [prover.prove(job.traces) for _ in range(2)] == [golden(ROOMY)] * 2
        assert prover.device.peak_bytes == peak
    for memory, limit, needed in [("auto", low - 1, low), ("low", low - 1, low), ("fast", low, fast)]:
        prover = Prover(job.key, new_device(), "tape", memory=memory, memory_limit=limit)
        with pytest.raises(OutOfMemoryError, match=f"limit is too low: {needed:,} bytes .* {limit:,} are") as refusal:
            prover.prove(job.traces)
        assert (refusal.value.needed, refusal.value.available) == (needed, limit)
        assert ("the low memory mode would fit" in str(refusal.value)) == (memory == "fast")
        assert prover.device.peak_bytes < low // 10


def test_prove_all_keeps_within_a_limit_that_has_room_for_one_proof(new_device):
    job = job_of(ROOMY)
    _, low = needs(job, new_device())
    prover = Prover(job.key, new_device(), "tape", memory_limit=low)
    assert list(prover.prove_all([job.traces] * 3)) == [golden(ROOMY)] * 3
    assert prover.device.peak_bytes == low


@pytest.mark.parametrize("dtype", [np.uint32, np.int64])
def test_a_gpu_copies_the_next_traces_early_only_if_both_fit(dtype):
    key = key_of(air_of(64, [minus(cell(0), cell(0, 1))]), n_stack=20)
    traces = {0: np.zeros((1 << 20, 64), dtype)}
    alone = Prover(key, OnlyCounting(), "tape").peak_bytes(traces)

    for capacity, is_early in [(alone, False), (4 * alone, True)]:
        prover = Prover(key, OnlyCounting(capacity=capacity), "tape", memory="fast")
        proofs = prover.prove_all([traces] * 3)
        next(proofs)
        # It waits for the thread that loads.
        proofs.close()
        assert prover.device.uploads == 1 + is_early
        assert len(list(prover.prove_all([traces] * 3))) == 3 and prover.device.peak_bytes <= capacity


def test_prove_all_gives_each_proof_in_turn_and_then_the_first_error(real_device):
    job = job_of("preprocessed-cached")
    proofs = Prover(job.key, real_device, "tape").prove_all([job.traces, job.traces, {}, job.traces])
    assert [next(proofs), next(proofs)] == [golden("preprocessed-cached")] * 2
    with pytest.raises(InvalidJobError, match="no traces"):
        next(proofs)


def test_a_wrong_trace_is_still_called_wrong_within_a_limit():
    job = job_of("send-receive")
    limit = needs(job, CpuDevice())[1]
    prover = Prover(job.key, "cpu", "tape", memory_limit=limit)
    with pytest.raises(WrongTraceError, match="does not balance"):
        prover.prove(with_value(job.traces, 0, "common", (0, 0), 77))
    assert prover.device.peak_bytes <= limit


class Crowded(CpuDevice):
    """Others take its memory once it has said how much is free."""

    most = 1 << 60

    def _allocate(self, size):
        if self.live_bytes + size > self.most:
            raise MemoryError
        return super()._allocate(size)


def test_running_out_in_the_middle_falls_to_the_low_mode_or_is_a_typed_error():
    job, device = job_of(ROOMY), Crowded()
    prover = Prover(job.key, device, "tape")
    loaded = prover.load(job.traces)
    live, low = device.live_bytes, prover.peak_bytes(loaded, low=True)
    device.most = low - 1
    with pytest.raises(OutOfMemoryError, match="the host is out of memory") as failure:
        prover.prove(loaded)
    assert failure.value.available < failure.value.needed == low
    assert device.live_bytes == live
    device.most = low
    assert prover.prove(loaded) == golden(ROOMY)


def test_a_key_with_millions_of_cosets_is_still_described():
    key = key_of(air_of(1), n_stack=1, log_blowup=24, k=1, query_counts=(1,))
    cost = summarize(key).cost
    assert cost.peak_bytes >= cost.low_memory_peak_bytes >= 32 << 27


def test_the_error_travels_between_processes():
    error = pickle.loads(pickle.dumps(OutOfMemoryError("words", 5, 3)))
    assert isinstance(error, DeviceError) and (str(error), error.needed, error.available) == ("words", 5, 3)


@pytest.mark.gpu
@pytest.mark.slow
def test_a_card_that_another_has_filled_refuses_and_later_proves(new_gpu):
    """No other test can use the card meanwhile."""
    job, device, other = job_of("vm-sort"), new_gpu(), new_gpu()
    prover = Prover(job.key, device, "tape")
    assert prover.prove(job.traces) == golden("vm-sort")
    device.trim()
    taken = []
    with other.turn():
        for words in (1 << 28, 1 << 22):
            with pytest.raises(OutOfMemoryError, match="the GPU is out of memory"):
                for _ in range(1 << 12):
                    taken.append(other.empty(words))
    # The first attempt trusts the last figure that it had, and the second knows better.
    for _ in range(2):
        with pytest.raises(OutOfMemoryError, match="the GPU is out of memory") as failure:
            prover.prove(job.traces)
        assert failure.value.available < failure.value.needed == prover.peak_bytes(job.traces, low=True)
    taken.clear()
    other.trim()
    assert prover.prove(job.traces) == golden("vm-sort")


UNDER_A_LIMIT = """
import resource, sys, psutil, swirlforge
job = swirlforge.load_job(sys.argv[1])
prover = swirlforge.Prover(job.key, "cpu", "tape")
fast, low = (prover.peak_bytes(job.traces, low=low) for low in (False, True))
def allow(size):
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + size, resource.RLIM_INFINITY))
allow(low // 2)
try:
    prover.prove(job.traces)
except swirlforge.OutOfMemoryError as error:
    assert error.available < low // 2 and error.needed == low and prover.device.peak_bytes < low // 10, error
    allow(fast + (400 << 20))
    sys.stdout.buffer.write(prover.prove(job.traces))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_limit_on_address_space_counts():
    done = subprocess.run([sys.executable, "-c", UNDER_A_LIMIT, VECTORS["vm-sort"].job], capture_output=True)
    assert (done.stderr, done.stdout) == (b"", golden("vm-sort"))


@pytest.mark.parametrize(
    ("groups", "files", "rooms"),
    [
        ("0::/", {"memory.max": "max", "memory.current": "5", "memory.stat": ""}, []),
        ("0::/", {"memory.max": "900", "memory.current": "500", "memory.stat": "anon 400\ninactive_file 70"}, [470]),
        (
            "0::/a/b:c",
            {"a/b:c/memory.max": "800", "a/b:c/memory.current": "100", "a/b:c/memory.stat": "active_file 1"}
            | {"a/memory.max": "900", "a/memory.current": "600", "a/memory.stat": "active_file 2"},
            [701, 302],
        ),
        # Docker with version 1 names the host's group, and mounts it as the root.
        (
            "5:cpu,cpuacct:/docker/x\n4:memory:/docker/x\n0::/",
            {"memory/memory.limit_in_bytes": "900", "memory/memory.usage_in_bytes": "500"}
            | {"memory/memory.stat": "inactive_file 1\ntotal_inactive_file 30"},
            [430],
        ),
    ],
)
def test_the_limits_of_containers(tmp_path, groups, files, rooms):
    for name, text in {"../../../proc/self/cgroup": groups, **files}.items():
        (path := (tmp_path / "sys/fs/cgroup" / name).resolve()).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n" * bool(text))
    assert list(cgroup_rooms(tmp_path)) == rooms


def test_the_command_line_passes_the_limit_on(tmp_path, capsys):
    job, (_, low) = VECTORS[ROOMY].job, needs(job_of(ROOMY), CpuDevice())
    for command in (
        ["prove", job, "-o", tmp_path / "p"],
        ["prove", job, VECTORS["fib"].job, "-o", tmp_path],
        ["bench", job],
    ):
        assert main([*map(str, command), "--device", "cpu", "--tier", "tape", "--memory-limit", "300KiB"]) == 2
        assert "307,200 are available" in capsys.readouterr().err
    arguments = "prove", job, "-o", tmp_path / "p", "--device", "cpu", "--tier", "tape", "--memory-limit", low
    assert main(list(map(str, arguments))) == 0
    assert (tmp_path / "p").read_bytes() == golden(ROOMY)


def test_sizes_as_people_write_them():
    sizes = {"123": 123, "7B": 7, "2kB": 2000, "2K": 2048, "500MB": 5 * 10**8, "1.5 GiB": 3 << 29, "1Ti": 1 << 40}
    assert {text: byte_count(text) for text in sizes} == sizes
    for text in ["", "0", "0.2", "-1G", "1e9", "GB", "1 PB", "1iB", "nan"]:
        with pytest.raises(ArgumentTypeError, match="is not a size"):
            byte_count(text)


@quick
@given(st.lists(st.integers(-3, 4), max_size=40))
def test_the_arena_never_overlaps_buffers_nor_has_more_pages_than_were_once_in_use(steps):
    arena, live, most, marked = Arena(), {}, 0, set()
    for step in steps:
        if step > 0:
            address, extent = arena.allocate(step * GRAIN - 5)
            assert all(address + step * GRAIN <= other or other + size <= address for other, (size, _) in live.items())
            live[address] = step * GRAIN, extent
            most = max(most, sum(size for size, _ in live.values()))
            for grain in range(address, address + step * GRAIN, GRAIN):
                words_at(grain, 1)[0] = 1 + grain % P
                marked.add((grain, extent.block))
        elif live:
            live.pop(list(live)[step % len(live)])[1].release()
            arena.offer_back(at_once=step == 0)
        # A page that the system has taken back reads as zeros.
        assert sys.platform != "linux" or GRAIN * sum(bool(words_at(grain, 1)[0]) for grain, _ in marked) <= most
    assert all(words_at(address, 1)[0] == 1 + address % P for address in live)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_process_with_many_devices_can_still_fork():
    buffers = [CpuDevice(1).empty(1 << 20) for _ in range(16)]
    if not (child := os.fork()):
        os._exit(len(buffers))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 16
