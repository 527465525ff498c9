# SPDX-License-Identifier: Apache-2.0
"""The registry's objects, methods and signals, through busctl and plain D-Bus calls."""
import os
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import dbus
import pytest

from support import SOURCE, tars
from support.bus import JOB, LAYER, NAME, PATH, raises
from support.system import mount_points, wait_until

PROPERTIES = "org.freedesktop.DBus.Properties"
MANAGER = "org.freedesktop.DBus.ObjectManager"


def create_many(connection, count, name="layer", **options):
    return [
        connection.call("CreateLayer", "ssa{sv}", f"{name}-{i}", "", {"volatile": True, **options})
        for i in range(count)
    ]


def test_lifecycle_with_busctl(bus, service, store, busybox):
    [path] = bus.call("CreateLayer", "ssa{sv}", "web 1", "busybox", 1, "labels", "a{ss}", 1, "app", "shop")
    assert bus.call("GetLayer", "s", "web 1") == [path]
    assert path in bus.busctl("tree", "--list", NAME).split()
    assert re.search(r'\.Name +property +s +"web 1"', bus.busctl("introspect", NAME, path))
    assert [bus.get(path, name) for name in ("Kind", "Labels", "ChainId", "Depth")] == [
        "active",
        {"app": "shop"},
        "",
        2,
    ]

    parent = bus.get(path, "Parent")
    assert [bus.get(parent, name) for name in ("Kind", "ChainId", "Parent")] == ["committed", busybox, "/"]
    assert bus.get(parent, "Tags") == store.inspect("busybox")["tags"]
    assert bus.get(parent, "Size") == store.inspect("busybox")["size"] > 0
    assert (bus.get(PATH, "Root"), bus.get(PATH, "LayerCount")) == (str(store.root), 2)

    [tree] = bus.call("MountLayer", "sa{sv}", "web 1", 0)
    assert Path(tree, "bin/busybox").exists()
    assert [mount[1:] for mount in bus.get(path, "Mounts")] == [[tree, 0]]
    assert "mounted" in bus.attempt("call", NAME, PATH, NAME, "RemoveLayer", "sa{sv}", "web 1", 0).stderr

    bus.call("UnmountLayer", "sa{sv}", "web 1", 0)
    bus.call("RemoveLayer", "sa{sv}", "web 1", 0)
    assert mount_points(store.root) == []
    assert store.names() == [busybox]
    assert bus.attempt("get-property", NAME, path, LAYER, "Name").returncode != 0


def test_flags_say_where_a_layers_files_are(bus, service, store, busybox):
    store.run("create", "--memory", "job", "busybox")
    [path] = bus.call("GetLayer", "s", "job")
    assert sorted(bus.get(path, "Flags")) == ["memory", "pinned", "volatile"]
    assert ("shared" in bus.get(bus.get(path, "Parent"), "Flags")) == (
        store.inspect("busybox")["form"] == "shared")


def test_changes_of_direct_clients_become_signals_in_order(bus, store, busybox, monitor):
    for command in (
        "create a busybox",
        "mount a",
        "umount a",
        "label a k=v",
        "tag busybox second",
        "rm second",
        "rm a",
    ):
        store.run(*command.split())

    signals = [
        (member, arguments[0])
        for member, path, arguments in monitor.until("LayerRemoved", "a")
        if member.startswith(("Layer", "Tag")) and not arguments[0].startswith("sha256:")
    ]
    assert [(member, name.rpartition("/")[2].removesuffix(":latest")) for member, name in signals[-7:]] == [
        ("LayerAdded", "a"),
        ("LayerMounted", "a"),
        ("LayerUnmounted", "a"),
        ("LayerChanged", "a"),
        ("TagAdded", "second"),
        ("TagRemoved", "second"),
        ("LayerRemoved", "a"),
    ]


def test_object_manager_follows_a_layer(bus, store, monitor, connection):
    store.run("create", "a")
    [path] = bus.call("GetLayer", "s", "a")
    announced = monitor.until("InterfacesAdded", path)[-1][2][1][LAYER]
    assert announced["Name"]["data"] == "a"

    managed = connection.call("GetManagedObjects", interface=MANAGER)
    assert managed == {path: {LAYER: connection.call("GetAll", "s", LAYER, path=path, interface=PROPERTIES)}}
    assert set(announced) == set(managed[path][LAYER])

    store.run("label", "a", "k=v")
    assert monitor.until("PropertiesChanged", LAYER)[-1][2][1]["Labels"]["data"] == {"k": "v"}
    tree = store.run("mount", "a")
    assert monitor.until("PropertiesChanged", LAYER)[-1][2][1]["Mounts"]["data"][0][1] == tree

    store.run("rm", "--force", "a")
    monitor.until("InterfacesRemoved", path, [LAYER])


