# SPDX-License-Identifier: Apache-2.0
"""A workspace that has filled the disk can be rolled back."""
import os
import signal
import subprocess

import pytest

from support import needs_crash_points, tars
from support.full_disk import MKFS_OPTIONS, use_up_blocks
from support.store import Store
from support.system import loop_filesystem


@pytest.mark.parametrize("killed", [None, pytest.param("reset-decided", marks=needs_crash_points),
                                    pytest.param("reset-emptied", marks=needs_crash_points)])
@pytest.mark.parametrize("options", [[], ["--size", "32M"]])
@pytest.mark.parametrize("kind", ["ext4", "xfs"])
def test_a_rollback_uses_the_room_of_what_it_drops(scratch, kind, options, killed):
    (scratch / "token").write_text("secret")
    with loop_filesystem(scratch / kind, kind, mkfs_options=MKFS_OPTIONS[kind]) as disk:
        store = Store(disk / "store")
        store.import_tar(tars.make_tar(tars.file("base")), "--tag", "base")
        store.run("create", *options, "--init-file", f"/token={scratch}/token", "work", "base")
        tree = store.mount("work")
        (tree / "good").touch()
        store.run("checkpoint", "--tag", "good", "work")
        (tree / "runaway").write_bytes(b"x" * (16 << 20))
        store.run("umount", "work")
        subprocess.run(["sync", "--file-system", disk], check=True)
        use_up_blocks(disk)
        store.fails("config", "--layer-form", "directory", cause="(?i)set layer-form: .*no space")

        rollback = store.attempt("rollback", "--wait", "work", "good",
                                 env={"LAMINA_CRASH_AT": killed} if killed else {})
        assert rollback.returncode == (-signal.SIGKILL if killed else 0), rollback.stderr
        tree = store.mount("work")
        assert sorted(os.listdir(tree)) == ["base", "good", "token"]
        assert (tree / "token").read_text() == "secret"
        store.run("umount", "work")
        store.run("check", "--deep")
