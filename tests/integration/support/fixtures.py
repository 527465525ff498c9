# SPDX-License-Identifier: Apache-2.0
"""Fixtures for every test; conftest.py loads them."""
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import tars
from support.store import Store
from support.system import loop_filesystem, mount_points


@pytest.fixture
def scratch():
    """Like tmp_path, but short enough for sockets, and other users may pass through it."""
    path = Path(tempfile.mkdtemp())
    path.chmod(0o755)
    yield path
    for point in reversed(mount_points(path)):
        subprocess.run(["umount", "--lazy", point], check=False)


@pytest.fixture
def store(scratch):
    """A store that is made on first use. In the end nothing in it may be half made or half deleted."""
    made = Store(scratch / "store")
    yield made
    if os.path.isdir(made.root):
        made.assert_settled()


@pytest.fixture(scope="session")
def busybox_tar(tmp_path_factory):
    path = tmp_path_factory.mktemp("busybox") / "busybox.tar"
    path.write_bytes(tars.make_tar(*tars.busybox_entries()))
    return path


@pytest.fixture
def busybox(store, busybox_tar):
    """Imports the image "busybox" into `store`, and gives its ChainID."""
    return store.run("import", "--tag", "busybox", busybox_tar)


@pytest.fixture(params=["ext4", "xfs"])
def filesystem(request, scratch):
    """Runs the test on a new filesystem of each kind."""
    with loop_filesystem(scratch / request.param, request.param) as path:
        yield path


@pytest.fixture
def directory_form(monkeypatch):
    """Gives the test's stores the directory form, in which a layer's size does not depend on other layers."""
    monkeypatch.setenv("LAMINA_LAYER_FORM", "directory")


@pytest.fixture(params=["new", "legacy"])
def mount_api(request, monkeypatch):
    """Runs the test with each way of mounting: that of Linux 6.8, and the one before."""
    monkeypatch.setenv("LAMINA_LEGACY_MOUNT", "1" if request.param == "legacy" else "0")
