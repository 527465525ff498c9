# SPDX-License-Identifier: Apache-2.0
"""zstd:chunked between Lamina and a current podman and skopeo. Run these with `tools/check peers`."""
import json
import os
import subprocess
from pathlib import Path

import pytest

from support.images import Image, pack, tool, unpack
from support.odd_tars import DESCRIBABLE, INDESCRIBABLE
from support.registries import real_registry
from support.system import mounted

PEERS = Path(os.environ["LAMINA_TEST_PEERS"])
PULL = "pull", "--tls-verify=false", "--signature-policy", PEERS / "etc/containers/policy.json"


@pytest.fixture
def registry(scratch):
    """Also hides where root's podman and skopeo remember blobs."""
    with mounted("/var/lib/containers", "-t", "tmpfs", "tmpfs"), real_registry(scratch / "registry") as made:
        yield made


@pytest.fixture
def podman(scratch, monkeypatch):
    (scratch / "storage.conf").write_text(f"""
        [storage]
        driver = "overlay"
        graphroot = "{scratch}/graph"
        runroot = "{scratch}/run"
        [storage.options.pull_options]
        enable_partial_images = "true"
        """)
    monkeypatch.setenv("CONTAINERS_STORAGE_CONF", str(scratch / "storage.conf"))
    return [PEERS / "bin/podman", "--conmon", PEERS / "bin/conmon", "--tmpdir", scratch / "libpod"]


def pulls_in_part(podman, scratch, name):
    tool(*podman, *PULL, name)
    return "toc-digest" in json.loads((scratch / "graph/overlay-layers/layers.json").read_text())[-1]


def push_with_lamina(store, scratch, tar, name):
    store.run("import", "--tag", "pushed", "-", input=pack(Image(tar).layout()))
    store.run("push", "--plain-http", "--compress", "zstd:chunked", "pushed", name)
    store.run("rm", "pushed")
    return name


@pytest.mark.parametrize("case", DESCRIBABLE)
def test_podman_takes_the_table(store, scratch, registry, podman, case):
    name = push_with_lamina(store, scratch, DESCRIBABLE[case], f"{registry.host}/app:1")
    assert pulls_in_part(podman, scratch, name)
    saved = tool(*podman, "save", "--quiet", "--format", "docker-archive", name)
    assert DESCRIBABLE[case] in unpack(saved).values()


@pytest.mark.parametrize("case", INDESCRIBABLE)
def test_podman_treats_a_layer_without_a_table_as_any_other(store, scratch, registry, podman, case):
    """Some of these it refuses however they are compressed."""
    def outcome(name):
        result = subprocess.run([*podman, *PULL, name], capture_output=True)
        tool(*podman, "rmi", "--all")
        return result.returncode

    tar = INDESCRIBABLE[case][0]
    assert outcome(push_with_lamina(store, scratch, tar, f"{registry.host}/app:1")) == \
        outcome(registry.add(Image(tar), "gzip"))
