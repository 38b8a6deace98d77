from contextlib import contextmanager
from functools import partial

import pytest

from harness.agents.shell import BoxWrecked
from harness.agents.work.snapshot import Snapshot
from harness.errors import InfraError
from harness.sandbox.settings import Limits
from harness.tasks.patch import touched_paths
from tests.agents.boxes import project, sh

IMAGE = r"""
printf 'a\r\nb\r\n' > dos.txt; printf 'caf\351\n' > latin.txt; printf '\0\1\2' > old.bin; mkdir folder
echo 1 > folder/a; echo 1 > file; ln -s shop link; echo 1 > kept.log; echo 1 > same; echo '* text=auto' > .gitattributes
git add -Af; git commit -qm more; echo uncommitted >> README; echo untracked > local.cfg; echo 1 > old.log
git init -q inner; echo 1 > inner/a; echo '*.tmp' > inner/.gitignore
"""
EDITS = r"""
sed -i s/0.19/0.07/ shop/prices.py; printf 'a\r\nc\r\n' > dos.txt; printf '\351' >> latin.txt; printf '\0\3' > old.bin
echo more >> README; echo more >> local.cfg; echo 2 >> kept.log; chmod +x setup.cfg; rm tests/test_it.py; touch empty
rm -r folder file link; echo 1 > folder; mkdir file link; echo 1 > file/a; echo 1 > link/prices.py; ln -s /etc out
seq 999 | gzip > new.bin; ln new.bin hard.bin; echo 2 > inner/a; git init -q nested; echo 1 > nested/a
for name in 'a b' -rf ':(top)x' '*' $'new\nline' $'\351' 'é"\'; do echo 1 > "./$name"; done
cp -p same /tmp/same; echo 2 > same; touch -r /tmp/same same
"""
TREE = r"find . -name .git -prune -o ! -type d -printf '%p %y %m %l\n' -type f -exec md5sum {} + | sort"


@pytest.fixture
def working(engine, base_image):
    @contextmanager
    def start(more=""):
        fresh = partial(project, engine, base_image, IMAGE + more)
        with fresh() as box:
            yield box, Snapshot(box, "/project", fresh, Limits(), [])

    return start


def test_the_patch_rebuilds_the_agents_tree_byte_for_byte(engine, base_image, working):
    with working() as (box, snapshot), project(engine, base_image, IMAGE) as fresh:
        sh(box, EDITS)
        sh(fresh, "git apply", stdin=snapshot.patch(box))
        assert sh(fresh, TREE) == sh(box, TREE)


def test_the_patch_is_the_same_whatever_became_of_git(working):
    with working() as (box, snapshot):
        sh(box, "echo 2 >> setup.cfg; echo new > new.py")
        expected = snapshot.patch(box)
        assert touched_paths(expected) == ["new.py", "setup.cfg"]
        sh(box, "git commit -qam mine; echo '*' > .git/info/exclude; git config --global diff.noprefix true")
        assert snapshot.patch(box) == expected
        sh(box, "rm -rf .git /tmp/* $(which -a git)")
        assert snapshot.patch(box) == expected


def test_litter_is_left_out(working):
    with working() as (box, snapshot):
        assert snapshot.patch(box) == b""
        litter = """python -m compileall -q shop; touch README new.log inner/x.tmp shop/prices.py.orig; echo 2 > old.log
            mkdir -p build/lib shop.egg-info sandbox .GIT; touch build/lib/a.py shop.egg-info/a
            touch sandbox/{pyvenv.cfg,a} .GIT/a; mkfifo pipe; ln -s /etc/passwd .gitmodules"""
        sh(box, litter)
        assert snapshot.patch(box) == b""
        sh(box, "mkdir shop/build; echo 1 > shop/build/new.py")
        assert touched_paths(snapshot.patch(box)) == ["shop/build/new.py"]
        assert snapshot.notes == []


IGNORING = """printf '%s\\n' out/ '*.py' '!new.py' '!wanted.log' >> .gitignore; echo 2 >> shop/prices.py
mkdir out cache; echo '*' > cache/.gitignore; echo 1 | tee out/a cache/b try.py new.py wanted.log staged.py
git add -f staged.py wanted.log"""


