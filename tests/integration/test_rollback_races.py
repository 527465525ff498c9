# SPDX-License-Identifier: Apache-2.0
"""Calls that have looked at a layer, and then wait for its rollback."""
import contextlib
import signal
import stat
import subprocess
from pathlib import Path

from support import needs_crash_points, tars
from support.forms import store_of_form
from support.system import DEADLINE, wait_until
from support.trees import import_stack

pytestmark = needs_crash_points


def state_of(process):
    return Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[0]


@contextlib.contextmanager
def behind_a_rollback(store, target, *arguments, **options):
    """Gives the command, which has waited for a rollback of "work" that was not yet decided."""
    stop = {"LAMINA_STOP_AT": "directory-made"}
    with store.start("rollback", "--wait", "work", target, env=stop) as rollback:
        try:
            wait_until(lambda: state_of(rollback) == "T", "the rollback to stop")
            with store.start(*arguments, **options) as command:
                wait_until(lambda: "futex" in Path(f"/proc/{command.pid}/wchan").read_text(), "its wait")
                while rollback.poll() is None:
                    rollback.send_signal(signal.SIGCONT)
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        rollback.wait(0.01)
                assert rollback.returncode == 0
                yield command
        finally:
            rollback.kill()


def test_the_root_is_like_the_new_parents(store):
    store.run("create", "work", import_stack(store, [tars.directory(".", mode=0o777)]))
    target = import_stack(store, [tars.directory(".", mode=0o750)])
    with behind_a_rollback(store, target, "diff", "work") as diff:
        assert b"rolled back meanwhile" in diff.communicate(timeout=DEADLINE)[1]
    assert stat.S_IMODE(store.mount("work").stat().st_mode) == 0o750


def test_a_mount_unpacks_what_the_new_parent_needs(scratch):
    store = store_of_form(scratch / "shared", "shared")
    store.run("create", "work")
    target = import_stack(store, [tars.file("file", "shared")])
    with behind_a_rollback(store, target, "mount", "work", env={"LAMINA_LEGACY_MOUNT": "1"}) as mount:
        path, errors = mount.communicate(timeout=DEADLINE)
    assert errors == b"" and Path(path.decode().strip(), "file").read_text() == "shared"
