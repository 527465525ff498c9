# SPDX-License-Identifier: Apache-2.0
"""What a job does to its init files, and what of that is committed."""
import io
import tarfile

import pytest

SECRET = "machine example.com password hunter2\n"


@pytest.fixture
def token(scratch):
    (scratch / "token").write_text(SECRET)
    return scratch / "token"


def contents_of(data):
    """Each name in a tar, with the content of a regular file and else None."""
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        return {member.name: archive.extractfile(member).read().decode(errors="replace") if member.isfile()
                else None for member in archive}


def commit_job(store, script, *options):
    """Gives what was committed, and the warnings."""
    result = store.attempt("run", "--commit", "result", *options, "busybox", "sh", "-ec", script)
    assert result.returncode == 0, result.stderr
    return contents_of(store.output("export", "result")), result.stderr.decode()


@pytest.mark.parametrize("script", [
    "chmod -R go-r /home/ci",
    "chown -R 7:7 /home",
    "touch /home/ci/.netrc",
    ": >>/home/ci/.netrc",
    "sed -i s/absent/present/ /home/ci/.netrc",
    "mv /home/ci/.netrc /away; mv /away /home/ci/.netrc",
])
def test_an_unchanged_init_file_is_in_no_commit(store, busybox, token, script):
    options = "--init-file", f"/home/ci/.netrc={token}", "--init-link", "/home/ci/link=.netrc"
    assert commit_job(store, script + "; echo done >/result", *options) == ({"result": "done\n"}, "")


def test_a_directory_of_the_init_layer_is_committed_for_what_is_in_it(store, busybox, token):
    committed, _ = commit_job(store, "chmod -R 700 /home /etc; mkdir /home/ci/made",
                              "--init-file", f"/home/ci/.netrc={token}", "--init-file", f"/etc/token={token}",
                              "--init-dir", "/home/idle")
    assert list(committed) == ["etc", "etc/passwd", "home", "home/ci", "home/ci/made"]
    assert store.run("run", "result", "stat", "-c", "%a", "/etc", "/home/ci") == "700\n700"


@pytest.mark.parametrize("script, content", [
    ("echo more >>/token", SECRET + "more\n"),
    ("sed -i s/hunter2/hunter3/ /token", SECRET.replace("2", "3")),
])
def test_a_changed_init_file_is_committed_with_a_warning(store, busybox, token, script, content):
    committed, warnings = commit_job(store, script, "--init-file", f"/token={token}")
    assert committed == {"token": content}
    assert 'init file' in warnings and '"/token"' in warnings


@pytest.mark.parametrize("verb", ["mv", "ln"])
def test_an_init_file_under_another_name_is_left_out_with_a_warning(store, busybox, token, verb):
    committed, warnings = commit_job(store, f"{verb} /token /other", "--init-file", f"/token={token}")
    assert committed == {} and "left out" in warnings and '"/other"' in warnings


@pytest.mark.parametrize("place", ["other", "etc/passwd"])
def test_a_copy_of_an_init_file_is_committed_with_a_warning(store, busybox, token, place):
    committed, warnings = commit_job(store, f"cat /token >/{place}; : >/empty",
                                     "--init-file", f"/token={token}", "--init-file", "/nothing")
    assert committed[place] == SECRET and committed["empty"] == ""
    assert f'"/{place}"' in warnings and "more" not in warnings


def test_moving_its_directory_copies_an_init_file(store, busybox, token):
    committed, warnings = commit_job(store, "mv /secrets /other", "--init-file", f"/secrets/token={token}")
    assert committed["other/token"] == SECRET and 'copy of an init file: "/other/token"' in warnings


def test_the_images_own_file_shows_again(store, busybox, token):
    """Also where the image's layers become part of the commit."""
    store.run("create", "--init-file", f"/etc/passwd={token}", "job", "busybox")
    (store.mount("job") / "etc/passwd").chmod(0o600)

    assert store.run("diff", "job") == "C /etc"
    assert contents_of(store.output("export", "job")) == {"etc": None}
    for options in [], ["--flatten"]:
        store.run("commit", "--tag", "result", *options, "job")
        assert store.run("run", "result", "cat", "/etc/passwd").startswith("root:x:0")


def test_an_init_directory_from_a_source(store, busybox, scratch):
    (scratch / "src/deep").mkdir(parents=True, mode=0o750)
    (scratch / "src/deep/tool").write_text("#!/bin/sh\necho built\n")
    (scratch / "src/deep/tool").chmod(0o755)
    (scratch / "src/link").symlink_to("deep/tool")

    committed, _ = commit_job(store, "/src/link >/result; stat -c %a /src/deep >>/result; test ! -e /src=*",
                              "--init-dir", f"/src={scratch}/src/")
    assert committed == {"result": "built\n750\n"}
    store.fails("create", "--init-dir", f"/src={scratch}/missing", "a", cause="missing.*No such file")
    store.fails("create", "--init-dir", f"/src={scratch}/src/link", "a", cause="link.*Not a directory")


def test_the_help_says_what_is_committed(store):
    assert "unless its content is changed" in " ".join(store.run("run", "--help").split())
