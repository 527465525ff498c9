# SPDX-License-Identifier: Apache-2.0
"""gRPC and HTTP/2: bad requests, flow control, cancellation, and the socket."""
# ctest-labels: threads
import os
import random
import socket
import stat
import struct
import subprocess
import sys

import pytest

import rpc
from rpc import encode, frame
from snapshotter import Client, Service, connect, refused
from support.system import DEADLINE, as_user, wait_until

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
STAT = frame(encode({2: "key"}))


def http_frame(kind, flags, stream, payload):
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def test_bad_requests_fail_alone(client):
    client.prepare("key")
    for method, body, headers, code, cause in [
        ("Rebase", STAT, None, rpc.UNIMPLEMENTED, "unknown method .*/Rebase"),
        ("Stat", STAT, {":path": "/"}, rpc.UNIMPLEMENTED, "unknown method"),
        ("Stat", STAT, {":method": "PUT"}, rpc.INTERNAL, "expected a POST"),
        ("Stat", STAT, {"content-type": "text/plain"}, rpc.INTERNAL, "application/grpc"),
        ("Remove", STAT, {"grpc-timeout": "0n"}, rpc.DEADLINE_EXCEEDED, "deadline"),
        ("Remove", b"", None, rpc.INTERNAL, "ends before"),
        ("Remove", STAT[:3], None, rpc.INTERNAL, "ends before"),
        ("Remove", STAT[:-1], None, rpc.INTERNAL, "ends before"),
        ("Remove", STAT + STAT, None, rpc.INTERNAL, "more than one"),
        ("Remove", b"\1" + STAT[1:], None, rpc.UNIMPLEMENTED, "compressed"),
        ("Remove", frame(b"\x12\x7fkey"), None, rpc.INTERNAL, "cannot decode"),
        ("Remove", {2: "key\0other"}, None, rpc.INVALID_ARGUMENT, "NUL"),
        ("Prepare", {2: "new", 4: {1: "a", 2: "b\0"}}, None, rpc.INVALID_ARGUMENT, "NUL"),
        ("Prepare", {2: "\udcff"}, None, rpc.INVALID_ARGUMENT, "UTF-8"),
        ("Update", {}, None, rpc.INVALID_ARGUMENT, "names no snapshot"),
        ("Stat", {2: "\x1b[2J\x9b 100% é"}, None, rpc.NOT_FOUND, r'"\?\[2J\? 100% é"'),
    ]:
        with refused(code, cause):
            client.call(method, body, headers=headers)
        assert client.keys() == ["key"]


def test_size_limit(client):
    with refused(rpc.RESOURCE_EXHAUSTED, "4294967295 bytes"):
        client.call("Stat", b"\0\xff\xff\xff\xff", end=False)

    # Field 99 is one that a later containerd might add.
    padding = (16 << 20) - len(encode({2: "key"})) - 6
    with refused(rpc.NOT_FOUND):
        client.call("Stat", {2: "key", 99: "x" * padding})
    with refused(rpc.RESOURCE_EXHAUSTED, "16777217 bytes"):
        client.call("Stat", {2: "key", 99: "x" * (padding + 1)})
    assert client.keys() == []


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", id="HTTP/1"),
        pytest.param(PREFACE + http_frame(0, 0, 1, b"x"), id="no settings"),
        pytest.param(PREFACE + http_frame(4, 0, 0, b"12345"), id="short settings"),
        pytest.param(PREFACE + http_frame(4, 0, 0, b"") + http_frame(1, 4, 1, b"\xff" * 20), id="bad HPACK"),
        pytest.param(PREFACE + http_frame(4, 0, 0, b"") + http_frame(1, 4, 1, bytes(20000)), id="oversized"),
        pytest.param(PREFACE + http_frame(4, 0, 0, b"") + http_frame(0, 0, 0, b"x"), id="data on stream 0"),
    ],
)
def test_bad_frames_end_only_their_connection(service, data):
    with socket.socket(socket.AF_UNIX) as raw:
        raw.settimeout(DEADLINE)
        raw.connect(str(service.socket))
        raw.sendall(data)
        while raw.recv(4096):
            pass
    assert service.client.keys() == []


def test_random_messages(client):
    generator = random.Random(1)
    sample = encode({2: "key", 3: "", 4: [{1: "a", 2: "b"}]})
    for _ in range(500):
        message = bytearray(sample)
        message[generator.randrange(len(message))] = generator.randrange(256)
        try:
            client.call(generator.choice(["Prepare", "Update", "List", "Commit", "Remove"]), frame(message))
        except rpc.RpcError as error:
            assert error.code in (rpc.INTERNAL, rpc.INVALID_ARGUMENT, rpc.NOT_FOUND, rpc.ALREADY_EXISTS)


def fill(client, count=300):
    """Makes far more than a flow-control window of listing, with all calls in flight at once."""
    streams = [client.start("Prepare", {2: f"key-{i}", 4: {1: "text", 2: "x" * 4000}}) for i in range(count)]
    for stream in streams:
        client.finish(stream)
    return count


