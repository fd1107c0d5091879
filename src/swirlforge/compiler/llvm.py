"""Emits a lowered program as LLVM IR with vector types.

A value whose stride is known is kept as a scalar, that of lane 0. Any other is a vector. A branch on a varying
condition becomes a mask, and a loop runs until its mask is empty.

The entry takes the address of 64-bit slots: a counter from which threads draw workers, how many to draw at a time,
the number of workers, and then the kernel's arguments. It draws once, and gives 1 if there may be more to draw. Any
number of threads may run it at once.
"""

import struct

from swirlforge.compiler.ir import Access, Op, Program, Type, walk
from swirlforge.compiler.llvm_memory import Accesses
from swirlforge.compiler.llvm_text import Text, Typed, literal, typed, vector_type

HEADER_SLOTS = 3

_SCALARS: dict[Type, str] = {"bool": "i1", "u32": "i32", "u64": "i64", "f64": "double"}
_BINARY = {
    **{code: code for code in ("add", "sub", "mul", "and", "or", "xor", "shl")},
    **{"shr": "lshr", "div": "udiv", "rem": "urem"},
    **{"lt": "icmp ult", "le": "icmp ule", "eq": "icmp eq", "ne": "icmp ne"},
}
_INTRINSICS = {"min": "umin", "fma": "fma", "reverse": "bitreverse"}
_ATTRIBUTES = 'nounwind alignstack(64) "min-legal-vector-width"="512"'
"""LLVM would spill vectors across cache lines sooner than align the stack."""
_ATOMICS = {"add": "add", "min": "umin", "exchange": "xchg"}


def emit_llvm(program: Program) -> str:
    # x86 multiplies only the even 32-bit lanes. So a vector of 64-bit values lists the even lanes and then the odd
    # ones, and widening or narrowing costs one shuffle. Comparing such vectors would cost far more, in shuffled masks.
    ops = (op for part in (program, *program.subroutines.values()) for op in walk(part.body))
    compares_wide = any(op.type == "bool" and op.stride is None and op.args and op.args[0].type == "u64" for op in ops)
    return _Emitter(program, program.target.arch.startswith("x86_64") and not compares_wide).module()


