"""Users' text in messages."""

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
