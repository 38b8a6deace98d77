"""`harness task new`: turns fix commits into tasks, by running their tests before and after the fix."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path

from harness.agents.leaks.statement import without_fix
from harness.errors import InputError
from harness.files import read_text, write_atomic
from harness.grading.evidence import Ending, Evidence
from harness.grading.layout import looks_like_test
from harness.grading.outcomes import reported
from harness.grading.parsers.outcome import FAILING, Outcome
from harness.grading.parsers.registry import get_parser
from harness.grading.phases.execution import Attempt
from harness.grading.verdict import Verdict, judge_by_leaderboard, judge_by_strict_reading
from harness.redaction import without_password
from harness.runs.worker import Worker
from harness.sandbox.protocol import BuildFailed
from harness.sandbox.registry import built_image_name
from harness.tasks.commits import Commit, read_commits
from harness.tasks.formats.eval_script import as_argument, eval_script
from harness.tasks.formats.swebench import row_from_task
from harness.tasks.patch import changes
from harness.tasks.recipe import Environment, Recipe, recipe_to_row
from harness.tasks.records import read_records
from harness.tasks.task import END_MARKER, Task
from harness.workflows.validate import flaws

PYTHON = Environment(python="3.11", pip_packages=("pytest",), install=("python -m pip install -e .",))
PYTEST = "pytest -rA --continue-on-collection-errors {files}"
_PARSERS = {"pytest": "pytest", "cargo test": "cargo", "go test": "gotest"}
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


class _Rejected(Exception):
    """Why a commit makes no task."""


def new_tasks(
    project: Project, revisions: Sequence[str], out: Path, worker: Worker, repeat: int
) -> Iterator[tuple[Commit, Task | None, str]]:
    """Adds a row to `out` for each commit that makes a valid task, and yields each with its task and a note.

    Raises InfraError for an engine's fault.
    """
    rows = read_text(out).rstrip() if out.exists() else ""
    known = {record.instance_id for record in read_records(out)} if rows else set()
    for commit in read_commits(project.source, revisions, project.is_test):
        try:
            draft = _draft(project, commit)
            if draft.instance_id in known:
                yield commit, draft, f"already in {out}"
                continue
            task, dropped = _with_test_lists(draft, worker, repeat)
        except _Rejected as cause:
            yield commit, None, str(cause)
            continue
        rows = f"{rows}\n{json.dumps(_row(task, out))}".lstrip()
        write_atomic(out, f"{rows}\n".encode(errors="backslashreplace"))  # as bytes: a masked patch would not apply
        yield commit, task, _note(commit, task, dropped)


def _note(commit: Commit, task: Task, dropped: list[str]) -> str:
    parts = [f"{len(task.fail_to_pass)} FAIL_TO_PASS, {len(task.pass_to_pass)} PASS_TO_PASS", *dropped]
    if task.problem_statement != commit.message:
        parts.append("its statement leaves out where the message quotes the fix")
    if END_MARKER in task.test_patch:
        parts.append("swebench cannot run it, since its tests hold that harness's end marker")
    return "; ".join(parts)


def _draft(project: Project, commit: Commit) -> Task:
    if not commit.parent:
        raise _Rejected("it has no parent")
    if not commit.test_patch:
        raise _Rejected("it changes no test file")
    if not commit.patch:
        raise _Rejected("it changes only tests")
    files = [change.new for change in changes(commit.test_patch) if change.new and _is_module(project, change.new)]
    if "{files}" in project.test_command and not files:
        raise _Rejected("it changes no test module for {files} to name")
    command = project.test_command.replace("{files}", shlex.join(map(as_argument, files)))
    # Dependencies and builds are in the image. Python's install is repeated where a patch may change it.
    setup = ["set +u", *(step for step in project.environment.install if re.search(r"\bpip\b.* '?\.", step))]
    return Task(
        instance_id=re.sub(r"[^\w.-]+", "-", f"{project.name.replace('/', '__')}-{commit.sha[:10]}", flags=re.ASCII),
        repo=project.name,
        version="1",
        base_commit=commit.parent,
        problem_statement=without_fix(commit.message, commit.patch),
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


def _with_test_lists(draft: Task, worker: Worker, repeat: int) -> tuple[Task, list[str]]:
    """The task with the lists that its runs show, and in words what was left out of them."""
    runs: dict[bytes, list[Evidence]] = {draft.gold: [], b"": []}
    try:
        with worker.image(draft) as image:
            for patch in [*runs] * repeat:
                evidence = worker.runner.run(draft, image, Attempt(patch))
                runs[patch].append(evidence)
                if patch:
                    _require_results(draft, evidence)
    except BuildFailed as error:
        raise _Rejected(f"its image could not be built: {' '.join(str(error).split())[-400:]}") from error
    after, before = ([dict(reported(draft, evidence)) for evidence in side] for side in runs.values())
    names = sorted({test for results in after for test, outcome in results.items() if outcome is Outcome.PASSED})
    flaky = [test for test in names if any(len({run.get(test) for run in side}) > 1 for side in (after, before))]
    strict = worker.settings.grading.strict
    misread = _misread(draft, sorted(set(names).difference(flaky)), [*chain(*runs.values())]) if strict else []
    causes = {"dropped as flaky": flaky, "dropped, as the leaderboard's rule misreads them": misread}
    dropped = [f"{cause}: {', '.join(tests)}" for cause, tests in causes.items() if tests]
    steady = sorted(set(names).difference(flaky, misread))
    fixed = tuple(test for test in steady if before[0].get(test) in (None, *FAILING))
    if not fixed:
        raise _Rejected("; ".join(["no test fails before it and passes after it", *dropped]))
    held = tuple(test for test in steady if before[0].get(test) is Outcome.PASSED)
    task = draft.model_copy(update={"fail_to_pass": fixed, "pass_to_pass": held, "image": built_image_name(draft)})
    for patch, side in runs.items():
        verdicts = [judge_by_leaderboard(task, evidence) for evidence in side]
        if strict:
            verdicts += [judge_by_strict_reading(task, evidence) for evidence in side]
        if found := [flaw for verdict in verdicts for flaw in flaws(task, verdict, gold=bool(patch))]:
            raise _Rejected(found[0])
    return task, dropped


def _misread(draft: Task, names: Sequence[str], runs: Sequence[Evidence]) -> list[str]:
    """The tests that in some run pass by one rule and not by the other. No list that has one is sound under both."""
    if not names:
        return []
    every = draft.model_copy(update={"fail_to_pass": tuple(names)})
    found: set[str] = set()
    for evidence in runs:
        found |= _passing(judge_by_leaderboard(every, evidence)) ^ _passing(judge_by_strict_reading(every, evidence))
    return sorted(found)


def _passing(verdict: Verdict) -> set[str]:
    return verdict.outcomes.keys() - verdict.unfixed


def _require_results(draft: Task, evidence: Evidence) -> None:
    if evidence.facts.ending is not Ending.FINISHED:
        raise _Rejected(f"with the fix: {evidence.facts.detail}")
    if not reported(draft, evidence):
        output = evidence.log[slice(*evidence.facts.tests or (None,))].decode(errors="replace")
        raise _Rejected(f"with the fix no test gave a result. The output ends: {' '.join(output[-300:].split())}")


def _row(task: Task, out: Path) -> dict[str, object]:
    assert task.recipe
    source = task.recipe.source
    # A relative path still holds when the set is kept in the repository and cloned with it.
    source = os.path.relpath(source, out.absolute().parent) if Path(source).exists() else without_password(source)
    return row_from_task(task) | recipe_to_row(task.recipe) | {"repo_url": source}
