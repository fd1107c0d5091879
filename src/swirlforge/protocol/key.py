"""The verifying key (docs/protocol.md, section 3). Field elements are canonical here, not in Montgomery form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from swirlforge.protocol.hashing import Digest, HashName
from swirlforge.protocol.metadata import KeyMetadata
from swirlforge.protocol.nodes import Entry, Node, NodeTable, Variable, node_degrees, node_table


class Decoding(IntEnum):
    UNIQUE = 0
    UNIQUE_THEN_LIST = 1
    LIST = 2


@dataclass(frozen=True)
class Proximity:
    """The regime for which the query counts were chosen. Neither proving nor verifying depends on it."""

    decoding: Decoding
    multiplicity: int = 0
    list_start_round: int = 0

    def decodes_list(self, whir_round: int) -> bool:
        return self.decoding is not Decoding.UNIQUE and whir_round >= self.list_start_round


@dataclass(frozen=True)
class Params:
    l_skip: int
    n_stack: int
    w_stack: int
    log_blowup: int
    k: int
    query_counts: tuple[int, ...]
    mu_pow_bits: int
    query_pow_bits: int
    folding_pow_bits: int
    proximity: Proximity
    max_interaction_count: int
    log_max_message_length: int
    logup_pow_bits: int
    max_constraint_degree: int

    @property
    def skip_size(self) -> int:
        """N"""
        return 1 << self.l_skip

    @property
    def log_stacked_height(self) -> int:
        """m"""
        return self.l_skip + self.n_stack

    @property
    def log_codeword_height(self) -> int:
        """m + b"""
        return self.log_stacked_height + self.log_blowup

    @property
    def whir_rounds(self) -> int:
        """R"""
        return len(self.query_counts)


@dataclass(frozen=True, slots=True)
class Interaction:
    """A message and its count, as node indices."""

    message: tuple[int, ...]
    count: int
    bus: int
    count_weight: int


@dataclass(frozen=True)
class Preprocessed:
    width: int
    commitment: Digest
    hypercube_dim: int
    stacking_width: int


class Part(NamedTuple):
    name: str
    """As in a job folder: common, preprocessed, cached0, cached1, ..."""
    width: int


@dataclass(frozen=True)
class Air:
    preprocessed: Preprocessed | None
    cached_widths: tuple[int, ...]
    common_width: int
    num_public_values: int
    need_rot: bool
    nodes: Sequence[Node] = field(repr=False, hash=False)
    constraints: tuple[int, ...] = field(repr=False, hash=False)
    interactions: tuple[Interaction, ...] = field(repr=False, hash=False)
    max_degree: int
    is_required: bool
    unused: Sequence[Variable] = field(repr=False, hash=False)

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        """The parts in proof order: common, preprocessed if any, then the cached ones."""
        preprocessed = [Part("preprocessed", self.preprocessed.width)] if self.preprocessed else []
        cached = [Part(f"cached{j}", width) for j, width in enumerate(self.cached_widths)]
        return (Part("common", self.common_width), *preprocessed, *cached)

    def part_of(self, variable: Variable) -> int:
        """The index in `parts` of the matrix that a column variable reads."""
        if variable.entry is Entry.PREPROCESSED:
            return 1
        if variable.part == len(self.cached_widths):
            return 0
        return variable.part + (2 if self.preprocessed else 1)

    @cached_property
    def node_table(self) -> NodeTable:
        return node_table(self.nodes)

    @cached_property
    def degrees(self) -> list[int]:
        """The degree of each node, recomputed: those that the key states are not trusted."""
        return node_degrees(self.nodes)

    @cached_property
    def roots(self) -> tuple[int, ...]:
        """The nodes that the protocol evaluates: the constraints, then each interaction's message and count."""
        fields = (node for interaction in self.interactions for node in (*interaction.message, interaction.count))
        return (*self.constraints, *fields)


@dataclass(frozen=True)
class HeightConstraint:
    coefficients: tuple[int, ...]
    threshold: int


@dataclass(frozen=True)
class Key:
    params: Params
    airs: tuple[Air, ...] = field(hash=False)
    height_constraints: tuple[HeightConstraint, ...] = field(hash=False)
    pre_hash: Digest
    metadata: KeyMetadata | None = field(default=None, compare=False)
    """Names and source lines, if keygen made the key. They are no part of its bytes."""
    preprocessed_matrices: Mapping[int, NDArray[np.integer[Any]]] = field(default_factory=dict, compare=False)
    """By AIR index, if keygen made the key. Its bytes hold only their commitments."""
    hash: HashName = field(default="babybear", kw_only=True)
    """The hash configuration. The key's bytes show it only by the form of their digests."""

    def check(self) -> None:
        """Raise InvalidKeyError unless kernels can rely on the key. Only the first call takes time."""
        _ = self._is_usable

    @cached_property
    def _is_usable(self) -> bool:
        # Imported late, as the checks build on this module.
        from swirlforge.protocol.key_checks import check_key

        check_key(self)
        return True

    def __repr__(self) -> str:
        # Imported late, as the display builds on this module.
        from swirlforge.inspection.display import key_repr

        return key_repr(self)

    def _repr_html_(self) -> str:
        from swirlforge.inspection.display import key_html

        return key_html(self)


def air_names(key: Key) -> tuple[str, ...]:
    """Those that the key carries, or else `AIR <index>`."""
    return key.metadata.air_names if key.metadata else tuple(map(air_label, range(len(key.airs))))


def air_label(index: int, names: Sequence[str] = ()) -> str:
    """How a message refers to an AIR: by its index, and by its name if it has one."""
    label = f"AIR {index}"
    return f"{label} ({names[index]})" if names and names[index] != label else label
