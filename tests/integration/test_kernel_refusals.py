# SPDX-License-Identifier: Apache-2.0
"""What a user is told by a kernel that lacks something. A seccomp filter gives that kernel's answer."""
import errno

import pytest

from support.store import Store
from support.system_calls import refusing

ID_MAP = ("--idmap", "0:1000:10")


@pytest.mark.parametrize("call, options", [("fsopen", ()), ("mount_setattr", ID_MAP)])
def test_a_missing_system_call(store, call, options):
    store.run("create", "box")
    store.fails("mount", *options, "box", cause="system call is missing .*Linux 5.12",
                **refusing(call, errno.ENOSYS))


def test_an_id_map_before_linux_5_19(store):
    store.run("create", "box")
    refused = {"env": {"LAMINA_LEGACY_MOUNT": "1"}, **refusing("mount", errno.EINVAL)}
    old = ["setarch", "--uname-2.6"]
    store.fails("mount", *ID_MAP, "box", prefix=old, cause="from Linux 5.19 on, and this is 2.6", **refused)
    store.fails("mount", "box", prefix=old, cause="overlayfs refuses it", **refused)
    store.fails("mount", *ID_MAP, "box", cause="overlayfs refuses it", **refused)


def test_an_id_map_in_memory_before_linux_6_3(store):
    """The first mount_setattr() makes a mount of the store private, and the second maps that."""
    store.run("create", "--memory", "box")
    refused = ["strace", "-fo", "/dev/null", "-e", "inject=mount_setattr:error=EINVAL:when=3"]
    store.fails("mount", *ID_MAP, "box", prefix=refused, cause="in memory.* from Linux 6.3 on",
                env={"LSAN_OPTIONS": "detect_leaks=0"})


def test_a_filesystem_without_attributes(scratch):
    store = Store(scratch / "store")
    store.fails("create", "box", cause=r"no trusted\.\* attributes",
                **refusing("fgetxattr", errno.EOPNOTSUPP))
    assert not store.root.exists()
