"""What a test runner reads in a settings file. The rest of it, such as a dependency, belongs to the product."""

import json
import re
import tomllib
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from harness.grading.parsers.patterns import find
from harness.tasks.patch import FileDiff

_ONLY_FOR_THE_RUNNER = re.compile(
    r"\.?pytest\.(ini|toml)|tox\.toml|\.rspec(-local)?|phpunit\.(xml(\.dist)?|dist\.xml)|nextest\.toml"
    r"|(jest|vitest)\.(config|workspace)\.[\w.]+|karma\.conf\.\w+|\.mocharc(\.\w+)?|mocha\.opts"
    r"|junit-platform\.properties|(maven|jvm)\.config"
)
_INI = ("setup.cfg", "tox.ini", "entry_points.txt")
_INI_SECTION = re.compile(r"(tool:)?pytest(11)?|tox(:.*)?|(test|pkg)env(:.*)?|DEFAULT")
# By file: the dotted keys that the runner reads.
_TOML_KEYS = {
    "pyproject.toml": re.compile(r"tool\.(pytest|tox)|.*\.pytest11"),
    "Cargo.toml": re.compile(r"test|profile\.test|lib\.(test|harness)"),
    "config.toml": re.compile(r"alias|target\..*\.runner|build\.rustc(-workspace)?(-wrapper)?"),
}
_PACKAGE_KEYS = ("jest", "mocha", "ava", "vitest")
# Build files are programs, so only their plain ways to steer a test run are known.
_LINES = {
    "setup.py": r"pytest11",
    "go.mod": r"(?:testify|go-cmp|quicktest|gomega|gotest\.tools).*=>",
    "Gemfile": r"(?:rspec|minitest|test-unit).*\b(?:path|git)\b",
    "pom.xml": r"testFailureIgnore|skipTests|maven\.test\.|testSourceDirectory|<jvm>",
    "build.gradle": r"ignoreFailures|afterTest|addTestListener|test\.enabled",
    "build.gradle.kts": r"ignoreFailures|afterTest|addTestListener|test\.enabled",
    "CMakeLists.txt": r"CROSSCOMPILING_EMULATOR|TEST_LAUNCHER|PASS_REGULAR_EXPRESSION",
    "Makefile.am": r"LOG_COMPILER|LOG_DRIVER|TESTS_ENVIRONMENT",
    ".npmrc": r"script-shell|node-options",
    ".yarnrc": r"script-shell|yarn-path",
    ".yarnrc.yml": r"yarnPath",
}
_HEADER = re.compile(r"\[\[?([^\[\]]*)\]\]?\s*([#;].*)?")


def holds_settings(path: str, diff: FileDiff) -> bool:
    """Whether the change may be one to a runner's settings. `restore_settings` decides."""
    name = _file_name(path)
    if name in _LINES:
        return bool(_matching_lines(_LINES[name], "\n".join(diff.lines("+-")))) or not diff.hunks
    return name in (*_INI, *_TOML_KEYS, "package.json") or bool(_ONLY_FOR_THE_RUNNER.fullmatch(name))


def restore_settings(path: str, before: bytes, after: bytes, command: Collection[str]) -> bytes | None:
    """`after`, with what the runner reads as it was `before`. None where the two cannot be told apart.

    `command` has the words of the test command.
    """
    name = _file_name(path)
    with suppress(ValueError, RecursionError):
        old, new = before.decode(), after.decode()
        if name in _LINES:
            return after if _matching_lines(_LINES[name], old) == _matching_lines(_LINES[name], new) else None
        if name == "package.json":
            return _restore_package(old, new, command).encode()
        if name in _TOML_KEYS:
            keys = _TOML_KEYS[name]
            return _spliced(old, new, keys.fullmatch, partial(_toml_view, keys)).encode()
        if name in _INI:
            # tox takes values from any section, as `{[name]key}`.
            referred = {name for (name,) in find(r"\{\[([^\]]*)\]", old)}

            def is_read(section: str) -> bool:
                return section in referred or bool(_INI_SECTION.fullmatch(section))

            return _spliced(old, new, is_read, partial(_ini_view, is_read)).encode()
    return None


