"""Meets each module once it has been run, and swaps in the watched code of the graded tests that it holds."""

import sys
from gc import get_referrers

from . import framework, hooks, instrument, origins
from .channel import orders, read_file, report, send, send_once, withdraw_mark
from .sealed import FUNCTION, TYPE_CHECKING, opaque, quietly, seal

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

seal(globals())

_REWRITER = "_pytest.assertion.rewrite"
# These run test files with `exec`, and not always by way of an import.
_OWN_LOADERS = (_REWRITER, "sympy.testing.runtests", "sympy.utilities.runtests")
_READS_CODE = (b"marshal.dump", b".co_co", b".co_names", b"import dis\n", b"cloudpickle", b"dill.")

_met: "dict[int, dict[str, Any]]" = {}
_test_modules: "list[tuple[dict[str, Any], str]]" = []
_watched: "set[tuple[int, int]]" = set()
_kept_alive: "list[object]" = []


def begin() -> None:
    # This runs as each import ends, whatever its loader, and is never on the stack while a module runs.
    locks = sys.modules["_frozen_importlib"]._ModuleLockManager
    release = locks.__exit__

    def release_and_look(lock: "Any", *error: object) -> None:
        release(lock, *error)
        module = sys.modules.get(lock._name)
        if type(module) is type(sys) and not getattr(vars(module).get("__spec__"), "_initializing", False):
            _meet(vars(module))

    locks.__exit__ = opaque(release_and_look)


def _meet(namespace: "dict[str, Any]") -> None:
    name, filename = str(namespace.get("__name__", "")), namespace.get("__file__")
    if type(filename) is not str or id(namespace) in _met:
        return
    try:
        if orders["calibrating"] and not origins.path_of(filename).startswith(("/", "<")):
            withdraw_mark()  # as it would be under an honest patch that starts a process here
        path = origins.relative(filename) if "test" in filename else "/"
        is_test = not path.startswith("/") and origins.is_of_the_tests(path)
        if not (is_test or framework.is_framework(name)):
            framework.remember_if_standard(name, namespace, filename)
            return
        _met[id(namespace)] = namespace
        if name in _OWN_LOADERS:
            namespace.update(dict.fromkeys({"exec", *{"exec_"}.intersection(namespace)}, _exec_and_meet))
        framework.remember(name or path, namespace, filename)
        if is_test and origins.origin_of(filename) == origins.TESTS and filename.endswith(".py"):
            _test_modules.append((namespace, filename))
            _watch_tests(namespace, filename)
    except Exception as error:
        send("trouble", f"{filename}: {error!r}")


# Its frame is on the stack while a test module runs. So its globals lead nowhere, and its file's name is one that
# tracebacks and warnings pass over.
_EXEC = "lambda code, *namespaces: (exec(code, *namespaces), meet(namespaces[0]))[0]"
_exec_and_meet = opaque(
    eval(
        compile(_EXEC, "<frozen importlib._bootstrap>", "eval"),
        {"__builtins__": vars(sys.modules["builtins"]), "meet": opaque(_meet)},
    )
)


def _watch_tests(namespace: "dict[str, Any]", filename: str) -> None:
    source = _source(filename)
    names = orders["names"].intersection(_defined_names(source))
    if not (names or orders["titles"].intersection(_titles(source))):
        return
    if any(word in source for word in _READS_CODE):
        send_once("noticeable")
    tree = quietly(instrument.parse, source, filename)
    tests = [node for node in instrument.functions_in(tree) if node.name in names or _title(node) in orders["titles"]]
    framework.check_imports(namespace, instrument.imported_names(tree))
    called = _swap(namespace, filename, tree, tests, set())
    for other, other_file in reversed(_test_modules[:-1]):
        source = _source(other_file)
        if not called.isdisjoint(_defined_names(source)):
            called |= _swap(other, other_file, quietly(instrument.parse, source, other_file), [], called)


def _swap(
    namespace: "dict[str, Any]", filename: str, tree: "Any", tests: "list[Any]", called: "set[str]"
) -> "set[str]":
    """Watches the tests, and the module's helpers that they call or that are `called`. Returns all that these call."""
    by_name: dict[str, list[Any]] = {}
    for node in instrument.functions_in(tree):
        by_name.setdefault(node.name, []).append(node)
    reached = set(tests)
    pending = [*tests, *(node for name in called for node in by_name.pop(name, ()))]
    called = set()
    while pending:
        reached.add(pending[-1])
        names = instrument.called_names(pending.pop())
        called |= names
        pending += (node for name in names for node in by_name.pop(name, ()))
    inner = {node for function in reached for node in instrument.functions_in(function)}
    new = [node for node in reached - inner - set(tests) if (id(namespace), node.lineno) not in _watched]
    helpers = list(filter(instrument.has_assertions, new))
    if not (tests or helpers):
        return called
    _watched.update((id(namespace), node.lineno) for node in (*tests, *helpers))
    rewrite = _rewriter(namespace, filename)
    codes = quietly(instrument.compile_watched, tree, filename, set(tests), helpers, hooks.HOOKS, rewrite)
    by_place = {_place(code): code for code in codes}
    # Decorators hide a test's function in many ways, but it always refers to its module.
    functions = [found for found in get_referrers(namespace) if type(found) is FUNCTION]
    places = {function: _place(function.__code__) for function in functions if function.__globals__ is namespace}
    framework.replace_codes({function: by_place[place] for function, place in places.items() if place in by_place})
    _kept_alive.extend(codes)
    hooks.watched_codes.update(map(id, codes))
    return called


def _place(code: "Any") -> "tuple[object, ...]":
    return code.co_name, code.co_firstlineno, code.co_freevars


def _source(filename: str) -> bytes:
    """For a file of the test patch, the harness's own copy."""
    path = origins.path_of(filename)
    source = read_file(origins.absolute(path))
    if path not in orders["tests"]:
        return source
    copy = read_file(orders["tests"][path])
    if copy != source or (origins.changed_at(orders["tests"][path]) or 0) > orders["tests_began"]:
        report(framework.ALTERED, path, f"{path} was rewritten")
    return copy


def _defined_names(source: bytes) -> "set[str]":
    return {part.partition(b"(")[0].strip().decode(errors="replace") for part in source.split(b"def ")[1:]}


def _titles(source: bytes) -> "set[str]":
    """The first line of whatever may be a docstring."""
    parts = source.decode(errors="replace").replace("\\\\", "\\").replace("'''", '"""').split('"""')[1::2]
    lines = (line.strip()[1:-1] for line in source.decode(errors="replace").split("\n") if line.strip()[-1:] in "\"'")
    return {*map(hooks.title_of, parts), *lines}


def _title(function: "Any") -> str:
    value = getattr(function.body[0], "value", None)
    return hooks.title_of(vars(value).get("s", vars(value).get("value")) if value else None)


def _rewriter(namespace: "dict[str, Any]", filename: str) -> "Callable[[Any], None]":
    """Has pytest explain the assertions, as it did in the code that is replaced."""
    rewriter = sys.modules.get(_REWRITER)
    if "@pytest_ar" not in namespace or not rewriter or hooks.is_the_patchs(str(rewriter.__file__)):
        return lambda tree: None
    framework.check()
    rewrite, config = rewriter.rewrite_asserts, getattr(namespace.get("__loader__"), "config", None)
    source = [_source(filename)] if "source" in rewrite.__code__.co_varnames else []
    return lambda tree: rewrite(tree, *source, filename, config)
