# SPDX-License-Identifier: Apache-2.0
"""Damage of each kind is found, costs at most its own layer, and is mended or healed."""
import os
import shutil
import subprocess

import pytest

from support import tars
from support.forms import own_files
from support.images import Image, files_of, pack, unfold
from support.system import mount_points

BASE = tars.make_tar(tars.file("base", "the base layer"))
OTHER = tars.make_tar(tars.file("other", "another layer"))
LARGE = "note=" + "".join(map(str, range(1000)))
GARBAGE = b"\xa5" * 512
ZEROS = bytes(512)


@pytest.fixture
def filled(store):
    """The images "base" and "other", and on the first the layer "job", with a file and a large record."""
    store.import_tar(BASE, "--tag", "base")
    store.import_tar(OTHER, "--tag", "other")
    store.run("create", "--label", LARGE, "job", "base")
    (store.mount("job") / "result").write_text("precious")
    store.run("umount", "job")
    assert findings(store, "--deep") == []
    return store


def findings(store, *options):
    """The types of the problems, with a plus for each that was repaired."""
    result = store.attempt("check", *options)
    lines = result.stdout.decode().splitlines()
    found = [
        line.split(":")[0] + "+" * line.endswith(": repaired")
        for line in lines
        if not line.startswith("The store is sound")
    ]
    assert result.returncode == any(not kind.endswith("+") for kind in found), (lines, result.stderr)
    return found


def mends(store, *kinds):
    assert findings(store) == list(kinds)
    assert findings(store) == list(kinds), "a check without --repair changed something"
    assert findings(store, "--repair") == [kind + "+" for kind in kinds]
    assert findings(store, "--deep") == []


def id_of(store, ref):
    return int(store.inspect(ref)["id"])


def directory_of(store, ref):
    return store.root / "layers" / f"{id_of(store, ref):x}"


