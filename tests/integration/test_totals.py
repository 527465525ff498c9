# SPDX-License-Identifier: Apache-2.0
"""The totals of removals and waits count what their names say."""
from support.tars import file, make_tar


def totals(store):
    return store.json("status")["totals"]


def test_each_layer_that_goes_is_one_removal(store, client, busybox):
    client.run("run", "busybox", "true")
    assert totals(store).items() >= {"creates": 1, "removes": 1}.items()

    client.run("tag", "busybox", "other")
    client.run("rm", "other")
    assert totals(store)["removes"] == 1

    client.import_tar(make_tar(file("more")), "--parent", "busybox", "--tag", "app")
    client.run("rm", "busybox")
    client.run("prune", "--keep-bytes", "0")
    assert store.names() == []
    assert totals(store).items() >= {"creates": 1, "imports": 2, "removes": 3, "evictions": 1}.items()


def test_a_lone_client_never_waits(store, busybox):
    store.run("run", "--commit", "app", "busybox", "touch", "/made")
    store.run("create", "work", "app")
    store.run("check", "--deep")
    store.run("du", "--writable")
    store.run("rm", "work")
    store.run("prune", "--keep-bytes", "0")
    assert totals(store).items() >= {"waits": 0, "wait_seconds": 0}.items()
