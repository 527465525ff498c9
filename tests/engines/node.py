# SPDX-License-Identifier: Apache-2.0
"""The servers of one machine, at their usual paths."""
import contextlib
import os
import subprocess
from pathlib import Path

from engine import Containerd, running
from rpc import Channel
from snapshotter import Service, connect
from support.store import Store

CONTAINERD = "/run/containerd/containerd.sock"


class Node(contextlib.ExitStack):
    def __init__(self, scratch):
        super().__init__()
        self.scratch = scratch
        self.store = Store("/var/lib/lamina")

    def start(self, *command, **options):
        """Its log shows if the test fails."""
        path = self.scratch / f"{Path(command[0]).name}.log"
        self.callback(lambda: print(f"== {path.name}", *path.read_text().splitlines()[-15:], sep="\n"))
        log = self.enter_context(open(path, "w"))
        return self.enter_context(running(*command, stdout=log, stderr=log, **options))

    def start_laminad(self, settings=""):
        self.service = self.enter_context(Service(self.store, "/run/lamina-snapshotter.sock", settings))

    def start_containerd(self, settings, debians=False):
        write("/etc/containerd/config.toml", settings)
        if debians:
            os.environ["PATH"] = f"/usr/bin:/usr/sbin:{os.environ['PATH']}"
        process = self.start("containerd")
        connect(process, lambda: Channel(CONTAINERD, "")).socket.close()
        self.containerd = Containerd(CONTAINERD)

    def free_bytes(self):
        status = os.statvfs(self.store.root)
        return status.f_bavail * status.f_frsize

    def copies(self, name):
        """How many files of the store have this name."""
        found = subprocess.run(["find", self.store.root, "-name", name], capture_output=True)
        return len(found.stdout.splitlines())


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