def test_listing_pages(connection):
    made = create_many(connection, 25)
    listed, cursor = [], 0
    while True:
        page, cursor = connection.call("ListLayers", "tu", cursor, 10)
        assert len(page) <= 10
        listed += [path for *_, path in page]
        if cursor == 0:
            break
    assert sorted(listed) == sorted(made)


def test_images_clients_and_totals(bus, service, busybox, connection):
    image, digest, top, *_, tags, labels = connection.call("GetImage", "sa{sv}", "busybox", {})
    assert bus.get(top, "ChainId") == busybox and labels == {}
    assert [item[:3] for item in connection.call("ListImages", "tu", 0, 0)[0]] == [(image, digest, top)]
    assert connection.call("ListTags", "tu", 0, 0)[0] == [(tags[0], image, top)]
    assert tars.digest(bytes(connection.call("GetImageConfig", "sa{sv}", "busybox", {}))) == digest
    assert (service.process.pid, 0, "laminad") in [
        item[:3] for item in connection.call("ListClients", "tu", 0, 0)[0]
    ]
    assert connection.call("GetStatus")["images"] == 1
    assert connection.call("ListLocks", "tu", 0, 0)[1] == 0


def test_a_reply_too_large_is_a_named_error(connection):
    labels = dbus.Dictionary({f"key{i}": "x" * 60000 for i in range(60)}, "ss")
    paths = create_many(connection, 5, labels=labels)
    with raises("TooLarge", "ListLayers"):
        connection.call("GetManagedObjects", interface=MANAGER)
    assert connection.call("Get", "ss", LAYER, "Labels", path=paths[0], interface=PROPERTIES) == labels


def test_text_that_is_not_utf8_is_escaped(bus, service, store, scratch):
    target = os.fsencode(scratch) + b"/caf\xe9\x1b"
    os.mkdir(target)
    store.run("create", "a")
    store.output("mount", "a", target)
    assert bus.get(bus.call("GetLayer", "s", "a")[0], "Mounts")[0][1] == f"{scratch}/caf\\xe9\\x1b"


def test_handles_and_mounts_go_with_their_connection(bus, store, connection):
    other = bus.connect()
    path = other.call("CreateLayer", "ssa{sv}", "job", "", {"ephemeral": True, "hold": True})
    connection.call("CreateLayer", "ssa{sv}", "kept", "", {})
    lasting = other.call("MountLayer", "sa{sv}", "kept", {})
    tied = other.call("MountLayer", "sa{sv}", "job", {"tied": True})
    assert mount_points(store.root) == sorted(map(Path, [lasting, tied]))
    assert [holder[2] for holder in bus.get(path, "Holders")] == ["laminad"]

    with raises("NotFound", "holds no handle"):
        connection.call("ReleaseLayer", "o", path)
    with raises("NotFound", "not tied"):
        connection.call("CloseMount", "ta{sv}", bus.get(path, "Mounts")[0][0], {})

    other.close()
    wait_until(lambda: store.names() == ["kept"])
    assert mount_points(store.root) == [Path(lasting)]


def test_only_the_bus_can_report_a_departure(bus, store, connection):
    path = connection.call("CreateLayer", "ssa{sv}", "job", "", {"ephemeral": True, "hold": True})
    name = connection.bus.get_unique_name()
    bus.busctl(
        "emit",
        f"--destination={NAME}",
        "/org/freedesktop/DBus",
        "org.freedesktop.DBus",
        "NameOwnerChanged",
        "sss",
        name,
        name,
        "",
    )
    connection.call("ReleaseLayer", "o", path)


def test_a_detached_mount_comes_as_a_descriptor(store, busybox, connection):
    descriptor, mount = connection.call("OpenMount", "sa{sv}", "busybox", {})
    fd = descriptor.take()
    assert "bin" in os.listdir(f"/proc/self/fd/{fd}") and mount_points(store.root) == []
    os.close(fd)

    assert store.json("status")["mounts"] == 1
    connection.call("UnmountLayer", "sa{sv}", "busybox", {"mount": mount})
    assert store.json("status")["mounts"] == 0


