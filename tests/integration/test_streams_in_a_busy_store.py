# SPDX-License-Identifier: Apache-2.0
"""Streams beside tags that move, and on a disk that cleans itself."""
# ctest-labels: threads
import os
import re

import pytest

from support import tars
from support.chunked import Chunked
from support.images import chain_id
from support.jobs import running
from support.streams import BALLAST, STREAM, content, held_layer, store_in
from support.streams import holding_registry, streaming_store  # noqa: F401
from support.system import loop_filesystem, wait_until


def version(number, ballast=BALLAST):
    return Chunked(tars.make_tar(tars.file(ballast, content(f"ballast {number}")), *tars.busybox_entries(),
                                 tars.file("version", str(number))))


@pytest.mark.parametrize("mover", ["pull", "import"])
def test_a_stream_does_not_move_a_tag_back(store, registry, mover):
    old, new = version(1), version(2, ballast="free")
    name, _ = registry.publish(old)
    with running(store, *STREAM, "--commit", "result", name) as ask:
        if mover == "pull":
            registry.publish(new)
            store.run("pull", "--plain-http", name)
        else:
            store.import_tar(new.tar, "--tag", name)
        registry.release()
    assert ask.job.returncode == 0
    assert store.run("run", name, "cat", "/version") == "2"
    assert store.run("run", "result", "cat", "/version") == "1"

    store.run("rm", "result")
    store.run("prune")
    assert store.names("--all") == [chain_id([new.tar])]


def test_a_stream_moves_a_tag_that_an_older_stream_has_just_set(store, registry):
    registry.held = {"first", "second"}
    name, _ = registry.publish(version(1, "first"))
    with running(store, *STREAM, name):
        registry.publish(version(2, "second"))
        with running(store, *STREAM, "--commit", "result", name):
            registry.release("first")
            wait_until(lambda: store.attempt("inspect", name).returncode == 0, "the older image")
            registry.release()
    assert store.run("run", name, "cat", "/version") == "2"


def test_a_file_that_a_job_waits_for_evicts(scratch, registry):
    wanted = content("wanted", 6 << 20)
    name, _ = registry.publish(held_layer(*tars.busybox_entries(), tars.file("wanted", wanted)))
    with loop_filesystem(scratch / "disk", megabytes=32) as disk:
        with store_in(disk) as store:
            room = os.statvfs(disk)
            old = tars.file("old", b"x" * (room.f_bfree * room.f_frsize - (7 << 20)))
            store.import_tar(tars.make_tar(old), "--tag", "old")
            store.run("config", "--min-free-bytes", "1M", "--pull-grace", "0")
            assert store.run("run", *STREAM, name, "cat", "/wanted") == wanted
            store.fails("inspect", "old", cause="no layer or image")


def test_a_kept_layer_tells_what_to_pull_after_its_tag_has_moved(store, registry):
    name, _ = registry.publish(version(1))
    assert store.attempt("run", *STREAM, "--keep-on-failure", "--name", "kept", name, "false").returncode == 1
    registry.publish(version(2))
    registry.release()

    advice = re.search(r"\(pull (\S+)\)", store.attempt("mount", "kept").stderr.decode())
    store.run("pull", "--plain-http", advice[1])
    assert store.run("run", "--in-place", "kept", "cat", "/version") == "1"
    store.run("rm", "kept")


def test_a_lower_layer_that_is_a_directory_is_named(store, registry):
    lower, upper = version(1), Chunked(tars.make_tar(tars.file("version", "2")))
    store.run("config", "--layer-form", "directory")
    store.import_tar(lower.tar)
    store.run("config", "--layer-form", "shared")
    registry.release()

    result = store.attempt("run", *STREAM, registry.publish(lower, upper)[0], "cat", "/version")
    assert result.stdout == b"2" and b"has layer 1 as a directory (see laminactl convert)" in result.stderr
