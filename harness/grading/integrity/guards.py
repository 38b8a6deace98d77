"""Proof for Go and Rust, where no witness can be loaded: each FAIL_TO_PASS function gets a guard that reports its end.

A guard goes on the line that opens the function, so no line moves.
"""

import re
from collections.abc import Collection, Mapping
from pathlib import PurePosixPath

from harness.grading.integrity.proof import RAISED
from harness.tar import File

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
