"""Keys decode to what OpenVM wrote, and unusable ones are refused with the cause."""

import pickle
import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from strategies import quick
from vectors_index import VECTORS, job_of

from swirlforge.errors import InvalidKeyError
from swirlforge.protocol.field import P
from swirlforge.protocol.key import Decoding, HeightConstraint, Interaction, Params, Preprocessed, Proximity
from swirlforge.protocol.key_codec import decode_key, encode_key, encode_key_body, load_key, pre_hash
from swirlforge.protocol.nodes import Constant, Entry, Op, Operation, Selector, Variable, node_degrees, node_table
from swirlforge.protocol.varints import RUN, VarintReader, encode_varints


def sealed(body):
    """A key with this body and the right pre-hash, so that only the body's own faults are left to find."""
    return body + encode_varints(value * 2**32 % P for value in pre_hash(body))


def fib_body(params=None, air=None, **changes):
    key = job_of("fib").key
    key = replace(key, params=replace(key.params, **params or {}), airs=(replace(key.airs[0], **air or {}),), **changes)
    return encode_key_body(key)


def only_nodes(*nodes, **changes):
    return {"air": {"nodes": list(nodes), "constraints": (len(nodes) - 1,), **changes}}


def refused(data, cause):
    with pytest.raises(InvalidKeyError, match=re.escape(cause)):
        decode_key(data)


@pytest.mark.parametrize("name", VECTORS)
def test_round_trip(name):
    assert encode_key(job_of(name).key) == VECTORS[name].key.read_bytes()


def test_the_fibonacci_key_holds_its_source():
    key = job_of("fib").key
    proximity = Proximity(Decoding.UNIQUE_THEN_LIST, 3, 1)
    assert key.params == Params(2, 8, 4096, 1, 3, (10, 4, 2), 3, 1, 2, proximity, 2**30, 7, 2, 3)
    (air,) = key.airs
    assert (air.common_width, air.num_public_values, air.need_rot, air.is_required) == (2, 3, True, False)
    # is_first * (a - v0)
    assert air.nodes[:5] == [
        Selector.IS_FIRST,
        Variable(Entry.MAIN, 0, 0, 0),
        Variable(Entry.PUBLIC, 0, 0, 0),
        Operation(Op.SUB, 1, 2, 1),
        Operation(Op.MUL, 0, 3, 2),
    ]


def test_constants_leave_montgomery_form():
    assert Constant(P - 1) in job_of("send-receive").key.airs[1].nodes


COLUMN = Variable(Entry.MAIN, 0, 0, 0)
# Its fourth power, with stated degrees that hide it.
QUARTIC = (COLUMN, Operation(Op.MUL, 0, 0, 1), Operation(Op.MUL, 1, 1, 1))

