"""Proofs to bytes and back, both by following `proof_layout`."""

import re
from dataclasses import fields
from math import prod
from typing import Any

import numpy as np

from swirlforge.errors import InvalidJobError, ProofRejectedError
from swirlforge.protocol.field import P, Words
from swirlforge.protocol.hashing import BN254_MODULUS, DIGEST_BYTES, DIGEST_WORDS, HashName
from swirlforge.protocol.key import Key
from swirlforge.protocol.proof import CODEC_VERSION, Proof
from swirlforge.protocol.proof_layout import Array, Number, proof_layout
from swirlforge.protocol.shape import Shape, build_shape

_WORD = np.dtype("<u4")
_KEY_START = re.compile(rb"[\x00-\x1b]{2}[\x80-\xff]{0,9}[\x01-\x7f][\x00-\x1b][\x01-\x1b]{2}")
"""The varints l_skip, n_stack, w_stack, log_blowup, k and R. All but w_stack are at most 27."""


def encode_proof(proof: Proof) -> bytes:
    """The proof's bytes. Raises ValueError if an array does not have the dimensions that the shape gives it."""
    pieces: list[Any] = []
    for item in proof_layout(proof.shape):
        if isinstance(item, Number):
            pieces.append(item.value.to_bytes(item.size, "little"))
            continue
        array = getattr(proof, item.field)
        for index in item.path:
            array = array[index]
        if array.shape != item.dims:
            raise ValueError(f"{_name(item)} has dimensions {array.shape}, not {item.dims}")
        pieces.append(array_bytes(item, array, proof.shape.key.hash))
    return b"".join(pieces)


def holds_bn254(item: Array, hash: HashName) -> bool:
    """Whether the array is of BN254 digests. All others are of F."""
    return hash == "bn254" and item.holds_digests


def array_bytes(item: Array, words: Words, hash: HashName) -> Words:
    """An array whose memory is the item's bytes."""
    return _reversed_digests(words) if holds_bn254(item, hash) else np.ascontiguousarray(words, _WORD)


def _reversed_digests(words: Words) -> Words:
    """Each digest with its bytes in the opposite order."""
    return np.ascontiguousarray(words.reshape(-1, DIGEST_WORDS)[:, ::-1], ">u4").view(_WORD)


def decode_proof(key: Key, data: bytes) -> Proof:
    """The proof that these bytes hold. Raises ProofRejectedError unless they fit the key.

    Only the present AIRs and their heights are taken from the proof. Every length follows from those and the key, and
    the proof's own lengths are merely compared.
    """
    if not isinstance(key, Key):
        raise TypeError(f"the key must be a Key, from `keygen` or `load_key`, not {type(key).__name__}")
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"the proof must be bytes, not {type(data).__name__}")
    data = bytes(data)
    shape = _read_shape(key, data)
    reader = _Reader(data)
    arrays: dict[str, dict[tuple[int, ...], Words]] = {f.name: {} for f in fields(Proof) if f.name != "shape"}
    for item in proof_layout(shape):
        if isinstance(item, Number):
            reader.expect(item)
        else:
            arrays[item.field][item.path] = reader.array(item, key.hash)
    reader.finish()
    return Proof(shape, **{name: _nest(by_path) for name, by_path in arrays.items()})


def _read_shape(key: Key, data: bytes) -> Shape:
    """Look ahead for the heights, which the layout depends on."""
    reader = _Reader(data)
    if (version := reader.number()) != CODEC_VERSION:
        raise ProofRejectedError(_what_else(data, version))
    reader.take(DIGEST_BYTES)
    if (air_count := reader.number()) != len(key.airs):
        raise ProofRejectedError(f"the proof is for a key with {air_count} AIRs, and this key has {len(key.airs)}")
    present = reader.number((air_count + 7) // 8)
    log_heights = {}
    for index, air in enumerate(key.airs):
        if present >> index & 1:
            log_heights[index] = reader.number()
            reader.expect(Number(f"the number of cached parts of AIR {index}", len(air.cached_widths)))
            reader.take(DIGEST_BYTES * len(air.cached_widths))
    try:
        return build_shape(key, log_heights)
    except InvalidJobError as error:
        raise ProofRejectedError(f"shape: {error}") from None


def looks_like_key(data: bytes) -> bool:
    """By its first few bytes. No proof does."""
    return bool(_KEY_START.match(data))


def _what_else(data: bytes, version: int) -> str:
    if version < 256:
        return f"the proof has codec version {version}, and swirlforge reads version {CODEC_VERSION}"
    return "not a proof: " + ("it looks like a key" if looks_like_key(data) else "it starts with no codec version")


def _nest(by_path: dict[tuple[int, ...], Words]) -> Any:
    """The array at the empty path, or else the nested lists that the paths index."""
    if () in by_path:
        return by_path[()]
    groups: dict[int, dict[tuple[int, ...], Words]] = {}
    for path, array in by_path.items():
        groups.setdefault(path[0], {})[path[1:]] = array
    return [_nest(groups[index]) for index in range(len(groups))]


def _name(item: Array) -> str:
    return item.field + "".join(f"[{index}]" for index in item.path)


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._rest = memoryview(data)

    def take(self, size: int) -> memoryview:
        if size > len(self._rest):
            raise ProofRejectedError("encoding: the proof ends too early")
        taken, self._rest = self._rest[:size], self._rest[size:]
        return taken

    def number(self, size: int = 4) -> int:
        return int.from_bytes(self.take(size), "little")

    def expect(self, item: Number) -> None:
        if self.number(item.size) != item.value:
            raise ProofRejectedError(f"encoding: {item.meaning} is not what the key and the heights give")

    def array(self, item: Array, hash: HashName) -> Words:
        data = self.take(_WORD.itemsize * prod(item.dims))
        # A copy, since the bitmap in the head leaves the words after it unaligned.
        words: Words = np.frombuffer(data, _WORD).astype(np.uint32)
        if holds_bn254(item, hash):
            digests = (data[start : start + DIGEST_BYTES] for start in range(0, len(data), DIGEST_BYTES))
            if any(int.from_bytes(digest, "big") >= BN254_MODULUS for digest in digests):
                raise ProofRejectedError(f"encoding: {_name(item)} holds a digest that is not below q")
            words = _reversed_digests(words)
        elif words.max(initial=0) >= P:
            raise ProofRejectedError(f"encoding: {_name(item)} holds a value that is not below p")
        return words.reshape(item.dims)

    def finish(self) -> None:
        if self._rest:
            raise ProofRejectedError(f"encoding: {len(self._rest)} more byte(s) follow the proof's end")
