# SPDX-License-Identifier: Apache-2.0
"""With no blocks or no inodes left, a store can still be opened, listed and cleaned."""
import os
import subprocess

import pytest

from support import tars
from support.full_disk import MKFS_OPTIONS, use_up_blocks, use_up_inodes
from support.store import Store
from support.system import loop_filesystem


def layer(name):
    return tars.make_tar(tars.file(name, name.encode() * 100000))


@pytest.mark.parametrize("use_up", [use_up_blocks, use_up_inodes])
@pytest.mark.parametrize("kind", ["ext4", "xfs"])
def test_cleaning_needs_no_space(scratch, kind, use_up):
    with loop_filesystem(scratch / kind, kind, mkfs_options=MKFS_OPTIONS[kind]) as disk:
        store, ballast = Store(disk / "store"), disk / "ballast"
        ballast.mkdir()
        for name in ("base", "old", "older"):
            store.import_tar(layer(name), "--tag", name)
        for name in ("web", "db", "kept"):
            store.run("create", "--label", "long=" + "x" * 2000, name, "base")
            (store.mount(name) / "data").write_text(name)
            store.run("umount", name)
        store.mount("db")

        def on_full_disk(*arguments, rebuild):
            subprocess.run(["sync", "--file-system", disk], check=True)
            use_up(ballast)
            if rebuild:
                os.unlink(store.json("status")["segment"])
            return store.run(*arguments)

        listing = store.run("ls", "--quiet")
        assert on_full_disk("ls", "--quiet", rebuild=False) == listing
        assert on_full_disk("ls", "--quiet", rebuild=True) == listing

        before = store.contents()
        store.fails("import", "-", input=layer("new"), cause="(?i)no space")
        assert store.contents() == before

        on_full_disk("rm", "web", rebuild=False)
        on_full_disk("rm", "--force", "db", rebuild=True)
        on_full_disk("rm", "old", rebuild=True)
        on_full_disk("prune", "--keep-bytes", "0", rebuild=True)

        assert len(os.listdir(store.root / "layers")) == 3  # base, its image, and kept
        subprocess.run(["rm", "-r", ballast], check=True)
        assert (store.mount("kept") / "data").read_text() == "kept"
        store.run("check", "--deep")
        store.run("rm", "--force", "kept", "base")
        assert os.listdir(store.root / "layers") == os.listdir(store.root / "overflow") == []


@pytest.mark.parametrize("kind", ["ext4", "xfs"])
def test_cleaning_a_restored_store_needs_no_space(store, scratch, kind):
    """A copy that keeps holes also makes them, of the unused parts of the table."""
    store.import_tar(layer("base"), "--tag", "base")
    store.run("create", "web", "base")
    with loop_filesystem(scratch / kind, kind, mkfs_options=MKFS_OPTIONS[kind]) as disk:
        subprocess.run(["cp", "-a", "--sparse=always", store.root, disk / "store"], check=True)
        restored = Store(disk / "store")
        table = os.stat(restored.root / "records")
        assert table.st_blocks * 512 < table.st_size / 2
        assert restored.names() == store.names()

        subprocess.run(["sync", "--file-system", disk], check=True)
        use_up_blocks(disk)
        restored.run("rm", "web")
        restored.run("prune", "--keep-bytes", "0")
        assert restored.names() == []
        restored.run("check", "--deep")
