# SPDX-License-Identifier: Apache-2.0
"""Images for a client that goes through the service."""
# ctest-labels: threads
import gzip

from support.images import Image, files_of, layer, pack, state_of, tags_of
from support.registries import FakeRegistry
from support.system import wait_until
from support.tars import digest

APP = Image("a", layer("b", 3 << 20), "c")


def test_import_and_export(store, remote):
    assert remote.import_tar(gzip.compress(pack(APP.layout("app")), 1), "--label", "k=v") == APP.chain_id
    remote.import_tar(layer("d"), "--parent", "app", "--tag", "more")
    assert files_of(store, "more") == ["a", "b", "c", "d"]
    export = "export", "--format", "oci", "more"
    assert remote.output(*export) == store.output(*export)


def test_pull_and_push(store, remote):
    with FakeRegistry() as registry:
        name, blob = registry.add(APP), APP.packed[1]
        before = state_of(store)
        registry.on(digest(blob), lambda request: request.reply(200, blob[:9] + b"\x07" + blob[10:]), times=1)
        remote.fails("pull", "--plain-http", name, cause="layer 2 .*wrong digest")
        wait_until(lambda: state_of(store) == before, "the service to let go of the first layer")

        for _ in range(2):
            assert remote.run("pull", "--plain-http", name) == APP.chain_id
        assert tags_of(store) == [name] and len(registry.seen(digest(blob))) == 2

        pushed = remote.run("push", "--plain-http", name, f"{registry.host}/copy")
        assert digest(registry.content["/v2/copy/manifests/latest"]) == pushed
