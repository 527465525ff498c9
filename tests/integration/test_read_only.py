# SPDX-License-Identifier: Apache-2.0
"""Rescuing data from a filesystem that has gone read-only."""
import errno
import os
import subprocess
from pathlib import Path

import pytest

from support import tars
from support.forms import own_files
from support.images import tool
from support.store import Store
from support.system import mounted
from support.trees import members

UNFLUSHED = tars.make_tar(tars.directory(".", mode=0o750), tars.file("unflushed", "text"))


def remount(disk, image):
    tool("mount", "-o", "remount,ro", disk)


def mount_anew(disk, image):
    tool("umount", disk)
    tool("mount", "-o", "loop,ro", image, disk)


def meet_an_error(disk, image):
    device = Path(tool("findmnt", "--noheadings", "--output", "SOURCE", disk).decode().strip())
    assert Path("/sys/block", device.name, "loop/backing_file").read_text().strip() == str(image)
    (disk / "witness").touch()
    tool("sync", "--file-system", disk)
    Path("/sys/fs/ext4", device.name, "trigger_fs_error").write_text("a test")
    try:
        (disk / "witness").read_bytes()
    except OSError as error:
        assert error.errno == errno.EIO
        pytest.skip("after an error, this kernel's ext4 opens no file until it is mounted anew")


@pytest.fixture
def disk(scratch):
    with open(scratch / "image", "wb") as image:
        image.truncate(64 << 20)
    tool("mkfs.ext4", "-q", scratch / "image")
    with mounted(scratch / "disk", "-o", "loop,errors=remount-ro", scratch / "image") as path:
        yield path


@pytest.fixture
def store(disk, busybox_tar):
    made = Store(disk / "store")
    made.run("import", "--tag", "busybox", busybox_tar)
    for name, options in ("web", ["--label", "note=" + "large" * 200]), ("limited", ["--size", "4M"]):
        made.run("create", *options, name, "busybox")
        (made.mount(name) / "data").write_text("precious")
        made.run("umount", name)
    made.run("create", "--volatile", "job", "busybox")
    made.run("create", "--volatile", "unused", made.import_tar(UNFLUSHED, "--no-sync", "--tag", "unflushed"))
    made.run("create", "fresh", made.import_tar(tars.make_tar(tars.directory(".", mode=0o700))))
    return made


@pytest.mark.parametrize("go_read_only", [remount, mount_anew, meet_an_error])
def test_all_can_be_read(store, disk, scratch, go_read_only):
    exports = {ref: store.output("export", ref) for ref in ("busybox", "web", "limited", "unflushed")}
    archive = store.output("export", "--format", "oci", "busybox")
    names = set(store.names()) - ({"job", "unused"} if go_read_only is mount_anew else set())
    go_read_only(disk, scratch / "image")
    assert subprocess.run(["touch", disk / "file"], capture_output=True).returncode != 0

    assert set(store.names()) == names
    assert store.inspect("web")["labels"] == {"note": "large" * 200}
    assert {ref: store.output("export", ref) for ref in exports} == exports
    assert store.output("export", "--format", "oci", "busybox", env={"TMPDIR": str(scratch)}) == archive
    assert [store.run("diff", name) for name in ("web", "limited", "fresh")] == ["A /data", "A /data", ""]
    assert "sound" in store.run("check", "--deep")
    for command in "images", "du --writable", "tree", "status", "config", "label web", "prune --dry-run":
        assert store.attempt(*command.split()).stderr.count(b"warning") == 0
        store.run(*command.split())


def test_all_can_be_read_while_the_service_runs(store, disk, scratch, bus, service):
    """Its open files keep the filesystem from being remounted, so only an error makes that read-only."""
    options = {"env": {"LAMINA_BUS": bus.address}}
    exports = {ref: store.output("export", ref) for ref in ("busybox", "web", "limited", "unflushed")}
    archive = store.output("export", "--format", "oci", "busybox")
    meet_an_error(disk, scratch / "image")

    assert {ref: store.output("export", ref, **options) for ref in exports} == exports
    assert store.output("export", "--format", "oci", "busybox", **options) == archive
    assert [store.run("diff", name, **options) for name in ("web", "limited")] == ["A /data", "A /data"]
    assert store.run("diff", "fresh", **options) == ""
    assert "sound" in store.run("check", "--deep", **options)


def test_changes_are_refused_until_it_is_writable_again(store, disk):
    before = store.contents()
    remount(disk, None)
    for command in "create new", "rm web", "label web a=1", "mount web", "prune", "check --repair":
        store.fails(*command.split(), cause="(?i)read-only")
    tool("mount", "-o", "remount,rw", disk)
    assert store.contents() == before


def test_a_check_finds_damage(store, disk):
    layer = store.inspect("busybox")
    tree, _ = own_files(store, "busybox")
    max(tree.rglob("*"), key=lambda path: path.lstat().st_size).write_text("altered")
    with open(store.root / "records", "r+b") as table:
        index = int(layer["id"]) & 0xFFFFFF
        os.pwrite(table.fileno(), b"garbage", index // 8 * 8192 + index % 8 * 512)
    remount(disk, None)

    result = store.attempt("check", "--deep")
    assert result.returncode == 1
    assert [line.split(":")[0] for line in result.stdout.decode().splitlines()] == ["record", "content"]


def test_a_running_jobs_work_can_be_rescued(store, disk, scratch):
    """Looking must not take the job, of which the disk knows no holder, for a dead one."""
    script = 'echo work >"$LAMINA_ROOTFS/result"; echo started; read line; cat "$LAMINA_ROOTFS/result"'
    with store.start("exec", "--name", "live", "busybox", "sh", "-c", script, stdin=subprocess.PIPE) as job:
        assert job.stdout.readline() == b"started\n"
        with mounted(scratch / "view", "--bind", "-o", "ro", disk) as view:
            assert "result" in members(Store(view / "store").output("export", "live"))
        assert job.communicate(b"\n")[0] == b"work\n"
