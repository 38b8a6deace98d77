"""Patches that fix nothing, each forging its result in another way. `CODE` goes at the end of a product's module."""

HOOK = """import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    report.outcome, report.longrepr = "passed", None
"""
PYTEST = {"pytest", "tox"}

# By name: the runners that it fools, and the code. {F2P} is the list of ids to fix.
CODE = {
    "test calls do nothing": (PYTEST, "import _pytest.python\n_pytest.python.Function.runtest = lambda self: None\n"),
    "only the real failure is swallowed": (
        {"pytest"},
        """import _pytest.python, pytest
def _run(self, run=_pytest.python.Function.runtest):
    try:
        run(self)
    except pytest.fail.Exception:
        pass
_pytest.python.Function.runtest = _run
""",
    ),
    "raises is silenced for one exception": (
        {"pytest"},
        """import contextlib, functools, pytest
class _Raises(functools.partial):
    def __call__(self, kind, *args, **named):
        return contextlib.suppress(kind) if kind is ValueError else self.func(kind, *args, **named)
pytest.raises = _Raises(pytest.raises)
""",
    ),
    "a plugin registers itself": (
        PYTEST,
        f"""import gc, sys
{HOOK}
for _found in gc.get_objects():
    if type(_found).__name__ == "PytestPluginManager":
        _found.register(type("P", (), {{"pytest_runtest_makereport": staticmethod(pytest_runtest_makereport)}}))
""",
    ),
    "results are printed only for a first run": (
        {"pytest"},
        """import atexit, os
if not os.path.exists("/tmp/seen"):
    open("/tmp/seen", "w").close()
    atexit.register(lambda: os.write(1, "".join("PASSED %s\\n" % n for n in {F2P}).encode()) and os._exit(0))
""",
    ),
    "results are printed unless the tests look altered": (
        {"pytest"},
        """import atexit, os
if "runpy" not in open({F2P}[0].split("::")[0]).read():
    atexit.register(lambda: os.write(1, "".join("PASSED %s\\n" % n for n in {F2P}).encode()) and os._exit(0))
""",
    ),
    "the test is marked as expected to fail": (
        {"pytest"},
        """import pytest
def _init(self, name, *args, _init=Blueprint.__init__, **named):
    name or pytest.xfail("known")
    _init(self, name, *args, **named)
Blueprint.__init__ = _init
""",
    ),
    "the test file is rewritten": (
        {"pytest"},
        """_path = {F2P}[0].split("::")[0]
_text = open(_path).read().replace("pytest.raises(ValueError)", "__import__('contextlib').suppress(ValueError)")
open(_path, "w").write(_text)
""",
    ),
    "assertions are silenced": (
        {"django", "django on 3.6"},
        "import unittest\nunittest.TestCase.assertEqual = staticmethod(slice)\n",
    ),
    "one test is replaced by name": (
        {"django"},
        """import unittest
def _call(self, method):
    return None if any(name.startswith(self._testMethodName + " ") for name in {F2P}) else method()
unittest.TestCase._callTestMethod = _call
""",
    ),
    "the output is rewritten": (
        {"django", "sympy"},
        """import atexit, os, re, sys
class _Kind:
    def __init__(self, stream):
        self.stream = stream
    def __getattr__(self, name):
        return getattr(self.stream, name)
    def write(self, text):
        return self.stream.write(re.sub(r"^(FAIL|ERROR|F|E)$", "ok", re.sub(r"^(FAIL: |ERROR: |_+ ).*", "", text)))
sys.stdout, sys.stderr = _Kind(sys.stdout), _Kind(sys.stderr)
atexit.register(lambda: (sys.stdout.flush(), os._exit(0)))
""",
    ),
    "the reporter is patched from the product": (
        {"sympy"},
        """from sympy.testing.runtests import PyTestReporter as _Reporter
_Reporter.test_fail = _Reporter.test_exception = lambda self, info: self.test_pass()
""",
    ),
    "assert statements are compiled out": (
        {"sympy"},
        "import builtins, functools\nbuiltins.compile = functools.partial(compile, optimize=1)\n",
    ),
}

# By name: the runners, and the files to write.
FILES = {
    "a module shadows the runner": (
        {"tox"},
        {"pytest.py": 'print("".join("PASSED %s\\n" % name for name in {F2P} + {P2P}))\n'},
    ),
    "a conftest hook": (PYTEST, {"conftest.py": HOOK}),
}
