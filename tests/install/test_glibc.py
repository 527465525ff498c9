# SPDX-License-Identifier: Apache-2.0
"""What is built here starts on RHEL 9's glibc. client/libc/ is the place for what that one lacks."""
import re
import subprocess

import pytest

from support import BUILD, SANITIZED

OLDEST = (2, 34)


@pytest.mark.skipif(SANITIZED, reason="a sanitizer's runtime has needs of its own")
@pytest.mark.parametrize("path", ["lib/liblamina.so", "bin/laminactl", "bin/laminad"])
def test_no_symbol_is_newer_than_glibc_2_34(path):
    table = subprocess.check_output(["nm", "--dynamic", "--undefined-only", BUILD / path], text=True)
    needed = re.findall(r"(\w+)@GLIBC_(\d+)\.(\d+)", table)
    assert needed

    # From glibc 2.38 on, the headers themselves put these in place of strtol() and its like.
    newer = [name for name, *version in needed if tuple(map(int, version)) > OLDEST]
    assert [name for name in newer if not name.startswith("__isoc23_")] == []
