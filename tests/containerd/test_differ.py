# SPDX-License-Identifier: Apache-2.0
"""The proxy differ, with the calls that containerd makes. Debian's containerd is too old to make them."""
# ctest-labels: threads
import os
from pathlib import Path

import pytest

import rpc
from rpc import Channel, decode
from snapshotter import REF, Service, attached, option, refused, text
from support import images, tars
from support.registries import FakeRegistry
from support.system import wait_until

GZIP = "application/vnd.oci.image.layer.v1.tar+gzip"
IMAGE = images.Image(
    tars.make_tar(tars.file("kept", "one"), tars.file("deleted")),
    tars.make_tar(tars.whiteout("deleted"), tars.file("added")),
)


def service_of(store, scratch, settings=""):
    content = scratch / "containerd/io.containerd.content.v1.content"
    images.unfold({images.blob_path(data): data for data in (*IMAGE.packed, b"no tar" * 200)}, content)
    return Service(store, scratch / "socket", f",containerd-root={scratch}/containerd{settings}")


@pytest.fixture
def service(store, scratch):
    with service_of(store, scratch) as running:
        yield running


def apply_request(mount, digest, media_type=GZIP):
    return {1: {1: media_type, 2: digest}, 2: [{1: mount.type, 2: mount.source, 4: mount.options}]}


def differ(service):
    return Channel(service.socket, "containerd.services.diff.v1.Diff")


def apply(service, mount, n=0, digest=None, **options):
    """Returns the DiffID."""
    request = apply_request(mount, tars.digest(IMAGE.packed[n]) if digest is None else digest, **options)
    (response,) = differ(service).call("Apply", request)
    return text(decode(response[1][0]), 2)


def unpack(service, n, labels=None):
    mount = service.client.prepare(f"moby/{n}/extract-", f"layer-{n - 1}" if n else "", labels)
    assert apply(service, mount, n) == tars.digest(IMAGE.layers[n])
    service.client.commit(f"layer-{n}", f"moby/{n}/extract-", labels)


def assert_nothing_is_left(client, store):
    for info in sorted(client.list(), reverse=True):
        client.remove(info.key)
    client.cleanup()
    assert store.json("status")["layers"] == 0 and os.listdir(store.root / "layers") == []


def test_layers_become_the_stores_own(service, client, store, scratch):
    unpack(service, 0)
    unpack(service, 1, {"a": "b"})
    assert client.keys() == ["layer-0", "layer-1"]
    top = client.stat("layer-1")
    assert (top.kind, top.parent, top.labels["a"]) == ("committed", "layer-0", "b")
    with attached(client.prepare("user", "layer-1"), scratch / "tree") as tree:
        assert sorted(os.listdir(tree)) == ["added", "kept"]

    assert store.output("export", "--format", "layer", IMAGE.chain_id) == IMAGE.layers[1]
    assert store.inspect(IMAGE.chain_id)["form"] == "directory"
    store.run("check", "--deep")
    assert_nothing_is_left(client, store)


def test_a_layer_of_the_store_is_not_stored_again(service, store):
    store.import_tar(IMAGE.layers[0])
    unpack(service, 0)
    service.client.view("view", "layer-0")
    service.client.cleanup()
    assert len(store.files_named("kept")) == 1


def test_what_is_left_to_containerd(service, client, store, scratch):
    fresh = client.prepare("a/1/extract-")
    for options in [
        {"media_type": GZIP + "+encrypted"},
        {"digest": ""},
        {"digest": "sha512:" + "0" * 128},
        {"digest": "sha256:" + "./" * 32},
        {"digest": "sha256:" + "0" * 64},
        {"digest": tars.digest(b"no tar" * 200)},
    ]:
        with refused(rpc.UNIMPLEMENTED):
            apply(service, fresh, **options)

    client.commit("a-unpacked", "a/1/extract-")
    used = client.prepare("b/2/extract-")
    Path(used.source, "file").touch()
    for mount in [
        used,
        fresh,
        fresh._replace(source=str(scratch)),
        client.prepare("b/3/container"),
        client.prepare("b/4/extract-", "a-unpacked"),
        client.prepare("b/5/extract-", labels={"containerd.io/snapshot/uidmapping": "0:5000:100"}),
    ]:
        with refused(rpc.UNIMPLEMENTED):
            apply(service, mount)
    with refused(rpc.UNIMPLEMENTED):
        differ(service).call("Diff", {})
    with refused(rpc.INVALID_ARGUMENT):
        differ(service).call("Apply", {})

    assert store.json("status")["layers"] == len(client.keys())


