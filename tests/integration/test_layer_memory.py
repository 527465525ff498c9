# SPDX-License-Identifier: Apache-2.0
"""Import, export and push stream, however large the layer. ctest-timeout: 1200"""
import os
import subprocess
import tarfile

import pytest

from support import LONG, SANITIZED, needs_long
from support.registries import FakeRegistry

pytestmark = pytest.mark.skipif(SANITIZED, reason="sanitizers have memory of their own")


def header(name, size):
    info = tarfile.TarInfo(name)
    info.size = size
    return info.tobuf(tarfile.GNU_FORMAT)


def one_large_file():
    """Mostly zeros, which pass through the same buffers but spare the disk."""
    megabytes, megabyte = 10 << 10 if LONG else 256, os.urandom(32 << 10).ljust(1 << 20, b"\0")
    yield header("large", megabytes << 20)
    yield from (megabyte for _ in range(megabytes))


def a_million_entries():
    for number in range(1000000):
        yield header(f"usr/share/package-{number // 20}/a-name-of-a-usual-length-{number}.txt", 0)


def peak_megabytes(store, scratch, *arguments, pieces=()):
    report = scratch / "peak"
    with store.start(*arguments, prefix=["time", "--format=%M", f"--output={report}"], stdin=subprocess.PIPE,
                     stdout=subprocess.DEVNULL) as process:
        process.stdin.writelines(pieces)
        process.stdin.close()
        assert process.wait() == 0, process.stderr.read()
    return int(report.read_text()) * 1024 / 1e6


@pytest.mark.parametrize("layer, limit", [
    (one_large_file, 64),
    pytest.param(a_million_entries, 256, marks=needs_long),
])
def test_peak_memory(store, scratch, layer, limit):
    importing = peak_megabytes(store, scratch, "import", "--no-sync", "--tag", "big", "-", pieces=layer())
    exporting = peak_megabytes(store, scratch, "export", "big")
    saving = peak_megabytes(store, scratch, "export", "--format", "oci", "--compress", "zstd", "big")
    with FakeRegistry() as registry:
        pushing = peak_megabytes(store, scratch, "push", "--plain-http", "--compress", "zstd:chunked", "big",
                                 f"{registry.host}/big")
    print(f"{layer.__name__}: import {importing:.0f} MB, export {exporting:.0f} MB, as OCI {saving:.0f} MB, "
          f"push {pushing:.0f} MB")
    assert max(importing, exporting, saving, pushing) < limit
