# SPDX-License-Identifier: Apache-2.0
"""What the other tests rely on the sandbox for."""
import os
import socket
import subprocess

from support import BUILD, SOURCE


def test_loopback_is_up():
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname()).close()


def test_filesystems_hold_xattrs(scratch, filesystem):
    for path in (scratch, filesystem):
        for name in ("user.test", "trusted.test"):
            os.setxattr(path, name, b"value")
            assert os.getxattr(path, name) == b"value"


def test_a_failed_test_leaves_no_file_or_process():
    script = "touch /tmp/left /run/left /dev/shm/left; setsid sleep 1000 & echo $!; exit 3"
    result = subprocess.run([SOURCE / "tests/sandbox", BUILD, "sh", "-c", script], stdout=subprocess.PIPE)

    assert result.returncode == 3
    for path in ("/tmp/left", "/run/left", "/dev/shm/left", f"/proc/{int(result.stdout)}"):
        assert not os.path.exists(path)
