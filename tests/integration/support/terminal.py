# SPDX-License-Identifier: Apache-2.0
"""Running a command on a terminal of its own."""
import contextlib
import os
import select
import subprocess

from support.system import DEADLINE


class Terminal:
    def __init__(self, command, env=None):
        self.fd, other_end = os.openpty()
        environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
        # A background job starts with SIGINT ignored, and would pass that on.
        self.process = subprocess.Popen(["setsid", "--ctty", "env", "--default-signal", *command],
                                        stdin=other_end, stdout=other_end, stderr=other_end,
                                        env={**environment, "TERM": "xterm", **(env or {})})
        os.close(other_end)
        self.screen = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.fd)

    def _read(self):
        assert select.select([self.fd], [], [], DEADLINE)[0], f"stuck after {self.screen!r}"
        with contextlib.suppress(OSError):  # EIO, once the other end is closed
            self.screen += os.read(self.fd, 65536)
            return True
        return False

    def expect(self, text):
        while text.encode() not in self.screen:
            assert self._read(), f"{text!r} is not in {self.screen!r}"

    def type(self, text):
        os.write(self.fd, text.encode())

    def finish(self):
        """Returns the exit status, or minus the signal."""
        while self._read():
            pass
        return self.process.wait(DEADLINE)


def on_terminal(command, env=None):
    """The command must succeed. Returns all that it wrote."""
    with Terminal(command, env) as terminal:
        assert terminal.finish() == 0, terminal.screen
        return terminal.screen.decode()
