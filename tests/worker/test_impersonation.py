"""A process with no GPU that looks as if it had one, and the builders that are such processes."""

import io
import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from threading import Event

import numpy as np
import psutil
import pytest
import torch
from torch.utils.checkpoint import checkpoint

import tilewright as tw
from support import KERNELS, ROOT, gpu, kernel
from tilewright import triton as twt
from tilewright._workflows.compile import compile_configs
from tilewright._workflows.kernel_source import KernelSource
from tilewright_core.target import Target
from tilewright_core.trial import Lease, Status, TrialKind
from tilewright_core.values import canonical
from tilewright_worker.agent.builder import LocalBuilder
from tilewright_worker.agent.runner import Runner
from tilewright_worker.devices import accelerators
from tilewright_worker.devices.slot import Slot
from tilewright_worker.frontends.gpu import hollow, impersonate, operators, properties, resource_use
from tilewright_worker.frontends.gpu.drawing import outlined
from tilewright_worker.sandbox import gpu_records

triton = pytest.importorskip("triton")

H100 = Target.parse("cuda:90")


@pytest.mark.parametrize(
    ("text", "model", "capability", "units", "shared"),
    [("cuda:90", "H100", (9, 0), 132, 232_448), ("hip:gfx942", "MI300X", (9, 4), 304, 65_536)],
)
def test_torch_and_triton_see_the_target_until_it_is_undone(text, model, capability, units, shared):
    before, target = (torch.cuda.is_available, torch.version.cuda), Target.parse(text)
    with impersonate(target):
        assert torch.cuda.is_available() and torch.cuda.device_count() == 1
        assert model in torch.cuda.get_device_name() and torch.cuda.is_bf16_supported()
        assert torch.cuda.get_device_capability("cuda:0") == capability
        assert torch.cuda.get_device_properties(0).multi_processor_count == units
        assert [kind for kind in ("cuda", "hip") if getattr(torch.version, kind)] == [target.kind]
        driver = triton.runtime.driver.active
        assert driver.get_current_target().backend == target.kind
        assert driver.utils.get_device_properties(0)["max_shared_mem"] == shared
    assert (torch.cuda.is_available, torch.version.cuda) == before


@pytest.mark.parametrize("memory", [False, True])
def test_tensors_are_where_the_program_put_them(memory):
    with impersonate(H100, memory=memory):
        host, seeded = torch.ones(4), torch.Generator("cuda").manual_seed(1)
        x = host.to("cuda")
        with torch.cuda.device(x.device), torch.cuda.stream(torch.cuda.Stream()):
            there = [x[1:], x + 1, x.new_zeros(2), torch.zeros_like(x), host.cuda(), host.to(x)]
            there += [torch.tensor([1], device=0), torch.as_tensor(np.ones(2), device="cuda")]
            there += [torch.rand(2, device="cuda", generator=seeded)]
        with torch.device("cuda"):
            there.append(torch.nn.Linear(4, 4).weight)
        with ThreadPoolExecutor(1) as pool:
            there.append(pool.submit(torch.ones, 1, device="cuda").result())
        assert {str(tensor.device) for tensor in there} == {"cuda:0"}
        here = [host, x.cpu(), x.to("cpu"), torch.ones(1, pin_memory=True)]
        assert not any(tensor.is_cuda for tensor in here)
        assert x.mul_(2).tolist() == [2] * 4 and host.tolist() == [1] * 4
        layer = torch.nn.Linear(4, 4).cuda()
        with torch.autocast("cuda", torch.bfloat16):
            result = checkpoint(torch.compile(layer), x, use_reentrant=False)
        result[1:].sum().backward()
        assert result.dtype == torch.bfloat16 and layer.weight.grad.is_cuda


def test_a_librarys_own_operator_sees_the_gpu():
    library = torch.library.Library("impersonation_test", "DEF")
    library.define("index_of(Tensor x) -> Tensor")
    library.impl("index_of", lambda x: torch.full((1,), x.device.index, device="cuda"), "CUDA")
    with impersonate(H100):
        assert torch.ops.impersonation_test.index_of(torch.ones(1, device="cuda")).tolist() == [0]


