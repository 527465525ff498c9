# SPDX-License-Identifier: Apache-2.0
"""Import and export stream, however large the layer. ctest-timeout: 1200"""
import os
import subprocess
import tarfile

import pytest

from support import SANITIZED, needs_long

pytestmark = [needs_long, pytest.mark.skipif(SANITIZED, reason="sanitizers have memory of their own")]


def header(name, size):
    info = tarfile.TarInfo(name)
    info.size = size
    return info.tobuf(tarfile.GNU_FORMAT)


def ten_gigabytes():
    megabyte = os.urandom(1 << 20)
    yield header("large", 10 << 30)
    yield from (megabyte for _ in range(10 << 10))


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


@pytest.mark.parametrize("layer, limit", [(ten_gigabytes, 64), (a_million_entries, 256)])
def test_peak_memory(store, scratch, layer, limit):
    importing = peak_megabytes(store, scratch, "import", "--no-sync", "--tag", "big", "-", pieces=layer())
    exporting = peak_megabytes(store, scratch, "export", "big")
    print(f"{layer.__name__}: import {importing:.0f} MB, export {exporting:.0f} MB")
    assert max(importing, exporting) < limit
