import os
import re
import runpy
from functools import partial

import pytest

from harness.errors import InputError
from harness.grading.parsers import registry
from harness.grading.parsers.registry import get_parser, parser_fingerprint, register_parser, suite_ran
from tests.grading.parsers.oracle import ours
from tests.support import ROOT

EXAMPLE = re.search(r"```python\n(.*?)```", (ROOT / "docs/parsers.md").read_text(encoding="utf-8"), re.DOTALL)[1]


@pytest.fixture
def install(tmp_path, monkeypatch):
    def write(*sources):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        paths = [folder / f"mine{number}.py" for number in range(len(sources))]
        for path, source in zip(paths, sources, strict=True):
            path.write_bytes(source.encode())
        monkeypatch.setenv("HARNESS_PARSERS", os.pathsep.join(map(str, paths)))

    return write


def test_one_parser_goes_by_several_spellings():
    assert ours("parse_log_django", "a ... ok") == ours(" Django ", "a ... ok") == {"a": "PASSED"}
    assert parser_fingerprint("django") == ""


def test_an_unknown_name_says_what_to_do():
    with pytest.raises(InputError, match=r"unknown log parser 'nose'.*pytest.*JUnit.*HARNESS_PARSERS"):
        get_parser("nose")


def test_code_in_a_row_is_not_run(tmp_path):
    with pytest.raises(InputError, match="unknown log parser"):
        get_parser(f"open({str(tmp_path / 'ran')!r}, 'w')\ndef parser(log): return {{}}")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("source", [EXAMPLE, "\ufeff" + EXAMPLE.replace("\n", "\r\n")], ids=["clean", "windows"])
def test_the_manuals_example(install, source):
    install(source)
    assert ours("checks", "good adds\nnoise\nbad breaks\n") == {"adds": "PASSED", "breaks": "FAILED"}


def test_files_add_up_and_may_replace_ours(install):
    install(EXAMPLE, "def parse_log_pytest(log): return {log: 'passed'}")
    assert ours("pytest", "a") == ours("checks", "good a") == {"a": "PASSED"}


def test_the_fingerprint_follows_the_content(install):
    prints = []
    for source in (EXAMPLE, EXAMPLE, EXAMPLE.replace("good", "fine")):
        install(source)
        prints.append(parser_fingerprint("checks"))
    assert "" != prints[0] == prints[1] != prints[2]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def parse_log_mine(log:", r"mine0\.py.*SyntaxError"),
        ("raise SystemExit(0)", r"mine0\.py.*SystemExit"),
        ("def mine(log): pass", "defines no function named parse_log_"),
        ("def parse_log_mine(log): return 1 / 0", "parse_log_mine.*ZeroDivisionError"),
        ("def parse_log_mine(log): pass", "NoneType"),
        ("def parse_log_mine(log): return {'a': 'fine'}", "'FINE' is not a valid Outcome"),
        ("def parse_log_mine(log): return {1: 'PASSED'}", "must be a string"),
    ],
)
def test_a_mistake_is_bad_input_and_never_a_failed_test(install, source, message):
    install(source)
    with pytest.raises(InputError, match=message):
        ours("mine", "")


def test_a_missing_file_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("HARNESS_PARSERS", str(tmp_path / "gone.py"))
    with pytest.raises(InputError, match=r"gone\.py: No such file"):
        get_parser("pytest")


def test_registering_from_python(monkeypatch, tmp_path):
    # In a file of its own, since a fingerprint covers all that the file imports.
    (tmp_path / "mine.py").write_text(
        'def every_word(log, outcome="PASSED"):\n    return dict.fromkeys(log.split(), outcome)\n'
    )
    every_word = runpy.run_path(str(tmp_path / "mine.py"))["every_word"]
    monkeypatch.setattr(registry, "_registered", {})
    for name, parser in [("a", every_word), ("b", every_word), ("c", partial(every_word)), ("d", partial(every_word))]:
        register_parser(name, parser)
        assert ours(name, "x") == {"x": "PASSED"}
    a, b, c, d = map(parser_fingerprint, "abcd")
    assert a == b
    assert len({"", a, c, d}) == 4


@pytest.mark.parametrize(
    ("log", "ran"),
    [("Executed 3 of 3", True), ("Executed 0 of 0", False), ("10 passing", True), ("0 passing", False), ("", False)],
)
def test_a_count_of_zero_is_no_evidence(log, ran):
    assert suite_ran(log) is ran
