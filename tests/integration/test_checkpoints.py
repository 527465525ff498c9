# SPDX-License-Identifier: Apache-2.0
"""checkpoint, fork and rollback."""
import mmap
import os
import signal
import subprocess
import threading
import time

import pytest

from support import LONG, manual, needs_crash_points, tars
from support.forms import FORMS, store_of_form
from support.jobs import running
from support.store import Store
from support.system import DEADLINE, loop_filesystem, wait_until
from support.trees import describe, import_stack, members

BASE = [tars.directory("etc"), tars.file("etc/hosts", "image"), tars.file("etc/motd", "hello")]


def shown(store, ref):
    tree = describe(store.mount(ref))
    store.run("umount", ref)
    return tree


def stored(store, ref):
    return [name for name, member in members(store.output("export", ref)).items() if not member.isdir()]


def let_the_clock_tick():
    """A file that has changed within the last tick is compared anyway, which would hide a missed change."""
    time.sleep(0.02)


@pytest.fixture
def work(store):
    store.run("create", "work", import_stack(store, BASE))
    return store.mount("work")


def test_only_new_changes_are_stored(store, client, work):
    (work / "large").write_bytes(os.urandom(1 << 20))
    (work / "gone").touch()
    first = client.run("checkpoint", "work")
    before = describe(work)
    assert client.run("checkpoint", "work") == first

    (work / "etc/small").write_text("x")
    (work / "gone").unlink()
    second = client.json("checkpoint", "--tag", "work:2", "--tag", "good", "work")
    assert sorted(stored(store, second["chain_id"])) == [".wh.gone", "etc/small"]
    assert shown(store, "good") == describe(work)
    assert shown(store, first) == before

    listed = client.inspect("work")["checkpoints"]
    assert [(each["chain_id"], each["tags"]) for each in listed] == [
        (first, []), (second["chain_id"], ["good", "work:2"])]
    assert first in client.run("inspect", "work")
    assert [node["name"] for node in client.json("tree", "work") if node["checkpoint_of"] == "work"] == [
        first, second["chain_id"]]
    assert client.run("tree", "work").count("of work") == 2


def test_a_tree_that_is_listed_by_several_threads(store, work):
    for number in range(150):
        (work / f"d{number}/sub").mkdir(parents=True)
        (work / f"d{number}/sub/file").write_text("first")
        (work / f"f{number}").touch()
    store.run("checkpoint", "work")
    for number in (0, 75, 99):
        (work / f"d{number}/sub/file").rename(work / f"d{number}/moved")
    top = store.run("checkpoint", "work")
    assert len(stored(store, top)) == 6 and shown(store, top) == describe(work)


