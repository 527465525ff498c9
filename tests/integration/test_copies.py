# SPDX-License-Identifier: Apache-2.0
"""Copies and backups of a whole store."""
import os
import shutil
import signal
import subprocess

import pytest

from support import manual, needs_crash_points
from support.images import files_of, tool
from support.store import Store
from support.system import mount_points, mounted, wait_until


@pytest.fixture
def web(store, busybox):
    store.run("create", "--label", "note=" + "large" * 200, "web", "busybox")
    (store.mount("web") / "data").write_text("precious")
    store.run("umount", "web")
    return store


def copy_of(store, name="copy"):
    tool("cp", "-a", store.root, store.root.parent / name)
    return Store(store.root.parent / name)


def segment_of(store):
    return store.json("status")["segment"]


@pytest.mark.parametrize("with_segment", [True, False])
def test_a_copy_has_none_of_the_originals_mounts(web, scratch, with_segment):
    (target := scratch / "target").mkdir()
    web.run("create", "--volatile", "job", "busybox")
    web.mount("web", target)
    inside = web.mount("job")
    copy = copy_of(web)
    if not with_segment:
        os.unlink(segment_of(web))

    assert copy.json("status")["mounts"] == 0
    assert not (copy.root / inside.relative_to(web.root)).exists()
    for name, original in ("web", target), ("job", inside):
        (copy.mount(name) / "new").write_text("the copy's")
        assert not (original / "new").exists()
        copy.run("rm", "--force", name)

    assert mount_points(scratch) == [inside, target] and (target / "data").read_text() == "precious"
    assert web.json("status")["mounts"] == 2
    assert copy.json("status")["id"] != web.json("status")["id"]
    copy.run("check", "--deep")


@needs_crash_points
@pytest.mark.parametrize("point", ["superblock-written", "segment-file-created", "record-restoring"])
def test_a_copy_stays_one_if_its_first_client_is_killed(web, scratch, point):
    (target := scratch / "target").mkdir()
    web.mount("web", target)
    copy = copy_of(web)
    assert copy.attempt("ls", env={"LAMINA_CRASH_AT": point}).returncode == -signal.SIGKILL
    assert copy.json("status")["mounts"] == 0


def test_a_renamed_store_is_the_same_store(web, scratch):
    (target := scratch / "target").mkdir()
    web.mount("web", target)
    before = web.json("status")
    os.unlink(before["segment"])
    after = Store(web.root.rename(scratch / "renamed")).json("status")
    assert (after["id"], after["mounts"]) == (before["id"], 1)


def test_a_copy_of_hard_links_is_refused(web, scratch):
    before = web.contents()
    tool("cp", "-al", web.root, scratch / "linked")
    Store(scratch / "linked").fails("rm", "web", cause="hard link")
    assert web.contents() == before


def rsync(backup, root, *options):
    tool("rsync", "-aHAX", "--ignore-times", "--delete", *options, f"{backup}/", root)


def overwrite(backup, root):
    """Keeps the inode of each file that is there, and no times."""
    shutil.copytree(backup, root, symlinks=True, dirs_exist_ok=True, copy_function=shutil.copy)


def make_anew(backup, root):
    """The directory is likely to get its old inode number."""
    shutil.rmtree(root)
    tool("cp", "-a", backup, root)


RESTORERS = {
    "rsync": rsync,
    "rsync in place": lambda backup, root: rsync(backup, root, "--inplace"),
    "overwriting": overwrite,
    "anew": make_anew,
}


@pytest.mark.parametrize("restorer", RESTORERS)
def test_a_restored_store_shows_what_was_restored(web, restorer):
    before, backup = web.contents(), copy_of(web, "backup")
    web.run("rm", "web", "busybox")
    RESTORERS[restorer](backup.root, web.root)

    assert web.contents() == before
    assert "0 repaired" in web.run("check", "--deep", "--repair")
    assert (web.mount("web") / "data").read_text() == "precious"


