"""Many jobs, in this process and on a local Ray instance."""

import gc
import ipaddress
import os
import shutil
import socket
import sys
import time
from pathlib import Path

import psutil
import pytest
from handmade import with_value

from swirlforge import InvalidJobError, WrongTraceError, load_job, save_job
from swirlforge.cli import main
from swirlforge.cluster import ClusterError, prove_jobs
from swirlforge.cluster.jobs import JobWorker
from swirlforge.cluster.session import ray_session
from swirlforge.cluster.store import Store, Stored, identity
from swirlforge.cluster.workers import Lanes, open_workers
from swirlforge.runtime.choose import open_device

VECTORS = Path(__file__).resolve().parent / "vectors"
JOBS = [VECTORS / name for name in ("fib", "mixture", "preprocessed-cached", "one-row")]
EXPECTED = {job: (job / "proof.bin").read_bytes() for job in JOBS}
_PATIENCE_SECONDS = 120


def kill_a_busy_worker():
    """Ray shows the method that an actor is running in its process's title."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        for process in psutil.Process().children(recursive=True):
            try:
                if "ProvingActor.call" in " ".join(process.cmdline()):
                    process.kill()
                    return process.pid
            except psutil.Error:
                continue
        time.sleep(0.01)
    raise AssertionError("no worker became busy")


def test_a_store_gives_back_only_what_is_whole_and_belongs(tmp_path):
    store, mine = Store(tmp_path / "parts"), identity(b"program", "input", 1)
    assert store.load("a", mine) is None
    store.save("a", mine, Stored(b"proof", b"values"))
    assert store.load("a", mine) == (b"proof", b"values")
    assert store.load("a", identity(b"program", "input", 2)) is None

    path = tmp_path / "parts" / "a.part"
    whole = path.read_bytes()
    for position in range(len(whole)):
        for damaged in (whole[:position], whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :]):
            path.write_bytes(damaged)
            assert store.load("a", mine) is None


def test_removing_a_store_spares_other_files(tmp_path):
    Store(tmp_path).save("a", identity(), Stored(b"proof"))
    (tmp_path / "notes.txt").touch()
    Store(tmp_path).remove()
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_an_interrupted_run_resumes_unless_the_job_has_changed(tmp_path):
    jobs, parts = [shutil.copytree(job, tmp_path / job.name) for job in JOBS[:2]], tmp_path / "parts"
    interrupted = prove_jobs(jobs, device="cpu", parts=parts)
    next(interrupted), next(interrupted)
    interrupted.close()
    shutil.rmtree(jobs[1])
    shutil.copytree(JOBS[2], jobs[1])

    kept, changed = sorted(prove_jobs(jobs, device="cpu", parts=parts), key=lambda result: jobs.index(result.folder))
    assert (kept.proof, kept.seconds) == (EXPECTED[JOBS[0]], None)
    assert changed.proof == EXPECTED[JOBS[2]]
    assert not parts.exists()


def test_a_job_that_a_killed_writer_has_replaced_is_proved_again(tmp_path):
    job, parts = shutil.copytree(JOBS[0], tmp_path / "job"), tmp_path / "parts"
    interrupted = prove_jobs([job], device="cpu", parts=parts)
    next(interrupted)
    interrupted.close()
    # The new job is whole, and the old files are not gone yet.
    shutil.copytree(JOBS[2], job / ".swirlforge-new")
    assert [result.proof for result in prove_jobs([job], device="cpu", parts=parts)] == [EXPECTED[JOBS[2]]]


def test_the_command_writes_a_proof_for_each_job(tmp_path):
    assert main(["prove", *map(str, JOBS), "-o", str(tmp_path / "out"), "--device", "cpu"]) == 0
    written = {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    assert written == {f"{job.name}.proof": proof for job, proof in EXPECTED.items()}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([JOBS[0], JOBS[0]], "different names"),
        ([JOBS[0], VECTORS / "absent"], "No such file"),
        ([*JOBS, "--profile"], "one job"),
        ([JOBS[0], "--workers", 2], "needs Ray"),
    ],
)
def test_bad_usage_leaves_no_folder(words, cause, tmp_path, capsys):
    assert main(["prove", *map(str, words), "-o", str(tmp_path / "out")]) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_without_ray_installed_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(ClusterError, match=r"\[ray\]"):
        next(prove_jobs(JOBS, ray=True))


def test_an_address_where_nothing_listens_is_refused():
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(ClusterError, match="cannot join"):
            next(prove_jobs(JOBS, ray=f"127.0.0.1:{ours.getsockname()[1]}"))
    with pytest.raises(ClusterError, match="HOST:PORT"):
        next(prove_jobs(JOBS, ray="no-port"))


@pytest.fixture(scope="class")
def session():
    with ray_session(None):
        yield


@pytest.mark.usefixtures("session")
class TestOnRay:
    def test_the_proofs_are_the_same_though_a_worker_is_killed(self):
        results = prove_jobs(JOBS * 16, device="cpu", ray=True, workers=min(2, os.cpu_count()))
        done = [next(results)]
        kill_a_busy_worker()
        done += results
        assert len(done) == 16 * len(JOBS)
        assert all(result.proof == EXPECTED[result.folder] for result in done)

    def test_it_listens_on_loopback_only_and_has_no_api_server(self):
        results = prove_jobs(JOBS[:1], device="cpu", ray=True)
        next(results)
        listening, commands = [], []
        for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
            try:
                listening += [c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN]
                commands += process.cmdline()
            except psutil.Error:
                continue
        results.close()
        assert listening
        assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in listening), listening
        assert not any(word.endswith("dashboard.py") for word in commands)

    def test_a_workers_error_arrives_as_it_is(self, tmp_path):
        with pytest.raises(InvalidJobError, match=r"key\.vk") as raised:
            next(prove_jobs([tmp_path], device="cpu", ray=True))
        assert "\n" not in str(raised.value)

    def test_a_task_that_ends_every_worker_is_given_up(self, monkeypatch):
        monkeypatch.setattr("swirlforge.cluster.actors._LOSSES_A_TASK", 2)
        with open_workers(lambda _: os, Lanes(1, 1), "cpu", True, 1) as workers:
            first = workers.call("getpid")
            assert workers.call("getpid") == first
            with pytest.raises(ClusterError, match="again and again"):
                workers.call("_exit", 1)

    def test_more_workers_than_the_cluster_holds_are_refused(self):
        with pytest.raises(ClusterError, match="each worker needs a core"):
            next(prove_jobs(JOBS, device="cpu", ray=True, workers=100_000))


def test_a_worker_quotes_each_jobs_own_names_and_keeps_few_provers(tmp_path):
    worker, job = JobWorker(open_device("cpu"), "tape", "auto", None), load_job(JOBS[0])
    wrong, live = with_value(job.traces, 0, "common", (3, 0), 5), []
    for number in range(8):
        save_job(tmp_path / str(number), job.key, wrong, [f"Name{number}"])
        with pytest.raises(WrongTraceError, match=f"Name{number}"):
            worker.prove(tmp_path / str(number))
        gc.collect()
        live.append(worker._device.live_bytes)
    assert live[0] < live[3] == live[-1]
