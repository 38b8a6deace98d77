"""Compiles a test function again, with calls to the witness around its checks.

The file, its bytecode and every line number stay as they are. No call adds a frame between a test and what it calls,
or a name to its locals: each callback is a constant of the new code, and returns the operation for the test to run.
"""

import _ast
from _ast import (
    AST,
    Assert,
    Assign,
    AsyncFunctionDef,
    AsyncWith,
    Attribute,
    BinOp,
    Call,
    ClassDef,
    Compare,
    Constant,
    ExceptHandler,
    Expr,
    FunctionDef,
    ImportFrom,
    Lambda,
    Load,
    Name,
    Not,
    Pass,
    PyCF_ONLY_AST,
    Raise,
    Return,
    Sub,
    Try,
    UnaryOp,
    With,
    Yield,
)

from .isolation import CODE, TYPE_CHECKING, pin_builtins

if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterator, Mapping
    from types import CodeType
    from typing import Any

pin_builtins(globals())

FUNCTIONS = (FunctionDef, AsyncFunctionDef)
_PLACEHOLDER = "\0witness "
_OTHER_ASSERTIONS = ("warns", "fnmatch_lines", "re_match_lines", "no_fnmatch_line", "no_re_match_line")
_COMPARISONS = ("__eq__", "equal", "equiv", "identical", "allclose", "isclose")
_POSITION = ("lineno", "col_offset", "end_lineno", "end_col_offset")
_BLOCKS = (_ast.stmt, ExceptHandler)


def parse(source: bytes, filename: str) -> "Any":
    return compile(source, filename, "exec", PyCF_ONLY_AST, True)


def functions_in(node: "Any") -> "Iterator[Any]":
    for child in _children(node):
        if isinstance(child, FUNCTIONS):
            yield child
        if isinstance(child, _BLOCKS):
            yield from functions_in(child)


def called_names(function: "Any") -> "set[str]":
    """What it calls by a bare name, or on `self`."""
    callees = (node.func for node in _walk(function) if isinstance(node, Call))
    return {
        _name_of(callee)
        for callee in callees
        if isinstance(callee, Name) or (isinstance(callee, Attribute) and _name_of(callee.value) in ("self", "cls"))
    }


def imported_names(tree: "Any") -> "dict[str, tuple[str, str]]":
    """For each name that a module's `from` lines bind, the module that it is from and its name there."""
    lines = (node for node in tree.body if isinstance(node, ImportFrom) and not node.level)
    return {alias.asname or alias.name: (str(line.module), alias.name) for line in lines for alias in line.names}


def has_assertions(function: "Any") -> bool:
    return any(isinstance(node, Assert) or _is_assertion(node) for node in _walk(function))


def names_a_comparison(name: str) -> bool:
    return "assert" not in name.lower() and any(word in name.lower() for word in _COMPARISONS)


def compile_instrumented(
    tree: "Any",
    filename: str,
    tests: "Collection[Any]",
    helpers: "Collection[Any]",
    callbacks: "Mapping[str, object]",
    rewrite: "Callable[[Any], None]",
) -> "list[CodeType]":
    """The new code of the `tests` and `helpers`, which are nodes of `tree`. `rewrite` is pytest's turn at the tree."""
    chosen = {*tests, *helpers}
    _keep_only(tree, chosen)
    # These are told apart first, since pytest's rewriting leaves no `assert`, and many more nodes.
    checking = {node for function in chosen for node in functions_in(function) if has_assertions(node)} - chosen
    blocks = [node for function in chosen for node in _walk(function) if isinstance(node, (With, AsyncWith))]
    # The body of a context manager's own `with` is its caller's, which is watched there.
    expects_error = {block: _expects_error(block) for block in blocks if not _yields(block)}
    early = {node for test in tests for node in _early_returns(test)} - {test.body[-1] for test in tests}
    rewrite(tree)
    for function in chosen:
        _wrap_checks(function, filename.rpartition("/")[2], checking, expects_error, early)
        if function in tests:
            _wrap_ends(function)
    starts = {(function.name, line) for function in chosen for line in _first_lines(function)}
    codes = _codes_in(compile(tree, filename, "exec", 0, True))
    return [_with_callbacks(code, callbacks) for code in codes if (code.co_name, code.co_firstlineno) in starts]


