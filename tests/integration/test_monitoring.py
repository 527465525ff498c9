# SPDX-License-Identifier: Apache-2.0
"""The figures of pulls and evictions, and labels on events."""
import contextlib
import json
import os
import re
import select
import signal

import pytest

from support.bus import raises
from support.images import Image, layer
from support.registries import FakeRegistry
from support.system import wait_until

NOBODY = 65534


def metrics(store, *options):
    text = store.run("metrics", *options)
    return {name: float(value) for name, value in re.findall(r"^lamina_(\w+) (.+)$", text, re.MULTILINE)}


def test_pulls_are_counted_for_the_whole_store(client, store):
    base = layer("base", 1 << 20)
    one, two = Image(base, "one"), Image(base, "two")
    (first, second), (_, third) = ([blob["size"] for blob in json.loads(it.manifest)["layers"]]
                                   for it in (one, two))
    with FakeRegistry() as registry:
        names = [registry.add(one, "one"), registry.add(two, "two")]
        for name in (*names, names[0]):
            client.run("pull", "--plain-http", name)
        assert client.attempt("pull", "--plain-http", names[0] + "0").returncode != 0

    expected = {"pulls": 3, "downloaded_bytes": first + second + third, "spared_bytes": 2 * first + second,
                "cache_hits": 3, "cache_misses": 3, "evictions": 0}
    for reader in (client, store):
        assert reader.json("status")["totals"].items() >= expected.items()
    assert re.search(r"^Cache hits +3 of 6$", client.run("status"), re.MULTILINE)

    space, figures = store.json("du"), metrics(client)
    assert figures.items() >= {f"{name}_total": value for name, value in expected.items()}.items()
    assert figures["disk_used_bytes"] == space["size"] == client.json("metrics")["disk_used_bytes"]
    assert figures["disk_shared_bytes"] == space["shared_size"] >= 1 << 20
    assert "disk_used_bytes" not in metrics(client, "--no-disk")

    client.run("prune", "--dry-run", "--keep-bytes", "0")
    client.run("prune", "--keep-bytes", "0")
    assert metrics(store).items() >= {"evictions_total": 2, "disk_used_bytes": 0}.items()


def test_the_bus_counts_for_those_who_may_manage(bus, connection):
    connection.call("Count", "a{sv}", {"pulls": 2, "spared-bytes": 7})
    with contextlib.closing(bus.connect(NOBODY)) as guest:
        with raises("AccessDenied"):
            guest.call("Count", "a{sv}", {"pulls": 1})
        assert guest.call("GetStatus").items() >= {
            "total-pulls": 2, "total-spared-bytes": 7, "total-downloaded-bytes": 0}.items()


@contextlib.contextmanager
def late_watcher(client, store, *options):
    """Gives a list, which at the end has the lines of what happened while the watcher was stopped."""
    def is_watching():
        store.run("label", "probe", f"time={os.urandom(4).hex()}")
        return select.select([watcher.stdout], [], [], 0.05)[0]

    lines = []
    store.run("create", "probe")
    with client.start("events", *options) as watcher:
        try:
            wait_until(is_watching, "the first event")
            watcher.send_signal(signal.SIGSTOP)
            yield lines
            store.run("create", "the-end")
            watcher.send_signal(signal.SIGCONT)
            while "the-end" not in (line := next(watcher.stdout).decode()):
                lines += [line] * ("probe" not in line)
        finally:
            watcher.kill()


def test_events_have_the_labels_of_layers_that_are_gone(client, store):
    with late_watcher(client, store, "--labels", "--json") as lines:
        client.run("create", "--label", "job=1", "web")
        client.run("mount", "web")
        client.run("label", "web", "state=done")
        client.run("umount", "web")
        client.run("rm", "web")
        store.run("create", "web")
        store.run("rm", "web")

    events = list(map(json.loads, lines))
    early, late = {"job": "1"}, {"job": "1", "state": "done"}
    assert all(event["labels_complete"] for event in events)
    assert [(event["event"], event["labels"]) for event in events] == [
        ("added", early), ("mounted", early), ("changed", late), ("unmounted", late), ("removed", late),
        ("added", {}), ("removed", {})]


def test_events_say_when_a_label_is_missing(store):
    with late_watcher(store, store, "--labels") as lines:
        store.run("create", "--label", "a=" + "x" * 2000, "--label", "job=\x1b[2J", "web")
        store.run("rm", "web")
    assert [line.split(None, 3)[3] for line in lines] == [
        "web  job=\\x1b[2J  (more labels are missing)\n"] * 2


@pytest.mark.parametrize("spare", [0, -1])
def test_an_event_has_the_room_that_the_manual_says(store, spare):
    name = "n" * 1024
    value = "x" * (1253 - len(name) - len("k") - 2 - spare)
    with late_watcher(store, store, "--labels", "--json") as lines:
        store.run("create", "--label", f"k={value}", name)
    event, = map(json.loads, lines)
    assert event["labels"] == ({"k": value} if spare == 0 else {})
    assert event["labels_complete"] == (spare == 0)


def test_a_tag_does_not_get_the_labels_of_its_layer(store, busybox):
    store.run("label", store.inspect("busybox")["chain_id"], "job=1")
    with late_watcher(store, store, "--labels", "--json") as lines:
        store.run("tag", "busybox", "other")
    event, = map(json.loads, lines)
    assert event["event"] == "tagged" and "labels" not in event


def test_the_bus_sends_labels_on_request(connection, monitor, service, store):
    store.run("create", "--label", "job=0", "early")
    monitor.until("LayerAdded", "early")
    connection.call("LabelEvents", "a{sv}", {})

    service.pause()
    store.run("create", "--label", "job=1", "web")
    store.run("rm", "web")
    service.resume()
    signals = monitor.until("LayerEvent", "removed")
    seen = [arguments for member, _, arguments in signals if member == "LayerEvent"]
    assert [(event, name, labels, complete) for event, name, _, labels, complete in seen] == [
        ("added", "web", {"job": "1"}, True), ("removed", "web", {"job": "1"}, True)]
