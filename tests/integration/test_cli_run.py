# SPDX-License-Identifier: Apache-2.0
"""laminactl run."""
import json

import pytest

from support import tars
from support.system import mount_points
from support.terminal import Terminal


def import_image(store, tag, settings, start=""):
    layer = tars.make_tar(*tars.busybox_entries())
    config = {"os": "linux", "config": settings,
              "rootfs": {"type": "layers", "diff_ids": [tars.digest(layer)]}}
    manifest = [{"Config": "config.json", "RepoTags": [f"{tag}:latest"], "Layers": ["layer.tar"]}]
    store.import_tar(tars.make_tar(tars.file("manifest.json", json.dumps(manifest)),
                                   tars.file("config.json", start + json.dumps(config)),
                                   tars.file("layer.tar", layer)))


def test_changes_are_thrown_away(store, busybox):
    before = store.contents()
    assert store.run("run", "busybox", "--", "sh", "-c", "cat >/new; cat /new", input=b"hello") == "hello"
    assert "new" not in store.run("run", "busybox", "ls", "-1", "/").split()
    assert store.contents() == before and mount_points(store.root) == []


def test_exit_status(store, busybox):
    assert store.attempt("run", "busybox", "--", "sh", "-c", "exit 42").returncode == 42
    assert store.attempt("run", "busybox", "--", "sh", "-c", "kill -KILL $$").returncode == 137
    store.fails("run", "busybox", cause="no command", status=125)
    store.fails("run", "busybox", "--", "/etc/passwd", cause="Permission denied", status=126)
    store.fails("run", "busybox", "--", "python3", cause='"python3": No such file', status=127)


def test_proc_and_dev(store, busybox):
    script = "echo x >/dev/null; head -c 3 /dev/zero | wc -c; cat /proc/self/comm; ls /dev/pts /dev/fd/"
    assert store.run("run", "busybox", "--", "sh", "-ec", script).split() == [
        "3", "cat", "/dev/fd/:", "0", "1", "2", "3", "/dev/pts:", "ptmx"]


def test_the_images_links_stay_inside_it(store, busybox, scratch):
    (scratch / "outside").mkdir()
    layer = tars.make_tar(tars.symlink("work", str(scratch / "outside")), tars.whiteout("dev"),
                          tars.whiteout("proc"))
    store.import_tar(layer, "--parent", "busybox", "--tag", "linked")

    store.fails("run", "--workdir", "/work/new", "linked", "true", cause="working directory", status=125)
    assert list((scratch / "outside").iterdir()) == []
    store.run("run", "linked", "test", "-c", "/dev/null", "-a", "-d", "/proc/self")
    store.run("run", "--read-only", "linked", "true")


def test_the_images_settings(store):
    import_image(store, "app", {"Env": ["A=image", "B=image", "SECRET"], "WorkingDir": "/srv/app",
                                "Entrypoint": ["sh", "-c", 'echo "$PWD $A $B $C$SECRET $0"'],
                                "Cmd": ["default"]})
    env = {"SECRET": "mine", "C": "passed"}

    assert store.run("run", "app", env=env) == "/srv/app image image  default"
    assert store.run("run", "-e", "B=given", "-e", "C", "-w", "/tmp", "app", "--", "other",
                     env=env) == "/tmp image given passed other"
    assert store.run("run", "--entrypoint", "pwd", "app") == "/srv/app"
    assert store.run("run", "--entrypoint=", "app", "echo", "plain") == "plain"


def test_any_config_that_imports_runs(store):
    import_image(store, "app", {"env": ["A=1"], "CMD": ["sh", "-c", "echo $A"], "Labels": {"note": "\0"}},
                 start="\ufeff")
    assert store.run("run", "app") == "1"


def test_a_missing_image(store):
    store.fails("run", "app", "true", cause='^laminactl: no layer or image is named "app" .pull', status=125)


@pytest.mark.parametrize("settings, cause", [({"Env": [1]}, "Env is not"), ({"Cmd": ["a\0b"]}, "Cmd .* NUL"),
                                             (None, "no command")])
def test_unusable_settings(store, settings, cause):
    import_image(store, "app", settings)
    store.fails("run", "app", cause=cause, status=125)


def test_the_command_has_the_terminal(store, busybox):
    script = "trap 'echo caught' INT; echo ready; while ! read line; do :; done; echo got $line"
    with Terminal(store.command("run", "busybox", "--", "sh", "-c", script)) as terminal:
        terminal.expect("ready")
        terminal.type("\x03")
        terminal.expect("caught")
        terminal.type("text\n")
        assert terminal.finish() == 0
        assert b"got text" in terminal.screen and terminal.screen.count(b"caught") == 1
