# SPDX-License-Identifier: Apache-2.0
"""Filling a small filesystem."""
import errno
import itertools
import os

import pytest

MKFS_OPTIONS = {"ext4": ("-m0", "-N1024", "-b4096"), "xfs": ("-imaxpct=1",)}


def until_full(action):
    with pytest.raises(OSError) as failure:
        for n in itertools.count():
            action(n)
    assert failure.value.errno == errno.ENOSPC


def use_up_blocks(directory):
    with open(directory / "ballast", "ab", buffering=0) as file:
        for size in (1 << 22, 1 << 16, 4096):
            until_full(lambda _: os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, size))
        until_full(lambda _: file.write(bytes(512)))


def use_up_inodes(directory):
    taken = len(os.listdir(directory))
    until_full(lambda n: os.close(os.open(directory / str(taken + n), os.O_CREAT)))
