"""Job folders load as users have them, and bad ones are refused by name."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from vectors_index import VECTORS, job_of

from swirlforge import Prover, verify
from swirlforge.errors import InvalidJobError
from swirlforge.protocol.field import P
from swirlforge.protocol.job import load_job
from swirlforge.protocol.trace import check_traces

# One AIR with every kind of part.
VECTOR = VECTORS["preprocessed-cached"]


@pytest.fixture
def arrays():
    with np.load(VECTOR.job / "traces.npz") as archive:
        return dict(archive)


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "dossier à trous"
    folder.mkdir()
    shutil.copyfile(VECTOR.key, folder / "key.vk")
    (folder / "names.json").write_text('["Fib"]')
    return folder


def save_archive(folder, arrays):
    np.savez(folder / "traces.npz", **arrays)


def save_loose(folder, arrays):
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)


both_forms = pytest.mark.parametrize("save", [save_archive, save_loose])


def refused(folder, message):
    with pytest.raises(InvalidJobError, match=re.escape(message)):
        load_job(folder)


@both_forms
@pytest.mark.parametrize(("dtype", "order"), [("<u4", "F"), (">u4", "C"), (">i8", "F"), ("<u8", "C"), ("<i4", "C")])
def test_any_integer_type_and_order(folder, arrays, save, dtype, order):
    save(folder, {name: array.astype(dtype, order=order) for name, array in arrays.items()})
    job = load_job(folder)
    trace = job.traces[0]
    for part, matrix in zip(["common", "preprocessed", "cached0", "cached1"], trace.parts, strict=True):
        assert np.array_equal(matrix, arrays[f"0.{part}"])


@both_forms
@pytest.mark.parametrize("order", "CF")
def test_every_integer_type_gives_the_same_proof(tmp_path, save, order):
    key = job_of("fib").key
    shutil.copyfile(VECTORS["fib"].key, tmp_path / "key.vk")
    rows, public = np.array([[0, 1], [1, 1], [1, 2], [2, 3], [3, 5], [5, 8], [8, 13], [13, 21]]), np.array([0, 1, 21])
    prover, proofs = Prover(key, "cpu"), set()
    for dtype in (f"{end}{kind}{size}" for end in "<>" for kind in "iu" for size in (1, 2, 4, 8)):
        save(tmp_path, {"0.common": rows.astype(dtype, order=order), "0.public": public.astype(dtype)})
        proofs.add(prover.prove(load_job(tmp_path).traces))
    (proof,) = proofs
    assert verify(key, proof).traces[0].public_values == (0, 1, 21)


def test_loose_arrays_are_mapped_and_a_transcript_is_no_trace(folder, arrays):
    save_loose(folder, arrays | {"transcript": np.zeros(3)})
    assert isinstance(load_job(folder).traces[0].common, np.memmap)


def test_only_airs_with_a_common_part_are_present():
    assert list(job_of("fib-optional").traces) == [1, 3]


@both_forms
@pytest.mark.parametrize("public", [{}, {"0.public": np.array([])}])
def test_no_public_values_may_be_left_out_or_empty(tmp_path, save, public):
    shutil.copyfile(VECTORS["send-receive"].key, tmp_path / "key.vk")
    save(tmp_path, {"0.common": np.zeros((1, 2), np.uint8)} | public)
    job = load_job(tmp_path)
    assert len(job.traces[0].public_values) == 0
    assert job.names == ("AIR 0", "AIR 1")


def changed(name, change):
    return lambda arrays: arrays | {name: change(arrays[name])}


def without(*names):
    return lambda arrays: {name: array for name, array in arrays.items() if name not in names}


def also(name):
    return lambda arrays: arrays | {name: arrays["0.common"]}


BAD_ARRAYS = {
    "AIR 0 (Fib), common part: it has 0 columns, and the key says": changed("0.common", lambda a: a[:, :0]),
    "AIR 0 (Fib), common part: its height, 3, is not a power of two": changed("0.common", lambda a: a[:3]),
    "AIR 0 (Fib), common part: its height, 0, is not a power of two": changed("0.common", lambda a: a[:0]),
    "AIR 0 (Fib), cached1 part: it has 2 rows, but the common part has": changed("0.cached1", lambda a: a[:2]),
    "AIR 0 (Fib), cached0 part: it holds float64, not integers": changed("0.cached0", lambda a: a / 1),
    "AIR 0 (Fib), preprocessed part: it holds complex128": changed("0.preprocessed", lambda a: a * 1j),
    "AIR 0 (Fib), common part: its shape is (), not (height, width)": changed("0.common", lambda a: a[0, 0]),
    "AIR 0 (Fib): the preprocessed part is missing": without("0.preprocessed"),
    "AIR 0 (Fib): the cached0 part is missing": without("0.cached0"),
    "AIR 0 (Fib): the cached1 part is missing": without("0.cached1"),
    "AIR 0 (Fib): there is a cached2 part, but the key has no such part": also("0.cached2"),
    "there are no traces": without("0.common"),
    "unknown name '0.comon'": also("0.comon"),
    "unknown name '00.common'": also("00.common"),
    "has the array 1.common, but the key has 1 AIRs": also("1.common"),
    "is truncated, damaged or in another format": changed("0.common", lambda a: a.astype(object)),
}


@both_forms
@pytest.mark.parametrize("message", BAD_ARRAYS)
def test_bad_arrays(folder, arrays, save, message):
    save(folder, BAD_ARRAYS[message](arrays))
    refused(folder, message)


@both_forms
@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, 2], "AIR 0: there are 2 public values, and the key says 3"),
        ([[1, 2, 3]], "AIR 0: the public values have shape (1, 3)"),
        ([0, P, 0], f"AIR 0, public value 1: {P} is not below p"),
        ([0.0, 1.0, 2.0], "AIR 0, public value 0: it is a float, not an integer"),
    ],
)
def test_bad_public_values(tmp_path, save, values, message):
    shutil.copyfile(VECTORS["fib"].key, tmp_path / "key.vk")
    save(tmp_path, {"0.common": np.zeros((4, 2), np.uint32), "0.public": np.array(values)})
    refused(tmp_path, message)


def test_missing_files(folder):
    refused(folder / "elsewhere", "No such file or directory")
    refused(folder / "key.vk", "Not a directory")
    refused(folder, "has no traces")
    (folder / "key.vk").unlink()
    refused(folder, "it has no key.vk")


def test_both_forms_at_once(folder, arrays):
    save_archive(folder, arrays)
    save_loose(folder, arrays)
    refused(folder, "has both traces.npz and loose arrays")


@pytest.mark.parametrize(("save", "file"), [(save_archive, "traces.npz"), (save_loose, "0.common.npy")])
def test_truncated_files(folder, arrays, save, file):
    save(folder, arrays)
    data = (folder / file).read_bytes()
    for size in (0, 5, 60, len(data) - 1):
        (folder / file).write_bytes(data[:size])
        refused(folder, f"{file} is truncated")


@pytest.mark.parametrize(
    ("content", "shown"),
    [
        (b'\xef\xbb\xbf[\r\n"Fib"\r\n]\r\n', "Fib"),
        ('["Fibé<2>"]'.encode(), "Fibé<2>"),
        (json.dumps(["a\x1b[2J\nb\u202e"]).encode(), r"a\x1b[2J\nb\u202e"),
        (b'[""]', "AIR 0"),
    ],
)
def test_names(folder, arrays, content, shown):
    save_archive(folder, arrays)
    (folder / "names.json").write_bytes(content)
    assert load_job(folder).names == (shown,)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'["Fib"', "names.json is truncated"),
        (b'["\xff"]', "names.json is truncated, damaged"),
        (b'{"0": "Fib"}', "is not a list of strings"),
        (b"[1]", "is not a list of strings"),
        (b'["a", "b"]', "has 2 names, but the key has 1 AIRs"),
    ],
)
def test_bad_names(folder, content, message):
    (folder / "names.json").write_bytes(content)
    refused(folder, message)


@pytest.mark.parametrize(
    ("dtype", "value", "fault"),
    [("<u4", P, "is not below p"), (">u8", 2**32, "is not below p")],
)
def test_the_first_bad_cell_is_named(dtype, value, fault):
    job = job_of("fib")
    common = np.zeros((8, 2), dtype, order="F")
    common[5, 1] = common[6, 0] = value
    with pytest.raises(InvalidJobError, match=rf"AIR 0 \(Fib\), common part, row 5, column 1: {value} {fault}"):
        Prover(job.key, "cpu", names=["Fib"]).load({0: replace(job.traces[0], common=common)})


@pytest.mark.parametrize(
    ("index", "changes", "message"),
    [
        (-1, {}, "there is a trace for AIR -1"),
        (0, {"common": [[0, 1], [2]]}, "its rows differ in length"),
        (0, {"preprocessed": np.zeros((64, 1), int)}, "there is a preprocessed part, but the key has none"),
        (0, {"public_values": [0, 1, 2**70]}, f"public value 2: {2**70} is not below p"),
    ],
)
def test_bad_traces_from_python(index, changes, message):
    job = job_of("fib")
    with pytest.raises(InvalidJobError, match=message):
        check_traces(job.key, {index: replace(job.traces[0], **changes)})
