# SPDX-License-Identifier: Apache-2.0
"""push --compress zstd:chunked. tests/peers has podman read the same layers."""
# ctest-labels: threads
import base64
import io
import json
import os
import re
import struct
import tarfile

import pytest

from support.forms import store_of_form
from support.images import Image, layer, pack, skopeo, tool
from support.odd_tars import DESCRIBABLE, INDESCRIBABLE
from support.registries import FakeRegistry, real_registry
from support.store import Store
from support.system import wait_until
from support.tars import digest, file, make_tar

KEY = "io.github.containers.zstd-chunked."
CHUNKED = "--compress", "zstd:chunked"
TYPES = {b"0": "reg", b"\0": "reg", b"1": "hardlink", b"2": "symlink", b"3": "char", b"5": "dir",
         b"6": "fifo"}


@pytest.fixture
def registry():
    with FakeRegistry() as started:
        yield started


def push(store, registry, ref, *options, to="app"):
    """Returns the layers' descriptors, the warnings, and how many layers were uploaded."""
    registry.log.clear()
    result = store.attempt("push", "--plain-http", *options, ref, f"{registry.host}/{to}:latest")
    assert result.returncode == 0, result.stderr
    layers = json.loads(registry.content[f"/v2/{to}/manifests/latest"])["layers"]
    uploads = [seen for seen in registry.seen("PUT .*/uploads/") if not seen.body.startswith(b"{")]
    return layers, result.stderr.decode(), len(uploads)


def unzstd(data):
    return tool("zstd", "-dcq", input=data)


def crc64(data):
    crc = ~0 % 2**64
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0xD8 << 56) * (crc & 1)
    return (~crc % 2**64).to_bytes(8, "big")


def read_trailers(blob, annotations):
    table, split = ([int(n) for n in annotations[KEY + key].split(":")]
                    for key in ("manifest-position", "tarsplit-position"))
    frames = [blob[offset:offset + size] for offset, size, *_ in (table, split)]
    frames.append(struct.pack("<7Q", *table, *split) + b"GNUlInUx")
    assert blob[table[0] - 8:] == b"".join(struct.pack("<II", 0x184d2a50, len(it)) + it for it in frames)

    texts = [unzstd(frame) for frame in frames[:2]]
    document = json.loads(texts[0])
    assert [len(text) for text in texts] == [table[2], split[2]] and table[3] == document["version"] == 1
    assert [annotations[KEY + "manifest-checksum"], document["tarSplitDigest"]] == [*map(digest, frames[:2])]
    return document["entries"], [json.loads(line) for line in texts[1].splitlines()]


def pushed_table(store, registry, tar):
    """Checks all that holds for any tar, and returns the table's entries."""
    [descriptor], warnings, _ = push(store, registry, store.import_tar(tar), *CHUNKED)
    blob = registry.content[f"/v2/app/blobs/{descriptor['digest']}"]
    assert (descriptor["mediaType"], warnings) == ("application/vnd.oci.image.layer.v1.tar+zstd", "")
    assert unzstd(blob) == tar

    entries, lines = read_trailers(blob, descriptor["annotations"])
    files = {it["name"]: unzstd(blob[it["offset"]:it["endOffset"]]) for it in entries if "size" in it}
    assert all(digest(files[it["name"]]) == it["digest"] for it in entries if "size" in it)
    assert [line["position"] for line in lines] == [*range(len(lines))]
    assert [line["name"] for line in lines[1::2]] == [it["name"] for it in entries]
    assert all(base64.b64decode(line["payload"]) == crc64(files[line["name"]])
               for line in lines[1::2] if 0 < line.get("size", 0) < 1000)
    assert b"".join(base64.b64decode(line["payload"]) if line["type"] == 2 else files.get(line["name"], b"")
                    for line in lines) == tar
    return entries


@pytest.mark.parametrize("case", DESCRIBABLE)
def test_the_table_and_the_tar_split_give_the_tar(store, registry, case):
    entries = pushed_table(store, registry, DESCRIBABLE[case])
    members = tarfile.open(fileobj=io.BytesIO(DESCRIBABLE[case] + bytes(2048))).getmembers()
    numbers = "mode", "size", "uid", "gid"
    assert [(it["type"], it["name"].rstrip("/"), it.get("linkName", ""), it.get("devMajor", 0),
             *(it.get(key, 0) for key in numbers)) for it in entries] == \
        [(TYPES[it.type], "a" if case == "gnu-times" else it.name, it.linkname,
          it.devmajor, *(getattr(it, key) for key in numbers)) for it in members]


@pytest.mark.skipif(not os.path.exists("/dev/fuse"), reason="there is no /dev/fuse")
def test_lamina_can_use_each_table(scratch, registry):
    """Only a stream has to, and it warns if it cannot."""
    source, store = Store(scratch / "source"), store_of_form(scratch / "store", "shared")
    source.run("import", "--tag", "it", "-", input=pack(Image(*DESCRIBABLE.values()).layout()))
    push(source, registry, "it", *CHUNKED)
    result = store.attempt("exec", "--plain-http", "--stream", "--commit", "whole", f"{registry.host}/app",
                           "true")
    assert (result.returncode, result.stderr) == (0, b"")


