# SPDX-License-Identifier: Apache-2.0
"""What others may do to the store while a job is being set up."""
import os
import signal
from pathlib import Path

from support import needs_crash_points, tars
from support.system import DEADLINE, wait_until


def stopped_child(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return next((int(child) for child in children if ") T " in Path(f"/proc/{child}/stat").read_text()), None)


@needs_crash_points
def test_the_image_stays_while_a_job_makes_its_layer_anew(store):
    store.import_tar(tars.make_tar(*tars.busybox_entries()), "--tag", "base")

    # The first two slots are the first layer's and its mount's.
    job = store.start("run", "--name", "job", "--workdir", "/lacking", "base", "--", "sh", "-c", "echo $PWD",
                      env={"LAMINA_STOP_AT": "slot-reserved:3"})
    wait_until(lambda: stopped_child(job.pid), "the job's second layer")
    try:
        assert "job" not in store.names()
        store.run("prune", "--keep-bytes", "0")
    finally:
        os.kill(stopped_child(job.pid), signal.SIGCONT)
    assert job.communicate(timeout=DEADLINE) == (b"/lacking\n", b"")
