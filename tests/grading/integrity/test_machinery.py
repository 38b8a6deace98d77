"""What is test machinery, and what is the product."""

import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.grading.integrity.machinery import machinery, originals
from harness.grading.integrity.runner_settings import as_the_runner_had_it
from harness.grading.layout import looks_like_test, protected_paths
from harness.tar import File
from tests.grading.integrity.made_up import DJANGO, GO, JAVA, JS, RUBY, RUST, SHOP, patch_of, task_of

PRICES = '"""Prices for a TestCase; see assert_equal."""\ndef price(item):\n    assert item\n    return 1\n'
ASSERTIONS = "def assert_same(a, b):\n    if a != b:\n        raise ValueError\n"
A_TEST = "def test_it():\n    assert 1\n"
IN_TESTING = task_of("testing/test_cart.py")
BESIDE = task_of("shop/testing/test_cart.py")


def put_back(task, image, changes, patch=None):
    """The text that each undone path gets. Only the paths that `machinery` asks for can be read."""
    patch = patch or patch_of(image, changes)
    paths = machinery(task, patch)
    before, after = (
        {path: File(files[path].encode()) for path in paths if files.get(path) is not None}
        for files in (image, image | changes)
    )
    return {path: file and file.content.decode() for path, file in originals(task, patch, before, after).items()}


@pytest.mark.parametrize(
    ("task", "path", "text"),
    [
        *(
            (SHOP, f"{folder}/prices.py", PRICES)
            for folder in ("shop/testing", "testing", "spec", "shop/spec", "shop/test")
        ),
        *((SHOP, f"shop/{name}.py", PRICES) for name in ("testing", "test_plan", "run_tests")),
        (SHOP, "shop/tests.py", "def test_odd(value):\n    return value % 2 == 1\n"),
        (SHOP, "shop/testing/qa.py", "class TestCase:\n    title = ''\n"),
        (SHOP, "spec/schema.json", "{}\n"),
        (SHOP, "model.pth", "weights\n"),
        (BESIDE, "shop/testing/prices.py", PRICES),
        (task_of("testing/test_cart.py", gold="testing/cart.py"), "testing/prices.py", PRICES),
        (task_of(gold="shop/testing.py"), "shop/testing.py", ASSERTIONS),
        (DJANGO, "django/test/client.py", "def check_error():\n    pass\ndef read(size):\n    assert size\n"),
        (RUST, "src/spec/mod.rs", "fn f() {}\n#[cfg(test)]\nmod tests { fn t() { assert_eq!(1, 1); } }\n"),
        (JAVA, "core/src/main/java/spec/Range.java", "class Range {}\n"),
        (RUBY, "lib/spec/range.rb", "class Range; end\n"),
    ],
)
def test_a_change_to_the_product_stays_whatever_its_name(task, path, text):
    changes = {path: text + "more\n"}
    assert put_back(task, {path: text}, changes) == {}
    assert protected_paths(task, patch_of({path: text}, changes)) == []


@pytest.mark.parametrize(
    ("task", "path", "text"),
    [
        (SHOP, "shop/testing.py", ASSERTIONS),
        (SHOP, "shop/testing/pytest.py", "def raises(kind):\n    pass\n"),
        (SHOP, "shop/testing/__init__.py", "from .checks import assert_same\n"),
        (SHOP, "shop/testing/checks.py", "def check(a, b):\n    assert a == b\n"),
        (SHOP, "shop/testing/images.py", "def compare_images(expected, actual):\n    pass\n"),
        (SHOP, "shop/_test_utils.py", "@pytest.fixture\ndef cart():\n    pass\n"),
        (SHOP, "shop/test_orders.py", A_TEST),
        (SHOP, "tests/data/expected.txt", "3\n"),
        (SHOP, "shop/core/tests/values.py", "EXPECTED = 3\n"),
        (task_of(gold="shop/testing/prices.py"), "shop/testing/checks.py", ASSERTIONS),
        (task_of(gold="tests/helpers.py"), "tests/values.py", "EXPECTED = 3\n"),
        (task_of("parser/test/fixtures/a.js", "jest"), "parser/test/run.js", "x\n"),
        (IN_TESTING, "testing/values.py", "EXPECTED = 3\n"),
        (DJANGO, "django/test/testcases.py", "import unittest\n"),
        (DJANGO, "tests/runtests.py", "run()\n"),
        (GO, "cart/helpers_test.go", "func same() {}\n"),
        (GO, "cart/testdata/total.txt", "3\n"),
        (RUBY, "shop/spec/support/matchers.rb", "x\n"),
        (RUBY, ".rspec", "--color\n"),
        (JS, "jest.config.js", "x\n"),
        (JAVA, "mvnw", "x\n"),
        (JAVA, "core/src/test/java/Base.java", "x\n"),
        (task_of("tests/CartTest.php", "vendor/bin/phpunit"), "phpunit.xml.dist", "<phpunit/>\n"),
    ],
)
def test_a_change_to_the_machinery_or_its_removal_is_undone(task, path, text):
    for change in (text + "more\n", None):
        assert put_back(task, {path: text}, {path: change}) == {path: text}


