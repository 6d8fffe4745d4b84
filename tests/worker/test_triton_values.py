"""None, tuples, dtypes and enums, from an autotuner's list to the exports and back."""

import enum
import runpy
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import tilewright as tw
from tilewright import triton as twt
from tilewright._formats.base.writing import Export
from tilewright._formats.heuristic import expressions
from tilewright._formats.triton import writer
from tilewright._workflows.writing import write
from tilewright_core import sampling
from tilewright_core.answer import Found, Query
from tilewright_core.constraint import parse
from tilewright_core.kernel import as_listed, space_for
from tilewright_core.record import Records
from tilewright_core.space import Space
from tilewright_core.spelling import real, stored
from tilewright_core.sweep import Sweeps
from tilewright_core.target import Target
from tilewright_model.search.encoding import encoder
from tilewright_model.search.settings import SearchSettings

triton = pytest.importorskip("triton")
import triton.language as tl  # noqa: E402

H100 = Target.parse("cuda:90")


class Sign(enum.Enum):
    PLUS = 1
    MINUS = -1


@triton.jit
def scaled(x, out, TILE: tl.constexpr, ACC: tl.constexpr, SIGN: tl.constexpr, CAP: tl.constexpr):
    at = tl.arange(0, TILE[0] * TILE[1])
    values = tl.load(x + at).to(ACC)
    if CAP is not None:
        values = tl.minimum(values, CAP)
    tl.store(out + at, values if SIGN.name == "PLUS" else -values)


LISTED = [
    triton.Config({"TILE": (4, 8), "ACC": tl.float32, "SIGN": Sign.PLUS, "CAP": None}),
    triton.Config({"TILE": (8, 8), "ACC": tl.float16, "SIGN": Sign.PLUS, "CAP": 3}, maxnreg=64),
    triton.Config({"TILE": (2, 8), "ACC": tl.float32, "SIGN": Sign.MINUS, "CAP": 3}, 2, None),
]


@twt.kernel(triton.autotune(LISTED, [])(scaled), inputs=lambda *_: tuple(torch.ones(2, 64)))
def declared(kernel, x, out):
    kernel[1,](x, out)


@pytest.fixture(scope="module")
def configs():
    space = space_for(declared, {}, H100)
    return [space.config(row) for row in sampling.pool(space).rows]


def answers(configs):
    each = enumerate(configs)
    return [tw.Answer("k", "", "H100", "", "", {"n": n}, c, confirmed=True) for n, c in each]


def keywords(configs):
    return sorted((one.all_kwargs() for one in configs), key=lambda one: one["TILE"])


@pytest.mark.parametrize(
    "value", [torch.bfloat16, tl.float8e4nv, tl.int1, tl.PropagateNan.ALL, (tl.float16, None)]
)
def test_a_librarys_value_comes_back(value):
    assert real(stored(value)) == value and real(stored(tl.constexpr(value))) == value


def test_each_listed_config_compiles_to_its_own_binary(configs):
    listed = [as_listed(declared, {}, config, H100) for config in configs]
    assert len({declared.compile({}, config, H100) for config in listed}) == len(LISTED)


@pytest.mark.filterwarnings("ignore:The store does not hold")
def test_the_exports_give_the_real_values(configs, tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_DB", str(tmp_path / "none.db"))
    assert keywords(twt.configs(answers(configs))) == keywords(LISTED)
    odd = {"TILE": "py:(9,)", "A": "None", "B": "py:(torch.int8,np.int8)", "num_stages": "py:None"}
    out, every = tmp_path / "tuned.py", answers([*configs, odd])
    store = SimpleNamespace(records=lambda _: Records(), sweeps=lambda _: Sweeps())
    for some in (every, every[:1]):  # The second keeps what it reads back from the first.
        write(out, writer.export(Export(store, Query(), Found(tuple(some)), out=out)))
        lookup = runpy.run_path(str(out))["lookup"]
        assert keywords(lookup({"n": n}) for n in range(3)) == keywords(LISTED)
        assert lookup({"n": 3}).kwargs == {"TILE": (9,), "A": "None", "B": (torch.int8, np.int8)}


@pytest.mark.parametrize(
    "text", ["CAP is None", "TILE[0] > 2 and ACC != tl.float16", "SIGN in ['py:Sign.MINUS']"]
)
def test_a_heuristic_reads_a_constraint_as_the_search_does(configs, text):
    names, source = expressions.constraint_function(text, [], configs)
    passed = [eval(source)({}, *map(config.get, names)) for config in configs]
    assert passed == [parse(text).holds(config) for config in configs] and sum(passed) == 1


def test_the_search_sees_the_sizes_in_a_tuple():
    space = Space.of({"tile": [(8, 8), (16, 8), (256, 256)]})
    small, near, far = encoder(space, SearchSettings())(np.arange(3, dtype=np.int16)[:, None])
    assert np.linalg.norm(small - near) < 0.9 * np.linalg.norm(small - far)