def test_the_agents_own_rules_leave_out_what_git_would(working):
    with working("git add -A . ':!inner'; git commit -qm all") as (box, snapshot):
        sh(box, IGNORING)
        paths = touched_paths(snapshot.patch(box))
        assert paths == [".gitignore", "new.py", "shop/prices.py", "staged.py", "wanted.log"]
        assert paths == sh(box, "git add -A . ':!inner' 2>/dev/null; git diff --cached --name-only").split()


def test_dropping_a_rule_deletes_nothing_that_the_image_built(working):
    with working() as (box, snapshot):
        sh(box, "rm .gitignore old.log; echo 1 > new.log")
        assert touched_paths(snapshot.patch(box)) == [".gitignore", "new.log"]


FIX = "echo '# fixed' >> shop/prices.py; mkdir shop/tax; echo 1 | tee shop/helper.py shop/tax/rates.py; "
FIXED = ["shop/helper.py", "shop/prices.py", "shop/tax/rates.py"]


@pytest.mark.parametrize(
    ("leftover", "named"),
    [
        ("truncate -s 1G shop/prices.db", "'shop/prices.db' (1,073,741,824 bytes)"),
        ("for n in 1 2 3; do truncate -s 4M shop/tax/try$n.bin; done", "'shop/tax/try1.bin', "),
        ("mkdir out; cd out; seq 3000 | xargs touch", "2,997 more files"),
        ("cd shop; seq -f 'try%g.py' 3000 | xargs touch", "2,997 more files"),
        ("truncate -s 70M old.bin", "'old.bin'"),
    ],
)
def test_bulk_is_left_out_and_named_and_the_fix_is_kept(working, leftover, named):
    with working() as (box, snapshot):
        sh(box, FIX + leftover)
        assert touched_paths(snapshot.patch(box)) == FIXED
        (note,) = snapshot.notes
        assert named in note


def test_a_flood_of_files_is_listed_in_pages_and_within_a_bound(working, monkeypatch):
    monkeypatch.setattr("harness.agents.work.listing.PAGE_BYTES", 50_001)
    monkeypatch.setattr("harness.agents.work.snapshot.MAX_NEW_BYTES", 40_000)
    with working() as (box, snapshot):
        sh(box, FIX + "mkdir node_modules; cd node_modules; seq 3000 | xargs touch")
        assert touched_paths(snapshot.patch(box)) == FIXED
        assert "too many to list" in snapshot.notes[0]


def test_large_files_that_were_only_touched_do_not_count(working):
    with working("truncate -s 70M large; truncate -s 1K small") as (box, snapshot):
        sh(box, FIX + "touch large; printf x | dd of=small conv=notrunc")
        assert (touched_paths(snapshot.patch(box)), snapshot.notes) == ([*FIXED, "small"], [])


def test_a_file_that_fits_but_whose_diff_does_not_is_left_out(engine, base_image):
    limits = Limits(output_mb=1)
    fresh = partial(engine.start, base_image, limits, lifetime=600)
    with fresh() as box:
        snapshot = Snapshot(box, "/srv", fresh, limits, [])
        sh(box, "cd /srv; echo 1 > answer; head -c 900000 /dev/urandom > noise")
        assert touched_paths(snapshot.patch(box)) == ["answer"]


def test_what_the_agent_left_running_does_not_change_the_patch(working):
    with working() as (box, snapshot):
        sh(box, "touch busy; setsid bash -c 'while :; do echo 1 >> busy; sleep 0.01; done' &> /dev/null &")
        assert snapshot.patch(box) == snapshot.patch(box) != b""


@pytest.mark.parametrize("wreck", ["cd /; rm -r /project", "rm $(realpath /bin/bash)"])
def test_a_box_that_the_agent_wrecked_is_not_our_fault(working, wreck):
    with working() as (box, snapshot):
        sh(box, wreck)
        with pytest.raises(BoxWrecked):
            snapshot.patch(box)


def test_a_box_that_was_removed_from_outside_is_our_fault(working):
    with working() as (box, snapshot):
        box.close()
        with pytest.raises(InfraError):
            snapshot.patch(box)
