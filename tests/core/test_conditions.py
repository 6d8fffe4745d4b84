from itertools import product

import numpy as np
import pytest

import tilewright as tw
from tilewright_core import sampling
from tilewright_core.codec import from_data, to_data
from tilewright_core.errors import InputError
from tilewright_core.incumbent import carried_over
from tilewright_core.kernel import default_for, space_for
from tilewright_core.space import Space, completed, ignored
from tilewright_core.target import Target
from tilewright_core.values import digest
from tilewright_proto import convert, coordinator_pb2

LISTS = {"split": [1, 2, 4], "atomic": [False, True], "scope": [None, "gpu", "sys"], "w": [4, 8]}
DEFAULT = {"split": 1, "atomic": True, "scope": "gpu", "w": 4}
CHAIN = {"scope": "atomic", "atomic": "split > 1"}


def declared(active, lists=LISTS, default=DEFAULT, shape=None):
    kernel = tw.kernel(space=lists, default=default, active=active, inputs=print)(print)
    space = space_for(kernel, shape or {}, Target("cpu"))
    return space, default_for(kernel, shape or {}, Target("cpu"), space)


@pytest.mark.parametrize(
    ("active", "count"),
    [
        (CHAIN, (1 + 2 * (1 + 3)) * 2),
        (CHAIN | {"scope": "atomic or w == 8"}, 9 + (3 + 2 * 2 * 3)),
        (CHAIN | {"w": "scope is None"}, 1 + 2 * (1 + 2 + 2)),
        ({"w": "4 // (split - 1) > 0"}, 6 + 12 * 2),
        (lambda shape, target: {"split": f"k > 64 and {target.kind == 'cpu'}"}, 12),
    ],
)
def test_configs_that_differ_only_in_inactive_parameters_are_one(active, count):
    space, default = declared(active, shape={"k": 64})
    assert default == DEFAULT and space.allows(default)
    grid = np.array(list(product(*(range(len(one)) for one in LISTS.values()))), dtype=np.int16)
    rows = sampling.canonical(space, grid)
    assert np.array_equal(np.unique(rows, axis=0), sampling.pool(space).rows)
    assert sampling.pool(space).size == count == sampling.valid(space, grid).sum()
    assert [space.canonical(space.config(row)) for row in grid] == list(map(space.config, rows))
    active = sampling.active(space, grid)
    assert np.array_equal(active, sampling.active(space, rows)) and (rows == grid)[active].all()


def test_given_and_earlier_configs_lose_their_inactive_values():
    space, default = declared(CHAIN)
    assert completed(space, default, {"scope": "sys", "w": 8}) == default | {"w": 8}
    assert ignored(space, default, {"atomic": False}).startswith("atomic is active only where")
    assert not ignored(space, default, {"atomic": False, "split": 2, "scope": "gpu"})
    assert carried_over({"split": 1, "atomic": False, "w": 8}, space, default) == default | {"w": 8}


def test_conditions_survive_the_store_and_the_wire_and_other_spaces_keep_their_keys():
    space, plain = declared(CHAIN)[0], Space.of({"a": [1, 2]}, ["a < m"], {"m": 3})
    sent = convert.unpack(Space, convert.pack(coordinator_pb2.Space, space))
    assert sent.conditions == from_data(Space, to_data(space)).conditions == space.conditions
    assert space != declared(None)[0] == declared({})[0]
    assert plain.key == digest([[["a", [1, 2]]], ["a < m"], {"m": 3}])


def test_a_long_chain_with_common_ancestors_stays_short():
    lists = {f"p{i}": [0, 1] for i in range(40)}
    active = {f"p{i}": f"p{i - 1} and p{i // 2}" for i in range(1, 40)}
    assert sampling.pool(declared(active, lists, dict.fromkeys(lists, 1))[0]).size == 41


@pytest.mark.parametrize(
    ("active", "words"),
    [
        (CHAIN | {"split": "scope != 'gpu'"}, "circle: 'scope' depends on 'atomic' depends on"),
        ({"w": "w > 4"}, "circle: 'w' depends on 'w'"),
        ({"atomics": "split > 1"}, "not a parameter. Did you mean 'atomic'"),
        ({"atomic": "splt > 1"}, "Condition 'splt > 1' names 'splt'.*Did you mean 'split'"),
        ({"atomic": "split >"}, "cannot be read"),
        ({"atomic": True}, "Conditions are strings"),
        (["split > 1"], "active= is a dict"),
    ],
)
def test_a_bad_condition_is_refused(active, words):
    with pytest.raises(InputError, match=words):
        declared(active)
