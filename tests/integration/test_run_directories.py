# SPDX-License-Identifier: Apache-2.0
"""The directories that `run` needs are there in any image, and are not the job's changes."""
import shutil
from pathlib import Path

import pytest

from support.images import Image, pack
from support.tars import file, make_tar
from support.trees import members


@pytest.fixture(params=["store", "remote"])
def bare(request):
    """A store with the image "bare", which has one file and a WorkingDir."""
    store = request.getfixturevalue(request.param)
    layer = make_tar(file("busybox", Path(shutil.which("busybox")).read_bytes(), mode=0o755))
    store.import_tar(pack(Image(layer, compress=False, config={"WorkingDir": "/srv/app"}).layout("bare")))
    return store


def test_a_commit_has_no_mount_points(bare):
    bare.run("run", "--name", "job", "--commit", "after", "bare", "--", "/busybox", "touch", "/made")
    assert list(members(bare.output("export", "after"))) == ["made"]
    bare.run("run", "--commit", "worked", "bare", "--", "/busybox", "touch", "here")
    assert list(members(bare.output("export", "worked"))) == ["srv", "srv/app", "srv/app/here"]


@pytest.mark.parametrize("how", ["--read-only", "--view"])
def test_a_read_only_job_has_them_all(bare, how):
    script = "pwd; test -c /dev/null; test -d /proc/self"
    assert bare.run("run", how, "bare", "--", "/busybox", "sh", "-ec", script) == "/srv/app"
    assert bare.run("run", how, "-w", "other", "bare", "--", "/busybox", "pwd") == "/other"


@pytest.mark.parametrize("known_by", [("--label", "job=1"), ("--name", "job")])
def test_a_job_that_can_be_watched_makes_one_layer(bare, known_by):
    script = "pwd; test -c /dev/null; test -f /src/tools/busybox; /busybox touch /made"
    assert bare.run("run", *known_by, "--init-dir", "/src", "--mount", "bare:/src/tools", "--commit", "after",
                    "bare", "--", "/busybox", "sh", "-ec", script) == "/srv/app"
    bare.run("exec", *known_by, "--bundle", "bare", "--", "sh", "-c", 'test -d "$LAMINA_ROOTFS/sys"')

    assert bare.json("status")["totals"].items() >= {"creates": 2, "removes": 2}.items()
    assert list(members(bare.output("export", "after"))) == ["made"]


def test_init_files_on_the_path_of_a_needed_directory_stay_as_given(bare, scratch):
    (scratch / "app").mkdir(mode=0o710)
    job = ("run", "--name", "job")
    assert bare.run(*job, f"--init-dir=/srv/app={scratch}/app", "bare", "--",
                    "/busybox", "stat", "-c", "%a", ".") == "710"
    assert bare.run(*job, "--init-dir=/real", "--init-link=/srv=/real", "bare", "--",
                    "/busybox", "pwd", "-P") == "/real/app"
