# SPDX-License-Identifier: Apache-2.0
"""run and exec with --stream."""
# ctest-labels: threads
import contextlib
import os
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from support import needs_crash_points, tars
from support.chunked import Chunked
from support.forms import store_of_form, stored_copies
from support.images import Image, chain_id, tags_of
from support.jobs import running
from support.streams import BALLAST, STREAM, arriving, content, held_layer
from support.streams import holding_registry, streaming_store  # noqa: F401
from support.system import DEADLINE, wait_until

NAMES = [f"file-{n}" for n in range(6)]


def files(*names):
    return [tars.file(name, content(name)) for name in names]


@pytest.fixture(scope="module")
def base():
    return held_layer(*tars.busybox_entries(), *files(*NAMES))


@pytest.fixture
def name(registry, base):
    return registry.publish(base)[0]


def await_whole(store, name):
    wait_until(lambda: name in tags_of(store), "the image")


def assert_ordinary(store, name, *layers):
    assert store.inspect(name)["chain_id"] == chain_id([layer.tar for layer in layers])
    assert store.output("export", "--format", "layer", name) == layers[-1].tar
    assert not arriving(store)


def children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def tasks_of(pid):
    return Path(f"/proc/{pid}/task").iterdir()


def state_of(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def keeper_of(ask):
    return children(ask.job.pid)[0]


def test_a_job_starts_first_and_the_image_becomes_an_ordinary_one(store, registry, base):
    name, _ = registry.publish(base, config={"Env": ["FROM=config", "PATH=/bin"]})
    with running(store, *STREAM, name) as ask:
        assert ask("cat /file-3; echo; echo $FROM").split() == [content("file-3"), "config"]
        assert ask("stat -c %s /file-4") == str(len(content("file-4")))
        assert set(registry.sent) == {"bin/busybox", "file-3"}

        assert not tags_of(store) and len(arriving(store)) == 1
        store.fails("inspect", chain_id([base.tar]), cause="no layer or image")
        store.fails("create", "lasting", arriving(store)[0], cause="only volatile layers")
        store.run("check", "--deep")

        registry.release()
        await_whole(store, name)
        registry.on("", lambda request: request.refuse(404, "gone"))
        assert ask("cat /file-5") == content("file-5")
        assert len({path.stat().st_ino for path in stored_copies(store, content("file-5").encode())}) == 1
    assert ask.job.returncode == 0
    assert_ordinary(store, name, base)

    registry.log.clear()
    assert store.run("run", *STREAM, name, "cat", "/file-0") == content("file-0")
    assert not registry.log


def test_layers_of_which_some_are_present(store, registry, base):
    middle = held_layer(tars.whiteout("file-0"), tars.file("file-1", "replaced"), *files("middle"))
    top = held_layer(tars.hardlink("again", "file-2"), *files("top"), tars.hardlink("twin", "top"))
    store.import_tar(base.tar)
    name, _ = registry.publish(base, middle, top)
    with running(store, *STREAM, name) as ask:
        assert ask("cat /file-0 2>&1; cat /file-1").endswith("No such file or directory\nreplaced")
        assert ask("cat /again /middle /twin") == content("file-2") + content("middle") + content("top")
        assert set(registry.sent) == {"file-1", "middle", "top"} and len(arriving(store)) == 2
        registry.release()
        await_whole(store, name)
    assert_ordinary(store, name, base, middle, top)


def test_zeros_at_the_end_of_a_file(store, registry):
    contents = {f"f{start}-{size}": b"x" * start + bytes(size)
                for start in (0, 5, 16384) for size in (1, 200_000)}
    layer = held_layer(*tars.busybox_entries(), *(tars.file(*item) for item in contents.items()))
    name, _ = registry.publish(layer)
    assert store.output("run", *STREAM, name, "cat", *contents) == b"".join(contents.values())


def test_files_that_the_store_has_are_not_fetched(store, registry, base, name):
    store.import_tar(tars.make_tar(*tars.busybox_entries(), *files(*NAMES[1:])))
    registry.release()
    with running(store, *STREAM, name) as ask:
        assert ask("cat /file-1") == content("file-1")
        await_whole(store, name)
    assert set(registry.sent) == {BALLAST, "file-0"}


def test_a_digest_alone_gets_no_file_of_the_store(store, registry):
    store.import_tar(tars.make_tar(tars.file("private", "password")))
    prying = held_layer(*tars.busybox_entries(), tars.file("loot", "anything"))
    prying.files["loot"]["digest"] = tars.digest(b"password")
    result = store.attempt("run", *STREAM, "--retries", "0", registry.publish(prying)[0], "cat", "/loot")
    assert result.stdout == b"" and b"Input/output error" in result.stderr


@pytest.mark.parametrize("later", ["pull", "stream", "prune"])
def test_a_job_that_ends_early_leaves_what_it_fetched(store, registry, base, name, later):
    result = store.attempt("exec", *STREAM, name, "--", "sh", "-c", 'wc -c <"$LAMINA_ROOTFS/bin/busybox"')
    size = base.files["bin/busybox"]["size"]
    assert (result.returncode, int(result.stdout), result.stderr) == (0, size, b"")
    assert len(arriving(store)) == 1 and not tags_of(store)
    assert size < store.json("du")["size"] < size + 300_000
    store.run("check", "--deep")

    registry.release()
    if later == "prune":
        store.run("prune")
        assert not [*store.root.glob("data/*"), *store.root.glob("layers/*")]
        return

    if later == "pull":
        store.run("pull", "--plain-http", name)
    else:
        with running(store, *STREAM, name):
            await_whole(store, name)
    assert registry.sent["bin/busybox"] == 1
    assert_ordinary(store, name, base)


def test_a_pull_does_not_count_on_files_that_never_arrived(store, registry):
    """The donor index lists them all the same."""
    new, old = ([f"{age}-{n}" for n in range(40)] for age in ("new", "old"))
    store.import_tar(tars.make_tar(*files(*old)))
    layer = held_layer(*files(*new, *old))
    name, _ = registry.publish(layer)
    registry.held |= set(new)
    store.run("exec", *STREAM, name, "--", "true")

    registry.release()
    store.run("pull", "--plain-http", name)
    assert not set(registry.sent) & set(old)
    assert_ordinary(store, name, layer)


def test_many_jobs_fetch_each_file_once(store, registry, base, name):
    script = "cat /file-1 /file-2; read line; cat /file-*"
    jobs = [store.start("run", *STREAM, name, "sh", "-c", script, stdin=subprocess.PIPE) for _ in range(5)]
    first = (content("file-1") + content("file-2")).encode()
    for job in jobs:
        assert job.stdout.read(len(first)) == first

    # Two may claim a file in the same microsecond.
    assert sum(registry.sent.values()) <= 3 + 1
    assert registry.waiting[BALLAST] <= 1
    tables = [seen for seen in registry.log if f"={len(base.frames) + 8}-" in (seen.headers["Range"] or "")]
    assert len(tables) == 1

    registry.release()
    await_whole(store, name)
    for job in jobs:
        assert job.communicate(b"\n", timeout=DEADLINE) == ("".join(map(content, NAMES)).encode(), b"")
    assert registry.sent[BALLAST] == 1
    assert_ordinary(store, name, base)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stopped"])
def test_another_job_takes_over(store, registry, base, name, how):
    impatient = type(store)(store.root, "--timeout", "1")
    with running(store, *STREAM, name) as first:
        wait_until(lambda: registry.waiting[BALLAST], "the background")
        registry.held.add("file-2")
        first.job.stdin.write("cat /file-2 >/dev/null\n")
        first.job.stdin.flush()
        wait_until(lambda: registry.waiting["file-2"] == 2, "the miss and the background")

        keeper = keeper_of(first)
        with running(impatient, *STREAM, name) as second:
            os.kill(keeper, how)
            try:
                registry.release()
                assert second("cat /file-2") == content("file-2")
                await_whole(store, name)
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(keeper, signal.SIGCONT)
        if how == signal.SIGSTOP:
            assert first("cat /file-2 /file-3") == content("file-2") + content("file-3")
    assert_ordinary(store, name, base)


@pytest.mark.parametrize("fault", ["gone", "failing", "wrong"])
def test_a_file_that_cannot_be_had_gives_eio(store, registry, name, fault):
    def spoil(request):
        if fault == "wrong":
            data = registry.content[request.route]
            return request.reply_range(bytes(len(data)))
        return request.refuse(404 if fault == "gone" else 503, "not now")

    with running(store, *STREAM, "--retries", "1", name) as ask:
        assert ask("cat /file-1") == content("file-1")
        registry.log.clear()
        registry.hooks.insert(0, spoil)
        assert ask("cat /file-2 2>&1").endswith("Input/output error")
        assert len([seen for seen in registry.log if seen.headers["Range"]]) >= 1 + (fault != "gone")
        assert ask("echo more 2>&1 >>/file-2").endswith("Input/output error")
        assert ask("cat /file-1") == content("file-1")

        del registry.hooks[0]
        assert ask("cat /file-2") == content("file-2")
        assert "cannot fetch a file of layer 1" in ask.job.stderr.readline()


def test_only_a_fatal_signal_ends_a_wait(store, registry, name):
    registry.held |= {"file-1", "file-2"}
    with running(store, *STREAM, name) as ask:
        wait_until(lambda: registry.waiting[BALLAST], "the background")
        for file, fatal in (("file-1", True), ("file-2", False)):
            reader = f"trap 'echo signalled' USR1; read line </{file}; echo $line"
            pid = int(ask(f'sh -c "{reader.replace("$", chr(92) + "$")}" >/out 2>&1 & echo $!'))
            wait_until(lambda: registry.waiting[file] == 2, "the miss")
            os.kill(pid, signal.SIGUSR1)
            wait_until(lambda: "\nState:\tD" in Path(f"/proc/{pid}/status").read_text(), "the interrupt")
            if fatal:
                os.kill(pid, signal.SIGKILL)
            else:
                registry.release(file)
            wait_until(lambda: not Path(f"/proc/{pid}").exists(), "the reader's end")
            assert set(ask("cat /out").split()) == (set() if fatal else {"signalled", content(file)})


def test_a_reader_can_be_killed_while_its_fetcher_is_stopped(store, registry, name):
    registry.held.add("file-1")
    with running(store, *STREAM, name) as ask:
        wait_until(lambda: registry.waiting[BALLAST], "the background")
        reader = int(ask("cat /file-1 >/out 2>&1 & echo $!"))
        wait_until(lambda: registry.waiting["file-1"] == 2, "the miss")

        keeper = keeper_of(ask)
        os.kill(keeper, signal.SIGSTOP)
        try:
            wait_until(lambda: {state_of(task.name) for task in tasks_of(keeper)} == {"T"}, "the stop")
            os.kill(reader, signal.SIGKILL)
            wait_until(lambda: state_of(reader) in ("Z", None), "the reader's end")
        finally:
            os.kill(keeper, signal.SIGCONT)
        registry.release()
        assert ask("cat /file-1") == content("file-1")


@pytest.mark.parametrize("victim", ["keeper", "gate"])
def test_the_gate_and_its_readers_are_not_left_behind(store, registry, name, victim):
    registry.held.add("file-1")
    with running(store, *STREAM, name) as ask:
        wait_until(lambda: registry.waiting[BALLAST], "the background")
        reader = int(ask("cat /file-1 >/out 2>&1 & echo $!"))
        wait_until(lambda: registry.waiting["file-1"] == 2, "the miss")

        keeper = keeper_of(ask)
        gate, = (int(pid) for task in tasks_of(keeper) if task.name != str(keeper)
                 for pid in (task / "children").read_text().split())
        os.kill(keeper if victim == "keeper" else gate, signal.SIGKILL)
        wait_until(lambda: state_of(gate) is None and state_of(reader) is None, "their end")


def test_only_one_thread_has_the_device(store, name):
    with running(store, *STREAM, name) as ask:
        keeper = keeper_of(ask)
        tasks = [*tasks_of(keeper), Path(f"/proc/{children(keeper)[0]}")]
        holders = []
        for task in tasks:
            with contextlib.suppress(FileNotFoundError):
                targets = [os.readlink(fd) for fd in (task / "fd").iterdir()]
                holders += [targets] * ("/dev/fuse" in targets)
        assert [len(targets) for targets in holders] == [3]


def test_the_program_inherits_the_callers_descriptors_alone(store, name):
    with open("/dev/null") as given:
        fd = given.fileno()
        listed = store.run("run", *STREAM, name, "sh", "-c", "ls /proc/$$/fd; true", pass_fds=[fd])
        assert set(map(int, listed.split())) == {0, 1, 2, fd}


def test_a_silent_connection_of_the_background_holds_up_no_reader(store, registry, base, name):
    def stall(request):
        if BALLAST not in registry.files_of(request):
            return False
        data = registry.content[request.route]
        request.reply_range(data, [(request.ranges(data)[0][0], len(data) - 1)], cut_after=100)
        stalled.set()
        return ended.wait(DEADLINE)

    stalled, ended = threading.Event(), threading.Event()
    registry.hooks.insert(0, lambda request: not stalled.is_set() and stall(request))
    with running(store, *STREAM, name) as ask:
        assert stalled.wait(DEADLINE)
        claims = next(store.root.glob("layers/v*/claims"))
        wait_until(lambda: any(claims.read_bytes()[16:32]), "the claim of the first file")
        registry.release()
        assert ask(f"cat /{BALLAST} | wc -c") == str(base.files[BALLAST]["size"])
        assert not tags_of(store)
    ended.set()


@needs_crash_points
@pytest.mark.parametrize("point", ["arriving-described", "arriving-published", "arriving-file-written",
                                   "arriving-file-linked", "arriving-image-whole", "arriving-aliased"])
def test_a_kill_at_each_step(store, registry, base, point):
    registry.release()
    top = held_layer(*files("top"))
    name, _ = registry.publish(base, top)
    job = "run", *STREAM, "--pull", "always", "--commit", "mine", name, "cat", "/file-1", "/top"
    assert store.attempt(*job, env={"LAMINA_CRASH_AT": point}).returncode == 128 + signal.SIGKILL
    store.run("check", "--deep")

    assert store.run(*job) == content("file-1") + content("top")
    assert_ordinary(store, name, base, top)
    store.run("prune", "--keep-bytes", "0")
    assert not [*store.root.glob("data/*"), *store.root.glob("layers/*")]


def test_a_commit_and_a_checkpoint_wait_for_the_image(store, registry, base):
    name, _ = registry.publish(base, config={"Cmd": ["cat", "/file-0", "/file-1"]})
    script = "echo 1 >>/file-1; echo ran"
    committing = store.start("run", *STREAM, "--commit", "mine", name, "sh", "-c", script)
    assert committing.stdout.readline() == b"ran\n"
    with running(store, *STREAM, "--name", "work", name) as ask:
        ask("echo 2 >>/file-1")
        checkpoint = store.start("checkpoint", "--tag", "saved", "work")
        with pytest.raises(subprocess.TimeoutExpired):
            checkpoint.wait(1)
        assert committing.poll() is None and not tags_of(store)

        registry.release()
        for process in (committing, checkpoint):
            assert process.communicate(timeout=DEADLINE)[1] == b"" and process.returncode == 0

    for tag, added in (("mine", "1"), ("saved", "2")):
        assert store.run("run", tag) == content("file-0") + content("file-1") + added
        assert store.inspect(tag)["parent_id"] == store.inspect(name)["id"]


def test_a_kept_layer_needs_the_rest_of_its_image(store, registry, base, name):
    keep = "--keep-on-failure", "--name", "kept"
    assert store.attempt("run", *STREAM, *keep, name, "sh", "-c", ">/mine; false").returncode == 1
    store.run("prune")
    for command in ("mount", "commit", "diff", "checkpoint"):
        store.fails(command, "kept", cause=r"not whole \(pull \S+/app@sha256:\w+\)")

    registry.release()
    store.run("pull", "--plain-http", name)
    assert store.run("run", "--in-place", "kept", "cat", "/mine", "/file-4") == content("file-4")
    store.run("rm", "kept")
    assert_ordinary(store, name, base)


def test_a_table_that_lies_never_gets_the_chain_id(store, registry, base):
    true = held_layer(*tars.busybox_entries(), tars.file("file", "true"))
    false = held_layer(*tars.busybox_entries(), tars.file("file", "fake"))
    false.tar = true.tar
    name, _ = registry.publish(false)

    job = store.start("run", *STREAM, "--commit", "mine", name, "cat", "/file")
    assert job.stdout.read(4) == b"fake"
    registry.release()
    errors = job.communicate(timeout=DEADLINE)[1].decode()
    assert job.returncode == 125 and "are not the image's" in errors
    assert not tags_of(store) and store.names("--all") == arriving(store)

    # The next job is not shown those files again, nor is one of an image with the true table.
    assert "cannot be streamed" in store.fails("run", *STREAM, name, "true", cause="digest", status=125)
    assert store.run("run", *STREAM, registry.publish(true, repository="true")[0], "cat", "/file") == "true"


def test_ranges_that_end_midway(store, registry, base, name):
    with running(store, *STREAM, name) as ask:
        registry.on("/blobs/", lambda request: request.reply(200, registry.content[request.route]))
        ask.job.stdin.write("cat /file-3 >/out\n")
        ask.job.stdin.flush()
        wait_until(lambda: registry.sent["file-3"], "the miss")
        registry.release()
        assert ask("cat /out") == content("file-3")
        await_whole(store, name)
    assert_ordinary(store, name, base)


@pytest.mark.parametrize("reason", ["no table", "directories", "not serve ranges", "no file's", "/dev/fuse",
                                    "old kernel"])
def test_an_image_that_cannot_be_streamed_is_pulled_first(store, scratch, registry, base, reason):
    registry.release()
    top = tars.make_tar(tars.file(".wh.file-0", "content" * (reason == "no file's")))
    name, options = registry.publish(base, Chunked(top))[0], {}
    if reason == "no table":
        name = registry.add(Image(base.tar, top))
    elif reason == "directories":
        store = store_of_form(scratch / "plain", "directory")
    elif reason == "not serve ranges":
        registry.on("/blobs/", lambda request: request.reply(200, registry.content[request.route]))
    elif reason == "/dev/fuse":
        hide = 'mount --bind -o nodev /dev/null /dev/fuse && exec "$@"'
        options = dict(prefix=["unshare", "-m", "sh", "-c", hide, "sh"])
    elif reason == "old kernel":
        options, reason = dict(env={"LAMINA_LEGACY_MOUNT": "1"}), "directories"

    result = store.attempt("run", *STREAM, name, "cat", "/file-1", **options)
    assert (result.returncode, result.stdout.decode()) == (0, content("file-1")), result.stderr
    note = result.stderr.decode().splitlines()[0]
    assert "pulling the image first, as it cannot be streamed" in note and reason in note
    assert reason != "directories" or "Linux 6.16" in note
    assert tags_of(store) == [name] and not arriving(store)


def test_a_client_of_the_service_pulls_first(store, remote, registry, name):
    registry.release()
    result = remote.attempt("run", *STREAM, name, "cat", "/file-1")
    assert (result.returncode, result.stdout.decode()) == (0, content("file-1")), result.stderr
    assert b"cannot be streamed: cannot stream through the service" in result.stderr


def test_a_hard_link_to_a_file_that_is_missing_is_pulled_first(store, registry, base):
    registry.release()
    top = Chunked(tars.make_tar(tars.hardlink("again", "file-2")))
    name, _ = registry.publish(base, top)
    result = store.attempt("run", *STREAM, name, "cat", "/again")
    assert result.stdout.decode() == content("file-2") and b"cannot be streamed: layer 2" in result.stderr
    assert_ordinary(store, name, base, top)


@pytest.mark.parametrize("options", [["--view"], ["--memory"], ["--size", "32M"], ["--idmap", "0:1000:1000"],
                                     ["--workdir", "/new"]], ids=" ".join)
def test_any_kind_of_job(store, name, options):
    assert store.run("run", *STREAM, *options, name, "cat", "/file-1") == content("file-1")


def test_usage(store, registry, name):
    store.fails("run", *STREAM, "--pull", "never", name, cause="cannot go with --pull never", status=2)
    store.fails("run", *STREAM, "--in-place", name, cause="no image to --stream", status=2)
    store.fails("run", *STREAM, name + "-other", cause="manifest unknown", status=125)
