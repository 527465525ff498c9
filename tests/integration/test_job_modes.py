# SPDX-License-Identifier: Apache-2.0
"""run and exec with --in-place, --keep-on-failure, --mount, --commit-report and --bundle."""
import json
import subprocess

import pytest

from support import tars
from support.jobs import need_shareable_jobs, running
from support.system import DEADLINE, mount_points

# Without the host's cgroups, as in test_cli_exec.py.
RUNC = """
    for point in $(findmnt -rno TARGET -t cgroup,cgroup2); do mount -o remount,bind,ro "$point"; done
    exec runc --root "$LAMINA_BUNDLE/state" --rootless=true run --no-new-keyring \
        -b "$LAMINA_BUNDLE" "$LAMINA_LAYER"
"""


def test_several_jobs_share_one_layer(store, client, busybox):
    need_shareable_jobs(client)
    store.run("create", "work", "busybox")
    with running(client, "--in-place", "work") as first:
        assert first("cat /new 2>&- || echo none") == "none"
        with running(store, "--in-place", "work") as second:
            second("echo two >/new")
            assert first("cat /new") == "two"
            first.job.stdin.write("exit\n")
            first.job.stdin.flush()
            first.job.wait(DEADLINE)
            assert store.run("run", "--in-place", "work", "cat", "/new") == "two"
            store.fails("rollback", "work", "busybox", cause="it is mounted")
    assert store.run("diff", "work") == "A /new"
    assert store.inspect("work")["mounts"] == [] and mount_points(store.root) == []


def test_on_any_kernel_the_services_jobs_share_a_layer_that_has_a_lasting_mount(store, remote, busybox):
    store.run("create", "work", "busybox")
    remote.mount("work")
    with running(remote, "--in-place", "work") as first:
        remote.run("run", "--mount", "work:/work", "busybox", "sh", "-c", "echo two >/work/new")
        assert first("cat /new") == "two"
        assert remote.run("run", "--in-place", "work", "cat", "/new") == "two"
    remote.run("umount", "work")
    assert store.inspect("work")["mounts"] == []


def test_jobs_that_start_together(store, client, busybox):
    need_shareable_jobs(client)
    store.run("create", "work", "busybox")
    jobs = [client.start("run", "--in-place", "work", "sh", "-c", "echo x >>/log") for _ in range(10)]
    assert [job.communicate(timeout=DEADLINE)[1] for job in jobs] == [b""] * 10
    assert store.run("run", "--in-place", "work", "cat", "/log").split() == ["x"] * 10


def test_in_place_refusals(store, busybox):
    store.run("create", "work", "busybox")
    store.fails("run", "--in-place", "busybox", "true", cause="not a writable layer", status=125)
    store.fails("run", "--in-place", "--size", "8M", "work", "true", cause="takes no --size", status=2)
    with running(store, "--in-place", "work"):
        store.fails("exec", "--in-place", "--idmap", "0:100000:65536", "work", "true", cause="another id map",
                    status=125)


def test_keep_on_failure(store, client, busybox):
    job = ["run", "--keep-on-failure", "--name", "job", "--workdir", "/new", "busybox", "sh", "-c"]
    client.run(*job, "true")
    client.fails("run", "--keep-on-failure", "--mount", "missing:/m", "busybox", "true", cause="missing",
                 status=125)
    assert store.names("--kind", "active") == []
    client.fails(*job, "echo clue >log; exit 3", cause='kept the job\'s layer "job"', status=3)
    assert store.run("run", "--in-place", "job", "cat", "/new/log") == "clue"


def test_mounts_of_a_tool_image_and_a_shared_cache(store, client, busybox):
    need_shareable_jobs(client)
    store.import_tar(tars.make_tar(tars.file("tool", "hammer")), "--tag", "ci/tools:v1")
    store.run("create", "cache")
    with running(client, "--name", "job", "--mount", "ci/tools:v1:/opt/tools", "--mount", "cache:/cache",
                 "busybox") as ask:
        assert ask("cat /opt/tools/tool; touch /opt/tools/x 2>&- || echo ' fixed'") == "hammer fixed"
        ask("echo built >/cache/object")
        script = "cat /c/object; touch /c/x 2>&- || echo fixed"
        assert client.run("run", "--mount", "cache:/c:ro", "busybox", "sh", "-c", script) == "built\nfixed"
        assert store.run("diff", "job") == ""
    assert store.run("diff", "cache") == "A /object"
    assert store.json("status")["mounts"] == 0


def test_no_mount_hides_another(store, busybox):
    store.import_tar(tars.make_tar(tars.file("tool", "hammer")), "--tag", "tools")
    store.run("create", "cache")
    assert store.run("run", "--mount", "tools:/c/tools", "--mount", "cache:/c", "busybox", "cat",
                     "/c/tools/tool") == "hammer"
    store.fails("run", "--mount", "cache:/c:ro", "--mount", "cache:/c/", "busybox", "true", cause="hides it",
                status=125)
    store.fails("run", "--mount", "cache:/dev/shm", "busybox", "true", cause="would hide it", status=2)
    store.run("run", "--mount", "tools:/device", "busybox", "cat", "/device/tool")
    assert store.json("status")["mounts"] == 0


