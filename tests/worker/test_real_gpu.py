"""Finding and watching a GPU, and surviving its faults, held against the hardware."""

import json
import os
import subprocess
import sys

import pytest

from support import kernel, wait_for
from tilewright_worker.devices import accelerators, lock, monitor, nvidia

pytestmark = pytest.mark.device

DESCRIBE = """
import json, torch
gpu = torch.cuda.get_device_properties(0)
arch = gpu.gcnArchName.partition(":")[0] if torch.version.hip else f"{gpu.major}{gpu.minor}"
print(json.dumps([torch.cuda.device_count(), gpu.name, arch, str(gpu.uuid)]))
"""
IDLE_THEN_BUSY = """
import torch
x = torch.ones(4096, 4096, device="cuda")
print((x @ x)[0, 0].item(), flush=True)
input()
while True:
    (x @ x)[0, 0].item()
"""


@pytest.fixture
def slot():
    found = [slot for slot in accelerators.slots() if slot.target.kind in ("cuda", "hip")]
    return found[0] if found else pytest.skip("there is no GPU")


def test_discovery_agrees_with_torch(slot):
    env = os.environ | slot.environment
    said = subprocess.check_output([sys.executable, "-c", DESCRIBE], env=env, text=True)
    count, name, arch, uuid = json.loads(said)
    assert (count, name, arch) == (1, slot.target.device, slot.target.arch)
    if slot.target.kind == "cuda":
        assert slot.lock[len("GPU-") :] == uuid and os.path.exists(slot.host_file)


def test_another_process_is_noticed_only_while_it_loads_the_gpu(slot):
    if nvidia.is_slice(slot):
        pytest.skip("NVML gives no load for a MIG slice")

    def disturbance():
        return monitor.disturbance(slot.target, slot.environment)

    command, env = [sys.executable, "-c", IDLE_THEN_BUSY], os.environ | slot.environment
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with lock.holding(slot.locks), subprocess.Popen(command, env=env, **pipes) as other:
        try:
            assert other.stdout.readline() and not disturbance()
            print(file=other.stdin, flush=True)
            assert "is using the GPU" in wait_for(disturbance, 20)
        finally:
            other.kill()
        other.wait()
        assert not disturbance()


def test_a_config_that_breaks_the_gpus_context_costs_one_trial(slot, cli):
    options = "--shape", "n=4096", "--strategy", "exhaustive", "--timeout", 8, "--no-ray"
    [answer] = cli.json("tune", kernel("on_gpu_faults:copy"), *options)

    rows = {json.loads(row["config"])["fault"]: row for row in cli.results()}
    assert {fault: row["status"] for fault, row in rows.items()} == {
        "slow": "ok",
        "address": "crash",
        "hang": "timeout",
        "tail": "wrong_result",
        "none": "ok",
    }
    assert "illegal" in rows["address"]["message"]
    assert answer["confirmed"] and answer["config"] == {"fault": "none"}
