# SPDX-License-Identifier: Apache-2.0
"""A mistyped --root, which leads to a directory that has other uses."""
import os
import subprocess

import pytest

from support.store import Store


@pytest.fixture
def documents(scratch):
    (scratch / "documents").mkdir()
    (scratch / "documents/thesis").write_text("precious")
    return Store(scratch / "documents")


@pytest.mark.parametrize("command", [
    "ls", "images", "status", "du", "tree", "locks", "metrics", "check", "config", "inspect a", "diff a",
    "export a", "label a", "push a", "prune --dry-run",
])
def test_looking_makes_no_store(documents, command):
    documents.fails(*command.split(), cause="no store there.*other files")
    assert os.listdir(documents.root) == ["thesis"]


@pytest.mark.parametrize("command", ["create a", "config --pull-grace 5"])
def test_other_commands_warn_once(documents, command):
    result = documents.attempt(*command.split())
    assert result.returncode == 0 and b"warning: " in result.stderr and b"other files" in result.stderr
    assert documents.attempt("create", "b").stderr == b""
    assert "b" in documents.names()


def test_the_service_warns(documents):
    command = ["laminad", "--root", documents.root, "--bus", "none"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as service:
        first = service.stderr.readline()
        service.terminate()
    assert b"other files" in first


def test_a_new_filesystem_is_no_other_use(filesystem):
    result = Store(filesystem).attempt("ls")
    assert (result.returncode, result.stderr) == (0, b"")


@pytest.mark.parametrize("command", ["ls", "create a"])
def test_another_file_named_like_the_table_is_left_alone(documents, command):
    (documents.root / "records").write_text("of the year's sales")
    documents.fails(*command.split(), cause='"records" is not a store\'s')
    assert (documents.root / "records").read_text() == "of the year's sales"
    assert sorted(os.listdir(documents.root)) == ["records", "thesis"]
