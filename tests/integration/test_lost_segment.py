# SPDX-License-Identifier: Apache-2.0
"""At logout, logind deletes a user's runtime directory and files in /dev/shm, also under a running job."""
import contextlib
import os
import subprocess

import pytest

from support.images import tool
from support.store import Store
from support.system import DEADLINE, as_user
from test_rootless import UID, private_etc, user  # noqa: F401


@pytest.fixture
def runtime(scratch):
    tool("mount", "--mkdir", "-t", "tmpfs", "-o", f"uid={UID},mode=700", "tmpfs", scratch / "runtime")
    return scratch / "runtime"


@contextlib.contextmanager
def running_job(store, busybox_tar, **options):
    store.run("import", "--tag", "busybox", "-", input=busybox_tar.read_bytes(), **options)
    with store.start("run", "--name", "job", "--commit", "result", "busybox", "sh", "-c",
                     "echo work >/result; echo started; read line", stdin=subprocess.PIPE, **options) as job:
        assert job.stdout.readline() == b"started\n"
        yield
        _, errors = job.communicate(b"\n", timeout=DEADLINE)
        assert job.returncode == 0, errors


@pytest.mark.parametrize("who, how", [("user", "deleted"), ("user", "unmounted"), ("store", "deleted")])
def test_the_store_stays_usable(request, busybox_tar, runtime, who, how):
    store, session = request.getfixturevalue(who), {"env": {"XDG_RUNTIME_DIR": str(runtime)}}
    with running_job(store, busybox_tar, **session):
        segment = store.json("status")["segment"]
        if how == "deleted":
            os.unlink(segment)
        else:
            tool("umount", "--lazy", runtime)

        assert not os.path.exists(segment)
        assert store.inspect("job")["handles"] == 1
        assert store.run("run", "busybox", "echo", "another job", **session) == "another job"
        store.run("create", "meanwhile", "busybox")

    assert store.run("run", "result", "cat", "/result", **session) == "work"
    assert "meanwhile" in store.names() and store.json("status")["segment"] != segment
    store.run("check", "--deep")


def test_who_cannot_reach_it_is_told_the_holder_and_the_remedy(user, busybox_tar):  # noqa: F811
    """As a program is that makes a user namespace of its own."""
    with running_job(user, busybox_tar):
        os.unlink(user.json("status")["segment"])
        Store(user.root).fails("ls", prefix=[*as_user(UID), "unshare", "--map-root-user"], cwd="/",
                               cause=r"deleted.*in use by pid \d+ \(lamina-job\).*once all its clients")
