"""Emits a lowered program as PTX text.

The entry takes one array of 64-bit slots: the number of workers, and then the kernel's arguments. A plain entry
takes a .u64 for each parameter, and needs nothing that old drivers lack.
"""

import struct

from swirlforge.compiler.ir import Access, Array, Op, Program, Type, walk
from swirlforge.compiler.passes import users_of
from swirlforge.compiler.target import WARP_LANES

_REGISTERS: dict[Type, tuple[str, str]] = {
    "bool": ("pred", "%p"),
    "u32": ("b32", "%r"),
    "u64": ("b64", "%d"),
    "f64": ("f64", "%f"),
}
_ALL_LANES = "0xffffffff"
_VERSIONS = {"sm_103": "8.8", "sm_121": "8.8", "sm_110": "9.0"}
"""Of PTX, for the targets that 8.7 does not know."""

# {r} is the result, {0}, {1}, ... the arguments, {t} the first argument's type and {b} the result's untyped size.
_INSTRUCTIONS = {
    "add": "add.{t} {r}, {0}, {1};",
    "sub": "sub.{t} {r}, {0}, {1};",
    "mul": "mul.lo.{t} {r}, {0}, {1};",
    "div": "div.{t} {r}, {0}, {1};",
    "rem": "rem.{t} {r}, {0}, {1};",
    "min": "min.{t} {r}, {0}, {1};",
    "and": "and.{b} {r}, {0}, {1};",
    "or": "or.{b} {r}, {0}, {1};",
    "xor": "xor.{b} {r}, {0}, {1};",
    "shl": "shl.{b} {r}, {0}, {1};",
    "shr": "shr.{t} {r}, {0}, {1};",
    "lt": "setp.lt.{t} {r}, {0}, {1};",
    "le": "setp.le.{t} {r}, {0}, {1};",
    "eq": "setp.eq.{t} {r}, {0}, {1};",
    "ne": "setp.ne.{t} {r}, {0}, {1};",
    "select": "selp.{b} {r}, {1}, {2}, {0};",
    "fma": "fma.rn.f64 {r}, {0}, {1}, {2};",
    "mulwide": "mul.wide.u32 {r}, {0}, {1};",
    "smulwide": "mul.wide.s32 {r}, {0}, {1};",
    "lo": "cvt.u32.u64 {r}, {0};",
    "hi": "mov.b64 {{_, {r}}}, {0};",
    "pack": "mov.b64 {r}, {{{0}, {1}}};",
    "trim": "mov.b64 {{%x, %y}}, {0}; sub.u32 %z, %y, {1}; min.u32 %y, %z, %y; mov.b64 {r}, {{%x, %y}};",
    "reverse": "brev.b32 {r}, {0};",
    "cast": "mov.b64 {r}, {0};",
    "warp_sum": f"redux.sync.add.u32 {{r}}, {{0}}, {_ALL_LANES};",
    "warp_min": f"redux.sync.min.u32 {{r}}, {{0}}, {_ALL_LANES};",
    "get": "mov.{b} {r}, {0};",
    "workers": "ld.param.u32 {r}, [slots];",
    "thread": (
        "mov.u32 %x, %ctaid.x; mov.u32 %y, %ntid.x; mov.u32 %z, %tid.x; "
        "cvt.u64.u32 %a, %z; mad.wide.u32 {r}, %x, %y, %a;"
    ),
    "barrier": "bar.sync 0;",
    "warp_barrier": f"bar.warp.sync {_ALL_LANES};",
    "fence": "fence.acq_rel.gpu;",
}
# An explicit rounding mode keeps ptxas from fusing a product with a sum.
_REAL_INSTRUCTIONS = {code: code + ".rn.f64 {r}, {0}, {1};" for code in ("add", "sub", "mul")}
_MULTIPLY_ADDS = {"mulwide": "u32", "smulwide": "s32"}


def emit_ptx(program: Program) -> str:
    return _Emitter(program).module()


