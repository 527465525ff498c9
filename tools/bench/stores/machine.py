# SPDX-License-Identifier: Apache-2.0
"""Disks, processes and clocks. Everything happens in the benchmark's own mount and network namespaces."""
import contextlib
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Union

Word = Union[str, int, Path]

WORK = Path("/run/bench")
DISK = WORK / "disk"
STORE = DISK / "store"

MKFS = {
    "ext4": ["mkfs.ext4", "-qF", "-E", "lazy_itable_init,lazy_journal_init,nodiscard"],
    "xfs": ["mkfs.xfs", "-qfK"],
}


def run(*command: Word) -> str:
    result = subprocess.run(list(map(str, command)), stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed: {result.stderr[-2000:]}")
    return result.stdout


def run_json(*command: Word) -> Any:
    return json.loads(run(*command))


def timed(*command: Word) -> float:
    """Milliseconds from start to exit."""
    start = time.monotonic()
    run(*command)
    return 1000 * (time.monotonic() - start)


def load(
    operation: str,
    prefix: str,
    count: int,
    *words: str,
    workers: int = 100,
    parent: str = "base",
    figure: str = "ms",
    wrapper: tuple[str, ...] = (),
    sync: bool = True,
) -> float:
    """Runs load.c on STORE."""
    if sync:
        os.sync()
    return float(run_json(*wrapper, "stores-load", operation, prefix, count, workers, parent, *words)[figure])


def wait_until(condition: Callable[[], bool], process: subprocess.Popen[bytes]) -> None:
    while not condition():
        if process.poll() is not None:
            sys.exit(f"{process.args!r} has ended: {(WORK / 'log').read_text()[-2000:]}")
        time.sleep(0.01)


def succeeds(*command: Word) -> bool:
    return subprocess.run(list(map(str, command)), capture_output=True).returncode == 0


@contextlib.contextmanager
def running(*command: Word) -> Iterator[subprocess.Popen[bytes]]:
    with open(WORK / "log", "a") as log, subprocess.Popen(
        list(map(str, command)), stdin=subprocess.PIPE, stdout=log, stderr=log
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def new_disk(kind: str = "ext4") -> Iterator[None]:
    """A new filesystem at DISK, on a loop device whose file has no name, and a new tmpfs for segments."""
    with tempfile.TemporaryFile(dir=os.environ.get("TMPDIR", "/var/tmp")) as file:
        file.truncate(16 << 30)
        image = f"/proc/{os.getpid()}/fd/{file.fileno()}"
        device = run("losetup", "--find", "--show", image).strip()
    try:
        run(*MKFS[kind], device)
        run("mount", "--mkdir", "-o", "noinit_itable" if kind == "ext4" else "defaults", device, DISK)
    finally:
        # The device stays for as long as it is mounted.
        run("losetup", "--detach", device)
    run("mount", "--mkdir", "-t", "tmpfs", "tmpfs", "/run/lamina")
    try:
        os.sync()
        yield
    finally:
        run("umount", "--lazy", DISK, "/run/lamina")


def flush_latency() -> float:
    """The median milliseconds of an fdatasync after overwriting one block on DISK."""
    times = []
    with open(DISK / "flushed", "wb", buffering=0) as file:
        for _ in range(201):
            os.pwrite(file.fileno(), os.urandom(4096), 0)
            start = time.monotonic()
            os.fdatasync(file.fileno())
            times.append(1000 * (time.monotonic() - start))
    return statistics.median(times)


def describe() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next(
        (line.split(":")[1].strip() for line in lines if line.startswith("model name")), platform.machine()
    )
    return f"{os.cpu_count()} cores of {model}, Linux {'.'.join(platform.release().split('.')[:2])}"
