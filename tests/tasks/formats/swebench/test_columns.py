import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.errors import InputError
from harness.tasks.formats.swebench import task_from_row
from harness.tasks.formats.swebench.columns import names_in
from tests.tasks.made_up import row

NAMES = st.lists(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0")), max_size=30)


@settings(derandomize=True)
@given(NAMES)
def test_a_test_list_reads_the_same_however_it_was_printed(names):
    printed = [json.dumps(names), repr(names), repr(tuple(names)), str(np.array(names, dtype=object))]
    assert [list(names_in(text)) for text in printed] == [names] * 4


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (str(np.array([f"t{number}" for number in range(2000)])), "left out"),
        ("['a', ..., 'z']", "left out"),
        ("['a' 'b', 'c']", "neither JSON"),
        ("['a''b']", "neither JSON"),
        ("['a', 'b", "neither JSON"),
        ("[" * 100_000, "neither JSON"),
    ],
    ids=lambda value: value[:20],
)
def test_a_list_that_may_have_lost_a_test_is_refused(text, cause):
    with pytest.raises(InputError, match=f"FAIL_TO_PASS.*{cause}"):
        task_from_row(row(FAIL_TO_PASS=text), Path())


def adding(name):
    quoted = "".join(f"\\{byte:03o}" for byte in name.encode(errors="surrogateescape"))
    return f'--- /dev/null\n+++ "b/{quoted}"\n@@ -0,0 +1 @@\n+1\n'


@pytest.mark.parametrize("name", ["a\u3000b.csv", "a\u00a0b", "a\u200db", "a\u202fb.png"])
def test_any_space_may_be_in_a_file_name(name):
    assert f"rm -f '{name}'" in task_from_row(row(test_patch=adding(name)), Path()).eval_script


@pytest.mark.parametrize(("name", "cause"), [("a\nb", "line break"), ("caf\udce9", "not UTF-8"), ("../a", "inside")])
def test_a_file_name_is_refused_for_its_own_cause(name, cause):
    with pytest.raises(InputError, match=cause):
        task_from_row(row(test_patch=adding(name)), Path())
