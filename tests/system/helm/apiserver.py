"""A real kube-apiserver and etcd on loopback. With no scheduler or kubelet, no pod runs."""

import base64
import http.client
import json
import secrets
import ssl
import subprocess
from contextlib import closing, suppress

from support import wait_for
from support.ports import free_port
from system.helm.chart import Objects, helm, program


class ApiServer:
    def __init__(self, folder):
        self._folder, self._port, self._token = folder, free_port(), secrets.token_hex(16)
        self._certificate = folder / "certs" / "apiserver.crt"
        self.kubeconfig, self._processes = folder / "kubeconfig", []

    def start(self):
        folder = self._folder
        self.ports = [free_port(), free_port(), self._port]
        store, peer = (f"http://127.0.0.1:{port}" for port in self.ports[:2])
        self._run(
            "etcd",
            data_dir=folder / "etcd",
            listen_client_urls=store,
            advertise_client_urls=store,
            listen_peer_urls=peer,
            initial_advertise_peer_urls=peer,
            initial_cluster=f"default={peer}",
        )
        key = folder / "accounts.key"
        subprocess.run([program("openssl"), "genrsa", "-out", key], check=True, capture_output=True)
        (folder / "tokens.csv").write_text(f"{self._token},admin,admin,system:masters\n")
        self._run(
            "kube-apiserver",
            etcd_servers=store,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            secure_port=self._port,
            cert_dir=self._certificate.parent,
            endpoint_reconciler_type="none",
            token_auth_file=folder / "tokens.csv",
            authorization_mode="RBAC",
            service_cluster_ip_range="10.96.0.0/24",
            service_account_issuer="tests",
            service_account_key_file=key,
            service_account_signing_key_file=key,
        )
        cluster = {
            "server": f"https://127.0.0.1:{self._port}",
            "certificate-authority": str(self._certificate),
        }
        config = {
            "clusters": [{"name": "tests", "cluster": cluster}],
            "users": [{"name": "tests", "user": {"token": self._token}}],
            "contexts": [{"name": "tests", "context": {"cluster": "tests", "user": "tests"}}],
            "current-context": "tests",
        }
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(json.dumps(config))
        wait_for(self._ready)

    def _run(self, name, **options):
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
        with open(self._folder / "servers.log", "ab") as log:
            command = [program(name), *flags]
            self._processes.append(subprocess.Popen(command, env={}, stdout=log, stderr=log))

    def _ready(self):
        if any(process.poll() is not None for process in self._processes):
            raise RuntimeError((self._folder / "servers.log").read_text()[-3000:])
        with suppress(OSError):
            return self.call("GET", "/readyz")[0] == 200

    def call(self, method, path, body=None):
        trust = ssl.create_default_context(cafile=self._certificate)
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        link = http.client.HTTPSConnection("127.0.0.1", self._port, context=trust, timeout=30)
        with closing(link):
            link.request(method, path, body and json.dumps(body), headers)
            reply = link.getresponse()
            return reply.status, reply.read().decode()

    def close(self):
        for process in reversed(self._processes):
            process.kill()
            process.wait()


class Namespace:
    """A new one, which admits only pods of the `restricted` Pod Security level."""

    def __init__(self, server):
        self._server, self.name = server, f"team-{secrets.token_hex(3)}"
        self.kubeconfig, self.server_ports = server.kubeconfig, server.ports
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        body = {"metadata": {"name": self.name, "labels": labels}}
        assert server.call("POST", "/api/v1/namespaces", body)[0] == 201
        # A controller would make this one.
        self.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})

    def _path(self, version, plural):
        return f"/{'api' if version == 'v1' else 'apis'}/{version}/namespaces/{self.name}/{plural}"

    def helm(self, *args, **values):
        return helm(*args, "--namespace", self.name, values=values, kubeconfig=self.kubeconfig)

    def installed(self, release):
        return Objects(self.helm("get", "manifest", release) + self.helm("get", "hooks", release))

    def items(self, plural, version="v1"):
        status, text = self._server.call("GET", self._path(version, plural))
        assert status == 200, text
        return {item["metadata"]["name"]: item for item in json.loads(text)["items"]}

    def secrets(self):
        return {
            name: {key: base64.b64decode(value).decode() for key, value in item["data"].items()}
            for name, item in self.items("secrets").items()
            if item["type"] != "helm.sh/release.v1"
        }

    def create(self, item):
        assert (problem := self._post(item, item["metadata"]["name"], "")) == "", problem

    def objection(self, item):
        """Why the server would not create this; empty if it would."""
        return self._post(item, "candidate", "&dryRun=All")

    def _post(self, item, name, options):
        plural = (
            item["kind"].lower().replace("policy", "policie").replace("ingress", "ingresse") + "s"
        )
        path = f"{self._path(item['apiVersion'], plural)}?fieldValidation=Strict{options}"
        metadata = item["metadata"] | {"name": name, "namespace": self.name}
        status, text = self._server.call("POST", path, item | {"metadata": metadata})
        return "" if status == 201 else json.loads(text)["message"]
