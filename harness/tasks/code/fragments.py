"""Makes a syntax tree of Python that may start and end anywhere, as a hunk does."""

import ast
import re
import warnings
from collections.abc import Sequence
from threading import Lock

_LONGEST_STATEMENT = 80
"""In lines. A longer one is read in parts."""
_SCOPE = re.compile(r"(?:async )?(def|class) (\w+)")
_CLAUSE = re.compile(r"(?:else|try|finally|except\b.*|case\b.*|match\b.*):\s*(#.*)?$|el(?=if\b)")
_OPENS_DOCSTRING = re.compile(r"""\s*[rub]?("{3}|'{3})""")
# Neither the filter of warnings nor, in some releases, the parser is safe in threads.
_PARSING = Lock()

Scope = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def parse(lines: Sequence[str], heading: str = "") -> tuple[ast.Module, list[int]]:
    """The tree, and the numbers of the lines that are not in it.

    If the whole does not parse, each statement is parsed alone, and put in its class or function by its indent.
    """
    starts_at_top = not next((line for line in lines if line.strip()), "")[:1].isspace()
    whole = syntax_tree("\n".join(lines).removeprefix("\ufeff")) if starts_at_top else None
    if whole:
        return whole, []
    module = ast.Module([], [])
    scopes: list[tuple[int, ast.Module | Scope]] = [(-1, module)]
    outer = _outer_scope(heading)
    module.body.append(outer)
    scopes.append((0, outer))
    unread = []
    index = _docstring_end(lines)
    while index < len(lines):
        text = lines[index].lstrip()
        if not text or text.startswith("#"):
            index += 1
            continue
        statements, length = _statement(lines[index : index + _LONGEST_STATEMENT])
        if not statements:
            unread.append(index + 1)
        indent = len(lines[index]) - len(text)
        for statement in statements:
            while scopes[-1][0] >= indent:
                scopes.pop()
            parent = scopes[-1][1]
            if isinstance(parent, ast.ClassDef) and parent is outer and indent > 4 and not isinstance(statement, Scope):
                # Too deep for the class's own body: it is in a method whose first line is above the hunk.
                parent = _outer_scope("")
                outer.body.append(parent)
                scopes.append((4, parent))
            parent.body.append(ast.increment_lineno(statement, index))
            if isinstance(statement, Scope):
                statement.body = [node for node in statement.body if not isinstance(node, ast.Pass)]
                scopes.append((indent, statement))
        index += length
    return module, unread


def _outer_scope(heading: str) -> Scope:
    """A stand-in, at line 0, for the class or function that the fragment starts in. Its name may be unknown."""
    match = _SCOPE.match(heading)
    is_class = match and match[1] == "class"
    tree = syntax_tree("class _(_): pass" if is_class else "def _(): pass")
    scope = tree and tree.body[0]
    assert isinstance(scope, Scope)
    scope.name = match[2] if match else ""
    scope.body = []
    return ast.increment_lineno(scope, -1)


def _docstring_end(lines: Sequence[str]) -> int:
    """How many of the first lines are the end of a docstring that began above them."""
    for index, line in enumerate(lines):
        if '"""' not in line:
            continue
        above = next((text.rstrip() for text in reversed(lines[:index]) if text.strip()), "")
        if line.strip() == '"""':
            return 0 if above.endswith((":", "(", ",", "\\")) else index + 1
        closes = line.count('"""') == 1 and re.search(r'[\w.]"""$', line) and not _OPENS_DOCSTRING.match(line)
        return index + 1 if closes else 0
    return 0


def _statement(lines: Sequence[str]) -> tuple[list[ast.stmt], int]:
    """The shortest statement that starts at the first line, and its length. A block is left without its body."""
    first = lines[0].lstrip().removeprefix("@")
    if clause := _CLAUSE.match(first):
        first = first[2:] if clause[0] == "el" else "pass"
    text = ""
    for length, line in enumerate([first, *lines[1:]], 1):
        text += f"{line}\n"
        if tree := syntax_tree(text) or syntax_tree(f"{text} pass"):
            return tree.body, length
        if length == 1 and not re.search(r"""[(\[{\\]|"{3}|'{3}""", first):
            break
    # The hunk may end inside a signature, whose name is still worth having.
    if scope := _SCOPE.match(first):
        tree = syntax_tree(f"{first}\n): pass") or syntax_tree(f"{scope[0]}(): pass")
        return (tree.body if tree else []), 1
    return [], 1


def syntax_tree(text: str) -> ast.Module | None:
    """None unless this interpreter can parse the text. It warns of no odd escape, and any thread may call it."""
    with _PARSING, warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(text)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None
