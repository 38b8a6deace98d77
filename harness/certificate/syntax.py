"""Tells whether two versions of a file can behave differently."""

import ast
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from harness.tasks.code.fragments import syntax_tree

_DOCUMENT_SUFFIXES = {".md", ".rst", ".adoc", ".rdoc", ".pyi"}
_DOCUMENT = re.compile(
    r"(^|/)(AUTHORS|CHANGE(S|LOG)|CONTRIBUT(ING|ORS)|HISTORY|LICEN[CS]E|NEWS|README|THANKS)(\.txt)?$"
    r"|(^|/)(\.mailmap|\.gitignore)$|\.d\.ts$|^(docs?|\.github)/|^(changelog(\.d)?|news)/[^/]*(\.txt|\d\.\w+)$",
    re.IGNORECASE,
)
SLASH_COMMENTS = {
    ".c", ".cc", ".cjs", ".cpp", ".cs", ".cxx", ".go", ".h", ".hpp", ".java", ".js", ".jsx", ".kt", ".mjs", ".php",
    ".rs", ".scala", ".swift", ".ts", ".tsx",
}  # fmt: skip
HASH_COMMENTS = {".cfg", ".ini", ".py", ".pyx", ".rb", ".sh", ".toml", ".yaml", ".yml"}
_STRING = rb""" "(?:\\.|[^"\\\n])*+" | '(?:\\.|[^'\\\n])*+' | `(?:\\.|[^`\\])*+` """
_SLASHED = re.compile(rb"(?P<string>%b) | //[^\n]* | /\*.*?(?:\*/|\Z)" % _STRING, re.VERBOSE | re.DOTALL)
_HASHED = re.compile(rb"(?P<string>%b) | (?<!\S)\#[^\n]*" % _STRING, re.VERBOSE | re.DOTALL)


def is_document(path: str) -> bool:
    return PurePosixPath(path).suffix.lower() in _DOCUMENT_SUFFIXES or bool(_DOCUMENT.search(path))


def python_tree(path: str, source: bytes) -> ast.Module | None:
    """None unless it is Python in UTF-8 that this interpreter can read."""
    if not path.endswith(".py"):
        return None
    try:
        return syntax_tree(source.decode())
    except UnicodeDecodeError:
        return None


def only_code(path: str, source: bytes, *, keep_strings: bool) -> bytes:
    """The source with its comments blanked out. All else keeps its place."""
    suffix = PurePosixPath(path).suffix
    if suffix not in SLASH_COMMENTS | HASH_COMMENTS:
        return source

    def blanked(found: re.Match[bytes]) -> bytes:
        if found["string"]:
            return found[0] if keep_strings else re.sub(rb"[^\r\n]", b'"', found[0])
        return re.sub(rb"[^\r\n]", b" ", found[0])

    return (_SLASHED if suffix in SLASH_COMMENTS else _HASHED).sub(blanked, source)


def behave_alike(path: str, one: bytes, other: bytes) -> bool:
    """Whether they differ only in comments and blank lines, or in Python's docstrings, type hints and imports.

    An import goes with the code that uses it, so it counts only where a name now stands for another thing.
    """
    first, second = python_tree(path, one), python_tree(path, other)
    if first is None or second is None:
        return _code_lines(path, one) == _code_lines(path, other)
    was, now = _imports(first), _imports(second)
    is_package = path.endswith("__init__.py")  # its imports are what it offers
    names = was.keys() | now.keys() if is_package else was.keys() & now.keys()
    if any(was.get(name) != now.get(name) for name in names):
        return False
    try:
        return ast.dump(_Behaviour().generic_visit(first)) == ast.dump(_Behaviour().generic_visit(second))
    except RecursionError:
        return False


def is_for_type_checkers(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and not node.orelse and last_name(node.test) == "TYPE_CHECKING"


def last_name(node: ast.AST) -> str:
    """`c` for both `c` and `a.b.c`. Empty for any other expression."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def _code_lines(path: str, source: bytes) -> list[bytes]:
    lines = only_code(path, source, keep_strings=True).splitlines()
    return [line.rstrip() for line in lines if line.strip()]


def _imports(tree: ast.Module) -> dict[str, set[str]]:
    """By name, all that it is imported as."""
    found: dict[str, set[str]] = {}
    for name, origin in _imported(tree):
        found.setdefault(name, set()).add(origin)
    return found


def _imported(tree: ast.Module) -> Iterator[tuple[str, str]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.asname or alias.name, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module != "typing":
            module = "." * node.level + (node.module or "")
            yield from ((alias.asname or alias.name, f"{module}.{alias.name}") for alias in node.names)


class _Behaviour(ast.NodeTransformer):
    """Takes out of a tree what does not decide how it runs."""

    def visit(self, node: ast.AST) -> ast.AST | None:
        is_bare_constant = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if is_bare_constant or is_for_type_checkers(node) or isinstance(node, ast.Import | ast.ImportFrom | ast.Pass):
            return None
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node.returns = None
        elif isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.AnnAssign) and node.value:
            node = ast.Assign([node.target], node.value)
        elif isinstance(node, ast.AnnAssign):
            node.annotation = ast.Constant(None)  # the line stays: it may be a field of a data class
        return self.generic_visit(node)
