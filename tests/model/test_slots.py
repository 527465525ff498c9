# SPDX-License-Identifier: Apache-2.0
"""Checks slots.pml exhaustively, and that the check finds the races that the code guards against."""
# ctest-timeout: 3600
import re
import shutil
import subprocess

import pytest

from support import LONG, SOURCE

ANY_CHILD = "NO_CHILD|PINNED_CHILD|CHILD_KEEPS_PARENT"
CAREFUL_REMOVALS = "REMOVE_UNUSED_PARENT|REMOVE_UNUSED_CHILD|REMOVE_CHILDLESS"
CRASHED = "CRASHED_JOB|CRASHED_MOUNT"

# All calls and failures at once would be too many states, so each scenario has those that meet.
SCENARIOS = {
    "deaths": dict(CALLS="CREATE|GET_PARENT|GET_CHILD|REMOVE_PARENT|REMOVE_CHILD",
                   STARTS=ANY_CHILD, DEATHS=1),
    "checks": dict(CALLS=f"CREATE|GET_PARENT|GET_CHILD|{CAREFUL_REMOVALS}", STARTS="NO_CHILD|PINNED_CHILD"),
    "reuse": dict(CALLS="CREATE|GET_CHILD|REMOVE_CHILD", STARTS="NO_CHILD|PINNED_CHILD", STOPS=1),
    "mounts": dict(CALLS="MOUNT_CHILD|REMOVE_CHILD", STARTS="PINNED_CHILD", DEATHS=1),
    "heirs": dict(CALLS="GET_CHILD|TAKE_NAME|UPKEEP", STARTS="CRASHED_JOB", IMPATIENT=1),
    "adoption": dict(CALLS="GET_CHILD|REMOVE_CHILD", STARTS="PINNED_CHILD", DEATHS=1, IMPATIENT=1),
    "stuck": dict(CALLS="GET_CHILD|REMOVE_CHILD|UPKEEP", STARTS="CRASHED_MOUNT", STOPS=1),
}

# What the long mode adds.
HARDER = {
    "deaths": dict(DEATHS=2),
    "checks": dict(STARTS=ANY_CHILD, DEATHS=1),
    "reuse": dict(STARTS=ANY_CHILD),
    "mounts": dict(CALLS="MOUNT_CHILD|REMOVE_CHILD|UPKEEP", STARTS="PINNED_CHILD|CRASHED_MOUNT", IMPATIENT=1),
    "heirs": dict(STARTS=CRASHED, STOPS=1),
    "adoption": dict(STARTS="CHILD_KEEPS_PARENT|CRASHED_JOB"),
    "stuck": dict(STARTS=CRASHED, IMPATIENT=1),
}

# A guard, the scenario that needs it, and the assertion that fails without it.
GUARDS = {
    "DYING_CHECK": ("reuse", r"files\[at\]|holds\[at\]"),
    "DOOMED_CHECK": ("deaths", r"files\[0\]|parent_in_use"),
    "HOLD_WAITS_FOR_REMOVAL": ("checks", r"purpose.*holds\[at\]==0"),
    "LINK_WAITS_FOR_REMOVAL": ("checks", r"purpose.*files\[1\]"),
    "BURIAL_BY_NAME": ("stuck", r"unburied"),
    "UNWANTED_CHECK": ("heirs", r"child_was_wanted"),
    "VACANCY_CHECK": ("reuse", r"mutex_generation"),
    "VISITOR_COUNT": ("reuse", r"mutex_generation"),
    "SWEEP_REQUEST": ("heirs", r"owner\[i\]==0|state\[i\]==FREE"),
}


def verify(directory, optimise, definitions):
    """Returns the verifier's report."""
    shutil.copy(SOURCE / "tests/model/slots.pml", directory)
    lines = [f"#define {name} ({value})\n" for name, value in definitions.items()]
    (directory / "scenario.pml").write_text("".join(lines) + '#include "slots.pml"\n')
    subprocess.run(["spin", "-a", "scenario.pml"], cwd=directory, check=True)

    # Every step touches shared state, so partial order reduction would only cost time.
    flags = ["-DSAFETY", "-DNOFAIR", "-DNOREDUCE", "-DPRINTF", "-DMEMLIM=16384"]
    subprocess.run(["gcc", optimise, "-w", *flags, "-o", "pan", "pan.c"], cwd=directory, check=True)
    return subprocess.run(
        ["./pan", "-n", "-w26" if LONG else "-w24"], cwd=directory, stdout=subprocess.PIPE, text=True
    ).stdout


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    return {
        name: verify(tmp_path_factory.mktemp(name), "-O2" if LONG or name == "deaths" else "-O0",
                     definitions | (HARDER[name] if LONG else {}))
        for name, definitions in SCENARIOS.items()
    }


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_three_clients(reports, scenario):
    print(re.sub(r"reached line.*\n", "", reports[scenario]))
    assert "errors: 0" in reports[scenario]
    assert not re.search("Search not completed|too small|MEMLIM", reports[scenario])


def test_some_scenario_reaches_each_step(reports):
    lines = (SOURCE / "tests/model/slots.pml").read_text().splitlines()
    reached = {int(number) for number in re.findall(r"reached line (\d+)", "".join(reports.values()))}
    unreached = [line.split()[0] for number, line in enumerate(lines, 1)
                 if line.startswith(" " * 8 + "STEP") and "\\" not in line and number not in reached]

    # Nobody else has the mutex of a new entry, unless a guard is taken out.
    assert unreached == ["STEP_TIMED_OUT(OWN_HOLD)"]


@pytest.mark.parametrize("guard", GUARDS)
def test_each_guard_is_needed(tmp_path, guard):
    scenario, assertion = GUARDS[guard]
    report = verify(tmp_path, "-O0", SCENARIOS[scenario] | dict(WITHOUT=guard, DEATHS=0))
    assert re.search(f"assertion violated.*({assertion})", report), report


def test_the_table_has_every_step_and_names_code_that_exists():
    model, manual = ((SOURCE / "tests/model" / name).read_text() for name in ("slots.pml", "README.md"))
    steps = set(re.findall(r"\w+", re.search(r"mtype = {\n(.*?)DONE", model, re.DOTALL)[1]))

    for names, functions, path in re.findall(r"^\| (.*) \| (.*) \| `(.*\.c)` \|$", manual, re.MULTILINE):
        for name in re.findall(r"\w+", names):
            steps.remove(name)
        for function in re.findall(r"\w+\(", functions):
            assert " " + function in (SOURCE / path).read_text(), f"{path} has no {function})"
    assert not steps
