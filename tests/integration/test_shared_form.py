# SPDX-License-Identifier: Apache-2.0
"""Layers in which equal files are one file: what is shared, what that frees, and what a mount shows."""
import os
import random
import shutil
import signal
import tarfile

import pytest

from support import needs_crash_points
from support.forms import (check_images, data_files, disk_used, layer_directory, loop_devices, store_of_form)
from support.system import wait_until
from support.tars import directory, entry, file, hardlink, make_tar, opaque, symlink, whiteout
from support.trees import describe, import_stack, names

SIZES = [1, 4096, 8192, 8193, 70000, 2 << 20, (2 << 20) + 1]  # around each change of the way they are written


@pytest.fixture
def store(scratch):
    made = store_of_form(scratch / "store", "shared")
    yield made
    made.assert_settled()


def content(seed, size=50000):
    return random.Random(seed).randbytes(size)


def inodes(store, ref):
    return [path.stat().st_ino for path in data_files(store, ref)]


def test_equal_files_are_one_file_whatever_their_names_and_attributes(store):
    first = import_stack(store, [file(f"a/{size}", content(size, size)) for size in SIZES])
    second = import_stack(store, [file(f"b/{size}", content(size, size), mode=0o4711, uid=7, mtime=5)
                                  for size in SIZES])
    assert inodes(store, first) == inodes(store, second)
    assert store.inspect(second)["form"] == store.json("status")["layer_form"] == "shared"

    for top, name, wanted in (first, "a", (0o100644, 0, 1700000000)), (second, "b", (0o104711, 7, 5)):
        for size in SIZES:
            path = store.mount(top) / name / str(size)
            status = path.stat()
            assert (status.st_mode, status.st_uid, status.st_mtime, status.st_nlink) == (*wanted, 1)
            assert path.read_bytes() == content(size, size)


def test_files_that_differ_in_one_byte_are_not_shared(store):
    first = import_stack(store, [file(str(size), content(size, size)) for size in SIZES])
    second = import_stack(store, [file(str(size), content(size, size)[:-1] + b"\xff") for size in SIZES])
    assert not set(inodes(store, first)) & set(inodes(store, second))


def test_equal_files_of_one_layer_stay_apart_in_a_mount(store):
    top = import_stack(store, [*(file(f"d/{n}", "same") for n in range(300)), hardlink("link", "d/0")])
    assert len(set(inodes(store, top))) == 1

    store.run("create", "work", top)
    root = store.mount("work")
    assert len({path.stat().st_ino for path in (root / "d").iterdir()}) == 300
    assert (root / "link").samefile(root / "d/0") and (root / "link").stat().st_nlink == 2
    assert {path.stat().st_dev for path in (root, root / "d", root / "d/1")} == {root.stat().st_dev}

    before = (root / "d/1").stat().st_ino
    with open(root / "d/1", "a") as appended:
        appended.write(" but for this")
    assert [(root / name).read_text() for name in ("d/1", "d/2")] == ["same but for this", "same"]
    assert (root / "d/1").stat().st_ino == before
    assert store.run("diff", "work").splitlines() == ["C /d", "C /d/1"]


def test_a_file_with_all_the_links_that_it_can_have_is_written_again(store):
    first = import_stack(store, [file("f", "popular")])
    (store.root.parent / "links").mkdir()
    with pytest.raises(OSError, match="Too many links"):
        for number in range(70000):
            os.link(data_files(store, first)[0] if number == 0 else store.root.parent / "links/0",
                    store.root.parent / f"links/{number}")

    second = import_stack(store, [file("g", "popular"), file("h", "popular")])
    assert len(set(inodes(store, second))) == 1 and inodes(store, second)[0] != inodes(store, first)[0]


def test_any_surviving_layer_can_be_the_donor(store):
    """There are enough layers for the index to be merged several times."""
    tops = [import_stack(store, [file("common", content("common")), file("own", content(n))])
            for n in range(16)]
    assert len(list((store.root / "donors").iterdir())) <= 6
    for top in tops[:5] + tops[6:]:
        store.run("rm", top)

    again = import_stack(store, [file("x", content("common")), file("y", content(5)), file("z", content(6))])
    assert inodes(store, again)[:2] == inodes(store, tops[5])
    assert (store.mount(tops[5]) / "common").read_bytes() == content("common")


def test_a_commit_shares_its_files(store):
    donor = import_stack(store, [file("f", content(1))])
    store.run("create", "work", import_stack(store, [file("base")]))
    (store.mount("work") / "copy").write_bytes(content(1))
    assert inodes(store, store.run("commit", "work")) == inodes(store, donor)


