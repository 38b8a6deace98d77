"""How much a container has written."""

from harness.sandbox.docker import host
from harness.sandbox.docker.calls import engine_call, request
from harness.sandbox.docker.commands.execs import Execs
from harness.sandbox.host import disk


def bytes_written(execs: Execs, sees_the_host: bool, is_due: bool) -> int | None:
    """As a `DiskWatch` measures. The engine's own count is slow, so it is asked only when that is due."""
    size = _size_on_host(execs) if sees_the_host else None
    return _size_by_engine(execs) if size is None and is_due else size


def _size_on_host(execs: Execs) -> int | None:
    record = execs.first_record
    upper = ((record.get("GraphDriver") or {}).get("Data") or {}).get("UpperDir")
    # The containerd store leaves it out of the record.
    upper = upper or host.upper_folder(execs.container, record["State"]["Pid"])
    size = disk.size_of([upper]) if upper else None
    if size is None:
        return None
    # An image may declare volumes. One that is read-only holds nothing of this container's.
    volumes = disk.size_of([mount["Source"] for mount in record.get("Mounts") or () if mount["RW"]]) or 0
    # The engine mounts these from a folder of its own, and the container can write to them.
    mounted = host.size_of_files(record.get(key) for key in ("HostnamePath", "HostsPath", "ResolvConfPath"))
    return size + volumes + mounted + host.size_of_unlinked(execs.container, record["State"]["Pid"])


def _size_by_engine(execs: Execs) -> int:
    api, path = execs.api, f"containers/{execs.container}/json"
    with engine_call("measure a container"):
        return int(request(api, "GET", path, params={"size": "1"}, timeout=api.timeout).json().get("SizeRw") or 0)
