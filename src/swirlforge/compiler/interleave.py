"""Orders a CPU's operations so that neighbours are independent.

A product in F is a chain of slow steps, and a core looks too short a way ahead to find enough other chains by itself.
This is list scheduling, on a rough model of a core.
"""

from heapq import heappop, heappush

from swirlforge.compiler.ir import EFFECTS, Op
from swirlforge.compiler.target import Target

_WIDE_WINDOW, _NARROW_WINDOW = 280, 20
"""How far an operation may move up, with AVX-512 and without. Further, too many values would leave the registers."""
_STEP, _PRODUCT = 16, 24
"""Latencies, in the time that it takes to start one instruction. Twice the true ones did best."""

_IN_ORDER = EFFECTS | {"load", "var", "get"}


def interleave(block: list[Op], target: Target) -> list[Op]:
    window = _WIDE_WINDOW if target.has("avx512f") else _NARROW_WINDOW
    result, run = list[Op](), list[Op]()
    for op in block:
        if op.body is None and op.code not in ("exit_unless", "split"):
            run.append(op)
        else:
            op.body = op.body and interleave(op.body, target)
            result += [*_scheduled(run, window), op]
            run = []
    return result + _scheduled(run, window)


def _scheduled(ops: list[Op], window: int) -> list[Op]:
    """At each step, the earliest operation whose operands are ready."""
    places = {op: place for place, op in enumerate(ops)}
    users: list[list[int]] = [[] for _ in ops]
    awaited, ready_at, last = [0] * len(ops), [0] * len(ops), None
    for place, op in enumerate(ops):
        for before in (*op.args, last) if op.code in _IN_ORDER else op.args:
            if before in places:
                users[places[before]].append(place)
                awaited[place] += 1
        last = op if op.code in _IN_ORDER else last

    order, clock, oldest, seen = list[Op](), 0, 0, 0
    pending: list[tuple[int, int]] = []
    ready: list[int] = []
    while oldest < len(ops):
        for place in range(seen, seen := min(oldest + window, len(ops))):
            if not awaited[place]:
                heappush(pending, (ready_at[place], place))
        clock = clock if ready else max(clock, pending[0][0])
        while pending and pending[0][0] <= clock:
            heappush(ready, heappop(pending)[1])
        op = ops[place := heappop(ready)]
        order.append(op)
        awaited[place] = -1
        is_free = op.stride is not None or op.code in ("lo", "word") or op.code in _IN_ORDER
        done = clock + (0 if is_free else _PRODUCT if "mul" in op.code else _STEP)
        clock += 0 if is_free else 1 + (op.type == "u64" or op.code in ("hi", "mul"))
        for user in users[place]:
            ready_at[user] = max(ready_at[user], done)
            awaited[user] -= 1
            if not awaited[user] and user < seen:
                heappush(pending, (ready_at[user], user))
        while oldest < len(ops) and awaited[oldest] < 0:
            oldest += 1
    return order
