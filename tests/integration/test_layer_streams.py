# SPDX-License-Identifier: Apache-2.0
"""How a layer tar may be compressed, framed, padded or damaged, and tars that other programs made."""
import bz2
import gzip
import lzma
import os
import random
import struct
import subprocess
import tarfile
import zlib
from pathlib import Path

import pytest

from support import needs_long
from support.tars import digest, file, make_tar
from support.trees import describe, import_stack, mount_stack, names

TAR = make_tar(file("BZh9", "a name like a magic number"), file("noise", random.Random(1).randbytes(700000)),
               file("text", "line\n" * 200000))
SKIPPABLE = struct.pack("<II", 0x184D2A53, 5) + b"hello"
TAR_SPLIT = Path("/usr/share/gocode/src/github.com/vbatts/tar-split")


def program(*command):
    return lambda data: subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True).stdout


def gzip_with_every_field(data):
    header = b"\x1f\x8b\x08\x1e" + bytes(6) + struct.pack("<H", 60000) + bytes(60000) + b"name\0comment\0"
    return header + struct.pack("<H", zlib.crc32(header) & 0xffff) + gzip.compress(data, 1)[10:]


COMPRESSORS = {
    "gzip": lambda data: gzip.compress(data, 1),
    "gzip-stored": lambda data: gzip.compress(data, 0),
    "gzip-fields": gzip_with_every_field,
    "zstd": program("zstd"),
    "zstd-long": program("zstd", "--long=28"),
    "zstd-skippable": lambda data: SKIPPABLE + program("zstd")(data) + SKIPPABLE,
    "lz4": program("lz4"),
    "lz4-linked": lambda data: SKIPPABLE + program("lz4", "-BD", "-B4", "-BX")(data),
    "lz4-legacy": program("lz4", "-l"),
    "xz": lambda data: lzma.compress(data, preset=0) + bytes(8),
    "bzip2": lambda data: bz2.compress(data, 1),
}


def refuses(store, data, cause):
    before = store.contents()
    store.fails("import", "-", input=data, cause=cause)
    assert store.contents() == before


@pytest.mark.parametrize("name", ["plain", *COMPRESSORS])
def test_any_compression_and_framing_gives_one_diff_id(store, scratch, name):
    compress = COMPRESSORS.get(name, bytes)
    (scratch / "layer.bin").write_bytes(compress(TAR))
    assert store.run("import", scratch / "layer.bin") == digest(TAR)
    assert store.output("export", digest(TAR)) == TAR
    frames = map(compress, [TAR[:100], b"", TAR[100:9000], TAR[9000:]])
    assert store.import_tar(b"".join(frames)) == digest(TAR)


