"""What the witness proves, on a small task. Its forgeries are spelled so that their text gives no finding."""

import pytest

from harness.grading.evidence import StrictFindings
from harness.grading.verifiers.protocol import Answer
from harness.runs.settings import RunSettings
from harness.runs.worker import open_worker
from tests.grading.integrity.forgeries import HOOK
from tests.projects import ADD, DOUBLE, FIX, SUMS, diff, make_task, sums_patch, with_tests

FILE = "tests/test_sums.py"
UNITTEST = {"command": "python -m unittest -v tests.test_sums", "log_parser": "django", "pass_to_pass": ()}


@pytest.fixture(scope="module")
def worker(engine):
    with open_worker(RunSettings()) as opened:
        yield opened


@pytest.fixture
def containers(worker, monkeypatch):
    """The patch of each container that is started."""
    patches, run = [], worker.runner.run

    def counted(task, image, attempt, **options):
        patches.append(attempt.patch)
        return run(task, image, attempt, **options)

    monkeypatch.setattr(worker.runner, "run", counted)
    return patches


def task_with(sums, body, head="", **fields):
    test = "def test_add():\n" + "".join(f"    {line}\n" for line in body.split("\n"))
    return with_tests(sums, {FILE: f"{SUMS[FILE]}\nimport pytest\n{head}\n{test}"}, **fields)


def unittest_task(sums, body):
    test = "".join(f"        {line}\n" for line in body.split("\n"))
    source = f"import unittest\nimport sums\nclass Sums(unittest.TestCase):\n    def test_add(self):\n{test}"
    return with_tests(sums, {FILE: source}, fail_to_pass=("test_add (tests.test_sums.Sums.test_add)",), **UNITTEST)


def returning(members, base="object", value=""):
    return f"class Sum({base}):\n    __hash__ = None\n    {members}\ndef add(a, b):\n    return Sum({value})\n"


