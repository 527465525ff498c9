# SPDX-License-Identifier: Apache-2.0
"""Tars at the edges of what the table of a zstd:chunked layer can describe."""
import random
import tarfile

from support import tars
from support.tars import directory, entry, file, hardlink, make_tar, symlink

PLAIN = make_tar(file("a", "one"), file("b", "two"))
CONTENT_END = 3 * 512 + 3


def patched(data, offset, value):
    """Changes the first header."""
    header = bytearray(data[:512])
    header[offset:offset + len(value)] = value
    header[148:156] = b" " * 8
    header[148:156] = b"%06o\0 " % sum(header)
    return bytes(header) + data[512:]


def varied(format):
    more = [
        file("xattrs", "x", pax_headers={"SCHILY.xattr.user.a": "\0\x01\n", "SCHILY.xattr.user.empty": ""}),
        file("times", "x", pax_headers={"mtime": "1700000000.25", "atime": "-1.5", "ctime": "1.000000001"}),
        file("acl", "x",
             pax_headers={"SCHILY.acl.access": "user::rw-,user:7:r--,group::r--,mask::r--,other::-"}),
    ] * (format == tarfile.PAX_FORMAT)
    return make_tar(
        directory("./"), directory("./etc"), file("./etc/empty"), file("/absolute", "a", uid=3000000, gid=7),
        file('q"uo\\te\n\x7f é€😀', "b", mode=0o4755), file("long/" * 40 + "name", "c", mtime=0),
        file("large", random.Random(1).randbytes(700000) + bytes(300000)), file("block", b"x" * 512),
        symlink("link", "far/" * 40), hardlink("again", "large"), entry("fifo", tarfile.FIFOTYPE),
        entry("null", tarfile.CHRTYPE, devmajor=1, devminor=3), tars.whiteout("gone"), tars.opaque("etc"),
        file("before", "d", mtime=-86400), *more, format=format)


DESCRIBABLE = {
    "pax": varied(tarfile.PAX_FORMAT),
    "gnu": varied(tarfile.GNU_FORMAT),
    "gnu-times": patched(make_tar(file("a", "x"), format=tarfile.GNU_FORMAT),
                         345, b"%011o\0%011o\0" % (5, 6)),
    "v7": patched(patched(PLAIN, 257, bytes(88)), 156, b"\0"),
    "idle-fields": patched(patched(patched(PLAIN, 100, b"0100644\0"), 157, b"idle"), 329, b"0000007\0"),
    "no-entries": bytes(1024),
    "no-end": PLAIN[:2048],
    "no-padding": PLAIN[:CONTENT_END],
    "much-padding": PLAIN + bytes(1 << 20) + b"and more",
}

# With what the warning says.
SPARSE = {"GNU.sparse.size": "100000", "GNU.sparse.numblocks": "1", "GNU.sparse.map": "50000,4"}
INDESCRIBABLE = {
    "sparse": (make_tar(file("a", "x"), file("holes", "data", pax_headers=SPARSE), file("b", "y")),
               '"holes" is a sparse file'),
    "latin-1": (make_tar(file("caf\udce9", "x"), format=tarfile.GNU_FORMAT),
                r'"caf\\xe9" has a name that is not'),
    "twice": (make_tar(file("a", "x"), file("./a", "y")), "two entries with the same name"),
    "global": (tarfile.TarInfo.create_pax_global_header({"comment": "git"}) + PLAIN, "rare type of header"),
    "contiguous": (patched(PLAIN, 156, b"7"), "rare type of header"),
    "sized-directory": (patched(make_tar(directory("d")), 124, b"%011o\0" % 4096), "has a size, but no"),
    "far-future": (make_tar(file("a", "x", mtime=1 << 40)), "has a time outside"),
    "full-whiteout": (make_tar(file(".wh.a", "x")), "whiteout with content"),
    "half-padding": (PLAIN[:CONTENT_END + 100], "does not end as a tar should"),
    "endless-padding": (PLAIN + bytes(9 << 20), "too many bytes in a row"),
}
