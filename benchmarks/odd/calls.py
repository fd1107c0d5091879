"""The cases of the library, the column arithmetic and nox."""

from functools import partial

import numpy as np

from benchmarks.odd.case import Case, Run, random_values
from swirlforge import columns, library, nox


def _arrays(run: Run, matrix: np.ndarray) -> None:
    call, height, flat = partial(run.call, device=run.device), len(matrix), matrix.reshape(-1)
    field = call(columns.field, matrix)
    for function in (columns.add, columns.subtract, columns.multiply, columns.divide):
        call(function, matrix, field)
    call(columns.multiply, matrix, matrix[0], note="by a row")
    call(columns.power, matrix, 7)
    call(columns.inverse, matrix)
    call(columns.multiplicities, matrix, matrix[::-1])
    call(columns.multiplicities, flat & 1, flat & 1, note="equal rows")
    for function in (np.asarray, np.cumsum, np.sum, np.transpose):
        run.call(function, field)
    run.call(np.roll, field, 1, axis=0)

    call(library.poseidon2, flat.reshape(-1, 16))
    call(library.hash_rows, matrix)
    tree, indices = call(library.MerkleTree, matrix), np.arange(0, height, 64)
    run.call(library.verify_opening, tree.root, height, indices, run.call(tree.open, indices))
    extended = run.call_again(library.ntt, matrix, log_blowup=1, device=run.device)
    run.call_again(library.inverse_ntt, extended, device=run.device)
    call(library.mle_evaluate, call(library.mle_interpolate, matrix))
    call(library.square_repeatedly, flat, 5)
    call(library.mean_of_powers, flat, 32)
    call(library.reverse_bits, flat & 0xFFFF, 16)
    call(library.with_top_bits, flat & 0xFF, 16, [1, 0, 1])


def tall_arrays(run: Run) -> None:
    _arrays(run, random_values(run.size, 2))


def wide_arrays(run: Run) -> None:
    _arrays(run, random_values(16, run.size))


def row_functions(run: Run) -> None:
    """The first call traces and compiles."""

    def chain(x, y):
        for _ in range(run.size // 2):
            x, y = y, x * y + x
        return y

    def every_column(row):
        return row * row + 1

    def bits(x):
        word = x.to_int()
        for _ in range(run.size // 3):
            word = word ^ (word >> 3) + 1
        return word

    height = 1 << 12
    for function, arguments in {
        chain: random_values(2, height),
        every_column: [random_values(height, run.size // 10)],
        bits: random_values(1, height),
    }.items():
        kernel = library.rowwise(function)
        for turn in ("first", "second"):
            with run.timed(f"{function.__name__}, {turn} call"):
                kernel(*arguments, device=run.device)


def _product_tree(products: int) -> str:
    if not products:
        return "[0 2]"
    return f"[7 [5 [1 {products}] {_product_tree(products // 2)}] [5 [0 6] {_product_tree((products - 1) // 2)}]]"


def nox_formulas(run: Run) -> None:
    for name, text in {
        "tree": _product_tree(run.size // 3),
        "chain": "[7 [0 6] [5 [1 3] " * (run.size // 2) + "[0 2]" + "]]" * (run.size // 2),
    }.items():
        formula = run.call(nox.parse, text, note=name)
        value = run.call(nox.evaluate, formula, 3, 4, note=name)
        run.call(nox.to_ptx, formula, 2, note=name)
        with run.timed(f"compile and call, {name}"):
            assert nox.compile(formula, 2, device=run.device)(3, 4) == value
        run.command("nox run", text, 3, 4, "--device", run.device, note=name)
        run.command("nox ptx", text, note=name)
    run.call(nox.noun_text, nox.evaluate(f"[1 {' '.join(map(str, range(run.size)))}]"))


def nox_arrays(run: Run) -> None:
    text, x = "[7 [0 6] [8 [0 2]]]", random_values(run.size // 4, 4) + 1
    function = nox.compile(text, 2, device=run.device)
    for name, arguments in {"contiguous": (x, x), "transposed": (x.T, x.T), "broadcast": (x, x[0])}.items():
        with run.timed(name):
            function(*arguments)
    with run.timed("every element fails"):
        function(x, 0, statuses=True)
    np.save(path := run.folder / "x.npy", x)
    run.command("nox map", text, path, path, "-o", run.folder / "out.npy", "--device", run.device)


CASES = {
    "tall-arrays": Case(tall_arrays, "rows of 2 columns", (1 << 12, 1 << 18, 1 << 21)),
    "wide-arrays": Case(wide_arrays, "columns of 16 rows", (70, 7_000, 70_000)),
    "row-functions": Case(row_functions, "operations", (12, 1_200, 12_000)),
    "nox-formulas": Case(nox_formulas, "operations", (12, 400, 4_000)),
    "nox-arrays": Case(nox_arrays, "elements", (1 << 8, 1 << 19, 1 << 22)),
}
