# SPDX-License-Identifier: Apache-2.0
"""du and the budgets go by the disk that layers really take."""
import pytest

from support import SOURCE, tars
from support.images import tags_of, tool
from support.store import Store


def taken_by_layers(store):
    """According to du(1), less mount points and the hints for a push, which come and go."""
    tool("sync", "--file-system", store.root)
    directories = [store.root / "layers" / f"{int(layer['id']):x}" for layer in store.json("ls", "--all")
                   if layer["chain_id"]]
    directories += store.root.glob("data/*")
    output = tool("du", "--total", "--block-size=1", "--exclude=mnt", "--exclude=blobs", *directories)
    return int(output.split()[-2])


def test_a_sparse_file_counts_for_what_it_takes(store, busybox):
    store.run("run", "--commit", "sparse", "busybox", "truncate", "-s", "500G", "/f")
    assert store.json("du")["size"] < 10 << 20
    assert store.json("prune", "--keep-bytes", "50G")["evicted"] == []
    assert store.inspect("sparse")["size"] == 500 << 30


LAYERS = {
    "small files": [tars.file(f"etc/{n}", "small") for n in range(500)],
    "directories": [tars.directory(f"d{n}/sub") for n in range(200)],
    "long symlinks": [tars.symlink(f"link{n}", "far/" * 200) for n in range(200)],
    "zeros": [tars.file("zeros", b"start" + bytes(4 << 20) + b"end")],
    "hard links": [tars.file("a", "a" * 300000), *(tars.hardlink(f"b{n}", "a") for n in range(20))],
    "replaced files": [tars.file("a", letter * 300000) for letter in "abc"],
    "large attributes": [tars.file(f"f{n}", pax_headers={"SCHILY.xattr.user.note": f"{n}" * 900})
                         for n in range(100)],
}


@pytest.mark.parametrize("kind", LAYERS)
def test_du_agrees_with_the_filesystem(filesystem, kind):
    store = Store(filesystem / "store")
    store.import_tar(tars.make_tar(*LAYERS[kind]), "--tag", "it")
    assert store.json("du")["size"] == pytest.approx(taken_by_layers(store), rel=0.02, abs=8192)


def test_a_budget_counts_whole_blocks(store):
    for tag in "ab":
        store.import_tar(tars.make_tar(*(tars.file(f"{tag}{n}", f"{tag}{n}") for n in range(200))),
                         "--tag", tag)
    store.run("prune", "--keep-bytes", "1M")
    assert tags_of(store) == ["b"] and taken_by_layers(store) <= 1 << 20


def test_the_first_releases_layers_are_measured_once(store):
    store.root.mkdir()
    tool("tar", "--xattrs", "--xattrs-include=*", "-C", store.root, "-xf",
         SOURCE / "tests/fixtures/format-1.tar.xz")
    sealed = sum(layer["size"] for layer in store.json("ls", "--all")
                 if layer["kind"] == "committed" and not layer["chain_id"])
    size = store.json("du")["size"]
    assert size == taken_by_layers(store) + sealed

    for tree in store.root.glob("layers/*/fs"):
        (tree / "intruder").write_text("seen only by a walk")
    assert store.json("du")["size"] == size
