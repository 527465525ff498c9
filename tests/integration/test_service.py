# SPDX-License-Identifier: Apache-2.0
"""laminad as a process: starting, stopping, dying, cleaning up, and the files installed with it."""
import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import BUILD, EMULATED, SOURCE
from support.bus import NAME, PATH, Bus
from support.store import Store
from support.system import DEADLINE, mount_points, wait_until

# So many layers with long names make more events than the ring holds.
RING_FILLERS = 1000

# Creates, mounts, unmounts and removes layers until its input closes, and keeps each tenth.
WORKLOAD = """
import select, subprocess, sys
for i in range(10**9):
    for verb in ["create", "mount", "umount", "rm"][:4 if i % 10 else 1]:
        subprocess.run([*sys.argv[2:], verb, f"{sys.argv[1]}-{i}"], check=True, stdout=subprocess.DEVNULL)
    print(i, flush=True)
    if select.select([0], [], [], 0)[0]:
        break
"""


@contextlib.contextmanager
def workload(store):
    """Gives a function that waits until each client has done a few more rounds."""
    clients = [
        subprocess.Popen(
            [sys.executable, "-c", WORKLOAD, f"client{i}", *store.command()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        for i in range(1 if EMULATED else 3)
    ]

    def advance():
        for client in clients:
            os.set_blocking(client.stdout.fileno(), False)
            client.stdout.read()
            os.set_blocking(client.stdout.fileno(), True)
            assert all(client.stdout.readline() for _ in range(3))

    yield advance
    for client in clients:
        client.communicate(timeout=DEADLINE)
        assert client.returncode == 0


def test_direct_clients_do_not_need_it(bus, service, store):
    with workload(store) as advance:
        for disturb in (service.pause, service.resume, service.kill, service.start, service.kill):
            advance()
            disturb()
        advance()

    service.start()
    assert sorted(layer[0] for layer in bus.call("ListLayers", "tu", 0, 0)[0]) == store.names() != []
    assert bus.get(PATH, "LayerCount") == len(store.names())


@pytest.fixture
def other_client(service, store, scratch):
    """A direct client that a test can drive call by call: a second laminad, on a bus of its own."""
    (scratch / "second").mkdir()
    with contextlib.closing(Bus(scratch / "second")) as second, subprocess.Popen(
        ["laminad", "--root", store.root, "--bus", second.address]
    ) as process:
        wait_until(lambda: second.attempt("status", NAME).returncode == 0)
        yield process, second.connect()
        process.terminate()


def test_it_says_when_it_has_fallen_behind(service, store, monitor, other_client):
    service.pause()
    for i in range(RING_FILLERS):
        other_client[1].call(
            "CreateLayer", "ssa{sv}", f"{i:01000}", "", {"volatile": True, "ephemeral": True}
        )

    service.resume()
    monitor.until("Resynchronized")
    store.run("create", "later")
    monitor.until("LayerAdded", "later")


def test_it_sleeps_when_idle(service, store):
    def switches():
        tasks = Path(f"/proc/{service.process.pid}/task").iterdir()
        return [re.findall(r"ctxt_switches:\s+(\d+)", (task / "status").read_text()) for task in tasks]

    def stays_asleep():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            before = switches()
            with pytest.raises(subprocess.TimeoutExpired):
                service.process.wait(1.5)
            return switches() == before

    store.run("create", "a")
    wait_until(stays_asleep)


def test_it_reaps_after_a_dead_client(bus, store, other_client):
    process, connection = other_client
    connection.call("CreateLayer", "ssa{sv}", "job", "", {"ephemeral": True, "hold": True})
    Path(connection.call("MountLayer", "sa{sv}", "job", {"tied": True}), "file").touch()
    process.kill()

    # No laminactl runs here, since it would reap too.
    wait_until(
        lambda: mount_points(store.root) == []
        and not any("file" in names for *_, names in os.walk(store.root))
    )
    wait_until(lambda: bus.get(PATH, "LayerCount") == 0)


def test_sigterm_unmounts_nothing_and_a_successor_takes_over(bus, service, store):
    callers = [bus.connect() for _ in range(4)]
    trees = []
    for i, caller in enumerate(callers):
        caller.call("CreateLayer", "ssa{sv}", f"job-{i}", "", {"ephemeral": True, "hold": True})
        trees.append(Path(caller.call("MountLayer", "sa{sv}", f"job-{i}", {"tied": i > 0})))

    service.stop()
    assert store.json("status")["mounts"] == 4 and mount_points(store.root) == sorted(trees)

    callers[1].close()
    service.start()
    wait_until(lambda: trees[1] not in mount_points(store.root))
    callers[2].call("UnmountLayer", "sa{sv}", "job-2", {})
    assert mount_points(store.root) == sorted([trees[0], trees[3]])

    for caller in callers:
        caller.close()
    wait_until(lambda: store.names() == ["job-0"])
    service.stop()
    assert handover_notes(store) == []


def handover_notes(store):
    segment = Path(store.json("status")["segment"])
    return list(segment.parent.glob(f"{segment.name}.mounts-*"))


def test_mounts_that_were_handed_over_stay_tied_through_a_crash(service, store, connection):
    for name in ("tied", "kept"):
        connection.call("CreateLayer", "ssa{sv}", name, "", {})
        tree, mount = connection.call("MountLayerWithId", "sa{sv}", name, {"tied": True})
    service.stop()
    service.start()
    connection.call("CloseMount", "ta{sv}", mount, {"keep": True})
    service.kill()

    service.start()
    connection.close()
    wait_until(lambda: store.json("status")["mounts"] < 2)
    service.stop()
    assert mount_points(store.root) == [Path(tree)] and handover_notes(store) == []


def test_a_successor_that_starts_early_still_takes_over(bus, service, store, connection):
    connection.call("CreateLayer", "ssa{sv}", "job", "", {})
    connection.call("MountLayer", "sa{sv}", "job", {"tied": True})

    # A job that waits for input notices only after a moment that it is cancelled, and holds up the stop.
    first, pipe = service.process, os.pipe()
    connection.start("ImportLayer", "ha{sv}", pipe[0], {})
    first.terminate()
    while connection.bus.name_has_owner(NAME):
        pass
    first.send_signal(signal.SIGSTOP)
    try:
        service.start()
    finally:
        first.send_signal(signal.SIGCONT)
    assert first.wait(DEADLINE) == 0 and store.json("status")["mounts"] == 1

    connection.close()
    wait_until(lambda: mount_points(store.root) == [])
    for end in pipe:
        os.close(end)


def test_it_feeds_the_watchdog(service):
    service.stop()
    service.start(WATCHDOG_USEC="200000")
    for _ in range(3):
        service.await_notification(b"WATCHDOG=1")


def test_it_ends_with_its_bus(bus, service, store, connection):
    connection.call("CreateLayer", "ssa{sv}", "job", "", {"ephemeral": True, "hold": True})
    bus.close()
    assert service.process.wait(DEADLINE) == 1
    assert store.names() == []


@pytest.mark.parametrize(
    "arguments, status, cause",
    [
        (["--colour"], 2, "unknown option --colour"),
        (["--root"], 2, "--root needs an argument"),
        (["--bus", "sytsem"], 2, "not system, user, none or an address"),
        (["stray"], 2, 'unexpected argument "stray"'),
        (["--bus", "unix:path=/run/missing"], 1, "cannot connect to the bus"),
        (["--root", "/dev/null/store"], 1, "Not a directory"),
        ([], 1, "another service has it"),
    ],
)
def test_it_explains_why_it_cannot_start(bus, service, store, arguments, status, cause):
    result = subprocess.run(
        ["laminad", "--root", store.root, "--bus", bus.address, *arguments],
        text=True,
        stderr=subprocess.PIPE,
        timeout=DEADLINE,
    )
    assert result.returncode == status and cause in result.stderr


def with_this_build(name, directory):
    text = (BUILD / "service" / name).read_text()
    (directory / name).write_text(re.sub(r"(?m)^(Exec\w*=)\S+", rf"\1{BUILD}/bin/laminad", text))
    return directory / name


def test_the_units_verify(scratch):
    socket = shutil.copy(SOURCE / "service/snapshotter/lamina-snapshotter.socket", scratch)
    result = subprocess.run(
        ["systemd-analyze", "verify", "--man=no", with_this_build("laminad.service", scratch), socket],
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_the_bus_starts_it(store, scratch, monkeypatch):
    with_this_build(f"{NAME}.service", scratch)
    monkeypatch.setenv("LAMINA_ROOT", str(store.root))
    monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", f"unix:path={scratch}/bus")
    with contextlib.closing(Bus(scratch, f"<servicedir>{scratch}</servicedir>", kind="session")) as bus:
        Store(store.root, "--bus", "system").run("create", "a")
        assert bus.get(PATH, "LayerCount") == 1
    wait_until(lambda: store.json("status")["clients"] == 1, "the service to end with its bus")
