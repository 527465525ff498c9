# SPDX-License-Identifier: Apache-2.0
"""An ordinary user with a store of their own. The user exists only in this test's view of /etc."""
import errno
import os
import signal
import struct
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import KERNEL, manual, tars
from support.chunked import chunked_image
from support.jobs import running
from support.registries import FakeRegistry
from support.store import Store
from support.system import DEADLINE, as_user, mounted
from support.system_calls import refusing
from support.trees import members

UID = 41000
CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
SUBORDINATE = "tester:300000:65536\n"
OWNED = tars.make_tar(
    tars.directory("home", mode=0o700, uid=7, gid=8),
    tars.file("home/a", "a", uid=7, gid=8),
    tars.directory("var"),
    tars.file("var/old"),
)
CHANGE = "echo b >/home/b; chown 1000:2000 /home/b; rm /home/a; rm -r /var; mkdir /var; touch /var/new"


class UserStore(Store):
    def start(self, *arguments, prefix=(), env=None, **options):
        env = {"HOME": str(self.root.parent), **(env or {})}
        return super().start(*arguments, prefix=[*as_user(UID), *prefix], env=env, cwd="/", **options)


def give_ids(text):
    for name in ("subuid", "subgid"):
        Path("/etc", name).write_text(text)
        Path("/etc", name).chmod(0o644)


@pytest.fixture(scope="module", autouse=True)
def private_etc():
    if subprocess.run([*as_user(UID), "unshare", "--user", "true"], check=False).returncode != 0:
        pytest.skip("this kernel gives ordinary users no user namespaces")

    with tempfile.TemporaryDirectory() as changes:
        for name in ("upper", "work"):
            os.mkdir(f"{changes}/{name}", 0o755)
        with mounted(
            "/etc",
            "-t",
            "overlay",
            "-o",
            f"lowerdir=/etc,upperdir={changes}/upper,workdir={changes}/work",
            "overlay",
        ):
            with open("/etc/passwd", "a") as users:
                users.write(f"tester:x:{UID}:{UID}::/nonexistent:/bin/sh\n")
            yield


@pytest.fixture
def user(scratch):
    give_ids(SUBORDINATE)
    (scratch / "home").mkdir()
    os.chown(scratch / "home", UID, UID)
    return UserStore(scratch / "home/store")


def id_map(user):
    return [line.split() for line in user.run("unshare", "cat", "/proc/self/uid_map").splitlines()]


def test_the_same_results_as_root(user, store, busybox_tar, mount_api):
    results = []
    for each in (store, user):
        base = each.import_tar(OWNED, "--tag", "owned", "--parent", each.import_tar(busybox_tar.read_bytes()))
        assert each.run("run", "owned", "stat", "-c", "%u:%g", "/", "/home/a") == "0:0\n7:8"
        assert each.output("export", base) == OWNED

        each.run(
            "run", "--commit", "changed", "owned", "sh", "-ec", CHANGE, env={"SOURCE_DATE_EPOCH": "1000"}
        )
        assert each.run("run", "changed", "ls", "/var", "/home").split() == ["/home:", "b", "/var:", "new"]
        results.append((base, each.inspect("changed")["diff_id"], each.output("export", "changed")))
        each.run("check", "--deep")

    assert results[0] == results[1]
    assert {path.stat().st_uid for path in user.root.glob("layers/*/fs/home/b")} == {300999}


def test_a_streamed_image_is_pulled_first(user, busybox_tar):
    with FakeRegistry() as registry:
        name = registry.add(chunked_image(busybox_tar.read_bytes()))
        result = user.attempt("run", "--plain-http", "--stream", name, "echo", "ran")
    assert result.stdout == b"ran\n" and b"cannot be streamed" in result.stderr


def test_removal_takes_files_of_subordinate_owners(user):
    user.import_tar(OWNED, "--tag", "owned")
    user.run("rm", "owned")
    assert list((user.root / "layers").iterdir()) == []


def test_the_default_store_is_in_the_home_directory(user):
    subprocess.run(
        [*as_user(UID), "env", "-u", "LAMINA_ROOT", f"HOME={user.root.parent}", "laminactl", "import", "-"],
        input=OWNED,
        check=True,
    )
    assert (user.root.parent / ".local/share/lamina").stat().st_uid == UID


def test_mounts_need_unshare_and_end_with_it(user, mount_api):
    user.import_tar(OWNED, "--tag", "owned")
    user.run("create", "box", "owned")
    user.fails("mount", "box", cause="`laminactl unshare`")

    user.run("unshare", "sh", "-ec", 'laminactl mount box; touch "$(laminactl mount box)/new"')
    assert user.json("status")["mounts"] == 0
    assert user.run("diff", "box") == "A /new"
    assert user.run("unshare", "sh", "-ec", 'stat -c %u:%g "$(laminactl mount box)/home/a"') == "7:8"
    user.run("rm", "box")


