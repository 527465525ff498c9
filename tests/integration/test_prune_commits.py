# SPDX-License-Identifier: Apache-2.0
"""Automatic eviction takes what can be pulled again first, and waits for a commit's push."""
import os

import pytest

from support.images import Image, layer, tags_of
from support.registries import FakeRegistry
from support.store import Store
from support.system import loop_filesystem

MB = 1 << 20


@pytest.fixture
def store(scratch):
    with loop_filesystem(scratch / "disk", "ext4", 64, ["-b", "4096", "-m", "0"]) as disk:
        made = Store(disk / "store")
        made.run("config", "--pull-grace", "0")
        yield made
        made.run("check")


@pytest.fixture
def registry():
    with FakeRegistry() as made:
        yield made


def commit(store, tag, *options):
    script = f"yes {tag} | head -c {4 * MB} >/{tag}"
    store.run("run", "--commit", tag, *options, "busybox", "sh", "-c", script)


def make_room(store, megabytes=None):
    """Imports a trifle while this much is lacking, or more than can be freed."""
    usage = store.json("du")
    store.run("config", "--min-free-bytes", usage["free_bytes"] + megabytes * MB if megabytes else 50 * MB)
    store.run("rm", store.import_tar(layer("trifle")))
    store.run("config", "--min-free-bytes", 0)


def test_a_commit_waits_for_its_push(store, busybox, registry):
    store.run("config", "--min-free-bytes", store.json("du")["total_bytes"] - MB)
    commit(store, "a")
    commit(store, "b")
    os.unlink(store.json("status")["segment"])
    commit(store, "c")
    assert tags_of(store) == ["a", "b", "busybox", "c"]

    store.run("push", "--plain-http", "a", f"{registry.host}/ci/a:latest")
    commit(store, "d")
    assert tags_of(store) == ["b", "busybox", "c", "d"]

    assert "commit-grace     0 s" in store.run("config", "--commit-grace", "0")
    commit(store, "e")
    assert tags_of(store) == ["busybox", "e"]


def test_a_push_through_the_service_counts(store, busybox, registry, request):
    remote = request.getfixturevalue("remote")
    for tag in "ab":
        commit(remote, tag)
    remote.run("push", "--plain-http", "b", f"{registry.host}/ci/b:latest")
    request.getfixturevalue("service").stop()
    make_room(store)
    assert tags_of(store) == ["a", "busybox"]


def test_a_failed_push_does_not_count(store, busybox, registry):
    commit(store, "a")
    store.fails("push", "--plain-http", "a", f"{registry.host}/ci/a@sha256:{'0' * 64}", cause="digest")
    make_room(store)
    assert "a" in tags_of(store)


def test_what_can_be_pulled_again_goes_first(store, busybox, registry):
    store.run("config", "--commit-grace", "0")
    store.import_tar(layer("imported", 4 * MB), "--tag", "imported")
    commit(store, "committed")
    store.run("pull", "--plain-http", registry.add(Image(layer("pulled", 4 * MB))))

    make_room(store, 2)
    assert tags_of(store) == ["busybox", "committed", "imported"]
    make_room(store, 2)
    assert tags_of(store) == ["busybox", "committed"]


@pytest.mark.parametrize("through_service", [False, True])
def test_a_commit_labels_its_image(store, busybox, request, through_service):
    client = request.getfixturevalue("remote") if through_service else store
    commit(client, "a", "--label", "job=1", "--commit-label", "lamina.keep=1", "--commit-label", "team=ci")
    client.run("create", "web", "busybox")
    client.run("commit", "--tag", "b", "--label", "team=web", "web")
    client.run("rm", "web")
    assert (client.json("label", "a"), client.json("label", "b")) == ({"lamina.keep": "1", "team": "ci"},
                                                                      {"team": "web"})
    client.run("prune", "--keep-bytes", 0)
    assert "a" in tags_of(store) and "b" not in tags_of(store)


def test_a_bad_label_is_refused_before_the_job_runs(store, busybox, scratch):
    job = "busybox", "touch", scratch / "ran"
    store.fails("exec", "--commit-label", "a=1", *job, cause="needs --commit", status=2)
    store.fails("exec", "--commit", "a", "--commit-label", "a\x07=1", *job, cause="--commit-label", status=2)
    assert not (scratch / "ran").exists()
