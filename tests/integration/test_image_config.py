# SPDX-License-Identifier: Apache-2.0
"""Whatever is made from an image keeps its platform and settings, and no other image's."""
import json
import os
import signal

import pytest

from support import needs_crash_points, tars
from support.images import Image, docker_archive, layer, pack, refuses, unpack
from support.tars import digest

HISTORY = {"created": "2020-01-02T03:04:05Z", "history": [{"created_by": "ADD"}]}
APP = Image("base", arch="arm/v6", config={"Cmd": ["serve"], "User": "1000"}, **HISTORY)
TWIN = Image("base", config={"Cmd": ["sh"], "User": "root"})
EMPTY = Image(arch="s390x", config={"Env": ["A=b"]})


def add(store, image, tag):
    return store.import_tar(pack(docker_archive((image, [tag]))))


def essence(config):
    return {key: json.loads(config).get(key) for key in ("os", "architecture", "variant", "config")}


def essence_of(store, ref):
    return essence(store.output("inspect", "--config", ref))


def kept_configs(store):
    """Those of removed images."""
    return [path for path in store.root.glob("layers/*/config-*") if path.stat().st_nlink == 1]


def by_commit(store, *options):
    store.run("create", "job", "app")
    yield
    store.run("commit", *options, "--tag", "made", "job")


def by_flattening(store):
    yield from by_commit(store, "--flatten")


def by_import(store):
    store.import_tar(layer("more"), "--parent", "app", "--tag", "made")
    yield


def by_tagging_a_layer(store):
    top = store.import_tar(layer("most"), "--parent", store.import_tar(layer("more"), "--parent", "app"))
    yield
    store.run("tag", top, "made")


def by_committing_on_a_layer(store):
    store.run("create", "job", store.import_tar(layer("more"), "--parent", "app"))
    yield
    store.run("commit", "--tag", "made", "job")


def by_exporting_a_layer(store):
    top = store.import_tar(layer("more"), "--parent", "app")
    yield
    store.import_tar(store.output("export", "--format", "oci", top), "--tag", "made")


@pytest.mark.parametrize("way", [by_commit, by_flattening, by_import, by_tagging_a_layer,
                                 by_committing_on_a_layer, by_exporting_a_layer])
@pytest.mark.parametrize("image", [APP, EMPTY], ids=["twin", "no-layers"])
def test_settings_outlive_the_image(client, way, image):
    add(client, image, "app")
    add(client, TWIN, "twin")
    for _ in way(client):
        client.run("rm", "app")
        assert digest(image.config) not in [it["digest"] for it in client.json("images")]
    assert essence_of(client, "made") == essence(image.config)


def test_an_added_layer_has_its_history_and_no_time(store):
    add(store, APP, "app")
    first, second = (store.json("import", "--parent", "app", "--tag", tag, "-", input=layer("more"))
                     for tag in ("one", "two"))
    assert first["digest"] == second["digest"]
    assert json.loads(store.output("inspect", "--config", "one"))["history"] == [
        {"created_by": "ADD"}, {"created": HISTORY["created"], "created_by": "lamina import"}]


def test_a_chain_id_stands_for_the_image_of_its_time(client):
    client.run("create", "before", client.import_tar(APP.layers[0]))
    chain_id = add(client, APP, "app")
    client.run("create", "one", chain_id)
    client.run("tag", chain_id, "again")
    assert client.output("inspect", "--config", "again") == APP.config

    add(client, TWIN, "twin")
    client.run("create", "several", chain_id)
    refuses(client, "tag", chain_id, "x", cause="several images")
    client.fails("commit", "--flatten", chain_id, cause="several images")
    refuses(client, "import", "--parent", chain_id, "--tag", "x", "-", input=layer("x"),
            cause="several images")

    client.run("rm", "app", "again")
    client.fails("commit", "several", cause="--image.*several images")
    for job, options, settings in (("before", [], {}), ("one", [], essence(APP.config)["config"]),
                                   ("several", ["--image", "twin"], essence(TWIN.config)["config"])):
        client.run("commit", *options, "--tag", "made", job)
        assert essence_of(client, "made")["config"] == settings


