# SPDX-License-Identifier: Apache-2.0
"""With --json a failure is JSON too, and its code tells the causes apart."""
import json
import socket

import pytest

from support.images import Image, layer
from support.registries import FakeRegistry, closed_port, make_certificate

PULL = "pull", "--plain-http", "--retries", "0"


def code(store, *arguments, status=1, **options):
    """The one document on standard output must say what standard error does."""
    result = store.attempt(*arguments, "--json", **options)
    error = json.loads(result.stdout)["error"]
    assert result.returncode == status and f"laminactl: {error['message']}\n" in result.stderr.decode()
    return error["code"]


def test_a_missing_image_and_a_dead_registry(either, scratch):
    with FakeRegistry() as registry, FakeRegistry(make_certificate(scratch)) as secure:
        image = Image("a")
        name = registry.add(image)
        assert code(either, *PULL, f"{registry.host}/absent") == "not-found"
        assert code(either, *PULL, "--platform", "linux/s390x", name) == "no-platform"
        assert code(either, *PULL, "--ca-file", scratch / "absent", name) == "invalid"
        assert code(either, "pull", secure.add(image)) == "untrusted"
        assert code(either, *PULL, f"{closed_port()}/app") == "unreachable"
        for status, expected in (503, "registry-error"), (401, "denied"), (200, "damaged"):
            registry.hooks = [lambda request: "blobs" in request.route and request.reply(status, b"x")]
            assert code(either, *PULL, name) == expected
    with socket.create_server(("127.0.0.1", 0)) as silent:
        name = f"127.0.0.1:{silent.getsockname()[1]}/app"
        assert code(either, *PULL, "--timeout", "10ms", name) == "timed-out"


def test_other_commands(either):
    either.run("create", "job")
    assert code(either, "create", "job") == "exists"
    assert code(either, "create", "new", "absent") == code(either, "inspect", "absent") == "not-found"
    assert code(either, "import", "-", input=b"text" * 200) == "damaged"
    assert code(either, "import", "--max-size", "1", "-", input=layer("large")) == "too-large"
    assert code(either, "import", "/absent") == "not-found"
    assert code(either, "create", status=2) == code(either, "create", "--colour", status=2) == "usage"


@pytest.mark.parametrize("arguments, output, status", [
    (["rm", "absent"], b"[]\n", 1),
    (["export", "absent"], b"", 1),
    (["run", "absent", "true"], b"", 125),
])
def test_it_gives_way_on_standard_output(store, arguments, output, status):
    result = store.attempt("--json", *arguments)
    assert (result.returncode, result.stdout) == (status, output)
    assert json.loads(result.stderr.splitlines()[-1])["error"]["code"] == "not-found"


def test_a_jobs_own_failure_is_not_ours(store, busybox):
    result = store.attempt("--json", "run", "busybox", "false")
    assert (result.returncode, result.stdout, result.stderr) == (1, b"", b"")
