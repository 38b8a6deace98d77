"""A socket in front of a real engine, which a test can make hang or drop its connections."""

import socket
import tempfile
import threading
from contextlib import suppress

import pytest


class EngineProxy:
    """`with EngineProxy(engine) as proxy:` run the harness with `env=proxy.env`, then `hang`, `cut` or `resume`."""

    def __init__(self, engine, timeout=2):
        self._upstream = getattr(engine.api.get_adapter(engine.api.base_url), "socket_path", None)
        if not self._upstream:
            pytest.skip("needs an engine on a Unix socket")
        # Socket paths are limited to about 100 bytes, which pytest's folders can pass.
        self._folder = tempfile.TemporaryDirectory(prefix="proxy-")
        path = f"{self._folder.name}/engine.sock"
        self.address = f"unix://{path}"
        self.env = {"DOCKER_HOST": self.address, "HARNESS_ENGINE": "docker", "HARNESS_ENGINE_TIMEOUT": str(timeout)}
        self.requests = 0
        self._flowing = threading.Event()
        self._flowing.set()
        self._refusing = False
        self._open = set()
        self._listener = socket.create_server(path, family=socket.AF_UNIX)
        threading.Thread(target=self._accept, daemon=True).start()

    def hang(self):
        """Connections are still taken, but no byte passes."""
        self._flowing.clear()

    def cut(self):
        """Open connections are dropped, and so is each new one."""
        self._refusing = True
        for end in list(self._open):
            shut(end)
        self._flowing.set()

    def resume(self):
        self._refusing = False
        self._flowing.set()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.cut()
        shut(self._listener)
        self._listener.close()
        self._folder.cleanup()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, client):
        with client, socket.socket(socket.AF_UNIX) as server, suppress(OSError):
            self._open |= {client, server}
            if not self._refusing:
                server.connect(self._upstream)
                asking = threading.Thread(target=self._copy, args=(client, server, True), daemon=True)
                asking.start()
                self._copy(server, client, False)
                asking.join()
        self._open -= {client, server}

    def _copy(self, source, target, asking):
        with suppress(OSError):
            while data := source.recv(2**16):
                self.requests += asking and b" HTTP/1.1\r\n" in data
                self._flowing.wait()
                target.sendall(data)
        self._flowing.wait()
        shut(target)


def shut(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