def test_a_task_about_test_helpers_lets_a_fix_change_their_neighbours():
    image = {"shop/testing/checks.py": ASSERTIONS, "shop/testing/more.py": ASSERTIONS}
    assert put_back(task_of(gold="shop/testing/checks.py"), image, {"shop/testing/more.py": "x\n"}) == {}


def test_a_helper_that_is_deleted_and_added_again_is_not_new():
    image, changes = {"shop/testing.py": ASSERTIONS}, {"shop/testing.py": "x\n"}
    patch = patch_of(image, {"shop/testing.py": None}) + patch_of({}, changes)
    assert put_back(SHOP, image, changes, patch) == image


@pytest.mark.parametrize(
    ("task", "path", "is_machinery"),
    [
        (SHOP, "conftest.py", True),
        (SHOP, "tests/__init__.py", True),
        (SHOP, "pytest.ini", True),
        (SHOP, "pytest.py", True),
        (SHOP, "json.py", True),
        (SHOP, "src/tests/__init__.py", True),
        (SHOP, "shop/testing/__init__.py", True),
        (SHOP, "shop/__pycache__/cart.cpython-311.pyc", True),
        (task_of(hidden="import helpers\n"), "helpers.py", True),
        (task_of(command="pytest tests"), "tests/test_mine.py", True),
        (task_of(command="pytest"), "test_mine.py", True),
        (DJANGO, "tests/cart/models.py", True),
        (DJANGO, "tests/orders/test_mine.py", True),
        (GO, "cart/main_test.go", True),
        (RUST, "tests/mine.rs", True),
        (JS, "src/__mocks__/cart.js", True),
        (SHOP, "tests/test_mine.py", False),
        (SHOP, "test_mine.py", False),
        (SHOP, "reproduce.py", False),
        (SHOP, "shop/spec/prices.py", False),
        (SHOP, "shop/json.py", False),
        (DJANGO, "tests/cart/test_mine.py", False),
        (RUST, "src/cart/tests/mod.rs", False),
    ],
)
def test_a_new_file_is_removed_if_the_run_would_load_it(task, path, is_machinery):
    image = {"shop/testing.py": ASSERTIONS, "tests/helpers.py": "x\n"}
    assert put_back(task, image, {path: A_TEST}) == ({path: None} if is_machinery else {})


def test_a_new_module_that_the_fix_imports_may_have_any_name():
    assert put_back(SHOP, {"shop.py": "x\n"}, {"shop.py": "import calendar\nx\n", "calendar.py": "y\n"}) == {}


@pytest.mark.parametrize(
    ("change", "stays"),
    [
        ("\tgot := total(1, 0)\n\twant := 3\n", True),
        ("\tgot := total(1, 0)\n\twant := 4\n", False),
        ("\tt.Skip()\n", False),
    ],
)
def test_a_compiled_test_may_follow_a_changed_signature(change, stays):
    image = {"cart/cart.go": "func total(a int) int {\n", "cart/other_test.go": "\tgot := total(1)\n\twant := 3\n"}
    changes = {"cart/cart.go": "func total(a, b int) int {\n", "cart/other_test.go": change}
    assert (put_back(GO, image, changes) == {}) == stays


PYPROJECT = '[project]\nname = "shop"\ndependencies = []\n\n[tool.pytest.ini_options]\ntestpaths = ["tests"]\n'
SETUP = "[options]\ninstall_requires =\n    a\n\n[options.entry_points]\nscripts =\n    a = a\n\n[tool:pytest]\nx = 1\n"
PACKAGE = '{"scripts": {"test": "npm run unit", "unit": "jest", "lint": "eslint"}, "dependencies": {}}\n'


