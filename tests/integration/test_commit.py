# SPDX-License-Identifier: Apache-2.0
"""laminactl diff, commit, and export of a layer's changes."""
import hashlib
import io
import json
import os
import shutil
import signal
import socket
import stat
import subprocess
import tarfile
import threading

import pytest

from support.tars import digest, directory, file, make_tar, opaque, whiteout
from support.trees import describe, import_stack, members, names, owner_and_mode

BASE = make_tar(directory("etc"), file("etc/motd", "hello"), file("etc/issue"), directory("var"),
                file("var/cache/a"), file("var/cache/b"), file("opt/tool/bin"))


@pytest.fixture
def tree(store):
    """The mounted writable layer "work", on the image "base"."""
    store.import_tar(BASE, "--tag", "base")
    store.run("create", "work", "base")
    return store.mount("work")


def change(tree):
    (tree / "etc/motd").write_text("changed")
    (tree / "etc/issue").unlink()
    shutil.rmtree(tree / "opt")
    shutil.rmtree(tree / "var/cache")
    (tree / "var/cache").mkdir()
    (tree / "var/cache/b").write_text("new")
    (tree / "new").write_text("new")


def config_of(store, ref):
    with tarfile.open(fileobj=io.BytesIO(store.output("export", "--format", "docker", ref))) as archive:
        return json.load(archive.extractfile(json.load(archive.extractfile("manifest.json"))[0]["Config"]))


def import_image(store, tag, config):
    config = {"architecture": "amd64", "os": "linux", **config,
              "rootfs": {"type": "layers", "diff_ids": [digest(BASE)]}}
    manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": ["layer.tar"]}]
    store.import_tar(make_tar(file("manifest.json", json.dumps(manifest)), file("layer.tar", BASE),
                              file("config.json", json.dumps(config))))


def test_diff(store, tree):
    assert store.run("diff", "work") == ""
    change(tree)
    expected = ["C /etc", "D /etc/issue", "C /etc/motd", "A /new", "D /opt", "C /var", "C /var/cache",
                "D /var/cache/a", "C /var/cache/b"]
    assert store.run("diff", "work").splitlines() == expected
    assert store.run("diff", store.run("commit", "work")).splitlines() == expected
    assert store.json("diff", "work")[4] == {"kind": "D", "path": "/opt", "type": "directory"}


def test_diff_escapes_names(store, tree):
    (tree / os.fsdecode(b"a\n\x1b[2J\xff")).touch()
    assert store.run("diff", "work") == r"A /a\x0a\x1b[2J\xff"
    assert store.json("diff", "work")[0]["path"] == "/a\n\x1b[2J\ufffd"


def test_commit_is_sorted_and_leaves_the_layer_usable(store, tree):
    change(tree)
    data = store.output("export", "work")
    assert list(members(data)) == [".wh.opt", "etc", "etc/.wh.issue", "etc/motd", "new", "var", "var/cache",
                                   "var/cache/.wh..wh..opq", "var/cache/b"]
    chain = store.run("commit", "--tag", "next", "work")
    assert chain == digest(f"{digest(BASE)} {digest(data)}".encode())
    assert store.output("export", "next") == data
    assert describe(store.mount("next")) == describe(tree)

    (tree / "later").touch()
    assert store.run("commit", "work") != chain
    assert "later" not in names(store.mount("next"))


def test_layer_that_was_never_mounted(store):
    store.run("create", "empty")
    assert store.run("diff", "empty") == ""
    assert store.run("commit", "--tag", "nothing", "empty") == digest(bytes(1024))
    assert names(store.mount("nothing")) == []


def test_untagged_commit_stays_until_it_is_removed(store, tree):
    before = store.contents()
    chain = store.run("commit", "work")
    assert store.inspect(chain)["kind"] == "committed"
    store.run("rm", chain)
    assert store.contents() == before


def test_source_date_epoch(store, tree):
    store.run("create", "other", "base")
    results, epoch = [], {"SOURCE_DATE_EPOCH": "86400"}
    for name, root, order in (("work", tree, "abc"), ("other", store.mount("other"), "cba")):
        for letter in order:
            (root / letter).write_text(letter)
        os.utime(root / "b", (5, 5))
        results.append(store.json("commit", "--tag", name + "-image", name, env=epoch))
    assert results[0] == results[1]
    entries = members(store.output("export", "work-image")).values()
    assert [item.mtime for item in entries] == [86400, 5, 86400]
    assert config_of(store, "work-image")["created"] == "1970-01-02T00:00:00Z"
    store.fails("commit", "work", env={"SOURCE_DATE_EPOCH": "noon"}, cause='SOURCE_DATE_EPOCH is "noon"')


