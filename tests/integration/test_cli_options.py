# SPDX-License-Identifier: Apache-2.0
"""No option is dropped in silence: not when it is repeated, and not beside another."""
import re
import subprocess

import pytest

from support.bus import NAME, PATH
from support.images import Image, layer, pack, refuses, tags_of
from support.registries import FakeRegistry

APP = Image("a")


def valued_options():
    """Each command's options that take a value, with the help of each and the command's usage line."""
    overview = subprocess.check_output(["laminactl", "--help"], text=True)
    for name in re.findall(r"^  ([a-z]+)  +[A-Z]", overview, re.MULTILINE):
        text = subprocess.check_output(["laminactl", name, "--help"], text=True)
        for option, words in re.findall(r"\n  (?:-., |    )(--[a-z-]+) \S+(.*(?:\n {28}.*)*)", text):
            yield name, option, " ".join(words.split()), text.splitlines()[0].partition("[OPTION...]")[2]


def warning(store, *arguments, **options):
    result = store.attempt(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stderr.decode()


def test_every_single_option_warns_of_a_second_value(store):
    single = [(name, option, usage) for name, option, words, usage in valued_options()
              if "may be repeated" not in words]
    assert {("import", "--parent"), ("create", "--size"), ("run", "--commit")} < {item[:2] for item in single}
    for name, option, usage in single:
        required = re.findall("[A-Z]+", re.sub(r"\[.*|--.*", "", usage))
        # The bad timeout ends the command before it does anything.
        store.fails(name, option, "1", option, "2", "--timeout", "never", *required, status=2,
                    cause=f'warning: {option} "2" overrides the earlier "1"')
    assert not store.root.exists()


def test_the_last_value_counts(store, busybox):
    first, second = store.import_tar(layer("x")), store.import_tar(layer("y"))
    assert warning(store, "import", "-p", first, "--parent", second, "-t", "app", "-", input=layer("z")) == \
        f'laminactl: warning: --parent "{second}" overrides the earlier "{first}"\n'
    assert store.json("inspect", "app")["parent"] == second

    warning(store, "run", "--commit", "one", "--commit", "two", "busybox", "true")
    assert {"one", "two"} & set(tags_of(store)) == {"two"}


def test_the_same_value_twice_is_one(store):
    assert warning(store, "create", "--volatile", "--volatile", "--timeout", "9", "--timeout", "9", "a") == ""
    assert store.run("ls", "-q", "--older-than", "0", "--older-than", "0") == "a"


def test_a_global_option_overrides_a_wrappers(store, scratch):
    assert "overrides the earlier" in warning(store, "--root", scratch / "other", "create", "a")
    assert not store.root.exists() and (scratch / "other").exists()


def test_every_tag_is_set(store):
    def tagged(*arguments, **options):
        before = set(tags_of(store))
        store.run(*arguments, **options)
        return sorted(set(tags_of(store)) - before)

    assert tagged("import", "-t", "a", "-t", "b", "-t", "a", "-t", "c", "-", input=layer("x")) == [*"abc"]
    result = store.json("import", "-t", "d", "-t", "e", "-t", "d", "-", input=pack(APP.layout()))
    assert sorted(result["tags"]) == store.json("inspect", "--image", "e")["tags"] == ["d", "e"]
    store.run("create", "job", "a")
    assert tagged("commit", "-t", "f", "-t", "g", "job") == ["f", "g"]
    assert store.json("inspect", "--image", "f")["tags"] == ["f", "g"]
    with FakeRegistry() as registry:
        name = registry.add(Image("b"))
        assert tagged("pull", "--plain-http", "-t", "h", "-t", "i", name) == [name, "h", "i"]


def test_one_bad_tag_sets_none(store):
    store.run("create", "job")
    refuses(store, "import", "-t", "job", "-t", "fine", "-", input=layer("x"), cause="a layer has that name")
    refuses(store, "commit", "-t", "", "-t", "fine", "job", cause="the tag is empty", status=2)


@pytest.mark.parametrize("path", ["store", "remote"])
def test_a_layer_tar_takes_the_options_of_an_image(request, path):
    store = request.getfixturevalue(path)
    result = store.json("import", "--platform", "linux/arm/v6", "-l", "k=v", "-t", "base", "-",
                        input=layer("a"))
    config = store.json("inspect", "--config", "base")
    assert (result["platform"], config["architecture"], config["variant"]) == ("linux/arm/v6", "arm", "v6")
    assert config["rootfs"]["diff_ids"] == [result["chain_id"]]
    assert store.json("label", "base") == store.json("label", result["chain_id"]) == {"k": "v"}

    for parent in "base", result["chain_id"]:
        on_top = "import", "--parent", parent, "-t", "app", "-"
        refuses(store, *on_top, "--platform", "s390x", input=layer("b"), cause="is for linux/arm/v6, not")
        assert store.json(*on_top, "--platform", "linux/arm/v7",
                          input=layer("b"))["platform"] == "linux/arm/v6"

    store.run("rm", "app", "base")
    assert store.names() == []
    assert b"--platform has no effect" in store.attempt("import", "--platform", "s390x", "-",
                                                        input=layer("a")).stderr


def test_kinds_add_up(store):
    chain_id = store.import_tar(layer("x"))
    store.run("create", "job")
    store.run("create", "--view", "look", chain_id)
    assert store.names("--kind", "view", "--kind", "committed") == ["look", chain_id]
    assert store.run("rm", "--kind", "view", "--kind", "active").split() == ["look", "job"]


def test_phases_add_up(store):
    report = store.run("bench", "-n", "2", "-w", "1", "--phases", "create", "--phases", "remove")
    assert re.findall("^(import|create|remove|cycle) ", report, re.MULTILINE) == ["create", "remove"]


@pytest.mark.parametrize("arguments, words", [
    (["create", "-l", "k=1", "-l", "kk=1", "-l", "k=2", "new"], '--label gives "k" several values'),
    (["create", "--init-link", "/a=b", "--init-file", "/a", "new"], 'overrides another init file at "/a"'),
    (["run", "-e", "A=1", "-e", "A=2", "busybox", "true"], '--env gives "A" several values'),
    (["label", "busybox", "--delete", "k", "k=1"], '"k=1" overrides another change'),
    (["ls", "--json", "--quiet"], "--quiet has no effect with --json"),
    (["ls", "--quiet", "--size"], "--size has no effect with --quiet"),
    (["images", "--json", "--quiet"], "--quiet has no effect with --json"),
    (["inspect", "--image", "--size", "busybox"], "--size has no effect on an image"),
    (["inspect", "--image", "--config", "busybox"], "--image has no effect with --config"),
    (["images", "--keyspace", "k"], "--keyspace has no effect on images"),
    (["du", "--keyspace", "k"], "--keyspace has no effect on du"),
    (["--json", "--version"], "--json has no effect"),
    (["unshare", "--keyspace", "k", "true"], "--keyspace has no effect on the commands inside"),
])
def test_an_option_without_effect_is_named(store, busybox, arguments, words):
    [line] = warning(store, *arguments).splitlines()
    assert words in line


def test_export_to_a_file_has_a_json_result(store, scratch):
    chain_id = store.import_tar(layer("x"))
    assert store.json("export", "-o", scratch / "x.tar", chain_id) == {"output": str(scratch / "x.tar")}
    assert store.output("--json", "export", "-o", "/dev/stdout", chain_id) == layer("x")


def test_the_service_refuses_an_option_twice(bus, service, store):
    result = bus.attempt("call", NAME, PATH, NAME, "CreateLayer", "ssa{sv}", "job", "", "2",
                         "volatile", "b", "true", "volatile", "b", "false")
    assert result.returncode != 0 and 'the option "volatile" is given twice' in result.stderr
    assert store.names() == []


def test_laminad_names_the_option_that_it_overrides(scratch):
    result = subprocess.run(["laminad", "--root", scratch / "a", "--root", scratch / "b", "--version"],
                            capture_output=True, text=True)
    assert f'--root "{scratch}/b" overrides the earlier "{scratch}/a"' in result.stderr
