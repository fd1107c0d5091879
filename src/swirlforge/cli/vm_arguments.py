"""The `vm` commands and their options."""

from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path

from swirlforge.cli.options import add_device_option, add_memory_limit_option, add_tier_option, byte_count
from swirlforge.cli.ray_options import add_ray_options


def add_vm_commands(command: Callable[[str, str], ArgumentParser]) -> None:
    vm = command("vm", "prove and verify the runs of an OpenVM guest")
    actions = vm.add_subparsers(title="commands", dest="action", metavar="COMMAND", required=True)

    def action(name: str, summary: str) -> ArgumentParser:
        parser = actions.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        parser.add_argument("program", metavar="GUEST", type=Path, help="an ELF file, or a .vmexe file")
        parser.add_argument(
            "--config", metavar="FILE", type=Path, help="the guest's openvm.toml (default: RV32IM with I/O)"
        )
        return parser

    prove = action("prove", "execute a guest, prove its segments, and aggregate them to one proof")
    prove.add_argument("-o", "--output", metavar="PROOF", type=Path, required=True, help="the file to write")
    prove.add_argument(
        "--input",
        dest="inputs",
        metavar="INPUT",
        action="append",
        default=[],
        help="hex that starts with 01 (bytes) or 02 (field elements), or a JSON file with a list of such strings "
        'under "input"; may be repeated',
    )
    kind = prove.add_mutually_exclusive_group()
    kind.add_argument("--app", action="store_true", help="write an app proof: all segments, with no aggregation")
    kind.add_argument("--baseline", metavar="FILE", type=Path, help="also write OpenVM's verification baseline")
    prove.add_argument(
        "--segment-max-memory",
        metavar="SIZE",
        type=byte_count,
        help="cut a segment where OpenVM's prover would need this much memory (default: 15 GiB)",
    )
    add_device_option(prove)
    add_tier_option(prove, "auto")
    add_memory_limit_option(prove)
    add_ray_options(prove)

    verify = action("verify", "have OpenVM's SDK verify a guest's app proof or STARK proof")
    verify.add_argument("proof_path", metavar="PROOF", type=Path, help="the file to verify")
