# SPDX-License-Identifier: Apache-2.0
"""Pulls of zstd:chunked layers, which fetch only the files that the store lacks."""
# ctest-labels: threads
import base64
import functools
import json
import random
import re
import threading

import pytest

from support import LONG, tars
from support.bus import JOB, raises
from support.chunked import PREFIX, Chunked, chunked_image, segment, skippable
from support.forms import data_files, layer_directory, store_of_form
from support.images import Image, pack, refuses, skopeo, state_of, unfold
from support.registries import FakeRegistry, real_registry
from support.system import DEADLINE, wait_until
from support.tars import digest
from support.terminal import on_terminal

PULL = "pull", "--plain-http"
CHANGED = 3, 4, 30, 59


def content(number, version=0, size=6000):
    return random.Random(f"{number} {version}").randbytes(size)


def build(changed=(), count=60, size=6000):
    """A rebuild has other times throughout, and new content in the files `changed`."""
    when = {"mtime": 1700000000 + len(changed)}
    files = (tars.file(f"usr/{n}", content(n, int(n in changed), size), **when) for n in range(count))
    return tars.make_tar(tars.directory("usr", **when), *files, tars.file("empty"),
                         tars.hardlink("same", "usr/3"), tars.symlink('a"\\' + "long" * 40, "usr"))


OLD, NEW = build(), build(CHANGED)
APP = chunked_image(NEW)
BLOB = APP.packed[0]
GET_BLOB = f"GET .*{digest(BLOB)}"


@pytest.fixture
def store(store):
    store_of_form(store.root, "shared").import_tar(OLD, "--tag", "old")
    return store


@pytest.fixture
def registry():
    with FakeRegistry() as made:
        made.name = made.add(APP)
        yield made


def pull(store, name, *options, tar=NEW, warning=None):
    """The pull must give `tar`, with no warning but this one. Returns its JSON."""
    result = store.attempt("--json", *PULL, *options, name)
    errors = result.stderr.decode()
    assert result.returncode == 0 and (re.search(warning, errors) if warning else not errors), errors
    assert store.output("export", "--format", "layer", name) == tar
    return json.loads(result.stdout)


def ranges_asked(registry, pattern=GET_BLOB):
    """How many ranges each request named."""
    return [(seen.headers["Range"] or "").count("-") for seen in registry.seen(pattern)]


def hints(store, name):
    return [line.split()[3] for line in (layer_directory(store, name) / "blobs").read_text().splitlines()
            if line.split()[2] == "zstd"]


def test_only_new_files_are_fetched(store, registry):
    pulled = pull(store, registry.name)
    assert ranges_asked(registry) == [1, 3]
    assert 4 * 6000 < pulled["downloaded_bytes"] < 5 * 6000 + 8000
    assert pulled["downloaded_bytes"] + pulled["spared_bytes"] == len(BLOB)

    pairs = zip(data_files(store, "old"), data_files(store, registry.name), strict=True)
    assert tuple(n for n, (old, new) in enumerate(pairs) if not old.samefile(new)) == CHANGED
    assert hints(store, registry.name) == ["told"]
    store.run("check", "--deep")

    again = pull(store, registry.name)
    assert (again["downloaded_bytes"], again["spared_bytes"]) == (0, len(BLOB))


def test_a_terminal_is_told_what_was_spared(store, registry):
    screen = on_terminal(store.command(*PULL, registry.name))
    assert re.search(r"\d KiB downloaded, 3\d\d(\.\d)? KiB spared", screen)


def test_a_layer_with_nothing_new_costs_its_table(store, registry):
    tar = build([-1])
    pull(store, registry.add(chunked_image(tar), "same"), tar=tar)
    assert ranges_asked(registry, "blobs") == [0, 1]


def test_many_ranges_take_few_requests(store, registry):
    store.import_tar(build(count=900, size=1100))
    tar = build(range(0, 900, 2), count=900, size=1100)
    pull(store, registry.add(chunked_image(tar), "many"), tar=tar)
    assert ranges_asked(registry, "blobs") == [0, 1, 200, 200, 50]


def test_a_server_of_single_ranges_is_not_asked_too_often(store, registry):
    def spaced(version):
        old = [content(0, size=size) for size in (300000, 132000, 132000, 132000)] * 20
        return pack({f"{n}{k}": data for n, gap in enumerate(old)
                     for k, data in (("old", gap), ("new", content(n, version, 9)))})

    store.import_tar(spaced(0))
    image = chunked_image(spaced(1))
    registry.on("", lambda request: "," in (request.headers["Range"] or "") and request.refuse(416, "one"))
    pull(store, registry.add(image, "far"), tar=image.layers[0])
    assert ranges_asked(registry, digest(image.packed[0])) == [1, 80, *[1] * 20]


