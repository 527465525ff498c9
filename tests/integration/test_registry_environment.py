# SPDX-License-Identifier: Apache-2.0
"""What a pull takes from its surroundings: logins, authorities and proxies."""
# ctest-labels: threads
import base64
import os

import pytest

from support.images import Image, encode, refuses, unfold
from support.registries import FakeRegistry, closed_port, make_certificate
from support.store import Store
from support.system import as_user, mounted

APP = Image("a")
PULL = "pull", "--plain-http"
NOBODY = 65534


def logins(host, password="hunter2"):
    return encode({"auths": {host: {"username": "ci", "password": password}}})


@pytest.fixture
def registry():
    with FakeRegistry() as started:
        started.name = started.add(APP)
        yield started


@pytest.fixture
def private(registry):
    wanted = "Basic " + base64.b64encode(b"ci:hunter2").decode()
    registry.on("", lambda request: request.authorization != wanted and request.refuse(
        401, "who?", WWW_Authenticate="Basic"))
    return registry


@pytest.fixture(params=[0, NOBODY])
def user(request, scratch):
    """A uid, a store of that user's own, and the prefix that runs a command as them."""
    (scratch / "own").mkdir()
    os.chown(scratch / "own", request.param, request.param)
    return request.param, Store(scratch / "own/store"), as_user(request.param) if request.param else []


def test_podmans_login_without_a_session(private, user):
    uid, store, prefix = user
    with mounted("/run/containers", "-t", "tmpfs", "tmpfs") as directory:
        unfold({f"{NOBODY - uid}/auth.json": logins(private.host)}, directory)
        store.fails(*PULL, private.name, prefix=prefix, cause="denies access")
        unfold({f"{uid}/auth.json": logins(private.host)}, directory)
        assert store.run(*PULL, private.name, prefix=prefix) == APP.chain_id


def test_the_home_of_the_passwd_entry(private, user, scratch):
    uid, store, prefix = user
    unfold({f"{uid}/.docker/config.json": logins(private.host), "passwd": "".join(
        f"user{each}:x:{each}:{each}::{scratch}/{each}:/bin/sh\n" for each in (0, NOBODY)).encode()}, scratch)
    with mounted("/etc/passwd", "--bind", scratch / "passwd"):
        assert store.run(*PULL, private.name, prefix=[*prefix, "env", "-u", "HOME"]) == APP.chain_id


def test_logins_in_a_variable(store, private, scratch):
    def pull(variable, in_file):
        unfold({"config.json": logins(private.host, in_file)}, scratch)
        result = store.attempt(*PULL, private.name,
                               env={"DOCKER_AUTH_CONFIG": variable, "DOCKER_CONFIG": str(scratch)})
        assert result.returncode == 0 and b"hunter2" not in result.stderr
        return result.stderr.decode()

    assert pull(logins(private.host), "stale") == ""
    assert pull(logins("other.test", "wrong"), "hunter2") == ""
    assert "cannot read the logins in $DOCKER_AUTH_CONFIG: not valid JSON" in pull("{hunter2", "hunter2")


def test_options_that_cannot_apply_are_named(store, private, scratch):
    result = store.attempt(*PULL, "-u", "ci", "--password-stdin", "--auth-file", scratch / "unused",
                           private.name, input=b"hunter2")
    assert result.returncode == 0 and b"--auth-file has no effect with --username" in result.stderr
    store.fails(*PULL, "debian", env={"https_proxy": closed_port()},
                cause="--plain-http has no effect on Docker Hub")


def test_plainly_named_authorities(store, scratch):
    certificate, other = make_certificate(scratch), make_certificate(scratch, "other")
    pem = certificate.path.read_bytes()
    unfold({"first/other.pem": other.path.read_bytes(), "first/README": b"ours", "first/sub/x": b"",
            "first/cut.pem": pem[:200], "second/with key": certificate.key.read_bytes() + pem}, scratch)
    (scratch / "first/gone.pem").symlink_to("absent")
    with FakeRegistry(certificate) as secure:
        name = secure.add(APP)
        refuses(store, "pull", name, env={"SSL_CERT_DIR": f"{scratch}/first"}, cause="cannot trust")
        listed = f"{scratch}/absent:{scratch}/first:{scratch}/second"
        assert store.run("pull", name, env={"SSL_CERT_DIR": listed}) == APP.chain_id


def test_dangling_links_in_certs_d(store, scratch):
    certificate = make_certificate(scratch)
    with FakeRegistry(certificate) as secure:
        directory = unfold({"ca.crt": certificate.path.read_bytes(), "keyless.cert": b""},
                           scratch / "certs.d" / secure.host)
        for name in "old.crt", "old.cert", "keyless.key":
            (directory / name).symlink_to("absent")
        result = store.attempt("pull", secure.add(APP), env={"DOCKER_CONFIG": str(scratch)})
    assert result.stdout.decode().strip() == APP.chain_id
    assert result.stderr.count(b"a symlink that leads nowhere") == 3


@pytest.mark.parametrize("host, direct, proxied", [
    ("registry.corp.test:PORT",
     ["*", "other, *", "*.corp.test", ".corp.test", "corp.test", "CORP.test.", "registry.corp.test:PORT",
      "*.corp.test:PORT", " a ,, registry.corp.test "],
     ["orp.test", "*.registry.corp.test", ".registry.corp.test", "registry.corp.test:1", "registry", ":PORT",
      "127.0.0.1", "*corp.test", "x" * 400]),
    ("127.0.0.1:PORT", ["127.0.0.1", "127.0.0.1:PORT", "127.0.0.0/8", "96.0.0.0/3", "0.0.0.0/0"],
     ["127.0.0.1:1", "127.0.0.2/31", "127.0.0.0/33", "127.0.0.0/", "0.1", "::/0"]),
    ("[::ffff:7f00:1]:PORT", ["::ffff:7f00:1", "[::ffff:7f00:0001]:PORT", "::ffff:0:0/96"],
     ["[::ffff:7f00:1]:1", "fd00::/8"]),
], ids=["name", "ipv4", "ipv6"])
def test_no_proxy(store, scratch, registry, host, direct, proxied):
    port = registry.host.partition(":")[2]
    (scratch / "hosts").write_text("127.0.0.1 registry.corp.test\n")
    with FakeRegistry() as proxy, mounted("/etc/hosts", "--bind", scratch / "hosts"):
        proxy.add(APP)
        for n, value in enumerate(direct + proxied):
            registry.log.clear()
            store.run(*PULL, f"{host}/app".replace("PORT", port),
                      env={"HTTP_PROXY": proxy.url,
                           ("NO_PROXY", "no_proxy")[n % 2]: value.replace("PORT", port)})
            assert bool(registry.log) == (value in direct), value


def test_an_error_names_the_proxy(store, registry):
    with FakeRegistry() as proxy:
        proxy.on("", lambda request: request.reply(403))
        for arguments, variable, address, cause in [
            (PULL, "HTTP_PROXY", proxy.host, "status 403"),
            (PULL, "all_proxy", closed_port(), "cannot connect"),
            (["pull"], "https_proxy", proxy.host, "status 403"),
        ]:
            message = refuses(store, *arguments, registry.name,
                              env={variable: f"http://me:hunter2@{address}"},
                              cause=rf"through the proxy in \${variable}: .*{cause}")
            assert "hunter2" not in message
    assert "proxy" not in refuses(store, *PULL, f"{registry.host}/absent", cause="404",
                                  env={"http_proxy": closed_port(), "no_proxy": registry.host})