def _wrap_checks(
    function: "Any", file: str, checking: "Collection[Any]", blocks: "Mapping[Any, bool]", early: "Collection[Any]"
) -> None:
    # pytest's rewriting puts each method in a variable before it calls it.
    aliases: dict[str, str] = {}

    def visit(node: "Any") -> "Any":
        if isinstance(node, Assign) and _name_of(node.targets[0]).startswith("@py_assert"):
            aliases[_name_of(node.targets[0])] = _name_of(node.value)
        if not node._fields or isinstance(node, Name) or _explains_a_failure(node):
            return node
        # Code that a test only hands to the product may be pickled or inspected there.
        if isinstance(node, (Lambda, ClassDef)) or (isinstance(node, FUNCTIONS) and node not in checking):
            return node
        visit_children(node)
        site = f"{file}:{getattr(node, 'lineno', 0)}"
        if node in blocks:
            _wrap_block(node, site, expects_error=blocks[node])
        elif node in early:
            node.value = _callback(node, "returned_early", site, node.value)
        elif isinstance(node, _ast.expr):
            return _wrapped_expression(node, site, aliases)
        return node

    def visit_children(node: "Any") -> None:
        for field in ("body",) if isinstance(node, FUNCTIONS) else node._fields:
            value = getattr(node, field, None)
            if isinstance(value, list):
                value[:] = [visit(item) if isinstance(item, AST) else item for item in value]
            elif isinstance(value, AST):
                setattr(node, field, visit(value))

    visit_children(function)


def _wrap_ends(function: "Any") -> None:
    last = function.body[-1]
    names = [argument.arg for argument in function.args.args]
    holder = _at(last, Name("self", Load())) if names[:1] == ["self"] else None
    arguments = [_at(last, Name(name, Load())) for name in names]
    title = function.body[:1] if _is_docstring(function.body[0]) else []
    body = function.body[len(title) :] or [_at(last, Pass())]
    began = _statement(body[0], "enter", function.name, holder, *arguments)
    wrapped = Try(body, [_handler(last, "raised")], [], [_statement(last, "leave")])
    function.body = [*title, began, _at(body[0], wrapped)]


def _early_returns(node: "Any") -> "Iterator[Any]":
    """The `return` statements that end a branch which has checked nothing."""
    for field in ("body", "handlers", "orelse", "finalbody", "cases"):
        block = getattr(node, field, ())
        for place, child in enumerate(block):
            if isinstance(child, Return) and not any(map(has_assertions, block[:place])):
                yield child
            elif not isinstance(child, (*FUNCTIONS, ClassDef)):
                yield from _early_returns(child)


def _wrap_block(block: "Any", site: str, expects_error: bool) -> None:
    """Wraps the body of a `with`, whose context manager can swallow a failure, or overlook that none came."""
    first, last = block.body[0], block.body[-1]
    if expects_error:
        wrapped = Try(block.body, [_handler(last, "check")], [_statement(last, "nothing_raised", site)], [])
    else:
        wrapped = Try(block.body, [_handler(last, "swallowed", site)], [], [])
    block.body = [_at(first, wrapped)]


def _wrapped_expression(node: "Any", site: str, aliases: "Mapping[str, str]") -> "Any":
    callee = _name_of(node.func) if isinstance(node, Call) else ""
    if isinstance(node, Compare) and len(node.ops) == 1:
        relation = type(node.ops[0]).__name__
        if relation in ("Is", "IsNot"):
            return node
        operation = _run(node, _callback(node, "operator", site, relation, node.left, node.comparators[0]))
        return _at(node, UnaryOp(Not(), operation)) if relation == "NotIn" else operation
    if isinstance(node, Compare):
        node.left, *node.comparators = [
            _callback(side, "operand", site, side) for side in (node.left, *node.comparators)
        ]
    elif isinstance(node, BinOp) and isinstance(node.op, Sub):
        return _run(node, _callback(node, "operator", site, "Sub", node.left, node.right))
    elif isinstance(node, Attribute) and node.attr in ("startswith", "endswith"):
        node.value = _callback(node.value, "operand", site, node.value)
    elif _is_assertion(node) or names_a_comparison(aliases.get(callee, callee)):
        callback = "assertion" if _is_assertion(node) else "comparison"
        call = _callback(node, callback, site, callee, node.func, *node.args)
        call.keywords = node.keywords
        return _run(node, call)
    return node


