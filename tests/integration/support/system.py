# SPDX-License-Identifier: Apache-2.0
"""Waiting, mounts, filesystems and other users."""
import contextlib
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

from support import BUILD, EMULATED

DEADLINE = 120


def wait_until(condition, what="the condition", timeout=DEADLINE):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.1 if EMULATED else 0.01)
    return value


def mount_points(below="/", pid="self"):
    """The sorted mount points of a process's namespace, at or below a directory."""
    fields = [line.split()[4] for line in Path(f"/proc/{pid}/mountinfo").read_bytes().splitlines()]
    paths = [re.sub(rb"\\(\d{3})", lambda match: bytes([int(match[1], 8)]), field) for field in fields]
    return sorted(path for path in map(Path, map(os.fsdecode, paths)) if path.is_relative_to(below))


@contextlib.contextmanager
def mounted(target, *arguments):
    """Runs `mount ARGUMENTS TARGET` for the length of a block."""
    subprocess.run(["mount", "--mkdir", *arguments, target], check=True)
    try:
        yield Path(target)
    finally:
        subprocess.run(["umount", "--lazy", target], check=True)


@contextlib.contextmanager
def loop_filesystem(target, kind="ext4", megabytes=320, mkfs_options=()):
    """A new "ext4" or "xfs" (of 300 MB or more) on a loop device, which goes with its last user."""
    with tempfile.NamedTemporaryFile(dir="/run") as image:
        image.truncate(megabytes << 20)
        subprocess.run([f"mkfs.{kind}", "-q", *mkfs_options, image.name], check=True)
        with mounted(target, "-t", kind, "-o", "loop", image.name) as path:
            yield path


def as_user(uid=65534):
    """A command prefix that drops to another user, who finds the programs even if the build is private."""
    public = Path("/run/build")
    if not public.exists():
        subprocess.run(["mount", "--mkdir", "--bind", BUILD, public], check=True)
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups",
            "env", f"PATH={public}/bin:{os.environ['PATH']}", f"LD_LIBRARY_PATH={public}/lib"]
