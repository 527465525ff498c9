# SPDX-License-Identifier: Apache-2.0
"""Random changes, checkpoints, forks and rollbacks. The model of each tree is a plain directory."""
import errno
import mmap
import os
import random
import shutil
import stat
import subprocess
import time

import pytest

from support import KERNEL, LONG, SANITIZED, tars
from support.trees import describe, import_stack, names

NAMES = "abcd"
BASE = [tars.directory("a"), tars.file("a/a", "base"), tars.directory("a/b"), tars.file("a/b/c", "deep"),
        tars.file("b", "top"), tars.directory("c"), tars.symlink("c/d", "../b")]
KINDS = [[], ["--volatile"], ["--size", "32M"], ["--memory"]]
ATTRIBUTE = "user.x" if KERNEL >= (6, 6) else "trusted.x"  # what tmpfs takes


def without_times(tree):
    return {name: file | {"mtime": None} for name, file in tree.items()}


def copy(source, target):
    subprocess.run(["cp", "-a", source, target], check=True)
    return target


def remove(path):
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)


def rename(source, target, by_copying):
    """overlayfs renames no directory of a lower layer. Returns whether it was copied instead, as by mv."""
    try:
        if not by_copying:
            source.rename(target)
            return False
    except OSError as error:
        assert error.errno == errno.EXDEV
    copy(source, target)
    remove(source)
    return True


class Layer:
    def __init__(self, store, name, model):
        self.store, self.name, self.model = store, name, model
        self.mappings = []
        self.root = store.mount(name)

    def unmount(self):
        while self.mappings:
            for mapping in self.mappings.pop():
                mapping.close()
        self.store.run("umount", self.name)

    def pick(self, rng, test):
        found = [name for name in names(self.model) if test(os.lstat(self.model / name).st_mode)]
        return rng.choice(found) if found else None

    def change(self, rng):
        """Does one thing to both trees."""
        roots = (self.root, self.model)
        file, directory = self.pick(rng, stat.S_ISREG), self.pick(rng, stat.S_ISDIR)
        anything = self.pick(rng, lambda mode: not stat.S_ISLNK(mode))
        place = os.path.join(directory if directory and rng.random() < 0.7 else "", rng.choice(NAMES))
        data, mode = rng.randbytes(rng.choice([4, 4, 5000])), rng.choice([0o600, 0o755, 0o4711])
        what = rng.choice(["create", "create", "mkdir", "mkdir", "symlink", "overwrite", "delete", "link",
                           "rename", "rename-directory", "chmod", "chown", "xattr", "map", "store", "store"])

        if what == "store" and self.mappings:
            for mapping in rng.choice(self.mappings):
                mapping[:1] = data[:1]
        if what == "map" and file and (self.model / file).stat().st_size > 0:
            self.mappings.append([])
            for root in roots:
                with open(root / file, "r+b") as opened:
                    self.mappings[-1].append(mmap.mmap(opened.fileno(), 1))
                assert self.mappings[-1][-1][:1]

        source = {"link": file, "rename": file, "rename-directory": directory}.get(what)
        if source and (f"{place}/".startswith(f"{source}/") or source.startswith(f"{place}/")):
            return
        copied = False
        for root in roots:
            if source or what in ("create", "mkdir", "symlink", "delete"):
                remove(root / place)
            if what == "create":
                (root / place).write_bytes(data)
            elif what == "mkdir":
                (root / place).mkdir()
            elif what == "symlink":
                (root / place).symlink_to(data[:4].hex())
            elif what == "link" and source:
                os.link(root / source, root / place)
            elif source:
                copied = rename(root / source, root / place, copied)
            elif what == "overwrite" and file:
                old = os.stat(root / file)
                with open(root / file, "r+b") as opened:
                    opened.write(data[:4])
                os.utime(root / file, ns=(old.st_atime_ns, old.st_mtime_ns))
            elif what == "chmod" and anything:
                os.chmod(root / anything, mode)
            elif what == "chown" and anything:
                os.chown(root / anything, data[0], data[1])
            elif what == "xattr" and anything:
                if ATTRIBUTE in os.listxattr(root / anything) and data[0] % 2:
                    os.removexattr(root / anything, ATTRIBUTE)
                else:
                    os.setxattr(root / anything, ATTRIBUTE, data[:4])

    def separate(self, path):
        """Gives the model new inodes there."""
        spare = copy(self.model / path, self.model.with_suffix(".spare"))
        remove(self.model / path)
        spare.rename(self.model / path)

    def break_lower_links(self):
        """A write to a lower file parts it from its other names. So this parts them all at once."""
        for name in names(self.model):
            status = os.lstat(self.model / name)
            if stat.S_ISREG(status.st_mode) and status.st_nlink > 1:
                os.utime(self.root / name)
                self.separate(name)


@pytest.mark.parametrize("seed", range(200 if LONG else len(KINDS) if SANITIZED else 8))
def test_every_tree_matches_its_model(store, scratch, seed):
    rng = random.Random(seed)
    numbers = iter(range(1 << 30))
    base = import_stack(store, BASE)
    store.run("create", *KINDS[seed % len(KINDS)], "first", base)
    layers = [Layer(store, "first", copy(store.mount(base), scratch / "model"))]
    checkpoints = []

    def new_model(source):
        return copy(source, scratch / f"model-{next(numbers)}")

    def start(layer, tree):
        assert describe(layer.root) == tree
        assert without_times(tree) == without_times(describe(layer.model))
        layer.break_lower_links()

    for _ in range(45 if seed % 8 == 0 else 25):
        layer = rng.choice(layers)
        for _ in range(rng.choice([0, 1, 3, 12])):
            layer.change(rng)
        if rng.random() < 0.5:
            time.sleep(0.01)  # past the tick within which stamps are doubted
        tree = describe(layer.root)
        assert without_times(tree) == without_times(describe(layer.model))

        step = rng.random() if seed % 8 else 0
        if step < 0.7 or not checkpoints:
            top = store.run("checkpoint", layer.name)
            assert describe(store.mount(top)) == tree
            store.run("umount", top)
            if top not in (each[0] for each in checkpoints):
                checkpoints.append((top, tree, new_model(layer.model)))
        elif step < 0.8:
            name = f"fork-{next(numbers)}"
            store.run("fork", layer.name, name)
            layers.append(Layer(store, name, new_model(layer.model)))
            start(layers[-1], tree)
        elif step < 0.92:
            top, tree, model = rng.choice(checkpoints)
            layer.unmount()
            store.run("rollback", "--wait", layer.name, top)
            layer.root, layer.model = store.mount(layer.name), new_model(model)
            start(layer, tree)
        else:
            store.run("rm", checkpoints.pop(rng.randrange(len(checkpoints)))[0])

    for top, tree, _ in checkpoints[-10:]:
        assert describe(store.mount(top)) == tree
    for layer in layers:
        layer.unmount()
    store.run("check", "--deep")
