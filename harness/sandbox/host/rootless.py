"""What an engine with no root needs of the machine, each with the command by which an administrator provides it."""

import ctypes
import getpass
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harness.sandbox.backend import Obstacle


def podman_obstacles() -> list[Obstacle]:
    if os.getuid() == 0:
        return []
    return [*_user_namespaces("podman"), *_fuse(is_fatal=False), *_of_podman()]


def apptainer_obstacles() -> list[Obstacle]:
    return [*_user_namespaces("apptainer"), *_fuse(is_fatal=True), *_of_apptainer()]


def has_fuse() -> bool:
    return _can_open("/dev/fuse")


def user_name() -> str:
    """Or the user's id, where that has no name, as in a container that was started with `--user`."""
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return str(os.getuid())


def _fuse(*, is_fatal: bool) -> Iterator[Obstacle]:
    if not has_fuse():
        yield Obstacle("this user cannot open /dev/fuse", "sudo modprobe fuse && sudo chmod 666 /dev/fuse", is_fatal)


def _user_namespaces(engine: str) -> Iterator[Obstacle]:
    wanted = {
        "user.max_user_namespaces": 15000,
        "user.max_net_namespaces": 15000,
        "kernel.unprivileged_userns_clone": 1,
    }
    for name, value in wanted.items():
        if _setting(name) == "0":
            yield Obstacle(f"{name} is 0, so no container can be made", f"sudo sysctl -w {name}={value}")
    name = "kernel.apparmor_restrict_unprivileged_userns"
    if _setting(name) == "1" and not Path("/etc/apparmor.d", engine).exists():
        yield Obstacle(f"AppArmor gives {engine} no user namespace", f"sudo sysctl -w {name}=0")


def _of_podman() -> Iterator[Obstacle]:
    user = user_name()
    if not shutil.which("newuidmap"):
        yield Obstacle("newuidmap is not installed", "sudo apt-get install -y uidmap")
    if not _has_more_ids(user):
        ids = _free_ids()
        yield Obstacle(f"{user} is not in /etc/subuid", f"sudo usermod --add-subuids {ids} --add-subgids {ids} {user}")
    if not (shutil.which("slirp4netns") or shutil.which("pasta")):
        yield Obstacle("a build has no network", "sudo apt-get install -y slirp4netns", is_fatal=False)
    elif not _can_open("/dev/net/tun"):
        yield Obstacle("a build has no network", "sudo modprobe tun && sudo chmod 666 /dev/net/tun", is_fatal=False)


def _of_apptainer() -> Iterator[Obstacle]:
    if not shutil.which("nsenter"):
        yield Obstacle("nsenter is not installed", "sudo apt-get install -y util-linux")
    try:
        ctypes.CDLL("libseccomp.so.2")
    except OSError:
        yield Obstacle("libseccomp is not installed", "sudo apt-get install -y libseccomp2")


def _can_open(device: str) -> bool:
    return os.access(device, os.R_OK | os.W_OK)


def _setting(name: str) -> str | None:
    with suppress(OSError):
        return Path("/proc/sys", *name.split(".")).read_text().strip()
    return None


def _ranges() -> list[list[str]]:
    with suppress(OSError):
        return [line.split(":") for line in Path("/etc/subuid").read_text().split() if line.count(":") == 2]
    return []


def _has_more_ids(user: str) -> bool:
    return any(owner in (user, str(os.getuid())) for owner, _, _ in _ranges())


def _free_ids() -> str:
    taken = (int(first) + int(size) for _, first, size in _ranges() if (first + size).isdecimal())
    start = max(taken, default=100_000)
    return f"{start}-{start + 65_535}"