def test_times_and_attributes_are_those_that_go_reads(store, registry):
    entries = {it["name"]: it for it in pushed_table(store, registry, DESCRIBABLE["pax"])}
    assert [entries["times"][key] for key in ("modtime", "accesstime", "changetime")] == \
        ["2023-11-14T22:13:20.250000000Z", "1969-12-31T23:59:58.500000000Z", "1970-01-01T00:00:01.000000001Z"]
    assert entries["xattrs"]["xattrs"] == {"user.a": "AAEK", "user.empty": ""}
    assert not {"xattrs", "accesstime"} & set(entries["acl"])

    [old] = pushed_table(store, registry, DESCRIBABLE["gnu-times"])
    assert (old["accesstime"], old["changetime"]) == ("1970-01-01T00:00:05Z", "1970-01-01T00:00:06Z")


@pytest.mark.parametrize("case", INDESCRIBABLE)
def test_a_tar_without_a_sound_table_gets_ordinary_zstd(store, registry, case):
    tar, reason = INDESCRIBABLE[case]
    ref = store.import_tar(tar)
    [descriptor], warnings, _ = push(store, registry, ref, *CHUNKED)
    assert re.search(f"can only be pulled whole, since .*{reason}", warnings)
    assert "annotations" not in descriptor
    assert unzstd(registry.content[f"/v2/app/blobs/{descriptor['digest']}"]) == tar
    assert push(store, registry, ref, *CHUNKED) == ([descriptor], warnings, 0)


def test_no_other_blob_stands_in_and_nothing_is_uploaded_twice(store, scratch, registry):
    image = Image(layer("a", 1000), "b", docker_types=True)
    store.run("pull", "--plain-http", "--tag", "it", registry.add(image))
    assert push(store, registry, "it", "--compress", "zstd")[2] == 2

    layers, warnings, uploads = push(store, registry, "it", *CHUNKED)
    assert uploads == 2 and all(len(it["annotations"]) == 3 for it in layers)
    assert "digest has changed" in warnings
    assert push(store, registry, "it", *CHUNKED) == (layers, warnings, 0)

    other = Store(scratch / "other")
    other.run("import", "--tag", "it", "-", input=pack(image.layout()))
    assert push(other, registry, "it", *CHUNKED)[::2] == (layers, 0)
    assert Store(scratch / "third").run("pull", "--plain-http", f"{registry.host}/app") == image.chain_id


def test_a_layer_that_came_with_a_table_keeps_one(store, scratch, registry):
    first = Store(scratch / "first")
    layers = push(first, registry, first.import_tar(layer("a", 1000)), *CHUNKED)[0]
    base = store.run("pull", "--plain-http", "--tag", "it", f"{registry.host}/app")

    assert push(store, registry, "it", *CHUNKED) == (layers, "", 0)
    above, _, uploads = push(store, registry, store.import_tar(layer("b"), "--parent", base))
    assert (above[0], uploads) == (layers[0], 1)
    with FakeRegistry() as empty:
        assert push(store, empty, "it") == (layers, "", 1)


def test_a_base_that_was_pulled_in_part_is_linked_into_another_repository(scratch):
    source, store = Store(scratch / "source"), store_of_form(scratch / "store", "shared")
    kept = file("kept", layer("kept", 500000))
    store.import_tar(make_tar(kept))

    with real_registry(scratch / "registry") as real:
        names = f"{real.host}/base:1", f"{real.host}/app:1"
        source.run("push", "--plain-http", *CHUNKED, source.import_tar(make_tar(kept, file("new"))), names[0])
        assert store.json("pull", "--plain-http", names[0])["spared_bytes"] > 0

        store.run("push", "--plain-http", store.import_tar(layer("b"), "--parent", names[0]), names[1])
        base, app = (json.loads(skopeo("inspect", "--raw", "--tls-verify=false", f"docker://{name}"))
                     for name in names)
        assert app["layers"][0] == base["layers"][0]
        wait_until(lambda: real.requests("PUT /v2/app/manifests/"), "the log")
        assert len(real.requests("POST /v2/app/.*mount=.* 201")) == 1


@pytest.mark.parametrize("annotations", [None, "false"])
def test_a_manifest_s_word_on_a_table_spoils_no_other_push(store, scratch, registry, annotations):
    first = Store(scratch / "first")
    layers = push(first, registry, first.import_tar(layer("a", 1000)), *CHUNKED)[0]
    manifest = json.loads(registry.content["/v2/app/manifests/latest"])
    stated = manifest["layers"][0].pop("annotations")
    if annotations:
        manifest["layers"][0]["annotations"] = {**stated, KEY + "manifest-checksum": digest(b"")}
    name = registry.add_manifest(json.dumps(manifest).encode())
    base = store.run("pull", "--plain-http", "--tag", "it", name)

    ref = store.import_tar(layer("b"), "--parent", base) if annotations else "it"
    assert push(store, registry, ref, *CHUNKED, to="elsewhere")[0][0] == layers[0]
