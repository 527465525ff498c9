# SPDX-License-Identifier: Apache-2.0
"""What the benchmarks of pulls share: private namespaces, a registry, servers and new filesystems."""
import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Iterator, Union

Word = Union[str, Path]

PORT = 5000
IMAGE = f"127.0.0.1:{PORT}/bench:latest"
WORK = Path("/run/bench")
DISK = WORK / "disk"
TREE = WORK / "tree"
INSIDE = "LAMINA_BENCH_INSIDE"


def run(*command: Word) -> None:
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed: {result.stderr}")


def timed(*command: Word) -> float:
    start = time.monotonic()
    run(*command)
    return time.monotonic() - start


@contextlib.contextmanager
def server(address: Union[str, tuple[str, int]], *command: Word) -> Iterator[None]:
    """Runs a program for the length of a block, which starts once it listens."""
    with open(WORK / "log", "w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        while True:
            with socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET) as probe:
                if probe.connect_ex(address) == 0:
                    break
            if process.poll() is not None:
                sys.exit(f"{command[0]} has ended: {(WORK / 'log').read_text()}")
            time.sleep(0.01)
        yield
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def new_filesystem(kind: str, backing: Path) -> Iterator[None]:
    if kind == "tmpfs":
        run("mount", "--mkdir", "-t", "tmpfs", "tmpfs", DISK)
    else:
        with open(os.open(backing, os.O_TMPFILE | os.O_RDWR, 0o600), "wb") as file:
            file.truncate(16 << 30)
            image = f"/proc/{os.getpid()}/fd/{file.fileno()}"
            run("mkfs.ext4", "-qF", "-J", "size=64", "-E", "lazy_itable_init,lazy_journal_init,nodiscard",
                image)
            run("mount", "--mkdir", "--no-canonicalize", "-t", "ext4", "-o", "loop,noinit_itable", image,
                DISK)
    try:
        yield
    finally:
        run("umount", "--lazy", DISK)


def count_files() -> int:
    return sum(len(directories) + len(files) for _, directories, files in os.walk(TREE))


def pack(patterns: list[str], tar: Path) -> Path:
    """Makes a layer of installed packages' files."""
    listed = subprocess.check_output(["dpkg-query", "-W", "-f", "${db-fsys:Files}", *patterns], text=True)
    paths = [Path(line.strip()) for line in listed.splitlines()]
    names = {path.parent.resolve() / path.name for path in paths if os.path.lexists(path)}
    subprocess.run(["tar", "-cPf", tar, "--no-recursion", "--transform=flags=rh;s,^/,./,", "-T-"], check=True,
                   input="\n".join(map(str, sorted(names))), text=True)
    return tar


def publish(layers: list[Path]) -> None:
    image = f"{WORK}/layout:bench"
    run("umoci", "init", "--layout", WORK / "layout")
    run("umoci", "new", "--image", image)
    for layer in layers:
        run("sh", "-ec", 'gzip -cdf <"$0" >"$1"', layer, WORK / "layer.tar")
        run("umoci", "raw", "add-layer", "--image", image, WORK / "layer.tar")
    run("skopeo", "--insecure-policy", "copy", "--dest-tls-verify=false", f"oci:{image}", f"docker://{IMAGE}")


def isolate() -> None:
    """Starts this program again in mount and network namespaces of its own."""
    if INSIDE not in os.environ:
        environment = {
            "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin", "HOME": str(WORK), "LAMINA_BUS": "none",
            INSIDE: "1"
        }
        os.execvpe("unshare", ["unshare", "--mount", "--net", sys.executable, *sys.argv], environment)

    run("ip", "link", "set", "lo", "up")
    run("mount", "-n", "-t", "tmpfs", "tmpfs", "/run")
    TREE.mkdir(parents=True)


@contextlib.contextmanager
def registry_on(directory: Path) -> Iterator[None]:
    (WORK / "registry.yml").write_text(json.dumps({
        "version": 0.1,
        "storage": {"filesystem": {"rootdirectory": str(directory)}},
        "http": {"addr": f"127.0.0.1:{PORT}"},
    }))
    with server(("127.0.0.1", PORT), "docker-registry", "serve", WORK / "registry.yml"):
        yield


@contextlib.contextmanager
def registry(layers: list[Path]) -> Iterator[None]:
    """Serves an image of these layers as IMAGE."""
    with registry_on(WORK / "registry"):
        publish(layers)
        yield
