# SPDX-License-Identifier: Apache-2.0
"""What readers see of a mount whose maker was killed."""
import os
import signal

from support import needs_crash_points
from support.system import DEADLINE


@needs_crash_points
def test_a_lasting_mount_that_was_never_published_is_not_listed_while_it_is_undone(store, busybox):
    store.run("create", "work", "busybox")
    with store.start("mount", "work", env={"LAMINA_CRASH_AT": "mount-attached"}) as maker:
        assert maker.wait(DEADLINE) == -signal.SIGKILL

    with store.start("status", env={"LAMINA_STOP_AT": "mount-detached"}) as heir:
        assert os.WIFSTOPPED(os.waitpid(heir.pid, os.WUNTRACED)[1])
        try:
            assert store.inspect("work")["mounts"] == []
        finally:
            heir.send_signal(signal.SIGCONT)
        heir.communicate(timeout=DEADLINE)
