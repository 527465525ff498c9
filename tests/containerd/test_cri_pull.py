# SPDX-License-Identifier: Apache-2.0
"""The setting `pull` under a real containerd, with a public and a private registry."""
import base64
import contextlib
import json

import pytest

from engine import Images, assert_empty_and_sound, box, output, private_containerd, publish
from rpc import RpcError
from snapshotter import Service
from support import images, tars
from support.registries import real_registry
from support.system import wait_until

LOGIN = ("user", "secret")


@pytest.fixture
def public(scratch):
    with real_registry(scratch / "public") as registry:
        yield registry


@pytest.fixture
def private(scratch):
    """Has `image` as `name`. The node's login for it is in `scratch`/auth.json."""
    with real_registry(scratch / "private", login=LOGIN) as registry:
        registry.image = box(images.layer("confidential"))
        registry.name = publish(registry.image, f"{registry.host}/app:1", "--dest-creds", ":".join(LOGIN))
        auth = base64.b64encode(":".join(LOGIN).encode()).decode()
        (scratch / "auth.json").write_text(json.dumps({"auths": {registry.host: {"auth": auth}}}))
        yield registry


@contextlib.contextmanager
def node(store, scratch, *registries):
    settings = ",pull" + "".join(f",plain-http={registry.host}" for registry in registries)
    with Service(store, scratch / "socket", settings) as service:
        with private_containerd(scratch, service) as containerd:
            yield containerd, Images(containerd.socket)


def run(containerd, name, script):
    return output(containerd.run("--rm", name, "box", "sh", "-c", script, namespace="k8s.io"))


def test_lamina_pulls_and_containerd_collects(store, scratch, public):
    first, second = box(), box(images.layer("more"))
    names = [publish(image, f"{public.host}/app:{n}") for n, image in enumerate([first, second])]

    with node(store, scratch, public) as (containerd, cri):
        for name in names:
            cri.pull(name)
        assert containerd.downloaded(second) == [] and store.json("images") == []
        assert [len(public.requests(tars.digest(blob))) for blob in second.packed] == [1, 1, 1]
        assert run(containerd, names[1], "test ! -e /bin/vi && cat /etc/greeting /more") == "hello\nmore"

        for name in names:
            cri.remove(name)
        containerd.collect_garbage()
        wait_until(lambda: store.json("status")["layers"] == 0, "the layers to go")
        assert_empty_and_sound(store)


def test_a_pods_own_secret_works_through_containerd(store, scratch, private):
    with node(store, scratch, private) as (containerd, cri):
        cri.pull(private.name, LOGIN)
        assert containerd.downloaded(private.image) == [0, 1, 2]
        assert run(containerd, private.name, "cat /confidential") == "confidential"


def test_the_nodes_login_gives_a_pod_nothing_new(store, scratch, public, private, monkeypatch):
    monkeypatch.setenv("REGISTRY_AUTH_FILE", str(scratch / "auth.json"))

    # A public image that claims the private one's layers, with annotations that say where those are.
    impostor = box(images.layer("other"))
    impostor.config, impostor.document["config"] = private.image.config, private.image.document["config"]
    for layer in impostor.document["layers"]:
        layer["annotations"] = {
            "containerd.io/snapshot/cri.image-ref": private.name,
            "containerd.io/snapshot/cri.manifest-digest": tars.digest(private.image.manifest),
        }
    name = publish(impostor, f"{public.host}/impostor:1")

    with node(store, scratch, public, private) as (containerd, cri):
        with pytest.raises(RpcError, match="authoriz|credentials"):
            cri.pull(private.name)
        with pytest.raises(RpcError, match="wrong diff id"):
            cri.pull(name)
        assert private.requests("") == [] and not store.files_named("confidential")


def test_the_nodes_login_lets_lamina_pull_a_private_image(store, scratch, private, monkeypatch):
    monkeypatch.setenv("REGISTRY_AUTH_FILE", str(scratch / "auth.json"))
    with node(store, scratch, private) as (containerd, cri):
        cri.pull(private.name, LOGIN)
        assert containerd.downloaded(private.image) == []
        assert run(containerd, private.name, "cat /confidential") == "confidential"
