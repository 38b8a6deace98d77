"""Gives a box the hosts that its task names, through a relay. The box itself keeps nothing but its loopback.

This is the host's end of the relay. It trusts nothing that the other end says, and listens on no port.
"""

import re
import shlex
import socket
from collections.abc import Collection, Iterator
from concurrent.futures import Future, wait
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from harness.errors import InfraError, PermanentFault
from harness.grading.network import sidecar
from harness.grading.network.addresses import objection, own_addresses, parse_address
from harness.grading.phases.shell import PYTHON, quietly
from harness.sandbox import relay
from harness.sandbox.backend import Backend
from harness.sandbox.protocol import Sandbox, Stream
from harness.sandbox.settings import Limits
from harness.tasks import hosts as host_rules
from harness.tasks.hosts import MAX_HOSTS, PIP, checked_host, httpbin_names, is_name, open_ports
from harness.threads import start_thread

_PRIVATE = " (private httpbin)"
_CONNECT_SECONDS = 20
_UNLISTED = "the task does not name it"
_SECONDS = 300
_LIMITS = Limits(memory_mb=1024)
_FOLDER = "/opt/harness"
# Old releases of requests trust only the bundle that they ship.
_JOIN = f"""
echo 'nameserver {sidecar.NAME_SERVER}' > /etc/resolv.conf || exit
authority=$(cat)
[ -n "$authority" ] || exit 0
find / -xdev -type f \\( -name cacert.pem -o -name ca-certificates.crt \\) -print0 2> /dev/null |
  while IFS= read -rd '' bundle; do printf '\\n%s\\n' "$authority" >> "$bundle" || exit; done
"""
_PIP_INDEXES = """
from pip._internal.commands import create_command
from pip._internal.models.index import PyPI
options = create_command("install").parse_args([])[0]
print(options.index_url, *options.extra_index_urls, "//" + PyPI.file_storage_domain)
"""


class RelayHost:
    """Opens the connections that the sidecar asks for, where the task allows them, and records them."""

    def __init__(self, container: Sandbox, stream: Stream, hosts: Collection[str]) -> None:
        self.authority: Future[bytes] = Future()
        """The certificate that httpbin's clients must trust. It comes when the other end is ready."""
        self.reached: set[str] = set()
        self.refused: set[str] = set()
        self.missed: set[str] = set()
        """The allowed hosts that it was asked for and could not reach, each with the cause."""
        self._failures: dict[int, str] = {}
        self._container, self._stream, self._hosts = container, stream, hosts
        self._switch = relay.Switch(stream.write)
        self._listener = start_thread(self._listen)

    @property
    def outage(self) -> str | None:
        """A failure to reach a host that the task names in full, which a patch cannot make up."""
        return min(self._failures.copy().values(), default=None)

    def require_unbroken(self) -> None:
        """Raises InfraError unless the relay has been at work all the time."""
        with self._container.no_faults_so_far():
            if not self._listener.is_alive():
                raise InfraError("the network's relay ended before the tests did")

    def _listen(self) -> None:
        with suppress(InfraError, OSError):
            self._switch.receive(iter(self._stream.read, b""), self._on_frame)
        if not self.authority.done():
            self.authority.set_exception(InfraError("the network's relay did not start"))

    def _on_frame(self, kind: int, number: int, data: bytes) -> None:
        name, _, port = data.decode(errors="replace").partition(":")
        if kind == relay.READY and not self.authority.done():
            self.authority.set_result(data)
        elif kind == relay.LOOKUP and name in httpbin_names(self._hosts):
            _note(self.reached, f"{name}{_PRIVATE}")
        elif kind == relay.LOOKUP and is_name(name) and not open_ports(self._hosts, name):
            _note(self.refused, f"{name}: {_UNLISTED}")
        elif kind == relay.OPEN and is_name(name) and port.isdecimal():
            start_thread(self._open, number, name, int(port))

    def _open(self, number: int, name: str, port: int) -> None:
        connection, target = None, f"{name}:{port}"
        is_watched = bool({name, target}.intersection(self._hosts)) and len(self._failures) < MAX_HOSTS
        # The tests may give up, and end, before this does.
        failures = self._failures if is_watched else {}
        failures[number] = f"{target}: no answer"
        try:
            connection = self._connect(name, port)
            del failures[number]
        except OSError as error:
            failures[number] = f"{target}: {error.strerror or error}"
            _note(self.missed, failures[number])
        with suppress(InfraError, OSError):
            if connection:
                self._switch.attach(number, connection, announce=True)
            else:
                self._switch.send(relay.END, number)

    def _connect(self, name: str, port: int) -> socket.socket | None:
        """Connects to an address that was checked, and never by name: that could resolve to another next time."""
        if port not in open_ports(self._hosts, name):
            _note(self.refused, f"{name}:{port}: {_UNLISTED}")
            return None
        resolved = socket.getaddrinfo(name, port, type=socket.SOCK_STREAM)
        addresses = [parse_address(str(entry[4][0])) for entry in resolved]
        own = own_addresses()
        for address in addresses:
            if reason := objection(address, own):
                _note(self.refused, f"{name}:{port}: {reason}")
                _note(self.missed, f"{name}:{port}: {reason}")
                return None
        failure = OSError("it has no address")
        for address in addresses:
            try:
                connection = socket.create_connection((str(address), port), _CONNECT_SECONDS)
            except OSError as error:
                failure = error
                continue
            connection.settimeout(None)
            _note(self.reached, f"{name}:{port}")
            return connection
        raise failure


