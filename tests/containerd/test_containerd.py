# SPDX-License-Identifier: Apache-2.0
"""A private containerd, set up as docs/containerd.md says, with runc and a registry."""
import os
import subprocess

import pytest

from engine import Images, archive, assert_empty_and_sound, box, documented, output
from engine import private_containerd, publish
from support import images
from support.registries import real_registry
from support.system import DEADLINE, wait_until

IMAGE = "127.0.0.1:5000/box:latest"  # in the sandbox's own network namespace


@pytest.fixture
def containerd(service, scratch):
    with private_containerd(scratch, service) as running:
        yield running


@pytest.fixture
def image(scratch):
    """Is in a registry, as IMAGE."""
    made = box()
    with real_registry(scratch / "registry", port=5000):
        publish(made, IMAGE)
        yield made


def test_import_run_and_remove(containerd, store):
    containerd.ctr("images", "import", "--snapshotter", "lamina", "-", input=archive(box(), IMAGE))
    assert [layer["kind"] for layer in store.json("ls", "--all")] == ["committed"] * 2

    script = "cat /etc/greeting; test ! -e /bin/vi && echo written >/note"
    assert output(containerd.run(IMAGE, "box", "sh", "-c", script)) == "hello\n"
    assert [note.read_text() for note in store.files_named("note")] == ["written\n"]

    containerd.ctr("containers", "delete", "box")
    containerd.ctr("images", "delete", "--sync", IMAGE)
    assert_empty_and_sound(store)


def test_containers_outlive_the_service(containerd, service, store):
    containerd.ctr("images", "import", "--snapshotter", "lamina", "-", input=archive(box(), IMAGE))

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
def test_cri_pull_shares_imported_layers(containerd, image, store, n_imported):
    imported = []
    for layer in image.layers[:n_imported]:
        imported.append(store.import_tar(layer, *(["--parent", imported[-1]] if imported else [])))

    cri = Images(containerd.socket)
    cri.pull(IMAGE)
    assert containerd.downloaded(image) == [0, 1][n_imported:]
    run = containerd.run(
        "--rm", IMAGE, "box", "sh", "-c", "test ! -e /bin/vi && cat /etc/greeting", namespace="k8s.io"
    )
    assert output(run) == "hello\n"
    assert len(store.files_named("busybox")) == len(store.files_named("greeting")) == 1

    # containerd's garbage collector takes its snapshots, and nothing else.
    cri.remove(IMAGE)
    containerd.collect_garbage()
    assert store.names("--all") == sorted(imported)
    for chain_id in reversed(imported):
        store.run("rm", chain_id)
    assert_empty_and_sound(store)


def test_kubelet_finds_the_store(containerd, store, scratch):
    path = Images(containerd.socket).filesystem()
    assert not os.path.exists(path)

    commands = documented("Kubernetes", "sh").replace("/var/lib/lamina", str(store.root))
    output(["sh", "-ec", commands.replace("/var/lib/containerd", str(scratch / "containerd"))])
    assert os.path.samefile(path, store.root)


def test_eviction_follows_kubelet(containerd, image, store):
    store.run("pull", "--plain-http", IMAGE)
    cri = Images(containerd.socket)
    cri.pull(IMAGE)

    # More than the disk has, so that the image goes as soon as it may.
    store.run("config", "--min-free-bytes", "39G", "--pull-grace", "0s")
    run = containerd.run("--rm", IMAGE, "box", "cat", "/etc/greeting", namespace="k8s.io")
    assert output(run) == "hello\n" and images.tags_of(store) == [IMAGE]

    cri.remove(IMAGE)
    containerd.collect_garbage()
    wait_until(lambda: store.json("status")["layers"] == 0, "the eviction")
    assert_empty_and_sound(store)
