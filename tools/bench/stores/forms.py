# SPDX-License-Identifier: Apache-2.0
"""The shared form of layers beside the directory form, and beside the peers where they can do the same."""
import contextlib
import os
import random
import resource
import struct
import time
from collections.abc import Iterator
from pathlib import Path

from alone import import_image
from beside_peers import PEERS, bench
from machine import DISK, STORE, WORK, Word, load, new_disk, run, run_json, timed
from rebuilds import make_application, make_packages, make_rebuild
from report import Table

FORMS = ["shared", "directory"]
READ_ALL = "find . -type f -print0 | xargs -0 cat >/dev/null"


@contextlib.contextmanager
def new_store(form: str) -> Iterator[None]:
    os.environ["LAMINA_LAYER_FORM"] = form
    try:
        with new_disk():
            if run_json("laminactl", "config", "--json", "--min-free-bytes", "0")["layer_form"] != form:
                raise SystemExit(f"this kernel cannot mount the {form} form")
            yield
    finally:
        del os.environ["LAMINA_LAYER_FORM"]


def used() -> float:
    """Megabytes of the filesystem."""
    os.sync()
    status = os.statvfs(DISK)
    return (status.f_blocks - status.f_bfree) * status.f_frsize / 1e6


def device() -> Path:
    number = DISK.stat().st_dev
    return Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}").resolve()


def megabytes_read() -> float:
    return int((device() / "stat").read_text().split()[2]) * 512 / 1e6


def drop_caches() -> None:
    """Of this filesystem alone, by mounting it anew. Its loop device stays for as long as it is open."""
    with open(f"/dev/{device().name}", "rb") as held:
        run("umount", DISK)
        run("blockdev", "--flushbufs", held.name)
        run("mount", "-o", "noinit_itable", held.name, DISK)
    run("laminactl", "status")


def cpu_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1000 * (usage.ru_utime + usage.ru_stime)


def add_timed(table: Table, row: str, case: str, *command: Word) -> None:
    os.sync()
    before = cpu_time()
    table.add(row, case, timed(*command))
    table.add(f"{row}, CPU", case, cpu_time() - before)


def in_mount(ref: str, script: str) -> tuple[Word, ...]:
    return "laminactl", "exec", ref, "--", "sh", "-c", f'cd "$LAMINA_ROOTFS" && {script}'


def rebuild_in_lamina(table: Table, form: str, first: Path, second: Path) -> None:
    with new_store(form):
        add_timed(table, "first import, not flushed", form, "laminactl", "import", "--no-sync", first)
        add_timed(table, "rebuild's import, not flushed", form, "laminactl", "import", "--no-sync", second)

    with new_store(form):
        empty = used()
        add_timed(table, "first import", form, "laminactl", "import", "--tag", "first", first)
        size = used() - empty
        add_timed(table, "rebuild's import", form, "laminactl", "import", "--tag", "second", second)

        drop_caches()
        start = megabytes_read()
        run(*in_mount("first", READ_ALL))
        middle = megabytes_read()
        run(*in_mount("second", READ_ALL))
        again = (megabytes_read() - middle) / (middle - start)
        table.add("reading the rebuild next reads", form, 100 * again, "%")
        table.add("the first takes", form, size, "MB")
        table.add("the rebuild adds", form, 100 * (used() - empty - size) / size, "%")

        drop_caches()
        run("laminactl", "rm", "second")
        add_timed(table, "rebuild's import, nothing cached", form, "laminactl", "import", second)


def rebuild_in_peer(table: Table, name: str, program: Path, first: Path, second: Path) -> None:
    with new_disk():
        STORE.mkdir()
        sizes = [used()]
        for row, layer in ("first import", first), ("rebuild's import", second):
            times = run_json("env", "BENCH_ONLY_IMPORT=1", "unshare", "--mount", program, STORE, layer)
            table.add(f"{row}, not flushed", name, times["import"])
            sizes.append(used())
    table.add("the first takes", name, sizes[1] - sizes[0], "MB")
    table.add("the rebuild adds", name, 100 * (sizes[2] - sizes[1]) / (sizes[1] - sizes[0]), "%")


def slab_megabytes() -> float:
    fields = dict(line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines())
    return (int(fields["Slab:"]) + int(fields["Buffers:"])) * 1024 / 1e6


