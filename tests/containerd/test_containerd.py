# SPDX-License-Identifier: Apache-2.0
"""A private containerd, set up as docs/containerd.md says, with runc and a registry."""
import contextlib
import gzip
import json
import platform
import re
import subprocess
import urllib.error
import urllib.request

import pytest

from rpc import Channel
from snapshotter import connect
from support import SOURCE, tars
from support.system import DEADLINE, wait_until

REGISTRY = "127.0.0.1:5000"  # in the sandbox's own network namespace
IMAGE = f"{REGISTRY}/box:latest"
OCI = "application/vnd.oci.image"


def documented_settings(heading):
    section = (SOURCE / "docs/containerd.md").read_text().partition(f"\n## {heading}\n")[2]
    return re.search(r"```toml\n(.*?)```", section, re.DOTALL)[1]


def output(command, input=b""):
    return subprocess.check_output(command, input=input, timeout=DEADLINE).decode()


@contextlib.contextmanager
def running(*command):
    with subprocess.Popen(command) as process:
        try:
            yield process
        finally:
            process.terminate()


class Image:
    """Busybox, and a layer that deletes one of its files and adds another."""

    def __init__(self):
        self.layers = [
            tars.make_tar(*tars.busybox_entries()),
            tars.make_tar(tars.whiteout("bin/vi"), tars.file("etc/greeting", "hello\n")),
        ]
        self.blobs = {}
        config = json.dumps(
            {
                "os": "linux",
                "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
                "rootfs": {"type": "layers", "diff_ids": list(map(tars.digest, self.layers))},
                "config": {"Env": ["PATH=/bin"]},
            }
        )
        self.manifest = {
            "schemaVersion": 2,
            "mediaType": f"{OCI}.manifest.v1+json",
            "config": self.add("config.v1+json", config.encode()),
            "layers": [self.add("layer.v1.tar+gzip", gzip.compress(layer, 1)) for layer in self.layers],
        }

    def add(self, kind, data):
        self.blobs[tars.digest(data)] = data
        return {"mediaType": f"{OCI}.{kind}", "digest": tars.digest(data), "size": len(data)}

    def archive(self):
        manifest = self.add("manifest.v1+json", json.dumps(self.manifest).encode())
        manifest["annotations"] = {"io.containerd.image.name": IMAGE}
        return tars.make_tar(
            tars.file("oci-layout", '{"imageLayoutVersion": "1.0.0"}'),
            tars.file("index.json", json.dumps({"schemaVersion": 2, "manifests": [manifest]})),
            *(tars.file("blobs/" + digest.replace(":", "/"), data) for digest, data in self.blobs.items()),
        )

    def push(self):
        def request(method, url, data, kind="application/octet-stream"):
            headers = {"Content-Type": kind}
            return urllib.request.urlopen(urllib.request.Request(url, data, headers, method=method))

        base = f"http://{REGISTRY}/v2/box"
        for digest, data in self.blobs.items():
            location = request("POST", f"{base}/blobs/uploads/", b"").headers["Location"]
            request("PUT", f"{location}&digest={digest}", data)
        request(
            "PUT", f"{base}/manifests/latest", json.dumps(self.manifest).encode(), self.manifest["mediaType"]
        )


class Containerd:
    def __init__(self, socket):
        self.socket = socket

    def command(self, *arguments, namespace="default"):
        return ["ctr", "--address", self.socket, "--namespace", namespace, *arguments]

    def ctr(self, *arguments, input=b"", **options):
        return output(self.command(*arguments, **options), input)

    def run(self, *arguments, **options):
        """Arguments for `ctr run` in this process's own cgroup, so that none is left behind."""
        return self.command("run", "--snapshotter", "lamina", "--cgroup", "", *arguments, **options)

    def collect_garbage(self):
        self.ctr("leases", "create", "--id", "trigger")
        self.ctr("leases", "delete", "--sync", "trigger")


@pytest.fixture
def containerd(service, scratch):
    socket = scratch / "containerd.sock"
    settings = documented_settings("Set-up") + documented_settings("Kubernetes")
    settings = settings.replace("/run/lamina-snapshotter.sock", str(service.socket))
    (scratch / "config.toml").write_text(
        settings
        + f"""
        [plugins."io.containerd.internal.v1.opt"]
        path = "{scratch}/opt"
        [plugins."io.containerd.grpc.v1.cri".cni]
        conf_dir = "{scratch}/cni"
        """
    )

    with running(
        "containerd",
        "--config",
        scratch / "config.toml",
        "--root",
        scratch / "root",
        "--state",
        scratch / "state",
        "--address",
        socket,
    ) as process:
        connect(process, lambda: Channel(socket, "")).socket.close()
        yield Containerd(socket)


