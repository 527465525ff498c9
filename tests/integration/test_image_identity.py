# SPDX-License-Identifier: Apache-2.0
"""An image keeps the manifest and the index that it came as, through the store and out again."""
# ctest-labels: threads
import json

import pytest

from support.images import (DOCKER, HOST, INDEX, MANIFEST, Image, descriptor, docker_archive, encode,
                            files_of, index, layer, layout, pack, refuses, skopeo, unfold, unpack)
from support.registries import FakeRegistry, real_registry
from support.tars import digest

PULL, PUSH = ("pull", "--plain-http"), ("push", "--plain-http")
DOCKER_MANIFEST = DOCKER + "distribution.manifest.v2+json"
DOCKER_INDEX = DOCKER + "distribution.manifest.list.v2+json"
NOTES = {"org.opencontainers.image.source": "https://example.org/app"}


def annotated(*layers, notes=NOTES, **options):
    image = Image(*layers, **options)
    image.document["annotations"] = notes
    return image


@pytest.fixture
def registry():
    with FakeRegistry() as started:
        yield started


@pytest.fixture
def real(scratch):
    with real_registry(scratch / "registry") as started:
        yield started


def push(store, *arguments):
    """Returns the digest, and the warnings."""
    result = store.attempt(*PUSH, *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout.decode().strip(), result.stderr.decode()


def fetch(name):
    return skopeo("inspect", "--tls-verify=false", "--raw", f"docker://{name}")


def identity(document):
    return document["manifest"], document["index"], document["platform"]


def sent(registry, name="latest", repository="app"):
    return json.loads(registry.content[f"/v2/{repository}/manifests/{name}"])


def accept_only(registry, types, status=415, code="UNKNOWN"):
    registry.on("PUT .*/manifests/", lambda request: request.headers["Content-Type"] not in types and
                request.reply(status, encode({"errors": [{"code": code, "message": "not that kind"}]})))


def test_digests_and_platform_show(client, registry):
    image = Image("a", arch="arm64/v8")
    registry.add(image, "part")
    listing = index([image.entry(stated=True)])
    name = registry.add_manifest(listing)
    expected = digest(image.manifest), digest(listing), "linux/arm64/v8"

    assert identity(client.json(*PULL, "--platform", "arm64", name)) == expected
    for ref in name, image.chain_id, digest(image.config):
        assert identity(client.inspect(ref)) == identity(client.json("inspect", "--image", ref)) == expected
        assert client.output("inspect", "--manifest", ref) == image.manifest
    assert [identity(it) for it in client.json("images") + client.json("ls")] == [expected] * 2
    assert all(part in client.run("inspect", name) for part in expected)
    assert client.run("images").split()[-2:] == ["linux/arm64/v8", digest(listing)[7:19]]

    client.import_tar(layer("b"), "--tag", "plain")
    assert identity(client.inspect("plain")) == (None, None, f"linux/{HOST}")
    client.fails("inspect", "--manifest", "plain", cause="no manifest")


def test_an_archive_keeps_its_outermost_index(client):
    image = Image("a")
    inner = index([image.entry(stated=True)])
    outer = index([descriptor(INDEX, inner)])
    files = layout([descriptor(INDEX, outer)], [*image.blobs, inner, outer])
    client.import_tar(pack(files), "--tag", "app")
    assert identity(client.inspect("app"))[:2] == (digest(image.manifest), digest(outer))


def test_each_tag_has_its_own_manifest(client, registry):
    one, two = Image("a", docker_types=True), annotated("a")
    client.import_tar(pack(layout([one.entry("one"), two.entry("two")], one.blobs + two.blobs)))
    client.run("tag", "one", "copy")
    assert len(client.json("images")) == 1

    registry.add(one)
    for tag, image in ("one", one), ("two", two), ("copy", one):
        assert push(client, tag, f"{registry.host}/app") == (digest(image.manifest), "")
        assert registry.seen("PUT .*manifests")[-1].headers["Content-Type"] == image.media_type

    # The image stays the same, and the tag follows the registry all the same.
    name = registry.add(one)
    for image in one, two:
        client.run(*PULL, registry.add(image))
        assert client.inspect(name)["manifest"] == digest(image.manifest)

    files = unpack(client.output("export", "--format", "oci", "one", "two"))
    exported = [json.loads(files["blobs/" + entry["digest"].replace(":", "/")])
                for entry in json.loads(files["index.json"])["manifests"]]
    assert [it["mediaType"] for it in exported] == [MANIFEST] * 2
    assert [it.get("annotations") for it in exported] == [None, NOTES]


def test_old_manifests_are_forgotten_unless_tagged(store):
    images = [annotated("a", notes={"build": str(n)}) for n in range(35)]
    store.import_tar(pack(images[0].layout("first")))
    for image in images[1:]:
        store.import_tar(pack(image.layout("nightly")))

    kept = {path.read_bytes() for path in store.root.glob("layers/*/manifest-*")}
    assert kept == {image.manifest for image in images[:1] + images[4:]}


@pytest.mark.parametrize("docker_types", [False, True])
def test_promotion_keeps_the_digest(client, real, docker_types):
    image = Image("a", "b", "a", docker_types=True) if docker_types else annotated("a", "b", "a")
    client.run(*PULL, "--tag", "app", real.add(image, "staging/app"))

    assert push(client, "app", f"{real.host}/prod/app:1") == (digest(image.manifest), "")
    assert fetch(f"{real.host}/prod/app:1") == image.manifest


@pytest.mark.parametrize("docker_types", [False, True])
def test_new_blobs_keep_types_and_annotations(client, registry, docker_types):
    image = annotated("a", docker_types=docker_types)
    image.document["layers"][0] |= {"urls": ["https://example.org/a"], "annotations": {
        "note": "stays", "containerd.io/snapshot/stargz/toc.digest": digest(b"")}}
    client.import_tar(pack(image.layout("app")))

    pushed, warnings = push(client, "app", f"{registry.host}/app")
    assert f"digest has changed from {digest(image.manifest)} to {pushed}" in warnings
    manifest = sent(registry)
    blob = registry.content[f"/v2/app/blobs/{manifest['layers'][0]['digest']}"]
    assert manifest == {**image.document, "layers": [
        descriptor(image.document["layers"][0]["mediaType"], blob, annotations={"note": "stays"})]}


def test_plain_layers_keep_the_digest_everywhere(client, registry):
    image = annotated("a", "b", compress=False)
    client.import_tar(pack(image.layout("app")))
    assert push(client, "app", f"{registry.host}/app") == (digest(image.manifest), "")
    assert image.manifest in unpack(client.output("export", "--format", "oci", "app")).values()


def test_an_export_says_that_the_digest_changed(store):
    store.import_tar(pack(Image("a").layout("app")))
    assert b"digest has changed" in store.attempt("export", "--format", "oci", "app").stderr


@pytest.mark.parametrize("docker_types", [False, True])
def test_compress_is_obeyed(store, registry, docker_types):
    image = Image("a", docker_types=docker_types)
    name = registry.add(image)
    store.run(*PULL, name)
    store.import_tar(layer("b"), "--parent", name, "--tag", "more")

    for ref in name, "more":
        for compression in "zstd", "gzip", "zstd":
            pushed, warnings = push(store, "--compress", compression, ref, name)
            assert {entry["mediaType"][-4:] for entry in sent(registry)["layers"]} == {compression}
            assert compression == "gzip" or sent(registry)["mediaType"] == MANIFEST
            assert ("has changed" in warnings) == (ref == name and compression == "zstd")


@pytest.mark.parametrize("status, code", [(415, "UNKNOWN"), (400, "MANIFEST_INVALID")])
def test_a_registry_without_oci_types(store, registry, status, code):
    name = f"{registry.host}/app"
    store.import_tar(pack(annotated("a", compress=False).layout("app")))
    store.import_tar(pack(Image("b", arch="s390x").layout("other")))
    push(store, "--compress", "zstd", "app", name)
    accept_only(registry, (DOCKER_MANIFEST, DOCKER_INDEX), status, code)

    assert "refuses OCI's media types" in push(store, "app", name)[1]
    manifest = sent(registry)
    assert "annotations" not in manifest and manifest["layers"][0]["mediaType"].endswith("diff.tar.gzip")
    assert all(part["mediaType"].startswith(DOCKER) for part in (manifest, manifest["config"]))

    push(store, "--index", name, "app", "other")
    assert {entry["mediaType"] for entry in sent(registry)["manifests"]} == {DOCKER_MANIFEST}
    refuses(store, *PUSH, "--compress", "zstd", "app", name, cause="--compress gzip.*not that kind")


def test_a_registry_without_dockers_types(store, registry):
    store.run(*PULL, "--tag", "app", registry.add(Image("a", docker_types=True)))
    accept_only(registry, [MANIFEST])
    assert "refuses Docker's media types" in push(store, "app", f"{registry.host}/app")[1]
    assert sent(registry) == Image("a").document

    accept_only(registry, [])
    refuses(store, *PUSH, "app", f"{registry.host}/app", cause="415, not that kind")


def test_one_platform_over_an_index_warns(client, real):
    images = Image("a"), Image("b", arch="s390x")
    name = real.add_index(images, "app")[0]
    client.run(*PULL, name)

    assert push(client, name, f"{real.host}/app:other") == (digest(images[0].manifest), "")
    assert "named an index" in push(client, name)[1]
    assert push(client, name)[1] == ""


@pytest.mark.parametrize("docker_types", [False, True])
def test_an_index_keeps_its_digest(client, real, docker_types):
    images = [Image(name, arch=name, docker_types=docker_types) for name in ("amd64", "arm64", "s390x")]
    name, listing = real.add_index(images, "staging")
    refs = [client.json(*PULL, "--platform", it.platform["architecture"], name)["digest"] for it in images]
    target = f"{real.host}/prod:1"

    assert push(client, "--index", target, *reversed(refs)) == (digest(listing), "")

    pushed, warnings = push(client, "--index", target, *refs[1:])
    assert f"index's digest has changed from {digest(listing)} to {pushed}" in warnings
    part = json.loads(fetch(target))
    assert part == {**json.loads(listing), "manifests": json.loads(listing)["manifests"][1:]}


def test_an_index_with_attestations(store, registry):
    image, proof = Image("a"), Image("proof", arch="unknown", os="unknown")
    for it in image, proof:
        registry.add(it, "part")
    unknown = {"os": "unknown", "architecture": "unknown"}
    listing = index([image.entry(stated=True), proof.entry(platform=unknown)])
    store.run(*PULL, "--tag", "app", registry.add_manifest(listing))

    assert push(store, "--index", f"{registry.host}/app:2", "app") == (digest(listing), "")
    assert "index's digest has changed" in push(store, "--index", f"{registry.host}/bare", "app")[1]
    assert len(sent(registry, repository="bare")["manifests"]) == 1


def test_a_new_index(store, real):
    images = Image("a", arch="amd64"), Image("b", arch="arm/v6")
    store.import_tar(pack(docker_archive((images[0], ["one"]), (images[1], ["two"]))))
    name = f"{real.host}/app:1"
    assert push(store, "--index", name, "one", "two")[1] == ""

    for image, options in zip(images, (["--override-arch", "amd64"],
                                       ["--override-arch", "arm", "--override-variant", "v6"])):
        assert skopeo(*options, "inspect", "--tls-verify=false", "--raw", "--config",
                      f"docker://{name}") == image.config

    store.import_tar(pack(Image("c", architecture="").layout("nowhere")))
    refuses(store, *PUSH, "--index", name, "one", "two", "one", cause="1 and 3 are both for linux/amd64")
    refuses(store, *PUSH, "--index", name, "nowhere", cause="no architecture")
    refuses(store, *PUSH, "one", "two", name, cause="--index", status=2)


def test_a_damaged_manifest(store, registry):
    image = Image("a")
    name = registry.add(image)
    store.run(*PULL, name)
    path, = store.root.glob("layers/*/manifest-*")
    path.write_bytes(image.manifest.replace(b"2", b"3", 1))

    assert b"differs from its digest" in store.attempt("check", "--deep").stdout
    assert "may not keep its digest" in push(store, name, f"{registry.host}/copy")[1]
    store.run(*PULL, name)
    assert path.read_bytes() == image.manifest


@pytest.mark.parametrize("several", [False, True], ids=["manifest", "index"])
def test_skopeos_dir_format(store, scratch, real, several):
    images = Image(layer("a", 17 << 20 if several else 0), compress=not several), Image("b", arch="s390x")
    name = real.add_index(images, "app")[0] if several else real.add(images[0], "app")
    skopeo("copy", "--all", "--src-tls-verify=false", f"docker://{name}", f"dir:{scratch}/dir")
    files = {path.name: path.read_bytes() for path in sorted((scratch / "dir").iterdir())}

    for source in scratch / "dir", "-":
        imported = store.json("import", "--tag", "app", source, input=pack(files))
        assert imported["manifest"] == digest(images[0].manifest) and files_of(store, "app") == ["a"]
        store.run("rm", "app")

    del files[digest(images[0].config)[7:]]
    refuses(store, "import", unfold(files, scratch / "broken"), "--platform", HOST,
            cause="does not hold it|no image")
