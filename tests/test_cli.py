"""The commands, their exit statuses, and what they leave on the terminal and the disk."""

import json
import os
import pty
import stat
import statistics
import subprocess
import sys
import termios
from contextlib import suppress
from typing import NamedTuple

import pytest
from handmade import save_job, with_value
from vectors_index import FOLDER, VECTORS, job_of

from swirlforge import DeviceError, Prover, __version__
from swirlforge.cli import main
from swirlforge.protocol.field import P
from swirlforge.runtime.choose import open_device

FIB = VECTORS["fib"]
PROVE_FIB = ["prove", FIB.job, "--device", "cpu", "-o"]
PHASES = ["commit", "gkr", "round0", "mle", "stacking", "whir"]


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def assert_failed(self, status, *phrases):
        assert (self.status, self.out) == (status, "")
        assert self.err.startswith("swirlforge: ") and len(self.err.splitlines()) <= 2
        for phrase in phrases:
            assert phrase in self.err


@pytest.fixture
def swirlforge(capsys):
    return lambda *arguments: Outcome(main([str(word) for word in arguments]), *capsys.readouterr())


@pytest.fixture
def wrong_job(tmp_path):
    return save_job(tmp_path / "wrong", "fib", with_value(job_of("fib").traces, 0, "common", (9, 0), 0))


def with_a_flipped_bit(proof):
    return proof[:-4] + bytes([proof[-4] ^ 1]) + proof[-3:]


def command(*arguments):
    """For what only a process of its own can show."""
    return [sys.executable, "-m", "swirlforge", *map(str, arguments)]


@pytest.mark.parametrize("name", ["prove", "verify", "check", "inspect", "compile", "bench", "demo"])
def test_each_command_has_help(name, capsys):
    with pytest.raises(SystemExit, match=r"^0$"):
        main([name, "--help"])
    assert capsys.readouterr().out.startswith(f"usage: swirlforge {name} ")


def test_version():
    assert subprocess.check_output(command("--version"), text=True) == f"swirlforge {__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "required: COMMAND"),
        (["forge"], "invalid choice: 'forge'"),
        (["prove", FIB.job], "required: -o"),
        (["demo", "--tier", "fast"], "invalid choice: 'fast'"),
        (["compile", FIB.key, "--device", "gpu"], "unknown device 'gpu'"),
        (["bench", FIB.job, "--runs", "0"], "'0' is not a whole number of 1 or more"),
        (["bench", FIB.job, FIB.job, "--proof-out", os.devnull], "one job"),
        (["bench", FOLDER], "is not a job folder"),
        (["prove", FOLDER / "absent", "-o", os.devnull], "No such file"),
        (["compile", FIB.proof], "not a usable key"),
        (["verify", FOLDER / "absent", FIB.proof], "cannot read the key"),
        (["verify", FIB.key, FOLDER / "absent"], "cannot read the proof"),
    ],
)
def test_bad_usage_and_unusable_input(swirlforge, arguments, cause):
    swirlforge(*arguments).assert_failed(2, cause)


@pytest.mark.parametrize("tier", ["auto", "tape", "compiled"])
def test_prove_writes_the_vector(swirlforge, tmp_path, tier):
    status, out, err = swirlforge(*PROVE_FIB, tmp_path / "proof", "--tier", tier)
    assert (status, out) == (0, "")
    assert err.startswith("proved 1 AIR on cpu") and err.count("\n") == 1 and "\r" not in err
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"proof": FIB.proof.read_bytes()}


def test_profile_shows_phases_kernels_and_memory(swirlforge, tmp_path):
    status, _, err = swirlforge(*PROVE_FIB, tmp_path / "proof", "--profile")
    assert status == 0 and (tmp_path / "proof").read_bytes() == FIB.proof.read_bytes()
    assert {*PHASES, "grind", "peak"} <= {line.split()[0] for line in err.splitlines() if line}


def test_a_wrong_trace_leaves_no_output(swirlforge, wrong_job, tmp_path):
    outcome = swirlforge("prove", wrong_job, "-o", tmp_path / "proof")
    outcome.assert_failed(1, "the trace is wrong: AIR 0: constraint 2 fails in row 8 of 64")
    assert list(tmp_path.iterdir()) == [wrong_job]


def test_an_unbalanced_bus_takes_two_lines(swirlforge, tmp_path):
    job = save_job(tmp_path / "job", "cached", with_value(job_of("cached").traces, 0, 0, (1, 0), 123456))
    outcome = swirlforge("prove", job, "-o", os.devnull)
    outcome.assert_failed(1, "does not balance: message [", "message [123456]", "\nand message [")


def test_a_value_outside_the_field_makes_a_job_unusable(swirlforge, tmp_path):
    job = save_job(tmp_path / "job", "fib", with_value(job_of("fib").traces, 0, "common", (9, 1), P))
    swirlforge("prove", job, "-o", os.devnull).assert_failed(2, "row 9, column 1", "not below p")


