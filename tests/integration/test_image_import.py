# SPDX-License-Identifier: Apache-2.0
"""Importing OCI layouts and docker archives, and telling them from layers."""
# ctest-labels: threads
import bz2
import gzip
import lzma
import os
import signal

import pytest

from support import tars
from support.images import (DOCKER, FULL_NAME, HOST, INDEX, MANIFEST, NAME, OCI, Image, blob_path, descriptor,
                            docker_archive, encode, files_of, index, layer, layout, pack, refuses, state_of,
                            tags_of, tool, unfold)
from support.system import wait_until
from support.tars import digest

APP = Image("a", "b", "c")
FORMATS = {"oci": APP.layout("app:1"), "docker": docker_archive((APP, ["app:1"]))}
COMPRESSORS = {"plain": bytes, "gzip": gzip.compress, "xz": lzma.compress, "bzip2": bz2.compress,
               "zstd": lambda data: tool("zstd", input=data)}


@pytest.fixture(params=["file", "pipe"])
def feed(request, store, scratch):
    """Imports bytes in each way, and returns the output."""
    def run(data, *options):
        (scratch / "input").write_bytes(data)
        return store.run("import", *options, scratch / "input")
    return run if request.param == "file" else store.import_tar


@pytest.mark.parametrize("compression", COMPRESSORS)
@pytest.mark.parametrize("kind", FORMATS)
def test_archive(store, feed, kind, compression):
    assert feed(COMPRESSORS[compression](pack(FORMATS[kind]))) == APP.chain_id
    assert tags_of(store) == ["app:1"]
    assert files_of(store, "app:1") == ["a", "b", "c"]


@pytest.mark.parametrize("kind", FORMATS)
def test_directory(store, scratch, kind):
    result = store.json("import", "--tag", "mine", "--label", "team=ci",
                        unfold(FORMATS[kind], scratch / "image"))
    assert (result["chain_id"], result["digest"]) == (APP.chain_id, digest(APP.config))
    assert result["tags"] == ["app:1", "mine"]
    assert store.json("images")[0]["labels"] == {"team": "ci"}


def test_removing_the_image_removes_its_layers(store):
    before = store.contents()
    store.import_tar(pack(FORMATS["oci"]))
    store.run("rm", "app:1")
    assert store.contents() == before


def test_linked_blobs(store, scratch):
    directory = unfold(FORMATS["oci"], scratch / "image")
    (directory / "blobs").rename(scratch / "shared")
    (directory / "blobs").symlink_to(scratch / "shared")
    assert store.run("import", directory) == APP.chain_id


def test_manifest_with_paths_of_its_own(feed):
    image = Image("a", "b", "a", "b")
    paths = ["./one.tgz", "deep/../two.tar", "again/layer.tar", "hard.tar"]
    files = {"./manifest.json": encode([{"Config": "config.json", "RepoTags": None, "Layers": paths}]),
             "./config.json": image.config, "one.tgz": image.packed[0], "two.tar": image.layers[1]}
    links = tars.symlink("again/layer.tar", "../one.tgz"), tars.hardlink("hard.tar", "two.tar")
    assert feed(pack(files, *links)) == image.chain_id


def test_empty_and_repeated_layers(store):
    image = Image("a", bytes(1024), "a", bytes(1024), "b")
    assert store.import_tar(pack(image.layout("app"))) == image.chain_id
    assert store.json("status")["layers"] == 5


def test_image_without_layers(store):
    image = Image()
    assert store.import_tar(pack(image.layout("nothing"))) == digest(image.config)
    assert tags_of(store) == ["nothing"]


def test_upper_layers_that_finish_first(store):
    image = Image(tars.make_tar(tars.file("big", bytes(range(256)) * 80000), tars.file("gone")),
                  tars.make_tar(tars.whiteout("gone"), tars.hardlink("same", "big")), *map(str, range(30)))
    assert store.import_tar(pack(image.layout("app"))) == image.chain_id
    assert files_of(store, "app") == sorted(["big", "same", *map(str, range(30))])


