"""`swirlforge cache`"""

from swirlforge.cli.errors import explaining
from swirlforge.cli.terminal import say
from swirlforge.runtime import cache_files
from swirlforge.text import counted, size


def run(clear: bool) -> None:
    folder = cache_files.cache_folder()
    with explaining(f"use the cache {folder}"):
        if clear:
            cache_files.clear()
        entries = cache_files.entries()
    used = size(sum(entry.size for entry in entries))
    say(f"{folder}: {counted(len(entries), 'file')}, {used} of at most {size(cache_files.LIMIT_BYTES)}")
