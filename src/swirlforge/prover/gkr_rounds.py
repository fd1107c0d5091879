"""The sumcheck of one GKR layer, two rounds to a pass (docs/protocol.md, section 8).

Round i sends s(X) = prefix·eq(ξ_i, X)·t(X), where the prefix is eq over the variables bound so far. A pass sums
t(X, Y), which is quadratic in both, on the grid {0, 1, ∞}². The value at (0, 0) follows from the claim.

An *entry* is two nodes, (p0, q0) and (p1, q1). Four neighbouring lanes hold the entries at (0, 0), (1, 0), (0, 1) and
(1, 1), and each sums two points of the grid. A last round that has no partner gets one with ξ and challenge 0.
"""

from collections.abc import Callable, Iterator

from swirlforge.compiler.control import SHUFFLE_LANES, barrier, lane, loop, shuffle, target, when
from swirlforge.compiler.kernel import kernel
from swirlforge.compiler.memory import Ptr, shared_array
from swirlforge.compiler.values import Int, Var, select
from swirlforge.kernels.field import E, F
from swirlforge.kernels.fractions import NODE_RUN, Form, Fraction, Layer, add_fractions
from swirlforge.kernels.hashing import Hasher
from swirlforge.kernels.sumcheck import bind
from swirlforge.kernels.sums import launch_totals
from swirlforge.kernels.tables import eq_at, eq_line, split_level
from swirlforge.kernels.transcript import UNBALANCED_BUS, Channel
from swirlforge.runtime.schedule import first_warp, mapped, own_run, spread

MOST_LAYERS = 31

# The state, in elements of E. Layer j reads ξ from one of two points, and writes the next ξ to the other. Past their
# ends the points hold zeros.
ALPHA, BETA, _MU, _LAMBDA, _CLAIM, _PREFIX = range(6)
PADDINGS = 16
_INVERSES = 64
POINTS = 96
POINT_SIZE = 34
STATE_SIZE = POINTS + 2 * POINT_SIZE

_TILE_BITS = 8
TILE = 1 << _TILE_BITS
"""In entries. eq splits into a factor for the place in the tile, from a *window*, and one for the tile."""
_WINDOW = TILE // 4
_WINDOWS = (MOST_LAYERS + 1) // 2 * _WINDOW


def table_size(layer: int) -> int:
    """In elements of E: all windows, and then the pyramid of eq over ξ's last variables."""
    return _WINDOWS + (2 << max(layer - _TILE_BITS, 0))


def _xi(state: Ptr[E], layer: Int) -> Ptr[E]:
    return state + POINTS + layer % 2 * POINT_SIZE


def _tile_variables(free: Int) -> Int:
    return free - free.min(_TILE_BITS)


@kernel(1)
def make_paddings(state: Ptr[E], count: Int) -> None:
    padding = Var(state[ALPHA])
    for height in loop(0, count):
        (state + PADDINGS)[height] = padding.value
        padding.value *= padding.value


@kernel()
def prepare_layer(count: Int, state: Ptr[E], tables: Ptr[E], layer: Int) -> None:
    """Fill the tables, and each 1/(1 - ξ_i)."""
    xi = _xi(state, layer)
    for item in mapped(count):
        # The last window is never in use, so its warps have time for the inverses.
        round = item - (_WINDOWS - _WINDOW)
        with when(round < layer):
            (state + _INVERSES)[round] = (1 - xi[round]).inverse()
        number, within = divmod(item, _WINDOW)
        with when(2 * number < layer):
            first = (2 * number + 2).min(layer)
            tables[item] = eq_at(xi + first, layer - first, within, layer.min(_TILE_BITS - 2))
        with when(item > _WINDOWS):
            variables, index = split_level(item - _WINDOWS)
            tables[item] = eq_at(xi + (layer - variables), variables, index, _tile_variables(layer))


