"""Which samples the monitor keeps, under NVIDIA's real bindings."""

import os

import pynvml
import pytest

from support.gpu import nvml
from tilewright_core.target import Target
from tilewright_worker.devices import monitor
from tilewright_worker.sandbox.faults import DeviceFault, Disturbed

CUDA = Target("cuda")
HOT, WARM = (
    pynvml.nvmlClocksEventReasonHwThermalSlowdown,
    pynvml.nvmlClocksEventReasonSwThermalSlowdown,
)
ON_HOST, OTHER = 5_000_001, 5_000_002


@pytest.fixture
def driver(tmp_path, monkeypatch):
    nvml.install(monkeypatch, tmp_path, gpus=2, mig={1: ["1g.10gb"]})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", nvml.uuid())
    for name, seconds in (("_PATIENCE_S", 0.05), ("_POLL_S", 0.005), ("_LOOK_S", 0.0)):
        monkeypatch.setattr(monitor, name, seconds)
    return tmp_path


def takes(during=lambda: None, target=CUDA):
    """How many takes one sample needs."""
    taken = []

    def take():
        during()
        taken.append(None)
        return len(taken)

    return monitor.undisturbed(target, take)


def while_waiting(monkeypatch, action):
    monkeypatch.setattr(monitor, "_PATIENCE_S", 30.0)
    monkeypatch.setattr(monitor, "excuse", lambda seconds: action())


@pytest.mark.parametrize(
    ("reasons", "mhz"),
    [
        (pynvml.nvmlClocksEventReasonSwPowerCap, 1200),
        (pynvml.nvmlClocksEventReasonGpuIdle | WARM, 200),
        (pynvml.nvmlClocksEventReasonApplicationsClocksSetting, 900),
        (WARM, 1800),
    ],
)
def test_normal_clocks_disturb_nothing(driver, reasons, mhz):
    nvml.throttle(driver, reasons, clock_mhz=mhz)
    assert takes() == 1


@pytest.mark.parametrize(
    ("reasons", "words"),
    [
        (HOT | pynvml.nvmlClocksEventReasonHwSlowdown, "too hot"),
        (pynvml.nvmlClocksEventReasonHwPowerBrakeSlowdown, "power supply"),
        (WARM, "1000 of 2000 MHz"),
    ],
)
def test_lasting_throttling_is_a_fault_of_that_gpu_alone(driver, reasons, words):
    nvml.throttle(driver, reasons)
    with pytest.raises(Disturbed, match=words):
        takes(lambda: pytest.fail("timed on"))
    assert takes(target=Target("cpu")) == takes(target=Target("tpu")) == 1


def test_a_sample_that_met_throttling_is_taken_again(driver, monkeypatch):
    states = iter([HOT, 0])
    while_waiting(monkeypatch, lambda: nvml.throttle(driver, 0))
    assert takes(lambda: nvml.throttle(driver, next(states))) == 2


def test_a_gpu_that_has_rested_is_warmed_up_first(driver, monkeypatch):
    nvml.throttle(driver, HOT)
    calls = iter([HOT, 0, 0])
    while_waiting(monkeypatch, lambda: nvml.throttle(driver, next(calls)))
    assert [takes(), takes()] == [2, 1]


def test_a_gpu_that_every_sample_overheats_is_given_up(driver, monkeypatch):
    monkeypatch.setattr(monitor, "excuse", lambda seconds: nvml.throttle(driver, 0))
    with pytest.raises(Disturbed, match="too hot"):
        takes(lambda: nvml.throttle(driver, HOT))


@pytest.mark.parametrize("others", [{}, {OTHER: 0}, {OTHER: 1, OTHER + 1: 0}])
def test_idle_processes_cost_no_sample(driver, others):
    nvml.processes(driver, others)
    assert takes(lambda: nvml.processes(driver, others | {os.getpid(): 95})) == takes() == 1


def test_a_display_is_no_disturbance_but_a_hidden_load_is(driver, monkeypatch):
    nvml.fail(driver, pynvml.NVML_ERROR_NO_PERMISSION, "nvmlDeviceGetComputeRunningProcesses_v3")
    nvml.processes(driver, {OTHER: 25})
    assert takes() == 1
    nvml.processes(driver, {OTHER: 90})
    monkeypatch.setattr(monitor, "_STAND_STILL_S", 0.0)
    with pytest.raises(Disturbed, match="Another process is using the GPU, which is 90% busy"):
        takes()


def test_in_a_container_our_own_pid_is_learnt_by_standing_still(driver, monkeypatch):
    def work():
        nvml.processes(driver, {ON_HOST: 95, OTHER: 0})

    while_waiting(monkeypatch, lambda: nvml.processes(driver, {ON_HOST: 0, OTHER: 0}))
    assert [takes(work) for _ in range(3)] == [2, 1, 1]


def test_the_fading_load_of_the_last_holder_is_waited_out(driver, monkeypatch):
    nvml.processes(driver, {OTHER: 90, os.getpid(): 0})
    while_waiting(monkeypatch, lambda: nvml.processes(driver, {OTHER: 0, os.getpid(): 0}))
    assert [takes(), takes()] == [2, 1]


@pytest.mark.parametrize("own", [os.getpid, lambda: ON_HOST])
def test_a_process_that_starts_to_load_the_gpu_is_named(driver, own):
    assert takes() == 1
    with pytest.raises(Disturbed, match=rf"\(pid {OTHER}\) is using the GPU"):
        takes(lambda: nvml.processes(driver, {own(): 0, OTHER: 30}))


def test_processes_are_not_listed_for_every_sample(driver, monkeypatch):
    monkeypatch.setattr(monitor, "_LOOK_S", 30.0)
    monkeypatch.setattr(monitor, "_STAND_STILL_S", 60.0)
    takes()
    nvml.fail(driver, pynvml.NVML_ERROR_GPU_IS_LOST, "nvmlDeviceGetComputeRunningProcesses_v3")
    assert takes() == 1
    monkeypatch.setattr(monitor, "_LOOK_S", 0.0)
    with pytest.raises(DeviceFault, match="GPU is lost"):
        takes()


def test_a_fresh_fork_need_not_stand_still_again(driver, monkeypatch):
    monkeypatch.setattr(monitor, "_forks_quiet_at", None)
    monitor.share_with_forks()
    if not (pid := os.fork()):
        try:
            takes()
        finally:
            os._exit(0)
    os.waitpid(pid, 0)
    nvml.processes(driver, {os.getpid(): 60})  # Its own checks, which have yet to fade.
    assert takes() == 1
    monkeypatch.setattr(monitor, "_STAND_STILL_S", 0.0)
    with pytest.raises(Disturbed):
        takes()


def test_a_slice_is_watched_only_for_its_gpus_clock(driver, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", nvml.uuid(1, 0))
    nvml.processes(driver, {ON_HOST: 90, OTHER: 0}, gpu=1, mig=0)
    assert takes() == 1
    nvml.throttle(driver, HOT, gpu=1)
    with pytest.raises(Disturbed, match="too hot"):
        takes()