@pytest.mark.parametrize("form", FORMS)
def test_large_checkpoints_in_each_form(scratch, form):
    store = store_of_form(scratch / "own", form)
    store.run("create", "--memory", "work", import_stack(store, BASE))
    work = store.mount("work")
    (work / "large").write_bytes(b"x" * (9 << 20))
    (work / "twin").hardlink_to(work / "large")
    first = store.run("checkpoint", "work")
    assert store.inspect(first)["form"] == form and store.run("checkpoint", "work") == first

    # A shared layer's own tree has zeros in place of each file's content.
    with open(work / "large", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        assert mapping[:].count(b"x") == 9 << 20
        mapping[:] = bytes(9 << 20)
    assert shown(store, store.run("checkpoint", "work")) == describe(work)

    (work / "twin").unlink()
    for number in range(32):
        (work / "etc/motd").write_text(str(number))
        top = store.run("checkpoint", "work")
    assert store.inspect(top)["depth"] < 33 and shown(store, top) == describe(work)
    store.run("check", "--deep")


def test_it_is_an_ordinary_image(store, busybox, scratch):
    store.run("create", "work", "busybox")
    for name in "ab":
        store.run("run", "--in-place", "work", "sh", "-c", f"echo {name} >>/log")
        store.run("checkpoint", "--tag", "saved", "work")
    store.run("export", "--format", "oci", "--output", scratch / "saved.tar", "saved")
    other = Store(scratch / "other")
    other.run("import", scratch / "saved.tar")
    assert other.run("run", "saved", "cat", "/log") == "a\nb"


@pytest.mark.parametrize("options", [[], ["--size", "16M"], ["--memory"]])
@pytest.mark.parametrize("first_access", ["read", "write"])
def test_stores_through_a_mapping(store, options, first_access):
    store.run("create", *options, "work")
    work = store.mount("work")
    (work / "data").write_bytes(bytes(8192))
    with open(work / "data", "r+b") as file:
        mapping = mmap.mmap(file.fileno(), 0)
    if first_access == "write":
        mapping[0] = 0
    assert mapping[0] == 0

    for value in (1, 2):
        let_the_clock_tick()
        last = store.run("checkpoint", "work")
        assert store.run("checkpoint", "work") == last
        mapping[0] = value
        if value == 2:
            mapping.close()
        assert (store.mount(store.run("checkpoint", "work")) / "data").read_bytes()[0] == value


def test_times_in_whole_seconds(scratch):
    with loop_filesystem(scratch / "disk", mkfs_options=["-I", "128"]) as disk:
        store = Store(disk / "store")
        store.run("create", "work")
        work = store.mount("work")
        for text in "abcd":
            (work / "file").write_text(text)
            assert (store.mount(store.run("checkpoint", "work")) / "file").read_text() == text


def test_a_racing_writer_is_neither_missed_nor_signals_us(store, work):
    stop = threading.Event()

    def write():
        count = 0
        while not stop.is_set():
            count += 1
            directory = work / f"d{count % 7}"
            directory.mkdir(exist_ok=True)
            (directory / f"f{count % 11}").write_text(str(count))
            if count % 13 == 0:
                directory.rename(work / "away")
                (work / "away").rename(directory)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        for _ in range(12):
            store.run("checkpoint", "work")
    finally:
        stop.set()
        writer.join()
    assert shown(store, store.run("checkpoint", "work")) == describe(work)


@pytest.mark.parametrize("loss", ["deleted", "damaged"])
def test_lost_stamps_cost_no_space(store, work, loss):
    (work / "old").write_text("old")
    store.run("checkpoint", "work")
    stamps, = store.root.glob("layers/*/stamps")
    stamps.unlink() if loss == "deleted" else stamps.write_bytes(stamps.read_bytes()[:-16] + bytes(16))
    (work / "new").write_text("new")
    assert stored(store, store.run("checkpoint", "work")) == ["new"]


@pytest.mark.parametrize("between", ["nothing", "rollback", "fork"])
def test_the_stack_stays_low_and_old_checkpoints_can_go(store, between):
    name, count, previous = "work", 2000 if LONG else 40, None
    store.run("create", "--volatile", name, import_stack(store, BASE))
    for number in range(count):
        work = store.mount(name)
        if number == 0:
            (work / "large").write_bytes(os.urandom(4 << 20))
        (work / f"file-{number}").write_text(str(number))
        (work / f"file-{number - 2}").unlink(missing_ok=True)
        store.run("umount", name)
        top = store.run("checkpoint", name)
        if between == "rollback":
            store.run("rollback", "--wait", name, top)
        if between == "fork":
            store.run("fork", name, f"fork-{number}")
            store.run("rm", name)
            name = f"fork-{number}"
        if previous:
            store.run("rm", previous)
        previous = top

    assert store.inspect(top)["depth"] <= 33
    assert "large" not in stored(store, top)
    assert store.json("status")["images"] == 1
    assert len(store.names("--all", "--kind", "committed")) == store.inspect(top)["depth"]
    assert shown(store, top) == shown(store, name)
    assert set(shown(store, top)) == {"etc", "etc/hosts", "etc/motd", "large",
                                      f"file-{count - 1}", f"file-{count - 2}"}


def test_removing_the_latest_loses_nothing(store, work):
    (work / "a").write_text("a")
    first = store.run("checkpoint", "work")
    (work / "b").write_text("b")
    store.run("rm", store.run("checkpoint", "work"))
    again = store.run("checkpoint", "work")
    assert stored(store, again) == ["b"]
    store.run("rm", first, again)
    assert shown(store, store.run("checkpoint", "work")) == describe(work)


def test_init_files(store, scratch):
    (scratch / "secret").write_text("secret")
    store.run("create", "--init-file", f"/etc/hosts={scratch}/secret", "--init-file",
              f"/run/keys/key={scratch}/secret", "work", import_stack(store, BASE))
    work = store.mount("work")

    def checkpoint():
        return store.mount(store.run("checkpoint", "work"))

    (work / "etc/hosts").chmod(0o600)
    (work / "run/keys/key").chmod(0o400)
    first = checkpoint()
    assert (first / "etc/hosts").read_text() == "image" and not (first / "run").exists()

    (work / "etc/hosts").write_text("changed")
    assert (checkpoint() / "etc/hosts").read_text() == "changed"
    store.run("fork", "work", "copy")
    copy = store.mount("copy")
    assert [(copy / name).read_text() for name in ("etc/hosts", "run/keys/key")] == ["changed", "secret"]
    assert (copy / "run/keys/key").stat().st_mode & 0o777 == 0o400
    assert not (store.mount(store.run("checkpoint", "copy")) / "run").exists()

    (work / "etc/hosts").write_text("secret")
    assert (checkpoint() / "etc/hosts").read_text() == "image"

    store.run("umount", "work")
    store.run("rollback", "--wait", "work", store.inspect("work")["checkpoints"][0]["image"])
    assert (store.mount("work") / "run/keys/key").read_text() == "secret"


def test_fork_of_a_running_job(store, client, busybox):
    with running(store, "--name", "job", "--size", "32M", "--label", "team=a", "--label", "n=0",
                 "busybox") as ask:
        ask("echo ready >/state")
        made = client.json("fork", "--label", "n=1", "job", "a", "b")
        ask("echo later >/state")
    assert [layer["name"] for layer in made] == ["a", "b"]
    store.run("run", "--in-place", "a", "sh", "-c", "echo mine >/state")
    assert store.run("run", "--in-place", "b", "cat", "/state") == "ready"
    layer = store.inspect("b")
    assert (layer["id"], layer["labels"], layer["size_limit"], layer["volatile"], layer["pinned"]) == (
        made[1]["id"], {"team": "a", "n": "1"}, 32 << 20, True, True)


def test_a_failed_fork_leaves_no_layer(store, client, work):
    before = store.contents()
    client.fails("fork", "work", "a", "work", cause='cannot create "work".*already exists')
    assert store.contents() == before
    client.fails("fork", "work", "a", "b", "a", cause='cannot create "a".*already exists')
    assert store.names("--kind", "active") == ["work"]


@pytest.mark.parametrize("options", [[], ["--volatile"], ["--size", "16M"], ["--memory"]])
def test_rollback(store, client, options):
    base = import_stack(store, BASE)
    client.run("create", *options, "--label", "a=b", "work", base)
    work, before = store.mount("work"), store.inspect("work")
    (work / "kept").write_text("1")
    saved, tree = client.run("checkpoint", "work"), describe(work)
    (work / "kept").unlink()
    (work / "etc/motd").write_text("spoilt")
    later, later_tree = client.run("checkpoint", "work"), describe(work)

    client.fails("rollback", "work", saved, cause='cannot roll back "work": it is mounted')
    store.run("umount", "work")
    for ref, wanted in ((saved, tree), (later, later_tree), (base, shown(store, base))):
        client.run("rollback", "--wait", "work", ref)
        assert store.run("diff", "work") == ""
        assert shown(store, "work") == wanted
    after = store.inspect("work")
    for key in ("id", "labels", "size_limit", "volatile", "memory", "kind"):
        assert after[key] == before[key]
    assert len(after["checkpoints"]) == 2
    store.run("check", "--deep")


def test_refusals(store, client, work):
    base = store.inspect("work")["parent"]
    store.run("create", "--view", "view", base)
    store.run("create", "idle", base)
    before = store.contents()
    for ref in ("view", base):
        client.fails("checkpoint", ref, cause="not a writable layer")
        client.fails("fork", ref, "new", cause="not a writable layer")
        client.fails("rollback", ref, base, cause="not a writable layer")
    client.fails("checkpoint", "--tag", "idle", "work", cause="a layer of that name")
    client.fails("rollback", "idle", "work", cause="checkpoint it first")
    client.fails("rollback", "idle", "missing", cause="missing")
    assert store.contents() == before


def stopped_process(pid):
    wait_until(lambda: open(f"/proc/{pid}/stat").read().rpartition(")")[2].split()[0] == "T", "a stop")


def test_rollback_deletes_in_the_background(store, work):
    (work / "dropped").touch()
    store.run("umount", "work")
    with store.start("rollback", "work", store.inspect("work")["parent"]) as command:
        assert command.communicate(timeout=DEADLINE) == (b"", b"") and command.returncode == 0
    assert "dropped" not in shown(store, "work")
    wait_until(lambda: store.json("status")["pending"] == 0, "the deletion")
    assert not list(store.root.glob("layers/*/fs/dropped"))


@needs_crash_points
@pytest.mark.parametrize("command", ["commit", "checkpoint"])
def test_a_rollback_spoils_no_image_that_is_being_made(store, work, command):
    for number in range(200):
        (work / f"file-{number}").write_text("x")
    tree = describe(work)
    store.run("umount", "work")
    with store.start(command, "--tag", "made", "work", env={"LAMINA_STOP_AT": "directory-made"}) as slow:
        stopped_process(slow.pid)
        store.run("rollback", "--wait", "work", store.inspect("work")["parent"])
        # Only while it is stopped: a SIGCONT at its exit cancels the stop that LeakSanitizer waits for.
        slow.send_signal(signal.SIGCONT)
        while os.waitid(os.P_PID, slow.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT).si_code == os.CLD_STOPPED:
            slow.send_signal(signal.SIGCONT)
        slow.wait()
        assert b"rolled back meanwhile" in slow.stderr.read() and slow.returncode == 1
    assert store.json("status")["images"] == 0 and shown(store, "work") != tree


def test_the_manual(store, busybox, scratch):
    result = subprocess.run(manual.shell_command("checkpoints.md"), cwd=scratch, check=True, text=True,
                            stdout=subprocess.PIPE, env={**os.environ, "LAMINA_ROOT": str(store.root)})
    assert (scratch / "answer").read_text() == "42\n", result.stdout
    assert store.names("--kind", "active") == ["work"]
