# SPDX-License-Identifier: Apache-2.0
"""What each kind of entry in a layer tar means. Every import here is also exported again and compared."""
import io
import itertools
import os
import stat
import struct
import subprocess
import tarfile

import pytest

from support.tars import directory, entry, file, hardlink, make_tar, opaque, symlink, whiteout
from support.trees import describe, import_stack, mount_stack, names, owner_and_mode, xattrs

CAPABILITY = struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0)


def with_xattrs(**values):
    return {"SCHILY.xattr." + name.replace("_", "."): value.decode(errors="surrogateescape")
            for name, value in values.items()}


def refuses(store, entries, cause, *arguments):
    before = store.contents()
    store.fails("import", *arguments, "-", input=make_tar(*entries), cause=cause)
    assert store.contents() == before


def test_whiteout_hides_a_file_and_itself(store):
    root = mount_stack(store, [file("f"), file("g"), file("d/x")], [whiteout("f"), whiteout("d")])
    assert names(root) == ["g"]


@pytest.mark.parametrize("order", [1, -1])
def test_whiteout_below_a_whiteout(store, order):
    upper = [whiteout("d"), whiteout("d/x")][::order]
    root = mount_stack(store, [file("d/x"), file("d/y"), file("g")], upper)
    assert names(root) == ["g"]


def test_idle_whiteouts_never_show(store):
    base = [directory("a"), whiteout("a/x"), whiteout("y"), opaque("a")]
    root = mount_stack(store, base, [directory("new"), whiteout("new/x"), whiteout("absent/x")])
    assert names(root) == ["a", "new"]


@pytest.mark.parametrize("marker", [whiteout("d"), opaque("d")], ids=["whiteout", "opaque"])
def test_markers_hide_lower_layers_only_in_any_order(store, marker):
    base = import_stack(store, [file("d/old"), file("d/sub/old"), file("f", "old")])
    for order in itertools.permutations([marker, file("d/sub/new"), directory("d")]):
        for rest in itertools.permutations([whiteout("f"), file("f", "new")]):
            root = store.mount(store.import_tar(make_tar(*order, *rest), "--parent", base))
            assert names(root) == ["d", "d/sub", "d/sub/new", "f"]
            assert (root / "f").read_text() == "new"


def test_opaque_root_ends_the_stack(store):
    layers = [directory(".", mode=0o750), file("old")], [file("new"), opaque("")]
    assert names(mount_stack(store, *layers)) == ["new"]
    root = mount_stack(store, *layers, [file("top"), whiteout("old")])
    assert names(root) == ["new", "top"]
    assert owner_and_mode(root) == (0, 0, 0o750)


@pytest.mark.parametrize("order", [1, -1])
def test_whiteouts_in_a_directory_that_a_file_or_symlink_replaces(store, order):
    upper = [symlink("link", "real"), whiteout("link/x"), opaque("link"), file("f", "text"), whiteout("f/x")]
    root = mount_stack(store, [file("real/x"), file("link/x"), file("f/x")], upper[::order])
    assert names(root) == ["f", "link", "real", "real/x"]


def test_whiteout_with_content_and_overlay_device(store):
    upper = [file(".wh.a", "content"), entry("b", tarfile.CHRTYPE), hardlink("c", "b")]
    assert names(mount_stack(store, [file("a"), file("b"), file("c"), file("d")], upper)) == ["d"]


def test_aufs_metadata_is_dropped(store):
    root = mount_stack(store, [file(".wh..wh.aufs"), directory(".wh..wh.plnk"),
                               file(".wh..wh.plnk/7.9", "shared"), hardlink("a", ".wh..wh.plnk/7.9")])
    assert names(root) == ["a"]
    assert (root / "a").read_text() == "shared"
    assert (root / "a").stat().st_nlink == 1


