# SPDX-License-Identifier: Apache-2.0
"""The commands that make, change and list layers."""
import errno
import json
import os

import pytest

from support import tars
from support.system import mount_points

BASE = tars.make_tar(tars.directory("etc"), tars.file("etc/base", b"b" * 5000, uid=7, gid=8))


@pytest.fixture
def base(store):
    return store.import_tar(BASE, "--tag", "base")


def test_a_layers_life(store, base):
    made = store.json("create", "--label", "app=shop", "web", "base")
    tree = store.mount("web")
    (tree / "etc/new").write_text("kept")

    layer = store.inspect("web")
    assert layer.items() >= {"id": made["id"], "name": "web", "kind": "active", "parent": base, "tags": [],
                             "chain_id": None, "diff_id": None, "labels": {"app": "shop"}}.items()
    assert [(mount["path"], mount["lasting"]) for mount in layer["mounts"]] == [(str(tree), True)]
    assert store.json("inspect", "--size", "web")["size"] > 0
    assert str(tree) in store.run("inspect", "web")

    store.fails("rm", "web", cause='"web".*mounted')
    store.run("umount", "web")
    assert mount_points(store.root) == []
    assert (store.mount("web") / "etc/new").read_text() == "kept"
    store.run("rm", "--force", "web")
    assert store.names() == [base] and mount_points(store.root) == []


def test_mounts_are_counted(store, base, scratch):
    target = scratch / "a dir, too"
    target.mkdir()
    for _ in range(2):
        assert store.mount("base", target.name, cwd=scratch) == target

    store.run("umount", "base", target.name, cwd=scratch)
    assert (target / "etc/base").exists()
    store.run("umount", "base")
    assert not (target / "etc").exists()
    store.fails("umount", "base", cause="not mounted|no .*mount")


@pytest.mark.parametrize("create, mount", [(None, ["base"]), (["--view"], ["web"]), ([], ["-r", "web"])])
def test_read_only_mounts(store, base, create, mount):
    if create is not None:
        store.run("create", *create, "web", "base")
    with pytest.raises(OSError) as error:
        (store.mount(*mount) / "new").touch()
    assert error.value.errno == errno.EROFS


def test_mount_flags(store, base):
    store.run("create", "web", "base")
    flags = os.statvfs(store.mount("--nosuid", "--noexec", "web")).f_flag
    assert flags & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC) == os.ST_NOSUID | os.ST_NOEXEC


def test_init_files(store, base):
    store.run("create", "--init-file", "/etc/hosts=/dev/stdin", "--init-file", "/.env",
              "--init-dir", "/dev/shm", "--init-link", "/etc/mtab=/proc/mounts",
              "web", "base", input=b"127.0.0.1 web\n")
    tree = store.mount("web")

    assert (tree / "etc/hosts").read_text() == "127.0.0.1 web\n" and (tree / ".env").read_text() == ""
    assert (tree / "dev/shm").is_dir() and os.readlink(tree / "etc/mtab") == "/proc/mounts"
    assert store.run("diff", "web") == ""
    store.fails("create", "--init-file", "/a=/missing", "other", cause='"/missing": No such file')


def test_rm_goes_on_after_a_failure(store):
    for name in "ab":
        store.run("create", name)
    store.fails("rm", "a", "missing", "b", cause='"missing"')
    assert store.names() == []


def test_rm_selects_only_writable_layers_that_match(store, base):
    store.run("label", base, "job=1")
    for name, label in (("a", "job=1"), ("b", "job=2"), ("c", "other")):
        store.run("create", "--label", label, name, "base")

    assert store.json("rm", "--label", "job", "--older-than", "1h") == []
    assert store.run("rm", "--dry-run", "--label", "job") == "b\na"
    assert store.run("rm", "--label", "job=1") == "a"
    assert store.json("rm", "--older-than", "0") == ["c", "b"]
    assert store.names() == [base]


def test_ls_filters(store, base):
    store.run("create", "-l", "a=1", "-l", "b=2", "one", "base")
    store.run("create", "-l", "a=2", "two")
    store.run("create", "--view", "three", "base")
    store.run("--keyspace", "other", "create", "four")

    assert store.json("ls") == [store.inspect(name) for name in (base, "one", "two", "three")]
    assert store.names("--kind", "view") == ["three"]
    assert store.names("--parent", "base") == ["one", "three"]
    assert store.names("--label", "a") == ["one", "two"]
    assert store.names("--label", "a=1", "--label", "b") == ["one"]
    assert store.names("--label", "a=1", "--label", "a=2") == []
    assert store.names("--all", "--kind", "active") == ["four", "one", "two"]
    assert store.run("ls", "--quiet", "--keyspace", "other") == "four"
    store.fails("ls", "--parent", "missing", cause='"missing"')


def test_labels_change_in_place(store, base):
    store.run("create", "-l", "a=1", "-l", "b=2", "web")
    store.run("label", "web", "c=3", "a=4", "--delete", "b")
    assert store.run("label", "web") == "a=4\nc=3"
    assert store.json("label", "--replace", "web", "d") == {"d": ""}

    store.run("label", "base", "lamina.keep")
    assert store.json("inspect", "--image", "base")["labels"] == {"lamina.keep": ""}
    assert store.inspect(base)["labels"] == {}


def test_tags_and_images(store, base):
    top = store.import_tar(tars.make_tar(tars.file("app", "1")), "--parent", "base", "--tag", "app")
    store.run("tag", "app", "latest")
    assert store.inspect(top)["tags"] == ["app", "latest"]

    images = store.json("images")
    assert [(image["tags"], image["layers"]) for image in images] == [(["app", "latest"], [base, top]),
                                                                      (["base"], [base])]
    assert images[0] == store.json("inspect", "--image", "latest")
    config = store.output("inspect", "--config", "app")
    assert tars.digest(config) == images[0]["digest"] and len(json.loads(config)["rootfs"]["diff_ids"]) == 2

    store.run("tag", "app", "base")
    assert store.run("images", "--quiet").split() == ["app", "base", "latest", images[1]["digest"]]
    rows = store.run("images").splitlines()
    assert [row.split()[0] for row in rows] == ["TAG", "app", "base", "latest", "-"]


def test_tree_shows_sizes_and_sharing(store, base):
    left, right = (store.import_tar(tars.make_tar(tars.file(tag, tag)), "--parent", "base", "--tag", tag)
                   for tag in ("left", "right"))
    store.run("create", "web", "left")

    nodes = store.json("tree")
    assert [(node["name"], node["images"]) for node in nodes] == [
        (base, 3), (left, 1), ("web", 0), (right, 1)]
    assert nodes[1]["total_size"] == nodes[0]["size"] + nodes[1]["size"] > 5000
    assert [node["name"] for node in store.json("tree", "right")] == [base, right]

    rows = store.run("tree", env={"LC_ALL": "C"}).splitlines()[1:]
    assert [row.split("  ")[0] for row in rows] == [
        base[7:19], f"|-{left[7:19]}", "| `-web", f"`-{right[7:19]}"]
