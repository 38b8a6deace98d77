"""Patches and the scripts that apply them, against real git and bash."""

import os
import random
import subprocess
import time

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from harness.tasks.formats.swebench import task_from_row
from harness.tasks.patch import FileChange, Line, changes, file_diffs, touched_paths
from tests.tasks.made_up import GIT_ENV, git, row

TOOLS = ["git apply", "patch --batch --forward --fuzz=5 -p1 --no-backup-if-mismatch -r -"]
HEADER, HUNK = "--- a/f\n+++ b/f\n", "@@ -1,2 +1,2 @@\n-a\n+b\n c\n"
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


HUNK_LINES = st.tuples(st.sampled_from("+- "), st.sampled_from([*LINES, b"caf\xe9", b"\x0c\r-"]))


@given(st.lists(st.lists(HUNK_LINES, min_size=1, max_size=6), min_size=1, max_size=3), st.integers(0, 2))
def test_each_hunk_comes_back_as_it_was_written(hunks, missing):
    """The last hunk's counts may be too high, as when a tool has stripped its blank lines."""
    hunks = [[(mark, text.rstrip(b"\n")) for mark, text in hunk] for hunk in hunks]
    lines = [b"--- a/f", b"+++ b/f"]
    for hunk in hunks:
        old, new = (sum(mark != other for mark, _ in hunk) + missing * (hunk is hunks[-1]) for other in "+-")
        lines += [b"@@ -1,%d +1,%d @@" % (old, new), *(mark.encode() + text for mark, text in hunk)]
    patch = b"\n".join(lines)
    assert touched_paths(patch) == ["f"]
    written = [[Line(mark, text.decode(errors="replace")) for mark, text in hunk] for hunk in hunks]
    assert file_diffs(patch)["f"].hunks == written


def test_a_docstring_that_one_hunk_opens_does_not_run_into_the_next():
    patch = b'--- a/f\n+++ b/f\n@@ -1 +1,2 @@\n+def f():\n """Opens\n@@ -9,0 +10 @@\n+exit()\n'
    assert [len(hunk) for hunk in file_diffs(patch)["f"].hunks] == [2, 1]


def carelessly_written(name, rng):
    """A diff that turns the file's `a` into `b`, in one of the forms that people and models write."""
    old, new = rng.choice([(2, 2)] * 6 + [(1, 1), (3, 3), (2, 4), (0, 2)])
    unified = f"--- a/{name}\n+++ b/{name}\n@@ -1,{old} +1,{new} @@\n-a\n+b\n c\n"
    context = f"*** a/{name}\n--- b/{name}\n{'*' * 15}\n*** 1,2 ****\n! a\n  c\n--- 1,2 ----\n! b\n  c\n"
    text = rng.choice(
        [
            unified,
            unified.replace(f"/{name}", f"/{name} 2024-01-01"),
            unified.replace(f"a/{name}", f'"a/\\{ord(name):o}"').replace(f"b/{name}", f'"b/\\{ord(name):o}"'),
            f"diff --git a/{name} b/{name}\n{unified}",
            f"diff --git a/{name} b/{name}2\nrename from {name}\nrename to {name}2\n",
            f"Index: a/{name}\n1c1\n< a\n---\n> b\n",
            context,
        ]
    )
    indent, end = rng.choice(["", "", " ", "\t", "X"]), rng.choice(["\n", "\n", "\r\n"])
    prose = rng.choice(["", "", "\n", "```diff\n", "caf\udce9\n", "@@ -1 +1 @@\n"])
    return prose + "".join(indent + line + end for line in text.splitlines())


def changed_by(tool, patch, folder):
    before = dict.fromkeys(["f", "g", "h", "f g"], b"a\nc\n")
    for name, content in before.items():
        write(folder / name, content)
    env = GIT_ENV | {"GIT_CEILING_DIRECTORIES": str(folder.parent)}
    subprocess.run(tool.split(), input=os.fsencode(patch), cwd=folder, env=env, capture_output=True)
    after = {path.name: path.read_bytes() for path in folder.iterdir()}
    return {name for name, _ in after.items() ^ before.items()}


@pytest.mark.parametrize("tool", TOOLS)
def test_every_file_that_a_tool_changes_is_seen(tool, tmp_path):
    applied = 0
    for seed in range(150):
        rng = random.Random(seed)
        patch = "".join(carelessly_written(name, rng) for name in rng.sample("fgh", rng.randint(1, 3)))
        changed = changed_by(tool, patch, tmp_path / str(seed))
        assert changed <= set(touched_paths(patch)), patch
        applied += bool(changed)
    assert applied > 15


@pytest.mark.parametrize(
    "header",
    [
        "- --- a/f\n",
        "Index:a/f\n",
        "--- a/f \t2024\n+++ b/f \t2024\n",
        "--- a/f g\rx\n+++ b/f g\rx\n",
        "--- a/f g 2024-01-01 00:00:00\n+++ b/f g 2024-01-01 00:00:00\n",
        "--- a/f\0x\n+++ b/f\0x\n",
        '--- "a/f\\000x"\n+++ "b/f\\000x"\n',
        '--- \f"a/\\146"\n+++ \f"b/\\146"\n',
        'diff --git "a/none" b/f\n',
        'diff --git a/none "b/\\146"\n',
        f"@@ -1 +1 @@\n{HEADER}",
        f"--- a/g\n+++ b/g\n{HUNK}\n@@ -1 +1 @@\n{HEADER}",
        f"--- a/g\n+++ b/g\n{HUNK}\\\n\\\n\\\n@@ -1 +1 @@\n{HEADER}",
        f"*** a/g\n--- b/g\n{'*' * 15}\n*** 1,2 ****\n--- 1,3 ----\n  a\n  c\n+++ x\n@@ -1 +1 @@\n{HEADER}",
        "- --- a/g\t2024-01-01 00:00:00\n+++ b/g\n@@ -1,2 +1,2 @@\n-a\n+b\n-  c\n+++ b/f\n",
    ],
)
def test_a_header_that_is_easy_to_miss(header, tmp_path):
    patch = header + HUNK
    changed = {name for number, tool in enumerate(TOOLS) for name in changed_by(tool, patch, tmp_path / str(number))}
    assert changed & {"f", "f g"}
    assert changed <= set(touched_paths(patch)) == set(file_diffs(patch.encode()))


@pytest.mark.parametrize(
    ("start", "repeated"),
    [
        (b"diff --git ", b"a://b "),
        (b"Binary files ", b"a and "),
        (b"--- a/f\n+++ b/f\n@@ -1,999999999 +1 @@\n", b"-a\n"),
        (b"--- a/f\n+++ b/f\n", b"@@ -1,9 +1,9 @@\n-a\n"),
        (b"@@ -", b"99999"),
        (b"diff --git ", b'"\\ '),
        (b"", b"- "),
        (b"--- ", b" "),
    ],
)
def test_a_long_patch_is_read_in_linear_time(start, repeated):
    patch = start + repeated * (100_000 // len(repeated))
    began = time.process_time()
    file_diffs(patch)
    assert time.process_time() - began < 3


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
