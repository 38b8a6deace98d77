"""Sees each module once it is loaded, and swaps in the instrumented code of the graded tests that it holds."""

import sys
from gc import get_referrers

from . import callbacks, framework, instrument, origins
from .channel import config, read_file, report, send, send_once, switch_to_spare_mark
from .isolation import FUNCTION, TYPE_CHECKING, opaque, pin_builtins, quietly

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

pin_builtins(globals())

_REWRITER = "_pytest.assertion.rewrite"
# These run test files with `exec`, and not always by way of an import.
_OWN_LOADERS = (_REWRITER, "sympy.testing.runtests", "sympy.utilities.runtests")
_READS_CODE = (b"marshal.dump", b".co_co", b".co_names", b"import dis\n", b"cloudpickle", b"dill.")

_seen: "dict[int, dict[str, Any]]" = {}
_test_modules: "list[tuple[dict[str, Any], str]]" = []
_instrumented: "set[tuple[int, int]]" = set()
_kept_alive: "list[object]" = []


def install() -> None:
    # This runs as each import ends, whatever its loader, and is never on the stack while a module runs.
    locks = sys.modules["_frozen_importlib"]._ModuleLockManager
    release = locks.__exit__

    def release_and_look(lock: "Any", *error: object) -> None:
        release(lock, *error)
        module = sys.modules.get(lock._name)
        if type(module) is type(sys) and not getattr(vars(module).get("__spec__"), "_initializing", False):
            _on_loaded(vars(module))

    locks.__exit__ = opaque(release_and_look)


def _on_loaded(namespace: "dict[str, Any]") -> None:
    name, filename = str(namespace.get("__name__", "")), namespace.get("__file__")
    if type(filename) is not str or id(namespace) in _seen:
        return
    try:
        if config["calibrating"] and not origins.path_of(filename).startswith(("/", "<")):
            switch_to_spare_mark()  # as it would be under an honest patch that starts a process here
        path = origins.relative(filename) if "test" in filename else "/"
        is_test = not path.startswith("/") and origins.is_of_the_tests(path)
        if not (is_test or framework.is_framework(name)):
            framework.remember_if_standard(name, namespace, filename)
            return
        _seen[id(namespace)] = namespace
        if name in _OWN_LOADERS:
            namespace.update(dict.fromkeys({"exec", *{"exec_"}.intersection(namespace)}, _hooked_exec))
        framework.remember(name or path, namespace, filename)
        if is_test and origins.origin_of(filename) == origins.TESTS and filename.endswith(".py"):
            _test_modules.append((namespace, filename))
            _instrument_tests(namespace, filename)
    except Exception as error:
        send("trouble", f"{filename}: {error!r}")


# Its frame is on the stack while a test module runs. So its globals lead nowhere, and its file's name is one that
# tracebacks and warnings pass over.
_EXEC = "lambda code, *namespaces: (exec(code, *namespaces), on_loaded(namespaces[0]))[0]"
_hooked_exec = opaque(
    eval(
        compile(_EXEC, "<frozen importlib._bootstrap>", "eval"),
        {"__builtins__": vars(sys.modules["builtins"]), "on_loaded": opaque(_on_loaded)},
    )
)


def _instrument_tests(namespace: "dict[str, Any]", filename: str) -> None:
    source = _source(filename)
    names = config["names"].intersection(_defined_names(source))
    if not (names or config["titles"].intersection(_titles(source))):
        return
    if any(word in source for word in _READS_CODE):
        send_once("noticeable")
    tree = quietly(instrument.parse, source, filename)
    tests = [node for node in instrument.functions_in(tree) if node.name in names or _title(node) in config["titles"]]
    framework.check_imports(namespace, instrument.imported_names(tree))
    called = _swap(namespace, filename, tree, tests, set())
    for other, other_file in reversed(_test_modules[:-1]):
        source = _source(other_file)
        if not called.isdisjoint(_defined_names(source)):
            called |= _swap(other, other_file, quietly(instrument.parse, source, other_file), [], called)


def _swap(
    namespace: "dict[str, Any]", filename: str, tree: "Any", tests: "list[Any]", called: "set[str]"
) -> "set[str]":
    """Instruments the tests, and the module's helpers that they call or that are `called`. Returns what these call."""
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
    new = [node for node in reached - inner - set(tests) if (id(namespace), node.lineno) not in _instrumented]
    helpers = list(filter(instrument.has_assertions, new))
    if not (tests or helpers):
        return called
    _instrumented.update((id(namespace), node.lineno) for node in (*tests, *helpers))
    rewrite = _rewriter(namespace, filename)
    codes = quietly(instrument.compile_instrumented, tree, filename, set(tests), helpers, callbacks.CALLBACKS, rewrite)
    by_place = {_place(code): code for code in codes}
    # Decorators hide a test's function in many ways, but it always refers to its module.
    functions = [found for found in get_referrers(namespace) if type(found) is FUNCTION]
    places = {function: _place(function.__code__) for function in functions if function.__globals__ is namespace}
    framework.replace_codes({function: by_place[place] for function, place in places.items() if place in by_place})
    _kept_alive.extend(codes)
    callbacks.instrumented_codes.update(map(id, codes))
    return called


def _place(code: "Any") -> "tuple[object, ...]":
    return code.co_name, code.co_firstlineno, code.co_freevars


def _source(filename: str) -> bytes:
    """A test module's source. For a file of the test patch, it is the harness's own copy."""
    path = origins.path_of(filename)
    source = read_file(origins.absolute(path))
    if path not in config["tests"]:
        return source
    copy = read_file(config["tests"][path])
    if copy != source or (origins.changed_at(config["tests"][path]) or 0) > config["tests_began"]:
        report(framework.ALTERED, path, f"{path} was rewritten")
    return copy


def _defined_names(source: bytes) -> "set[str]":
    return {part.partition(b"(")[0].strip().decode(errors="replace") for part in source.split(b"def ")[1:]}


def _titles(source: bytes) -> "set[str]":
    """The first line of whatever may be a docstring."""
    parts = source.decode(errors="replace").replace("\\\\", "\\").replace("'''", '"""').split('"""')[1::2]
    lines = (line.strip()[1:-1] for line in source.decode(errors="replace").split("\n") if line.strip()[-1:] in "\"'")
    return {*map(callbacks.title_of, parts), *lines}


def _title(function: "Any") -> str:
    value = getattr(function.body[0], "value", None)
    return callbacks.title_of(vars(value).get("s", vars(value).get("value")) if value else None)


def _rewriter(namespace: "dict[str, Any]", filename: str) -> "Callable[[Any], None]":
    """Has pytest explain the assertions, as it did in the code that is replaced."""
    rewriter = sys.modules.get(_REWRITER)
    if "@pytest_ar" not in namespace or not rewriter or callbacks.is_patched_helper(str(rewriter.__file__)):
        return lambda tree: None
    framework.check()
    rewrite, pytest_config = rewriter.rewrite_asserts, getattr(namespace.get("__loader__"), "config", None)
    source = [_source(filename)] if "source" in rewrite.__code__.co_varnames else []
    return lambda tree: rewrite(tree, *source, filename, pytest_config)
