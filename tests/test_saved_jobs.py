"""Jobs saved from Python come back whole, with their names and source lines."""

import json
from dataclasses import replace

import numpy as np
import pytest
from sample_airs import fibonacci_air, fibonacci_trace, messenger_air, toy_key
from vectors_index import VECTORS, job_of

from swirlforge import (
    AirBuilder,
    InvalidJobError,
    InvalidKeyError,
    P,
    Prover,
    Trace,
    decode_key,
    encode_key,
    keygen,
    load_job,
    save_job,
    verify,
)
from swirlforge.cli import main

ENABLED = np.arange(8) % 2


@pytest.fixture(scope="module")
def key():
    return toy_key(fibonacci_air("Fib é"), fibonacci_air("Selector", ENABLED), messenger_air("Send", 1, cached=True))


@pytest.fixture
def folder(tmp_path, key):
    save_job(tmp_path / "a" / "job à", key, {0: fibonacci_trace(4), 1: fibonacci_trace(8, ENABLED)})
    return tmp_path / "a" / "job à"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_names_lines_and_preprocessed_parts_come_back(key, tmp_path):
    save_job(tmp_path, key, {"Send": Trace({"n": np.zeros(2, bool)}, ({"x": [[-1], [5]]},))})
    job = load_job(tmp_path)
    assert (job.key, job.key.metadata, job.names) == (key, key.metadata, ("Fib é", "Selector", "Send"))
    assert [part.tolist() for part in job.traces[2].parts] == [[[0], [0]], [[P - 1], [5]]]
    assert list(verify(key, Prover(job.key, "cpu").prove({"Selector": fibonacci_trace(8, ENABLED)})).traces) == [1]


def test_a_vector_is_saved_as_it_was(tmp_path):
    job = job_of("mixture")
    save_job(tmp_path, job.key, job.traces, job.names)
    saved = load_job(tmp_path)
    assert (encode_key(saved.key), saved.names) == (VECTORS["mixture"].key.read_bytes(), job.names)
    assert Prover(saved.key, "cpu").prove(saved.traces) == VECTORS["mixture"].proof.read_bytes()


def test_a_source_file_may_have_any_name(tmp_path):
    air = AirBuilder("Air")
    exec(compile("air.assert_zero(air.column('x'))", "a\x1b[2J\udcff.py", "exec"), {"air": air})
    save_job(tmp_path, toy_key(air), {0: Trace(np.zeros((1, 1), int))})
    assert load_job(tmp_path).key.metadata.airs[0].constraints[0].stack[0] == (r"a\x1b[2J\udcff.py", 1)


def test_a_job_is_replaced_only_on_request_and_other_files_stay(folder):
    (folder / "notes.txt").write_text("mine")
    before, job = contents(folder), load_job(folder)
    with pytest.raises(InvalidJobError, match="pass overwrite=True"):
        save_job(folder, job.key, job.traces)
    assert contents(folder) == before
    save_job(folder, replace(job.key, metadata=None), {1: job.traces[1]}, overwrite=True)
    after = load_job(folder)
    assert (list(after.traces), after.key.metadata, (folder / "notes.txt").read_text()) == ([1], None, "mine")
    assert after.traces[1].common.tolist() == fibonacci_trace(8, ENABLED).common.tolist()


def test_a_failed_save_leaves_the_earlier_job(folder, key):
    before = contents(folder)
    with pytest.raises(InvalidJobError, match=f"row 0, column b: {P} is not below p"):
        save_job(folder, key, {0: Trace(np.array([[0, P]]), public_values=[0, 1, 1])}, overwrite=True)
    assert contents(folder) == before


def test_control_characters_in_the_metadata_are_escaped(folder):
    path = folder / "metadata.json"
    path.write_text(path.read_text().replace('"Send"', json.dumps("\x1b[2J")))
    assert load_job(folder).key.metadata.air_names[2] == r"\x1b[2J"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_metadata_may_be_saved_again_by_an_editor(folder, key, encoding):
    path = folder / "metadata.json"
    text = json.dumps(json.loads(path.read_text()), indent=2, sort_keys=True, ensure_ascii=False)
    path.write_text(text, encoding, newline="\r\n")
    assert load_job(folder).key.metadata == key.metadata


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda record: record["pre_hash"].reverse(), "that of another key"),
        (lambda record: record["airs"].pop(), "does not list what the key has"),
        (lambda record: record["airs"][0]["columns"]["common"][0].update(shape=[10**5]), "does not list"),
        (lambda record: record["airs"][0]["columns"]["common"][0].update(shape=[10**12]), "has the shape"),
        (lambda record: record.update(buses=[]), "list in place of dict"),
        (lambda record: record.clear(), "damaged"),
    ],
)
def test_metadata_that_does_not_describe_the_key_is_refused(folder, change, cause):
    record = json.loads((folder / "metadata.json").read_text())
    change(record)
    (folder / "metadata.json").write_text(json.dumps(record))
    with pytest.raises(InvalidJobError, match=f"metadata.json: .*{cause}"):
        load_job(folder)


def test_verify_uses_the_names_of_a_job(tmp_path, capsys):
    air = AirBuilder("Copy")
    air.assert_eq(air.columns("x", 2), air.public_values("pair", 2))
    key, traces = keygen(air, max_height=2), {0: Trace([[5, 6], [5, 6]], public_values=[5, 6])}
    save_job(tmp_path / "job", key, traces)
    (tmp_path / "proof").write_bytes(Prover(key).prove(traces))
    assert main(["verify", str(tmp_path / "job"), str(tmp_path / "proof")]) == 0
    assert "AIR 0 (Copy): 2 rows\n  pair[0] = 5\n  pair[1] = 6\n" in capsys.readouterr().out


def test_a_statement_finds_traces_by_name(folder):
    job = load_job(folder)
    proof = Prover(job.key, "cpu", "tape").prove(job.traces)
    traces = verify(job.key, proof).traces
    assert list(traces) == [0, 1] and (traces["Fib é"].height, traces["Selector"].height) == (4, 8)
    assert "Selector" in traces and "Send" not in traces and traces.get(2) is None
    with pytest.raises(KeyError, match="no trace for AIR 'Send'"):
        traces["Send"]
    # A name that means nothing must not pass for an absent AIR.
    with pytest.raises(InvalidKeyError, match="did you mean 'Selector'"):
        traces.get("selector")
    with pytest.raises(InvalidKeyError, match="the key has no names"):
        verify(decode_key(encode_key(job.key)), proof).traces.get("Selector")


def test_a_trace_of_many_pieces_is_saved_whole(tmp_path):
    air = AirBuilder("Wide")
    air.assert_zero(air.columns("x", 9001)[0])
    values = np.random.default_rng(0).integers(0, P, (8, 9001))
    save_job(tmp_path, toy_key(air), {0: values})
    assert np.array_equal(np.load(tmp_path / "0.common.npy"), values)
