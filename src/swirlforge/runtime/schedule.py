"""How work is spread over lanes and workers. Kernel bodies take items from these, and are the same on every machine."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import TypeVar

from swirlforge.compiler.control import lane, lanes, loop, target, warp_sum, when, worker, workers
from swirlforge.compiler.memory import Ptr, Record
from swirlforge.compiler.values import Int, Var, Wide, select

R = TypeVar("R", bound=Record)


def mapped(count: Int) -> Iterator[Int]:
    """This lane's item of a `Launcher.map`, if it has one."""
    return tile_items(worker(), count)


def tiles_of(count: Int) -> Int:
    """How many tiles have a lane for each of `count` items."""
    return (count + (lanes() - 1)) // lanes()


def tile_items(tile: Int, count: Int | int, width: int | None = None) -> Iterator[Int]:
    """This lane's item of a tile, if it is below `count`."""
    index = tile * (width or lanes()) + lane()
    with when(index < count):
        yield index


def own_run(tiles: Int) -> Iterator[Int]:
    """This worker's even share of a launch's tiles, in one piece."""
    share = (tiles + workers() - 1) // workers()
    return loop(worker() * share, ((worker() + 1) * share).min(tiles))


def own_tiles(tiles: Int) -> Iterator[Int]:
    """A share in the order that memory serves best: a GPU's workers take turns, and a CPU prefetches a run."""
    return loop(worker(), tiles, workers()) if target().is_gpu else own_run(tiles)


def spread(count: Int | int, width: int | None = None) -> Iterator[Int]:
    """The items below `count`, shared out among the worker's first `width` lanes, by default all."""
    width = width or lanes()
    if isinstance(count, int) and count <= width:
        yield from tile_items(Int.of(0), count, width)
    elif isinstance(count, int) and count % width == 0:
        for tile in loop(0, count // width):
            yield tile * width + lane()
    else:
        for tile in loop(0, (count + (width - 1)) // width):
            yield from tile_items(tile, count, width)


def first_warp() -> AbstractContextManager[None]:
    """The serial parts of a cooperative kernel run in one warp."""
    return when(lane() < target().warp_lanes)


def locate(kind: type[R], work: Ptr[Int]) -> tuple[R, Int]:
    """The row of a `Device.work` list that owns this warp, and the warp's number within the row's run."""
    rows, starts = work[0], work + 1
    passed = Var(Int.of(0), varying=True)
    for index in spread(rows):
        passed.value += select(starts[index] <= worker(), Int.of(1), 0)
    row = warp_sum(passed.value) - 1
    records = Ptr(Wide, (work + ((rows | 1) + 1)).base)
    return kind.read(records, row), worker() - starts[row]