@pytest.fixture
def registry(scratch):
    def answers():
        with contextlib.suppress(urllib.error.URLError):
            return urllib.request.urlopen(f"http://{REGISTRY}/v2/")

    (scratch / "registry.yml").write_text(
        json.dumps(
            {
                "version": "0.1",
                "http": {"addr": REGISTRY},
                "storage": {"filesystem": {"rootdirectory": str(scratch / "registry")}},
            }
        )
    )
    with running("docker-registry", "serve", scratch / "registry.yml"):
        wait_until(answers, "the registry")
        yield


def assert_empty_and_sound(store):
    assert store.json("status")["layers"] == 0
    assert not list(store.root.rglob("busybox"))
    store.run("check", "--deep")


def test_import_run_and_remove(containerd, store):
    containerd.ctr("images", "import", "--snapshotter", "lamina", "-", input=Image().archive())
    assert [layer["kind"] for layer in store.json("ls", "--all")] == ["committed"] * 2

    script = "cat /etc/greeting; test ! -e /bin/vi && echo written >/note"
    assert output(containerd.run(IMAGE, "box", "sh", "-c", script)) == "hello\n"
    assert [note.read_text() for note in store.root.rglob("note")] == ["written\n"]

    containerd.ctr("containers", "delete", "box")
    containerd.ctr("images", "delete", "--sync", IMAGE)
    assert_empty_and_sound(store)


def test_containers_outlive_the_service(containerd, service, store):
    containerd.ctr("images", "import", "--snapshotter", "lamina", "-", input=Image().archive())

    with subprocess.Popen(
        containerd.run("--rm", IMAGE, "box", "sh"), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as shell:

        def ask(command):
            print(command, file=shell.stdin, flush=True)
            return shell.stdout.readline()

        assert ask("echo one >/note; cat /note") == "one\n"
        service.kill()
        assert ask("echo two >>/etc/greeting; echo $(cat /note /etc/greeting)") == "one hello two\n"
        service.start().cleanup()
        assert ask("echo three >>/note; echo $(cat /note /etc/greeting)") == "one three hello two\n"

        usage = containerd.command("snapshots", "--snapshotter", "lamina", "usage", "box")
        wait_until(lambda: subprocess.run(usage, capture_output=True).returncode == 0, "a new connection")
        print("exit 7", file=shell.stdin, flush=True)
        assert shell.wait(DEADLINE) == 7

    containerd.ctr("images", "delete", "--sync", IMAGE)
    assert_empty_and_sound(store)


@pytest.mark.parametrize("n_imported", [0, 1, 2])
def test_cri_pull_shares_imported_layers(containerd, registry, store, scratch, n_imported):
    image = Image()
    image.push()
    imported = []
    for layer in image.layers[:n_imported]:
        imported.append(store.import_tar(layer, *(["--parent", imported[-1]] if imported else [])))

    images = Channel(containerd.socket, "runtime.v1.ImageService")

    def is_ready():
        stream = images.start("ListImages", {})
        while not stream.ended:
            images.receive()
        return stream.headers["grpc-status"] == "0"

    wait_until(is_ready, "the CRI plugin")
    images.call("PullImage", {1: {1: IMAGE}})

    downloaded = containerd.ctr("content", "list", "--quiet", namespace="k8s.io").split()
    layers = [layer["digest"] for layer in image.manifest["layers"]]
    assert [layer for layer in layers if layer in downloaded] == layers[n_imported:]
    assert len(list(store.root.rglob("busybox"))) == len(list(store.root.rglob("greeting"))) == 1
    run = containerd.run(
        "--rm", IMAGE, "box", "sh", "-c", "test ! -e /bin/vi && cat /etc/greeting", namespace="k8s.io"
    )
    assert output(run) == "hello\n"

    # containerd's garbage collector takes its snapshots, and nothing else.
    images.call("RemoveImage", {1: {1: IMAGE}})
    containerd.collect_garbage()
    assert store.names("--all") == sorted(imported)
    for chain_id in reversed(imported):
        store.run("rm", chain_id)
    assert_empty_and_sound(store)