def test_a_file_in_chunks(store, registry):
    """skopeo cuts a large file into several frames, each with an entry."""
    chunked = Chunked(NEW, chunk_size=2500)
    assert sum(entry["type"] == "chunk" for entry in chunked.table["entries"]) == 120
    assert pull(store, registry.add(chunked_image(chunked), "chunks"))["spared_bytes"] > len(BLOB) * 0.9


@pytest.mark.parametrize("seed", range(40 if LONG else 3))
def test_any_mix_of_old_and_new_files(store, registry, seed):
    rng, big = random.Random(seed), content(0, size=204800)
    pool = [rng.randbytes(size) for size in (1, 511, 512, 513, 70000, 140000)] + [bytes(3 << 20), b""]
    pool += [content(n) for n in range(20)]
    layers = [tars.make_tar(*(tars.file(f"{rng.randrange(50)}", data) for data in rng.choices(pool, k=60)),
                            tars.file("big", big)) for _ in range(3)]
    store.import_tar(pack({"big": big}))
    layers[-1] = b"".join(layers[-1].partition(big)[:2])  # it ends with a file's last byte

    image = chunked_image(*layers)
    assert pull(store, registry.add(image, "mix"), tar=layers[-1])["chain_id"] == image.chain_id
    assert all(all(ranges_asked(registry, digest(blob))) for blob in image.packed)


@pytest.mark.parametrize("reason", ["option", "empty", "directories", "little"])
def test_when_the_whole_blob_is_better(store, scratch, registry, reason):
    if reason != "option":
        store = store_of_form(scratch / "other", "directory" if reason == "directories" else "shared")
    if reason in ("directories", "little"):
        store.import_tar(OLD if reason == "directories" else build(count=4))

    pulled = pull(store, registry.name, *["--whole"] * (reason == "option"))
    assert ranges_asked(registry) == [1] * (reason == "little") + [0]
    assert pulled["downloaded_bytes"] >= len(BLOB) and pulled["spared_bytes"] == 0
    assert hints(store, registry.name) == ["verified"]


def test_a_directory_is_filled_from_shared_files(store, registry):
    store.run("config", "--layer-form", "directory")
    assert pull(store, registry.name)["spared_bytes"] > len(BLOB) * 0.9
    assert store.inspect(registry.name)["form"] == "directory"


def test_through_the_service(store, registry, remote, connection):
    assert pull(remote, registry.name)["downloaded_bytes"] == len(BLOB)

    for changed, whole in ((7, False), (8, True)):
        image = chunked_image(build([changed]))
        options = {"plain-http": True, "whole": whole}
        pulled = connection.wait(connection.start("PullImage", "sa{sv}", registry.add(image, "bus"), options))
        assert pulled["chain-id"] == image.chain_id and (pulled["spared-bytes"] == 0) == whole
        assert pulled["downloaded-bytes"] + pulled["spared-bytes"] == len(image.packed[0])


def test_a_job_shows_its_bytes_and_can_be_cancelled(store, registry, connection):
    before, release = state_of(store), threading.Event()
    registry.on(GET_BLOB, several(lambda *_: release.wait(DEADLINE)))
    job = connection.start("PullImage", "sa{sv}", registry.name, {"plain-http": True})
    wait_until(lambda: len(registry.seen(GET_BLOB)) == 2, "the request for the files")

    table = len(BLOB) - len(Chunked(NEW).frames) - 8
    look = functools.partial(connection.call, "Wait", "t", 1000, path=job, interface=JOB)
    wait_until(lambda: look()[2]["downloaded-bytes"] == table, "the table to be counted")
    connection.call("Cancel", path=job, interface=JOB)
    with raises("Cancelled"):
        connection.wait(job)
    release.set()
    assert ranges_asked(registry) == [1, 3]
    wait_until(lambda: state_of(store) == before, "the layer to go")


@pytest.mark.parametrize("damaged, requests", [([10], [1, 3, 1]), (range(5, 60), [1, 3, *[1] * 33])])
def test_a_damaged_file_of_the_store_is_fetched(store, registry, damaged, requests):
    files = data_files(store, "old")
    for number in damaged:
        files[number].write_bytes(bytes(6000))
    pull(store, registry.name)
    assert ranges_asked(registry) == requests


