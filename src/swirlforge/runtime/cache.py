"""Compiled kernels on disk. The cache is disposable: a missing or damaged entry is compiled again.

Machine code is stored under the hash of the text that it was assembled from. A link, under the hash of the package's
source and the kernel's specialisation, names that text, so that a warm start traces nothing.
"""

import hashlib
import inspect
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from importlib.metadata import distributions
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from swirlforge.compiler.ir import listing
from swirlforge.compiler.kernel import Kernel
from swirlforge.compiler.target import Target
from swirlforge.runtime.assemble import assemble, emit_text
from swirlforge.runtime.cache_files import read, write
from swirlforge.runtime.processes import Processes, Task, usable_cores

_WORTH_A_POOL, _NODES = 8, 2000
"""Starting worker processes takes about as long as compiling this many small kernels, or nodes of an AIR."""

T = TypeVar("T")


@dataclass(frozen=True)
class Request:
    kernel: Kernel
    specialisation: tuple[Any, ...]
    target: Target

    @property
    def has_known_source(self) -> bool:
        """A kernel from outside the package may depend on any code, so it gets no link, and is always traced."""
        return self.kernel.body.__module__.startswith("swirlforge.")

    @cached_property
    def key(self) -> str:
        body = self.kernel.body
        source = _package_digest() if self.has_known_source else str(id(body))
        return _digest(source, body.__module__, body.__qualname__, repr(self.specialisation), repr(self.target))


def cached_code(request: Request) -> bytes | None:
    name = read(f"{request.key}.link")
    return read(name.decode()) if name else None


def compile_all(requests: Sequence[Request]) -> list[bytes]:
    """Machine code for each request: from the cache, or else compiled on all cores and stored there."""
    found = {request.key: cached_code(request) for request in requests}
    missing = list({request.key: request for request in requests if found[request.key] is None}.values())
    if missing:
        costs = [1 / _WORTH_A_POOL + sum(getattr(x, "nodes", 0) for x in r.specialisation) / _NODES for r in missing]
        codes = _run_all([_task(_compile, request) for request in missing], costs, "compiling")
        found |= {request.key: code for code, request in zip(codes, missing, strict=True)}
    return [found[request.key] or b"" for request in requests]


def compile_when_idle(requests: Sequence[Request], processes: int) -> Processes:
    """Like `compile_all`, but it returns at once, and the work goes on in the order given."""
    return Processes([_task(_compile, request) for request in requests], processes, idle=True)


def remembered(make: Callable[[T], bytes], subjects: Sequence[T], cost: Callable[[T], float]) -> list[bytes]:
    """`make` of each subject, whose `repr` must say all about it. Costs are in units of starting a pool."""
    names = [_digest(_package_digest(), make.__module__, make.__qualname__, repr(s)) + ".data" for s in subjects]
    found = {name: read(name) for name in names}
    missing = {name: subject for name, subject in zip(names, subjects, strict=True) if found[name] is None}
    if missing:
        results = _run_all([_task(make, s) for s in missing.values()], list(map(cost, missing.values())), "planning")
        for name, result in zip(missing, results, strict=True):
            write(name, result)
            found[name] = result
    return [found[name] or b"" for name in names]


def _task(make: Callable[[T], bytes], subject: T) -> Task:
    return partial(_run_as_version, _package_digest(), make, subject)


def _run_as_version(package_digest: str, make: Callable[[T], bytes], subject: T) -> bytes:
    if package_digest != _package_digest():
        raise RuntimeError("the package has changed on disk since the process that asks imported it")
    return make(subject)


def _run_all(tasks: Sequence[Task], costs: list[float], label: str) -> list[bytes]:
    from tqdm import tqdm

    # The largest go first, so that none is left running alone at the end.
    order = sorted(range(len(tasks)), key=lambda number: -costs[number])
    ordered = [tasks[number] for number in order]
    results = _run_on_all_cores(ordered) if sum(costs) - max(costs) >= 1 else enumerate(task() for task in ordered)
    done = {order[place]: result for place, result in tqdm(results, label, len(tasks), False, disable=None, delay=1)}
    return [done[number] for number in range(len(tasks))]


def _run_on_all_cores(tasks: Sequence[Task]) -> Iterator[tuple[int, bytes]]:
    processes = Processes(tasks, usable_cores())
    try:
        for _ in tasks:
            number, result = processes.results.get()
            # Here a task that failed there gives its result after all, or raises its own error.
            yield number, tasks[number]() if result is None else result
    finally:
        processes.close()


def _compile(request: Request) -> bytes:
    # Another process may have made it meanwhile.
    if code := cached_code(request):
        return code
    program = request.kernel.trace(request.target, *request.specialisation)
    text = emit_text(program)
    if (shown := os.environ.get("SWIRLFORGE_DEBUG")) in ("ir", "code"):
        print(text if shown == "code" else listing(program), file=sys.stderr, flush=True)
    name = _digest(text, request.target.arch, request.target.features, _assembler_digest()) + ".code"
    code = read(name)
    if code is None:
        code = assemble(text, request.target)
        write(name, code)
    if request.has_known_source:
        write(f"{request.key}.link", name.encode())
    return code


def _digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()


def _file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@cache
def _assembler_digest() -> str:
    libraries = (library for name in ("llvmlite", "nvidia-nvjitlink") for library in distributions(name=name))
    return _digest(_file_digest(Path(inspect.getfile(assemble))), *(library.version for library in libraries))


@cache
def _package_digest() -> str:
    """An AIR's tables and its kernels must come from one plan, whose order may depend on Python's and NumPy's."""
    paths = sorted(path for path in Path(__file__).parent.parent.rglob("*") if path.suffix in (".py", ".json"))
    return _digest(_assembler_digest(), sys.implementation.cache_tag, np.__version__, *map(_file_digest, paths))
