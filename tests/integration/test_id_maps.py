# SPDX-License-Identifier: Apache-2.0
"""Id-mapped mounts, and SELinux labels."""
import io
import os
import subprocess
import tarfile
from pathlib import Path

import pytest

from support import KERNEL, manual, needs_crash_points, tars
from support.store import Store
from support.system import mount_points

FIRST = "0:100000:65536"
SECOND = "0:200000:65536"
LABEL = "system_u:object_r:container_file_t:s0:c1,c2"

needs_id_maps = pytest.mark.skipif(KERNEL < (5, 19), reason="overlayfs takes id maps since Linux 5.19")
pytestmark = [needs_id_maps, pytest.mark.usefixtures("mount_api")]


def import_base(store):
    store.import_tar(
        tars.make_tar(
            tars.directory(".", mode=0o751, uid=1, gid=2),
            tars.directory("etc"),
            tars.file("etc/gone"),
            tars.file("etc/owned", "old", uid=7, gid=8),
            tars.directory("tmp", mode=0o1777),
        ),
        "--tag",
        "base",
    )


@pytest.fixture
def base(store):
    import_base(store)


def owner(path):
    status = path.lstat()
    return status.st_uid, status.st_gid


def shell_as(uid, tree, script):
    """Starts in the tree, as a container does: the store's own directory is closed to other users."""
    subprocess.run(
        ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups", "sh", "-ec", script],
        cwd=tree,
        check=True,
    )


def exported_owners(store, ref):
    with tarfile.open(fileobj=io.BytesIO(store.output("export", ref))) as archive:
        return {os.path.normpath(member.name): (member.uid, member.gid) for member in archive}


def stored_files(store):
    patterns = "layers/*/fs/**/*", "layers/*/shared/*", "data/*/*"
    return {path: (owner(path), path.lstat().st_ctime_ns)
            for each in patterns for path in store.root.glob(each)}


def test_one_image_under_two_maps_is_neither_copied_nor_chowned(filesystem):
    store = Store(filesystem / "store")
    import_base(store)
    before = stored_files(store)
    assert len(before) == 4

    trees = {
        0: store.mount("base"),
        100000: store.mount("--idmap", FIRST, "base"),
        200000: store.mount("--idmap", SECOND, "base"),
    }
    for shift, tree in trees.items():
        assert owner(tree) == (shift + 1, shift + 2)
        assert owner(tree / "etc/owned") == (shift + 7, shift + 8)
        assert (tree / "etc/owned").read_text() == "old"

    assert stored_files(store) == before
    assert mount_points(store.root) == sorted(trees.values())


@pytest.mark.parametrize("options", [(), ("--volatile",), ("--size", "8M")], ids=str)
def test_what_a_container_writes_has_its_own_ids(store, base, options):
    store.run("create", *options, "box", "base")
    tree = store.mount("--idmap", FIRST, "box")
    assert owner(tree) == (100001, 100002) and tree.stat().st_mode & 0o777 == 0o751

    shell_as(100000, tree, "echo new >etc/new; rm etc/gone")
    shell_as(100007, tree, "echo more >>etc/owned; mkdir tmp/mine")
    (tree / "tmp/from-host").touch()
    assert owner(tree / "etc/new") == (100000, 100000)
    assert owner(tree / "etc/owned") == (100007, 100008)
    assert owner(tree / "tmp/from-host") == (0, 0)

    assert store.run("diff", "box").splitlines() == [
        "C /etc",
        "D /etc/gone",
        "A /etc/new",
        "C /etc/owned",
        "C /tmp",
        "A /tmp/from-host",
        "A /tmp/mine",
    ]
    assert exported_owners(store, store.run("commit", "box")) == {
        "etc": (0, 0),
        "etc/.wh.gone": (0, 0),
        "etc/new": (0, 0),
        "etc/owned": (7, 8),
        "tmp": (0, 0),
        "tmp/from-host": (0, 0),
        "tmp/mine": (7, 7),
    }

    store.run("umount", "box")
    assert owner(store.mount("--idmap", SECOND, "box") / "tmp/mine") == (200007, 200007)


