# SPDX-License-Identifier: Apache-2.0
"""The disk that cleans itself, without the service: imports and pulls evict to keep the minimum free."""
import concurrent.futures
import contextlib
import json
import os
import select

import pytest

from support import needs_long, tars
from support.images import Image, files_of, pack, tags_of
from support.registries import FakeRegistry
from support.store import Store
from support.system import loop_filesystem, wait_until

MB = 1 << 20


@contextlib.contextmanager
def small_store(scratch, kind="ext4", megabytes=64, inodes=8192):
    options = ["-b", "4096", "-m", "0", "-N", str(inodes)] if kind == "ext4" else []
    with loop_filesystem(scratch / "disk", kind, megabytes, options) as disk:
        store = Store(disk / "store")
        store.run("status")
        yield store
        store.run("check")


@pytest.fixture
def store(scratch):
    with small_store(scratch) as made:
        yield made


def free_bytes(store):
    return store.json("du")["free_bytes"]


def layer(name, megabytes):
    return tars.make_tar(tars.file(name, name.encode().ljust(megabytes * MB, b".")))


def add(store, tag, megabytes=8):
    store.import_tar(layer(tag, megabytes), "--format", "layer", "--tag", tag)


def leave_room_for(store, megabytes):
    """Sets the minimum so that this much more fits. Returns it."""
    minimum = free_bytes(store) - megabytes * MB
    store.run("config", "--min-free-bytes", minimum)
    return minimum


@contextlib.contextmanager
def evictions(store):
    """Gives a list, which has the names that the events of a block report as evicted once it has ended."""
    names = []
    with store.start("--json", "events", bufsize=0) as watcher:
        try:
            wait_until(lambda: store.run("config", "--pull-grace", "60")
                       and select.select([watcher.stdout], [], [], 0)[0], "the watcher")
            yield names
            store.run("create", "last")
            while (event := json.loads(watcher.stdout.readline())).get("name") != "last":
                names += [event["name"]] if event["event"] == "evicted" else []
        finally:
            watcher.kill()


def test_settings_last(store):
    def settings():
        config = store.json("config")
        return [config[name] for name in ("min_free_bytes", "min_free_inodes", "pull_grace_usec")]

    assert settings() == [0, 0, 60 * 10**6]
    store.run("config", "--min-free-bytes", "2MiB", "--min-free-inodes", "100", "--pull-grace", "5s")
    store.fails("config", "--min-free-bytes", "1T", cause="has only .* bytes")
    store.fails("config", "--min-free-inodes", "many", cause="min-free-inodes", status=2)
    os.unlink(store.json("status")["segment"])
    assert settings() == [2 * MB, 100, 5 * 10**6]


def test_an_import_evicts_the_least_recently_used(store):
    minimum = leave_room_for(store, 28)
    for tag in "abc":
        add(store, tag)
    files_of(store, "a")

    with evictions(store) as evicted:
        add(store, "d")
        add(store, "e")
    assert evicted == ["b", "c"]
    assert tags_of(store) == ["a", "d", "e"] and free_bytes(store) >= minimum


def test_the_copy_of_a_piped_archive_gets_room_too(store):
    for tag in "abcde":
        add(store, tag)
    store.run("config", "--min-free-bytes", 2 * MB)
    assert free_bytes(store) < 16 * MB
    store.import_tar(pack(Image(layer("piped", 16), compress=False).layout("piped")))
    assert files_of(store, "piped") == ["piped"]


def test_a_large_file_that_differs_from_its_donor_only_at_its_end_gets_room(store):
    """Up to there it is only compared, and then all of it is written at once."""
    def build(end):
        return tars.make_tar(*(tars.file(f"{n}", f"{n}".ljust(9000)) for n in range(40)),
                             tars.file("large", end.rjust(16 * MB, b".")))

    for tag in "abc":
        add(store, tag)
    store.import_tar(build(b"old"), "--tag", "old")
    store.run("config", "--min-free-bytes", 2 * MB)
    assert free_bytes(store) < 16 * MB

    store.import_tar(build(b"new"), "--tag", "new")
    assert tags_of(store) == ["b", "c", "new", "old"]


