# SPDX-License-Identifier: Apache-2.0
"""laminactl exec, also with a real runtime."""
import contextlib
import json
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import LONG
from support.system import DEADLINE, mount_points, mounted, wait_until

# A killed runtime would leave its cgroups on the host. In rootless mode, runc does without those that it
# cannot write.
CONTAINER = """
    mount -t tmpfs tmpfs /run/bundle && cd /run/bundle
    echo "$1" | sed "s|ROOTFS|$LAMINA_ROOTFS|" >config.json
    for point in $(findmnt -rno TARGET -t cgroup,cgroup2); do mount -o remount,bind,ro "$point"; done
    exec runc --root state --rootless=true run --no-new-keyring job
"""


def container(script):
    """The arguments of an exec that runs a script under runc."""
    Path("/run/bundle").mkdir(exist_ok=True)
    config = {
        "ociVersion": "1.0.0",
        "root": {"path": "ROOTFS"},
        "process": {"args": ["sh", "-c", script], "env": ["PATH=/bin"], "cwd": "/",
                    "user": {"uid": 0, "gid": 0}},
        "mounts": [{"destination": "/proc", "type": "proc", "source": "proc"},
                   {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"}],
        "linux": {"namespaces": [{"type": kind} for kind in ("pid", "mount", "ipc", "uts")]},
    }
    return ["busybox", "--", "sh", "-ec", CONTAINER, "sh", json.dumps(config)]


def await_end_of_all(job):
    """Every process of a job has its output open, so that ends with the last of them."""
    return job.communicate(timeout=DEADLINE)[0]


def line_of_descent(pid):
    """A first child, its first child, and so on, as far as they exist yet."""
    with contextlib.suppress(OSError):
        for child in map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()):
            return [child, *line_of_descent(child)]
    return []


def test_the_tree_is_not_in_the_hosts_mount_table(store, busybox, scratch):
    with mounted(scratch, "--bind", "--make-shared", scratch):
        before = store.contents(), mount_points()
        script = 'ls "$LAMINA_ROOTFS/bin/busybox" >/dev/null && echo "$LAMINA_LAYER" && read line'
        with store.start("exec", "--label", "job=7", "busybox", "--", "sh", "-c", script,
                         stdin=subprocess.PIPE) as job:
            layer = store.inspect(job.stdout.readline().decode().strip())
            assert layer.items() >= {"labels": {"job": "7"}, "volatile": True, "pinned": False}.items()
            assert mount_points() == before[1]
            job.communicate(b"\n")
        assert job.returncode == 0 and (store.contents(), mount_points()) == before


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGRTMIN + 3])
def test_signals_and_status_pass_through(store, busybox, number):
    script = f"trap 'exit 42' {int(number)}; sleep 1000 & echo ready; wait"
    with store.start("exec", "busybox", "bash", "-c", script, prefix=["env", "--default-signal"]) as job:
        job.stdout.readline()
        job.send_signal(number)
        await_end_of_all(job)
    assert job.returncode == 42


def test_the_command_starts_with_the_callers_signals(store, busybox):
    prefix = ["env", "--ignore-signal=CHLD,PIPE", "--block-signal=USR1"]
    command = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
    assert store.output("exec", "busybox", "--", *command, prefix=prefix) == subprocess.check_output(
        prefix + command)


def test_commit_keeps_only_a_success(store, busybox):
    script = 'echo built >"$LAMINA_ROOTFS/result"; exit $0'
    before = store.contents()
    assert store.attempt("exec", "--commit", "cache", "busybox", "sh", "-c", script, "3").returncode == 3
    assert store.contents() == before

    store.run("exec", "--commit", "cache", "busybox", "--", "sh", "-c", script, "0")
    assert store.run("run", "cache", "cat", "/result") == "built"
    assert store.names("--kind", "active") == []


def test_a_bad_tag_is_refused_before_the_job_runs(store, busybox, scratch):
    store.fails("exec", "--commit", "", "busybox", "--", "touch", scratch / "ran", cause="empty", status=2)
    store.run("create", "web")
    store.fails("exec", "--commit", "web", "busybox", "touch", scratch / "ran", cause="a layer", status=125)
    assert not (scratch / "ran").exists()


def test_a_real_container(store, busybox):
    assert store.run("exec", "--commit", "built", *container("echo $$; touch /made")) == "1"
    store.run("run", "built", "test", "-e", "/made")


def test_through_the_service(store, remote, busybox, scratch):
    (scratch / "tmp").mkdir()
    env, before = {"TMPDIR": str(scratch / "tmp")}, mount_points()
    assert remote.run("exec", "--commit", "built", *container("echo $$; touch /made"), env=env) == "1"
    remote.run("run", "built", "test", "-e", "/made", "-a", "-c", "/dev/null", env=env)

    with remote.start("exec", *container("echo ready; sleep 1000"), env=env) as job:
        assert job.stdout.readline() == b"ready\n", job.stderr.read()
        os.kill(line_of_descent(job.pid)[0], signal.SIGKILL)
        await_end_of_all(job)
    wait_until(lambda: store.names("--kind", "active") == [], "the layer to go")
    assert os.listdir(scratch / "tmp") == [] and mount_points() == before


@pytest.mark.parametrize("victim", ["front", "keeper", "runtime", "group"])
def test_a_kill_ends_the_whole_container(store, busybox, victim):
    before = store.contents()
    with store.start("exec", *container("echo ready; sleep 1000"), start_new_session=True) as job:
        assert job.stdout.readline() == b"ready\n", job.stderr.read()
        keeper, runtime, *_ = line_of_descent(job.pid)
        pids = {"front": job.pid, "keeper": keeper, "runtime": runtime, "group": -job.pid}
        os.kill(pids[victim], signal.SIGKILL)
        await_end_of_all(job)

    # metrics does not clean up after anyone, so the job has done so itself.
    assert store.json("metrics")["layers"] == before["layers"]
    assert store.contents() == before


def test_jobs_killed_at_random_leave_nothing(store, busybox):
    chance = random.Random(8)
    before = store.contents(), mount_points()
    arguments = container("echo data >/written-by-a-job; sleep 1000")

    for _ in range(100 if LONG else 6):
        jobs = [store.start("exec", *arguments, start_new_session=True) for _ in range(5)]
        for job in jobs:
            time.sleep(chance.expovariate(60))  # only varies where the kill lands
            os.kill(chance.choice([job.pid, -job.pid, *line_of_descent(job.pid)[:2]]), signal.SIGKILL)
        for job in jobs:
            await_end_of_all(job)

    wait_until(lambda: store.json("status")["clients"] == 1, "the last client to go")
    assert (store.contents(), mount_points()) == before
    assert list(store.root.rglob("written-by-a-job")) == []


def test_a_job_that_ends_hangs_up_nobody(store, busybox):
    """The kernel hangs up a group with a stopped member when its last tie to the rest of its session goes."""
    script = """
        sleep 1000 & kill -STOP $!
        until grep -q '^State:.T' /proc/$!/status; do sleep 0.01; done
        "$@"; kill -KILL $!; wait $!; echo $?
    """
    with store.start("exec", "busybox", "--", "sleep", "0.1", prefix=["sh", "-c", script, "sh"],
                     start_new_session=True) as service:
        assert service.communicate()[0] == b"%d\n" % (128 + signal.SIGKILL)
