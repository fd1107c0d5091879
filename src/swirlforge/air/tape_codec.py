"""Rules as 128-bit words, equal to those of OpenVM's CUDA backend (docs/formats.md)."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from swirlforge.air.tape import UNUSED, Operand, Rule, RuleOp, Slot, Tape
from swirlforge.errors import InvalidKeyError
from swirlforge.protocol.field import P, Words
from swirlforge.protocol.limits import SLOTS
from swirlforge.protocol.nodes import Constant, Entry, Selector, Variable


class Bits(NamedTuple):
    """A field of a rule or of an operand."""

    name: str
    shift: int
    width: int

    def put(self, value: int) -> int:
        if not 0 <= value < 1 << self.width:
            raise InvalidKeyError(f"{self.name} {value} does not fit the {self.width} bits that a rule has for it")
        return value << self.shift

    def get(self, word: int) -> int:
        return word >> self.shift & (1 << self.width) - 1


X = Bits("operand", 0, 48)
Y = Bits("operand", 48, 48)
Z = Bits("result", 96, 24)
OP = Bits("op", 120, 6)
STORES = Bits("flag", 126, 1)
IS_ROOT = Bits("flag", 127, 1)

KIND = Bits("kind", 0, 4)
PART = Bits("part", 4, 8)
OFFSET = Bits("row offset", 12, 4)
COLUMN = Bits("column", 16, 32)
SLOT = Bits("slot", 4, 20)
VALUE = Bits("constant", 16, 32)


class Kind(IntEnum):
    """Kind 3, a challenge, is in no usable key."""

    PREPROCESSED = 0
    MAIN = 1
    PUBLIC = 2
    SLOT = 4
    CONSTANT = 5
    IS_FIRST = 6
    IS_LAST = 7
    IS_TRANSITION = 8


_RULE_BYTES = 16


def encode(tape: Tape) -> Words:
    """An array of shape (rules, 4), lowest word first. Raises InvalidKeyError if a number does not fit its field."""
    SLOTS.check(tape.buffer_size, "the tape")
    data = b"".join(_encode_rule(rule).to_bytes(_RULE_BYTES, "little") for rule in tape.rules)
    return np.frombuffer(data, "<u4").astype(np.uint32).reshape(-1, 4)


def decode(words: Words) -> tuple[Rule, ...]:
    """The rules that `encode` turns into these words. Raises ValueError if there are none."""
    if words.ndim != 2 or words.shape[1] != 4:
        raise ValueError(f"a tape has shape (rules, 4), not {words.shape}")
    if words.dtype.kind not in "iu" or (words.astype(np.uint32) != words).any():
        raise ValueError("a tape holds integers from 0 to 2^32 - 1")
    return tuple(_decode_rule(int.from_bytes(row.tobytes(), "little")) for row in words.astype("<u4"))


def _encode_rule(rule: Rule) -> int:
    x, y, z = (_encode_operand(operand) for operand in (rule.x, rule.y, rule.z or UNUSED))
    return (
        X.put(x)
        | Y.put(y)
        | Z.put(z)
        | OP.put(RuleOp(rule.op))
        | STORES.put(rule.z is not None)
        | IS_ROOT.put(rule.is_root)
    )


def _decode_rule(word: int) -> Rule:
    z = Slot(SLOT.get(Z.get(word))) if STORES.get(word) else None
    x, y = _decode_operand(X.get(word)), _decode_operand(Y.get(word))
    op = RuleOp(OP.get(word))
    rule = Rule(op, x, UNUSED if op in (RuleOp.NEG, RuleOp.READ) else y, z, bool(IS_ROOT.get(word)))
    if _encode_rule(rule) != word:
        raise ValueError(f"the rule {word:032x} has bits that mean nothing")
    return rule


def _encode_operand(operand: Operand) -> int:
    match operand:
        case Slot():
            return Kind.SLOT | SLOT.put(operand.index)
        case Variable():
            entry, part, offset, column = operand
            return Entry(entry) | PART.put(part) | OFFSET.put(offset) | COLUMN.put(column)
        case Constant():
            if operand.value >= P:
                raise InvalidKeyError(f"constant {operand.value} is not below p")
            return Kind.CONSTANT | VALUE.put(operand.value)
        case Selector():
            return Kind[operand.name]


def _decode_operand(bits: int) -> Operand:
    match kind := Kind(KIND.get(bits)):
        case Kind.SLOT:
            return Slot(SLOT.get(bits))
        case Kind.MAIN:
            return Variable(Entry.MAIN, PART.get(bits), OFFSET.get(bits), COLUMN.get(bits))
        case Kind.PREPROCESSED:
            return Variable(Entry.PREPROCESSED, 0, OFFSET.get(bits), COLUMN.get(bits))
        case Kind.PUBLIC:
            return Variable(Entry.PUBLIC, 0, 0, COLUMN.get(bits))
        case Kind.CONSTANT:
            return Constant(VALUE.get(bits) % P)
        case _:
            return Selector[kind.name]
