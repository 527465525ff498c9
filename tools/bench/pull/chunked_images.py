# SPDX-License-Identifier: Apache-2.0
"""The zstd:chunked images of the benchmark. The registry keeps them, so each is made only once."""
import json
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

from rig import DISK, PORT, Word, new_filesystem, pack, run

STORES = Path(__file__).resolve().parents[1] / "stores"
NEAR = f"127.0.0.1:{PORT}"
WRITERS = "skopeo", "lamina"

# The toolchain is Debian with a layer for each of these lists, and for what its packages depend on.
TOOLCHAIN = [["gcc", "g++", "libc6-dev", "make", "pkgconf"], ["cmake", "ninja-build"], ["golang-go"]]


def manifest_of(name: str) -> Any:
    """None if the registry lacks it."""
    request = urllib.request.Request(f"http://{NEAR}/v2/{name.replace(':', '/manifests/')}",
                                     headers={"Accept": "application/vnd.oci.image.manifest.v1+json"})
    try:
        with urllib.request.urlopen(request) as response:
            return json.load(response)
    except urllib.error.HTTPError:
        return None


def blob_bytes(name: str) -> int:
    return sum(layer["size"] for layer in manifest_of(name)["layers"])


def with_dependencies(packages: list[str]) -> set[str]:
    others = "recommends", "suggests", "conflicts", "breaks", "replaces", "enhances"
    text = subprocess.check_output(["apt-cache", "depends", "--recurse", "--installed",
                                    *(f"--no-{kind}" for kind in others), *packages], text=True)
    return {line for line in text.splitlines() if line[0].isalnum()}


def packages_in(status: str) -> set[str]:
    return {line.split()[1] for line in status.splitlines() if line.startswith("Package: ")}


def toolchain_layers(debian: Path) -> list[Path]:
    layers, installed = [debian], packages_in(Path("/var/lib/dpkg/status").read_text())
    packed = packages_in(subprocess.check_output(["tar", "-xOf", debian, "./var/lib/dpkg/status"], text=True))
    for number, wanted in enumerate(TOOLCHAIN):
        if not installed.issuperset(wanted):
            sys.exit(f"the toolchain is made of this machine's files: install {' '.join(wanted)}")
        packages = (with_dependencies(wanted) & installed) - packed
        layers.append(pack(sorted(packages), DISK / f"{number}.tar"))
        packed |= packages
    return layers


def publish(name: str, layers: list[Path], peers: Path) -> None:
    print(f"Making {name}", flush=True)
    laminactl: list[Word] = ["laminactl", "--root", DISK / "store"]
    for number, layer in enumerate(layers):
        run(*laminactl, "import", "--no-sync", "--tag", "it", *["--parent", "it"] * (number > 0), layer)

    if name.startswith("lamina/"):
        run(*laminactl, "push", "--plain-http", "--compress", "zstd:chunked", "it", f"{NEAR}/{name}")
    else:
        run(*laminactl, "export", "--format", "oci", "-o", DISK / "it.tar", "it")
        run(peers / "bin/skopeo", "--insecure-policy", "--tmpdir", DISK, "copy", "--dest-tls-verify=false",
            "--dest-compress-format", "zstd:chunked", "--dest-force-compress-format",
            f"oci-archive:{DISK}/it.tar", f"docker://{NEAR}/{name}")


def debian_tar(inputs: Path, tag: str) -> Path:
    """The tag "new" is a rebuild of "old"."""
    old, new = inputs / "debian.tar.gz", inputs / "debian-rebuild.tar.gz"
    if not old.exists():
        sys.exit(f"{old} is missing: make it with {STORES}/peers/build {inputs}")
    if tag == "new" and not new.exists():
        run(sys.executable, STORES / "rebuilds.py", old, new)
    return new if tag == "new" else old


def provide(name: str, inputs: Path, peers: Path, backing: Path) -> str:
    """Makes WRITER/debian:old, WRITER/debian:new or WRITER/toolchain:old, unless the registry has it."""
    if not manifest_of(name):
        debian = debian_tar(inputs, name.split(":")[1])
        with new_filesystem("ext4", backing):
            publish(name, toolchain_layers(debian) if "toolchain" in name else [debian], peers)
    return name