def test_large_tensors_have_a_layout_and_no_memory_while_integers_have_values():
    with impersonate(H100):
        torch.randn(2**21, device="cuda").mul(2)  # What this imports is not to be counted.
        before = psutil.Process().memory_info().rss
        weights = (torch.randn(8, 4096, 14336, device="cuda") / 64).bfloat16().transpose(1, 2)
        product = torch.ones(4096, 1, device="cuda") * torch.ones(65536, device="cuda")
        assert weights.clone().stride() == (4096 * 14336, 1, 14336) and product.is_cuda
        assert weights[0, 3].data_ptr() - weights.data_ptr() == 6
        assert psutil.Process().memory_info().rss - before < 2**27
        lengths = torch.tensor([3, 9, 2], device="cuda")
        assert lengths.cumsum(0).diff().max().item() == 9
        spoilt = lengths.clone().copy_(weights[0, 0, :3])
        for read in (weights.argmax().item, spoilt.tolist, product.nonzero):
            with pytest.raises(tw.InputError, match="needs values"):
                read()


TIMERS = [
    lambda: torch.cuda.Event(enable_timing=True).elapsed_time(torch.cuda.Event()),
    lambda: torch.Event("cuda", enable_timing=True).elapsed_time(torch.Stream().record_event()),
    lambda: triton.testing.do_bench(lambda: None),
    lambda: triton.testing.do_bench_cudagraph(lambda: None, quantiles=[0.5, 0.2])[1],
]


@pytest.mark.parametrize("timer", TIMERS)
def test_a_program_reads_the_stopwatch_and_a_kernel_is_refused(timer):
    with impersonate(H100), pytest.raises(tw.InputError, match="Leave timing to Tilewright"):
        timer()
    with impersonate(H100, memory="host", program=lambda: 2.5):
        assert timer() == 2.5


def test_what_a_graph_writes_is_stale_after_each_replay():
    with impersonate(H100, memory="host", program=lambda: 2.5):
        x, out = torch.ones(4, device="cuda"), torch.ones(4, device="cuda")
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), torch.cuda.graph_pool_handle()):
            assert torch.cuda.is_current_stream_capturing()
            out.copy_(x[:] + 1)
        assert not torch.cuda.is_current_stream_capturing()
        assert not operators.is_stale(out.zero_())
        graph.replay()
        assert operators.is_stale(out) and not operators.is_stale(x)
    with (
        impersonate(H100, memory=True, program=lambda: 2.5),
        pytest.raises(tw.InputError, match="graphs off"),
    ):
        torch.cuda.CUDAGraph().capture_begin()


def test_values_that_were_never_computed_replace_no_checkpoint(tmp_path):
    from ray import cloudpickle  # A host that only runs the device tests has no Ray.

    (file := tmp_path / "weights.pt").write_bytes(b"real")
    with impersonate(H100, memory="host"):
        large = torch.nn.Linear(2048, 2048).cuda()
        operators.mark_stale([skipped := torch.ones(4, device="cuda")])
        for saved in (large, {"model": large.state_dict()}, large.weight.cpu(), skipped.cpu()):
            with pytest.raises(tw.InputError, match="never computed"):
                torch.save(saved, file)
        with pytest.raises(tw.InputError, match="never computed"):
            torch.save(large, io.BytesIO())  # Programs copy one of these over a checkpoint.
        with pytest.raises(tw.InputError, match="never computed"):
            torch.save([lambda: 0, large], file, pickle_module=cloudpickle)
        assert pickle.loads(pickle.dumps(torch.ones(2))).tolist() == [1, 1]
    assert file.read_bytes() == b"real"


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize(
    ("saved", "where", "loaded"),
    [
        ("cpu", "cuda", "cuda"),
        ("cpu", lambda storage, _: storage.cuda(), "cuda"),
        ("cuda", None, "cuda"),
        ("cuda", "cpu", "cpu"),
    ],
)
def test_a_file_loads_where_it_would(tmp_path, zipped, saved, where, loaded):
    with impersonate(H100, memory="host"):
        x = torch.arange(4, device=saved)
        torch.save([x, x[1:]], tmp_path / "x.pt", _use_new_zipfile_serialization=zipped)
        whole, part = torch.load(tmp_path / "x.pt", map_location=where)
        assert (whole.device.type, part.tolist()) == (loaded, [1, 2, 3])
        assert part.data_ptr() == whole.data_ptr() + 8