def test_a_restore_takes_back_what_came_after_the_backup(web):
    web.run("create", "unused", "busybox")
    before, backup = web.contents(), copy_of(web, "backup")
    web.run("create", "later", "busybox")
    files_of(web, "unused")
    rsync(backup.root, web.root, "--inplace")
    assert web.contents() == before
    assert "bin" in files_of(web, "unused")


def test_a_filesystem_that_was_rolled_back_loses_what_came_later(scratch):
    """Without /sys/fs, ext4 tells as little of having been mounted anew as btrfs and ZFS do."""
    image, snapshot, store = scratch / "image", scratch / "snapshot", Store(scratch / "disk/store")
    tool("mkfs.ext4", "-q", image, "16M")
    device = tool("losetup", "--find", "--show", image).decode().strip()
    try:
        with mounted("/sys/fs", "-t", "tmpfs", "tmpfs"):
            with mounted(scratch / "disk", device):
                store.run("create", "before")
            tool("cp", device, snapshot)
            with mounted(scratch / "disk", device):
                store.run("create", "later")
            tool("dd", f"if={snapshot}", f"of={device}", "bs=1M", "conv=fsync")
            with mounted(scratch / "disk", device):
                assert store.names() == ["before"]
    finally:
        tool("losetup", "--detach", device)


def test_a_read_only_copy_has_no_mounts_either(web, scratch):
    (target := scratch / "target").mkdir()
    web.mount("web", target)
    with mounted(scratch / "view", "--bind", "-o", "ro", copy_of(web).root) as view:
        web.run("umount", "web")
        assert Store(view).json("status")["mounts"] == 0
        assert "sound" in Store(view).run("check", "--deep")


def test_an_unchanged_store_keeps_its_segment(web):
    segment = segment_of(web)
    copy_of(web, "backup")
    with web.start("exec", "busybox", "sh", "-c", "kill -KILL $PPID") as job:
        job.wait()
    with open(web.root / "records", "r+b") as table:
        table.write(b"LAMINA")  # as it was
    assert segment_of(web) == segment


@pytest.fixture
def watcher(web):
    """A client that stays attached."""
    with web.start("events") as process:
        wait_until(lambda: web.json("status")["clients"] > 1, "the watcher")
        yield process
        process.kill()


def test_files_replaced_under_a_client_keep_others_out(web, watcher):
    before, backup = web.contents(), copy_of(web, "backup")
    web.run("rm", "web", "busybox")
    rsync(backup.root, web.root, "--exclude=/lock")
    web.fails("create", "new", cause=f"replaced.*in use by pid {watcher.pid} ")
    watcher.kill()
    watcher.wait()
    assert web.contents() == before


@pytest.mark.parametrize("slots_reused", [False, True])
def test_a_repair_deletes_no_record_that_the_segment_lacks(web, watcher, slots_reused):
    before, backup = web.contents(), copy_of(web, "backup")
    web.run("rm", "web", "busybox")
    for n in range(8 * slots_reused):
        web.run("create", f"later-{n}")
    overwrite(backup.root, web.root)

    result = web.attempt("check", "--repair")
    assert result.returncode == 1 and b"a record that the segment lacks" in result.stdout
    watcher.terminate()
    watcher.wait()
    assert (web.mount("web") / "data").read_text() == "precious"
    assert set(web.names()) >= {name for _, name, *_ in before["list"]}
    web.run("check", "--deep")


def test_the_manuals_way(web, scratch):
    back_up, restore = (text.replace("/var/lib/lamina", str(web.root)).replace("/backup", f"{scratch}/backup")
                        for text in manual.listings("backup.md"))
    (scratch / "backup").mkdir()
    web.run("run", "--commit", "slim", "busybox", "sh", "-c", "rm /bin/vi; rm -r /etc; mkdir /etc")
    before, environment = web.contents(), {**os.environ, "LAMINA_ROOT": str(web.root)}

    subprocess.run(["sh", "-ec", back_up], check=True, env=environment)
    web.run("rm", "web", "slim", "busybox")
    subprocess.run(["sh", "-ec", restore], check=True, env=environment)
    assert web.contents() == before
    assert web.run("run", "slim", "sh", "-c", "ls /etc; test ! -e /bin/vi") == ""
