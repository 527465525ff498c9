# SPDX-License-Identifier: Apache-2.0
"""tools/check-includes, on a copy of the sources with one include added."""
import os
import shutil
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(os.environ["LAMINA_TEST_SOURCE"])


def check_with(top, path, include):
    for folder in ("client", "docs", "service", "shm", "tools"):
        shutil.copytree(SOURCE / folder, top / folder)
    (top / path).parent.mkdir(exist_ok=True)
    (top / path).write_text(f"#include {include}\n")
    return subprocess.run([SOURCE / "tools/check-includes", top], capture_output=True, text=True)


@pytest.mark.parametrize("path, include", [
    ("client/core/new.c", '"mount/mount.h"'),
    ("client/core/new.h", "<api/transfer.h>"),
    ("client/core/new.c", '"../api/transfer.h"'),
    ("client/kernel/new.c", '"core/store.h"'),
    ("client/common/new.c", '"shm/wait.h"'),
    ("client/image/new.c", '"remote/remote.h"'),
    ("service/bus/new.c", '"base/error.h"'),
    ("tools/laminactl/new.c", '"shm/slot.h"'),
    ("shm/new.c", '"base/error.h"'),
])
def test_an_include_against_the_order_fails(tmp_path, path, include):
    result = check_with(tmp_path, path, include)
    assert result.returncode == 1
    assert result.stderr.startswith(f"{path}:1: ") and len(result.stderr.splitlines()) == 1


def test_a_folder_without_a_place_fails(tmp_path):
    result = check_with(tmp_path, "client/extra/new.c", "<stdio.h>")
    assert "client/extra/ is not in the table" in result.stderr


def test_an_include_along_the_order_passes(tmp_path):
    assert check_with(tmp_path, "client/mount/new.c", '"core/store.h"').returncode == 0
