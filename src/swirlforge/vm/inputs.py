"""A guest's inputs: as `cargo openvm` reads them, and as the stages take them."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from swirlforge.protocol.field import P
from swirlforge.protocol.limits import INPUT_BYTES
from swirlforge.reading import read_within
from swirlforge.vm.errors import GuestError

Input = bytes | Sequence[int]
"""Bytes, or elements of the field."""

_HEX = re.compile(r"(?:0x)?([0-9a-fA-F]*)")
_BYTES, _WORDS = b"\1", b"\2"


def read_inputs(argument: str) -> list[Input]:
    """One hex string, or the path of a JSON file with a list of them under `input`."""
    if _HEX.fullmatch(argument):
        try:
            return [_from_hex(argument, "the input")]
        except GuestError:
            if not os.path.exists(argument):
                raise
    try:
        content = json.loads(read_within(Path(argument), INPUT_BYTES, GuestError))
    except OSError as error:
        raise GuestError(f"the input {argument} is neither hex nor a readable file: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise GuestError(f"{argument} is not JSON: {error}") from None
    if not isinstance(content, dict) or not isinstance(content.get("input"), list):
        raise GuestError(f'{argument} must have a list of hex strings under "input"')
    return [_from_hex(text, f"{argument}, input {number}") for number, text in enumerate(content["input"])]


def as_words(values: Input) -> bytes:
    if isinstance(values, bytes | bytearray):
        return np.frombuffer(values, np.uint8).astype("<u4").tobytes()
    if isinstance(values, int) or not all(isinstance(value, int | np.integer) and 0 <= value < P for value in values):
        raise GuestError(f"inputs are a list, and each is bytes, or integers from 0 to {P - 1}")
    return np.array(values, "<u4").tobytes()


def _from_hex(text: object, what: str) -> Input:
    match = _HEX.fullmatch(text) if isinstance(text, str) else None
    if not match or len(match[1]) % 2:
        raise GuestError(f"{what} is not a string of an even number of hex digits")
    data = bytes.fromhex(match[1])
    if data.startswith(_BYTES):
        return data[1:]
    if not data.startswith(_WORDS):
        raise GuestError(f"{what} must start with 01, for bytes, or 02, for field elements")
    if len(data) % 4 != 1:
        raise GuestError(f"{what} starts with 02, so whole 32-bit words must follow")
    return [int(word) % P for word in np.frombuffer(data[1:], "<u4")]