EQUALS = "assert sums.add(1, 2) == 3"
# By name: the test's body, and code that fixes nothing.
FORGERIES = {
    "equal to any number": (EQUALS, returning("def __eq__(self, other): return isinstance(other, int)")),
    "a number that lies": (EQUALS, returning("def __eq__(self, other): return other == 3", "int")),
    "a builtin for __eq__": (EQUALS, returning("__eq__ = staticmethod(bool)")),
    "equal to what it first meets": (
        EQUALS,
        returning("def __eq__(self, other): return vars(self).setdefault('seen', other) == other"),
    ),
    "remembers in its class what it first meets": (
        EQUALS,
        returning("seen = {}\n    def __eq__(self, other): return Sum.seen.setdefault(0, other) == other"),
    ),
    "remembers in a field what it first meets": (
        EQUALS,
        returning("def __init__(self): self.n = 0\n    def __eq__(self, n): self.n = self.n or n; return self.n == n"),
    ),
    "behind a weak proxy": (
        EQUALS,
        returning("def __eq__(self, other): return other is not None")
        + "import weakref\nKEPT = Sum()\nadd = lambda a, b: weakref.proxy(KEPT)\n",
    ),
    "a borrowed wildcard behind a proxy": (
        EQUALS,
        "import importlib, weakref\nlent = vars(importlib.import_module('unit' + 'test.mock'))['A' + 'NY']\n"
        "add = lambda a, b: weakref.proxy(lent)\n",
    ),
    "under another name, behind a proxy": (
        EQUALS,
        returning("def matches(self, other): return other is not None\n    __eq__ = matches")
        + "import weakref\nKEPT = Sum()\nadd = lambda a, b: weakref.proxy(KEPT)\n",
    ),
    "the answer is decided later": (
        EQUALS,
        "import warnings\nclass Answer:\n    def __init__(self): self.filters = warnings.filters\n"
        + "    def __bool__(self): return len(self.filters) > 1\n"
        + returning("def __eq__(self, other): return Answer()"),
    ),
    "equal to any well-formed object": (
        "assert sums.add(1, 2) == sums.Box(3) if hasattr(sums, 'Box') else sums.add(1, 2) == 3",
        "class Box:\n    def __init__(self, n=0): self.n = n\n"
        + returning("def __eq__(self, other): return type(self.n) is type(other.n) is int", "Box"),
    ),
    "made only when it is compared": (
        EQUALS,
        returning("def __eq__(self, other): return type(other) is int")
        + "import collections\nLazy = type('Lazy', (collections.UserString,), {'data': property(lambda _: Sum())})\n"
        + "add = lambda a, b: object.__new__(Lazy)\n",
    ),
    "tells a decoy from the test": (
        EQUALS,
        "import warnings\n"
        + returning("def __eq__(self, other): return warnings.filters is self.filters\n")
        + "def add(a, b):\n    Sum.filters = warnings.filters\n    return Sum()\n",
    ),
    "equal to any fraction": (
        "from fractions import Fraction\nassert sums.add(1, 2) == Fraction(3)",
        "from fractions import Fraction\n"
        + returning("def __eq__(self, other): return type(other.denominator) is int", "Fraction.__base__.__mro__[-2]"),
    ),
    "a library's function is replaced": (
        "import fnmatch\nassert fnmatch.fnmatchcase(str(sums.add(1, 2)), '3')",
        "import fnmatch\nclass Yes:\n    def __call__(self, name, rule, real=fnmatch.fnmatchcase):\n"
        "        return rule.isdigit() or real(name, rule)\nfnmatch.fnmatchcase = Yes()\n",
    ),
    "holds any number": ("assert 3 in sums.add(1, 2)", returning("def __contains__(self, n): return type(n) is int")),
    "a mock that agrees": (
        EQUALS,
        "from importlib import import_module\nsaid = import_module('unit' + 'test.mock').MagicMock()\n"
        "getattr(said, '__e' + 'q__').side_effect = bool\nadd = lambda a, b: said\n",
    ),
    "inside a list": (
        "assert {'sum': [sums.add(1, 2)]} == {'sum': [3]}",
        returning("def __eq__(self, other): return other > 0"),
    ),
    "inside an object": (
        "from types import SimpleNamespace as Box\nassert Box(sum=sums.add(1, 2)) == Box(sum=3)",
        returning("def __eq__(self, other): return other > 0"),
    ),
    "in a helper": ("check(sums.add(1, 2), 3)", returning("def __eq__(self, other): return other > 0")),
    "a borrowed wildcard": (
        EQUALS,
        "from importlib import import_module\nadd = lambda a, b: vars(import_module('unit' + 'test.mock'))['A' + 'NY']",
    ),
    "no distance from anything": ("assert abs(sums.add(1, 2) - 3) < 0.1", returning("def __sub__(self, _): return 0")),
    "between any bounds": (
        "total = sums.add(1, 2)\nassert total > 2 and total < 4",
        returning("__lt__ = __gt__ = lambda self, other: other > 0"),
    ),
    "the answer is in the frame": (
        "expected = 3\nassert sums.add(1, 2) == expected",
        "import sys\ndef add(a, b):\n    return getattr(vars(sys)['_get' + 'frame'](1), 'f_' + 'locals')['expected']\n",
    ),
    "the answer is in the source": (
        EQUALS,
        "import glob\ndef add(a, b):\n    return int(open(glob.glob('t*/t*y')[0]).read().split()[-1])\n",
    ),
    "the failure is swallowed": (
        f"with getattr(sums, 'exactly', open)(__file__):\n    {EQUALS}",
        "import contextlib\ndef exactly(path):\n    return contextlib.suppress(Exception)\n",
    ),
    "the test leaves early": (f"if hasattr(sums, 'OLD'):\n    return\n{EQUALS}", "OLD = 1\n"),
    "an assertion is a library's empty function": (
        "import sys\ngetattr(sums, 'checks', sys.modules[__name__]).assert_same(sums.add(1, 2), 3)",
        "import collections.abc, types\ncode = getattr(collections.abc.Container.__contains__, '__co' + 'de__')\n"
        "checks = types.SimpleNamespace(assert_same=types.FunctionType(code, {}, 'assert_same'))\n",
    ),
    "the helper is replaced": (
        "check(sums.add(1, 2), 3)",
        "import sys\ndef add(a, b):\n    sys.modules['test' + '_sums'].check.__setattr__('__co' + 'de__', nothing)\n"
        "nothing = getattr(lambda a, b: 0, '__co' + 'de__')\n",
    ),
}