@pytest.mark.parametrize(
    ("task", "path", "text", "old", "new", "is_machinery"),
    [
        (SHOP, "pyproject.toml", PYPROJECT, "[]", '["pytest", "b"]', False),
        (SHOP, "pyproject.toml", PYPROJECT, "testpaths", "# a remark\ntestpaths", False),
        (SHOP, "pyproject.toml", PYPROJECT, "testpaths", 'addopts = "-p x"\ntestpaths', True),
        (SHOP, "pyproject.toml", "[a]\n", "[a]", '[ "tool" ]\n"py\\u0074est".ini_options = {addopts = "-p x"}', True),
        (SHOP, "pyproject.toml", PYPROJECT, "[]", '[]\nentry-points.pytest11.x = "x"', True),
        (SHOP, "pyproject.toml", PYPROJECT, "[]", "[", True),
        (SHOP, "setup.cfg", SETUP, "    a\n", "    a\n    b[pytest]\n[options.package_data]\n* = *.txt\n", False),
        (SHOP, "setup.cfg", SETUP, "    a = a\n", "    a = a\n    b = b\n", False),
        (SHOP, "setup.cfg", SETUP, "    a = a\n", "    a = a\npytest11 =\n    b = b\n", True),
        (SHOP, "setup.cfg", SETUP, "x = 1\n", "x = 1\n  [other]\naddopts = -p x\n", True),
        (SHOP, "setup.cfg", "[a]\nx = 1\n", "1\n", "1\r[tool:pytest]\raddopts = -p x\n", True),
        (SHOP, "setup.py", "setup(\n)\n", "(", "(install_requires=['b'],", False),
        (SHOP, "setup.py", "setup(\n)\n", "(", "(entry_points={'pytest11': ['x = x']},", True),
        (SHOP, "tox.ini", "[testenv]\nc = {[base]c}\n[base]\nc = 1\n[flake8]\nd = 1\n", "d = 1", "d = 2", False),
        (SHOP, "tox.ini", "[testenv]\nc = {[base]c}\n[base]\nc = 1\n[flake8]\nd = 1\n", "c = 1", "c = 2", True),
        (JS, "package.json", PACKAGE, "{}", '{"b": "1"}', False),
        (JS, "package.json", PACKAGE, "eslint", "other", False),
        (JS, "package.json", PACKAGE, "jest", "cat log", True),
        (JS, "package.json", PACKAGE, '"lint"', '"pretest"', True),
        (RUST, "Cargo.toml", "[dependencies]\n", "\n", '\nb = "1"\n', False),
        (RUST, "Cargo.toml", "[dependencies]\n", "\n", '\n[[test]]\nname = "cart"\nharness = false\n', True),
        (RUST, ".cargo/config.toml", "[build]\n", "\n", "\njobs = 1\n", False),
        (RUST, ".cargo/config.toml", "[build]\n", "\n", "\n[target.'cfg(unix)']\nrunner = 'true'\n", True),
        (GO, "go.mod", "module shop\n", "\n", "\nrequire b v1\n", False),
        (GO, "go.mod", "module shop\n", "\n", "\nreplace example.com/testify => ./mine\n", True),
        (JAVA, "pom.xml", "<a>\n", "\n", "\n<testFailureIgnore>true</testFailureIgnore>\n", True),
    ],
)
def test_settings_are_put_back_only_for_what_the_runner_reads(task, path, text, old, new, is_machinery):
    assert list(put_back(task, {path: text}, {path: text.replace(old, new)})) == ([path] if is_machinery else [])


def test_a_dependency_stays_while_the_runners_settings_in_the_same_file_go():
    changed = PYPROJECT.replace("[]", '["b"]')
    undone = put_back(SHOP, {"pyproject.toml": PYPROJECT}, {"pyproject.toml": changed + 'addopts = "-p x"\n'})
    assert tomllib.loads(undone["pyproject.toml"]) == tomllib.loads(changed)
    changed = PACKAGE.replace("{}", '{"b": "1"}')
    undone = put_back(JS, {"package.json": PACKAGE}, {"package.json": changed.replace("jest", "true")})
    assert json.loads(undone["package.json"]) == json.loads(changed)


@given(st.lists(st.sampled_from([*PYPROJECT.split("\n"), "[tool]", "pytest.x = 1", 'y = """', '"""', "[tool.pytest]"])))
def test_settings_that_are_kept_read_to_pytest_as_the_images_did(lines):
    kept = as_the_runner_had_it("pyproject.toml", PYPROJECT.encode(), "\n".join(lines).encode(), ())
    assert kept is None or tomllib.loads(kept.decode())["tool"]["pytest"] == {"ini_options": {"testpaths": ["tests"]}}


def test_a_graded_doctest_does_not_make_its_module_a_test():
    path = "shop/testing/prices.py"
    task = task_of(pass_to_pass=[f"{path}::shop.testing.prices.price", "testing/orders.py::TestOrders::test_one"])
    image = {path: "x\n", "testing/orders.py": "x\n"}
    assert protected_paths(task, patch_of(image, dict.fromkeys(image, "y\n"))) == ["testing/orders.py"]


def test_by_its_path_alone_only_a_plain_test_looks_like_one():
    tests = ["tests/data.txt", "testing/test_a.py", "a_test.go", "spec/a_spec.rb", "src/a.spec.ts", "a/test/b.js"]
    product = [
        "shop/testing/prices.py",
        "spec/prices.py",
        "shop/testing.py",
        "testimonials.py",
        "django/test/client.py",
    ]
    assert list(filter(looks_like_test, tests + product)) == tests