@pytest.mark.parametrize(
    "inputs",
    [
        lambda rng: (rng.standard_normal((1030, 1040), np.float32).T / 3).astype(np.float16),
        lambda rng: rng.normal(0, 2, size=(3, 700, 520)).transpose(2, 0, 1).clip(-1, 1),
        lambda rng: np.stack([rng.uniform(-1, 1, 2**20 + 1) for _ in "ab"], axis=1).T.copy(),
        lambda rng: (w := rng.random((1030, 1040))) / np.abs(w).max(axis=1, keepdims=True),
        lambda rng: rng.integers(-8, 8, 2**24 + 1, np.int8)[::2] * np.int8(2),
    ],
)
def test_large_draws_have_numpys_own_layout_and_no_memory(inputs):
    got, want = outlined(lambda shape, rng: inputs(rng), {}), inputs(np.random.default_rng(0))
    assert (got.shape, got.strides, got.dtype) == (want.shape, want.strides, want.dtype)
    assert hollow.contains(got.ctypes.data)


def test_inputs_that_need_a_large_draws_values_get_them():
    def inputs(shape, rng):
        return np.argmax(rng.random((2**11, 2**10)), axis=1)

    np.testing.assert_array_equal(outlined(inputs, {}), inputs({}, np.random.default_rng(0)))


MIXTRAL = f"""
import json, re, sys
from pathlib import Path
from tilewright_core.target import Target
from tilewright_worker.child import loading
from tilewright_worker.frontends.gpu import impersonate

impersonate(target := Target.parse("cuda:90"))
early = sorted({{"torch", "triton"}} & sys.modules.keys())
moe = loading.load_file(Path("{ROOT}/examples/triton_moe.py"), "moe")
shape = dict(tokens=512, n=14336, k=4096, experts=8, top_k=2)
moe.compile(shape, loading.describe_shapes(moe, [shape], target)[0].default, target)
print(json.dumps([early, re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]]))
"""


@pytest.mark.system
def test_a_mixtral_layer_compiles_in_little_memory():
    early, peak_kib = json.loads(subprocess.check_output([sys.executable, "-c", MIXTRAL]))
    assert not early and int(peak_kib) < 2**20


def test_a_launch_reads_small_integers_and_a_refused_config_has_its_figures():
    from support.kernels import triton_small as small

    def inputs(shape, rng):
        return *small.vectors(shape, rng), np.array([0, 40, 100], np.int32)

    def launch(kernel, x, out, starts):
        assert starts.is_cuda and starts.diff().max().item() == 60
        small.launch(kernel, x, out)

    space = {name: [value] for name, value in small.HOARD.items()}
    settings = {"space": space, "default": small.HOARD, "inputs": inputs, "max_spill_bytes": 0}
    with resource_use.noting(used := {}), pytest.raises(tw.InvalidConfig, match="spills"):
        twt.kernel(small.centre, **settings)(launch).compile({"n": 2**21}, small.HOARD, H100)
    assert used["registers"] == 24 and used["spill_bytes"] > 0


@pytest.mark.system
def test_compile_gives_an_amd_kernels_resources_and_none_where_unknown():
    [fits, crowded] = (
        compile_configs(f"{KERNELS}/triton_small.py:{name}", "n=100", "hip:gfx942", trials=1)[0]
        for name in ("plain", "hoard")
    )
    assert (fits.status, fits.spill_bytes, fits.shared_bytes) == ("ok", 0, 0) and fits.registers
    assert (crowded.status, crowded.registers, crowded.spill_bytes) == ("invalid", None, None)


