"""Which addresses the relay connects to: public ones, and never this machine's own or its private network's."""

import socket
from collections.abc import Collection
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import psutil

Address = IPv4Address | IPv6Address
_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Azure serves a machine's configuration from a public address. The other block holds Oracle Cloud's service.
_CLOUD_SERVICES = (ip_network("168.63.129.16/32"), ip_network("192.0.0.0/24"))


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


def own_addresses() -> set[Address]:
    entries = (entry for interface in psutil.net_if_addrs().values() for entry in interface)
    return {parse_address(entry.address) for entry in entries if entry.family in (socket.AF_INET, socket.AF_INET6)}


def parse_address(text: str) -> Address:
    """The address, without the interface's name that may follow an IPv6 address."""
    return ip_address(text.partition("%")[0])


def _carried_ipv4(address: IPv6Address) -> IPv4Address | None:
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour
