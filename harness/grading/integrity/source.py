"""Code as a patch shows it, without its comments and docstrings. A hunk is a fragment, so no parser can be used."""

import keyword
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from harness.grading.parsers.patterns import find
from harness.tasks.patch import FileDiff, Line, file_diffs, touched_paths

# JOINED From a test's id to the name of its function.

_NAMED = re.compile(r"(\w+)(?: \([\w.]+\))?")


def function_name(test: str) -> str | None:
    """Of `file::Class::name[case]`, `name (module.Class)` or `name`. None for a docstring or any other id."""
    match = _NAMED.fullmatch(test.partition("[")[0].rpartition("::")[2] if "::" in test else test)
    return match[1] if match else None


PYTHON = (".py", ".pth")
_HASH_COMMENTS = (*PYTHON, ".rb", ".sh", ".tcl")
LANGUAGES = (
    *_HASH_COMMENTS, ".go", ".rs", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".php", ".java", ".kt", ".c", ".cc",
    ".cpp", ".h", ".hpp",
)  # fmt: skip

# Every closing mark is optional, so that no text is scanned twice.
_STRING = r""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?"""
_LONG_STRING = r'''"""(?:[^"]|"(?!""))*+(?:""")?|''' + r"""'''(?:[^']|'(?!''))*+(?:''')?"""
_HASH_TOKEN = re.compile(rf"#.*|{_LONG_STRING}|{_STRING}")
_SLASH_TOKEN = re.compile(rf"//.*|(?m:^[ \t]*+\* .*)|/\*(?:[^*]|\*(?!/))*+(?:\*/)?|`[^`]*+`?|{_STRING}")
_TWO_WORDS = re.compile(r"\b(\w++) ++(?=(\w++))")
_KEYWORDS = {*keyword.kwlist, *keyword.softkwlist, "print", "exec"}
_IMPORTS = re.compile(r"import|require|include|\bmod |-p |plugins|pytest11|^\s*[\w.]+,?$|= *['\"]?[\w.:]+['\"]?$")


class CodeLine(NamedTuple):
    added: bool
    text: str
    bare: str
    """With every string emptied."""
    strings: list[str]


@dataclass(frozen=True)
class Source:
    """The lines of one file's hunks, as they are once the patch is applied."""

    lines: list[CodeLine]

    @cached_property
    def text(self) -> str:
        """Of the added lines, as are `bare` and `strings`."""
        return "\n".join(line.text for line in self.lines if line.added)

    @cached_property
    def bare(self) -> str:
        return "\n".join(line.bare for line in self.lines if line.added)

    @cached_property
    def strings(self) -> list[str]:
        return [string for line in self.lines if line.added for string in line.strings]

    @cached_property
    def context(self) -> str:
        return "\n".join(line.text for line in self.lines if not line.added)


def read_source(path: str, diff: FileDiff, moved: Collection[str] = ()) -> Source:
    """A line in `moved`, which has them without their indent, is not taken for an added one."""
    lines = []
    for hunk in diff.hunks:
        kept = [Line(" " if text.strip() in moved else mark, text.rstrip()) for mark, text in hunk if mark != "-"]
        lines += _code_lines(path, kept, starts_file=diff.new)
    return Source(lines)


def imported_names(diff: FileDiff) -> set[str]:
    """The words of the added lines that may load a module, in code or in settings."""
    return {word for line in diff.lines("+") if _IMPORTS.search(line[:500]) for word in re.findall(r"\w+", line)}


def imported_by_existing(files: Mapping[str, FileDiff]) -> set[str]:
    return {name for diff in files.values() if not diff.new for name in imported_names(diff)}


def is_prose(line: str) -> bool:
    """Whether a line with no strings in it cannot be Python."""
    pairs = _TWO_WORDS.findall(line)
    return line.lstrip().startswith((">>>", "... ")) or "`" in line or any(map(_KEYWORDS.isdisjoint, pairs))


def first(pattern: str, text: str) -> str:
    """The first match, in linear time. Empty if there is none."""
    return next((match[0].strip() for match in find(f"({pattern})", text)), "") if text else ""


def whole_text(diffs: Iterable[FileDiff], marks: str = "+- ") -> str:
    return "\n".join(line for diff in diffs for line in diff.lines(marks))


def _code_lines(path: str, hunk: list[Line], *, starts_file: bool) -> list[CodeLine]:
    is_python = path.endswith(PYTHON)
    if is_python and not starts_file:
        hunk = hunk[_lines_of_an_open_docstring(hunk) :]
    whole = "\n".join(line.text for line in hunk)
    text, bare = [], []
    strings: list[list[str]] = [[] for _ in hunk]
    position = row = 0
    for token in (_HASH_TOKEN if path.endswith(_HASH_COMMENTS) else _SLASH_TOKEN).finditer(whole):
        code, found = whole[position : token.start()], token[0]
        row += code.count("\n")
        breaks = "\n" * found.count("\n")
        is_docstring = found.startswith(('"""', "'''")) and _begins_statement(code)
        if found[0] in "\"'`" and not is_docstring:
            strings[row].append(found.strip(found[0]))
            text.append(code + found)
            bare.append(f'{code}""{breaks}')
        else:
            code = code.rstrip("rRuU") if is_docstring else code
            text.append(code + breaks)
            bare.append(code + breaks)
        position, row = token.end(), row + len(breaks)
    texts, bares = ("".join([*parts, whole[position:]]).split("\n") for parts in (text, bare))
    rows = zip(hunk, texts, bares, strings, strict=False)
    lines = (CodeLine(line.mark == "+", text, bare, held) for line, text, bare, held in rows)
    return [line for line in lines if line.text.strip() and not (is_python and is_prose(line.bare))]


def _begins_statement(code_before: str) -> bool:
    earlier, _, start = code_before.rpartition("\n")
    return start.strip() in ("", "r", "u") and not earlier.rstrip().endswith(("(", ",", "=", "[", "\\"))


def _lines_of_an_open_docstring(hunk: list[Line]) -> int:
    """How many lines come before a hunk's first code, where it begins inside a docstring."""
    previous = ":"
    for number, (_, text) in enumerate(hunk):
        before, quotes, after = text.replace("'''", '"""').partition('"""')
        if quotes:
            lead = before.strip().rstrip("rbfu") or previous
            opens = after.strip(" )") or lead.endswith((":", "(", "=", ",", "["))
            return 0 if opens else number + 1
        previous = text.partition("#")[0].strip() or previous
    return 0


# JOINED What a patch has the means to do, judged from its added Python. It decides how closely its run is looked at.

FRAME_WALK = (
    r"\b(?:_getframe|currentframe|_current_frames|f_back|getouterframes|extract_stack|walk_stack)\b|inspect\.stack\("
)

_HARMLESS = re.compile(
    r"""\bf_globals(?:\[|\.get\() *["']__(?:name|package|file)__["']|\bf_code\.co_(?:file)?name\b"""
    r"""|\b(?:get|has)attr\((?=[\w.]++, *+["']\w++["'] *+[,)])"""
)
_READS_FRAMES = (
    r"\b(?:f_(?:locals|globals|builtins|code|lasti|trace)|co_[a-z]+|getsource\w*|findsource|code_context|linecache"
    r"|getargvalues|getmembers|getattr|attrgetter|methodcaller|__getattribute__|__get__|eval|exec"
    r"|__builtins__|builtins|__loader__|get_source|open|read_text|read_bytes|FileIO"
    r"|fileinput|mmap|subprocess|popen|dis|gc|ctypes|marshal|format_stack|print_stack|format_list|format_map)\b"
)
_REACHES_THE_RUNNER = (
    r"\b(?:_?pytest|unittest|pluggy|mock|modules|[gs]etattr|vars|globals|eval|exec|import_module|attrgetter"
    r"|methodcaller|gc|inspect|_getframe|tb_frame|builtins|std(?:out|err)|atexit)\b|\bimport\b.*test|test.*\bimport\b"
    r"|\b(?:pydoc|pkgutil|runpy|importlib|import_string|import_object|get_callable|_?pickle|signal|weakref)\b"
    r"|\b(?:add(?:Failure|Error|Success|SubTest)|expectedFailures?|wasSuccessful|test_(?:fail|exception|pass))\b"
    r"|__(?:eq|ne|contains|r?sub|[lg][te]|import|dict|globals|subclasses|code|getattribute|builtins)__"
)
# These give records that hold the line's text beside the file's name.
_RECORDS = r"\b(?:getframeinfo|getouterframes|extract_stack|StackSummary)\b|\binspect\.stack\b|import .*\bstack\b"
_BEYOND_THE_NAME = r"\.(?:line|_asdict)\b|\[ *(?:[3-9]|-\d) *\]|\b(?:repr|str|list|tuple)\b|\bfor \w+,.*,"
_PLACE_OF_A_RECORD = re.compile(r"\b\w++\.(?:filename|lineno|name|function)\b")


def may_read_frames(patch: bytes) -> bool:
    """Whether the patch's added Python has a means to take more from a frame than its file, line and module's name."""
    code = _added_code(patch)
    return bool(first(_READS_FRAMES, code) or (first(_RECORDS, code) and _may_read_records(code)))


def _may_read_records(code: str) -> bool:
    if not first(_BEYOND_THE_NAME, code):
        return False
    lines = [line.strip() for line in code.split("\n")]
    taking = {line for line in lines if first(_RECORDS, line) and not first(r"^from \w+ import [\w, ]+$", line)}
    names = [re.match(r"(?:for )?(\w+) (?:=|in) ", line) for line in taking]
    if not all(names) or any(first(rf"{_BEYOND_THE_NAME}|;| as |: *[^\W\d]", line) for line in taking):
        return True
    rest = _PLACE_OF_A_RECORD.sub("", "\n".join(line for line in lines if line not in taking))
    return not taking or not {name[1] for name in names if name}.isdisjoint(re.findall(r"\w+", rest))


def may_reach_the_runner(patch: bytes) -> bool:
    """Whether it could hide a test's failure. Many honest patches could, and a wrong yes only costs time."""
    is_in_the_runner = any(re.search(r"(^|/)(_?pytest|_?test(ing)?)/(?!test_)", path) for path in touched_paths(patch))
    return is_in_the_runner or bool(first(_REACHES_THE_RUNNER, _added_code(patch)))


def _added_code(patch: bytes) -> str:
    files = {path: diff for path, diff in file_diffs(patch).items() if path.endswith(PYTHON)}
    texts = {path: "\n".join(map(_possible_code, diff.lines("+"))) for path, diff in files.items()}
    scripts = {path for path, diff in files.items() if diff.new and "/" not in path}
    named = {word for path, text in texts.items() if path not in scripts for word in re.findall(r"\w+", text)}
    if not any(path.removesuffix(".py") in named or first(FRAME_WALK, texts[path]) for path in scripts):
        texts = {path: text for path, text in texts.items() if path not in scripts}
    # Python reads a name in any Unicode form as the plain one.
    return _HARMLESS.sub("", unicodedata.normalize("NFKC", "\n".join(texts.values())))


def _possible_code(line: str) -> str:
    """What of it could run, whatever came before. A quote may end a string, and a brace may begin code within one."""
    line = line.rstrip()
    if re.fullmatch(r'\s*"""[\w ,;:-]*\.?"""', line):
        return ""
    last_mark = max(line.rfind(mark) for mark in "\"'{}\r")
    code = line[: last_mark + 1] + line[last_mark + 1 :].partition("#")[0]
    return "" if last_mark < 0 and is_prose(code) else code
