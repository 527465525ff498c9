# SPDX-License-Identifier: Apache-2.0
"""One name is one tag, however it is spelt, and a name with a digest is true."""
import json

import pytest

from support.images import (FULL_NAME, NAME, Image, docker_archive, index, layer, pack, refuses, tags_of,
                            unpack)
from support.registries import FakeRegistry
from support.tars import digest

OLD, NEW = Image("old"), Image("new")
SPELLINGS = {
    "official": [host + library + "tool" + tag
                 for host in ("", "docker.io/", "index.docker.io/", "registry-1.docker.io/")
                 for library in ("", "library/") for tag in ("", ":latest")],
    "team": ["docker.io/team/app:1", "team/app:1", "index.docker.io/team/app:1"],
    "elsewhere": ["example.com:5000/app", "example.com:5000/app:latest"],
}


@pytest.fixture
def registry():
    with FakeRegistry() as started:
        yield started


def image_of(store, ref):
    return store.json("inspect", "--image", ref)["digest"]


@pytest.mark.parametrize("names", SPELLINGS.values(), ids=SPELLINGS.keys())
def test_every_spelling_moves_the_one_tag(store, names):
    images = [digest(image.config) for image in (OLD, NEW)]
    store.import_tar(pack(docker_archive((OLD, []), (NEW, []))))
    for n, name in enumerate(names):
        store.run("tag", images[n % 2], name)
        assert tags_of(store) == names[:1]
        assert image_of(store, names[n - 1]) == images[n % 2]

    store.run("tag", images[0], "keeper")
    store.run("rm", names[0])
    store.run("tag", images[0], names[-1])
    assert {image_of(store, name) for name in names} == {images[0]}


def test_other_names_stay_apart(store):
    names = ["app", "app:1", "example.com/app", "docker.io/example.com/app", "library/a/app", "a/app",
             "localhost/app", "example.com/library/app"]
    for name in names:
        store.import_tar(layer(name.replace("/", "-")), "--tag", name)
    assert tags_of(store) == sorted(names)
    assert len({image_of(store, name) for name in names}) == len(names)


def test_each_way_of_tagging(client, registry):
    name = f"{registry.host}/app"
    client.import_tar(layer("old"), "--tag", name)
    registry.add(NEW)
    client.run("pull", "--plain-http", name)
    assert image_of(client, name) == digest(NEW.config)

    client.import_tar(pack(OLD.layout(name + ":latest")))
    assert image_of(client, name) == digest(OLD.config)

    client.run("create", "job", name)
    committed = client.json("commit", "--tag", name + ":latest", "job")
    assert image_of(client, name) == committed["image"] and tags_of(client) == [name]


def test_spellings_that_are_created_at_once(store):
    store.import_tar(pack(docker_archive((OLD, []), (NEW, []))))
    for n in range(8):
        names = f"app{n}", f"app{n}:latest", f"docker.io/library/app{n}"
        processes = [store.start("tag", digest(image.config), name)
                     for image, name in zip((OLD, NEW, OLD), names)]
        assert [process.communicate() for process in processes] == [(b"", b"")] * 3
        assert len(set(tags_of(store)) & set(names)) == 1


def test_a_pulled_name_finds_the_image(client, registry):
    name, other = registry.add(OLD, "1"), Image("other", arch="s390x")
    pinned = f"{name}@{digest(OLD.manifest)}"
    client.run("pull", "--plain-http", pinned)
    assert image_of(client, pinned) == digest(OLD.config)

    listing = index([NEW.entry(stated=True), other.entry(stated=True)])
    for image in NEW, other:
        registry.add(image, "part")
    name = registry.add_manifest(listing, "2")
    client.run("pull", "--plain-http", name)
    for found in f"{registry.host}/app@{digest(listing)}", f"{name}@{digest(NEW.manifest)}":
        assert image_of(client, found) == digest(NEW.config)
    client.fails("inspect", f"{registry.host}/elsewhere@{digest(listing)}", cause="no layer or image")

    # The tag moves on. The image that it leaves keeps its own digest.
    client.run("pull", "--plain-http", "--platform", "linux/s390x", name)
    assert image_of(client, f"{name}@{digest(listing)}") == digest(other.config)
    assert image_of(client, f"{name}@{digest(NEW.manifest)}") == digest(NEW.config)

    client.run("rm", pinned)
    client.fails("inspect", pinned, cause="no layer or image")


def test_a_false_digest_is_no_name(client):
    true, false = (f"example.com/app@{digest(image.manifest)}" for image in (OLD, NEW))
    result = client.attempt("import", "-", input=pack(OLD.layout(false)))
    assert result.returncode == 0 and b"has another digest" in result.stderr and tags_of(client) == []

    client.import_tar(pack(OLD.layout(true)), "--tag", "app")
    client.run("create", "job", "app")
    refuses(client, "tag", "app", false, cause="digest in the name")
    client.fails("commit", "--tag", true, "job", cause="digest in the name")
    refuses(client, "import", "--tag", true, "-", input=layer("x"), cause="digest in the name")
    refuses(client, "import", "--tag", false, "-", input=pack(OLD.layout()), cause="digest in the name")
    assert tags_of(client) == ["app", true]


@pytest.mark.parametrize("compress", [False, True])
def test_an_export_has_only_true_names(client, compress):
    image = Image("a", compress=compress)
    name = f"example.com/app@{digest(image.manifest)}"
    client.import_tar(pack(image.layout(name)))

    result = client.attempt("export", "--format", "oci", name)
    entry, = json.loads(unpack(result.stdout)["index.json"])["manifests"]
    if compress:
        assert "annotations" not in entry and b"is left out" in result.stderr
    else:
        assert entry["digest"] == digest(image.manifest) and result.stderr == b""
        assert entry["annotations"] == {NAME: name, FULL_NAME: name}
