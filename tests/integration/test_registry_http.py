# SPDX-License-Identifier: Apache-2.0
"""Servers that bend HTTP or the distribution protocol. skopeo copes with each, and so must Lamina."""
# ctest-labels: threads
import base64
import functools
import gzip

import pytest

from support.images import MANIFEST, Image, encode, layer, pack, skopeo
from support.registries import FakeRegistry, make_certificate
from support.tars import digest

APP = Image("a", layer("b", 100000))
PAIR = base64.b64encode(b"ci:hunter2").decode()


def content(request):
    return request.server.content.get(request.route)


def chunked(request, data, **headers):
    request.reply(200, Content_Length=None, Transfer_Encoding="chunked", **headers)
    request.wfile.write(b"%x;note\r\n%s\r\n0\r\nTrailer-Field: 1\r\n\r\n" % (len(data), data))
    return True


def on_content(answer):
    def typed(request):
        request.reply = functools.partial(request.reply, Content_Type=MANIFEST)
        return content(request) and answer(request, content(request))
    return lambda registry: registry.on("GET /v2/app/", typed)


def redirect(status, location):
    def install(registry):
        registry.on("GET /store",
                    lambda request: request.reply(200, registry.content[request.query["at"][0]]))
        registry.on("GET /v2/app/blobs", lambda request: request.reply(
            status, b"<a>moved</a>", Location=location.format(request.route, host=registry.host)))
    return install


def tokens(challenge='Bearer realm="{}/token",service="s"', anonymous=None, issue=None):
    """`anonymous` is the status, with no challenge, of all but /v2/ itself."""
    def install(registry):
        def check(request):
            if request.authorization == "Bearer good":
                return False
            if anonymous and request.route != "/v2/":
                return request.refuse(anonymous, "no")
            return request.refuse(401, "who?", WWW_Authenticate=challenge.format(registry.url))

        registry.on(" /token", issue or (lambda request: request.reply(200, encode({"token": "good"}))))
        registry.on(" /v2/", check)
    return install


def hidden_behind_a_password(registry):
    registry.on(" /v2/$", lambda request: request.authorization != f"Basic {PAIR}" and request.refuse(
        401, "who?", WWW_Authenticate='Basic realm="x"'))
    registry.on(" /v2/app", lambda request: request.authorization != f"Basic {PAIR}" and request.reply(404))


def early_hints(request, data):
    request.wfile.write(f"HTTP/1.1 103 Early Hints\r\nDocker-Content-Digest: {digest(b'')}\r\n\r\n".encode())
    return request.reply(200, data)


QUIRKS = {
    "chunked": on_content(chunked),
    "no length": on_content(lambda request, data: request.reply(200, data, len(data), Content_Length=None)),
    "gzip unasked": on_content(lambda request, data: request.reply(200, gzip.compress(data),
                                                                   Content_Encoding="gzip")),
    "gzip chunked": on_content(lambda request, data: chunked(request, gzip.compress(data),
                                                             Content_Encoding="gzip")),
    "unknown encoding": on_content(lambda request, data: request.reply(200, data, Content_Encoding="UTF-8")),
    "early hints": on_content(early_hints),
    "bare line ends": on_content(lambda request, data: request.wfile.write(
        b"HTTP/1.1 200 OK\ncontent-type: %s\ncontent-length: %d\n\n%s" % (MANIFEST.encode(), len(data),
                                                                          data))),
    "no HEAD": lambda registry: registry.on("HEAD .*manifests", lambda request: request.reply(405)),
    "HEAD finds nothing": lambda registry: registry.on("HEAD .*manifests",
                                                       lambda request: request.reply(404)),
    "HEAD without digest": lambda registry: registry.on("HEAD .*manifests",
                                                        lambda request: request.reply(200)),
    "space in a redirect": redirect(307, "/store/a b?at={}"),
    "accent in a redirect": redirect(302, "http://{host}/store/caf\xc3\xa9%20x?at={}"),
    "redirect without scheme": redirect(303, "//{host}/store?at={}#top"),
    "relative redirect": redirect(308, "../../../store?at={}"),
    "folded challenge": tokens('Bearer service="s",\r\n realm="{}/token"'),
    "401 without a challenge": tokens(anonymous=401),
    "403 to strangers": tokens(anonymous=403),
    "404 to strangers": tokens('Bearer realm="{}/token",scope="repository:user/image:pull"', anonymous=404),
    "404 without a password": hidden_behind_a_password,
    "gzip token": tokens(issue=lambda request: request.reply(200, gzip.compress(encode({"token": "good"})),
                                                             Content_Encoding="gzip")),
    "token by account": tokens(issue=lambda request: request.reply(200, encode(
        {"token": "good" if request.query.get("account") == ["ci"] else "bad"}))),
}


