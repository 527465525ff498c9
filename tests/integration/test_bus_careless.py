# SPDX-License-Identifier: Apache-2.0
"""Callers that send many calls and read no replies, on the bus and on the service's socket."""
import contextlib
import os
import resource
import socket
import subprocess
import sys

import dbus
import pytest

from support.bus import LAYER, NAME, PATH, Connection, raises
from support.system import DEADLINE, wait_until
from test_bus_access import BIN, polkit  # noqa: F401

NOBODY = 65534
SOCKET = "/run/served/socket"
PROPERTIES = "org.freedesktop.DBus.Properties"
MANAGED = ("org.freedesktop.DBus.ObjectManager", "GetManagedObjects")

# Sends its calls, and reads only once its input has closed. Prints how each kind of reply ended.
CARELESS = """
import collections, os, sys, dbus
address, uid, count, path, interface, member, *arguments = sys.argv[1:]
os.setuid(int(uid))
bus = dbus.bus.BusConnection(address)
outcomes = collections.Counter()
def note(reply):
    outcomes[(reply.get_error_name() or "ok").rpartition(".")[2]] += 1
pending = []
for _ in range(int(count)):
    message = dbus.lowlevel.MethodCallMessage("org.lamina.Registry1", path, interface, member)
    for argument in arguments:
        message.append(argument)
    pending.append(bus.send_message_with_reply(message, note, 120, require_main_loop=False))
print(bus.get_unique_name(), flush=True)
sys.stdin.read()
for call in pending:
    call.block()
print(dict(outcomes))
"""


@pytest.fixture
def service_options():
    return ["--listen", SOCKET]


@pytest.fixture
def large_layer(connection):
    """Three layers whose labels make 9 MiB. Gives the path of one."""
    labels = {f"key-{i}": "x" * 65000 for i in range(48)}
    return [connection.call("CreateLayer", "ssa{sv}", name, "", {"labels": labels}) for name in "abc"][0]


