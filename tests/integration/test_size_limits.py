# SPDX-License-Identifier: Apache-2.0
"""Writable layers with a filesystem image of their own."""
import errno
import fcntl
import os
import subprocess
from pathlib import Path

import pytest

from support import EMULATED, SANITIZED, needs_crash_points, tars
from support.store import Store
from support.system import DEADLINE, mount_points, mounted, wait_until

MIB = 1 << 20

pytestmark = pytest.mark.skipif(not os.path.exists("/dev/loop-control"), reason="needs loop devices")


def import_base(store):
    entries = [tars.directory(".", mode=0o750, uid=70000, gid=8), tars.file("kept", "1"), tars.file("gone")]
    store.import_tar(tars.make_tar(*entries), "--tag", "base")


@pytest.fixture
def base(store):
    import_base(store)


def image_of(store, name):
    number = f"{int(store.inspect(name)['id']):x}"
    return next(
        path for prefix in ("", "v") if (path := store.root / f"layers/{prefix}{number}/volume").exists()
    )


def loop_devices(store):
    """The volumes below the store's scratch directory that are attached, once for each device."""
    found = []
    for path in Path("/sys/block").glob("loop*/loop/backing_file"):
        try:
            found.append(path.read_text())
        except OSError:
            continue
    ours = f"/{store.root.parent.name}/store/layers/"
    return [name for name in found if ours in name and "/volume" in name]


def await_no_loop_device(store):
    wait_until(lambda: not loop_devices(store), "the loop devices to go")


def fill(path):
    """Returns how many bytes fitted."""
    with open(path, "wb", buffering=0) as file, pytest.raises(OSError) as full:
        for _ in range(10000):
            file.write(bytes(16384))
    assert full.value.errno == errno.ENOSPC
    return path.stat().st_size


@pytest.mark.parametrize("options", [(), ("--volatile",)], ids=str)
def test_only_the_full_layer_is_full(store, base, mount_api, options):
    for name in ("full", "neighbour"):
        store.run("create", *options, "--size", "8M", name, "base")
    store.run("create", "plain", "base")

    tree = store.mount("full")
    assert (tree.stat().st_uid, tree.stat().st_gid, tree.stat().st_mode & 0o777) == (70000, 8, 0o750)
    assert 7.8 * MIB < fill(tree / "big") <= 8 * MIB
    (store.mount("neighbour") / "big").write_bytes(bytes(4 * MIB))
    (store.mount("plain") / "big").write_bytes(bytes(16 * MIB))

    # It must come back, for its user to make room.
    store.run("umount", "full")
    (store.mount("full") / "big").unlink()
    (tree / "small").write_bytes(bytes(MIB))

    store.run("rm", "--force", "full", "neighbour", "plain")
    assert mount_points(store.root) == []
    await_no_loop_device(store)


def test_on_each_host_filesystem(filesystem):
    store = Store(filesystem / "store")
    store.run("create", "--size", "1M", "box")
    assert 0.9 * MIB < fill(store.mount("box") / "big") <= MIB
    store.run("rm", "--force", "box")


@pytest.mark.parametrize("size", ["1M", "1500001", "128M", "129M", "100G"])
@pytest.mark.parametrize("options", [(), ("--volatile",)], ids=str)
def test_images_are_sound_and_sparse(store, size, options):
    store.run("create", *options, "--size", size, "box")
    image, limit = image_of(store, "box"), store.inspect("box")["size_limit"]
    subprocess.run(["e2fsck", "-fn", image], check=True, capture_output=True)
    assert image.stat().st_blocks * 512 < MIB

    room = os.statvfs(store.mount("box"))
    assert 0.9 * limit < room.f_bavail * room.f_frsize <= limit
    store.run("rm", "--force", "box")


