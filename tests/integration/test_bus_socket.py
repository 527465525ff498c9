# SPDX-License-Identifier: Apache-2.0
"""The D-Bus interface on laminad's own socket."""
import contextlib
import json
import os
import resource
import signal
import stat
import subprocess
from pathlib import Path

import pytest

from support.bus import NAME, PATH, Connection, Service, raises
from support.store import Store
from support.system import DEADLINE, as_user, mount_points, wait_until
from test_bus_access import NOBODY, polkit  # noqa: F401

OTHER_PIDS = ["unshare", "--pid", "--fork", "--kill-child"]
NO_PASSWD_ENTRY = 412345
SOCKET = Path("/run/served/socket")
ADDRESS = f"unix:path={SOCKET}"


@pytest.fixture
def service_options():
    return ["--listen", SOCKET]


def connect(uid=0):
    return contextlib.closing(Connection(ADDRESS, uid))


def beside_segment(store):
    return Path(store.json("status")["segment"] + ".socket")


def start_holder(store, name):
    """A process that has a mount tied to it, until its input closes."""
    job = Store(store.root, "--bus", ADDRESS).start(
        "exec", "--name", name, "busybox", "--", "sh", "-c", "echo up; cat", stdin=subprocess.PIPE)
    assert job.stdout.readline() == b"up\n", job.communicate()
    return job


def test_busctl_takes_it_for_a_bus(bus, service, store):
    assert bus.get(PATH, "Socket") == str(SOCKET)
    busctl = ["busctl", f"--address={ADDRESS}", "--json=short"]
    subprocess.run([*busctl, "call", NAME, PATH, NAME, "CreateLayer", "ssa{sv}", "web", "", "0"], check=True)
    count = subprocess.check_output([*busctl, "get-property", NAME, PATH, NAME, "LayerCount"])
    assert json.loads(count)["data"] == 1 and store.names() == ["web"]


def test_a_client_leaves_the_bus_for_it(bus, service, remote, busybox, connection):
    before = set(connection.bus.list_names())
    job = remote.start("exec", "busybox", "--", "sh", "-c", "echo up; cat", stdin=subprocess.PIPE)
    assert job.stdout.readline() == b"up\n"
    wait_until(lambda: set(connection.bus.list_names()) <= before)
    job.communicate(timeout=DEADLINE)
    assert job.returncode == 0


def test_a_client_that_cannot_see_it_stays_on_the_bus(service, remote, store):
    hidden = ["unshare", "-m", "sh", "-c", f'mount -t tmpfs tmpfs {SOCKET.parent} && exec "$@"', "sh"]
    remote.run("create", "web", prefix=hidden)
    assert store.names() == ["web"]


@pytest.mark.parametrize("listen", [[], ["--listen", SOCKET]])
def test_without_a_bus_it_is_found_beside_the_segment(bus, store, listen):
    bus.address = "none"
    service = Service(bus, store.root, *listen)
    service.start()
    assert stat.S_IMODE(beside_segment(store).stat().st_mode) == (0o666 if listen else 0o600)

    store.run("create", "web", prefix=OTHER_PIDS, env={"LAMINA_BUS": ""})
    store.fails("create", "db", prefix=OTHER_PIDS, cause='set to "none"')
    service.stop()
    assert store.names() == ["web"]
    segment = Path(store.json("status")["segment"])
    assert list(segment.parent.glob(f"{segment.name}.*")) == [] and not SOCKET.exists()


def test_the_kernel_says_who_calls(service, store):
    store.run("create", "web")
    client = Store(store.root, "--bus", ADDRESS)

    # Inside, each of these takes itself for root, or for a user whom the host does not know.
    for prefix in ([*as_user(), "unshare", "-r"], as_user(NO_PASSWD_ENTRY)):
        assert client.json("ls", prefix=prefix)[0]["name"] == "web"
        client.fails("rm", "web", prefix=prefix, cause="neither root nor the store's owner")

    client.run("rm", "web", prefix=["unshare", "--map-user=1000"])
    assert store.names() == []


def test_polkit_decides_here_too(service, store, polkit):  # noqa: F811
    with connect(NOBODY) as allowed, connect(1) as other:
        allowed.call("CreateLayer", "ssa{sv}", "web", "", {})
        with raises("AccessDenied", "polkit does not consent"):
            allowed.call("GetImageConfig", "sa{sv}", "web", {})
        with raises("InteractiveAuthorizationRequired"):
            other.call("RemoveLayer", "sa{sv}", "web", {})
    assert store.names() == ["web"]


def test_a_thousand_clients_at_once(service, store):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with contextlib.ExitStack() as stack:
        for i in range(1000):
            client = stack.enter_context(connect())
            client.call("CreateLayer", "ssa{sv}", f"job-{i}", "", {"ephemeral": True, "hold": True})
        assert store.json("status")["handles"] == 1000
    wait_until(lambda: store.json("status")["layers"] == 0)


def test_mounts_outlive_a_restart_and_end_with_their_process(service, store, busybox):
    jobs = {name: start_holder(store, name) for name in ("ends", "dies-meanwhile", "dies-later")}
    service.stop()
    assert store.json("status")["mounts"] == 3

    jobs["dies-meanwhile"].kill()
    jobs["dies-meanwhile"].communicate(timeout=DEADLINE)
    service.start()
    wait_until(lambda: store.json("status")["mounts"] == 2)

    # What was handed over stays tied through a crash as well.
    service.kill()
    service.start()
    assert jobs["ends"].communicate(timeout=DEADLINE)[1] == b"" and jobs["ends"].returncode == 0
    assert store.json("status")["mounts"] == 1

    jobs["dies-later"].kill()
    jobs["dies-later"].communicate(timeout=DEADLINE)
    wait_until(lambda: store.json("status")["mounts"] == 0)
    assert mount_points(store.root) == []


def test_a_successor_that_starts_early_waits_for_the_notes(service, store, busybox):
    job, pipe = start_holder(store, "job"), os.pipe()
    with connect() as caller:
        # A job that waits for input notices only after a moment that it is cancelled, and holds up the stop.
        caller.start("ImportLayer", "ha{sv}", pipe[0], {})
        first = service.process
        first.terminate()
        while service.bus.attempt("status", NAME).returncode == 0:
            pass
        first.send_signal(signal.SIGSTOP)
        try:
            service.start()
        finally:
            first.send_signal(signal.SIGCONT)
        assert first.wait(DEADLINE) == 0 and store.json("status")["mounts"] == 1

    job.kill()
    job.communicate(timeout=DEADLINE)
    wait_until(lambda: store.json("status")["mounts"] == 0)
    for end in pipe:
        os.close(end)


def test_a_socket_that_is_taken_is_left_alone(service, store, scratch):
    (scratch / "file").write_text("mine")
    for path, cause in ((SOCKET, "in use"), (scratch / "file", "exists"), ("/run/" + "x" * 200, "too long")):
        result = subprocess.run(["laminad", "--root", store.root, "--bus", "none", "--listen", path],
                                capture_output=True, text=True, timeout=DEADLINE)
        assert result.returncode == 1 and cause in result.stderr
    assert (scratch / "file").read_text() == "mine"
    with connect() as caller:
        assert caller.call("Describe")[0] == str(store.root)
