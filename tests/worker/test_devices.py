import os
import sys
import threading
import types
from dataclasses import replace
from importlib import metadata
from importlib.util import find_spec

import pynvml
import pytest
from packaging.requirements import Requirement

from support import ROOT, wait_for
from support.gpu import nvml
from tilewright_core.target import Target, key_of
from tilewright_worker.agent import device_queue
from tilewright_worker.agent.device_queue import DeviceQueue
from tilewright_worker.child import stopping
from tilewright_worker.devices import accelerators, discovery, limits, lock, monitor, nvidia
from tilewright_worker.devices.slot import Slot
from tilewright_worker.fleet import ray_settings
from tilewright_worker.fleet.ray_worker import Seat
from tilewright_worker.sandbox.faults import Abandoned, Disturbed


@pytest.mark.parametrize(
    ("visible", "expected"), [(None, [0, 1]), ("1", [1]), (nvml.uuid(0)[:12], [0]), ("", [])]
)
def test_gpus_come_from_nvml_and_honour_the_visible_list(tmp_path, monkeypatch, visible, expected):
    nvml.install(monkeypatch, tmp_path, gpus=2, arch="89")
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    slots = accelerators.slots()
    assert [slot.lock for slot in slots] == [nvml.uuid(gpu) for gpu in expected]
    assert all((slot.target.device, slot.target.arch) == (nvml.NAME, "89") for slot in slots)


def test_cores_are_never_shared_and_flags_are_part_of_the_toolchain(monkeypatch):
    slots = discovery.cpu_slots()
    locks = [lock for slot in slots for lock in slot.locks]
    assert len(locks) == len(set(locks)) == len(slots)
    monkeypatch.setenv("CFLAGS", "-ffast-math")
    changed = discovery.cpu_slots()[0].target
    assert "-ffast-math" in changed.toolchain and key_of(changed) != key_of(slots[0].target)


def test_sampling_stops_for_a_loser_or_a_steady_ratio_and_not_for_noise():
    def enough(ratios, budget_s=10):
        return stopping.is_enough(ratios, best=0.0, spent_s=0.01, budget_s=budget_s)

    assert enough([0.5] * 4) and not enough([0.5] * 3) and not enough([0.5, 0.5, 0.5, 0.1])
    assert enough([0.0] * 8) and not enough([-0.1, 0.1] * 4)
    assert enough([0.0], budget_s=0.015)


def test_mig_slices_are_models_of_their_own(tmp_path, monkeypatch):
    nvml.install(monkeypatch, tmp_path, gpus=2, mig={0: ["1g.10gb", "3g.40gb"]})
    slots = accelerators.slots()
    names = [f"{nvml.NAME} MIG 1g.10gb", f"{nvml.NAME} MIG 3g.40gb", nvml.NAME]
    assert [slot.target.device for slot in slots] == names
    uuids = [nvml.uuid(0, 0), nvml.uuid(0, 1), nvml.uuid(1)]
    assert [slot.lock for slot in slots] == uuids
    assert [slot.environment["CUDA_VISIBLE_DEVICES"] for slot in slots] == uuids
    for name, count in ((uuids[1], 1), ("0", 2), (nvml.uuid(0), 2)):
        assert nvidia.slots([name]) == slots[2 - count : 2]


def test_a_failing_nvml_is_reported_and_only_no_driver_is_silent(tmp_path, monkeypatch, caplog):
    def found():
        caplog.clear()
        return [slot.lock for slot in accelerators.slots()], caplog.text

    nvml.install(monkeypatch, tmp_path, gpus=2)
    monkeypatch.setattr(nvidia, "_CONTROL_NODE", tmp_path / "nvidiactl")
    nvml.fail(tmp_path, pynvml.NVML_ERROR_GPU_IS_LOST, gpu=0)
    locks, said = found()
    assert locks == [nvml.uuid(1)] and "GPU 0" in said and "GPU is lost" in said
    # Slurm bars the GPUs of other jobs, and numbers the rest from 0.
    nvml.fail(tmp_path, pynvml.NVML_ERROR_NO_PERMISSION, gpu=0)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    assert found() == ([nvml.uuid(1)], "")
    nvml.fail(tmp_path, pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH, "nvmlInitWithFlags")
    assert "version mismatch" in found()[1]
    nvml.fail(tmp_path, pynvml.NVML_ERROR_DRIVER_NOT_LOADED, "nvmlInitWithFlags")
    assert found() == ([], "")
    (tmp_path / "nvidiactl").touch()
    assert "Driver Not Loaded" in found()[1]


