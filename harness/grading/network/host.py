"""The host's end of the relay. It trusts nothing that the other end says, and listens on no port."""

import re
import socket
import threading
from collections.abc import Collection
from concurrent.futures import Future
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import psutil

from harness.errors import InfraError
from harness.sandbox import relay
from harness.sandbox.protocol import Sandbox, Stream
from harness.tasks.hosts import MAX_HOSTS, httpbin_names, is_name, open_ports

Address = IPv4Address | IPv6Address
_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Azure serves a machine's configuration from a public address. The other block holds Oracle Cloud's service.
_CLOUD_SERVICES = (ip_network("168.63.129.16/32"), ip_network("192.0.0.0/24"))
_PRIVATE = " (private httpbin)"
_CONNECT_SECONDS = 20
_UNLISTED = "the task does not name it"


class RelayHost:
    """Opens the connections that the sidecar asks for, where the task allows them, and records them."""

    def __init__(self, sidecar: Sandbox, stream: Stream, hosts: Collection[str]) -> None:
        self.authority: Future[bytes] = Future()
        """The certificate that httpbin's clients must trust. It comes when the other end is ready."""
        self.reached: set[str] = set()
        self.refused: set[str] = set()
        self._failures: dict[int, str] = {}
        self._sidecar, self._stream, self._hosts = sidecar, stream, hosts
        self._switch = relay.Switch(stream.write)
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    @property
    def outage(self) -> str | None:
        """A failure to reach a host that the task names in full, which a patch cannot make up."""
        return min(self._failures.copy().values(), default=None)

    def require_unbroken(self) -> None:
        """Raises InfraError unless the relay has been at work all the time."""
        with self._sidecar.no_faults_so_far():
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
            threading.Thread(target=self._open, args=(number, name, int(port)), daemon=True).start()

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
        addresses = [_parse_address(str(entry[4][0])) for entry in resolved]
        own = _own_addresses()
        for address in addresses:
            if reason := objection(address, own):
                _note(self.refused, f"{name}:{port}: {reason}")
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


def as_entry(reached: str) -> str:
    """What a task's list of hosts must hold for it to reach this one."""
    return re.sub(r":(80|443)$", "", reached.removesuffix(_PRIVATE))


def objection(address: Address, own: Collection[Address]) -> str | None:
    """Why a patch's code may not connect there. `own` are this machine's addresses."""
    inner = _carried_ipv4(address) if isinstance(address, IPv6Address) else None
    if inner:
        return objection(inner, own)
    if address.is_loopback or address.is_unspecified or address in own:
        return "the host's own address"
    if address.is_link_local:
        return "a link-local address"
    is_unicast = address in _GLOBAL_UNICAST if address.version == 6 else not address.is_multicast
    if not (address.is_global and is_unicast) or any(address in block for block in _CLOUD_SERVICES):
        return "a private address"
    return None


def _own_addresses() -> set[Address]:
    entries = (entry for interface in psutil.net_if_addrs().values() for entry in interface)
    return {_parse_address(entry.address) for entry in entries if entry.family in (socket.AF_INET, socket.AF_INET6)}


def _parse_address(text: str) -> Address:
    """The address, without the interface's name that may follow an IPv6 address."""
    return ip_address(text.partition("%")[0])


def _carried_ipv4(address: IPv6Address) -> IPv4Address | None:
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour


def _note(record: set[str], entry: str) -> None:
    if len(record) < MAX_HOSTS:
        record.add(entry)
