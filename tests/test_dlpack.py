"""Arrays pass between libraries and swirlforge without copies, and in the order of their streams."""

import ctypes
import gc
import weakref

import numpy as np
import pytest
from simulator import SimulatedGpu
from vectors_index import VECTORS, job_of

from swirlforge import InvalidJobError, P, Prover, Trace, columns, library
from swirlforge.arrays.dlpack import CUDA, HOST, borrow

VALUES = np.arange(-40, 88).reshape(16, 8)
TYPES = ["bool", "int8", "uint8", "int16", "int32", "int64"]


class Foreign:
    """Shows nothing of an array but DLPack, and notes how it is asked."""

    def __init__(self, array, is_old=False):
        self._array, self._is_old, self.streams = array, is_old, []

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()

    def __dlpack__(self, stream=None, **newer):
        if newer and self._is_old:
            raise TypeError("unexpected keyword")
        self.streams.append(stream)
        return self._array.__dlpack__(stream=stream, **newer)


@pytest.fixture(scope="module")
def gpu():
    """A simulator that claims to be the first GPU."""
    device = SimulatedGpu()
    device.dlpack_device, device.dlpack_stream = (CUDA, 0), 1234
    return device


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize("dtype", TYPES)
def test_an_array_on_the_host(dtype, is_old):
    array = VALUES.astype(dtype)[1::2, ::-3]
    assert np.array_equal(columns.field(Foreign(array, is_old)), array.astype(np.int64) % P)


def test_an_array_is_given_back_and_a_result_lives_as_long_as_its_user():
    array = VALUES.copy()
    alive, result = weakref.ref(array), columns.field(Foreign(array))
    shared = np.from_dlpack(result)
    assert shared.ctypes.data == result.view.address
    del array, result
    gc.collect()
    columns.field(np.zeros_like(VALUES))
    assert alive() is None and np.array_equal(shared, VALUES % P)


def test_floats_are_refused():
    with pytest.raises(InvalidJobError, match="it holds float32, not integers; make it with an integer dtype"):
        columns.field(Foreign(np.zeros(2, np.float32)))


def test_an_array_on_the_device_stays_there_and_learns_our_stream(gpu, monkeypatch):
    foreign = Foreign(columns.field(VALUES, device=gpu)[:, 1:6])
    assert foreign.__dlpack_device__() == (CUDA, 0)
    monkeypatch.setattr(gpu, "upload", None)
    assert np.array_equal(columns.multiply(foreign, 3, device=gpu), VALUES[:, 1:6] * 3 % P)
    assert foreign.streams == [1234]


def test_an_array_on_another_device_comes_through_the_host(gpu):
    foreign = Foreign(columns.field(VALUES, device=gpu))
    assert np.array_equal(columns.field(foreign, device="cpu"), VALUES % P)
    with pytest.raises(BufferError, match="cannot be shared"):
        foreign.__dlpack__(dl_device=(CUDA, 1))


@pytest.mark.parametrize(
    ("on_gpu", "place", "copy", "flags"),
    [
        (False, None, None, 0),
        (False, HOST, True, 2),
        (True, None, None, 0),
        (True, None, True, 2),
        (True, HOST, None, 2),
    ],
)
def test_a_copy_is_flagged_as_one(gpu, on_gpu, place, copy, flags):
    result = columns.field(VALUES, device=gpu if on_gpu else "cpu")
    capsule = result.__dlpack__(max_version=(1, 0), dl_device=place, copy=copy)
    assert words_of(capsule)[3] == flags


def test_an_empty_array_on_the_device_has_no_address(gpu):
    assert borrow(columns.field(VALUES, device=gpu)[:0], None).address == 0


def test_another_major_version_is_refused(monkeypatch):
    capsule, foreign = VALUES.__dlpack__(max_version=(1, 0)), Foreign(VALUES)
    words_of(capsule)[0] = 2
    monkeypatch.setattr(foreign, "__dlpack__", lambda **_: capsule)
    with pytest.raises(InvalidJobError, match="version 2 of DLPack"):
        columns.field(foreign)


def words_of(capsule):
    """As dlpack.h has them: the version, the manager's context, its deleter and the flags."""
    content = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = content(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    return (ctypes.c_uint64 * 4).from_address(address)


def to_library(name, array, device):
    """An array of that library on that device, and the library's `from_dlpack`, whose results have `tolist`."""
    module, on_gpu = pytest.importorskip(name), device.target.is_gpu
    if name == "torch":
        if on_gpu and not module.cuda.is_available():
            pytest.skip("this PyTorch has no CUDA")
        return module.from_numpy(np.array(array)).to("cuda" if on_gpu else "cpu"), module.from_dlpack
    if name == "jax":
        if on_gpu and module.default_backend() != "gpu":
            pytest.skip("this JAX has no CUDA")
        return module.device_put(array, module.devices("gpu" if on_gpu else "cpu")[0]), module.dlpack.from_dlpack
    if not on_gpu:
        pytest.skip("CuPy has no arrays on the host")
    return module.asarray(array), module.from_dlpack


@pytest.fixture(params=["cupy", "torch", "jax"])
def library_name(request, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return request.param


def test_each_library_s_arrays_are_proved(real_device, library_name):
    job = job_of("fib")
    common, public = (np.asarray(part, np.int32) for part in (job.traces[0].common, job.traces[0].public_values))
    prover = Prover(job.key, real_device, "tape")
    for order in (np.ascontiguousarray, np.asfortranarray):
        matrix, values = (to_library(library_name, order(part), real_device)[0] for part in (common, public))
        assert prover.prove({0: Trace(matrix, public_values=values)}) == VECTORS["fib"].proof.read_bytes()


@pytest.mark.parametrize("dtype", TYPES)
def test_results_return_to_each_library(real_device, library_name, dtype):
    array, from_dlpack = to_library(library_name, VALUES.astype(dtype), real_device)
    result = columns.multiply(array, 3)
    assert result.__dlpack_device__() == real_device.dlpack_device
    assert from_dlpack(result).tolist() == (VALUES.astype(dtype).astype(np.int64) * 3 % P).tolist()


@pytest.mark.gpu
def test_work_on_the_producer_s_stream_is_waited_for():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no GPU")
    values = torch.zeros(1 << 12, dtype=torch.int32, device="cuda")
    library.mle_interpolate(values)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        values += 5
        assert library.mle_interpolate(values).tolist() == [5] + [0] * (len(values) - 1)
