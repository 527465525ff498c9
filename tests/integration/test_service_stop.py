# SPDX-License-Identifier: Apache-2.0
"""A service that the bus can start stays down once it is stopped, until a new client comes."""
import contextlib
import os
import signal
import subprocess

from support import BUILD
from support.bus import NAME, PATH, Bus
from support.store import Store
from support.system import DEADLINE, wait_until

DAEMON = "org.freedesktop.DBus"


def test_a_client_that_goes_on_calling_does_not_start_it_again(store, busybox, scratch, monkeypatch):
    (scratch / f"{NAME}.service").write_text(
        f"[D-BUS Service]\nName={NAME}\nExec={BUILD}/bin/laminad --root {store.root} --bus system\n"
    )
    monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", f"unix:path={scratch}/bus")
    remote = Store(store.root, "--bus", "system")

    with contextlib.closing(Bus(scratch, f"<servicedir>{scratch}</servicedir>", kind="session")) as bus:

        def is_running():
            return NAME in bus.busctl("list", "--acquired")

        # As in a container that has only the bus's socket. Through the service's own, nothing starts it.
        os.unlink(bus.get(PATH, "Socket"))
        pid = bus.busctl("call", DAEMON, "/", DAEMON, "GetConnectionUnixProcessID", "s", NAME).split()[1]

        command = ["run", "--commit", "new", "busybox", "sh", "-c", "echo ready; read -r _"]
        with remote.start(*command, stdin=subprocess.PIPE) as job:
            assert job.stdout.readline() == b"ready\n"
            os.kill(int(pid), signal.SIGTERM)
            wait_until(lambda: not is_running(), "the service to stop")
            assert b"no longer running" in job.communicate(b"\n", timeout=DEADLINE)[1]

        assert not is_running()
        remote.run("create", "box")
        assert is_running()
    wait_until(lambda: store.json("status")["clients"] == 1, "the service to end with its bus")