def test_du_and_prune_count_what_a_removal_frees(store):
    common = [file(f"common/{n}", content(n, 100000)) for n in range(20)]
    for night in range(3):
        store.import_tar(make_tar(*common, file("own", content(-night - 1, 300000))),
                         "--tag", f"night-{night}")
    empty = 2 * 4096  # layers/ and data/ themselves
    space = store.json("du")
    images = 3 * 2 * 4096  # a directory and a config each
    assert space["size"] == disk_used(store) - empty - images
    assert space["saved_size"] == 2 * 20 * 102400 and space["shared_size"] == 20 * 102400
    assert {item["size"] for item in space["items"]} == {store.inspect("night-0")["disk_size"]}
    assert [row["own_size"] for row in store.json("tree")] == [item["own_size"] for item in space["items"]]

    before = disk_used(store)
    pruned = store.json("prune", "--keep-bytes", space["size"] - 1)
    assert [item["tags"] for item in pruned["evicted"]] == [["night-0"]]
    assert pruned["freed_size"] == space["items"][0]["own_size"] == before - disk_used(store) - images // 3
    assert store.json("prune", "--keep-bytes", "0")["freed_size"] == pruned["remaining_size"]
    assert not [*(store.root / "data").iterdir(), *(store.root / "donors").iterdir()]


def varied_stack():
    xattr = {"SCHILY.xattr.user.note": "x" * 3000}
    yield [directory(".", mode=0o750, pax_headers=xattr), directory("empty"), file("!", "before the dots"),
           *(file(f"wide/{'n' * (n % 200 + 1)}-{n}", str(n)) for n in range(700)),
           *(symlink(f"links/{n}", "t" * n) for n in (1, 3900, 4031, 4032, 4033, 4095)),
           symlink("links/both", "t" * 2000, pax_headers={"SCHILY.xattr.trusted.note": "y" * 2500}),
           file("pair/a", "paired"), hardlink("pair/b", "pair/a"), hardlink("pair/c", "pair/a"),
           entry("disk", tarfile.BLKTYPE, devmajor=259, devminor=70000), entry("fifo", tarfile.FIFOTYPE),
           file("gone/deep/f", "x"), file("opaque/old", "x")]
    yield [whiteout("pair/c"), whiteout("gone"), opaque("opaque"), file("opaque/new", "y"),
           hardlink("copied", "wide/n-0"), file("wide/n-200", "replaced", pax_headers=xattr)]
    for level in range(40):
        yield [file(f"levels/{level}", str(level)), whiteout(f"wide/{'n' * (level + 2)}-{level + 1}")]


def test_both_forms_show_the_same_tree(store, scratch):
    plain = store_of_form(scratch / "plain", "directory")
    layers = [make_tar(*entries) for entries in varied_stack()]
    tops = [import_stack(each, *layers) for each in (store, plain)]
    shared, wanted = store.mount(tops[0]), plain.mount(tops[1])
    assert describe(shared) == describe(wanted)
    assert [(shared / name).lstat().st_nlink for name in ("pair/a", "copied", "empty")] == [3, 1, 2]
    assert os.stat(shared / "wide/..").st_ino == os.stat(shared).st_ino
    assert check_images(store) == len(layers) + 1

    for command in ["diff", tops[0]], ["commit", "--flatten", tops[0]]:
        assert store.run(*command) == plain.run(*command)
    assert [(layer["size"], layer["inodes"]) for layer in store.json("ls", "--all")] == \
        [(layer["size"], layer["inodes"]) for layer in plain.json("ls", "--all")]


def test_no_layer_reads_another_layers_files(store):
    secret = import_stack(store, [file("secret", "another tenant's")])
    redirect = f"/{layer_directory(store, secret).name}/1"
    marks = {"SCHILY.xattr.trusted.overlay.metacopy": "", "SCHILY.xattr.trusted.overlay.redirect": redirect}
    top = store.import_tar(make_tar(file("f", "my own file here", pax_headers=marks),
                                    file("empty", pax_headers=marks), file(redirect[1:], "mine too")))
    root = store.mount(top)
    assert [(root / name).read_text() for name in ("f", "empty", redirect[1:])] == \
        ["my own file here", "", "mine too"]
    assert (store.mount(secret) / "secret").read_text() == "another tenant's"
    assert names(store.mount(secret)) == ["secret"]


def test_mounts_share_one_loop_device_which_goes_with_the_last(store):
    top = import_stack(store, [file("a", "1")], [file("b", "2")])
    for name in "xyz":
        store.run("create", name, top)
        assert (store.mount(name) / "a").read_text() == "1"
    assert len(loop_devices(store)) == 1
    for name in "xyz":
        store.run("umount", name)
    wait_until(lambda: not loop_devices(store), "the loop device to go")


def test_a_lone_mount_needs_no_loop_device(store):
    top = import_stack(store, [file("a", "1")], [file("b", "2")])
    for name in "xy":
        store.run("create", name, top)
        assert (store.mount(name) / "a").read_text() == "1"
        assert not loop_devices(store)
        store.run("umount", name)


def test_the_flattened_image_is_only_a_cache(store):
    top = import_stack(store, [file("a", "1")], [file("b", "2")])
    image = layer_directory(store, top) / "shared/flattened.erofs"
    store.run("exec", top, "--", "true")
    made = image.read_bytes()

    with open(image, "r+b") as damaged:
        damaged.seek(len(made) - 4096)
        damaged.write(b"damage")
    assert b"merged metadata" in store.attempt("check", "--deep").stdout
    store.run("check", "--deep", "--repair")
    assert not image.exists()
    assert names(store.mount(top)) == ["a", "b"] and image.read_bytes() == made


