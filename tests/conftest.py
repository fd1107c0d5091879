"""The machines that kernels are tested on, and a kernel cache that leaves the user's own alone."""

import os
import tempfile
from dataclasses import replace

import pytest
from simulator import SimulatedGpu

from swirlforge.errors import DeviceError
from swirlforge.runtime.choose import open_device

CUDA, CUDA_F64 = (pytest.param(name, marks=pytest.mark.gpu) for name in ("cuda", "cuda-f64"))


def pytest_configure(config):
    # Parallel workers and child processes inherit the variable, and so share the folder.
    if not os.environ.get("SWIRLFORGE_CACHE"):
        folder = tempfile.TemporaryDirectory(prefix="swirlforge-kernels-")
        os.environ["SWIRLFORGE_CACHE"] = folder.name
        config.add_cleanup(folder.cleanup)


def _open(name):
    machine, fast_f64 = name.removesuffix("-f64"), name.endswith("-f64")
    if machine == "simulator":
        return SimulatedGpu(fast_f64=fast_f64)
    if machine == "cpu":
        return open_device("cpu")
    try:
        gpu = open_device("cuda")
    except DeviceError as error:
        pytest.skip(str(error))
    # Every GPU computes in f64, however slowly, so any of them can test both forms of the hash.
    gpu.target = replace(gpu.target, fast_f64=fast_f64)
    # Compiled kernels must be tested on small traces too.
    gpu.launch_cost = 0
    return gpu


@pytest.fixture(scope="module", params=["cpu", "simulator", CUDA])
def device(request):
    return _open(request.param)


@pytest.fixture(scope="module", params=["cpu", "simulator", "simulator-f64", CUDA, CUDA_F64])
def hashing_device(request):
    """Like `device`, with each GPU once for each form of the hash."""
    return _open(request.param)


@pytest.fixture(scope="module", params=["cpu", CUDA_F64])
def real_device(request):
    """For work that is too large to simulate."""
    return _open(request.param)


@pytest.fixture(params=["cpu", pytest.param("simulator", marks=pytest.mark.slow), CUDA_F64])
def new_device(request):
    """Makes devices that hold nothing yet."""
    return lambda: _open(request.param)


@pytest.fixture
def new_gpu():
    return lambda: _open("cuda-f64")
