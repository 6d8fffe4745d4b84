"""What other values render, and which are refused."""

import json
import re
import tomllib

import pytest
import yaml

from support import ROOT
from system.helm.chart import CHART, HelmError, containers, helm, render, selects, variables


def secrets_used(pod):
    return set(re.findall(r'(?:"secretName"|"secretKeyRef": \{"name"): "(.*?)"', json.dumps(pod)))


def test_the_chart_lints_and_names_this_version():
    helm("lint", "--strict", CHART)
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


def test_each_pod_gets_only_its_own_secrets_and_none_is_made_when_all_are_given():
    given = {name: {"existingSecret": name} for name in ("tokens", "tls", "ray", "postgresql")}
    objects = render(**given)
    assert not objects.all("Secret")
    assert {name: secrets_used(pod) for name, pod in objects.pods().items()} == {
        "coordinator": {"tokens", "tls", "postgresql"},
        "postgresql": {"postgresql"},
        "head": {"ray", "tokens", "tls"},
        "test": {"tokens", "tls"},
        **{pool: {"ray"} for pool in ("cpu", "gpu", "tpu")},
    }
    [volume] = [each for each in objects.pods()["head"]["spec"]["volumes"] if "secret" in each]
    assert [item["key"] for item in volume["secret"]["items"]] == ["ca.crt"]


def test_an_external_database_replaces_postgresql():
    objects = render(externalDatabase={"existingSecret": "store", "key": "uri"})
    assert not [item for item in objects if "postgresql" in item["metadata"]["name"]]
    for container in containers(objects.pods()["coordinator"]).values():
        env = variables(container)
        assert env["TILEWRIGHT_DB"] == {"secretKeyRef": {"name": "store", "key": "uri"}}
        assert "PGPASSWORD" not in env


def test_without_tls_both_ends_waive_it():
    objects = render(tls={"enabled": False}, coordinator={"installedOnly": True})
    args = containers(objects.pods()["coordinator"])["coordinator"]["args"]
    assert {"--plaintext", "--installed-only"} <= set(args)
    assert variables(containers(objects.pods()["head"])["driver"])["TILEWRIGHT_PLAINTEXT"] == "1"
    assert not re.search(r"tilewright-tls|--tls|TLS_CA", json.dumps(objects))


def test_a_cpu_pod_keeps_other_workers_off_its_machine():
    def terms(pod):
        avoided = pod["spec"].get("affinity", {}).get("podAntiAffinity", {})
        return avoided.get("requiredDuringSchedulingIgnoredDuringExecution", [])

    own = {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "noisy"}}}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [own]}}
    pool = {"kind": "cpu", "replicas": 1, "cpu": 4, "memory": "8Gi"}
    pools = {"arm": pool | {"affinity": affinity}, "static": pool | {"onePerMachine": False}}
    pods, others = render(pools=pools).pods(), render("other").pods()
    [term] = terms(pods["cpu"])
    assert term["topologyKey"] == "kubernetes.io/hostname"
    avoided = {name for name, pod in others.items() if selects(term["labelSelector"], pod)}
    assert avoided == {"cpu", "gpu", "tpu"}
    assert [terms(pods[name]) for name in ("arm", "static", "gpu")] == [[own, term], [], []]
    whole = {"cpu": "4", "memory": "8Gi"}
    assert containers(pods["arm"])["ray"]["resources"] == {"requests": whole, "limits": whole}


def test_workers_are_told_their_cores_only_when_the_value_is_set():
    def options(**values):
        args = containers(render(**values).pods()["head"])["driver"]["args"]
        return [arg for arg in args if arg.startswith("--cores")]

    assert options() == []
    assert options(coresPerWorker=1) == ["--cores=1"]
    assert options(coresPerWorker=2, kuberay={"enabled": True}) == ["--cores=2"]


def test_a_gpu_pool_asks_for_its_devices_and_offers_ray_no_core():
    spot = {"key": "spot", "operator": "Exists"}
    pool = {"devices": 8, "model": "A100", "tolerations": [spot], "image": {"tag": "gpu"}}
    pods = render(pools={"gpu": pool, "tpu": None}, image={"repository": "ours"}).pods()
    assert "tpu" not in pods
    spec, ray = pods["gpu"]["spec"], containers(pods["gpu"])["ray"]
    assert ray["image"] == "ours:gpu"
    assert ray["resources"]["limits"]["nvidia.com/gpu"] == 8
    assert {"--num-gpus=8", "--num-cpus=0"} <= set(ray["args"])
    assert spec["nodeSelector"]["nvidia.com/gpu.product"] == "A100"
    assert [each["key"] for each in spec["tolerations"]] == ["nvidia.com/gpu", "spot"]


