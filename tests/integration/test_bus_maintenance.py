# SPDX-License-Identifier: Apache-2.0
"""check, prune, du and settings through the service, and the service's own evictions."""
# ctest-labels: threads
import json
import os

import dbus
import pytest

from support.forms import own_files
from support.bus import JOB, raises
from support.images import layer, tags_of
from support.store import Store
from support.system import as_user, loop_filesystem, wait_until

MIB = 1 << 20


def add_images(store, *tags, size=1000):
    """The first is the least recently used."""
    for tag in tags:
        store.import_tar(layer(tag, size), "--tag", tag)


def test_check_finds_and_repairs(store, remote, connection):
    add_images(store, "base")
    assert remote.json("check", "--deep") == store.json("check", "--deep")

    (victim,) = own_files(store, "base")[0].iterdir()
    victim.write_bytes(victim.read_bytes().swapcase())
    direct, through = (client.attempt("--json", "check", "--deep") for client in (store, remote))
    assert (through.returncode, json.loads(through.stdout)) == (1, json.loads(direct.stdout))

    results = connection.wait(connection.start("Check", "a{sv}", {"deep": True}))
    assert (results["problems"], results["repaired"]) == (1, 0)
    assert [(kind, repaired) for _, kind, _, _, repaired in results["findings"]] == [("content", False)]

    store.run("rm", "base")
    store.run("create", "job")
    with open(store.root / "records", "r+b") as table:
        index = int(store.inspect("job")["id"]) & 0xFFFFFF
        table.seek(index // 8 * 8192 + index % 8 * 512)
        table.write(b"\xa5" * 512)
    assert store.attempt("check").returncode == 1
    assert "repaired" in remote.run("check", "--repair")
    store.run("check")


def test_prune_takes_what_a_direct_one_would(store, remote):
    add_images(store, "old", "used", "new")
    store.run("create", "job", "used")
    untagged = store.import_tar(layer("untagged"))

    for limit in ([], ["--keep-bytes", "0"], ["--unused-for", "0s"], ["--unused-for", "1h"]):
        assert remote.json("prune", "--dry-run", *limit) == store.json("prune", "--dry-run", *limit)

    assert [item["digest"] for item in remote.json("prune")["evicted"]] == [untagged]
    assert [item["tags"] for item in remote.json("prune", "--keep-bytes", "0")["evicted"]] == [
        ["old"],
        ["new"],
    ]
    assert tags_of(store) == ["used"]


def test_prune_with_busctl(bus, service, store):
    add_images(store, "old")
    [job] = bus.call("Prune", "a{sv}", 1, "keep-bytes", "t", 0)
    finished = False
    while not finished:
        finished, _, results = bus.call("Wait", "t", 0, path=job, interface=JOB)
    assert results["evicted"]["data"] == 1 and results["items"]["data"][0][-1] == ["old"]
    assert store.names() == []


def test_anyone_may_read_space_and_settings(bus, service, store):
    add_images(store, "one", "two")
    store.run("create", "job", "two")
    store.run("config", "--min-free-inodes", "7")
    user = {"prefix": as_user(), "env": {"LAMINA_BUS": bus.address}}

    theirs, ours = store.json("du", **user), store.json("du")
    for key in ("items", "size", "shared_size", "reclaimable_size"):
        assert theirs[key] == ours[key]
    assert store.json("config", **user) == store.json("config")
    store.fails("config", "--min-free-inodes", "0", cause="neither root nor", **user)


def test_settings(store, remote, connection, monitor):
    assert remote.json("config", "--min-free-bytes", "1M")["min_free_bytes"] == MIB
    assert store.json("config")["min_free_bytes"] == MIB
    monitor.until("SettingChanged", "min-free-bytes")

    remote.fails("config", "--min-free-bytes", "1000T", cause="the filesystem has only")
    with raises("NotFound", "colour"):
        connection.call("SetSetting", "sta{sv}", "colour", dbus.UInt64(1), {})


class TestEviction:
    """No laminactl that could evict runs after the disk has begun to fill."""

    @pytest.fixture
    def store(self, scratch):
        with loop_filesystem(scratch / "disk", megabytes=64, mkfs_options=["-N", "1024", "-m", "0"]) as disk:
            yield Store(disk / "store")

    @pytest.fixture
    def tree(self, store):
        add_images(store, "old", "kept", "used", "new", size=4 * MIB)
        store.run("label", "kept", "lamina.keep=1")
        store.run("create", "job", "used")
        return store.mount("job")

    @staticmethod
    def evicted(monitor, last):
        return [
            name for member, _, (name, *_) in monitor.until("ImageEvicted", last) if member == "ImageEvicted"
        ]

    def test_a_job_that_fills_the_disk(self, store, tree, monitor):
        def free():
            return os.statvfs(tree).f_bavail * os.statvfs(tree).f_frsize

        limit = free() - MIB
        store.run("config", "--min-free-bytes", limit, "--pull-grace", "0s")
        (tree / "output").write_bytes(bytes(3 * MIB))
        assert self.evicted(monitor, "old") == ["old"]
        wait_until(lambda: free() >= limit)
        assert tags_of(store) == ["kept", "new", "used"]

        # More than evicting can make up for.
        (tree / "more").write_bytes(bytes(10 * MIB))
        assert self.evicted(monitor, "new") == ["new"]
        assert tags_of(store) == ["kept", "used"] and (tree / "used").exists()

    def test_a_job_that_takes_the_inodes(self, store, tree, monitor):
        store.run("config", "--min-free-inodes", os.statvfs(tree).f_favail - 10)
        for i in range(11):
            (tree / f"output-{i}").touch()
        assert self.evicted(monitor, "old") == ["old"]

    def test_a_disk_that_filled_while_no_service_ran(self, store, tree, service, monitor):
        service.stop()
        store.run("config", "--min-free-inodes", os.statvfs(tree).f_favail + 1)
        service.start()
        assert self.evicted(monitor, "old") == ["old"]
