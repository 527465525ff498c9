# SPDX-License-Identifier: Apache-2.0
"""Run these with `tools/check engines`, which fetches the engines and isolates them."""
import os
from pathlib import Path

import pytest

from node import Node
from support.registries import real_registry
from support.system import loop_filesystem, mounted

if os.environ.get("container") != "lamina" or "LAMINA_TEST_ENGINES" not in os.environ:
    raise SystemExit("these tests would take over the machine: run them with tools/check engines")


@pytest.fixture
def registry(scratch):
    with real_registry(scratch / "registry") as running:
        yield running


@pytest.fixture
def node(scratch):
    """A machine with a new disk of 1 GB at /var/lib, and the current engines first on its path."""
    path = os.environ["PATH"]
    os.environ["PATH"] = f"{os.environ['LAMINA_TEST_ENGINES']}/bin:{path}"
    try:
        with loop_filesystem(Path("/var/lib"), megabytes=1024, mkfs_options=["-m0"]):
            with mounted("/run/containerd", "-t", "tmpfs", "tmpfs"), Node(scratch) as made:
                yield made
    finally:
        os.environ["PATH"] = path
