"""What a task's tests need that only its gold patch introduces: new names, and literal strings.

An agent sees neither the tests nor gold. So a need that neither the statement nor the repository gives must be guessed.

    unstated(needs(task.test_patch, task.patch, task.fail_to_pass), task.problem_statement, search)

This reads code and runs none. It misses a name that is built at run time, and any value that is not a string.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from harness.tasks.code import python, strings, text
from harness.tasks.code.excerpts import Excerpt, Read, excerpts
from harness.tasks.code.facts import CodeFacts, Definition, Kind

Search = Callable[[str], bool]
"""Says whether a line of the repository, at base_commit, matches a pattern. `git grep -E` and `re` both read it."""

_PYTHON = (".py", ".pyi")
_OTHER_CODE = re.compile(
    r"\.(c|cc|cpp|cs|cxx|go|h|hpp|java|[cm]?[jt]sx?|kt|lua|php|pl|pyx|rb|rs|scala|sh|swift|tcl|vue)$"
)
_NOT_THE_PRODUCT = re.compile(r"(^|/)(docs?|examples?|benchmarks?)/")
_MEMBERS = (Kind.METHOD, Kind.ATTRIBUTE)
_KINDS = "argument|attribute|field|flag|function|key|keyword|method|option|parameter|property|variable"
_AS_A_NAME = (
    rf"""(\w\([^()\n]*|[\w)]\.|--|["'*]|\b({_KINDS}|def|import|called|named) )\bNAME\b"""
    rf"|\bNAME(\(| ?=| ({_KINDS})\b)"
)
_NO_WORD = "[^A-Za-z0-9_]"


@dataclass(frozen=True)
class Need:
    kind: Kind
    name: str
    """For a string, the text that the tests expect."""
    path: str
    """The file in which gold defines it."""
    owner: str = ""
    """The class of a method or an attribute, or the function of a parameter, where it is known."""
    signature: str = ""
    """With no body and no default values."""

    def __str__(self) -> str:
        if self.kind is Kind.STRING:
            return f"string {self.name!r}"
        return f"{self.kind} {self.name}" + (f" of {self.owner}" if self.owner else "")


def needs(test_patch: str, patch: str, fail_to_pass: Sequence[str], read: Read | None = None) -> list[Need]:
    """The names, then the strings. `read` gives a file at base_commit: whole files are read more exactly than hunks."""
    fix = [excerpt for excerpt in excerpts(patch, read) if _is_product(excerpt.path)]
    tests, old_tests = _tests(excerpts(test_patch, read), fail_to_pass)
    sides = [(excerpt, _defined(excerpt, excerpt.before), _defined(excerpt, excerpt.after)) for excerpt in fix]
    old_definitions = {(excerpt.path, *_key(found)) for excerpt, old, _ in sides for found in old.definitions}
    old_strings = {*old_tests.strings, *(string for _, old, _ in sides for string in old.strings)}
    new_strings = [(excerpt.path, string) for excerpt, _, new in sides for string in dict.fromkeys(new.strings)]
    unclaimed = _unclaimed([found for _, _, new in sides for found in new.definitions], tests)
    found: list[Need] = []
    for excerpt, old, new in sides:
        found += _module(excerpt, tests)
        added = [item for item in new.definitions if (excerpt.path, *_key(item)) not in old_definitions]
        found += _names(excerpt.path, added, tests, unclaimed, _given_by_place(old, added, tests))
    found += _strings(new_strings, old_strings, tests)
    return _without_repeats(found)


def unstated(found: Iterable[Need], statement: str, search: Search) -> list[Need]:
    """The needs that neither the statement nor the repository gives."""
    return [need for need in found if not is_stated(need, statement) and not is_in_repository(need, search)]


def is_stated(need: Need, statement: str) -> bool:
    if need.kind is Kind.STRING:
        return strings.holds(_loosely(statement), _loosely(need.name))
    if need.kind is Kind.MODULE:
        return strings.holds(statement, need.name.rpartition(".")[2])
    if re.fullmatch(r"[a-z]+", need.name):  # prose may use a plain word, and not mean it as a name
        code = "\n".join(re.findall(r"```.*?```|`[^`]+`", statement, re.DOTALL))
        return strings.holds(code, need.name) or bool(re.search(_AS_A_NAME.replace("NAME", need.name), statement))
    return strings.holds(statement, need.name.removeprefix("--"))


def is_in_repository(need: Need, search: Search) -> bool:
    """Whether an agent could learn it there. A plain word is in any prose, so it counts only where it is code."""
    name = re.sub(r"[.\[(){*+?|^$\\]", r"\\\g<0>", need.name)
    if need.kind is Kind.MODULE or not re.fullmatch(r"[A-Za-z][a-z]*", need.name):
        return search(f"(^|{_NO_WORD}){name}($|{_NO_WORD})")
    if need.kind is Kind.STRING:
        return search(f"[\"'`]{name}[\"'`]")
    if need.kind is Kind.PARAMETER:
        return search(f"(^|[(,]) *{name}(=|: | = )")
    return search(f"(\\.|(def|class|func|fn|function|type|struct) ){name}($|{_NO_WORD})|(^|{_NO_WORD}){name}\\(")


def _is_product(path: str) -> bool:
    return (path.endswith(_PYTHON) or bool(_OTHER_CODE.search(path))) and not _NOT_THE_PRODUCT.search(path)


def _defined(excerpt: Excerpt, lines: list[str]) -> CodeFacts:
    return python.defined(lines, excerpt.heading) if excerpt.path.endswith(_PYTHON) else text.defined(lines)


def _key(definition: Definition) -> tuple[str, str]:
    return definition.owner, definition.name


def _tests(parts: Iterable[Excerpt], fail_to_pass: Sequence[str]) -> tuple[CodeFacts, CodeFacts]:
    """What the test patch's new lines use, and what its files held before."""
    listed = "\n".join(fail_to_pass)
    names_functions = bool(re.search(r"(^|::|\.)test\w*($|[\[ ])", listed, re.MULTILINE))

    def is_graded(name: str, summary: str) -> bool:
        # unittest names a test by its docstring, if it has one.
        return not names_functions or strings.holds(listed, name) or bool(summary and summary in listed)

    new, old = CodeFacts(), CodeFacts()
    for excerpt in parts:
        after = excerpt.after
        added = [after[number - 1] for number in sorted(excerpt.added)]
        if excerpt.path.endswith(_PYTHON):
            new.add(python.used(after, excerpt.heading, excerpt.added, is_graded))
            old.add(_defined(excerpt, excerpt.before))
        elif _OTHER_CODE.search(excerpt.path):
            new.add(text.used(added))
            old.add(_defined(excerpt, excerpt.before))
        else:  # data, such as a program's expected output
            new.strings += added
            old.strings += excerpt.before
    for string in new.strings:
        if re.fullmatch(r"\w+(\.\w+)+", string):  # as in mock.patch("shop.cart.total")
            module, _, name = string.rpartition(".")
            new.imports.add((module, name))
    return new, old


def _module(excerpt: Excerpt, tests: CodeFacts) -> Iterator[Need]:
    if not excerpt.is_new:
        return
    path = PurePosixPath(excerpt.path)
    parts = path.parent.parts if path.stem in ("__init__", "index") else (*path.parent.parts, path.stem)
    if not parts:
        return
    if excerpt.path.endswith(_PYTHON):
        dotted = ".".join(parts)
        for module, name in sorted(tests.imports):
            for imported in (module, f"{module}.{name}".strip(".")):
                if imported and f".{dotted}".endswith(f".{imported}"):
                    yield Need(Kind.MODULE, imported, excerpt.path)
    elif any("/" in string and PurePosixPath(string).stem == parts[-1] for string in tests.strings):
        yield Need(Kind.MODULE, parts[-1], excerpt.path)


def _given_by_place(old: CodeFacts, added: list[Definition], tests: CodeFacts) -> list[Definition]:
    """The new parameters of old functions that the tests fill with no keyword. One that is only renamed is not new."""
    functions = {f"{found.owner}.{found.name}".lstrip(".") for found in old.definitions}
    places = {(found.owner, found.position) for found in old.definitions}
    return [
        found
        for found in added
        if found.owner in functions
        and (_callee(found), found.position) in tests.positions
        and (found.owner, found.position) not in places
    ]


def _names(
    path: str, added: list[Definition], tests: CodeFacts, unclaimed: set[str], by_place: list[Definition]
) -> Iterator[Need]:
    for definition in added:
        if not _is_used(definition, tests, unclaimed) and definition not in by_place:
            continue
        signature = definition.signature
        if definition.kind is Kind.CLASS and signature:
            constructors = (item for item in added if _key(item) == (definition.name, "__init__"))
            signature = ": ".join([signature, *(item.signature for item in constructors)])
        yield Need(definition.kind, definition.name, path, definition.owner, signature)


def _callee(parameter: Definition) -> str:
    """The name by which its function is called."""
    owner, _, function = parameter.owner.rpartition(".")
    return owner if function in ("__init__", "__new__") else function


def _unclaimed(definitions: list[Definition], tests: CodeFacts) -> set[str]:
    """The keywords of calls that may reach a parameter under another name, through a subclass or **kwargs."""
    direct = {(_callee(found), found.name) for found in definitions if found.kind is Kind.PARAMETER}
    claimed = {keyword for _, keyword in tests.keywords & direct}
    return {keyword for callee, keyword in tests.keywords if "_" in keyword or not callee} - claimed


def _is_used(definition: Definition, tests: CodeFacts, unclaimed: set[str]) -> bool:
    name = definition.name
    if re.fullmatch(r"__\w+__|self|cls|_", name):
        return False
    if definition.kind is Kind.PARAMETER:
        callee = _callee(definition)
        if not callee:
            return any(keyword == name for _, keyword in tests.keywords)
        return (callee, name) in tests.keywords or (name in unclaimed and not callee.startswith("_"))
    if definition.kind is Kind.ATTRIBUTE and (definition.owner, name) in tests.keywords:
        return True  # a field of a dataclass
    if "_" in name and name in tests.strings:
        return True  # as in getattr and monkeypatch.setattr
    if definition.kind in _MEMBERS:
        return name in tests.members or (name in tests.names and name[0].isupper())
    # A variable may hold a module too, but a plain word after one is more likely some object's own.
    after_a_dot = tests.qualified if name.isalpha() and name.islower() else tests.members
    return name in after_a_dot or name in tests.names or any(name == imported for _, imported in tests.imports)


def _strings(added: list[tuple[str, str]], old: set[str], tests: CodeFacts) -> Iterator[Need]:
    """`added` has each new string after its path, and `old` the strings that the patches' files held before."""
    known = "\n".join(" ".join(string.split()) for string in old)
    expected = strings.Expected(tests.strings)
    new_flags = strings.flags(tests.strings) - strings.flags(old)
    names = tests.members | {keyword for _, keyword in tests.keywords}
    for path, string in added:
        if string in old:
            continue
        if strings.is_flag(string):
            if string in new_flags:
                yield Need(Kind.FLAG, string, path)
        elif "_" in string and string in names:  # as in kwargs.pop("max_age")
            yield Need(Kind.STRING, string, path)
        else:
            for part in expected.parts_of(string):
                if part not in old and not (" " in part and strings.holds(known, part)):
                    yield Need(Kind.STRING, part, path)


def _without_repeats(found: list[Need]) -> list[Need]:
    """Without the strings that are only a needed name, or a part of a longer string."""
    names = {need.name for need in found if need.kind is not Kind.STRING}
    texts = {need.name for need in found if need.kind is Kind.STRING}
    kept: dict[tuple[str, ...], Need] = {}
    for need in found:
        if need.kind is not Kind.STRING:
            kept.setdefault((need.path, need.owner, need.name), need)
            continue
        is_a_part = " " in need.name and any(need.name in other for other in texts - {need.name})
        if need.name not in names and not is_a_part:
            kept.setdefault((need.name,), need)
    return list(kept.values())


def _loosely(words: str) -> str:
    return re.sub(r"[\"'`]", "", " ".join(words.split())).casefold()