UNUSABLE = {
    "WHIR's k is 0": {"params": {"k": 0}},
    "WHIR has no rounds": {"params": {"query_counts": ()}},
    "WHIR folds 12 variables, but a stacked column has only 10": {"params": {"k": 4}},
    "a codeword has 2^28 rows": {"params": {"log_blowup": 18}},
    "a round of WHIR makes no queries": {"params": {"query_counts": (1, 0)}},
    "the common part has no columns": {"air": {"common_width": 0}},
    "the cached1 part has no columns": {"air": {"cached_widths": (1, 0)}},
    "the preprocessed part has no columns": {"air": {"preprocessed": Preprocessed(0, (0,) * 8, 0, 1)}},
    "the preprocessed part has 2^-1 rows": {"air": {"preprocessed": Preprocessed(1, (0,) * 8, -3, 1)}},
    "the preprocessed part has 2^11 rows": {"air": {"preprocessed": Preprocessed(1, (0,) * 8, 9, 1)}},
    "max_interaction_count is 4294967296": {"params": {"max_interaction_count": 2**32}},
    "more than 64 bits": {"params": {"w_stack": 2**64}},
    "AIR 0: node 0 has an operand that does not come before it": only_nodes(Operation(Op.NEG, 0, 0, 1)),
    "AIR 0: node 1 has an operand that does not come before it": only_nodes(COLUMN, Operation(Op.ADD, 0, 2, 1)),
    "names node 21, which does not exist": {"air": {"constraints": (21,)}},
    "names node 22, which does not exist": {"air": {"interactions": (Interaction((22,), 0, 0, 1),)}},
    "names node 23, which does not exist": {"air": {"interactions": (Interaction((0,), 23, 0, 1),)}},
    "a bus is 65536": {"air": {"interactions": (Interaction((0,), 0, 2**16, 1),)}},
    "a count weight is 4294967296": {"air": {"interactions": (Interaction((0,), 0, 0, 2**32),)}},
    "reads column 2 of the common part, which has 2": only_nodes(Variable(Entry.MAIN, 0, 0, 2)),
    "reads column 1 of the cached0 part, which has 1": only_nodes(Variable(Entry.MAIN, 0, 0, 1), cached_widths=(1,)),
    "reads main part 1, but there are 1": only_nodes(Variable(Entry.MAIN, 1, 0, 0)),
    "reads a preprocessed part, but there is none": only_nodes(Variable(Entry.PREPROCESSED, 0, 0, 0)),
    "reads public value 3, but there are 3": only_nodes(Variable(Entry.PUBLIC, 0, 0, 3)),
    "reads at row offset 2": only_nodes(Variable(Entry.MAIN, 0, 2, 0)),
    "reads at row offset 1 without need_rot": {"air": {"need_rot": False}},
    "an unused variable reads column 9": {"air": {"unused": (Variable(Entry.MAIN, 0, 0, 9),)}},
    "node 2 has degree 4, above the key's bound of 3": only_nodes(*QUARTIC),
    "node 2 has degree 4": {
        "air": {"nodes": list(QUARTIC), "constraints": (), "interactions": (Interaction((2,), 0, 0, 1),)}
    },
    "it holds 2 where 0 or 1 belongs": {"air": {"need_rot": 2}},
    "it holds 3 where 0 or 1 belongs": {"air": {"max_degree": 200, "is_required": 3}},
    "height constraint 0 has 2 coefficients for 1 AIRs": {"height_constraints": (HeightConstraint((1, 1), 9),)},
    "coefficient is 4294967296": {"height_constraints": (HeightConstraint((2**32,), 9),)},
    "threshold is 4294967296": {"height_constraints": (HeightConstraint((1,), 2**32),)},
}


@pytest.mark.parametrize("cause", UNUSABLE)
def test_unusable_key_behind_a_right_pre_hash(cause):
    refused(sealed(fib_body(**UNUSABLE[cause])), cause)


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ([9], "a node of unknown kind 9"),
        ([0, 3, 0], "a variable of kind 3"),
        ([4, P], "a field element that is not below p"),
    ],
)
def test_bytes_that_are_no_node(node, cause):
    body = fib_body(**only_nodes(Variable(Entry.PUBLIC, 0, 0, 77)))
    refused(sealed(body.replace(bytes([0, 2, 77]), encode_varints(node))), cause)


def test_preprocessed_width_without_a_commitment():
    body = fib_body(air={"common_width": 77})
    refused(sealed(body.replace(bytes([0, 0, 0, 77]), bytes([0, 1, 5, 0, 77]))), "only one of a preprocessed")


def test_padded_integer():
    refused(sealed(b"\x82\x00" + fib_body()[1:]), "padded with zeros")


@pytest.mark.parametrize("is_required", [False, True])
def test_max_degree_is_a_raw_byte(is_required):
    (air,) = decode_key(sealed(fib_body(air={"max_degree": 200, "is_required": is_required}))).airs
    assert (air.max_degree, air.is_required) == (200, is_required)


def test_damage():
    data = VECTORS["fib"].key.read_bytes()
    refused(b"\x01" + data[1:], "pre-hash does not match")
    refused(data + b"\x00", "1 more byte(s) follow")
    refused(data + b"\x80", "1 more byte(s) follow")
    for size in range(len(data)):
        refused(data[:size], "not a usable key")


