# SPDX-License-Identifier: Apache-2.0
"""laminad as a snapshotter, and containerd's calls to it."""
import collections
import contextlib
import re
import signal
import subprocess

import pytest

from rpc import Channel, RpcError, decode
from support.system import DEADLINE, mounted, wait_until

SERVICE = "containerd.services.snapshots.v1.Snapshots"
REF = "containerd.io/snapshot.ref"

Info = collections.namedtuple("Info", "key parent kind labels")
Mount = collections.namedtuple("Mount", "type source options")


@contextlib.contextmanager
def refused(code, cause=""):
    with pytest.raises(RpcError) as caught:
        yield
    assert caught.value.code == code and re.search(cause, caught.value.message), caught.value


def text(fields, number):
    return b"".join(fields[number]).decode()


def entries(labels):
    return [{1: key, 2: value} for key, value in (labels or {}).items()]


def read_info(data):
    fields = decode(data)
    labels = {text(entry, 1): text(entry, 2) for entry in map(decode, fields[6])}
    return Info(text(fields, 1), text(fields, 2), [None, "view", "active", "committed"][fields[3][0]], labels)


def read_mount(messages):
    (message,) = messages
    (fields,) = map(decode, message[1])
    return Mount(text(fields, 1), text(fields, 2), [option.decode() for option in fields[4]])


def option(mount, name):
    return next((item.partition("=")[2] for item in mount.options if item.startswith(name + "=")), None)


def attached(mount, target):
    return mounted(target, "-t", mount.type, "-o", ",".join(mount.options), mount.source)


class Client(Channel):
    def __init__(self, path):
        super().__init__(path, SERVICE)

    def prepare(self, key, parent="", labels=None):
        return read_mount(self.call("Prepare", {1: "lamina", 2: key, 3: parent, 4: entries(labels)}))

    def view(self, key, parent=""):
        return read_mount(self.call("View", {2: key, 3: parent}))

    def mounts(self, key):
        return read_mount(self.call("Mounts", {2: key}))

    def commit(self, name, key, labels=None, parent=""):
        self.call("Commit", {2: name, 3: key, 4: entries(labels), 5: parent})

    def remove(self, key):
        self.call("Remove", {2: key})

    def stat(self, key):
        return read_info(self.call("Stat", {2: key})[0][1][0])

    def list(self, *filters):
        return [read_info(info) for message in self.call("List", {2: list(filters)}) for info in message[1]]

    def keys(self, *filters):
        return sorted(info.key for info in self.list(*filters))

    def usage(self, key):
        (fields,) = self.call("Usage", {2: key})
        return sum(fields[1]), sum(fields[2])

    def cleanup(self):
        self.call("Cleanup", {})


def connect(process, factory):
    """Returns factory() once `process` listens."""

    def attempt():
        assert process.poll() is None, f"{process.args[0]} has ended"
        with contextlib.suppress(FileNotFoundError, ConnectionRefusedError):
            return factory()

    return wait_until(attempt, f"{process.args[0]} to listen")


class Service:
    """Runs for the length of a block, and must then exit cleanly."""

    def __init__(self, store, socket, settings="", bus="none"):
        self.socket = socket
        self.command = ["laminad", "--root", store.root, "--bus", bus, "--snapshotter", f"{socket}{settings}"]

    def start(self):
        self.process = subprocess.Popen(self.command)
        return self.connect()

    def connect(self):
        client = connect(self.process, lambda: Client(self.socket))
        client.receive()  # its settings, which it sends once the store is open
        return client

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.client = self.start()
        return self

    def __exit__(self, failure, *_):
        if self.process.returncode != -signal.SIGKILL:
            self.process.terminate()
            assert self.process.wait(DEADLINE) == 0 or failure