def _bound_entry(source: Layer, entry: Int, padding: Ptr[E], challenges: Ptr[E]) -> list[Fraction]:
    """Four entries become one."""
    x, y, nodes = challenges[0], challenges[1], source.load(entry * NODE_RUN, NODE_RUN, padding)

    def bound(corner: E, along_x: E, along_y: E, opposite: E) -> E:
        slope = along_x - corner
        return slope * x + (along_y - corner) * y + (opposite - along_y - slope) * (x * y) + corner

    return [(bound(*(p for p, _ in nodes[side::2])), bound(*(q for _, q in nodes[side::2]))) for side in (0, 1)]


def _grid_points(values: list[E]) -> tuple[list[E], list[E]]:
    """The four lanes get (∞, ∞), (1, 0), (0, 1), (1, 1), and then, up to sign, (∞, 0), (1, ∞), (0, ∞), (∞, 1)."""

    def from_lanes(value: E, sources: list[int]) -> E:
        return shuffle(value, [i - i % 4 + sources[i % 4] for i in range(SHUFFLE_LANES)])

    edges = [value - from_lanes(value, [1, 3, 0, 2]) for value in values]
    twists = [edge + from_lanes(edge, [3, 2, 1, 0]) for edge in edges]
    return [select(lane() % 4 == 0, twist, value) for twist, value in zip(twists, values, strict=True)], edges