def test_a_place_stays_inside_the_tree(store, busybox, scratch):
    (scratch / "outside").mkdir()
    store.run("create", "work", "busybox")
    store.run("run", "--in-place", "work", "sh", "-ec",
              f"mkdir -p {scratch}/outside; ln -s {scratch}/outside /link")
    script = f'ls "$LAMINA_ROOTFS{scratch}/outside/in/bin/busybox" >/dev/null && ls {scratch}/outside'
    assert store.run("exec", "--in-place", "--mount", "busybox:/link/in", "work", "sh", "-c", script) == ""
    for text, cause in (("busybox", "PLACE"), ("busybox:/a:rx", "only :ro"), ("busybox:/bin/..", "the root")):
        store.fails("run", "--mount", text, "busybox", "true", cause=cause, status=125 if ".." in text else 2)


def test_commit_report(store, client, busybox, scratch):
    output = client.run("exec", "--commit", "made", "--commit-report", scratch / "report", "busybox", "sh",
                        "-c",
                        'echo "$LAMINA_IMAGE"; touch "$LAMINA_ROOTFS/new"')
    assert output == store.json("inspect", "--image", "busybox")["digest"]
    made = store.json("inspect", "--image", "made")
    assert json.loads((scratch / "report").read_text()) == {
        "chain_id": made["chain_id"], "image": made["digest"]}


def test_a_commit_that_cannot_be_made_is_refused_before_the_job(store, client, busybox, scratch):
    job = ["--commit", "made", "busybox", "touch", scratch / "ran"]
    client.fails("exec", "--commit-report", scratch / "no/such", *job, cause="cannot write", status=125)
    client.fails("exec", *job, cause="SOURCE_DATE_EPOCH", status=125, env={"SOURCE_DATE_EPOCH": "soon"})
    assert not (scratch / "ran").exists()


@pytest.fixture
def app(store, scratch):
    layer = tars.make_tar(*tars.busybox_entries(),
                          tars.file("etc/passwd", "app:x:1000:100::/home/app:/bin/sh\n"),
                          tars.file("etc/group", "users:x:100:\nstaff:x:50:other,app\n"))
    config = {"architecture": "amd64", "os": "linux",
              "rootfs": {"type": "layers", "diff_ids": [tars.digest(layer)]},
              "config": {"User": "app", "Env": ["PATH=/bin", "GREETING=hi"], "WorkingDir": "/srv",
                         "Entrypoint": ["sh", "-c"],
                         "Cmd": ['echo $GREETING $HOME $PWD $$ $(id -u) $(id -G)']}}
    manifest = [{"Config": "config.json", "RepoTags": ["app:1"], "Layers": ["layer.tar"]}]
    store.import_tar(tars.make_tar(tars.file("config.json",
                                   json.dumps(config)), tars.file("layer.tar", layer),
                                   tars.file("manifest.json", json.dumps(manifest))))
    return "app:1"


@pytest.mark.parametrize("options", [[], ["--idmap", "0:100000:65536"]])
def test_runc_runs_a_bundle(store, client, app, options):
    job = ["exec", "--bundle", *options]
    assert client.run(*job, app, "sh", "-ec", RUNC) == "hi /home/app /srv 1 1000 100 50"
    script = "echo $GREETING >/made; stat -c %u /made /opt/bin; awk '{ print $2 }' /proc/self/uid_map"
    assert client.run(*job, "--user", "0", "--env", "GREETING=bye", "--arg", script, "--mount", f"{app}:/opt",
                      "--commit", "made", app, "sh", "-ec", RUNC).split() == [
        "0", "0", "100000" if options else "0"]
    assert store.run("diff", "made") == "A /made"


def test_a_mapped_user_can_reach_the_tree(store, busybox, scratch):
    (scratch / "private").mkdir(mode=0o700)
    script = 'exec setpriv --reuid 100000 --regid 100000 --clear-groups touch "$LAMINA_ROOTFS/root/new"'
    store.run("exec", "--idmap", "0:100000:65536", "busybox", "sh", "-c", script,
              env={"TMPDIR": str(scratch / "private")})


def test_bundle_refusals(store, app):
    store.fails("exec", "--bundle", "--user", "nobody", app, "true", cause='no user "nobody"', status=125)
    store.fails("exec", "--bundle", "--user", "app:none", app, "true", cause='no group "none"', status=125)
    store.fails("exec", "--bundle", "--env", b"A=\xff", app, "true", cause="not UTF-8", status=125)
    store.fails("exec", "--env", "A=b", app, "true", cause="needs --bundle", status=2)
    assert subprocess.run(["sh", "-c", "ls -d /tmp/lamina-job-*"], capture_output=True).stdout == b""
