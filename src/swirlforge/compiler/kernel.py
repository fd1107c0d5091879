"""Kernels: Python functions that are traced into programs.

    @kernel()
    def scale(factor: int, /, values: Ptr[F], count: Int) -> None: ...

Positional-only parameters *specialise* the kernel: they are Python values, known while tracing, and their `repr` must
say all about them. The others are arguments of a launch, and their annotations give their types.
"""

import importlib
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, get_type_hints

from swirlforge.compiler.control import when, worker, workers
from swirlforge.compiler.interleave import interleave
from swirlforge.compiler.ir import Builder, Program
from swirlforge.compiler.memory import from_slot
from swirlforge.compiler.passes import remove_dead_code
from swirlforge.compiler.reductions import lower_field
from swirlforge.compiler.target import Target
from swirlforge.compiler.values import V, Wide, emit, tracing


@dataclass(frozen=True)
class Kernel:
    body: Callable[..., None]
    warps: int
    cooperative: bool
    blocks_per_core: int
    persistent: bool

    @property
    def name(self) -> str:
        return self.body.__name__

    @property
    def arguments(self) -> list[str]:
        parameters = inspect.signature(self.body).parameters.values()
        return [parameter.name for parameter in parameters if parameter.kind is not parameter.POSITIONAL_ONLY]

    def lanes(self, target: Target) -> int:
        return target.warp_lanes * (self.warps if self.cooperative and target.is_gpu else 1)

    def workers_per_block(self, target: Target) -> int:
        return self.warps if target.is_gpu and not self.cooperative else 1

    def trace(self, target: Target, *specialisation: Any) -> Program:
        """The program for this target, ready for an emitter."""
        names, annotations = self.arguments, get_type_hints(self.body)
        packed = self.workers_per_block(target)
        program = Program(self.name, target, self.lanes(target), packed, len(names), self.blocks_per_core)

        def body(*slots: Wide) -> None:
            with when(worker() < workers()):
                self.body(*specialisation, *(from_slot(annotations[n], s) for n, s in zip(names, slots, strict=True)))

        return _trace_entry(program, body)

    def __reduce__(self) -> tuple[Any, ...]:
        # The module's attribute is this object, not its function, so pickle cannot find the function by name.
        return _find_kernel, (self.body.__module__, self.name)


def trace_plain(name: str, parameters: Sequence[str], target: Target, body: Callable[..., None]) -> Program:
    """A GPU entry for other hosts. `body` takes a `Wide` for each parameter, and its threads must never meet."""
    return _trace_entry(Program(name, target, target.warp_lanes, 1, len(parameters), 0, tuple(parameters)), body)


def subroutine(function: Callable[..., V]) -> Callable[..., V]:
    """The function, compiled once for a kernel and then called, for code that would take long to compile inline.

    Its arguments and its result are all `Int`, all `Wide` or all `Real`. It touches no memory and calls no other.
    """

    def call(*arguments: V) -> V:
        caller, kind = tracing.get().program, type(arguments[0])
        if (function, kind) not in caller.subroutines:

            def body() -> None:
                values = (kind(emit("argument", kind.TYPE, attr=index)) for index in range(len(arguments)))
                emit("return", "void", function(*values).op)

            name = f"subroutine{len(caller.subroutines)}"
            caller.subroutines[function, kind] = _trace(
                Program(name, caller.target, caller.lanes, 1, len(arguments)), body
            )
        return kind(emit("call", kind.TYPE, *(a.op for a in arguments), attr=caller.subroutines[function, kind]))

    return call


def _trace_entry(program: Program, body: Callable[..., None]) -> Program:
    return _trace(program, lambda: body(*(Wide(emit("param", "u64", attr=i)) for i in range(program.parameters))))


def _trace(program: Program, body: Callable[[], None]) -> Program:
    token = tracing.set(Builder(program))
    try:
        body()
    finally:
        tracing.reset(token)
    remove_dead_code(program)
    program = lower_field(program)
    remove_dead_code(program)
    if not program.target.is_gpu:
        program.body = interleave(program.body, program.target)
    return program


def _find_kernel(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


def kernel(
    warps: int = 4, *, cooperative: bool = False, blocks_per_core: int = 0, persistent: bool = False
) -> Callable[[Callable[..., None]], Kernel]:
    """Declare a kernel whose GPU blocks have `warps` warps.

    Each warp is a worker of its own, unless the kernel is `cooperative`: then the whole block is one worker, with
    shared arrays and barriers. On a CPU a worker is always one vector of lanes. The few workers of a `persistent`
    kernel run long, so each gets a thread.
    """
    return lambda body: Kernel(body, warps, cooperative, blocks_per_core, persistent)
