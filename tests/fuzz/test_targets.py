# SPDX-License-Identifier: Apache-2.0
"""Runs each libFuzzer target from a fixed seed, on a corpus that is made here."""
# ctest-timeout: 3600
import bz2
import gzip
import io
import json
import lzma
import struct
import subprocess
import tarfile

import pytest

from support import BUILD, LONG, SOURCE, tars
from support.chunked import Chunked

TARGETS = sorted(path.stem.removeprefix("fuzz-") for path in (SOURCE / "tests/fuzz").glob("fuzz-*.c"))
RUNS = {"table": 3000, "import": 400, "decompress": 1500, "image-archive": 1500, "reassembly": 1500,
        "metadata-image": 3000}
DIGEST = "sha256:" + "0123456789abcdef" * 4


def layers(_):
    entries = [
        tars.directory("etc"),
        tars.file("etc/hostname", "box", uid=7, pax_headers={"SCHILY.xattr.user.a": "b"}),
        tars.symlink("link", "etc"),
        tars.hardlink("same", "etc/hostname"),
        tars.whiteout("link/motd"),
        tars.file("etc/.wh..wh..opq"),
        tars.file("long/" * 30 + "name"),
        tars.entry("fifo", tarfile.FIFOTYPE),
    ]
    for dialect in (tarfile.PAX_FORMAT, tarfile.GNU_FORMAT):
        for count in (2, 4, len(entries)):
            output = io.BytesIO()
            with tarfile.open(fileobj=output, mode="w", format=dialect) as archive:
                for info, data in entries[:count]:
                    archive.addfile(info, io.BytesIO(data))
                end = output.tell() + 1024
            yield output.getvalue()[:end]


def layers_with_holes(store):
    """GNU tar writes the sparse formats, which Python only reads."""
    yield from layers(store)
    with open(store.root.with_name("holes"), "wb") as file:
        for offset in range(0, 6 << 16, 1 << 16):
            file.seek(offset)
            file.write(b"data")
    command = ["tar", "-cS", "-b1", "--hole-detection=raw", "--mtime=@0", "-C", store.root.parent, "holes"]
    pax = ["--format=pax", "--pax-option=delete=?time,exthdr.name=pax,exthdr.mtime=0"]
    for options in (["--format=gnu"], *([*pax, f"--sparse-version={v}"] for v in ("0.0", "0.1", "1.0"))):
        yield subprocess.run([*command, *options], stdout=subprocess.PIPE, check=True).stdout


def streams(store):
    plain = next(layers(store))
    yield from (plain, gzip.compress(plain, mtime=0) * 2, bz2.compress(plain), lzma.compress(plain, preset=0))
    for program in ("zstd", "lz4"):
        yield subprocess.run([program, "-c"], input=plain, stdout=subprocess.PIPE, check=True).stdout


def sectors(store):
    """Both copies of the first slots of a store that has every kind of record."""
    store.import_tar(tars.make_tar(tars.file("f", "content")), "--tag", "base")
    store.run("create", "--label", "a=b", "web", "base")
    store.run("create", "--label", "a=" + "b" * 600, "db", "base")
    store.mount("web")
    store.run("create", "gone")
    store.run("rm", "gone")
    table = (store.root / "records").read_bytes()
    starts = [copy * 4096 + slot * 512 for slot in range(8) for copy in (0, 1)]
    return [table[start:][:512] for start in starts]


def records(store):
    return [sector[24:][: struct.unpack_from("<I", sector, 12)[0]] for sector in sectors(store)[2::2]]


def reassembly(store):
    data = tars.make_tar(tars.file("f", "content"))
    store.run("import", "-", input=data, env={"LAMINA_LAYER_FORM": "directory"})
    packed = next(store.root.glob("layers/*/tar")).read_bytes()[16:]
    yield subprocess.run(["lz4", "-dc"], input=packed, stdout=subprocess.PIPE, check=True).stdout


def image_documents(_):
    def descriptor(kind, number):
        return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": f"sha256:@{number}", "size": 1}

    config = {"architecture": "amd64", "os": "linux", "rootfs": {"type": "layers", "diff_ids": ["sha256:@0"]}}
    manifest = {
        "schemaVersion": 2,
        "config": descriptor("config.v1+json", 1),
        "layers": [descriptor("layer.v1.tar", 0)],
    }
    index = {"schemaVersion": 2, "manifests": [descriptor("manifest.v1+json", 2)]}
    docker = [{"Config": "blobs/sha256/@1", "RepoTags": ["a:b"], "Layers": ["blobs/sha256/@0"]}]
    for last in (index, docker):
        yield "\0".join(map(json.dumps, ("layer", config, manifest, last))).encode()


def texts(_):
    for text in (
        "debian",
        "docker.io/library/debian:12",
        f"localhost:5000/a/b@{DIGEST}",
        DIGEST,
        "linux/arm/v7",
        'Bearer realm="https://a.b/token",service="a.b"',
        '{"a.b":{"auth":"YTpi"}}',
        '{"errors":[{"code":"DENIED","message":"no"}]}',
        'labels."a.b"==c,name~=^a',
        "0:1000:65536",
        "default/1/key",
        "v1000001",
        "min-free-bytes=5\nlater=1\n",
        "/s/a\0" "1S\0" "\0\0\0\0\3\x12\1k",
    ):
        yield text.encode()


def command_lines(_):
    for value in ("7", "one", "1.5GiB", "2d12h", "a=b", "u:0:1000:5,g:0:1000:5"):
        yield "\0".join(["--timeout=5", "try", "-fv", value, "--", "web"]).encode()
    yield b"root:100000:65536\n0:900:200\n"


def metadata_images(store):
    """The first block, and then all after the hole that is left for the root's attributes."""
    for data in layers(store):
        store.import_tar(data)
    for path in store.root.glob("layers/*/shared/metadata.erofs"):
        image = path.read_bytes()
        yield image[1024:1536] + image[17 * 4096:]


def chunked_texts(store):
    """A table, a NUL, and a tar-split."""
    return (b"\0".join(Chunked(data).texts()) for data in layers(store))


def ranges(_):
    yield b"\r\n--cut\r\nContent-Type: a/b\r\nContent-Range: bytes 2-4/1000\r\n\r\nabc\r\n--cut--\r\n"


CORPORA = {
    "byte-ranges": ranges,
    "chunked-table": lambda store: (text.partition(b"\0")[0] for text in chunked_texts(store)),
    "tar-split": chunked_texts,
    "metadata-image": metadata_images,
    "command-line": command_lines,
    "decompress": streams,
    "image-archive": image_documents,
    "import": layers_with_holes,
    "reassembly": reassembly,
    "record": records,
    "table": lambda store: [b"".join(sectors(store))],
    "tar": layers_with_holes,
}


@pytest.mark.parametrize("target, form",
                         [*((target, "shared") for target in TARGETS), ("import", "directory")])
def test_target(target, form, store, tmp_path, monkeypatch):
    monkeypatch.setenv("LAMINA_LAYER_FORM", form)
    for number, seed in enumerate(CORPORA.get(target, texts)(store)):
        (tmp_path / str(number)).write_bytes(seed)

    runs = RUNS.get(target, 10000) * (200 if LONG else 1)
    result = subprocess.run(
        [BUILD / f"bin/fuzz-{target}", "-seed=1", f"-runs={runs}", "-timeout=60", "-close_fd_mask=2", "."],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
    )
    assert result.returncode == 0 and f"Done {runs} runs" in result.stderr, result.stderr[-20000:]
