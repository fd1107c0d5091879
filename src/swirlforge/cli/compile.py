"""`swirlforge compile`"""

from pathlib import Path
from time import perf_counter

from swirlforge import Prover
from swirlforge.cli.errors import explaining
from swirlforge.cli.files import read_key
from swirlforge.cli.report import duration
from swirlforge.cli.terminal import progress, say
from swirlforge.kernels.host_list import compile_host_kernels
from swirlforge.runtime.cache_files import cache_folder, check_writable
from swirlforge.text import counted


def run(key_path: Path, device: str) -> None:
    # A proof does without a cache that it cannot write. Here that would waste all the work.
    folder = cache_folder()
    with explaining(f"write to the cache {folder}"):
        check_writable()
    start = perf_counter()
    with progress("compiling"):
        key = read_key(key_path)
        compile_host_kernels(key.hash)
        prover = Prover(key, device, "compiled")
        prover.compile()
    spent = duration(perf_counter() - start)
    say(f"kernels for {counted(len(key.airs), 'AIR')} on {prover.device.name} are in {folder} ({spent})")