def test_unknown_files_and_types(store, feed):
    image = Image("a", docker_types=True)
    chart = Image("b")
    chart.document["config"]["mediaType"] = "application/vnd.cncf.helm.config.v1+json"
    entries = [descriptor("application/xml", b"<absent/>"), chart.entry("chart"), image.entry("app")]
    files = {
        "README": b"hello", "manifest.json": b"{", **layout(entries, image.blobs + chart.blobs), "z/y": b""
    }
    assert feed(pack(files)) == image.chain_id
    assert tags_of(store) == ["app"]


def test_docker_25(store):
    image = Image("a", compress=False)
    entry = image.entry(annotations={FULL_NAME: "docker.io/library/app:1", NAME: "1"})
    docker = [{
        "Config": blob_path(image.config), "RepoTags": ["app:1", "app:2"],
        "Layers": [blob_path(image.layers[0])]
    }]
    store.import_tar(pack(layout([entry], image.blobs) | {"manifest.json": encode(docker)}))
    assert tags_of(store) == ["app:2", "docker.io/library/app:1"]

    store.run("rm", "app:1", "app:2")
    saved_by_id = layout(None, image.blobs) | {"manifest.json": encode(docker)}
    assert store.import_tar(pack(saved_by_id)) == image.chain_id


@pytest.mark.parametrize("kind", FORMATS)
def test_several_images(store, kind):
    one, two = Image("base", "one"), Image("base", "two")
    data = pack(docker_archive((one, ["one:1", "one:2"]), (two, ["two:1"])) if kind == "docker" else
                layout([one.entry("one:1"), two.entry("two:1"), one.entry("one:2")], one.blobs + two.blobs))

    refuses(store, "import", "--tag", "x", "-", input=data, cause="several images.*--image")
    refuses(store, "import", "--image", "three", "-", input=data, cause='no image named "three"')
    assert store.import_tar(data, "--image", "two:1") == two.chain_id
    assert store.import_tar(data).split() == [one.chain_id, two.chain_id]
    assert tags_of(store) == ["one:1", "one:2", "two:1"]
    assert store.json("status")["layers"] == 3


def test_nameless_images(store):
    one, two = Image("one"), Image("two")
    files = layout([one.entry(stated=True), two.entry(stated=True)], one.blobs + two.blobs)
    assert store.import_tar(pack(files)).split() == [one.chain_id, two.chain_id]


def test_name_that_cannot_be_a_tag(store):
    result = store.attempt("import", "-", input=pack(APP.layout("evil\x1b[2J")))
    assert result.returncode == 0 and b"cannot be a tag" in result.stderr and b"\x1b" not in result.stderr
    assert tags_of(store) == []


PLATFORMS = {arch: Image(arch.replace("/", "-"), arch=arch) for arch in ("s390x", "arm/v6", "arm/v7", HOST)}


def multi_platform(held, nested=True, stated=True):
    attestation = Image(b"{}", arch="unknown", compress=False)
    attestation.platform["os"] = "unknown"
    entries = [attestation.entry(stated=True), *(image.entry(stated=stated) for image in PLATFORMS.values())]
    blobs = [data for arch in held for data in PLATFORMS[arch].blobs] + attestation.blobs
    for _ in range(2 * nested):
        blobs.append(index(entries))
        entries = [descriptor(INDEX, blobs[-1])]
    return layout(entries, blobs)


@pytest.mark.parametrize("nested, stated", [(True, True), (True, False), (False, True)])
def test_platform_choice(store, nested, stated):
    data = pack(multi_platform(PLATFORMS, nested, stated))
    assert store.import_tar(data) == PLATFORMS[HOST].chain_id
    for asked, chosen in ("linux/arm/v6", "arm/v6"), ("linux/arm/v8", "arm/v7"), ("s390x", "s390x"):
        assert store.import_tar(data, "--platform", asked) == PLATFORMS[chosen].chain_id
    refuses(store, "import", "--platform", "linux/riscv64", "-", input=data,
            cause="no image for linux/riscv64, only for linux/s390x, linux/arm/v6")


def test_blobs_for_one_platform_only(store):
    assert store.import_tar(pack(multi_platform([HOST]))) == PLATFORMS[HOST].chain_id

    files = multi_platform(["s390x"]) | {blob_path(PLATFORMS[HOST].manifest): PLATFORMS[HOST].manifest}
    result = store.attempt("import", "-", input=pack(files))
    assert result.stdout.decode().strip() == PLATFORMS["s390x"].chain_id
    assert b"the image is for linux/s390x" in result.stderr


