"""Branches, loops, and the operations by which lanes meet."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

from swirlforge.compiler.target import Target
from swirlforge.compiler.values import Bool, Int, V, Var, Wide, emit, tracing

SHUFFLE_LANES = 16


def target() -> Target:
    return tracing.get().program.target


def lanes() -> int:
    """How many lanes this worker has."""
    return tracing.get().program.lanes


def lane() -> Int:
    return Int(emit("lane", "u32"))


def worker() -> Int:
    return Int(emit("worker", "u32"))


def workers() -> Int:
    return Int(emit("workers", "u32"))


def thread() -> Wide:
    """In a plain entry: this thread's number in the grid."""
    return Wide(emit("thread", "u64"))


def when(condition: Bool) -> AbstractContextManager[None]:
    """The block runs in the lanes where the condition holds, and not at all if there are none."""
    if condition.op.code == "const" and condition.op.attr:
        return nullcontext()
    return tracing.get().nested("if", condition.op)


@contextmanager
def repeat_while(condition: Callable[[], Bool], *, varying: bool = False) -> Iterator[None]:
    """If it is `varying`, each lane leaves when its own condition fails, and only varying variables may change."""
    with tracing.get().nested("loop"):
        holds = condition()
        if not (varying or holds.is_uniform):
            raise TypeError("a loop's condition must be the same in all lanes")
        emit("exit_unless", "void", holds.op)
        yield


def loop(start: Int | int, stop: Int | int, step: Int | int = 1) -> Iterator[Int]:
    """`range` at run time, with uniform bounds: the body of the Python `for` is traced once."""
    counter = Var(Int.of(start))
    with repeat_while(lambda: counter.value < stop):
        index = counter.value
        yield index
        counter.value = index + step


def barrier() -> None:
    """Every lane of the worker waits here, and then sees what the others have stored."""
    emit("barrier" if lanes() > target().warp_lanes else "warp_barrier", "void")


def warp_barrier() -> None:
    emit("warp_barrier", "void")


def fence() -> None:
    """Other workers see this lane's earlier writes before its later ones."""
    emit("fence", "void")


def split_block() -> None:
    """Long straight-line code should call this now and then: LLVM's time grows with the square of a block's length."""
    if not target().is_gpu:
        emit("split", "void")


def call_host(function: Wide, argument: Wide | int = 0) -> Int:
    """On a CPU, call the C function at this address, once for all lanes."""
    return Int(emit("call_host", "u32", function.op, Wide.of(argument).op))


def shuffle(value: V, pattern: Sequence[int]) -> V:
    """In each group of 16 lanes, lane i takes the value of lane pattern[i]."""
    return type(value)(*(emit("shuffle", op.type, op, attr=tuple(pattern)) for op in value.ops))


def warp_sum(value: Int) -> Int:
    return Int(emit("warp_sum", "u32", value.op))


def warp_min(value: Int) -> Int:
    return Int(emit("warp_min", "u32", value.op))
