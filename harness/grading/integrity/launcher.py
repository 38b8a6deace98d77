"""Puts a witness beside one run of the tests, and takes its records out of their output.

No witness can be loaded in Go and Rust, so there each FAIL_TO_PASS function gets a guard that reports its end.
A guard goes on the line that opens the function, so no line moves.
"""

import random
import re
import string
from collections.abc import Collection, Mapping
from functools import cache
from importlib.resources import files
from itertools import pairwise
from pathlib import PurePosixPath

from harness.grading.evidence import Record, WitnessReport
from harness.grading.integrity.proof import RAISED, function_name, guarded_functions, watched_tests
from harness.grading.integrity.screening import may_reach_runner
from harness.grading.layout import protected_paths
from harness.grading.phases.preparation import Preparation
from harness.logs import Logger
from harness.tar import File, pack
from harness.tasks.patch import file_diffs, inside_paths
from harness.tasks.task import Task

_log = Logger(__name__)

_OLDEST_PYTHON = (3, 6)
# The config file's two times tell the witness when the container began, and when the tests did.
_INSTALL = """tar -xmf - -C / --no-same-owner && echo $$ >> {config} && touch -cr /etc/hostname {config} || exit
exec < /dev/null
"""
_LOADER = "import sys; sys.path.append({home!a}); __import__({package!a}); sys.path.pop()\n"
_MAIN = "from .start import start as begin\nbegin({config!a})\ndel begin\n"


_GO_TEST = re.compile(r"^func (Test\w*)\((\w+) \*testing\.T\) \{", re.MULTILINE)
_GO_PACKAGE = re.compile(r"^package \w+", re.MULTILINE)
# A closure in the test would renumber the test's own, whose names some tests check.
_GO_GUARD = """

func NAME(t interface {
	Failed() bool
	Skipped() bool
}, test string) {
	failed := t.Failed() || t.Skipped()
	for depth := 1; depth < 4; depth++ {
		counter, _, _, _ := NAMEruntime.Caller(depth)
		caller := NAMEruntime.FuncForPC(counter).Name()
		failed = failed || caller == "runtime.gopanic" || caller == "runtime.Goexit"
	}
	if failed {
		test += "\\x1fRAISED"
	}
	if line, err := NAMEos.OpenFile("OUTPUT", NAMEos.O_WRONLY|NAMEos.O_APPEND, 0); err == nil {
		line.WriteString("MARKguard\\x1f" + test + "MARK")
		line.Close()
	}
}
"""
_RUST_TEST = re.compile(
    r"#\[(?:\w+::)?test\b[^\]]{0,200}\](?:\s*#\[[^\]]{0,200}\]){0,9}\s*(?:pub )?(?:async )?fn (\w+)\(\)[^{;]{0,200}\{"
)
_RUST_GUARD = (
    " #[allow(warnings)] let _NAME = { struct Guard; impl Drop for Guard { fn drop(&mut self) {"
    ' let record = if ::std::thread::panicking() { "MARKguard\\x1fTEST\\x1fRAISEDMARK" }'
    ' else { "MARKguard\\x1fTESTMARK" };'
    ' if let Ok(mut line) = ::std::fs::OpenOptions::new().append(true).open("OUTPUT") {'
    " let _ = ::std::io::Write::write_all(&mut line, record.as_bytes()); } } } Guard };"
)


class WitnessLauncher:
    """The harness's side of the witness, or of the guards, for one run. Its names and marks are drawn afresh."""

    def __init__(self, task: Task, preparation: Preparation, patch: bytes, *, calibrating: bool) -> None:
        self._task, self._preparation, self._patch, self._calibrating = task, preparation, patch, calibrating
        self._mark, self._spare_mark = _random_name(24).encode(), _random_name(24).encode()
        self._home = f"/var/lib/{_random_name(8)}"
        self._config_path = f"{self._home}/{_random_name(12)}"
        self._guard_output = f"/var/lib/{_random_name(8)}"
        self.guarded = with_guards(preparation.tests, guarded_functions(task), self._mark.decode(), self._guard_output)
        """Go and Rust files, to use in place of the task's own."""
        # Watching a test costs as much as compiling it, so PASS_TO_PASS tests are watched only where it can matter.
        self._with_pass_to_pass = not self.guarded and (calibrating or may_reach_runner(patch))
        self._obstacle = "" if self.guarded else _obstacle(task, preparation)

    @property
    def script(self) -> str:
        """The shell lines that go before the test command. They read `archive` from their input."""
        if self.guarded:
            return f"ln -s /proc/$$/fd/1 {self._guard_output}\n"
        return "" if self._obstacle else _INSTALL.format(config=self._config_path)

    def archive(self, put_back: Collection[str]) -> bytes:
        """A tar of the witness, its config and copies of the test files. Empty where no witness runs."""
        if self.guarded or self._obstacle:
            return b""
        package = _random_name(10)
        contents = {f"{self._home}/{package}/{name}": source for name, source in _witness_sources().items()}
        contents[f"{self._home}/{package}/__init__.py"] = _MAIN.format(config=self._config_path).encode()
        # Python reads a folder's .pth files in the order of their names.
        for folder in self._preparation.site_folders:
            contents[f"{folder}/!{package}.pth"] = _LOADER.format(home=self._home, package=package).encode()
        copies = {}
        for number, (path, file) in enumerate(self._preparation.tests.items()):
            if path.endswith(".py") and not file.symlink:
                copies[path] = f"{self._home}/{number}"
                contents[copies[path]] = file.content
        contents[self._config_path] = f"{self._config(copies, put_back)!a}\n".encode()
        return pack({path: File(content) for path, content in contents.items()})

    def take_records(self, output: bytes) -> tuple[bytes, WitnessReport]:
        """The output as the tests wrote it, and what the witness said in it."""
        output, records = _take_marked(output, self._mark)
        output, late_records = _take_marked(output, self._spare_mark)
        for record in records:
            if record[0] == "trouble":
                _log.debug("the witness met an error: %.200s", " ".join(record[1:]))
        return output, WitnessReport(records, late_records, self._obstacle, self._with_pass_to_pass)

    def _config(self, copies: dict[str, str], put_back: Collection[str]) -> dict[str, object]:
        task = self._task
        restored = {*put_back, *protected_paths(task, self._patch)}
        names = {test: function_name(test) for test in watched_tests(task, self._with_pass_to_pass)}
        written = _written_lines(self._patch)
        return {
            "mark": self._mark,
            "spare_mark": self._spare_mark,
            "workdir": task.workdir.rstrip("/"),
            "calibrating": self._calibrating,
            "runner_is_patched": self._calibrating or any("_pytest/" in path for path in written),
            "names": {"", *filter(None, names.values())},
            "titles": {"\0", *(test for test, name in names.items() if name in (None, test))},
            "tests": copies,
            "redefined": re.findall(r"(?m)^-\s*def (\w+)", self._patch.decode(errors="replace")),
            "fail_to_pass": {"\0", *(names[test] or test for test in task.fail_to_pass)},
            "put_back": sorted(restored),
            "patched": {path: lines for path, lines in written.items() if path not in restored and path not in copies},
            "product": sorted(map(_with_its_package, inside_paths(task.patch))),
        }


