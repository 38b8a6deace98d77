"""One task as a Harbor folder. The fix is in `solution/` alone, and the tests in `tests/`."""

import json

from harness.agents.record import AgentLimits
from harness.errors import InputError
from harness.files import printable
from harness.images.names import ImageNames
from harness.redaction import known_secret_in
from harness.sandbox.settings import BuildSettings
from harness.tasks.task import Task
from harness.tasks.verification.kinds import ByAssertions, ByTests
from harness.workflows.harbor_export.environment import environment_files
from harness.workflows.harbor_export.parts import Files, NotExportable, patch_file, script, text_file
from harness.workflows.harbor_export.verifier import RULES, TIMEOUT_SECONDS, verifier_files

_BUILD_SECONDS = BuildSettings.model_fields["timeout_seconds"].default


def task_files(task: Task, names: ImageNames) -> Files:
    """Raises NotExportable."""
    _require_exportable(task)
    try:
        parts = {"environment": environment_files(task, names), "tests": verifier_files(task)}
    except InputError as error:
        raise NotExportable(str(error).removeprefix(f"{task.instance_id}: ")) from error
    if task.patch.strip():
        parts["solution"] = {
            "solve.sh": script("solve.sh"),
            "gold.patch": patch_file(task.patch),
            "workdir.txt": text_file(f"{task.workdir}\n"),
        }
    files = {f"{folder}/{name}": file for folder, own in parts.items() for name, file in own.items()}
    files |= {"instruction.md": text_file(_instruction(task)), "task.toml": text_file(_settings(task))}
    for name, file in files.items():
        if secret := known_secret_in(file.content):
            raise NotExportable(f"its {name} would hold {secret}")
    return files


def _require_exportable(task: Task) -> None:
    if isinstance(task.verification, ByAssertions):
        raise NotExportable("it is an eval, whose assertions see an agent's answer and skill, as Harbor's tests cannot")
    if not isinstance(task.verification, ByTests):
        raise NotExportable("it is a Harbor task already")
    if task.planted_bug:
        raise NotExportable("its image holds the working code, into which its bug must be planted")
    if task.leaderboard_rule not in RULES:
        raise NotExportable(f"its set's rule, {task.leaderboard_rule}, is not among those that can be exported")
    if task.missing_input:
        raise NotExportable(task.missing_input)
    if not task.problem_statement.strip():
        raise NotExportable("it has no problem_statement to give an agent")


def _instruction(task: Task) -> str:
    statement = task.problem_statement.encode(errors="replace").decode().strip()
    return f"{statement}\n\n---\n\nResolve this by changing the repository in `{task.workdir}`.\n"


def _settings(task: Task) -> str:
    tables: dict[str, dict[str, str | float | None]] = {
        "metadata": {"repo": task.repo, "base_commit": task.base_commit, "difficulty": task.difficulty},
        "environment": {"workdir": task.workdir, "build_timeout_sec": _BUILD_SECONDS},
        "agent": {"timeout_sec": AgentLimits().seconds},
        "verifier": {"timeout_sec": TIMEOUT_SECONDS},
    }
    lines = ['schema_version = "1.4"']
    for name, table in tables.items():
        lines += ["", f"[{name}]", *(f"{key} = {_as_toml(value)}" for key, value in table.items() if value)]
    return "\n".join(lines) + "\n"


def _as_toml(value: str | float) -> str:
    return json.dumps(printable(value), ensure_ascii=False) if isinstance(value, str) else str(float(value))
