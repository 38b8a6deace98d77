"""The warden, on Pythons that differ from the one that runs the tests."""

import os
import sys

import pytest

from harness.errors import InfraError
from harness.sandbox.settings import Limits

PYTHON = """#!{python} -IS
import os, runpy, socket, sys
{change}
sys.argv = sys.argv[-2:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""
AS_IN_3_14 = """
def recv_fds(*args, real=socket.recv_fds):
    import array
    return real(*args)
socket.recv_fds = recv_fds
sys.modules.pop("array", None)
"""


@pytest.fixture
def start_on(apptainer, sums_on_apptainer, tmp_path, monkeypatch):
    """Starts a sandbox whose warden's Python has been changed by some code."""

    def start(change):
        (tmp_path / "python").write_text(PYTHON.format(python=sys.executable, change=change))
        (tmp_path / "python").chmod(0o755)
        monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
        return apptainer.start(sums_on_apptainer.image, Limits(), lifetime=60)

    return start


@pytest.mark.parametrize("change", [AS_IN_3_14, "vars(os).pop('memfd_create', None)"], ids=["3.14", "conda"])
def test_it_runs_commands_on_other_builds_of_python(start_on, monkeypatch, change):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    with start_on(change) as box:
        assert box.exec("echo ran", timeout=30).text == "ran\n"


def test_a_failure_of_its_own_is_a_fault_and_no_status_of_the_command(start_on):
    with start_on("del os.setsid") as box, pytest.raises(InfraError, match=r"the warden failed: .*setsid"):
        box.exec("true", timeout=30)