@pytest.mark.parametrize(
    "id_map, expected",
    [
        ("u:0:1000:100,g:0:2000:100", (1007, 2008)),
        ("u:0:1000:100", (1007, 8)),
        ("0:0:1,1:5001:7", (5007, 65534)),
    ],
)
def test_users_and_groups_are_mapped_apart(store, base, id_map, expected):
    assert owner(store.mount("--idmap", id_map, "base") / "etc/owned") == expected


def test_a_layer_with_no_parent(store):
    store.run("create", "box")
    assert owner(store.mount("--idmap", FIRST, "box")) == (100000, 100000)


def test_in_a_pid_namespace_that_has_the_hosts_proc(store):
    script = '"$@" create box >&2; stat -c %u "$("$@" mount --idmap 0:1000:10 box)"; "$@" rm -f box >&2'
    prefix = ["unshare", "--pid", "--fork", "sh", "-ec", script, "sh"]

    # LeakSanitizer itself looks for its threads by the wrong pid.
    assert store.run(prefix=prefix, env={"LSAN_OPTIONS": "detect_leaks=0"}) == "1000"


def test_a_writable_layer_has_one_map_at_a_time(store, base, scratch):
    store.run("create", "box", "base")
    tree = store.mount("--idmap", FIRST, "box")
    store.fails("mount", "--idmap", SECOND, "box", cause="already mounted with another id map")
    store.fails("mount", "box", cause="already mounted with another id map")

    (scratch / "again").mkdir()
    again = store.mount("--idmap", FIRST, "box", scratch / "again")
    assert again.stat().st_dev == tree.stat().st_dev
    assert mount_points(scratch) == sorted([again, tree])


@pytest.mark.parametrize(
    "id_map, cause",
    [
        ("0:1000:10,5:2000:10", "5:2000:10 overlaps another"),
        ("0:1000:10,10:1005:10", "10:1005:10 overlaps another"),
        ("1:1000:10", "no range for the layer's id 0"),
        ("0:1:4000000000", "2147483646, which is reserved"),
        (",".join(f"{n}:{n + 1000}:1" for n in range(121)), "more than 120 ranges"),
    ],
    ids=["inside", "outside", "no-root", "reserved", "many"],
)
def test_bad_maps(store, base, id_map, cause):
    before = store.contents()
    store.fails("mount", "--idmap", id_map, "base", cause=cause)
    assert store.contents() == before


@needs_crash_points
def test_a_kill_leaves_nothing_that_removal_does_not_take(store, base):
    store.run("create", "box", "base")
    killed = {"LAMINA_CRASH_AT": "stage-attached", "LAMINA_LEGACY_MOUNT": "1"}
    for _ in range(2):
        assert store.attempt("mount", "--idmap", FIRST, "box", env=killed).returncode == -9
    assert len(mount_points(store.root)) == 1

    store.run("rm", "box")
    assert mount_points(store.root) == []
    assert (store.mount("base") / "etc/owned").read_text() == "old"


def test_selinux_label(store, base):
    if not Path("/sys/fs/selinux/enforce").exists():
        pytest.skip("this kernel does not run SELinux")
    tree = store.mount("--selinux-label", LABEL, "base")
    assert os.getxattr(tree / "etc/owned", "security.selinux").rstrip(b"\0").decode() == LABEL


def test_selinux_label_without_selinux(store, base):
    if Path("/sys/fs/selinux/enforce").exists():
        pytest.skip("this kernel runs SELinux")
    store.fails("mount", "--selinux-label", LABEL, "base", cause="this kernel does not run SELinux")
    assert mount_points(store.root) == []


@pytest.mark.parametrize("label", ['a",upperdir="/', "a b", "a\\", "x" * 256], ids=lambda text: text[:4])
def test_a_label_cannot_become_other_options(store, base, label):
    store.fails("mount", "--selinux-label", label, "base", cause="is not an SELinux label")


def test_the_commands_in_the_manual(store, base, scratch):
    environment = {**os.environ, "LAMINA_ROOT": str(store.root)}
    output = subprocess.check_output(
        manual.shell_command("mounts.md"), cwd=scratch, env=environment, text=True
    )
    assert "\n100000\n200000\nThe layer is full\n" in output
