"""`swirlforge inspect`, and how keys and proofs are shown."""

import json
import pickle
import re
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from naive.traces import node_values
from sample_airs import BUS, fibonacci_trace, toy_key
from vectors_index import FOLDER, VECTORS, job_of

from swirlforge import AirBuilder, P, Prover, Trace, decode_proof, save_job, summarize
from swirlforge.cli import main
from swirlforge.compiler.target import Target
from swirlforge.protocol.proof import ProofBytes
from swirlforge.runtime.assemble import assemble

MARKUP = "<script>&{}"


@pytest.fixture
def inspect(capsys):
    def run(*arguments, status=0):
        assert main(["inspect", *map(str, arguments)]) == status
        out, err = capsys.readouterr()
        return err if status else out

    return run


@pytest.fixture(scope="module")
def key():
    air = AirBuilder(MARKUP)
    bit, sent, _, dropped = map(air.column, ("bit", "sent", "<idle>", "dropped"))
    air.public_value("claim")
    air.assert_bool(bit + 0 * dropped)
    air.send(BUS, [sent, bit])
    air.receive(BUS, [sent.next, bit.next])
    return toy_key(air)


@pytest.fixture(scope="module")
def traces():
    return {0: Trace(np.zeros((8, 4), int), public_values=[0])}


@pytest.fixture
def folder(tmp_path, key, traces):
    save_job(tmp_path, key, traces)
    return tmp_path


@pytest.mark.parametrize("name", VECTORS)
def test_the_proofs_size_is_that_of_openvms(name):
    assert summarize(job_of(name).key, job_of(name).traces).cost.proof_bytes == VECTORS[name].proof.stat().st_size


@pytest.mark.parametrize("path", [VECTORS["mixture"].key, VECTORS["mixture"].job])
def test_the_json_has_openvms_figures(inspect, path):
    expected, found = json.loads((FOLDER / "soundness.json").read_text())["keys"]["mixture"], inspect(path, "--json")
    airs = json.loads(found)["airs"]
    assert json.loads(found)["security_bits"] == pytest.approx(expected["bits"]["total"], abs=0.01)
    assert sum(sum(air["widths"].values()) for air in airs) == expected["inputs"]["num_trace_columns"]
    assert max(air["constraints"] for air in airs) == expected["inputs"]["max_constraints_per_air"]


def test_a_saved_job_is_described_by_its_names(inspect, folder):
    found = json.loads(inspect(folder, "--json"))
    (air,) = found["airs"]
    assert (air["name"], air["height"], air["degree"]) == (MARKUP, 8, 2)
    assert (air["untouched"], air["bus_only"]) == (["<idle>", "dropped", "claim"], ["sent"])
    assert found["buses"] == [{"index": 0, "name": "bus", "interactions": 2, "message_lengths": [2], "airs": [0]}]
    assert f"AIR 0 ({MARKUP}): <idle>, dropped, claim\n" in inspect(folder)


def test_a_key_alone_is_costed_at_its_greatest_height(inspect):
    cost = json.loads(inspect(VECTORS["fib"].key, "--json"))["cost"]
    proof = Prover(job_of("fib").key, "cpu").prove({0: fibonacci_trace(1024)})
    assert (cost["assumed_height"], cost["proof_bytes"]) == (1024, len(proof))
    assert cost["peak_bytes"] >= cost["low_memory_peak_bytes"] >= 1024 * 2 * 4


def test_a_folder_without_traces_is_a_named_key(inspect, folder):
    for path in folder.glob("*.npy"):
        path.unlink()
    (folder / "names.json").write_text(json.dumps(["a\x1b[2J\nb"]))
    assert r"AIR 0 (a\x1b[2J\nb): <idle>" in inspect(folder)


