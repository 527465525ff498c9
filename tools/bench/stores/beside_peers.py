# SPDX-License-Identifier: Apache-2.0
"""The workload on Lamina and on its peers, in turn, each on a new filesystem."""
import io
import os
import random
import tarfile
from pathlib import Path

from machine import DISK, STORE, WORK, flush_latency, load, new_disk, run, run_json
from report import Table

PEERS = {"moby": "moby", "containerd": "containerd", "containers/storage": "cstorage"}


def bench(*options: str) -> dict[str, float]:
    phases = run_json("laminactl", "bench", "--json", "--directory", DISK, *options)["phases"]
    return {name: phase["ms"] for name, phase in phases.items()}


def run_peer(program: Path, layer: Path) -> dict[str, float]:
    STORE.mkdir()
    return dict(run_json("unshare", "--mount", program, STORE, layer))


def run_lamina(kind: str, layer: Path) -> dict[str, float]:
    with new_disk(kind):
        times = bench("--layer", str(layer))
    times["import, flushed"] = times.pop("import")

    with new_disk(kind):
        unflushed = bench("--layer", str(layer), "--no-sync", "--volatile", "--phases", "import,cycle")
        run("laminactl", "import", "--tag", "base", layer)
        load("use", "used", 1000)
        times["remove-used"] = load("remove", "used", 1000)
    return times | {"import": unflushed["import"], "cycle, volatile": unflushed["cycle"]}


def workload(peers: Path, names: list[str], kind: str, rounds: int) -> list[Table]:
    """No peer has a second kind of import or cycle, so both of Lamina's stand against its one."""
    rows = [
        "create",
        "mixed",
        "remove",
        "remove-used",
        "cycle",
        "cycle, volatile",
        "lookup",
        "import",
        "import, flushed",
    ]
    table, disk = Table(f"The workload on {kind}"), Table(f"The disk under {kind}")

    for _ in range(rounds):
        times = run_lamina(kind, peers / "debian.tar.gz")
        for row in rows:
            table.add(row, "Lamina", times[row])

        for name in names:
            with new_disk(kind):
                disk.add("a flush", "fdatasync", flush_latency())
                times = run_peer(peers / PEERS[name], peers / "debian.tar.gz")
            for row in rows:
                table.add(row, name, times[row.split(",")[0]])
    return [table, disk]


def make_small_files(path: Path) -> None:
    """Like a tree of scripts and their packages: 40,000 files of up to 2 KB."""
    generator = random.Random(1)
    with tarfile.open(path, "w:gz", compresslevel=6) as tar:
        for number in range(40000):
            if number % 20 == 0:
                folder = tarfile.TarInfo(f"package-{number // 20}")
                folder.type, folder.mode = tarfile.DIRTYPE, 0o755
                tar.addfile(folder)
            content = generator.randbytes(generator.randrange(1000)).hex().encode()
            member = tarfile.TarInfo(f"package-{number // 20}/{number}.js")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))


def imports(peers: Path, rounds: int) -> list[Table]:
    """moby 20.10 reads no zstd, and no peer reads lz4."""
    table, gzipped = Table("Import, not flushed"), peers / "debian.tar.gz"
    make_small_files(WORK / "small.tar.gz")
    for program, name in (("zstd", "debian.tar.zst"), ("lz4", "debian.tar.lz4")):
        run("sh", "-c", 'gzip -dc "$1" | "$0" -q >"$2"', program, gzipped, WORK / name)
    inputs: dict[str, tuple[Path, list[str]]] = {
        "gzip": (gzipped, list(PEERS)),
        "zstd": (WORK / "debian.tar.zst", list(PEERS)[1:]),
        "lz4": (WORK / "debian.tar.lz4", []),
        "many small files": (WORK / "small.tar.gz", list(PEERS)),
    }

    os.environ["BENCH_ONLY_IMPORT"] = "1"
    for _ in range(rounds):
        for row, (layer, names) in inputs.items():
            with new_disk():
                table.add(
                    row,
                    "Lamina",
                    bench("--layer", str(layer), "--no-sync", "--phases", "import", "-w1")["import"],
                )
            for name in names:
                with new_disk():
                    table.add(row, name, run_peer(peers / PEERS[name], layer)["import"])
    del os.environ["BENCH_ONLY_IMPORT"]
    return [table]
