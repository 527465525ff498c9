# SPDX-License-Identifier: Apache-2.0
"""laminactl through the service: forced, and where it cannot attach."""
import json
import os
import shutil
import signal
import socket
import stat
import struct
import subprocess
from pathlib import Path

import pytest

from support import tars
from support.forms import stored_copies
from support.store import Store
from support.system import DEADLINE, as_user, mount_points, wait_until

OTHER_PIDS = ["unshare", "--pid", "--fork", "--kill-child"]
ABI_OFFSET = 12  # in the header of shm/layout.h
UNIT = 1 << 20
TAR = tars.make_tar(tars.directory("etc"), tars.file("etc/motd", "hello"))


@pytest.fixture(params=["socket", "bus-only"], autouse=True)
def service_options(request):
    return ["--listen", "none"] if request.param == "bus-only" else []


def test_lifecycle(client, store, scratch):
    base = client.import_tar(TAR, "--tag", "base")
    assert base == tars.digest(TAR)
    client.run("create", "--label", "app=shop", "web", "base")
    client.fails("create", "web", cause="exists")
    client.fails("create", b"caf\xe9", cause="UTF-8")
    client.run("label", "web", "tier=1")
    assert client.inspect("web")["labels"] == {"app": "shop", "tier": "1"}

    tree = client.mount("web")
    assert client.mount("web") == tree
    (tree / "etc/motd").write_text("changed")
    client.fails("rm", "web", cause="mounted at")
    client.run("umount", "web")
    assert mount_points(store.root) == [tree]
    client.run("umount", "web")
    client.fails("umount", "web", cause="not mounted")

    (scratch / "target").mkdir()
    assert (client.mount("web", scratch / "target") / "etc/motd").read_text() == "changed"
    client.fails("umount", "web", scratch, cause="not mounted")
    client.run("umount", "web", scratch / "target")
    assert mount_points(scratch) == []

    client.run("tag", "base", "second")
    client.run("rm", "web", "base", "second")
    assert store.names() == []


def test_changes(client, store):
    client.import_tar(TAR, "--tag", "base")
    assert client.output("export", "base") == TAR
    client.run("create", "web", "base")
    tree = store.mount("web")
    (tree / "etc/motd").unlink()
    (tree / "new").write_text("new")
    assert client.run("diff", "web").splitlines() == ["C /etc", "D /etc/motd", "A /new"]

    epoch = {"env": {"SOURCE_DATE_EPOCH": "0"}}
    assert client.output("export", "web", **epoch) == store.output("export", "web", **epoch)
    assert client.run("commit", "--tag", "next", "web", **epoch) == store.run("commit", "web", **epoch)
    assert (store.mount("next") / "new").read_text() == "new"


def test_a_size_limit(remote):
    remote.run("create", "--size", "16M", "small")
    with pytest.raises(OSError, match="No space left|quota"):
        (remote.mount("small") / "large").write_bytes(bytes(17 << 20))
    assert remote.inspect("small")["size_limit"] == 16 << 20
    remote.run("rm", "--force", "small")


def test_the_service_has_the_privileges_for_any_layer(remote, scratch):
    """It runs with its unit's capabilities."""
    tree = scratch / "tree"
    (tree / "closed").mkdir(parents=True)
    shutil.copy("/bin/busybox", tree / "closed/program")
    os.mknod(tree / "null", stat.S_IFCHR | 0o666, os.makedev(1, 3))
    for path, mode in ((tree / "closed/program", 0o6711), (tree / "closed", 0o1000)):
        os.chown(path, 7, 8)
        os.chmod(path, mode)
    os.setxattr(
        tree / "closed/program", "security.capability", struct.pack("<5I", 0x2000001, 1 << 13, 0, 0, 0)
    )
    tar = subprocess.check_output(["tar", "--xattrs", "--xattrs-include=*", "-C", tree, "-c", "."])

    remote.import_tar(tar, "--tag", "base")
    assert remote.output("export", "base") == tar
    remote.run("create", "web", "base")
    mapped = remote.mount("--idmap", "0:5000:100", "web")
    program = (mapped / "closed/program").stat()
    assert (program.st_uid, program.st_gid, stat.S_IMODE(program.st_mode)) == (5007, 5008, 0o6711)
    assert "security.capability" in os.listxattr(mapped / "closed/program")
    assert (mapped / "null").is_char_device()
    remote.run("rm", "--force", "web", "base")


def test_sockets_and_devices_are_relayed(remote):
    ours, theirs = socket.socketpair()
    with ours, theirs, remote.start("import", "-", stdin=theirs) as process:
        ours.sendall(TAR)
        ours.shutdown(socket.SHUT_WR)
        layer = process.stdout.read().decode().strip()
        assert layer == tars.digest(TAR)

        assert remote.attempt("export", layer, stdout=theirs).returncode == 0
        assert ours.recv(len(TAR), socket.MSG_WAITALL) == TAR
    with open("/dev/full", "w") as full:
        remote.fails("export", layer, stdout=full, cause="No space left")


