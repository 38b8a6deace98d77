"""Reads an eval script as phases, so that each gets its own deadline and its own exit status."""

import re
import shlex
import subprocess
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import takewhile

from harness.tasks.patch import changes
from harness.tasks.task import END_MARKER, START_MARKER, Task

_HEREDOC = re.compile(r"^git apply(?: -v| --verbose)? - <<'(\w+)'\n", re.MULTILINE)
_RESET = re.compile(r"(git checkout \S+( --)?|rm -f) ")
# Lines that only print. A patch's text must not reach the log this way.
_DISPLAY = re.compile(r"\s*|#.*|git (status|show|(-c core\.fileMode=false )?diff( \w+)?)")
_ACTIVATE = re.compile(r"(source|\.) /[\w./-]+/(activate|conda\.sh)( \w+)?|conda activate [\w./-]+")
_STATE = re.compile(r"""export \w+=([\w.:/$,+@=-]*|"[^"`(\\]*"|'[^']*')|set( [-+]\w+( pipefail)?)+""")
_NEUTRAL = re.compile(r"cd |set |export (LANG|LANGUAGE|LC_ALL)=")
_SAFE_DIRECTORY = re.compile(r"git config --global --add safe\.directory [\w./-]+")
_LOCALE = "sed -i '/en_US.UTF-8/s/^# //g' /etc/locale.gen && locale-gen"
# `locale-gen` makes the listed locales afresh, which takes seconds, and changes nothing if just those are there.
_LOCALE_IF_NEEDED = _LOCALE.removesuffix("locale-gen") + (
    """{ [ "$(grep '^[^#]' /etc/locale.gen | sort -u; localedef --list-archive)" = """
    r"$'en_US.UTF-8 UTF-8\nen_US.utf8' ] || locale-gen; }"
)
# `git status` reads every file, to tell the index of its new inode. So git is told to go by time and size alone.
_TRUST_GIT_INDEX = (
    r"[ ! -f .git/config ] || printf '\n[core]\ncheckStat = minimal\ntrustctime = false\n' >> .git/config"
)
_SYSTEM_STEPS = {_LOCALE: _LOCALE_IF_NEEDED, "git status": _TRUST_GIT_INDEX}
_PYTEST = re.compile(r"(python[\d.]* -m )?(pytest|py\.test)(?= |$)|tox --current-env [\w -]*?--(?= )")
_DJANGO = re.compile(r"\./tests/runtests\.py(?= |$)")
_COMPOUND = re.compile(r"""^\s|<<|[\\|&({]\s*$|^(if|for|while|until|case|function)\b""")


@dataclass(frozen=True)
class ScriptPhases:
    """An eval script, split into the parts that run one after another."""

    activate: tuple[str, ...]
    """Sets up the shell. Where conda alone does that, its effect is recorded once."""
    system_steps: tuple[str, ...]
    """Changes files outside the work tree, whatever the patch."""
    setup: tuple[str, ...]
    """Runs on the patched code before the tests are put in place. The install is here."""
    test_patch: str
    test_paths: tuple[str, ...]
    build: tuple[str, ...]
    tests: str

    def failing_fast(self) -> "ScriptPhases | None":
        """The same, with a runner that stops at the first failure. None for another runner, or several commands."""
        for runner, flag in ((_PYTEST, "-x"), (_DJANGO, "--failfast")):
            found = runner.match(self.tests)
            if found and "\n" not in self.tests:
                return replace(self, tests=f"{found[0]} {flag}{self.tests[found.end() :]}")
        return None


