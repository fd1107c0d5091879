"""`swirlforge nox`"""

import io
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swirlforge import nox
from swirlforge.cli import REFUTED
from swirlforge.cli.errors import UsageError, explaining
from swirlforge.cli.files import check_writable, write_whole
from swirlforge.cli.terminal import note, say
from swirlforge.nox.nouns import count_leaves, leaves_of
from swirlforge.nox.parser import MOST_CHARACTERS
from swirlforge.protocol.npy import DAMAGE, map_array

_MOST_PRINTED_ATOMS = 1_000_000
"""A noun that shares its parts may take longer to print than any computer lasts."""


def run(action: str, formula: str, budget: int | None, **options: Any) -> None:
    try:
        _ACTIONS[action](_read_formula(formula), nox.DEFAULT_BUDGET if budget is None else budget, **options)
    except nox.FormulaFailedError as failure:
        note(f"swirlforge: {failure}" + "; --budget allows more" * (failure.status is nox.Status.Halt))
        raise SystemExit(REFUTED) from None


def _run(formula: nox.Formula, budget: int, parameters: list[int], device: str, evaluator: bool) -> None:
    if evaluator:
        value = nox.evaluate(formula, *parameters, budget=budget)
    else:
        value = nox.compile(formula, len(parameters), device=device)(*parameters, budget=budget)
    if count_leaves(value) > _MOST_PRINTED_ATOMS:
        raise UsageError(f"the value has more than {_MOST_PRINTED_ATOMS:,} atoms, which is too many to print")
    say(nox.noun_text(value))


def _map(formula: nox.Formula, budget: int, inputs: list[Path], output: Path, keep_going: bool, device: str) -> None:
    function = nox.compile(formula, len(inputs), device=device)
    arrays = [_read_array(path) for path in inputs]
    check_writable(output)
    values = function(*arrays, budget=budget, statuses=keep_going)
    if keep_going:
        values, statuses = values
        if failed := np.count_nonzero(statuses):
            note(f"swirlforge: {failed:,} of {np.size(statuses):,} elements failed, and hold p + their status")
    if not any(array.ndim for array in arrays):
        values = np.array(leaves_of(values) if isinstance(values, tuple) else values, np.uint64)
    file = io.BytesIO()
    np.save(file, values)
    write_whole(output, file.getvalue())


def _ptx(formula: nox.Formula, budget: int, parameters: int, parallel: bool, output: Path | None) -> None:
    text = nox.to_ptx(formula, parameters, parallel=parallel, budget=budget)
    if output:
        write_whole(output, text.encode())
    else:
        say(*text.splitlines())


_ACTIONS: dict[str, Any] = {"run": _run, "map": _map, "ptx": _ptx}


def _read_formula(argument: str) -> nox.Formula:
    if argument.lstrip().startswith("["):
        return nox.parse(argument)
    is_piped = argument == "-"
    name = "standard input" if is_piped else argument
    try:
        with (
            explaining(f"read the formula from {name}"),
            open(0 if is_piped else argument, encoding="utf-8-sig", newline="", closefd=not is_piped) as file,
        ):
            return nox.parse(file.read(MOST_CHARACTERS + 1))
    except UnicodeDecodeError:
        raise UsageError(f"{name} is not UTF-8 text; save the formula as UTF-8") from None
    except nox.FormulaSyntaxError as error:
        raise nox.FormulaSyntaxError(f"{name}: {error}") from None


def _read_array(path: Path) -> NDArray[Any]:
    try:
        with explaining(f"read {path}"):
            return map_array(path)
    except DAMAGE as error:
        raise UsageError(f"{path} is not a whole .npy file of integers: {error}") from None
