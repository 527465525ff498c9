# SPDX-License-Identifier: Apache-2.0
"""Passwords, tokens and certificates: where they come from, and where they must not go."""
# ctest-labels: threads
import base64
import json
import os
import time
import urllib.parse

import pytest

from support.images import Image, encode, layer, refuses, unfold
from support.registries import FakeRegistry, Tokens, make_certificate
from support.tars import digest

APP = Image("a", "b", "c")
PULL = "pull", "--plain-http"
PASSWORD = "hunter2:ü"
PAIR = base64.b64encode(f"ci:{PASSWORD}".encode()).decode()
LOGIN = {"input": PASSWORD.encode()}
AS_CI = "--username", "ci", "--password-stdin"


@pytest.fixture
def registry():
    with FakeRegistry() as started:
        started.name = started.add(APP, repository="team/app")
        yield started


@pytest.fixture
def other():
    with FakeRegistry() as started:
        yield started


def require_password(registry):
    registry.on(
        "", lambda request: request.authorization != f"Basic {PAIR}" and request.refuse(
            401, f"{request.authorization} is wrong", WWW_Authenticate='Basic realm="test"'))


def configured(scratch, config, **programs):
    """The environment for a Docker config, with credential helpers that are shell scripts."""
    text = config if isinstance(config, bytes) else encode(config)
    scripts = {
        f"docker-credential-{name}": f"#!/bin/sh\n{body}\n".encode()
        for name, body in programs.items()
    }
    directory = unfold({"config.json": text, **scripts}, scratch / "docker")
    for name in scripts:
        (directory / name).chmod(0o755)
    return {"DOCKER_CONFIG": str(directory), "PATH": f"{directory}:{os.environ['PATH']}"}


def test_anonymous_token(store, registry, other):
    Tokens(registry, other)
    assert store.run(*PULL, registry.name) == APP.chain_id
    asked, = other.log
    assert asked.query == {
        "v": ["1"], "service": ["the, registry"], "scope": ["repository:team/app:pull", "extra:a,b"]
    }
    assert "Authorization" not in asked.headers


def test_token_for_a_password(store, registry, other):
    Tokens(registry, other, allowed=lambda request: request.authorization == f"Basic {PAIR}")
    refuses(store, *PULL, registry.name,
            cause="cannot get a token: .*401, incorrect username or password.*log in")
    assert store.run(*PULL, *AS_CI, registry.name, **LOGIN) == APP.chain_id
    assert not any(PAIR in str(seen.headers) for seen in registry.log)

    store.import_tar(layer("d"), "--parent", registry.name, "--tag", "more")
    store.run("push", "--plain-http", *AS_CI, "more", registry.name, **LOGIN)
    assert "repository:team/app:pull,push" in other.log[-1].query["scope"]


def test_tokens_that_run_out(store, registry, other):
    Tokens(registry, other, uses=2)
    assert store.run(*PULL, registry.name) == APP.chain_id
    store.import_tar(layer("d", 1 << 20), "--parent", registry.name, "--tag", "more")
    store.run("push", "--plain-http", "--jobs", "1", "more", registry.name)
    assert len(other.log) > 4


def test_token_is_renewed_before_it_expires(store, registry, other):
    Tokens(registry, other, expires_in=1)
    registry.on("manifests", lambda _: time.sleep(1))
    store.run(*PULL, registry.name)
    assert registry.seen("blobs")[0].headers["Authorization"] != "Bearer secret-token-0"


def test_useless_tokens(store, registry, other):
    tokens = Tokens(registry, other, uses=0)
    assert "secret-token" not in refuses(store, *PULL, registry.name,
                                         cause=r"denies access.*bad token Bearer \*+")
    tokens.answer = {"token": "secret-token\r\nX-Injected: 1"}
    assert "secret-token" not in refuses(store, *PULL, registry.name, cause="no usable token")
    other.hooks = [lambda request: request.reply(200, b'{"token": secret-token}')]
    assert "secret" not in refuses(store, *PULL, registry.name, cause="not valid JSON")


def test_identity_token(store, scratch, registry, other):
    Tokens(registry, other,
           allowed=lambda request: urllib.parse.parse_qs(request.body).get(b"refresh_token") == [b"a&b"])
    env = configured(scratch, {"auths": {registry.host: {"identitytoken": "a&b"}}})
    assert store.run(*PULL, registry.name, env=env) == APP.chain_id


def test_redirect_gets_no_credentials(store, registry, other):
    require_password(registry)
    other.add(APP, repository="team/app")
    registry.on(
        "blobs",
        lambda request: request.reply(307, Location=f"{other.url}{request.route}?signature=s3cr3t-sig"))

    other.on(digest(APP.packed[1]), lambda request: request.refuse(
        401, f"expired: {request.path}", WWW_Authenticate=f'Bearer realm="{other.url}/token"'), times=1)
    assert "s3cr3t" not in refuses(store, *PULL, *AS_CI, registry.name, cause=f"{other.host} denies access",
                                   **LOGIN)

    assert store.run(*PULL, *AS_CI, registry.name, **LOGIN) == APP.chain_id
    assert not other.seen("token") and not any("Authorization" in seen.headers for seen in other.log)


