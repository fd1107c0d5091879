"""The commands and their options. Each option becomes a parameter of its command's `run`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from swirlforge import __version__
from swirlforge.cli.errors import UsageError
from swirlforge.cli.nox_arguments import add_nox_commands
from swirlforge.cli.options import add_device_option, add_memory_limit_option, add_tier_option, positive
from swirlforge.cli.ray_options import add_ray_options
from swirlforge.cli.terminal import say
from swirlforge.cli.vm_arguments import add_vm_commands

_STATUSES = (
    "Exit status: 0 done; 1 the proof is rejected, the trace is wrong or a nox formula fails; "
    "2 bad usage, an unusable key, job, file or device, or too little memory."
)
_JOB = "a folder with key.vk, and traces.npz or loose .npy files"
_KEY = "a verifying key, or a job folder that holds one"


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        # This flushes the help while a closed pipe can still be handled.
        say()
        super().exit(status, message)


def parse_arguments(argv: Sequence[str] | None) -> Namespace:
    parser = _Parser("swirlforge", description="Prove and verify with SWIRL, OpenVM's proof system.", epilog=_STATUSES)
    parser.add_argument("--version", action="version", version=f"swirlforge {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")

    prove = command("prove", "prove the traces of one job or of many")
    prove.add_argument("folders", metavar="JOB", type=Path, nargs="+", help=_JOB)
    prove.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        type=Path,
        required=True,
        help="the file to write, or with several jobs or --ray, the folder",
    )
    _add_proving_options(prove, default_tier="auto")
    _add_memory_option(prove)
    add_ray_options(prove)

    verify = command("verify", "verify a proof, and print what it proves")
    verify.add_argument("key_path", metavar="KEY", type=Path, help=_KEY)
    verify.add_argument("proof_path", metavar="PROOF", type=Path, help="the file to verify")
    verify.add_argument("--json", dest="as_json", action="store_true", help="print the statement as a line of JSON")

    check = command("check", "find the constraints and buses that a job's traces break")
    check.add_argument("folder", metavar="JOB", type=Path, help=_JOB)
    add_device_option(check)
    check.add_argument(
        "--limit", metavar="N", type=positive, default=10, help="failures to show of each kind (default: %(default)s)"
    )
    check.add_argument("--json", dest="as_json", action="store_true", help="print a line of JSON for each failure")

    inspect = command("inspect", "describe a key or a job: its AIRs, buses, costs and soundness")
    inspect.add_argument("path", metavar="KEY|JOB", type=Path, help="a verifying key, or a job folder")
    shown = inspect.add_mutually_exclusive_group()
    shown.add_argument("--json", dest="as_json", action="store_true", help="print the description as a line of JSON")
    shown.add_argument("--tape", metavar="AIR", help="print the rule tapes of the AIR with this name or index")
    shown.add_argument("--ptx", metavar="AIR", help="print the PTX of that AIR's own kernels; needs no GPU")

    compile_ = command("compile", "fill the kernel cache for a key ahead of time")
    compile_.add_argument("key_path", metavar="KEY", type=Path, help=_KEY)
    add_device_option(compile_)

    cache = command("cache", "show where the kernel cache is, and how large")
    cache.add_argument("--clear", action="store_true", help="empty it first")

    bench = command("bench", "time warm proofs of jobs")
    bench.add_argument("folders", metavar="JOB", type=Path, nargs="+", help=_JOB)
    _add_proving_options(bench, default_tier="compiled")
    _add_memory_option(bench)
    bench.add_argument(
        "--variant",
        dest="variants",
        choices=("integer", "low"),
        action="append",
        default=[],
        help="also time the kernels without f64, or the low-memory mode; may be repeated",
    )
    bench.add_argument(
        "--no-verify", dest="verifying", action="store_false", help="leave the proof to another verifier"
    )
    bench.add_argument("--json", dest="as_json", action="store_true", help="print a line of JSON for each job")
    bench.add_argument("--runs", metavar="N", type=positive, default=5, help="proofs to time (default: %(default)s)")
    bench.add_argument("--proof-out", metavar="FILE", type=Path, help="write the timed proof, if there is one job")

    demo = command("demo", "prove and verify a small segment of a RISC-V program")
    _add_proving_options(demo, default_tier="auto")
    add_vm_commands(command)
    add_nox_commands(command)
    return parser.parse_args(argv)


def _add_proving_options(parser: ArgumentParser, default_tier: str) -> None:
    add_device_option(parser)
    add_tier_option(parser, default_tier)
    parser.add_argument("--profile", action="store_true", help="print time by phase and kernel, and peak memory")


def _add_memory_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--memory",
        choices=("auto", "fast", "low"),
        default="auto",
        help="low gives up time for memory, and auto does so when the device is short (default: %(default)s)",
    )
    add_memory_limit_option(parser)
