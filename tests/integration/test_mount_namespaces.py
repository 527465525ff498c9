# SPDX-License-Identifier: Apache-2.0
"""Mounts that end with a namespace, and copies of mounts in the namespaces of jobs."""
import contextlib
import os
import shlex
import subprocess

import pytest

from support import KERNEL
from support.forms import store_of_form
from support.system import mount_points
from support.tars import file, make_tar

needs_namespace_list = pytest.mark.skipif(KERNEL < (6, 12), reason="the kernel cannot list mount namespaces")


@pytest.fixture
def target(scratch):
    (scratch / "target").mkdir()
    return scratch / "target"


@contextlib.contextmanager
def waiting(*command, script="true", afterwards="true"):
    """Runs a shell under `command`, which waits between its two scripts until the end of the block."""
    with subprocess.Popen([*command, "sh", "-c", f"{script} && echo ready; read -r _; {afterwards}"],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        yield process
    assert process.returncode == 0


def job(store, kind="exec", **scripts):
    return waiting(*store.command(kind, "busybox", "--"), **scripts)


def quietly(store, *arguments):
    return shlex.join(store.command(*arguments)) + " >/dev/null"


@pytest.mark.parametrize("place", ["target", "store"])
def test_a_lasting_mount_ends_with_its_job(store, busybox, target, place):
    store.run("exec", "busybox", "--", *store.command("mount", "busybox", *[target] * (place == "target")))
    assert store.json("status")["mounts"] == 0
    store.run("check")
    store.run("rm", "busybox")


@pytest.mark.parametrize("command", [("exec", "busybox", "--"), ("unshare",)], ids=["exec", "unshare"])
def test_so_does_one_that_the_service_made_for_it(store, remote, busybox, target, command):
    store.run("create", "web", "busybox")
    store.run(*command, *remote.command("mount", "web", target))
    assert store.json("status")["mounts"] == 0 and mount_points(store.root) == []
    store.run("check")
    store.run("rm", "web")


def test_a_job_leaves_what_the_service_made_for_others(store, remote, busybox, target):
    """The kernel is likely to give the job the number of the namespace that has just ended."""
    remote.run("mount", "busybox", target, prefix=["unshare", "--mount"])
    with job(remote, script=quietly(remote, "mount", "busybox", target)):
        remote.run("mount", "busybox", target)
        assert store.json("status")["mounts"] == 4
    assert store.json("status")["mounts"] == 2 and (target / "bin").exists()


def test_a_job_leaves_the_lasting_mounts_that_it_began_with(store, busybox, target):
    inside = store.mount("busybox")
    store.mount("busybox", target)
    with job(store, script=f"test -e {target}/bin && {quietly(store, 'mount', 'busybox')}"):
        assert store.json("status")["mounts"] == 4
    assert store.json("status")["mounts"] == 2
    assert (inside / "bin").exists() and (target / "bin").exists()


@needs_namespace_list
@pytest.mark.parametrize("command", [("rm", "busybox"), ("prune", "--keep-bytes", "0")], ids=" ".join)
def test_a_mount_whose_namespace_has_ended_keeps_no_image(store, busybox, target, command):
    store.run("mount", "busybox", target, prefix=["unshare", "--mount"])
    store.run(*command)
    assert store.json("status")["layers"] == 0


def test_a_later_namespace_with_the_same_number_is_not_taken_for_it(store, busybox, target):
    store.run("mount", "busybox", target, prefix=["unshare", "--mount"])
    (recorded,) = store.inspect("busybox")["mounts"]

    # The kernel gives out the lowest free number, and other tests may hold this one for a while.
    with contextlib.ExitStack() as stack:
        for _ in range(20):
            process = stack.enter_context(waiting("unshare", "--mount"))
            if os.stat(f"/proc/{process.pid}/ns/mnt").st_ino >= int(recorded["namespace"]):
                break
        assert "namespace" in store.run("check", "--repair")
        assert store.json("status")["mounts"] == 0


@needs_namespace_list
@pytest.mark.parametrize("form", ["shared", "directory"])
def test_another_stores_mount_with_the_same_id_and_device_is_not_taken_for_it(scratch, target, form):
    """The kernel gives the device of the mount that has ended to the next one."""
    first, second = (store_of_form(scratch / name, form) for name in ("first", "second"))
    for store in first, second:
        store.import_tar(make_tar(file("greeting", b"hello")), "--tag", "image")
    first.run("mount", "image", target, prefix=["unshare", "--mount"])
    second.run("mount", "image")

    first.run("rm", "image")
    second.run("umount", "image")
    assert first.json("status")["layers"] == 0


def test_a_mount_in_a_living_namespace_keeps_its_image(store, busybox, target):
    with job(store, script=quietly(store, "mount", "busybox", target)):
        store.fails("rm", "busybox", cause="mounted at")
        store.run("check")


@needs_namespace_list
def test_so_does_one_in_a_namespace_without_processes(store, busybox, target):
    with waiting("unshare", "--mount", script=quietly(store, "mount", "busybox", target)) as process:
        namespace = open(f"/proc/{process.pid}/ns/mnt")
    with namespace:
        store.fails("rm", "busybox", cause="mounted at")
        store.run("check")
    store.run("rm", "busybox")


@pytest.mark.parametrize("kind", ["exec", "run"])
@pytest.mark.parametrize("options", [(), ("--size", "2M")], ids=" ".join)
def test_an_unrelated_job_does_not_stop_a_second_mount(store, busybox, target, kind, options):
    store.run("create", *options, "a", "busybox")
    (store.mount("a", target) / "file").touch()
    with job(store, kind), job(store, kind):
        store.run("umount", "a", target)
        assert (store.mount("a", target) / "file").exists()
    store.run("umount", "a", target)


def test_what_a_job_has_bound_itself_stays(store, busybox, target, scratch):
    (scratch / "bound").mkdir()
    store.run("create", "a", "busybox")
    store.mount("a", target)
    with job(store, script=f"mount --bind {target} {scratch}/bound",
             afterwards=f"test -e {scratch}/bound/bin"):
        store.run("umount", "a", target)
        store.fails("mount", "a", target, cause="an earlier mount of it is still in use")
