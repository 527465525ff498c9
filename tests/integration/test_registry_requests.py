# SPDX-License-Identifier: Apache-2.0
"""How many requests a transfer makes, and how long it waits for each."""
# ctest-labels: threads
import socket
import threading
import time

import pytest

from support.images import Image, encode, index, layer, pack, refuses, tags_of
from support.registries import FakeRegistry, closed_port
from support.system import DEADLINE
from support.tars import digest

APP = Image("a", "b")
PULL = "pull", "--plain-http"
PUSH = "push", "--plain-http"
IMPATIENT = "--timeout", "300ms", "--retries", "0"


@pytest.fixture
def registry():
    with FakeRegistry() as started:
        started.name = started.add(APP)
        yield started


def requests_of(registry, action):
    registry.log.clear()
    action()
    return [f"{seen.method} {seen.route}" for seen in registry.log]


def slowly(seconds):
    return lambda _: time.sleep(seconds)


def test_a_slow_cache_is_waited_for(store, registry):
    def late_body(request):
        request.reply(200, APP.packed[1], cut_after=0)
        time.sleep(0.8)
        return request.wfile.write(APP.packed[1])

    registry.on(f"manifests|{digest(APP.packed[0])}", slowly(0.8))
    registry.on(digest(APP.packed[1]), late_body)
    result = store.attempt(*PULL, *IMPATIENT, registry.name)
    assert result.stdout.decode().strip() == APP.chain_id
    assert b"is slow to answer; waiting for up to 3 s" in result.stderr
    assert len(registry.log) == 4


def test_a_dead_registry_gets_its_time_once(store):
    with socket.create_server(("127.0.0.1", 0)) as server:
        name = f"127.0.0.1:{server.getsockname()[1]}/app"
        refuses(store, *PULL, "--timeout", "50ms", "--retries", "0", name, cause="silent for 0.5 s")
        refuses(store, *PULL, "--timeout", "50ms", "--retries", "1", name, cause="silent for 0.05 s")
        refuses(store, "pull", "--timeout", "50ms", "--retries", "0", name, cause="silent for 0.05 s")


def test_a_slow_commit_is_waited_for(store, registry):
    store.import_tar(layer("new", 100000), "--tag", "app")
    registry.on("PUT", slowly(0.8))
    store.run(*PUSH, *IMPATIENT, "app", f"{registry.host}/new")
    assert len(registry.seen("PUT .*uploads")) == 2


@pytest.mark.parametrize("retries", ["0", "5"])
@pytest.mark.parametrize("how", ["gateway", "cut", "silence"])
def test_a_blob_that_has_arrived_is_not_sent_again(store, registry, how, retries):
    done = threading.Event()

    def unanswered(request):
        registry.content[f"/v2/new/blobs/{digest(request.body)}"] = request.body
        if how == "gateway":
            return request.reply(504)
        if how == "cut":
            request.connection.shutdown(socket.SHUT_RDWR)
        return done.wait(DEADLINE)

    store.import_tar(layer("new"), "--tag", "app")
    # A new connection each time, or libcurl would take a cut for a stale one and repeat the request.
    registry.on("POST", lambda request: request.reply(202, Location=f"{request.route}1", Connection="close"))
    registry.on("PUT .*uploads", unanswered, times=1)
    store.run(*PUSH, "--timeout", "100ms" if how == "silence" else "30", "--retries", retries, "app",
              f"{registry.host}/new")
    done.set()
    assert len(registry.seen("PUT .*uploads")) == 2


class Quay:
    """Links a blob only for a token that can read its source, and otherwise begins an upload."""

    def __init__(self, registry, closed=()):
        self.registry, self.closed = registry, closed
        registry.on(" /token", self.issue)
        registry.on(" /v2/", self.check)

    def issue(self, request):
        scopes = request.query["scope"]
        if any(scope.split(":")[1] in self.closed for scope in scopes):
            return request.reply(403)
        return request.reply(200, encode({"token": "+".join(scopes)}))

    def check(self, request):
        if not request.authorization:
            return request.refuse(401, "who?", WWW_Authenticate=f'Bearer realm="{self.registry.url}/token"')
        source, = request.query.get("from", [None])
        if f"repository:{source}:pull" not in request.authorization:
            return False
        blob, content = request.query["mount"][0], self.registry.content
        content[request.route.replace("uploads/", blob)] = content[f"/v2/{source}/blobs/{blob}"]
        return request.reply(201)


