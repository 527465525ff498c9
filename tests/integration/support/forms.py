# SPDX-License-Identifier: Apache-2.0
"""Stores of a given form, and where their layers' files are."""
import os
import subprocess

import pytest

from support.store import Store

FORMS = ["directory", "shared"]


def store_of_form(root, form):
    """Makes a store. Skips the test where the kernel cannot mount the shared form."""
    store = Store(root)
    made = store.json("config", "--min-free-bytes", "0", env={"LAMINA_LAYER_FORM": form})
    if made["layer_form"] != form:
        pytest.skip("this kernel cannot mount the shared form")
    return store


def layer_directory(store, ref):
    return store.root / "layers" / f"{int(store.inspect(ref)['id']):x}"


def data_files(store, ref):
    """A shared layer's data files, in the order of its tar."""
    directory = store.root / "data" / layer_directory(store, ref).name
    return sorted(directory.iterdir(), key=lambda path: int(path.name))


def stored_copies(store, content):
    """The files in the store that hold a layer's file with this content, in either form."""
    paths = [*store.root.glob("layers/*/fs/**/*"), *store.root.glob("data/*/*")]
    return [path for path in paths if path.is_file() and path.read_bytes() == content]


def own_files(store, ref):
    """The directory with the contents of a layer's files, and its reassembly record."""
    directory = layer_directory(store, ref)
    if store.inspect(ref)["form"] == "shared":
        return store.root / "data" / directory.name, directory / "shared/tar"
    return directory / "fs", directory / "tar"


def disk_used(store):
    """The bytes that the layers take, each inode once."""
    paths = [path for name in ("layers", "data") if (path := store.root / name).exists()]
    return int(subprocess.check_output(["du", "-sxcB1", *paths]).split()[-2])


def loop_devices(store):
    """The images in the store that a loop device has open."""
    listed = subprocess.check_output(["losetup", "--list", "-nO", "BACK-FILE"], text=True)
    return [line for line in listed.splitlines() if line.startswith(f"{store.root}/")]


def check_images(store):
    """Has fsck.erofs read every metadata image, and returns how many there are."""
    images = sorted(store.root.glob("layers/*/shared/*.erofs"))
    for image in images:
        result = subprocess.run(["fsck.erofs", "--extract", image], capture_output=True, text=True)
        assert (result.returncode, result.stderr) == (0, ""), os.fspath(image)
    return len(images)