@kernel(8, cooperative=True, blocks_per_core=2)
def gkr_passes(
    hasher: Hasher,
    form: Form,
    binds: bool,
    /,
    memory: Ptr[F],
    state: Ptr[E],
    tables: Ptr[E],
    messages: Ptr[E],
    padding: Ptr[E],
    layer: Int,
    first_round: Int,
    end_round: Int,
    source: Ptr[F],
    stored: Int,
    bound: Ptr[F],
    spare: Ptr[F],
    claims: Ptr[E],
    q_root: Ptr[E],
    samples: Int,
) -> None:
    """If it `binds`, a pass first binds the source to the last two challenges.

    Only a lone worker can run several passes, and end the layer, which it does if it is to draw `samples`.
    """
    channel = Channel(hasher, memory)
    reading, writing, size = Var(source.base), Var(bound.base), Var(stored)
    for round in loop(first_round, end_round, 2):
        nodes = Layer(Ptr(F, reading.value), size.value, form)
        entries = (nodes.nodes + (4 * NODE_RUN - 1)) // (4 * NODE_RUN) * 4 if binds else nodes.nodes // 2
        tiles = own_run((entries + (TILE - 1)) // TILE)
        pyramid = tables + _WINDOWS + (1 << _tile_variables(layer - round))
        batching = state[_LAMBDA]
        # Every summand is taken less that of the padding. The weights add up to 1, so it is added back once.
        padded = padding[0] * padding[0] * batching
        sums = [Var(E.of(0), varying=True) for _ in range(2)]
        # A summand's weight is a factor for its tile times one for its place. A GPU's lanes fill a tile, and keep
        # their places. A CPU finishes a tile before the next, and so reads memory in order.
        loops: list[tuple[Iterator[Int], Callable[[Int], E]]] = [
            (spread(TILE), lambda within: (tables + round // 2 * _WINDOW)[within // 4]),
            (tiles, pyramid.__getitem__),
        ]
        order = 1 if target().is_gpu else -1
        (outer_items, outer_weight), (inner_items, inner_weight) = loops[::order]
        for outer in outer_items:
            partial = [Var(E.of(0), varying=True) for _ in range(2)]
            for inner in inner_items:
                within, tile = (outer, inner)[::order]
                entry = tile * TILE + within
                with when(entry - entry % target().warp_lanes < entries):
                    if binds:
                        pair = _bound_entry(nodes, entry, padding, _xi(state, layer + 1) + (round - 1))
                        Layer(Ptr(F, writing.value), 2 * entries).store(2 * entry, pair, entry < entries)
                    else:
                        pair = nodes.load(2 * entry, 2, padding)
                    (p0, q0), (p1, q1) = pair
                    points = _grid_points([q0 * batching + p0, q1, p1, q0])
                    summands, weight = [a * b + c * d for a, b, c, d in points], inner_weight(inner)
                    partial[0].value += (summands[0] - select(lane() % 4 == 0, E.of(0), padded)) * weight
                    partial[1].value += summands[1] * weight
            weight = outer_weight(outer)
            for running, part in zip(sums, partial, strict=True):
                running.value += part.value * weight
        with launch_totals([running.value for running in sums], channel.tally, 4) as grid:
            _send_rounds(channel, state, layer, round, messages, grid, padded)
        barrier()
        written = writing.value
        writing.value = select((round - first_round) % 4 == 0, spare.base, bound.base)
        reading.value, size.value = written, 2 * entries
    if binds:
        with when(samples != 0), first_warp():
            last = _xi(state, layer + 1) + (layer - layer.min(1) | 1)
            pair = _bound_entry(Layer(Ptr(F, reading.value), size.value, form), Int.of(0), padding, last)
            _end_layer(channel, state, layer, pair, claims, q_root, samples)


def _quadratic(at_zero: E, at_one: E, leading: E, x: E | F) -> E:
    return (leading * x + (at_one - at_zero - leading)) * x + at_zero


def _send_rounds(
    channel: Channel, state: Ptr[E], layer: Int, first: Int, messages: Ptr[E], grid: Ptr[E], padded: E
) -> None:
    t_ii, t_10, t_01, t_11, t_i0, t_1i, t_0i, t_i1 = grid.load(8)
    xis, buffer = _xi(state, layer), shared_array(E, 4)
    claim, prefix = (Var(value) for value in (state + _CLAIM).load(2))
    at_one, leading = Var(bind(t_10, t_11, xis[first + 1]) + padded), Var(bind(t_i0, t_i1, xis[first + 1]))
    for round in loop(first, (first + 2).min(layer)):
        xi = xis[round]
        t = (claim.value - at_one.value * xi) * (state + _INVERSES)[round], at_one.value, leading.value
        with when(lane() < 3):
            x = F.from_int(lane() + 1)
            buffer[lane()] = (messages + 3 * round)[lane()] = _quadratic(*t, x) * (eq_line(xi, x) * prefix.value)
        channel.exchange(buffer, 3, buffer + 3, 1)
        challenge = _xi(state, layer + 1)[round + 1] = buffer[3]
        claim.value, prefix.value = _quadratic(*t, challenge), eq_line(xi, challenge) * prefix.value
        with when(round == first):
            at_one.value = _quadratic(t_01, t_11, t_i1, challenge) + padded
            leading.value = _quadratic(t_0i, t_1i, t_ii, challenge)
    (state + _CLAIM).store([claim.value, prefix.value])


def _end_layer(
    channel: Channel, state: Ptr[E], layer: Int, pair: list[Fraction], claims: Ptr[E], q_root: Ptr[E], samples: Int
) -> None:
    """Send the four claims, and sample μ and the next layer's λ."""
    ((p0, q0), (p1, q1)), observed = pair, shared_array(E, 5)
    with when(layer == 0):
        p_root, q = add_fractions(*pair)
        observed[0] = q_root[0] = q
        with when(~p_root.is_zero()):
            channel.report(UNBALANCED_BUS)
    claims.store([p0, p1, q0, q1])
    (observed + 1).store([p0, q0, p1, q1])
    skipped = layer.min(1)
    channel.exchange(observed + skipped, 5 - skipped, state + _MU, samples)
    mu, batching = (state + _MU).load(2)
    _xi(state, layer + 1)[0] = mu
    (state + _CLAIM).store([bind(q0, q1, mu) * batching + bind(p0, p1, mu), E.of(1)])