@pytest.mark.parametrize("closed", [[], ["app"]], ids=["open", "closed"])
def test_a_mount_comes_with_the_sources_scope(store, registry, closed):
    store.run(*PULL, registry.name)
    Quay(registry, closed)
    store.run(*PUSH, registry.name, f"{registry.host}/copy")
    uploaded = {digest(seen.body) for seen in registry.seen("PUT .*uploads")} - {digest(APP.config)}
    assert len(uploaded) == (2 if closed else 0)


@pytest.mark.parametrize("listed", [False, True], ids=["manifest", "index"])
def test_a_stored_image_costs_no_quota(either, registry, listed):
    root = index([APP.entry(stated=True)]) if listed else APP.manifest
    name = registry.add_manifest(root, "v1")
    assert "HEAD" not in str(requests_of(registry, lambda: either.run(*PULL, name)))

    registry.on("GET", lambda request: request.refuse(429, "quota used up", Retry_After=21600))
    assert requests_of(registry, lambda: either.run(*PULL, name)) == ["HEAD /v2/app/manifests/v1"]
    for pinned in {digest(root), digest(APP.manifest)}:
        assert requests_of(registry, lambda: either.run(*PULL, f"{name}@{pinned}")) == []
        assert f"{registry.host}/app@{pinned}" in tags_of(either)


@pytest.mark.parametrize("kind", ["config", "manifest"])
@pytest.mark.parametrize("damage", [lambda _: b"", bytes.upper], ids=["empty", "changed"])
def test_a_pull_replaces_a_damaged_document(store, registry, kind, damage):
    good = getattr(APP, kind)
    store.run(*PULL, registry.name)
    copies = [path for path in store.root.glob("layers/*/*") if path.is_file() and path.read_bytes() == good]
    copies[0].write_bytes(damage(good))

    assert store.run(*PULL, registry.name) == APP.chain_id
    assert {path.read_bytes() for path in copies} == {good}


def test_an_imported_digest_needs_no_registry(either):
    either.import_tar(pack(APP.layout()))
    assert either.run(*PULL, f"{closed_port()}/app@{digest(APP.manifest)}") == APP.chain_id


def test_a_tag_that_moves_is_followed(either, registry):
    newer = Image("a", "c")
    either.run(*PULL, "--tag", "kept", registry.name)
    registry.add(newer)
    assert either.run(*PULL, registry.name) == newer.chain_id

    registry.add(APP)
    assert requests_of(registry,
                       lambda: either.run(*PULL, registry.name)) == ["HEAD /v2/app/manifests/latest"]
    assert either.inspect(registry.name)["chain_id"] == APP.chain_id

    del registry.content["/v2/app/manifests/latest"]
    refuses(either, *PULL, registry.name, cause="404, manifest unknown")
    registry.on("", lambda request: request.reply(503))
    assert requests_of(registry,
                       lambda: refuses(either, *PULL, "--retries", "0", registry.name, cause="503")) == [
        "HEAD /v2/app/manifests/latest"]


def test_another_platform_of_a_stored_index(store, registry):
    foreign = Image("x", arch="s390x")
    registry.add(foreign, "foreign")
    name = registry.add_manifest(index([foreign.entry(stated=True), APP.entry(stated=True)]), "multi")
    store.run(*PULL, name)
    assert store.run(*PULL, "--platform", "linux/s390x", name) == foreign.chain_id
    assert len(registry.seen("GET .*/multi")) == 1


def test_mirrors_are_asked_with_head_too(store, registry):
    store.run(*PULL, registry.name)
    with FakeRegistry() as mirror:
        def pull():
            store.run(*PULL, "--mirror", closed_port(), "--mirror", mirror.host, registry.name)

        assert requests_of(registry, pull) == ["HEAD /v2/app/manifests/latest"]
        mirror.add(APP)
        assert requests_of(registry, pull) == [] and not mirror.seen("GET .*manifests")