WEB_MANIFEST = encode({"name": "app", "icons": []})
LAYERS = {
    "root filesystem": {**FORMATS["docker"], "etc/hostname": b"box"},
    "web application": {"manifest.json": WEB_MANIFEST, "index.json": b"[]", "index.html": b""},
    "only a manifest": {"manifest.json": WEB_MANIFEST},
    "only an index": {"index.json": index([])},
    "manifest of another archive": {"manifest.json": FORMATS["docker"]["manifest.json"], "notes": b""},
    "layout in a directory": {"srv/" + path: data for path, data in FORMATS["oci"].items()},
    "many files": {f"data/{n}": b"" for n in range(1100)},
    "large file": {"index.json": b"{}", "data.bin": bytes(17 << 20)},
}


@pytest.mark.parametrize("case", LAYERS)
def test_layer_is_no_image(feed, case):
    data = pack(LAYERS[case])
    assert feed(data) == digest(data)
    assert feed(gzip.compress(data, 1)) == digest(data)


def test_format_overrides(store):
    data = pack(FORMATS["oci"])
    assert store.import_tar(data, "--format", "layer") == digest(data)
    assert store.import_tar(pack({"etc/notes": b"", **FORMATS["oci"]}), "--format", "image") == APP.chain_id
    refuses(store, "import", "--parent", "app:1", "-", input=data,
            cause="cannot have a parent.*--format layer")


def with_manifest(change):
    image = Image("a", "b")
    change(image.document)
    return image.layout("app")


def replaced(files, old, new):
    return {
        path: new if data == old else data
        for path, data in files.items() if new is not None or data != old
    }


def nested(depth, width=1):
    blobs, entries = list(APP.blobs), [APP.entry()]
    for _ in range(depth):
        blobs.append(index(entries * width))
        entries = [descriptor(INDEX, blobs[-1])]
    return layout(entries, blobs)


def docker_with_layers(*paths):
    image = Image("a")
    return {
        "config.json": image.config, "manifest.json": encode([{"Config": "config.json", "Layers": paths}])
    }


