# SPDX-License-Identifier: Apache-2.0
"""Layers in memory, seen from a mount namespace that does not have their tmpfs."""
import json

from support.jobs import running


def test_a_lost_layer_does_not_stop_the_others_from_being_measured(store, client):
    store.run("create", "--memory", "lost", prefix=["unshare", "--mount"])
    store.run("create", "work")
    (store.mount("work") / "file").write_bytes(b"x" * 65536)

    usage, listing = client.attempt("--json", "du", "--writable"), client.attempt("--json", "ls", "--size")
    for result in (usage, listing):
        assert result.returncode == 0 and b'warning: cannot measure "lost"' in result.stderr
    work, = json.loads(usage.stdout)["writable"]
    assert work["name"] == "work" and work["size"] >= 65536
    sizes = {layer["name"]: layer["size"] for layer in json.loads(listing.stdout)}
    assert sizes == {"lost": None, "work": work["size"]}


def test_a_rollback_says_what_is_in_its_way(store, busybox):
    with running(store, "--memory", "--name", "job", "busybox"):
        store.fails("rollback", "job", "busybox", cause="it is mounted")

    store.run("create", "--memory", "lost", "busybox", prefix=["unshare", "--mount"])
    before = store.contents()
    store.fails("rollback", "lost", "busybox", cause="its memory is not mounted here")
    assert store.contents() == before
