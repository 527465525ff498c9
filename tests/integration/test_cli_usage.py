# SPDX-License-Identifier: Apache-2.0
"""The command line itself: help, wrong usage, the man page and completion."""
import re
import subprocess

import pytest

from support import BUILD, SANITIZED, SOURCE, tars
from support.terminal import Terminal


@pytest.fixture(scope="module")
def helps():
    overview = subprocess.check_output(["laminactl", "--help"], text=True)
    names = re.findall(r"^  ([a-z]+)  +[A-Z]", overview, re.MULTILINE)
    assert {"create", "ls", "run", "bench"} <= set(names)
    return {name: subprocess.check_output(["laminactl", name, "--help"], text=True) for name in names}


def options_of(text):
    return re.findall(r"^  (?:-., |    )(--[a-z-]+)", text, re.MULTILINE)


def test_every_command_has_help_with_an_example(helps):
    for name, text in helps.items():
        assert text.startswith(f"Usage: laminactl {name} ")
        assert f"laminactl {name}" in text.partition("Examples:")[2]


@pytest.mark.skipif(SANITIZED, reason="a sanitized build makes no laminactl(1)")
def test_the_man_page_has_every_command_and_option(helps):
    page = re.sub(r"\\f[BIR]|\\&", "", (BUILD / "docs/laminactl.1").read_text()).replace("\\-", "-")
    sections = {text.split()[0]: text for text in page.split("\n.SS ")[1:]}

    assert sections.keys() == helps.keys()
    for name, text in helps.items():
        for option in options_of(text):
            assert option in sections[name]
    for option in ("--root", "--json", "--timeout", "--bus", "--keyspace"):
        assert option in page.partition(".SH OPTIONS")[2].partition(".SH")[0]


@pytest.mark.parametrize("arguments, cause", [
    (["craete", "a"], 'did you mean "create"'),
    (["unmount", "a"], 'did you mean "umount"'),
    (["version"], 'did you mean "--version"'),
    (["list"], 'did you mean "ls"'),
    (["xyzzy\x1b[2J"], r'unknown command "xyzzy\\x1b\[2J"\n'),
    (["create", "--volatil", "a"], "did you mean --volatile"),
    (["create", "-Z", "a"], "unknown option -Z"),
    (["create", "--volatile=no", "a"], "takes no value"),
    (["create", "a", "--label"], "needs a value"),
    (["create", "--label", "=x", "a"], "KEY=VALUE"),
    (["create"], "too few arguments"),
    (["create", "a", "b", "c"], 'unexpected argument "c"'),
    (["create", "--size", "1X", "a"], "expected a size"),
    (["create", "--size", "-1", "a"], "expected a size"),
    (["create", "--size", "99999P", "a"], "expected a size"),
    (["mount", "--idmap", "0:1", "a"], "INSIDE:OUTSIDE:COUNT"),
    (["mount", "--idmap", "0:4294967295:2", "a"], "INSIDE:OUTSIDE:COUNT"),
    (["ls", "--kind", "act"], r"committed\|active\|view"),
    (["ls", "--timeout", "soon"], "expected a time"),
    (["rm", "--older-than", "1h30"], "expected a time"),
    (["rm"], "either"),
    (["rm", "a", "--label", "b"], "either"),
    (["exec", "a"], "needs a command"),
    (["bench", "--phases", "create,fly"], 'unknown phase "fly"'),
    (["bench", "--workers", "0"], "from 1 to"),
])
def test_wrong_usage_is_explained_and_makes_no_store(store, arguments, cause):
    store.fails(*arguments, cause=cause, status=2)
    assert not store.root.exists()


def test_options_go_anywhere_until_two_dashes(store):
    store.run("create", "-la=1", "--label=b=2=3", "-l", "c", "--", "--json")
    assert store.run("inspect", "--json", "--", "--json") == store.run("--json", "inspect", "--", "--json")
    assert store.inspect("--json")["labels"] == {"a": "1", "b": "2=3", "c": ""}


@pytest.fixture
def named(store):
    store.import_tar(tars.make_tar(tars.file("a")), "--tag", "ci/base:1")
    store.run("create", "web 1", "ci/base:1")
    store.run("create", "x$(touch evaluated)")
    return store


def test_completion_follows_the_placeholders(named):
    def complete(*words):
        output = named.run("__complete", "--", "laminactl", "--root", named.root, *words)
        return [line.split("\t")[0] for line in output.splitlines()]

    assert complete("umo") == ["words", "umount"]
    assert complete("create", "--vo") == ["words", "--volatile"]
    assert complete("create", "") == ["words"]
    assert complete("create", "new", "") == ["words", "ci/base:1"]
    assert complete("rm", "-f", "a", "b", "w") == ["words", "web 1"]
    assert complete("mount", "a", "") == ["directories"]
    assert complete("bench", "--layer", "") == ["files"]
    assert complete("ls", "-k", "") == ["words", "committed", "active", "view"]


def test_completion_offers_every_command_and_option(store, helps):
    def offers(*words):
        return set(re.findall(r"^(.+)\t", store.run("__complete", "--", "laminactl", *words), re.MULTILINE))

    assert offers("") == helps.keys()
    for name, text in helps.items():
        assert offers(name, "--") >= {"--json", *options_of(text)}


def test_completion_makes_no_store(store):
    assert store.run("__complete", "--", "laminactl", "--root", store.root, "rm", "") == "words"
    assert not store.root.exists()


@pytest.mark.parametrize("shell, setup", [
    (["bash", "--norc"], ". /usr/share/bash-completion/bash_completion; . {}/laminactl.bash"),
    (["zsh", "-f"], "fpath=({} $fpath); autoload compinit; compinit -uD"),
], ids=["bash", "zsh"])
def test_tab_in_a_shell(named, scratch, shell, setup):
    with Terminal(shell, env={"LAMINA_ROOT": str(named.root)}) as terminal:
        terminal.type(f"cd {scratch}; {setup.format(SOURCE / 'tools/completion')}\n")
        for step, line in enumerate(["laminactl cre\t--vola\tnew ci/base:\t", "laminactl rm we\tx\t",
                                     "laminactl ls -q --kind=ac\t >listed"]):
            terminal.type(f"echo step $(({step} + 100))\n")
            terminal.expect(f"step {step + 100}")
            terminal.type(line + "\n")
        terminal.type("exit\n")
        assert terminal.finish() == 0, terminal.screen

    assert (scratch / "listed").read_text() == "new\n", terminal.screen
    assert named.inspect("new")["volatile"] and named.inspect("new")["parent"]
    assert not (scratch / "evaluated").exists()
