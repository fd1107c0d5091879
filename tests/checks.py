"""The verifier's checks as places in its source, and a way to switch them off."""

import ast
import inspect
import pkgutil
import sys
from contextlib import ExitStack, contextmanager
from functools import cache, reduce
from importlib import import_module
from pathlib import Path
from traceback import walk_tb
from types import CodeType
from unittest.mock import patch

from swirlforge import verifier
from swirlforge.protocol import proof_codec, proof_layout, shape

MODULES = [
    *(shape, proof_layout, proof_codec, verifier),
    *(import_module(f"{verifier.__name__}.{module.name}") for module in pkgutil.iter_modules(verifier.__path__)),
]
_REJECTIONS = {"ProofRejectedError", "InvalidJobError"}
_SHARED_CHECKS = {"check", "check_pow", "check_openings", "skip_round", "expect"}
"""Each call of one of these is a check of its own."""


def _callee(node):
    return getattr(node.func, "id", getattr(node.func, "attr", None)) if isinstance(node, ast.Call) else None


def _rejects(node):
    """A `raise ... from` only passes on another check's finding."""
    return isinstance(node, ast.Raise) and _callee(node.exc) in _REJECTIONS and node.cause is None


def _tree(module):
    return ast.parse(inspect.getsource(module))


def checks_beyond(errors):
    """The checks that raised none of these errors."""
    passed = set()
    for error in errors:
        while error:
            passed |= {(frame.f_code.co_filename, line) for frame, line in walk_tb(error.__traceback__)}
            error = error.__context__
    return [
        f"{Path(module.__file__).name}:{node.lineno}"
        for module in MODULES
        for node in ast.walk(_tree(module))
        if _rejects(node) or _callee(node) in _SHARED_CHECKS or isinstance(node, ast.Assert)
        if not any((module.__file__, line) in passed for line in range(node.lineno, node.end_lineno + 1))
    ]


class _Noting(ast.NodeTransformer):
    def visit_Raise(self, node):
        return ast.Expr(ast.Call(ast.Name("_note", ast.Load()), [node.exc], [])) if _rejects(node) else node


def _codes(code):
    return [code, *(inner for part in code.co_consts if isinstance(part, CodeType) for inner in _codes(part))]


@cache
def _lenient_functions():
    """Each function that rejects, with code that calls `_note` on the error and goes on."""
    return [
        (reduce(getattr, code.co_qualname.split("."), module), code)
        for module in MODULES
        for code in _codes(compile(ast.fix_missing_locations(_Noting().visit(_tree(module))), module.__file__, "exec"))
        if "_note" in code.co_names
    ]


@contextmanager
def switched_off(failures):
    """The checks with these messages pass, and all others work. Gives a list of the messages that were let through."""
    noted = []

    def note(error):
        if not any(failure in str(error) for failure in failures):
            raise error
        noted.append(str(error))

    with ExitStack() as stack:
        for function, code in _lenient_functions():
            stack.enter_context(patch.object(sys.modules[function.__module__], "_note", note, create=True))
            stack.callback(setattr, function, "__code__", function.__code__)
            function.__code__ = code
        yield noted
