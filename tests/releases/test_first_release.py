# SPDX-License-Identifier: Apache-2.0
"""The first release, built from the history: its programs with this library, and both on one store."""
# ctest-labels: crash
# ctest-timeout: 900
import concurrent.futures
import itertools
import os
import random
import re
import shutil
import signal
import subprocess

import pytest

from support import BUILD, LONG, SOURCE
from support.bus import Service
from support.forms import store_of_form
from support.store import Store
from support.system import DEADLINE, mount_points, wait_until
from support.trees import members

COMMIT = "8ed3dcb"
API_TESTS = ["api-lifecycle", "api-change", "api-transfer", "api-races"]
THIS_LIBRARY = {"LD_LIBRARY_PATH": str(BUILD / "lib")}


@pytest.fixture(scope="session")
def programs():
    """The directory of the first release's programs. They are kept in this build, for the next run."""
    top = BUILD / "first-release"
    if not (top / "source").exists():
        git = ["git", "-c", "safe.directory=*", "-C", SOURCE]
        if not shutil.which("git") or subprocess.run([*git, "cat-file", "-e", COMMIT]).returncode != 0:
            pytest.skip(f"needs git, and a clone whose history has commit {COMMIT}")
        (top / "unpacking").mkdir(parents=True, exist_ok=True)
        archive = subprocess.run([*git, "archive", COMMIT], stdout=subprocess.PIPE, check=True).stdout
        subprocess.run(["tar", "-x", "-C", top / "unpacking"], input=archive, check=True)
        (top / "unpacking").rename(top / "source")

    subprocess.run(["cmake", "-S", top / "source", "-B", top / "build", "-GNinja", "-DCMAKE_BUILD_TYPE=Plain",
                    "-DLAMINA_TESTS=ON", "-DLAMINA_CRASH_POINTS=ON"], check=True)
    subprocess.run(["ninja", "-C", top / "build", "laminactl", "laminad", *API_TESTS], check=True)
    return top / "build/bin"


class OldStore(Store):
    """Runs the first release's laminactl."""

    def __init__(self, root, programs):
        super().__init__(root)
        self.program = programs / "laminactl"

    def command(self, *arguments):
        return [str(self.program), *super().command(*arguments)[1:]]


def library_of(program, environment):
    listing = subprocess.check_output(["ldd", program], env=os.environ | environment, text=True)
    (line,) = [line for line in listing.splitlines() if "liblamina" in line]
    return os.path.realpath(line.split()[2])


@pytest.mark.parametrize("name", API_TESTS)
def test_its_tests_of_the_interface_pass_with_this_library(programs, name):
    assert library_of(programs / name, THIS_LIBRARY).startswith(f"{BUILD}/lib/")
    subprocess.run([programs / name], env=os.environ | THIS_LIBRARY, check=True)


