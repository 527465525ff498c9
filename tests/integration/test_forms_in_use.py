# SPDX-License-Identifier: Apache-2.0
"""Converting, healing and flattening while others use the layer, after damage, and on a full disk."""
import contextlib
import fcntl
import os
import random
import signal
import subprocess

import pytest

from support import needs_crash_points
from support.forms import data_files, layer_directory, store_of_form
from support.system import DEADLINE, loop_filesystem, wait_until
from support.tars import file, make_tar
from support.trees import import_stack, names

OLD_KERNEL = {"LAMINA_LEGACY_MOUNT": "1"}


@pytest.fixture
def store(scratch):
    made = store_of_form(scratch / "store", "shared")
    yield made
    made.assert_settled()


def convert(store, form):
    store.run("config", "--layer-form", form)
    return store.json("convert")


@contextlib.contextmanager
def started(store, *arguments, **options):
    with store.start(*arguments, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_an_export_outlives_a_conversion_there_and_back(store):
    data = make_tar(*(file(str(n), random.Random(n).randbytes(1 << 20)) for n in range(12)))
    top = store.import_tar(data)
    with started(store, "export", top) as export:
        start = export.stdout.read(512)
        assert convert(store, "directory") == convert(store, "shared") == {"converted": 1, "remaining": 1}
        rest = export.stdout.read()
        assert (export.stderr.read(), export.wait()) == (b"", 0)
    assert start + rest == data


def test_a_mounted_layer_is_converted_there_and_back(store):
    top = import_stack(store, [file("a", "1")], [file("b", "2")])
    root = store.mount(top)
    for form in "directory", "shared", "directory":
        assert convert(store, form) == {"converted": 2, "remaining": 2}
    assert (root / "a").read_text() + (root / "b").read_text() == "12"


def test_a_conversion_does_not_trade_sound_files_for_a_damaged_tree(store):
    data = make_tar(file("a", "sound"))
    top = store.import_tar(data)
    store.mount(top, env=OLD_KERNEL)
    store.run("umount", top)
    (layer_directory(store, top) / "fs/a").write_text("wrong")

    assert convert(store, "directory") == {"converted": 1, "remaining": 0}
    assert (store.mount(top) / "a").read_text() == "sound" and store.output("export", top) == data


def test_a_conversion_does_not_go_back_to_damaged_data_files(store):
    top = import_stack(store, [file("a", "sound")])
    store.run("create", "work", top)
    convert(store, "directory")
    data_files(store, top)[0].write_text("wrong")

    convert(store, "shared")
    assert (store.mount("work") / "a").read_text() == "sound"


@needs_crash_points
def test_a_layer_that_two_imports_find_damaged_is_healed_once(store, scratch):
    """A second healing would take the layer from those whom the first has just given it."""
    (scratch / "tar").write_bytes(make_tar(file("a", "sound")))
    top = store.run("import", scratch / "tar")
    data_files(store, top)[0].write_text("wrong")

    with started(store, "import", scratch / "tar", env={"LAMINA_STOP_AT": "heal-wanted"}) as late:
        assert os.WIFSTOPPED(os.waitpid(late.pid, os.WUNTRACED)[1])
        store.run("import", scratch / "tar")
        directory = data_files(store, top)[0].parent
        in_use = os.open(directory, os.O_RDONLY)
        late.send_signal(signal.SIGCONT)
        assert late.wait(DEADLINE) == 0

    assert os.listdir(in_use) == ["1"] and (directory / "1").read_text() == "sound"
    os.close(in_use)


def test_a_mount_waits_for_one_that_is_merging_the_metadata(store):
    """The lock keeps the first mount at that step for twice the timeout of the second."""
    top = import_stack(store, [file("a", "1")], [file("b", "2")])
    store.run("create", "work", top)
    lock = os.open(layer_directory(store, top) / "shared", os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    upper = layer_directory(store, "work") / "work"
    with started(store, "mount", "work") as first:
        wait_until(upper.exists)
        assert names(store.mount("--timeout", "1", "work")) == ["a", "b"]
        assert first.wait(DEADLINE) == 0
    os.close(lock)


def test_an_image_is_first_mounted_on_a_full_disk(scratch):
    with loop_filesystem(scratch / "disk", megabytes=32, mkfs_options=["-m0"]) as disk:
        store = store_of_form(disk / "store", "shared")
        top = import_stack(store, [file("a", "1")], [file("b", "2")])
        for name, size in ("large", "64k"), ("rest", "1k"):
            subprocess.run(["dd", "if=/dev/zero", f"of={disk / name}", f"bs={size}", "conv=fsync"],
                           capture_output=True, check=False)
        assert os.statvfs(disk).f_bavail < 4

        (scratch / "target").mkdir()
        root = store.mount(top, scratch / "target")
        assert (root / "a").read_text() + (root / "b").read_text() == "12"
        assert not (layer_directory(store, top) / "shared/flattened.erofs").exists()
        store.run("umount", top)