def test_commit_keeps_links_xattrs_holes_and_the_root(store, tree, scratch):
    long = tree / ("n" * 200)
    long.write_text("shared")
    os.link(long, tree / "var/second")
    os.chown(long, 3000000, 7)
    long.chmod(0o4711)
    os.setxattr(long, "user.note", b"\0binary\n")
    os.utime(long, ns=(0, -1_250000000))
    os.symlink("t" * 300, tree / "link")
    os.mknod(tree / "null", stat.S_IFCHR | 0o666, os.makedev(1, 3))
    os.mkfifo(tree / "fifo")
    for name, size in (("large-holes", 40 << 20), ("small-holes", 1 << 20)):
        with open(tree / name, "wb") as holes:
            holes.seek(size // 2)
            holes.write(b"middle")
            holes.truncate(size)
    tree.chmod(0o750)

    chain = store.run("commit", "work")
    committed = store.mount(chain)
    assert describe(committed) == describe(tree)
    assert owner_and_mode(committed) == (0, 0, 0o750)
    assert all((committed / name).stat().st_blocks < 100 for name in ("large-holes", "small-holes"))

    data = store.output("export", chain)
    assert not any(member.issparse() for member in members(data).values())
    (scratch / "gnu").mkdir()
    subprocess.run(["tar", "-C", scratch / "gnu", "--xattrs", "--warning=no-timestamp", "-x"], input=data,
                   check=True)
    assert describe(scratch / "gnu").items() <= describe(tree).items()


def test_what_a_tar_cannot_hold_gives_a_warning(store, tree):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"/proc/self/fd/{(fd := os.open(tree, os.O_PATH))}/socket")
        os.close(fd)
    (tree / ".wh.etc").touch()
    result = store.attempt("commit", "--tag", "next", "work")
    assert result.returncode == 0
    assert '"/.wh.etc" (a whiteout\'s name), and 1 more' in result.stderr.decode()
    assert names(store.mount("next")) == names(store.mount("base"))


def test_config_extends_the_image_that_the_layer_came_from(store):
    for name in ("one", "two", "three"):
        import_image(store, name + ":1", {"config": {"Env": ["NAME=" + name]}, "custom": [1],
                                          "history": [{"created_by": "ADD"}, {"empty_layer": True}]})
    store.run("create", "work", "two:1")
    (store.mount("work") / "new").touch()
    chain = store.run("commit", "--tag", "two:2", "--message", "why", "work")

    config = config_of(store, "two:2")
    assert (config["config"], config["custom"]) == ({"Env": ["NAME=two"]}, [1])
    assert config["rootfs"]["diff_ids"] == [digest(BASE), store.inspect(chain)["diff_id"]]
    assert [item.get("comment") for item in config["history"]] == [None, None, "why"]

    flat = store.run("commit", "--flatten", "--tag", "two:flat", "two:2")
    config = config_of(store, "two:flat")
    assert (config["config"], config["rootfs"]["diff_ids"]) == ({"Env": ["NAME=two"]}, [flat])
    assert [bool(item.get("empty_layer")) for item in config["history"]] == [True, True, True, False]


def test_nightly_squash_keeps_the_stack_flat(store, tree):
    store.run("tag", "base", "cache")
    for night in range(3):
        store.run("create", f"job-{night}", "cache")
        root = store.mount(f"job-{night}")
        for old in ("etc/issue", f"night-{night - 1}"):
            (root / old).unlink(missing_ok=True)
        (root / f"night-{night}").touch()
        store.run("commit", "--squash-onto", "base", "--tag", "cache", f"job-{night}")
    assert list(members(store.output("export", "cache"))) == ["etc", "etc/.wh.issue", "night-2"]
    assert len(config_of(store, "cache")["rootfs"]["diff_ids"]) == 2


def test_squash_across_an_opaque_root(store):
    top = import_stack(store, BASE, [opaque(""), file("a"), file("b")], [whiteout("a")])
    assert names(store.mount(store.run("commit", "--squash-onto", digest(BASE), top))) == ["b"]


def test_refusals_change_nothing(store, tree):
    other = store.import_tar(make_tar(file("other")))
    (tree / "new").touch()
    before = store.contents()
    store.fails("commit", "--squash-onto", other, "work", cause="not below")
    store.fails("commit", "--squash-onto", "missing", "work", cause="missing")
    store.fails("commit", "base", cause="already committed")
    store.fails("commit", "--tag", "bad\nname", "work", cause="control")
    store.fails("commit", "--tag", "work", "work", cause="work")
    store.fails("commit", "--flatten", "--squash-onto", "base", "work", cause="exclude", status=2)
    assert store.contents() == before


def test_failure_half_way_commits_nothing(store, tree):
    (tree / "a").write_bytes(os.urandom(1 << 20))
    fd = os.open(tree, os.O_PATH)
    for _ in range(21):
        os.mkdir("z" * 200, dir_fd=fd)
        fd, _ = os.open("z" * 200, os.O_PATH, dir_fd=fd), os.close(fd)
    os.close(fd)
    before = store.contents()
    store.fails("commit", "work", cause="longer than 4095 bytes")
    assert store.contents() == before


def test_export_to_a_stalled_reader_can_be_interrupted(store, tree):
    (tree / "large").write_bytes(os.urandom(4 << 20))
    with store.start("export", "work") as process:
        process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=120) == -signal.SIGINT


def test_commit_while_the_tree_changes(store, tree, scratch):
    """A directory and a file keep turning into symlinks to the test's own files outside the layer."""
    (scratch / "outside").mkdir()
    (scratch / "outside/f").write_text("outside")
    stop = threading.Event()

    def churn():
        while not stop.is_set():
            (tree / "d").mkdir()
            (tree / "d/f").write_bytes(bytes(100000))
            os.truncate(tree / "d/f", 10)
            (tree / "d/f").unlink()
            (tree / "d/f").symlink_to(scratch / "outside/f")
            shutil.rmtree(tree / "d")
            (tree / "d").symlink_to(scratch / "outside")
            (tree / "d").unlink()

    thread = threading.Thread(target=churn)
    thread.start()
    try:
        chains = {store.run("commit", "work") for _ in range(20)}
    finally:
        stop.set()
        thread.join()
    for chain in chains:
        contents = [item.get("content") for item in describe(store.mount(chain)).values()]
        assert hashlib.sha256(b"outside").hexdigest() not in contents
