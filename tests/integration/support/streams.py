# SPDX-License-Identifier: Apache-2.0
"""A registry that serves a streamed job's own files, and holds back the rest until the test lets it go."""
import collections
import contextlib
import os
import random
import threading

import pytest

from support import tars
from support.chunked import Chunked, chunked_image
from support.forms import store_of_form
from support.registries import FakeRegistry
from support.system import DEADLINE

STREAM = "--plain-http", "--stream"
BALLAST = "ballast"


def content(name, size=3000):
    """Text that does not compress."""
    return random.Random(name).randbytes(size // 2).hex()


@contextlib.contextmanager
def store_in(directory):
    """In the end the store must be sound."""
    store = store_of_form(directory / "store", "shared")
    if not os.path.exists("/dev/fuse"):
        pytest.skip("there is no /dev/fuse")
    yield store
    store.run("check", "--deep")
    store.assert_settled()


@pytest.fixture(name="store")
def streaming_store(scratch):
    """A test file imports this and the next to get them."""
    with store_in(scratch) as made:
        yield made


@pytest.fixture(name="registry")
def holding_registry():
    with HoldingRegistry() as started:
        yield started


def arriving(store):
    return [layer for layer in store.names("--all") if layer.startswith("arriving-")]


def held_layer(*entries):
    """Its first file is one that no job opens, so only the background asks for that."""
    return Chunked(tars.make_tar(tars.file(BALLAST, content(BALLAST + entries[-1][0].name)), *entries))


class HoldingRegistry(FakeRegistry):
    """Requests for the files that are in `held` wait. `sent` counts each file's downloads."""

    def __init__(self):
        super().__init__()
        self.layers, self.held, self.sent = {}, {BALLAST}, collections.Counter()
        self.waiting, self.changed = collections.Counter(), threading.Condition()
        self.on("GET .*/blobs/", self.watch)

    def __exit__(self, *details):
        self.release()
        super().__exit__(*details)

    def publish(self, *layers, repository="app", **config):
        """Returns the name, and the Image."""
        image = chunked_image(*layers, **config)
        self.layers |= {tars.digest(blob): item for blob, item in zip(image.packed, layers)}
        return self.add(image, repository=repository), image

    def files_of(self, request):
        """The names of the files that a request asks for."""
        layer = self.layers.get(request.route.rpartition("/")[2])
        ranges = request.ranges(layer.frames) or [(0, len(layer.frames))] if layer else []
        return {name for name, entry in (layer.files.items() if layer else ())
                if any(first <= entry["offset"] and entry["endOffset"] <= last + 1 for first, last in ranges)}

    def watch(self, request):
        names = self.files_of(request)
        with self.changed:
            self.waiting.update(names)
            self.changed.wait_for(lambda: not names & self.held, DEADLINE)
            self.waiting.subtract(names)
            self.sent.update(names)

    def release(self, *names):
        """Without names, all."""
        with self.changed:
            self.held = self.held - set(names) if names else set()
            self.changed.notify_all()
