# SPDX-License-Identifier: Apache-2.0
"""A private containerd, set up by the listings of docs/containerd.md, and images for it."""
import contextlib
import json
import re
import subprocess
import tempfile
from pathlib import Path

from rpc import Channel, decode
from snapshotter import connect, text
from support import SOURCE, images, tars
from support.system import DEADLINE, wait_until


def documented(heading, language="toml", index=0):
    """A listing from the manual, counted from a heading."""
    section = (SOURCE / "docs/containerd.md").read_text().partition(f"# {heading}\n")[2]
    return re.findall(rf"```{language}\n(.*?)```", section, re.DOTALL)[index]


def output(command, input=b""):
    return subprocess.check_output(command, input=input, timeout=DEADLINE).decode()


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def box(*more_layers, **config):
    """Busybox, and a layer that deletes one of its files and adds another."""
    return images.Image(
        tars.make_tar(*tars.busybox_entries()),
        tars.make_tar(tars.whiteout("bin/vi"), tars.file("etc/greeting", "hello\n")),
        *more_layers,
        config={"Env": ["PATH=/bin"], **config},
    )


def archive(image, name):
    entry = image.entry(annotations={images.FULL_NAME: name})
    return images.pack(images.layout([entry], image.blobs))


def publish(image, name, *options):
    """Puts an image in a registry without TLS, and returns its name. `options` are for skopeo."""
    with tempfile.TemporaryDirectory() as layout:
        images.unfold(image.layout("image"), Path(layout))
        images.skopeo("copy", "--dest-tls-verify=false", *options, f"oci:{layout}:image", f"docker://{name}")
    return name


class Images(Channel):
    """The calls that kubelet makes for images."""

    def __init__(self, socket):
        super().__init__(socket, "runtime.v1.ImageService")
        wait_until(self.is_ready, "the CRI plugin")

    def is_ready(self):
        stream = self.start("ListImages", {})
        while not stream.ended:
            self.receive()
        return stream.headers["grpc-status"] == "0"

    def pull(self, name, login=None):
        self.call("PullImage", {1: {1: name}, **({2: {1: login[0], 2: login[1]}} if login else {})})

    def remove(self, name):
        self.call("RemoveImage", {1: {1: name}})

    def filesystem(self):
        """The path at which kubelet looks for the images' filesystem."""
        (response,) = self.call("ImageFsInfo", {})
        return text(decode(decode(response[1][0])[2][0]), 1)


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

    def downloaded(self, image, namespace="k8s.io"):
        """The numbers of the image's layers, from 0, whose blobs containerd has."""
        blobs = self.ctr("content", "list", "--quiet", namespace=namespace).split()
        return [n for n, data in enumerate(image.packed) if tars.digest(data) in blobs]


@contextlib.contextmanager
def private_containerd(scratch, service):
    """Has the manual's settings for Kubernetes. Its root is `scratch`/containerd."""
    socket = scratch / "containerd.sock"
    settings = documented("Set-up") + documented("Kubernetes")
    (scratch / "config.toml").write_text(
        f"root = {json.dumps(str(scratch / 'containerd'))}\n"
        + settings.replace("/run/lamina-snapshotter.sock", str(service.socket))
        + f"""
        [plugins."io.containerd.internal.v1.opt"]
        path = "{scratch}/opt"
        [plugins."io.containerd.grpc.v1.cri".cni]
        conf_dir = "{scratch}/cni"
        """
    )

    options = ["--config", scratch / "config.toml", "--state", scratch / "state", "--address", socket]
    with running("containerd", *options) as process:
        connect(process, lambda: Channel(socket, "")).socket.close()
        yield Containerd(socket)


def assert_empty_and_sound(store):
    assert store.json("status")["layers"] == 0
    # A layer leaves the count before its files are deleted.
    wait_until(lambda: not store.files_named("busybox"), "the files to go")
    store.run("check", "--deep")
