# SPDX-License-Identifier: Apache-2.0
"""The commands in the manual's pages on layers and images run as they are written."""
import os
import re

import pytest

from support import SOURCE
from support.images import Image, tool
from support.registries import real_registry
from support.tars import digest


def follow(page, store, scratch):
    blocks = re.findall(r"^```sh\n(.*?)^```$", (SOURCE / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)
    assert blocks
    return tool("bash", "-e", "-o", "pipefail", "-c", "".join(blocks), cwd=scratch,
                env={**os.environ, "LAMINA_ROOT": str(store.root)}).decode()


@pytest.fixture
def registry(scratch):
    """The port is free, since the sandbox has a network of its own."""
    with real_registry(scratch / "registry", port=5000) as started:
        yield started


def test_layers(store, scratch):
    shown = re.search(r"The diff is:\n\n```\n(.*?)```", (SOURCE / "docs/layers.md").read_text(), re.DOTALL)
    assert shown[1] in follow("layers.md", store, scratch)


def test_images(store, scratch):
    assert "etc/motd" in follow("images.md", store, scratch)


def test_registries(store, scratch, registry, busybox):
    store.run("tag", "busybox", "app:v1")
    store.run("push", "--plain-http", "app:v1", "localhost:5000/ci/team/app:v1")
    follow("registries.md", store, scratch)
    assert store.inspect("builder")["chain_id"] == store.inspect("team/app:v1")["chain_id"] == busybox


def test_identity(store, scratch, registry):
    images = Image("a", arch="amd64"), Image("b", arch="arm64")
    listing = registry.add_index(images, "staging/app", "v1")[1]
    assert follow("identity.md", store, scratch).split()[-1] == digest(listing)


def test_ci_farm(store, scratch, registry, busybox):
    store.run("push", "--plain-http", "busybox", "localhost:5000/ci/builder:v3")
    store.run("rm", "busybox")
    follow("ci-farm.md", store, scratch)
    assert len(store.run("run", "cache", "cat", "/cache/builds").splitlines()) == 2
    assert store.run("diff", "cache").splitlines() == ["A /cache", "A /cache/builds"]
