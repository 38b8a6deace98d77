"""Where a commit's statement comes from: a file, else the issues that it closes, else its message."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.agents.leaks.statement import without_fix
from harness.analysis.wording import first_few
from harness.errors import InputError
from harness.files import read_text, typed_path
from harness.logs import Logger
from harness.workflows.new_task.commits import Commit
from harness.workflows.new_task.forge import Forge
from harness.workflows.new_task.issues import Export, Tracker, closed_by, plain_text, pull_request_of
from harness.workflows.new_task.project import Rejected

_log = Logger(__name__)

MAX_STATEMENT_BYTES = 2**20
FILE, ISSUE, MESSAGE = "file", "issue", "commit message"
_FILE_NAME = re.compile(r"(?:.*-)?([0-9a-f]{7,64})\.(md|txt)")


@dataclass(frozen=True)
class Statement:
    text: str
    source: str
    """FILE, ISSUE or MESSAGE."""
    notes: list[str]


def open_tracker(issues: str | None, token_variable: str | None, project: str) -> Tracker | None:
    if issues is not None and "://" in issues:
        return Forge(issues, token_variable)
    if token_variable:
        raise InputError("--issues-token needs a forge's URL in --issues")
    return None if issues is None else Export(typed_path(issues), project)


class Statements:
    """The statements of these commits."""

    def __init__(self, shas: Sequence[str], path: Path | None, tracker: Tracker | None) -> None:
        self._tracker = tracker
        files = _files(shas, path) if path else {}
        self._written = {sha: _read(file) for sha, file in files.items()}

    def is_written(self, commit: Commit) -> bool:
        return commit.sha in self._written

    def preview(self, commit: Commit) -> str:
        """In words, where the statement would come from. No forge is asked. Raises Rejected."""
        if self.is_written(commit):
            return "statement from its file"
        if self._tracker and self._tracker.is_remote:
            if numbers := _closed(commit, self._tracker):
                return f"statement from {_named(numbers)}, not yet fetched"
            if number := pull_request_of(commit.subject):
                return f"statement from the issues of pull request #{number}, if it closes any"
        elif issues := self._issues(commit):
            return f"statement from {_named(list(issues))}"
        return "statement from its message" if "\n" in commit.message else "statement from its subject alone"

    def of(self, commit: Commit) -> Statement:
        """Raises Rejected if an issue that the commit closes cannot be found."""
        if written := self._written.get(commit.sha):
            # Its author may mean what it quotes, such as a signature, so nothing is cut.
            quotes = ["its statement quotes the fix"] if without_fix(written, commit.patch) != written else []
            return Statement(written, FILE, ["statement from its file", *quotes])
        issues = self._issues(commit)
        texts = list(issues.values()) or [plain_text(commit.message)]
        kept = [without_fix(text, commit.patch) for text in texts]
        if not any(kept):
            raise Rejected("it has no message to make a statement of")
        own = "its message" if "\n" in commit.message else "its subject alone"
        notes = [f"statement from {_named(list(issues)) if issues else own}"]
        if kept != texts:
            notes.append("the statement leaves out where that quotes the fix")
        return Statement("\n\n".join(kept), ISSUE if issues else MESSAGE, notes)

    def _issues(self, commit: Commit) -> dict[int, str]:
        tracker = self._tracker
        if not tracker:
            return {}
        numbers = _closed(commit, tracker)
        if not numbers and (number := pull_request_of(commit.subject)):
            request = tracker.issue(number)
            numbers = closed_by(request.text, tracker) if request and request.is_pull_request else []
        texts = {}
        for number in numbers:
            issue = tracker.issue(number)
            if not issue:
                hint = ", or needs a token that may read it" if tracker.is_remote else ""
                raise Rejected(f"it closes issue #{number}, which is not in {tracker.name}{hint}")
            if not issue.is_pull_request:  # whose text describes the fix
                texts[number] = issue.text
        return texts


def _closed(commit: Commit, tracker: Tracker) -> list[int]:
    return closed_by(f"{commit.message}\n{commit.merged_messages}", tracker)


def _named(numbers: list[int]) -> str:
    return "issue " + ", ".join(f"#{number}" for number in numbers)


def _files(shas: Sequence[str], path: Path) -> dict[str, Path]:
    """By commit, the file that holds its statement."""
    if not path.is_dir():
        if len(shas) > 1 and path.exists():
            raise InputError(f"--statement {path}: one file for {len(shas)} commits. Give a folder of COMMIT.md files")
        return {shas[0]: path}
    try:
        names = {file: _FILE_NAME.fullmatch(file.name.lower()) for file in sorted(path.iterdir())}
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    files: dict[str, Path] = {}
    for file, name in names.items():
        matching = [sha for sha in shas if sha.startswith(name[1])] if name else []
        if len(matching) > 1:
            raise InputError(f"{file}: names {len(matching)} of the commits. Use more of the hash")
        if matching and files.setdefault(matching[0], file) != file:
            raise InputError(f"{file}: {files[matching[0]].name} is for the same commit")
    if not files:
        raise InputError(
            f"--statement {path}: no file is named after one of the commits, as {shas[0][:10]}.md would be"
        )
    # No error, since the folder may also serve a longer range.
    used = set(files.values())
    if unused := [file.name for file in names if file not in used and not file.name.startswith(".")]:
        _log.warning(
            f"--statement {path}: these files name none of the commits, and are not used: {first_few(unused)}. "
            f"A name has 7 or more digits of the hash, as in {shas[0][:10]}.md"
        )
    return files


def _read(file: Path) -> str:
    text = plain_text(read_text(file, MAX_STATEMENT_BYTES))
    if "\0" in text:
        raise InputError(f"{file}: not UTF-8 text; save it as UTF-8")
    if not text:
        raise InputError(f"{file}: the statement is empty")
    return text
