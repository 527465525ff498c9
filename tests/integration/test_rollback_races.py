# SPDX-License-Identifier: Apache-2.0
"""Calls that have looked at a layer, and then wait for its rollback."""
import contextlib
import json
import os
import signal
import stat
import subprocess
from pathlib import Path

from support import needs_crash_points, tars
from support.bus import NAME, PATH
from support.forms import store_of_form
from support.system import DEADLINE, wait_until
from support.trees import import_stack

pytestmark = needs_crash_points

FUTEX_PRIVATE_FLAG = 128


def state_of(process):
    return Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[0]


def waits_for_another_client(process):
    """Whether a thread sleeps on a futex that is not private to its process."""
    for task in Path(f"/proc/{process.pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError, IndexError):
            operation = int((task / "syscall").read_text().split()[2], 16)
            if "futex" in (task / "wchan").read_text() and not operation & FUTEX_PRIVATE_FLAG:
                return True
    return False


@contextlib.contextmanager
def behind_a_rollback(store, target, start, waiter=None):
    """Gives the process from start(), which has waited for a rollback of "work" that was not yet decided."""
    stop = {"LAMINA_STOP_AT": "directory-made"}
    with store.start("rollback", "--wait", "work", target, env=stop) as rollback:
        try:
            wait_until(lambda: state_of(rollback) == "T", "the rollback to stop")
            with start() as command:
                wait_until(lambda: waits_for_another_client(waiter or command), "its wait")
                # Only once: a SIGCONT at its exit cancels the stop that LeakSanitizer waits for.
                rollback.send_signal(signal.SIGCONT)
                assert rollback.wait(DEADLINE) == 0
                yield command
        finally:
            rollback.kill()


def test_the_root_is_like_the_new_parents(store):
    store.run("create", "work", import_stack(store, [tars.directory(".", mode=0o777)]))
    target = import_stack(store, [tars.directory(".", mode=0o750)])
    with behind_a_rollback(store, target, lambda: store.start("diff", "work")) as diff:
        assert b"rolled back meanwhile" in diff.communicate(timeout=DEADLINE)[1]
    assert stat.S_IMODE(store.mount("work").stat().st_mode) == 0o750


def test_a_mount_unpacks_what_the_new_parent_needs(scratch):
    store = store_of_form(scratch / "shared", "shared")
    store.run("create", "work")
    target = import_stack(store, [tars.file("file", "shared")])
    old_kernel = {"LAMINA_LEGACY_MOUNT": "1"}
    with behind_a_rollback(store, target, lambda: store.start("mount", "work", env=old_kernel)) as mount:
        path, errors = mount.communicate(timeout=DEADLINE)
    assert errors == b"" and Path(path.decode().strip(), "file").read_text() == "shared"


def test_an_engine_gets_the_new_parents_directories(store, bus, service):
    store.run("create", "work", import_stack(store, [tars.file("old")]))
    target = import_stack(store, [tars.file("new")])
    call = ["busctl", f"--address={bus.address}", "--json=short", "call", NAME, PATH, NAME, "GetDirectories",
            "sa{sv}", "work", "0"]
    with behind_a_rollback(store, target, lambda: subprocess.Popen(call, stdout=subprocess.PIPE),
                           service.process) as busctl:
        (lower,) = json.loads(busctl.communicate(timeout=DEADLINE)[0])["data"][2]
    assert os.listdir(lower) == ["new"]