def test_unlisted_directories_follow_the_layers_below(store):
    lowest = [directory(".", mode=0o711, uid=3), directory("tmp", mode=0o1777, uid=5, gid=6),
              directory("gone", mode=0o700, uid=9), file("was-file", mode=0o600)]
    base = import_stack(store, lowest, [file("x")])
    upper = make_tar(file("tmp/f", mode=0o666), file("new/deep/f"), whiteout("gone"), file("gone/f"),
                     file("was-file/f"))
    root = store.mount(store.run("import", "--parent", base, "-", input=upper, umask=0o777))
    assert owner_and_mode(root) == (3, 0, 0o711)
    assert owner_and_mode(root / "tmp") == (5, 6, 0o1777)
    assert (root / "tmp").stat().st_mtime == 1700000000
    assert owner_and_mode(root / "tmp/f") == (0, 0, 0o666)
    for name in ("new", "new/deep", "gone", "was-file"):
        assert owner_and_mode(root / name) == (0, 0, 0o755)


def test_hardlink_to_a_lower_layer(store):
    base = import_stack(store, [file("usr/lib/f", "lower", uid=4, mode=0o4750), symlink("lib", "usr/lib")])
    lower = store.mount(base) / "usr/lib/f"
    before = lower.stat()
    upper = make_tar(hardlink("a", "usr/lib/f"), hardlink("d/b", "a"), hardlink("c", "lib/f"),
                     whiteout("usr/lib/f"))
    root = store.mount(store.import_tar(upper, "--parent", base))
    assert [(root / name).read_text() for name in ("a", "d/b", "c")] == ["lower"] * 3
    assert (root / "a").samefile(root / "d/b")
    assert owner_and_mode(root / "a") == (4, 0, 0o4750)
    assert (lower.stat().st_nlink, lower.stat().st_ctime_ns) == (1, before.st_ctime_ns)


def test_hardlink_without_a_target(store):
    base = import_stack(store, [file("deleted"), directory("d")], [whiteout("deleted")])
    refuses(store, [hardlink("a", "nowhere")], 'entry "a".*hardlink to "nowhere"')
    refuses(store, [hardlink("a", "deleted")], 'hardlink to "deleted"', "--parent", base)
    refuses(store, [hardlink("a", "d")], 'hardlink to the directory "d"', "--parent", base)


def test_last_entry_of_a_path_wins(store):
    root = mount_stack(store, [
        file("f", "one"), hardlink("kept", "f"), file("f", "two"), file("f", "three"), hardlink("f", "f"),
        directory("d", mode=0o700), file("d/child", "c"), directory("d", mode=0o751),
        file("was-dir/deep/x", "lost"), file("was-dir", "now a file"),
        file("was-file", "lost"), directory("was-file"), file("was-link", "lost"), symlink("was-link", "f"),
    ])
    assert names(root) == ["d", "d/child", "f", "kept", "was-dir", "was-file", "was-link"]
    assert [(root / name).read_text() for name in ("f", "kept", "was-dir")] == ["three", "one", "now a file"]
    assert (root / "kept").stat().st_nlink == 1
    assert owner_and_mode(root / "d") == (0, 0, 0o751)


