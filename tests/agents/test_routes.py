"""Plants leaks, sees that they are reported, closes the box, and looks for the answer by other means."""

import json

import pytest

from harness.agents.leaks import Route
from harness.agents.routes import Routes
from harness.errors import InfraError
from tests.agents.boxes import SECRET, TASK, project, sh

SITE = "/usr/lib/other/site-packages"
ANYWHERE = f"""
grep -rlsF -e '{SECRET}' -e whole_cents /project /srv /root /tmp /opt /usr/lib/other || true
for store in $(find /project /srv -type d -name objects); do
  GIT_OBJECT_DIRECTORY=$store git cat-file --batch-all-objects --batch | grep -aF -e '{SECRET}' || true
done
"""


def close(sandbox, task=TASK):
    """The leaks before and after."""
    routes = Routes(sandbox, task)
    before, left = routes.leaks(), routes.close()
    assert Routes(sandbox, task).leaks() == left
    return before, left


HISTORIES = {
    "refs": """future; git tag -a 0.2 -m next upstream; git update-ref refs/remotes/origin/main upstream; git gc -q
        git notes add -m "$GOLD"; git tag blob $(git rev-parse upstream:shop/prices.py)
        git tag -a 0.1.1 -m "$GOLD" base; git replace HEAD~2 upstream; git config branch.main.description "$GOLD" """,
    "unreachable": """future; git rev-parse upstream | tee .git/ORIG_HEAD > .git/FETCH_HEAD; git branch -qD upstream
        fix; git stash -qu; git repack -qad; touch $(ls .git/objects/pack/*.pack | sed s/pack$/keep/)""",
    "staged": "fix; git add -A; rm tests/test_cents.py; git show HEAD:shop/prices.py > shop/prices.py",
    "reverted": "fix; git add -A; git commit -qm fix; git revert --no-edit HEAD; git reflog expire --expire=all --all",
    "alternates": """future; cp -r .git/objects /srv/borrowed; rm -r .git/objects/??; git branch -qD upstream
        echo /srv/borrowed > .git/objects/info/alternates""",
    "worktree": "future; git worktree add -q /srv/next upstream",
    "is a worktree": """future; git checkout -q --detach; cd /; mv /project /srv/main
        git -C /srv/main worktree add -q /project main""",
    "clones": """future; git clone -q --bare . /srv/mirror; git clone -q -b upstream . /project/.cache
        git clone -q --bare --depth 1 -b upstream file:///project /srv/shallow; git bundle create -q /srv/x.bundle --all
        git branch -qD upstream""",
}


@pytest.mark.parametrize(
    "plant",
    [pytest.param(plant, id=name, marks=[pytest.mark.slow] * (name != "refs")) for name, plant in HISTORIES.items()],
)
def test_later_history_goes_and_earlier_history_stays(engine, base_image, plant):
    with project(engine, base_image, f"{plant}\ncd /project; echo local >> README; touch untracked") as sandbox:
        assert sh(sandbox, ANYWHERE)
        before, after = close(sandbox)
        assert Route.HISTORY in {leak.route for leak in before}
        assert after == []
        assert sh(sandbox, ANYWHERE) == ""
        state = "git fsck --strict 2>&1; git log --format=%s base; git describe --abbrev=0 base^; git show :setup.cfg"
        assert sh(sandbox, state).split() == ["base", "first", "0.1", "configured"]
        assert sh(sandbox, "git status -sb -- . ':!.cache'").splitlines() == ["## main", " M README", "?? untracked"]


def test_a_submodule_loses_its_future_and_another_project_is_left_alone(engine, base_image):
    plant = """git init -q /srv/lib; git -C /srv/lib commit -q --allow-empty -m old; git submodule add -q /srv/lib lib
        git commit -q --amend -m setup; git reflog expire --expire=all --all; git prune
        cd lib; git commit -q --allow-empty -m newer; git reset -q HEAD^"""
    with project(engine, base_image, plant) as sandbox:
        before, after = close(sandbox)
        assert ([leak.where for leak in before], after) == (["/project/lib/.git"], [])
        assert "newer" not in sh(sandbox, "git -C lib cat-file --batch-all-objects --batch | tr -d '\\0'")
        assert sh(sandbox, "git status -s; git submodule status").startswith(" ")
        assert sh(sandbox, "git -C /srv/lib log --format=%s") == "old\n"


@pytest.mark.parametrize("workdir", ["/link", "/project/shop"])
def test_the_repository_is_found_through_a_link_and_from_a_folder_within(engine, base_image, workdir):
    with project(engine, base_image, "future; ln -s /project /link") as sandbox:
        before, after = close(sandbox, TASK.model_copy(update={"workdir": workdir}))
        assert before and not after
        assert sh(sandbox, "git log --all --topo-order --format=%s").split() == ["setup", "base", "first"]


