# SPDX-License-Identifier: Apache-2.0
"""What the tests know of the build and the machine. tests/sandbox sets these variables."""
import os
import re
from pathlib import Path

import pytest

if "LAMINA_TEST_BUILD" not in os.environ:
    raise SystemExit("run this through ctest, or as: tests/sandbox BUILD /usr/bin/python3 -m pytest FILE")

SOURCE = Path(os.environ["LAMINA_TEST_SOURCE"])
BUILD = Path(os.environ["LAMINA_TEST_BUILD"])
SANITIZED = bool(os.environ["LAMINA_TEST_SANITIZE"])
LONG = bool(os.environ.get("LAMINA_TEST_LONG"))
KERNEL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))

# In a guest of tools/check-kernels, a size that is only for load may be smaller.
EMULATED = bool(os.environ.get("LAMINA_TEST_EMULATED"))

needs_crash_points = pytest.mark.skipif(not os.environ["LAMINA_TEST_CRASH_POINTS"],
                                        reason="needs a build with crash points")
needs_long = pytest.mark.skipif(not LONG, reason="set LAMINA_TEST_LONG=1")

pytest.register_assert_rewrite("support.arrivals", "support.store", "support.system")
