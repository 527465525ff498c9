# SPDX-License-Identifier: Apache-2.0
"""Promoting and mirroring images: by digest, and from a store whose configs are damaged."""
# ctest-labels: threads
import json

import pytest

from support.images import Image, docker_archive, layer, pack, refuses, skopeo, tags_of
from support.registries import FakeRegistry, real_registry
from support.tars import digest

PULL, PUSH = ("pull", "--plain-http"), ("push", "--plain-http")


@pytest.fixture(params=["store", "remote"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def registry():
    with FakeRegistry() as started:
        yield started


def fetch(name):
    return skopeo("inspect", "--tls-verify=false", "--raw", f"docker://{name}")


def listed_tags(repository):
    return json.loads(skopeo("list-tags", "--tls-verify=false", f"docker://{repository}"))["Tags"]


def test_a_digest_in_the_name_is_a_condition_of_the_push(store, scratch):
    with real_registry(scratch / "registry") as real:
        name, prod = real.add(Image("a"), "app"), f"{real.host}/prod"
        wanted = digest(fetch(name))
        store.run(*PULL, name)

        assert store.run(*PUSH, name, f"{prod}@{wanted}") == wanted == digest(fetch(f"{prod}@{wanted}"))
        assert store.run(*PUSH, name, f"{prod}:v1@{wanted}") == wanted == digest(fetch(f"{prod}:v1"))
        store.fails(*PUSH, "--compress", "zstd", name, f"{prod}:v2@{wanted}", cause="compressed anew")
        store.fails(*PUSH, name, f"{prod}:v3@{digest(b'')}", cause="not that of the image's manifest")
        assert listed_tags(prod) == ["v1"]


def test_an_index_is_pushed_by_its_digest(store, scratch):
    with real_registry(scratch / "registry") as real:
        name = real.add_index((Image("a", arch="riscv64"), Image("b", arch="s390x")), "app")[0]
        wanted, prod = digest(fetch(name)), f"{real.host}/prod"
        for arch in "riscv64", "s390x":
            store.run(*PULL, "--platform", f"linux/{arch}", "--tag", arch, name)

        assert store.run(*PUSH, "--index", f"{prod}:v1@{wanted}", "riscv64", "s390x") == wanted
        store.fails(*PUSH, "--index", f"{prod}:v1@{wanted}", "s390x", cause="no longer lists the same")
        store.fails(*PUSH, "s390x", f"{prod}:v1@{wanted}", cause="not that of the image's manifest")
        assert digest(fetch(f"{prod}:v1")) == wanted


@pytest.mark.parametrize("by_digest", [False, True], ids=["tag", "digest"])
def test_a_damaged_config_is_not_passed_on_and_a_pull_mends_it(either, store, registry, scratch, by_digest):
    image = Image("a")
    name = registry.add(image)
    either.run(*PULL, "--tag", "app", name)
    either.run("create", "job", "app")
    (store.mount("job") / "new").touch()
    path, = store.root.glob("layers/*/config")
    path.write_bytes(image.config.replace(b"linux", b"plan9"))

    for arguments in (("commit", "job"), ("commit", "--image", "app", "job"), ("commit", "--flatten", "app"),
                      ("export", "--format", "oci", "-o", scratch / "app.tar", "app"),
                      (*PUSH, "app", f"{registry.host}/copy"), ("inspect", "--config", "app")):
        refuses(either, *arguments, cause="is damaged .pull or import it again")
    refuses(either, "import", "--parent", "app", "--tag", "more", "-", input=layer("b"), cause="is damaged")

    either.run(*PULL, f"{name}@{digest(image.manifest)}" if by_digest else name)
    assert path.read_bytes() == image.config
    either.run("commit", "job")


def test_removing_by_digest_spares_a_tag_of_another_repository(either, registry):
    image = Image("a")
    name = registry.add(image)
    pinned = f"{name}@{digest(image.manifest)}"
    either.run(*PULL, "--tag", "mine", name)
    either.run("rm", name)

    refuses(either, "rm", pinned, cause='has the tag "mine"')
    either.run("rm", "--force", pinned)
    assert not tags_of(either)


def test_twins_have_a_code_of_their_own(either):
    for arch in "riscv64", "s390x":
        chain_id = either.import_tar(pack(Image("a", arch=arch).layout(arch)))
    either.run("create", "job", chain_id)
    for arguments in ("tag", chain_id, "new"), ("commit", "job"):
        assert json.loads(either.attempt("--json", *arguments).stdout)["error"]["code"] == "ambiguous"


def test_a_keyspace_says_why_it_finds_no_tag(store):
    store.import_tar(layer("a"), "--tag", "app")
    for spelling in "app", "app:latest":
        store.fails("--keyspace", "k", "create", "job", spelling, cause="give the image's digest")
    store.run("--keyspace", "k", "create", "job", store.json("inspect", "--image", "app")["digest"])


def test_a_job_does_not_run_for_a_commit_that_cannot_be_tagged(store, busybox):
    result = store.attempt("run", "--commit", f"app@{digest(b'')}", "busybox", "echo", "ran")
    assert (result.returncode, result.stdout) == (2, b"") and b"a new image cannot have" in result.stderr


def test_a_tag_without_the_images_manifest_warns(store, registry):
    image = Image("a")
    store.import_tar(pack(docker_archive((image, ["loaded:latest"]))))
    name = registry.add(image)
    store.run(*PULL, name)

    def warnings(ref):
        return store.attempt(*PUSH, ref, f"{registry.host}/copy").stderr.decode()

    assert f"its image came as {digest(image.manifest)} under another name" in warnings("loaded")
    assert "another name" not in warnings(name)
