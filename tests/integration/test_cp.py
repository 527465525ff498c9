# SPDX-License-Identifier: Apache-2.0
"""laminactl cp."""
import os
import stat

import pytest

from support.jobs import need_shareable_jobs, running
from support.trees import describe, names, owner_and_mode


@pytest.fixture
def project(scratch):
    root = scratch / "project"
    (root / "src").mkdir(parents=True)
    (root / "src/main.c").write_text("int main;")
    (root / "link").symlink_to("src/main.c")
    os.mkfifo(root / "fifo")
    with open(root / "sparse", "wb") as file:
        file.seek(8 << 20)
        file.write(b"middle")
        file.truncate(16 << 20)
    return root


@pytest.fixture
def work(store, busybox):
    store.run("create", "work", "busybox")
    return store.mount("work")


def test_there_and_back(store, client, busybox, project, scratch):
    store.run("create", "work", "busybox")
    store.run("create", "other")
    client.run("cp", project, "work:/tmp")
    client.run("cp", "work:/tmp/project", "other:renamed")
    client.run("cp", "other:/renamed", scratch / "back")
    assert describe(scratch / "back") == describe(project)
    assert (scratch / "back/sparse").stat().st_blocks < 1024

    client.run("cp", f"{project}/src/.", "other:/")
    client.run("cp", "--follow", "other:/renamed/link", scratch / "followed")
    client.run("cp", "other:/main.c", "./with:colon", cwd=scratch)
    assert (scratch / "followed").read_text() == (scratch / "with:colon").read_text() == "int main;"
    assert store.json("status")["mounts"] == 0


@pytest.mark.parametrize("options", [[], ["--idmap", "0:100000:65536"]])
def test_a_running_job(store, client, busybox, project, scratch, options):
    need_shareable_jobs(client)
    with running(client, "--name", "job", *options, "busybox") as ask:
        assert ask("cat /main.c 2>&-; echo result >/tmp/out") == ""
        client.run("cp", project / "src/main.c", "job:/")
        assert ask("cat /main.c; stat -c ' %u' /main.c") == f"int main; {100000 if options else 0}"
        store.run("cp", "job:/tmp/out", scratch)
    assert (scratch / "out").read_text() == "result\n"


def test_no_link_in_a_layer_leads_outside(store, work, project, scratch):
    outside = scratch / "outside"
    outside.mkdir()
    (outside / "secret").write_text("host")
    (work / "absolute").symlink_to(outside)
    (work / "relative").symlink_to(f"../../../../../../..{outside}")
    (work / "tmp/src").symlink_to(outside)
    (work / "file").symlink_to(outside / "secret")

    for link in ("absolute", "relative"):
        store.fails("cp", f"work:/{link}/secret", scratch, cause="No such file")
        store.fails("cp", project / "src/main.c", f"work:/{link}/", cause="no such directory")
    store.fails("cp", "--follow", "work:/file", scratch, cause="No such file")
    store.fails("cp", project / "src", "work:/tmp", cause="No such file")
    store.run("cp", project / "src/main.c", "work:/file")

    inside = work / outside.relative_to("/")
    inside.mkdir(parents=True)
    store.run("cp", f"{project}/src/.", "work:/absolute")
    assert names(inside) == ["main.c"]
    assert names(outside) == ["secret"] and (outside / "secret").read_text() == "host"


def test_a_link_that_came_out_is_not_followed_later(store, work, scratch):
    (scratch / "outside").mkdir()
    (work / "out").mkdir()
    (work / "out/a").symlink_to(scratch / "outside")
    store.run("cp", "work:/out", scratch)
    (work / "out/a").unlink()
    (work / "out/a").mkdir()
    (work / "out/a/planted").touch()
    store.fails("cp", "work:/out", scratch, cause="Not a directory")
    store.fails("cp", "work:/out/a", scratch / "out/a", cause="symbolic link")
    assert names(scratch / "outside") == []


def test_privileges_come_out_only_on_request(store, work, scratch):
    (work / "out").mkdir()
    (work / "out/program").touch()
    os.chown(work / "out/program", 7, 8)
    (work / "out/program").chmod(0o4755)
    os.setxattr(work / "out/program", "user.note", b"x")
    os.mknod(work / "out/null", stat.S_IFCHR | 0o600, os.makedev(1, 3))

    assert b"left out the device" in store.attempt("cp", "work:/out", scratch / "plain").stderr
    assert names(scratch / "plain") == ["program"]
    assert owner_and_mode(scratch / "plain/program") == (0, 0, 0o755)
    store.run("cp", "--archive", "work:/out", scratch / "whole")
    assert describe(scratch / "whole") == describe(work / "out")


def test_refusals(store, work, project, scratch):
    store.run("tag", "busybox", "ci/box:v1")
    store.run("cp", "ci/box:v1:/etc/passwd", scratch)
    store.fails("cp", project, "ci/box:v1:/tmp", cause="not a writable layer")
    store.fails("cp", project, scratch / "copy", cause="neither side", status=2)
    store.fails("cp", project, "work:", cause="neither a path", status=2)
    store.fails("cp", project, "work:/etc/passwd", cause="Not a directory")
    store.fails("cp", "work:/etc/passwd", project / "fifo", cause="neither a file nor a directory")
    store.fails("cp", "work:/etc/passwd", "-", cause="no stream", status=2, cwd=scratch)


def test_a_copy_onto_or_into_its_source_changes_nothing(store, client, work):
    (work / "data/sub").mkdir(parents=True)
    (work / "data/file").write_text("mine")
    os.chown(work / "data/file", 7, 8)
    (work / "alias").mkdir()
    (work / "alias/data").symlink_to("/data")
    before = describe(work / "data")
    for source, target in (("/data", "/"), ("/data", "/data/new"), ("/data", "/data/sub"),
                           ("/data", "/alias"), ("/data/.", "/data"), ("/", "/data"),
                           ("/data/file", "/data"), ("/data/file", "/data/file")):
        client.fails("cp", f"work:{source}", f"work:{target}", cause="into itself")
    assert describe(work / "data") == before
    client.run("cp", "work:/data/sub/..", "work:/tmp")
    client.run("cp", "work:/data/.", "work:/")
    assert (work / "tmp/file").read_text() == (work / "file").read_text() == "mine"


def test_a_jobs_id_map_never_shifts_the_owners_that_are_kept(store, client, busybox, project, scratch):
    store.run("create", "work", "busybox")
    store.run("run", "--in-place", "work", "sh", "-c", "touch /file; chown 7:8 /file; chmod 640 /file")
    store.mount("work", "--idmap", "0:100000:65536")
    client.fails("cp", "--archive", "work:/file", scratch, cause="id map.*copy from a checkpoint")
    client.fails("cp", "--archive", project, "work:/", cause="id map.*end its jobs")
    client.run("checkpoint", "--tag", "now", "work")
    client.run("cp", "--archive", "now:/file", scratch)
    assert owner_and_mode(scratch / "file") == (7, 8, 0o640)


@pytest.mark.parametrize("path", ["/proc/version", "/sys/devices/system/cpu/possible"])
def test_a_file_of_the_kernel_whose_size_says_nothing(store, work, path):
    store.run("cp", path, "work:/copy")
    with open(path, "rb") as file:
        assert (work / "copy").read_bytes() == file.read() != b""
