"""The logs of pytest, Django's runner and SymPy's.

The sets' test lists were made with the official parsers, so an id here is cut and spelled as they would,
even where that is not the test's real name.
"""

from itertools import pairwise

from harness.grading.parsers.outcome import MAX_HEADING, Outcome, Results
from harness.grading.parsers.patterns import remove

_WORDS = {outcome.value: outcome for outcome in Outcome}
_ANY_WORD = tuple(_WORDS)
_COLOUR_AND_CONTROL = r"\[\d+m|[\x01-\x1f]+"


def _summary(words: list[str]) -> Results:
    """`PASSED id`. In `SKIPPED [2] file:line` the number counts tests and names none."""
    if len(words) < 2 or words[0] not in _WORDS:
        return
    is_count = words[1].startswith("[") and words[1].endswith("]") and words[1][1:-1].isdecimal()
    if not (is_count and words[0] == "SKIPPED"):
        yield " ".join(words[1:]), _WORDS[words[0]]


def pytest(log: str) -> Results:
    """The summary of `pytest -rA`. An id ends at its first space."""
    for line in log.split("\n"):
        if line.startswith(_ANY_WORD):
            words = (line.replace(" - ", " ") if line.startswith("FAILED") else line).split(maxsplit=2)
            yield from _summary(words[:2])


def pytest_options(log: str) -> Results:
    """As `pytest`, but an id ends at its last `]`, and an absolute path as parameter keeps only its last part."""
    for test, outcome in pytest(log):
        function, _, rest = test.partition("[")
        parameter, closed, _ = rest.rpartition("]")
        if parameter.startswith("/") and not parameter.startswith("//") and "*" not in parameter:
            parameter = parameter[parameter.rindex("/") :]
        yield f"{function}[{parameter}]" if closed else test, outcome


def matplotlib(log: str) -> Results:
    """As `pytest`, with mouse buttons as the numbers that older Pythons printed."""
    return pytest(log.replace("MouseButton.LEFT", "1").replace("MouseButton.RIGHT", "3"))


def without_controls(log: str) -> str:
    return remove(_COLOUR_AND_CONTROL, log)


def pytest_v2(log: str) -> Results:
    """Coloured output, ids with spaces, and the `id PASSED` lines of a pytest too old for `-rA`."""
    for line in without_controls(log).split("\n"):
        if line.startswith(_ANY_WORD):
            yield from _summary((line.partition(" - ")[0] if line.startswith("FAILED") else line).split())
        elif line.endswith(_ANY_WORD):
            *name, word = line.split()
            if name and word in _WORDS:
                yield " ".join(name), _WORDS[word]


def seaborn(log: str) -> Results:
    """Passes and failures alone, from the summary or from `id PASSED [ 50%]`."""
    for line in log.split("\n"):
        words = line.split(maxsplit=2)
        if len(words) < 2:
            continue
        if line.startswith("FAILED"):
            yield words[1], Outcome.FAILED
        elif " PASSED " in line:
            if words[1] == "PASSED":
                yield words[0], Outcome.PASSED
        elif line.startswith("PASSED"):
            yield words[1], Outcome.PASSED


_SYMPY_MARKS = {"ok": Outcome.PASSED, "F": Outcome.FAILED, "E": Outcome.ERROR}


def sympy(log: str) -> Results:
    """The `___ file.py:test ___` headings of failures, then the `test_name ok` lines."""
    lines = log.split("\n")
    for line in lines:
        if ".py:" in line and ".py:" in (heading := line.partition(" ")[2].rpartition(" ")[0]):
            yield heading, Outcome.FAILED
    for line in map(str.strip, lines):
        if line.startswith("test_") and (outcome := _SYMPY_MARKS.get(line.rpartition(" ")[2])):
            yield line.split(maxsplit=1)[0], outcome


_DJANGO_VERSION_TEST = "--version is equivalent to version"
_DJANGO_MIGRATION_NOISE = "Applying sites.0002_alter_domain_unique..."
_DJANGO_FAULTS = {"FAIL": Outcome.FAILED, "ERROR": Outcome.ERROR}


def django(log: str) -> Results:
    """unittest's verbose output. A test with a docstring goes by the docstring's first line."""
    waiting = None
    lines = log.split("\n")
    for line in map(str.strip, lines):
        if _DJANGO_VERSION_TEST in line:
            yield _DJANGO_VERSION_TEST, Outcome.PASSED
        if " ... " in line:
            waiting = line.partition(" ... ")[0][:MAX_HEADING]
            if line.endswith((" ... ok", " ... OK", " ...  OK")):
                if line.startswith(_DJANGO_MIGRATION_NOISE + "test_no_migrations"):
                    line = line.removeprefix(_DJANGO_MIGRATION_NOISE)
                yield line.rpartition(" ... ")[0], Outcome.PASSED
            if " ... skipped" in line:
                yield line.partition(" ... skipped")[0], Outcome.SKIPPED
        if "FAIL" in line or "ERROR" in line:
            yield from _django_faults(line)
        if waiting is not None and line.startswith("ok"):
            yield waiting, Outcome.PASSED
    yield from _django_interrupted(lines)


def _django_faults(line: str) -> Results:
    for word, outcome in _DJANGO_FAULTS.items():
        if line.endswith(f" ... {word}"):
            yield line.partition(f" ... {word}")[0], outcome
        if line.startswith(f"{word}:") and len(words := line.split(maxsplit=2)) > 1:
            yield words[1], outcome


def _django_interrupted(lines: list[str]) -> Results:
    """Passes whose `ok` comes after one of the runner's own messages."""
    before_banner = None
    for line, following in pairwise(lines):
        test, banner, _ = line.partition(" ... Testing against Django installed in ")
        if banner and before_banner is None:
            before_banner = test
        if following != "ok":
            continue
        if before_banner is not None and line.endswith(" silenced)."):
            yield before_banner, Outcome.PASSED
            before_banner = None
        test, _, path = line.partition(" ... Internal Server Error: /")
        if path.endswith("/"):
            yield test, Outcome.PASSED
        if (test := line.removesuffix(" ... System check identified no issues (0 silenced)")) != line:
            yield test, Outcome.PASSED