class _Emitter:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._lines: list[str] = []
        self._counts = dict.fromkeys(_REGISTERS, 0)
        self._names: dict[Op, str] = {}
        self._runs: dict[Op, list[str]] = {}
        self._labels = 0
        self._users = users_of(program)
        # The constant cache serves one address at a time, so a table that lanes index differently is global.
        self._divergent = {op.attr.array for op in walk(program.body) if op.code == "load" and op.args[1].stride != 0}

    def module(self) -> str:
        program = self._program
        declared = {array: self._declaration(array) for array in program.arrays}
        lines = [
            f".version {_VERSIONS.get(program.target.arch, '8.7') if program.plain_names is None else '7.0'}",
            f".target {program.target.arch}",
            ".address_size 64",
        ]
        lines += [text for array, text in declared.items() if array.space == "constant"]
        lines += [_Emitter(callee)._subroutine() for callee in program.subroutines.values()]
        prologue = [text for array, text in declared.items() if array.space != "constant"]
        if program.plain_names is not None:
            parameters = ", ".join(f".param .u64 {name}" for name in program.plain_names)
            return "\n".join([*lines, f".visible .entry {program.name}({parameters})", self._body(prologue)])
        lines += [f".visible .entry {program.name}(.param .align 8 .b8 slots[{8 * program.parameters + 8}])"]
        lines += [f".maxntid {program.lanes * program.workers_per_block}"]
        lines += [f".minnctapersm {program.blocks_per_core}"] * (program.blocks_per_core > 0)
        # The next kernel may be set up at once, and this one touches no memory before the last is done.
        prologue += ["griddepcontrol.launch_dependents;", "griddepcontrol.wait;"] * program.target.overlaps_launches
        return "\n".join([*lines, self._body(prologue)])

    def _subroutine(self) -> str:
        program = self._program
        register = f".reg .{_REGISTERS[program.body[-1].args[0].type][0]}"
        arguments = ", ".join(f"{register} %argument{index}" for index in range(program.parameters))
        return f".func ({register} %result) {program.name}({arguments})\n{self._body([])}"

    def _body(self, prologue: list[str]) -> str:
        self._block(self._program.body, "")
        lines = ["{", ".reg .b32 %x, %y, %z;", ".reg .b64 %a;", ".reg .pred %q;"]
        lines += [f".reg .{size} {prefix}<{self._counts[type] + 1}>;" for type, (size, prefix) in _REGISTERS.items()]
        return "\n".join([*lines, *prologue, *self._lines, "ret;", "}", ""])

    def _space(self, array: Array | None) -> str:
        if array is None or (array.space == "constant" and array in self._divergent):
            return "global"
        return {"shared": "shared", "private": "local", "constant": "const"}[array.space]

    def _declaration(self, array: Array) -> str:
        values = f" = {{{', '.join(map(str, array.values))}}}" if array.values else ""
        return f".{self._space(array)} .align 16 .b32 {array.name}[{max(array.words, 1)}]{values};"

    def _register(self, type: Type) -> str:
        self._counts[type] += 1
        return f"{_REGISTERS[type][1]}{self._counts[type]}"

    def _name(self, op: Op) -> str:
        if op.code != "const":
            return self._names[op]
        return "0d" + struct.pack(">d", op.attr).hex() if op.type == "f64" else str(op.attr)

    def _label(self) -> str:
        self._labels += 1
        return f"L{self._labels}"

    def _block(self, block: list[Op], exit_label: str) -> None:
        for op in block:
            if op.code == "word":
                self._names[op] = self._runs[op.args[0]][op.attr]
                continue
            if op.type != "void":
                self._names[op] = self._register(op.type)
            if op.code == "if":
                end = self._label()
                self._branch_unless(op.args[0], end)
                self._block(op.body or [], exit_label)
                self._lines.append(f"{end}:")
            elif op.code == "loop":
                top, end = self._label(), self._label()
                self._lines += [f"{top}:", '.pragma "nounroll";']
                self._block(op.body or [], end)
                self._lines += [f"bra.uni {top};", f"{end}:"]
            elif op.code == "exit_unless":
                self._branch_unless(op.args[0], exit_label)
            elif not self._is_fused(op):
                self._lines.append(self._instruction(op))

    def _branch_unless(self, condition: Op, label: str) -> None:
        if condition.code != "const":
            self._lines.append(f"@!{self._name(condition)} bra{'.uni' * (condition.stride == 0)} {label};")
        elif not condition.attr:
            self._lines.append(f"bra.uni {label};")

    def _is_fused(self, op: Op) -> bool:
        """Whether this product is emitted as part of the sum that uses it."""
        if op.code not in _MULTIPLY_ADDS or len(users := self._users[op]) > 1 or users[0].code != "add":
            return False
        first = users[0].args[0]
        return op is first or not self._is_fused(first)

    def _instruction(self, op: Op) -> str:
        code, result, args = op.code, self._names.get(op), op.args
        if code in ("load", "store"):
            return self._memory(op)
        if code == "add":
            for product, addend in (args, args[::-1]):
                if self._is_fused(product):
                    return self._multiply_add(f"{result}", product, addend)
        names = [self._name(arg) for arg in args]
        if template := (_REAL_INSTRUCTIONS.get(code) if op.type == "f64" else None) or _INSTRUCTIONS.get(code):
            size = _REGISTERS[op.type][0] if result else ""
            return template.format(*names, r=result, t=args[0].type if args else "", b=size)
        match code:
            case "var":
                return ""
            case "set":
                return f"mov.{_REGISTERS[args[0].type][0]} {names[0]}, {names[1]};"
            case "call":
                return f"call ({result}), {op.attr.name}, ({', '.join(names)});"
            case "argument":
                return f"mov.{_REGISTERS[op.type][0]} {result}, %argument{op.attr};"
            case "return":
                return f"mov.{_REGISTERS[args[0].type][0]} %result, {names[0]};"
            case "param" if self._program.plain_names:
                return f"ld.param.u64 {result}, [{self._program.plain_names[op.attr]}];"
            case "param":
                return f"ld.param.u64 {result}, [slots+{8 * op.attr + 8}];"
            case "lane":
                within_warp = f" and.b32 {result}, {result}, {WARP_LANES - 1};"
                return f"mov.u32 {result}, %tid.x;" + within_warp * (self._program.workers_per_block > 1)
            case "worker":
                return self._worker(f"{result}")
            case "shuffle":
                return self._shuffle(f"{result}", names[0], op.attr)
            case "atomic":
                return self._atomic(op, *names)
        raise NotImplementedError(code)

    def _multiply_add(self, result: str, product: Op, addend: Op) -> str:
        # ptxas makes one instruction of this pair. Given mad.wide, it moves the additions out into more instructions.
        kind, (a, b) = _MULTIPLY_ADDS[product.code], map(self._name, product.args)
        return (
            f"mov.b64 %a, {self._name(addend)}; mov.b64 {{%x, %y}}, %a; mad.lo.cc.{kind} %x, {a}, {b}, %x; "
            f"madc.hi.{kind} %y, {a}, {b}, %y; mov.b64 {result}, {{%x, %y}};"
        )

    def _worker(self, result: str) -> str:
        packed = self._program.workers_per_block
        if packed == 1:
            return f"mov.u32 {result}, %ctaid.x;"
        # The shuffle changes nothing, but tells ptxas that the whole warp agrees on the value.
        return (
            f"mov.u32 %x, %tid.x; shr.u32 %x, %x, {WARP_LANES.bit_length() - 1}; "
            f"shfl.sync.idx.b32 %x, %x, 0, 31, {_ALL_LANES}; "
            f"mov.u32 %y, %ctaid.x; mad.lo.u32 {result}, %y, {packed}, %x;"
        )

    def _shuffle(self, result: str, value: str, pattern: tuple[int, ...]) -> str:
        setup, mode, source = "", "idx", f"{pattern[0]}"
        if all(source == lane ^ pattern[0] for lane, source in enumerate(pattern)):
            mode = "bfly"
        elif len(set(pattern)) > 1:
            table = sum(source << 4 * lane for lane, source in enumerate(pattern))
            setup = f"mov.u32 %x, %tid.x; and.b32 %x, %x, 15; shl.b32 %x, %x, 2; shr.u64 %a, {table}, %x; "
            setup, source = setup + "cvt.u32.u64 %x, %a; and.b32 %x, %x, 15; ", "%x"
        return f"{setup}shfl.sync.{mode}.b32 {result}, {value}, {source}, 0x101f, {_ALL_LANES};"

    def _atomic(self, op: Op, address: str, value: str) -> str:
        result, size = self._names[op], _REGISTERS[op.type][0]
        operation = f"exch.{size}" if op.attr == "exchange" else f"{op.attr}.{op.type}"
        first_lane, guard = ("mov.u32 %x, %laneid; setp.eq.u32 %q, %x, 0; ", "@%q ") if op.stride == 0 else ("", "")
        if op not in self._users and op.attr != "exchange":
            return f"{first_lane}{guard}red.global.{operation} [{address}], {value};"
        text = f"{first_lane}mov.{size} {result}, 0; {guard}atom.global.{operation} {result}, [{address}], {value}; "
        if not guard:
            return text
        share = "shfl.sync.idx.b32 {0}, {0}, 0, 31, " + _ALL_LANES + "; "
        if op.type == "u32":
            return text + share.format(result)
        halves = share.format("%x") + share.format("%y")
        return f"{text}mov.b64 {{%x, %y}}, {result}; {halves}mov.b64 {result}, {{%x, %y}};"

    def _memory(self, op: Op) -> str:
        access: Access = op.attr
        base, index, mask = op.args[:3]
        parts = [f"mov.u64 %a, {self._name(base)};"]
        if access.array:
            parts = [f"mov.u64 %a, {access.array.name}; add.u64 %a, %a, {self._name(base)};"]
        if index.code != "const":
            parts.append(f"mad.wide.s32 %a, {self._name(index)}, {4 * access.scale}, %a;")
        guard = "" if mask.code == "const" else f"@{self._name(mask)} "
        if op.code == "load":
            words = self._runs[op] = [self._register("u32") for _ in range(access.count)]
            parts += [f"mov.b32 {word}, 0;" for word in words if guard or not mask.attr]
        else:
            words = [self._name(word) for word in op.args[3:]]
        if mask.code == "const" and not mask.attr:
            return " ".join(parts)
        width = min(access.count, 4)
        suffix = f"{self._space(access.array)}{f'.v{width}' * (width > 1)}.b32"
        for start in range(0, access.count, width):
            data = words[start] if width == 1 else "{" + ", ".join(words[start : start + width]) + "}"
            offset = 4 * (access.offset + start)
            if abs(offset) >= 2**31:
                parts.append(f"add.u64 %a, %a, {offset - 4 * start};" * (start == 0))
                offset = 4 * start
            place = f"[%a+{offset}]"
            parts.append(
                f"{guard}ld.{suffix} {data}, {place};" if op.code == "load" else f"{guard}st.{suffix} {place}, {data};"
            )
        return " ".join(parts)