def _is_assertion(node: "Any") -> bool:
    name = _name_of(node.func) if isinstance(node, Call) else ""
    return name.lstrip("_").startswith("assert") or "raises" in name or name in _OTHER_ASSERTIONS


def _expects_error(block: "Any") -> bool:
    calls = (item.context_expr for item in block.items if isinstance(item.context_expr, Call))
    return any("raises" in _name_of(call.func).lower() for call in calls)


def _yields(block: "Any") -> bool:
    return any(isinstance(node, Yield) for node in _walk(block))


def _explains_a_failure(node: "Any") -> bool:
    """Whether it is pytest's code for the message of a failed `assert`."""
    return isinstance(node, Assign) and _name_of(node.targets[0]).startswith("@py_format")


def _is_docstring(statement: "Any") -> bool:
    return isinstance(statement, Expr) and type(statement.value).__name__ in ("Str", "Constant")


def _name_of(node: "Any") -> str:
    return str(node.attr if isinstance(node, Attribute) else getattr(node, "id", ""))


def _callback(place: "Any", name: str, *args: "Any") -> "Any":
    callee = _at(place, Attribute(_at(place, Constant(_PLACEHOLDER + name)), "__call__", Load()))
    nodes = [arg if isinstance(arg, AST) else _at(place, Constant(arg)) for arg in args]
    return _at(place, Call(callee, nodes, []))  # type: ignore[arg-type]


def _run(place: "Any", operation: "Any") -> "Any":
    return _callback(place, "done", _at(place, Call(operation, [], [])))


def _statement(place: "Any", name: str, *args: "Any") -> "Any":
    return _at(place, Expr(_callback(place, name, *args)))


def _handler(place: "Any", name: str, *args: "Any") -> "Any":
    return _at(place, ExceptHandler(None, None, [_statement(place, name, *args), _at(place, Raise(None, None))]))


def _at(place: "Any", node: "Any") -> "Any":
    """Gives a new node the position of an old one."""
    for name in _POSITION:
        if hasattr(place, name):
            setattr(node, name, getattr(place, name))
    return node


def _keep_only(node: "Any", chosen: "Collection[Any]") -> bool:
    """Empties the functions and classes that hold nothing chosen, which would only cost time. True if `node` does."""
    if node in chosen:
        return True
    holds = [_keep_only(child, chosen) for child in _children(node) if isinstance(child, _BLOCKS)]
    if isinstance(node, (*FUNCTIONS, ClassDef)) and not any(holds):
        node.body, node.decorator_list = [_at(node, Pass())], []
    return any(holds)


def _first_lines(function: "Any") -> "set[int]":
    return {node.lineno for node in (function, *function.decorator_list)}


def _children(node: "Any") -> "Iterator[Any]":
    for field in node._fields:
        value = getattr(node, field, None)
        for item in value if isinstance(value, list) else (value,):
            if isinstance(item, AST):
                yield item


def _walk(node: "Any") -> "Iterator[Any]":
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        pending += _children(node)


def _codes_in(code: "CodeType") -> "Iterator[CodeType]":
    for constant in code.co_consts:
        if type(constant) is CODE:
            yield constant
            yield from _codes_in(constant)


def _with_callbacks(code: "Any", callbacks: "Mapping[str, object]") -> "Any":
    def filled(constant: object) -> object:
        if type(constant) is str and constant.startswith(_PLACEHOLDER):
            return callbacks[constant[len(_PLACEHOLDER) :]]
        return _with_callbacks(constant, callbacks) if type(constant) is CODE else constant

    constants = tuple(map(filled, code.co_consts))
    if hasattr(code, "replace"):
        return code.replace(co_consts=constants)
    before = ("argcount", "kwonlyargcount", "nlocals", "stacksize", "flags", "code")
    after = ("names", "varnames", "filename", "name", "firstlineno", "lnotab", "freevars", "cellvars")
    fields = [[getattr(code, "co_" + name) for name in names] for names in (before, after)]
    return CODE(*fields[0], constants, *fields[1])  # type: ignore[call-arg]
