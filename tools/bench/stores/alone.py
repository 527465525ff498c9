# SPDX-License-Identifier: Apache-2.0
"""Lamina against itself: other kinds of client, larger stores, and noisy neighbours."""
import contextlib
import io
import os
import subprocess
import tarfile
from collections.abc import Iterator
from pathlib import Path

from beside_peers import bench
from machine import DISK, WORK, load, new_disk, run, run_json, running, succeeds, timed, wait_until
from report import Table

BUS = "unix:path=/run/bus"


def import_image(depth: int = 1) -> None:
    """Makes "base" an image of small layers."""
    for number in range(depth):
        with tarfile.open(WORK / "layer.tar", "w") as tar:
            tar.addfile(tarfile.TarInfo(f"etc/layer-{number}"), io.BytesIO())
        run(
            "laminactl",
            "import",
            "--tag",
            "base",
            *(["--parent", "base"] if number else []),
            WORK / "layer.tar",
        )


@contextlib.contextmanager
def service() -> Iterator[None]:
    with running("dbus-daemon", "--session", "--nosyslog", f"--address={BUS}") as bus:
        wait_until(Path("/run/bus").exists, bus)
        with running("laminad", "--bus", BUS) as daemon:
            wait_until(lambda: succeeds("laminactl", "--bus", BUS, "status"), daemon)
            yield


def three_loads(table: Table, case: str, *words: str, wrapper: tuple[str, ...] = ()) -> None:
    for operation in ("create", "remove", "cycle"):
        table.add(operation, case, load(operation, "job", 1000, *words, wrapper=wrapper))


def design(rounds: int) -> list[Table]:
    workers, paths = Table("100 threads and 100 processes"), Table("What the design buys")
    for _ in range(rounds):
        for case, option in (("threads", "--threads"), ("processes", "--workers=100")):
            with new_disk():
                for phase, took in bench("--phases", "create,mixed,remove,cycle", option).items():
                    workers.add(phase, case, took)

        with new_disk():
            import_image()
            three_loads(paths, "direct")
            three_loads(paths, "one lock around each call", "one-lock")
            with service():
                three_loads(
                    paths,
                    "D-Bus, from another PID namespace",
                    wrapper=("env", f"LAMINA_BUS={BUS}", "unshare", "--pid", "--fork"),
                )
    return [workers, paths]


def measure_size(table: Table, layers: int, rounds: int) -> None:
    case = f"{layers:,} layers"
    with new_disk():
        import_image()
        load("create", "filler", layers, workers=1000)
        for _ in range(rounds):
            table.add("create 1,000", case, load("create", "job", 1000))
            table.add("remove 1,000", case, load("remove", "job", 1000))
        table.add("a random lookup", case, load("lookup", "filler", layers, figure="ns"), "ns")
        table.add("ls, a layer", case, 1000 * timed("sh", "-c", "laminactl ls >/dev/null") / layers, "us")

        status = run_json("laminactl", "status", "--json")
        table.add("segment, a layer", case, os.stat(status["segment"]).st_blocks * 512 / layers, "bytes")

        # As after a reboot: no segment, and none of the table in memory.
        os.unlink(status["segment"])
        os.sync()
        with open(Path(os.environ["LAMINA_ROOT"]) / "records") as records:
            os.posix_fadvise(records.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        table.add("rebuild", case, timed("laminactl", "inspect", "base"))


def scale(rounds: int) -> list[Table]:
    sizes, mounts = Table("Stores of different sizes"), Table("Cycle on a 50-layer image")
    for layers in (1000, 100000, 1000000):
        measure_size(sizes, layers, rounds)

    with new_disk():
        import_image(50)
        sizes.add("a cache miss", "dependent loads", load("misses", "none", 1, figure="ns"), "ns")
        for _ in range(rounds):
            mounts.add("cycle", "no other mounts", load("cycle", "job", 1000))
        load("keep-mounted", "running", 5000, "volatile")
        for _ in range(rounds):
            mounts.add("cycle", "5,000 live mounts", load("cycle", "job", 1000))
    return [sizes, mounts]


def p99_of_create() -> float:
    """One client at a time, since with 100 on few cores the tail would be their own queue."""
    p99 = load("create", "job", 500, workers=1, figure="p99_ms", sync=False)
    load("remove", "job", 500, sync=False)
    return p99


def fill_large_layer() -> None:
    run("laminactl", "create", "--volatile", "large")
    tree = Path(run("laminactl", "mount", "large").strip())
    for number in range(100000):
        if number % 100 == 0:
            (tree / str(number // 100)).mkdir()
        (tree / str(number // 100) / str(number)).write_text("x")
    run("laminactl", "umount", "large")
    os.sync()


def half_a_tar() -> bytes:
    member = tarfile.TarInfo("var/large")
    member.size = 8 << 20
    return member.tobuf() + bytes(member.size // 2)


def isolation(rounds: int) -> list[Table]:
    table = Table("Beside a noisy neighbour")
    for _ in range(rounds):
        with new_disk():
            import_image()
            fill_large_layer()
            idle = p99_of_create()
            for row in ("p99 of create, deletion", "p99 of create, import"):
                table.add(row, "idle", idle)

            with subprocess.Popen(["laminactl", "rm", "large"]) as remover:
                table.add("p99 of create, deletion", "100,000 files being deleted", p99_of_create())
            with running("laminactl", "import", "-") as importer:
                assert importer.stdin
                importer.stdin.write(half_a_tar())
                importer.stdin.flush()
                wait_until(lambda: "import" in run("laminactl", "locks"), importer)
                table.add("p99 of create, import", "an import stalled", p99_of_create())
            if remover.returncode != 0:
                raise SystemExit("the large layer could not be removed")

            table.add("volatile cycle", "idle", load("cycle", "job", 1000, "volatile"))
            run("dd", "if=/dev/zero", f"of={DISK}/dirty", "bs=1M", "count=1024")
            table.add(
                "volatile cycle", "1 GB of dirty data", load("cycle", "job", 1000, "volatile", sync=False)
            )
            (DISK / "dirty").unlink()
    return [table]