def test_an_amd_pool_asks_for_its_own_resource():
    pod = render(pools={"gpu": {"kind": "amd", "devices": 4, "model": "MI"}}).pods()["gpu"]
    spec, ray = pod["spec"], containers(pod)["ray"]
    assert set(ray["resources"]["limits"]) == {"cpu", "memory", "amd.com/gpu"}
    assert ray["resources"]["limits"]["amd.com/gpu"] == 4 and "--num-gpus=4" in ray["args"]
    assert spec["nodeSelector"]["amd.com/gpu.product-name"] == "MI"
    assert [each["key"] for each in spec["tolerations"]] == ["amd.com/gpu"]


@pytest.mark.parametrize(
    ("model", "chips", "label", "topology", "kind"),
    [
        ("v5e", 8, "tpu-v5-lite-podslice", "2x4", "v5litepod-8"),
        ("v6e", 1, "tpu-v6e-slice", "1x1", "v6e-1"),
        ("v7x", 4, "tpu7x", "2x2x1", "v7x-8"),
        ("v4", 4, "tpu-v4-podslice", "2x2x1", "v4-8"),
    ],
)
def test_a_tpu_pool_tells_ray_all_that_it_would_ask_the_metadata_service(
    monkeypatch, model, chips, label, topology, kind
):
    from ray._private.accelerators import tpu

    pod = render(pools={"tpu": {"model": model, "devices": chips}}).pods()["tpu"]
    spec, ray = pod["spec"], containers(pod)["ray"]
    assert ray["resources"]["limits"]["google.com/tpu"] == chips
    assert f'--resources={{"TPU":{chips}}}' in ray["args"]
    assert spec["nodeSelector"]["cloud.google.com/gke-tpu-accelerator"] == label
    assert spec["nodeSelector"]["cloud.google.com/gke-tpu-topology"] == topology
    assert [each["key"] for each in spec["tolerations"]] == ["google.com/tpu"]

    monkeypatch.setattr(tpu, "_get_tpu_metadata", lambda key: pytest.fail(f"Ray asked for {key}"))
    for name, value in variables(ray).items():
        if name.startswith("TPU_"):
            monkeypatch.setenv(name, value if isinstance(value, str) else "pod")
    labels = tpu.TPUAcceleratorManager.get_current_node_accelerator_labels()
    assert {kind, topology, "pod"} <= set(labels.values())


def test_the_pod_monitor_names_the_coordinators_metrics_port():
    objects = render(metrics={"podMonitor": {"enabled": True, "labels": {"release": "stack"}}})
    [monitor] = objects.all("PodMonitor").values()
    assert monitor["metadata"]["labels"]["release"] == "stack"
    [pod] = [pod for pod in objects.pods().values() if selects(monitor["spec"]["selector"], pod)]
    [endpoint] = monitor["spec"]["podMetricsEndpoints"]
    ports = containers(pod)["coordinator"]["ports"]
    assert {"name": endpoint["port"], "containerPort": 9421} in ports


def test_long_release_names_give_names_that_fit_and_differ():
    pools = {"p" * 15: {"kind": "cpu", "replicas": 1, "cpu": 1, "memory": "1Gi"}}
    one, other = (
        {item["metadata"]["name"] for item in render("r" * 52 + last, pools=pools)} for last in "ab"
    )
    assert max(map(len, one)) <= 63
    assert not one & other


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("coordinator.replicas=2", "replicas"),
        ("kubray.enabled=true", "kubray"),
        ("coresPerWorker=0", "/coresPerWorker"),
        ("coresPerWorker=3", "pools.cpu.cpu is less than coresPerWorker"),
        ("pools.cpu.cpu=500m", "/pools/cpu/cpu"),
        ("pools.cpu.devices=1", "/pools/cpu/devices"),
        ("pools.cpu.memory=4", "/pools/cpu/memory"),
        ("pools.gpu.kind=fpga", "/pools/gpu/kind"),
        ("pools.tpu.model=v3", "/pools/tpu/model"),
        ("pools.tpu.devices=16", "one host of TPU v5e has 1 or 4 or 8 chips"),
        ("pools.new.kind=cpu", "/pools/new"),
        ("podSecurityContext.runAsUser=0", "/podSecurityContext/runAsUser"),
        ("tls.extraIPs={example.com}", "/tls/extraIPs/0"),
        ("tls.enabled=false,tls.existingSecret=mine", "tls.enabled is false"),
        ("tls.existingSecret=mine,tls.extraNames={a}", "not in use"),
        ("externalDatabase.existingSecret=a,postgresql.existingSecret=b", "not both"),
    ],
)
def test_a_wrong_value_is_refused_by_name(setting, complaint):
    with pytest.raises(HelmError, match=complaint):
        helm("template", CHART, "--set", setting)