def test_a_filled_snapshot_can_only_be_committed_or_removed(service, client, store):
    mount = client.prepare("a/1/extract-")
    apply(service, mount)
    with refused(rpc.FAILED_PRECONDITION, "only be committed"):
        apply(service, mount, 1)
    with refused(rpc.FAILED_PRECONDITION, "only be committed"):
        client.mounts("a/1/extract-")
    Path(mount.source, "more").touch()
    with refused(rpc.FAILED_PRECONDITION, "files were added"):
        client.commit("layer", "a/1/extract-")
    assert_nothing_is_left(client, store)


def test_an_update_before_the_commit_gives_no_empty_layer(service, client, scratch):
    apply(service, client.prepare("a/1/extract-"))
    with refused(rpc.FAILED_PRECONDITION, "only be committed"):
        client.call("Update", {2: {1: "a/1/extract-"}})
    client.commit("layer", "a/1/extract-")
    with attached(client.prepare("user", "layer"), scratch / "tree") as tree:
        assert sorted(os.listdir(tree)) == ["deleted", "kept"]


def test_a_client_cannot_pass_for_the_differ(client, store, scratch):
    client.prepare("a/1/extract-", labels={"lamina.applied": store.import_tar(IMAGE.layers[0])})
    client.commit("layer", "a/1/extract-")
    with attached(client.prepare("user", "layer"), scratch / "tree") as tree:
        assert os.listdir(tree) == []


def test_a_restart_before_the_commit_gives_no_empty_layer(service, store):
    apply(service, service.client.prepare("a/1/extract-"))
    service.kill()
    client = service.start()
    client.cleanup()
    with refused(rpc.UNAVAILABLE, "pull the image again"):
        client.commit("layer", "a/1/extract-")
    assert_nothing_is_left(client, store)


def test_cancellation(service, client, store, scratch):
    blob = scratch / "containerd/io.containerd.content.v1.content" / images.blob_path(b"slow")
    os.mkfifo(blob)
    with open(blob, "r+b", buffering=0) as slow:
        channel = differ(service)
        stream = channel.start("Apply", apply_request(client.prepare("a/1/extract-"), tars.digest(b"slow")))
        slow.write(IMAGE.layers[0][:1024])
        wait_until(lambda: store.json("status")["pending"] == 1, "the import")
        channel.cancel(stream)
        wait_until(lambda: store.json("status")["pending"] == 0, "the import to end")
    assert_nothing_is_left(client, store)


@pytest.mark.parametrize("same_image", [True, False])
def test_a_pull_above_the_differs_layer(store, scratch, same_image):
    with FakeRegistry() as registry:
        labels = {
            "containerd.io/snapshot/cri.image-ref": registry.add(IMAGE),
            "containerd.io/snapshot/cri.manifest-digest": tars.digest(IMAGE.manifest),
        }
        with service_of(store, scratch, f",pull,plain-http={registry.host}") as service:
            unpack(service, 0, labels if same_image else {})
            labels[REF] = IMAGE.chain_id
            if same_image:
                assert option(service.client.prepare("k8s.io/1/extract-", "layer-0", labels), "upperdir")
                assert not registry.seen()
            else:
                with refused(rpc.ALREADY_EXISTS):
                    service.client.prepare("k8s.io/1/extract-", "layer-0", labels)
                assert not registry.seen(tars.digest(IMAGE.packed[0]))
