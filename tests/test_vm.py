"""Guests, from the ELF file to a proof that OpenVM's SDK accepts. `bridge/ci.sh` builds OpenVM's part."""

import json
import os
import shutil
import struct
import subprocess
import sys
import sysconfig
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
from vectors_index import VECTORS

from benchmarks.guests.assembler import assemble
from swirlforge import ProofRejectedError
from swirlforge.cli import main
from swirlforge.vm import Guest, GuestError, GuestProver, stages

GUESTS = Path(__file__).resolve().parent / "guests"
BUILT = GUESTS.parent.parent / "bridge" / "target" / "release"
CONFIG = GUESTS / "tally.toml"
# With no room at all, OpenVM cuts a segment every 1,000 instructions.
TALLY = Guest(assemble((GUESTS / "tally.s").read_text()), CONFIG.read_text(), segment_max_memory=1)
COUNT, ADDEND = 300, 7
INPUTS = [COUNT.to_bytes(4, "little"), ADDEND.to_bytes(4, "little")]
INPUT_OPTIONS = [word for value in INPUTS for word in ("--input", f"01{value.hex()}")]


def give_up(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{reason}: run bridge/ci.sh")


@pytest.fixture(scope="module", autouse=True)
def extension():
    with pytest.MonkeyPatch.context() as patch:
        if (BUILT / "python").exists():
            patch.syspath_prepend(BUILT / "python")
            patch.setenv("PYTHONPATH", str(BUILT / "python"), prepend=os.pathsep)
        if not find_spec(stages.EXTENSION):
            give_up("OpenVM's part is not built")
        yield


@pytest.fixture(scope="module")
def prover(extension):
    with GuestProver(TALLY, "cpu") as prover:
        yield prover


@pytest.fixture(scope="module")
def proved(prover, tmp_path_factory):
    """An app proof, and the folder of its parts."""
    parts = tmp_path_factory.mktemp("parts")
    return prover.prove(INPUTS, aggregate=False, parts=parts), parts


@pytest.fixture
def elf(tmp_path):
    (tmp_path / "tally.elf").write_bytes(TALLY.program)
    return tmp_path / "tally.elf"


def swirlforge(capsys, *words):
    status = main([str(word) for word in words])
    return status, *capsys.readouterr()


def revealed_sum(verified):
    return int.from_bytes(bytes(verified.public_values[:4]), "little")


def test_the_sdk_accepts_a_run_of_several_segments(proved, prover):
    proof, _ = proved
    verified = TALLY.verify(proof.file)
    assert proof.tally.proofs == {"app": 3}
    assert revealed_sum(verified) == COUNT * (COUNT + 1) // 2 + ADDEND
    assert verified.exe_commit == prover.exe_commit()


def test_the_cuts_change_neither_public_values_nor_random_words(proved):
    with GuestProver(replace(TALLY, segment_max_memory=None), "cpu") as prover:
        whole = prover.prove(INPUTS, aggregate=False)
    assert whole.tally.proofs == {"app": 1}
    assert TALLY.verify(whole.file) == TALLY.verify(proved[0].file)


def test_a_changed_proof_and_another_program_are_rejected(proved):
    file = proved[0].file
    changed = bytearray(file)
    changed[len(file) // 2] ^= 1
    for bad in (bytes(changed), file[:-9], b"", b'{"version": "v2.0"}'):
        with pytest.raises(ProofRejectedError):
            TALLY.verify(bad)
    with pytest.raises(ProofRejectedError, match="exe commit mismatch"):
        replace(TALLY, program=assemble("terminate zero, zero, 0")).verify(file)


@pytest.mark.parametrize(
    "file",
    [b'{"proof": 1}', b'{"proof": "0"}', b'{"proof": "00', b'{"a": ' + b"[" * 10**5, b'{"' + bytes(1 << 24)],
    ids=len,
)
def test_a_damaged_stark_file_is_rejected_before_any_key_is_made(file):
    with pytest.raises(ProofRejectedError, match="STARK proof is"):
        TALLY.verify(file)


def test_billions_of_empty_rows_never_reach_openvms_decoder():
    key, guest = VECTORS["fib"].key.read_bytes(), replace(TALLY)
    # The recursion's own key takes minutes to make.
    vars(guest)["stages"] = SimpleNamespace(key=lambda _: {"content": key}, verify=lambda *_: pytest.fail("it did"))
    # One absent AIR, no public values, GKR or terms, and then 2^32 - 1 rounds of no coefficients.
    proof = VECTORS["fib"].proof.read_bytes()[:36] + struct.pack("<IB", 1, 0) + bytes(36) + b"\xff" * 4 + bytes(4)
    with pytest.raises(ProofRejectedError):
        guest.verify(json.dumps({"proof": proof.hex()}).encode())


@pytest.mark.parametrize("role", ["program", "config", "input", "proof"])
def test_a_huge_file_is_refused_unread(role, elf, tmp_path, capsys):
    (huge := tmp_path / "huge").touch()
    os.truncate(huge, 10**11)
    words = {
        "program": ["verify", huge, elf],
        "config": ["verify", elf, elf, "--config", huge],
        "input": ["prove", elf, "--input", huge, "-o", tmp_path / "out"],
        "proof": ["verify", elf, huge],
    }
    status, _, remarks = swirlforge(capsys, "vm", *words[role])
    assert status == (1 if role == "proof" else 2)
    assert f"{huge} has more than the limit" in remarks


def test_the_command_honours_a_memory_limit(elf, tmp_path, capsys):
    options = ["--config", CONFIG, "--app", "--device", "cpu", "--memory-limit", "1MB", *INPUT_OPTIONS]
    status, _, remarks = swirlforge(capsys, "vm", "prove", elf, "-o", tmp_path / "out", *options)
    assert status == 2 and "the memory limit is too low" in remarks
    assert list(tmp_path.iterdir()) == [elf]


def test_the_command_resumes_from_the_sound_parts(proved, elf, tmp_path, capsys):
    _, parts = proved
    output, copied = tmp_path / "out.proof", shutil.copytree(parts, tmp_path / "out.proof.parts")
    (copied / "app-1.part").write_bytes((copied / "app-1.part").read_bytes()[:-1])
    options = ["--config", CONFIG, "--app", "--segment-max-memory", 1, "--device", "cpu", *INPUT_OPTIONS]
    status, _, remarks = swirlforge(capsys, "vm", "prove", elf, "-o", output, *options)
    assert status == 0
    assert "in 3 segments" in remarks and "2 proofs came from" in remarks
    assert not copied.exists()

    status, said, _ = swirlforge(capsys, "vm", "verify", elf, output, "--config", CONFIG)
    assert status == 0
    assert f"public values: {(COUNT * (COUNT + 1) // 2 + ADDEND).to_bytes(4, 'little').hex()}" in said


def test_the_parts_of_another_input_are_not_taken(proved, prover, tmp_path):
    parts = shutil.copytree(proved[1], tmp_path / "parts")
    # The cuts stay the same, and only the last segment reads this word.
    proof = prover.prove([INPUTS[0], [8, 0, 0, 0]], aggregate=False, parts=parts)
    assert proof.tally.resumed == 0
    assert revealed_sum(TALLY.verify(proof.file)) == COUNT * (COUNT + 1) // 2 + 8


def test_ray_proves_the_same_run_though_a_worker_is_killed(proved):
    from test_cluster import kill_a_busy_worker

    killed = []

    def kill_once(_):
        killed or killed.append(kill_a_busy_worker())

    with GuestProver(TALLY, "cpu", ray=True, workers=1) as prover:
        proof = prover.prove(INPUTS, aggregate=False, progress=kill_once)
    assert killed
    assert proof.tally.proofs == proved[0].tally.proofs
    # The bytes differ, because OpenVM puts the rows of its Poseidon2 trace in a new order each time.
    assert TALLY.verify(proof.file) == TALLY.verify(proved[0].file)


def from_rust(mode, elf):
    if not (BUILT / "openvm-guest").exists():
        give_up("openvm-guest is not built")
    environment = {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "LD_LIBRARY_PATH": sysconfig.get_config_var("LIBDIR"),
        "SWIRLFORGE_DEVICE": "cpu",
    }
    for number, value in enumerate(INPUTS):
        (elf.parent / str(number)).write_bytes(value)
    command = [BUILT / "openvm-guest", mode, elf, CONFIG, "0", "1", elf.parent / "0", elf.parent / "1"]
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def test_the_sdks_own_app_prover_takes_our_engine(prover, elf):
    # The SDK hashes all of memory for this commitment, where we hash the part in use.
    assert from_rust("app", elf) == {"segments": 3, "exe_commit": prover.exe_commit()}


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("terminate zero, zero, 3", "exit code 3"),
        ("addi a0, zero, 1", "pc"),
        ("nextinput zero, zero, 0\nterminate zero, zero, 0", "the guest failed"),
        ("lui a0, 0x80000\nlw a0, 0(a0)\nterminate zero, zero, 0", "the guest failed"),
    ],
)
def test_a_failing_guest_is_an_error(source, cause):
    with GuestProver(replace(TALLY, program=assemble(source)), "cpu") as prover, pytest.raises(GuestError, match=cause):
        prover.prove(aggregate=False)


