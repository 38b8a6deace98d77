"""What tests need that only the fix introduces."""

import difflib
import random
import re

import pytest

from harness.tasks.code.facts import Kind
from harness.tasks.code.needs import Need, needs, unstated

CART = '''\
"""A cart."""


class Cart:
    def __init__(self):
        self.items = []

    def total(self):
        """The sum of the prices."""
        if not self.items:
            raise ValueError("the cart is empty")
        return sum(self.items)
'''
NEW_CART = '''\
"""A cart."""

MAX_ITEMS = 17


class Cart:
    def __init__(self):
        self.items = []
        self.coupon_code = None

    def total(self, *, with_tax: bool = True):
        """The sum of the prices, and never a negative price."""
        if not self.items:
            raise ValueError("the cart is empty")
        return sum(self.items) * _rate(with_tax)

    def add(self, price):
        if price < 0:
            raise PriceError(f"{price} is a negative price, which no shop asks")
        return {"line_count": 1, "unread_key": 2}


class PriceError(ValueError):
    pass


def _rate(with_tax):
    return 1.2


def for_later():
    pass
'''
TESTS = """\
from shop.cart import MAX_ITEMS, Cart, PriceError
from shop.tax import vat


def test_add():
    cart = Cart()
    assert cart.add(1)["line_count"] == 1, "unread_key"
    assert cart.total(with_tax=False) < MAX_ITEMS
    assert cart.coupon_code is None
    with pytest.raises(PriceError, match=r"-\\d+ is a negative price"):
        cart.add(-1)
    with pytest.raises(ValueError, match="the cart is empty"):
        Cart().total()


def test_not_graded():
    shop.cart.for_later()
"""


def diff(path: str, before: str, after: str) -> str:
    old = f"a/{path}" if before else "/dev/null"
    return "".join(
        difflib.unified_diff(before.splitlines(keepends=True), after.splitlines(keepends=True), old, f"b/{path}")
    )


FIX = diff("shop/cart.py", CART, NEW_CART) + diff("shop/tax.py", "", "def vat(price, rate=0.2):\n    return 0\n")
TEST_PATCH = diff("tests/test_cart.py", "", TESTS)
GRADED = ["tests/test_cart.py::test_add"]


@pytest.mark.parametrize("read", [None, {"shop/cart.py": CART}.get, lambda _: "another file\n"])
def test_lists_what_the_graded_tests_use_and_nothing_else(read):
    assert needs(TEST_PATCH, FIX, GRADED, read) == [
        Need(Kind.VARIABLE, "MAX_ITEMS", "shop/cart.py"),
        Need(Kind.ATTRIBUTE, "coupon_code", "shop/cart.py", "Cart"),
        Need(Kind.PARAMETER, "with_tax", "shop/cart.py", "Cart.total", "def total(self, *, with_tax: bool=...)"),
        Need(Kind.METHOD, "add", "shop/cart.py", "Cart", "def add(self, price)"),
        Need(Kind.CLASS, "PriceError", "shop/cart.py", "", "class PriceError(ValueError)"),
        Need(Kind.MODULE, "shop.tax", "shop/tax.py"),
        Need(Kind.FUNCTION, "vat", "shop/tax.py", "", "def vat(price, rate=...)"),
        Need(Kind.STRING, "is a negative price", "shop/cart.py"),
        Need(Kind.STRING, "line_count", "shop/cart.py"),
    ]


def test_the_statement_or_the_repository_may_give_a_need():
    statement = "Add `shop/tax.py` with vat(). A PriceError says that it Is a\nnegative price. See with_taxes."
    repository = ["# TODO: MAX_ITEMS", "we add prices", "line_counts = 0", "order.coupon_code"]

    def search(pattern: str) -> bool:
        return any(re.search(pattern, line) for line in repository)

    left = unstated(needs(TEST_PATCH, FIX, GRADED), statement, search)
    assert [need.name for need in left] == ["with_tax", "add", "line_count"]


@pytest.mark.parametrize(("use", "needed"), [("shop.tax.vat(1)", ["vat"]), ("order = Order()\n    order.vat", [])])
def test_an_objects_member_is_not_a_modules_function(use, needed):
    found = needs(diff("test_tax.py", "", f"def test_it():\n    {use}\n"), FIX, [])
    assert [need.name for need in found] == needed


def test_a_flag_is_needed():
    fix = diff("cli.py", "p = Parser()\n", 'p = Parser()\np.add_argument("--dry-run")\np.add_argument("--unused")\n')
    tests = diff("test_cli.py", "", 'def test_it():\n    run("shop --dry-run")\n')
    assert needs(tests, fix, []) == [Need(Kind.FLAG, "--dry-run", "cli.py")]


