# SPDX-License-Identifier: Apache-2.0
"""Many processes on one store, by laminactl bench and by one laminactl an operation."""
import os
import signal
import subprocess

import pytest

from support import LONG, SANITIZED, tars
from support.system import DEADLINE, mount_points, wait_until

PHASES = ["import", "create", "lookup", "mixed", "remove", "cycle"]


@pytest.fixture
def nothing_left(scratch):
    def segments():
        return [name for place in ("/run", "/dev/shm") for _, _, names in os.walk(place) for name in names
                if not name.startswith("utab")]

    before = segments(), mount_points()
    yield
    assert (segments(), mount_points()) == before
    assert list(scratch.rglob("lamina-bench-*")) == []


def test_100_processes_run_the_whole_workload(store, filesystem, nothing_left, busybox_tar):
    n = 200 if SANITIZED else 1000
    report = store.json("bench", "--directory", filesystem, "--layer", busybox_tar, "--layers", n)

    assert report["workers"] == 100 and not report["threads"]
    assert list(report["phases"]) == PHASES
    assert [phase["operations"] for phase in report["phases"].values()] == [1, n, 100000, 2 * n, n, n]
    for phase in report["phases"].values():
        assert 0 < phase["p50_ms"] <= phase["p99_ms"] <= phase["ms"]
    assert not store.root.exists()


def test_chosen_phases(store, nothing_left):
    table = store.run("bench", "-n", "20", "-w", "3", "--volatile", "--detached", "--no-sync",
                      "--phases", "cycle,lookup").splitlines()
    assert [row.split()[0] for row in table[2:]] == ["PHASE", "lookup", "cycle"]


def test_a_failure_is_reported_and_cleaned_up(store, scratch, nothing_left):
    (scratch / "bad.tar").write_bytes(b"no tar" * 1000)
    store.fails("bench", "-w", "2", "--layer", scratch / "bad.tar", cause="import")


def start_long_bench(store):
    bench = store.start("bench", "-w", "2", "-n", "100000", "--phases", "cycle")
    workers = wait_until(lambda: subprocess.run(["pgrep", "--parent", str(bench.pid)],
                                                stdout=subprocess.PIPE).stdout.split(), "a worker")
    return bench, int(workers[0])


def test_a_dead_worker_fails_the_benchmark(store, nothing_left):
    bench, worker = start_long_bench(store)
    os.kill(worker, signal.SIGKILL)
    assert f"worker {worker} ended".encode() in bench.communicate(timeout=DEADLINE)[1]
    assert bench.returncode == 1


def test_a_cancelled_benchmark_cleans_up(store, nothing_left):
    bench, _ = start_long_bench(store)
    bench.terminate()
    assert bench.communicate(timeout=DEADLINE)[0] == b"" and bench.returncode == -signal.SIGTERM


def test_100_commands_at_once_leave_nothing(store):
    script = """
        laminactl create "$0" base
        echo "$0" >"$(laminactl mount "$0")/etc/written"
        laminactl umount "$0"
        laminactl rm "$0"
    """
    store.import_tar(tars.make_tar(tars.directory("etc")), "--tag", "base")
    before = store.contents()
    names = "\n".join(f"job-{i}" for i in range(2000 if LONG else 30 if SANITIZED else 200))

    subprocess.run(["xargs", "-P", "100", "-n", "1", "sh", "-ec", script], input=names.encode(), check=True,
                   env={**os.environ, "LAMINA_ROOT": str(store.root)})

    assert store.contents() == before and mount_points(store.root) == []
    assert list(store.root.rglob("written")) == []
    assert store.json("status")["totals"]["recoveries"] == 0