@pytest.mark.parametrize(
    ("program", "config", "cause"),
    [
        (b"#!/bin/sh\n", TALLY.config.encode(), "neither an ELF file nor a .vmexe file"),
        (TALLY.program[:60], TALLY.config.encode(), "no RV32 guest"),
        (assemble("mul a0, a0, a0"), TALLY.config.encode(), "does not enable"),
        (TALLY.program, b"[app_vm_config.io]\nrv32i = \n", "line 2"),
        (TALLY.program, TALLY.config.encode("utf-16"), "not UTF-8"),
    ],
    ids=["no ELF", "cut ELF", "extension", "syntax", "encoding"],
)
def test_unusable_files_get_one_line_and_no_output(program, config, cause, tmp_path, capfd):
    (tmp_path / "guest").write_bytes(program)
    (tmp_path / "config").write_bytes(config)
    words = ["vm", "prove", tmp_path / "guest", "--config", tmp_path / "config", "-o", tmp_path / "out"]
    status, _, remarks = swirlforge(capfd, *words)
    assert status == 2
    assert cause in remarks and remarks.count("\n") == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["config", "guest"]


def test_without_the_extension_the_command_says_how_to_get_it(elf, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, stages.EXTENSION, None)
    status, _, remarks = swirlforge(capsys, "vm", "prove", elf, "-o", tmp_path / "out")
    assert status == 2
    assert "pip install ./bridge" in remarks


