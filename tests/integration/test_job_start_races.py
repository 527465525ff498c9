# SPDX-License-Identifier: Apache-2.0
"""What others may do to the store while a job is being set up."""
import os
import signal
from pathlib import Path

import pytest

from support import needs_crash_points, tars
from support.system import DEADLINE, wait_until


def stopped_child(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return next((int(child) for child in children if ") T " in Path(f"/proc/{child}/stat").read_text()), None)


@needs_crash_points
@pytest.mark.parametrize("naming, slot", [([], 3), (["--name", "job"], 2)], ids=["anew", "after a look"])
def test_the_image_stays_until_a_job_has_its_layer(store, naming, slot):
    base = store.import_tar(tars.make_tar(*tars.busybox_entries()), "--tag", "base")

    # The slots before are those of a first layer and its mount, or with a name that of a mount of the image.
    job = store.start("run", *naming, "--workdir", "/lacking", "base", "--", "sh", "-c", "echo $PWD",
                      env={"LAMINA_STOP_AT": f"slot-reserved:{slot}"})
    wait_until(lambda: stopped_child(job.pid), "the layer that the job is to run in")
    try:
        assert store.names() == [base]
        store.run("prune", "--keep-bytes", "0")
    finally:
        os.kill(stopped_child(job.pid), signal.SIGCONT)
    assert job.communicate(timeout=DEADLINE) == (b"/lacking\n", b"")
