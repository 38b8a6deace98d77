"""A start that goes wrong, brought about by a script in Apptainer's place."""

import shutil
from contextlib import ExitStack, suppress

import psutil
import pytest

from harness.errors import InfraError, PermanentFault
from harness.sandbox.recipes.layer import BASE
from harness.sandbox.settings import Limits
from tests.engines import connected, eventually


@pytest.fixture
def start_with(sums_on_apptainer, tmp_path, monkeypatch):
    """Starts a sandbox, where `apptainer exec` is the script. That has the real program in $real, and its options."""
    real, program = shutil.which("apptainer"), tmp_path / "apptainer"
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")

    def start(script, **variables):
        program.write_text(f'#!/bin/sh\nreal={real}\n[ "$2" = exec ] || exec $real "$@"\nshift 2\n{script}\n')
        program.chmod(0o755)
        backend = stack.enter_context(connected("apptainer", APPTAINER_TMPDIR=tmp_path / "tmp", **variables))
        backend.start(BASE.name, Limits(), lifetime=60)

    with ExitStack() as stack:
        yield start


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize(
    ("ending", "seconds", "cause"),
    [
        ("echo FATAL: no mount >&2; exit 255", 60, "FATAL: no mount"),
        ("exit 255", 60, "it ended, and gave no reason"),
        ("exec sleep 200", 3, "it gave no answer in 3 s"),
    ],
)
def test_a_start_that_crashes_or_hangs_says_why_and_leaves_nothing(start_with, tmp_path, ending, seconds, cause):
    server = f"sleep 200 > /dev/null 2>&1 & echo $! > {tmp_path}/server"
    with pytest.raises(InfraError, match=f"could not start a sandbox: {cause}"):
        start_with(f"{server}\n{ending}", HARNESS_ENGINE_TIMEOUT=seconds)
    eventually(lambda: not is_running(int((tmp_path / "server").read_text())))
    assert [path.name for path in tmp_path.glob("tmp/*/*")] == ["claimed"]


def test_the_kernels_overlay_is_refused_and_leaves_nothing(start_with, tmp_path):
    # On an unpacked image, as where FUSE fails, Apptainer takes the kernel's overlay.
    with pytest.raises(PermanentFault, match="install fuse-overlayfs"):
        start_with(f'echo $PPID > {tmp_path}/launcher; exec $real --silent exec --unsquash "$@"')
    assert not psutil.pid_exists(int((tmp_path / "launcher").read_text()))
    assert [path.name for path in tmp_path.glob("tmp/*/*")] == ["claimed"]