@pytest.mark.parametrize(
    ("count", "given", "expected"),
    [
        (2, "0", [(0, 0), (0, 1)]),
        (2, "1", [(1, None)]),
        (3, "1", [(0, 1)]),
        (3, "2", [(1, None)]),
        (3, nvml.uuid(0, 1), [(0, 1)]),
    ],
)
def test_ray_may_count_gpus_or_slices(tmp_path, monkeypatch, count, given, expected):
    nvml.install(monkeypatch, tmp_path, gpus=2, mig={0: ["1g.10gb"] * 2})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", given)
    slots = Seat("GPU", 0, count).slots(None)
    assert [slot.lock for slot in slots] == [nvml.uuid(*place) for place in expected]


@pytest.mark.parametrize(("cores", "each"), [(32, 7), (8, 1)])
def test_the_gpus_of_a_ray_node_compile_on_distinct_cores(tmp_path, monkeypatch, cores, each):
    nvml.install(monkeypatch, tmp_path, gpus=4)
    cpus = [Slot(f"cpu{core}", Target("cpu"), (core,)) for core in range(cores)]
    monkeypatch.setattr(discovery, "cpu_slots", lambda: cpus)
    used = []
    for seat in range(4):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", str(3 - seat))
        [slot] = Seat("GPU", seat, 4).slots(None)
        assert slot.lock == nvml.uuid(3 - seat) and len(slot.builder_cores) == each
        used += slot.builder_cores
    assert sorted(used) == list(range(4, cores))


