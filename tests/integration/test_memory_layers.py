# SPDX-License-Identifier: Apache-2.0
"""Layers whose changes live in a tmpfs."""
import errno
import os
import signal
from pathlib import Path

import pytest

from support.jobs import running
from support.system import mount_points, wait_until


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
    note, = store.root.glob("layers/v*/*/fs/note")
    assert note.stat().st_dev != store.root.stat().st_dev
    store.run("check", "--deep")

    client.run("rm", "work")
    assert mount_points(store.root) == [] and not list(store.root.glob("layers/v*"))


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
        assert any(point.name == "mnt-memory" for point in mount_points(store.root, keeper))
        os.kill(keeper if victim == "keeper" else ask.job.pid, signal.SIGKILL)
    wait_until(lambda: "job" not in store.names())
    assert not list(store.root.glob("layers/v*"))


def test_it_survives_a_rebuilt_segment(store):
    store.run("create", "--memory", "work")
    (store.mount("work") / "note").touch()
    Path(store.json("status")["segment"]).unlink()
    assert store.run("diff", "work") == "A /note"
    store.run("rm", "--force", "work")
    assert mount_points(store.root) == []


def test_a_layer_whose_namespace_has_ended_says_so(store):
    store.run("status")
    store.run("create", "--memory", "work", prefix=["unshare", "--mount"])
    for command in ("mount", "diff", "checkpoint"):
        store.fails(command, "work", cause="its memory is not mounted here")
    store.run("rm", "work")


def test_with_an_id_map(store, busybox):
    script = 'touch "$LAMINA_ROOTFS/new"; chown 100007 "$LAMINA_ROOTFS/new"'
    store.run("exec", "--memory", "--idmap", "0:100000:65536", "--commit", "made", "busybox", "sh", "-ec",
              script)
    assert store.run("run", "made", "stat", "-c", "%u", "/new") == "7"


def test_refusals(store, busybox):
    store.fails("create", "--memory", "--view", "view", "busybox", cause="a view is read-only")
    store.fails("create", "--memory", "--size", "4K", "work", cause="from 1 MiB")
    store.fails("run", "--memory", "--keep-on-failure", "busybox", "true", cause="--in-place", status=2)
