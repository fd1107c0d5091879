"""A key's names and source lines as JSON (docs/formats.md, "The metadata")."""

import json
from dataclasses import fields
from math import prod
from typing import Any, TypeVar

from swirlforge.errors import InvalidKeyError
from swirlforge.protocol.key import Air, Key
from swirlforge.protocol.limits import COLUMNS
from swirlforge.protocol.metadata import AirMetadata, Declaration, KeyMetadata, Origin, SourceLine
from swirlforge.text import printable

_T = TypeVar("_T")
_MOST_AXES = 64
"""As in NumPy."""


def encode_metadata(key: Key) -> str:
    """The JSON text of `key.metadata`. It includes the pre-hash, so that it is never read beside another key."""
    if key.metadata is None:
        raise ValueError("this key has no metadata")
    return json.dumps({"pre_hash": key.pre_hash, **_fields(key.metadata)}, default=_fields)


def decode_metadata(text: str | bytes, key: Key) -> KeyMetadata:
    """Raises InvalidKeyError unless the text describes this key."""
    try:
        record = json.loads(text)
        if tuple(record["pre_hash"]) != key.pre_hash:
            raise InvalidKeyError("the metadata is that of another key")
        airs = tuple(map(_read_air, record["airs"]))
        buses = {int(index): _text(name) for index, name in _typed(record["buses"], dict).items()}
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise InvalidKeyError(f"the metadata is damaged: {type(error).__name__}: {printable(str(error))}") from None
    used_buses = {interaction.bus for air in key.airs for interaction in air.interactions}
    if len(airs) != len(key.airs) or not all(map(_describes, airs, key.airs)) or buses.keys() != used_buses:
        raise InvalidKeyError("the metadata is damaged: it does not list what the key has")
    return KeyMetadata(airs, buses)


def _fields(record: Any) -> dict[str, Any]:
    """Unlike `asdict`, it copies nothing."""
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _read_air(record: Any) -> AirMetadata:
    return AirMetadata(
        name=_text(record["name"]),
        columns={part: tuple(map(_read_declaration, held)) for part, held in _typed(record["columns"], dict).items()},
        public_values=tuple(map(_read_declaration, record["public_values"])),
        constraints=tuple(map(_read_origin, record["constraints"])),
        interactions=tuple(map(_read_origin, record["interactions"])),
    )


def _read_declaration(record: Any) -> Declaration:
    shape = tuple(_typed(length, int) for length in record["shape"])
    if len(shape) > _MOST_AXES or not all(1 <= length <= COLUMNS.most for length in shape):
        raise ValueError(f"an array has the shape {shape}"[:200])
    return Declaration(_text(record["name"]), shape)


def _read_origin(record: Any) -> Origin:
    stack = tuple(SourceLine(_text(file), _typed(line, int)) for file, line in record["stack"])
    return Origin(stack, None if record["label"] is None else _text(record["label"]))


def _text(value: object) -> str:
    """Names end up on terminals, which control characters could steer."""
    return printable(_typed(value, str))


def _typed(value: object, expected: type[_T]) -> _T:
    if not isinstance(value, expected):
        raise TypeError(f"{type(value).__name__} in place of {expected.__name__}")
    return value


def _describes(metadata: AirMetadata, air: Air) -> bool:
    def count(declarations: tuple[Declaration, ...]) -> int:
        return sum(prod(declaration.shape) for declaration in declarations)

    return (
        {part: count(declarations) for part, declarations in metadata.columns.items()} == dict(air.parts)
        and count(metadata.public_values) == air.num_public_values
        and len(metadata.constraints) == len(air.constraints)
        and len(metadata.interactions) == len(air.interactions)
    )