def test_attributes_are_kept_exactly(store):
    root = mount_stack(store, [
        directory("d", mode=0o2750, uid=1, gid=2,
                  pax_headers={"mtime": "1234.000000567", **with_xattrs(user_note=b"dir")}),
        file("d/ping", "elf", mode=0o6755, uid=3, gid=4,
             pax_headers=with_xattrs(security_capability=CAPABILITY, user_bytes=b"\0\xff\n=",
                                     user_empty=b"")),
        file("d/secret", "unreadable", mode=0, pax_headers={"mtime": "-1.25"}),
        symlink("d/link", "ping", uid=5, gid=6, mtime=99, pax_headers=with_xattrs(trusted_note=b"link")),
        entry("null", tarfile.CHRTYPE, devmajor=1, devminor=3, mode=0o666),
        entry("disk", tarfile.BLKTYPE, devmajor=259, devminor=70000, mode=0o660, gid=6),
        entry("fifo", tarfile.FIFOTYPE, mode=0o622),
    ])
    tree = describe(root)
    assert {name: (item["mode"], item["uid"], item["gid"], item["mtime"]) for name, item in tree.items()} == {
        "d": (stat.S_IFDIR | 0o2750, 1, 2, 1234_000000567),
        "d/ping": (stat.S_IFREG | 0o6755, 3, 4, 1700000000 * 10**9),
        "d/secret": (stat.S_IFREG, 0, 0, -1_250000000),
        "d/link": (stat.S_IFLNK | 0o777, 5, 6, 99 * 10**9),
        "null": (stat.S_IFCHR | 0o666, 0, 0, 1700000000 * 10**9),
        "disk": (stat.S_IFBLK | 0o660, 0, 6, 1700000000 * 10**9),
        "fifo": (stat.S_IFIFO | 0o622, 0, 0, 1700000000 * 10**9),
    }
    assert tree["d"]["xattrs"] == {"user.note": b"dir"}
    assert tree["d/link"]["xattrs"] == {"trusted.note": b"link"}
    assert tree["d/ping"]["xattrs"] == {"security.capability": CAPABILITY, "user.bytes": b"\0\xff\n=",
                                        "user.empty": b""}
    assert (tree["null"]["device"], tree["disk"]["device"]) == (os.makedev(1, 3), os.makedev(259, 70000))


def test_default_acl_does_not_reach_the_tars_own_files(store):
    acl = struct.pack("<I" + "HHi" * 5, 2, 1, 7, -1, 2, 7, 1000, 4, 0, -1, 16, 7, -1, 32, 0, -1)
    name = "SCHILY.xattr.system.posix_acl_default"
    root = mount_stack(store, [directory("d", pax_headers={name: acl.decode(errors="surrogateescape")}),
                               file("d/f", mode=0o644)])
    assert xattrs(root / "d") == {"system.posix_acl_default": acl}
    assert (xattrs(root / "d/f"), owner_and_mode(root / "d/f")) == ({}, (0, 0, 0o644))


def test_unstorable_xattrs_give_one_warning(store):
    upper = make_tar(
        directory("d", pax_headers=with_xattrs(trusted_overlay_opaque=b"y", trusted_overlay_redirect=b"/x")),
        file("f", pax_headers=with_xattrs(com_apple_quarantine=b"1", user_huge=bytes(70000), user_fine=b"1")),
        symlink("link", "f", pax_headers=with_xattrs(user_note=b"1")))
    result = store.attempt("import", "--parent", import_stack(store, [file("d/old")]), "-", input=upper)
    assert result.returncode == 0
    [warning] = result.stderr.decode().splitlines()
    assert 'com.apple.quarantine of "f"' in warning and "and 4 more" in warning
    root = store.mount(result.stdout.decode().strip())
    assert names(root) == ["d", "d/old", "f", "link"]
    assert xattrs(root / "f") == {"user.fine": b"1"}


@pytest.mark.parametrize("options", ["--format=gnu -S", "--format=pax --sparse-version=0.0",
                                     "--format=pax --sparse-version=0.1", "--format=pax --sparse-version=1.0",
                                     "--format=ustar"])
