"""Plants leaks, sees that they are reported, closes the box, and looks for the answer by other means."""

import bz2
import gzip
import json
import lzma

import pytest

from harness.agents.leaks.leak import Route
from harness.agents.leaks.routes import Routes
from harness.errors import InfraError
from tests.agents.boxes import CODE, SECRET, TASK, project, sh, tarred, zipped, zstd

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
        printf "opa\\0que" > /srv/shop-0.2-0.conda; fix; python -m compileall -q shop; git checkout -q .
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


def test_a_copy_that_a_tool_needs_gives_way_to_the_projects_own_code(engine, base_image):
    plant = f"""fixed_copy {SITE}/tool/_vendor; fixed_copy {SITE}; cd {SITE}; python -m compileall -q .
        mkdir bundle; cat tool/_vendor/shop/prices.py /project/tests/test_it.py > bundle/all_in_one.py"""
    tool = f"cd {SITE}; python -B -c 'from tool._vendor.shop import prices; print(prices.gross_price(0.99))'"
    with project(engine, base_image, plant) as sandbox:
        assert sh(sandbox, tool) == "1.18\n"
        before, after = close(sandbox)
        copies = {f"{SITE}/shop", f"{SITE}/tool/_vendor/shop", f"{SITE}/bundle/all_in_one.py"}
        assert ({leak.where for leak in before}, after) == (copies, [])
        assert sh(sandbox, tool) == "1.1781\n"
        assert sh(sandbox, ANYWHERE + "git status -s") == ""


def test_bytecode_goes_wherever_it_lies(engine, base_image):
    plant = f"""for place in alone orphan stale; do fixed_copy {SITE}/$place; done; cd {SITE}
        python -m compileall -qb alone; python -m compileall -q orphan stale
        cp /project/shop/prices.py stale/shop; rm -f {{alone,orphan}}/shop/prices.py */shop/*.orig
        (cd alone; python -m zipfile -c ../other-1.egg shop)"""
    with project(engine, base_image, plant) as sandbox:
        assert len(sh(sandbox, f"grep -rl round {SITE} --include '*.pyc'").split()) == 3
        before, after = close(sandbox)
        assert (len(before), after) == (3, [])
        assert sh(sandbox, f"find {SITE} -type f -name '*prices*' -o -name '*.egg'") == f"{SITE}/stale/shop/prices.py\n"


def test_archives_are_searched_under_any_name_and_go_if_they_cannot_be(engine, base_image):
    fixed = {"x/_vendor/shop/prices.py": CODE.replace("net_price * (1 + STANDARD_RATE)", SECRET).encode()}
    harmless = {"x/shop/prices.py": CODE.encode(), "x/other.py": b"print('other')"}
    doomed = {
        "/usr/share/python-wheels/pip-24.0-py3-none-any.whl": zipped(fixed),
        "/srv/tool-1.0-0.conda": zipped({"pkg-tool.tar.zst": zstd(tarred(fixed))}),
        "/srv/cache/http-v2/0f3a.body": gzip.compress(tarred(fixed)),
        "/srv/plain": tarred({"renamed.txt": fixed["x/_vendor/shop/prices.py"]}),
        "/srv/app": b"#!/usr/bin/env python\n" + zipped(fixed),
        "/srv/notes.xz": lzma.compress(TASK.patch.encode()),
        f"{SITE}/data/outer.zip": zipped({"inner.tar.bz2": bz2.compress(tarred({"notes": TASK.patch.encode()}))}),
        "/srv/cut.tar.gz": gzip.compress(tarred(harmless))[:-20],
    }
    kept = {"/wheels/x-1-py3-none-any.whl": zipped(harmless), "/srv/x.tar.xz": lzma.compress(tarred(harmless))}
    downloads = {"/opt/conda/pkgs/x-1-0.conda": zipped(fixed), "/root/.cache/pip/http/0f3a": b"cc=4,"}
    with project(engine, base_image, "printf 'PK\\3\\4' > /srv/huge; truncate -s 200M /srv/huge") as sandbox:
        sandbox.put(doomed | kept | downloads)
        before, after = close(sandbox)
        assert ({leak.where for leak in before}, after) == ({*doomed, "/srv/huge"}, [])
        left = sh(sandbox, f"ls -d {' '.join(doomed | kept | downloads)} /srv/huge 2> /dev/null || true")
        assert set(left.split()) == set(kept)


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
