# SPDX-License-Identifier: Apache-2.0
"""Layers whose changes live in a tmpfs."""
import contextlib
import errno
import os
import signal
import subprocess
from pathlib import Path

import pytest

from support import KERNEL
from support.forms import store_of_form
from support.full_disk import use_up_inodes
from support.jobs import running
from support.store import Store
from support.system import mount_points, wait_until


@pytest.fixture(autouse=True, params=["default", "directory"])
def form(request, monkeypatch):
    """The tmpfs has another place in a store that the first release can open."""
    if request.param == "directory":
        monkeypatch.setenv("LAMINA_LAYER_FORM", "directory")


def left_of_layers(store):
    return [*mount_points(store.root), *store.root.glob("layers/[mv]*")]


def test_changes_outlast_a_mount_and_reach_no_disk(store, client, busybox, mount_api):
    client.run("create", "--memory", "work", "busybox")
    (store.mount("work") / "note").write_text("kept")
    store.run("umount", "work")
    assert store.run("run", "--in-place", "work", "cat", "/note") == "kept"
    assert client.run("diff", "work") == "A /note"
    assert store.run("run", client.run("commit", "work"), "cat", "/note") == "kept"

    layer = store.json("inspect", "--size", "work")
    assert (layer["memory"], layer["volatile"], layer["size_limit"], layer["size"]) == (
        True, True, 1 << 30, 4096)
    note, = store.root.glob("layers/[mv]*/**/fs/note")
    assert note.stat().st_dev != store.root.stat().st_dev
    store.run("check", "--deep")

    client.run("rm", "work")
    assert left_of_layers(store) == []


def test_the_size_is_a_hard_limit_on_bytes_and_files(store):
    store.run("create", "--memory", "--size", "2M", "work")
    work = store.mount("work")
    for fill in (lambda: (work / "large").write_bytes(bytes(3 << 20)),
                 lambda: [(work / str(number)).touch() for number in range(600)]):
        with pytest.raises(OSError) as failure:
            fill()
        assert failure.value.errno == errno.ENOSPC
    store.run("umount", "work")
    assert (store.mount("work") / "large").stat().st_size <= 2 << 20


def test_a_job_in_memory_can_be_read_from_outside(store, busybox, scratch):
    with running(store, "--memory", "--name", "job", "busybox") as ask:
        ask("echo state >/note")
        assert mount_points(store.root) == []
        assert store.run("diff", "job") == "A /note"
        store.run("cp", "job:/note", scratch)
        store.run("fork", "job", "copy")
    assert (scratch / "note").read_text() == "state\n"
    assert store.inspect("copy")["memory"]
    assert store.run("run", "--in-place", "copy", "cat", "/note") == "state"


@pytest.mark.parametrize("victim", ["front", "keeper"])
def test_its_memory_goes_after_a_kill(store, busybox, victim):
    with running(store, "--memory", "--name", "job", "busybox") as ask:
        keeper = store.inspect("job")["mounts"][0]["pid"]
        assert any(point.name == "mnt" and point.parent in mount_points(store.root, keeper)
                   for point in mount_points(store.root, keeper))
        os.kill(keeper if victim == "keeper" else ask.job.pid, signal.SIGKILL)
    wait_until(lambda: "job" not in store.names())
    wait_until(lambda: left_of_layers(store) == [], "the layer's directory to go")


def test_it_survives_a_rebuilt_segment(store):
    store.run("create", "--memory", "work")
    (store.mount("work") / "note").touch()
    Path(store.json("status")["segment"]).unlink()
    assert store.run("diff", "work") == "A /note"
    store.run("rm", "--force", "work")
    assert left_of_layers(store) == []


def assert_memory_is_lost(store):
    found = store.attempt("check")
    assert found.returncode == 1 and b"no process has its memory mounted" in found.stdout
    store.run("rm", "work")
    store.run("check")
    assert left_of_layers(store) == []


