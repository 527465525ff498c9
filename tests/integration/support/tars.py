# SPDX-License-Identifier: Apache-2.0
"""Layer tars: make_tar(directory("etc"), file("etc/hostname", "box", uid=7), whiteout("etc/motd"))."""
import hashlib
import io
import posixpath
import shutil
import subprocess
import tarfile
from pathlib import Path


def entry(path, kind, data=b"", **fields):
    """`fields` are attributes of tarfile.TarInfo, such as mode, uid, mtime or pax_headers."""
    info = tarfile.TarInfo(path)
    for name, value in {"type": kind, "size": len(data), "mtime": 1700000000, **fields}.items():
        setattr(info, name, value)
    return info, data


def file(path, data=b"", **fields):
    return entry(path, tarfile.REGTYPE, data.encode() if isinstance(data, str) else data, **fields)


def directory(path, mode=0o755, **fields):
    return entry(path, tarfile.DIRTYPE, mode=mode, **fields)


def symlink(path, target, **fields):
    return entry(path, tarfile.SYMTYPE, linkname=target, mode=0o777, **fields)


def hardlink(path, target, **fields):
    return entry(path, tarfile.LNKTYPE, linkname=target, **fields)


def whiteout(path):
    parent, name = posixpath.split(path)
    return file(posixpath.join(parent, ".wh." + name))


def opaque(path):
    return file(posixpath.join(path, ".wh..wh..opq"))


def make_tar(*entries, format=tarfile.PAX_FORMAT):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=format) as archive:
        for info, data in entries:
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def busybox_entries():
    """A root filesystem that can run a shell, from Debian's busybox-static."""
    program = shutil.which("busybox")
    applets = subprocess.check_output([program, "--list"], text=True).split()
    return [
        *map(directory, ["bin", "dev", "etc", "proc", "root", "sys"]),
        directory("tmp", mode=0o1777),
        file("etc/passwd", "root:x:0:0:root:/root:/bin/sh\n"),
        file("bin/busybox", Path(program).read_bytes(), mode=0o755),
        *(symlink(f"bin/{name}", "busybox") for name in applets if name != "busybox"),
    ]
