# SPDX-License-Identifier: Apache-2.0
"""zstd:chunked between Lamina and a current podman and skopeo. Run these with `tools/check peers`."""
import json
import os
import random
import subprocess
from pathlib import Path

import pytest

from support.images import Image, describe_tree, pack, tool, unfold, unpack
from support.odd_tars import DESCRIBABLE, INDESCRIBABLE
from support.registries import real_registry
from support.system import mounted
from support.tars import digest, directory, file, make_tar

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


def push_with_skopeo(store, scratch, tar, name):
    layout = unfold(Image(tar).layout("it"), scratch / digest(tar)[7:])
    tool(PEERS / "bin/skopeo", "--insecure-policy", "copy", "--dest-tls-verify=false",
         "--dest-compress-format", "zstd:chunked", "--dest-force-compress-format",
         f"oci:{layout}:it", f"docker://{name}")
    return name


def loopback_bytes():
    return int(Path("/proc/net/dev").read_text().partition("lo:")[2].split()[0])


def build(version):
    """The large file has runs of zeros, and skopeo cuts it into chunks."""
    noise = random.Random(1)
    files = [file(f"lib/{n}", noise.randbytes(30000), mtime=version) for n in range(100)]
    large = b"".join(noise.randbytes(100000) + bytes(5000) for _ in range(3))
    return make_tar(directory("lib"), *files, file("large", large + b"%d" % version))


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


@pytest.mark.parametrize("push", [push_with_lamina, push_with_skopeo])
def test_both_download_only_what_is_new(store, scratch, registry, podman, push):
    old, new = (push(store, scratch, build(version), f"{registry.host}/app:{version}") for version in (1, 2))
    for pull in (lambda name: pulls_in_part(podman, scratch, name),
                 lambda name: store.run("pull", "--plain-http", name)):
        assert pull(old)
        before = loopback_bytes()
        assert pull(new)
        assert loopback_bytes() - before < len(build(2)) / 5

    assert store.output("export", new) == build(2)
    assert describe_tree(store.mount(new)) == \
        describe_tree(tool(*podman, "image", "mount", new).decode().strip())
    store.run("umount", new)


@pytest.mark.parametrize("case", ["pax", "gnu", "v7", "idle-fields", "no-end", "much-padding"])
def test_lamina_streams_skopeo_s_table(store, scratch, registry, case):
    name = push_with_skopeo(store, scratch, DESCRIBABLE[case], f"{registry.host}/app:1")
    result = store.attempt("exec", "--plain-http", "--stream", "--commit", "it", name, "--", "true")
    assert (result.returncode, result.stderr) == (0, b"")
    assert store.output("export", name) == DESCRIBABLE[case]
