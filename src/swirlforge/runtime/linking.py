"""Machine code for the CPU, as functions of this process."""

import ctypes
import operator
import threading
from collections.abc import Sequence
from functools import cache
from itertools import count
from typing import Any, SupportsIndex

from swirlforge.compiler.kernel import Kernel
from swirlforge.runtime.assemble import host_target
from swirlforge.runtime.cache import Request, compile_all

Entry = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)
"""A kernel's entry; see `compiler.llvm`. A call releases the GIL."""

_libraries: dict[bytes, Any] = {}
_numbers = count()
"""LLVM never takes a library's name twice, not even after a link that failed or was interrupted."""
_linking = threading.Lock()


@cache
def _jit() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # The older linker aborts if a kernel's code and its constants are mapped more than 2 GiB apart.
    return llvm.create_lljit_compiler(use_jit_link=True)


def entry_address(name: str, code: bytes) -> int:
    """Link an object file into this process, for good."""
    import llvmlite.binding as llvm

    with _linking:
        if code not in _libraries:
            builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process().export_symbol(name)
            _libraries[code] = builder.link(_jit(), f"library{next(_numbers)}")
    return int(_libraries[code][name])


def host_code(kernel: Kernel, *specialisation: Any) -> bytes:
    """For kernels outside a device, which are too small to pay for a pool of processes."""
    (code,) = compile_all([Request(kernel, specialisation, host_target())])
    return code


def host_address(kernel: Kernel, *specialisation: Any) -> int:
    return entry_address(kernel.name, host_code(kernel, *specialisation))


def pack_slots(workers: int, draw: int, arguments: Sequence[SupportsIndex]) -> ctypes.Array[ctypes.c_uint64]:
    """What a kernel's entry takes; see `compiler.llvm`."""
    slots = (0, draw, workers, *map(operator.index, arguments))
    return (ctypes.c_uint64 * len(slots))(*slots)