def use_image(table: Table, form: str, debian: Path) -> None:
    with new_store(form):
        run("laminactl", "import", "--tag", "base", debian)
        before = used()
        for number in range(20):
            layer = make_application(WORK / "application.tar", number)
            run("laminactl", "import", "--parent", "base", "--tag", "application", layer)
            run(*in_mount("application", "true"))
        table.add("each of 20 small images takes", form, (used() - before) / 20, "MB")

        run(*in_mount("application", READ_ALL))
        add_timed(table, "reading all files 5 times", form,
                  *in_mount("application", f"for i in 1 2 3 4 5; do {READ_ALL}; done"))
        add_timed(table, "1,000 programs in one mount", form, "laminactl", "run", "application", "--",
                  "sh", "-c", "for i in $(seq 1000); do /bin/true; done")
        add_timed(table, "100 runs, one after another", form,
                  "sh", "-c", "for i in $(seq 100); do laminactl run application -- true; done")

        # Each mount is made by a process of its own, and then looks at a few hundred files.
        time.sleep(1)
        before = slab_megabytes()
        run("sh", "-ec", """for i in $(seq 500); do
                laminactl create --volatile job-$i application >/dev/null
                ls -l "$(laminactl mount job-$i)/usr/bin" >/dev/null; done""")
        table.add("kernel memory for 500 mounts", form, slab_megabytes() - before, "MB")
        run("laminactl", "rm", "--force", *(f"job-{number}" for number in range(1, 501)))


def phases(table: Table, form: str, debian: Path) -> None:
    with new_store(form):
        for phase, took in bench("--layer", str(debian), "--phases", "create,mixed,remove,cycle").items():
            table.add(phase, form, took)
    for depth in 1, 50:
        with new_store(form):
            import_image(depth)
            table.add(f"volatile cycle, depth {depth}", form, load("cycle", "job", 2000, "volatile"))


def fill_donor_index(layer: int) -> None:
    """Five million donors in runs of the sizes that merging leaves. The store lacks their files."""
    generator = random.Random(1)
    for count in 3750000, 940000, 235000, 60000, 15000:
        n_ranges = count // 16 + 1
        keys = sorted(generator.getrandbits(64) for _ in range(count))
        starts: list[int] = []
        for index, key in enumerate(keys):
            starts += [index] * (((key >> 32) * n_ranges >> 32) + 1 - len(starts))
        starts += [count] * (n_ranges - len(starts))
        with open(WORK / f"merged-{count}", "wb") as file:
            file.writelines(struct.pack("<QQI", key, layer, 1) for key in keys)
            file.write(struct.pack(f"<{count}H", *(key & 0xffff for key in keys)))
            file.write(struct.pack(f"<{n_ranges}III8s", *starts, count, n_ranges, b"LAMINA-I"))


def large_index(debian: Path, rounds: int) -> Table:
    table = Table("A first import beside a donor index of five million files")
    for _ in range(rounds):
        for case in "an empty index", "five million":
            for row in "cached", "nothing cached":
                with new_store("shared"):
                    import_image()
                    if case == "five million" and not any(WORK.glob("merged-*")):
                        fill_donor_index(int(run_json("laminactl", "ls", "--all", "--json")[0]["id"]))
                    if case == "five million":
                        run("cp", *WORK.glob("merged-*"), STORE / "donors")
                    if row != "cached":
                        drop_caches()
                    add_timed(table, row, case, "laminactl", "import", debian)
    return table


def compare(peers: Path, names: list[str], rounds: int) -> Iterator[Table]:
    debian, packages = peers / "debian.tar.gz", make_packages(WORK / "packages.tar.gz")
    for title, first in ("Debian", debian), ("a tree of packages", packages):
        second = make_rebuild(first, WORK / "rebuild.tar.gz")
        table = Table(f"A rebuild of {title}")
        for _ in range(rounds):
            for form in FORMS:
                rebuild_in_lamina(table, form, first, second)
        for name in names:
            rebuild_in_peer(table, name, peers / PEERS[name], first, second)
        yield table

    for title, measure in ("Using an image", use_image), ("The workload in each form", phases):
        table = Table(title)
        for _ in range(rounds):
            for form in FORMS:
                measure(table, form, debian)
        yield table
    yield large_index(debian, rounds)
