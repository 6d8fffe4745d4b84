"""The recorder in this process: its bounds, its summaries, and what it reads from source."""

import itertools
import random

import numpy as np
import pytest
import torch
import triton
import triton.language as tl

from tilewright._capture import admission, summaries, tiles
from tilewright._capture.access import access_of
from tilewright._capture.journal import Journal
from tilewright._capture.recorder import Recorder
from tilewright_core.capture import folder as layout
from tilewright_core.capture import widening
from tilewright_core.capture.drawing import draw
from tilewright_core.capture.reading import read
from tilewright_core.space import Space


@triton.jit
def put(pointer, value, mask):
    tl.store(pointer, value, mask=mask)


@triton.jit
def lookup(table, index, out, n, BLOCK: tl.constexpr):
    pid = tl.program_id(0)
    at = pid.to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    there = out + tl.load(index + at, mask=at < n)
    put(there, tl.load(table + at, at < n), at < n)


@triton.jit
def row_sum(x, out, n, BLOCK: tl.constexpr):
    total = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        at = start + tl.arange(0, BLOCK)
        total += tl.load(x + at, mask=at < n)
    tl.atomic_add(out, tl.sum(total)) if n < 0 else tl.store(out, tl.sum(total))


@triton.jit
def looping(x, out, n, BLOCK: tl.constexpr):
    total = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        at = start + tl.arange(0, BLOCK)
        total += tl.load(x + at, mask=at < n)
    tl.store(out, tl.sum(total))


@triton.jit
def partial_sums(x, out, n, BLOCK: tl.constexpr):
    pid = tl.program_id(0)
    at = pid * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + pid, tl.sum(tl.load(x + at, mask=at < n)))


@triton.jit
def unmasked(x, BLOCK: tl.constexpr):
    tl.store(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), 0)


