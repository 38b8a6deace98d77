import subprocess
import sys
from importlib.metadata import version

import pytest

from scripts.make_docs import commands
from tests.support import harness

COMMANDS = dict(commands())

_EVERY_HELP = """
import sys
from harness.cli.main import app

app(["--help"], standalone_mode=False)
assert "pydantic" not in sys.modules  # typer itself loads it, once it parses its way down to a command
for name in sys.argv[1:]:
    app([*name.split(), "--help"], standalone_mode=False)
assert not {"pandas", "numpy", "docker", "harness.tasks"} & set(sys.modules)
"""


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_takes_verbose(name):
    assert ["--verbose", "-v"] in [flag.opts for flag in COMMANDS[name].params]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_says_what_it_is_for(name):
    assert [flag.name for flag in COMMANDS[name].params if not flag.help] == []


def test_no_help_imports_a_heavy_library():
    names = [name.removeprefix("harness ") for name in COMMANDS]
    done = subprocess.run([sys.executable, "-c", _EVERY_HELP, *names], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("Usage:") == len(names) + 1


def test_the_help_starts_with_what_a_new_user_needs_and_cuts_no_summary_short():
    listed = harness("--help", env={"COLUMNS": "80"}).stdout.partition("Commands:\n")[2].splitlines()
    assert [line.split()[0] for line in listed[:6]] == ["eval", "doctor", "report", "compare", "gate", "bench"]
    assert [line for line in listed if line.endswith("...")] == []


def test_the_version_is_the_installed_one():
    assert harness("--version").stdout == f"swe-harness {version('swe-harness')}\n"
