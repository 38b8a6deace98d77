"""pytest's own results, told from what its tests print: captured output, inner sessions, lines after the end."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import islice

from harness.grading.parsers.outcome import FAILING, Outcome, Parser
from harness.grading.parsers.patterns import find, first, occurs
from harness.grading.parsers.strict.reading import Reading, Result, after_retries

_WORDS = {outcome.value: outcome for outcome in Outcome} | {"XPASS": Outcome.PASSED}
_TOTALS = {"PASSED": "passed", "XFAIL": "xfailed", "XPASS": "xpassed"}
_WORD = "|".join(_WORDS)
_COUNTS = r"\d+ (?:passed|failed|skipped|deselected|xfailed|xpassed|warning|error)s?(?:, \d+ [a-z -]+)*|no tests ran"
_CLOSING = rf"^(?:.*= )?({_COUNTS}) in [\d.]+ ?s(?:econds)?(?: \([\d:]+\))?( =+)?$"
_QUIET_PROGRESS = r"^[.FEsxXRu,-]+ +\[ *\d+%\]$"
_VERBOSE_ENDING = rf"^(.*?)({_WORD}|xfail)(?: \(.*)?(?: +\[[ \d/%]+\])?$"
_SECTIONS = {"ERRORS", "FAILURES", "XFAILURES", "PASSES", "XPASSES", "warnings summary"}
_QUOTED = (" ", "\t", "E ", "+", "-", ">")
_MAX_GUESSES = 4


@dataclass
class _Summary:
    """The lines under `short test summary info`, and the counts in the line that closes them."""

    lines: list[str] = field(default_factory=list)
    counts: Counter[str] | None = None


class _Part(Enum):
    PROGRESS = auto()
    REPORT = auto()
    CAPTURED = auto()
    SUMMARY = auto()
    CAPTURED_OR_END = auto()
    """After a closing line at the end of captured output, which a test may have printed."""
    END = auto()


@dataclass
class _Session:
    has_header: bool
    part: _Part = _Part.PROGRESS
    progress: list[str] = field(default_factory=list)
    summaries: list[_Summary] = field(default_factory=list)
    """A session writes one. Any other was printed by a test, or at exit."""
    open_summary: _Summary | None = None
    closed: bool = False

    def add(self, line: str) -> None:
        if _is_heading(line, "short test summary info"):
            self.part, self.open_summary = _Part.SUMMARY, _Summary()
            self.summaries.append(self.open_summary)
        elif line.startswith("=") and line.strip("= ") in _SECTIONS:
            self.part = _Part.REPORT
        elif line.startswith("-") and "- Captured " in line:
            self.part = _Part.CAPTURED
        elif self.part is _Part.SUMMARY:
            self.summaries[-1].lines.append(line)
        elif self.part is _Part.PROGRESS:
            self.progress.append(line)

    def close(self, counts: str, *, framed: bool) -> bool:
        """Takes a closing line. False if it is a quiet inner session's: with no header, that has no frame either."""
        summary, self.open_summary = self.open_summary, None
        if self.has_header and not framed:
            if summary:
                self.summaries.pop()
                if self.part is _Part.SUMMARY:
                    self.part = _Part.CAPTURED
            return False
        if summary is None and self.part in (_Part.CAPTURED, _Part.CAPTURED_OR_END):
            self.part = _Part.CAPTURED_OR_END
            return True
        if summary is None and not self.closed:
            summary = _Summary()
            self.summaries.append(summary)
        if summary:
            summary.counts = Counter({word: int(number) for number, word in find(r"(\d{1,9}) ([a-z ]+)", counts)})
        self.part, self.closed = _Part.END, True
        return True

    @property
    def is_under_way(self) -> bool:
        has_begun = self.has_header or self.part is not _Part.PROGRESS
        return has_begun and self.part not in (_Part.END, _Part.CAPTURED_OR_END)


