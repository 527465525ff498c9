# SPDX-License-Identifier: Apache-2.0
"""What the user named is what is kept, and a label that can be set can be seen and deleted."""
import os

import pytest

from support.images import Image, files_of, layer, pack, tags_of
from support.registries import FakeRegistry


@pytest.fixture(params=["direct", "remote"])
def client(request, store):
    return store if request.param == "direct" else request.getfixturevalue("remote")


def add(store, tag, name, *options):
    """Returns the image's digest."""
    return store.json("import", "--tag", tag, *options, "-", input=pack(Image(name).layout()))["digest"]


def survivors(store):
    """The one file of each image that the hardest prune leaves."""
    store.run("prune", "--keep-bytes", 0)
    return sorted(files_of(store, image["digest"])[0] for image in store.json("images"))


def test_the_label_follows_a_tag_through_nightly_pulls(client, store):
    with FakeRegistry() as registry:
        for night in "monday", "tuesday", "wednesday":
            client.run("pull", "--plain-http", "--tag", "builder", registry.add(Image(night)))
            if night == "monday":
                client.run("label", "builder", "lamina.keep=yes", "built=monday")
            assert survivors(store) == [night]
    assert client.json("label", "builder") == {"lamina.keep": "yes"}

    client.run("label", "builder", "--delete", "lamina.keep")
    add(client, "builder", "thursday")
    assert survivors(store) == []


@pytest.mark.parametrize("archive", [False, True])
def test_the_label_of_an_import_follows_its_tag(client, store, archive):
    for name, options in ("old", ["--label", "lamina.keep=1"]), ("new", []):
        client.import_tar(pack(Image(name).layout()) if archive else layer(name), "--tag", "k", *options)
    assert survivors(store) == ["new"]


def test_the_label_of_a_layer_tar_for_a_platform_follows_its_tag(client, store):
    for name, options in ("old", ["--label", "lamina.keep=1"]), ("new", []):
        client.import_tar(layer(name), "--tag", "k", "--platform", "linux/arm64", *options)
    assert survivors(store) == ["new"] and len(store.names()) == 1


def test_the_label_of_a_commit_follows_its_tag(store, busybox):
    store.run("run", "--commit", "cache", "--commit-label", "lamina.keep", "busybox", "touch", "/a")
    os.unlink(store.json("status")["segment"])
    store.run("run", "--commit", "cache", "busybox", "touch", "/b")
    store.run("rm", "busybox")
    assert survivors(store) == ["b"]


def test_an_image_labelled_by_its_digest_stays(client, store):
    old = add(client, "app", "old")
    client.run("label", old, "lamina.keep")
    add(client, "app", "new")
    assert client.json("label", "app") == {}

    client.run("tag", old, "app")
    client.run("label", "app", "lamina.keep")
    add(client, "app", "newest")
    assert survivors(store) == ["newest", "old"]


def test_only_the_tags_that_were_named_keep(store):
    add(store, "stable", "one")
    for tag in "pinned", "edge":
        store.run("tag", "stable", tag)
    store.run("label", "stable", "lamina.keep")
    store.run("label", "pinned", "lamina.keep")

    add(store, "edge", "three")
    add(store, "stable", "two")
    store.run("tag", "pinned", "spare")
    assert survivors(store) == ["one", "two"]
    store.run("rm", "pinned")
    assert survivors(store) == ["two"] and tags_of(store) == ["stable"]


@pytest.mark.parametrize("deletion", [["--delete", "lamina.keep", "--delete", "team"], ["--replace"]])
def test_the_labels_of_a_tagged_import_can_be_seen_and_deleted(client, store, deletion):
    client.import_tar(layer("k"), "--tag", "k", "--label", "lamina.keep=1", "--label", "team=ci")
    assert client.json("label", "k") == {"lamina.keep": "1", "team": "ci"}
    assert client.json("label", *deletion, "k") == {}
    assert survivors(store) == []


def test_a_top_layers_label_shows_through_its_tag(store):
    store.run("label", store.import_tar(layer("k"), "--tag", "k"), "lamina.keep=1")
    assert store.run("label", "k") == "lamina.keep=1"
    store.run("label", "k", "--delete", "lamina.keep")
    assert survivors(store) == []


def test_an_untagged_image_is_reached_by_the_chain_id_that_was_printed(client, store):
    chain_id = client.import_tar(pack(Image("k").layout()), "--label", "lamina.keep=1")
    assert client.json("label", chain_id) == {"lamina.keep": "1"}
    client.run("label", chain_id, "--delete", "lamina.keep")
    assert survivors(store) == []
