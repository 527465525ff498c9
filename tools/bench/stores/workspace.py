# SPDX-License-Identifier: Apache-2.0
"""Long-lived layers: checkpoints, forks and rollbacks; and short-lived ones in memory."""
import os
import random
from pathlib import Path

from beside_peers import PEERS, run_peer
from machine import DISK, load, new_disk, run, run_json, timed
from report import Table

FILES, BYTES = 25_000, 170_000_000


def fill(root: Path) -> None:
    generator = random.Random(1)
    for number in range(FILES):
        directory = root / f"package-{number // 1000}" / f"module-{number // 25}"
        if number % 25 == 0:
            directory.mkdir(parents=True)
        (directory / f"{number}.o").write_bytes(generator.randbytes(generator.randrange(2 * BYTES // FILES)))


def used_megabytes() -> float:
    os.sync()
    disk = os.statvfs(DISK)
    return (disk.f_blocks - disk.f_bfree) * disk.f_frsize / 1e6


def checkpoint_round(table: Table) -> None:
    """Whole commands, from start to exit."""
    run("laminactl", "create", "work")
    root = Path(run("laminactl", "mount", "work").strip())
    fill(root)
    os.sync()
    table.add("the first checkpoint", "checkpoint",
              timed("laminactl", "checkpoint", "--tag", "first", "work"))

    for command in ("checkpoint", "checkpoint", "checkpoint", "commit"):
        (root / "note").write_bytes(os.urandom(100))
        before = used_megabytes()
        table.add("after one more change", command, timed("laminactl", command, "work"))
        table.add("the disk that it adds", command, used_megabytes() - before, "MB")

    (root / "note").write_bytes(os.urandom(100))
    table.add("100 forks", "fork", timed("laminactl", "fork", "work", *(f"fork-{n}" for n in range(100))))
    (root / "note").write_bytes(os.urandom(100))
    apart = timed("laminactl", "checkpoint", "--tag", "last", "work")
    apart += load("create", "plain", 100, workers=1, parent="last")
    table.add("100 forks", "a checkpoint and 100 creates", apart)

    run("laminactl", "umount", "work")
    table.add("dropping all files", "rollback", timed("laminactl", "rollback", "work", "first"))
    while run_json("laminactl", "status", "--json")["pending"]:
        run("sleep", "0.2")
    fill(Path(run("laminactl", "mount", "work").strip()) / "again")
    run("laminactl", "umount", "work")
    table.add("dropping all files", "rollback --wait",
              timed("laminactl", "rollback", "--wait", "work", "first"))


def checkpoints(rounds: int) -> list[Table]:
    table = Table(f"A mounted layer with {FILES:,} changed files and {BYTES // 10**6} MB, on ext4")
    for _ in range(rounds):
        with new_disk():
            checkpoint_round(table)
    return [table]


def memory(peers: Path, names: list[str], rounds: int) -> list[Table]:
    """The cycle of the workload: 1,000 times create, mount, write, unmount and remove, in 100 threads."""
    table, layer = Table("The cycle, with layers in memory"), peers / "debian.tar.gz"
    for _ in range(rounds):
        with new_disk():
            run("laminactl", "import", "--tag", "base", layer)
            ours = load("cycle", "job", 1000, "memory")
            detached = load("cycle", "job", 1000, "memory", "detached")
            table.add("Lamina alone", "with detached mounts", detached)
            table.add("Lamina alone", "volatile, on the disk", load("cycle", "job", 1000, "volatile"))
        for row in ("beside peers on ext4", "beside peers on tmpfs"):
            table.add(row, "Lamina", ours)

        for name in names:
            with new_disk():
                table.add("beside peers on ext4", name, run_peer(peers / PEERS[name], layer)["cycle"])
            run("mount", "-t", "tmpfs", "-o", "nr_inodes=0", "tmpfs", DISK)
            try:
                table.add("beside peers on tmpfs", name, run_peer(peers / PEERS[name], layer)["cycle"])
            finally:
                run("umount", "--lazy", DISK)
    return [table]
