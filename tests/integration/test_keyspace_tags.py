# SPDX-License-Identifier: Apache-2.0
"""A client in a keyspace cannot look tags up, but what it tags gets its labels all the same."""
import pytest

from support.images import Image, layer, pack
from support.registries import FakeRegistry
from support.store import Store

KEEP = "--label", "lamina.keep=yes"


@pytest.fixture
def keyed(client):
    return Store(client.root, *client.options, "--keyspace", "ci")


def assert_kept(store, tag):
    store.run("prune", "--keep-bytes", 0)
    assert store.json("label", tag) == {"lamina.keep": "yes"}


def test_pull(keyed, store):
    with FakeRegistry() as registry:
        keyed.run("pull", "--plain-http", *KEEP, "--tag", "app", "--tag", "too", registry.add(Image("one")))
    assert_kept(store, "app")
    assert_kept(store, "too")


def test_a_job_is_not_told_to_pull_what_is_there(keyed, store):
    store.import_tar(layer("one"), "--tag", "app")
    keyed.fails("run", "app", "true", cause="give the image's digest.$", status=125)


@pytest.mark.parametrize("archive", [False, True])
def test_import(keyed, store, archive):
    store.import_tar(layer("old"), "--tag", "app:latest")
    tar = pack(Image("new").layout()) if archive else layer("new")
    digest = keyed.json("import", *KEEP, "--tag", "app", "-", input=tar)["digest"]
    assert digest == store.inspect("app")["image"]
    assert_kept(store, "app")


@pytest.mark.parametrize("tag", ["app", "job"])
def test_commit(keyed, store, tag):
    keyed.run("create", "job")
    keyed.run("commit", *KEEP, "--tag", tag, "job")
    assert keyed.json("label", "job") == {}
    keyed.run("rm", "job")
    assert_kept(store, tag)
