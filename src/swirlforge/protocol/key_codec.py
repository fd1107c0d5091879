"""A verifying key's bytes (docs/protocol.md, section 3). Each reader stands beside the writer that it undoes."""

import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from os import PathLike

import numpy as np
from numpy.typing import NDArray

from swirlforge.errors import InvalidKeyError
from swirlforge.protocol import limits
from swirlforge.protocol.hashing import (
    BN254_MODULUS,
    DIGEST_BYTES,
    DIGEST_WORDS,
    Digest,
    Hash,
    HashName,
    default_hash,
    digest_number,
    number_digest,
)
from swirlforge.protocol.key import Air, Decoding, HeightConstraint, Interaction, Key, Params, Preprocessed, Proximity
from swirlforge.protocol.node_codec import (
    read_fields,
    read_nodes,
    read_variables,
    write_fields,
    write_node,
    write_variable,
)
from swirlforge.protocol.proof import CODEC_VERSION
from swirlforge.protocol.varints import RUN, VarintReader, encode_varints

_BN254_RADIX = 2**256
_BESIDE_MESSAGE = 4
"""An interaction's other integers: the message's length, the count, the bus and the weight."""


def load_key(path: str | PathLike[str]) -> Key:
    """Read a key from a file."""
    try:
        with open(path, "rb") as file:
            return decode_key(file.read(limits.KEY_BYTES.most + 1))
    except OSError as error:
        raise InvalidKeyError(f"cannot read the key {path}: {error.strerror}") from None
    except InvalidKeyError as error:
        raise InvalidKeyError(f"{path}: {error}") from None


def decode_key(data: bytes) -> Key:
    """The key that these bytes hold. Raises InvalidKeyError, with the cause, unless it is usable."""
    try:
        limits.KEY_BYTES.check(len(data))
        key = _recognise(data)
    except InvalidKeyError as error:
        is_proof = data.startswith(struct.pack("<I", CODEC_VERSION))
        cause = "it looks like a proof" if is_proof else error
        raise InvalidKeyError(f"not a usable key: {cause}") from None
    try:
        key.check()
    except InvalidKeyError as error:
        raise InvalidKeyError(f"not a usable key: {error}") from None
    return key


def seal(key: Key) -> Key:
    """The key with the pre-hash of its content. Raises InvalidKeyError if `decode_key` would refuse its bytes."""
    data = with_pre_hash(encode_key_body(key), key.hash)
    limits.KEY_BYTES.check(len(data))
    read, _ = _read_key(VarintReader(data), key.hash)
    read.check()
    return replace(key, pre_hash=read.pre_hash)


def with_pre_hash(body: bytes, hash: HashName = "babybear") -> bytes:
    """The bytes of the key with this body."""
    return body + _encode_digest(pre_hash(body, default_hash(hash)), hash)


def encode_key(key: Key) -> bytes:
    """The key's bytes, with its pre-hash as it stands."""
    return encode_key_body(key) + _encode_digest(key.pre_hash, key.hash)


def encode_key_body(key: Key) -> bytes:
    """The key's bytes before the pre-hash."""
    pieces = [encode_varints([*_write_params(key.params), len(key.airs)])]
    pieces += [_encode_air(air, key.hash) for air in key.airs]
    pieces.append(encode_varints([len(key.height_constraints)]))
    pieces += [encode_varints([*_counted(row.coefficients), row.threshold]) for row in key.height_constraints]
    return b"".join(pieces)


def pre_hash(body: bytes, hasher: Hash | None = None) -> Digest:
    """The digest that ends a key with this body, and that starts every transcript."""
    message = np.frombuffer(struct.pack("<IQ", CODEC_VERSION, len(body)) + body, np.uint8).astype(np.uint32)
    return tuple((hasher or default_hash()).hash_rows(message[None])[0].tolist())


def _recognise(data: bytes) -> Key:
    """Read the key in the configuration whose pre-hash it ends with. Failing that, raise the likelier one's error."""
    # A BN254 key ends with the byte 32 and that many more. So does a BabyBear key, once in some thousands.
    may_be_bn254 = data[-DIGEST_BYTES - 1 : -DIGEST_BYTES] == bytes([DIGEST_BYTES])
    candidates: list[HashName] = ["bn254", "babybear"] if may_be_bn254 else ["babybear"]
    errors = []
    for hash in candidates:
        try:
            key, body_size = _read_key(VarintReader(data), hash)
        except InvalidKeyError as error:
            errors.append(error)
            continue
        if key.pre_hash == pre_hash(data[:body_size], default_hash(hash)):
            return key
        errors.insert(0, InvalidKeyError("its pre-hash does not match its content, so it is damaged"))
    raise errors[0]


