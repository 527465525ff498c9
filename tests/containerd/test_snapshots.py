# SPDX-License-Identifier: Apache-2.0
"""What containerd's suite leaves out: Usage, Cleanup, sharing, keyspaces, settings and power cuts."""
import contextlib
import fcntl
import os
import struct
import subprocess
from pathlib import Path

import pytest

import rpc
from snapshotter import REF, Info, Service, attached, option, refused
from support import tars
from support.store import Store
from support.system import DEADLINE, mounted, wait_until

UID_MAP, GID_MAP = "containerd.io/snapshot/uidmapping", "containerd.io/snapshot/gidmapping"


def commit_base(client, name="base", labels=None):
    tree = Path(client.prepare("unpacking", labels=labels).source)
    (tree / "origin").write_text("containerd")
    client.commit(name, "unpacking", labels)
    return tree


def import_layer(store, *arguments):
    return store.import_tar(tars.make_tar(tars.file("origin", "native"), tars.file("old")), *arguments)


def test_errors(client):
    commit_base(client)
    commit_base(client, "other")
    client.prepare("active", "base")
    before = client.list()

    with refused(rpc.FAILED_PRECONDITION, "cannot remove"):
        client.remove("base")
    with refused(rpc.INVALID_ARGUMENT, "rebase"):
        client.commit("moved", "active", parent="other")
    for key in ("", "x" * 1025):
        with refused(rpc.INVALID_ARGUMENT, "1 to 1024 bytes"):
            client.prepare(key)
        with refused(rpc.NOT_FOUND):
            client.stat(key)
    for text in (
        "name=x",
        "name==",
        "name==a b",
        "name,",
        'name=="x',
        r'name=="\q"',
        "name~=(",
        "name==/x/",
        ".",
    ):
        with refused(rpc.INVALID_ARGUMENT, "invalid filter"):
            client.list("kind", text)
    assert client.list() == before

    client.commit("done", "active", parent="base")


def test_any_key_and_many_labels(client):
    keys = [
        "x" * 1024,
        "../a b,c:d",
        "sha256:" + "0" * 64,
        "line\nbreak",
        "%0A",
        "%%0A",
        "\x85\ufdd0\U0001ffff",
    ]
    labels = {f"label-{i}": "é" * 2000 for i in range(200)}
    for key in keys:
        client.prepare(key, labels=labels)
        assert client.stat(key) == Info(key, "", "active", labels)
    assert client.keys() == sorted(keys)


def test_view_of_nothing_is_empty(client, scratch):
    with attached(client.view("view"), scratch / "tree") as tree:
        assert os.listdir(tree) == [] and os.statvfs(tree).f_flag & os.ST_RDONLY


def test_usage(client):
    commit_base(client)
    upper = Path(option(client.prepare("active", "base"), "upperdir"))
    empty_size, empty_inodes = client.usage("active")
    (upper / "data").write_bytes(os.urandom(1 << 20))
    os.link(upper / "data", upper / "link")

    size, inodes = client.usage("active")
    assert (size - empty_size, inodes - empty_inodes) == (1 << 20, 1)
    client.commit("done", "active")
    assert client.usage("done") == (size, inodes)
    with refused(rpc.NOT_FOUND):
        client.usage("active")


def remove_large_tree(client):
    commit_base(client)
    upper = Path(option(client.prepare("large", "base"), "upperdir"))
    for i in range(5000):
        (upper / f"file-{i}").touch()

    client.remove("large")
    client.remove("base")


def test_cleanup_ends_deletion(client, store):
    remove_large_tree(client)
    client.cleanup()
    assert os.listdir(store.root / "layers") == []


def test_deletion_resumes_after_a_kill(service, store):
    remove_large_tree(service.client)
    service.kill()
    assert service.start().keys() == []
    wait_until(lambda: os.listdir(store.root / "layers") == [], "the trees to go")


def test_sharing(client, store, scratch):
    lower = import_layer(store)
    upper = store.import_tar(tars.make_tar(tars.whiteout("old"), tars.file("new")), "--parent", lower)

    parent = ""
    for chain_id in (lower, upper):
        with refused(rpc.ALREADY_EXISTS):
            client.prepare(f"extract {chain_id}", parent, {REF: chain_id})
        (found,) = client.list(f'labels."{REF}"=={chain_id},parent=="{parent}"')
        assert found.kind == "committed"
        parent = found.key
    assert client.usage(parent)[1] > 0

    # The snapshots keep the layers that they show.
    store.run("rm", upper, lower)
    with attached(client.prepare("container", parent), scratch / "tree") as tree:
        assert sorted(os.listdir(tree)) == ["new", "origin"]
    assert len(store.files_named("origin")) == 1

    for key in ("container", f"extract {upper}", f"extract {lower}"):
        client.remove(key)
    client.cleanup()
    assert store.json("status")["layers"] == 0