def test_upload_elsewhere_and_mirror_get_no_credentials(store, registry, other):
    require_password(registry)
    other.on("GET", lambda request: request.refuse(401, "who?", WWW_Authenticate="Basic"))
    store.run(*PULL, *AS_CI, "--mirror", other.url, registry.name, **LOGIN)

    registry.on("POST", lambda request: request.reply(202, Location=f"{other.url}{request.route}1"))
    store.run("push", "--plain-http", *AS_CI, registry.name, f"{registry.host}/copy", **LOGIN)
    assert other.seen("GET") and other.seen("PUT") and not any("Authorization" in seen.headers
                                                               for seen in other.log)


CONFIGS = {
    "auth": lambda host: {"auths": {host: {"auth": PAIR}, "other.example": {"auth": "!"}}},
    "url": lambda host: {"auths": {f"https://{host}/v1/": {"username": "ci", "password": PASSWORD}}},
    "echoed": lambda host:
    {"auths": {host: {"auth": base64.encodebytes(f"ci:{PASSWORD}\n".encode()).decode()}}},
    "namespace": lambda host:
    {"auths": {host: {"auth": "eDp5"}, f"{host}/team": {"auth": PAIR}, f"{host}/team/a": {}}},
    "windows": lambda host: b"\xef\xbb\xbf" + json.dumps({"Auths": {host: {"Auth": PAIR}}}, indent=2).replace(
        "\n", "\r\n").encode(),
    "helper": lambda host: {"credsStore": "empty", "credHelpers": {host: "good"}},
    "store": lambda host: {"credsStore": "good", "auths": {host: {}}},
    "empty store": lambda host: {"credsStore": "empty", "auths": {host: {"auth": PAIR}}},
    "missing store": lambda host: {"credsStore": "absent", "auths": {host: {"auth": PAIR}}},
}


@pytest.mark.parametrize("case", CONFIGS)
def test_docker_config(store, scratch, registry, case):
    require_password(registry)
    answer = json.dumps({"Username": "ci", "Secret": PASSWORD}, ensure_ascii=False)
    good = f"""[ "$1 $(cat)" = "get {registry.host}" ] && echo '{answer}'"""
    env = configured(scratch, CONFIGS[case](registry.host), good=good,
                     empty="echo credentials not found in keychain; exit 1")
    result = store.attempt(*PULL, registry.name, env=env)
    assert result.stdout.decode().strip() == APP.chain_id
    assert (b"docker-credential-absent" in result.stderr) if case == "missing store" else not result.stderr


BAD_CONFIGS = {
    "syntax": (lambda _: b'{"auths": {"x": {"auth": hunter2}}}', 'config.json": not valid JSON at line 1'),
    "base64": (lambda host: {"auths": {host: {"auth": "ci:hunter2"}}}, "not USER:PASSWORD in base64"),
    "type": (lambda host: {"auths": {host: {"password": 1234}}}, '"password" is not a string'),
    "utf-16": (lambda _: "{}".encode("utf-16"), "UTF-16"),
    "path": (lambda _: {"credsStore": "../x"}, "is a path"),
    "failing helper": (lambda _: {"credsStore": "broken"}, "docker-credential-broken failed"),
    "wrong password": (lambda host: {"auths": {host: {"username": "x", "password": "hunter2"}}},
                       r"Basic \*+ is wrong"),
}


@pytest.mark.parametrize("case", BAD_CONFIGS)
def test_bad_docker_config(store, scratch, registry, case):
    config, cause = BAD_CONFIGS[case]
    env = configured(scratch, config(registry.host), broken="echo hunter2; echo hunter2 >&2; exit 1")
    store.run(*PULL, registry.name, env=env)  # logins are not read unless they are asked for

    require_password(registry)
    assert "hunter2" not in refuses(store, *PULL, registry.name, env=env, cause=cause)


def test_auth_file(store, scratch, registry):
    require_password(registry)
    store.run(*PULL, "--auth-file", "/dev/stdin", registry.name, input=encode(CONFIGS["auth"](registry.host)))
    refuses(store, *PULL, "--auth-file", scratch / "absent", registry.name, cause='absent": No such file')
    refuses(store, *PULL, "--username", "ci", registry.name, cause="go together", status=2)


def test_tls_is_never_left(store, scratch, other):
    certificate = make_certificate(scratch)
    with FakeRegistry(certificate) as secure:
        name, env = secure.add(APP), {"SSL_CERT_FILE": str(certificate.path)}
        secure.on("blobs", lambda request: request.reply(302, Location=other.url + request.route), times=1)
        refuses(store, "pull", name, env=env, cause=f"refers us to {other.host} without TLS")
        Tokens(secure, other)
        refuses(store, "pull", *AS_CI, name, env=env, cause="token: .*without TLS", **LOGIN)
        refuses(store, "pull", "--ca-file", certificate.key, name, cause="holds no PEM certificate")
    assert not other.log


def test_client_certificate(store, scratch):
    server, client = make_certificate(scratch), make_certificate(scratch, "client")
    with FakeRegistry(server, client) as secure:
        name = secure.add(APP)
        refuses(store, "pull", "--retries", "0", "--ca-file", server.path, name, cause="connection")
        files = {"ca.crt": server.path, "me.cert": client.path, "me.key": client.key}
        unfold({key: path.read_bytes()
                for key, path in files.items()}, scratch / "containers/certs.d" / secure.host)
        assert store.run("pull", name, env={"XDG_CONFIG_HOME": str(scratch)}) == APP.chain_id
