"""Runs a release's containers as local processes, with only their paths and addresses changed."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import urllib.request
import uuid
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import psutil

from support import MARK, wait_for
from support.ports import free_port
from system.helm.chart import PATH, containers, selects


class LocalPods:
    def __init__(self, namespace, release):
        self._namespace, self._secrets = namespace, namespace.secrets()
        self.pods = namespace.installed(release).pods()
        self._services = namespace.items("services")
        self._ports = defaultdict(free_port)
        self.started = {}
        # Short, since Ray's sockets lie deep inside it.
        self._folder = Path(tempfile.mkdtemp(prefix="tw", dir="/tmp"))
        self._folder.chmod(0o711)  # PostgreSQL may run as another user.
        self.image_env = {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), PATH]),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Keeps Ray on loopback.
            MARK: uuid.uuid4().hex,
            "SPT_NOENV": "1",
            "PGHOSTADDR": "127.0.0.1",  # The URL keeps its host, which libpq then verifies.
        }

    def port(self, pod, port):
        """The loopback port that stands for a pod's declared port, given by name or number."""
        declared = [
            p for each in containers(self.pods[pod]).values() for p in each.get("ports", [])
        ]
        [number] = [p["containerPort"] for p in declared if port in (p["name"], p["containerPort"])]
        return self._ports[pod, number]

    def service_port(self, name, port):
        """Follows a Service to its pod, as the cluster's network would."""
        spec = self._services[name]["spec"]
        selector = {"matchLabels": spec["selector"]}
        [pod] = [key for key, template in self.pods.items() if selects(selector, template)]
        [target] = [each["targetPort"] for each in spec["ports"] if each["port"] == port]
        return self.port(pod, target)

    def _local(self, pod, container, text):
        text = re.sub(
            r"(0\.0\.0\.0:|127\.0\.0\.1:|port=)(\d+)",
            lambda m: m[1].replace("0.0.0.0", "127.0.0.1") + str(self.port(pod, int(m[2]))),
            text,
        )
        text = re.sub(
            rf"(@?)(([-\w]+)\.{self._namespace.name}\.svc):(\d+)",
            lambda m: f"{'@' + m[2] if m[1] else '127.0.0.1'}:{self.service_port(m[3], int(m[4]))}",
            text,
        )
        mounts = "|".join(re.escape(mount["mountPath"]) for mount in container["volumeMounts"])
        return re.sub(rf"(^|=)({mounts})(?=/|$)", rf"\1{self._folder / pod}\2", text)

    def _mount(self, pod, mount):
        claimed = [{"name": "data"}] * (pod == "postgresql")
        volumes = self.pods[pod]["spec"]["volumes"] + claimed
        [volume] = [each for each in volumes if each["name"] == mount["name"]]
        place, files = self._folder / pod / mount["mountPath"].lstrip("/"), {}
        if secret := volume.get("secret"):
            files = self._secrets[secret["secretName"]]
            if "items" in secret:
                files = {item["path"]: files[item["key"]] for item in secret["items"]}
        elif "configMap" in volume:
            files = self._namespace.items("configmaps")[volume["configMap"]["name"]]["data"]
        if "subPath" in mount:
            place, files = place.parent, {place.name: files[mount["subPath"]]}
        place.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            if not (place / name).exists():
                (place / name).write_text(text)
                (place / name).chmod((secret or {}).get("defaultMode", 0o644))
                if pod == "postgresql" and os.geteuid() == 0:  # As its fsGroup does.
                    shutil.chown(place / name, group="postgres")
                elif pod == "postgresql":  # Only a key of root's may be open to a group.
                    (place / name).chmod(0o600)

    def environment(self, pod, name):
        container = containers(self.pods[pod])[name]
        found = dict.fromkeys(["TMPDIR", "RAY_TMPDIR"], str(self._folder / pod / "tmp"))
        for variable in container["env"]:
            if "value" in variable:
                found[variable["name"]] = self._local(pod, container, variable["value"])
            elif variable["valueFrom"] == {"fieldRef": {"fieldPath": "status.podIPs"}}:
                found[variable["name"]] = "127.0.0.1"
            else:
                source = variable["valueFrom"]["secretKeyRef"]
                found[variable["name"]] = self._secrets[source["name"]][source["key"]]
        return self.image_env | found

    def start(self, pod, name, command=None, extra=(), **options):
        """`command` takes the place of the container's own, and is given the same arguments."""
        container = containers(self.pods[pod])[name]
        own = [*(() if command else container["command"]), *container.get("args", [])]
        words = [*(command or ()), *(self._local(pod, container, word) for word in own)]
        self.started[pod, name] = self.execute(pod, name, [*words, *extra], **options)
        return self.started[pod, name]

    def execute(self, pod, name, words, **options):
        for mount in containers(self.pods[pod])[name]["volumeMounts"]:
            self._mount(pod, mount)
        env = self.environment(pod, name)
        if "--head" in words:  # A chart that lost these must not send Ray to outside addresses.
            assert Path(env["HOME"], "ray_bootstrap_config.yaml").is_file()
            assert env["RAY_USAGE_STATS_ENABLED"] == "0"
        with open(self._folder / f"{pod}.{name}.log", "ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            return subprocess.Popen(words, env=env, cwd=self._folder, **streams, **options)

    def log(self, pod, name):
        return (self._folder / f"{pod}.{name}.log").read_text()

    def wait_for_probes(self, pod, name):
        container = containers(self.pods[pod])[name]
        for kind in ("startupProbe", "readinessProbe", "livenessProbe"):
            wait_for(lambda probe=container[kind]: self._passes(pod, name, probe))

    def _passes(self, pod, name, probe):
        assert self.started[pod, name].poll() is None, self.log(pod, name)
        with suppress(OSError):
            if get := probe.get("httpGet"):
                url = f"http://127.0.0.1:{self.port(pod, get['port'])}{get['path']}"
                direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                direct.open(url, timeout=5).close()
            else:
                address = "127.0.0.1", self.port(pod, probe["tcpSocket"]["port"])
                socket.create_connection(address, timeout=5).close()
            return True

    def _processes(self):
        """Orphans are known by the mark, and workers, which hide theirs, by their parents."""
        ours = {process.pid for process in self.started.values() if process.poll() is None}
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.pid in ours or process.environ().get(MARK) == self.image_env[MARK]:
                    found += [process, *process.children(recursive=True)]
        return found

    def close(self):
        while left := self._processes():
            for process in left:
                with suppress(psutil.Error):
                    process.kill()
        for (pod, name), process in self.started.items():
            process.wait()
            print(f"--- {pod}/{name}\n{self.log(pod, name)[-3000:]}")
        shutil.rmtree(self._folder, ignore_errors=True)
