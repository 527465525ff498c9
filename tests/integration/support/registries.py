# SPDX-License-Identifier: Apache-2.0
"""Registries on the test's own loopback: Debian's docker-registry, and a small one that can misbehave."""
import collections
import contextlib
import http.server
import json
import re
import socket
import ssl
import subprocess
import threading
import urllib.parse
import urllib.request

from support.images import DOCKER, INDEX, encode, tool
from support.system import wait_until
from support.tars import digest

Certificate = collections.namedtuple("Certificate", "path key")


def make_certificate(directory, name="server"):
    """Self-signed, for 127.0.0.1."""
    made = Certificate(directory / f"{name}.crt", directory / f"{name}.key")
    tool("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days",
         "2", "-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1", "-out", made.path, "-keyout",
         made.key)
    return made


class RealRegistry:
    def __init__(self, process, log):
        self.process, self.log = process, log
        listening = wait_until(lambda: re.search(r"listening on (127\.0\.0\.1:\d+)", log.read_text()),
                               "the registry")
        self.host = listening[1]

    def send(self, method, url, data=None, media_type="application/octet-stream"):
        request = urllib.request.Request(urllib.parse.urljoin(f"http://{self.host}/v2/", url), data,
                                         {"Content-Type": media_type}, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.headers

    def add(self, image, repository, tag="1"):
        """Publishes its very bytes, which skopeo might not, and returns its name."""
        for data in {*image.blobs[:-1]}:
            place = self.send("POST", f"{repository}/blobs/uploads/")["Location"]
            self.send("PUT", f"{place}&digest={digest(data)}", data)
        self.send("PUT", f"{repository}/manifests/{tag}", image.manifest, image.media_type)
        return f"{self.host}/{repository}:{tag}"

    def add_index(self, images, repository, tag="1"):
        """Returns the name and the index, which has Docker's type if all the images do."""
        docker = all(image.media_type.startswith(DOCKER) for image in images)
        media_type = DOCKER + "distribution.manifest.list.v2+json" if docker else INDEX
        data = encode({"schemaVersion": 2, "mediaType": media_type,
                       "manifests": [image.entry(stated=True) for image in images],
                       **({} if docker else {"annotations": {"org.opencontainers.image.title": repository}})})
        for image in images:
            name = self.add(image, repository, tag)
        self.send("PUT", f"{repository}/manifests/{tag}", data, media_type)
        return name, data

    def requests(self, pattern):
        """Lamina's requests so far, as "METHOD PATH STATUS", that match."""
        lines = re.findall(r'"(\w+ \S+) HTTP/1.1" (\d+) \d+ "" "lamina/', self.log.read_text())
        return [line for line in map(" ".join, lines) if re.search(pattern, line)]


@contextlib.contextmanager
def real_registry(directory, certificate=None, login=None, port=0):
    directory.mkdir()
    config = {"version": 0.1, "storage": {"filesystem": {"rootdirectory": str(directory / "data")}},
              "http": {"addr": f"127.0.0.1:{port}", "secret": "test"}}
    if certificate:
        config["http"]["tls"] = {"certificate": str(certificate.path), "key": str(certificate.key)}
    if login:
        tool("htpasswd", "-cbB", "-C4", directory / "users", *login)
        config["auth"] = {"htpasswd": {"realm": "test", "path": str(directory / "users")}}
    (directory / "config.yml").write_text(json.dumps(config))

    with open(directory / "log", "w") as log:
        server = subprocess.Popen(["docker-registry", "serve", directory / "config.yml"], stdout=log,
                                  stderr=log)
    try:
        yield RealRegistry(server, directory / "log")
    finally:
        server.kill()
        server.wait()


class Request(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def serve(self):
        url = urllib.parse.urlsplit(self.path)
        self.route, self.query = url.path, urllib.parse.parse_qs(url.query)
        self.authorization = self.headers["Authorization"]
        self.body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.log.append(Seen(self.command, self.route, self.query, self.headers, self.body))
        if not any(hook(self) for hook in self.server.hooks):
            self.server.answer(self)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_CONNECT = serve

    def reply(self, status, body=b"", cut_after=None, **headers):
        """Header names have _ for -, and None leaves one out. Returns True, for a hook to return."""
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            if value is not None:
                self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[:cut_after])
        self.close_connection = cut_after is not None
        return True

    def refuse(self, status, message, **headers):
        return self.reply(status, encode({"errors": [{"code": "REFUSED", "message": message}]}), **headers)

    def ranges(self, data):
        """The first and the last byte of each range of `data` that is asked for."""
        found = re.findall(r"(\d+)-(\d*)", self.headers["Range"] or "")
        return [(int(first), int(last or len(data) - 1)) for first, last in found]

    def reply_range(self, data, ranges=None, **options):
        """Sends `ranges`, by default those that are asked for."""
        parts = [(f"bytes {first}-{last}/{len(data)}", data[first:last + 1])
                 for first, last in (self.ranges(data) if ranges is None else ranges)]
        if not parts:
            return self.reply(200, data, **options)
        if len(parts) == 1:
            return self.reply(206, parts[0][1], Content_Range=parts[0][0], **options)
        body = b"".join(f"\r\n--cut\r\nContent-Range: {name}\r\n\r\n".encode() + part for name, part in parts)
        return self.reply(206, body + b"\r\n--cut--\r\n",
                          **options | {"Content_Type": "multipart/byteranges; boundary=cut"})


Seen = collections.namedtuple("Seen", "method route query headers body")


class FakeRegistry(http.server.ThreadingHTTPServer):
    """Each of `hooks` sees a request first, and returns True if it has answered."""
    request_queue_size = 128

    def __init__(self, certificate=None, client_certificate=None):
        super().__init__(("127.0.0.1", 0), Request)
        self.host = f"127.0.0.1:{self.server_address[1]}"
        self.url = f"http{'s' * bool(certificate)}://{self.host}"
        self.content, self.hooks, self.log = {}, [], []
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            if client_certificate:
                context.verify_mode = ssl.CERT_REQUIRED
                context.load_verify_locations(client_certificate.path)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def server_bind(self):
        """Without the base class's look-up of its own name."""
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def handle_error(self, request, client_address):
        """Clients hang up at any point, on purpose."""

    def __exit__(self, *_):
        self.shutdown()
        self.socket.close()

    def add(self, image, tag="latest", repository="app"):
        """Returns the image's name."""
        for data in image.blobs[:-1]:
            self.content[f"/v2/{repository}/blobs/{digest(data)}"] = data
        return self.add_manifest(image.manifest, tag, repository)

    def add_manifest(self, data, tag="latest", repository="app"):
        for name in (tag, digest(data)):
            self.content[f"/v2/{repository}/manifests/{name}"] = data
        return f"{self.host}/{repository}:{tag}"

    def on(self, pattern, hook, times=None):
        """Hooks the first `times` requests, or all, whose "METHOD ROUTE" matches."""
        left = iter(range(times)) if times else None

        def filtered(request):
            if not re.search(pattern, f"{request.command} {request.route}"):
                return False
            return (left is None or next(left, None) is not None) and hook(request)
        self.hooks.append(filtered)

    def seen(self, pattern=""):
        return [seen for seen in self.log if re.search(pattern, f"{seen.method} {seen.route}")]

    def answer(self, request):
        route = request.route
        if request.command == "POST":
            return request.reply(202, Location=f"{route}1?state=x")
        if request.command == "DELETE":
            return request.reply(204)
        if request.command == "PUT":
            if "/uploads/" in route:
                if request.query["digest"] != [digest(request.body)]:
                    return request.refuse(400, "digest invalid")
                route = route.replace("uploads/1", digest(request.body))
            self.content[route] = request.body
            return request.reply(201, Docker_Content_Digest=digest(request.body))
        if route not in self.content:
            return request.refuse(404, "manifest unknown" if "/manifests/" in route else "blob unknown")

        data = self.content[route]
        media_type = json.loads(data).get("mediaType", INDEX) if "/manifests/" in route else None
        return request.reply_range(data, Content_Type=media_type, Docker_Content_Digest=digest(data))


class Tokens:
    """Makes `registry` ask for tokens from `server`. Each is good for `uses` requests."""

    def __init__(self, registry, server, uses=1000, allowed=lambda request: True, **answer):
        self.left, self.uses, self.allowed, self.answer = {}, uses, allowed, answer
        self.challenge = (f'Basic realm="x", Bearer realm="{server.url}/token?v=1",'
                          'service="the, registry",scope="extra:a,b"')
        server.on(" /token", self.issue)
        registry.on(" /v2/", self.check)

    def issue(self, request):
        if not self.allowed(request):
            return request.reply(401, encode({"details": "incorrect username or password"}))
        token = f"secret-token-{len(self.left)}"
        self.left[f"Bearer {token}"] = iter(range(self.uses))
        return request.reply(200, encode({"access_token" if request.body else "token": token, **self.answer}))

    def check(self, request):
        expired = next(self.left.get(request.authorization, iter(())), None) is None
        return expired and request.refuse(401, f"bad token {request.authorization}",
                                          WWW_Authenticate=self.challenge)


def closed_port():
    """An address on loopback where nothing listens."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"
