# SPDX-License-Identifier: Apache-2.0
"""Docker with its images in Lamina, set up as docs/containerd.md says."""
import io
import os
import subprocess
import tarfile

import pytest

from engine import box, documented, output, publish
from node import write
from support import images, tars
from support.system import wait_until

MEGABYTE = 1 << 20


def docker(*arguments, **options):
    return output(["docker", *arguments], **options)


def run(image, script, *options):
    return docker("run", "--network", "none", *(options or ["--rm"]), image, "sh", "-c", script)


def start_docker(node, name, differ=False):
    def answers():
        assert process.poll() is None, "dockerd has ended"
        return subprocess.run(["docker", "version"], capture_output=True).returncode == 0

    plugin = node.scratch / "config/cli-plugins/docker-buildx"
    plugin.parent.mkdir(parents=True)
    plugin.symlink_to(f"{os.environ['LAMINA_TEST_ENGINES']}/bin/docker-buildx")
    os.environ["DOCKER_CONFIG"] = str(node.scratch / "config")

    node.start_laminad()
    settings = documented("containerd 2").replace("amd64", images.HOST)
    settings = settings.replace(".lamina]", f".{name}]").replace('"lamina"', f'"{name}"')
    node.start_containerd(settings + documented("The differ") * differ)
    write("/etc/docker/daemon.json", documented("Docker", "json").replace('"lamina"', f'"{name}"'))
    switches = ["iptables", "ip6tables", "ip-forward", "ip-masq", "userland-proxy"]
    process = node.start("dockerd", "--bridge=none", *(f"--{switch}=false" for switch in switches))
    wait_until(answers, "dockerd")
    assert docker("info", "--format", "{{.Driver}}") == f"{name}\n"


def build(node, tag, *lines):
    write(node.scratch / "context/Dockerfile", "\n".join(lines))
    write(node.scratch / "context/byte", "x")
    docker("buildx", "build", "--quiet", "--network", "none", "--tag", tag, node.scratch / "context")


@pytest.mark.parametrize("snapshotter, differ", [("lamina", False), ("lamina", True), ("stargz", True)])
def test_images_and_containers(node, registry, snapshotter, differ):
    image = box()
    name = publish(image, f"{registry.host}/box:1")
    start_docker(node, snapshotter, differ)

    # Docker keeps its blobs, although the store has the layers.
    node.store.run("pull", "--plain-http", name)
    docker("pull", name)
    assert run(name, "test ! -e /bin/vi && cat /etc/greeting") == "hello\n"
    with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(["docker", "save", name]))) as saved:
        assert {images.blob_path(blob) for blob in image.packed} <= set(saved.getnames())
    assert sum("lamina.applied" in layer["labels"] for layer in node.store.json("ls", "--all")) == 2 * differ

    run(name, "echo committed >/note; rm /bin/wc", "--name", "first")
    assert {"A /note", "D /bin/wc"} <= set(docker("diff", "first").splitlines())
    docker("commit", "first", "committed")
    build(node, "built", f"FROM {name}", "RUN echo built >/note && rm /bin/wc", "COPY --link byte /byte")

    archive = subprocess.check_output(["docker", "save", "committed", "built"])
    node.service.kill()
    node.service.start()
    listing = node.containerd.command("snapshots", "--snapshotter", snapshotter, "usage", namespace="moby")
    wait_until(lambda: subprocess.run(listing, capture_output=True).returncode == 0, "a new connection")

    def remove_all():
        docker("system", "prune", "--all", "--force")
        node.containerd.collect_garbage()
        return not node.store.json("ls", "--all")[len(image.layers):]

    wait_until(remove_all, "Docker's snapshots to go")
    docker("load", input=archive)
    assert run("committed", "test ! -e /bin/wc && cat /note") == "committed\n"
    assert run("built", "test ! -e /bin/wc && cat /note /byte") == "built\nx"
    node.store.run("check", "--deep")


@pytest.mark.parametrize("snapshotter, copies", [("lamina", 2), ("stargz", 1)])
def test_copy_link_goes_by_the_snapshotters_name(node, registry, snapshotter, copies):
    name = publish(box(tars.make_tar(tars.file("in-the-base", "x"))), f"{registry.host}/box:1")
    start_docker(node, snapshotter, differ=True)
    build(node, "built", f"FROM {name}", "COPY --link byte /byte", "RUN cat /byte /in-the-base >/both")
    assert run("built", "cat /both") == "xx"

    docker("rmi", "built")
    node.containerd.collect_garbage()
    assert node.copies("in-the-base") == copies
