# SPDX-License-Identifier: Apache-2.0
"""Cuts the power while an image is pulled in part or streamed, and just after."""
# ctest-labels: crash
# ctest-timeout: 3600
import fcntl
import os
import random
import signal
import struct
import tempfile
import time
from pathlib import Path

import pytest

from support import needs_long
from support.arrivals import MODES, NEW_BYTES, Client, Tripwire
from support.arrivals import assert_sound, registry_with_image, seeds, send_signal, store_with_old_image
from support.images import tags_of, tool
from support.system import DEADLINE, wait_until

# XFS_IOC_GOINGDOWN, which ext4 has too.
SHUTDOWN, WITHOUT_FLUSH = 0x8004587d, 2


class Disk:
    def __init__(self, image, target):
        self.image, self.target = image, target
        self.mount()

    def mount(self):
        tool("mount", "--mkdir", "-o", "loop", self.image, self.target)

    def commit_journal(self):
        """As the kernel may at any time. New files then have their names, but not yet their bytes."""
        with tempfile.NamedTemporaryFile(dir=self.target) as file:
            os.fsync(file.fileno())

    def cut(self):
        fd = os.open(self.target, os.O_RDONLY)
        try:
            # A shutdown of any other filesystem would take the machine with it.
            device = os.fstat(fd).st_dev
            backing = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/loop/backing_file")
            assert backing.read_text() == f"{self.image}\n"
            fcntl.ioctl(fd, SHUTDOWN, struct.pack("I", WITHOUT_FLUSH))
        finally:
            os.close(fd)

    def remount(self):
        tool("umount", "--lazy", self.target)
        wait_until(lambda: not tool("losetup", "--associated", self.image), "the old mount to go")
        self.mount()


@pytest.fixture(params=["ext4", pytest.param("xfs", marks=needs_long)])
def disk(request, scratch):
    with tempfile.NamedTemporaryFile(dir="/run") as image:
        image.truncate(320 << 20)
        tool(f"mkfs.{request.param}", "-q", image.name)
        yield Disk(image.name, scratch / "disk")


@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.parametrize("when", ["download", "later", "acknowledged"])
@pytest.mark.parametrize("mode", MODES)
def test_power_cut(request, disk, mode, when, seed):
    rng, store = random.Random(request.node.name), store_with_old_image(disk.target / "store")
    segment, options = store.json("status")["segment"], ["--commit", "made"] * (mode == "streamed")

    with registry_with_image() as registry:
        wire = Tripwire(registry, rng.randrange(NEW_BYTES), lambda: time.sleep(0.1 * (when == "download")))
        client = Client(store, registry.name, mode, rng, *options)
        if when == "acknowledged":
            client.must_succeed()
        else:
            wait_until(lambda: wire.left < 0, "the download")
            time.sleep(rng.uniform(0, 0.05))

        family = client.family() if client.process.poll() is None else []
        send_signal(family, signal.SIGSTOP)
        if rng.random() < 0.7:
            disk.commit_journal()
        disk.cut()
        send_signal(family, signal.SIGKILL)
        if family:
            client.process.communicate(timeout=DEADLINE)

        disk.remount()
        if rng.random() < 0.7:
            os.unlink(segment)
        assert when != "acknowledged" or registry.name in tags_of(store)
        assert_sound(store, registry.name, rng)
