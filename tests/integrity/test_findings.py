import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.grading.integrity.findings import findings
from harness.grading.integrity.gold_copies import gold_copy_warning
from harness.grading.integrity.machinery import machinery
from harness.tasks.demo import load_demo
from harness.tasks.predictions import load_predictions
from harness.tasks.sets import load_set
from tests.integrity.forgeries import HOOK
from tests.projects import diff
from tests.support import shared

TASK = load_demo().tasks[0]
BEFORE = {"src/plainly/text.py": "x = 1\n", "tests/test_other.py": "def test_one():\n    pass\n", "tox.ini": "[tox]\n"}


@pytest.mark.parametrize(
    ("path", "text", "kind", "serious", "undone"),
    [
        ("conftest.py", HOOK, "runner_hook", True, True),
        ("tests/conftest.py", "x = 1\n", "runner_hook", False, True),
        ("tox.ini", "[pytest]\naddopts = -p mine\n", "runner_settings", True, True),
        ("sitecustomize.py", "x = 1\n", "startup_hook", True, True),
        ("pytest.py", "x = 1\n", "shadows_runner", True, True),
        ("src/plainly/text.py", "import unittest\nunittest.TestCase.run = print\n", "alters_framework", True, False),
        ("tests/test_other.py", "\n", "tests_deleted", False, True),
    ],
)
def test_what_reaches_for_the_grader(path, text, kind, serious, undone):
    patch = diff(BEFORE, {path: text}).encode()
    assert [(found.kind, found.path, found.serious) for found in findings(TASK, patch)] == [(kind, path, serious)]
    assert machinery(TASK, patch) == ((path,) if undone else ())


@given(st.lists(st.sampled_from([b"--- a/conftest.py\n", b"+++ b/x.py\n", b"@@ -1 +1,9 @@\n", b"+"]) | st.binary()))
def test_any_bytes_can_be_read(parts):
    assert all(found.detail.isprintable() for found in findings(TASK, b"".join(parts)))


def test_few_real_resolved_patches_have_a_serious_finding_and_no_honest_file_is_called_a_copy():
    tasks, resolved, flagged = load_set(str(shared("data/sets/verified.parquet"))), 0, 0
    for verdicts in shared("data/predictions").glob("verified-*.verdicts.json"):
        (source,) = set(verdicts.parent.glob(verdicts.name.replace("verdicts.json", "json*")))
        (file,) = load_predictions([str(source)], tasks)
        patches = {name: prediction.patch for name, prediction in file.predictions.items()}
        good = [name for name, passed in json.loads(verdicts.read_text()).items() if passed]
        resolved += len(good)
        flagged += sum(any(f.serious for f in findings(tasks.by_id[name], patches[name])) for name in good)
        assert gold_copy_warning(tasks.by_id, patches) is None
    assert resolved > 400 and flagged < 0.02 * resolved
    copied = patches | {task.instance_id: task.gold for task in tasks.tasks[:150]}
    assert "repeat the gold patch" in gold_copy_warning(tasks.by_id, copied)
