"""A prover straight from docs/protocol.md, which checks nothing and lies where it is told to.

`lies` maps the name of a place to a function, which gets the honest value and returns the one to go on with. Whatever
is sent is also observed, so a lie never upsets the transcript.
"""

from copy import deepcopy
from itertools import count

import numpy as np

from naive import codes
from naive.bn254 import NaiveBn254Hash, to_numbers
from naive.polynomials import P
from naive.poseidon2 import NaiveHash
from naive.tables import (
    ONE,
    bind,
    bind_skip,
    embed,
    eq_table,
    evaluate,
    mul,
    on_subgroup,
    powers,
    prism_weights,
    product_table,
    squarings,
    subset_sums,
    total,
)
from swirlforge.protocol.nodes import Constant, Entry, Op, Selector, Variable


def prove(key, traces, lies=()):
    prover = _Prover(key, traces, dict(lies))
    prover.preamble()
    prover.whir(prover.stacking(*prover.batch(*prover.gkr())))
    assert not prover.lies, "these lies found no place"
    return b"".join(prover.written)


def _parts(trace):
    parts = [trace.common, *([] if trace.preprocessed is None else [trace.preprocessed]), *trace.cached]
    return [np.asarray(part, np.int64) for part in parts]


def _log(size):
    return size.bit_length() - 1


class _Tree:
    def __init__(self, hasher, rows, k):
        self.rows, self.k = rows, k
        self.levels = codes.merkle_levels(rows, k, hasher)
        self.root = self.levels[-1][0]

    def open(self, indices):
        siblings = [[level[x >> j ^ 1] for j, level in enumerate(self.levels[:-1])] for x in indices]
        return np.array([codes.query_rows(self.rows, self.k, x) for x in indices]), np.array(siblings)