@pytest.mark.parametrize("quirk", QUIRKS)
def test_pull(store, scratch, quirk):
    with FakeRegistry() as registry:
        name = registry.add(APP)
        QUIRKS[quirk](registry)
        registry.on("GET /v2/$", lambda request: request.reply(200))
        skopeo("copy", "--src-tls-verify=false", "--src-creds=ci:hunter2", f"docker://{name}",
               f"dir:{scratch}/copy")

        for _ in "new", "stored":
            assert store.run("pull", "--plain-http", "--retries", "0", "-u", "ci", "--password-stdin", name,
                             input=b"hunter2") == APP.chain_id


def test_a_compressed_blob_that_is_labelled_as_an_encoding(store):
    """As from an object store that was told so at the upload."""
    with FakeRegistry() as registry:
        registry.on("GET .*(%s)" % "|".join(map(digest, APP.packed)),
                    lambda request: request.reply(200, content(request), Content_Encoding="gzip"))
        assert store.run("pull", "--plain-http", registry.add(APP)) == APP.chain_id


def test_an_encoded_download_resumes(store):
    with FakeRegistry() as registry:
        def encoded(cut_after):
            return lambda request: request.reply(200, gzip.compress(content(request)), cut_after,
                                                 Content_Encoding="gzip")

        registry.on(digest(APP.packed[1]), encoded(50000), times=2)
        registry.on(digest(APP.packed[1]), encoded(None))
        assert store.run("pull", "--plain-http", registry.add(APP)) == APP.chain_id


def test_a_cut_after_the_last_byte_is_the_end(store):
    with FakeRegistry() as registry:
        def unfinished(request):
            request.reply(200, cut_after=0, Content_Length=None, Transfer_Encoding="chunked")
            return request.wfile.write(b"%x\r\n%s\r\n" % (len(content(request)), content(request)))

        registry.on("GET .*blobs", lambda request: request.reply(416) if request.headers["Range"]
                    else unfinished(request))
        assert store.run("pull", "--plain-http", registry.add(APP)) == APP.chain_id


@pytest.mark.parametrize("quirk", ["403 to strangers", "404 without a password"])
def test_push_where_only_the_base_url_challenges(store, quirk):
    store.import_tar(pack(APP.layout("app")))
    with FakeRegistry() as registry:
        QUIRKS[quirk](registry)
        pushed = store.run("push", "--plain-http", "-u", "ci", "--password-stdin", "app",
                           f"{registry.host}/app",
                           input=b"hunter2")
        assert digest(registry.content["/v2/app/manifests/latest"]) == pushed


def test_a_registry_that_does_not_know_of_its_tls(store, scratch):
    """Behind a proxy that ends TLS, it writes its own address with http://."""
    certificate = make_certificate(scratch)
    store.import_tar(pack(APP.layout("app")))
    with FakeRegistry(certificate) as registry:
        registry.on("POST",
                    lambda request: request.reply(202, Location=f"http://{registry.host}{request.route}1"))
        store.run("push", "--ca-file", certificate.path, "app", f"{registry.host}/app")
        assert len(registry.seen("PUT .*uploads")) == 3
