# SPDX-License-Identifier: Apache-2.0
"""Jobs that stay running while a test works on their layers."""
import contextlib
import subprocess

import pytest

from support import KERNEL
from support.system import DEADLINE


def need_shareable_jobs(client):
    """For a test that reaches into the layer of a job that `client` runs."""
    if "--bus" in client.options and KERNEL < (6, 15):
        pytest.skip("the service can copy a detached mount only since Linux 6.15")


@contextlib.contextmanager
def running(store, *arguments):
    """Runs `run ARGUMENTS` with a shell, and gives a function that returns the output of a line."""
    job = store.start("run", *arguments, "--", "sh", stdin=subprocess.PIPE, text=True)

    def ask(line):
        with contextlib.suppress(BrokenPipeError):
            job.stdin.write(f'echo "$({line})"; echo END\n')
            job.stdin.flush()
        lines = []
        while (answer := job.stdout.readline()) != "END\n":
            assert answer, job.stderr.read()
            lines.append(answer)
        return "".join(lines).strip()

    ask.job = job
    try:
        ask("true")
        yield ask
    finally:
        job.communicate(timeout=DEADLINE)
