"""Patches and the scripts that apply them, against real git and bash."""

import os
import subprocess

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from harness.tasks.formats.swebench import task_from_row
from harness.tasks.patch import FileChange, changes, touched_paths
from tests.tasks.made_up import GIT_ENV, git, row

PIECES = ["a", "b", " ", " b", "é", '"', "\\", "\t", "\n", "$(x)", "-", "*", "[", "'", ":"]
NAMES = st.tuples(st.sampled_from(["", "a/", "b/", "x b/"]), st.lists(st.sampled_from(PIECES), min_size=1, max_size=3))
LINES = [b"-- a/decoy\n", b"++ b/decoy\n", b"diff --git a/decoy b/decoy\n", b"\n", b"x\r\n", b"@@ -1 +1 @@\n", b"z"]
CONTENT = st.lists(st.sampled_from([*LINES, b"\0"]), max_size=4).map(b"".join)
EDITS = st.dictionaries(
    NAMES.map(lambda name: name[0] + "".join(name[1]) + "_"),
    st.tuples(st.sampled_from(["add", "edit", "delete", "rename", "chmod"]), CONTENT, CONTENT),
    min_size=1,
    max_size=5,
)


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)


def commit(folder):
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", "base")
    return git(folder, "rev-parse", "HEAD").decode().strip()


def staged(folder, edits):
    for name, (action, before, _) in edits.items():
        if action != "add":
            write(folder / name, before)
    commit(folder)
    for name, (action, _, after) in edits.items():
        path = folder / name
        if action == "delete":
            path.unlink()
        elif action == "rename":
            path.rename(f"{path} moved")
        elif action == "chmod":
            path.chmod(0o755)
        else:
            write(path, after)
    git(folder, "add", "-A")


@settings(max_examples=60, phases=[Phase.generate])
@given(EDITS, st.sampled_from(["true", "false"]), st.sampled_from(["-M", "--no-renames"]))
def test_paths_are_those_that_git_changed(tmp_path_factory, edits, quote, renames):
    folder = tmp_path_factory.mktemp("repo")
    staged(folder, edits)
    patch = git(folder, "-c", f"core.quotePath={quote}", "diff", "--cached", "--binary", renames)
    fields = os.fsdecode(git(folder, "diff", "--cached", "--name-status", "--no-renames", "-z")).split("\0")
    status = dict(zip(fields[1::2], fields[::2], strict=False))
    assert set(touched_paths(patch)) == set(status)
    found = changes(patch.decode(errors="surrogateescape"))
    assert {one.old for one in found if one.old} == {name for name in status if status[name] != "A"}
    assert {one.new for one in found if one.new} == {name for name in status if status[name] != "D"}


@given(st.lists(st.sampled_from([*LINES, b"--- ", b"+++ ", b'"', b"\\", b"rename to ", b"diff --git "]) | st.binary()))
def test_any_bytes_can_be_read(pieces):
    patch = b"".join(pieces)
    paths = touched_paths(patch)
    assert all(paths)
    named = {name for one in changes(patch.decode(errors="surrogateescape")) for name in (one.old, one.new)}
    assert named - {None} <= set(paths)


@pytest.mark.parametrize(
    "header",
    [
        "--- old/t/conftest.py\t2024-01-01 00:00:00\n+++ new/t/conftest.py\t2024-01-02 00:00:00\n",
        "Here is the fix:\n```diff\n--- a/t/conftest.py\r\n+++ b/t/conftest.py\r\n",
        "  --- a/t/conftest.py\n  +++ b/t/conftest.py\n",
        "--- a/t/./conftest.py\n+++ b/t//conftest.py\n",
        '--- "a/t/conf\\164est.py"\n+++ "b/t/conf\\164est.py"\n',
    ],
)
def test_headers_that_git_did_not_write(header):
    assert touched_paths(header + "@@ -1 +1 @@\n-a\n+b\n") == ["t/conftest.py"]


def test_a_plain_diff_of_several_files():
    patch = "--- /dev/null\n+++ b/n\n@@ -0,0 +1 @@\n+a\n--- a/d\n+++ /dev/null\n@@ -1 +0,0 @@\n--- a/x\n"
    assert changes(patch) == [FileChange(None, "n"), FileChange("d", None)]


def test_a_written_script_replaces_the_models_tests_and_keeps_names_as_text(tmp_path):
    old, new = "-old $(touch hacked)", "sub/new 'test'"
    write(tmp_path / old, b"old\n")
    base = commit(tmp_path)
    write(tmp_path / old, b"EOF_114329324912\n$HOME\r\n")
    write(tmp_path / new, b"new\n")
    git(tmp_path, "add", "-A")
    test_patch = git(tmp_path, "diff", "--cached").decode()
    git(tmp_path, "reset", "-q", "--hard")
    for name in (old, new):
        write(tmp_path / name, b"the model's own\n")
    own = row(
        base_commit=base,
        test_patch=test_patch,
        workdir=str(tmp_path),
        setup=["export WORD=ready$NOT_SET", "cd sub"],
        test_command="echo $WORD\r\ncat ./-old* sub/new*",
    )
    script = task_from_row(own, tmp_path).eval_script
    done = subprocess.run(["bash", "-c", script], env=GIT_ENV, capture_output=True)
    assert done.stdout == b"ready\nEOF_114329324912\n$HOME\r\nnew\n"
    assert git(tmp_path, "status", "--porcelain") == b""
