"""What many tests share."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SHARED = Path(os.environ.get("HARNESS_SHARED", ROOT.parent / "shared"))
HARNESS = [sys.executable, "-m", "harness"]


def shared(name):
    """Real data that is kept beside the checkout. Call it inside a test or a fixture: it skips where there is none."""
    if not (SHARED / name).exists():
        pytest.skip(f"needs ../shared/{name}")
    return SHARED / name


def harness(*args, cwd=None, env=None, timeout=500):
    """Run the real command."""
    command = [*HARNESS, *map(str, args)]
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True, timeout=timeout
    )
    assert "Traceback (most recent call last)" not in done.stderr, done.stderr
    return done


def build_settings(**changes):
    """Where mmdebstrap is installed, tests never turn to a registry."""
    from harness.sandbox.settings import BuildSettings

    return BuildSettings(bootstrap_only=bool(shutil.which("mmdebstrap")), **changes)