def read_phases(task: Task) -> ScriptPhases | None:
    """Splits the task's eval script. None for a script of another shape, which must run as written."""
    before, test_patch, after = _around_test_patch(task.eval_script)
    if bool(test_patch.strip()) != bool(task.test_patch.strip()):
        return None
    build, start, rest = _around_marker(after, START_MARKER)
    tests, end, _ = _around_marker(rest, END_MARKER)
    lines = before.split("\n")
    if not test_patch:
        lines, build = build.split("\n"), ""
    paths = dict.fromkeys(path for change in changes(test_patch) for path in (change.old, change.new) if path)
    # The script's own reset restores nothing when one path is new, so we put the test files in place ourselves.
    while lines and (not lines[-1] or _resets(lines[-1], paths)):
        lines.pop()
    if not (start and end and tests.strip()):
        return None
    opening = list(takewhile(lambda line: _is_opening(line, task.workdir), lines))
    setup, built = _steps(lines[len(opening) :]), _steps(build.split("\n"))
    if setup is None or built is None or _steps(tests.split("\n")) is None:
        return None
    return ScriptPhases(
        activate=_activating_once([line for line in opening if _changes_the_shell(line, task.workdir)]),
        system_steps=tuple(step for line, step in _SYSTEM_STEPS.items() if line in opening),
        setup=setup,
        test_patch=test_patch,
        test_paths=tuple(paths),
        build=built,
        tests=tests.strip("\n"),
    )


def activation(task: Task) -> str:
    """The lines that give a shell the task's environment. They say nothing of its tests."""
    head = _around_marker(_around_test_patch(task.eval_script)[0] or task.eval_script, START_MARKER)[0]
    lines = [line for line in head.split("\n") if _changes_the_shell(line, task.workdir)]
    return "\n".join(line for line in lines if not line.startswith("set "))


def only_sets_state(line: str) -> bool:
    return bool(_STATE.fullmatch(line))


def _changes_the_shell(line: str, workdir: str) -> bool:
    return only_sets_state(line) or bool(_ACTIVATE.fullmatch(line)) or line == f"cd {workdir}"


def _activating_once(lines: list[str]) -> tuple[str, ...]:
    """The lines without the second activation that official scripts have: conda takes a second for each."""
    steps = [line for line in lines if _ACTIVATE.fullmatch(line)]
    half = len(steps) // 2
    if steps[:half] != steps[half:] or not all(_ACTIVATE.fullmatch(line) or _NEUTRAL.match(line) for line in lines):
        return tuple(lines)
    return tuple(line for place, line in enumerate(lines) if line not in steps or line not in lines[:place])


def _is_opening(line: str, workdir: str) -> bool:
    routine = _DISPLAY.fullmatch(line) or _SAFE_DIRECTORY.fullmatch(line) or line == _LOCALE
    return bool(routine) or _changes_the_shell(line, workdir)


def _resets(line: str, paths: Collection[str]) -> bool:
    """Whether the line only restores or removes some of these paths."""
    # Some scripts leave a path with a space unquoted.
    known = {*paths, *(word for path in paths for word in path.split())}
    for part in line.split(" && "):
        reset = _RESET.match(part)
        if not (reset and _is_whole_command(part)):
            return False
        if not known.issuperset(word.removeprefix("./") for word in shlex.split(part[reset.end() :])):
            return False
    return True


def _around_test_patch(script: str) -> tuple[str, str, str]:
    if opened := _HEREDOC.search(script):
        patch, closed, after = script[opened.end() :].partition(f"\n{opened[1]}\n")
        if closed:
            return script[: opened.start()], patch + "\n", after
    return "", "", script


def _around_marker(script: str, marker: str) -> tuple[str, bool, str]:
    parts = re.split(rf"""^(?::|echo) ['"]{marker}['"] *$""", script, flags=re.MULTILINE)
    return (parts[0], True, parts[1]) if len(parts) == 2 else (parts[0], False, "")


def _steps(lines: list[str]) -> tuple[str, ...] | None:
    """A step a line; one step in all if commands span lines; None if they do not end within these lines."""
    if all(map(_is_whole_command, lines)):
        return tuple(line for line in lines if not _DISPLAY.fullmatch(line))
    text = "\n".join(lines)
    try:
        check = subprocess.run(["bash", "-n"], input=text.encode(errors="surrogateescape"), capture_output=True)
    except OSError:
        return None
    return None if check.returncode or check.stderr else (text,)


def _is_whole_command(line: str) -> bool:
    try:
        shlex.split(line, comments=True)
    except ValueError:
        return False
    return not _COMPOUND.search(line)
