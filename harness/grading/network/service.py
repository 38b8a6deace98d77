"""Gives a box the hosts that its task names. The box itself keeps nothing but its loopback."""

import shlex
from collections.abc import Collection, Iterator
from concurrent.futures import wait
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from harness.errors import InfraError, PermanentFault
from harness.grading.network import sidecar
from harness.grading.network.host import RelayHost
from harness.grading.phases.shell import PYTHON, quietly
from harness.sandbox import relay
from harness.sandbox.backend import Backend
from harness.sandbox.protocol import Sandbox
from harness.sandbox.settings import Limits
from harness.tasks import hosts as host_rules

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


@contextmanager
def relayed(
    backend: Backend, image: str, box: Sandbox, hosts: Collection[str], shell: str, *, lifetime: float
) -> Iterator[RelayHost]:
    """Runs a relay of `image` beside the box. `shell` activates the task's environment. Raises InfraError."""
    if not backend.capabilities.services:
        raise PermanentFault(f"the task needs a network, and {backend.name} can run no relay beside it")
    if host_rules.PIP in hosts:
        hosts = {*hosts, *_pip_hosts(box, shell)} - {host_rules.PIP}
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
            yield host_rules.checked_host(urlsplit(url).netloc.rpartition("@")[2])
