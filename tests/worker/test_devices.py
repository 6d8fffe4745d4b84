import pytest

from support.gpu import nvml
from tilewright_core.target import key_of
from tilewright_worker.child import stopping
from tilewright_worker.devices import accelerators, discovery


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


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")


def test_amd_gpus_and_tpu_chips_come_from_the_systems_listings(tmp_path, monkeypatch):
    nodes, pci = "class/kfd/kfd/topology/nodes", "bus/pci/devices"
    write(
        tmp_path,
        {
            f"{nodes}/0/properties": "simd_count 0\ngfx_target_version 0",
            f"{nodes}/2/properties": "gfx_target_version 90402\ndrm_render_minor 128",
            f"{nodes}/10/properties": "simd_count 440\ngfx_target_version 90010",
            "class/drm/renderD128/device/product_name": "AMD Instinct MI300X",
            "module/amdgpu/version": "6.8.5",
            **{f"{pci}/0{i}/vendor": "0x1ae0" for i in range(3)},
            **{f"{pci}/0{i}/device": "0x0063" if i else "0x0042" for i in range(3)},
        },
    )
    monkeypatch.setenv("PATH", str(tmp_path))
    for maker in ("CUDA", "HIP", "ROCR"):
        monkeypatch.delenv(f"{maker}_VISIBLE_DEVICES", raising=False)
    slots = accelerators.slots(tmp_path)
    assert [(slot.target.device, slot.target.arch) for slot in slots] == [
        ("AMD Instinct MI300X", "gfx942"),
        ("AMD gfx90a (440 SIMDs)", "gfx90a"),
        *[("TPU v5e", "v5e")] * 2,
    ]
    assert "driver 6.8.5" in slots[0].target.toolchain and len({s.lock for s in slots}) == 4
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "1")
    monkeypatch.setenv("TPU_VISIBLE_CHIPS", "1")
    gpu, chip = accelerators.slots(tmp_path)
    assert gpu.environment["ROCR_VISIBLE_DEVICES"] == chip.environment["TPU_VISIBLE_CHIPS"] == "1"