BAD_CALLS = [
    ("InvalidArgs", "", "CreateLayer", "s", "a"),
    ("InvalidArgs", "", "CreateLayer", "ssa{sv}", "", "", {}),
    ("InvalidArgs", "", "CreateLayer", "ssa{sv}", "a\nb", "", {}),
    ("InvalidArgs", "", "CreateLayer", "ssa{sv}", "a\uffff", "", {}),
    ("InvalidArgs", "", "CreateLayer", "ssa{sv}", "é" * 4000000, "", {}),
    (
        "InvalidArgs",
        'no option "colour" (it has hold b, volatile b',
        "CreateLayer",
        "ssa{sv}",
        "a",
        "",
        {"colour": True},
    ),
    ("InvalidArgs", 'no option "\\x1b', "CreateLayer", "ssa{sv}", "a", "", {"\x1b" + "é" * 99999: True}),
    ("InvalidArgs", "has the type b, not s", "CreateLayer", "ssa{sv}", "a", "", {"volatile": "yes"}),
    ("InvalidArgs", 'no option "tied"', "CreateLayer", "ssa{sv}", "a", "", {"tied": True}),
    ("InvalidArgs", "keyspace", "CreateLayer", "ssa{sv}", "a", "", {"keyspace": "k" * 64}),
    ("InvalidArgs", 'no option "target"', "MountLayer", "sa{sv}", "taken", {"target": "/tmp"}),
    ("InvalidArgs", "no layer is named", "MountLayer", "sa{sv}", "", {}),
    ("InvalidArgs", "", "UnmountLayer", "sa{sv}", "taken", {}),
    ("NotFound", "no mount 7", "UnmountLayer", "sa{sv}", "taken", {"mount": dbus.UInt64(7)}),
    ("NotFound", "missing", "GetLayer", "s", "missing"),
    ("NotFound", "missing", "CreateLayer", "ssa{sv}", "a", "missing", {}),
    ("NotFound", "", "HoldLayer", "sa{sv}", "", {"id": dbus.UInt64(2**64 - 1)}),
    ("Exists", "taken", "CreateLayer", "ssa{sv}", "taken", "", {}),
    ("Stale", "taken", "HoldLayer", "sa{sv}", "taken", {"id": dbus.UInt64(1)}),
    ("OtherStore", "another store", "RemoveLayer", "sa{sv}", "taken", {"store-id": "0" * 32}),
    ("TooLarge", "at most", "ListLayers", "tu", 0, 2**32 - 1),
    ("InvalidArgs", "label", "SetLabels", "sa{ss}a{sv}", "taken", {"k": "v" * 70000}, {}),
    ("UnknownMethod", "", "Explode", ""),
]


def test_bad_calls_get_named_errors(store, connection):
    store.run("create", "taken")
    before = store.contents()
    for name, cause, *call in BAD_CALLS:
        with raises(name, cause):
            connection.call(*call)

    for path in ("0", "007", "x", "99999999999999999999999", "1/2"):
        with raises("UnknownObject"):
            connection.call("GetAll", "s", LAYER, path=f"{PATH}/layer/{path}", interface=PROPERTIES)
    for member in ("ListLayers", "ListImages", "ListTags", "ListClients", "ListLocks"):
        assert connection.call(member, "tu", 2**64 - 1, 1) == ([], 0)
    assert store.contents() == before


def signature(member, direction):
    return ", ".join(
        f"{argument.get('type')} {argument.attrib['name']}"
        for argument in member.findall("arg")
        if argument.get("direction", "out") == direction
    )


def describe(member):
    if member.tag == "property":
        return f"{member.get('type')} {member.get('name')}"
    if member.tag == "signal":
        return f"{member.get('name')}({signature(member, 'out')})"
    results = signature(member, "out")
    return f"{member.get('name')}({signature(member, 'in')})" + (f" → ({results})" if results else "")


@pytest.mark.parametrize("interface", [NAME, LAYER, JOB])
def test_the_manual_agrees_with_introspection(connection, busybox, busybox_tar, interface):
    with busybox_tar.open() as tar:
        paths = {
            NAME: PATH,
            LAYER: connection.call("GetLayer", "s", "busybox"),
            JOB: connection.start("ImportLayer", "ha{sv}", tar, {}),
        }
    xml = connection.call(
        "Introspect", path=paths[interface], interface="org.freedesktop.DBus.Introspectable"
    )
    [found] = ElementTree.fromstring(xml).findall(f"interface[@name='{interface}']")

    section = (SOURCE / "docs/dbus.md").read_text().split(f"\n## {interface}\n")[1].split("\n## ")[0]
    assert sorted(re.findall(r"^\| `([^`]+)` \|", section, re.MULTILINE)) == sorted(map(describe, found))


def test_the_example_watcher(bus, service, store, scratch):
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "libsystemd"], text=True).split()
    subprocess.run(
        [
            "cc",
            "-Wall",
            "-Wextra",
            "-Werror",
            SOURCE / "docs/examples/bus-watcher.c",
            *flags,
            "-o",
            scratch / "watcher",
        ],
        check=True,
    )
    store.run("create", "before")

    with subprocess.Popen(
        [scratch / "watcher"], env={"DBUS_SYSTEM_BUS_ADDRESS": bus.address}, text=True, stdout=subprocess.PIPE
    ) as watcher:
        try:
            assert watcher.stdout.readline() == "present before\n"
            store.run("create", "after")
            store.run("rm", "after")
            lines = (line for line in watcher.stdout if "before" not in line)
            assert [next(lines), next(lines)] == ["added after\n", "removed after\n"]
        finally:
            watcher.kill()
