# SPDX-License-Identifier: Apache-2.0
"""Slow methods as jobs, and the descriptors that they take."""
import os
import socket
import subprocess

import pytest

from support import tars
from support.bus import JOB, raises
from support.store import Store
from support.system import wait_until

TAR = tars.make_tar(tars.directory("etc"), tars.file("etc/data", os.urandom(1 << 20)))


@pytest.fixture
def pipe():
    reading, writing = os.pipe()
    with open(reading, "rb", buffering=0) as reader, open(writing, "wb") as writer:
        yield reader, writer


def start_import(connection, pipe, **options):
    job = connection.start("ImportLayer", "ha{sv}", pipe[0], options)
    pipe[1].write(TAR[:-100000])
    pipe[1].flush()
    return job


def test_a_stalled_import_shows_progress_and_holds_up_nobody(bus, store, connection, monitor, pipe, remote):
    job = start_import(connection, pipe, tag="slow")
    wait_until(lambda: bus.get(job, "Done") > 0)
    assert bus.get(job, "Operation") == "ImportLayer"
    assert monitor.until("PropertiesChanged", JOB)[-1][1] == job
    finished, _, progress = connection.call("Wait", "t", 1, path=job, interface=JOB)
    assert not finished and progress["done"] > 0

    remote.import_tar(tars.make_tar(tars.file("a")), "--tag", "quick")
    remote.run("create", "a", "quick")

    pipe[1].write(TAR[-100000:])
    pipe[1].close()
    results = connection.wait(job)
    assert results["chain-id"] == tars.digest(TAR) == bus.get(results["layer"], "ChainId")
    assert ("Finished", job, [""]) in iter(lambda: monitor.until("Finished")[-1], None)
    assert connection.wait(job) == results


@pytest.mark.parametrize("how", ["cancel", "disconnect", "stop"])
def test_an_abandoned_import_leaves_nothing(bus, service, store, connection, pipe, how):
    before = store.contents()
    caller = bus.connect()
    job = start_import(caller, pipe, tied=True)
    if how == "stop":
        service.stop()
    else:
        caller.call("Cancel", path=job, interface=JOB) if how == "cancel" else caller.close()
        with raises("Cancelled"):
            connection.wait(job)
    wait_until(lambda: store.contents() == before)


def test_a_job_outlives_a_caller_that_it_is_not_tied_to(bus, connection, pipe):
    caller = bus.connect()
    job = start_import(caller, pipe)
    caller.close()
    pipe[1].write(TAR[-100000:])
    pipe[1].close()
    assert connection.wait(job)["chain-id"] == tars.digest(TAR)


def test_a_failed_job_gives_its_error(connection, pipe):
    job = start_import(connection, pipe)
    pipe[1].close()
    with raises("Damaged"):
        connection.wait(job)


def test_only_files_and_pipes_are_taken(connection, scratch, pipe):
    (scratch / "file").write_bytes(TAR)
    descriptors = [
        os.open(scratch, os.O_RDONLY),
        os.open("/dev/zero", os.O_RDONLY),
        socket.socket().detach(),
        os.open("/proc/self/status", os.O_RDONLY),
        os.open(scratch / "file", os.O_PATH),
        os.dup(pipe[1].fileno()),
    ]
    for fd, name in zip(descriptors, ["InvalidArgs"] * 4 + ["EBADF"] * 2):
        with raises(name, "the descriptor is n"):
            connection.start("ImportLayer", "ha{sv}", fd, {})
        os.close(fd)


@pytest.mark.parametrize("member", ["ExportLayer", "DiffLayer"])
def test_a_job_whose_output_is_not_read_can_be_cancelled(bus, store, connection, pipe, member):
    layer = store.import_tar(tars.make_tar(*(tars.file(f"{i:090}") for i in range(1000))))
    job = connection.start(member, "sha{sv}", layer, pipe[1], {})
    assert pipe[0].read(1)
    connection.call("CreateLayer", "ssa{sv}", "a", layer, {})
    connection.call("Cancel", path=job, interface=JOB)
    with raises("Cancelled"):
        connection.wait(job)


def test_images_go_out_and_in(connection, store, remote, scratch):
    layer = store.import_tar(TAR, "--tag", "base")
    [image] = store.json("images")
    with open(scratch / "archive", "wb") as archive:
        connection.wait(connection.start("ExportImages", "asha{sv}", ["base"], archive, {"docker": True}))
    assert (scratch / "archive").read_bytes() == remote.output("export", "--format", "docker", "base")

    store.run("rm", "base")
    with open(scratch / "archive", "rb") as archive:
        [loaded] = connection.wait(connection.start("ImportImages", "ha{sv}", archive, {}))["images"]
    assert (loaded[1], loaded[3]) == (image["digest"], layer)

    store.run("rm", "base")
    assert remote.run("import", scratch / "archive") == layer == store.inspect("base")["chain_id"]


@pytest.mark.parametrize("compression", ["gzip", "zstd"])
def test_several_images_go_into_one_compressed_archive(connection, store, scratch, compression):
    for tag in ("one", "two"):
        store.import_tar(tars.make_tar(tars.file(tag)), "--tag", tag)
    with open(scratch / "archive", "wb") as archive:
        with raises("NotFound", "missing"):
            connection.wait(connection.start("ExportImages", "asha{sv}", ["one", "missing"], archive, {}))
        connection.wait(
            connection.start("ExportImages", "asha{sv}", ["one", "two"], archive, {compression: True})
        )

    subprocess.run([compression, "--test"], input=(scratch / "archive").read_bytes(), check=True)
    copy = Store(scratch / "copy")
    copy.run("import", scratch / "archive")
    assert copy.names() == store.names()
