"""Reading a file that may be huge, or have no end."""

import io
import os
from pathlib import Path
from typing import BinaryIO

from swirlforge.errors import SwirlforgeError
from swirlforge.protocol.limits import Limit

_PIECE_BYTES = 1 << 24


def read_at_most(file: BinaryIO, most: int) -> bytes | None:
    """None if it is longer. A regular file is then not read at all."""
    content = io.BytesIO()
    while max(os.fstat(file.fileno()).st_size, content.tell()) <= most:
        if not content.write(file.read(min(most + 1 - content.tell(), _PIECE_BYTES))):
            return content.getvalue()
    return None


def read_within(path: Path, limit: Limit, error: type[SwirlforgeError]) -> bytes:
    with path.open("rb") as file:
        if (content := read_at_most(file, limit.most)) is None:
            raise error(limit.complaint(str(path)))
    return content
