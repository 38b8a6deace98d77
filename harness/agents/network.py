"""The network route, read from the kernel's own tables. Nothing is contacted."""

from harness.agents.leaks import Leak, Route
from harness.agents.shell import run
from harness.sandbox.protocol import Sandbox

# Some kernels put tunnel devices in every namespace. They are down, and the box lacks the capability to raise them.
_WAYS_OUT = """
for flags in /sys/class/net/*/flags; do
  name=${flags%/*}
  if [ -r "$flags" ] && (( $(< "$flags") & 1 )); then echo "${name##*/}"; fi
done
{ read -r _; while read -r name _; do echo "$name"; done; } < /proc/net/route
if [ -e /proc/net/ipv6_route ]; then while read -r route; do echo "${route##* }"; done < /proc/net/ipv6_route; fi
"""


def network_leaks(sandbox: Sandbox) -> list[Leak]:
    names = set(run(sandbox, "list the network interfaces", _WAYS_OUT).decode(errors="replace").split())
    return [Leak(Route.NETWORK, name, "a network interface that is up") for name in sorted(names - {"lo"})]