def test_holes_stay_holes(store, scratch, options):
    source = scratch / "source"
    source.mkdir()
    with open(source / "holes", "wb") as holes, open(source / "void", "wb") as void:
        for index in range(1, 60):
            holes.seek(index << 17)
            holes.write(b"data %d" % index)
        holes.truncate(9 << 20)
        void.truncate(1 << 20)
    root = mount_stack(store, subprocess.check_output(["tar", *options.split(), "-C", source, "-c", "."]))
    for name in ("holes", "void"):
        assert (root / name).read_bytes() == (source / name).read_bytes()
        assert (root / name).stat().st_blocks * 512 < (root / name).stat().st_size / 8


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
@pytest.mark.parametrize("kind", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_names_are_exact(store, kind, locale):
    paths = ["caf\u00e9", "cafe\u0301", os.fsdecode(b"latin-\xe9"), "new\nline", "a" * 120 + "/" + "b" * 90]
    entries = [file("/absolute"), file("./dot//x/../y"), *map(file, paths)]
    if kind != tarfile.USTAR_FORMAT:
        entries += [symlink("n" * 255, "t" * 1000, uid=4000000000, gid=3000000)]
    data = make_tar(*entries, format=kind)
    root = store.mount(store.run("import", "-", input=data, env={"LC_ALL": locale}))
    assert set(names(root)) - {"n" * 255} == {"absolute", "dot", "dot/y", "a" * 120, *paths}
    if kind != tarfile.USTAR_FORMAT:
        assert os.readlink(root / ("n" * 255)) == "t" * 1000
        assert owner_and_mode(root / ("n" * 255)) == (4000000000, 3000000, 0o777)


def test_v7_and_global_headers(store, scratch):
    (scratch / "source/d").mkdir(parents=True)
    (scratch / "source/d/f").write_text("old")
    v7 = subprocess.check_output(["tar", "--format=v7", "-C", scratch / "source", "-c", "d"])
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", pax_headers={"comment": "a commit id"}) as archive:
        archive.addfile(file("g")[0])
    assert names(mount_stack(store, v7, buffer.getvalue())) == ["d", "d/f", "g"]


def test_paths_stay_inside_the_layer(store, scratch):
    outside = scratch / "outside"
    outside.mkdir()
    (outside / "kept").write_text("mine")
    before = describe(outside)

    refuses(store, [file("../escape")], "climbs out")
    refuses(store, [hardlink("a", "../../escape")], "climbs out")
    refuses(store, [symlink("out", str(outside)), hardlink("a", "out/kept")], "hardlink to")
    refuses(store, [symlink("a", "b"), symlink("b", "a"), file("a/f")], "loop of symlinks")
    refuses(store, [file("f"), file("f/x")], '"f" is not a directory')
    refuses(store, [file("d/.wh...")], "whiteout that names no file")
    root = mount_stack(store, [
        symlink("out", str(outside)), file("out/kept", "theirs"), whiteout("out/kept"), file("/../clamped"),
        symlink("up", "../../.."), file("up/top"),
        symlink("last", str(outside / "kept")), file("last", "replaced", mode=0o777),
    ])
    assert (root / outside.relative_to("/") / "kept").read_text() == "theirs"
    assert {"top", "clamped"} < set(names(root))
    assert describe(outside) == before


def test_limits(store):
    refuses(store, [file("n" * 256)], "longer than 255 bytes")
    refuses(store, [file("/".join(["n" * 200] * 21))], "longer than 4095 bytes")
    refuses(store, [file("d/" * 1024 + "f")], "more than 1024 levels")
    refuses(store, [file("f", pax_headers={"comment": "x" * (8 << 20)})], "the limit is 8388608")
    refuses(store, [file("a", bytes(600)), file("b", bytes(600))], 'entry "b".*limit of 1024 bytes',
            "--max-size", "1K")
    assert (mount_stack(store, [file("d/" * 1023 + "f", "deep")]) / ("d/" * 1023 + "f")).read_text() == "deep"


@pytest.mark.parametrize("runs, ending, fits",
                         [(2**19, "", True), (2**19, "0\n", True), (2**19 + 1, "", False)])
def test_the_most_runs_of_a_sparse_file(store, runs, ending, fits):
    """The runs touch each other, so that the file takes no more than its bytes."""
    extents = [f"{offset}\n1\n" for offset in range(runs)] + [f"{runs}\n{ending}"] * bool(ending)
    table = f"{len(extents)}\n{''.join(extents)}".encode()
    headers = {"GNU.sparse.major": "1", "GNU.sparse.minor": "0", "GNU.sparse.realsize": str(runs)}
    archive = make_tar(file("f", table + bytes(-len(table) % 512) + b"x" * runs, pax_headers=headers))

    result = store.attempt("import", "-", input=archive)
    assert (result.returncode == 0, b"more than 524288 runs" in result.stderr) == (fits, not fits)
