# SPDX-License-Identifier: Apache-2.0
"""What a job's mounts hide, and what they need of the disk."""
import subprocess

import pytest

from support import tars
from support.full_disk import MKFS_OPTIONS, use_up_inodes
from support.store import Store
from support.system import loop_filesystem


@pytest.mark.parametrize("command, hidden", [
    (["run", "--init-file", "/dev/given"], "/dev"),
    (["run", "--init-link", "proc/given=x"], "/proc"),
    (["run", "--init-link", "/link=root", "--init-dir", "/root/given", "--mount", "busybox:/link"], "/link"),
    (["exec", "--bundle", "--arg", "true", "--init-file", "/sys/given"], "/sys"),
    (["exec", "--mount", "busybox:/opt/tools", "--init-file", "/opt//tools/given"], "/opt/tools"),
    (["run", "--mount", "busybox:/opt", "--init-dir", "/opt", "--init-file", "/optional"], None),
    (["run", "--init-link", "/null=/dev/null", "--init-file", "/sys/given"], None),
    (["exec", "--init-file", "/dev/console"], None),
])
def test_an_init_file_under_a_mount_gets_a_warning(store, busybox, command, hidden):
    result = store.attempt(*command, "busybox", "true")
    assert result.returncode == 0, result.stderr
    if hidden:
        assert b"will not see the init file" in result.stderr
        assert result.stderr.endswith(f'hides all that is in "{hidden}"\n'.encode())
    else:
        assert result.stderr == b""


def test_an_image_is_shown_on_a_full_disk(scratch, busybox_tar, mount_api):
    with loop_filesystem(scratch / "disk", "ext4", mkfs_options=MKFS_OPTIONS["ext4"]) as disk:
        store, ballast = Store(disk / "store"), disk / "ballast"
        ballast.mkdir()
        store.run("import", "--tag", "busybox", busybox_tar)
        store.import_tar(tars.make_tar(tars.file("note", "shown")), "--tag", "tools")
        store.run("create", "--memory", "quick", "busybox")
        store.run("create", "plain", "busybox")
        store.mount("plain")
        store.run("run", "--in-place", "quick", "true")

        subprocess.run(["sync", "--file-system", disk], check=True)
        use_up_inodes(ballast)
        for layer, place in (("quick", "/new"), ("plain", "/root")):
            assert store.run("run", "--in-place", "--mount", f"tools:{place}", layer, "cat",
                             f"{place}/note") == "shown"

        store.fails("run", "--in-place", "--mount", "tools:/new", "plain", "true", status=125,
                    cause="the job's layer has no room for that directory")
        store.run("rm", "--force", "quick", "plain")
        store.run("check")
