# SPDX-License-Identifier: Apache-2.0
"""Importing stacks of layers, and describing directory trees so that they can be compared."""
import hashlib
import io
import os
import stat
import tarfile

from support.tars import make_tar


def import_stack(store, *layers):
    """Imports tars or lists of entries, the lowest first, and checks their export. Returns the ChainID."""
    top = None
    for layer in layers:
        data = layer if isinstance(layer, bytes) else make_tar(*layer)
        top = store.import_tar(data, *(["--parent", top] if top else []))
        assert store.output("export", top) == data
    return top


def mount_stack(store, *layers):
    return store.mount(import_stack(store, *layers))


def names(root):
    """The sorted paths below a directory."""
    return sorted(os.path.relpath(os.path.join(parent, name), root)
                  for parent, directories, files in os.walk(root) for name in directories + files)


def owner_and_mode(path):
    status = os.lstat(path)
    return status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)


def xattrs(path):
    return {name: os.getxattr(path, name, follow_symlinks=False)
            for name in os.listxattr(path, follow_symlinks=False)}


def describe(root):
    """All that a layer keeps of each path below a directory."""
    tree, inodes = {}, {}
    for name in names(root):
        path = os.path.join(root, name)
        status = os.lstat(path)
        tree[name] = dict(mode=status.st_mode, uid=status.st_uid, gid=status.st_gid, device=status.st_rdev,
                          mtime=status.st_mtime_ns, xattrs=xattrs(path))
        if stat.S_ISLNK(status.st_mode):
            tree[name]["target"] = os.readlink(path)
        if stat.S_ISREG(status.st_mode):
            with open(path, "rb") as file:
                tree[name]["content"] = hashlib.file_digest(file, "sha256").hexdigest()
            tree[name]["first_name"] = inodes.setdefault((status.st_dev, status.st_ino), name)
    return tree


def members(data):
    """A tar's entries by name, in its order."""
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        return {member.name: member for member in archive}