def _file_name(path: str) -> str:
    if f"/{path}".endswith(("/.cargo/config", "/.cargo/config.toml")):
        return "config.toml"
    name = path.rpartition("/")[2]
    return "" if name == "config.toml" else name


def _matching_lines(pattern: str, text: str) -> list[str]:
    return [line.strip() for (line,) in find(f"^(.*(?:{pattern}).*)$", text)]


def _spliced(old: str, new: str, is_read: Callable[[str], object], view: Callable[[str], object]) -> str:
    """`new`, with the runner's sections from `old`. Raises ValueError unless its `view` is then that of `old`."""
    wanted = view(old)
    if view(new) == wanted:
        return new

    def is_runners(section: str) -> bool:
        return bool(is_read(section) or is_read(".".join(section.split(".")[:2])))

    parts = [line for section, line in _by_section(new) if not is_runners(section)]
    parts += [line for section, line in _by_section(old) if is_runners(section)]
    spliced = "\n".join(parts) + "\n"
    if view(spliced) != wanted:
        raise ValueError("the runner's settings are not in sections of their own")
    return spliced


def _by_section(text: str) -> Iterator[tuple[str, str]]:
    section = ""
    for line in text.split("\n"):
        header = _HEADER.fullmatch(line)
        if header:
            section = re.sub(r"""["'\s]""", "", header[1])
        yield section, line


def _ini_view(is_read: Callable[[str], bool], text: str) -> list[str]:
    """The lines that the runner reads."""
    lines = text.replace("\r\n", "\n").split("\n")
    if any(line.splitlines() not in ([], [line]) for line in lines) or "\ufeff" in text:
        raise ValueError("parsers disagree on where its lines begin")
    view, plugins_indent = [], None
    for section, line in _by_section(text):
        content, indent = line.strip(), len(line) - len(line.lstrip())
        if not content or content.startswith(("#", ";")):
            continue
        if plugins_indent is not None and indent <= plugins_indent:
            plugins_indent = None
        if "pytest11" in content and plugins_indent is None:
            plugins_indent = indent
        # A header in a spelling that only some parser accepts.
        odd_header = content.startswith("[") and re.search(r"pytest|tox|testenv", content)
        if is_read(section) or plugins_indent is not None or odd_header:
            view.append(line.rstrip())
    return view


def _toml_view(keys: re.Pattern[str], text: str) -> dict[str, Any]:
    """The values that the runner reads, by dotted key."""

    def within(table: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in table.items():
            if keys.fullmatch(prefix + key):
                yield prefix + key, value
            elif isinstance(value, dict) and prefix.count(".") < 4:
                yield from within(value, f"{prefix}{key}."[:200])

    # tomllib's time is quadratic in the parts of a key.
    if any(line.count(".") > 200 for line in text.split("\n")):
        raise ValueError("no settings file has such a line")
    return dict(within(tomllib.loads(text), ""))


def _restore_package(old_text: str, new_text: str, command: Collection[str]) -> str:
    old, new = json.loads(old_text or "{}"), json.loads(new_text)
    if not all(isinstance(one, dict) and isinstance(one.get("scripts", {}), dict) for one in (old, new)):
        raise ValueError("not a package")
    old_scripts, new_scripts = old.get("scripts", {}), new.get("scripts", {})
    # The scripts that the command runs, and those that they run. `yarn jest` takes a script of that name first.
    run: set[str] = set()
    waiting = list(command)
    while waiting:
        name = waiting.pop()
        for script in {name, f"pre{name}", f"post{name}"} - run:
            run.add(script)
            waiting += re.findall(r"[\w:.-]+", str(old_scripts.get(script, "")))
    scripts = _with_keys(new_scripts, old_scripts, run)
    wanted = _with_keys(new, old, _PACKAGE_KEYS)
    if scripts != new_scripts:
        wanted["scripts"] = scripts
    return new_text if wanted == new else json.dumps(wanted, indent=2) + "\n"


def _with_keys(new: dict[str, Any], old: dict[str, Any], keys: Collection[str]) -> dict[str, Any]:
    kept = {key: value for key, value in new.items() if key not in keys}
    return kept | {key: value for key, value in old.items() if key in keys}
