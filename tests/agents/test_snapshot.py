from contextlib import contextmanager

import pytest

from harness.agents.snapshot import BoxWrecked, take_snapshot
from harness.errors import InfraError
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
    def start():
        with project(engine, base_image, IMAGE) as box:
            yield box, take_snapshot(box, "/project", lambda: project(engine, base_image, IMAGE))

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


def test_litter_is_left_out_by_the_rules_that_the_agent_found(working):
    with working() as (box, snapshot):
        assert snapshot.patch(box) == b""
        litter = """python -m compileall -q shop; touch README new.log inner/x.tmp shop/prices.py.orig; echo 2 > old.log
            mkdir -p build/lib shop.egg-info sandbox .GIT; touch build/lib/a.py shop.egg-info/a
            touch sandbox/{pyvenv.cfg,a} .GIT/a; mkfifo pipe; ln -s /etc/passwd .gitmodules"""
        sh(box, litter)
        assert snapshot.patch(box) == b""
        sh(box, "echo '*.py' > .gitignore; mkdir shop/build; echo 1 > shop/build/new.py")
        assert touched_paths(snapshot.patch(box)) == [".gitignore", "shop/build/new.py"]


@pytest.mark.parametrize("wreck", ["cd /; rm -r /project", "rm $(realpath /bin/bash)", "truncate -s 70M big"])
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