@pytest.mark.parametrize(
    "settings, given_to",
    [
        ("", ["k8s.io", "mobyle"]),
        (",share=no", []),
        (",share=yes", ["k8s.io", "mobyle", "moby", "moby-1000.1000"]),
    ],
)
def test_who_is_given_a_layer(store, scratch, settings, given_to):
    chain_id = import_layer(store)
    with Service(store, scratch / "socket", settings) as service:
        for namespace in ("k8s.io", "mobyle", "moby", "moby-1000.1000"):
            key = f"{namespace}/1/extract-1 {chain_id}"
            with refused(rpc.ALREADY_EXISTS) if namespace in given_to else contextlib.nullcontext():
                service.client.prepare(key, labels={REF: chain_id})
            assert service.client.stat(key).kind == ("committed" if namespace in given_to else "active")


def test_only_a_whole_chain_id_is_shared(client, store):
    chain_id = import_layer(store, "--tag", "image")
    for ref in ("image", chain_id[:30], chain_id[7:], "sha256:" + "0" * 64, "\n"):
        client.prepare(ref + " key", labels={REF: ref})
        assert client.stat(ref + " key").kind == "active"


def test_a_claimed_chain_id_is_not_trusted(client, store, scratch):
    chain_id = import_layer(Store(scratch / "elsewhere"))
    commit_base(client, "claim", {REF: chain_id})
    commit_base(client, "second claim", {REF: chain_id})

    assert import_layer(store) == chain_id
    with refused(rpc.ALREADY_EXISTS):
        client.prepare("shared", labels={REF: chain_id})
    first = client.list(f'labels."{REF}"=={chain_id},parent==""')[0]
    assert Path(client.view("view", first.key).source, "origin").read_text() == "native"


def test_each_containerd_sees_only_its_own(client, store, scratch):
    chain_id = import_layer(store, "--tag", "image")
    store.run("create", "native", "image")
    client.prepare("same")

    with Service(store, scratch / "second") as second:
        second.client.prepare("same")
        second.client.prepare("theirs")
        assert client.keys() == ["same"]
        for key in ("native", "image", "theirs", chain_id, chain_id[7:]):
            with refused(rpc.NOT_FOUND):
                client.remove(key)
            with refused(rpc.NOT_FOUND):
                client.prepare("child", key)

        client.prepare("image")
        client.remove("image")
        client.remove("same")
        assert second.client.keys() == ["same", "theirs"]
    assert {"native", "same", "theirs"} <= set(store.names("--all"))


def test_the_bus_shows_snapshots(store, scratch, bus):
    busctl = ["busctl", "--address", bus.address]

    def read(layer_id, name):
        return subprocess.check_output(
            [
                *busctl,
                "get-property",
                "org.lamina.Registry1",
                f"/org/lamina/Registry1/layer/{layer_id}",
                "org.lamina.Layer1",
                name,
            ]
        )

    with Service(store, scratch / "socket", bus=bus.address) as service:
        service.client.prepare("default/1/box", labels={"a": "b"})
        (layer,) = store.json("ls", "--all")
        wait_until(
            lambda: b"org.lamina.Registry1" in subprocess.check_output([*busctl, "list", "--acquired"])
        )
        assert read(layer["id"], "Name") == b's "default/1/box"\n'
        assert read(layer["id"], "Labels") == b'a{ss} 1 "a" "b"\n'


def test_prune_leaves_snapshots_alone(client, store):
    chain_id = import_layer(store)
    with refused(rpc.ALREADY_EXISTS):
        client.prepare("shared", labels={REF: chain_id})
    commit_base(client)
    client.prepare("container", "base")

    store.run("prune", "--keep-bytes", "0", "--unused-for", "0s")
    assert client.keys() == ["base", "container", "shared"]
    assert Path(client.view("view", "shared").source, "origin").read_text() == "native"


def test_a_named_keyspace_follows_its_socket(store, scratch):
    with Service(store, scratch / "old", ",keyspace=node") as service:
        service.client.prepare("key")
    with Service(store, scratch / "new", ",keyspace=node") as service:
        assert service.client.keys() == ["key"]


def test_two_services_cannot_share_a_keyspace(store, scratch):
    second = Service(store, scratch / "second", ",keyspace=node")
    with Service(store, scratch / "first", ",keyspace=node") as first:
        first.client.prepare("key")
        result = subprocess.run(second.command, capture_output=True, text=True, timeout=DEADLINE)
        assert result.returncode != 0 and "another laminad serves it" in result.stderr
        assert not second.socket.exists()
        with Service(store, scratch / "third", ",keyspace=other") as third:
            assert third.client.keys() == []
        first.kill()
    with second:
        assert second.client.keys() == ["key"]