@pytest.mark.parametrize(
    ("output", "cause"), [("absent/proof", "No such file"), (".", "Is a directory"), ("loop", "Too many levels")]
)
def test_the_output_is_checked_before_the_work(swirlforge, wrong_job, tmp_path, output, cause):
    (tmp_path / "loop").symlink_to("loop")
    swirlforge("prove", wrong_job, "-o", tmp_path / output).assert_failed(2, "cannot write", cause)


def test_a_link_stays_a_link_and_its_file_keeps_its_mode(swirlforge, tmp_path):
    link, file = tmp_path / "link", tmp_path / "file"
    link.symlink_to("file")
    assert swirlforge(*PROVE_FIB, link).status == 0
    file.write_bytes(b"earlier")
    file.chmod(0o640)
    assert swirlforge(*PROVE_FIB, link).status == 0
    assert link.is_symlink() and file.read_bytes() == FIB.proof.read_bytes()
    assert stat.S_IMODE(file.stat().st_mode) == 0o640


def test_the_proof_can_go_to_standard_output(tmp_path):
    assert subprocess.check_output(command(*PROVE_FIB, "/dev/stdout")) == FIB.proof.read_bytes()
    with (tmp_path / "log").open("a+b", buffering=0) as log:
        log.write(b"earlier")
        subprocess.run(command(*PROVE_FIB, "/dev/stdout"), stdout=log, check=True)
    assert (tmp_path / "log").read_bytes() == b"earlier" + FIB.proof.read_bytes()


@pytest.mark.parametrize("arguments", [["verify", FIB.key, FIB.proof], [*PROVE_FIB, "/dev/fd/1"]])
def test_a_closed_pipe_ends_quietly(arguments):
    with subprocess.Popen(command(*arguments), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_closed_streams_do_not_change_the_verdict():
    assert subprocess.call(["sh", "-c", '"$@" >&- 2>&-', "sh", *command("verify", FIB.key, FIB.proof)]) == 0


def test_a_terminal_shows_progress(tmp_path):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    shown = b""
    with subprocess.Popen(command(*PROVE_FIB, tmp_path / "proof"), stderr=terminal) as process:
        os.close(terminal)
        # Linux reports the other side's closing as an error.
        with open(screen, "rb", buffering=0) as reader, suppress(OSError):
            while piece := reader.read(4096):
                shown += piece
    assert process.returncode == 0 and b"\rproving on cpu [" in shown


def test_names_and_paths_reach_the_terminal_as_text(swirlforge, wrong_job):
    (wrong_job / "names.json").write_text(json.dumps(["a\x1b[2J\nb"]))
    swirlforge("prove", wrong_job, "-o", os.devnull).assert_failed(1, r"AIR 0 (a\x1b[2J\nb)")
    swirlforge("verify", wrong_job / "a\x1b[2J\nb", FIB.proof).assert_failed(2, r"a\x1b[2J\nb")
    swirlforge("demo", "a\x1b[2J\nb").assert_failed(2, r"a\x1b[2J\nb")


def test_cuda_without_a_gpu_says_what_is_missing(swirlforge, tmp_path):
    with suppress(DeviceError):
        open_device("cuda")
        pytest.skip("there is a GPU")
    outcome = swirlforge("prove", FIB.job, "--device", "cuda", "-o", tmp_path / "proof")
    outcome.assert_failed(2)
    assert any(cause in outcome.err for cause in ("NVIDIA driver", "cuda-bindings", "sm_80"))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("key", [FIB.key, FIB.job])
def test_verify_prints_the_statement(swirlforge, key):
    public_values = " ".join(map(str, job_of("fib").traces[0].public_values))
    expected = "accepted, with traces for 1 of 1 AIR\nthe key has 5.1 bits of security\n"
    expected += f"AIR 0: 64 rows\n  public values: {public_values}\n"
    assert swirlforge("verify", key, FIB.proof) == (0, expected, "")


def test_verify_reports_the_bits_that_openvm_calculates(swirlforge):
    expected = json.loads((FOLDER / "soundness.json").read_text())["keys"]["fib"]["bits"]["total"]
    reported = json.loads(swirlforge("verify", FIB.key, FIB.proof, "--json").out)["security_bits"]
    assert reported == pytest.approx(expected, abs=0.01)


def test_verify_prints_json(swirlforge):
    vector = VECTORS["skip-3"]
    status, out, _ = swirlforge("verify", vector.key, vector.proof, "--json")
    assert status == 0
    assert [
        (trace["air"], trace["height"], trace["public_values"], [len(digest) for digest in trace["cached_commitments"]])
        for trace in json.loads(out)["traces"]
    ] == [
        (air, len(t.common), list(t.public_values), [8] * len(t.cached)) for air, t in job_of("skip-3").traces.items()
    ]


@pytest.mark.parametrize("options", [[], ["--json"]])
@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-1], with_a_flipped_bit])
def test_verify_rejects(swirlforge, tmp_path, damage, options):
    (tmp_path / "proof").write_bytes(damage(FIB.proof.read_bytes()))
    swirlforge("verify", FIB.key, tmp_path / "proof", *options).assert_failed(1, "the proof is rejected: ")


