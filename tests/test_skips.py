import os
import subprocess
import sys

import pytest

from tests.support import ROOT

IN_A_TEST = "def test_it():\n    pytest.skip('needs podman')"
OF_SHARED_DATA = "from tests.support import shared\ndef test_it():\n    shared('data/missing')"


@pytest.mark.parametrize(
    ("source", "ci", "has_shared", "passes"),
    [
        (IN_A_TEST, "", True, True),
        (IN_A_TEST, "true", False, False),
        ("@pytest.mark.skip\ndef test_it(): ...", "true", True, False),
        ("pytest.importorskip('not_installed')", "true", True, False),
        ("@pytest.mark.xfail\ndef test_it(): 1 / 0", "true", True, True),
        (OF_SHARED_DATA, "true", False, True),
        (OF_SHARED_DATA, "true", True, False),
    ],
)
def test_a_skip_fails_ci_unless_it_is_expected(tmp_path, source, ci, has_shared, passes):
    (tmp_path / "test_one.py").write_text(f"import pytest\n{source}\n")
    if has_shared:
        (tmp_path / "shared").mkdir()
    env = {"CI": ci, "HARNESS_SHARED": str(tmp_path / "shared"), "PYTHONPATH": str(ROOT)}
    env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    command = [sys.executable, "-m", "pytest", "-p", "tests.skips"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | env, capture_output=True, text=True)
    assert (done.returncode == 0, "skipped in CI" in done.stdout) == (passes, not passes), done.stdout