def several(answer):
    """A server that does this when it is asked for more than one range."""
    return lambda request: len(asked := request.ranges(BLOB)) > 1 and answer(request, asked)


@pytest.mark.parametrize("answer, requests", [
    (lambda request, _: request.reply(200, BLOB), [1, 3, 1, 1, 1]),
    (lambda request, _: request.refuse(416, "one at a time"), [1, 3, 1, 1, 1]),
    (lambda request, _: request.refuse(400, "one at a time"), [1, 3, 1, 1, 1]),
    (lambda request, asked: request.reply_range(BLOB, asked[:1]), [1, 3, 1, 1]),
    (lambda request, asked: request.reply_range(BLOB, asked[:2]), [1, 3, 1]),
    (lambda request, asked: request.reply_range(BLOB, asked[::-1]), [1, 3, 1, 1, 1]),
    (lambda request, asked: request.reply_range(BLOB, [(asked[0][0] - 9, asked[-1][1])]), [1, 3]),
], ids=["whole", "416", "400", "first", "two", "reversed", "joined"])
def test_servers_that_do_not_send_each_range(store, registry, answer, requests):
    registry.on(GET_BLOB, several(answer))
    pull(store, registry.name)
    assert ranges_asked(registry) == requests


@pytest.mark.parametrize("answer, warning", [
    (lambda request: request.reply(200, BLOB), "does not serve ranges"),
    (lambda request: request.refuse(501, "no"), "does not serve ranges"),
    (lambda request: request.reply_range(BLOB, Content_Encoding="gzip"), "does not serve ranges"),
    (lambda request: request.reply(206, BLOB), "no valid Content-Range"),
    (lambda request: request.reply_range(BLOB, [(0, 9)]), "does not send the range"),
    (lambda request: request.reply_range(BLOB + b"more"), "not of a blob of"),
    (lambda request: request.reply_range(bytes(len(BLOB))), "its table: it cannot be decompressed"),
    (lambda request: request.reply_range(BLOB.replace(content(30, 1), content(30))),
     "file at byte .*wrong digest"),
], ids=["whole", "501", "encoded", "unnamed", "other", "size", "zeros", "wrong"])
def test_servers_whose_ranges_are_of_no_use(store, registry, answer, warning):
    registry.on(GET_BLOB, lambda request: request.headers["Range"] and answer(request))
    pulled = pull(store, registry.name, warning=f"layer 1: downloading all of it: .*{warning}")
    assert ranges_asked(registry)[-1] == 0 and pulled["spared_bytes"] == 0


def test_cuts_and_failures_are_resumed(store, registry):
    registry.on(GET_BLOB, lambda request: request.refuse(503, "busy"), times=1)
    registry.on(GET_BLOB, lambda request: request.ranges(BLOB)[0][0] < len(BLOB) / 2
                and request.reply_range(BLOB, cut_after=12200))
    assert pull(store, registry.name)["downloaded_bytes"] < 5 * 6000 + 8000
    assert len(ranges_asked(registry)) > 3


def test_a_registry_that_goes_silent_leaves_nothing(store, registry):
    registry.on(GET_BLOB, several(lambda request, _: request.reply_range(BLOB, cut_after=0)))
    registry.on(GET_BLOB, lambda request: not request.headers["Range"] and request.refuse(404, "gone"))
    refuses(store, *PULL, "--retries", "0", registry.name, cause="(?s)was cut.*has not found it")


def test_a_cdn_is_asked_directly_until_its_signature_expires(store, registry):
    with FakeRegistry() as cdn:
        uses = {}

        def redirect(request):
            uses[str(len(uses))] = iter(range(3))
            return request.reply(307, Location=f"{cdn.url}/blob?signature={len(uses) - 1}")

        def serve(request):
            if next(uses[request.query["signature"][0]], None) is None:
                return request.refuse(403, "expired")
            return request.reply_range(BLOB, request.ranges(BLOB)[:1])

        registry.on("", lambda request: not request.authorization
                    and request.refuse(401, "who?", WWW_Authenticate='Basic realm="x"'))
        registry.on(GET_BLOB, redirect)
        cdn.on("", serve)
        store.run(*PULL, "-u", "ci", "--password-stdin", registry.name, input=b"secret")
        assert ranges_asked(cdn, "") == [1, 3, 1, 1, 1] and len(uses) == 2
        assert not any(seen.headers["Authorization"] for seen in cdn.log)


