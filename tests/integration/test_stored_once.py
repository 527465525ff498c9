# SPDX-License-Identifier: Apache-2.0
"""Equal files end as one file, however their imports overlap and by whichever way the donor is found."""
import hashlib
import os
import random
import signal
import struct
import subprocess

import pytest

from support import needs_crash_points
from support.forms import data_files, layer_directory, store_of_form
from support.store import Store
from support.system import mounted
from support.tars import file, make_tar
from support.trees import import_stack

LARGE = 3 << 20


@pytest.fixture
def store(scratch):
    made = store_of_form(scratch / "store", "shared")
    yield made
    made.assert_settled()


def content(seed, size):
    return random.Random(seed).randbytes(size)


def flipped(data, offset):
    return data[:offset] + bytes([data[offset] ^ 1]) + data[offset + 1:]


def import_contents(store, contents, prefix="f"):
    return import_stack(store, [file(f"{prefix}{n}", data) for n, data in enumerate(contents)])


def inodes(store, layer):
    return [path.stat().st_ino for path in data_files(store, layer)]


def assert_holds(store, layer, contents):
    """The keys matter too: later imports and healing go by them."""
    assert [path.read_bytes() for path in data_files(store, layer)] == contents
    rows = struct.iter_unpack("<QQQ", (layer_directory(store, layer) / "shared/files").read_bytes()[:-24])
    keys = [row[0].to_bytes(8, "big") for row in rows]
    assert keys == [hashlib.sha256(data).digest()[:8] for data in contents]


def test_threads_that_meet_the_same_new_files(store):
    """Each 64 files are a batch, and two threads work on neighbouring batches."""
    contents = [content(f"{n // 256} {n % 32}", 4000) for n in range(4096)]
    assert len(set(inodes(store, import_contents(store, contents)))) == len(set(contents)) == 512


@needs_crash_points
@pytest.mark.parametrize("point", ["donors-written", "donors-bid"])
def test_an_import_that_is_overtaken_at_its_very_end(store, scratch, point):
    contents = [b"small", b"small", content(1, 70000), content(2, LARGE)]
    (scratch / "tar").write_bytes(make_tar(*(file(f"slow{n}", data) for n, data in enumerate(contents))))
    slow = store.start("import", "--tag", "slow", scratch / "tar", env={"LAMINA_STOP_AT": point})
    assert os.WIFSTOPPED(os.waitpid(slow.pid, os.WUNTRACED)[1])

    fast = import_contents(store, contents)
    slow.send_signal(signal.SIGCONT)
    slow.communicate()
    assert slow.returncode == 0
    assert inodes(store, "slow") == inodes(store, fast)


def test_imports_at_once(store, scratch):
    contents = [content(n, 5000) for n in range(100)]
    for name in "abcdef":
        (scratch / name).write_bytes(make_tar(*(file(f"{name}{n}", data) for n, data in enumerate(contents))))
    for process in [store.start("import", "--tag", name, scratch / name) for name in "abcdef"]:
        process.communicate()
        assert process.returncode == 0
    assert len({inode for name in "abcdef" for inode in inodes(store, name)}) == 100


def test_a_rebuild_shares_what_is_equal_and_nothing_else(store):
    """Enough files come first for the rest to be looked for by size and checksum."""
    first = [content(n, 9000) for n in range(40)] + [b"small", content("a", 700000), content("b", LARGE)]
    others = [content(n, LARGE + n) for n in range(1, 4)]
    changed = [flipped(data, offset) for data, offset in zip(others, (0, LARGE - 100000, LARGE + 2))]
    old = import_contents(store, first + others)

    rebuilt = first + changed + [flipped(first[-2], 1000), first[-1], b"small"]
    new = import_contents(store, rebuilt, "new")
    assert_holds(store, new, rebuilt)
    assert inodes(store, new)[:43] == inodes(store, old)[:43]
    assert not set(inodes(store, new)[43:47]) & set(inodes(store, old))
    assert inodes(store, new)[47:] == [inodes(store, old)[42], inodes(store, old)[40]]
    store.run("check", "--deep")


def test_a_rebuild_takes_neither_content_nor_key_from_a_damaged_donor(store):
    first = [content(n, 9000) for n in range(40)] + [content("a", 20000), content("b", LARGE)]
    damaged = [flipped(data, 15000) for data in first[40:]]
    old = import_contents(store, first)
    for path, data in zip(data_files(store, old)[40:], damaged):
        path.write_bytes(data)

    for name, tail in ("sound", first[40:]), ("alike", damaged):
        new = import_contents(store, first[:40] + tail, name)
        assert_holds(store, new, first[:40] + tail)
        assert not set(inodes(store, new)[40:]) & set(inodes(store, old))
        store.run("rm", new)
    store.run("rm", old)


def test_a_durable_layer_flushes_the_donors_that_were_not(scratch):
    """A copy of the disk is what a power cut would leave."""
    contents = [b"small", content(1, 70000), content(2, LARGE)]
    old, new = (make_tar(*(file(f"{age}{n}", data) for n, data in enumerate(contents))) for age in "on")
    disk, cut = scratch / "disk.img", scratch / "cut.img"
    subprocess.run(["mkfs.ext4", "-q", disk, "32M"], check=True, capture_output=True)

    with mounted(scratch / "before", "-o", "loop", disk) as root:
        store = store_of_form(root / "store", "shared")
        store.import_tar(old, "--no-sync", "--tag", "old")
        store.import_tar(new, "--tag", "new")
        subprocess.run(["cp", disk, cut], check=True)
        assert inodes(store, "old") == inodes(store, "new")

    with mounted(scratch / "after", "-o", "loop", cut) as root:
        assert Store(root / "store").output("export", "--format", "layer", "new") == new
