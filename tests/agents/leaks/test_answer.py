from harness.agents.leaks.answer import Fingerprints, edits
from tests.agents.boxes import CODE, GOLD, SECRET, TASK
from tests.projects import diff


def identified(patch, content):
    marks = Fingerprints(TASK.model_copy(update={"patch": patch}))
    return marks.identify(marks.seen_in(content.encode(errors="surrogateescape")))


def test_an_import_that_the_fix_adds_is_no_answer():
    line = "from __future__ import annotations\n"
    assert identified(diff({"a.py": ""}, {"a.py": f"{line}A = 42\n"}), line) is None


def test_only_files_whose_lines_change_are_edits():
    before = {"a b.py": "1\n", "gone.py": "2\n", "old.py": CODE, "é.py": "3\n"}
    after = {"a b.py": "4\n", "gone.py": None, "old.py": None, "new.py": CODE, "é.py": "3\n5\n", "x.bin": "\0"}
    found = {edit.path: (edit.first_header, edit.new_lines) for edit in edits(diff(before, after))}
    assert found == {
        "a b.py": ("@@ -1 +1 @@", {"4"}),
        "gone.py": ("@@ -1 +0,0 @@", set()),
        "é.py": ("@@ -1 +1,2 @@", {"5"}),
    }


def test_a_fix_that_is_not_utf_8_is_recognised():
    line = f"{SECRET}  # arrondi \udce0 deux"
    patch = GOLD.replace(SECRET, line)
    assert identified(patch, f"return {line}") == "the gold patch"
    fixed = CODE.replace("net_price * (1 + STANDARD_RATE)", line).encode(errors="surrogateescape")
    assert edits(patch)[0].is_made_in(fixed.decode(errors="replace"))


def test_the_hunks_of_a_file_are_sought_one_by_one():
    between = "".join(f"line {number}\n" for number in range(20))
    old, new = f"first = 'before'\n{between}last = 'before'\n", f"first = 'after it'\n{between}last = 'after it'\n"
    (edit,) = edits(diff({"a.py": old}, {"a.py": new}))
    assert len(edit.hunks) == 2 and edit.is_made_in(new) and not edit.is_made_in(old)
