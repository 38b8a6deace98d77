"""The verbose output of SymPy's `bin/test`: a test's name, whatever it prints, and then its mark."""

from harness.grading.parsers.outcome import FAILING, Outcome
from harness.grading.parsers.python import sympy
from harness.grading.parsers.strict.reading import Reading, Result, named_in

_MARKS = {
    "ok": Outcome.PASSED,
    "X": Outcome.PASSED,  # though expected to fail
    "F": Outcome.FAILED,
    "E": Outcome.ERROR,
    "f": Outcome.XFAIL,
    **dict.fromkeys("swTK", Outcome.SKIPPED),  # skipped, slow, timed out, interrupted
}


def read_sympy(log: str) -> Reading:
    results: list[Result] = []
    headings: list[Result] = []
    foreign = []
    running, in_test = True, False
    for line in map(str.strip, log.split("\n")):
        if "= test process starts =" in line:
            running, in_test = True, False
        elif "tests finished: " in line or _is_rule(line):
            running = False
        if (line.startswith("_") and ".py" in line) or (not running and ".py:test_" in line):
            headings += _failures(line)
        if not running:
            foreign.append(line)
            continue
        if line.startswith("test_"):
            name, _, line = line.partition(" ")
            results.append((name, None))
            in_test = True
        text = line.removesuffix("[OK]").removesuffix("[FAIL]")
        if in_test and (outcome := _mark(text, results[-1][1])):
            results[-1] = (results[-1][0], outcome)
        # The file's own verdict follows the mark of its last test.
        in_test = in_test and text == line
    failed = {test for test, outcome in results if outcome in FAILING}
    results += [heading for heading in headings if heading[0] not in failed]
    return Reading(results, named_in(sympy("\n".join(foreign))))


def _is_rule(line: str) -> bool:
    return line == "_" * 80 or (line.startswith("___") and line.strip("_ ") in ("slowest tests", "xpassed tests"))


def _mark(text: str, so_far: Outcome | None) -> Outcome | None:
    word = text.rstrip().rpartition(" ")[2]
    if word not in _MARKS and word.endswith("ok"):
        return so_far if so_far in FAILING else Outcome.PASSED
    return _MARKS.get(word)


def _failures(line: str) -> list[Result]:
    """From the heading of a traceback, which names a test, or a file that could not be imported."""
    words = [word for word in line.split() if word.strip("_")]
    if len(words) != 1:
        return []
    path, _, test = words[0].partition(".py:")
    return [(test.removeprefix(":"), Outcome.FAILED)] if test else [(path, Outcome.ERROR)]