@pytest.mark.parametrize("vector", ["fib", "preprocessed-cached", "random-0", "keccak-air"])
def test_running_the_printed_tapes_gives_the_constraints(inspect, vector):
    job, rng = job_of(vector), np.random.default_rng(0)
    index = max(job.traces, key=lambda index: len(job.key.airs[index].constraints))
    air = job.key.airs[index]
    parts = {part.name: rng.integers(P, size=(2, part.width)) for part in air.parts}
    public = rng.integers(P, size=air.num_public_values).tolist()
    values = {"is_first_row": 1, "is_last_row": 0} | {f"public[{i}]": value for i, value in enumerate(public)}
    for part, matrix in parts.items():
        values |= {f"{part}[{column}]{'.next' * row}": int(value) for (row, column), value in np.ndenumerate(matrix)}

    def value_of(word):
        return -value_of(word[1:]) if word.startswith("-") else int(word) if word.isdigit() else values[word]

    found = [0] * len(air.constraints)
    rule = r"(?m)^(?:(%\d+) = )?([^#\s]+)(?: ([-+*]) (\S+))?(.*)"
    for slot, x, sign, y, remark in re.findall(rule, inspect(VECTORS[vector].job, "--tape", index)):
        x, y = value_of(x), value_of(y or "0")
        values[slot] = {"": x, "+": x + y, "-": x - y, "*": x * y}[sign] % P
        for factor, constraint in re.findall(r"(?:times (\S+) )?in constraint (\d+)", remark):
            found[int(constraint)] += int(factor or 1) * values[slot]
    cached = tuple(matrix for part, matrix in parts.items() if "cached" in part)
    expected = node_values(air, Trace(parts["common"], cached, parts.get("preprocessed"), public), 0)
    assert [value % P for value in found] == [expected[node] for node in air.constraints]


def test_the_tapes_have_names_and_lines(inspect, folder):
    tapes = inspect(folder, "--tape", MARKUP)
    assert re.search(r"# in constraint 0, .*test_inspect.py:\d+", tapes)
    assert re.search(r"# interaction 1 on bus, .*test_inspect.py:\d+: 0 slots\nsent.next +# field 0\n", tapes)


@pytest.mark.skipif(sys.platform != "linux", reason="the assembler is installed only on Linux")
def test_the_ptx_assembles_without_a_gpu(inspect, folder):
    _, *kernels = re.split(r"(?m)^(?=\.version)", inspect(folder, "--ptx", MARKUP))
    assert len(kernels) >= 2
    assert all(assemble(text, Target("sm_90")).startswith(b"\x7fELF") for text in kernels)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([FOLDER / "absent"], "cannot read the key"),
        ([FOLDER], "is not a job folder"),
        ([VECTORS["fib"].proof], "it looks like a proof"),
        ([VECTORS["fib"].job, "--tape", "1"], "there is no AIR '1'"),
        ([VECTORS["fib-optional"].job, "--ptx", "FibonacciAir"], "give an index"),
        ([VECTORS["fib"].job, "--tape", "0", "--json"], "not allowed with"),
    ],
)
def test_unusable_input(inspect, arguments, cause):
    assert cause in inspect(*arguments, status=2)


def test_keys_and_proofs_are_short_in_a_shell_and_tables_in_a_notebook(key, traces):
    data = bytes(Prover(key, "cpu").prove(traces))
    decoded = decode_proof(key, data)
    encoded = ProofBytes(data, decoded.shape)
    assert repr(key) == f"<Key: 1 AIR ({MARKUP}), up to 2^10 rows, 5.1 bits>"
    assert (
        repr(decoded)
        == repr(encoded)
        == f"<Proof: {len(data):,} bytes, 1 of 1 AIR, up to 8 rows, for a key of 5.1 bits>"
    )
    assert encoded == pickle.loads(pickle.dumps(encoded)) == data
    for shown in (key, summarize(key, traces), decoded, encoded):
        page = ElementTree.fromstring(f"<div>{shown._repr_html_()}</div>")
        assert MARKUP in [cell.text for cell in page.iter("td")]
        assert {element.tag for element in page.iter()} <= {
            "div",
            "p",
            "br",
            "table",
            "thead",
            "tbody",
            "tr",
            "th",
            "td",
        }


def test_an_archives_values_are_not_read(inspect, monkeypatch):
    monkeypatch.setattr("swirlforge.protocol.npy.inflate", None)
    assert json.loads(inspect(FOLDER / "fib", "--json"))["airs"][0]["height"] == 64
