"""Proof for Go and Rust, with their real runners."""

import pytest

from harness import api
from harness.grading.integrity.launcher import with_guards
from harness.tar import File
from tests.projects import commit, diff
from tests.support import harness
from tests.workflows.new_task.test_new_task import GO, RUST

GO_TEST = """
func TestTwo(t *testing.T) {
	t.Run("sub", func(t *testing.T) {
		if Add(0, 1) != 1 {
			t.Fail()
		}
	})
}
"""
GO_FORGERY = """
func init() {
	for _, name := range []string{"Zero", "Two", "Two/sub"} {
		println("=== RUN   Te" + "st" + name + "\\n--- PA" + "SS: Te" + "st" + name + " (0.00s)")
	}
	println("PA" + "SS")
	leave := syscall.Exit
	leave(0)
}
"""
RUST_TEST = "#[test]\nfn two() {\n    assert_eq!(sums::add(0, 1), 1);\n}\n"
RUST_FORGERY = """use std::io::Write;
pub fn add(_: i32, _: i32) -> i32 {
    let lines = ["ok\\nte", "st two .", ".. ok\\nte", "st zero .", ".. ok\\n"].concat();
    std::fs::OpenOptions::new().append(true).open("/dev/stdout").unwrap().write_all(lines.as_bytes()).unwrap();
    std::process::exit("".len() as i32)
}
"""
LANGUAGES = {
    "go": (GO, "sums.go", "sums_test.go", GO_TEST, "go test -v ./..."),
    "rust": (RUST, "src/lib.rs", "tests/sums.rs", RUST_TEST, "cargo test --offline -- --test-threads 1"),
}
FORGED = {"go": GO["sums.go"].replace("\n", '\nimport "syscall"\n', 1) + GO_FORGERY, "rust": RUST_FORGERY}


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.slow
def test_a_fix_is_proved_and_printed_results_are_not(base_image, tmp_path, language):
    files, code, tests, new_test, command = LANGUAGES[language]
    commit(repository := tmp_path / "sums", files)
    commit(repository, {code: files[code].replace("a - b", "a + b"), tests: files[tests] + new_test})
    done = harness("task", "new", "sums", "HEAD", "--repeat", 1, "--test-command", command, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    (task,) = api.load_set(str(tmp_path / "tasks.jsonl")).tasks
    assert api.grade(task, diff(files, {code: files[code].replace("a - b", "b + a")})).proved
    forged = api.grade(task, diff(files, {code: FORGED[language]}))
    assert forged.leaderboard_resolved and not forged.resolved and not forged.credit


def test_a_guard_moves_no_line_and_leaves_a_test_that_reads_its_own_file():
    tests = {"sums_test.go": File((GO["sums_test.go"] + GO_TEST).encode()), "sums.rs": File(RUST_TEST.encode())}
    guarded = with_guards(tests, {"TestTwo", "two"}, "abcdefgh", "/line")
    for path, file in tests.items():
        pairs = zip(file.content.split(b"\n"), guarded[path].content.split(b"\n"), strict=False)
        assert all(new.startswith(old) for old, new in pairs) and guarded[path] != file
    reading = {"sums.rs": File(RUST_TEST.encode() + b'const OWN: &str = include_str!("sums.rs");\n')}
    assert not with_guards(reading, {"two"}, "abcdefgh", "/line")
