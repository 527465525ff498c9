# SPDX-License-Identifier: Apache-2.0
"""A job that goes through the service, when the service is killed and started again."""
import subprocess

import pytest

from support.system import DEADLINE


@pytest.mark.parametrize("options, status", [(["--commit", "done"], 125), ([], 0)])
def test_the_cause_is_named(service, remote, store, busybox, options, status):
    script = "echo started; read line"
    with remote.start("exec", *options, "busybox", "sh", "-c", script, stdin=subprocess.PIPE) as job:
        assert job.stdout.readline() == b"started\n"
        service.kill()
        service.start()
        store.run("check")
        _, errors = job.communicate(b"\n", timeout=DEADLINE)
    assert job.returncode == status
    assert len(errors.splitlines()) == 1 and b"the service ended" in errors, errors
