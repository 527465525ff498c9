# SPDX-License-Identifier: Apache-2.0
"""Exporting images, and agreeing with skopeo and umoci in both directions."""
import gzip
import json
import os
import signal

import pytest

from support import tars
from support.images import (Image, describe_tree, docker_archive, layer, pack, refuses, skopeo, tags_of, tool,
                            unpack)
from support.store import Store
from support.system import loop_filesystem
from support.tars import digest

APP = Image("a", "b", "a", config={"Env": ["GREETING=grüß dich"]}, custom=[1.50, None])


@pytest.fixture
def app(store):
    store.import_tar(pack(docker_archive((APP, ["app:1", "app:2"]))))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Three layers by umoci, with deletions and every kind of file. Gives the layout and umoci's own tree."""
    top = tmp_path_factory.mktemp("umoci")
    image = f"{top}/layout:v1"
    steps = [
        """mkdir -p bin etc/old/deep var/empty; echo one > etc/a; echo two > etc/b; touch etc/old/deep/c
           cp /bin/true bin/true; chmod 4755 bin/true; ln bin/true bin/also; ln -s true bin/link
           mknod etc/null c 1 3; mkfifo etc/fifo; chown 1000:2000 etc/b var/empty""",
        f"rm -r etc/old etc/a; echo more >> etc/b; mkdir etc/a; touch etc/a/{'n' * 200} etc/ü",
        "rm -r var/empty; ln -s ../etc var/empty; mkdir -m 700 etc/old; truncate -s 3M etc/old/holes",
    ]
    tool("umoci", "init", "--layout", top / "layout")
    tool("umoci", "new", "--image", image)
    tool("umoci", "unpack", "--image", image, top / "work")
    for step in steps:
        tool("sh", "-ec", step, cwd=top / "work/rootfs")
        os.setxattr(top / "work/rootfs/etc/b", "user.step", step[:8].encode())
        tool("umoci", "repack", "--refresh-bundle", "--image", image, top / "work")
    tool("umoci", "unpack", "--image", image, top / "bundle")
    return image, describe_tree(top / "bundle/rootfs")


@pytest.mark.parametrize("transport, options", [
    ("umoci", []),
    ("oci", ["--dest-compress-format", "zstd"]),
    ("oci-archive", []),
    ("docker-archive", []),
])
def test_import_equals_umoci(store, scratch, built, transport, options):
    image, tree = built
    path = image.removesuffix(":v1")
    if transport != "umoci":
        path = scratch / "copy"
        skopeo("copy", *options, f"oci:{image}", f"{transport}:{path}:example.com/app:v1")

    chain_id = store.run("import", path)
    assert tags_of(store) == ["v1" if transport == "umoci" else "example.com/app:v1"]
    assert len(tree) > 10 and describe_tree(store.mount(chain_id)) == tree


# skopeo 1.9 cannot read a gzipped docker archive, not even its own. tools/check-docker gives one to Docker.
@pytest.mark.parametrize("kind, compression",
                         [("oci", "none"), ("oci", "gzip"), ("docker", "none"), ("docker", "zstd")])
def test_skopeo_and_umoci_read_exports(store, scratch, built, kind, compression):
    image, tree = built
    store.run("import", "--tag", "app", image.removesuffix(":v1"))
    store.run("export", "--format", kind, "--compress", compression, "-o", scratch / "out", "app")

    skopeo("copy", f"{kind}-archive:{scratch}/out", f"oci:{scratch}/copy:app")
    theirs, ours = (json.loads(skopeo("inspect", "--config", f"oci:{name}"))
                    for name in (image, f"{scratch}/copy"))
    assert len(ours["rootfs"]["diff_ids"]) == 3 and ours == theirs

    (scratch / "layout").mkdir()
    tool("tar", "-C", scratch / "layout", "-xf", scratch / "out")
    tool("umoci", "unpack", "--image", f"{scratch}/layout:app", scratch / "bundle")
    assert describe_tree(scratch / "bundle/rootfs") == tree


@pytest.mark.parametrize("kind", ["oci", "docker"])
def test_round_trip(store, scratch, app, kind):
    data = store.output("export", "--format", kind, APP.chain_id)
    assert {APP.config, *APP.layers} <= set(unpack(data).values())

    other = Store(scratch / "other")
    assert other.import_tar(data) == APP.chain_id
    assert tags_of(other) == ["app:1", "app:2"]
    assert other.output("export", "--format", kind, digest(APP.config)) == data


def test_tags(store, app):
    def docker_tags(*refs):
        result = store.attempt("export", "--format", "docker", *refs)
        return [entry["RepoTags"]
                for entry in json.loads(unpack(result.stdout)["manifest.json"])], result.stderr

    store.import_tar(layer("x"), "--parent", "app:1", "--tag", "short")
    store.run("tag", "short", "Not for Docker")
    assert docker_tags("app:2") == ([["app:2"]], b"")
    assert docker_tags("app:1", "short", "app:2") == ([["app:1", "app:2"], ["short:latest"]], b"")
    tags, warning = docker_tags("Not for Docker")
    assert tags == [[]] and b'Docker will not see the tag "Not for Docker"' in warning


def test_layer_without_an_image(store, scratch):
    chain_id = store.import_tar(layer("b"), "--parent", store.import_tar(layer("a")))
    store.run("export", "--format", "oci", "-o", scratch / "out", chain_id)
    config = json.loads(skopeo("inspect", "--config", f"oci-archive:{scratch}/out"))
    assert config["rootfs"]["diff_ids"] == [digest(layer("a")), digest(layer("b"))]


def test_base_that_was_removed(store):
    base = store.import_tar(layer("a"))
    store.import_tar(layer("b"), "--parent", base, "--tag", "app")
    store.run("rm", base)
    assert layer("a") in unpack(store.output("export", "--format", "oci", "app")).values()


def test_image_without_layers(store, scratch):
    store.import_tar(pack(Image().layout("nothing")))
    assert Store(scratch / "other").import_tar(store.output("export", "-f", "oci",
                                                            "nothing")) == digest(Image().config)


def test_one_layer(store, app):
    assert store.output("export", "app:1") == APP.layers[2]
    assert gzip.decompress(store.output("export", "--compress", "gzip", "-o", "-", "app:1")) == APP.layers[2]


def test_failure_keeps_the_old_file(store, scratch, app):
    store.run("create", "job", "app:1")
    store.import_tar(pack(Image("a", "b", "a", author="another").layout("twin")))
    (scratch / "out").mkdir()
    old = scratch / "out/old"
    old.write_text("precious")

    for ref, cause in ("absent", '"absent"'), ("job", "commit it first"), (APP.chain_id, "several images"):
        refuses(store, "export", "--format", "oci", "-o", old, ref, cause=cause)
    assert os.listdir(old.parent) == ["old"] and old.read_text() == "precious"

    store.run("export", "-o", old, "app:1")
    assert os.listdir(old.parent) == ["old"] and old.read_bytes() == APP.layers[2]


def test_full_disk(store, scratch):
    store.import_tar(tars.make_tar(tars.file("big", b"x" * (12 << 20))), "--tag", "big")
    with loop_filesystem(scratch / "small", megabytes=8) as small:
        refuses(store, "export", "--format", "oci", "-o", small / "out", "big", cause="No space left")
        assert os.listdir(small) == ["lost+found"]


def test_interrupt_with_a_stalled_reader(store):
    store.import_tar(layer("big", 4 << 20), "--tag", "big")
    with store.start("export", "--format", "oci", "big") as process:
        assert process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
