import enum
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import tilewright as tw
from tilewright._runtime import hooks
from tilewright._runtime.apply import process
from tilewright._runtime.apply.table import WinnerTable
from tilewright._runtime.apply.tally import Tally
from tilewright._runtime.apply.winners import WinnerEntry
from tilewright._workflows import tuned, tuned_origin
from tilewright._workflows.kernel_source import KernelSource
from tilewright_worker.devices.discovery import cpu_slots

BUILDS = []
TARGET = cpu_slots()[0].target


class Order(enum.Enum):
    ROWS = enum.auto()
    COLUMNS = enum.auto()


def compile_step(shape, config, target):
    BUILDS.append(config["block"])
    time.sleep(0.01)  # Other threads arrive meanwhile.
    if config["block"] == 16:
        raise ValueError("no such instruction")
    return target.kind.encode()


@tw.kernel(
    space={"block": [2, 4, 8, 16], "order": list(Order)},
    constraints=["n % block == 0"],
    default={"block": 4, "order": Order.ROWS},
    shape_defaults={"dtype": "float32"},
    inputs=lambda shape, rng: (),
    compile=compile_step,
)
def echo(shape, config, binary):
    return lambda: (shape["dtype"], config["block"], config["order"], binary)


WINNER = WinnerEntry(
    "echo",
    "declared",
    KernelSource.of(echo).query((), "").version,
    TARGET.device,
    TARGET.toolchain,
    {"n": 32, "dtype": "float32"},
    {"block": 8, "order": "py:Order.COLUMNS"},
)
DEFAULT = ("float32", 4, Order.ROWS, b"cpu")


@pytest.fixture(autouse=True)
def applied(monkeypatch):
    """Gives a function that switches winners on, and returns their tally."""
    for module, name in ((tuned, "_asked"), (tuned, "_built"), (tuned_origin, "_declared")):
        monkeypatch.setattr(module, name, {})
    monkeypatch.delenv(process.VARIABLE, raising=False)
    BUILDS.clear()
    tally = Tally()

    def apply(*winners):
        monkeypatch.setattr(process, "_loaded", [WinnerTable(winners, tally)])
        return tally

    yield apply
    tally.close()


def test_it_is_built_once_for_all_threads_and_spellings():
    spellings = [{"n": 32}, {"dtype": np.dtype("f4"), "n": np.int64(32)}, "n=32", {"n": [32]}] * 2
    with ThreadPoolExecutor(8) as pool:
        found = set(pool.map(lambda shape: tw.tuned(echo, shape), spellings))
    assert ([function() for function in found], BUILDS) == ([DEFAULT], [4])


def test_a_winner_is_used_and_only_other_shapes_are_recorded(applied, monkeypatch):
    tally, seen = applied(WINNER), []
    monkeypatch.setattr(hooks, "on_tuned", [lambda *call: seen.append(call)])
    for _ in range(2):
        assert tw.tuned(echo, {"n": 32})() == ("float32", 8, Order.COLUMNS, b"cpu")
        assert tw.tuned(echo, {"n": 64})() == DEFAULT
    assert seen == [(f"{__file__}:echo", {"n": 64, "dtype": "float32"})] * 2
    assert tally.close() == "1 hit, 1 miss (echo: tuned for other shapes)"


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"source": "0"}, "another source"),
        ({"device": "Z80"}, "another device"),
        ({"compiler": "gcc 2.95"}, "another compiler"),
        ({"compiler": WINNER.compiler[:-2] + "-]"}, "JAX or Numba that is installed"),
        ({"config": WINNER.config | {"block": 16}}, "failed with ValueError"),
        ({"config": WINNER.config | {"block": 32}}, "failed with InvalidConfig"),
    ],
)
def test_any_other_winner_gives_way_to_the_default(applied, change, why):
    tally = applied(replace(WINNER, **change))
    assert tw.tuned(echo, {"n": 32})() == DEFAULT
    line = tally.close()
    assert line.startswith("0 hits, 1 miss")
    assert why in line


def test_a_default_that_the_shape_rules_out_is_never_built():
    assert tw.tuned(echo, {"n": 6})()[1] == 2
    with pytest.raises(tw.InputError, match="n % block == 0"):
        tw.tuned(echo, {"n": 7})


def test_a_kernel_outside_a_file_runs_and_says_why_it_is_not_captured(monkeypatch, capsys):
    monkeypatch.setattr(hooks, "on_tuned", [pytest.fail])
    assert tw.tuned(replace(echo, name="inner"), {"n": 32})() == DEFAULT
    assert "declare inner at the top level" in capsys.readouterr().err


def test_a_built_in_kernel_computes():
    a, b, c = np.full((1, 4, 4), 2.0), np.full((1, 4, 4), 3.0), np.zeros((1, 4, 4))
    tw.tuned("smm", "4x4x4")(a, b, c, np.zeros((2, 3), np.int32), 1)
    assert (c == 24).all()


@pytest.mark.parametrize(
    ("kernel", "shape", "cause"),
    [
        (len, "n=4", "takes a kernel"),
        ("snm", "n=4", "no built-in"),
        (echo, "n=4/8", "one shape"),
        (echo, (8,), r"names its sizes.* Got \(8,\)"),
        (echo, 8, "Got 8"),
    ],
)
def test_bad_arguments_are_named(kernel, shape, cause):
    with pytest.raises(tw.InputError, match=cause):
        tw.tuned(kernel, shape)
