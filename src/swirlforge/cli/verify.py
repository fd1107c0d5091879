"""`swirlforge verify`"""

import json
import os
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from swirlforge import InvalidKeyError, Statement, SwirlforgeError, verify
from swirlforge.cli.errors import UsageError
from swirlforge.cli.files import read_key, read_named_key, read_proof
from swirlforge.cli.terminal import progress, say
from swirlforge.protocol.key import Key, air_label, air_names
from swirlforge.protocol.naming import public_value_name
from swirlforge.protocol.soundness import bits_text
from swirlforge.text import counted, printable


def run(key_path: Path, proof_path: Path, as_json: bool) -> None:
    with progress("verifying"):
        key = _read_key(key_path, proof_path)
        statement = verify(key, read_proof(proof_path, key))
    if as_json:
        traces = [{"air": air, **asdict(trace)} for air, trace in statement.traces.items()]
        say(json.dumps({"security_bits": statement.security_bits, "traces": traces}))
    else:
        say(
            f"accepted, with traces for {len(statement.traces)} of {counted(len(key.airs), 'AIR')}",
            *_lines(key, statement),
        )


def _read_key(key_path: Path, proof_path: Path) -> Key:
    try:
        return read_named_key(key_path)[0]
    except InvalidKeyError:
        if os.path.exists(key_path) and _holds_key(proof_path):
            raise UsageError(f"the files are in the wrong order: give the key {proof_path} first") from None
        raise


def _holds_key(path: Path) -> bool:
    try:
        # Opening a pipe or a terminal could wait for ever.
        return (os.path.isfile(path) or os.path.isdir(path)) and bool(read_key(path))
    except SwirlforgeError:
        return False


def _lines(key: Key, statement: Statement) -> Iterator[str]:
    yield f"the key has {bits_text(statement.security_bits)} of security"
    for air, trace in statement.traces.items():
        yield f"{printable(air_label(air, air_names(key)))}: {counted(trace.height, 'row')}"
        if key.metadata:
            for index, value in enumerate(trace.public_values):
                yield f"  {printable(public_value_name(key, air, index))} = {value}"
        elif trace.public_values:
            yield f"  public values: {' '.join(map(str, trace.public_values))}"
        for part, commitment in enumerate(trace.cached_commitments):
            yield f"  commitment to cached{part}: {' '.join(map(str, commitment))}"
