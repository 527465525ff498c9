# SPDX-License-Identifier: Apache-2.0
"""Checks slots.pml exhaustively, and that the check finds the races that the code guards against."""
# ctest-timeout: 3600
import re
import shutil
import subprocess

from support import LONG, SOURCE


def verify(directory, optimise, *definitions):
    """Returns the verifier's report."""
    shutil.copy(SOURCE / "tests/model/slots.pml", directory)
    subprocess.run(
        ["spin", *(f"-D{name}" for name in definitions), "-a", "slots.pml"], cwd=directory, check=True
    )

    # Every step touches shared state, so partial order reduction would only cost time.
    flags = ["-DSAFETY", "-DNOFAIR", "-DNOREDUCE", "-DMEMLIM=8192"]
    subprocess.run(["gcc", optimise, "-w", *flags, "-o", "pan", "pan.c"], cwd=directory, check=True)
    return subprocess.run(
        ["./pan", "-w26" if LONG else "-w24"], cwd=directory, stdout=subprocess.PIPE, text=True
    ).stdout


def test_three_clients(tmp_path):
    report = verify(tmp_path, "-O2", f"DEATHS={2 if LONG else 1}")
    print(report)
    assert "errors: 0" in report
    assert not re.search("Search not completed|too small|MEMLIM", report)
    assert re.search(r"unreached in proctype client\s+\(0 of", report)


def test_get_races_with_last_release_without_the_dying_check(tmp_path):
    report = verify(tmp_path, "-O0", "WITHOUT_DYING_CHECK", "WITHOUT_REMOVE", "DEATHS=0")
    assert re.search(r"assertion violated.*(files\[slot\]|holds\[at\])", report), report


def test_create_races_with_collection_without_the_doomed_check(tmp_path):
    report = verify(tmp_path, "-O0", "WITHOUT_DOOMED_CHECK", "DEATHS=0")
    assert re.search(r"assertion violated.*(files\[0\]|parent_in_use)", report), report


def test_the_table_has_every_step_and_names_code_that_exists():
    model, manual = ((SOURCE / "tests/model" / name).read_text() for name in ("slots.pml", "README.md"))
    steps = set(re.findall(r"\w+", re.search(r"mtype = {\n(.*?)DONE", model, re.DOTALL)[1]))

    for names, functions, path in re.findall(r"^\| (.*) \| (.*) \| `(.*\.c)` \|$", manual, re.MULTILINE):
        for name in re.findall(r"\w+", names):
            steps.remove(name)
        for function in re.findall(r"\w+\(", functions):
            assert " " + function in (SOURCE / path).read_text(), f"{path} has no {function})"
    assert not steps
