"""Every reader of logs, and logs made to slow each down. benchmarks/parsers.py times the same ones."""

from harness.grading.parsers.junit import parse_junit
from harness.grading.parsers.outcome import Outcome
from harness.grading.parsers.registry import get_parser, get_runner, suite_ran
from harness.grading.parsers.strict.reading import without_colours
from tests.grading.parsers.samples import ALL_LINES, STRUCTURE

READERS = {name: get_parser(name) for name in ALL_LINES.keys() - {"junit", "suite_ran"}} | {
    "junit": lambda log: parse_junit(log.encode(errors="replace")),
    "suite_ran": lambda log: [("suite", Outcome.PASSED)] * suite_ran(log),
}


def _strictly(name):
    """All the work of a strict reading."""
    runner = get_runner(name)

    def read(log):
        reading = runner.read(without_colours(log.replace("\r\n", "\n").replace("\r", "\n")))
        reading.is_real_test("a")
        runner.markers.abort_reason(log)
        return [(test, outcome or Outcome.ERROR) for test, outcome in reading.results]

    return read


READERS |= {f"{name} strictly": _strictly(name) for name in READERS.keys() - {"junit", "suite_ran"}}


def lines_for(name):
    """A strict reader also cares about the lines that give a log its structure."""
    parser, _, strictly = name.partition(" ")
    return ALL_LINES[parser] + (STRUCTURE.get(parser, []) if strictly else [])


def _fill(unit, size):
    return unit * (size // len(unit))


def hostile_logs(name, size):
    """Logs of about `size` characters, by label."""
    lines, name = lines_for(name), name.partition(" ")[0]
    logs = {f"only {unit!r}": _fill(unit, size) for unit in (" ", "\n", "_", "1", "[1", ". =", " (")}
    for line in lines:
        short = line.replace("@", "a")
        logs[f"many lines of {short!r}"] = _fill(short + "\n", size)
        logs[f"one line of {short!r}, never finished"] = _fill(short[:-1], size)
        logs[f"long spaces in {short!r}"] = line.replace("@", " " * size + "a")
        others = "".join(other.replace("@", "a") + "\n" for other in lines if other not in (line, "SUMMARY:"))
        logs[f"a long {short!r}, then the others"] = line.replace("@", "a" * size) + "\n" + _fill(others, size)
    if name == "karma":
        logs["a long heading"] = "  " + "a" * size + _fill("\n    ✔ a", size)
        return {label: "Starting browser\n" + log for label, log in logs.items()}
    if name == "django":
        logs["a long name"] = "a" * size + " ... noise" + _fill("\nok", size)
    if name == "phpunit":
        logs["a long heading"] = "a" * size + " (A)" + _fill("\n ✔ a", size)
    if name in ("doctest", "junit"):
        for tag in ("SubCase", "TestCase", "testcase"):
            logs[f"nested {tag}"] = f'<{tag} name="a">' * (size // 30) + f"</{tag}>" * (size // 30)
        logs["a long case"] = f'<TestCase name="{"a" * size}">' + _fill('<SubCase name="a"/>', size) + "</TestCase>"
        return {label: f"<doctest>{log}</doctest>" for label, log in logs.items()}
    return logs
