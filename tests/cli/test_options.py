import logging

import pytest
import typer
from typer.testing import CliRunner

from harness.cli.options import Grading, Images, as_command
from harness.errors import InputError


def run(function, *flags, env=None):
    app = typer.Typer()
    app.command()(as_command(function))
    return CliRunner().invoke(app, flags, env=env, catch_exceptions=False)


def settings_from(*flags, env=None):
    given = []

    def command(*, grading: Grading, images: Images):
        given.extend([grading, images])
        return 3

    assert run(command, *flags, env=env).exit_code == 3
    return given


def test_flags_and_variables_arrive_as_settings():
    grading, images = settings_from("--leaderboard", "--memory", "1GiB", env={"HARNESS_PULL_WORKERS": "5"})
    assert (grading.strict, grading.limits.memory_mb, images.pull_workers) == (False, 1024, 5)


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--timeout", "0"),
        ("--memory", "1MiB"),
        ("--disk", "lots"),
        ("--network", "sometimes"),
        ("--pull-workers", "0"),
        ("--image-template", "{nothing}"),
    ],
)
def test_a_bad_value_is_reported_under_its_flag(flag, value):
    with pytest.raises(InputError, match=f"^{flag}: "):
        settings_from(flag, value)


def test_only_verbose_shows_debug_lines():
    def command():
        for level in (logging.DEBUG, logging.INFO, logging.WARNING):
            logging.getLogger("harness.test").log(level, "level %d\x1b", level)
        return 0

    assert run(command).stderr == "level 20\\x1b\nwarning: level 30\\x1b\n"
    lines = run(command, "-v").stderr.splitlines()
    assert [line.split()[1] for line in lines] == ["DEBUG", "INFO", "WARNING"]
