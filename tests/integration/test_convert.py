# SPDX-License-Identifier: Apache-2.0
"""Switching a store's form, and converting its layers in both directions."""
import fcntl
import os
import signal
import struct

import pytest

from support import needs_crash_points
from support.forms import FORMS, data_files, layer_directory, store_of_form
from support.tars import file, hardlink, make_tar, whiteout
from support.trees import describe, import_stack

LAYERS = [make_tar(file("a", "same"), file("b", "gone"), file("d/c", "replaced"), file("d/c", "kept")),
          make_tar(whiteout("b"), hardlink("link", "a"), file("d/e", "same"))]


def other(form):
    return FORMS[1 - FORMS.index(form)]


@pytest.fixture(params=FORMS)
def form(request, scratch):
    store_of_form(scratch / "probe", "shared")
    return request.param


@pytest.fixture
def store(scratch, form):
    made = store_of_form(scratch / "store", form)
    yield made
    made.assert_settled()


def forms(store):
    return {layer["form"] for layer in store.json("ls", "--all") if layer["diff_id"]}


def stored_forms(store):
    found = {"shared" for _ in (*store.root.glob("data/*"), *store.root.glob("layers/*/shared"))}
    return found | {"directory" for _ in store.root.glob("layers/*/tar")}


def look(store, ref):
    tree = describe(store.mount(ref))
    store.run("umount", ref)
    return tree


def test_a_setting_changes_only_new_layers(store, form):
    old = import_stack(store, LAYERS[0])
    assert store.json("config", "--layer-form", other(form))["layer_form"] == other(form)
    assert store.inspect(old)["form"] == form
    assert store.inspect(import_stack(store, [file("new", "1")]))["form"] == other(form)

    # A directory may lie on a shared layer, but not the other way round.
    child = store.import_tar(LAYERS[1], "--parent", old)
    assert store.inspect(child)["form"] == "directory"
    assert sorted(look(store, child)) == ["a", "d", "d/c", "d/e", "link"]


def test_conversion_there_and_back(store, form):
    top = import_stack(store, *LAYERS)
    wanted = look(store, top)
    for target in other(form), form:
        store.run("config", "--layer-form", target)
        assert store.json("convert") == {"converted": 2, "remaining": 0}
        assert forms(store) == stored_forms(store) == {target}
        assert look(store, top) == wanted and store.output("export", top) == LAYERS[1]
        store.run("check", "--deep")
        if target == "shared":
            assert {path.stat().st_nlink for path in data_files(store, top)} == {3}
    assert store.json("convert") == {"converted": 0, "remaining": 0}


def test_conversion_under_a_live_mount(store, form):
    top = import_stack(store, *LAYERS)
    wanted = look(store, top)
    store.run("create", "work", top)
    root = store.mount("work")

    store.run("config", "--layer-form", other(form))
    assert store.json("convert") == {"converted": 2, "remaining": 2}
    assert forms(store) == {other(form)}
    store.run("prune", "--dry-run")
    assert describe(root) == wanted

    (root / "a").write_text("changed")
    changed = describe(root)
    store.run("umount", "work")
    assert look(store, "work") == changed

    store.run("tag", top, "kept")
    store.run("rm", "work")
    store.run("prune")
    assert stored_forms(store) == {other(form)} and look(store, top) == wanted


@needs_crash_points
@pytest.mark.parametrize("point", ["rewrite-flushed", "heal-swapped", "form-added", "form-discarded"])
def test_a_killed_conversion_is_finished_by_the_next(store, form, point):
    top = import_stack(store, *LAYERS)
    wanted = look(store, top)
    store.run("config", "--layer-form", other(form))
    assert store.attempt("convert", env={"LAMINA_CRASH_AT": point}).returncode == -signal.SIGKILL
    store.run("check", "--deep")
    assert look(store, top) == wanted

    assert store.json("convert")["remaining"] == 0
    assert stored_forms(store) == {other(form)} and look(store, top) == wanted
    assert not (layer_directory(store, top) / "discarded").exists()


@needs_crash_points
def test_a_killed_switch_leaves_the_old_form(scratch):
    store_of_form(scratch / "probe", "shared")
    store = store_of_form(scratch / "store", "directory")
    result = store.attempt("config", "--layer-form", "shared", env={"LAMINA_CRASH_AT": "shared-form-enabled"})
    assert result.returncode == -signal.SIGKILL
    assert store.json("status")["layer_form"] == "directory"


def test_a_client_of_the_first_release_keeps_the_form_off(scratch):
    """That release locks the first byte alone. Later ones, such as exec here, are no obstacle."""
    store_of_form(scratch / "probe", "shared")
    store = store_of_form(scratch / "store", "directory")
    with open(store.root / "lock") as lock:
        fcntl.fcntl(lock, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_RDLCK, os.SEEK_SET, 0, 1, 0))
        store.fails("config", "--layer-form", "shared",
                    cause=f"Lamina 1.0 has the store open.*pid {os.getpid()}")
        assert struct.unpack_from("<I", (store.root / "records").read_bytes(), 16) == (0,)
        assert not {"data", "donors"} & set(os.listdir(store.root))

    top = import_stack(store, LAYERS[0])
    store.run("exec", top, "--", *store.command("config", "--layer-form", "shared"))
    assert store.json("status")["layer_form"] == "shared"
