"""Tasks and patches that exist only as text."""

import difflib

from harness.grading.integrity.machinery import files_to_restore, machinery_paths
from harness.tar import File
from harness.tasks.formats.swebench.eval_script import eval_script
from harness.tasks.task import Task


def patch_of(before, changes):
    """None deletes a file."""
    parts = []
    for path, text in changes.items():
        old, new = f"a/{path}" if path in before else "/dev/null", "/dev/null" if text is None else f"b/{path}"
        lines = difflib.unified_diff(before.get(path, "").splitlines(True), (text or "").splitlines(True), old, new)
        parts += [f"diff --git a/{path} b/{path}\n", *lines]
    return "".join(parts).encode()


def put_back(task, image, changes, patch=None):
    """The text that each undone path gets. Only the paths that `machinery` asks for can be read."""
    patch = patch or patch_of(image, changes)
    paths = machinery_paths(task, patch)
    before, after = (
        {path: File(files[path].encode()) for path in paths if files.get(path) is not None}
        for files in (image, image | changes)
    )
    return {path: file and file.content.decode() for path, file in files_to_restore(task, patch, before, after).items()}


def task_of(tests="tests/test_cart.py", command=None, gold="shop/cart.py", hidden="x\n", fix="fixed\n", **fields):
    test_patch = patch_of({}, {tests: hidden}).decode()
    defaults = {
        "instance_id": "shop",
        "base_commit": "0",
        "patch": patch_of({gold: "broken\n"}, {gold: fix}).decode(),
        "test_patch": test_patch,
        "fail_to_pass": [f"{tests}::test_total"],
        "eval_script": eval_script(base_commit="0", test_patch=test_patch, test_command=command or f"pytest {tests}"),
    }
    return Task(**defaults | fields)


SHOP = task_of()
DJANGO = task_of(
    "tests/cart/tests.py",
    "./tests/runtests.py --settings=test_sqlite --parallel 1 cart.tests orders",
    "django/db/query.py",
    fail_to_pass=["test_total (cart.tests.CartTests)"],
)
GO = task_of("cart/cart_test.go", "go test -v ./cart", "cart/cart.go", fail_to_pass=["TestTotal"])
RUST = task_of("tests/cart.rs", "cargo test", "src/cart.rs", fail_to_pass=["cart::total"])
JS = task_of("test/cart.test.js", "(npm run test) | cat", "src/cart.js", fail_to_pass=["adds up the cart"])
RUBY = task_of("shop/spec/cart_spec.rb", "rspec shop/spec/cart_spec.rb", "lib/cart.rb", fail_to_pass=["adds up"])
JAVA = task_of("core/src/test/java/CartTest.java", "./mvnw test", "core/src/main/java/Cart.java", fail_to_pass=["Cart"])
