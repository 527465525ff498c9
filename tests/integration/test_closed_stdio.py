# SPDX-License-Identifier: Apache-2.0
"""Programs that start with descriptors 0 to 2 closed, or with too few left."""
import os
import signal
import subprocess

import pytest

from support import SANITIZED, tars
from support.system import DEADLINE, wait_until


def closing(redirections):
    return ["sh", "-c", f'exec "$@" {redirections}', "sh"]


def assert_untouched(store, before):
    assert (store.root / "lock").read_bytes() == b""
    assert "0 repaired" in store.run("check", "--deep")
    os.unlink(store.json("status")["segment"])
    assert store.contents() == before


def test_messages_reach_no_file_of_the_store(store, busybox):
    before = store.contents()
    missing = [f"missing-{n}" for n in range(100)]
    assert store.attempt("rm", *missing, prefix=closing("<&- >&- 2>&-")).returncode == 1
    assert_untouched(store, before)


@pytest.mark.parametrize("arguments", [
    ["export", "busybox"], ["export", "--format", "oci", "busybox"], ["ls"], ["--json", "status"],
    ["export", "--output", "/dev/stdout", "busybox"],
], ids=" ".join)
def test_writing_to_a_closed_output_is_an_error(store, busybox, arguments):
    before = store.contents()
    store.fails(*arguments, prefix=closing("<&- >&-"), cause="cannot write")
    assert_untouched(store, before)


def test_reading_a_closed_input_is_an_error(store):
    store.fails("import", "-", prefix=closing("<&-"), cause="Bad file descriptor")
    assert store.names() == []


def test_a_job_finds_them_closed(store, busybox, scratch):
    script = f'for n in 0 1 2; do test ! -L /proc/$$/fd/$n || exit 9; done; touch {scratch}/ran'
    store.run("exec", "busybox", "sh", "-c", script, prefix=closing("<&- >&- 2>&-"))
    assert (scratch / "ran").exists()


def test_the_service_logs_into_no_file(store, busybox):
    before = store.contents()
    command = ["laminad", "--root", store.root, "--bus", "none"]
    with subprocess.Popen([*closing("<&- >&- 2>&-"), *command]) as service:
        try:
            wait_until(lambda: store.json("status")["clients"] > 1, "the service")
            targets = [os.readlink(f"/proc/{service.pid}/fd/{n}") for n in range(3)]
            service.send_signal(signal.SIGTERM)
            assert service.wait(DEADLINE) == 0
        finally:
            service.kill()
    assert [target for target in targets if not target.startswith("/proc/")] == []
    assert_untouched(store, before)


@pytest.mark.skipif(SANITIZED, reason="the sanitizers need descriptors of their own")
def test_a_lack_of_descriptors_is_named(store):
    """Each limit fails at another step, and some of those load a library."""
    store.run("status")
    data = subprocess.check_output(["zstd"], input=tars.make_tar(tars.file("a", "a")))
    for limit in range(4, 64):
        result = store.attempt("import", "-", input=data, prefix=["prlimit", f"--nofile={limit}"])
        if result.returncode == 0:
            break
        assert b"Too many open files" in result.stderr and b"installed" not in result.stderr
    assert limit > 4 and result.returncode == 0