def test_containers_with_their_own_tmp_take_turns_on_a_gpu(tmp_path, monkeypatch):
    nvml.install(monkeypatch, tmp_path / "driver", gpus=2)
    first, second = accelerators.slots()
    assert first.host_file == str(tmp_path / "driver/libnvidia-ml.so.1")
    given_up = threading.Event()
    given_up.set()

    def turn(container, slot):
        monkeypatch.setattr(lock, "_FOLDER", tmp_path / container)
        return DeviceQueue(slot, lambda: None).turn("", given_up)

    with turn("a", first), turn("b", second), pytest.raises(Abandoned), turn("b", first):
        pytest.fail("two holders at once")
    with turn("b", first), turn("a", replace(first, host_file=str(tmp_path / "gone"))):
        pass


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Two AMD GPUs, and one that is barred, on a host with no amdsmi."""
    nodes = "class/kfd/kfd/topology/nodes"
    files = {
        f"{nodes}/0/properties": "simd_count 0\ngfx_target_version 0",
        f"{nodes}/2/properties": "gfx_target_version 90402 drm_render_minor 128 location_id 1280",
        f"{nodes}/3/properties": "",
        f"{nodes}/10/properties": "simd_count 440\ngfx_target_version 90010\nunique_id 171",
        "bus/pci/devices/0000:05:00.0/product_name": "AMD Test Board OAM",
        "module/amdgpu/version": "6.8.5",
    }
    write(tmp_path, files)
    for maker in ("CUDA", "HIP", "ROCR"):
        monkeypatch.delenv(f"{maker}_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(nvidia, "slots", lambda names: [])
    monkeypatch.setitem(sys.modules, "amdsmi", None)
    return tmp_path


@pytest.fixture
def amdsmi(system, monkeypatch):
    """Its readings, by the names and keys of amdsmi 7.0.2. Any other is refused."""
    readings = {"gpu_kfd_info": {"node_id": 2}, "gpu_asic_info": {"market_name": "AMD Test GPU"}}

    class Module(types.ModuleType):
        AmdSmiException = KeyError
        AmdSmiClkType = types.SimpleNamespace(GFX=0)
        amdsmi_init = staticmethod(lambda: None)
        amdsmi_get_processor_handles = staticmethod(lambda: ["handle"])

        def __getattr__(self, name):
            if not name.startswith("amdsmi_get_"):
                raise AttributeError(name)
            return lambda *_: readings[name.removeprefix("amdsmi_get_")]

    monkeypatch.setitem(sys.modules, "amdsmi", Module("amdsmi"))
    monitor._watch.cache_clear()
    return readings


def test_amd_gpus_are_found_without_amdsmi_but_not_silently(system, monkeypatch, caplog):
    slots = accelerators.slots(system)
    assert [(slot.target.device, slot.target.arch) for slot in slots] == [
        ("AMD Test Board", "gfx942"),
        ("AMD gfx90a (440 SIMDs)", "gfx90a"),
    ]
    assert "driver 6.8.5" in slots[0].target.toolchain and slots[0].lock != slots[1].lock
    assert "will go unnoticed" in caplog.text
    assert not monitor.disturbance(slots[0].target, slots[0].environment)
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "GPU-00000000000000ab,0")
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "0")
    assert accelerators.slots(system) == slots[1:]
    assert slots[1].environment["ROCR_VISIBLE_DEVICES"] == "1"


def test_an_amd_gpu_has_its_marketing_name_and_its_partition(system, amdsmi, caplog):
    def name():
        return accelerators.slots(system)[0].target.device

    assert name() == "AMD Test GPU" and not caplog.text
    amdsmi["gpu_asic_info"] = {"market_name": "AMD Radeon Graphics"}
    assert name() == "AMD Test Board"
    write(system, {"bus/pci/devices/0000:05:00.0/current_compute_partition": "CPX"})
    assert name() == "AMD Test Board CPX"


def test_an_amd_gpu_is_watched_through_amdsmi(system, amdsmi, monkeypatch):
    monkeypatch.setattr(monitor, "_PATIENCE_S", 0.06)
    slot = accelerators.slots(system)[0]
    for name, value in slot.environment.items():
        monkeypatch.setenv(name, value)
    amdsmi["gpu_metrics_info"] = counters = {"hbm_thm_residency_acc": "N/A"}
    amdsmi["clock_info"] = {"clk": 900, "max_clk": 2100}
    amdsmi["gpu_process_list"] = [{"pid": 7, "cu_occupancy": 0}, {"pid": 8, "cu_occupancy": 0}]
    assert monitor.undisturbed(slot.target, lambda: counters.update(ppt_residency_acc=9) or 1) == 1
    amdsmi["gpu_process_list"][1]["cu_occupancy"] = 40
    amdsmi["gpu_activity"] = {"gfx_activity": 30}
    assert "(pid 8) is using the GPU" in monitor.disturbance(slot.target, slot.environment)
    del amdsmi["gpu_activity"]
    with pytest.raises(Disturbed, match="900 of 2100 MHz"):
        monitor.undisturbed(slot.target, lambda: counters.update(socket_thm_residency_acc=5))


def test_ray_accepts_our_settings_where_only_rocr_hides_gpus(monkeypatch):
    manager = pytest.importorskip("ray._private.accelerators").AMDGPUAcceleratorManager
    monkeypatch.delenv("HIP_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "3")
    with pytest.raises(RuntimeError):
        manager.get_current_process_visible_accelerator_ids()
    for name, value in ray_settings.QUIET.items():
        monkeypatch.setenv(name, value)
    assert manager.get_current_process_visible_accelerator_ids() == []


@pytest.mark.parametrize(("number", "functions", "model"), [("63", 1, "v5e"), ("76", 2, "v7x")])
def test_tpu_chips_come_from_their_pci_ids(tmp_path, monkeypatch, number, functions, model):
    ids = {f"0{chip}.{part}": number for chip in (4, 5) for part in range(functions)}
    for address, device in (ids | {"03.0": "42"}).items():
        folder = tmp_path / f"bus/pci/devices/0000:00:{address}"
        write(folder, {"vendor": "0x1ae0", "device": f"0x00{device}"})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.delenv("TPU_VISIBLE_CHIPS", raising=False)
    slots = accelerators.slots(tmp_path)
    assert [slot.lock for slot in slots] == ["tpu0", "tpu1"]
    assert slots[0].target.arch == Target.parse(f"tpu:{model}").arch
    monkeypatch.setenv("TPU_VISIBLE_CHIPS", "1")
    assert accelerators.slots(tmp_path) == slots[1:]
    assert slots[1].environment["TPU_VISIBLE_CHIPS"] == "1"


def test_an_idle_tpu_child_ends_early_only_for_one_who_waits(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "_FOLDER", tmp_path)
    monkeypatch.setattr(device_queue, "_TPU_REST_S", 0.0)
    slot, ended = Slot("tpu0", Target("tpu"), lock="tpu0"), []
    owner = DeviceQueue(slot, lambda: ended.append(True))
    with owner.turn(""):
        pass
    owner.rest(30)
    assert not ended

    def rival():
        with lock.holding(slot.locks):
            pass

    (thread := threading.Thread(target=rival, daemon=True)).start()
    wait_for(lambda: owner.rest(30) or ended, 10)
    thread.join()


def test_the_pinned_libtpu_is_the_one_that_the_pinned_jax_asks_for():
    text = (ROOT / "constraints.txt").read_text()
    lines = (line.partition("#")[0].strip() for line in text.splitlines())
    pins = {pin.name: pin.specifier for pin in map(Requirement, filter(None, lines))}
    if not find_spec("jax") or metadata.version("jax") not in pins["jax"]:
        pytest.skip("this is not the pinned jax")
    asked = [one for one in map(Requirement, metadata.requires("jax")) if one.name == "libtpu"]
    assert [one.specifier for one in asked] == [pins["libtpu"]]


V2 = "sys/fs/cgroup/slurm/job_1"
V1 = "sys/fs/cgroup"


@pytest.mark.parametrize(
    ("files", "variables"),
    [
        (
            {
                "proc/self/cgroup": "0::/slurm/job_1/step_0",
                f"{V2}/step_0/memory.max": "max",
                f"{V2}/step_0/cpu.max": "max 100000",
                f"{V2}/memory.max": str(2**28),
                f"{V2}/cpu.max": "350000 100000",
            },
            {"SLURM_MEM_PER_NODE": "0"},
        ),
        (
            {
                "proc/self/cgroup": "5:memory:/docker/a:b\n4:cpu,cpuacct:/docker/a\n1:name=x:/",
                f"{V1}/memory/memory.limit_in_bytes": str(2**28),
                f"{V1}/cpu/docker/cpu.cfs_quota_us": "-1",
                f"{V1}/cpu/cpu.cfs_quota_us": "150000",
                f"{V1}/cpu/cpu.cfs_period_us": "50000",
            },
            {},
        ),
        ({}, {"SLURM_CPUS_ON_NODE": "3", "SLURM_MEM_PER_NODE": "256"}),
    ],
)
def test_the_limits_of_a_container_or_a_batch_job_hold(tmp_path, monkeypatch, files, variables):
    monkeypatch.setattr(os, "environ", {})
    assert limits.cores(tmp_path) is None and limits.memory_bytes(tmp_path) > 2**28
    write(tmp_path, files)
    monkeypatch.setattr(os, "environ", variables)
    assert (limits.cores(tmp_path), limits.memory_bytes(tmp_path)) == (3, 2**28)
