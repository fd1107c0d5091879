"""Users' text, sizes and counts in messages."""

from collections.abc import Sequence
from difflib import get_close_matches


def printable(text: str) -> str:
    """The text with control characters escaped, so that it cannot steer a terminal or break a line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def suggestion(name: str, names: Sequence[str]) -> str:
    close = get_close_matches(name, names, 1)
    return f"did you mean {close[0]!r}?" if close else f"the names are {', '.join(map(repr, names[:20]))}"


def size(byte_count: int) -> str:
    if byte_count < 2**20:
        return f"{byte_count / 2**10:.0f} KiB"
    return f"{byte_count / 2**30:.2f} GiB" if byte_count >= 2**30 else f"{byte_count / 2**20:.1f} MiB"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"
