"""WHIR (docs/protocol.md, section 11).

f stays a list of coefficients, and the claim is kept as Σ_i f[i]·w[i]. In that basis `mob` is eq(v, i), and the weight
of a point z is z^i. So F's table is never built.
"""

from swirlforge.compiler.control import lane, lanes, loop, when, worker
from swirlforge.compiler.kernel import kernel
from swirlforge.compiler.memory import Ptr, Record
from swirlforge.compiler.values import Bool, Int, Var, Wide
from swirlforge.kernels.field import E, F
from swirlforge.kernels.hashing import Hasher
from swirlforge.kernels.merkle import Tree
from swirlforge.kernels.mle import ChunkRun, make_message
from swirlforge.kernels.ntt import Encoder, root_power
from swirlforge.kernels.sumcheck import bind_product, product_round, weighted_sum
from swirlforge.kernels.sums import launch_totals
from swirlforge.kernels.tables import OUTER_BITS, outer_product
from swirlforge.kernels.transcript import Channel
from swirlforge.protocol.hashing import DIGEST_WORDS
from swirlforge.prover.instance import E_WORDS, Instance, Workshop
from swirlforge.runtime.device import Buffer
from swirlforge.runtime.schedule import mapped, own_tiles, tile_items, tiles_of
from swirlforge.runtime.words import copy_words


class _Cells(Record):
    """A matrix within the stacked columns that it touches."""

    start: Ptr[F]
    """Where the first of those columns would start, if the matrix filled it."""
    first_column: Int
    columns: Int
    first_row: Int
    end_row: Int
    """In the last column."""


@kernel()
def batch_columns(height: Int, batched: Ptr[E], matrices: Ptr[Wide], count: Int, mus: Ptr[E]) -> None:
    """Σ_j μ^j·S_j, straight from the traces."""
    for row in mapped(height):
        result = Var(E.of(0), varying=True)
        for number in loop(0, count):
            matrix = _Cells.read(matrices, number)
            after_start, before_end = row >= matrix.first_row, row < matrix.end_row

            def cell(j: Int, exists: Bool) -> F:
                inside = exists & (after_start | (j != 0)) & (before_end | (j + 1 != matrix.columns))
                return (matrix.start.advance(j, height) + row).load(1, inside)[0]

            with when((matrix.columns > 1) | after_start & before_end):
                weights = mus + matrix.first_column
                result.value += weighted_sum(matrix.columns, lambda j, exists: (weights + j).load(1, exists)[0], cell)
        batched[row] = result.value


@kernel(1)
def expand_point(v: Ptr[E], u: Ptr[E], l_skip: Int, n_stack: Int) -> None:
    power = Var(u[0])
    for index in loop(0, l_skip):
        v[index] = power.value
        power.value *= power.value
    for index in loop(0, n_stack):
        v[l_skip + index] = u[index + 1]


@kernel()
def split_coefficients(count: Int, columns: Ptr[F], values: Ptr[E]) -> None:
    for index in mapped(count):
        for number, coefficient in enumerate(values[index].coefficients):
            columns.advance(count, number)[index] = coefficient


@kernel(8, cooperative=True)
def send_dot(hasher: Hasher, /, memory: Ptr[F], left: Ptr[E], right: Ptr[E], count: Int, message: Ptr[E]) -> None:
    channel, running = Channel(hasher, memory), Var(E.of(0), varying=True)
    for tile in own_tiles(tiles_of(count)):
        for index in tile_items(tile, count):
            running.value += left[index] * right[index]
    with launch_totals([running.value], channel.tally) as totals:
        message[0] = totals[0]
        channel.exchange(totals, 1, message, 0)


@kernel()
def query_powers(table: Ptr[F], samples: Ptr[F], twiddles: Ptr[F], depth: Int) -> None:
    """For each query, the powers of its point that the lanes of a warp number."""
    (table + worker() * lanes())[lane()] = root_power(twiddles, depth, samples[worker()].to_int() * lane())


@kernel()
def add_weights(
    count: Int,
    weights: Ptr[E],
    z_powers: Ptr[E],
    gammas: Ptr[E],
    samples: Ptr[F],
    queries: Int,
    lane_powers: Ptr[F],
    twiddles: Ptr[F],
    depth: Int,
) -> None:
    for index in mapped(count):

        def power(query: Int, exists: Bool) -> F:
            query = query.min(queries - 1)
            first = root_power(twiddles, depth, samples[query].to_int() * (worker() * lanes()))
            return (lane_powers + query * lanes())[lane()] * first

        in_domain = weighted_sum(queries, lambda query, exists: (gammas + 2 + query).load(1, exists)[0], power)
        weights[index] += z_powers[index] * gammas[1] + in_domain


