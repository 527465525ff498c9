# SPDX-License-Identifier: Apache-2.0
"""A power cut may tear all that was written since the last flush, so that must never be every sound copy."""
import os
import re

import pytest

from support import SANITIZED, tars
from support.images import tool
from support.store import Store
from support.system import mounted

GARBAGE = b"\xa5" * 512

pytestmark = pytest.mark.skipif(SANITIZED, reason="LeakSanitizer does not work under strace")


def offset_of(index, copy):
    return (index // 8 * 2 + copy) * 4096 + index % 8 * 512


def index_of(store, ref):
    return int(store.inspect(ref)["id"]) & 0xFFFFFF


def damage(store, index, copy):
    with open(store.root / "records", "r+b") as table:
        os.pwrite(table.fileno(), GARBAGE, offset_of(index, copy))


def rounds(store, index, *command):
    """Runs the command. Gives the copies of a slot's sector that it wrote, in a set for each flush."""
    log = store.root.parent / "calls"
    strace = ["strace", "-fo", log, "-s0", "-P", store.root / "records", "-e", "pwrite64,fdatasync"]
    store.run(*command, prefix=strace)
    written = [re.findall(r", 512, (\d+)\)", part) for part in log.read_text().split("fdatasync(")]
    sets = [{copy for copy in (0, 1) if str(offset_of(index, copy)) in part} for part in written]
    return [copies for copies in sets if copies]


@pytest.mark.parametrize("copy", [0, 1])
@pytest.mark.parametrize("by_rebuild", [True, False])
def test_the_damaged_copy_is_mended_first(store, copy, by_rebuild):
    store.run("create", "web")
    index, segment = index_of(store, "web"), store.json("status")["segment"]
    damage(store, index, copy)
    if by_rebuild:
        os.unlink(segment)
    assert rounds(store, index, "check", "--repair")[0] == {copy}
    assert "0 repaired" in store.run("check", "--repair")


@pytest.mark.parametrize("copy", [0, 1])
def test_the_damaged_superblock_is_written_first(store, copy):
    os.unlink(store.json("status")["segment"])
    damage(store, 0, copy)
    assert rounds(store, 0, "ls")[0] == {copy}


def test_a_rebuild_changes_one_copy_at_a_time(scratch):
    """Mounting the filesystem anew counts as a reboot, after which an unflushed layer gets a mark."""
    with open(scratch / "image", "wb") as image:
        image.truncate(32 << 20)
    tool("mkfs.ext4", "-q", scratch / "image")
    store = Store(scratch / "disk/store")

    with mounted(scratch / "disk", "-o", "loop", scratch / "image"):
        index = index_of(store, layer := store.import_tar(tars.make_tar(tars.file("a")), "--no-sync"))
    with mounted(scratch / "disk", "-o", "loop", scratch / "image"):
        assert sorted(map(list, rounds(store, index, "ls"))) == [[0], [1]]
        assert store.inspect(layer)["unverified"]