@pytest.mark.slow
def test_the_sdk_accepts_the_aggregated_proof(prover):
    proof = prover.prove([(700).to_bytes(4, "little"), INPUTS[1]])
    assert proof.tally.proofs == {"app": 6, "leaf": 2, "internal-for-leaf": 1, "first-recursive": 1, "recursive": 1}
    verified = TALLY.verify(proof.file)
    assert revealed_sum(verified) == 700 * 701 // 2 + ADDEND
    assert json.loads(prover.baseline_file())["app_exe_commit"] == verified.exe_commit
    with pytest.raises(ProofRejectedError):
        replace(TALLY, program=assemble("terminate zero, zero, 0")).verify(proof.file)


@pytest.mark.slow
def test_one_rust_call_gives_a_proof_that_fits_the_sdks_own_baseline(elf):
    assert from_rust("sdk", elf)["verified"] == 1


@pytest.mark.slow
def test_one_rust_call_gives_a_root_proof_with_the_sdks_key_and_heights(prover, elf):
    root = from_rust("root", elf)
    assert (root["exe_commit"], root["vm_commit"]) == (prover.exe_commit(), prover.vm_commit())
    assert bytes(root["public_values"][:4]) == (COUNT * (COUNT + 1) // 2 + ADDEND).to_bytes(4, "little")