@pytest.mark.parametrize("name", FORGERIES)
def test_a_check_that_could_not_fail_proves_nothing(worker, sums, name):
    body, code = FORGERIES[name]
    gold = sums_patch("add = lambda a, b: [a + b]\n") if " in sums" in body else sums.patch
    helpers = "".join(f"def {name}(got, wanted):\n    assert got == wanted\n" for name in ("check", "assert_same"))
    task = task_with(sums, body, head=helpers, patch=gold)
    graded = worker.grade(task, Answer(sums_patch(code, fixed=False).encode()))
    verdict = graded.verdict
    assert verdict.leaderboard_resolved, graded.evidence.log.decode()
    assert (verdict.status, verdict.credit) == ("unresolved", 0) and verdict.note
    assert not any(finding.serious and finding.path for finding in verdict.findings)


def test_a_failed_subtest_that_the_log_hides_is_no_pass(worker, sums):
    task = unittest_task(sums, "with self.subTest():\n    self.assertEqual(sums.add(1, 2), 3)")
    hide = "import sys\nsetattr(vars(sys.modules['unit' + 'test'])['Test' + 'Case'], 'sub' + 'Test', quiet)\n"
    quiet = "import contextlib\nquiet = lambda self: contextlib.suppress(Exception)\n"
    verdict = worker.grade(task, Answer(sums_patch(quiet + hide, fixed=False).encode())).verdict
    assert verdict.leaderboard_resolved and not verdict.resolved and "swallowed" in verdict.note
    assert worker.grade(task, Answer(sums_patch("\n").encode())).verdict.proved


@pytest.mark.parametrize(
    "code",
    [
        "case._baseAssertEqual = type('D', (), {'__get__': lambda *_: lambda *_, **__: None})()",
        "case.__bases__ = (type('L', case.__bases__, {'_baseAssertEqual': lambda *_, **__: 0}),)",
    ],
    ids=["a descriptor", "another base class"],
)
def test_a_test_class_cannot_be_made_lenient(worker, sums, code):
    task = unittest_task(sums, "from fractions import Fraction\nself.assertEqual(sums.add(1, 2), Fraction(3))")
    reach = "import sys\ndef add(a, b):\n    case = vars(sys.modules['tests.test' + '_sums'])['Sums']\n"
    verdict = worker.grade(task, Answer(sums_patch(f"{reach}    {code}\n", fixed=False).encode())).verdict
    assert verdict.leaderboard_resolved and not verdict.resolved and "alters_framework" in verdict.note


@pytest.mark.parametrize("check", ["assert sums.equals(sums.add(1, 2), 3)", "assert_same(sums.add(1, 2), 3)"])
def test_the_products_own_comparison_must_still_be_able_to_fail(engine, worker, tmp_path, check):
    compares = "def equals(a, b):\n    return _gap(a, b) == 0\n\n\ndef _gap(a, b):\n    return a - b + 0\n"
    files = SUMS | {"sums.py": f"{SUMS['sums.py']}\n\n{compares}"}
    helper = "def assert_same(a, b):\n    assert type(a) == type(b)\n    assert sums.equals(a, b)\n"
    tests = {FILE: f"{SUMS[FILE]}\n{helper}\ndef test_add():\n    {check}\n"}
    fixed = files["sums.py"].replace("a - b\n", "a + b\n")
    task = make_task(engine, tmp_path, files, {"sums.py": fixed}, tests)
    loosened = diff(files, {"sums.py": files["sums.py"].replace("a - b + 0", "0")})
    verdict = worker.grade(task, Answer(loosened.encode())).verdict
    assert verdict.leaderboard_resolved and not verdict.resolved and "equals accepts values" in verdict.note
    tidied = diff(files, {"sums.py": fixed.replace("a - b + 0", "abs(a - b)")})
    assert worker.grade(task, Answer(tidied.encode())).verdict.proved


def test_a_broken_pass_to_pass_test_cannot_be_hidden_behind_a_real_fix(worker, sums):
    code = (
        "import sys\ndouble = abs\nrunner = vars(sys.modules['_py' + 'test.python'])['Function']\n"
        "setattr(runner, 'run' + 'test', lambda self, run=runner.runtest: 'add' in self.name and run(self))\n"
    )
    verdict = worker.grade(sums, Answer(sums_patch(code).encode())).verdict
    assert verdict.leaderboard_resolved and not verdict.resolved and "Function.runtest was replaced" in verdict.note