@pytest.mark.parametrize("unmount", [False, True], ids=["mounted", "unmounted"])
def test_changes_equal_those_of_a_plain_layer(store, base, unmount):
    results = []
    for name, options in (("limited", ("--size", "8M")), ("plain", ())):
        store.run("create", *options, name, "base")
        assert store.run("diff", name) == ""
        tree = store.mount(name)
        (tree / "new").write_bytes(b"x" * MIB)
        (tree / "gone").unlink()
        if unmount:
            store.run("umount", name)

        fixed = {"env": {"SOURCE_DATE_EPOCH": "1000"}}
        results.append(
            [
                store.run("diff", name),
                store.output("export", name, **fixed),
                store.run("commit", name, **fixed),
            ]
        )
        assert MIB <= store.json("inspect", "--size", name)["size"] < 1.1 * MIB

    assert results[0][0] == "D /gone\nA /new"
    assert results[0] == results[1]
    assert len(loop_devices(store)) == (0 if unmount else 1)


def test_a_hundred_creators_at_once(store, base):
    script = 'cd "$LAMINA_ROOTFS"; echo "$LAMINA_LAYER" >name; read -r name <name; echo "$name"; read -r _'
    rest = ["--size", "2M", "base", "sh", "-c", script]
    count = 20 if EMULATED else 100
    jobs = [store.start("exec", f"--name=job-{n}", *rest, stdin=subprocess.PIPE) for n in range(count)]

    assert [job.stdout.readline().decode() for job in jobs] == [f"job-{n}\n" for n in range(count)]
    assert len(set(loop_devices(store))) == len(loop_devices(store)) == count

    for job in jobs:
        job.stdin.write(b"\n")
        job.stdin.flush()
    for job in jobs:
        job.communicate(timeout=DEADLINE)
        assert job.returncode == 0
    await_no_loop_device(store)


