# SPDX-License-Identifier: Apache-2.0
"""A store with thousands of attached clients."""
import contextlib
import ctypes
import multiprocessing
import multiprocessing.synchronize
import resource
import signal
import time
from collections.abc import Iterator
from pathlib import Path

from machine import new_disk, run, timed
from report import Table

CLIENTS_A_PROCESS = 100


def attach(library: ctypes.CDLL) -> ctypes.c_void_p:
    store = ctypes.c_void_p()
    if library.lamina_store_open(None, None, ctypes.byref(store)) < 0:
        raise SystemExit("a client could not attach")
    return store


def stay_attached(library: ctypes.CDLL, attached: multiprocessing.synchronize.Event) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    for _ in range(CLIENTS_A_PROCESS):
        attach(library)
    attached.set()
    signal.pause()


@contextlib.contextmanager
def idle_clients(library: ctypes.CDLL, count: int) -> Iterator[None]:
    fork = multiprocessing.get_context("fork")
    with contextlib.ExitStack() as stack:
        for _ in range(count // CLIENTS_A_PROCESS):
            attached = fork.Event()
            process = fork.Process(target=stay_attached, args=(library, attached))
            process.start()
            stack.callback(process.join)
            stack.callback(process.kill)
            if not attached.wait(60):
                raise SystemExit("the clients did not attach")
        yield


def measure(table: Table, library: ctypes.CDLL, count: int, rounds: int) -> None:
    case = f"{count:,} clients"
    run("laminactl", "create", f"beside-{count}")
    with idle_clients(library, count):
        for _ in range(rounds):
            start = time.monotonic()
            library.lamina_store_close(attach(library))
            table.add("open and close", case, 1000 * (time.monotonic() - start))
            for command in ("status", "check"):
                table.add(command, case, timed("laminactl", command))


def clients(library: Path, rounds: int) -> list[Table]:
    table = Table("Beside many clients")
    for count in (1000, 10000):
        with new_disk():
            measure(table, ctypes.CDLL(str(library)), count, rounds)
    return [table]
