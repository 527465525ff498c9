# SPDX-License-Identifier: Apache-2.0
import pytest

from snapshotter import Service


@pytest.fixture
def service(store, scratch):
    """In place of the fixture of this name that serves a bus."""
    with Service(store, scratch / "socket") as running:
        yield running


@pytest.fixture
def client(service):
    return service.client