@pytest.mark.parametrize("options", [["--format", "layer"], []], ids=["as-layer", "detected"])
def test_a_killed_import_is_not_taken_for_a_whole_one(bus, remote, store, options):
    """The input stops between two entries, and the stopped bus cannot tell that the caller has gone."""
    ours, theirs = socket.socketpair()
    before = store.contents()
    with remote.start("import", *options, "--tag", "cut", "-", stdin=theirs) as client:
        theirs.close()
        with ours:
            ours.sendall(tars.make_tar(tars.file("etc", b"x" * (UNIT - 512)))[:UNIT])
            wait_until(lambda: stored_copies(store, b"x" * (UNIT - 512)))
            bus.process.send_signal(signal.SIGSTOP)
            try:
                client.kill()
                wait_until(lambda: store.json("status")["pending"] == 0)
            finally:
                bus.process.send_signal(signal.SIGCONT)
    assert store.contents() == before


def test_a_job_commits_after_a_restart(service, remote, store, busybox):
    script = "echo work >$LAMINA_ROOTFS/result; echo started; read line"
    with remote.start(
        "exec", "--commit", "done", "busybox", "--", "sh", "-c", script, stdin=subprocess.PIPE
    ) as job:
        assert job.stdout.readline() == b"started\n"
        service.stop()
        service.start()
        _, errors = job.communicate(b"\n", timeout=DEADLINE)
    assert (job.returncode, errors) == (0, b"")
    assert store.run("run", "done", "cat", "/result") == "work"


def test_another_pid_namespace_falls_back_to_the_service(bus, service, store):
    store.fails("create", "a", prefix=OTHER_PIDS, cause="PID namespace.*none")

    inside = {"prefix": OTHER_PIDS, "env": {"LAMINA_BUS": bus.address}}
    store.run("create", "a", **inside)
    assert store.names() == ["a"] == [layer["name"] for layer in store.json("ls", **inside)]


def test_another_abi_falls_back_to_the_service(bus, service, store):
    with open(store.json("status")["segment"], "r+b", buffering=0) as segment:
        ours = os.pread(segment.fileno(), 4, ABI_OFFSET)
        os.pwrite(segment.fileno(), bytes(byte ^ 1 for byte in ours), ABI_OFFSET)
        store.fails("create", "a", cause="service cannot stand in")
        store.run("create", "a", env={"LAMINA_BUS": bus.address})
        assert [layer["name"] for layer in store.json("ls", env={"LAMINA_BUS": bus.address})] == ["a"]
        os.pwrite(segment.fileno(), ours, ABI_OFFSET)


def test_another_mount_namespace_gets_its_own_mount(remote, store, scratch):
    store.import_tar(TAR, "--tag", "base")
    store.run("create", "web", "base")
    (scratch / "target").mkdir()
    remote.fails("mount", "web", prefix=["unshare", "--mount"], cause="another mount namespace")

    script = (
        '"$@" mount web "$0" >&2 && cat "$0/etc/motd" && touch "$0/new" && "$@" umount web "$0" && ls "$0"'
    )
    assert (
        subprocess.check_output(
            ["unshare", "--mount", "sh", "-c", script, scratch / "target", *remote.command()]
        )
        == b"hello"
    )
    assert store.json("status")["mounts"] == 0
    assert (store.mount("web") / "new").exists()


def test_a_fallback_that_fails_keeps_the_first_cause(bus, service, store, scratch):
    user = {"prefix": as_user(), "env": {"LAMINA_BUS": bus.address}}
    other = Store(scratch / "other")
    other.run("create", "a")
    other.fails("ls", cause=f"Permission denied.*another store, {store.root}", **user)
    Store(other.root, "--bus", bus.address).fails("ls", cause="another store")

    service.stop()
    store.fails("ls", cause="Permission denied.*laminad is not running", **user)
    store.fails(
        "ls",
        cause="Permission denied.*cannot connect to the bus",
        prefix=as_user(),
        env={"LAMINA_BUS": f"unix:path={scratch}/missing"},
    )


def test_the_store_is_found_by_the_bus_name_or_another_path(bus, remote, store, scratch):
    store.run("create", "a")
    output = subprocess.check_output(
        ["env", "-u", "LAMINA_ROOT", "laminactl", "--bus", bus.address, "--json", "ls"]
    )
    assert [layer["name"] for layer in json.loads(output)] == ["a"]

    Path(scratch / "link").symlink_to(store.root)
    assert Store(scratch / "link", *remote.options).names() == ["a"]


def test_keyspaces(remote, store):
    remote.run("create", "a")
    remote.run("--keyspace", "ci", "create", "a")
    remote.run("--keyspace", "ci", "create", "b")
    remote.run("--keyspace", "ci", "rm", "a")
    assert store.names() == ["a"] and Store(store.root, "--keyspace", "ci").names() == ["b"]


def test_a_silent_service_times_out(remote, service):
    service.pause()
    remote.fails("--timeout", "0.2", "create", "a", cause="has not answered|does not answer")


def test_events(client, store):
    with client.start("--json", "events", "--count", "1") as watcher:
        for i in range(DEADLINE * 100):
            store.run("create", "--volatile", f"layer-{i}")
            if watcher.poll() is not None:
                break
        assert json.loads(watcher.stdout.read())["event"] == "added"