@contextmanager
def relayed(
    backend: Backend, image: str, box: Sandbox, hosts: Collection[str], shell: str, *, lifetime: float
) -> Iterator[RelayHost]:
    """Runs a relay of `image` beside the box. `shell` activates the task's environment. Raises InfraError."""
    if not backend.capabilities.services:
        raise PermanentFault(f"the task needs a network, and {backend.name} can run no relay beside it")
    if PIP in hosts:
        hosts = {*hosts, *_pip_hosts(box, shell)} - {PIP}
    with backend.start(image, _LIMITS, lifetime=lifetime, beside=box) as container:
        modules = (sidecar, relay, host_rules)
        container.put({_module_path(each.__name__): Path(str(each.__file__)).read_bytes() for each in modules})
        script = f"cd {_FOLDER} && exec python -m {sidecar.__name__} {shlex.join(hosts)}"
        with closing(container.stream(script, ping=relay.PING_FRAME)) as stream:
            relay_host = RelayHost(container, stream, hosts)
            if not wait([relay_host.authority], _SECONDS).done:
                raise InfraError("the network's relay did not start in time")
            joined = box.exec(_JOIN, timeout=_SECONDS, stdin=relay_host.authority.result())
            if not joined.ok:
                raise InfraError(f"could not join the container to its relay: {joined.text[-300:]}")
            yield relay_host


def _module_path(module: str) -> str:
    return f"{_FOLDER}/{module.replace('.', '/')}.py"


def _pip_hosts(box: Sandbox, shell: str) -> Iterator[str]:
    """The hosts of the indexes that the image's pip uses, before any patch is applied."""
    asked = box.exec(quietly(f"{shell}\ncd / && {PYTHON} -c {shlex.quote(_PIP_INDEXES)}"), timeout=_SECONDS)
    for url in asked.text.split():
        with suppress(ValueError):
            yield checked_host(urlsplit(url).netloc.rpartition("@")[2])


def as_entry(reached: str) -> str:
    """What a task's list of hosts must hold for it to reach this one."""
    return re.sub(r":(80|443)$", "", reached.removesuffix(_PRIVATE))


def _note(record: set[str], entry: str) -> None:
    if len(record) < MAX_HOSTS:
        record.add(entry)
