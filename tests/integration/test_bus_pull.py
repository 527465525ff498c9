# SPDX-License-Identifier: Apache-2.0
"""Pulls and pushes that the service makes for a caller."""
import base64
import contextlib
import json
import os

import pytest

from support.bus import JOB, raises
from support.images import Image
from support.registries import FakeRegistry, real_registry
from support.system import wait_until

APP = Image("a", "b")
OWNER = 1
HTTP = {"plain-http": True, "attempts": 1}
PAIR = base64.b64encode(b"ci:secret").decode()


def test_a_pull_and_a_push(connection, store, scratch):
    with real_registry(scratch / "registry") as registry:
        name = registry.add(APP, "team/app")
        options = {**HTTP, "tag": "app", "hold": True, "labels": {"team": "shop"}}
        pulled = connection.wait(connection.start("PullImage", "sa{sv}", name, options))
        assert pulled["chain-id"] == APP.chain_id == store.inspect("app")["chain_id"]
        assert store.json("status")["handles"] == 1
        assert connection.call("GetImage", "sa{sv}", name, {})[-1] == {"team": "shop"}

        copy = name.replace("team/app", "team/copy")
        pushed = connection.wait(connection.start("PushImage", "assa{sv}", ["app"], copy, HTTP))
        assert pushed["manifest-digest"] == pulled["manifest-digest"]

        options = {**HTTP, "zstd-chunked": True}
        chunked = connection.wait(connection.start("PushImage", "assa{sv}", ["app"], copy, options))
        assert chunked["manifest-digest"] == store.run("push", "--plain-http", "--compress", "zstd:chunked",
                                                       "app", copy)

        options = {**HTTP, "index": True}
        index = connection.wait(connection.start("PushImage", "assa{sv}", ["app"], copy, options))
        assert index["manifest-digest"] != pulled["manifest-digest"]
        with raises("InvalidArgs", "one ref"):
            connection.start("PushImage", "assa{sv}", ["app", name], copy, HTTP)
        with raises("NotFound"):
            connection.wait(connection.start("PullImage", "sa{sv}", name + "0", HTTP))


@pytest.mark.parametrize("variable", ["DOCKER_AUTH_CONFIG", "REGISTRY_AUTH_FILE"])
def test_the_services_logins_are_for_its_own_user_alone(bus, service, store, scratch, variable):
    with FakeRegistry() as registry:
        name, offered = registry.add(APP), []

        def guard(request):
            offered.append(request.authorization)
            return request.authorization != f"Basic {PAIR}" and request.refuse(
                401, "who is it?", WWW_Authenticate='Basic realm="test"')
        registry.on("", guard)

        logins = json.dumps({"auths": {name.partition("/")[0]: {"auth": PAIR}}})
        (scratch / "auth.json").write_text(logins)
        service.stop()
        os.chown(store.root, OWNER, OWNER)
        service.start(**{variable: logins if variable.endswith("CONFIG") else str(scratch / "auth.json")})

        with contextlib.closing(bus.connect(OWNER)) as other, contextlib.closing(bus.connect()) as root:
            with raises("AccessDenied"):
                other.wait(other.start("PullImage", "sa{sv}", name, HTTP))
            root.wait(root.start("PullImage", "sa{sv}", name, HTTP))

            offered.clear()
            with raises("AccessDenied"):
                other.wait(other.start("PushImage", "assa{sv}", [name], "", HTTP))
            assert offered and not any(offered)

            own = {**HTTP, "username": "ci", "password": "secret"}
            assert other.wait(other.start("PullImage", "sa{sv}", name, own))["chain-id"] == APP.chain_id


def test_a_cancelled_pull_leaves_nothing(connection, store):
    before = store.contents()
    with FakeRegistry() as registry:
        name, go = registry.add(APP), []
        registry.on("GET /blobs/", lambda request: not wait_until(lambda: go))
        job = connection.start("PullImage", "sa{sv}", name, HTTP)
        connection.call("Cancel", path=job, interface=JOB)
        with raises("Cancelled"):
            connection.wait(job)
        go.append(True)
    assert store.contents() == before