def searched(name, slot, environment, config):
    """A trial for each of two builds: before the timing side has read its device, and after."""
    source = KernelSource.of(name)
    key, shapes = source.bundle.key, ({"n": 4096},)
    lease = Lease(1, 1, TrialKind.SEARCH, source.entry, key, shapes, 60, 1, compiles=True)
    lease = replace(lease, configs=(config,))
    builder = LocalBuilder(Slot("builder", slot.target), environment, source.fetch, Event())
    with closing(builder), closing(Runner(slot, environment, source.fetch)) as runner:
        for _ in range(2):
            binary = builder.compile(lease, config)
            yield binary, runner.run(lease, built={canonical(config): binary})


def double_slot():
    target = Target("cuda", gpu.NAME, "a toolchain", "90")
    return Slot("gpu0", target, lock="double", environment={"CUDA_VISIBLE_DEVICES": "0"})


@pytest.mark.system
def test_builders_show_the_real_device_and_a_wrong_guess_is_never_run(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    environment = os.environ | gpu.environment()
    trials = list(
        searched(kernel("asks_the_gpu:by_units"), double_slot(), environment, {"units": 16})
    )
    assert [binary.content for binary, _ in trials] == [b"132", b"16"]
    assert [report.measurements[0].status for _, report in trials] == [Status.OK] * 2


@pytest.mark.system
def test_a_space_that_builder_and_timer_disagree_on_fails_the_job(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    slot, environment = double_slot(), os.environ | gpu.environment()
    gpu_records.save(slot.target, {"torch": {"multi_processor_count": 16}, "triton": {}})
    _, report = next(
        searched(kernel("asks_the_gpu:by_environment"), slot, environment, {"tile": 1})
    )
    assert "Values of tile: 4 only on the device, and 8 only in a builder" in report.error
    assert not report.measurements


def real_slot():
    found = [slot for slot in accelerators.slots() if slot.target.kind in ("cuda", "hip")]
    return found[0] if found else pytest.skip("needs a GPU")


def answers():
    found, driver = torch.cuda.get_device_properties(0), triton.runtime.driver.active
    names = ["name", "major", "minor", "multi_processor_count", "total_memory", "L2_cache_size"]
    return (
        [getattr(found, name) for name in names],
        dict(driver.utils.get_device_properties(0)),
        driver.get_current_target(),
    )


@pytest.mark.device
def test_a_builders_properties_are_the_real_gpus():
    target = real_slot().target
    real, shown = answers(), properties.real(target)
    with impersonate(
        target, properties=properties.GpuProperties(**json.loads(json.dumps(vars(shown))))
    ):
        assert answers() == real


@pytest.mark.device
def test_a_real_launch_hits_what_a_builder_compiled(monkeypatch):
    from tilewright_worker.child import loading
    from tilewright_worker.kernels.triton_matmul import triton_matmul

    target, hits = real_slot().target, []
    shape = {"m": 2048, "n": 1024, "k": 1024, "dtype": "float16", "layout": "nt"}
    config = loading.default_of(triton_matmul, shape, target)
    lease = Lease(1, 1, TrialKind.SEARCH, "triton-matmul", "", (shape,), 120, 1)
    with closing(LocalBuilder(Slot("builder", target), os.environ, {}.get, Event())) as builder:
        binary = builder.compile(lease, config)
    listener = lambda cache_hit, **_: hits.append(cache_hit)  # noqa: E731
    monkeypatch.setattr(triton.knobs.compilation, "listener", listener)
    a, b, c = triton_matmul.inputs(shape, np.random.default_rng(0))
    triton_matmul(shape, config, binary.content)(a, b, c)
    assert hits == [True]
    torch.testing.assert_close(c, a @ b, atol=0.25, rtol=0.01)
