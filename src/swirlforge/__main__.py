"""The command line as a process."""

import sys
from typing import NoReturn

from swirlforge.interrupts import ending_at_ctrl_c


def run() -> NoReturn:
    with ending_at_ctrl_c():
        from swirlforge.cli import main

        sys.exit(main())


if __name__ == "__main__":
    run()