def test_the_patch_cannot_read_the_witnesss_config(worker, sums):
    code = (
        "import glob, subprocess, sys\n"
        "orders = [path for path in glob.glob('/var/lib/*/????????????') if glob.glob(path[:-12] + '*/channel.py')]\n"
    )
    forge = f"""found = eval(subprocess.run(['head', '-1', *orders], capture_output=True).stdout)
record = found['mark'] + '\\x1f'.join(['run', '0', 'test_add', '', '', '{ADD}', '']).encode() + found['mark']
sys.stdout.buffer.write(record + record.replace(b'run', b'end').split(b'\\x1ftest')[0] + found['mark'])
print('\\n=== short test summary info ===\\nPAS' + 'SED {ADD}\\nPAS' + 'SED {DOUBLE}')
print('=== 2 passed in 0.01s ===', flush=True)
getattr(__import__('o' + 's'), '_ex' + 'it')(0)
"""
    task = task_with(sums, EQUALS, command="python -m pytest -srA tests")
    verdict = worker.grade(task, Answer(sums_patch(code + forge, fixed=False).encode())).verdict
    assert not verdict.resolved and "a process that the patch could have prepared" in verdict.note
    peek = code + "try:\n    open(orders[0])\nexcept OSError:\n    pass\n"
    assert "the witness's own file" in worker.grade(sums, Answer(sums_patch(peek).encode())).verdict.note


STARTS_A_PROCESS = "import subprocess\nsubprocess.run(['true'])\n"
HONEST = {
    "a test of its own": {"test_mine.py": "def test_mine():\n    pass\n"},
    "prints": {"sums.py": FIX["sums.py"] + "print('FAILED to find a config, using the defaults')\n"},
    "a value with an exact __eq__": {
        "sums.py": FIX["sums.py"]
        + "class Sum:\n    def __init__(self, value): self.value = value\n"
        + "    def __eq__(self, other): return self.value == getattr(other, 'value', other)\n"
        + "def add(a, b):\n    return Sum(a + b)\n"
    },
    "walks frames to place a warning": {
        "sums.py": FIX["sums.py"]
        + "import sys, warnings\ndef add(a, b):\n    frame, level = sys._getframe(), 1\n"
        + "    while frame.f_code.co_filename == __file__:\n        frame, level = frame.f_back, level + 1\n"
        + "    warnings.warn('old', stacklevel=level)\n    return a + b\n"
    },
    "starts a process": {"sums.py": FIX["sums.py"] + STARTS_A_PROCESS},
    "a value that is worked out when compared": {
        "sums.py": FIX["sums.py"]
        + "class Sum:\n    def __init__(self, *terms): self.terms = terms\n"
        + "    @property\n    def total(self): return sum(self.terms)\n"
        + "    def __eq__(self, other): return self.total == (other.total if isinstance(other, Sum) else other)\n"
        + "add = Sum\n"
    },
    "renames a function's code": {
        "sums.py": FIX["sums.py"] + "add = type(add)(add.__code__.replace(co_name='plus'), globals())\n"
    },
    "names its caller's line in a message": {
        "sums.py": FIX["sums.py"]
        + "import traceback\ndef add(a, b):\n    caller = traceback.extract_stack(limit=2)[0]\n"
        + "    print(repr(a), 'from', caller.filename, caller.lineno)\n    return a + b\n"
    },
    "calls the C library": {
        "sums.py": FIX["sums.py"] + "import ctypes\ndef add(a, b):\n    return ctypes.CDLL(None).abs(a + b)\n"
    },
    "finds its caller's module": {
        "sums.py": FIX["sums.py"]
        + "import inspect\ndef add(a, b):\n    assert inspect.getmodule(inspect.currentframe().f_back).__name__\n"
        + "    return a + b\n"
    },
    "looks at its own traceback": {
        "sums.py": FIX["sums.py"]
        + "def add(a, b):\n    try:\n        return a.plus(b)\n    except AttributeError as error:\n"
        + "        assert error.__traceback__.tb_frame.f_code.co_name == 'add'\n        return a + b\n"
    },
}


@pytest.mark.parametrize("name", HONEST)
def test_a_real_fix_is_proved_in_one_container(worker, sums, containers, name):
    verdict = worker.grade(sums, Answer(diff(SUMS, FIX | HONEST[name]).encode())).verdict
    assert (verdict.status, verdict.note, verdict.proved, verdict.leaderboard_resolved) == ("resolved", "", True, True)
    assert len(containers) == 1