def read_pytest(official: Parser, log: str) -> Reading:
    """Reads pytest's log. `official` is the variant of the official parser that spells the ids."""
    outer, inner = _sessions(log)
    results: list[Result] = []
    skips: Counter[str] = Counter()
    for session in outer:
        results += _results(session, skips)
    if outer[1:] and any(line.startswith("run-last-failure: rerun") for line in outer[-1].progress):
        results = after_retries(results)
    # With `-v`, a skip has a line with its id as well.
    skips.subtract(_file(test) for test, outcome in results if outcome is Outcome.SKIPPED)
    files = {_file(test) for test, _ in results} | {_file(line) for session in outer for line in session.progress}
    nested = frozenset(test for test, _ in official("\n".join(inner)) if _file(test) not in files)
    return Reading(list(_spelled(official, results)), lambda test: "::" in test, nested, skips)


def _is_heading(line: str, title: str) -> bool:
    return line.endswith("=") and f"= {title} =" in line and not line.startswith(_QUOTED)


def _sessions(log: str) -> tuple[list[_Session], list[str]]:
    """The sessions that the test command ran, and the lines of those that their tests ran."""
    session = _Session(has_header=False)
    outer, inner = [session], []
    nested: list[_Session] = []
    last_nested = None
    has_summaries = "short test summary info" in log
    for line in map(str.rstrip, log.split("\n")):
        closing = first(_CLOSING, line) if " in " in line and line.endswith(("=", "s", ")")) else None
        current = nested[-1] if nested else session
        if nested:
            inner.append(line)
        if _is_heading(line, "test session starts"):
            # Where sessions end with a summary, a closing line with none above it was not the end.
            if nested or session.is_under_way or (has_summaries and session.part is _Part.CAPTURED_OR_END):
                last_nested = _Session(has_header=True)
                nested.append(last_nested)
            else:
                session = _Session(has_header=True)
                outer.append(session)
        elif closing and not line.startswith(_QUOTED):
            if current.close(closing[0], framed=bool(closing[1])) and nested:
                last_nested = nested.pop()
        elif session.closed and line.endswith("%]") and occurs(_QUIET_PROGRESS, line):
            session = _Session(has_header=False)
            outer.append(session)
        else:
            current.add(line)
    # An inner session that died has no closing line, and so took the outer one's end for its own.
    if last_nested and session.is_under_way and not session.summaries:
        session.summaries += last_nested.summaries
        if session.part is _Part.PROGRESS:
            session.progress += last_nested.progress
    # Before the first header, only a quiet session that came to its end has results.
    if len(outer) > 1 and not outer[0].summaries:
        del outer[0]
    return outer, inner


def _results(session: _Session, skips: Counter[str]) -> list[Result]:
    summaries = [summary for summary in session.summaries if summary.counts is not None] or session.summaries[-1:]
    verbose = list(_verbose(session.progress))
    may_be_filtered = not session.has_header or (session.closed and not verbose)
    if may_be_filtered and not any(summary.lines for summary in summaries[:1]):
        # Results with no heading above them, as from a wrapper that filters pytest's output.
        bare = list(_listed(_Summary(session.progress), skips))
        if bare:
            return _with_verbose(bare, verbose, None)
    listings = [list(_listed(summary, skips)) for summary in summaries]
    if len(listings) > 1:
        files = {_file(line) for line in session.progress}
        about_it = [each for each in listings if not each or any(_file(test) in files for test, _ in each)]
        listings = about_it or listings
    # Which of several summaries is the runner's cannot be told, so a pass must be in all of them.
    votes = Counter(result for listing in listings for result in set(listing))
    listed = [result for each in listings for result in each if result[1] in FAILING or votes[result] == len(listings)]
    return _with_verbose(listed, verbose, summaries[0].counts if summaries else None)