@triton.jit
def whole_row(x, n, BLOCK: tl.constexpr, num_warps: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(x + tl.program_id(0) * n + at, 0, mask=at < n)


@triton.jit
def indirect(addresses, other, F: tl.constexpr):
    tl.store(tl.load(addresses).to(tl.pointer_type(tl.float32)), F(other))


@pytest.fixture
def record(tmp_path):
    layout.prepare(tmp_path)
    recorder = Recorder(Journal(str(tmp_path)), "", lambda tensor: True)
    return lambda kernel, *args, **kwargs: recorder.launched(kernel, (1,), args, kwargs)


def test_pointers_are_followed_through_variables_and_helpers():
    found = map(access_of, (lookup, row_sum, indirect))
    assert [(one.reads - {"n", "BLOCK"}, one.writes - {"n", "BLOCK"}) for one in found] == [
        ({"table", "index"}, {"out"}),
        ({"x", "out"}, {"out"}),
        ({"addresses", "other"}, {"other"}),
    ]


def test_a_block_is_free_only_where_that_is_evident():
    kernels = (lookup, looping, row_sum, partial_sums, unmasked, whole_row)
    free = [
        (kernel.__name__, read_by_grid)
        for kernel, read_by_grid in itertools.product(kernels, (True, False))
        if tiles.is_free_block(access_of(kernel), "BLOCK", read_by_grid)
    ]
    assert free == [("lookup", True), ("looping", False)]
    assert [kernel for kernel in kernels if tiles.knows_its_warps(access_of(kernel))] == [whole_row]


def test_a_block_stays_where_the_program_keeps_the_binary(tmp_path):
    layout.prepare(tmp_path)
    recorder, x = Recorder(Journal(str(tmp_path)), "", lambda tensor: True), torch.ones(8)

    def launch(n):
        return recorder.launched(lookup, lambda m: (n // m["BLOCK"],), (x, x, x, n), {"BLOCK": 16})

    launch(512)
    binaries = [launch(1024)]
    varied = {
        key.shape["n"]: list(key.choices.parameters) for key in read(tmp_path).kernels[0].keys
    }
    assert binaries and varied == {512: ["BLOCK", "num_warps"], 1024: ["num_warps"]}


def test_a_step_counter_neither_grows_the_capture_nor_hides_frequent_shapes(
    record, tmp_path, monkeypatch
):
    monkeypatch.setattr(admission, "_FREE_PER_LAYOUT", 16)
    monkeypatch.setattr(admission, "_MAX_WAITING", 256)
    x = torch.ones(8)
    for step in range(10_000):
        record(looping, x, x, step, BLOCK=8)
        if step >= 5000 and step % 10 == 0:
            record(looping, x, x, -1, BLOCK=8)
    [kernel] = read(tmp_path).kernels
    assert (kernel.calls, kernel.distinct) == (10_500, 17)
    assert (kernel.keys[0].shape["n"], kernel.keys[0].calls) == (-1, 500)


def test_a_million_launches_keep_a_bounded_number_and_all_the_frequent_ones():
    chooser, kept = admission.Admission(), set()
    shapes = np.random.default_rng(0).zipf(1.1, 1_000_000)
    for shape in shapes.tolist():
        if shape not in kept and chooser.admit(shape, shape):
            kept.add(shape)
    values, counts = np.unique(shapes, return_counts=True)
    assert len(values) > 100_000 and len(kept) < 6000
    assert set(values[counts >= 200].tolist()) <= kept


def test_integers_are_bounded_and_packed_weights_and_addresses_are_no_indices(
    record, tmp_path, monkeypatch
):
    monkeypatch.setattr(layout, "MAX_INTEGER_BYTES", 1 << 16)
    x, rng = torch.ones(8), np.random.default_rng(0)
    indices = [rng.integers(0, 2**20, 8000), rng.integers(0, 2**20, 9000), np.arange(9)]
    indices += [rng.integers(-(2**31), 2**31, 5000, np.int32), np.zeros(3 << 20, np.int64)]
    for n, index in enumerate(indices):
        record(lookup, x, torch.from_numpy(index), x, n, BLOCK=8)
    record(indirect, torch.tensor([1 << 40]), x, F=put)
    kernel, by_address = read(tmp_path).kernels
    launches = [key.launches[0] for key in sorted(kernel.keys, key=lambda key: key.shape["n"])]
    assert [bool(launch.unknown) for launch in launches] == [False, True, False, False, True]
    assert len(list((tmp_path / "integers").iterdir())) == 2
    assert not by_address.keys and "addresses" in by_address.notes[0]


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_nothing_is_read_while_a_graph_is_captured_and_a_later_launch_makes_up_for_it(
    record, tmp_path, device
):
    x, index = torch.ones(8, device="cuda"), torch.arange(8, device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        record(lookup, x, index, x, 8, BLOCK=8)
    assert read(tmp_path).kernels[0].keys[0].launches[0].unknown == ("index",)
    record(lookup, x, index, x, 8, BLOCK=8)
    [launch] = read(tmp_path).kernels[0].keys[0].launches
    assert (launch.calls, launch.unknown) == (2, ())


def redrawn(tensor):
    summary = summaries.summarise(tensor, "x", torch.finfo(tensor.dtype).max)
    return torch.from_numpy(draw(summary, tensor.shape, np.random.default_rng(0)))


def test_drawn_values_behave_like_the_real_ones():
    noise = torch.randn(2, 256, 8, generator=torch.Generator().manual_seed(0))
    gate = torch.nn.functional.logsigmoid(noise)
    assert redrawn(gate).max() < 0 and 0.5 < redrawn(gate).mean() / gate.mean() < 2
    assert 0 < redrawn(noise.sigmoid()).min() < redrawn(noise.sigmoid()).max() <= 1
    assert 0.7 < redrawn(noise * 1e-4).std() / 1e-4 < 1.4
    assert redrawn((noise * 3e4).clamp(-6e4, 6e4).half()).half().isfinite().all()
    assert not redrawn(torch.zeros(9)).any()
    assert redrawn(torch.full((99,), -torch.inf)).isneginf().all()
    masked = redrawn(torch.zeros(64, 4).masked_fill(noise[0, :64, :4] < 0, -torch.inf))
    assert masked.isneginf().any() and masked.softmax(-1).isfinite().all()
    chunks = redrawn(gate.view(2, 4, 64, 8).cumsum(2).view(2, 256, 8)).view(2, 4, 64, 8)
    assert (chunks.diff(dim=2) <= 0).all() and (chunks[:, 1:, 0] > chunks[:, :-1, -1]).all()
    assert redrawn(torch.tensor([torch.nan, 1e38])).abs().max() < 1


def test_a_tiny_tensors_summary_is_not_its_contents():
    found = {summaries.summarise(torch.tensor([v, 0.6]), "x", 1e38) for v in (0.51, 0.77, 1.0)}
    [summary] = found
    assert 0 < summary.low < summary.high == 1


def rows(**values):
    return [dict(zip(values, row, strict=True)) for row in itertools.product(*values.values())]


def test_widening_keeps_to_what_the_list_shows():
    listed = rows(BM=[32, 64], BT=[64], ON=[True, False], num_warps=[2, 4])
    added = widening.widened(listed, (), may_grow=True)
    assert widening.as_space(listed + added)[0] == {
        "BM": (16, 32, 64, 128),
        "BT": (64,),
        "ON": (False, True),
        "num_warps": (1, 2, 4, 8),
    }
    assert max(row["BM"] for row in widening.widened(listed, (), may_grow=False)) == 64
    filtered = [row for row in listed if (row["BM"], row["num_warps"]) != (64, 4)]
    added = widening.widened(filtered, (), may_grow=True)
    assert added and not any(row["BM"] >= 64 and row["num_warps"] >= 4 for row in added)


@pytest.mark.parametrize("seed", range(5))
def test_a_lists_space_holds_exactly_the_list(seed):
    every = rows(a=[1, 2, 4, 8], b=["py:None", 64], c=["py:(1,2)", "py:(3,4)"], d=range(40))
    listed = random.Random(seed).sample(every, 3**seed * 5)
    space = Space.of(*widening.as_space(listed))
    assert [row for row in every if space.allows(row)] == [row for row in every if row in listed]
