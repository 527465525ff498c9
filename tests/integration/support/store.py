# SPDX-License-Identifier: Apache-2.0
"""Running laminactl on a store."""
import json
import os
import re
import subprocess
from pathlib import Path

from support.system import DEADLINE

CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class Store:
    """Calls take laminactl's arguments, then `prefix` (such as ["unshare", "-m"]), `env` (added to the
    environment), and what subprocess takes, such as `input`."""

    def __init__(self, root, *options):
        self.root = Path(root)
        self.options = options

    def command(self, *arguments):
        words = ["laminactl", "--root", self.root, *self.options, *arguments]
        return [word if isinstance(word, bytes) else str(word) for word in words]

    def start(self, *arguments, prefix=(), env=None, **options):
        """Returns the Popen, with its output piped."""
        options = dict(stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE) | options
        return subprocess.Popen([*prefix, *self.command(*arguments)], env={**os.environ, **(env or {})},
                                **options)

    def attempt(self, *arguments, input=None, **options):
        """Returns the CompletedProcess, with bytes for its output, whatever the status."""
        if input is not None:
            options["stdin"] = subprocess.PIPE
        with self.start(*arguments, **options) as process:
            try:
                output, errors = process.communicate(input, timeout=DEADLINE)
            finally:
                process.kill()
        return subprocess.CompletedProcess(process.args, process.returncode, output, errors)

    def output(self, *arguments, **options):
        """The command must succeed. Returns its output as bytes."""
        result = self.attempt(*arguments, **options)
        assert result.returncode == 0, f"{arguments}: {result.stderr.decode(errors='replace')}"
        return result.stdout

    def run(self, *arguments, **options):
        """The command must succeed. Returns its output as text, without the last newline."""
        return self.output(*arguments, **options).decode().removesuffix("\n")

    def json(self, *arguments, **options):
        return json.loads(self.run("--json", *arguments, **options))

    def fails(self, *arguments, cause, status=1, **options):
        """The command must fail with a message, safe for a terminal, that the regex `cause` finds."""
        result = self.attempt(*arguments, **options)
        message = result.stderr.decode()
        assert result.returncode == status, f"{arguments}: {message}"
        assert message.startswith("laminactl: ") and not CONTROLS.search(message), repr(message)
        assert re.search(cause, message), message
        return message

    def files_named(self, name):
        """A layer may be deleted in the background during the walk, which os.walk() allows for."""
        return [Path(top, name) for top, folders, files in os.walk(self.root) if name in folders + files]

    def import_tar(self, data, *arguments):
        """Imports bytes, and returns the ChainID."""
        return self.run("import", *arguments, "-", input=data)

    def mount(self, *arguments, **options):
        return Path(self.run("mount", *arguments, **options))

    def inspect(self, ref):
        return self.json("inspect", "--", ref)

    def names(self, *arguments):
        return sorted(layer["name"] for layer in self.json("ls", *arguments))

    def contents(self):
        """What a refused or undone operation must leave as it was."""
        status = self.json("status")
        return {
            **{key: status[key] for key in ("layers", "images", "tags", "mounts", "handles", "pending")},
            "list": [(layer["id"], layer["name"], layer["tags"], layer["labels"], layer["mounts"])
                     for layer in self.json("ls", "--all")],
        }

    def assert_settled(self):
        status = self.json("status")
        assert status["pending"] == 0, self.run("locks")