class Whir:
    def __init__(self, shop: Workshop) -> None:
        self._shop, device, params = shop, shop.device, shop.params
        self._batch, self._message = device.kernel(batch_columns), device.kernel(make_message, E, params.l_skip)
        self._expand, self._outer = device.kernel(expand_point), device.kernel(outer_product)
        self._rounds = [device.kernel(product_round, shop.hasher, "coefficients", binds) for binds in (False, True)]
        self._bind, self._copy = device.kernel(bind_product, "coefficients"), device.kernel(copy_words)
        self._split, self._dot = device.kernel(split_coefficients), device.kernel(send_dot, shop.hasher)
        self._query_powers, self._add_weights = device.kernel(query_powers), device.kernel(add_weights)
        self._encoders = [
            Encoder(
                device, shop.twiddles, params.log_stacked_height - params.k * i, params.log_blowup + (params.k - 1) * i
            )
            for i in range(1, params.whir_rounds)
        ]

    def run(self, instance: Instance, u: Buffer) -> None:
        shop, messages, params = self._shop, instance.messages, self._shop.params
        tables, trees = self._first_tables(instance, u), instance.trees
        for round, queries in enumerate(params.query_counts):
            tables = self._fold(instance, tables, round)
            length, is_last = tables.words // (2 * E_WORDS), round == params.whir_rounds - 1
            if is_last:
                self._copy.map(E_WORDS * length, messages.at("final_polynomial"), tables)
                shop.transcript.exchange(tables, E_WORDS * length)
            else:
                tree, z_powers = self._commit(instance, tables, length, round)

            # γ is sampled right after the queries, which are placed so that it is aligned.
            drawn = shop.device.empty(-(-queries // E_WORDS) * E_WORDS + E_WORDS)
            gamma = drawn.at(drawn.words - E_WORDS)
            samples = gamma - 4 * queries
            shop.transcript.grind(
                params.query_pow_bits, messages.at("query_witnesses", word=round), samples, queries + E_WORDS
            )
            for number, opened in enumerate(trees):
                fields = (
                    (("opened_values", "value_siblings"), round - 1)
                    if round
                    else (("opened_rows", "row_siblings"), number)
                )
                shop.merkle.open(opened, samples, queries, *(messages.at(field, fields[1]) for field in fields[0]))
            if not is_last:
                depth = params.log_codeword_height - round - params.k
                gammas, lane_powers = (
                    shop.powers(gamma, queries + 2),
                    shop.device.empty(queries * self._add_weights.lanes),
                )
                self._query_powers(queries, lane_powers, samples, shop.twiddles, depth)
                weights = tables.at(E_WORDS * length)
                self._add_weights.map(
                    length, weights, z_powers, gammas, samples, queries, lane_powers, shop.twiddles, depth
                )
                trees = [tree]

    def _first_tables(self, instance: Instance, u: Buffer) -> Buffer:
        """f, and then w."""
        shop, shape, params = self._shop, instance.shape, self._shop.params
        m, height = params.log_stacked_height, 1 << params.log_stacked_height
        mu = shop.elements(1)
        shop.transcript.grind(params.mu_pow_bits, instance.messages.at("mu_witness"), mu, E_WORDS)
        rows = []
        for commitment in shape.commitments:
            for matrix in commitment.matrices:
                trace = instance.traces[matrix.trace]
                first_column, first_row = divmod(matrix.first_cell, height)
                last_column, last_row = divmod(first_row + (matrix.width << trace.shape.log_lifted_height) - 1, height)
                row = _Cells.row(
                    start=trace.parts[matrix.part].spread - 4 * first_row,
                    first_column=commitment.first_stacked_column + first_column,
                    columns=last_column + 1,
                    first_row=first_row,
                    end_row=last_row + 1,
                )
                rows.append(row)
        tables, chunks = shop.elements(2 * height), height >> params.l_skip
        run = ChunkRun.row(source=tables.address, destination=tables.address, chunks=chunks)
        matrices, work = shop.device.table(rows), shop.device.work([(self._message.tiles(chunks), run)])
        self._batch.map(height, tables, matrices, len(rows), shop.powers(mu.address, shape.stacked_columns))
        # Making a message is linear, so it is done once, to the batch.
        self._message.over(work)

        v, low_bits = shop.elements(m), min(m, OUTER_BITS)
        self._expand(1, v, u, params.l_skip, params.n_stack)
        low, high = shop.eq_pyramid(v.address, low_bits), shop.eq_pyramid(v.at(E_WORDS * low_bits), m - low_bits)
        self._outer.map(height, tables.at(E_WORDS * height), low.level(low_bits), high.level(m - low_bits))
        return tables

    def _fold(self, instance: Instance, tables: Buffer, round: int) -> Buffer:
        shop, messages, k = self._shop, instance.messages, self._shop.params.k
        challenge, pairs = shop.elements(1), tables.words // (4 * E_WORDS)
        for step in range(k):
            number, launch = k * round + step, self._rounds[step > 0]
            bound = shop.elements(4 * (pairs >> step)) if step else tables
            workers = shop.reducing_workers(launch.tiles(pairs >> step))
            message = messages.at("whir_rounds", word=2 * E_WORDS * number)
            launch(workers, shop.transcript, bound, tables, pairs >> step, challenge, message, 0, 0)
            shop.transcript.grind(
                shop.params.folding_pow_bits, messages.at("folding_witnesses", word=number), challenge, E_WORDS
            )
            tables = bound
        bound = shop.elements(2 * (pairs >> k - 1))
        self._bind.map(pairs >> k - 1, bound, tables, challenge)
        return bound

    def _commit(self, instance: Instance, f: Buffer, length: int, round: int) -> tuple[Tree, Buffer]:
        """Step 2. Gives the tree, and the powers of the out-of-domain point."""
        shop, messages, encoder = self._shop, instance.messages, self._encoders[round]
        columns, codeword, z = shop.elements(length), encoder.allocate(E_WORDS), shop.elements(1)
        self._split.map(length, columns, f)
        encoder.encode(codeword, columns)
        tree = shop.merkle.build(encoder, [codeword])
        self._copy.map(DIGEST_WORDS, messages.at("codeword_commitments", word=DIGEST_WORDS * round), tree.root)
        shop.transcript.exchange_with_digests(tree.root, DIGEST_WORDS, [0], z, E_WORDS)
        z_powers, value = shop.powers(z.address, length), messages.at("out_of_domain_values", word=E_WORDS * round)
        self._dot(shop.reducing_workers(self._dot.tiles(length)), shop.transcript, f, z_powers, length, value)
        return tree, z_powers