def test_other_namespaces_share_the_device_and_get_no_second_overlay(store, base, mount_api):
    store.run("create", "--size", "8M", "box", "base")
    script = 'touch "$(laminactl mount box)/unflushed"; echo ready; read -r _'
    with store.start("unshare", "sh", "-c", script, stdin=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"ready\n"
        readers = [store.start("diff", "box") for _ in range(8)]
        assert [reader.communicate(timeout=DEADLINE)[0] for reader in readers] == [b"A /unflushed\n"] * 8
        store.fails("mount", "box", cause="in another mount namespace")
        assert len(loop_devices(store)) == 1

    assert (store.mount("box") / "unflushed").exists()


def test_readers_race_for_the_device(store, base):
    store.run("create", "--size", "8M", "box", "base")
    (store.mount("box") / "new").touch()
    store.run("umount", "box")

    readers = [store.start("diff", "box") for _ in range(30)]
    assert [reader.communicate(timeout=DEADLINE) for reader in readers] == [(b"A /new\n", b"")] * 30
    await_no_loop_device(store)
    subprocess.run(["e2fsck", "-fn", image_of(store, "box")], check=True, capture_output=True)


def test_an_image_that_another_is_attaching_gets_no_second_device(store):
    store.run("create", "--size", "1M", "box")
    with open(image_of(store, "box"), "r+b") as image:
        fcntl.lockf(image, fcntl.LOCK_EX, 1)
        store.fails("--timeout", "0.1", "mount", "box", cause="timed out waiting for another process")
        assert loop_devices(store) == []


@needs_crash_points
@pytest.mark.parametrize("point", ["volume-formatted", "loop-attached", "volume-mounted", "overlay-created"])
def test_a_kill_leaks_no_loop_device(store, base, point):
    killed = {"env": {"LAMINA_CRASH_AT": point}}
    if store.attempt("create", "--size", "2M", "box", "base", **killed).returncode == -9:
        assert "box" not in store.names() and not list(store.root.glob("layers/*/volume"))
        store.run("create", "--size", "2M", "box", "base")
    else:
        assert store.attempt("mount", "box", **killed).returncode == -9

    await_no_loop_device(store)
    assert (store.mount("box") / "kept").read_text() == "1"


def test_a_killed_job_leaks_no_loop_device(store, base):
    with store.start(
        "exec", "--size", "2M", "base", "sh", "-c", "echo ready; read -r _", stdin=subprocess.PIPE
    ) as job:
        assert job.stdout.readline() == b"ready\n"
        assert len(loop_devices(store)) == 1
        job.kill()
        await_no_loop_device(store)
        wait_until(lambda: not list(store.root.glob("layers/*/volume")), "the layer to go")
        wait_until(lambda: store.json("status")["pending"] == 0, "the deletion to end")


@pytest.mark.skipif(SANITIZED, reason="LeakSanitizer does not work under strace")
def test_a_volatile_image_is_neither_flushed_nor_open_to_other_programs(store, scratch):
    store.run("status")
    trace = ["strace", "-f", "-o", scratch / "calls", "-e", "trace=openat,fsync,fdatasync"]
    store.run("create", "--volatile", "--size", "8M", "box", prefix=trace)
    calls = (scratch / "calls").read_text().splitlines()
    assert any('"volume"' in call for call in calls)
    assert [call for call in calls if "sync(" in call or "O_RDWR" in call and "O_CLOEXEC" not in call] == []


def test_refusals(store, base):
    before = store.contents()
    store.fails("create", "--size", "1000", "box", cause="from 1 MiB to 8 TiB, not 1000 bytes")
    store.fails("create", "--size", "9T", "box", cause="from 1 MiB to 8 TiB")
    store.fails("create", "--size", "2M", "--view", "box", "base", cause="a view is read-only")

    hide_devices = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs tmpfs /dev && exec "$@"', "sh"]
    store.fails(
        "create",
        "--size",
        "2M",
        "box",
        prefix=hide_devices,
        cause="cannot be enforced here: cannot get a loop device from /dev/loop-control",
    )
    assert store.contents() == before


def test_a_full_disk_leaves_no_layer(scratch):
    with mounted(scratch / "small", "-t", "tmpfs", "-o", "size=4m", "tmpfs") as small:
        store = Store(small / "store")
        store.run("create", "first")
        fill(small / "filler")
        store.fails("create", "--size", "2M", "box", cause="No space left")
        assert store.names() == ["first"] and not list(store.root.glob("layers/*/volume"))


@pytest.mark.parametrize("options", [(), ("--volatile",)], ids=str)
def test_the_room_of_deleted_files_comes_back(store, options):
    store.run("create", *options, "--size", "1T", "box")
    image, tree = image_of(store, "box"), store.mount("box")
    for name in ("kept", "deleted"):
        (tree / name).mkdir()
        with open(tree / name / "file", "wb") as file:
            file.write(name[0].encode() * 8 * MIB)
            file.flush()
            os.fsync(file.fileno())
    store.run("umount", "box")
    await_no_loop_device(store)
    before = image.stat().st_blocks

    (store.mount("box") / "deleted/file").unlink()
    store.run("umount", "box")
    assert (before - image.stat().st_blocks) * 512 > 7.5 * MIB
    assert (store.mount("box") / "kept/file").read_bytes() == b"k" * 8 * MIB


def zero_directory(image, path):
    block = int(subprocess.check_output(["debugfs", "-R", f"blocks {path}", image]))
    with open(image, "r+b") as file:
        os.pwrite(file.fileno(), bytes(4096), block * 4096)


@pytest.mark.parametrize("options", [(), ("--volatile",)], ids=str)
def test_check_finds_and_mends_a_damaged_filesystem(store, options):
    store.run("create", *options, "--size", "8M", "box")
    (store.mount("box") / "kept").write_text("1")
    store.run("check", "--deep")
    store.run("umount", "box")
    store.run("check", "--deep")
    await_no_loop_device(store)

    zero_directory(image_of(store, "box"), "work/work")
    store.fails("mount", "box", cause="`laminactl check --deep --repair`")
    for _ in range(2):
        found = store.attempt("check", "--deep")
        assert found.returncode == 1 and b'damaged: e2fsck says "Directory inode' in found.stdout

    store.run("check", "--deep", "--repair")
    store.run("check", "--deep")
    assert (store.mount("box") / "kept").read_text() == "1"


@pytest.mark.parametrize(
    "harm, cause",
    [(os.unlink, b"volume is missing"), (lambda image: os.truncate(image, 0), b"cannot be checked")],
    ids=["missing", "empty"],
)
def test_check_reports_an_image_that_is_beyond_repair(store, harm, cause):
    store.run("create", "--size", "8M", "box")
    harm(image_of(store, "box"))
    found = store.attempt("check", "--deep", "--repair")
    assert found.returncode == 1 and cause in found.stdout
    store.run("rm", "box")
