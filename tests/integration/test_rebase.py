# SPDX-License-Identifier: Apache-2.0
"""commit --rebase: a layer's changes on another base."""
import json

import pytest

from support.forms import data_files
from support.images import Image, pack
from support.tars import file, hardlink, make_tar, whiteout
from support.trees import names

CACHE = make_tar(file("cache/object", "built" * 9000), whiteout("only-old"), whiteout("both"))


@pytest.fixture
def bases(store):
    for tag in "old", "new":
        layer = make_tar(file("release", tag), file(f"only-{tag}"), file("both"))
        store.import_tar(pack(Image(layer, config={"Env": [f"BASE={tag}"]}).layout(tag)))
    return store.import_tar(CACHE, "--parent", "old", "--tag", "cache")


def config_of(store, ref):
    return json.loads(store.output("inspect", "--config", ref))


@pytest.mark.parametrize("client", ["store", "remote"])
def test_an_imported_layer_keeps_its_diff_id(request, store, bases, client):
    moved = request.getfixturevalue(client).run("commit", "--rebase", "new", "--tag", "moved", "cache")
    assert moved == store.import_tar(CACHE, "--parent", "new") and store.output("export", moved) == CACHE
    assert names(store.mount("moved")) == ["cache", "cache/object", "only-new", "release"]

    config = config_of(store, "moved")
    assert config["config"] == {"Env": ["BASE=new"]}
    assert config["rootfs"]["diff_ids"] == [store.inspect(ref)["diff_id"] for ref in ("new", moved)]
    if store.inspect(moved)["form"] == "shared":
        assert data_files(store, moved)[0].samefile(data_files(store, bases)[0])

    store.run("rm", "cache", "old")
    store.run("check", "--deep")


def test_a_writable_layer_alone_or_with_those_below(store, bases):
    store.run("create", "job", "cache")
    (store.mount("job") / "result").write_text("done")

    alone = store.mount(store.run("commit", "--rebase", "new", "job"))
    assert names(alone) == ["both", "only-new", "release", "result"]
    both = store.mount(store.run("commit", "--rebase", "new", "--squash-onto", "old", "job"))
    assert names(both) == ["cache", "cache/object", "only-new", "release", "result"]
    assert (both / "release").read_text() == "new"


def test_checkpoints_that_stay_behind_are_warned_of(store, bases):
    store.run("create", "work", "old")
    (store.mount("work") / "prepared").touch()
    store.run("fork", "work", "try")
    assert store.attempt("commit", "--rebase", "new", "work").stderr == b""
    assert b"changes in the checkpoints below it" in store.attempt("commit", "--rebase", "new", "try").stderr

    whole = store.attempt("commit", "--rebase", "new", "--squash-onto", "old", "--tag", "moved", "try")
    assert whole.stderr == b"" and "prepared" in names(store.mount("moved"))


def test_another_config_can_be_named(store, bases):
    store.run("commit", "--rebase", "new", "--image", "cache", "--tag", "moved", "cache")
    assert config_of(store, "moved")["config"] == {"Env": ["BASE=old"]}


def test_what_cannot_be_rebased_is_refused(store, bases):
    store.run("create", "job", "new")
    linked = store.import_tar(make_tar(hardlink("link", "only-old")), "--parent", "old")
    before = store.contents()
    store.fails("commit", "--rebase", "job", "cache", cause='"job" has no ChainID')
    store.fails("commit", "--rebase", "absent", "cache", cause="cannot rebase.*absent")
    store.fails("commit", "--rebase", "new", linked, cause='hardlink to "only-old"')
    store.fails("commit", "--rebase", "new", "--flatten", "cache", cause="exclude each other", status=2)
    assert store.contents() == before
