# SPDX-License-Identifier: Apache-2.0
"""Clients whose monotonic clock differs from that of the others."""
import os
import signal

import pytest

from support import needs_crash_points

DAY = 86400

pytestmark = [
    needs_crash_points,
    pytest.mark.skipif(not os.path.exists("/proc/self/ns/time"), reason="the kernel has no time namespaces"),
]


def shifted(seconds):
    return ["unshare", "--time", f"--monotonic={seconds}"]


@pytest.mark.parametrize("leader, follower", [(0, 30 * DAY), (DAY, 0)])
def test_a_dead_flush_leader_stops_nobody(store, leader, follower):
    store.run("create", "web")
    died = store.attempt("create", "db", prefix=shifted(leader), env={"LAMINA_CRASH_AT": "flush-starting"})
    assert died.returncode == -signal.SIGKILL

    store.run("create", "cache", prefix=["timeout", "20", *shifted(follower)])
    assert store.names() == ["cache", "web"]


@pytest.mark.parametrize("holder, observer", [(0, DAY), (DAY, 0)])
def test_locks_have_their_true_age(store, holder, observer):
    store.run("create", "web")
    with store.start("label", "web", "a=b", prefix=shifted(holder),
                     env={"LAMINA_STOP_AT": "flush-starting"}) as process:
        try:
            assert os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED).si_code == os.CLD_STOPPED

            # This waits until the leader counts as stalled, which takes 250 ms.
            store.run("create", "db", prefix=["timeout", "20", *shifted(observer)])
            ages = [lock["seconds"] for lock in store.json("locks", prefix=shifted(observer))]
            assert len(ages) == 2 and all(0.2 < age < DAY / 2 for age in ages), ages
        finally:
            process.send_signal(signal.SIGCONT)
    assert process.returncode == 0
