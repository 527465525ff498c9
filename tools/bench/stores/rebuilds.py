# SPDX-License-Identifier: Apache-2.0
"""Layers to measure sharing with: a tree of packages, a night's rebuild of a layer, and small images.

As a program, with two paths of gzipped tars, it writes the rebuild of the first to the second.
"""
import io
import random
import sys
import tarfile
from pathlib import Path

from machine import run

CHANGED_EVERY = 100


def add_file(tar: tarfile.TarFile, name: str, content: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(content)
    tar.addfile(member, io.BytesIO(content))


def make_packages(path: Path) -> Path:
    """Like node_modules: 10,000 files of text, most of a few kilobytes, in 1,000 directories."""
    generator = random.Random(1)
    with tarfile.open(path, "w:gz", compresslevel=1) as tar:
        for number in range(10000):
            size = min(int(generator.lognormvariate(7.3, 1.3)), 200000)
            name = f"node_modules/package-{number // 40}/lib-{number // 10 % 4}/module-{number}.js"
            add_file(tar, name, generator.randbytes(size // 2 + 1).hex().encode())
    return path


def make_rebuild(source: Path, path: Path) -> Path:
    """The same tree with every time new, and one regular file in a hundred changed."""
    n_files = 0
    with tarfile.open(source, "r|gz") as old, tarfile.open(path.with_suffix(""), "w") as new:
        for member in old:
            member.mtime += 86400
            member.pax_headers = {key: value for key, value in member.pax_headers.items() if key != "mtime"}
            reader = old.extractfile(member) if member.isreg() else None
            content = reader.read() if reader else b""
            n_files += member.isreg()
            if member.isreg() and n_files % CHANGED_EVERY == 0:
                content += b"\n"
                member.size += 1
            new.addfile(member, io.BytesIO(content))
    run("pigz", "--force", "-6", path.with_suffix(""))
    return path


def make_application(path: Path, number: int) -> Path:
    """A layer of ten files of its own, 100 KB in all."""
    generator = random.Random(number)
    with tarfile.open(path, "w") as tar:
        for index in range(10):
            add_file(tar, f"opt/application-{number}/{index}", generator.randbytes(10000))
    return path


if __name__ == "__main__":
    make_rebuild(*map(Path, sys.argv[1:]))
