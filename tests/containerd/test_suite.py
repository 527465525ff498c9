# SPDX-License-Identifier: Apache-2.0
"""containerd's own snapshotter suite, and a comparison with its overlayfs snapshotter; see suite/."""
import re
import subprocess

from support import BUILD


def run_go_test(name):
    command = [BUILD / "tests/containerd/suite.test", "-test.root", "-test.v", "-test.run", name]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert result.returncode == 0 and f"--- PASS: {name} " in result.stdout, result.stdout
    return result.stdout


def test_containerd_suite():
    output = run_go_test("TestLamina")
    # The suite skips Rename whatever the snapshotter.
    assert re.findall(r"--- SKIP: TestLamina/(\w+)", output) == ["Rename"]
    assert len(re.findall(r"--- PASS: TestLamina/\w+ ", output)) == 20


def test_agrees_with_overlayfs():
    run_go_test("TestAgreesWithOverlayfs")
