# SPDX-License-Identifier: Apache-2.0
"""A layer with a size limit takes writes that a full disk under it then drops. Nothing may hide that."""
import os

import pytest

from support.store import Store
from support.system import loop_filesystem

MIB = 1 << 20
WRITE = "head -c 8000000 /dev/urandom >{}/big; true"
LOST = "has lost writes, because the store's disk was full"

pytestmark = pytest.mark.skipif(not os.path.exists("/dev/loop-control"), reason="needs loop devices")
each_kind = pytest.mark.parametrize("kind", [(), ("--volatile",)], ids=["durable", "volatile"])


@pytest.fixture
def store(scratch, busybox_tar):
    with loop_filesystem(scratch / "small", megabytes=48) as small:
        store = Store(small / "store")
        store.run("import", "--tag", "base", busybox_tar)
        yield store
        store.run("rm", "--force", "base", *(layer["name"] for layer in store.json("ls")
                                             if layer["kind"] == "active"))


def fill(store):
    """Leaves 3 MiB, and returns the file that takes the rest."""
    filler, room = store.root.parent / "filler", os.statvfs(store.root)
    with open(filler, "wb") as file:
        os.posix_fallocate(file.fileno(), 0, room.f_bfree * room.f_frsize - 3 * MIB)
    return filler


def test_a_job_commits_nothing_though_there_is_room_again(store):
    script = f"{WRITE.format('$LAMINA_ROOTFS')}; sync -f $LAMINA_ROOTFS; sync; rm {fill(store)}"
    result = store.attempt("exec", "--size", "100M", "--commit", "app", "base", "--", "sh", "-c", script)
    assert result.returncode == 125 and LOST in result.stderr.decode()
    store.fails("inspect", "app", cause="app")


@each_kind
@pytest.mark.parametrize("way", ["cp", "in-place", "mount"])
def test_the_writer_fails(store, scratch, kind, way):
    store.run("create", "--size", "100M", *kind, "box", "base")
    (scratch / "big").write_bytes(os.urandom(8 * MIB))
    command = {"cp": ["cp", scratch / "big", "box:/"],
               "in-place": ["run", "--in-place", "box", "--", "sh", "-c", WRITE.format("")],
               "mount": ["run", "--mount", "box:/box", "base", "--", "sh", "-c", WRITE.format("/box")]}[way]
    filler = fill(store)
    store.fails(*command, cause=f'"box" {LOST}', status=1 if way == "cp" else 125)

    filler.unlink()
    assert store.inspect("box")["lost_writes"]
    store.fails("commit", "box", cause=LOST)
    store.run("rollback", "box", "base")
    assert not store.inspect("box")["lost_writes"]
    store.run("checkpoint", "box")
    store.run(*command)


@each_kind
def test_a_mounted_layer_is_not_passed_on_until_it_is_mounted_anew(store, kind):
    store.run("create", "--size", "100M", *kind, "box", "base")
    tree, filler = store.mount("box"), fill(store)
    (tree / "big").write_bytes(os.urandom(8 * MIB))
    os.sync()
    filler.unlink()

    for command in (["commit", "box"], ["checkpoint", "box"], ["export", "box"], ["fork", "box", "other"]):
        store.fails(*command, cause=LOST)
    result = store.attempt("umount", "box")
    assert result.returncode == 0 and LOST in result.stderr.decode()

    (store.mount("box") / "big").unlink(missing_ok=True)
    store.run("commit", "box")


def test_a_mount_names_the_full_disk(store):
    store.run("create", "--size", "100M", "box", "base")
    tree, filler = store.mount("box"), fill(store)
    (tree / "new").mkdir()
    os.sync()
    (tree / "big").write_bytes(os.urandom(8 * MIB))
    for n in range(200):
        (tree / "new" / str(n)).mkdir()
    store.run("umount", "box")

    # Whether the journal has anything to replay into a hole is up to the kernel.
    result = store.attempt("mount", "box")
    assert result.returncode == 0 or b"the store's disk is full" in result.stderr
    filler.unlink()
    store.run("mount", "box")


def test_a_client_of_the_service_fails_too(store, remote):
    remote.run("create", "--size", "100M", "box", "base")
    fill(store)
    remote.fails("run", "--in-place", "box", "--", "sh", "-c", WRITE.format(""), cause=LOST, status=125)
