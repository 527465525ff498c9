# SPDX-License-Identifier: Apache-2.0
"""Who may do what, on a bus with the system bus's default policy and the shipped one."""
import contextlib
import fcntl
import os
import subprocess

import dbus
import pytest

from support import tars
from support.bus import DATA, JOB, NAME, PATH, raises
from support.store import Store
from support.system import as_user, mounted, wait_until

NOBODY = 65534
OTHER = 1
BIN = 2

FOR_ANYONE = {
    "Describe",
    "GetStatus",
    "LabelEvents",
    "OpenSegment",
    "ListLayers",
    "ListImages",
    "ListTags",
    "ListClients",
    "ListLocks",
    "GetLayer",
    "GetUsage",
    "GetImage",
    "GetImageIdentity",
    "GetSpace",
    "GetSavedSpace",
    "GetSetting",
}
FOR_ONES_OWN = {"ReleaseLayer", "CloseMount"}


def methods(bus):
    """All that the registry has, so that a new method is refused unless it is listed above."""
    rows = [line.split() for line in bus.busctl("introspect", NAME, PATH, NAME).splitlines()]
    return {row[0][1:]: row[2].strip("-") for row in rows if row[1] == "method"}


def arguments(signature, file):
    samples = {"s": "web", "t": 0, "u": 0, "o": "/", "h": file, "ay": b"", "as": ["web"]}
    return [samples.get(part, {}) for part in dbus.Signature(signature)]


@pytest.fixture
def guest(bus, service, store, busybox):
    store.run("create", "--label", "app=shop", "web", "busybox")
    with contextlib.closing(bus.connect(NOBODY)) as made:
        yield made


def test_a_user_reads_metadata(bus, guest, store):
    user = {"prefix": as_user()}
    [path] = bus.call("GetLayer", "s", "web", **user)
    assert bus.get(path, "Labels", **user) == {"app": "shop"}
    assert path in bus.busctl("tree", "--list", NAME, **user)
    assert len(guest.call("ListLayers", "tu", 0, 0)[0]) == 2

    # With no flag: the library falls back by itself.
    user["env"] = {"LAMINA_BUS": bus.address}
    assert store.json("ls", **user) == store.json("ls")
    assert store.json("inspect", "web", **user) == store.inspect("web")
    assert store.json("images", **user) == store.json("images")
    store.fails("create", "mine", cause="neither root nor the store's owner", **user)


def test_the_segment_is_read_only(guest):
    fd = guest.call("OpenSegment").take()
    assert fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
    reopened = subprocess.run(
        [*as_user(), "sh", "-c", f": >> /proc/self/fd/{fd}"], pass_fds=[fd], text=True, stderr=subprocess.PIPE
    )
    assert "Permission denied" in reopened.stderr
    os.close(fd)


def test_without_polkit_a_user_is_refused_all_else(bus, guest, store, scratch):
    before = store.contents()
    refused = {
        name: signature for name, signature in methods(bus).items() if name not in FOR_ANYONE | FOR_ONES_OWN
    }
    assert {"CreateLayer", "MountLayer", "OpenMount", "ExportLayer"} < set(refused)

    with open(scratch / "file", "w+") as file:
        for name, signature in refused.items():
            with raises("AccessDenied", "polkit is not there"):
                guest.start(name, signature, *arguments(signature, file))
        assert os.fstat(file.fileno()).st_size == 0
    assert store.contents() == before


def test_a_user_cannot_take_the_name(bus):
    with raises("AccessDenied"):
        bus.connect(NOBODY).bus.request_name(NAME)


def test_a_job_is_its_callers(guest, connection):
    reading, writing = os.pipe()
    job = connection.start("ImportLayer", "ha{sv}", reading, {})
    for call in (("Cancel",), ("Wait", "t", 1)):
        with raises("AccessDenied", "belongs to user 0"):
            guest.call(*call, path=job, interface=JOB)
    os.close(reading)
    os.close(writing)


def test_the_stores_owner_needs_no_consent(bus, service, store):
    service.stop()
    os.chown(store.root, OTHER, OTHER)
    service.start()
    bus.call("CreateLayer", "ssa{sv}", "a", "", 0, prefix=as_user(OTHER))
    with raises("AccessDenied"):
        bus.connect(NOBODY).call("RemoveLayer", "sa{sv}", "a", {})


@pytest.fixture
def polkit(bus):
    """Debian's polkitd, with the shipped actions. It lets nobody manage and mount, and nothing else. It
    consents for the user bin once the FIFO that it gives has been opened and closed."""
    with mounted("/usr/share/polkit-1/actions", "--bind", DATA), mounted(
        "/etc/polkit-1/rules.d", "-t", "tmpfs", "tmpfs"
    ) as rules:
        os.mkfifo(rules / "gate")
        (rules / "gate").chmod(0o644)
        (rules / "10-test.rules").write_text(
            """polkit.addRule(function(action, subject) {
            if (subject.user == "bin") {
                polkit.spawn(["/bin/cat", "/etc/polkit-1/rules.d/gate"]);
                return polkit.Result.YES;
            }
            if (subject.user == "nobody")
                return action.id == "org.lamina.registry1.read" ? polkit.Result.NO : polkit.Result.YES;
        });"""
        )
        with subprocess.Popen(
            ["/usr/lib/polkit-1/polkitd", "--no-debug"], env={"DBUS_SYSTEM_BUS_ADDRESS": bus.address}
        ) as process:
            try:
                wait_until(lambda: bus.attempt("status", "org.freedesktop.PolicyKit1").returncode == 0)
                yield rules / "gate"
            finally:
                process.kill()


def test_a_tied_job_is_cancelled_if_its_caller_left_while_polkit_decided(bus, connection, monitor, polkit):
    reading, writing = os.pipe()
    caller = bus.connect(BIN)
    name = caller.bus.get_unique_name()
    message = dbus.lowlevel.MethodCallMessage(NAME, PATH, NAME, "ImportLayer")
    message.append(reading, {"tied": True}, signature="ha{sv}")
    caller.bus.send_message(message)
    caller.bus.flush()

    with open(polkit, "w"):
        caller.close()
        wait_until(lambda: not connection.bus.name_has_owner(name))
    monitor.until("Finished", "org.lamina.Error.Cancelled")
    os.close(reading)
    os.close(writing)


def test_polkit_decides(bus, guest, store, polkit, scratch):
    remote = Store(store.root, "--bus", bus.address)
    remote.run(
        "import", "--tag", "mine", "-", input=tars.make_tar(tars.file("hello", "hi")), prefix=as_user()
    )
    remote.run("create", "a", "mine", prefix=as_user())

    with open(scratch / "out", "w") as file, raises("AccessDenied", "polkit does not consent"):
        guest.start("ExportLayer", "sha{sv}", "a", file, {})
    with raises("InteractiveAuthorizationRequired"):
        bus.connect(OTHER).call("RemoveLayer", "sa{sv}", "a", {})

    # Root's mount, which allows both, must not be the one that is shared.
    restricted = os.ST_NOSUID | os.ST_NODEV
    assert os.statvfs(store.mount("a")).f_flag & restricted == 0
    fd = guest.call("OpenMount", "sa{sv}", "a", {"nosuid": False})[0].take()
    assert os.fstatvfs(fd).f_flag & restricted == restricted
    assert subprocess.check_output([*as_user(), "cat", f"/proc/self/fd/{fd}/hello"], pass_fds=[fd]) == b"hi"
    os.close(fd)
    assert (
        os.statvfs(guest.call("MountLayer", "sa{sv}", "a", {"tied": True})).f_flag & restricted == restricted
    )
