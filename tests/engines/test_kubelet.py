# SPDX-License-Identifier: Apache-2.0
"""Pods under a standalone kubelet, on a node that is set up as docs/containerd.md says."""
import contextlib
import json
import os
import ssl
import subprocess
import time
import urllib.parse
import urllib.request
from pathlib import Path

import pytest

from engine import Images, box, documented, output, publish
from node import CONTAINERD, write
from support import images
from support.registries import real_registry
from support.system import wait_until

MANIFESTS = Path("/etc/kubernetes/manifests")
MEGABYTE = 1 << 20
IDLE = ["sh", "-c", "trap exit TERM; sleep 3600 & wait"]

KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "address": "127.0.0.1",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "containerRuntimeEndpoint": f"unix://{CONTAINERD}",
    "staticPodPath": str(MANIFESTS),
    "fileCheckFrequency": "1s",
    "volumePluginDir": "/var/lib/kubelet/volume-plugins",
    # It has no network to set up, and no say in the machine's resources.
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "failSwapOn": False,
    "makeIPTablesUtilChains": False,
    "oomScoreAdj": 0,
    # Only disk pressure makes it collect images, and then at once.
    "evictionHard": {"imagefs.available": "400Mi"},
    "imageMinimumGCAge": "1s",
    "imageGCHighThresholdPercent": 100,
}


def ask(path, data=None):
    """kubelet's certificate is one that it has just made."""
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return urllib.request.urlopen(f"https://127.0.0.1:10250/{path}", data, context=context).read().decode()


def execute(pod, command):
    return ask(f"run/default/{pod}-node/main?cmd={urllib.parse.quote(command)}", b"")


def start_pod(name, image, script=":"):
    container = {"name": "main", "image": image, "command": [*IDLE[:2], f"{script}; touch /ready; {IDLE[2]}"]}
    spec = {"hostNetwork": True, "terminationGracePeriodSeconds": 1, "containers": [container]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
    write(MANIFESTS / ".new", json.dumps(pod))
    os.rename(MANIFESTS / ".new", MANIFESTS / name)

    def is_ready():
        time.sleep(0.5)
        with contextlib.suppress(OSError):
            return execute(name, "ls /ready") == "/ready\n"

    wait_until(is_ready, f"the pod {name}")


def stop_pod(name):
    def is_running():
        time.sleep(0.5)
        return f'"{name}-node"' in ask("runningpods/")

    wait_until(is_running, f"kubelet to list the pod {name}")
    (MANIFESTS / name).unlink()
    wait_until(lambda: not is_running(), f"the pod {name} to stop")


def start_containerd(node, major, pause):
    if major == 1:
        output(["sh", "-ec", documented("Kubernetes", "sh")])
        settings = documented("Set-up") + documented("Kubernetes")
        settings += f'[plugins."io.containerd.grpc.v1.cri"]\nsandbox_image = "{pause}"\n'
    else:
        settings = documented("containerd 2") + f'pinned_images = {{ sandbox = "{pause}" }}\n'
        settings = settings.replace("amd64", images.HOST) + documented("The differ")
        settings += '[plugins."io.containerd.cri.v1.runtime"]\n'
    node.start_containerd(settings + "restrict_oom_score_adj = true\n", debians=major == 1)


@pytest.fixture
def private(node, scratch):
    """A registry that has `image` as `name`, and for which kubelet has a login."""
    with real_registry(scratch / "private", login=("user", "secret")) as registry:
        registry.image = box(images.layer("confidential"))
        registry.name = publish(registry.image, f"{registry.host}/app:1", "--dest-creds", "user:secret")
        login = {"username": "user", "password": "secret"}
        write("/var/lib/kubelet/config.json", json.dumps({"auths": {registry.host: login}}))
        yield registry


@pytest.mark.parametrize("major", [1, 2])
def test_pods(node, registry, private, major):
    small, large, early = box(), box(images.layer("large", 100 * MEGABYTE)), box(images.layer("early"))
    pause = publish(box(Entrypoint=IDLE), f"{registry.host}/pause:1")
    names = [publish(image, f"{registry.host}/app:{n}") for n, image in enumerate([small, large, early])]

    node.start_laminad(f",pull,plain-http={registry.host},plain-http={private.host}")
    start_containerd(node, major, pause)
    MANIFESTS.mkdir(parents=True, exist_ok=True)
    write("/etc/kubernetes/kubelet.json", json.dumps(KUBELET))
    node.start("kubelet", "--config", "/etc/kubernetes/kubelet.json")

    # Lamina pulls, and containerd downloads no layer.
    start_pod("stays", names[0], "echo written >/note")
    assert execute("stays", "cat /etc/greeting /note") == "hello\nwritten\n"
    assert node.containerd.downloaded(small) == [] and registry.requests("GET /v2/pause/blobs")
    assert node.store.json("images") == [] and node.copies("busybox") == 1

    # A running pod does not notice that laminad dies, and the next laminad serves new ones.
    node.service.kill()
    execute("stays", "cp /note /etc/greeting")
    assert execute("stays", "cat /etc/greeting") == "written\n"
    node.service.start()
    node.store.run("pull", "--plain-http", names[2])
    start_pod("large", names[1])
    start_pod("early", names[2])
    assert execute("large", "stat -c %s /large") == f"{100 * MEGABYTE + 5}\n"
    assert node.containerd.downloaded(large) == [] and node.copies("large") == node.copies("early") == 1
    export = node.containerd.command("images", "export", node.scratch / "tar", names[1], namespace="k8s.io")
    assert b"not found" in subprocess.run(export, capture_output=True).stderr

    # Only kubelet has the login, so containerd downloads this one.
    start_pod("private", private.name)
    assert execute("private", "cat /confidential") == "confidential"
    assert node.containerd.downloaded(private.image) == [2]
    assert (private.image.chain_id in node.store.names("--all")) == (major == 2)
    stop_pod("private")
    stop_pod("large")
    stop_pod("early")

    # Under disk pressure kubelet removes the unused images, and that ends the pressure.
    with open("/var/lib/ballast", "wb") as ballast:
        os.posix_fallocate(ballast.fileno(), 0, node.free_bytes() - 350 * MEGABYTE)
    wait_until(lambda: node.free_bytes() > 440 * MEGABYTE, "kubelet to collect images")
    wait_until(lambda: node.copies("large") == 0, "the layer to go")
    assert execute("stays", "cat /note") == "written\n"

    # What laminactl pulled is for Lamina's own eviction.
    assert images.tags_of(node.store) == [names[2]]
    node.store.run("config", "--min-free-bytes", "500M", "--pull-grace", "0s")
    wait_until(lambda: node.copies("early") == 0, "the eviction")

    stop_pod("stays")
    assert os.path.samefile(Images(CONTAINERD).filesystem(), node.store.root)
    node.store.run("check", "--deep")