def test_its_laminactl_works_with_this_library(programs, store, busybox_tar, scratch, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", THIS_LIBRARY["LD_LIBRARY_PATH"])
    old = OldStore(store.root, programs)
    assert library_of(old.program, {}).startswith(f"{BUILD}/lib/")

    old.run("import", "--tag", "box", busybox_tar)
    old.run("run", "--commit", "app", "box", "--", "sh", "-c", "echo one >/file")
    old.run("create", "--label", "job=7", "web", "app")
    (old.mount("web") / "file").write_text("two\n")
    old.run("umount", "web")
    assert old.inspect("web")["labels"] == {"job": "7"}
    assert "/file" in old.run("diff", "web")

    old.run("commit", "--tag", "saved", "web")
    old.run("export", "--format", "oci", "--output", scratch / "saved.tar", "saved")
    old.run("rm", "web", "saved")
    old.run("import", scratch / "saved.tar")
    assert old.run("run", "saved", "--", "cat", "/file") == "two"

    old.run("check", "--deep")
    old.run("prune", "--keep-bytes", "0")
    assert old.json("status")["layers"] == 0


class Worker:
    """Changes layers of its own, each time with either release, and kills most calls at some crash point."""

    def __init__(self, releases, number):
        self.releases = releases
        self.random = random.Random(int(os.environ.get("LAMINA_TEST_SEED", 0)) * 100 + number)
        self.names = [f"worker-{number}-{index}" for index in range(3)]
        self.labels = {}  # of the layers that exist
        self.kills = {release: 0 for release in releases}

    def observe(self):
        listed = self.random.choice(self.releases).json("ls")
        return {layer["name"]: layer["labels"] for layer in listed if layer["name"] in self.names}

    def choose(self, step):
        """Returns a command, and the layers that there are once it has succeeded."""
        name, label = self.random.choice(self.names), {"step": str(step)}
        others = {other: labels for other, labels in self.labels.items() if other != name}
        if name not in self.labels:
            return ("create", "--label", f"step={step}", name, "box"), others | {name: label}
        return self.random.choice([
            (("label", name, f"step={step}"), others | {name: label}),
            (("mount", name), self.labels),
            (("mount", "box"), self.labels),
            (("rm", "--force", name), others),
        ])

    def run(self):
        for step in range(1000 if LONG else 60):
            release = self.random.choice(self.releases)
            command, after = self.choose(step)
            result = release.attempt(*command, env={"LAMINA_CRASH_AT": f"*:{self.random.randint(3, 35)}"})
            assert result.returncode in (0, -signal.SIGKILL), (command, result.stderr)

            self.kills[release] += result.returncode != 0
            seen = self.observe()
            assert seen == after or (result.returncode != 0 and seen == self.labels), command
            self.labels = seen


def test_both_share_a_live_store_under_kills(programs, store, busybox_tar):
    old = OldStore(store.root, programs)
    assert library_of(old.program, {}).startswith(str(programs.parent))
    old.run("import", "--tag", "box", busybox_tar)

    # While a client is attached, nobody can build another segment.
    with old.start("events", stdout=subprocess.DEVNULL) as resident:
        try:
            wait_until(lambda: store.json("status")["clients"] == 2, "the resident to attach")
            workers = [Worker([old, store], number) for number in range(3)]
            with concurrent.futures.ThreadPoolExecutor() as pool:
                list(pool.map(Worker.run, workers))
            assert resident.poll() is None
            for release in (old, store):
                release.run("check", "--deep")
        finally:
            resident.terminate()

    assert all(sum(worker.kills[release] for worker in workers) >= 10 for release in (old, store))
    assert re.search(r"recoveries_total [1-9]", store.run("metrics"))

    # What the segment showed is on the disk too.
    os.unlink(store.json("status")["segment"])
    assert all(worker.observe() == worker.labels for worker in workers)

    store.run("rm", "--force", *(name for worker in workers for name in worker.labels), "box")
    old.run("check")
    assert os.listdir(store.root / "layers") == mount_points(store.root) == []


@pytest.mark.parametrize("watching", ["first", "this"])
def test_a_watcher_hears_both_releases(programs, store, scratch, watching):
    old, heard = OldStore(store.root, programs), scratch / "heard"
    old.run("create", "work")
    signs = (f"sign-{number}" for number in itertools.count())

    with open(heard, "wb") as output:
        watcher = (old if watching == "first" else store).start("events", stdout=output)
    with watcher:
        try:
            wait_until(lambda: (old.run("create", next(signs)), heard.read_text())[1], "the watcher to begin")
            for number, release in enumerate([store, old, store, store]):
                release.run("create", f"news-{number}")
                wait_until(lambda: f"news-{number}" in heard.read_text(), "the event")
        finally:
            watcher.terminate()


def test_a_job_commits_through_its_service(programs, bus, store, busybox_tar):
    OldStore(store.root, programs).run("import", "--tag", "box", busybox_tar)
    service = Service(bus, store.root)
    service.start(PATH=f"{programs}:{os.environ['PATH']}")
    try:
        assert os.path.samefile(f"/proc/{service.process.pid}/exe", programs / "laminad")
        Store(store.root, "--bus", bus.address).run("run", "--commit", "made", "box", "touch", "/new")
    finally:
        service.stop()
        service.notifications.close()
    assert store.run("diff", "made").split() == ["A", "/new"]


def test_no_rollback_spoils_its_export(programs, store, busybox_tar):
    old = OldStore(store.root, programs)
    old.run("import", "--tag", "box", busybox_tar)
    old.run("create", "work", "box")
    work = old.mount("work")
    for number in range(100):
        (work / f"file-{number}").write_bytes(b"x" * (1 << 17))
    old.run("umount", "work")

    with old.start("export", "--format", "layer", "work") as export:
        start = os.read(export.stdout.fileno(), 512)
        rollback = store.attempt("rollback", "--wait", "work", "box")
        rest, errors = export.communicate(timeout=DEADLINE)
    assert export.returncode == 0, errors
    assert sum(name.startswith("file-") for name in members(start + rest)) == 100
    assert rollback.returncode == 1 and b"Lamina 1.0" in rollback.stderr
    store.run("rollback", "--wait", "work", "box")


def test_it_frees_a_layer_in_memory(programs, scratch):
    store = store_of_form(scratch / "plain", "directory")
    store.run("create", "--memory", "work")
    (store.mount("work") / "note").touch()

    old = OldStore(store.root, programs)
    old.run("rm", "--force", "work")
    old.assert_settled()
    assert mount_points(store.root) == [] and not list(store.root.glob("layers/*"))


def test_it_refuses_a_store_with_shared_layers(programs, scratch):
    store = store_of_form(scratch / "shared", "shared")
    before = store.contents()
    OldStore(store.root, programs).fails("ls", cause="features 0x1, and needs a later release")
    assert store.contents() == before


def test_its_clients_keep_the_shared_form_off(programs, scratch):
    store_of_form(scratch / "probe", "shared")
    store = store_of_form(scratch / "plain", "directory")
    old = OldStore(store.root, programs)
    with old.start("events", stdout=subprocess.DEVNULL) as resident:
        try:
            wait_until(lambda: store.json("status")["clients"] == 2, "the resident to attach")
            store.fails("config", "--layer-form", "shared", cause=f"Lamina 1.0.*pid {resident.pid}")
            old.run("ls")
        finally:
            resident.terminate()
    store.run("config", "--layer-form", "shared")