def test_inodes(scratch):
    with small_store(scratch, inodes=1024) as store:
        store.run("config", "--min-free-inodes", "200")
        for tag in "abcdefgh":
            store.import_tar(tars.make_tar(*(tars.file(f"{tag}{n}", f"{tag}{n}") for n in range(250))),
                             "--tag", tag)
            assert os.statvfs(store.root).f_favail >= 200
        assert {"g", "h"} <= set(tags_of(store)) <= {"f", "g", "h"}


def test_what_is_in_use_stays_and_the_reserve_is_used(store):
    for tag in "mounted", "parent", "kept", "idle":
        add(store, tag, 4)
    store.mount("mounted")
    store.run("create", "job", "parent")
    store.run("label", "kept", "lamina.keep=")
    minimum = leave_room_for(store, 0)

    add(store, "new")
    assert tags_of(store) == ["kept", "mounted", "new", "parent"] and free_bytes(store) < minimum


def test_what_cannot_fit_is_refused(store):
    store.run("config", "--min-free-bytes", 8 * MB)
    store.fails("import", "-", input=layer("huge", 70), cause='"huge".*No space left')
    assert os.listdir(store.root / "layers") == []


def test_a_lack_of_inodes_names_one_entry(scratch):
    with small_store(scratch, inodes=512) as store:
        data = tars.make_tar(*(tars.file(f"etc/{n}", str(n)) for n in range(1000)))
        store.fails("import", "-", input=data, cause=r'input: entry "etc/\d+": cannot create it: No space')
        assert os.listdir(store.root / "layers") == []


@pytest.mark.parametrize("through_service", [False, True])
def test_a_pulled_image_waits_for_its_job(request, store, through_service):
    client = request.getfixturevalue("remote") if through_service else store
    with FakeRegistry() as registry:
        client.run("pull", "--plain-http", name := registry.add(Image(layer("pulled", 8))))
    if through_service:
        request.getfixturevalue("service").stop()
    leave_room_for(store, 6)

    add(store, "a")
    assert tags_of(store) == [name, "a"]
    store.run("exec", name, "true")
    add(store, "b", 16)
    assert tags_of(store) == ["b"]


def test_the_base_of_a_pull_is_not_evicted_under_it(store):
    base = layer("base", 8)
    with FakeRegistry() as registry:
        store.import_tar(base, "--tag", "oldest")
        add(store, "other")
        leave_room_for(store, 4)
        store.run("pull", "--plain-http", name := registry.add(Image(base, layer("top", 8))))
        assert len(registry.seen("/blobs/")) == 2  # the config and the top
    assert "other" not in tags_of(store) and files_of(store, name) == ["base", "top"]


@pytest.mark.parametrize("kind, megabytes", [("ext4", 48), pytest.param("xfs", 320, marks=needs_long)])
def test_five_times_the_disk(scratch, busybox_tar, kind, megabytes):
    """Three workers pull and run 40 images, each an eighth of the disk."""
    size = megabytes // 8
    with small_store(scratch, kind, megabytes) as store, FakeRegistry() as registry:
        store.run("config", "--min-free-bytes", size * MB)

        def job(number):
            image = Image(busybox_tar.read_bytes(), layer(f"data-{number}", size), compress=False)
            name = registry.add(image, f"v{number}")
            store.run("pull", "--plain-http", name)
            script = "head -c 500000 /bin/busybox >/output; stat -c %s /data-*"
            return store.run("run", name, "--", "sh", "-ec", script)

        with concurrent.futures.ThreadPoolExecutor(3) as pool:
            assert list(pool.map(job, range(40))) == [str(size * MB)] * 40
        assert len(tags_of(store)) > 1