def test_id_mapping(client):
    base = commit_base(client)
    labels = {UID_MAP: "1:5001:99,0:5000:1", GID_MAP: "0:7000:100"}

    mount = client.prepare("mapped", "base", labels)
    assert (option(mount, "uidmap"), option(mount, "gidmap")) == (labels[UID_MAP], labels[GID_MAP])
    assert client.mounts("mapped") == mount
    root = os.stat(option(mount, "upperdir"))
    assert (root.st_uid, root.st_gid, base.stat().st_uid) == (5000, 7000, 0)

    # What containerd does when it has not been told that the snapshotter can map.
    os.chown(option(client.prepare("copying", "base"), "upperdir"), 5000, 7000)
    client.commit("copy", "copying")
    assert option(client.prepare("on the copy", "copy", labels), "uidmap") is None

    for text in ("0:1", "0:1:1,upperdir=/", "0:1:1,", "0:-1:1", "0:1:0", "0:4294967295:1", "1:5000:1"):
        with refused(rpc.INVALID_ARGUMENT, "invalid label"):
            client.prepare("bad", "base", {UID_MAP: text})
    assert client.keys("name==bad") == []


def test_volatile(store, scratch):
    with Service(store, scratch / "socket", ",volatile") as service:
        client = service.client
        commit_base(client)
        assert "volatile" not in client.prepare("layer", "base", {REF: "sha256:" + "0" * 64}).options
        assert "volatile" in client.prepare("container", "base").options

        for start in range(2):
            with attached(client.mounts("container"), scratch / "tree") as tree:
                (tree / f"run-{start}").touch()
                assert len(os.listdir(tree)) == start + 2

        # After a reboot, its files may be torn, and the kernel must go on refusing it.
        (stamp,) = Path(option(client.mounts("container"), "workdir")).glob("boot-*")
        with attached(client.mounts("container"), scratch / "tree"):
            stamp.rename(stamp.with_name("boot-0"))
        with pytest.raises(subprocess.CalledProcessError), attached(client.mounts("container"), tree):
            pass


def cut_power(mount_point):
    """EXT4_IOC_SHUTDOWN, without a flush of the journal or of data. XFS has the same call."""
    fd = os.open(mount_point, os.O_RDONLY)
    fcntl.ioctl(fd, 0x8004587D, struct.pack("I", 2))
    os.close(fd)


def commit_and_cut_power(scratch, kind, others_dirty):
    """Returns how much of another snapshot's unflushed data has survived."""
    scratch.mkdir()
    image, disk = scratch / "image", scratch / "disk"
    subprocess.run(["truncate", "--size=320M", image], check=True)
    subprocess.run([f"mkfs.{kind}", "-q", image], check=True)
    store = Store(disk / "store")
    files = {f"directory-{i % 7}/file-{i}": os.urandom(i * 300) for i in range(100)}

    with mounted(disk, "-o", "loop", image), Service(store, scratch / "socket") as service:
        bystander = Path(service.client.prepare("bystander").source, "dirty")
        bystander.write_bytes(b"x" * others_dirty)
        tree = Path(service.client.prepare("unpacking").source)
        for path, data in files.items():
            (tree / path).parent.mkdir(exist_ok=True)
            (tree / path).write_bytes(data)
        (tree / "link").symlink_to("target")

        service.client.commit("layer", "unpacking", {"a": "b"})
        segment = store.json("status")["segment"]
        cut_power(disk)
        service.kill()
    os.unlink(segment)

    with mounted(disk, "-o", "loop", image), Service(store, scratch / "socket") as service:
        assert service.client.stat("layer") == Info("layer", "", "committed", {"a": "b"})
        tree = Path(service.client.view("view", "layer").source)
        assert {path: (tree / path).read_bytes() for path in files} == files
        assert os.readlink(tree / "link") == "target"
        return bystander.read_bytes().count(b"x") if bystander.exists() else 0


@pytest.mark.parametrize("others_dirty", [0, 64 << 20])
@pytest.mark.parametrize("kind", ["ext4", "xfs"])
def test_commit_survives_a_power_cut(scratch, kind, others_dirty):
    # Lost data shows that the cut was real, and that Commit waited for no other layer's. Any program on the
    # machine may flush it by chance, but not each time.
    survived = (commit_and_cut_power(scratch / str(n), kind, others_dirty) for n in range(3))
    assert any(size < others_dirty or not others_dirty for size in survived)