@pytest.mark.parametrize(
    ("suffix", "code", "test"),
    [
        ("go", 'func (c *Cart) NetTotal(n int) error {\n\tfail("no such item: %s")', "c.NetTotal(1)"),
        ("rs", "pub fn NetTotal<'a>(n: &'a str) {\n    fail!(\"no such item: {}\");", "NetTotal(1);"),
        ("ts", "export function NetTotal(n = 3) {\n  fail(`no such item: ${n}`)", "NetTotal(1)"),
        ("js", "cart.NetTotal = async (n) => {\n  fail('no such item: ' + n)", "cart.NetTotal(1)"),
        ("java", '  public static int NetTotal(int n) {\n    fail("no such item: " + n);', "Cart.NetTotal(1);"),
        ("rb", '  def NetTotal(n)\n    raise "no such item: #{n}"', "cart.NetTotal(1)"),
    ],
)
def test_other_languages_are_read_as_text(suffix, code, test):
    fix = diff(f"cart.{suffix}", "old\n", f'old\n{code}\n// func Unused() says "only a comment"\n')
    tests = diff(f"cart_test.{suffix}", "", f'{test}\nwant("no such item: pear", "only a comment", Unused)\n')
    assert [need.name for need in needs(tests, fix, [])] == ["NetTotal", "no such item"]


@pytest.mark.parametrize(
    ("code", "signature"),
    [
        ("function rate(n = 17, m) { return 17 * n }", "function rate(n=..., m)"),
        ("cart.rate = (n) => 17 * n", "cart.rate = (n)"),
        ("fun rate(n: Int) = 17 * n", "fun rate(n: Int)"),
        ("fun rate(n: Int): Int = times(17, n)", "fun rate(n: Int): Int"),
        ("def rate = times(17)", "def rate"),
        ("func rate(n interface{}) int { return 17 }", "func rate(n interface{}) int"),
    ],
)
def test_a_signature_holds_nothing_of_the_body(code, signature):
    found = needs(diff("cart.test.js", "", "cart.rate(1)\n"), diff("cart.js", "old\n", f"old\n{code}\n"), [])
    assert [need.signature for need in found] == [signature]


def test_code_that_a_fix_only_keeps_or_removes_is_never_needed():
    chance = random.Random(19)
    lines = NEW_CART.splitlines(keepends=True)
    for _ in range(100):
        start = chance.randrange(len(lines))
        cut = "".join(lines[start : start + chance.randint(1, 20)])
        fix = diff("shop/cart.py", f"x = 1\n{cut}", f"x = 2\n{cut}")
        assert needs(TEST_PATCH, fix, GRADED, {"shop/cart.py": f"x = 1\n{cut}"}.get) == []
        junk = "".join(chance.choices([*FIX.splitlines(keepends=True), '+"""\n', "+(\0\n"], k=30))
        assert all(need.name in junk or need.kind is Kind.MODULE for need in needs(TEST_PATCH, junk, GRADED))


@pytest.mark.parametrize(
    ("fixed", "use", "needed"),
    [
        ("def price(item):\n    return dict(net_sum=1)", 'price(1)["net_sum"]', ["net_sum"]),
        ('def price(item):\n    return {"net_sum": 1}', "price(1) == dict(net_sum=1)", ["net_sum"]),
        ('Sum = namedtuple("Sum", "net, gross")\ndef price(item):\n    return Sum(1, 2)', "price(1).gross", ["gross"]),
        ("def price(item, rebate=0):\n    return 1", "price(1, 2)", ["rebate"]),
        ("def price(item, rebate=0):\n    return 1", "price(1)", []),
        ("def price(renamed):\n    return 1", "price(1)", []),
        ('def price(item):\n    raise E(f"amount {item} is low")', r'raises(match=r"amount -\d+")', ["amount"]),
    ],
)
def test_keys_fields_places_and_single_words_are_needed(fixed, use, needed):
    fix = diff("shop.py", "def price(item):\n    return 0\n", f"{fixed}\n")
    found = needs(diff("test_shop.py", "", f"def test_it():\n    {use}\n"), fix, [])
    assert [need.name for need in found] == needed


@pytest.mark.parametrize(
    ("statement", "is_given"),
    [("Show the total of a cart.", False), ("Add `total`.", True), ("Add total().", True), ("A total method", True)],
)
def test_a_plain_word_is_a_name_only_where_it_is_used_as_one(statement, is_given):
    assert bool(unstated([Need(Kind.METHOD, "total", "cart.py")], statement, lambda _: False)) is not is_given
