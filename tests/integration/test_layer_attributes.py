# SPDX-License-Identifier: Apache-2.0
"""Attributes get from an image to a mount, and from a mount to a commit, and nothing else gets in."""
import os
import struct
import subprocess
import tarfile

import pytest

from support import KERNEL
from support.images import Image, describe_tree, tool, unfold
from support.store import Store
from support.system import as_user
from support.tars import directory, file, make_tar, opaque, symlink, whiteout
from support.trees import import_stack, members, mount_stack, names, owner_and_mode, xattrs

ACCESS, DEFAULT = "system.posix_acl_access", "system.posix_acl_default"


def acl(owner, user, group, mask, other):
    """In the kernel's form, with one entry for the user 1234."""
    rows = (1, owner, -1), (2, user, 1234), (4, group, -1), (16, mask, -1), (32, other, -1)
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *row) for row in rows)


def records(values):
    return {f"SCHILY.xattr.{name}": value.decode(errors="surrogateescape") for name, value in values.items()}


def attributes(path):
    return owner_and_mode(path), path.stat().st_mtime_ns, xattrs(path)


def warnings(store, *arguments, **options):
    result = store.attempt(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stderr.decode()


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("how", [[], ["--memory"],
                                 ["--init-file", "/etc/new/hosts"], ["--size", "8M"]],
                         ids=" ".join)
def test_the_directories_above_the_store_do_not_matter(scratch, how, when):
    def share(path):
        os.setxattr(path, DEFAULT, acl(7, 7, 5, 7, 0))
        os.chown(path, 0, 77)
        path.chmod(0o2770)

    def observe(place, shared):
        place.mkdir()
        if shared and when == "before":
            share(place)
        store = Store(place / "store")
        store.import_tar(make_tar(directory("etc"), file("etc/a"), file("b")), "--tag", "base")
        if shared and when == "after":
            share(store.root / "layers")
        store.run("create", *how, "job", "base")
        store.run("create", "--view", "empty")
        tree, untouched = store.mount("job"), store.run("diff", "job")
        subprocess.run("rm b; mkdir b c; touch etc/new2", shell=True, cwd=tree, check=True)
        seen = {name: (owner_and_mode(tree / name), xattrs(tree / name)) for name in [".", *names(tree)]}
        return (untouched, seen, attributes(store.mount("empty"))[::2],
                store.run("commit", "job", env={"SOURCE_DATE_EPOCH": "1"}))

    assert observe(scratch / "shared", True) == observe(scratch / "plain", False)


MARKED = {"user.note": b"kept", "trusted.note": b"\0", ACCESS: acl(7, 5, 5, 5, 0),
          DEFAULT: acl(7, 7, 5, 7, 0)}


@pytest.mark.parametrize("how", [[], ["--memory"],
                                 ["--view"], ["--size", "8M"], ["--init-file", "/etc/deep/hosts"],
                                 ["--view", "--init-dir", "/etc/deep"]], ids=" ".join)
def test_a_mount_shows_the_images_directories(either, how):
    def marked(path):
        return directory(path, mode=0o2750, uid=3, gid=4,
                         pax_headers={"mtime": "5000000000.25", **records(MARKED)})

    top = import_stack(either, [marked("."), marked("etc"), marked("etc/deep")], [file("etc/later")])
    if "--memory" in how and KERNEL < (6, 6):
        either.fails("create", *how, "job", top, cause=r"from Linux 6\.6 on.*user\.note")
        pytest.skip("tmpfs has user.* attributes from Linux 6.6 on")
    either.run("create", *how, "job", top)
    for tree in either.mount(top), either.mount("job"):
        for path in ".", "etc", "etc/deep":
            assert attributes(tree / path) == ((3, 4, 0o2750), 5000000000_250000000, MARKED)
    assert either.run("diff", "job") == ""
    assert not members(either.output("export", "job"))


def test_the_roots_attributes_can_be_changed(store):
    store.run("create", "job", import_stack(store, [directory(".", pax_headers=records({"user.a": b"1"}))]))
    tree = store.mount("job")
    os.setxattr(tree, "user.a", b"2")
    assert xattrs(store.mount(store.run("commit", "job"))) == {"user.a": b"2"}
    os.removexattr(tree, "user.a")
    assert xattrs(store.mount(store.run("commit", "job"))) == {}


def test_init_files_follow_symlinks(either, scratch):
    base = import_stack(either, [
        directory("run", mode=0o1777), directory("usr/lib"), symlink("var/run", "../run"),
        symlink("lib", "/usr/lib"),
        symlink("up", "lib/../share"), symlink("out", f"../../../..{scratch}"), symlink("conf", "run/conf"),
        symlink("loop", "loop"), file("plain"),
    ])
    either.run("create", "--init-dir", "/var/run", "--init-link", "/mine=var/run", "--init-file", "/conf",
               *(f"--init-file=/{place}/note" for place in ("var/run", "lib/new", "up", "out", "mine/more")),
               "job", base)
    tree = either.mount("job")
    inside = str(scratch.relative_to("/") / "note")
    assert [name for name in names(tree) if name.endswith("note")] == sorted(
        ["run/more/note", "run/note", "usr/lib/new/note", "usr/share/note", inside])
    assert not (scratch / "note").exists()
    assert (tree / "var/run").is_symlink() and not (tree / "conf").is_symlink()
    assert owner_and_mode(tree / "run") == (0, 0, 0o1777) and owner_and_mode(tree / "run/more") == (0, 0,
                                                                                                    0o755)

    for place, cause in ("loop/x", "loop of symlinks"), ("plain/x", "Not a directory"), ("a/../x",
                                                                                         "inside the tree"):
        either.fails("create", "--init-file", place, "other", base, cause=f'"{place}".*{cause}')


def test_an_inner_stores_markers(either):
    either.run("create", "job")
    tree = either.mount("job")
    (tree / "rootless").mkdir()
    os.setxattr(tree / "rootless", "user.overlay.opaque", b"y")
    assert warnings(either, "commit", "--tag", "app", "job") == ""
    assert xattrs(either.mount("app") / "rootless") == {"user.overlay.opaque": b"y"}
    either.run("check", "--deep")

    try:
        os.setxattr(tree / "rootless", "trusted.overlay.opaque", b"y")
    except OSError:
        pytest.skip("overlayfs nests from Linux 6.7 on")
    assert "an inner overlayfs's attribute of \"/rootless\"" in warnings(either, "commit", "job")


def test_a_rootless_store_takes_no_markers_from_a_tar(scratch):
    os.chown(scratch, 65534, 65534)
    store, user = Store(scratch / "store"), {"prefix": as_user()}
    base = store.run("import", "-", input=make_tar(file("d/kept")), **user)
    marked = make_tar(directory("d", pax_headers=records({"user.overlay.opaque": b"y"})))
    assert "overlayfs reserves it" in warnings(store, "import", "-p", base, "-t", "app", "-", input=marked,
                                               **user)
    assert store.run("exec", "app", "--", "sh", "-c", 'ls "$LAMINA_ROOTFS/d"', **user) == "kept"


@pytest.mark.parametrize("size, sparse", [(20 << 20, False), ((1 << 30) + (1 << 20), True)])
def test_holes_are_zeros_up_to_a_gibibyte(either, size, sparse):
    either.run("create", "job")
    with open(either.mount("job") / "table", "wb") as table:
        table.write(b"head")
        table.seek(size - 4)
        table.write(b"tail")

    assert ('podman cannot push: "/table"' in warnings(either, "commit", "--tag", "app", "job")) == sparse
    assert members(either.output("export", "app"))["table"].issparse() == sparse
    with open(either.mount("app") / "table", "rb") as table:
        assert table.read(5) == b"head\0" and table.seek(size - 5) and table.read() == b"\0tail"
        assert os.fstat(table.fileno()).st_blocks < 200


def test_acls_as_gnu_tar_writes_them(either, scratch):
    source = scratch / "source"
    (source / "d").mkdir(parents=True)
    (source / "plain").mkdir()
    (source / "f").touch()
    os.setxattr(source / "f", ACCESS, acl(6, 6, 0, 6, 0))
    os.setxattr(source / "d", DEFAULT, acl(7, 7, 5, 7, 0))
    data = tool("tar", "--acls", "--format=pax", "-C", source, "-c", ".")
    assert b"SCHILY.acl.access" in data and b"SCHILY.xattr" not in data

    assert warnings(either, "import", "--tag", "app", "-", input=data) == ""
    assert describe_tree(either.mount("app")) == describe_tree(source)
    either.run("check", "--deep")


def test_acls_as_star_and_bsdtar_write_them(store):
    """With commas, a number after each name, and the group's bits in the mode where Linux has the mask."""
    text = "user::rw-,group::---,other::---,user:alice:rw-:1234,mask::rw-"
    tree = mount_stack(store, [file("f", mode=0o600, pax_headers={"SCHILY.acl.access": text})])
    assert attributes(tree / "f")[::2] == ((0, 0, 0o660), {ACCESS: acl(6, 6, 0, 6, 0)})
    store.run("check", "--deep")


@pytest.mark.parametrize("key, value, reason", [
    ("SCHILY.acl.access", "user::rw-\nuser:alice:rw-\ngroup::---\nmask::rw-\nother::---\n", "by name"),
    ("SCHILY.acl.access", "everyone may", "malformed"),
    ("SCHILY.acl.ace", "owner@:rw-p--aARWcCos:-------:allow", "not a POSIX ACL"),
    ("SCHILY.fflags", "nodump", "no file flags"),
    ("LIBARCHIVE.xattr.user.note", "MQ", "only the SCHILY.xattr form"),
])
def test_what_cannot_be_kept_is_named(either, key, value, reason):
    [line] = warnings(either, "import", "-", input=make_tar(file("f", pax_headers={key: value}),
                                                            file("g"))).splitlines()
    assert f'{key} of "f"' in line and reason in line and "more" not in line


def test_the_binary_form_wins_in_silence(store):
    headers = {"SCHILY.acl.access": "user:alice:rwx", "LIBARCHIVE.xattr.user.a": "MQ",
               **records({ACCESS: acl(6, 4, 0, 4, 0), "user.a": b"1"})}
    assert warnings(store, "import", "--tag", "app", "-",
                    input=make_tar(file("f", pax_headers=headers))) == ""
    assert xattrs(store.mount("app") / "f") == {ACCESS: acl(6, 4, 0, 4, 0), "user.a": b"1"}


MERGED = directory("usr"), directory("usr/lib"), symlink("lib", "usr/lib")

# podman 4.3 makes the same tree of each of these as umoci does.
AGREED = {
    "whiteout through a symlink": [[*MERGED, file("usr/lib/old")],
                                   [*MERGED, whiteout("lib/old"), file("lib/new")]],
    "opaque through a symlink": [[*MERGED, file("usr/lib/old")], [*MERGED, opaque("lib"), file("lib/new")]],
    "symlink over a directory": [[directory("real"), file("real/x"), directory("link"), file("link/x")],
                                 [directory("real"), symlink("link", "real"), whiteout("link/x")]],
    "up from a symlink": [[*MERGED, symlink("up", "lib/.."), file("up/x")]],
    "no owner": [[file("a", uid=2**32 - 1, gid=2**32 - 1), file("b", uid=5, gid=2**32 - 1),
                  directory("c", uid=2**32 - 1, gid=7)]],
    "signed owners": [[file("a", uid=-1, gid=-2)],
                      make_tar(file("b", uid=-2, gid=-1), format=tarfile.GNU_FORMAT)],
    "ACL against the mode": [[file("a", mode=0o640, pax_headers=records({ACCESS: acl(7, 7, 0, 7, 0)}))]],
    "SELinux label": [[file("a", pax_headers=records({"security.selinux": b"system_u:object_r:bin_t:s0"}))]],
    "user.overlay": [[directory("d"), file("d/a")],
                     [directory("d", pax_headers=records({"user.overlay.opaque": b"y"}))]],
}


@pytest.mark.parametrize("case", AGREED)
def test_the_tree_is_umocis(store, scratch, case):
    image = Image(*(layer if isinstance(layer, bytes) else make_tar(*layer) for layer in AGREED[case]))
    tool("umoci", "raw", "unpack", "--image", f"{unfold(image.layout('x'), scratch / 'image')}:x",
         scratch / "tree")
    assert describe_tree(mount_stack(store, *image.layers)) == describe_tree(scratch / "tree")
    store.run("check", "--deep")


def test_a_whiteout_through_a_symlink_to_a_lower_directory(store):
    tree = mount_stack(store, [*MERGED, file("usr/lib/old"), file("usr/lib/kept")],
                       [MERGED[2], whiteout("lib/old"), symlink("loop", "loop"), whiteout("loop/x")])
    assert names(tree) == ["lib", "loop", "usr", "usr/lib", "usr/lib/kept"]