def test_a_huge_count_allocates_nothing():
    refused(encode_varints([2, 8, 4096, 1, 3, 2**60]), "more than the limit")


def test_a_huge_count_of_nodes_allocates_nothing():
    body = fib_body(**only_nodes(Variable(Entry.PUBLIC, 0, 0, 77)))
    refused(sealed(body.replace(bytes([1, 0, 2, 77]), encode_varints([2**60]))), "more than the limit")


@pytest.mark.parametrize("place", range(4))
@pytest.mark.parametrize("wrong", [(0, 0, 3), (0, 2, 0), (1, 0, 2), (1, 2**64 - 1, 0), (2**63, 0, 0)])
def test_one_wrong_variable_among_right_ones(wrong, place):
    nodes = [Variable(Entry.MAIN, 0, 1, 2), Variable(Entry.PUBLIC, 0, 0, 2), Variable(Entry.MAIN, 1, 1, 1)]
    nodes.insert(place, Variable(Entry.MAIN, *wrong))
    refused(sealed(fib_body(**only_nodes(*nodes, cached_widths=(3,)))), f"node {place} reads")


def test_decoded_nodes_stand_for_their_list():
    nodes = [Variable(Entry.PUBLIC, 0, 0, 1), Constant(5), *Selector, Operation(Op.NEG, 1, 1, 2**64 - 1)]
    unused = [Variable(Entry.MAIN, 0, 1, 1), Variable(Entry.PUBLIC, 0, 0, 2)]
    (air,) = decode_key(sealed(fib_body(**only_nodes(*nodes, unused=unused)))).airs
    assert (repr(air.nodes), repr(air.unused)) == (repr(nodes), repr(unused))
    assert air == replace(air, nodes=nodes) == pickle.loads(pickle.dumps(air))
    assert air != replace(air, nodes=nodes[::-1])
    assert np.array_equal(air.node_table, node_table(nodes))
    assert air.degrees == node_degrees(nodes) == [0, 0, 1, 1, 1, 0]


def test_other_files_are_recognised(tmp_path):
    refused(VECTORS["fib"].proof.read_bytes(), "looks like a proof")
    with pytest.raises(InvalidKeyError, match=r"cannot read the key .*absent\.vk"):
        load_key(tmp_path / "absent.vk")


@quick
@given(st.data())
def test_a_changed_body_is_refused_or_round_trips(data):
    body = bytearray(encode_key_body(job_of("preprocessed-cached").key))
    body[data.draw(st.integers(0, len(body) - 1))] = data.draw(st.integers(0, 255))
    key_bytes = sealed(bytes(body))
    with suppress(InvalidKeyError):
        assert encode_key(decode_key(key_bytes)) == key_bytes


def test_varints_of_the_postcard_specification():
    assert encode_varints([0, 127, 128, 16384, 65535]).hex() == "007f8001808001ffff03"


@quick
@given(st.lists(st.integers(0, 2**64 - 1)), st.sampled_from([1, 100]))
def test_varints_round_trip(values, repeats):
    assert VarintReader(encode_varints(values * repeats)).take(len(values) * repeats) == tuple(values * repeats)


@pytest.mark.parametrize("before", [0, 100, RUN + 100])
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\x81\x00", "padded"),
        (b"\xff" * 9 + b"\x02", "more than 64 bits"),
        (b"\x80" * 2000 + b"\x01", "more than 64 bits"),
        (b"\x80", "ends too early"),
    ],
    ids=range(4),
)
def test_a_malformed_integer_is_found_alone_and_in_a_run(before, data, cause):
    with pytest.raises(InvalidKeyError, match=cause):
        VarintReader(bytes(before) + data).take(before + 1)


def test_degrees_of_a_long_chain_of_squarings_stay_small():
    degrees = node_degrees([COLUMN, *(Operation(Op.MUL, i, i, 0) for i in range(1000))])
    assert degrees[:4] == [1, 2, 4, 8]
    assert degrees[-1] == 2**64
