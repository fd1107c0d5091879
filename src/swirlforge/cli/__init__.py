"""The command line. Each command is a module of its name, with a function `run`."""

from collections.abc import Sequence
from importlib import import_module

from swirlforge.cli.arguments import parse_arguments
from swirlforge.cli.terminal import note, replace_closed_streams
from swirlforge.errors import ProofRejectedError, SwirlforgeError, WrongTraceError

DONE, REFUTED, UNUSABLE = 0, 1, 2
PIPE_CLOSED = 141
"""What a shell reports for a process that SIGPIPE ended."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status. `swirlforge.__main__` handles Ctrl-C."""
    replace_closed_streams()
    try:
        options = vars(parse_arguments(argv))
        import_module(f"{__name__}.{options.pop('command')}").run(**options)
    except ProofRejectedError as error:
        note(f"swirlforge: the proof is rejected: {error}")
        return REFUTED
    except WrongTraceError as error:
        note(*f"swirlforge: the trace is wrong: {error}".splitlines())
        return REFUTED
    except SwirlforgeError as error:
        note(f"swirlforge: {error}")
        return UNUSABLE
    except BrokenPipeError:
        return PIPE_CLOSED
    return DONE
