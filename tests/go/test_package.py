# SPDX-License-Identifier: Apache-2.0
"""Runs the Go package's tests, which are built with the race detector, and its example."""
import os
import subprocess

from support import BUILD
from support.registries import real_registry
from support.system import DEADLINE, mount_points


def test_under_the_race_detector(scratch):
    with real_registry(scratch / "registry", login=("user", "secret")) as registry:
        # cgocheck=2 finds every Go pointer that is stored in C's memory.
        environment = {**os.environ, "REGISTRY": registry.host, "GODEBUG": "cgocheck=2"}
        subprocess.run([BUILD / "tests/go/lamina.test"], env=environment, check=True, timeout=DEADLINE)


def test_the_example(store, busybox):
    job = [BUILD / "tests/go/example", "busybox", "built", "/bin/sh", "-c", "echo result >/tmp/out"]
    changes = subprocess.check_output(job, env={**os.environ, "LAMINA_ROOT": str(store.root)}, text=True)
    assert changes == 'C "/tmp"\nA "/tmp/out"\n'
    assert store.run("run", "built", "cat", "/tmp/out") == "result"
    assert store.names("--kind", "active") == [] and mount_points(store.root) == []
