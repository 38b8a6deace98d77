"""A task's `tests/` folder: the phases of its eval script, and all that reads their log."""

import json
import math
import re
from importlib import import_module
from pathlib import Path
from shlex import quote

from harness.errors import InputError
from harness.grading.install.need import InstallNeed
from harness.grading.install.script import RESUME_SHELL, STEP_FAILED, is_editable_install, steps_script
from harness.grading.layout import Layout, protected_paths, stands_in_for
from harness.grading.parsers.registry import SUMMARIES, get_runner
from harness.grading.phases.script import ScriptPhases, read_phases
from harness.grading.phases.shell import SCRATCH, null_list, quietly
from harness.grading.set_rules import rule_of
from harness.sandbox.settings import Limits
from harness.tar import File
from harness.tasks.patch import changes, inside_paths
from harness.tasks.task import END_MARKER, START_MARKER, Task
from harness.workflows.harbor_export.parts import Files, NotExportable, patch_file, script, text_file

_LIMITS = Limits()
TIMEOUT_SECONDS = _LIMITS.apply_seconds + 2 * _LIMITS.install_seconds + _LIMITS.test_seconds
"""Harbor's own limit comes after all of ours, since it would end a trial as an error and not as a failure."""

RULES = ("swe-bench", "gym", "rebench", "live")
"""Those that grade.py can apply."""

_PARSERS = "harness.grading.parsers"
_PARSER_MODULES = ("python", "others", "siblings")
"""They need only the standard library, `patterns` and the `_SHARED_MODULES`."""
_SHARED_MODULES = (f"{_PARSERS}.outcome", f"{_PARSERS}.junit", f"{_PARSERS}.python", "harness.tasks.rules")


def verifier_files(task: Task) -> Files:
    plan = read_phases(task)
    settings = {
        "WORKDIR": task.workdir,
        "BASE_COMMIT": task.base_commit,
        "JUNIT_XML": task.junit_xml or "",
        "INSTALL_SECONDS": math.ceil(_LIMITS.install_seconds),
        "TEST_SECONDS": math.ceil(_LIMITS.test_seconds),
        "STATE_FOLDER": SCRATCH,
        "STEP_FAILED": STEP_FAILED,
    }
    return {
        "test.sh": script("test.sh"),
        "python.sh": script("python.sh"),
        "settings.sh": text_file("".join(f"{name}={quote(str(value))}\n" for name, value in settings.items())),
        **{f"{name}.sh": text_file(f"{text}\n") for name, text in _phases(task, plan).items()},
        **_test_files(task, plan),
        **grader_files(task, has_phases=plan is not None),
    }


def grader_files(task: Task, *, has_phases: bool) -> Files:
    """With no phases, the log and the exit status are those of the whole eval script."""
    rule = rule_of(task)
    module, function = _parser(task)
    grading = {
        "FAIL_TO_PASS": task.fail_to_pass,
        "PASS_TO_PASS": task.pass_to_pass,
        "parser": [module, function],
        "markers": None if has_phases else [START_MARKER, END_MARKER],
        "fail_only": task.eval_type == "fail_only",
        "summary": "|".join(SUMMARIES),
        "fixed": sorted(rule.fixed, key=str),
        "kept": sorted(rule.kept, key=str),
        "checks_exit_status": rule.checks_exit_status and has_phases,
        "completes_cut_ids": rule.completes_cut_ids,
    }
    files = {"grade.py": script("grade.py"), "grading.json": text_file(json.dumps(grading, indent=1) + "\n")}
    for name in (*_SHARED_MODULES, f"{_PARSERS}.{module}"):
        files[name.replace(".", "/") + ".py"] = File(Path(str(import_module(name).__file__)).read_bytes())
    return files | {_PARSERS.replace(".", "/") + "/patterns.py": script("patterns.py")}


def _parser(task: Task) -> tuple[str, str]:
    """The module and the name of the function that reads its results."""
    if task.junit_xml:
        return "junit", "parse_junit"
    try:
        runner = get_runner(task.log_parser)
    except InputError:
        raise NotExportable(f"its log parser {task.log_parser[:100]!r} is unknown") from None
    for module in _PARSER_MODULES:
        for name, value in vars(import_module(f"{_PARSERS}.{module}")).items():
            if value is runner.parse:
                return module, name
    raise NotExportable(f"its log parser {task.log_parser!r} is not built in; have the tests write JUnit XML")


def _phases(task: Task, plan: ScriptPhases | None) -> dict[str, str]:
    if not plan:
        return {"install": "", "build": "", "run": task.eval_script}
    shell = quietly("\n".join([f"cd {quote(task.workdir)}", *plan.activate]))
    # With no network an editable install may fail, and the image's own still leads to the work tree.
    is_editable = any(map(is_editable_install, plan.setup[:1]))
    install = steps_script(shell, plan.setup, InstallNeed(), install_may_fail=is_editable, online=False)
    return {
        "install": "\n".join([*plan.system_steps, install]),
        "build": steps_script(RESUME_SHELL, plan.build, InstallNeed(), install_may_fail=False, online=False),
        "run": f"{RESUME_SHELL}\n{plan.tests}",
    }


def _test_files(task: Task, plan: ScriptPhases | None) -> Files:
    """What test.sh needs to undo an agent's changes to the tests. A script with no phases applies its own patch."""
    test_patch = plan.test_patch if plan else ""
    changed = changes(task.test_patch)
    added = {change.new for change in changed} - {change.old for change in changed}
    tests = {*inside_paths(task.test_patch), *_graded_files(task)}
    modules = {path.removesuffix(".py") for path in tests if path.endswith(".py")}
    modules -= set(map(stands_in_for, inside_paths(task.patch)))
    restored = (tests | {f"{module}/__init__.py" for module in modules}) - added
    return {
        "test.patch": patch_file(test_patch),
        "patched.paths": File(null_list(inside_paths(task.test_patch))),
        "restored.paths": File(null_list(sorted(restored))),
        "modules.paths": File(null_list(sorted(modules))),
    }


def _graded_files(task: Task) -> list[str]:
    """The files that hold graded tests: those of all that an id could name which grading would protect."""
    named = set(Layout(task).graded_files)
    for test in (*task.fail_to_pass, *task.pass_to_pass):
        if dotted := re.search(r" \(([\w.]+)\)$", test) or re.match(r"([\w.]+)::", test):
            modules = (dotted[1].rsplit(".", cut)[0].replace(".", "/") for cut in range(3))
            named.update(f"{folder}{module}.py" for module in modules for folder in ("", "tests/"))
    touching_all = "".join(f"--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n-\n+\n" for path in sorted(named))
    return protected_paths(task, touching_all.encode(errors="surrogateescape"))
