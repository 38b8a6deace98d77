"""What is test machinery, and what is the product."""

import pytest

from harness.grading.layout import looks_like_test, protected_paths
from tests.grading.integrity.text_tasks import DJANGO, GO, JAVA, JS, RUBY, RUST, SHOP, patch_of, put_back, task_of

PRICES = '"""Prices for a TestCase; see assert_equal."""\ndef price(item):\n    assert item\n    return 1\n'
ASSERTIONS = "def assert_same(a, b):\n    if a != b:\n        raise ValueError\n"
A_TEST = "def test_it():\n    assert 1\n"
IN_TESTING = task_of("testing/test_cart.py")
BESIDE = task_of("shop/testing/test_cart.py")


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