def test_a_token_that_expires_between_ranges(store, registry):
    valid = []

    def issue(request):
        valid.append(f"Bearer t{len(registry.log)}")
        return request.reply(200, json.dumps({"token": valid[-1][7:]}).encode())

    def check(request):
        if request.authorization in valid:
            return valid.clear()
        return request.refuse(401, "expired", WWW_Authenticate=f'Bearer realm="{registry.url}/token"')

    registry.on("/token", issue)
    registry.on("/v2/", check)
    pull(store, registry.name)
    assert ranges_asked(registry) == [1, 1, 3, 3]


def test_mirrors(store, registry):
    with FakeRegistry() as lacking, FakeRegistry() as failing:
        failing.add(APP)
        failing.on(GET_BLOB, several(lambda request, asked: request.reply_range(BLOB, cut_after=13000)
                                     if len(asked) == 3 else request.refuse(403, "no more")))
        pull(store, registry.name, "--mirror", lacking.url, "--mirror", failing.url,
             warning="giving up on a mirror")
        assert [ranges_asked(server) for server in (lacking, failing, registry)] == [[1], [1, 3, 2], [2]]


def test_a_mirror_without_ranges_sends_the_whole_blob(store, registry):
    with FakeRegistry() as mirror:
        mirror.on(GET_BLOB, lambda request: request.reply(200, BLOB))
        pull(store, registry.name, "--mirror", mirror.url, warning="does not serve ranges")
        assert not registry.seen(GET_BLOB)


def swap(chunked, *keys):
    one, other = chunked.files["usr/3"], chunked.files["usr/30"]
    for key in keys:
        one[key], other[key] = other[key], one[key]


def header_in_a_file(chunked):
    """Puts the first file's content where the tar's reader expects that file's header."""
    chunked.split[2:4] = chunked.split[3:1:-1]


def other_owner(chunked):
    first = tars.make_tar(tars.directory("usr", uid=7))[:512]
    chunked.split[0] = segment(first)


LIES = {
    "version": (lambda c: c.table.update(version=2), "its table: its version"),
    "no split": (lambda c: c.table.update(tarSplitDigest=None), "no digest of the tar-split"),
    "split": (lambda c: c.table.update(tarSplitDigest=digest(b"")), "its tar-split: wrong digest"),
    "entries": (lambda c: c.table.update(entries="none"), "not the JSON"),
    "negative": (lambda c: c.files["usr/3"].update(size=-1), "not the JSON"),
    "no digest": (lambda c: c.files["usr/3"].pop("digest"), "file 4 has no sha256"),
    "order": (lambda c: swap(c, "offset", "endOffset"), "impossible place"),
    "beyond": (lambda c: c.files["usr/59"].update(endOffset=1 << 40), "impossible place"),
    "short": (lambda c: c.files["usr/3"].update(endOffset=c.files["usr/3"]["offset"] + 99), "cut short"),
    "long": (lambda c: c.files["usr/3"].update(endOffset=c.files["usr/4"]["offset"]), "more than its 6000"),
    "size": (lambda c: c.files["usr/3"].update(size=5999), "other files than the table"),
    "fewer": (lambda c: c.table["entries"].pop(9), "other files than the table"),
    "digests": (lambda c: swap(c, "digest"), "wrong digest"),
    "stored": (lambda c: c.files["usr/3"].update(digest=digest(content(9))), "table does not describe it"),
    "header": (header_in_a_file, "other files than the table"),
    "owner": (other_owner, "table does not describe it"),
    "type": (lambda c: c.split[0].update(type=3), "unknown type 3"),
    "payload": (lambda c: c.split[0].update(payload="*"), "not base64"),
    "no tar": (lambda c: c.split[0].update(payload=base64.b64encode(b"x" * 512).decode()), "not a tar"),
    "string": (lambda c: c.table.update(comment="x" * (17 << 20)), "string of more than 16 MiB"),
}


@pytest.mark.parametrize("lie", LIES)
def test_a_table_that_lies_changes_nothing(store, registry, lie):
    chunked = Chunked(NEW)
    LIES[lie][0](chunked)
    name = registry.add(chunked_image(chunked), "lie")
    pull(store, name, warning=f"downloading all of it: .*{LIES[lie][1]}")
    store.run("check", "--deep")


