# SPDX-License-Identifier: Apache-2.0
"""Checks slots.pml exhaustively, and that the check finds the races that the code guards against."""
# ctest-timeout: 3600
import re
import subprocess

from support import LONG, SOURCE


def verify(directory, *definitions):
    """Returns the verifier's report."""
    model = directory / "slots.pml"
    model.write_bytes((SOURCE / "tests/model/slots.pml").read_bytes())
    subprocess.run(["spin", *(f"-D{name}" for name in definitions), "-a", model.name], cwd=directory, check=True)

    # A dead client stays where it was, which is no invalid end (-E), and which partial order reduction
    # cannot express. The model asserts by itself that no living client is stuck.
    subprocess.run(["gcc", "-O1", "-w", "-DSAFETY", "-DNOREDUCE", "-DNOFAIR", "-DMEMLIM=4096", "-o", "pan", "pan.c"],
                   cwd=directory, check=True)
    return subprocess.run(["./pan", "-E", "-n", "-w24"], cwd=directory, stdout=subprocess.PIPE, text=True).stdout


def test_three_clients(tmp_path):
    report = verify(tmp_path, "DEATHS=1")
    print(report)
    assert "errors: 0" in report
    assert not re.search("Search not completed|too small|MEMLIM", report)


def test_get_races_with_last_release_without_the_dying_check(tmp_path):
    report = verify(tmp_path, "WITHOUT_DYING_CHECK", "WITHOUT_REMOVE", "DEATHS=0")
    assert re.search(r"assertion violated.*(files\[slot\]|holds\[at\])", report), report


def test_create_races_with_collection_without_the_doomed_check(tmp_path):
    report = verify(tmp_path, "WITHOUT_DOOMED_CHECK", "DEATHS=0")
    assert re.search(r"assertion violated.*(files\[0\]|parent_in_use)", report), report
