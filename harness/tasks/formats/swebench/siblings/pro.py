"""SWE-bench Pro V1: each task has a script and a parser of its own, which are in Pro's repository and not in its row.

Both become part of the eval script. So they run in the container alone, and an edit to either changes the task.
"""

import os
import re
import shlex
from base64 import b64encode
from collections.abc import Mapping
from typing import Any, NamedTuple

from harness.errors import InputError
from harness.files import read_text, typed_path
from harness.tasks.formats.facts import facts
from harness.tasks.formats.swebench.columns import Columns, Commands, Image, Prose, Row, Tests
from harness.tasks.formats.swebench.commands import PLAIN_SHELL, with_defaults, with_script
from harness.tasks.patch import touched_paths
from harness.tasks.rules import PRO_RESULTS_MARKER

ENVIRONMENT_VARIABLE = "HARNESS_PRO_SCRIPTS"
MAX_SCRIPT_BYTES = 2**20

_ADVICE = f"Clone https://github.com/scaleapi/SWE-bench_Pro-os, and set {ENVIRONMENT_VARIABLE} to its folder"
_FOLDER = "/workspace"
_MAX_TAG = 128
_KEEPS_ITS_NAME = "element-web-ec0f940e"
_VARIABLE = re.compile(r"^[ \t]*ENV[ \t]+(\w+=.*?)[ \t]*$", re.MULTILINE)
_INSTALLS = re.compile(r"^[^#\n]*\b(?:(?:npm|yarn|pnpm|pip3?) (?:install|ci|add)|go (?:get|mod))\b", re.MULTILINE)
_BINARY_STUB = re.compile(r"^Binary files .* differ$", re.MULTILINE)


class _ProColumns(Columns):
    requirements: Prose = ""
    interface: Prose = ""
    selected_test_files_to_run: Tests = ()
    before_repo_set_cmd: Commands = ()
    dockerhub_tag: Image = ""


class _Scripts(NamedTuple):
    run: str
    parser: str
    exports: list[str]


def recognises(row: Row, columns: Mapping[str, Any]) -> bool:
    return not row.has_own_command and any(str(name).lower() == "selected_test_files_to_run" for name in columns)


def completed(row: Row, columns: Mapping[str, Any], *, has_recipe: bool) -> Row:
    own = _ProColumns.model_validate(columns)
    image = "" if has_recipe else facts().images.pro.format(tag=own.dockerhub_tag or image_tag(row))
    row = with_defaults(row, parser="parse_log_pro", image=image, workdir="/app", rule="pro")
    test_patch = _without_binary_stubs(row.test_patch)
    row = row.model_copy(update={"problem_statement": _statement(row, own), "test_patch": test_patch})
    try:
        checkout = _checkout_of_tests(row, own)
        scripts = _read_scripts(row.instance_id)
    except InputError as error:
        return with_script(row.model_copy(update={"missing_input": str(error)}), ["false"], [])
    files = {"run_script.sh": scripts.run, "parser.py": scripts.parser}
    before_tests = [*checkout, f"mkdir -p {_FOLDER}", *(_written(name, text) for name, text in files.items())]
    row = row.model_copy(update={"needs_network": row.needs_network or bool(_INSTALLS.search(scripts.run))})
    return with_script(row, _commands(own), [PLAIN_SHELL, *scripts.exports], before_tests)


def image_tag(row: Row) -> str:
    """The tag of a row that has no `dockerhub_tag`."""
    repo, name = row.repo.lower().replace("/", "."), row.instance_id.removeprefix("instance_")
    if _KEEPS_ITS_NAME not in name:
        repo, name = repo.replace(".element-web", ".element"), name.removesuffix("-vnan")
    return f"{repo}-{name}"[:_MAX_TAG]


def _statement(row: Row, own: _ProColumns) -> str:
    """Under the headings that Pro's own agents get."""
    sections = {"Requirements": own.requirements, "New interfaces introduced": own.interface}
    return "\n\n".join([row.problem_statement, *(f"{title}:\n{text}" for title, text in sections.items() if text)])


def _without_binary_stubs(patch: str) -> str:
    """Without the files that it only says have changed, since git refuses the whole patch for one."""
    files = re.split(r"^(?=diff --git )", patch, flags=re.MULTILINE)
    return "".join(file for file in files if not _BINARY_STUB.search(file))


def _checkout_of_tests(row: Row, own: _ProColumns) -> list[str]:
    """Pro's own command, which takes the tests from the fix's commit. Empty where `test_patch` has them all."""
    command = "\n".join(own.before_repo_set_cmd).rpartition("\n")[2]
    if not (command or row.test_patch.strip()):
        raise InputError("the row has neither test_patch nor before_repo_set_cmd, so nothing puts its tests in place")
    _, names_files, files = command.partition(" -- ")
    is_covered = names_files and set(files.split()) <= set(touched_paths(row.test_patch))
    return [command] if command and not is_covered else []


def _read_scripts(instance_id: str) -> _Scripts:
    named = os.environ.get(ENVIRONMENT_VARIABLE, "").strip()
    if not named:
        raise InputError(f"SWE-bench Pro keeps each task's test script and parser in its repository. {_ADVICE}")
    root = typed_path(named)

    def text(folder: str, name: str) -> str:
        try:
            return read_text(root / folder / instance_id / name, MAX_SCRIPT_BYTES).replace("\r\n", "\n")
        except InputError as error:
            raise InputError(f"{error}. {_ADVICE}") from error

    run, parser = text("run_scripts", "run_script.sh"), text("run_scripts", "parser.py")
    dockerfiles = "\n".join(text(f"dockerfiles/{kind}_dockerfile", "Dockerfile") for kind in ("base", "instance"))
    settings = _VARIABLE.findall(dockerfiles.replace("\\\n", " "))
    return _Scripts(run, parser, [f"export {setting}" for setting in settings])


def _written(name: str, text: str) -> str:
    """One line, whatever the text holds, which leaves no trace in the log."""
    return f"{{ echo {b64encode(text.encode()).decode()} | base64 -d > {_FOLDER}/{name}; }} 2> /dev/null"


def _commands(own: _ProColumns) -> list[str]:
    """The log gets what the tests wrote, for a reader, and then the parser's results, which alone count."""
    files, logs = ",".join(own.selected_test_files_to_run), f"{_FOLDER}/stdout.log {_FOLDER}/stderr.log"
    # Pro leaves the list unquoted, so the script gets an argument for each word.
    run = shlex.join(["bash", f"{_FOLDER}/run_script.sh", *files.split()])
    return [
        f"{run} > {_FOLDER}/stdout.log 2> {_FOLDER}/stderr.log",
        f"cat {logs}",
        f"rm -rf {_FOLDER}/output.json",
        f"python {_FOLDER}/parser.py {logs} {_FOLDER}/output.json",
        "set +x",
        f"printf '\\n%s\\n' '{PRO_RESULTS_MARKER}'",
        f"cat {_FOLDER}/output.json && echo",
    ]
