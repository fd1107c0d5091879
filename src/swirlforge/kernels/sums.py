"""Sums of field elements across lanes and workers. They go through 64-bit integers, which are exact in any order."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from swirlforge.compiler.control import (
    SHUFFLE_LANES,
    barrier,
    fence,
    lane,
    lanes,
    loop,
    shuffle,
    target,
    warp_barrier,
    warp_sum,
    when,
    workers,
)
from swirlforge.compiler.memory import Ptr, shared_array
from swirlforge.compiler.values import Int, Var, Wide, cast
from swirlforge.kernels.field import E, F, pairwise_total
from swirlforge.runtime.schedule import first_warp, spread

SUM_WORDS = 8
"""An E that is being summed takes four 64-bit integers."""

_FIRST_COUNTER = 16
"""In 64-bit integers: the count of finished workers has a cache line to itself."""
TALLY_WORDS = 2 * (_FIRST_COUNTER + 32)


def sum_over(count: Int | int, term: Callable[[Int], E]) -> E:
    """In each lane by itself."""
    result = Var(E.of(0), varying=True)
    for index in loop(0, count):
        result.value += term(index)
    return result.value


def _warp_integer(value: F) -> Wide:
    word = cast(Int, value)
    return warp_sum(word >> 16).widening_mul(1 << 16) + Wide.pack(warp_sum(word & 0xFFFF))


def warp_total(value: E) -> E:
    """The sum over a warp, all of whose lanes must be active."""
    return E.from_coefficients(F.from_sum(_warp_integer(coefficient)) for coefficient in value.coefficients)


def accumulate(sums: Ptr[Wide], value: E) -> None:
    """Add a warp's values to the four integers at `sums`."""
    for position, coefficient in enumerate(value.coefficients):
        (sums + position).atomic("add", _warp_integer(coefficient))


def read_sum(sums: Ptr[Wide]) -> E:
    return E.from_coefficients(F.from_sum(integer) for integer in sums.load(4))


@contextmanager
def launch_totals(values: Sequence[E], tally: Ptr[Wide], classes: int = 1) -> Iterator[Ptr[E]]:
    """Sum each value over a cooperative launch. The block runs once, in one warp of the last worker.

    Lanes are summed apart by their number modulo `classes`, and the totals are [value][class]: at most 8 of them. The
    tally, of `TALLY_WORDS`, must be zero, and is zero again afterwards.
    """
    for bit in range(classes.bit_length() - 1, SHUFFLE_LANES.bit_length() - 1):
        values = [value + shuffle(value, [i ^ 1 << bit for i in range(SHUFFLE_LANES)]) for value in values]
    count, groups = len(values) * classes, lanes() // SHUFFLE_LANES
    totals = shared_array(E, count * groups)
    group, member = divmod(lane(), SHUFFLE_LANES)
    for position, value in enumerate(values):
        (totals + group * count + position * classes + member).store([value], member < classes)
    barrier()
    with first_warp():
        words, counters = totals.view(F), tally + _FIRST_COUNTER
        for word in spread(4 * count, target().warp_lanes):
            words[word] = pairwise_total([(words + 4 * count * other)[word] for other in range(groups)])
        finished = Var(Int.of(1))
        with when(workers() > 1):
            for word in spread(4 * count, target().warp_lanes):
                (counters + word).atomic("add", Wide.pack(cast(Int, words[word])))
            finished.value = count_finished(tally)
            with when(finished.value == workers()):
                for word in spread(4 * count, target().warp_lanes):
                    words[word] = F.from_sum((counters + word).atomic("exchange", Wide.of(0)))
        warp_barrier()
        with when(finished.value == workers()):
            yield totals


def count_finished(tally: Ptr[Wide]) -> Int:
    """How many workers have come here, this one included. The last sees all their atomics, and resets the count."""
    # One lane counts for the warp, so the others' accesses are ordered through it.
    warp_barrier()
    fence()
    finished = tally.atomic("add", Wide.of(1)).low + 1
    with when(finished == workers()):
        fence()
        warp_barrier()
        tally[0] = Wide.of(0)
    return finished
