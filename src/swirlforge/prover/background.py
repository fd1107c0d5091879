"""The `auto` tier of a prover that lives long: the AIRs that it proves most are compiled while the machine is idle."""

from collections import Counter
from collections.abc import Mapping

from swirlforge.protocol.shape import Shape
from swirlforge.prover.programs import AirProgram
from swirlforge.runtime.cache import compile_when_idle
from swirlforge.runtime.processes import Processes, usable_cores

_ROWS_WORTH_COMPILING = 1 << 18
"""A CPU takes about as long to prove this many rows of an AIR as to compile it."""
_NODES_WORTH_A_PROCESS = 2000
"""Starting one takes as long as compiling these."""
_MOST_PROCESSES = 4


class Background:
    def __init__(self) -> None:
        self._rows: Counter[AirProgram] = Counter()
        """Those that the interpreter has taken in proofs so far."""
        self._tried: set[AirProgram] = set()
        self._processes: Processes | None = None
        self._owners: list[AirProgram] = []
        """For each kernel of the running batch."""
        self._codes: dict[int, bytes | None] = {}

    def before_proof(self, programs: Mapping[int, AirProgram], shape: Shape) -> None:
        """In the device's turn. Only earlier proofs count, so a first one starts nothing."""
        if self._processes:
            self._adopt(self._processes)
        if not self._processes:
            self._start()
        for trace in shape.traces:
            program, log_height = programs[trace.air_index], trace.log_lifted_height
            if program not in self._tried and program.would_gain(log_height):
                self._rows[program] += 1 << log_height

    def _start(self) -> None:
        def cost(program: AirProgram) -> int:
            return program.nodes * self._rows[program]

        due = [p for p in self._rows if cost(p) >= _ROWS_WORTH_COMPILING * (p.nodes + _NODES_WORTH_A_PROCESS)]
        if not due:
            return
        due.sort(key=cost, reverse=True)
        for program in due:
            del self._rows[program]
        self._tried.update(due)
        self._owners, self._codes = [program for program in due for _ in program.requests], {}
        requests = [request for program in due for request in program.requests]
        self._processes = compile_when_idle(requests, min(_MOST_PROCESSES, -(-usable_cores() // 2)))

    def _adopt(self, processes: Processes) -> None:
        """An AIR with a kernel that has failed stays on the tape."""
        while not processes.results.empty():
            number, self._codes[number] = processes.results.get()
            program = self._owners[number]
            first, count = self._owners.index(program), len(program.requests)
            if len(codes := [code for i in range(count) if (code := self._codes.get(first + i))]) == count:
                program.adopt(codes)
        if len(self._codes) == len(self._owners):
            self._processes, self._codes = None, {}