@contextlib.contextmanager
def careless(address, count, *call, uid=NOBODY):
    with subprocess.Popen([sys.executable, "-c", CARELESS, address, str(uid), str(count), *call],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.name = process.stdout.readline().strip()
            process.outcomes = lambda: eval(process.communicate(timeout=DEADLINE)[0])
            yield process
        finally:
            process.kill()


def undelivered(connection, name):
    return connection.bus.call_blocking("org.freedesktop.DBus", "/org/freedesktop/DBus",
                                        "org.freedesktop.DBus.Debug.Stats", "GetConnectionStats", "s", [name])


@pytest.mark.parametrize("uid", [NOBODY, 0])
@pytest.mark.parametrize("what", ["objects", "labels"])
def test_unread_replies_do_not_pile_up_in_the_bus(bus, connection, large_layer, what, uid):
    """Either flood is worth more than the 127 MiB at which the bus would stop reading from the service."""
    count, *call = (20, PATH, *MANAGED) if what == "objects" else (50, large_layer, PROPERTIES, "Get", LAYER,
                                                                   "Labels")
    with careless(bus.address, count, *call, uid=uid) as caller:
        wait_until(lambda: undelivered(connection, caller.name)["OutgoingBytes"] > 7 << 20)

        # Others are served meanwhile, the same user's too, for as long as the flood would have needed.
        with contextlib.closing(bus.connect(uid)) as other:
            for _ in range(4):
                assert len(other.call(MANAGED[1], interface=MANAGED[0])) == 3
        assert undelivered(connection, caller.name)["OutgoingBytes"] < 32 << 20
        assert caller.outcomes() == {"ok": count}


def test_unread_descriptors_do_not_pile_up_in_the_bus(bus, connection, large_layer):
    with contextlib.closing(bus.connect(NOBODY)) as caller:
        caller.call("Describe")
        messages = [dbus.lowlevel.MethodCallMessage(NAME, large_layer, PROPERTIES, "Get")]
        messages[0].append(LAYER, "Labels")
        messages += [dbus.lowlevel.MethodCallMessage(NAME, PATH, NAME, "OpenSegment") for _ in range(100)]
        for message in messages:
            caller.bus.send_message(message)

        wait_until(lambda: undelivered(connection, caller.bus.get_unique_name())["OutgoingFDs"] > 0)
        connection.call("CreateLayer", "ssa{sv}", "web", "", {})
        assert undelivered(connection, caller.bus.get_unique_name())["OutgoingFDs"] <= 8


def test_a_reader_that_is_late_gets_its_replies_from_the_socket(connection, large_layer):
    with careless(f"unix:path={SOCKET}", 10, PATH, *MANAGED) as caller:
        connection.call("CreateLayer", "ssa{sv}", "web", "", {})
        assert caller.outcomes() == {"ok": 10}


def test_too_many_calls_get_a_named_error(connection):
    """While one large call runs, the next ones wait, and only so many may."""
    for i in range(20):
        connection.call("CreateLayer", "ssa{sv}", f"layer-{i}", "", {"volatile": True})
    with careless(f"unix:path={SOCKET}", 4000, PATH, *MANAGED) as caller:
        outcomes = caller.outcomes()
    assert set(outcomes) == {"ok", "LimitsExceeded"} and sum(outcomes.values()) == 4000


@pytest.mark.parametrize("what, n_calls, n_kept", [("bytes", 12, 8), ("descriptors", 70, 64)])
def test_unanswered_calls_may_carry_only_so_much(connection, polkit, what, n_calls, n_kept):  # noqa: F811
    """They stay unanswered while polkit has not decided."""
    errors = []

    def send():
        message = dbus.lowlevel.MethodCallMessage(NAME, PATH, NAME, "Reap")
        message.append({"unknown": value}, signature="a{sv}")
        return caller.bus.send_message_with_reply(
            message, lambda reply: errors.append(reply.get_args_list()[0]), DEADLINE, require_main_loop=False)

    with contextlib.closing(Connection(f"unix:path={SOCKET}", BIN)) as caller, open("/dev/null") as null:
        value = "x" * (1 << 20) if what == "bytes" else [dbus.types.UnixFd(null)] * 8
        pending = [send() for _ in range(n_calls)]
        assert caller.call("GetStatus")["layers"] == 0
        for call in pending[n_kept:]:
            call.block()
        assert len(errors) == n_calls - n_kept and all(f"too many {what}" in error for error in errors)

        # Answers give the room back.
        with open(polkit, "w"):
            polkit.unlink()
            polkit.touch(0o644)
        for call in pending[:n_kept]:
            call.block()
        send().block()
        assert len(errors) == n_calls + 1 and all('"unknown"' in error for error in errors[-1 - n_kept:])


def test_connections_that_say_nothing_are_limited_too(service, connection):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with contextlib.ExitStack() as stack:
        def connect():
            end = stack.enter_context(socket.socket(socket.AF_UNIX))
            os.seteuid(NOBODY)
            try:
                end.connect(SOCKET)
            finally:
                os.seteuid(0)
            return end

        for _ in range(4095):
            connect()
        with raises("LimitsExceeded", "too many connections"):
            Connection(f"unix:path={SOCKET}", NOBODY)

        last = [connect() for _ in range(100)][-1]
        last.settimeout(DEADLINE)
        assert last.recv(1) == b""
        with contextlib.closing(Connection(f"unix:path={SOCKET}", 0)) as root:
            root.call("CreateLayer", "ssa{sv}", "web", "", {})


def test_a_count_that_is_shared_is_never_older_than_the_call(bus, connection, store):
    with careless(f"unix:path={SOCKET}", 2000, PATH, PROPERTIES, "Get", NAME, "LayerCount", uid=0) as caller:
        for i in range(20):
            store.run("create", f"layer-{i}")
            assert connection.call("GetAll", "s", NAME, interface=PROPERTIES)["LayerCount"] == i + 1
        assert caller.outcomes() == {"ok": 2000}


@pytest.mark.parametrize("kind", [dbus.Int32, dbus.UInt32, dbus.Int64, dbus.UInt64])
def test_any_integer_type_that_fits_is_taken(connection, store, kind):
    connection.call("CreateLayer", "ssa{sv}", "web", "", {"size-limit": kind(8 << 20)})
    assert store.inspect("web")["size_limit"] == 8 << 20
    for small in (dbus.Byte, dbus.Int16, dbus.UInt16):
        with raises("InvalidArgs", "not 200 bytes"):
            connection.call("CreateLayer", "ssa{sv}", "db", "", {"size-limit": small(200)})
    with raises("InvalidArgs", "cannot be -1"):
        connection.call("CreateLayer", "ssa{sv}", "db", "", {"size-limit": dbus.Int32(-1)})
