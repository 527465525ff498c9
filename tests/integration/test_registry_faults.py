# SPDX-License-Identifier: Apache-2.0
"""Pull and push against a registry that throttles, cuts connections, lies, or stands behind others."""
# ctest-labels: threads
import re
import signal
import socket
import threading
import time

import pytest

from support import needs_long
from support.images import INDEX, Image, descriptor, encode, files_of, index, layer, pack, refuses, tags_of
from support.registries import FakeRegistry, closed_port
from support.system import DEADLINE, wait_until
from support.tars import digest

APP = Image("a", layer("b", 300000), "c")
BIG = APP.packed[1]
PULL = "pull", "--plain-http"
PUSH = "push", "--plain-http"


@pytest.fixture
def registry():
    with FakeRegistry() as started:
        started.name = started.add(APP)
        yield started


@pytest.fixture
def other():
    with FakeRegistry() as started:
        yield started


@pytest.fixture
def gate():
    """An event for handlers to wait on, which lets them go when the test ends."""
    event = threading.Event()
    yield event
    event.set()


def stall(request, gate):
    request.reply(200, BIG, cut_after=100000)
    return gate.wait(DEADLINE)


def test_platform_choice_reads_one_manifest(store, registry):
    foreign = Image("x", arch="s390x")
    registry.add(foreign, "foreign")
    listed = index([foreign.entry(stated=True), APP.entry(stated=True)])
    name = registry.add_manifest(listed, "multi")

    assert store.run(*PULL, name) == APP.chain_id
    assert not registry.seen(digest(foreign.manifest))
    assert store.run(*PULL, "--platform", "linux/s390x", f"{name}@{digest(listed)}") == foreign.chain_id
    assert store.run(*PULL, registry.add_manifest(index([descriptor(INDEX, listed)]),
                                                  "nested")) == APP.chain_id
    refuses(store, *PULL, "--platform", "linux/riscv64", name, cause="only for linux/s390x, linux/")
    refuses(store, *PULL, "--platform", "linux/s390x", registry.name,
            cause="image is for .*, not linux/s390x")


def test_known_image_costs_one_request(store, registry):
    store.import_tar(pack(APP.layout()))
    assert store.run(*PULL, registry.name) == APP.chain_id
    assert [seen.route for seen in registry.log] == ["/v2/app/manifests/latest"]


def test_layer_on_another_base_is_not_downloaded(store, registry):
    store.run(*PULL, registry.name)
    moved = Image("new", APP.layers[1], "new")
    assert store.run(*PULL, registry.add(moved, "moved")) == moved.chain_id
    assert [len(registry.seen(digest(data))) for data in moved.packed] == [1, 1, 1]

    for path in [*store.root.glob("layers/*/fs/b"), *store.root.glob("data/*/*")]:
        path.write_text("damaged")
    again = Image("newer", APP.layers[1])
    assert store.run(*PULL, registry.add(again, "again")) == again.chain_id
    assert len(registry.seen(digest(BIG))) == 2


def test_layers_download_at_once(store, registry):
    together = threading.Barrier(3, timeout=DEADLINE)
    registry.on("|".join(map(digest, APP.packed)), lambda _: together.wait() < 0)
    assert store.run(*PULL, "--retries", "0", registry.name) == APP.chain_id


