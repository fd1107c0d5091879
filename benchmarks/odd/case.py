"""What the sweep and its cases know of each other."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from swirlforge import P, cli


class Run(NamedTuple):
    """One case at one size."""

    size: int
    device: str
    folder: Path
    timed: Callable[[str], AbstractContextManager[None]]

    def call(self, function: Callable[..., Any], *arguments: Any, note: str = "", **options: Any) -> Any:
        with self.timed(f"{function.__qualname__}{note and ', '}{note}"):
            return function(*arguments, **options)

    def call_again(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """For one whose first call at a size may compile a general kernel."""
        function(*arguments, **options)
        return self.call(function, *arguments, **options)

    def command(self, name: str, *words: object, note: str = "", status: int = cli.DONE) -> None:
        """In this process, since `benchmarks.startup` times the start of a new one."""
        with self.timed(f"$ {name}{note and ', '}{note}"):
            ended = cli.main([*name.split(), *map(str, words)])
        if ended != status:
            raise RuntimeError(f"`swirlforge {name}` ended with status {ended}, not {status}")


class Case(NamedTuple):
    run: Callable[[Run], None]
    unit: str
    sizes: tuple[int, int, int]
    """To warm up, small and large."""


def random_values(*shape: int) -> np.ndarray:
    """Row-major, of 64 bits."""
    return np.random.default_rng(shape).integers(0, P, shape)