def _read_key(reader: VarintReader, hash: HashName) -> tuple[Key, int]:
    params = _read_params(reader)
    airs = [_read_air(reader, hash) for _ in range(reader.count(limits.AIRS))]
    height_constraints = tuple(_read_height_constraint(reader) for _ in range(reader.count(limits.HEIGHT_CONSTRAINTS)))
    body_size = reader.bytes_read
    digest = _read_digest(reader, hash)
    reader.finish()
    return Key(params, tuple(make() for make in airs), height_constraints, digest, hash=hash), body_size


def _read_height_constraint(reader: VarintReader) -> HeightConstraint:
    coefficients = _read_short_list(reader, limits.AIRS)
    _narrow(max(coefficients, default=0), 32, "a height constraint's coefficient")
    return HeightConstraint(coefficients, _narrow(reader.number(), 32, "a height constraint's threshold"))


def _read_params(reader: VarintReader) -> Params:
    return Params(
        l_skip=reader.number(),
        n_stack=reader.number(),
        w_stack=reader.number(),
        log_blowup=reader.number(),
        k=reader.number(),
        query_counts=_read_short_list(reader, limits.WHIR_ROUNDS),
        mu_pow_bits=reader.number(),
        query_pow_bits=reader.number(),
        folding_pow_bits=reader.number(),
        proximity=_read_proximity(reader),
        max_interaction_count=_narrow(reader.number(), 32, "max_interaction_count"),
        log_max_message_length=reader.number(),
        logup_pow_bits=reader.number(),
        max_constraint_degree=reader.number(),
    )


def _write_params(params: Params) -> Iterator[int]:
    yield from (params.l_skip, params.n_stack, params.w_stack, params.log_blowup, params.k)
    yield from _counted(params.query_counts)
    yield from (params.mu_pow_bits, params.query_pow_bits, params.folding_pow_bits)
    yield from _write_proximity(params.proximity)
    yield from (params.max_interaction_count, params.log_max_message_length)
    yield from (params.logup_pow_bits, params.max_constraint_degree)


def _read_proximity(reader: VarintReader) -> Proximity:
    match reader.number():
        case Decoding.UNIQUE:
            return Proximity(Decoding.UNIQUE)
        case Decoding.UNIQUE_THEN_LIST:
            return Proximity(Decoding.UNIQUE_THEN_LIST, *reader.take(2))
        case Decoding.LIST:
            return Proximity(Decoding.LIST, reader.number())
        case other:
            raise InvalidKeyError(f"it has a proximity of unknown kind {other}")


def _write_proximity(proximity: Proximity) -> Iterator[int]:
    yield proximity.decoding
    if proximity.decoding is not Decoding.UNIQUE:
        yield proximity.multiplicity
    if proximity.decoding is Decoding.UNIQUE_THEN_LIST:
        yield proximity.list_start_round


def _read_air(reader: VarintReader, hash: HashName) -> Callable[[], Air]:
    """Its lists stay arrays until the whole key is known to be within the limits, since objects cost far more."""
    preprocessed = _read_preprocessed(reader, hash)
    cached_widths = _read_short_list(reader, limits.CACHED_PARTS)
    common_width = reader.number()
    reader.charge(common_width + sum(cached_widths) + (preprocessed.width if preprocessed else 0), limits.COLUMNS)
    num_public_values = reader.count(limits.PUBLIC_VALUES)
    need_rot = reader.flag()
    nodes = read_nodes(reader)
    constraints = reader.array(reader.count(limits.CONSTRAINTS))
    interactions = list(_read_interaction_runs(reader))
    max_degree, is_required = reader.byte(), reader.flag()
    unused = read_variables(reader)
    return lambda: Air(
        preprocessed=preprocessed,
        cached_widths=cached_widths,
        common_width=common_width,
        num_public_values=num_public_values,
        need_rot=need_rot,
        nodes=nodes,
        constraints=tuple(constraints.tolist()),
        interactions=tuple(each for run in interactions for each in _interactions_in(run.tolist())),
        max_degree=max_degree,
        is_required=is_required,
        unused=unused,
    )


