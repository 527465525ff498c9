# SPDX-License-Identifier: Apache-2.0
"""Images built by hand, as the files of OCI layouts and docker archives."""
import gzip
import io
import json
import os
import platform
import random
import stat
import subprocess
import tarfile
from pathlib import Path

from support import tars
from support.tars import digest

OCI = "application/vnd.oci.image."
DOCKER = "application/vnd.docker."
INDEX = OCI + "index.v1+json"
MANIFEST = OCI + "manifest.v1+json"
NAME = "org.opencontainers.image.ref.name"
FULL_NAME = "io.containerd.image.name"
HOST = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())


def encode(document):
    return json.dumps(document).encode()


def blob_path(data):
    return "blobs/" + digest(data).replace(":", "/")


def descriptor(media_type, data, **more):
    return {"mediaType": media_type, "digest": digest(data), "size": len(data), **more}


def layer(name, size=0):
    """A tar with the file `name`, which holds its name and then bytes that do not compress."""
    return tars.make_tar(tars.file(name, name.encode() + random.Random(name).randbytes(size)))


def chain_id(layers):
    chain = digest(layers[0])
    for data in layers[1:]:
        chain = digest(f"{chain} {digest(data)}".encode())
    return chain


class Image:
    """`layers` are tars, or names for layer(). `config` adds to the config, or replaces its members."""

    def __init__(self, *layers, arch=HOST, compress=True, docker_types=False, **config):
        self.layers = [layer(item) if isinstance(item, str) else item for item in layers]
        self.packed = [gzip.compress(data, 1, mtime=0) if compress else data for data in self.layers]
        self.platform = dict(zip(("os", "architecture", "variant"), ["linux", *arch.split("/")]))
        rootfs = {"type": "layers", "diff_ids": [digest(data) for data in self.layers]}
        self.config = encode({**self.platform, "config": {}, "rootfs": rootfs, **config})

        types = MANIFEST, OCI + "config.v1+json", OCI + "layer.v1.tar" + "+gzip" * compress
        if docker_types:
            types = (DOCKER + "distribution.manifest.v2+json", DOCKER + "container.image.v1+json",
                     DOCKER + "image.rootfs.diff.tar.gzip")
        self.media_type = types[0]
        self.document = {
            "schemaVersion": 2, "mediaType": types[0], "config": descriptor(types[1], self.config),
            "layers": [descriptor(types[2], data) for data in self.packed]
        }

    @property
    def manifest(self):
        return encode(self.document)

    @property
    def blobs(self):
        return [*self.packed, self.config, self.manifest]

    @property
    def chain_id(self):
        return chain_id(self.layers)

    def entry(self, name=None, stated=False, **more):
        """Its descriptor for an index, with its platform if `stated`."""
        more |= {"platform": self.platform} if stated else {}
        more |= {"annotations": {NAME: name}} if name else {}
        return descriptor(self.media_type, self.manifest, **more)

    def layout(self, name=None):
        return layout([self.entry(name)], self.blobs)


def index(entries):
    return encode({"schemaVersion": 2, "mediaType": INDEX, "manifests": entries})


def layout(entries, blobs):
    """A dictionary of paths and contents, for pack() or unfold()."""
    return {**{blob_path(data): data for data in blobs}, "index.json": index(entries),
            "oci-layout": encode({"imageLayoutVersion": "1.0.0"})}


def docker_archive(*tagged):
    """The files of `docker save` up to version 24, for pairs of an image and its tags."""
    files, entries = {}, []
    for image, tags in tagged:
        paths = [chain_id(image.layers[:n + 1])[7:] + "/layer.tar" for n in range(len(image.layers))]
        config = digest(image.config)[7:] + ".json"
        files |= {**dict(zip(paths, image.layers)), config: image.config}
        entries.append({"Config": config, "RepoTags": tags, "Layers": paths})
    return {**files, "manifest.json": encode(entries), "repositories": b"{}"}


def pack(files, *more_entries):
    return tars.make_tar(*(tars.file(path, data) for path, data in files.items()), *more_entries)


def unpack(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        files = [(entry.name, archive.extractfile(entry).read()) for entry in archive if entry.isfile()]
    assert len(dict(files)) == len(files)
    return dict(files)


def unfold(files, directory):
    for path, data in files.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_bytes(data)
    return directory


def tool(*command, **options):
    """Runs another program, which must succeed, and returns its output."""
    result = subprocess.run([str(word) for word in command], capture_output=True, **options)
    assert result.returncode == 0, f"{command}: {result.stderr.decode(errors='replace')}"
    return result.stdout


def skopeo(*arguments):
    return tool("skopeo", "--insecure-policy", "--tmpdir", os.environ["TMPDIR"], *arguments)


def describe_tree(root):
    """All that two unpackers must agree on."""
    tree, first_names = {}, {}
    for path in sorted(Path(root).rglob("*")):
        status, name = path.lstat(), str(path.relative_to(root))
        facts = [oct(status.st_mode), status.st_uid, status.st_gid, status.st_rdev]
        facts += [(key, os.getxattr(path, key, follow_symlinks=False))
                  for key in sorted(os.listxattr(path, follow_symlinks=False))]
        if stat.S_ISREG(status.st_mode):
            first_name = first_names.setdefault((status.st_dev, status.st_ino), name)
            facts += [digest(path.read_bytes()), status.st_mtime_ns, first_name]
        elif stat.S_ISLNK(status.st_mode):
            facts.append(os.readlink(path))
        tree[name] = facts
    return tree


def tags_of(store):
    return sorted(tag for image in store.json("images") for tag in image["tags"])


def files_of(store, ref):
    """The names at the top of a layer's mounted tree."""
    names = sorted(os.listdir(store.mount(ref)))
    store.run("umount", ref)
    return names


def state_of(store):
    """Its contents and its files, but for the one that any use may make."""
    contents = store.contents()
    return contents, set(os.listdir(store.root)) - {"last-use"}, set(os.listdir(store.root / "layers"))


def refuses(store, *arguments, cause, **options):
    """The command must fail, and leave no trace in the store. Returns the message."""
    before = state_of(store)
    message = store.fails(*arguments, cause=cause, **options)
    assert (after := state_of(store)) == before, f"{before} became {after}"
    return message
