# SPDX-License-Identifier: Apache-2.0
"""prune and du."""
import contextlib
import os
import random
import select
import signal
import subprocess

import pytest

from support import needs_crash_points, tars
from support.images import Image, files_of, pack, tags_of
from support.store import Store
from support.system import DEADLINE, loop_filesystem

BLOCK = 4096
UNIT = 29 * BLOCK  # of disk for one layer(): its file, two directories, and two small files of the store's


def layer(name):
    return tars.make_tar(tars.file(name, name.encode().ljust(UNIT - 4 * BLOCK, b".")))


def add(store, tag, *layers):
    """Imports an image of layers of one UNIT each, by default one of its own."""
    store.import_tar(pack(Image(*map(layer, layers or [tag]), author=tag).layout()), "--tag", tag)


def use(store, ref):
    store.run("create", "--volatile", "user", ref)
    store.run("rm", "user")


def prune(store, *options):
    """Gives the tags, or else the digest, of each that went. A dry run must have foretold just that."""
    before, size = store.contents(), store.json("du")["size"]
    foretold = store.json("prune", "--dry-run", *options)
    assert store.contents() == before

    result = store.json("prune", *options)
    assert result == foretold
    assert store.json("du")["size"] == result["remaining_size"] == size - result["freed_size"]
    store.run("check")
    return [",".join(item["tags"]) or item["digest"] for item in result["evicted"]]


def test_without_a_limit_only_what_has_no_tag_goes(store):
    add(store, "app", "old")
    old, = store.json("du")["items"]
    add(store, "app", "new")
    bare = store.import_tar(layer("bare"))
    above = store.import_tar(layer("above"), "--parent", bare)

    assert prune(store) == [old["digest"], bare, above]
    assert files_of(store, "app") == ["new"]
    assert len(store.names()) == 1 and len(os.listdir(store.root / "layers")) == 2


def test_an_untagged_base_stays_below_an_image(store):
    base = store.import_tar(layer("base"))
    store.import_tar(layer("app"), "--parent", base, "--tag", "app")
    assert prune(store) == [base]
    assert (files_of(store, "app"), files_of(store, base)) == (["app", "base"], ["base"])
    assert prune(store) == []


def test_a_budget_takes_the_least_recently_used(directory_form, store):
    for tag in "abcde":
        add(store, tag)
    store.run("tag", "d", "d2")
    use(store, "a")
    files_of(store, "b")
    add(store, "c")

    assert prune(store, "--keep-bytes", 5 * UNIT) == []
    assert prune(store, "--keep-bytes", 3 * UNIT - 1) == ["e", "d,d2", "a"]
    assert prune(store, "--keep-bytes", 0) == ["b", "c"]
    assert os.listdir(store.root / "layers") == []


def test_an_image_that_would_free_nothing_stays(directory_form, store):
    add(store, "base")
    add(store, "other")
    add(store, "twin", "other")
    add(store, "app", "base", "app")
    assert prune(store, "--keep-bytes", 2 * UNIT) == ["other", "twin"]


def test_last_use_survives_the_segment(directory_form, store):
    for tag in "ab":
        add(store, tag)
    use(store, "a")
    before = store.json("du")["items"]
    os.unlink(store.json("status")["segment"])
    assert store.json("du")["items"] == before
    assert prune(store, "--keep-bytes", UNIT) == ["b"]


def test_an_age(store):
    for tag in "ab":
        add(store, tag)

    # The file of last uses has an id and a time for each slot.
    old = int(store.inspect("a")["id"])
    os.unlink(store.json("status")["segment"])
    with open(store.root / "last-use", "r+b") as file:
        file.seek((old & 0xffffff) * 16)
        file.write(old.to_bytes(8, "little") + (10**15).to_bytes(8, "little"))

    assert prune(store, "--unused-for", "7d") == ["a"]
    assert prune(store, "--unused-for", "0") == ["b"]


def test_what_is_in_use_or_labelled_stays(store):
    for tag in "mounted", "base", "kept", "idle":
        add(store, tag)
    add(store, "parent", "base", "parent")
    bare = store.import_tar(layer("bare"), "--label", "lamina.keep")
    store.import_tar(pack(Image(layer("labelled")).layout()), "--tag", "labelled", "--label", "lamina.keep=1")
    store.run("label", "kept", "lamina.keep=")
    store.run("create", "job", "parent")
    store.mount("mounted")

    assert prune(store, "--keep-bytes", 0, "--unused-for", 0) == ["idle"]
    assert b"remain are in use or labelled" in store.attempt("prune", "--keep-bytes", 0).stderr
    assert tags_of(store) == ["base", "kept", "labelled", "mounted", "parent"]
    assert {bare, "job"} < set(store.names())


def test_what_a_killed_job_left_goes(store, busybox):
    with store.start("exec", "busybox", "--", "sh", "-c", "echo; exec cat", stdin=subprocess.PIPE) as job:
        job.stdout.readline()
        assert prune(store, "--keep-bytes", 0) == []

        # Either of its two processes would clean up after the other.
        keeper = os.pidfd_open(int(subprocess.check_output(["pgrep", "--parent", str(job.pid)])))
        job.send_signal(signal.SIGSTOP)
        signal.pidfd_send_signal(keeper, signal.SIGKILL)
        job.kill()
        assert select.select([keeper], [], [], DEADLINE)[0]
        os.close(keeper)
    store.run("prune", "--keep-bytes", 0)
    assert os.listdir(store.root / "layers") == []


