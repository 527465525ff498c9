# SPDX-License-Identifier: Apache-2.0
"""The setting `pull`, with the calls that containerd makes, and registries that misbehave."""
# ctest-labels: threads
import base64
import json
import re
import threading
from pathlib import Path

import pytest

import rpc
from snapshotter import REF, Service, entries, option, refused
from support import images, tars
from support.chunked import chunked_image
from support.forms import store_of_form
from support.registries import FakeRegistry, closed_port
from support.system import DEADLINE, wait_until

IMAGE_REF, MANIFEST = "containerd.io/snapshot/cri.image-ref", "containerd.io/snapshot/cri.manifest-digest"
IMAGE = images.Image("one", "two", "three")


@pytest.fixture
def registry():
    with FakeRegistry() as server:
        server.name = server.add(IMAGE)
        yield server


@pytest.fixture
def service(store, scratch, registry):
    with Service(store, scratch / "socket", f",plain-http=other,plain-http={registry.host},pull") as running:
        yield running


def key(n, namespace="k8s.io"):
    return f"{namespace}/{n}/extract" if n >= 0 else ""


def request(name, n, namespace="k8s.io", **changed):
    """The Prepare for IMAGE's layer `n`."""
    chain_id = images.chain_id(IMAGE.layers[:n + 1])
    labels = {REF: chain_id, IMAGE_REF: name, MANIFEST: tars.digest(IMAGE.manifest)}
    return {2: key(n, namespace), 3: key(n - 1, namespace), 4: entries(labels | changed)}


def is_supplied(client, stream):
    try:
        client.finish(stream)
        return False
    except rpc.RpcError as error:
        assert error.code == rpc.ALREADY_EXISTS, error
        return True


def prepare(client, *arguments, **changed):
    return is_supplied(client, client.start("Prepare", request(*arguments, **changed)))


def hold_back(registry, n):
    """Gives the event that lets layer `n` be served."""
    release = threading.Event()
    registry.on(tars.digest(IMAGE.packed[n]), lambda _: not release.wait(DEADLINE))
    return release


def await_request(registry, n):
    wait_until(lambda: registry.seen(tars.digest(IMAGE.packed[n])), "the download")


def await_layers(store, n):
    def settled():
        status = store.json("status")
        return (status["layers"], status["pending"], status["handles"]) == (n, 0, 0)

    wait_until(settled, "the pull to let go")
    store.run("check", "--deep")


def test_one_pull_supplies_every_layer(client, registry, store):
    registry.add(images.Image("the tag has moved"))
    release = hold_back(registry, 0)
    first = client.start("Prepare", request(registry.name, 0))
    await_request(registry, 2)
    release.set()

    assert is_supplied(client, first)
    assert prepare(client, registry.name, 1) and prepare(client, registry.name, 2)
    assert len(registry.seen("/manifests/")) == 1 and len(registry.seen("/blobs/")) == 4
    lowers = option(client.view("view", key(2)), "lowerdir").split(":")
    assert [path.name for lower in lowers for path in Path(lower).iterdir()] == ["three", "two", "one"]
    assert store.json("images") == []

    for name in ("view", key(2), key(1), key(0)):
        client.remove(name)
    await_layers(store, 0)


def test_a_layer_does_not_wait_for_those_above(client, registry):
    release = hold_back(registry, 2)
    assert prepare(client, registry.name, 0) and prepare(client, registry.name, 1)
    release.set()
    assert prepare(client, registry.name, 2)


def test_layers_of_the_store_are_not_downloaded(client, registry, store):
    store.import_tar(IMAGE.layers[0])
    assert prepare(client, registry.name, 0) and not registry.seen()
    assert prepare(client, registry.name, 1) and not registry.seen(tars.digest(IMAGE.packed[0]))


def test_shared_files_are_copied_and_not_downloaded(store, scratch, registry, capfd):
    old = images.layer("old", 100000)
    store_of_form(store.root, "shared").import_tar(old)
    image = chunked_image(images.pack({**images.unpack(old), "new": b"new"}))
    labels = {REF: image.chain_id, MANIFEST: tars.digest(image.manifest)}

    with Service(store, scratch / "socket", f",plain-http={registry.host},pull") as service:
        assert prepare(service.client, registry.add(image, "rebuild"), 0, **labels)
        lower = Path(service.client.view("view", key(0)).source)
        assert {path.name: path.read_bytes() for path in lower.iterdir()} == images.unpack(image.layers[0])

        # The layer is supplied before its pull has ended, and a stop would cancel the rest.
        log = []

        def logged_counts():
            log.append(capfd.readouterr().err)
            return re.search(r"(\d+) bytes downloaded, (\d+) spared", "".join(log))

        counts = wait_until(logged_counts, "the end of the pull")
    assert int(counts[1]) < 1000 and int(counts[1]) + int(counts[2]) == len(image.packed[0])


@pytest.mark.parametrize(
    "pattern, answer",
    [
        ("/manifests/", lambda request: request.refuse(404, "unknown")),
        ("/manifests/", lambda request: request.refuse(401, "who", WWW_Authenticate='Basic realm="r"')),
        ("/manifests/", lambda request: request.refuse(429, "later", Retry_After=299)),
        (tars.digest(IMAGE.packed[0]), lambda request: request.refuse(503, "down")),
        (tars.digest(IMAGE.packed[0]), lambda request: request.reply(200, IMAGE.packed[1])),
    ],
    ids=["missing", "private", "busy", "down", "wrong"],
)
def test_a_failure_leaves_the_image_to_containerd(client, registry, store, pattern, answer):
    registry.on(pattern, answer)
    assert not prepare(client, registry.name, 0)
    await_layers(store, 1)

    # containerd is downloading the rest by now, so there is no second pull.
    n_asked = len(registry.seen("/manifests/"))
    client.commit("unpacked", key(0))
    client.call("Prepare", request(registry.name, 1) | {3: "unpacked"})
    assert len(registry.seen("/manifests/")) == n_asked