class _Emitter:
    def __init__(self, program: Program, even_odd: bool) -> None:
        self._program = program
        self._lanes = program.lanes
        self._text = Text()
        self._values: dict[Op, Typed] = {}
        self._runs: dict[Op, list[Typed]] = {}
        self._mask: Typed | None = None
        self._declared_under: dict[Op, Typed | None] = {}
        self._even_odd = even_odd

    def module(self) -> str:
        program, text = self._program, self._text
        constants = []
        for array in program.arrays:
            if array.space == "constant":
                words = ", ".join(f"i32 {value}" for value in array.values)
                constants.append(f"@{array.name} = private constant [{array.words} x i32] [{words}], align 64")
            else:
                copies = self._lanes if array.space == "private" else 1
                text.allocas.append(f"%{array.name} = alloca [{array.words * copies} x i32], align 64")
        self._block(program.body, "")
        callees = [_Emitter(callee, self._even_odd)._subroutine(text) for callee in program.subroutines.values()]
        slots = range(1, HEADER_SLOTS + program.parameters)
        return "\n".join(
            [
                *constants,
                *sorted(text.declarations),
                *callees,
                f"define i32 @{program.name}(ptr %slots) {_ATTRIBUTES} {{",
                *text.allocas,
                *(f"%at{i} = getelementptr i64, ptr %slots, i64 {i}\n%slot{i} = load i64, ptr %at{i}" for i in slots),
                "%workers = trunc i64 %slot2 to i32\nbr label %draw",
                "draw:\n%first = atomicrmw add ptr %slots, i64 %slot1 monotonic\n%last = add i64 %first, %slot1",
                "%any = icmp ult i64 %first, %slot2\nbr i1 %any, label %run, label %done",
                "run:\n%index = phi i64 [%first, %draw], [%next, %ran]\n%worker = trunc i64 %index to i32",
                *text.lines,
                "br label %ran\nran:\n%next = add i64 %index, 1\n%more = icmp ult i64 %next, %last",
                "br i1 %more, label %run, label %done",
                "done:\n%left = icmp ult i64 %last, %slot2\n%result = zext i1 %left to i32\nret i32 %result\n}\n",
            ]
        )

    def _subroutine(self, caller: Text) -> str:
        program, text = self._program, self._text
        self._block(program.body, "")
        caller.declarations |= text.declarations
        vector = vector_type(_SCALARS[program.body[-1].args[0].type], self._lanes)
        arguments = ", ".join(f"{vector} %argument{index}" for index in range(program.parameters))
        head = f"define internal {vector} @{program.name}({arguments}) {_ATTRIBUTES} {{"
        return "\n".join([head, *text.allocas, *text.lines, "}"])

    def _block(self, block: list[Op], exit_label: str) -> None:
        text = self._text
        for op in block:
            if op.code == "if":
                outer, end = self._mask, text.fresh("L")
                condition = self._value(op.args[0])
                if condition.length:
                    condition = self._narrow_mask(op.args[0])
                self._branch_unless(condition, end)
                self._block(op.body or [], exit_label)
                text.lines.append(f"br label %{end}\n{end}:")
                self._mask = outer
            elif op.code == "loop":
                self._loop(op.body or [])
            elif op.code == "exit_unless":
                condition = self._value(op.args[0])
                self._branch_unless(self._narrow_mask(op.args[0]) if condition.length else condition, exit_label)
            elif op.type == "void":
                self._effect(op)
            else:
                self._values[op] = self._compute(op)

    def _loop(self, body: list[Op]) -> None:
        text, outer = self._text, self._mask
        top, end = text.fresh("L"), text.fresh("L")
        if not any(op.code == "exit_unless" and op.args[0].stride != 0 for op in body):
            text.lines.append(f"br label %{top}\n{top}:")
            self._block(body, end)
        else:
            # A lane that has left stays out, so each round starts with the mask of the one before.
            cell, entering = text.fresh("%mask"), outer or typed("i1", self._lanes, "splat (i1 1)")
            text.allocas.append(f"{cell} = alloca {entering.type}")
            text.lines.append(f"store {entering}, ptr {cell}\nbr label %{top}\n{top}:")
            self._mask = text.assign("i1", self._lanes, f"load {entering.type}, ptr {cell}")
            self._block(body, end)
            text.lines.append(f"store {self._mask}, ptr {cell}")
        text.lines.append(f"br label %{top}\n{end}:")
        self._mask = outer

    def _narrow_mask(self, condition: Op) -> Typed:
        """Keep the lanes that meet a varying condition. Gives whether there are any."""
        self._mask = self._masked(condition)
        assert self._mask is not None
        return self._text.any(self._mask)

    def _branch_unless(self, condition: Typed, label: str) -> None:
        onward = self._text.fresh("L")
        self._text.lines.append(f"br {condition}, label %{onward}, label %{label}\n{onward}:")

    def _value(self, op: Op) -> Typed:
        if op.code != "const":
            return self._values[op]
        return typed(_SCALARS[op.type], 0, "0x" + struct.pack(">d", op.attr).hex() if op.type == "f64" else op.attr)

    def _vector(self, op: Op) -> Typed:
        value = self._value(op)
        if value.length:
            return value
        vector = self._text.splat(value, self._lanes)
        if op.stride:
            vector = self._text.binary(
                "add", vector, literal("i32", (i * op.stride % 2**32 for i in range(self._lanes)))
            )
        return vector

    def _masked(self, condition: Op) -> Typed | None:
        """The lanes that are active and meet the condition. None stands for all."""
        if condition.code == "const" and condition.attr:
            return self._mask
        vector = self._vector(condition)
        return vector if self._mask is None else self._text.binary("and", vector, self._mask)

    def _choose(self, condition: Typed, a: Typed, b: Typed) -> Typed:
        if condition.length and a.element in ("i64", "double") and self._even_odd:
            order = [*range(0, self._lanes, 2), *range(1, self._lanes, 2)]
            condition = self._text.shuffle(condition, condition, order)
        return self._text.select(condition, a, b)

    def _effect(self, op: Op) -> None:
        text = self._text
        if op.code == "set":
            cell, varying = self._values[op.args[0]], op.args[0].attr
            value = self._vector(op.args[1]) if varying else self._value(op.args[1])
            # A variable does not exist in the lanes that were inactive at its declaration.
            if varying and self._mask is not None and self._mask != self._declared_under[op.args[0]]:
                old = text.assign(value.element, value.length, f"load {value.type}, {cell}")
                value = self._choose(self._mask, value, old)
            text.lines.append(f"store {value}, {cell}")
        elif op.code == "return":
            text.lines.append(f"ret {self._vector(op.args[0])}")
        elif op.code == "fence":
            text.lines.append("fence seq_cst")
        elif op.code == "prefetch":
            base = text.convert("inttoptr", self._value(op.args[0]), "ptr")
            text.prefetch(text.offset(base, "i32", op.attr), to_write=False)
        elif op.code == "split":
            # No launch has 0 workers, but LLVM cannot know, and so keeps the branch.
            end = text.fresh("L")
            self._branch_unless(text.binary("icmp eq", typed("i32", 0, "%workers"), 0), end)
            text.lines.append(f"fence seq_cst\nbr label %{end}\n{end}:")
        elif op.code in ("load", "store"):
            self._runs[op] = self._memory(op)

    def _compute(self, op: Op) -> Typed:
        text, code, element = self._text, op.code, _SCALARS[op.type]
        length = self._lanes if op.stride is None else 0
        match code:
            case "param":
                return typed("i64", 0, f"%slot{op.attr + HEADER_SLOTS}")
            case "argument":
                return typed(element, length, f"%argument{op.attr}")
            case "lane":
                return typed("i32", 0, 0)
            case "worker" | "workers":
                return typed("i32", 0, f"%{code}")
            case "word":
                return self._runs[op.args[0]][int(op.attr)]
            case "var":
                cell, self._declared_under[op] = text.fresh("%cell"), self._mask
                text.allocas.append(f"{cell} = alloca {vector_type(element, length)}")
                return typed("ptr", 0, cell)
            case "get":
                return text.assign(element, length, f"load {vector_type(element, length)}, {self._values[op.args[0]]}")
            case "warp_sum" | "warp_min":
                vector, kind = self._vector(op.args[0]), "add" if code == "warp_sum" else "umin"
                return text.intrinsic(f"vector.reduce.{kind}.{{}}", ("i32", 0), vector, overload=vector)
            case "shuffle" if not length:
                return text.assign(element, 0, f"extractelement {self._vector(op.args[0])}, i32 {op.attr[0]}")
            case "mulwide" | "smulwide":
                a, b = (self._widen(arg, length, code == "smulwide") for arg in op.args)
                return text.binary("mul", a, b)
            case "pack":
                low, high = (self._widen(arg, length, False) for arg in op.args)
                return text.binary("or", low, text.binary("shl", high, 32))
        args = [self._vector(arg) if length else self._value(arg) for arg in op.args]
        if code in ("div", "rem") and length and self._mask is not None:
            # An inactive lane may hold 0, which would trap.
            args[1] = self._choose(self._mask, args[1], text.splat(typed(element, 0, 1), length))
        if code in _BINARY:
            return text.binary("f" * (op.type == "f64") + _BINARY[code], *args)
        if code in _INTRINSICS:
            return text.intrinsic(_INTRINSICS[code] + ".{}", (element, length), *args, overload=args[0])
        match code:
            case "select":
                return self._choose(self._value(op.args[0]), args[1], args[2])
            case "call":
                return text.assign(element, length, f"call {args[0].type} @{op.attr.name}({', '.join(args)})")
            case "call_host":
                return text.assign("i32", 0, f"call i32 {text.convert('inttoptr', args[0], 'ptr').name}({args[1]})")
            case "cast":
                return text.convert("bitcast", args[0], element)
            case "lo" | "hi":
                return self._narrow(args[0], code == "hi")
            case "trim":
                return self._trim(args[0], op.args[1].attr)
            case "shuffle":
                pattern = [i - i % 16 + op.attr[i % 16] for i in range(length)]
                return text.shuffle(args[0], args[0], pattern)
            case "atomic":
                return self._atomic(_ATOMICS[op.attr], *args)
        raise NotImplementedError(code)

    def _atomic(self, operation: str, addresses: Typed, values: Typed) -> Typed:
        text, element = self._text, values.element
        if not addresses.length:
            address = text.convert("inttoptr", addresses, "ptr")
            return text.assign(element, 0, f"atomicrmw {operation} {address}, {values} seq_cst")
        # Lane by lane. An inactive one works on a spare.
        spare = typed("ptr", 0, text.fresh("%spare"))
        text.allocas.append(f"{spare.name} = alloca i64\nstore i64 0, {spare}")
        if self._mask is not None:
            spares = text.splat(text.convert("ptrtoint", spare, "i64"), self._lanes)
            addresses = self._choose(self._mask, addresses, spares)
        results = typed(element, self._lanes, "poison")
        for lane in range(self._lanes):
            wide = lane // 2 + lane % 2 * self._lanes // 2 if self._even_odd else lane
            place = wide if element == "i64" else lane
            address = text.assign("i64", 0, f"extractelement {addresses}, i32 {wide}")
            old = self._atomic(operation, address, text.assign(element, 0, f"extractelement {values}, i32 {place}"))
            results = text.assign(element, self._lanes, f"insertelement {results}, {old}, i32 {place}")
        return results

    def _widen(self, op: Op, length: int, signed: bool) -> Typed:
        text, extend = self._text, "sext" if signed else "zext"
        if not length:
            return text.convert(extend, self._value(op), "i64")
        if not self._even_odd:
            return text.convert(extend, self._vector(op), "i64")
        # The extension stands right beside its use, since instruction selection sees one basic block at a time.
        spread = self._spread(op)
        if signed:
            return text.binary("ashr", text.binary("shl", spread, 32), 32)
        return text.binary("and", spread, 2**32 - 1)

    def _spread(self, op: Op) -> Typed:
        """64-bit lanes, even ones first, whose low words are this value and whose high words are anything."""
        text, lanes = self._text, self._lanes
        if op.stride == 0:
            return text.convert("bitcast", text.splat(self._value(op), 2 * lanes), "i64", lanes)
        if op.code == "lo":
            return self._value(op.args[0])
        if op.code == "hi":
            return text.binary("lshr", self._value(op.args[0]), 32)
        if op.code == "mul" and op.args[0].code == "lo":
            return text.binary("mul", *(self._widen(arg, lanes, False) for arg in op.args))
        vector = self._vector(op)
        doubled = text.shuffle(vector, vector, [*range(lanes), *(i | 1 for i in range(lanes))])
        return text.convert("bitcast", doubled, "i64", lanes)

    def _narrow(self, wide: Typed, high: bool) -> Typed:
        text, lanes = self._text, wide.length
        if not (lanes and self._even_odd):
            return text.convert("trunc", text.binary("lshr", wide, 32) if high else wide, "i32")
        words = text.convert("bitcast", wide, "i32", 2 * lanes)
        return text.shuffle(words, words, [(i & ~1) + i % 2 * lanes + high for i in range(lanes)])

    def _trim(self, wide: Typed, modulus: int) -> Typed:
        text = self._text
        if not wide.length:
            return text.intrinsic("umin.{}", ("i64", 0), wide, text.binary("sub", wide, modulus << 32), overload=wide)
        words = text.convert("bitcast", wide, "i32", 2 * wide.length)
        lowered = text.binary("sub", words, literal("i32", [0, modulus] * wide.length))
        least = text.intrinsic("umin.{}", ("i32", words.length), words, lowered, overload=words)
        return text.convert("bitcast", least, "i64", wide.length)

    def _memory(self, op: Op) -> list[Typed]:
        """Emit a load or a store. A load returns its words."""
        text, lanes, accesses = self._text, self._lanes, Accesses(self._text, self._lanes)
        access: Access = op.attr
        base, index, condition, *words = op.args
        array, count, mask = access.array, access.count, self._masked(condition)
        if array is None:
            start = text.convert("inttoptr", self._value(base), "ptr")
        elif array.space == "private":
            start = text.offset(typed("ptr", 0, f"%{array.name}"), f"[{lanes} x i8]", self._value(base))
            start = text.offset(start, "i32", access.offset * lanes)
            return accesses.by_word(start, count, [self._vector(word) for word in words], mask)
        else:
            symbol = ("@" if array.space == "constant" else "%") + array.name
            start = text.offset(typed("ptr", 0, symbol), "i8", self._value(base))
        start, record = text.offset(start, "i32", access.offset), f"[{access.scale} x i32]"
        always = condition.code == "const" and condition.attr
        if index.stride == 0 and condition.stride == 0:
            start, scalars = text.offset(start, record, self._value(index)), [self._value(word) for word in words]
            return accesses.uniform(start, count, scalars, None if always else self._value(condition))
        vectors = [self._vector(word) for word in words]
        if index.stride is not None and index.stride * access.scale == count:
            # Lanes that are indexed by their number alone fill a fixed slot.
            start, streams = text.offset(start, record, self._value(index)), array is None and index.code != "lane"
            return accesses.adjacent(start, count, vectors, mask, may_be_idle=not always, streams=streams)
        return accesses.scattered(text.offset(start, record, self._vector(index)), count, vectors, mask)
