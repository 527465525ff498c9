# SPDX-License-Identifier: Apache-2.0
"""Random stacks of layers against a simple model, then random changes through commit and back."""
import contextlib
import os
import posixpath
import random
import shutil
import stat

import pytest

from support import LONG, SANITIZED
from support.forms import check_images
from support.tars import directory, file, hardlink, make_tar, opaque, symlink, whiteout
from support.trees import describe, import_stack, names

UNLISTED = ("directory", 0o755, 0, None)


def random_path(rng):
    return "/".join(rng.choice("abc") for _ in range(rng.randint(1, 3)))


def ancestors(path):
    parts = path.split("/")
    return ["/".join(parts[:count]) for count in range(1, len(parts))]


def without_below(tree, path):
    return {name: item for name, item in tree.items() if not name.startswith(path + "/" if path else "")}


def follow(own, path):
    """Where a path leads through a layer's own symlinks, None in a loop, and the first of them."""
    done, rest, links = [], path.split("/") if path else [], []
    while rest and len(links) <= 40:
        done.append(rest.pop(0))
        item = own.get("/".join(done)) or UNLISTED
        if item[0] == "symlink":
            links.append("/".join(done))
            done, rest = done[:-1], item[3].split("/") + rest
    return None if rest else "/".join(done), links[0] if links else None


def random_layer(rng, below):
    """Returns entries, and their tree on `below`. A tree maps paths to (kind, mode, uid, data)."""
    entries, own, visible = [], {}, dict(below)
    for _ in range(rng.randint(0, 14)):
        path, mode, uid = random_path(rng), rng.choice([0, 0o644, 0o2755, 0o1777]), rng.randint(0, 2)
        kind = rng.choice(["file", "file", "directory", "directory", "symlink", "link", "whiteout", "opaque"])
        if kind in ("whiteout", "opaque"):
            path = "" if kind == "opaque" and rng.random() < 0.05 else path
            entries.append(whiteout(path) if kind == "whiteout" else opaque(path))
            parent, name = posixpath.split(path) if kind == "whiteout" else (path, None)
            parent, link = follow(own, parent)
            is_own = parent in own and (own[parent] or UNLISTED)[0] == "directory"
            if parent is None or (not is_own and link in below and below[link][0] == "directory"):
                continue
            path = posixpath.join(parent, name) if name else parent
            visible = without_below(visible, path)
            if kind == "whiteout":
                visible.pop(path, None)
            continue

        def reachable(name):
            return all((own.get(parent) or UNLISTED)[0] == "directory" for parent in ancestors(name))

        targets = [name for name, item in sorted({**below, **own}.items())
                   if item and item[0] == "file" and reachable(name) and path not in [name, *ancestors(name)]
                   and name not in ancestors(path)]
        if not reachable(path) or (kind == "link" and not targets):
            continue

        if kind == "directory":
            entries.append(directory(path, mode=mode, uid=uid))
            item = (kind, mode, uid, None)
        elif kind == "file":
            item = (kind, mode, uid, rng.randbytes(rng.choice([0, 9, 600])))
            entries.append(file(path, item[3], mode=mode, uid=uid))
        elif kind == "symlink":
            item = (kind, 0o777, uid, random_path(rng))
            entries.append(symlink(path, item[3], uid=uid))
        else:
            target = rng.choice(targets)
            item = own.get(target) or below[target]
            entries.append(hardlink(path, target))
        own = {**dict.fromkeys(ancestors(path)), **(own if kind == "directory" else without_below(own, path)),
               path: item}

    for path, item in sorted(own.items()):
        inherited = visible.get(path, UNLISTED)
        visible[path] = item or (inherited if inherited[0] == "directory" else UNLISTED)
        if visible[path][0] != "directory":
            visible = without_below(visible, path)
    return entries, visible


def observe(root):
    tree = {}
    for name in names(root):
        path, status = root / name, os.lstat(root / name)
        kind = "symlink" if path.is_symlink() else "directory" if path.is_dir() else "file"
        data = os.readlink(path) if kind == "symlink" else path.read_bytes() if kind == "file" else None
        tree[name] = (kind, stat.S_IMODE(status.st_mode), status.st_uid, data)
    return tree


def change_at_random(rng, root):
    def remove(path):
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()

    def remake(path):
        remove(path)
        path.mkdir()

    for _ in range(rng.randint(1, 25)):
        path, other = root / random_path(rng), root / random_path(rng)
        with contextlib.suppress(OSError):
            rng.choice([
                lambda: remove(path),
                lambda: remake(path),
                lambda: path.mkdir(parents=True),
                lambda: path.write_bytes(rng.randbytes(20)),
                lambda: path.symlink_to(posixpath.basename(other)),
                lambda: os.link(other, path, follow_symlinks=False),
                lambda: os.rename(other, path),
                lambda: os.lchown(path, 7, 8),
                lambda: os.setxattr(path, "user.note", b"x", follow_symlinks=False),
            ])()


def apart_from_links(tree):
    """Whether a lower layer's names share an inode with an upper one's is not something a diff can say."""
    return {name: {**item, "first_name": None} for name, item in tree.items()}


@pytest.mark.parametrize("seed", range(1000 if LONG else 12 if SANITIZED else 40))
def test_random_stack(store, seed):
    rng = random.Random(seed)
    layers, tree = [], {}
    for _ in range(rng.randint(1, 5)):
        entries, tree = random_layer(rng, tree)
        layers.append(make_tar(*entries))
    top = import_stack(store, *layers)
    assert observe(store.mount(top)) == tree

    store.run("create", "work", top)
    root = store.mount("work")
    change_at_random(rng, root)
    changed = observe(root)
    listed = {line[3:]: line[0] for line in store.run("diff", "work").splitlines()}
    for path in set(tree) | set(changed):
        if path not in changed:
            parent = posixpath.dirname(path)
            assert listed.get(path) == ("D" if changed.get(parent, UNLISTED)[0] == "directory"
                                        and (not parent or parent in changed) else None)
        elif path in listed or tree.get(path) != changed[path]:
            assert listed.get(path) == ("C" if path in tree else "A")
    assert set(listed) <= set(tree) | set(changed)

    exported = store.output("export", "work")
    committed = store.run("commit", "work")
    assert store.import_tar(exported, "--parent", top) == committed
    assert describe(store.mount(committed)) == describe(root)

    for how in (["--flatten"], ["--squash-onto", import_stack(store, layers[0])]):
        squashed = store.mount(store.run("commit", *how, "work"))
        assert apart_from_links(describe(squashed)) == apart_from_links(describe(root))

    if store.inspect(top)["form"] == "shared":
        assert check_images(store) > len(layers)