def test_one_layer_on_two_twins(store):
    add(store, APP, "app")
    add(store, TWIN, "twin")
    top, = {store.import_tar(layer("more"), "--parent", parent) for parent in ("app", "twin")}
    refuses(store, "tag", top, "made", cause="several images")


def test_a_part_of_an_image_is_not_made_from_the_one_below(store):
    add(store, APP, "app")
    add(store, Image("base", "middle", "top"), "other")
    store.run("tag", Image("base", "middle").chain_id, "made")
    assert essence_of(store, "made")["config"] == {}


def test_a_config_is_kept_only_while_it_is_needed(store):
    add(store, Image("base", author="keeps the layer"), "keeper")
    add(store, APP, "app")
    store.run("create", "job", "app")
    store.run("rm", "app")
    assert store.output("inspect", "--config", "job") == APP.config
    store.run("check", "--deep")

    for needed in [APP.config], []:
        add(store, TWIN, "twin")
        store.run("rm", "twin")
        assert [path.read_bytes() for path in kept_configs(store)] == needed
        store.attempt("rm", "job")


@needs_crash_points
@pytest.mark.parametrize("point, created", [("link-added", False), ("slot-committed", True)])
def test_an_image_that_is_removed_during_a_create(store, point, created):
    add(store, APP, "app")
    add(store, TWIN, "twin")
    with store.start("create", "job", "app", env={"LAMINA_STOP_AT": point}) as process:
        try:
            assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
            store.run("rm", "app")
            process.send_signal(signal.SIGCONT)
            assert (process.wait() == 0) == created == ("job" in store.names())
        finally:
            process.kill()
    assert not created or store.output("inspect", "--config", "job") == APP.config


def test_an_image_of_the_first_release_leaves_its_config_too(store):
    add(store, APP, "app")
    os.unlink(*store.root.glob("layers/*/config-*"))
    store.run("create", "job", "app")
    store.run("rm", "app")
    assert store.output("inspect", "--config", "job") == APP.config


def test_a_lost_config_is_not_guessed(store):
    add(store, APP, "app")
    add(store, TWIN, "twin")
    store.run("create", "job", "app")
    store.run("rm", "app")
    os.unlink(*kept_configs(store))  # as if the first release had added and removed the image
    store.fails("commit", "job", cause="--image.*is gone")


def test_run_by_chain_id(client):
    files = tars.make_tar(*tars.busybox_entries())
    chain_id = add(client, Image(files, config={"Env": ["WHO=first"]}), "first")
    show = "run", chain_id, "--", "sh", "-c", "echo $WHO"
    result = client.attempt(*show)
    assert (result.stdout, result.stderr) == (b"first\n", b"")

    add(client, Image(files, config={"Env": ["WHO=second"]}), "second")
    result = client.attempt(*show)
    assert (result.returncode, result.stdout) == (0, b"\n") and b"several images" in result.stderr

    for command in "run", "exec":
        result = client.attempt(command, "--commit", "made", chain_id, "--", "echo", "work")
        assert (result.returncode, result.stdout) == (125, b"") and b"several images" in result.stderr


def test_export_of_a_layer_has_all_its_diff_ids(store):
    add(store, APP, "app")
    top = store.import_tar(layer("more"), "--parent", "app")
    files = unpack(store.output("export", "--format", "docker", top))
    config = json.loads(files[json.loads(files["manifest.json"])[0]["Config"]])
    assert config["rootfs"]["diff_ids"] == [digest(layer("base")), digest(layer("more"))]


def test_on_the_bus(store, connection):
    add(store, TWIN, "twin")
    store.import_tar(pack(APP.layout("app")))
    identity = connection.call("GetImageIdentity", "sa{sv}", "app", {})
    assert identity == ("linux/arm/v6", digest(APP.manifest), "")

    # The tag says which of the two images on the layer is meant.
    connection.wait(connection.call("CommitLayer", "sa{sv}", "app", {"flatten": True, "tag": "flat"}))
    assert essence_of(store, "flat") == essence(APP.config)