def _encode_air(air: Air, hash: HashName) -> bytes:
    before = [*_counted(air.cached_widths), air.common_width, air.num_public_values, air.need_rot, len(air.nodes)]
    before += [value for node in air.nodes for value in write_node(node)]
    before += [*_counted(air.constraints), len(air.interactions)]
    before += [value for interaction in air.interactions for value in _write_interaction(interaction)]
    after = [air.is_required, len(air.unused), *(value for unused in air.unused for value in write_variable(unused))]
    preprocessed = _encode_preprocessed(air.preprocessed, hash)
    return preprocessed + encode_varints(before) + bytes([air.max_degree]) + encode_varints(after)


def _read_preprocessed(reader: VarintReader, hash: HashName) -> Preprocessed | None:
    committed = (_read_digest(reader, hash), reader.number(), reader.number()) if reader.flag() else None
    if reader.flag() != (committed is not None):
        raise InvalidKeyError("an AIR has only one of a preprocessed commitment and a preprocessed width")
    if committed is None:
        return None
    commitment, zigzag, stacking_width = committed
    hypercube_dim = ~(zigzag >> 1) if zigzag & 1 else zigzag >> 1
    return Preprocessed(reader.number(), commitment, hypercube_dim, stacking_width)


def _encode_preprocessed(part: Preprocessed | None, hash: HashName) -> bytes:
    if part is None:
        return encode_varints([0, 0])
    zigzag = 2 * part.hypercube_dim if part.hypercube_dim >= 0 else -2 * part.hypercube_dim - 1
    sizes = encode_varints([zigzag, part.stacking_width, 1, part.width])
    return encode_varints([1]) + _encode_digest(part.commitment, hash) + sizes


def _read_interaction_runs(reader: VarintReader) -> Iterator[NDArray[np.uint64]]:
    """A count, and then that many interactions. Each run holds the integers of whole ones."""
    left = reader.count(limits.INTERACTIONS)
    while left:
        integers, end, found = reader.ahead(min(RUN, 4 * _BESIDE_MESSAGE * left)).tolist(), 0, 0
        if not integers:
            reader.skip(1)  # It raises the cause.
        while found < left and end < len(integers):
            end, found = end + integers[end] + _BESIDE_MESSAGE, found + 1
        reader.charge(end - _BESIDE_MESSAGE * found, limits.MESSAGE_FIELDS)
        yield reader.array(end)
        left -= found


def _interactions_in(run: list[int]) -> Iterator[Interaction]:
    end = 0
    while (start := end) < len(run):
        end += run[start] + _BESIDE_MESSAGE
        *message, count, bus, weight = run[start + 1 : end]
        yield Interaction(tuple(message), count, _narrow(bus, 16, "a bus"), _narrow(weight, 32, "a count weight"))


def _write_interaction(interaction: Interaction) -> Sequence[int]:
    return (*_counted(interaction.message), interaction.count, interaction.bus, interaction.count_weight)


def _read_digest(reader: VarintReader, hash: HashName) -> Digest:
    if hash == "babybear":
        return tuple(read_fields(reader.array(DIGEST_WORDS)).tolist())
    if (size := reader.number()) != DIGEST_BYTES:
        raise InvalidKeyError(f"it holds a BN254 digest of {size} bytes, not {DIGEST_BYTES}")
    stored = reader.raw_number(DIGEST_BYTES, BN254_MODULUS)
    return number_digest(stored * pow(_BN254_RADIX, -1, BN254_MODULUS) % BN254_MODULUS)


def _encode_digest(digest: Digest, hash: HashName) -> bytes:
    if hash == "babybear":
        return encode_varints(write_fields(digest))
    stored = digest_number(digest) * _BN254_RADIX % BN254_MODULUS
    return encode_varints([DIGEST_BYTES]) + stored.to_bytes(DIGEST_BYTES, "little")


def _read_short_list(reader: VarintReader, limit: limits.Limit) -> tuple[int, ...]:
    """A count, which the limit bounds by itself and not as part of a total, and then that many integers."""
    limit.check(count := reader.number())
    return reader.take(count)


def _counted(values: Sequence[int]) -> Sequence[int]:
    return (len(values), *values)


def _narrow(value: int, bits: int, what: str) -> int:
    if value >> bits:
        raise InvalidKeyError(f"{what} is {value}, which does not fit {bits} bits")
    return value