def test_the_log_names_the_setting_for_a_registry_without_tls(store, scratch, registry, capfd):
    with Service(store, scratch / "socket", ",pull") as service:
        assert not prepare(service.client, f"{registry.host}/app", 0)
    assert f"add the setting plain-http={registry.host} to --snapshotter" in capfd.readouterr().err


def test_a_failure_halfway_keeps_what_was_taken(client, registry, store):
    del registry.content[f"/v2/app/blobs/{tars.digest(IMAGE.packed[1])}"]
    release = hold_back(registry, 1)
    assert prepare(client, registry.name, 0)
    second = client.start("Prepare", request(registry.name, 1))
    release.set()
    assert not is_supplied(client, second)
    await_layers(store, 3)


def test_labels_are_only_text(client, registry, store):
    for changed in [
        {IMAGE_REF: ""},
        {MANIFEST: ""},
        {MANIFEST: "latest"},
        {MANIFEST: "../../other/manifests/latest"},
        {IMAGE_REF: f"{registry.host}/../app"},
        {IMAGE_REF: f"{registry.url}/app"},
        {IMAGE_REF: f"{registry.host}/app?x=\x1b[2J\n%s"},
        {IMAGE_REF: f"{registry.host}/{'a' * 4000}"},
        {IMAGE_REF: f"{closed_port()}/app"},
    ]:
        assert not prepare(client, registry.name, 0, **changed), changed
        client.remove(key(0))
    assert not registry.seen()

    # To name an image is not enough to get a layer of it.
    assert not prepare(client, registry.name, 0, **{REF: "sha256:" + "0" * 64})
    await_layers(store, 1)


def test_only_the_named_registry_is_reached_without_tls(store, scratch, registry):
    with Service(store, scratch / "socket", f",pull,plain-http={registry.host[:-1]}") as service:
        assert not prepare(service.client, registry.name, 0) and not registry.seen()


def test_nothing_is_pulled_for_docker(client, registry):
    assert not prepare(client, registry.name, 0, "moby") and not registry.seen()


def test_the_nodes_logins_and_mirrors(store, scratch, registry, monkeypatch):
    secret, origin = base64.b64encode(b"node:secret").decode(), closed_port()
    registry.hooks.append(
        lambda request: request.authorization != f"Basic {secret}"
        and request.refuse(401, "who", WWW_Authenticate='Basic realm="r"')
    )
    (scratch / "auth.json").write_text(json.dumps({"auths": {registry.host: {"auth": secret}}}))
    monkeypatch.setenv("REGISTRY_AUTH_FILE", str(scratch / "auth.json"))
    monkeypatch.setenv("LAMINA_MIRRORS", f"{origin}={registry.url}")
    with Service(store, scratch / "socket", ",pull") as service:
        assert prepare(service.client, f"{origin}/app:latest", 0)


@pytest.mark.parametrize("how", ["cancel", "disconnect", "terminate", "kill"])
def test_an_interrupted_pull_leaves_nothing(service, registry, store, how):
    release = hold_back(registry, 0)
    waiting = service.client.start("Prepare", request(registry.name, 0))
    wait_until(lambda: store.files_named("three"), "the top layer's files")

    if how == "cancel":
        service.client.cancel(waiting)
    elif how == "disconnect":
        service.client.socket.close()
    else:
        getattr(service.process, how)()
        assert service.process.wait(DEADLINE) == (0 if how == "terminate" else -9)
        service.start()
    await_layers(store, 0)
    assert not list((store.root / "layers").iterdir())
    assert len(registry.seen(tars.digest(IMAGE.packed[0]))) == 1

    release.set()
    assert prepare(service.connect(), registry.name, 0)


def test_a_restart_between_two_layers(service, registry, store):
    assert prepare(service.client, registry.name, 0)
    wait_until(lambda: store.json("status")["layers"] == 4, "the whole image")
    service.kill()
    client = service.start()
    await_layers(store, 2)
    assert prepare(client, registry.name, 1) and prepare(client, registry.name, 2)


def test_one_callers_cancellation_does_not_fail_another(client, registry):
    release = hold_back(registry, 0)
    staying = client.start("Prepare", request(registry.name, 0, "a"))
    await_request(registry, 2)
    leaving = client.start("Prepare", request(registry.name, 0, "b"), headers={"grpc-timeout": "100m"})
    with refused(rpc.DEADLINE_EXCEEDED):
        client.finish(leaving)
    release.set()
    assert is_supplied(client, staying) and len(registry.seen("/manifests/")) == 1


def test_layers_that_containerd_never_asks_for_go(client, registry, store):
    assert prepare(client, registry.name, 0)
    wait_until(lambda: store.json("status")["layers"] == 4, "the whole image")
    wait_until(lambda: not store.files_named("two"), "the pull to be forgotten")
    await_layers(store, 2)


def test_layers_arrive_as_directories(scratch, registry):
    store = store_of_form(scratch / "shared", "shared")
    with Service(store, scratch / "socket", f",pull,plain-http={registry.host}") as service:
        assert prepare(service.client, registry.name, 0)
        assert store.inspect(tars.digest(IMAGE.layers[0]))["form"] == "directory"