class _Prover:
    def __init__(self, key, traces, lies):
        self.key, self.params, self.lies, self.written = key, key.params, lies, []
        self.hasher = NaiveBn254Hash() if key.hash == "bn254" else NaiveHash()
        self.sponge, self.traces = self.hasher.transcript(), traces
        self.l, self.m = key.params.l_skip, key.params.l_skip + key.params.n_stack
        self.order = sorted(traces, key=lambda index: (-len(traces[index].common), index))
        self.airs = [key.airs[index] for index in self.order]
        self.h = [_log(len(traces[index].common)) for index in self.order]
        self.n = [max(h - self.l, 0) for h in self.h]

    def say(self, place, honest, *context):
        return self.lies.pop(place)(honest, *context) if place in self.lies else honest

    def traces_of(self, phase):
        traces = self.say(f"traces: {phase}", self.traces)
        return [traces[index] for index in self.order]

    # Sections 1, 2 and 6

    def write(self, *arrays):
        self.written += [np.asarray(array, "<u4").tobytes() for array in arrays]

    def write_digests(self, *arrays):
        if self.key.hash == "bn254":
            self.written += [number.to_bytes(32, "big") for array in arrays for number in to_numbers(array)]
        else:
            self.write(*arrays)

    def observe(self, *arrays):
        for array in arrays:
            self.sponge.observe(np.ravel(array).tolist())

    def sample(self):
        return np.array(self.sponge.sample(4))

    def grind(self, place, bits):
        def passes(witness):
            sponge = deepcopy(self.sponge)
            sponge.observe([witness])
            return sponge.sample(1)[0] % (1 << bits) == 0

        if bits == 0:
            return 0
        witness = self.say(place, next(filter(passes, count())), passes)
        self.observe(witness)
        self.sponge.sample(1)
        return witness

    def message(self, place, tables, summand, degree):
        values = [total(summand(*(bind(table, embed(x)) for table in tables))) for x in range(1, degree + 1)]
        message = self.say(place, np.array(values))
        self.observe(message)
        return message

    def rounds(self, name, tables, summand, degree):
        """Runs until the tables have one row. Gives the challenges, the messages and those rows."""
        challenges, messages = [], []
        while len(tables[0]) > 1:
            messages.append(self.message(f"{name}: round {len(messages)}", tables, summand, degree))
            challenges.append(self.sample())
            tables = [bind(table, challenges[-1]) for table in tables]
        return challenges, messages, [table[0] for table in tables]

    def skip_round(self, name, tables, summand, degree, claim):
        length = degree * ((1 << self.l) - 1) + 1
        bits = (length - 1).bit_length()
        points = powers(embed(codes.omega(bits)), 1 << bits)
        values = [total(summand(*(bind_skip(table, self.l, z) for table in tables))) for z in points]
        coefficients = on_subgroup(np.array(values), bits, -1)[:length] * pow(2, -bits, P) % P
        coefficients = self.say(f"{name}: skip round", coefficients, claim)
        self.observe(coefficients)
        self.write(length, coefficients)
        r = self.sample()
        return r, [bind_skip(table, self.l, r) for table in tables]

    # Sections 4 and 5

    def by_commitment(self, by_trace):
        """From a list of parts for each trace, a list of parts for each commitment."""
        return [[parts[0] for parts in by_trace], *([part] for parts in by_trace for part in parts[1:])]

    def stack(self, matrices):
        """The stacked matrix of some matrices, of F or of E."""
        slots = []
        for matrix in matrices:
            spread = np.zeros((max(len(matrix), 1 << self.l), *matrix.shape[1:]), np.int64)
            spread[:: len(spread) // len(matrix)] = matrix
            slots.append(spread.swapaxes(0, 1).reshape(-1, *matrix.shape[2:]))
        vector = np.concatenate(slots)
        padding = np.zeros((-len(vector) % (1 << self.m), *vector.shape[1:]), np.int64)
        return np.concatenate([vector, padding]).reshape(-1, 1 << self.m, *vector.shape[1:]).swapaxes(0, 1)

    def stacked(self, phase):
        return [self.stack(group) for group in self.by_commitment(list(map(_parts, self.traces_of(phase))))]

    def messages(self, phase):
        return [
            np.concatenate([subset_sums(on_subgroup(chunk, self.l, -1)) for chunk in chunks]) * pow(2, -self.l, P) % P
            for chunks in (np.split(matrix, 1 << self.params.n_stack) for matrix in self.stacked(phase))
        ]

    def tree(self, coefficients, log_height):
        return _Tree(self.hasher, on_subgroup(coefficients, log_height), self.params.k)

    def trees(self, phase):
        return [self.tree(message, self.m + self.params.log_blowup) for message in self.messages(phase)]

    # Section 7

    def preamble(self):
        roots = (tree.root for tree in self.trees("roots"))
        common, cached = next(roots), {}
        for index, air in zip(self.order, self.airs, strict=True):
            cached[index] = [next(roots) for _ in air.parts[1:]][air.preprocessed is not None :]
        self.sponge.observe_digest(self.key.pre_hash)
        self.sponge.observe_digest(common)
        air_count = len(self.key.airs)
        self.write(3)
        self.write_digests(common)
        self.write(air_count)
        self.written.append(sum(1 << index for index in self.traces).to_bytes(-(-air_count // 8), "little"))
        for index, air in enumerate(self.key.airs):
            if not air.is_required:
                self.observe(int(index in self.traces))
            if index in self.traces:
                h = self.h[self.order.index(index)]
                self.write(h, len(cached[index]))
                self.write_digests(*cached[index])
                if air.preprocessed:
                    self.sponge.observe_digest(air.preprocessed.commitment)
                else:
                    self.observe(h)
                for root in cached[index]:
                    self.sponge.observe_digest(root)
                self.observe(self.traces[index].public_values)
        self.write(air_count)
        for index in range(air_count):
            values = self.traces[index].public_values if index in self.traces else []
            self.write(len(values), values)

    # Section 8

    def cells(self, trace):
        """The lifted table of is_first, is_last, and then each column and its rotation."""
        columns, rows = np.hstack(_parts(trace)), np.arange(len(trace.common))
        pairs = np.stack([columns, np.roll(columns, -1, axis=0)], axis=2).reshape(len(rows), -1)
        table = np.column_stack([rows == 0, rows == rows[-1], pairs])
        return embed(np.tile(table, (max((1 << self.l) // len(rows), 1), 1)))

    def evaluate_air(self, t, cells, beta):
        """The constraints, and the interactions' num and den, on each row."""
        air, values = self.airs[t], []
        starts = np.cumsum([0, *(part.width for part in air.parts)])
        mains = [*starts[len(air.parts) - len(air.cached_widths) : -1], 0]
        for node in air.nodes:
            if isinstance(node, Selector):
                value = {Selector.IS_FIRST: cells[:, 0], Selector.IS_LAST: cells[:, 1]}.get(node, ONE - cells[:, 1])
            elif isinstance(node, Constant):
                value = embed(node.value)
            elif isinstance(node, Variable) and node.entry is Entry.PUBLIC:
                value = embed(self.traces[self.order[t]].public_values[node.column])
            elif isinstance(node, Variable):
                start = starts[1] if node.entry is Entry.PREPROCESSED else mains[node.part]
                value = cells[:, 2 + 2 * (start + node.column) + node.offset]
            else:
                a, b = values[node.left], values[node.right]
                value = mul(a, b) if node.op is Op.MUL else {Op.ADD: a + b, Op.SUB: a - b, Op.NEG: -a}[node.op]
            values.append(np.broadcast_to(value % P, (len(cells), 4)))
        nums, dens = [], []
        for interaction in air.interactions:
            fields = [*(values[node] for node in interaction.message), embed([interaction.bus + 1] * len(cells))]
            nums.append(values[interaction.count] * pow(2, -max(self.l - self.h[t], 0), P) % P)
            dens.append(total(list(map(mul, powers(beta, len(fields)), fields))))
        return [values[node] for node in air.constraints], nums, dens

    def gkr(self):
        self.write(self.grind("pow: LogUp", self.params.logup_pow_bits))
        alpha, beta, leaves = self.sample(), self.sample(), []
        for t, trace in enumerate(self.traces_of("gkr")):
            _, nums, dens = self.evaluate_air(t, self.cells(trace), beta)
            leaves += [leaf for num, den in zip(nums, dens, strict=True) for leaf in zip(num, alpha + den, strict=True)]
        G = len(leaves).bit_length()
        leaves += [(embed(0), alpha)] * ((1 << G) - len(leaves))

        # Layer j is the even and the odd entries of P_(j+1) and Q_(j+1).
        (p, q), layers = np.array(leaves).swapaxes(0, 1) % P, []
        for _ in range(G):
            layers.insert(0, (p[0::2], p[1::2], q[0::2], q[1::2]))
            p, q = (mul(p[0::2], q[1::2]) + mul(p[1::2], q[0::2])) % P, mul(q[0::2], q[1::2])
        q_root = self.say("gkr: q_root", q[0] if G else ONE)
        if G:
            self.observe(q_root)

        xi, claims, messages = [], [], []
        for j, layer in enumerate(layers):
            lam = self.sample() if j else None

            def summand(weight, p0, p1, q0, q1):
                return mul(weight, mul(p0, q1) + mul(p1, q0) + mul(lam, q0, q1))

            rho, sent, (_, p0, p1, q0, q1) = self.rounds(f"gkr layer {j}", [eq_table(xi), *layer], summand, 3)
            self.observe(p0, q0, p1, q1)
            xi, claims, messages = [self.sample(), *rho], [*claims, p0, p1, q0, q1], messages + sent
        self.write(q_root, G, claims, messages)
        return beta, G, xi + [self.sample() for _ in range(G, self.l + self.n[0])]

    # Section 9

    def batch(self, beta, G, xi):
        l, T, n_max, degree = self.l, len(self.order), self.n[0], self.params.max_constraint_degree + 1
        lam, position, e = self.sample(), 0, []
        for air, n in zip(self.airs, self.n, strict=True):
            e.append(eq_table(xi[l + n : G])[position >> l + n :][: len(air.interactions)])
            position += len(air.interactions) << l + n

        def weighted(t, cells):
            """Con_t, Num_t and Den_t on each row."""
            constraints, nums, dens = self.evaluate_air(t, cells, beta)
            pairs = (powers(lam, len(constraints)), constraints), (e[t], nums), (e[t], dens)
            return [sum(map(mul, *pair), embed([0] * len(cells))) % P for pair in pairs]

        tables, sums = [], []
        for t, (trace, n) in enumerate(zip(self.traces_of("batch"), self.n, strict=True)):
            sharp, cells = eq_table(xi[: l + n]), self.cells(trace)
            flat = prism_weights(l, [xi[0] if l else ONE, *xi[l : l + n]])
            sums.append([total(mul(sharp, values)) for values in weighted(t, cells)[1:]])
            # The trace does not depend on the later variables, whose product is 1 only in the last copy.
            copies = 1 << n_max - n
            later = embed(np.arange(1 << l + n_max) >> l + n == copies - 1)
            table = np.tile(np.concatenate([sharp[:, None], flat[:, None], cells], axis=1), (copies, 1, 1))
            tables.append(np.concatenate([later[:, None], table], axis=1))
        self.observe(sums)
        self.write(T, np.swapaxes(sums, 0, 1))
        mu = powers(self.sample(), 3 * T)

        def summand(*tables):
            terms = []
            for t, table in enumerate(tables):
                (later, sharp, flat), (con, num, den) = table[:, :3].swapaxes(0, 1), weighted(t, table[:, 3:])
                logup = mul(sharp, mul(mu[2 * t], num) + mul(mu[2 * t + 1], den))
                terms.append(mul(later, logup + mul(mu[2 * T + t], flat, con)))
            return total(terms)

        claim = evaluate(np.reshape(sums, (-1, 4)), mu[1])
        r_0, tables = self.skip_round("batch", tables, summand, degree, claim)
        r, messages, rows = self.rounds("batch", tables, summand, degree)
        self.write(n_max, [degree] * (n_max > 0), messages)

        openings = []
        for air, row in zip(self.airs, rows, strict=True):
            pairs = row[5:].reshape(-1, 2, 4) * [[1], [air.need_rot]]
            openings.append(np.split(pairs, np.cumsum([part.width for part in air.parts])[:-1]))
            self.write(len(air.parts))
            for part in openings[-1]:
                self.write(len(part) * (1 + air.need_rot), part[:, : 1 + air.need_rot])
        pairs = np.concatenate([part for group in self.by_commitment(openings) for part in group])
        self.observe(pairs)
        return [r_0, *r], pairs

    # Section 10

    def stacking(self, r, pairs):
        lam = self.sample()
        factors, weights = iter(powers(mul(lam, lam), len(pairs))), []
        for group in self.by_commitment([[(t, part.width) for part in air.parts] for t, air in enumerate(self.airs)]):
            matrices = []
            for t, width in group:
                a = min(self.h[t], self.l)
                w = prism_weights(a, [squarings(r[0], self.l - a + 1)[-1], *r[1 : 1 + self.n[t]]])
                column = w + mul(lam, np.roll(w, 1, axis=0)) * self.airs[t].need_rot
                own = np.array([next(factors) for _ in range(width)], np.int64).reshape(width, 4)
                matrices.append(mul(column[:, None], own))
            weights.append(self.stack(matrices))
        self.widths = [matrix.shape[1] for matrix in weights]
        tables = [embed(np.hstack(self.stacked("stacking"))), np.hstack(weights)]

        def summand(S, K):
            return total(mul(S, K), axis=1)

        u_0, tables = self.skip_round("stacking", tables, summand, 2, evaluate(pairs.reshape(-1, 4), lam))
        u, messages, (openings, _) = self.rounds("stacking", tables, summand, 2)
        self.observe(openings)
        self.write(len(messages), messages, len(self.widths))
        for part in np.split(openings, np.cumsum(self.widths)[:-1]):
            self.write(len(part), part)
        return [u_0, *u]

    # Section 11

    def whir(self, u):
        params, k, R = self.params, self.params.k, len(self.params.query_counts)
        mu_witness = self.grind("pow: WHIR batching", params.mu_pow_bits)
        mu = powers(self.sample(), sum(self.widths))
        f = total(mul(embed(np.hstack(self.messages("whir"))), mu), axis=1)
        w = product_table((ONE - 2 * v, v) for v in [*squarings(u[0], self.l), *u[1:]])

        trees = self.trees("openings")
        messages, folding_witnesses, roots, outside_values, query_witnesses, opened = [], [], [], [], [], []
        for i, queries in enumerate(params.query_counts):
            L = self.m + params.log_blowup - i
            for step in range(k * i, k * (i + 1)):
                messages.append(self.message(f"whir: round {step}", [subset_sums(f), w], mul, 2))
                folding_witnesses.append(self.grind(f"pow: WHIR folding {step}", params.folding_pow_bits))
                alpha = self.sample()
                f, w = (f[0::2] + mul(alpha, f[1::2])) % P, bind(w, alpha)
            f, outside, next_trees = self.say(f"whir: fold {i}", f), [], []
            if i < R - 1:
                next_trees = [self.tree(self.say(f"whir: codeword {i}", f), L - 1)]
                roots.append(self.say(f"whir: root {i}", next_trees[0].root))
                self.sponge.observe_digest(roots[-1])
                outside = [self.sample()]
                outside_values.append(self.say(f"whir: out-of-domain value {i}", evaluate(f, outside[0])))
                self.observe(outside_values[-1])
            else:
                self.observe(f)
            query_witnesses.append(self.grind(f"pow: WHIR queries {i}", params.query_pow_bits))
            indices = [value % (1 << L - k) for value in self.sponge.sample(queries)]
            opened.append([self.say(f"whir: opening {i}", tree.open(indices)) for tree in trees])
            points = [*outside, *(embed(pow(codes.omega(L - k), x, P)) for x in indices)]
            for weight, z in zip(powers(self.sample(), 2 + queries)[2 - len(outside) :], points, strict=True):
                w = (w + mul(weight, eq_table(squarings(z, _log(len(f)))))) % P
            trees = next_trees

        depth, later = self.m + params.log_blowup - k, [opening for (opening,) in opened[1:]]
        self.write(mu_witness, k * R, messages, R - 1)
        self.write_digests(*roots)
        self.write(outside_values, folding_witnesses, query_witnesses)
        self.write(len(self.widths), params.query_counts[0], depth, self.widths, *(rows for rows, _ in opened[0]))
        self.write_digests(*(siblings for _, siblings in opened[0]))
        for values, _ in later:
            self.write(len(values), values)
        self.write(depth - 1 if R > 1 else 0)
        self.write_digests(*(siblings for _, siblings in later))
        self.write(len(f), f)
