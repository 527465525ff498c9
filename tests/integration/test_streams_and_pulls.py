# SPDX-License-Identifier: Apache-2.0
"""Arriving layers whose real ones come another way, and a registry that falls silent."""
# ctest-labels: threads
import pytest

from support import tars
from support.chunked import Chunked, frame, skippable
from support.images import pack, tags_of
from support.jobs import running
from support.streams import BALLAST, STREAM, arriving, content, held_layer
from support.streams import holding_registry, streaming_store  # noqa: F401
from support.system import wait_until


def tar_with(*entries):
    return tars.make_tar(tars.file(BALLAST, content(BALLAST)), *entries)


TRUE = tar_with(tars.file("file", "true")) + bytes(512)
SHOWN = {
    "truth": TRUE,
    "content": tar_with(tars.file("file", "fake")) + bytes(512),
    "name": tar_with(tars.file("fake", "true")) + bytes(512),
    "shorter": TRUE[:-512],
    "longer": TRUE + bytes(512),
}


@pytest.fixture(scope="module")
def top():
    return Chunked(tars.make_tar(*tars.busybox_entries()))


def two_faced(shown):
    """The whole blob gives TRUE. The table gives `shown`, from frames that other readers skip."""
    layer = Chunked(shown)
    frames = frame(TRUE) + skippable(bytes(layer.frames))
    for entry in layer.files.values():
        for key in "offset", "endOffset":
            entry[key] += len(frames) - len(layer.frames)
    layer.tar, layer.frames = TRUE, frames
    return layer


def refuse_ballast(registry):
    """A hook that makes the background fail."""
    def hook(request):
        return request.headers["Range"] and BALLAST in registry.files_of(request) and request.refuse(404, "")
    return hook


def assert_verdict(store, ask, shown):
    assert ask.job.returncode == (0 if shown == "truth" else 125)
    assert ("mine" in " ".join(tags_of(store))) == (shown == "truth")
    assert not arriving(store)


@pytest.mark.parametrize("shown", ["truth", "content"])
def test_the_whole_blob_is_compared_with_what_was_shown(store, registry, top, shown):
    name, _ = registry.publish(two_faced(SHOWN[shown]), top)
    with running(store, *STREAM, "--commit", "mine", name) as ask:
        assert ask("cat /file") == ("true" if shown == "truth" else "fake")
        registry.on("/blobs/", lambda request: request.headers["Range"] and request.refuse(416, "no ranges"))
        registry.release()
    assert_verdict(store, ask, shown)
    assert store.run("run", name, "cat", "/file") == "true"


@pytest.mark.parametrize("shown", SHOWN)
def test_a_plain_pull_is_compared_with_what_was_shown(store, registry, top, shown):
    """The job's own fetch has failed, so the pull is the one to import."""
    name, _ = registry.publish(two_faced(SHOWN[shown]), top)
    registry.hooks.insert(0, refuse_ballast(registry))
    with running(store, *STREAM, "--commit", "mine", name) as ask:
        assert "cannot complete the image" in ask.job.stderr.readline()
        registry.release()
        store.run("pull", "--plain-http", "--whole", name)
    assert_verdict(store, ask, shown)


@pytest.mark.parametrize("shown", ["truth", "content"])
def test_a_job_that_commits_nothing_learns_it_too(store, registry, top, shown):
    """An import of the image knows nothing of arriving layers."""
    name, image = registry.publish(two_faced(SHOWN[shown]), top)
    registry.hooks.insert(0, refuse_ballast(registry))
    with running(store, *STREAM, name) as ask:
        assert "cannot complete the image" in ask.job.stderr.readline()
        store.run("import", "--tag", "loaded", "-", input=pack(image.layout()))
    assert ask.job.returncode == (0 if shown == "truth" else 125)
    assert not arriving(store)


def test_a_layer_that_was_imported_from_its_files_needs_no_comparison(store, registry, top):
    name, _ = registry.publish(Chunked(TRUE), held_layer(tars.file("last", "x")), top)
    registry.held = {"last"}
    with running(store, *STREAM, name):
        wait_until(lambda: len([*store.root.glob("layers/*/confirmed")]) == 1, "the lowest layer")
        assert not tags_of(store)


def test_an_arriving_layer_is_no_image_and_a_pull_through_the_service_retires_it(store, remote, registry):
    name, _ = registry.publish(Chunked(TRUE))
    store.run("exec", *STREAM, name, "--", "true")
    layer, = arriving(store)
    store.run("create", "job")

    advice = r"only stands in for a streamed layer \(pull \S+/app@sha256:\w+, and use that\)"
    for client in store, remote:
        client.fails("tag", layer, "mine", cause=advice)
        client.fails("push", "--plain-http", layer, name, cause=advice)
        client.fails("import", "--parent", layer, "-", input=TRUE, cause=advice)
    store.fails("commit", "--rebase", layer, "job", cause=advice)
    assert "on the disk" not in store.run("inspect", layer) and store.inspect(layer)["disk_size"] is None

    registry.release()
    remote.run("pull", "--plain-http", name)
    assert not arriving(store)


def test_after_one_file_has_timed_out_others_do_not_wait(store, registry, top):
    names = [f"file-{n}" for n in range(4)]
    store.import_tar(top.tar)
    name, _ = registry.publish(top, held_layer(*(tars.file(it, content(it)) for it in names)))
    registry.hooks.insert(0, refuse_ballast(registry))
    with running(store, *STREAM, "--retries", "0", "--timeout", "300ms", name) as ask:
        while "cannot complete the image" not in (line := ask.job.stderr.readline()):
            assert line
        registry.held |= set(names)
        assert ask("cat /file-* 2>&1").count("Input/output error") == len(names)
        assert +registry.waiting == {"file-0": 1}

        registry.release()
        wait_until(lambda: ask("cat /file-3 2>/dev/null || sleep 0.5") == content("file-3"), "the recovery")