OTHER_HEADER = APP.packed[2][:9] + b"\x07" + APP.packed[2][10:]
BROKEN = {
    "blob digest": (replaced(FORMATS["oci"], APP.packed[2], OTHER_HEADER),
                    r"layer 3 \(sha256:.*wrong digest"),
    "blob size": (replaced(FORMATS["oci"], APP.packed[1], APP.packed[1][:-9]), "layer 2 .*(size|cut short)"),
    "missing blob": (replaced(FORMATS["oci"], APP.packed[2], None), "layer 3 .*does not hold it"),
    "missing config": (replaced(FORMATS["oci"], APP.config, None), "config sha256:.*does not hold it"),
    "missing manifest": (replaced(FORMATS["oci"], APP.manifest, None), "manifest sha256:.*does not hold it"),
    "config digest": (replaced(FORMATS["docker"], APP.config, APP.config + b" "),
                      r"config \w+.json: wrong digest"),
    "diff id": (replaced(FORMATS["docker"], APP.layers[2], layer("x")),
                r"layer 3 \(\w+/layer.tar\).*sha256:"),
    "layer count": (with_manifest(lambda it: it["layers"].pop()), "2 diff_ids, but the manifest has 1"),
    "digest as path": (with_manifest(lambda it: it["layers"][0].update(digest="sha256:../../x")),
                       "not a sha256"),
    "encrypted": (with_manifest(lambda it: it["layers"][0].update(mediaType=OCI + "layer.v1.tar+encrypted")),
                  "encrypted"),
    "bad entry": (Image("a", tars.make_tar(tars.hardlink("link", "nowhere"))).layout(), 'layer 2 .*"link"'),
    "bad JSON": (FORMATS["oci"] | {"index.json": b'{\n"manifests": ['},
                 "index.json: not valid JSON at line 2"),
    "no index": (replaced(FORMATS["oci"], FORMATS["oci"]["index.json"], None),
                 "no index.json or manifest.json"),
    "empty index": (layout([], []), "lists no manifest"),
    "future layout": (FORMATS["oci"] | {"oci-layout": b'{"imageLayoutVersion":"2.0.0"}'}, 'version "2.0.0"'),
    "schema 1": (layout([descriptor(DOCKER + "distribution.manifest.v2+json", b'{"fsLayers":[]}')],
                        [b'{"fsLayers":[]}']), "schema 1"),
    "path outside": (docker_with_layers("../layer.tar"), "leads out of the archive"),
    "large manifest": (layout([descriptor(MANIFEST, bytes(5 << 20))], [bytes(5 << 20)]), "limit of 4 MiB"),
    "deep indexes": (nested(9), "nested deeper than the limit of 8"),
    "wide indexes": (nested(6, width=10), "limit of 4096 manifests"),
    "many layers": (Image(*[bytes(1024)] * 501).layout(), "501 layers"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_broken_image(store, scratch, case):
    files, cause = BROKEN[case]
    (scratch / "broken.tar").write_bytes(pack(files))
    refuses(store, "import", scratch / "broken.tar", cause='broken.tar": .*' + cause)


def test_broken_archive(store, scratch):
    data = pack(FORMATS["docker"])
    refuses(store, "import", "-", input=data[:3000],
            cause="standard input: .*layer.tar.*cut short at byte 3000")
    refuses(store, "import", "-", input=gzip.compress(data)[:-4], cause="gzip stream is cut short")
    refuses(store, "import", "-", input=pack(docker_with_layers("x.tar"), tars.symlink("x.tar", "x.tar")),
            cause="loop")
    refuses(store, "import", scratch, cause="directory is not an image")
    refuses(store, "import", scratch / "absent", cause='cannot open ".*absent": No such file')

    os.mkfifo(unfold(docker_with_layers("fifo"), scratch / "image") / "fifo")
    refuses(store, "import", scratch / "image", cause="not a regular file")


def test_second_image_broken(store):
    good, bad = Image("good"), Image("bad")
    files = replaced(docker_archive((good, ["good:1"]), (bad, ["bad:1"])), bad.layers[0], layer("other"))
    refuses(store, "import", "-", input=pack(files), cause="layer 1")


def test_tag_or_label_refused(store):
    store.run("create", "app:1")
    refuses(store, "import", "-", input=pack(FORMATS["oci"]), cause='"app:1": a layer of that name')
    refuses(store, "import", "--label", "k=" + "v" * 70000, "-", input=pack(APP.layout()), cause="label")


def test_size_limit_is_for_the_whole_image(store):
    data = pack(Image(layer("a", 60000), layer("b", 60000)).layout())
    refuses(store, "import", "--max-size", "100K", "-", input=data, cause="limit of 102400 bytes")
    store.import_tar(data, "--max-size", "200K")


def test_interrupt_while_spooling(store):
    before = state_of(store)
    reader, writer = os.pipe()
    with store.start("import", "-", stdin=reader) as process, open(writer, "wb", buffering=0) as pipe:
        os.close(reader)
        pipe.write(pack(FORMATS["docker"])[:5000])

        def spool():
            paths = (os.path.realpath(entry) for entry in os.scandir(f"/proc/{process.pid}/fd"))
            return [path for path in paths if path.startswith(f"{store.root}/#")]
        wait_until(spool, "a nameless file in the store")
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
    assert state_of(store) == before


def test_ten_importers_unpack_each_layer_once(store, scratch):
    image = Image(*(layer(name, 1 << 20) for name in "abcd"))
    directory = unfold(image.layout("app"), scratch / "image")
    store.run("status")

    # A shell's figures include those of the children that it has waited for.
    counting = ["sh", "-ec", '"$@"; sed -n "s/^wchar: //p" /proc/$$/io', "sh"]
    # ThreadSanitizer writes a file of its own in each process.
    idle = int(store.start("status", prefix=counting).communicate()[0].split()[-1])
    processes = [store.start("import", directory, prefix=counting) for _ in range(10)]
    results = [process.communicate()[0].decode().split() for process in processes]
    assert [chain for chain, _ in results] == [image.chain_id] * 10
    assert round(sum(int(written) - idle for _, written in results) / (1 << 20)) == 4
    assert store.json("status")["layers"] == 4
