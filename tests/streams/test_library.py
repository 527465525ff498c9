# SPDX-License-Identifier: Apache-2.0
"""<lamina/stream.h>, in a program that reads its own mount."""
# ctest-labels: threads
import errno
import os
import resource
import signal
import subprocess

import pytest

from support import tars
from support.images import tags_of
from support.streams import BALLAST, content, held_layer
from support.streams import holding_registry, streaming_store  # noqa: F401
from support.system import DEADLINE, wait_until

LAYER = held_layer(*(tars.file(name, content(name)) for name in ("one", "two")))
FOREVER = 2 ** 64 - 1


class Client(subprocess.Popen):
    def send(self, line):
        print(line, file=self.stdin, flush=True)

    def attempt(self, line):
        self.send(line)
        code, _, text = self.stdout.readline().rstrip("\n").partition(" ")
        return int(code), text

    def call(self, line):
        code, text = self.attempt(line)
        assert code == 0, f"{line}: {text}"
        return text

    def mount(self):
        for line in "open", "create-ephemeral job", "mount":
            self.call(line)


@pytest.fixture
def client(store, registry):
    name, _ = registry.publish(LAYER)
    with Client(["stream-client", name], env=os.environ | {"LAMINA_ROOT": str(store.root)},
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as started:
        yield started
        started.stdin.close()
        assert started.wait(DEADLINE) in (0, -signal.SIGKILL, -signal.SIGABRT)


def test_from_the_start_to_a_whole_image(store, registry, client):
    assert client.attempt("open 4")[0] == errno.EINVAL
    client.mount()
    assert client.call("read two") == content("two")
    assert [client.attempt(f"wait {usec}")[0] for usec in (0, 1000)] == [errno.EINPROGRESS] * 2
    assert client.attempt("create lasting")[0] == errno.EINVAL

    registry.release()
    client.call(f"wait {FOREVER}")
    assert "short" in tags_of(store) and store.json("images")[0]["digest"] == client.call("digest")
    client.call("create lasting")
    assert store.inspect("lasting")["parent_id"] == store.inspect("short")["id"]

    client.call("close")
    assert client.call("read one") == content("one")


def test_a_failed_pull_is_reported_and_a_wait_starts_it_anew(registry, client):
    client.mount()
    registry.on("/blobs/", lambda request: request.refuse(404, "blob unknown"))
    registry.release()
    code, message = client.attempt(f"wait {FOREVER}")
    assert code == errno.ENOENT and "blob unknown" in message
    assert all(seen.headers["Range"] for seen in registry.seen("/blobs/")[1:]), "it went for the whole blob"
    assert client.attempt("wait 0")[0] == errno.ENOENT
    assert client.attempt("read one")[0] == errno.EIO
    assert client.attempt("commit")[0] == errno.ENODATA

    registry.hooks.pop()
    client.call(f"wait {FOREVER}")
    assert client.call("read one") == content("one")
    client.call("commit")


def test_a_failing_background_leaves_a_miss_alone(registry, client):
    """The upper layer's request stays unanswered, so that each failure takes a while to end it."""
    registry.publish(LAYER, held_layer(tars.file("three", "3")))
    registry.held.add("one")
    registry.hooks.insert(0, lambda request: "two" in registry.files_of(request) and request.refuse(404, ""))
    client.mount()
    client.call("open-on-a-thread one")
    wait_until(lambda: registry.waiting["one"], "the miss")

    for _ in range(8):
        assert client.attempt(f"wait {FOREVER}")[0] == errno.ENOENT
    registry.release("one")
    assert client.call("read one") == content("one")
    wait_until(lambda: not registry.waiting["one"], "the answers")
    assert registry.sent["one"] == 1


def test_a_mount_that_outlives_its_stream_fails_closed(store, client):
    client.mount()
    client.call("read one")
    store.fails("mount", "--read-only", "--idmap", "0:1000:10", "job", cause="not whole")
    client.call("close")
    assert client.call("read one") == content("one")
    assert client.attempt("read two")[0] == errno.ENOTCONN


@pytest.mark.parametrize("closed", ["first", "second"])
def test_a_mount_works_while_any_stream_of_its_image_is_open(client, closed):
    client.call("open")
    client.call("swap")
    client.mount()
    if closed == "first":
        client.call("swap")
    client.call("close")
    assert client.call("read two") == content("two")


def test_closing_the_store_ends_the_stream(store, registry, client):
    client.mount()
    wait_until(lambda: registry.waiting[BALLAST], "the background")
    client.stdin.close()
    assert client.wait(DEADLINE) == 0
    assert store.json("status")["handles"] == 0


def test_an_owner_that_waits_at_its_own_gate_can_be_killed(registry, client):
    client.mount()
    wait_until(lambda: registry.waiting[BALLAST], "the background")
    registry.held.add("one")
    client.send("read one")
    wait_until(lambda: registry.waiting["one"] == 2, "the miss")
    client.kill()
    assert client.wait(DEADLINE) == -9


def test_an_owner_can_crash_while_a_thread_waits_at_its_gate(registry, client):
    """Before a core dump, even one of no bytes, the kernel waits for all threads and closes no descriptor."""
    resource.prlimit(client.pid, resource.RLIMIT_CORE, (0, 0))
    client.mount()
    wait_until(lambda: registry.waiting[BALLAST], "the background")
    registry.held.add("one")
    client.call("open-on-a-thread one")
    wait_until(lambda: registry.waiting["one"] == 2, "the miss")
    client.send("abort")
    assert client.wait(DEADLINE) == -signal.SIGABRT
