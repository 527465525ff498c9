# SPDX-License-Identifier: Apache-2.0
"""Both ways of making an overlay: deep stacks, odd paths, and one superblock for each upper."""
import subprocess

import pytest

from support import tars
from support.images import Image, pack
from support.store import Store
from support.system import mount_points

DEPTH = 500

pytestmark = pytest.mark.usefixtures("mount_api")


@pytest.fixture(scope="module")
def deep_store(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("deep").joinpath(*["long" * 50] * 5))
    layers = [tars.make_tar(tars.file(f"file-{n}"), tars.file("top", str(n))) for n in range(DEPTH)]
    return store, store.import_tar(pack(Image(*layers).layout("deep")), "--no-sync")


@pytest.fixture
def box(store):
    store.import_tar(tars.make_tar(tars.file("old")), "--tag", "base")
    store.run("create", "box", "base")


@pytest.mark.parametrize("options", [(), ("--idmap", "0:1000:10")], ids=str)
def test_deepest_stack_under_a_long_path(deep_store, options):
    store, top = deep_store
    store.run("create", "box", top)
    for ref in (top, "box"):
        tree = store.mount(*options, ref)
        assert len(list(tree.iterdir())) == DEPTH + 1
        assert (tree / "top").read_text() == str(DEPTH - 1)

    (tree / "file-0").unlink()
    assert store.run("diff", "box") == "D /file-0"
    store.run("umount", top)
    store.run("rm", "--force", "box")
    assert mount_points(store.root) == []


@pytest.mark.parametrize("limit", [(), ("--size", "2M")], ids=str)
@pytest.mark.parametrize("id_map", [(), ("--idmap", "0:1000:10")], ids=str)
def test_odd_characters_in_the_stores_path(scratch, limit, id_map):
    store = Store(scratch / 'a,upperdir=b:c d\\e"f' / "store")
    store.import_tar(tars.make_tar(tars.file("old", "1")), "--tag", "base")
    store.run("create", *limit, "box", "base")

    for expected in ("1", "12"):
        tree = store.mount(*id_map, "box")
        assert mount_points(scratch) == [tree]
        assert (tree / "old").read_text() == expected
        (tree / "old").write_text(expected + "2")
        store.run("umount", "box")

    assert store.run("exec", *id_map, "base", "sh", "-c", 'cat "$LAMINA_ROOTFS/old"') == "1"
    assert mount_points(scratch) == []


def test_a_second_mounter_shares_the_superblock(store, box, scratch):
    (scratch / "second").mkdir()
    first, second = store.mount("box"), store.mount("--read-only", "box", scratch / "second")
    assert first.stat().st_dev == second.stat().st_dev

    store.run("umount", "box", first)
    assert store.mount("box").stat().st_dev == second.stat().st_dev
    (first / "writable").touch()


def test_an_open_file_keeps_the_upper_directory(store, box):
    with open(store.mount("box") / "new", "w"):
        store.run("umount", "--lazy", "box")
        store.fails("mount", "box", cause="an earlier mount of it is still in use")
    assert (store.mount("box") / "new").exists()


def test_a_copy_in_another_namespace_keeps_the_upper_directory(store, box, scratch):
    (scratch / "target").mkdir()
    store.mount("box", scratch / "target")
    with subprocess.Popen(
        ["unshare", "-m", "sh", "-c", "echo ready; read -r _"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        assert holder.stdout.readline() == b"ready\n"
        store.run("umount", "box")
        store.fails("mount", "box", cause="an earlier mount of it is still in use")

        # A new segment must not forget it.
        subprocess.run(["rm", store.json("status")["segment"]], check=True)
        store.fails("mount", "box", cause="an earlier mount of it is still in use")
    store.mount("box")


@pytest.mark.parametrize("limit", [(), ("--size", "2M")], ids=str)
def test_another_layer_at_a_recorded_place_is_not_taken_for_it(store, scratch, limit):
    (scratch / "target").mkdir()
    for name in ("first", "second"):
        store.run("create", *limit, name)
        (store.mount(name, scratch / "target") / name).touch()
        if name == "first":
            subprocess.run(["umount", scratch / "target"], check=True)

    assert [path.name for path in store.mount("first").iterdir()] == ["first"]
    store.run("umount", "first", scratch / "target")
    assert (scratch / "target/second").exists()