def overwrite(store, entry_id, copies, data):
    index = entry_id & 0xFFFFFF
    with open(store.root / "records", "r+b") as table:
        for copy in copies:
            table.seek((index // 8 * 2 + copy) * 4096 + index % 8 * 512)
            table.write(data)


def lose_segment(store):
    os.unlink(store.json("status")["segment"])


def assert_whole(store):
    assert files_of(store, "job") == ["base", "result"]
    assert files_of(store, "other") == ["other"]


RECORD_DAMAGE = pytest.mark.parametrize("copies", [[0], [1], [0, 1]], ids=str)
FILLINGS = pytest.mark.parametrize("data", [GARBAGE, ZEROS], ids=["garbage", "zeros"])


@RECORD_DAMAGE
@FILLINGS
def test_the_segment_mends_a_record(filled, copies, data):
    before = filled.contents()
    for ref in "base", "job":
        overwrite(filled, id_of(filled, ref), copies, data)
    mends(filled, "record", "record")
    lose_segment(filled)
    assert filled.contents() == before


@RECORD_DAMAGE
@FILLINGS
def test_a_parent_survives_its_record_and_the_segment(filled, copies, data):
    overwrite(filled, id_of(filled, "base"), copies, data)
    lose_segment(filled)
    assert_whole(filled)
    assert findings(filled, "--deep") == []


@pytest.mark.parametrize("damage", ["garbage", "zeros", "overflow file"])
def test_a_writable_layer_keeps_its_data_without_its_record(filled, damage):
    result, job = directory_of(filled, "job") / "fs/result", id_of(filled, "job")
    lose_segment(filled)
    if damage == "overflow file":
        next((filled.root / "overflow").iterdir()).write_bytes(GARBAGE)
    else:
        overwrite(filled, job, [0, 1], GARBAGE if damage == "garbage" else ZEROS)

    assert [kind for kind in findings(filled, "--deep", "--repair") if kind != "orphan+"] == ["damaged"]
    filled.run("prune")
    assert result.read_text() == "precious"
    assert (files_of(filled, "base"), files_of(filled, "other")) == (["base"], ["other"])
    filled.run("rm", f"lost+found-{job:x}")
    assert findings(filled) == []


@FILLINGS
def test_a_layer_with_a_size_limit_keeps_its_data_without_its_record(store, data):
    store.run("create", "--size", "1M", "box")
    (store.mount("box") / "result").write_text("precious")
    store.run("umount", "box")
    volume, box = directory_of(store, "box") / "volume", id_of(store, "box")
    lose_segment(store)
    overwrite(store, box, [0, 1], data)

    found = findings(store, "--repair")
    assert b"precious" in volume.read_bytes()
    assert found == ["damaged"]


@pytest.mark.parametrize("damage", [os.unlink, lambda path: path.write_bytes(GARBAGE)], ids=["gone", "bad"])
def test_the_segment_mends_an_overflow_file(filled, damage):
    before = filled.contents()
    damage(next((filled.root / "overflow").iterdir()))
    mends(filled, "record")
    lose_segment(filled)
    assert filled.contents() == before


@pytest.mark.parametrize("copy", [0, 1])
def test_one_copy_of_the_superblock(filled, copy):
    overwrite(filled, 0, [copy], GARBAGE)
    mends(filled, "superblock")


def test_both_copies_of_the_superblock(filled):
    before = filled.contents()
    overwrite(filled, 0, [0, 1], GARBAGE)
    assert filled.contents() == before
    assert findings(filled, "--deep") == []


def test_a_table_cut_short(filled):
    before = filled.contents()
    os.truncate(filled.root / "records", 512)
    assert set(findings(filled, "--repair")) == {"superblock+", "record+"}
    lose_segment(filled)
    assert filled.contents() == before


def overwrite_tombstone(store, entry_id, copy, data):
    with open(store.root / "records", "r+b") as table:
        table.seek((64 + copy) * 4096 + (entry_id & 0xFFFFFF) * 16)
        table.write(data[:16])


@FILLINGS
def test_a_removal_survives_damage_to_each_tombstone_in_turn(filled, data):
    filled.run("create", "gone")
    gone = id_of(filled, "gone")
    filled.run("rm", "gone")
    for copy in 0, 1:
        overwrite_tombstone(filled, gone, copy, data)
        lose_segment(filled)
        assert "gone" not in filled.names()
    assert findings(filled) == []


def test_a_damaged_tombstone_buries_nothing(filled):
    before = filled.contents()
    for copy in 0, 1:
        overwrite_tombstone(filled, id_of(filled, "job"), copy, GARBAGE)
    mends(filled, "record")
    overwrite_tombstone(filled, id_of(filled, "job"), 0, GARBAGE)
    lose_segment(filled)
    assert filled.contents() == before


def test_the_removed_displace_nobody_when_all_tombstones_are_damaged(filled):
    before = set(filled.names())
    filled.run("create", "web")
    filled.run("rm", filled.run("commit", "job"), "web")
    filled.run("create", "web")
    (filled.mount("web") / "result").write_text("precious")
    filled.run("umount", "web")

    lose_segment(filled)
    with open(filled.root / "records", "r+b") as table:
        table.seek(64 * 4096)
        table.write(GARBAGE * 16)
    assert set(filled.names()) == before | {"web"}
    assert files_of(filled, "web") == ["result"]
    assert findings(filled, "--deep") == []


def test_a_removed_record_that_comes_back_is_the_truth(filled):
    filled.run("create", "gone")
    table = (filled.root / "records").read_bytes()
    filled.run("rm", "gone")
    with open(filled.root / "records", "r+b") as file:
        file.write(table)
    overwrite(filled, 100, [0, 1], GARBAGE)
    mends(filled, "record")
    assert "gone" in filled.names()


def only_file(store):
    (path,) = own_files(store, "base")[0].iterdir()
    return path


TREE_DAMAGE = {
    "changed file": (lambda store: only_file(store).write_text("THE BASE LAYER"), []),
    "deleted file": (lambda store: only_file(store).unlink(), []),
    "reassembly record": (lambda store: own_files(store, "base")[1].write_bytes(GARBAGE), []),
    "deleted tree": (lambda store: shutil.rmtree(own_files(store, "base")[0]), ["files"]),
    "deleted directory": (lambda store: shutil.rmtree(directory_of(store, "base")), ["files"]),
}


@pytest.mark.parametrize("kind", TREE_DAMAGE)
def test_importing_again_heals_in_place(filled, scratch, kind):
    damage, without_reading = TREE_DAMAGE[kind]
    base = id_of(filled, "base")
    damage(filled)
    assert findings(filled) == without_reading
    assert findings(filled, "--deep", "--repair") == ["content"]

    lose_segment(filled)
    assert findings(filled) == ["damaged"]
    filled.fails("mount", "job", cause="damaged.*import it again")
    assert files_of(filled, "other") == ["other"]

    # An image's layers are known by their digests, so only the mark makes this import read one.
    filled.run("import", unfold(Image(BASE).layout("again"), scratch / "layout"))
    assert id_of(filled, "base") == base
    assert findings(filled, "--deep") == []
    assert_whole(filled)
    assert filled.output("export", "base") == BASE


def test_importing_a_tar_heals_without_a_check(filled):
    only_file(filled).write_text("THE BASE LAYER")
    filled.import_tar(BASE)
    assert findings(filled, "--deep") == []


def test_importing_an_image_heals_a_deleted_tree_without_a_check(filled):
    shutil.rmtree(directory_of(filled, "base"))
    filled.import_tar(pack(Image(BASE).layout("again")))
    assert findings(filled, "--deep") == []


def test_files_restored_by_hand_lose_the_mark(filled):
    tree, away = own_files(filled, "base")[0], filled.root.with_name("away")
    tree.rename(away)
    assert findings(filled, "--repair") == ["files"]
    away.rename(tree)
    assert findings(filled, "--deep", "--repair") == ["damaged+"]
    assert_whole(filled)


def test_an_image_config(store):
    store.import_tar(BASE, "--tag", "base")
    (config,) = (store.root / "layers").glob("*/config")
    config.write_text("{}")
    assert (findings(store), findings(store, "--deep")) == ([], ["content"])
    config.unlink()
    assert findings(store, "--deep") == ["files"]
    store.import_tar(BASE, "--tag", "base")
    assert findings(store, "--deep") == []


def test_orphans_go_but_users_data_stays(filled):
    layers = filled.root / "layers"
    shutil.copytree(directory_of(filled, "base"), layers / "7000101")
    shutil.copytree(directory_of(filled, "job"), layers / "7000102")
    (layers / "odd\x1b[2J\nname").write_text("mine")
    (filled.root / "overflow/7000103.1").touch()
    (filled.root / f"overflow/{id_of(filled, 'job'):x}.0").touch()
    assert b"\x1b" not in filled.attempt("check").stdout

    mends(filled, *["orphan"] * 5)
    assert sorted(os.listdir(filled.root / "lost+found")) == ["7000102", "odd\x1b[2J\nname"]
    assert (filled.root / "lost+found/7000102/fs/result").read_text() == "precious"
    assert_whole(filled)


def test_a_mount_removed_by_hand(filled, scratch):
    (scratch / "a place").mkdir()
    for path in filled.mount("job"), filled.mount("job", scratch / "a place"):
        subprocess.run(["umount", path], check=True)
    mends(filled, "mount", "mount")
    filled.run("rm", "job")


def test_a_covered_mount_is_sound(filled, scratch):
    (scratch / "a place").mkdir()
    filled.mount("job", scratch / "a place")
    filled.mount("other", scratch / "a place")
    assert findings(filled) == []


def test_a_mount_whose_namespace_has_ended(filled):
    filled.run("mount", "job", prefix=["unshare", "--mount"])
    mends(filled, "mount")
    assert_whole(filled)


def test_a_mount_that_is_not_recorded(filled):
    subprocess.run(
        ["mount", "--mkdir", "--bind", filled.mount("other"), directory_of(filled, "job") / "mnt"], check=True
    )
    mends(filled, "mount")
    assert mount_points(filled.root) == [directory_of(filled, "other") / "mnt"]


def test_json(filled):
    assert filled.json("check") == {"findings": [], "checked": 7, "sound": True}
    overwrite(filled, id_of(filled, "job"), [0], ZEROS)
    (finding,) = filled.json("check", "--repair")["findings"]
    assert finding == {
        "type": "record",
        "id": filled.inspect("job")["id"],
        "subject": "job",
        "message": "one copy of its record is damaged or old",
        "repaired": True,
    }
