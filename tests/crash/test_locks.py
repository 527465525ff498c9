# SPDX-License-Identifier: Apache-2.0
"""`laminactl locks` names a stopped holder of each kind of lock, and who waits for it."""
import contextlib
import os
import re
import signal

import pytest

from support.system import wait_until

LABEL = ("label", "web", "a=b")

# Where a command stops, what it then holds, and a rival who needs that.
CASES = {
    "slot": ("slot-locked", LABEL, LABEL),
    "reservation": ("record-written", LABEL, ("rm", "web")),
    "stripe": ("index-inserting", ("create", "db"), ("create", "db")),
}


@contextlib.contextmanager
def running(store, *arguments, **options):
    with store.start(*arguments, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def stopped_at(store, point, *arguments):
    with running(store, *arguments, env={"LAMINA_STOP_AT": point}) as process:
        assert os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED).si_code == os.CLD_STOPPED
        yield process


def locks_of(store, process, kind):
    return [lock for lock in store.json("locks") if (lock["pid"], lock["type"]) == (process.pid, kind)]


@pytest.mark.parametrize("kind", CASES)
def test_holder_and_waiter(store, kind):
    point, command, rival_command = CASES[kind]
    store.run("create", "web")

    with stopped_at(store, point, *command) as holder, running(store, *rival_command) as rival:
        (waits,) = wait_until(lambda: locks_of(store, rival, kind), "the rival to wait")
        (holds,) = locks_of(store, holder, kind)
        assert (holds["waiting"], waits["waiting"]) == (False, True)
        assert (holds["object"], holds["command"]) == (waits["object"], "laminactl")
        assert kind == "stripe" or holds["name"] == "web"
        assert kind != "reservation" or holds["operation"] == "update"
        wait_until(lambda: locks_of(store, holder, kind)[0]["seconds"] > holds["seconds"], "its age to grow")
        assert re.search(
            rf"holds +{holder.pid} +laminactl +{kind} .*\n +waits +{rival.pid} ", store.run("locks")
        )

        store.fails("--timeout", "0.1", *rival_command, cause=rf"waiting for pid {holder.pid} \(laminactl\)")
        assert store.names() == ["web"]

        holder.send_signal(signal.SIGKILL)
        assert rival.wait() == 0
    store.run("check")
    assert store.json("locks") == []


def test_a_stopped_flusher_is_named_and_overtaken(store):
    store.run("create", "web")
    with stopped_at(store, "flush-starting", *LABEL) as holder:
        assert len(locks_of(store, holder, "flush")) == 1
        store.run("create", "db")
        holder.send_signal(signal.SIGCONT)
        assert holder.wait() == 0
    assert store.inspect("web")["labels"] == {"a": "b"}


def test_a_removal_waits_for_whoever_clears_a_dead_mount_away(store):
    store.run("create", "web")
    assert (
        store.attempt("mount", "web", env={"LAMINA_CRASH_AT": "mount-attached"}).returncode == -signal.SIGKILL
    )

    with stopped_at(store, "slot-condemned", "check") as heir, running(store, "rm", "web") as remover:
        wait_until(lambda: remover.poll() is not None or locks_of(store, remover, "reservation"))
        heir.send_signal(signal.SIGCONT)
        assert (remover.wait(), heir.wait()) == (0, 0), remover.stderr.read()
