"""What a release has stored opens whole in every later one. The files in tests/saved must never be written again."""

from pathlib import Path

from judges import assert_accepted

from swirlforge import Prover, Trace, load_job

FIRST = Path(__file__).parent / "saved" / "0.1.0"


def test_the_arrays_of_a_job():
    traces = load_job(FIRST).traces
    assert list(traces) == [0, 1]
    assert traces[0].common.ravel().tolist() == [0, 0, 2, 1, 0, 0, 0, 1]
    assert traces[0].preprocessed.ravel().tolist() == list(range(8))
    assert traces[1].common.ravel().tolist() == [4, 9, 4, 49]
    assert [part.ravel().tolist() for part in traces[1].cached] == [[2, 3, 2, 7]]
    assert list(traces[1].public_values) == [49]


def test_the_names_and_source_lines_of_a_job():
    job = load_job(FIRST)
    user = job.key.metadata.airs[1]
    assert job.names == ("Tablé", "User", "Absent")
    assert job.key.metadata.buses == {0: "squares"}
    assert (user.column_names, user.public_value_names) == ({"common": ("y[0]",), "cached0": ("x[0]",)}, ("last",))
    assert list(map(str, (*user.interactions, *user.constraints))) == [
        "squares.py:10",
        "squares.py:11 (the last square)",
    ]


def test_a_proof_verifies_and_its_job_gives_it_again():
    job, proof = load_job(FIRST), (FIRST / "proof.bin").read_bytes()
    assert assert_accepted(job.key, proof).traces[1].public_values == (49,)
    assert Prover(job.key, "cpu").prove(job.traces) == proof


def test_the_key_has_the_preprocessed_part_of_an_absent_air():
    job = load_job(FIRST)
    proof = Prover(job.key, "cpu").prove({**job.traces, 2: Trace({"copy": [5, 6]})})
    assert list(assert_accepted(job.key, proof).traces) == [0, 1, 2]
