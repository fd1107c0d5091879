"""The cases that go from an AIR to a verified proof, by Python calls and by commands."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

import swirlforge as sf
from benchmarks.odd import families
from benchmarks.odd.case import Case, Run, random_values
from benchmarks.odd.families import Written
from swirlforge import cli, library

Family = Callable[[int], Written]

_WIDTH = 50


def _job(run: Run, family: Family) -> tuple[sf.Key, dict[str, sf.Trace]]:
    with run.timed("AirBuilder"):
        airs, height, fill = family(run.size)
    key, traces = run.call(sf.keygen, airs, max_height=height), fill()
    run.call(sf.save_job, run.folder / "job", key, traces)
    return key, traces


def whole_path(family: Family, run: Run) -> None:
    key, traces = _job(run, family)
    job, proof_file, device = run.folder / "job", run.folder / "proof", ("--device", run.device)
    run.call(sf.decode_key, run.call(sf.encode_key, key))
    run.call(sf.load_key, job / "key.vk")
    run.call(sf.load_job, job)
    assert run.call(sf.check, key, traces, device=run.device).ok

    with run.timed("Prover"):
        prover = sf.Prover(key, run.device, "tape")
    run.call(prover.compile)
    run.call(prover.peak_bytes, traces)
    proof = run.call(prover.prove, run.call(prover.load, traces))
    run.call(sf.decode_proof, key, proof)
    run.call(sf.verify, key, proof)
    del prover
    with run.timed("summarize"):
        sf.summarize(key, traces)._repr_html_()

    run.command("prove", job, "-o", proof_file, "--tier", "tape", *device)
    run.command("verify", job, proof_file)
    run.command("check", job, *device)
    run.command("inspect", job)


def compiled_tier(family: Family, run: Run) -> None:
    key, traces = _job(run, family)
    tape = run.call(library.build_tape, key.airs[0])
    tape = run.call(library.decode_tape, run.call(library.encode_tape, tape))
    run.call(library.evaluate_tape, tape, sf.load_job(run.folder / "job").traces[0].common, device=run.device)
    run.command("inspect --tape", 0, run.folder / "job")
    run.command("inspect --ptx", 0, run.folder / "job")
    run.command("compile", run.folder / "job", "--device", run.device)
    prover = sf.Prover(key, run.device, "compiled")
    run.call(prover.profile, traces)
    run.command("bench", run.folder / "job", "--runs", 1, "--device", run.device)
    run.command("cache")


def many_jobs(run: Run) -> None:
    key, traces = _job(run._replace(size=16), families.tall)
    with run.timed("Prover.prove_all"):
        list(sf.Prover(key, run.device).prove_all([traces] * run.size))
    jobs = [run.folder / f"job{i}" for i in range(run.size)]
    for job in jobs:
        sf.save_job(job, key, traces)
    run.command("prove", *jobs, "-o", run.folder / "proofs", "--device", run.device)


def wrong_traces(family: Family, run: Run) -> None:
    key, traces = _job(run, family)
    with run.timed("check"):
        str(sf.check(key, traces, device=run.device))
    with run.timed("check, 1,000 failures"):
        str(sf.check(key, traces, device=run.device, limit=1000))
    prover = sf.Prover(key, run.device, "tape")
    run.call(prover.compile)
    for diagnose in (False, True):
        with run.timed(f"Prover.prove, {diagnose=}"), suppress(sf.WrongTraceError):
            prover.prove(traces, diagnose=diagnose)
    run.command("check", run.folder / "job", "--json", "--device", run.device, status=cli.REFUTED)


def layouts(run: Run) -> None:
    """The same values in each layout of memory and of files, as far as the device."""
    air = sf.AirBuilder("Layouts")
    air.assert_bool(air.columns("x", _WIDTH))
    key, values = sf.keygen(air, max_height=run.size), random_values(run.size, _WIDTH) & 1
    prover, job = sf.Prover(key, run.device, "tape"), run.folder / "job"
    run.call_again(sf.commit_matrix, key.params, values, run.device)
    prover.load({0: values})
    for name, array in {
        "column-major": np.asfortranarray(values, np.uint32),
        "row-major": values.astype(np.uint32),
        "64-bit": values,
        "big-endian": values.astype(">i4"),
        "boolean": values.astype(bool),
        "reversed": values[::-1, ::-1],
        "lists": values[: run.size // 8].tolist(),
    }.items():
        run.call(prover.load, {0: array}, note=name)
    run.call(sf.save_job, job, key, {0: values})

    def read(name: str) -> None:
        with run.timed(f"load_job and load, {name}"):
            prover.load(sf.load_job(job).traces)
        run.command("inspect", job, note=name)

    read("loose")
    np.save(job / "0.common.npy", values)
    read("64-bit")
    for path in job.glob("*.npy"):
        path.unlink()
    for name, save in {"archive": np.savez, "compressed": np.savez_compressed}.items():
        save(job / "traces.npz", **{"0.common": values.astype(np.uint32)})
        read(name)


CASES = {
    "many-airs": Case(partial(whole_path, families.many_airs), "AIRs", (2, 30, 300)),
    "wide": Case(partial(whole_path, families.wide), "columns", (70, 7_000, 70_000)),
    "named-columns": Case(partial(whole_path, families.named_columns), "columns", (20, 2_000, 20_000)),
    "tall": Case(partial(whole_path, families.tall), "rows", (1 << 15, 1 << 21, 1 << 24)),
    "lookup-table": Case(partial(whole_path, families.lookup_table), "rows", (1 << 14, 1 << 17, 1 << 20)),
    "many-buses": Case(partial(whole_path, families.many_buses), "buses", (5, 500, 5_000)),
    "long-message": Case(partial(whole_path, families.long_message), "fields", (10, 1_000, 10_000)),
    "deep-expression": Case(partial(whole_path, families.deep_expression), "levels", (20, 2_000, 20_000)),
    "public-values": Case(partial(whole_path, families.public_values), "values", (20, 2_000, 20_000)),
    "cached-parts": Case(partial(whole_path, families.cached_parts), "parts", (2, 12, 120)),
    "many-tables": Case(partial(whole_path, families.many_tables), "AIRs", (2, 30, 300)),
    "running-sums": Case(partial(whole_path, families.running_sums), "columns", (10, 500, 5_000)),
    "bounded-counts": Case(partial(whole_path, families.bounded_counts), "counts", (5, 500, 5_000)),
    "wrong-rows": Case(partial(wrong_traces, partial(families.wrong, width=2)), "rows", (1 << 14, 1 << 17, 1 << 20)),
    "wrong-columns": Case(partial(wrong_traces, partial(families.wrong, 16)), "columns", (5, 500, 5_000)),
    "layouts": Case(layouts, f"rows of {_WIDTH} columns", (1 << 10, 1 << 16, 1 << 19)),
    "many-jobs": Case(many_jobs, "jobs", (2, 4, 40)),
    "compiled": Case(partial(compiled_tier, families.products), "products", (10, 200, 2_000)),
}
