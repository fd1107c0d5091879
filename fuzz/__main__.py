"""`python -m fuzz TARGET [libFuzzer's options]`. An input that breaks a promise is written to the current folder."""

import argparse
import sys
import tempfile
from pathlib import Path

import atheris

_PARSERS = ["protocol", "air", "inspection", "library.tapes", "nox"]

with atheris.instrument_imports(include=[*(f"swirlforge.{name}" for name in _PARSERS), "numpy.lib", "zipfile"]):
    from fuzz.targets import TARGETS


def main() -> None:
    parser = argparse.ArgumentParser("python -m fuzz", description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    chosen, options = parser.parse_known_args()
    target = TARGETS[chosen.target]
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(target.seeds()):
            Path(corpus, str(number)).write_bytes(seed)
            # Kernels compile now, and not against libFuzzer's clock.
            target.run(seed)
        # Given files, libFuzzer runs just those.
        replays = any(not option.startswith("-") for option in options)
        defaults = ["-max_total_time=60", "-timeout=10", "-rss_limit_mb=4000", "-keep_seed=1", "-print_final_stats=1"]
        atheris.Setup([sys.argv[0], *defaults, *options, *([] if replays else [corpus])], target.run)
        atheris.Fuzz()


main()
