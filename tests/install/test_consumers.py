# SPDX-License-Identifier: Apache-2.0
"""Programs outside the tree, built as docs/install.md says, and the examples that they compile."""
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from support import BUILD, SOURCE, manual, tars
from support.system import mount_points, wait_until

EXAMPLE = SOURCE / "docs/examples/ci-runner.c"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Installed in one place and then moved, so that no absolute path in it can work."""
    place = tmp_path_factory.mktemp("prefix")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", place / "first"], check=True)
    return (place / "first").rename(place / "moved")


def compile_with_pkg_config(prefix, program, *command):
    [directory] = prefix.glob("**/pkgconfig")
    flags = subprocess.check_output(["pkg-config", "--with-path", directory, "--cflags", "--libs", "lamina"])
    options = ["-Wall", "-Wextra", "-Werror", f"-Wl,-rpath,{directory.parent}", "-o", program]
    subprocess.run([*command, *options, *shlex.split(flags.decode())], check=True)
    return program


@pytest.fixture(scope="module")
def runner(prefix):
    return compile_with_pkg_config(prefix, prefix.parent / "ci-runner", "cc", EXAMPLE)


@pytest.fixture(autouse=True)
def default_store(store, monkeypatch):
    monkeypatch.setenv("LAMINA_ROOT", str(store.root))


def assert_runs_a_job(program, store):
    job = [program, "busybox", "built", "sh", "-c", "echo result >/tmp/out; rm /etc/passwd"]
    assert subprocess.check_output(job, text=True) == "C /etc\nD /etc/passwd\nC /tmp\nA /tmp/out\n"
    assert store.run("run", "built", "cat", "/tmp/out") == "result"
    assert store.names("--kind", "active") == [] and mount_points(store.root) == []


def test_the_installed_programs_find_their_library(prefix):
    for name in ("laminactl", "laminad"):
        assert str(prefix) in subprocess.check_output(["ldd", prefix / "bin" / name], text=True)
    pages = {path.name for path in prefix.glob("share/man/*/*")}
    assert pages == {"laminactl.1", "liblamina.3", "lamina-store.5", "laminad.8"}


@pytest.mark.parametrize("path", ["bin/laminactl", "bin/laminad", "lib/liblamina.so"])
def test_nothing_built_loads_from_the_current_directory(path):
    headers = subprocess.check_output(["objdump", "--private-headers", BUILD / path], text=True)
    assert re.findall(r"R(?:UN)?PATH +(.*)", headers) in ([], ["$ORIGIN/../lib"])


def test_pkg_config(runner, store, busybox):
    assert_runs_a_job(runner, store)


def test_a_failed_job_leaves_nothing(runner, store, busybox):
    before = store.contents()
    assert subprocess.call([runner, "busybox", "built", "sh", "-c", "touch /tmp/out; exit 3"]) == 3

    result = subprocess.run([runner, "missing", "built", "true"], capture_output=True, text=True)
    assert result.returncode == 125 and '"missing"' in result.stderr
    assert store.contents() == before


def test_a_killed_runner_leaves_nothing(runner, store, busybox):
    before = store.contents()
    job = [runner, "busybox", "built", "sh", "-c", "echo ready; read -r _"]
    with subprocess.Popen(job, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        process.kill()
    wait_until(lambda: store.contents() == before, "the layer to go")
    assert mount_points(store.root) == []


@pytest.mark.parametrize("compiler", ["cc -x c -std=c99", "c++ -x c++ -std=c++11"])
def test_the_headers_suit_strict_c_and_cpp(prefix, scratch, compiler):
    (scratch / "main").write_text("#include <lamina.h>\nint main(void) { return !lamina_version(); }\n")
    command = [*compiler.split(), "-pedantic", scratch / "main"]
    subprocess.run([compile_with_pkg_config(prefix, scratch / "program", *command)], check=True)


def test_the_example_in_the_man_page(prefix, store, busybox, scratch):
    (scratch / "main.c").write_text((SOURCE / "docs/liblamina.3.scd").read_text().split("```")[1])
    program = compile_with_pkg_config(prefix, scratch / "program", "cc", scratch / "main.c")
    store.run("tag", "busybox", "debian")
    before = store.contents()

    assert subprocess.check_output([program], text=True).startswith(f"{store.root}/")
    assert store.contents() == before


def test_the_examples_in_the_readme(prefix, bus, service, store, scratch, monkeypatch):
    [commands] = [text for text in manual.listings("../README.md") if text.startswith("laminactl ")]
    [call] = [text for text in manual.listings("../README.md") if text.startswith("busctl ")]
    [source] = manual.listings("../README.md", "c")
    monkeypatch.chdir(scratch)
    monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", bus.address)

    release = tars.file("etc/os-release", b"ID=debian\n")
    (scratch / "debian.tar").write_bytes(tars.make_tar(*tars.busybox_entries(), release))
    output = subprocess.check_output(["bash", "-e", "-c", commands], text=True)
    assert "ID=debian\n" in output and "A /etc/motd\n" in output

    (scratch / "main.c").write_text(source)
    program = compile_with_pkg_config(prefix, scratch / "program", "cc", "main.c")
    path = subprocess.check_output([program], text=True).strip()
    assert store.names("--kind", "active") == ["job"] and mount_points(store.root) == []

    assert subprocess.check_output(["bash", "-e", "-c", call], text=True) == f's "{path}"\n'
    assert (Path(path) / "etc/os-release").read_text() == "ID=debian\n"


def build_with_cmake(project, word, *options):
    """Builds the project in docs/install.md that has `word` in it."""
    [listing] = [text for text in manual.listings("install.md", "cmake") if word in text]
    (project / "CMakeLists.txt").write_text(listing)
    (project / EXAMPLE.name).symlink_to(EXAMPLE)
    subprocess.run(["cmake", "-G", "Ninja", "-B", "build", *options], cwd=project, check=True)
    subprocess.run(["cmake", "--build", "build", "-j", str(os.cpu_count())], cwd=project, check=True)
    return project / "build/ci-runner"


def test_find_package(prefix, store, busybox, scratch):
    assert_runs_a_job(build_with_cmake(scratch, "find_package", f"-DCMAKE_PREFIX_PATH={prefix}"), store)


def test_fetch_content(store, busybox, scratch):
    (scratch / "lamina").symlink_to(SOURCE)
    assert_runs_a_job(build_with_cmake(scratch, "FetchContent"), store)

    # Lamina brings only its library, and leaves the project's settings alone.
    assert list((scratch / "build").rglob("laminactl")) == []
    assert "CMAKE_BUILD_TYPE:STRING=\n" in (scratch / "build/CMakeCache.txt").read_text()
