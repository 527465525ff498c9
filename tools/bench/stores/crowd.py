# SPDX-License-Identifier: Apache-2.0
"""A store with thousands of attached clients, or of images."""
import concurrent.futures
import contextlib
import ctypes
import io
import multiprocessing
import multiprocessing.synchronize
import os
import resource
import signal
import tarfile
import time
from collections.abc import Iterator
from pathlib import Path

from machine import new_disk, run, run_json, timed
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


class ImportOptions(ctypes.Structure):
    """The start of struct lamina_import_options."""

    _fields_ = [("struct_size", ctypes.c_uint64), ("flags", ctypes.c_uint64), ("parent", ctypes.c_char_p),
                ("tag", ctypes.c_char_p)]


def tar_of(name: str) -> bytes:
    content, archive = name.encode() * 100, io.BytesIO()
    member = tarfile.TarInfo(name)
    member.size = len(content)
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()


def import_image(library: ctypes.CDLL, store: ctypes.c_void_p, tag: str, parent: bytes | None) -> None:
    options = ImportOptions(ctypes.sizeof(ImportOptions), 0, parent, tag.encode())
    with open(os.memfd_create("layer"), "w+b", buffering=0) as file:
        file.write(tar_of(tag))
        file.seek(0)
        if library.lamina_import(store, file.fileno(), ctypes.byref(options), None) < 0:
            raise SystemExit(f"cannot import {tag}")


def fill(library: ctypes.CDLL, count: int) -> None:
    """Tagged images that each add one layer to the same base."""
    store = attach(library)
    import_image(library, store, "base", None)
    with concurrent.futures.ThreadPoolExecutor(32) as pool:
        list(pool.map(lambda n: import_image(library, store, f"image-{n}", b"base"), range(1, count)))
    library.lamina_store_close(store)
    os.sync()


def images_in(library: Path, form: str, rounds: int) -> Table:
    """A prune empties the store, and filling it takes long, so that row is a single run."""
    table = Table(f"Many images, in the {form} form")
    for count in (1000, 10000):
        case = f"{count:,} images"
        with new_disk():
            run("laminactl", "config", "--layer-form", form)
            fill(ctypes.CDLL(str(library)), count)
            for _ in range(rounds):
                table.add("du", case, timed("laminactl", "du"))
                table.add("prune --dry-run", case, timed("laminactl", "prune", "-n", "--keep-bytes=0"))

            before = os.times()
            table.add("prune", case, timed("laminactl", "prune", "--keep-bytes=0"))
            table.add("prune, CPU time", case, 1000 * (sum(os.times()[2:4]) - sum(before[2:4])))
            if run_json("laminactl", "status", "--json")["layers"]:
                raise SystemExit("prune has left layers")
    return table


def images(library: Path, rounds: int) -> list[Table]:
    return [images_in(library, form, rounds) for form in ("shared", "directory")]
