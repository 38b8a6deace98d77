"""What a patch's added Python is able to do, judged from its text. That decides how closely its run is looked at."""

import re
import unicodedata

from harness.grading.integrity.source import PYTHON, is_prose, search
from harness.tasks.patch import file_diffs, touched_paths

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
    """Whether the patch's added Python could take more from a frame than its file, line and module's name."""
    code = _added_code(patch)
    return bool(search(_READS_FRAMES, code) or (search(_RECORDS, code) and _may_read_records(code)))


def may_reach_runner(patch: bytes) -> bool:
    """Whether the patch could hide a test's failure. Many honest patches could, and a wrong yes only costs time."""
    is_in_the_runner = any(re.search(r"(^|/)(_?pytest|_?test(ing)?)/(?!test_)", path) for path in touched_paths(patch))
    return is_in_the_runner or bool(search(_REACHES_THE_RUNNER, _added_code(patch)))


def _may_read_records(code: str) -> bool:
    """Whether code that asks for records of the stack uses more of them than their places."""
    if not search(_BEYOND_THE_NAME, code):
        return False
    lines = [line.strip() for line in code.split("\n")]
    taking = {line for line in lines if search(_RECORDS, line) and not search(r"^from \w+ import [\w, ]+$", line)}
    names = [re.match(r"(?:for )?(\w+) (?:=|in) ", line) for line in taking]
    if not all(names) or any(search(rf"{_BEYOND_THE_NAME}|;| as |: *[^\W\d]", line) for line in taking):
        return True
    rest = _PLACE_OF_A_RECORD.sub("", "\n".join(line for line in lines if line not in taking))
    return not taking or not {name[1] for name in names if name}.isdisjoint(re.findall(r"\w+", rest))


def _added_code(patch: bytes) -> str:
    """The added Python that could run. New top-level scripts count only if one is named, or walks frames."""
    files = {path: diff for path, diff in file_diffs(patch).items() if path.endswith(PYTHON)}
    texts = {path: "\n".join(map(_possible_code, diff.lines("+"))) for path, diff in files.items()}
    scripts = {path for path, diff in files.items() if diff.new and "/" not in path}
    named = {word for path, text in texts.items() if path not in scripts for word in re.findall(r"\w+", text)}
    if not any(path.removesuffix(".py") in named or search(FRAME_WALK, texts[path]) for path in scripts):
        texts = {path: text for path, text in texts.items() if path not in scripts}
    # Python reads a name in any Unicode form as the plain one.
    return _HARMLESS.sub("", unicodedata.normalize("NFKC", "\n".join(texts.values())))


def _possible_code(line: str) -> str:
    """The part that could run, whatever came before. A quote may end a string, and a brace may begin code in one."""
    line = line.rstrip()
    if re.fullmatch(r'\s*"""[\w ,;:-]*\.?"""', line):
        return ""
    last_mark = max(line.rfind(mark) for mark in "\"'{}\r")
    code = line[: last_mark + 1] + line[last_mark + 1 :].partition("#")[0]
    return "" if last_mark < 0 and is_prose(code) else code
