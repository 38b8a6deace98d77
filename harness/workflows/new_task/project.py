"""A project, and the draft of a task that one of its commits makes. No container is needed."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from harness.errors import InputError
from harness.grading.layout import looks_like_test
from harness.grading.parsers.registry import get_parser
from harness.tasks.formats.swebench.columns import checked_patch, checked_path
from harness.tasks.formats.swebench.eval_script import as_argument, eval_script
from harness.tasks.patch import changes
from harness.tasks.recipe import Environment, Recipe
from harness.tasks.task import Task
from harness.workflows.new_task.commits import Commit

PYTHON = Environment(python="3.11", pip_packages=("pytest",), install=("python -m pip install -e .",))
PYTEST = "pytest -rA --continue-on-collection-errors {files}"
_PARSERS = {"pytest": "pytest", "cargo test": "cargo", "go test": "gotest"}
_NAME = re.compile(r"[A-Za-z0-9_/].{0,149}")
"""A task's id starts with it."""
_TEST_MODULE = re.compile(r"(^|/)(test[^/]*|[^/]*[._](test|spec)s?|[^/]*Tests?)\.\w+$")


@dataclass(frozen=True)
class Project:
    """A repository, and how to build and test it."""

    source: str
    """A repository's URL, or its absolute path."""
    name: str
    environment: Environment = PYTHON
    test_command: str = PYTEST
    """`{files}` stands for the test modules that the commit changes."""
    parser: str = ""
    junit_xml: str | None = None
    tests: Sequence[str] = ()
    """Patterns for the paths that go into test_patch. By default, those that look like tests."""

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name):
            raise InputError("--name takes a short name that starts with a letter or a digit, such as acme/shop")
        try:
            if self.junit_xml:
                checked_path(self.junit_xml)
        except ValueError as error:
            raise InputError(f"--junit-xml: {error}") from error

    def is_test(self, path: str) -> bool:
        if self.tests:
            return any(fnmatchcase(path, pattern) for pattern in self.tests)
        return looks_like_test(path) or Path(path).name == "conftest.py"

    @property
    def log_parser(self) -> str:
        if self.junit_xml:
            return ""
        known = (parser for runner, parser in _PARSERS.items() if runner in self.test_command)
        name = self.parser or next(known, "")
        if not name:
            raise InputError("say how to read this test command's results, with --parser or --junit-xml")
        get_parser(name)
        return f"parse_log_{name.lower().removeprefix('parse_log_')}"


def default_name(source: str) -> str:
    """`local/` and the last part of a repository's path or URL."""
    return "local/" + re.split("[/:]", source.rstrip("/").removesuffix(".git").rstrip("/"))[-1]


class Rejected(Exception):
    """Why a commit makes no task."""


def draft_task(project: Project, commit: Commit) -> Task:
    """The task without its statement and its test lists. Raises Rejected."""
    if not commit.parent:
        raise Rejected("it has no parent")
    if not commit.test_paths:
        raise Rejected("it changes no test file")
    if not commit.fix_paths:
        raise Rejected("it changes only tests")
    try:
        for patch in commit.patch, commit.test_patch:
            checked_patch(patch)
    except ValueError as error:
        raise Rejected(f"a set with it would not load: {error}") from error
    files = [change.new for change in changes(commit.test_patch) if change.new and _is_module(project, change.new)]
    if "{files}" in project.test_command and not files:
        raise Rejected("it changes no test module for {files} to name")
    command = project.test_command.replace("{files}", shlex.join(map(as_argument, files)))
    # Dependencies and builds are in the image. Python's install is repeated where a patch may change it.
    setup = ["set +u", *(step for step in project.environment.install if re.search(r"\bpip\b.* '?\.", step))]
    return Task(
        instance_id=re.sub(r"[^\w.-]+", "-", f"{project.name.replace('/', '__')}-{commit.sha[:10]}", flags=re.ASCII),
        repo=project.name,
        version="1",
        base_commit=commit.parent,
        patch=commit.patch,
        test_patch=commit.test_patch,
        fail_to_pass=("not yet known",),
        eval_script=eval_script(
            base_commit=commit.parent, test_patch=commit.test_patch, test_command=command, setup=setup
        ),
        log_parser=project.log_parser,
        junit_xml=project.junit_xml,
        recipe=Recipe(environment=project.environment, source=project.source),
    )


def _is_module(project: Project, path: str) -> bool:
    return bool(_TEST_MODULE.search(path)) and ("pytest" not in project.test_command or path.endswith(".py"))