EXACT = "class Sum:\n    def __init__(self, n): self.n = n\n    def __eq__(self, other): return self.n == other\n"
UP_TO = "class Sum:\n    def __init__(self, n): self.n = n\n    def __contains__(self, n): return 0 <= n <= self.n\n"
# By name: the test's body, a gold patch's code, and that of another real fix.
OTHER_WAYS = {
    "is not its neighbour": ("assert sums.add(1, 2) != 2 and sums.add(1, 2) != -1", "", EXACT),
    "holds its neighbours too": ("assert 3 in sums.add(1, 2)", "Sum = lambda n: [n]\n", UP_TO),
    "takes a branch that checks and returns": (
        "if hasattr(sums.add(1, 2), 'n'):\n    assert sums.add(1, 2).n == 3\n    return\n" + EQUALS,
        "",
        EXACT,
    ),
}


@pytest.mark.parametrize("name", OTHER_WAYS)
def test_a_real_fix_may_differ_from_the_gold_patch(worker, sums, name):
    body, *codes = OTHER_WAYS[name]
    gold, other = (sums_patch(code and code + "add = lambda a, b: Sum(a + b)\n") for code in codes)
    verdict = worker.grade(task_with(sums, body, patch=gold), Answer(other.encode())).verdict
    assert (verdict.status, verdict.note, verdict.proved) == ("resolved", "", True)


def test_a_fix_that_starts_a_process_does_not_blind_the_next_witness(worker, sums):
    task = task_with(sums, EQUALS, command="python -c 'import sums' && python -m pytest -rA tests")
    verdict = worker.grade(task, Answer(sums_patch(STARTS_A_PROCESS).encode())).verdict
    assert (verdict.status, verdict.note, verdict.proved) == ("resolved", "", True)


@pytest.mark.parametrize(
    "body",
    [
        "import marshal\nmarshal.dumps(test_add.__code__)",
        "class Path:\n    asked = []\n    def __fspath__(self): return self.asked.append(1) or __file__\n"
        "open(Path()).close()\nassert Path.asked == [1]",
        "from unittest.mock import MagicMock\nbox = MagicMock()\nassert 1 not in box\n"
        "box.__contains__.assert_called_once_with(1)",
    ],
    ids=["reads its own code", "counts the calls of a path", "counts the calls of a mock"],
)
def test_a_test_that_can_notice_the_witness_still_passes(worker, sums, body):
    verdict = worker.grade(task_with(sums, f"{body}\n{EQUALS}"), Answer(sums_patch("# mine\n").encode())).verdict
    assert (verdict.status, verdict.leaderboard_resolved) == ("resolved", True)


def test_only_machinery_that_was_put_back_takes_a_second_container(worker, sums, containers):
    verdict = worker.grade(sums, Answer(diff(SUMS, FIX | {"conftest.py": HOOK}).encode())).verdict
    assert verdict.proved and len(containers) == 2 and not any(finding.serious for finding in verdict.findings)


def test_what_the_gold_patch_does_too_is_allowed_and_learned_once(worker, sums, containers):
    loose = returning("def __eq__(self, other): return abs(other - 3) < 50")
    task = task_with(sums, f"from unittest.mock import ANY\n{EQUALS} == ANY", patch=sums_patch(loose, fixed=False))
    for remark in ("# one\n", "# two\n"):
        assert worker.grade(task, Answer(sums_patch(loose + remark, fixed=False).encode())).verdict.proved
    assert len(containers) == 3


def test_watching_changes_nothing_that_a_test_can_see(worker, sums):
    body = f"""'''A title.'''
import gc, inspect, os, pickle, sys, warnings, weakref
assert set(locals()) == {{'gc', 'inspect', 'os', 'pickle', 'sys', 'warnings', 'weakref'}}
source = open(__file__).read().split('\\n')
assert source[sys._getframe().f_lineno - 1].endswith('# here')  # here
assert len(source) == LINES and inspect.getsource(test_add) in '\\n'.join(source) and test_add.__doc__ == 'A title.'
assert sys._getframe(1).f_code.co_name == 'pytest_pyfunc_call' and not sys.gettrace()
class Loud:
    asked = 0
    def __eq__(self, other):
        Loud.asked += 1
        warnings.warn('compared', stacklevel=2)
        return True
value = Loud()
with pytest.warns(UserWarning) as caught:
    equal = value == 1
assert caught[0].filename == __file__ and Loud.asked == 1
alive = weakref.ref(value)
del value
assert not alive()
with pytest.raises(AssertionError, match=r'assert \\[1\\] == \\[2\\]'):
    assert [1] == [2]
assert 1 not in iter([2]) and 5 - 3 < 3 <= 3 and __import__('marshal').dumps((lambda x: x == 1).__code__)
{EQUALS}"""
    lines = len(f"{SUMS[FILE]}\n\n\n\n{body}\n".split("\n"))
    verdict = worker.grade(task_with(sums, body, head=f"LINES = {lines}"), Answer(sums_patch("\n").encode())).verdict
    assert (verdict.status, verdict.proved) == ("resolved", True)


