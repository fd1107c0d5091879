"""`swirlforge demo`"""

from pathlib import Path
from time import perf_counter

import swirlforge
from swirlforge import Tier, verify
from swirlforge.cli.prove import load, prove_loaded, read_job
from swirlforge.cli.report import duration, profile_lines
from swirlforge.cli.terminal import progress, say
from swirlforge.protocol.soundness import bits_text
from swirlforge.text import counted

_FOLDER = Path(swirlforge.__file__).with_name("demo")


def run(device: str, tier: Tier, profile: bool) -> None:
    job = read_job(_FOLDER)
    cells = sum(part.size for trace in job.traces.values() for part in trace.parts)
    say(f"a segment of a RISC-V sorting program, exported from OpenVM: {counted(cells, 'cell')}")
    proved = prove_loaded(*load(job, device, tier), profile)
    say(proved.summary)
    with progress("verifying"):
        start = perf_counter()
        statement = verify(job.key, proved.proof)
        seconds = perf_counter() - start
    verdict = f"verified in {duration(seconds)}, with {bits_text(statement.security_bits)} of security"
    say(verdict, *(profile_lines(proved.profile) if proved.profile else ()))