@pytest.mark.parametrize("damage", [lambda path: os.truncate(path, 10), lambda path: os.truncate(path, 60000),
                                    lambda path: path.write_bytes(content("other"))],
                         ids=["shorter", "longer", "changed"])
def test_healing_one_layer_heals_all_that_share_the_file(store, damage):
    tars = [make_tar(file("common", content(0)), file("own", str(n))) for n in range(3)]
    tops = [store.import_tar(data) for data in tars]
    damage(data_files(store, tops[0])[0])

    newcomer = import_stack(store, [file("elsewhere", content(0))])
    assert store.attempt("check", "--deep", "--repair").returncode != 0
    assert [store.inspect(top)["damaged"] for top in (*tops, newcomer)] == [True, True, True, False]

    store.import_tar(tars[1])
    store.run("check", "--deep")
    assert [(store.mount(top) / "common").read_bytes() for top in tops] == [content(0)] * 3
    assert len({inodes(store, top)[0] for top in (*tops, newcomer)}) == 1


def test_a_kernel_that_cannot_mount_the_form_unpacks_it(store):
    old_kernel = {"LAMINA_LEGACY_MOUNT": "1"}
    top = import_stack(store, [file("a", "1"), file("b", "2")], [whiteout("b"), hardlink("c", "a")])
    store.run("create", "work", top)
    assert describe(store.mount("work", env=old_kernel)) == describe(store.mount(top))
    new = store.run("import", "-", input=make_tar(file("new")), env=old_kernel)
    assert store.inspect(new)["form"] == "directory"
    store.fails("convert", env=old_kernel, cause="shared form cannot be mounted here")
    store.run("check", "--deep")


@needs_crash_points
@pytest.mark.parametrize("point",
                         ["data-directory-made", "data-file-linked", "donors-added", "donors-merged"])
def test_a_killed_import_leaves_nothing(store, point):
    large = content(0, 3 << 20)
    tops = [import_stack(store, [file("f", str(n)), file("large", large)]) for n in range(6)]
    before = store.contents(), sorted(os.listdir(store.root / "data"))

    data = make_tar(file("new", "new"), file("large", large))
    result = store.attempt("import", "-", input=data, env={"LAMINA_CRASH_AT": point})
    assert result.returncode == -signal.SIGKILL
    store.run("check", "--deep")
    assert (store.contents(), sorted(os.listdir(store.root / "data"))) == before
    assert inodes(store, import_stack(store, data))[1] == inodes(store, tops[0])[1]


@needs_crash_points
def test_a_mount_that_is_killed_while_it_flattens(store):
    top = import_stack(store, [file("a", "1")], [file("b", "2")])
    result = store.attempt("mount", top, env={"LAMINA_CRASH_AT": "flattened-written"})
    assert result.returncode == -signal.SIGKILL
    assert names(store.mount(top)) == ["a", "b"]


def test_programs_run_from_it(store, busybox_tar):
    store.run("import", "--tag", "busybox", busybox_tar)
    assert store.run("run", "busybox", "--", "sh", "-c", "echo ran") == "ran"


@pytest.mark.parametrize("seed", range(3))
def test_prune_foretells_what_the_disk_gets_back(store, seed):
    """Stacks of layers that draw their files from one small pool."""
    chance = random.Random(seed)
    for number in range(6):
        layers = [[file(str(n), content(n, 20000 * n + 1)) for n in chance.sample(range(8), 3)]
                  for _ in range(chance.randint(1, 3))]
        store.run("exec", import_stack(store, *layers), "--", "true")

    directories = 2 * 4096
    while size := store.json("du")["size"]:
        assert size == disk_used(store) - directories
        foretold = store.json("prune", "--dry-run")["evicted"][0]
        store.run("rm", foretold["digest"])
        assert disk_used(store) - directories == size - foretold["own_size"]


def test_a_repair_rebuilds_the_index_and_deletes_stray_data(store):
    first = import_stack(store, [file("f", content(0))])
    shutil.rmtree(store.root / "donors")
    (store.root / "data/7000101").mkdir()
    os.link(data_files(store, first)[0], store.root / "data/7000101/1")

    assert [found["type"] for found in store.json("check", "--repair")["findings"]] == ["files", "orphan"]
    assert inodes(store, import_stack(store, [file("g", content(0))])) == inodes(store, first)
    assert data_files(store, first)[0].stat().st_nlink == 2


def test_a_client_of_the_service_converts_and_sees_what_is_saved(store, remote):
    import_stack(store, [file("a", content(0)), file("b", content(0))])
    assert remote.json("du") | {"free_bytes": 0, "free_inodes": 0} == \
        store.json("du") | {"free_bytes": 0, "free_inodes": 0, "saved_size": 53248}
    assert remote.json("config", "--layer-form", "directory")["layer_form"] == "directory"
    assert remote.json("convert") == {"converted": 1, "remaining": 0}
    assert remote.json("du")["saved_size"] == 0