@pytest.mark.parametrize("seed", range(3))
def test_random_stores_against_a_model(directory_form, store, seed):
    chance = random.Random(seed)
    stacks = {f"i{n}": tuple(chance.choices("ab", k=chance.randint(1, 3))) for n in range(7)}
    for tag, stack in stacks.items():
        add(store, tag, *stack)
    busy = chance.choice(list(stacks))
    store.run("create", "job", busy)

    def size(tags):
        return UNIT * len({stacks[tag][:n + 1] for tag in tags for n in range(len(stacks[tag]))})

    for budget in 5 * UNIT, 3 * UNIT, UNIT:
        prune(store, "--keep-bytes", budget)
        assert store.json("du")["size"] == size(tags_of(store)) <= max(budget, size([busy]))
        assert busy in tags_of(store)


@pytest.mark.parametrize("lacking", ["blocks", "inodes"])
def test_a_full_disk(scratch, lacking):
    with loop_filesystem(scratch / "disk", megabytes=16, mkfs_options=["-N", "128", "-m", "0"]) as disk:
        store = Store(disk / "store")
        store.import_tar(layer("a"), "--tag", "a" * 900)
        store.import_tar(layer("b"), "--label", "note=" + "b" * 900)
        os.unlink(store.json("status")["segment"])

        with contextlib.suppress(OSError):
            for n in range(1000):
                (disk / str(n)).write_bytes(bytes(1 << 20 if lacking == "blocks" else 0))
        with contextlib.suppress(OSError), open(disk / "0", "ab", buffering=0) as file:
            while lacking == "blocks":
                file.write(bytes(1024))
        space = os.statvfs(disk)
        assert (space.f_bavail if lacking == "blocks" else space.f_favail) < 4

        assert len(prune(store, "--keep-bytes", 0)) == 2
        assert os.listdir(store.root / "layers") == os.listdir(store.root / "overflow") == []


@needs_crash_points
def test_a_killed_prune_leaves_a_sound_store(store):
    add(store, "a")
    assert store.attempt("prune", "--keep-bytes", 0,
                         env={"LAMINA_CRASH_AT": "evict-unpinned"}).returncode == -signal.SIGKILL
    store.run("check", "--deep")
    assert prune(store, "--keep-bytes", 0) == ["a"]


@contextlib.contextmanager
def halfway(store, *options):
    """The block runs once a prune has made its plan, and has begun to evict the first item."""
    with store.start("prune", *options, env={"LAMINA_STOP_AT": "evict-unpinned"}) as process:
        try:
            assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
            yield
            # Only once: a stray one would disturb LeakSanitizer, which stops threads itself.
            process.send_signal(signal.SIGCONT)
            assert process.wait() == 0
        finally:
            process.kill()


@needs_crash_points
def test_an_image_that_is_tagged_during_a_prune_stays(store):
    for version in ("first", "second", "third", "current"):
        add(store, "app", version)
    _, second, _, _ = store.json("du")["items"]
    with halfway(store):
        store.run("tag", second["digest"], "two")
    assert tags_of(store) == ["app", "two"] and len(store.json("du")["items"]) == 2


@needs_crash_points
def test_what_is_labelled_or_tagged_again_during_a_prune_stays(store):
    for tag in "abcd":
        add(store, tag)
    with halfway(store, "--keep-bytes", 0):
        store.run("label", "b", "lamina.keep")
        store.run("tag", "c", "c2")
    assert tags_of(store) == ["b", "c", "c2"]


def test_du(directory_form, store):
    add(store, "one", "base", "one")
    add(store, "two", "base", "two")
    bare = store.import_tar(layer("bare"))
    store.run("create", "job", "one")
    (store.mount("job") / "output").write_bytes(b"x" * 3 * UNIT)

    usage = store.json("du", "--writable")
    assert [(item["tags"] or item["digest"], item["size"], item["own_size"], item["in_use"])
            for item in usage["items"]] == [(["two"], 2 * UNIT, UNIT, False), (bare, UNIT, UNIT, False),
                                            (["one"], 2 * UNIT, 0, True)]
    assert (usage["size"], usage["shared_size"], usage["reclaimable_size"]) == (4 * UNIT, UNIT, 2 * UNIT)
    job, = usage["writable"]
    assert job["name"] == "job" and 3 * UNIT <= job["size"] < 4 * UNIT

    lines = store.run("du", "--writable").splitlines()
    assert [line.split()[:2] for line in lines[1:5]] == [["two", "image"], [bare[7:19], "layer"],
                                                         ["one", "image"], ["job", "writable"]]


def test_bad_limits_remove_nothing(store):
    bare = store.import_tar(layer("bare"))
    store.fails("prune", "--keep-bytes", "lots", cause="keep-bytes", status=2)
    store.fails("prune", "--unused-for", "-1", cause="unused-for", status=2)
    assert store.names() == [bare]
