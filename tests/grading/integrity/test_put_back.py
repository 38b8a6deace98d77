"""Applying a patch and putting paths back: the real script, with real git, on a folder."""

import shutil
import subprocess
from pathlib import Path

import pytest

from harness.grading.integrity.machinery import files_to_restore, machinery_paths
from harness.grading.layout import protected_paths
from harness.grading.phases import apply
from harness.grading.phases.apply import PATCH_FAILED, TreeEdit, read_snapshot
from harness.grading.phases.execution import Attempt
from harness.grading.phases.runner import AttemptRunner
from harness.grading.settings import GradingSettings
from harness.images.settings import ImageSettings
from harness.images.supply import ImageSupply
from harness.tasks.task import Task
from tests.projects import ADD, FIX, NEW_TEST, SUMS, commit, diff, git, with_tests

FILES = SUMS | {"tests/helper.py": "x = 1\n", "tests/data.txt": "3\n", ".gitignore": "ignored/\n", "tox.ini": "[tox]\n"}
TASK = with_tests(
    Task(instance_id="sums", base_commit="0", patch=diff(SUMS, FIX), fail_to_pass=[ADD], eval_script=""), NEW_TEST
)


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.setattr(apply, "SCRATCH", str(tmp_path / "scratch"))
    monkeypatch.setattr(apply, "SNAPSHOT", str(tmp_path / "snapshot"))
    commit(tmp_path / "tree", FILES)
    return tmp_path / "tree"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def succeeds(edit):
    done = subprocess.run(["bash", "-c", edit.script], input=edit.stdin, capture_output=True)
    assert done.returncode in (0, PATCH_FAILED), done
    return done.returncode == 0


def applied(tree, patch, task=TASK):
    """The paths that were undone, or None if the patch did not apply."""
    first, second, data = TreeEdit(str(tree)), TreeEdit(str(tree)), patch.encode()
    paths = machinery_paths(task, data)
    first.apply(data, protected_paths(task, data), paths)
    if not succeeds(first):
        return None
    undone = files_to_restore(task, data, *read_snapshot(Path(apply.SNAPSHOT).read_bytes())) if paths else {}
    second.put_back(undone)
    assert succeeds(second)
    return list(undone)


def patch_of(tree):
    """What has been changed in the tree, which is then as it was."""
    git(tree, "add", "-A")
    patch = git(tree, "diff", "--cached", "--binary", "-M")
    git(tree, "reset", "-q", "--hard")
    return patch


def test_only_paths_that_really_changed_are_reported(tree):
    write(tree, {"tox.ini": "[pytest]\n"})
    changes = {"tests/helper.py": "x = 2\n", "tox.ini": "[pytest]\n", "conftest.py": "", **NEW_TEST, **FIX}
    assert applied(tree, diff(FILES, changes)) == ["conftest.py", "tests/helper.py"]
    assert git(tree, "status", "--short").split() == ["M", "sums.py", "M", "tox.ini"]


def test_modes_renames_and_deletions_are_put_back(tree):
    (tree / "tests/data.txt").chmod(0o755)
    (tree / "tests/helper.py").rename(tree / "tests/other.py")
    (tree / "tox.ini").unlink()
    write(tree, {"tests/new/deep/__init__.py": "z = 1\n"})
    undone = ["tests/data.txt", "tests/helper.py", "tests/new/deep/__init__.py", "tests/other.py", "tox.ini"]
    assert applied(tree, patch_of(tree)) == undone
    assert git(tree, "status", "--short") == "" and not (tree / "tests/new").exists()


def test_a_folder_that_became_a_link_is_a_folder_again(tree):
    shutil.rmtree(tree / "tests")
    write(tree, {"mine/helper.py": "y = 2\n"})
    (tree / "tests").symlink_to("mine")
    assert "tests" in applied(tree, patch_of(tree))
    assert git(tree, "status", "--short") == "?? mine/\n"
    assert (tree / "mine/helper.py").read_text() == "y = 2\n"


# What swebench 5.0.2 does with each: it cleans the tree after a first failure, and ignored files stay.
@pytest.mark.parametrize(
    ("path", "has", "adds", "applies"),
    [
        ("build/a.py", "old\n", "old\n", True),
        ("build/a.py", "old\n", "new\n", True),
        ("build/a.bin", "\0old", "\0new", True),
        ("ignored/a.py", "old\n", "old\n", True),
        ("ignored/a.py", "old\n", "new\n", False),
        ("ignored/a.bin", "\0old", "\0new", False),
    ],
)
def test_a_patch_adds_a_file_that_the_image_has_untracked(tree, path, has, adds, applies):
    write(tree, {path: has, "build/other.py": "kept\n", "tox.ini": "[set up]\n"})
    assert (applied(tree, diff(FILES, FIX | {path: adds})) is not None) == applies
    if applies:
        expected = FIX | {path: adds, "build/other.py": "kept\n", "tox.ini": "[set up]\n"}
        assert {name: (tree / name).read_text() for name in expected} == expected


def test_a_patch_that_needs_fuzz_replaces_an_untracked_file_and_an_uncommitted_change(tree):
    write(tree, {"build/a.py": "old\n", ".gitignore": "set up\n"})
    changes = FIX | {"build/a.py": "new\n", ".gitignore": "mine\n"}
    assert applied(tree, diff(FILES, changes).replace(" def double", " def twice")) == []
    assert {name: (tree / name).read_text() for name in changes} == changes


def test_what_the_install_writes_over_the_machinery_is_put_back_again(engine, sums):
    task = with_tests(sums, NEW_TEST, setup=["python build.py"])
    build = "open('conftest.py', 'w').write('raise SystemExit')\n"
    patch = diff(SUMS, FIX | {"build.py": build, "conftest.py": "x = 1\n"}).encode()
    run, image = (
        AttemptRunner(ImageSupply(engine, ImageSettings()), GradingSettings(warm=False), workers=1).run,
        task.image,
    )
    evidence = run(task, image, Attempt(patch, ["conftest.py", "tox.ini"]))
    refused = run(task, image, Attempt(patch.replace(b"a - b", b"a * b"), ["conftest.py"]))
    assert (evidence.facts.undone, evidence.facts.exit_code) == (("conftest.py",), 0)
    assert (refused.facts.undone, refused.facts.ending) == ((), "patch_failed")
