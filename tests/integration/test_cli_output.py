# SPDX-License-Identifier: Apache-2.0
"""What reaches a terminal, a pipe or a JSON reader."""
import os
import signal

import pytest

from support import tars
from support.store import CONTROLS
from support.terminal import Terminal, on_terminal

ODD_VALUE = 'a\x1b[2J\x9b\r\n\t\x7f"\\\u202e\u00e9'


@pytest.mark.parametrize("command", [["ls"], ["inspect", "we\u202eb"], ["label", "we\u202eb"], ["tree"]])
def test_control_characters_do_not_reach_the_terminal(store, command):
    store.run("create", "--label", f"note={ODD_VALUE}", "we\u202eb")
    for text in (store.run(*command), store.run("--json", *command)):
        assert not CONTROLS.search(text) and "\u202e" not in text


def test_json_gives_back_any_label(store):
    store.run("create", "--label", f'k"\\={ODD_VALUE}', 'a"\\b')
    assert store.inspect('a"\\b')["labels"] == {'k"\\': ODD_VALUE}


def test_a_path_that_is_not_utf8(store, scratch):
    target = os.fsencode(scratch) + b"/\xff\x1b"
    os.mkdir(target)
    store.run("create", "web")

    assert store.run("mount", "web", target) == rf"{scratch}/\xff\x1b"
    assert store.inspect("web")["mounts"][0]["path"] == f"{scratch}/\ufffd\x1b"


def test_columns_line_up_under_wide_characters(store):
    for name in ("\u5c42\u5c42\u5c42", "abcdef"):
        store.run("create", name)
    title, wide, narrow = store.run("ls").splitlines()
    assert title.index("KIND") == narrow.index("active") == wide.index("active") + 3


def test_tables_shorten_the_digests_in_containerds_names(store):
    names = ["k8s.io/1/sha256:" + "a" * 64, "k8s.io/2/" + "b" * 64, "c" * 64, "x" * 60 + "/" + "d" * 64]
    for name in names:
        store.run("create", name)

    shown = [row.split()[0] for row in store.run("ls").splitlines()[1:]]
    assert shown == [f"k8s.io/1/{'a' * 12}...", f"k8s.io/2/{'b' * 12}...", *names[2:]]
    assert store.run("ls", "--quiet").splitlines() == names


def test_colour_only_on_a_terminal(store):
    assert "\x1b[1m" in on_terminal(store.command("ls"))
    assert "\x1b" not in on_terminal(store.command("ls"), env={"NO_COLOR": "1"})
    assert "\x1b" not in on_terminal(store.command("ls"), env={"TERM": "dumb"})
    assert "\x1b" not in store.run("ls", env={"TERM": "xterm"})


@pytest.mark.parametrize("command", [["ls"], ["--help"], ["events"], ["top", "-i", "1ms"], ["metrics"]])
def test_a_closed_pipe_makes_no_noise(store, command):
    reader, writer = os.pipe()
    os.close(reader)
    result = store.attempt(*command, stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (-signal.SIGPIPE, b"")


def test_a_full_disk_under_the_output_is_a_failure(store):
    with open("/dev/full", "w") as full:
        store.fails("ls", stdout=full, cause="standard output: No space left")


def test_ctrl_c_cancels_an_import_that_shows_progress(store, scratch):
    before = store.contents()
    fifo = scratch / "fifo"
    os.mkfifo(fifo)
    command = store.command("import", "--format", "layer", fifo)
    with Terminal(command) as terminal, open(fifo, "wb") as pipe:
        pipe.write(tars.make_tar(tars.file("big", b"x" * (8 << 20)))[:4 << 20])
        pipe.flush()
        terminal.expect("MiB")
        locks = store.json("locks")
        assert [(lock["pid"], lock["operation"]) for lock in locks] == [(terminal.process.pid, "import")]
        assert str(terminal.process.pid) in store.run("locks")

        terminal.type("\x03")
        assert terminal.finish() == -signal.SIGINT
    assert store.contents() == before
