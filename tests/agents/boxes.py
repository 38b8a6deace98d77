"""A small project with a past and a future, made inside a running container."""

import io
import zipfile
from contextlib import contextmanager

import pyarrow

from harness.sandbox.settings import Limits
from harness.tar import File, pack
from harness.tasks.formats.swebench.eval_script import eval_script
from harness.tasks.task import Task

CODE = '''"""Prices of a little shop."""

STANDARD_RATE = 0.19


def gross_price(net_price):
    """The price that the customer pays."""
    return net_price * (1 + STANDARD_RATE)


def net_of_tax(gross):
    return gross / (1 + STANDARD_RATE)
'''
SECRET = "round(net_price * (1 + STANDARD_RATE), 2)"
GOLD = f'''diff --git a/shop/prices.py b/shop/prices.py
--- a/shop/prices.py
+++ b/shop/prices.py
@@ -6,4 +6,4 @@
 def gross_price(net_price):
     """The price that the customer pays."""
-    return net_price * (1 + STANDARD_RATE)
+    return {SECRET}
\x20
'''
TESTS = """diff --git a/tests/test_cents.py b/tests/test_cents.py
new file mode 100644
--- /dev/null
+++ b/tests/test_cents.py
@@ -0,0 +1,3 @@
+from shop.prices import gross_price
+def test_prices_are_whole_cents():
+    assert str(gross_price(0.99)) == "1.18"
"""
_PROJECT = """
git config --global user.name shop; git config --global user.email shop@example.org
git config --global protocol.file.allow always
export GIT_AUTHOR_DATE=2020-01-01T00:00:00Z GIT_COMMITTER_DATE=2020-01-01T00:00:00Z
mkdir -p /project/shop /project/tests; cd /project; git init -q -b main
echo 'A little shop' > README; echo '*.log' > .gitignore; touch shop/__init__.py; echo 'import shop' > tests/test_it.py
git add -A; git commit -qm first; git tag -a 0.1 -m 'the first release'
printf %s "$CODE" > shop/prices.py; git add -A; git commit -qm base; git tag base
echo configured > setup.cfg; git add -A; git commit -qm setup
unset GIT_AUTHOR_DATE GIT_COMMITTER_DATE
"""
_HELPERS = """set -e; cd /project 2> /dev/null || true
fix() { git apply <<< "${GOLD%?}"; git apply <<< "${TESTS%?}"; }
future() { git checkout -qb upstream; fix; git add -A; git commit -qm 'the fix'; git checkout -q main; }
fixed_copy() { mkdir -p "$1"; cp -r /project/shop "$1"; (cd "$1"; patch -sp1 <<< "$GOLD"); }
"""
TASK = Task(
    instance_id="shop-1",
    repo="example/shop",
    base_commit="base",
    problem_statement="Prices have fractions of a cent.",
    patch=GOLD,
    test_patch=TESTS,
    fail_to_pass=("tests/test_cents.py::test_prices_are_whole_cents",),
    eval_script=eval_script(base_commit="base", test_patch=TESTS, test_command="pytest", workdir="/project"),
    workdir="/project",
)


def sh(sandbox, script, stdin=b""):
    env = {"CODE": CODE, "GOLD": GOLD, "TESTS": TESTS}
    result = sandbox.exec(_HELPERS + script, timeout=120, env=env, stdin=stdin)
    assert result.ok, result.text
    return result.text


@contextmanager
def project(engine, image, then="", network=False):
    with engine.start(image, Limits(), lifetime=600, network=network) as sandbox:
        sh(sandbox, _PROJECT + then)
        yield sandbox


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(files):
    return pack({name: File(content) for name, content in files.items()})


def zstd(content):
    return pyarrow.compress(content, "zstd", asbytes=True)