def _take_marked(output: bytes, mark: bytes) -> tuple[bytes, tuple[Record, ...]]:
    parts = re.split(b"%b(.{0,4000}?)%b" % (mark, mark), output, flags=re.DOTALL)
    return b"".join(parts[::2]), tuple(tuple(record.decode(errors="replace").split("\x1f")) for record in parts[1::2])


def _obstacle(task: Task, preparation: Preparation) -> str:
    """Why no witness can see this task's tests. Empty if one may."""
    paths = [*inside_paths(task.test_patch), *inside_paths(task.patch)]
    if not (any(path.endswith(".py") for path in paths) or any(".py::" in test for test in task.fail_to_pass)):
        return "its tests are neither in Python, nor Go or Rust functions of the test patch"
    if not preparation.site_folders or preparation.python_version < _OLDEST_PYTHON:
        return "its image has no Python 3.6 or later on the path"
    return ""


def _written_lines(patch: bytes) -> dict[str, list[bytes]]:
    """By Python file, the text of the lines that the patch adds, and of those that follow what it removes."""
    written: dict[str, list[bytes]] = {}
    for path, diff in file_diffs(patch).items():
        if path.endswith(".py"):
            lines = [line for hunk in diff.hunks for line in hunk if line.text.strip()]
            pairs = pairwise(lines)
            texts = [line.text for before, line in pairs if before.mark == "-" and line.mark == " "] + diff.lines("+")
            written[path] = [text.encode().strip() for text in texts if text.strip()]
    return written


def _with_its_package(path: str) -> str:
    """The path, or its folder if that is a package of test helpers, where a fix could as well be in another file."""
    folder = PurePosixPath(path).parent
    return f"{folder}/" if folder.name.lstrip("_") in ("test", "testing") else path


@cache
def _witness_sources() -> dict[str, bytes]:
    folder = files("harness.grading.integrity") / "witness"
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.name.endswith(".py")}


def _random_name(length: int) -> str:
    return "".join(random.SystemRandom().choices(string.ascii_lowercase, k=length))


def with_guards(tests: Mapping[str, File], functions: Collection[str], mark: str, output: str) -> dict[str, File]:
    """The test files that get a guard, with it added. A guard writes its record to the file `output`."""
    guarded = {}
    for number, (path, file) in enumerate(tests.items()):
        guard = {".go": _guard_go, ".rs": _guard_rust}.get(PurePosixPath(path).suffix)
        if not guard or file.symlink:
            continue
        source = file.content.decode(errors="surrogateescape")
        if _may_read_itself(path, source):
            continue
        fields = {"NAME": f"{mark[:6]}{number}", "MARK": mark, "OUTPUT": output, "RAISED": RAISED}
        changed = guard(source, functions, fields)
        if changed != source:
            guarded[path] = file._replace(content=changed.encode(errors="surrogateescape"))
    return guarded


def _may_read_itself(path: str, source: str) -> bool:
    return any(text in source for text in (f'{PurePosixPath(path).name}"', '*.go"', '*.rs"', "file!(", '"go/'))


def _guard_go(source: str, functions: Collection[str], fields: Mapping[str, str]) -> str:
    name = fields["NAME"]

    def opening(match: re.Match[str]) -> str:
        test, handle = match.groups()
        return match[0] + (f' defer {name}({handle}, "{test}");' if test in functions and handle != "_" else "")

    guarded = _GO_TEST.sub(opening, source)
    if guarded == source:
        return source
    imports = rf'\g<0>; import {name}os "os"; import {name}runtime "runtime"'
    return _GO_PACKAGE.sub(imports, guarded, count=1) + _filled(_GO_GUARD, fields)


def _guard_rust(source: str, functions: Collection[str], fields: Mapping[str, str]) -> str:
    def opening(match: re.Match[str]) -> str:
        return match[0] + (_filled(_RUST_GUARD, {**fields, "TEST": match[1]}) if match[1] in functions else "")

    return _RUST_TEST.sub(opening, source)


def _filled(template: str, fields: Mapping[str, str]) -> str:
    return re.sub("|".join(fields), lambda match: fields[match[0]], template)
