# SPDX-License-Identifier: Apache-2.0
"""The main jobs, and what Linux 6.1 does otherwise than later kernels. tools/check also runs these on 6.1."""
# ctest-labels: kernel
import errno
import os
import re

import pytest

from support import tars
from support.images import Image, pack
from support.store import Store
from support.system import DEADLINE, loop_filesystem, mounted

MIB = 1 << 20


def test_the_main_jobs(store, remote, busybox):
    store.run("create", "web", "busybox")
    (store.mount("--idmap", "0:100000:65536", "web") / "motd").write_text("hello")
    assert store.run("diff", "web") == "A /motd"
    top = store.run("commit", "--tag", "app", "web")
    archive = store.output("export", "--format", "oci", "--compress", "zstd", "app")
    store.run("rm", "--force", "web", "app")

    assert remote.import_tar(archive) == top
    assert remote.run("run", "app", "cat", "/motd") == "hello"
    store.run("check", "--deep")


def test_a_layer_outlives_a_full_disk_under_it(scratch):
    """The transaction that fails also frees blocks: those of `deleted`, and of overlayfs's work directory."""
    with loop_filesystem(scratch / "small", megabytes=40) as small:
        store = Store(small / "store")
        store.run("create", "--size", "100M", "box")
        tree = store.mount("box")
        (tree / "kept").write_text("1")
        (tree / "deleted").write_bytes(b"2" * 100000)
        store.run("umount", "box")
        (small / "filler").write_bytes(bytes(20 * MIB))

        (store.mount("box") / "deleted").unlink()
        with pytest.raises(OSError), open(tree / "big", "wb", buffering=0) as file:
            file.write(bytes(30 * MIB))
            os.fsync(file.fileno())
        store.run("umount", "box")

        (small / "filler").unlink()
        store.run("check", "--deep")
        assert (store.mount("box") / "kept").read_text() == "1"
        assert not (tree / "deleted").exists() or (tree / "deleted").read_bytes() == b"2" * 100000
        (tree / "big").unlink(missing_ok=True)
        (tree / "new").write_text("3")
        store.run("rm", "--force", "box")


@pytest.mark.parametrize("form", [(), ("--format", "oci")], ids=["layer", "image"])
def test_the_service_stops_while_an_export_is_stalled(store, service, remote, form):
    store.import_tar(tars.make_tar(tars.file("big", os.urandom(2 * MIB))), "--tag", "big")
    with remote.start("export", *form, "big") as client:
        assert client.stdout.read(1)
        service.stop()
        client.communicate(timeout=DEADLINE)


def test_a_rootless_store_on_tmpfs_works_or_is_refused(scratch, busybox_tar):
    with mounted(scratch / "memory", "-t", "tmpfs", "tmpfs") as memory:
        store = Store(memory / "store")
        rootless = {"prefix": ["unshare", "--user", "--map-root-user", "--mount"]}
        try:
            os.setxattr(memory, "user.test", b"")
        except OSError as error:
            assert error.errno == errno.EOPNOTSUPP
            store.fails("import", busybox_tar, cause=r"no user\.\* attributes.*Linux 6\.6", **rootless)
            assert not store.root.exists()
        else:
            base = store.run("import", busybox_tar, **rootless)
            assert store.run("run", base, "--", "sh", "-c", "rm -r /bin; echo /bin*", **rootless) == "/bin*"


def test_a_deep_mount_takes_few_descriptors(store, monkeypatch):
    monkeypatch.setenv("LAMINA_LEGACY_MOUNT", "1")
    layers = [tars.make_tar(tars.file(f"file-{n}")) for n in range(400)]
    top = store.import_tar(pack(Image(*layers, compress=False).layout("deep")), "--no-sync")
    assert len(os.listdir(store.mount(top, prefix=["prlimit", "--nofile=32"]))) == len(layers)


def test_a_deep_commit_takes_few_descriptors(scratch):
    store = Store(scratch / "directories")
    layers = [tars.make_tar(tars.file(f"file-{n}")) for n in range(60)]
    store.run("import", "--tag", "deep", "-", input=pack(Image(*layers, compress=False).layout("deep")),
              env={"LAMINA_LAYER_FORM": "directory"})
    store.run("create", "box", "deep")
    (store.mount("box") / "file-0").unlink()

    few = {"prefix": ["prlimit", "--nofile=40"]}
    assert store.run("diff", "box", **few) == "D /file-0"
    store.run("checkpoint", "box", **few)
    store.run("commit", "--flatten", "box", **few)
    store.run("rm", "--force", "box")


def test_cp_names_an_attribute_that_the_target_refuses(store, scratch):
    (scratch / "file").touch()
    os.setxattr(scratch / "file", "user.colour", b"red")
    store.run("create", "--memory", "box")
    result = store.attempt("cp", "--archive", scratch / "file", "box:/")
    assert result.returncode == 0 or re.search(rb"user\.colour.*--archive.*Linux 6\.6", result.stderr)

    store.run("create", "disk")
    store.run("cp", "--archive", scratch / "file", "disk:/")
    with mounted(scratch / "plain", "-t", "ramfs", "ramfs") as plain:
        store.fails("cp", "--archive", "disk:/file", plain, cause=r"user\.colour.*leave out --archive\)")
        assert not os.listdir(plain)
    store.run("rm", "box")