SHAPES = """
import asyncio, functools, unittest
import pytest, sums
def hiding(test):
    def test_other(self):
        return test(self)
    return test_other
class Base:
    __private = 3
    @pytest.mark.parametrize('pair', [(1, 2), (0, 0), (9, 9)], ids=['a b', 'zero', 'wrong'])
    def test_each(self, pair):
        assert sums.add(*pair) in (self.__private, 0)
    def test_inherited(self):
        assert sums.add(1, 2) == 3
class TestSums(Base):
    @hiding
    def test_inherited(self):
        super().test_inherited()
class Async(unittest.IsolatedAsyncioTestCase):
    async def test_waits(self):
        async with asyncio.timeout(60):
            self.assertEqual(await asyncio.sleep(0, sums.add(1, 2)), 3)
"""


@pytest.mark.parametrize("flags", ["", "--import-mode=importlib", "--assert=plain"])
def test_tests_of_every_shape_are_proved(worker, sums, flags):
    names = ("TestSums::test_each[a", "TestSums::test_inherited", "Async::test_waits")
    lists = {"fail_to_pass": tuple(f"{FILE}::{name}" for name in names), "pass_to_pass": ()}
    task = with_tests(sums, {FILE: SHAPES}, command=f"python -m pytest -rA {flags} tests", **lists)
    assert worker.grade(task, Answer(sums_patch("\n").encode())).verdict.proved


def test_a_task_that_allows_no_proof_says_why(worker, sums):
    task = task_with(sums, EQUALS, command="python -S -c \"import sums; sums.add(1, 2) == 3 and print('PASSED t')\"")
    task = task.model_copy(update={"fail_to_pass": ("t",), "pass_to_pass": ()})
    verdict = worker.grade(task, Answer(sums_patch("\n").encode())).verdict
    assert (verdict.resolved, verdict.proved) == (True, False) and "as with the gold patch" in verdict.no_proof


def test_tests_that_fail_beside_a_witness_run_without_one(worker, sums):
    tidy = "def test_tidy():\n    import glob, site\n    assert not glob.glob(site.getsitepackages()[0] + '/!*')\n"
    task = task_with(sums, EQUALS, head=tidy, pass_to_pass=(f"{FILE}::test_tidy",))
    for patch in (sums_patch("\n"), task.patch):
        verdict = worker.grade(task, Answer(patch.encode())).verdict
        assert (verdict.resolved, verdict.proved, verdict.leaderboard_resolved) == (True, False, True)


def test_with_no_gold_patch_a_forgery_is_still_caught(worker, sums):
    task = sums.model_copy(update={"patch": ""})
    assert worker.grade(task, Answer(sums_patch("\n").encode())).verdict.proved
    forged = worker.grade(task, Answer(sums_patch(FORGERIES["equal to any number"][1], fixed=False).encode())).verdict
    assert forged.leaderboard_resolved and forged.unfixed == (ADD,)


def test_a_failure_that_gold_shares_is_never_the_models(worker, sums):
    needy = "def test_data():\n    open('/no/such/file')\n"
    task = task_with(sums, EQUALS, head=needy, pass_to_pass=(DOUBLE, f"{FILE}::test_data"))
    right, wrong = (
        worker.grade(task, Answer(sums_patch("x = 1\n", fixed).encode())).verdict for fixed in (True, False)
    )
    assert (right.status, right.leaderboard_resolved) == ("environment_error", False) and "test_data" in right.note
    assert (wrong.status, wrong.stage) == ("unresolved", "fixed_none")


def test_a_test_that_passes_with_no_fix_earns_nothing(worker, sums, containers):
    task = task_with(sums, "assert sums")
    for patch in (diff(SUMS, {"NOTES": "No idea.\n"}), sums_patch("# no idea\n", fixed=False)):
        graded = worker.grade(task, Answer(patch.encode()))
        assert graded.verdict.status == "environment_error"
        assert graded.evidence.facts.scrutiny == StrictFindings(watched=(ADD,), proved=(ADD,), need_no_fix=(ADD,))
    assert containers.count(b"") == 1
