# SPDX-License-Identifier: Apache-2.0
"""Each refusal names its cause, and leaves the store as it was."""
import gzip
import random

import pytest

from support import tars
from support.system import as_user, mounted

TAR = tars.make_tar(tars.file("first", "1"), tars.file("second", random.Random(1).randbytes(100000)))


@pytest.fixture
def unchanged(store):
    def files():
        return sorted(path for path in store.root.rglob("*") if path.name in ("first", "second", "kept"))

    store.import_tar(tars.make_tar(tars.file("kept")), "--tag", "base")
    store.run("create", "web", "base")
    before = store.contents(), files()
    yield store
    assert (store.contents(), files()) == before


@pytest.mark.parametrize("data, cause", [
    (TAR[:50000], "(?i)truncated|ends|cut"),
    (TAR[:1024] + b"!" * 512 + TAR[1536:], "(?i)damaged|checksum|header"),
    (gzip.compress(TAR)[:-2000], "(?i)truncated|ends|cut"),
    (b"<html>Not Found</html>\n" * 100, "(?i)not a tar|format|header"),
], ids=["cut", "header", "cut gzip", "html"])
def test_damaged_tar(unchanged, scratch, data, cause):
    (scratch / "layer.tar").write_bytes(data)
    assert "layer.tar" in unchanged.fails("import", "--tag", "new", scratch / "layer.tar", cause=cause)


def test_unknown_parent(unchanged):
    unchanged.fails("create", "new", "missing", cause='"missing"')
    unchanged.fails("import", "--parent", "missing", "-", input=TAR, cause='"missing"')
    unchanged.fails("run", "missing", "--", "true", cause='"missing"', status=125)


def test_writable_parent(unchanged):
    unchanged.fails("create", "new", "web", cause='"web".*(committed|writable|active)')


@pytest.mark.parametrize("name, cause", [
    ("", "empty"),
    ("a\x1b[2Jb", "control"),
    (b"\xff", "UTF-8"),
    ("x" * 1025, "1,?024"),
    ("sha256:abc", "sha256:"),
    ("web", "exists|taken|in use"),
    ("base", "tag|exists"),
], ids=["empty", "control", "bytes", "long", "digest", "layer", "tag"])
def test_bad_name(unchanged, name, cause):
    unchanged.fails("create", name, "base", cause=cause)


def test_bad_target(unchanged, scratch):
    unchanged.fails("mount", "web", scratch / "missing", cause="missing.*No such file")


def test_no_permission(unchanged):
    unchanged.fails("create", "new", prefix=as_user(), cause="(?i)permission")


def test_client_in_another_pid_namespace(unchanged):
    with unchanged.start("top", "--json", "--interval", "10ms") as attached:
        try:
            attached.stdout.readline()
            unchanged.fails("create", "new", prefix=["unshare", "--pid", "--fork", "--mount-proc"],
                            cause="PID namespace")
        finally:
            attached.kill()


def test_filesystem_that_cannot_hold_an_overlay(store, scratch):
    for name in ("lower", "upper", "work"):
        (scratch / name).mkdir()
    options = f"lowerdir={scratch}/lower,upperdir={scratch}/upper,workdir={scratch}/work"

    with mounted(scratch / "merged", "-t", "overlay", "-o", options, "overlay") as merged:
        store.fails("--root", merged / "store", "create", "web", cause="overlay")
        assert list(merged.iterdir()) == []


def test_a_file_in_place_of_the_store(store):
    store.root.write_text("mine")
    store.fails("ls", cause="store.*Not a directory")
    assert store.root.read_text() == "mine"
