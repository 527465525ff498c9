# SPDX-License-Identifier: Apache-2.0
"""Pull and push against Debian's docker-registry, with skopeo on the other side."""
# ctest-labels: threads
import base64
import json

import pytest

from support.images import Image, files_of, layer, refuses, skopeo, tags_of, unfold
from support.registries import make_certificate, real_registry
from support.store import Store
from support.system import wait_until
from support.tars import digest

PASSWORD = "s3cret: pass"


@pytest.fixture
def registry(scratch):
    with real_registry(scratch / "registry") as started:
        yield started


def upload(scratch, image, name, *options):
    directory = unfold(image.layout("it"), scratch / digest(image.manifest)[7:19])
    skopeo("copy", "--dest-tls-verify=false", *options, f"oci:{directory}:it", f"docker://{name}")
    return name


def await_requests(registry, pattern, count):
    """The log's line for a request follows the answer."""
    wait_until(lambda: len(registry.requests(pattern)) >= count, f"{count} of {pattern} in the log")
    return len(registry.requests(pattern))


@pytest.mark.parametrize("kind", ["oci", "v2s2"])
def test_pull_what_skopeo_pushed(store, scratch, registry, kind):
    image = Image("a", layer("b", 3 << 20), "c")
    name = upload(scratch, image, f"{registry.host}/team/app:v1", "--format", kind)

    pulled = store.json("pull", "--plain-http", name)
    assert (pulled["chain_id"], pulled["tags"]) == (image.chain_id, [name])
    assert files_of(store, name) == ["a", "b", "c"]

    by_digest = f"{registry.host}/team/app@{pulled['manifest']}"
    assert store.run("pull", "--plain-http", by_digest) == image.chain_id
    assert tags_of(store) == [name, by_digest]
    refuses(store, "pull", "--plain-http", f"{registry.host}/team/app:v2", cause="404, manifest unknown")
    refuses(store, "pull", name, cause="does not speak TLS.*--plain-http")


def test_each_layer_is_downloaded_once(store, scratch, registry):
    base = layer("base", 8 << 20)
    images = Image(base, "one"), Image(base, "two")
    names = [upload(scratch, image, f"{registry.host}/app:{n}") for n, image in enumerate(images)]

    processes = [store.start("pull", "--plain-http", name) for name in names * 5]
    assert [process.communicate() for process in processes] == [(f"{it.chain_id}\n".encode(), b"")
                                                                for it in images] * 5
    assert store.run("pull", "--plain-http", names[0]) == images[0].chain_id

    await_requests(registry, "(GET|HEAD) .*/manifests/", 11)
    for data in {*images[0].packed, *images[1].packed}:
        assert await_requests(registry, f"GET .*{digest(data)}", 1) == 1


@pytest.mark.parametrize("compression", ["gzip", "zstd"])
def test_skopeo_reads_what_was_pushed(store, scratch, registry, compression):
    image, name = Image("a", layer("b", 1 << 20), "a"), f"{registry.host}/app:v1"
    store.run("import", "--tag", name, unfold(image.layout(), scratch / "in"))
    pushed = store.run("push", "--plain-http", "--compress", compression, name)

    manifest = skopeo("inspect", "--tls-verify=false", "--raw", f"docker://{name}")
    assert digest(manifest) == pushed
    assert {entry["mediaType"][-4:] for entry in json.loads(manifest)["layers"]} == {compression}
    assert skopeo("inspect", "--tls-verify=false", "--raw", "--config", f"docker://{name}") == image.config

    skopeo("copy", "--src-tls-verify=false", f"docker://{name}", f"oci:{scratch}/out:app")
    assert Store(scratch / "other").run("import", scratch / "out") == image.chain_id
    assert await_requests(registry, "PUT .*/uploads/", 3) == 3


def test_push_uploads_only_what_is_missing(store, scratch, registry):
    def uploads_of(pusher, name):
        before = len(registry.requests("PUT .*/manifests/")), len(registry.requests("PUT .*/uploads/"))
        pusher.run("push", "--plain-http", "cache", f"{registry.host}/{name}")
        await_requests(registry, "PUT .*/manifests/", before[0] + 1)
        return len(registry.requests("PUT .*/uploads/")) - before[1]

    image = Image("a", "b")
    base = upload(scratch, image, f"{registry.host}/base:v1")
    nodes = store, Store(scratch / "second")
    for node in nodes:
        node.run("pull", "--plain-http", base)
        node.import_tar(layer("cache"), "--parent", base, "--tag", "cache")

    assert uploads_of(store, "ci/cache:1") == 2  # the new layer and the config
    assert len(registry.requests(r"POST .*mount=.* 201")) == 2
    assert uploads_of(store, "ci/cache:2") == 0
    assert uploads_of(nodes[1], "ci/cache:3") == 0

    third = Store(scratch / "third")
    third.run("pull", "--plain-http", "--tag", "cache", f"{registry.host}/ci/cache:1")
    assert files_of(third, "cache") == ["a", "b", "cache"]


def test_tls_and_password(store, scratch):
    certificate = make_certificate(scratch)
    trust, image = ["--ca-file", certificate.path], Image("a", "b")
    login = ["--username", "ci", "--password-stdin"]

    with real_registry(scratch / "registry", certificate, ("ci", PASSWORD)) as registry:
        name = upload(scratch, image, f"{registry.host}/app:v1", "--dest-creds", f"ci:{PASSWORD}")
        refuses(store, "pull", name, cause="cannot trust .*certificate.*--ca-file")
        refuses(store, "pull", "--plain-http", name, cause="HTTP request to an HTTPS server")
        refuses(store, "pull", *trust, name, cause="denies access: status 401.*log in")
        assert "wrong one" not in refuses(store, "pull", *trust, *login, name, input=b"wrong one",
                                          cause="password")
        assert store.run("pull", *trust, *login, name, input=f"{PASSWORD}\r\n".encode()) == image.chain_id

        auth = base64.b64encode(f"ci:{PASSWORD}".encode()).decode()
        docker = unfold(
            {
                "config.json": json.dumps({"auths": {registry.host: {"auth": auth}}}).encode(),
                f"certs.d/{registry.host}/ca.crt": certificate.path.read_bytes()
            }, scratch / "docker")
        store.import_tar(layer("c", 2 << 20), "--parent", name, "--tag", "more")
        refuses(store, "push", *trust, "more", f"{registry.host}/app:v2", cause="denies access")
        pushed = store.run("push", "more", f"{registry.host}/app:v2", env={"DOCKER_CONFIG": str(docker)})

        assert pushed == digest(
            skopeo("inspect", "--raw", "--creds", f"ci:{PASSWORD}", "--cert-dir",
                   docker / "certs.d" / registry.host, f"docker://{registry.host}/app:v2"))
