"""A real registry on loopback, behind a front that a test can make refuse, stall or cut requests."""

import gzip
import hashlib
import json
import os
import shutil
import socket
import subprocess
import threading
import uuid
from collections import Counter, defaultdict, deque
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests

from harness.tar import File, pack
from tests.engines import eventually

MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"
ERRORS = {429: "TOOMANYREQUESTS", 403: "DENIED", 503: "UNAVAILABLE"}


def sha256(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


class Registry(ThreadingHTTPServer):
    def __init__(self, backend):
        super().__init__(("127.0.0.1", 0), _Front)
        self.backend = backend
        self.host = f"127.0.0.1:{self.server_port}"
        self.faults = defaultdict(deque)
        """By (repository, "manifests" or "blobs"): for each coming request a status, "cut", or an Event to wait on."""
        self.requests = Counter()
        self.http = requests.Session()
        self.http.trust_env = False

    def handle_error(self, *_):
        """Engines try TLS first, and hang up as they please."""

    def push(self, repository, size=1000, labels=None):
        """Tags a new image of one random layer as `latest`. Returns its id and its digest."""
        layer = pack({"data": File(os.urandom(size))})
        config = {
            "architecture": "amd64",
            "os": "linux",
            "created": "2020-01-01T00:00:00Z",
            "config": {"Cmd": ["none"], "Labels": labels},
            "history": [{"created": "2020-01-01T00:00:00Z"}],
            "rootfs": {"type": "layers", "diff_ids": [sha256(layer)]},
        }
        manifest = {
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": self._blob(repository, "container.image.v1+json", json.dumps(config).encode()),
            "layers": [self._blob(repository, "image.rootfs.diff.tar.gzip", gzip.compress(layer, 1))],
        }
        body = json.dumps(manifest).encode()
        url = f"{self.backend}/v2/{repository}/manifests/latest"
        self.http.put(url, body, headers={"Content-Type": MANIFEST}).raise_for_status()
        return manifest["config"]["digest"], sha256(body)

    def _blob(self, repository, kind, data):
        upload = self.http.post(f"{self.backend}/v2/{repository}/blobs/uploads/").headers["Location"]
        self.http.put(upload, data, params={"digest": sha256(data)}).raise_for_status()
        return {"mediaType": f"application/vnd.docker.{kind}", "size": len(data), "digest": sha256(data)}


class _Front(BaseHTTPRequestHandler):
    def handle(self):
        if self.connection.recv(1, socket.MSG_PEEK) == b"\x16":
            self.connection.recv(2**16)
            self.connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        else:
            super().handle()

    def do_GET(self):
        key = tuple(self.path.removeprefix("/v2/").rsplit("/", 2)[:2])
        fault = None
        self.server.requests[key] += 1
        with suppress(IndexError):
            fault = self.server.faults[key].popleft()
        if isinstance(fault, threading.Event):
            fault.wait(120)
        if fault in ERRORS:
            body = json.dumps({"errors": [{"code": ERRORS[fault], "message": ERRORS[fault].lower()}]}).encode()
            self._answer(fault, {"Content-Type": "application/json", "Content-Length": len(body)}, body)
            return
        accepted = {"Accept": ", ".join(self.headers.get_all("Accept", []))}
        reply = self.server.http.request(self.command, self.server.backend + self.path, headers=accepted)
        self._answer(reply.status_code, reply.headers, reply.content[: 20 if fault == "cut" else None])

    do_HEAD = do_GET

    def _answer(self, status, headers, body):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def refusing_address():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def new_repository():
    return f"test-{uuid.uuid4().hex[:12]}"


@contextmanager
def running_registry(folder):
    if not (program := shutil.which("docker-registry")):
        pytest.skip("needs docker-registry")
    port = free_port()
    config = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(folder)}},
        "http": {"addr": f"127.0.0.1:{port}"},
    }
    (folder / "config.yml").write_text(json.dumps(config))

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with (
        subprocess.Popen([program, "serve", folder / "config.yml"], **quiet) as backend,
        Registry(f"http://127.0.0.1:{port}") as registry,
    ):
        threading.Thread(target=registry.serve_forever, daemon=True).start()
        try:
            eventually(listens)
            yield registry
        finally:
            backend.kill()
            registry.shutdown()