@pytest.mark.skipif(not LONG, reason="long")
@pytest.mark.parametrize("limit", ["more than 1000000 files", "more than 128 MiB of headers"])
def test_limits_on_memory(store, registry, limit):
    chunked = Chunked(NEW)
    chunked.frames += skippable(bytes(16 << 20))
    if "files" in limit:
        file = {"type": "reg", "size": 1, "digest": digest(b"a")}
        chunked.table["entries"] = [file | {"offset": n, "endOffset": n + 1} for n in range(1000001)]
    else:
        chunked.split += [segment(b"x" * (1 << 20))] * 129
    pull(store, registry.add(chunked_image(chunked), "large"), warning=limit)


@pytest.mark.parametrize("name, change, warning", [
    ("manifest-checksum", lambda _: digest(b""), "its table: wrong digest"),
    ("manifest-position", lambda old: re.sub(r"\d+:1$", f"{257 << 20}:1", old), "limit of 256 MiB"),
    ("tarsplit-position", lambda old: re.sub(r"\d+$", f"{1025 << 20}", old), "limit of 1024 MiB"),
    ("tarsplit-position", lambda old: re.sub(r"\d+$", "99", old), "more than its 99 bytes"),
    ("tarsplit-position", lambda old: "9" + old, None),
    ("tarsplit-position", lambda old: 7, None),
    ("manifest-position", lambda old: old[:-1] + "2", None),
])
def test_annotations_that_lie(store, registry, name, change, warning):
    image = chunked_image(NEW)
    annotations = image.document["layers"][0]["annotations"]
    annotations[PREFIX + name] = change(annotations[PREFIX + name])
    assert pull(store, registry.add(image, "lie"), warning=warning)["spared_bytes"] == 0


def test_a_digest_alone_does_not_give_a_file_away(store, registry):
    """Only who has a file can compute the DiffID of a tar with it, so no message may tell that."""
    guess = Chunked(pack({"taken": content("unknown")}))
    guess.files["taken"]["digest"] = digest(content(9))
    image = chunked_image(guess, rootfs={"type": "layers", "diff_ids": [digest(b"a guess")]})
    message = refuses(store, *PULL, registry.add(image, "guess"), cause="table does not describe it")
    assert digest(pack({"taken": content(9)}))[7:19] not in message


def test_a_blob_that_was_not_seen_is_not_offered_to_others(store, registry):
    """Its other bytes may be anything, and here they are."""
    chunked = Chunked(NEW)
    chunked.frames = chunked.frames.replace(content(9), content("wrong"))
    image = chunked_image(chunked)
    pull(store, registry.add(image, "1", "bad"))

    store.import_tar(pack(Image(NEW, author="us", compress=False).layout("ours")))
    store.run("push", "--plain-http", "--compress", "zstd", "ours", f"{registry.host}/ours")
    assert digest(image.packed[0]).encode() not in registry.content["/v2/ours/manifests/latest"]


def test_a_real_registry(store, scratch):
    writer = store_of_form(scratch / "writer", "shared")
    writer.import_tar(NEW, "--tag", "new")
    with real_registry(scratch / "registry") as registry:
        name = f"{registry.host}/app:lamina"
        writer.run("push", "--plain-http", "--compress", "zstd:chunked", "new", name)
        assert pull(store, name)["downloaded_bytes"] < 5 * 6000 + 8000
        assert len(registry.requests("GET .*/blobs/.* 206")) == 2

        # Debian 12's skopeo writes no tar-split, and its annotations have other names.
        # It also drops what follows a tar's two closing blocks.
        name, tar = f"{registry.host}/app:skopeo", build([7])
        tar = tar[:(len(tar.rstrip(b"\0")) + 511) // 512 * 512 + 1024]
        layout = unfold(Image(tar, compress=False).layout("app"), scratch / "layout")
        skopeo("copy", "--dest-compress", "--dest-compress-format", "zstd:chunked", f"oci:{layout}:app",
               f"oci:{scratch}/chunked:app")
        skopeo("copy", "--dest-tls-verify=false", f"oci:{scratch}/chunked:app", f"docker://{name}")
        manifest = skopeo("inspect", "--tls-verify=false", "--raw", f"docker://{name}").decode()
        assert "zstd-chunked" in manifest
        assert (pull(store, name, tar=tar)["spared_bytes"] > 0) == (PREFIX + "tarsplit-position" in manifest)
