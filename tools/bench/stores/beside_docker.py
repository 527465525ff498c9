# SPDX-License-Identifier: Apache-2.0
"""One process an operation, 100 at once, beside Docker's command line on a private dockerd."""
import contextlib
import os
import random
import time
from collections.abc import Iterator
from pathlib import Path

from machine import DISK, WORK, Word, new_disk, run, running, succeeds, timed, wait_until
from report import Table

DOCKER: list[Word] = ["/usr/bin/docker", "--host", "unix:///run/docker.sock"]


@contextlib.contextmanager
def dockerd() -> Iterator[None]:
    (WORK / "daemon.json").write_text(f'{{"deprecated-key-path": "{WORK}/key.json"}}')
    (WORK / "containerd.toml").write_text(
        'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]\n'
    )
    with running(
        "containerd",
        "--config",
        WORK / "containerd.toml",
        "--root",
        DISK / "containerd",
        "--state",
        "/run/containerd",
        "--address",
        "/run/containerd.sock",
    ), running(
        "/usr/sbin/dockerd",
        "--config-file",
        WORK / "daemon.json",
        "--data-root",
        DISK / "docker",
        "--exec-root",
        "/run/docker",
        "--pidfile",
        "/run/docker.pid",
        "--host",
        "unix:///run/docker.sock",
        "--containerd",
        "/run/containerd.sock",
        "--storage-driver",
        "overlay2",
        "--bridge",
        "none",
        "--iptables=false",
        "--ip-forward=false",
        "--ip-masq=false",
    ) as daemon:
        wait_until(lambda: succeeds(*DOCKER, "version"), daemon)
        yield


def in_parallel(*jobs: tuple[str, list[str]]) -> float:
    """Runs each command, in which {} is a name, for each of its names."""
    script = ""
    for index, (command, names) in enumerate(jobs):
        (WORK / f"names{index}").write_text("\n".join(names))
        script += f"xargs -a {WORK}/names{index} -P 100 -I {{}} {command} >/dev/null & job{index}=$!; "
    os.sync()
    return timed("sh", "-ec", script + "; ".join(f"wait $job{index}" for index in range(len(jobs))))


def three_phases(table: Table, case: str, create: str, remove: str) -> None:
    first, second = ([f"{prefix}-{number}" for number in range(1000)] for prefix in ("first", "second"))
    table.add("create", case, in_parallel((create, first)))
    random.Random(1).shuffle(first)
    table.add("mixed", case, in_parallel((remove, first), (create, second)))
    table.add("remove", case, in_parallel((remove, second)))


def start_to_exit(*command: str) -> float:
    start = time.monotonic()
    if os.waitpid(os.posix_spawnp(command[0], command, os.environ), 0)[1] != 0:
        raise SystemExit(f"{command} failed")
    return 1000 * (time.monotonic() - start)


def commands(peers: Path, laminactl: Path, rounds: int) -> list[Table]:
    table, docker = Table("One process an operation"), " ".join(map(str, DOCKER))
    for _ in range(rounds):
        with new_disk():
            run("laminactl", "import", "--tag", "base", peers / "debian.tar.gz")
            three_phases(table, "laminactl", "laminactl create {} base", "laminactl rm {}")
            for number in range(500):
                table.add("start to exit", "/bin/true", start_to_exit("/bin/true"))
                table.add(
                    "start to exit",
                    "laminactl create --volatile",
                    start_to_exit(str(laminactl), "create", "--volatile", f"quick-{number}", "base"),
                )

        with new_disk(), dockerd():
            run(*DOCKER, "import", peers / "debian.tar.gz", "base")
            three_phases(
                table, "docker", f"{docker} create --network none --name {{}} base true", f"{docker} rm {{}}"
            )
    return [table]