@pytest.mark.parametrize("key", [FIB.key, FIB.job])
def test_verify_notices_the_wrong_order(swirlforge, key):
    swirlforge("verify", FIB.proof, key).assert_failed(2, "the files are in the wrong order", str(key))


def test_paths_may_have_spaces_and_accents(swirlforge, tmp_path):
    job, proof = save_job(tmp_path / "tâche n° 1", "fib", job_of("fib").traces), tmp_path / "ma preuve é.bin"
    assert swirlforge("prove", job, "--device", "cpu", "-o", proof).status == 0
    assert proof.read_bytes() == FIB.proof.read_bytes()
    assert swirlforge("verify", job / "key.vk", proof).status == swirlforge("check", job, "--device", "cpu").status == 0


def test_after_compile_neither_prove_nor_verify_compiles(tmp_path):
    vector = VECTORS["send-receive"]
    environment = {**os.environ, "SWIRLFORGE_CACHE": str(tmp_path / "cache"), "SWIRLFORGE_DEBUG": "ir"}

    def run(*arguments):
        done = subprocess.run(command(*arguments), env=environment, capture_output=True, text=True, check=True)
        return done, sorted((tmp_path / "cache").rglob("*"))

    done, entries = run("compile", vector.job, "--device", "cpu")
    assert str(tmp_path / "cache") in done.stdout and "make_leaves" in done.stderr
    assert run("prove", vector.job, "--device", "cpu", "--tier", "compiled", "-o", tmp_path / "proof")[1] == entries
    assert run("verify", vector.key, tmp_path / "proof")[1] == entries


def test_compile_refuses_a_cache_that_it_cannot_write(swirlforge, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SWIRLFORGE_CACHE", str(tmp_path / "file" / "cache"))
    swirlforge("compile", FIB.key).assert_failed(2, "cannot write to the cache")


def test_bench_prints_a_json_line_for_each_job(swirlforge):
    jobs = ["fib", "cached", "one-row"]
    status, out, _ = swirlforge("bench", *(VECTORS[job].job for job in jobs), "--device", "cpu", "--json", "--runs", 3)
    lines = [json.loads(line) for line in out.splitlines()]
    assert status == 0 and [line["job"] for line in lines] == jobs
    for line in lines:
        assert (line["device"], line["tier"], len(line["runs"]), list(line["phases"])) == ("cpu", "compiled", 3, PHASES)
        assert line["seconds"] == statistics.median(line["runs"])
        assert {"grinding_seconds", "upload_seconds", "first_seconds"} <= line.keys() and "kernels" not in line
        job = job_of(line["job"])
        assert line["peak_bytes"] == Prover(job.key, "cpu", "compiled").profile(job.traces)[1].peak_bytes


def test_bench_proves_another_shape_before_each_timed_proof(swirlforge, tmp_path, monkeypatch):
    heights, prove = [], Prover.prove

    def spy(prover, traces, **options):
        heights.append(1 << traces.shape.traces[0].log_height if hasattr(traces, "shape") else len(traces[0].common))
        return prove(prover, traces, **options)

    monkeypatch.setattr(Prover, "prove", spy)
    status, out, _ = swirlforge("bench", FIB.job, "--runs", 2, "--proof-out", tmp_path / "proof", "--profile")
    assert heights == [64, 32, 64, 32, 64, 32]
    assert status == 0 and out.startswith("fib: ") and "launches" in out
    assert (tmp_path / "proof").read_bytes() == FIB.proof.read_bytes()


def test_bench_reports_no_time_for_a_bad_proof(swirlforge, wrong_job, monkeypatch):
    swirlforge("bench", wrong_job).assert_failed(1, "constraint 2 fails")
    monkeypatch.setattr(Prover, "prove", lambda *_, **__: with_a_flipped_bit(FIB.proof.read_bytes()))
    swirlforge("bench", FIB.job).assert_failed(1, "the proof is rejected")


def test_bench_times_each_variant_and_may_leave_the_verifying(swirlforge, monkeypatch):
    monkeypatch.setattr(Prover, "prove", lambda *_, **__: with_a_flipped_bit(FIB.proof.read_bytes()))
    status, out, _ = swirlforge("bench", FIB.job, "--no-verify", "--json", "--variant", "integer", "--variant", "low")
    assert (status, [json.loads(line)["variant"] for line in out.splitlines()]) == (0, ["default", "integer", "low"])


def test_low_memory_gives_the_same_proof(swirlforge, tmp_path):
    assert swirlforge(*PROVE_FIB, tmp_path / "proof", "--memory", "low").status == 0
    assert (tmp_path / "proof").read_bytes() == FIB.proof.read_bytes()


def test_demo(swirlforge):
    status, out, err = swirlforge("demo", "--device", "cpu")
    assert (status, err) == (0, "")
    assert f"({VECTORS['vm-sort'].proof.stat().st_size:,} bytes)\nverified in " in out