def stalled_list(client, **options):
    stream = client.start("List", {}, **options)
    client.unread.add(stream)
    while len(stream.data) < 65535:
        client.receive()
    return stream


def test_stalled_calls_delay_no_other(client):
    count = fill(client)
    stalled = [stalled_list(client) for _ in range(40)]
    half_sent = client.start("Stat", STAT[:3], end=False)

    client.prepare("other")
    client.remove("other")
    assert len(client.keys()) == count
    assert all(len(stream.data) == 65535 and not stream.ended for stream in stalled)

    for stream in [half_sent, *stalled[2:]]:
        client.cancel(stream)
    client.http.increment_flow_control_window(1 << 24, stalled[0].number)
    client.flush()
    assert len(client.finish(stalled[0])) == count
    # stalled[1] is left for the service's exit to deal with.


def test_cancellation_frees_the_worker(service):
    client = service.client
    fill(client)
    for _ in range(50):
        client.cancel(stalled_list(client))
    for _ in range(50):
        other = service.connect()
        stalled_list(other)
        other.socket.close()

    # Setting up took a worker a call at most; each List that was not ended would hold one for good.
    wait_until(lambda: len(os.listdir(f"/proc/{service.process.pid}/task")) < 30, "idle threads to end")


def test_one_of_many_wins_a_key(client):
    streams = [client.start("Prepare", {2: "key"}) for _ in range(50)]
    while not all(stream.ended for stream in streams):
        client.receive()
    assert sorted(stream.headers["grpc-status"] for stream in streams) == ["0"] + ["6"] * 49


def test_socket_is_for_its_owner(service):
    assert stat.S_IMODE(service.socket.stat().st_mode) == 0o600

    service.socket.chmod(0o666)
    program = "import socket, sys; s = socket.socket(1); s.connect(sys.argv[1]); print(len(s.recv(99)))"
    assert subprocess.check_output([*as_user(), sys.executable, "-c", program, service.socket]) == b"0\n"


def test_bad_settings(service, store, scratch):
    (scratch / "file").write_text("kept")
    for specs, cause in [
        ([service.socket], "Address already in use"),
        ([scratch / "file"], "File exists"),
        ([scratch / ("x" * 120)], "1 to 107 bytes"),
        ([f"{scratch}/a,fast"], "the settings are"),
        ([f"{scratch}/a,share=maybe"], "share is yes or no"),
        ([f"{scratch}/a,pull,share=no"], "which share=no forbids"),
        ([f"{scratch}/a,plain-http=host"], "only for pull"),
        ([f"{scratch}/a,pull,plain-http=http://host"], "takes HOST or HOST:PORT"),
        ([f"{scratch}/a,containerd-root=here"], "an absolute path"),
        ([f"{scratch}/a,keyspace="], "1 to 63 bytes"),
        ([f"{scratch}/a,keyspace=k", f"{scratch}/b,keyspace=k"], "would remove the other's"),
    ]:
        result = subprocess.run(
            [*service.command[:-2], *(f"--snapshotter={spec}" for spec in specs)],
            capture_output=True,
            text=True,
            timeout=DEADLINE,
        )
        assert result.returncode != 0 and cause in result.stderr, result.stderr
    assert sorted(os.listdir(scratch)) == ["file", "socket", "store"]
    assert (scratch / "file").read_text() == "kept"
    assert service.connect().keys() == []


def test_the_last_of_a_repeated_setting_counts(store, scratch, capfd):
    settings = ",keyspace=longer,share=no,containerd-root=/a,keyspace=b,share=yes,containerd-root=/b,pull"
    with Service(store, scratch / "socket", settings) as service:
        service.client.prepare("key")
    assert store.json("inspect", "--keyspace", "b", "key")
    log = capfd.readouterr().err
    for name in ("keyspace", "share", "containerd-root"):
        assert log.count(f"gives {name} more than once, and the last one counts") == 1


def test_store_path_must_fit_a_mount_option(scratch):
    result = subprocess.run(
        ["laminad", "--root", scratch / "a:b", "--bus", "none", "--snapshotter", scratch / "socket"],
        capture_output=True,
        text=True,
        timeout=DEADLINE,
    )
    assert result.returncode == 1 and "has a colon" in result.stderr


@pytest.mark.parametrize("names_socket", [True, False])
def test_socket_activation(store, scratch, names_socket):
    with Service(store, scratch / "socket") as service:
        service.client.prepare("key")

    passed = [f"--setenv={name}" for name in os.environ if name.endswith("SAN_OPTIONS")]
    command = service.command if names_socket else service.command[:-2]
    process = subprocess.Popen(["systemd-socket-activate", "--listen", service.socket, *passed, *command])
    assert connect(process, lambda: Client(service.socket)).keys() == ["key"]
    process.terminate()
    assert process.wait(DEADLINE) == 0
    assert service.socket.is_socket()
