"""The double is only of use while it refuses what a GPU refuses, and is as awkward to time."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from support import gpu


def test_tensors_know_their_device_and_keep_to_it(device):
    x = torch.from_numpy(np.arange(6.0)).to("cuda").reshape(2, 3)
    made = [x.T, x + 1, x.half(), torch.empty_like(x), x.new_zeros(2), x.data, x[x > 2]]
    made += [torch.tensor([1.0], device="cuda"), torch.nn.Linear(2, 2).cuda().weight]
    made += [torch.randn(2, device=x.device, generator=torch.Generator("cuda").manual_seed(1))]
    assert {(t.is_cuda, str(t.device)) for t in made} == {(True, "cuda:0")}
    with pytest.raises(TypeError, match="to numpy"):
        np.asarray(x)
    with pytest.raises(RuntimeError, match="same device"):
        x + torch.ones(3)
    device.to_host_bytes = 0
    assert (x * torch.tensor(2)).cpu().numpy().sum() == 30
    assert device.to_host_bytes == 48
    assert not torch.ones(2).is_cuda


def test_gradients_stay_on_the_device(device):
    x = torch.ones(3, device="cuda", requires_grad=True)
    torch.nn.functional.softmax(x * x, 0)[0].backward()
    assert x.grad.is_cuda


def test_memory_is_counted_and_runs_out(device):
    device.memory_bytes = 1000
    x = torch.empty(200, device="cuda")
    assert torch.cuda.mem_get_info() == (200, 1000)
    with pytest.raises(torch.OutOfMemoryError):
        x.clone()
    del x
    assert torch.cuda.memory_allocated() == 0


def test_a_capture_runs_nothing_and_a_replay_runs_it_all(device):
    x, graph = torch.ones(4, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = x.add_(1) * 3
    assert x.tolist() == [1] * 4 and y.isnan().all()
    graph.replay()
    graph.replay()
    assert y.tolist() == [9] * 4


@pytest.mark.parametrize("wait", [torch.Tensor.item, torch.Tensor.cpu, torch.Tensor.nonzero])
def test_waiting_spoils_a_capture(device, wait):
    x = torch.ones(1, device="cuda")
    with pytest.raises(RuntimeError, match="previous error") as caught:  # noqa: SIM117
        with torch.cuda.graph(torch.cuda.CUDAGraph()):
            wait(x)
    assert "not permitted when stream is capturing" in str(caught.value.__context__)


def elapsed_us(call):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    call()
    end.record()
    torch.cuda.synchronize()
    return start.elapsed_time(end) * 1e3


def test_events_tick_and_show_launches_the_cache_and_throttling(device):
    x = torch.empty(100, device="cuda")
    cold, warm = (elapsed_us(lambda: gpu.spend(100, x, cold_us=200)) for _ in range(2))
    assert cold > 180 > 120 > warm
    assert warm / 1.024 == pytest.approx(round(warm / 1.024))
    assert elapsed_us(lambda: gpu.spend(1, launch_us=100)) > 80
    device.throttle()
    assert elapsed_us(lambda: gpu.spend(100)) > 140


@pytest.mark.system
def test_a_process_that_is_shown_the_gpu_has_it():
    code = "import sys; assert 'support' not in sys.modules; import torch; "
    code += "print(torch.cuda.get_device_name(), torch.ones(1, device='cuda').device)"
    env = os.environ | gpu.environment() | {"CUDA_VISIBLE_DEVICES": "0"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
    assert printed == f"{gpu.NAME} cuda:0\n"