def test_two_shells_get_no_two_overlays_on_one_layer(user):
    user.run("create", "box")
    with user.start("unshare", "sh", "-c", "laminactl mount box; read -r _", stdin=subprocess.PIPE) as first:
        assert first.stdout.readline().startswith(b"/")
        user.fails("unshare", "laminactl", "mount", "box", cause="in another mount namespace")
    user.run("unshare", "laminactl", "mount", "box")


def test_unshare_passes_on_status_and_signals(user):
    assert user.run("unshare", input=b"id -u", env={"SHELL": "/bin/sh"}) == "0"
    assert user.attempt("unshare", "sh", "-c", "exit 9").returncode == 9
    user.fails(
        "unshare",
        "no-such-program",
        prefix=["env", "PATH=/run/build/bin:/usr/bin"],
        cause="cannot run",
        status=127,
    )
    assert user.run("unshare", "id", "-u", prefix=["env", "--ignore-signal=CHLD"]) == "0"

    with user.start("unshare", "sh", "-c", "echo ready; read -r _", stdin=subprocess.PIPE) as shell:
        assert shell.stdout.readline() == b"ready\n"
        shell.terminate()
        assert shell.wait(DEADLINE) == 128 + signal.SIGTERM
    assert not user.root.exists()


def test_lines_of_subuid(user):
    give_ids(f"# comment\nother:1:2\ntester:300000:10\ntester:300005:10\ntester:x:1\n\n{UID}:400000:5")
    assert id_map(user) == [["0", str(UID), "1"], ["1", "300000", "10"], ["11", "400000", "5"]]


# A plug-in as subuid(5) describes them, which gives everyone one range.
NSS_PLUGIN = """
#include <shadow/subid.h>
#include <stdlib.h>
int shadow_subid_has_range(const char *owner, unsigned long start, unsigned long count, int type, bool *has)
{
    *has = start >= 500000 && start + count <= 500007;
    return SUBID_STATUS_SUCCESS;
}
int shadow_subid_list_owner_ranges(const char *owner, int type, struct subid_range **ranges, int *count)
{
    *(*ranges = malloc(sizeof(**ranges))) = (struct subid_range){ 500000, 7 };
    *count = 1;
    return SUBID_STATUS_SUCCESS;
}
int shadow_subid_find_subid_owners(unsigned long id, int type, uid_t **uids, int *count)
{
    return SUBID_STATUS_ERROR;
}
"""


def test_ranges_that_nss_serves(user, scratch):
    give_ids("")
    (scratch / "lib").mkdir()
    subprocess.run(["gcc", "-shared", "-fPIC", "-xc", "-", "-o", scratch / "lib/libsubid_test.so"],
                   input=NSS_PLUGIN.encode(), check=True)
    (scratch / "nsswitch.conf").write_text(Path("/etc/nsswitch.conf").read_text() + "\nsubid: test\n")

    # newuidmap is set-user-id, and so loads only from the system's directories.
    with mounted("/usr/lib", "-t", "overlay", "-o", f"lowerdir={scratch}/lib:/usr/lib", "overlay"):
        subprocess.run(["mount", "--bind", scratch / "nsswitch.conf", "/etc/nsswitch.conf"], check=True)
        try:
            assert id_map(user) == [["0", str(UID), "1"], ["1", "500000", "7"]]
        finally:
            subprocess.run(["umount", "/etc/nsswitch.conf"], check=True)


def test_without_subordinate_ids(user, busybox_tar):
    give_ids("")
    assert id_map(user) == [["0", str(UID), "1"]]
    base = user.import_tar(busybox_tar.read_bytes())

    user.fails(
        "import",
        "--parent",
        base,
        "-",
        input=OWNED,
        cause='"home/a".*owner 7:8 is not mapped.*--squash-owners',
    )
    top = user.import_tar(OWNED, "--squash-owners", "--parent", base)
    assert user.run("run", top, "stat", "-c", "%u:%g", "/home/a") == "0:0"
    assert user.output("export", top) == OWNED


def test_ids_may_be_added_but_not_changed(user):
    give_ids("")
    user.run("create", "box")
    give_ids(SUBORDINATE)
    user.import_tar(OWNED)

    for changed in ("tester:500000:65536\n", ""):
        give_ids(changed)
        user.fails("ls", cause="written with other subordinate ids")

    give_ids(SUBORDINATE + "tester:500000:10\n")
    assert "box" in user.names()