@contextlib.contextmanager
def another_namespace():
    """Gives a prefix for commands."""
    with subprocess.Popen(["unshare", "--mount", "sh", "-c", "echo; cat"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        yield ["nsenter", "--mount", "--target", str(holder.pid)]


def test_a_layer_whose_namespace_has_ended_says_so(store):
    store.run("status")
    store.run("create", "--memory", "work", prefix=["unshare", "--mount"])
    for command in ("mount", "diff", "checkpoint"):
        store.fails(command, "work", cause="its memory is not mounted here")
    assert_memory_is_lost(store)


def test_a_layer_of_another_namespace_is_sound_and_is_unmounted_only_there(store):
    store.run("status")
    with another_namespace() as there:
        store.run("create", "--memory", "work", prefix=there)
        store.mount("work", prefix=there)
        store.run("check")
        store.fails("umount", "work", cause="its memory is not mounted here")
        store.run("umount", "work", prefix=there)
        store.mount("work", prefix=there)
        store.run("rm", "--force", "work")
        assert str(store.root) not in subprocess.check_output([*there, "cat", "/proc/self/mounts"], text=True)


def test_a_copy_of_the_store_does_not_take_plain_files_for_its_memory(store, scratch):
    store.run("create", "--memory", "work")
    (store.mount("work") / "note").touch()
    subprocess.run(["cp", "-a", store.root, scratch / "copy"], check=True)

    copy = Store(scratch / "copy")
    for command in ("mount", "diff", "checkpoint"):
        copy.fails(command, "work", cause="the store that this one is a copy of")
    assert_memory_is_lost(copy)
    assert store.run("diff", "work") == "A /note"


def test_a_rollback_outlasts_the_namespace_that_it_was_made_in(store, busybox):
    store.run("create", "--memory", "--size", "2M", "--init-file", "/etc/given", "work", "busybox")
    store.run("run", "--in-place", "work", "sh", "-c", "echo first >/note")
    store.run("checkpoint", "--tag", "first", "work")
    store.attempt("run", "--in-place", "work", "sh", "-c",
                  "echo x >/note; rm /etc/given; cat /dev/zero >/large")

    store.run("rollback", "--wait", "work", "first", prefix=["unshare", "--mount"])
    assert store.run("diff", "work") == ""
    assert store.run("run", "--in-place", "work", "sh", "-ec", "cat /etc/given /note; touch /new") == "first"
    store.run("check", "--deep")
    store.run("rm", "work")
    assert left_of_layers(store) == []


def test_a_layer_that_has_no_inode_left_can_be_mounted(store, scratch):
    store.run("create", "--memory", "--size", "1M", "work")
    (scratch / "target").mkdir()
    use_up_inodes(store.mount("work", scratch / "target"))
    store.run("umount", "work")
    assert (store.mount("work") / "0").exists()


def test_a_layer_in_a_shared_store_takes_one_directory_of_the_disk(store):
    if store.json("status")["layer_form"] != "shared":
        pytest.skip("the first release may have to delete it")
    store.run("create", "--memory", "work")
    work = store.mount("work")
    assert list(store.root.glob("layers/*")) == [work.parent] and work.parent.is_mount()


def test_it_outlasts_a_change_of_the_stores_form(store, scratch):
    store_of_form(scratch / "probe", "shared")
    store.run("create", "--memory", "work")
    (store.mount("work") / "note").touch()
    store.run("config", "--layer-form", "shared")
    Path(store.json("status")["segment"]).unlink()

    assert store.run("diff", "work") == "A /note"
    store.run("rm", "--force", "work")
    assert left_of_layers(store) == []


@pytest.mark.skipif(KERNEL < (6, 3), reason="tmpfs takes an id map since Linux 6.3")
def test_with_an_id_map(store, busybox):
    script = 'touch "$LAMINA_ROOTFS/new"; chown 100007 "$LAMINA_ROOTFS/new"'
    store.run("exec", "--memory", "--idmap", "0:100000:65536", "--commit", "made", "busybox", "sh", "-ec",
              script)
    assert store.run("run", "made", "stat", "-c", "%u", "/new") == "7"


def test_refusals(store, busybox):
    store.fails("create", "--memory", "--view", "view", "busybox", cause="a view is read-only")
    store.fails("create", "--memory", "--size", "4K", "work", cause="from 1 MiB")
    store.fails("run", "--memory", "--keep-on-failure", "busybox", "true", cause="--in-place", status=2)
