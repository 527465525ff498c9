#!/usr/bin/python3
# SPDX-License-Identifier: Apache-2.0
"""Builds Lamina and its peers, and measures them in turn on new filesystems on loop devices. Needs root.

For each row it prints the medians, their spread, and the ratio of the best other case to the first.
"""
import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import alone
import beside_docker
import beside_peers
import crowd
import forms
import machine
import report
import workspace

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[2]
BUILD = SOURCE / "build/release"
PARTS = ["ext4", "xfs", "import", "forms", "design", "commands", "scale", "clients", "images",
         "isolation", "checkpoint", "memory"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer", action="append", choices=list(beside_peers.PEERS), help="only this peer")
    parser.add_argument(
        "--output",
        type=Path,
        default=SOURCE / "build/bench",
        help="where the peers are built, and results.json and chart.svg are written",
    )
    parser.add_argument("--unshared", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if set(options.parts) - set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    return options


def build(output: Path) -> None:
    commands: list[list[machine.Word]] = [
        [SOURCE / "tools/install-packages", "base", "optional/bench"],
        ["cmake", "--preset", "release"],
        ["cmake", "--build", BUILD, "--target", "laminactl", "laminad", "stores-load"],
        [HERE / "peers/build", output],
    ]
    for command in commands:
        subprocess.run([str(word) for word in command], cwd=SOURCE, stdout=subprocess.DEVNULL, check=True)


def main() -> None:
    options = parse_arguments()
    output, rounds, peers = options.output.resolve(), options.rounds, options.peer or list(beside_peers.PEERS)
    if not options.unshared:
        build(output)
        os.execvp("unshare", ["unshare", "--mount", "--net", sys.executable, *sys.argv, "--unshared"])

    machine.run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run")
    machine.WORK.mkdir()
    os.environ.update(
        PATH=f"{BUILD}/bin:/usr/bin:/usr/sbin", LAMINA_ROOT=str(machine.STORE), LAMINA_BUS="none"
    )

    parts: dict[str, Callable[[], Iterable[report.Table]]] = {
        "ext4": lambda: beside_peers.workload(output, peers, "ext4", rounds),
        "xfs": lambda: beside_peers.workload(output, peers, "xfs", rounds),
        "import": lambda: beside_peers.imports(output, rounds),
        "forms": lambda: forms.compare(output, peers, rounds),
        "design": lambda: alone.design(rounds),
        "commands": lambda: beside_docker.commands(output, BUILD / "bin/laminactl", rounds),
        "scale": lambda: alone.scale(rounds),
        "clients": lambda: crowd.clients(BUILD / "lib/liblamina.so.1", rounds),
        "images": lambda: crowd.images(BUILD / "lib/liblamina.so.1", rounds),
        "isolation": lambda: alone.isolation(rounds),
        "checkpoint": lambda: workspace.checkpoints(rounds),
        "memory": lambda: workspace.memory(output, peers, rounds),
    }
    note = f"Medians of {rounds} rounds on loop devices; {machine.describe()}"
    results = {}
    print(note, flush=True)

    for part in options.parts or PARTS:
        for number, table in enumerate(parts[part]()):
            table.show()
            results[table.title] = table.to_json()
            if part == "ext4" and number == 0:
                (output / "chart.svg").write_text(report.chart(table, note))
        (output / "results.json").write_text(json.dumps({"method": note, "tables": results}, indent=1))


if __name__ == "__main__":
    main()
