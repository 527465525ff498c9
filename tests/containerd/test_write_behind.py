# SPDX-License-Identifier: Apache-2.0
"""A layer's files go to the disk while containerd unpacks it, so that Commit has little to flush."""
# ctest-labels: threads
import os
import subprocess
from pathlib import Path

import pytest

from snapshotter import REF, Service
from support.store import Store
from support.system import loop_filesystem, wait_until


def is_only_in_memory(path):
    """ext4 gives a file's data a place on the disk only when it writes it."""
    return b"delalloc" in subprocess.check_output(["filefrag", "-v", path])


@pytest.mark.parametrize("key, labels", [("default/2/extract-1-a b", {}), ("key", {REF: "sha256:0"})])
def test_a_layer_is_written_and_a_container_is_not(scratch, key, labels):
    store = Store(scratch / "disk/store")
    with loop_filesystem(scratch / "disk"), Service(store, scratch / "socket") as service:
        temporary = Path(service.client.prepare("default/1/container").source, "temporary")
        tree = Path(service.client.prepare(key, labels=labels).source)
        os.mkfifo(tree / "fifo")
        (tree / "link").symlink_to(temporary)
        (tree / "usr").mkdir()

        def writes_only_the_layer():
            temporary.unlink(missing_ok=True)
            temporary.write_bytes(b"x" * 100000)
            for _ in range(2):
                with open(tree / "usr/growing", "ab") as file:
                    file.write(b"x" * (1 << 20))
                wait_until(lambda: not is_only_in_memory(file.name), "the file to be written")
            return is_only_in_memory(temporary)

        # Any program on the machine may flush both by chance, but not each time.
        assert any(writes_only_the_layer() for _ in range(3))