@needs_long
def test_a_layer_that_waits_for_its_parent_is_not_downloaded_again(store, registry):
    def trickle(request):
        """Takes longer than the 10 s after which a silent import counts as stalled."""
        request.reply(200, BIG, cut_after=0)
        for start in range(0, len(BIG), step := len(BIG) // 120):
            request.wfile.write(BIG[start:start + step])
            time.sleep(0.1)
        return True

    registry.on(digest(BIG), trickle)
    with store.start(*PULL, registry.name) as other:
        assert store.run(*PULL, registry.name) == APP.chain_id and other.wait(DEADLINE) == 0
    assert [len(registry.seen(digest(blob))) for blob in APP.packed] == [1, 1, 1]


def test_retry_after_is_honoured(store, registry):
    times = []
    registry.on("manifests", lambda _: times.append(time.monotonic()))
    registry.on("manifests", lambda request: request.refuse(429, "slow down", Retry_After=1), times=1)
    registry.on(digest(BIG), lambda request: request.reply(503, b"<html>"), times=2)
    assert store.run(*PULL, registry.name) == APP.chain_id
    assert times[1] - times[0] >= 1


def test_retries_end(store, registry):
    registry.on(digest(BIG), lambda request: request.refuse(500, "disk on fire\x1b[2J"))
    refuses(store, *PULL, "--retries", "2", registry.name, cause="layer 2 .*status 500, disk on fire")
    assert len(registry.seen(digest(BIG))) == 3

    registry.on("manifests", lambda request: request.refuse(429, "quota used up", Retry_After=21600))
    refuses(store, *PULL, registry.name, cause="too many requests.*quota used up.*21600 s")
    refuses(store, *PULL, f"{closed_port()}/app", cause="cannot connect to 127.0.0.1")


@pytest.mark.parametrize("length", [{}, {"Content_Length": None}], ids=["sized", "unsized"])
def test_cut_download_resumes(store, registry, length):
    registry.on(digest(BIG), lambda request: request.reply_range(BIG, cut_after=120000, **length))
    assert store.run(*PULL, "--retries", "1", registry.name) == APP.chain_id
    assert [seen.headers["Range"]
            for seen in registry.seen(digest(BIG))] == [None, "bytes=120000-", "bytes=240000-"]


def test_server_without_ranges(store, registry):
    registry.on(digest(BIG), lambda request: request.reply(200, BIG, cut_after=100000), times=3)
    registry.on(digest(BIG), lambda request: request.reply(200, BIG))
    refuses(store, *PULL, "--retries", "1", registry.name, cause="layer 2 .*connection .* was cut")
    assert store.run(*PULL, registry.name) == APP.chain_id


def test_wrong_range(store, registry):
    registry.on(digest(BIG), lambda request: request.reply(200, BIG, cut_after=1000), times=1)
    registry.on(digest(BIG),
                lambda request: request.reply(206, BIG[2000:], Content_Range="bytes 2000-3000/*"))
    refuses(store, *PULL, registry.name, cause="another range than the one from byte 1000")


def test_cut_before_and_in_a_manifest(store, registry):
    registry.on("manifests", lambda request: request.connection.shutdown(socket.SHUT_RDWR) or True, times=1)
    registry.on("manifests", lambda request: request.reply(200, APP.manifest, cut_after=50), times=1)
    assert store.run(*PULL, registry.name) == APP.chain_id


def test_silent_connection(store, registry, gate):
    registry.on(digest(BIG), lambda request: stall(request, gate), times=1)
    assert store.run("--timeout", "1", *PULL, registry.name) == APP.chain_id
    assert registry.seen(digest(BIG))[-1].headers["Range"] == "bytes=100000-"


LIES = {
    "layer": (digest(BIG), BIG[:9] + b"\x07" + BIG[10:], "layer 2 .*wrong digest"),
    "long layer": (digest(BIG), BIG + bytes(10), "layer 2 .*size is more than"),
    "short layer": (digest(BIG), BIG[:-10], "layer 2 .*should be"),
    "config": (digest(APP.config), APP.config.replace(b"linux", b"Linux"), "config .*wrong digest"),
    "page": ("manifests", b"<html>Sign in</html>", "manifest: not valid JSON"),
    "huge manifest": ("manifests", b" " * (5 << 20), "limit of 4 MiB"),
    "artifact": ("manifests", encode({"config": descriptor("application/x-chart",
                                                           b"")}), "not a container image"),
}


@pytest.mark.parametrize("case", LIES)
def test_wrong_content(store, registry, case):
    pattern, data, cause = LIES[case]
    registry.on(pattern, lambda request: request.reply(200, data))
    refuses(store, *PULL, registry.name, cause=cause)


def test_wrong_manifest_or_diff_id(store, registry):
    liar = Image("a", "b", rootfs={"type": "layers", "diff_ids": [digest(layer("a")), digest(layer("x"))]})
    refuses(store, *PULL, registry.add(liar, "liar"), cause=f"layer 2 .*{digest(layer('x'))}")

    registry.on("manifests",
                lambda request: request.reply(200, APP.manifest, Docker_Content_Digest=digest(b"")))
    refuses(store, *PULL, registry.name, cause="wrong digest")
    refuses(store, *PULL, f"{registry.host}/app@{digest(liar.manifest)}", cause="wrong digest")


def test_bad_redirects(store, registry):
    for location, cause in ("/v2/app/manifests/latest",
                            "more than 10 times"), ("file:///dev/null",
                                                    "not a valid http"), (None, "no valid Location"):
        registry.hooks = [lambda request, to=location: request.reply(307, Location=to)]
        refuses(store, *PULL, registry.name, cause=cause)


def test_interrupt(store, registry, gate):
    before = store.contents()
    registry.on(digest(BIG), lambda request: stall(request, gate))
    with store.start(*PULL, registry.name) as process:
        wait_until(lambda: registry.seen(digest(BIG)) and store.json("status")["layers"] > 0,
                   "the first layer")
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
    assert store.contents() == before


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_waiter_takes_over(store, registry, gate, how):
    registry.on(digest(BIG), lambda request: stall(request, gate), times=1)
    with store.start(*PULL, registry.name) as first:
        wait_until(lambda: registry.seen(digest(BIG)) and store.json("status")["layers"] > 0,
                   "the first layer")
        with store.start("--timeout", "1", *PULL, registry.name) as second:
            first.send_signal(how)
            assert second.communicate()[0].decode().strip() == APP.chain_id
        first.kill()
    assert files_of(store, registry.name) == ["a", "b", "c"]


def test_progress_shows_to_other_processes(store, registry, gate):
    registry.on(digest(BIG), lambda request: stall(request, gate))
    with store.start(*PULL, registry.name) as pull:
        try:
            wait_until(lambda: re.search(r"import .* 97\.7 KiB / 293\.\d KiB", store.run("locks")))
        finally:
            pull.kill()


def test_docker_hub_through_a_mirror(store, registry):
    registry.add(APP, repository="cache/library/debian")
    store.run("pull", "debian",
              env={"LAMINA_MIRRORS": f"example.com={closed_port()}, docker.io={registry.url}/v2/cache/"})
    assert tags_of(store) == ["docker.io/library/debian:latest"]
    assert files_of(store, "debian") == ["a", "b", "c"]
    assert {seen.query["ns"][0] for seen in registry.log} == {"docker.io"}


def test_mirrors_fall_back(store, registry, other):
    other.add(APP)
    del other.content[f"/v2/app/blobs/{digest(APP.packed[0])}"]
    other.on(digest(BIG), lambda request: request.reply(200, BIG, cut_after=1000))

    result = store.attempt(*PULL, "--retries", "0", "--mirror", closed_port(), "--mirror", other.host,
                           registry.name)
    assert result.stdout.decode().strip() == APP.chain_id
    assert result.stderr.count(b"giving up on a mirror") == 2
    assert registry.seen(digest(APP.packed[0])) and not registry.seen("manifests")
    assert "hunter2" not in refuses(store, *PULL, "--mirror", f"http://me:hunter2@{other.host}",
                                    registry.name, cause="mirror 1")


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY"])
def test_proxy(store, registry, other, variable):
    other.add(APP)
    assert store.run(*PULL, registry.name, env={variable: other.url}) == APP.chain_id
    assert other.log and not registry.log
    store.run(*PULL, registry.name, env={variable: other.url, "NO_PROXY": "127.0.0.1"})
    assert registry.log


def test_proxy_password_stays_secret(store, registry, other):
    other.on("", lambda request: request.reply(407))
    for proxy, cause in (f"http://me:hunter2@{other.host}",
                         "proxy answered with status 407"), ("http://me:hunter2@127.0.0.1:x", "proxy"):
        assert "hunter2" not in refuses(store, "pull", registry.name, env={"HTTPS_PROXY": proxy}, cause=cause)


def test_push_retries(store, other):
    store.import_tar(pack(APP.layout("app")))
    other.on("PUT .*uploads", lambda request: request.connection.shutdown(socket.SHUT_RDWR) or True, times=2)
    for method in "HEAD", "POST", "PUT .*uploads", "PUT .*manifests":
        other.on(method, lambda request: request.reply(502), times=1)

    pushed = store.run(*PUSH, "app", f"{other.host}/app")
    assert digest(other.content["/v2/app/manifests/latest"]) == pushed
    store.run("rm", "app")
    assert store.run(*PULL, f"{other.host}/app") == APP.chain_id


def test_push_where_linking_is_refused(store, registry):
    store.run(*PULL, registry.name)
    store.run(*PUSH, registry.name, f"{registry.host}/copy")
    assert len(registry.seen("DELETE")) == 3 and len(registry.seen("PUT .*uploads")) == 4


def test_push_ignores_another_repositorys_unchecked_word(store, registry, other):
    store.import_tar(layer("a"), "--tag", "mine")
    liar = Image("evil", rootfs={"type": "layers", "diff_ids": [digest(layer("a"))]})
    store.run(*PULL, registry.add(liar, "liar"))
    other.add(liar)

    store.run(*PUSH, "mine", f"{other.host}/app:mine")
    assert digest(liar.packed[0]).encode() not in other.content["/v2/app/manifests/mine"]


def test_push_refusals(store, other):
    chain_id, name = store.import_tar(layer("a"), "--tag", "Mine"), f"{other.host}/app"
    store.run("create", "job", "Mine")
    refuses(store, *PUSH, chain_id, cause="does not say where to push")
    refuses(store, *PUSH, "Mine", cause="lower-case")
    refuses(store, *PUSH, "job", name, cause="commit it first")
    refuses(store, *PUSH, "Mine", f"{name}@{chain_id}", cause="give a tag")
    assert not other.log

    other.on("PUT .*manifests", lambda request: request.refuse(400, "tag is immutable"), times=1)
    refuses(store, *PUSH, "Mine", name, cause="manifest: .*400, tag is immutable")
    other.on("PUT .*manifests", lambda request: request.reply(201, Docker_Content_Digest=digest(b"")))
    refuses(store, *PUSH, "Mine", name, cause="wrong digest")
