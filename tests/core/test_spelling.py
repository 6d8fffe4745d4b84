import enum
import random
import subprocess
import sys

import numpy as np
import pytest

from tilewright_core import sampling
from tilewright_core.errors import InputError
from tilewright_core.kernel import default_for, kernel, space_for
from tilewright_core.space import Space, check_config, completed
from tilewright_core.spelling import real, stored
from tilewright_core.target import Target


class Roundoff(enum.Enum):
    UP = "up"
    DOWN = "down"


class Level(enum.IntEnum):
    LOW = 1


SPACE = {
    "limit": [None, 8, "None"],
    "tile": [(16, 32), (64, 64)],
    "acc": [np.float32, np.dtype("float64")],
    "rounding": list(Roundoff),
}
DEFAULT = {"limit": None, "tile": (16, 32), "acc": np.float32, "rounding": Roundoff.UP}


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (None, "py:None"),
        ((1,), "py:(1,)"),
        ((), "py:()"),
        ((-2.5, ("a,'", None), True), 'py:(-2.5,("a,\'",None),True)'),
        (np.dtype("float32"), "py:np.float32"),
        (np.float16, "py:np.float16"),
        ((Roundoff.UP, np.dtype("int8")), "py:(Roundoff.UP,np.int8)"),
        # What could be stored before is stored as it was.
        (Level.LOW, 1),
        (np.int64(3), 3),
        ("None", "None"),
        ("(1, 2)", "(1, 2)"),
        ("torch.float16", "torch.float16"),
        ("py:print(1)", "py:print(1)"),
    ],
)
def test_a_value_is_stored_and_comes_back(value, text):
    assert (stored(value), stored(text)) == (text, text)
    assert type(stored(value)) is type(text)
    assert real(text) == value


def test_any_text_is_read_without_an_error_and_spelt_one_way():
    rng = random.Random(0)
    parts = ["(", ")", ",", "None", "1", "-", "'", ".", "a", "[", "]", " ", "{", "}", "1e3", "~"]
    spelt = 0
    for _ in range(3000):
        text = "py:" + "".join(rng.choices(parts, k=rng.randint(0, 6)))
        try:
            value = real(text)
        except InputError as error:
            assert "enums here have" in str(error)
            continue
        assert real(stored(value)) == value
        spelt += value != text
    assert spelt > 20


@pytest.mark.parametrize("value", [object(), print, (1, {}), (float("nan"),), (1,) * 900, float])
def test_other_values_are_refused(value):
    with pytest.raises(InputError, match="parameter 'x'"):
        Space.of({"x": [value]})


@pytest.mark.parametrize("text", ["py:Missing.UP", "py:np.save", "py:os.system"])
def test_only_dtypes_and_members_are_looked_up(text):
    with pytest.raises(InputError, match=text[3:]):
        real(text)


@pytest.mark.system
def test_spelling_imports_no_library():
    code = (
        "import sys; from tilewright_core.spelling import *; real(stored((None, 1)));"
        "symbolic('py:torch.float16'); assert not {'numpy', 'torch', 'triton'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_function_gets_what_the_space_lists():
    declared = kernel(space=SPACE, default=DEFAULT, inputs=print)(lambda shape, config: config)
    space = space_for(declared, {}, Target("cpu"))
    default = default_for(declared, {}, Target("cpu"), space)
    assert space.allows(default)
    assert all(declared({}, default)[name] is SPACE[name][0] for name in SPACE)
    assert declared({}, default | {"limit": "None"})["limit"] == "None"
    assert declared({}, DEFAULT) == DEFAULT


@pytest.mark.parametrize(
    ("rule", "count"),
    [
        ("limit is None", 8),
        ("limit != None and limit != 'None' and limit < n", 8),
        ("tile[0] * tile[-1] <= 512", 12),
        ("tile == (32, 16)", 0),
        ("tile in [(64, 64), (1, 1)] and max(tile) == 64", 12),
        ("acc == np.float32 or rounding in (Roundoff.UP,)", 18),
        ("acc == 'np.float64'", 12),
    ],
)
def test_constraints_see_the_values(rule, count):
    assert len(sampling.pool(Space.of(SPACE, [rule], {"n": 9})).rows) == count


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("acc == np.flaot32", "Did you mean"),
        ("limit == Level.LOW", "written as its value"),
        ("tile[2] > 1", "out of range"),
        ("tile * 10**9", "cannot be multiplied"),
    ],
)
def test_a_mistaken_constraint_is_named(rule, message):
    with pytest.raises(InputError, match=message):
        sampling.pool(Space.of(SPACE, [rule]))


@pytest.mark.parametrize(
    "given",
    [
        {"limit": "null", "tile": "(64, 64)", "acc": "np.float64", "rounding": "DOWN"},
        {"limit": "py:None", "tile": "[64,64]", "acc": "float64", "rounding": "Roundoff.DOWN"},
        {"limit": None, "tile": [64, 64], "acc": np.float64, "rounding": Roundoff.DOWN},
    ],
)
def test_a_typed_config_finds_its_values(given):
    found = completed(Space.of(SPACE), {}, check_config(given))
    assert [*found.values()] == ["py:None", "py:(64,64)", "py:np.float64", "py:Roundoff.DOWN"]
