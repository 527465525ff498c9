# SPDX-License-Identifier: Apache-2.0
"""run and exec with --pull."""
import base64
import signal
import threading

import pytest

from support import tars
from support.images import Image, layer, refuses, tags_of
from support.registries import FakeRegistry
from support.store import Store
from support.system import DEADLINE, wait_until
from support.terminal import Terminal

MISSING = "--plain-http", "--pull", "missing"
ALWAYS = "--plain-http", "--pull", "always"


@pytest.fixture
def registry():
    with FakeRegistry() as started:
        yield started


@pytest.fixture
def publish(registry, busybox_tar):
    def add(version):
        top = tars.make_tar(tars.file("version", version))
        return registry.add(Image(busybox_tar.read_bytes(), top, compress=False,
                                  config={"Cmd": ["cat", "/version"]}))
    return add


def test_policies(store, registry, publish):
    name = publish("one")
    for never in ([], ["--pull", "never"]):
        store.fails("run", *never, name, cause="pull or import it first", status=125)
    assert not registry.log

    result = store.attempt("run", *MISSING, name)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"one", b"")
    assert tags_of(store) == [name]

    publish("two")
    registry.log.clear()
    assert store.run("run", *MISSING, name) == "one"
    assert not registry.log
    script = 'cat "$LAMINA_ROOTFS/version"'
    assert store.run("--json", "exec", *ALWAYS, name, "--", "sh", "-c", script) == "two"

    registry.log.clear()
    assert store.run("run", *ALWAYS, name) == "two"
    assert [seen.method for seen in registry.log] == ["HEAD"]


def test_the_job_gets_what_was_pulled_whatever_the_name_finds(store, publish):
    short = publish("pulled").removesuffix(":latest")
    store.import_tar(layer("version"), "--tag", short)
    assert store.run("run", *ALWAYS, short) == "pulled"
    assert Store(store.root, "--keyspace", "ci").run("run", *MISSING, short) == "pulled"


def test_layers_and_digests_are_never_pulled(store, registry, busybox):
    mirror = "--mirror", registry.url
    store.run("create", "work", "busybox")
    for arguments in ([busybox], ["--in-place", "work"], ["--mount", "work:/work", busybox]):
        assert store.run("run", *ALWAYS, *mirror, *arguments, "echo", "ran") == "ran"
    assert not registry.log


def test_a_failed_pull_runs_nothing(store, registry, publish):
    name = publish("one")
    store.run("pull", "--plain-http", name)
    registry.on("/manifests/", lambda request: request.refuse(404, "manifest unknown"))
    refuses(store, "exec", *ALWAYS, name, "--", "echo", cause="cannot pull.*manifest unknown", status=125)
    store.fails("run", "--pull", "sometimes", name, cause="missing", status=2)
    assert b"--plain-http has no effect" in store.attempt("run", "--plain-http", name).stderr


def test_mounts_are_pulled_and_the_password_goes_to_one_registry(store, registry, publish):
    def challenge(request):
        return not request.authorization and request.refuse(401, "log in", WWW_Authenticate='Basic realm="x"')

    registry.on("", challenge)
    login = *MISSING, "--username", "ci", "--password-stdin"
    name, tools = publish("one"), registry.add(Image("tool"), repository="tools")
    assert store.run("run", *login, "--mount", f"{tools}:/opt", name, "ls", "/opt", input=b"pw\n") == "tool"
    assert {seen.headers["Authorization"] for seen in registry.log} == \
        {None, "Basic " + base64.b64encode(b"ci:pw").decode()}

    with FakeRegistry() as other:
        other.on("", challenge)
        store.fails("run", *login, "--mount", f"{other.add(Image('x'))}:/opt", name, input=b"pw",
                    cause="log in", status=125)
        assert {seen.headers["Authorization"] for seen in other.log} == {None}


def test_through_the_service(remote, publish):
    assert remote.run("run", *MISSING, publish("one")) == "one"


def test_a_mirror_is_asked(store, registry, publish):
    name = publish("one")
    with FakeRegistry() as mirror:
        mirror.content = registry.content
        assert store.run("run", *MISSING, "--mirror", mirror.url, name) == "one"
    assert not registry.log


@pytest.fixture
def stalled(registry, publish):
    """The name of an image whose top layer does not come until the event is set."""
    name, release = publish("one"), threading.Event()
    registry.on(tars.digest(tars.make_tar(tars.file("version", "one"))), lambda _: not release.wait(DEADLINE))
    yield name, release
    release.set()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_the_pull(store, registry, stalled, number):
    with store.start("run", *MISSING, stalled[0]) as job:
        wait_until(lambda: len(registry.seen("GET .*/blobs/")) == 3, "the requests")
        job.send_signal(number)
        assert job.communicate(timeout=DEADLINE) == (b"", b"")
    assert job.returncode == (-number if number == signal.SIGKILL else 128 + number)
    assert store.names("--all") == []


def test_progress_is_on_the_terminal_and_not_in_the_output(store, scratch, stalled):
    name, release = stalled
    command = store.command("run", *MISSING, name)
    with Terminal(["sh", "-c", '"$@" >"$0"', scratch / "out", *command]) as terminal:
        terminal.expect("\033[K")
        release.set()
        assert terminal.finish() == 0
    assert (scratch / "out").read_bytes() == b"one"
