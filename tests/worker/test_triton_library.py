"""A function that calls a library: one kernel's launches get the config, and are timed alone."""

import importlib
from functools import partial

import pytest
import torch

import tilewright as tw
from support.gpu.triton_side import Launcher, modelled_us
from tilewright import triton as twt
from tilewright_core.target import Target
from tilewright_worker.backends.torch_gpu import Gpu
from tilewright_worker.child.candidate import Candidate
from tilewright_worker.child.placement import MovableWorkload
from tilewright_worker.sandbox.faults import Fault
from tilewright_worker.timers import open_timer

triton = pytest.importorskip("triton")
H100 = Target.parse("cuda:90")


@pytest.fixture(scope="module")
def library():
    return importlib.import_module("support.kernels.triton_library")


def candidate(kernel, config, mode="events-warm"):
    workload = MovableWorkload(kernel, {}, Gpu(H100), partial(kernel, {}, kernel.default))
    return Candidate(partial(kernel, {}, config), workload, open_timer(mode), H100)


@pytest.mark.parametrize("mode", ["events-cold-l2", "events-warm", "graph-warm", "graph-cold"])
def test_the_launches_are_timed_alone_and_on_what_they_first_met(
    library, device, mode, monkeypatch
):
    one = candidate(library.scanned, {"BLOCK": 16}, mode)
    one.qualify()
    met, run = set(), Launcher._run

    def noting(self, key, spans, grid, args):
        x, state, steps, _ = args
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            met.add(
                (
                    grid,
                    steps,
                    state.storage_offset(),
                    round(float(state[0] - x[0] * (steps > 1) / 2), 4),
                )
            )
        run(self, key, spans, grid, args)

    monkeypatch.setattr(Launcher, "_run", noting)
    one.renew()
    met.clear()
    both = modelled_us(4, 4, 3, 1) + modelled_us(4, 4, 3, 100)
    assert both <= one.sample() / 1e3 < both + 4
    assert met == {((4, 1, 1), 1, 8, 1.0), ((4, 1, 1), 100, 8, 0.5)}
    # The other autotuner was neither timed nor left with a choice, and nothing stays in place.
    assert not library.block_sums.cache and "run" not in vars(library.advance)


def test_a_grid_that_the_launcher_derives_needs_the_value_handed_on(library, device):
    with pytest.raises(Fault, match="32 of 64"):
        candidate(library.hard_coded, {"BLOCK": 16}).check(0)
    for block in (16, 64):  # The library's own limit stands.
        candidate(library.handed_on, {"BLOCK": block}).check(0)


def test_the_library_sees_the_config_as_its_autotuners_choice(library, device):
    for block in (16, 64):
        candidate(library.summed, {"BLOCK": block, "num_warps": 4, "num_stages": 3}).check(0)


def test_descriptors_and_aliases_move_together(device):
    from triton.tools.tensor_descriptor import TensorDescriptor

    from tilewright_worker.frontends.triton.recording import record

    seen, whole = [], torch.zeros(4, 16, device="cuda")

    def start(grid, args, kwargs):
        callable(grid) and grid({})
        described, row = args[0], kwargs["rows"][0]
        seen.append((list(described.block_shape), described.base[1, 0].item()))
        row += 1

    def run(start):
        described = TensorDescriptor.from_tensor(whole, [2, 16])
        for rows in (2, 4):
            described.block_shape[0] = rows
            start((1,), [described], {"rows": (whole[1],)})

    recorded = record(start, run, [whole], whole.zero_)
    for part in (recorded, recorded, recorded.copy()):
        part()
        part.reset()
    assert seen == [([2, 16], 0), ([4, 16], 1)] * 4 and not whole.any()


def test_a_function_that_misses_the_kernel_is_named(library):
    missed = twt.kernel(library.advance, **library.BLOCKS)(library.total)
    with pytest.raises(tw.InputError, match="total never launched advance"):
        missed.compile({}, {"BLOCK": 16}, H100)


def test_a_backward_kernel_of_liger(device):
    softmax = pytest.importorskip("liger_kernel.ops.softmax")

    @twt.kernel(
        softmax._softmax_single_block_backward_kernel,
        space={"num_warps": [None, 8], "BLOCK_SIZE": [32, 64]},
        default={"num_warps": None, "BLOCK_SIZE": 64},
        inputs=lambda shape, rng: tuple(torch.randn(4, 64, device="cuda") for _ in range(2)),
    )
    def backward(x, upstream):
        out = softmax.LigerSoftmaxFunction.apply(x := x.detach().requires_grad_())
        return out, *torch.autograd.grad(out, x, upstream)

    for given, warps in ((None, 4), (8, 8)):  # None leaves the launcher's own.
        one = candidate(backward, {"num_warps": given, "BLOCK_SIZE": 64}, "graph-warm")
        one.qualify()
        assert one.sample() / 1e3 == pytest.approx(modelled_us(4, warps, 3) + 0.7, rel=0.04)
    with pytest.raises(Fault, match="wrong"):
        candidate(backward, {"num_warps": 8, "BLOCK_SIZE": 32}).check(0)
