"""The manifests against a control plane on loopback, and the pods that it makes under Podman."""

import base64
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from conftest import eventually, run, short_folder, status

MEMORY_UNITS = {"Mi": 1 << 20, "Gi": 1 << 30}


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in held]


def certify(folder, name, *flags):
    key = "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-keyout", f"{name}.key"
    subject = "-subj", f"/CN={name}", "-out", f"{name}.crt"
    run("openssl", "req", "-x509", *key, *subject, *flags, cwd=folder)


class Cluster:
    """etcd, the API server and the controllers that make a DaemonSet's pods. It has no kubelet."""

    def __init__(self, folder, stack):
        self.folder, self.stack, self.servers = folder, stack, []
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder)}
        self.env["KUBECONFIG"] = str(folder / "kubeconfig")
        certify(folder, "ca")
        signed = "-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1"
        for name in "api", "peercopyd", "peercopy-operator":
            certify(folder, name, *signed)
        token = secrets.token_hex()
        (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
        *etcd_ports, port = free_ports(3)
        etcd, peers = (f"http://127.0.0.1:{number}" for number in etcd_ports)
        self.serve(
            "etcd",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
        )
        self.serve(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={port}",
            "--tls-cert-file=api.crt",
            "--tls-private-key-file=api.key",
            "--token-auth-file=tokens",
            "--authorization-mode=RBAC",
            "--service-account-issuer=test",
            "--service-account-key-file=api.crt",
            "--service-account-signing-key-file=api.key",
            "--service-cluster-ip-range=10.0.0.0/24",
        )
        server = f"--server=https://127.0.0.1:{port}", "--certificate-authority=ca.crt"
        self("config", "set-cluster", "test", *server)
        self("config", "set-credentials", "test", f"--token={token}")
        context = "--cluster=test", "--user=test", "--namespace=peercopy"
        self("config", "set-context", "test", *context)
        self("config", "use-context", "test")
        eventually(lambda: not self("get", "--raw=/readyz", code=None).returncode)
        self.serve(
            "kube-controller-manager",
            "--kubeconfig=kubeconfig",
            "--controllers=daemonset,serviceaccount",
            "--leader-elect=false",
            "--secure-port=0",
        )

    def serve(self, *command):
        log = self.folder / f"{command[0]}.log"
        with log.open("w") as file:
            server = subprocess.Popen(command, cwd=self.folder, env=self.env, stderr=file)
        self.stack.callback(server.wait)
        self.stack.callback(server.kill)
        self.servers.append((server, log))

    def __call__(self, *arguments, **options):
        for server, log in self.servers:
            assert server.poll() is None, log.read_text()[-3000:]
        return run("kubectl", *arguments, cwd=self.folder, env=self.env, **options)

    def get(self, *what):
        return json.loads(self("get", *what, "--output=json").stdout)

    def create(self, version, kind, metadata, **rest):
        made = {"apiVersion": version, "kind": kind, "metadata": metadata, **rest}
        self("create", "--filename=-", input=json.dumps(made).encode())

    def daemons(self):
        return self.get("pods", "--selector=app.kubernetes.io/name=peercopyd")["items"]


@pytest.fixture(scope="module")
def cluster(package):
    with short_folder() as path, ExitStack() as stack:
        cluster = Cluster(Path(path), stack)
        cluster.create("node.k8s.io/v1", "RuntimeClass", {"name": "nvidia"}, handler="nvidia")
        taint = {"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}
        cluster.create("v1", "Node", {"name": "gpu"}, spec={"taints": [taint]})
        cluster("label", "node", "gpu", "peercopy/daemon=true")
        cluster.create("v1", "Node", {"name": "plain"})
        cluster("taint", "nodes", "--all", "node.kubernetes.io/not-ready-")

        manifests = package / "deploy/kubernetes"
        apply = "apply", "--validate=strict", "--warnings-as-errors"
        cluster(*apply, "--kustomize", manifests)
        names = "tls.crt=peercopyd.crt", "tls.key=peercopyd.key", "ca.crt"
        files = (f"--from-file={name}" for name in names)
        cluster("create", "secret", "generic", "peercopyd-tls", *files)
        eventually(cluster.daemons)
        cluster(*apply, "--filename", manifests / "client.yaml")
        yield cluster


def test_one_pod_on_each_gpu_node_takes_no_gpu(cluster):
    (pod,) = cluster.daemons()
    assert '"values": ["gpu"]' in json.dumps(pod["spec"]["affinity"])
    (daemon,) = pod["spec"]["containers"]
    assert "nvidia.com/gpu" not in json.dumps(daemon["resources"])
    assert {"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"} in daemon["env"]
    assert daemon["resources"]["requests"]["memory"] == daemon["resources"]["limits"]["memory"]


def test_the_manifests_name_the_packages_version(cluster, package):
    version = run(package / "bin/peercopy", "--version").stdout.decode().strip()
    for pod in cluster.get("pods")["items"]:
        assert pod["spec"]["containers"][0]["image"] == f"peercopy:{version}"


def test_an_update_waits_for_the_pod_to_be_deleted(cluster):
    (old,) = cluster.daemons()
    cluster("set", "env", "daemonset/peercopyd", "--containers=peercopyd", "UPDATED=yes")
    eventually(lambda: cluster.get("daemonset/peercopyd")["status"]["observedGeneration"] == 2)
    assert [pod["metadata"] for pod in cluster.daemons()] == [old["metadata"]]
    cluster("delete", "pod", old["metadata"]["name"])
    (new,) = eventually(cluster.daemons)
    assert {"name": "UPDATED", "value": "yes"} in new["spec"]["containers"][0]["env"]


class Node:
    """Does for a pod what a kubelet would, with `root` as the node's file system."""

    def __init__(self, cluster, podman, root):
        self.cluster, self.podman, self.root = cluster, podman, root

    def volume(self, spec, name):
        (volume,) = (each for each in spec["volumes"] if each["name"] == name)
        if host := volume.get("hostPath"):
            path = self.root / host["path"].lstrip("/")
            if host["type"] == "DirectoryOrCreate":
                path.mkdir(0o755, parents=True, exist_ok=True)
            assert path.is_dir()
            return path
        if source := volume.get("secret"):
            data = self.cluster.get("secret", source["secretName"])["data"]
            files = {key: base64.b64decode(text).decode() for key, text in data.items()}
        else:
            source = volume["configMap"]
            files = self.cluster.get("configmap", source["name"])["data"]
        path = self.root / name
        path.mkdir(0o755)
        for key, text in files.items():
            (path / key).write_text(text)
            (path / key).chmod(source["defaultMode"])
            shutil.chown(path / key, 0, spec["securityContext"]["fsGroup"])
        return path

    def flags(self, spec, container):
        security = spec["securityContext"] | container["securityContext"]
        assert security["readOnlyRootFilesystem"] and not security["allowPrivilegeEscalation"]
        flags = ["--read-only", "--read-only-tmpfs=false", "--security-opt=no-new-privileges"]
        flags += [f"--user={security['runAsUser']}:{security['runAsGroup']}"]
        flags += [f"--group-add={group}" for group in security["supplementalGroups"]]
        for change, names in security["capabilities"].items():
            flags += [f"--cap-{change}={name}" for name in names]
        flags += [f"--env={each['name']}={each['value']}" for each in container.get("env", [])]
        if "memory" in container["resources"]["limits"]:
            flags += [f"--memory={memory_limit(container)}"]
        if "command" in container:
            flags += [f"--entrypoint={json.dumps(container['command'])}"]
        for mount in container["volumeMounts"]:
            access = "ro" if mount.get("readOnly") else "rw"
            flags += [f"--volume={self.volume(spec, mount['name'])}:{mount['mountPath']}:{access}"]
        return flags

    def probe(self, kind):
        (daemon,) = self.cluster.daemons()[0]["spec"]["containers"]
        command = daemon[f"{kind}Probe"]["exec"]["command"]
        return self.podman("exec", "daemon", *command, code=None).returncode == 0

    def processes(self):
        """The keeper and the worker."""
        return map(int, self.podman("top", "daemon", "hpid").stdout.split()[1:])


def memory_limit(container):
    limit = container["resources"]["limits"]["memory"]
    return int(limit[:-2]) * MEMORY_UNITS[limit[-2:]]


@pytest.fixture
def node(cluster, podman, image, fake_driver, folder):
    """With the daemon's pod ready, on the fake driver."""
    node = Node(cluster, podman, folder)
    spec = cluster.daemons()[0]["spec"]
    (init,), (daemon,) = spec["initContainers"], spec["containers"]
    podman("run", "--rm", *node.flags(spec, init), *podman.host_root())
    driver = f"--volume={fake_driver}:/usr/lib64/libcuda.so.1:ro"
    flags = "--detach", "--name=daemon", driver, *node.flags(spec, daemon)
    podman("run", *flags, image, *daemon["args"])
    eventually(lambda: node.probe("readiness") or not podman.inspect("daemon")["State"]["Running"])
    return node


def test_the_pods_work_together(node, cluster, podman, image):
    operator = podman.command_in("daemon")
    limit = memory_limit(cluster.daemons()[0]["spec"]["containers"][0])
    assert 0 < status(operator)["host_budget_bytes"] <= limit * 3 // 4

    spec = cluster.get("pod/peercopy-client")["spec"]
    podman("run", "--rm", *node.flags(spec, spec["containers"][0]), image)

    # The port, with the Secret's certificates, from inside the pod's network namespace.
    keys = f"--volume={cluster.folder}:/keys:ro", "--workdir=/keys", "--user=0"
    tls = "--tls-cert=peercopy-operator.crt", "--tls-key=peercopy-operator.key", "--tls-ca=ca.crt"
    flags = "--rm", "--network=container:daemon", *keys, "--entrypoint=peercopy"
    ask = "--endpoint=127.0.0.1:7070", *tls, "--tenant=default", "get", "example", "-"
    assert b"peercopy:x:7070" in podman("run", *flags, image, *ask).stdout

    config = node.root / "config/peercopyd.toml"
    text = config.read_text().replace("# peer =", "peer =").replace("# metrics =", "metrics =")
    text += '[tenants.added]\nfolder = "/run/peercopy/added"\ngroup = 7071\n'
    config.write_text(text.replace("nodea.example", "127.0.0.1"))
    podman("exec", "daemon", "peercopyd", "--reload", 1)
    assert (node.root / "run/peercopy/added/peercopy.sock").is_socket()
    operator("--tenant=default", "cp", "example", "nodea:sent")
    assert b"peercopy:x:7070" in operator("--tenant=default", "get", "sent", "-").stdout
    keeper, _ = node.processes()
    scrape = "import urllib.request as r; print(r.urlopen('http://127.0.0.1:9464/metrics').read())"
    scraped = run(
        "nsenter",
        "--net",
        f"--target={keeper}",
        sys.executable,
        "-c",
        scrape,
        env={"PATH": os.environ["PATH"]},
    )
    assert b"peercopy_serving 1" in scraped.stdout


def test_liveness_follows_the_keeper_and_readiness_the_worker(node):
    keeper, worker = node.processes()
    os.kill(worker, signal.SIGSTOP)
    assert not node.probe("readiness")
    assert node.probe("liveness")
    os.kill(worker, signal.SIGCONT)
    os.kill(keeper, signal.SIGSTOP)
    assert not node.probe("liveness")
    os.kill(keeper, signal.SIGCONT)
    assert node.probe("liveness") and node.probe("readiness")