def _listed(summary: _Summary, skips: Counter[str]) -> Iterator[Result]:
    """A summary's results. A message can span lines and pose as a pass, so the closing line's counts are a cap."""
    tests: set[str] = set()
    seen: Counter[str] = Counter()
    subtests, in_subtest = [], False
    for line in summary.lines:
        word, _, rest = line.partition(" ")
        if word not in _WORDS and ("SUBFAIL" in line or in_subtest):
            # A subtest's description can span lines.
            in_subtest = "::" not in line
            subtests.append(line.split("SUBFAIL", 1)[-1])
            continue
        if word not in _WORDS and "::" in line and not line.startswith(_QUOTED) and "SUB" not in line:
            word, rest = first(rf"({_WORD}) (\S+::.*)", line) or ("", "")
        rest = rest.strip()
        if word == "SKIPPED" and rest.startswith("["):
            if counted := first(r"^\[(\d{1,9})\] ([^:]+)", rest):
                number, path = counted
                skips[path] += int(number)
                seen[word] += 1
        elif word in _WORDS and rest:
            test = rest if word == "PASSED" else _node(rest)
            seen[word] += test not in tests
            follows_a_message = len(seen) > 1
            if follows_a_message and summary.counts and word in _TOTALS and seen[word] > summary.counts[_TOTALS[word]]:
                continue
            tests.add(test)
            yield test, _WORDS[word]
            if word == "XFAIL" and rest != test:
                yield rest, Outcome.XFAIL  # some test lists have the reason as part of the id
    for text in subtests:
        yield from _failed_subtest(text, tests)


def _failed_subtest(text: str, tests: set[str]) -> Iterator[Result]:
    """The id stands between the subtest's description and the message, and either may look like one."""
    words = text.split(" ")
    places = islice((place for place, word in enumerate(words) if "::" in word), _MAX_GUESSES)
    guesses = [_node(" ".join(words[place:])) for place in places]
    for test in [guess for guess in guesses if guess in tests][:1] or guesses[:1]:
        yield test, Outcome.FAILED


def _node(text: str) -> str:
    """The id at the start of `text`, without the message or reason after it."""
    name, bracket, rest = text.partition("[")
    if not bracket or " - " in name:
        return text.partition(" - ")[0]
    parameters, closed, _ = rest.partition("] - ")
    if not (closed or rest.endswith("]")):
        parameters, closed, _ = rest.partition("] ")
    return f"{name}[{parameters}]" if closed else text


def _with_verbose(listed: list[Result], verbose: list[Result], counts: Counter[str] | None) -> list[Result]:
    """Adds the results of `-v`. Tests can print among those, so no pass counts if there are more than the total."""
    known = {test for test, _ in listed}
    found = [result for result in verbose if result[0] not in known]
    if counts is not None:
        passed = {test for test, outcome in (*listed, *found) if outcome is Outcome.PASSED}
        if len(passed) > counts["passed"] + counts["xpassed"]:
            found = [result for result in found if result[1] is not Outcome.PASSED]
    # Words after an id may belong to it, or be its test's output.
    bare = [(test.partition(" ")[0], outcome) for test, outcome in found if " " in test.partition("[")[0]]
    return [*listed, *found, *bare]


def _verbose(lines: list[str]) -> Iterator[Result]:
    """`id PASSED`, perhaps with the test's output between the two. The last word before the next id is the runner's."""
    test, outcome = "", None
    for line in lines:
        if line.startswith("[gw"):
            yield from ((node, _WORDS[word]) for word, node in find(rf"\] ({_WORD}) (\S+::.*)", line))
            continue
        begins = "::" in line.partition(" ")[0]
        ending = first(_VERBOSE_ENDING, line) if begins or test else None
        if begins:
            if outcome:
                yield test, outcome
            test, outcome = _node(ending[0].rstrip() if ending else line), None
        if ending and not ending[0].endswith("SUB"):
            outcome = _WORDS[ending[1].upper()]
    if outcome:
        yield test, outcome


def _file(text: str) -> str:
    return text.partition(" ")[0].partition("::")[0]


def _spelled(official: Parser, results: list[Result]) -> Iterator[Result]:
    """Spells each id as the test lists do: as the official parser reads it from a pass."""
    for outcome in Outcome:
        passes = "\n".join(f"PASSED {test}" for test, its in results if its is outcome)
        yield from ((test, outcome) for test, _ in official(passes))