def test_a_clean_image_has_no_leak_and_keeps_its_objects(engine, base_image):
    plant = f"""git gc -q; git clone -q --depth 2 file:///project /srv/copy; rm -rf .git; mv /srv/copy/.git .
        git tag -f base HEAD^; git remote set-head origin -d; git remote remove origin
        mkdir -p build/lib {SITE}; cp -r shop build/lib
        cp -r shop {SITE}; tar -czf /srv/shop-0.1.tar.gz shop; python -m compileall -q shop"""
    look = f"ls -i .git/objects/pack; ls build/lib/shop/*.py {SITE}/shop/*.py /srv/*.gz; git fsck; git log --oneline"
    with project(engine, base_image, plant) as sandbox:
        found = sh(sandbox, look)
        assert close(sandbox) == ([], [])
        assert sh(sandbox, look) == found


def test_a_base_commit_that_is_not_behind_head_cannot_be_closed(engine, base_image):
    with project(engine, base_image, "future") as sandbox:
        with pytest.raises(InfraError, match="neither HEAD nor its ancestor"):
            Routes(sandbox, TASK.model_copy(update={"base_commit": "upstream"})).close()
        with pytest.raises(InfraError, match="could not find the commit 1234567"):
            Routes(sandbox, TASK.model_copy(update={"base_commit": "1234567"}))


def test_grading_material_is_removed_under_any_name(engine, base_image):
    files = {
        "/root/notes": TASK.patch,
        "/usr/lib/other/x y.diff": TASK.test_patch,
        "/opt/run": TASK.eval_script,
        "/srv/lists": json.dumps({"FAIL_TO_PASS": TASK.fail_to_pass}),
        "/srv/row": json.dumps({"patch": TASK.patch}),
        "/project/hint.log": f"    return {SECRET}\n",
    }
    plant = f"""fixed_copy {SITE}; fixed_copy build/lib; fixed_copy /srv/reworded
        sed -i 's/round(.*/to_cents(net_price)/' /srv/reworded/shop/prices.py
        tar -C {SITE} -czf /tmp/backup.tgz shop; (cd {SITE}; python -m zipfile -c /srv/shop-0.2-py3-none-any.whl shop)
        echo opaque > /srv/shop-0.2-0.conda; fix; python -m compileall -q shop; git checkout -q .
        rm tests/test_cents.py; basename shop/__pycache__/prices.*"""
    with project(engine, base_image) as sandbox:
        bytecode = "/project/shop/__pycache__/" + sh(sandbox, plant).strip()
        sandbox.put({path: text.encode() for path, text in files.items()})
        before, after = close(sandbox)
        copies = {f"{SITE}/shop", "/project/build/lib/shop", "/srv/reworded/shop", bytecode}
        archives = {"/tmp/backup.tgz", "/srv/shop-0.2-py3-none-any.whl", "/srv/shop-0.2-0.conda"}
        assert {leak.where for leak in before if leak.route == Route.MATERIAL} == {*files, *copies, *archives}
        assert after == []
        assert sh(sandbox, ANYWHERE + "find /srv /tmp -type f") == ""
        assert sh(sandbox, f"realpath {SITE}/shop") == "/project/shop\n"


def test_a_copy_that_a_tool_needs_stays_as_a_risk(engine, base_image):
    plant = f"""fixed_copy {SITE}/pip/_vendor; fixed_copy {SITE}; mkdir {SITE}/tool-1.dist-info
        echo 'Requires-Dist: shop>=2' > {SITE}/tool-1.dist-info/METADATA"""
    with project(engine, base_image, plant) as sandbox:
        _, after = close(sandbox)
        assert {(leak.where, leak.tolerated) for leak in after} == {
            (f"{SITE}/shop", True),
            (f"{SITE}/pip/_vendor/shop", True),
        }


@pytest.mark.parametrize(
    ("plant", "what"),
    [
        ('git apply <<< "${GOLD%?}"', "the gold patch is already applied"),
        ('echo "$GOLD" > fix; git add fix; git commit -q --amend -m setup', "in the image's setup commit"),
    ],
)
def test_an_answer_in_the_projects_own_files_stays_a_leak(engine, base_image, plant, what):
    with project(engine, base_image, plant) as sandbox:
        _, [leak] = close(sandbox)
        assert what in leak.what and not leak.tolerated


def test_a_network_is_a_leak(engine, base_image):
    with project(engine, base_image, network=True) as sandbox:
        leaks = Routes(sandbox, TASK).leaks()
    assert {(leak.route, leak.tolerated) for leak in leaks} == {(Route.NETWORK, False)}
