# SPDX-License-Identifier: Apache-2.0
"""Only a build that asks for crash points has any."""
import os
import re

from support import BUILD, SOURCE


def test_they_are_built_only_on_request():
    sources = [path.read_bytes() for folder in ("shm", "client") for path in (SOURCE / folder).rglob("*.c")]
    names = {name for text in sources for name in re.findall(rb'CRASH_POINT\("([^"]+)"', text)}
    traces = names | {b"LAMINA_CRASH_AT", b"LAMINA_STOP_AT", b"LAMINA_CRASH_LOG"}
    library = (BUILD / "lib/liblamina.so").read_bytes()

    found = {trace for trace in traces if trace + b"\0" in library}
    assert names
    assert found == (traces if os.environ["LAMINA_TEST_CRASH_POINTS"] else set())