def test_root_stays_out_of_a_users_store(user):
    user.run("create", "box")
    Store(user.root).fails("create", "other", cause="rootless store.*run this as that user")
    assert user.names() == ["box"]


def test_no_namespace_is_entered_for_anothers_store(user, store):
    store.run("create", "box")
    without_mappers = ["env", "PATH=/run/build/bin"]
    user.fails("ls", prefix=without_mappers, cause="cannot run newuidmap, of the package uidmap")
    UserStore(store.root).fails("ls", prefix=without_mappers, cause="Permission denied")


@pytest.mark.parametrize("flag, code", [(CLONE_NEWUSER, errno.EACCES), (CLONE_NEWNS, errno.EPERM)])
def test_a_denial_by_apparmor_names_the_profile(user, flag, code):
    message = user.fails("create", "box", **refusing("unshare", code, (0, flag)),
                         cause=r"security policy denies .* copy /\S+/laminactl to /etc/apparmor.d")
    assert message.count("\n") == 1 and not user.root.exists()


def test_what_takes_root_is_refused(user):
    user.fails("create", "--size", "8M", "box", cause="cannot be enforced here: only the host's root")
    user.run("create", "box")
    user.fails("unshare", "laminactl", "mount", "--idmap", "0:1:10", "box", cause="only the host's root")


def test_the_commands_in_the_manual(user):
    home = user.root.parent
    environment = ["env", "-u", "LAMINA_ROOT", f"HOME={home}"]
    command = [*as_user(UID), *environment, *manual.shell_command("rootless.md")]

    output = subprocess.check_output(command, cwd=home, text=True)
    assert " 1000/1000 " in output and "A /data/note" in output
    assert list((home / ".local/share").iterdir()) == []


def test_special_files_commit_as_for_root(user, store, busybox_tar):
    net_raw = struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0).decode("utf-8", "surrogateescape")
    special = tars.make_tar(
        tars.file("ping", mode=0o755, pax_headers={"SCHILY.xattr.security.capability": net_raw}),
        tars.file("su", mode=0o4755, uid=7, pax_headers={"SCHILY.xattr.user.note": "1"}),
        tars.directory("closed", mode=0, uid=7),
        tars.file("closed/shadow", mode=0, gid=42),
    )
    change = "touch /ping /su /closed/shadow; ln /su /sudo; mkfifo /fifo; ln -s su /link; chown -h 9 /link"

    exported = []
    for each in (store, user):
        top = each.import_tar(special, "--parent", each.import_tar(busybox_tar.read_bytes()))
        each.run("run", "--commit", "changed", top, "sh", "-ec", change, env={"SOURCE_DATE_EPOCH": "1000"})
        exported.append(each.output("export", "changed"))

    assert members(exported[1])["ping"].pax_headers["SCHILY.xattr.security.capability"] == net_raw
    assert exported[0] == exported[1]


def test_checkpoint_fork_and_rollback(user, busybox_tar):
    user.import_tar(busybox_tar.read_bytes(), "--tag", "busybox")
    user.run("create", "work", user.import_tar(OWNED, "--parent", "busybox"))
    first = user.run("checkpoint", "work")
    user.run("run", "--in-place", "work", "sh", "-ec", CHANGE)
    user.run("fork", "work", "copy")
    user.run("rollback", "--wait", "work", first)

    look = ["sh", "-c", "stat -c '%n %u' /home/* /var/*"]
    assert user.run("run", "--in-place", "copy", *look) == "/home/b 1000\n/var/new 0"
    assert user.run("run", "--in-place", "work", *look) == "/home/a 7\n/var/old 0"


def test_commands_reach_into_running_jobs(user, busybox_tar):
    user.import_tar(busybox_tar.read_bytes(), "--tag", "busybox")
    user.run("create", "work", "busybox")
    jobs = [user.start("run", "--in-place", "work", "sh", "-c", "echo x >>/log") for _ in range(4)]
    assert [job.communicate(timeout=DEADLINE)[1] for job in jobs] == [b""] * 4

    in_memory = ["--memory"] if KERNEL >= (6, 6) else []
    with running(user, *in_memory, "--name", "job", "--mount", "work:/work", "busybox") as ask:
        assert user.run("run", "--in-place", "work", "cat", "/log") == ask("cat /work/log") == "x\nx\nx\nx"
        user.run("cp", "work:/log", "job:/copied")
        assert user.run("run", user.run("checkpoint", "job"), "cat", "/copied") == "x\nx\nx\nx"
        if in_memory:
            user.fails("fork", "job", "copy", cause="its memory would end with this command")
    user.fails("create", "--memory", "other", cause="its memory would end with this command")
