"""Options that several commands share."""

import re
from argparse import ArgumentParser, ArgumentTypeError
from decimal import Decimal


def add_device_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        metavar="{auto,cpu,cuda[:N]}",
        default="auto",
        help="auto takes the first GPU if it is usable, and otherwise the CPU (default: %(default)s)",
    )


def add_tier_option(parser: ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--tier",
        choices=("auto", "tape", "compiled"),
        default=default,
        help="tape interprets the constraints, compiled makes kernels for each AIR, and auto uses such kernels once "
        "they are in the cache or have been made in the background (default: %(default)s)",
    )


def add_memory_limit_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--memory-limit",
        metavar="SIZE",
        type=byte_count,
        help="the most memory that a prover may hold on its device, such as 8GiB or 500MB (default: all that is free)",
    )


def byte_count(text: str) -> int:
    """KB, MB, GB and TB are powers of 1000. With an i, or without the B, they are powers of 1024."""
    match = re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]{1,20})?) ?(?:([kmgt])(i?)(b?)|b)?", text.lower())
    if match:
        number, prefix, binary, suffix = match.groups()
        unit = (1000 if suffix and not binary else 1024) ** " kmgt".index(prefix or " ")
        if count := int(Decimal(number) * unit):
            return count
    raise ArgumentTypeError(f"{text!r} is not a size, such as 8GiB, 500MB or a number of bytes")


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)
