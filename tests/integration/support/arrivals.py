# SPDX-License-Identifier: Apache-2.0
"""For tests that disturb a partial pull or a stream: an image, its readers, and what must hold afterwards."""
import contextlib
import functools
import hashlib
import itertools
import os
import random
import signal
import tempfile
import threading
from pathlib import Path

from support import LONG
from support.forms import store_of_form
from support.images import Image, chain_id, pack, tags_of
from support.registries import FakeRegistry
from support.store import Store
from support.system import DEADLINE
from support.tars import file, make_tar

MODES = ["partial", "streamed"]
EIO = "Input/output error"


def build(version):
    """Two layers. A third of the files change with the version, a few are equal, and some end in zeros."""
    layers = [{}, {}]
    for n in range(60):
        noise = random.Random(f"{n % 56} {version if n % 56 % 3 == 0 else 0}")
        layers[n % 2][f"f{n}"] = noise.randbytes(noise.choice([1, 40, 3000, 20000, 70000]))
        layers[n % 2][f"f{n}"] += bytes(noise.choice([0, 0, 0, 100, 40000]))
    return layers[0] | layers[1], Image(*(make_tar(*itertools.starmap(file, it.items())) for it in layers))


OLD_FILES, OLD = build(1)
FILES, NEW = build(2)
NEW_BYTES = sum(len(it.rstrip(b"\0")) for it in set(FILES.values()) - set(OLD_FILES.values()))


def seeds(n):
    return range(n * (20 if LONG else 1))


@functools.cache
def published():
    """What a registry holds once Lamina has pushed NEW."""
    with tempfile.TemporaryDirectory() as directory, FakeRegistry() as registry:
        store = Store(directory)
        store.run("import", "--tag", "it", "-", input=pack(NEW.layout()))
        store.run("push", "--plain-http", "--compress", "zstd:chunked", "it", f"{registry.host}/app")
    return registry.content


@contextlib.contextmanager
def registry_with_image():
    with FakeRegistry() as registry:
        registry.content, registry.name = dict(published()), f"{registry.host}/app:latest"
        yield registry


def store_with_old_image(root):
    store = store_of_form(root, "shared")
    store.run("import", "--tag", "old", "-", input=pack(OLD.layout()))
    return store


def is_for_layer(request):
    return "/blobs/" in request.route and not request.server.content.get(request.route, b"{").startswith(b"{")


class Tripwire:
    """Calls `action` once, when the registry has sent `limit` bytes of layers, in the middle of an answer."""

    def __init__(self, registry, limit, action):
        self.left, self.action, self.lock, self.done = limit, action, threading.Lock(), threading.Event()
        registry.hooks.insert(0, self.watch)

    def watch(self, request):
        write = request.connection.sendall
        request.wfile.write = functools.partial(self.send, write) if is_for_layer(request) else write

    def send(self, write, data):
        with self.lock:
            before, self.left = self.left, self.left - len(data)
        if not 0 <= before < len(data):
            return write(data)
        write(data[:before])
        try:
            self.action()
        finally:
            self.done.set()
        return write(data[before:])

    def wait(self):
        assert self.done.wait(DEADLINE), f"the registry has sent {self.left} bytes too few"


class Client:
    """A pull of the image, or a streamed job that reads all its files in a random order."""

    def __init__(self, store, name, mode, rng, *options, n_files=len(FILES)):
        self.mode, self.names = mode, rng.sample(sorted(FILES), n_files)
        script = 'cd "$LAMINA_ROOTFS" && sha256sum "$@" 2>&1; true'
        arguments = ["pull", name] if mode == "partial" else \
            ["exec", "--stream", name, "--", "sh", "-c", script, "sh", *self.names]
        self.process = store.start(arguments[0], "--plain-http", *options, *arguments[1:], text=True,
                                   env={"LC_ALL": "C"})

    def family(self):
        """The process and its descendants, parents first. A job's second one is the keeper, which fetches."""
        pids = [self.process.pid]
        for pid in pids:
            with contextlib.suppress(OSError):
                pids += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
        return pids

    def finish(self, *errors):
        """Each file must have given the right bytes, or one of `errors`. Returns whether all went well."""
        output, self.messages = self.process.communicate(timeout=DEADLINE)
        status = self.process.returncode
        assert status in (0, 1, 125, -signal.SIGKILL, 128 + signal.SIGKILL), self.messages
        if self.mode == "partial":
            assert output == NEW.chain_id + "\n" or status != 0
            return status == 0

        lines = output.split("\n")[:-1]
        right = [f"{hashlib.sha256(FILES[name]).hexdigest()}  {name}" for name in self.names]
        for line, name, expected in zip(lines, self.names, right):
            assert line in (expected, *(f"sha256sum: {name}: {error}" for error in errors))
        assert len(lines) == len(right) or status != 0
        return status == 0 and lines == right

    def must_succeed(self):
        assert self.finish(), self.messages


def send_signal(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def assert_exports(store, image):
    for n, tar in enumerate(image.layers):
        assert store.output("export", chain_id(image.layers[:n + 1])) == tar


def assert_sound(store, name, rng):
    """Nothing that was left may mislead a job or a pull, or stay for good. The registry must be well."""
    store.run("check", "--deep")
    if name in tags_of(store):
        assert_exports(store, NEW)

    Client(store, name, "streamed", rng).must_succeed()
    Client(store, name, "partial", rng).must_succeed()
    assert_exports(store, NEW)
    assert_exports(store, OLD)

    store.run("prune", "--keep-bytes", "0")
    assert store.names("--all") == [] and not [*store.root.glob("data/*"), *store.root.glob("layers/*")]
    store.assert_settled()