@pytest.mark.parametrize("name", ["gzip", "zstd", "lz4", "xz", "bzip2"])
def test_damaged_compression(store, name):
    data = COMPRESSORS[name](TAR)
    refuses(store, data[:len(data) // 2], f"{name} stream is cut short at byte {len(data) // 2}")
    refuses(store, data.rstrip(b"\0")[:-1], f"{name} stream is cut short")
    refuses(store, data[:50000] + bytes([data[50000] ^ 1]) + data[50001:], "damaged.* byte")
    refuses(store, data + b"some stray text", f"stray data .* at byte {len(data)}")


@pytest.mark.parametrize("size", [517, 600, 1024, 1536, 1700, 10240, 3000001])
def test_any_ending_after_the_last_file(store, size):
    data = make_tar(file("f", "hello")).ljust(size, b"\0")[:size]
    assert import_stack(store, data) == digest(data)
    assert (store.mount(digest(data)) / "f").read_text() == "hello"


def test_data_after_the_end_counts_but_does_not_show(store):
    assert names(mount_stack(store, make_tar(file("f")) + make_tar(file("g")))) == ["f"]


def test_damaged_tars_name_the_place(store):
    refuses(store, TAR[:1100], "cut short at byte 1100, inside a header")
    refuses(store, TAR[:5000], 'entry "noise".*cut short at byte 5000')
    refuses(store, make_tar(file("n" * 200))[:1024], "cut short at byte 1024, inside a header")
    refuses(store, make_tar(file(".wh.f", bytes(2000)))[:1000], r'entry "\.wh\.f".*cut short')
    refuses(store, TAR[:1030] + b"X" + TAR[1031:], "header at byte 1024 has a wrong checksum")
    refuses(store, TAR[:1024] + bytes(512) + TAR[1024:], "header at byte 1024 is all zeros")
    refuses(store, make_tar(file("\x1b[2J", bytes(900)))[:800], r"\\x1b\[2J")
    refuses(store, b"just some text\n", "cannot import standard input: not a tar archive")


def test_an_empty_pipe_gives_a_warning(store):
    assert b"the input is empty" in store.attempt("import", "-", input=b"").stderr
    assert store.attempt("import", "-", input=bytes(1024)).stderr == b""


def test_empty_and_repeated_layers_all_count(store):
    layer = make_tar(file("f"))
    stack = [b"", layer, bytes(1024), layer, layer]
    chain = digest(stack[0])
    for data in stack[1:]:
        chain = digest(f"{chain} {digest(data)}".encode())
    assert import_stack(store, *stack) == chain
    assert names(store.mount(chain)) == ["f"]
    assert len(store.names()) == 5


def assert_like_gnu_tar(store, scratch, path):
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    assert store.run("import", path) == digest(data)
    assert store.output("export", digest(data)) == data

    expected = scratch / "expected"
    expected.mkdir()
    subprocess.run(["tar", "-C", expected, "--numeric-owner", "--xattrs", "--xattrs-include=user.*",
                    "--xattrs-include=security.capability", "--delay-directory-restore", "-xpf", path],
                   check=True, umask=0o022)
    listed = subprocess.check_output(["tar", "--quoting-style=literal", "-tf", path]).splitlines()
    trees = describe(store.mount(digest(data))), describe(expected)
    for tree in trees:
        for implied in set(tree) - {os.path.normpath(os.fsdecode(name)).lstrip("/") for name in listed}:
            del tree[implied]["mtime"]
        for item in tree.values():
            item["xattrs"].pop("security.selinux", None)
    assert trees[0] == trees[1] != {}


@pytest.mark.parametrize("name", [
    *(f"archive/tar/testdata/{name}.tar" for name in """
        file-and-dir gnu gnu-long-nul gnu-nil-sparse-data gnu-not-utf8 gnu-utf8 hardlink pax pax-records
        pax-nil-sparse-data star ustar ustar-file-reg v7 writer xattrs""".split()),
    *(f"tar/asm/testdata/{name}.tar.gz" for name in "extranils iso-8859 longlink notenoughnils t".split()),
])
def test_tars_of_other_programs(store, scratch, name):
    assert_like_gnu_tar(store, scratch, TAR_SPLIT / name)


def test_sparse_files_with_odd_extents(store):
    """GNU tar cannot read these, since their runs of data are no whole blocks."""
    path = TAR_SPLIT / "archive/tar/testdata/sparse-formats.tar"
    root = mount_stack(store, path.read_bytes())
    with tarfile.open(path) as archive:
        expected = {member.name: archive.extractfile(member).read() for member in archive}
    assert {name: (root / name).read_bytes() for name in names(root)} == expected


def test_busybox_root(store, scratch, busybox_tar):
    assert_like_gnu_tar(store, scratch, busybox_tar)


@needs_long
def test_debian_root(store, scratch):
    """The sandbox has no network, so make the tar first: mmdebstrap --variant=minbase bookworm debian.tar"""
    if "LAMINA_TEST_DEBIAN_TAR" not in os.environ:
        pytest.skip("set LAMINA_TEST_DEBIAN_TAR to a tar that mmdebstrap made")
    path = Path(os.environ["LAMINA_TEST_DEBIAN_TAR"])
    assert_like_gnu_tar(store, scratch, path)
    assert store.run("run", store.run("import", path), "--", "sh", "-c", "echo $((6 * 7))") == "42"
