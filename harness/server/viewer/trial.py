"""One trial's evidence, read from its folder and from nowhere else."""

import json
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from harness.agents.trajectory.atif import Step, Trajectory
from harness.errors import InputError
from harness.files import printable
from harness.reports.confined import as_shown, inside, plain_files, plain_size, read_part
from harness.reports.run.endings import ending_labels
from harness.reports.run.excerpts import excerpt, own_part, tests_output, without_colour
from harness.reports.run.trial import described, failing_tests
from harness.runs.formats import harbor
from harness.runs.formats.skill_forge import layout
from harness.runs.formats.skill_forge.metadata import labels_of, listed
from harness.runs.formats.skill_forge.rulings import RULING_KEYS
from harness.runs.store.records import REWARD, TrialRecord
from harness.runs.store.result import LOG_FILE, PATCH_FILE
from harness.runs.store.rows import ending_of
from harness.runs.store.run import Run
from harness.runs.store.trajectories import TRAJECTORY_FILE, read_trajectory
from harness.runs.store.work import RESPONSE_FILE
from harness.server.viewer.catalog import ListedRun

MAX_FILES, MAX_FAILURES, MAX_TEXT_BYTES = 2000, 20, 60_000
_MAX_TRAJECTORY_BYTES, _MAX_GRADING_BYTES, _LOG_SEARCHED = 2**27, 2**24, 2**24


class FailedTest(NamedTuple):
    name: str
    kind: str
    log: str | None
    """None if the log does not name it."""


class ShownRuling(NamedTuple):
    name: str
    passed: bool | None
    check: str
    evidence: str
    ruled_by: str


class ShownText(NamedTuple):
    text: str
    is_cut: bool

    @classmethod
    def of(cls, content: bytes) -> "ShownText":
        return cls(as_shown(content[:MAX_TEXT_BYTES]), len(content) > MAX_TEXT_BYTES)


@dataclass(frozen=True, eq=False)
class ShownTrial:
    listed: ListedRun
    run: Run
    row: TrialRecord

    @property
    def address(self) -> dict[str, object]:
        """What names it in a link."""
        return {"run": self.listed.name, "id": self.row.instance_id, "arm": self.row.arm, "trial": self.row.trial}

    @property
    def key(self) -> str:
        """What names it among the trials of one task."""
        return printable(f"{self.listed.name} · {self.row.arm} · trial {self.row.trial}")

    @property
    def ending(self) -> str:
        return ending_of(self.row)

    @property
    def ending_label(self) -> str:
        return ending_labels(self.run.info.rule)[self.ending]

    @property
    def is_work_on_a_machine(self) -> bool:
        """Whether a reward file graded what an agent did in its container, so that there is no patch to show."""
        patch = self.patch
        return self.run.info.rule.name == REWARD and not (patch and patch.text)

    @property
    def is_eval(self) -> bool:
        return self.run.info.rule.is_for_evals

    @property
    def described(self) -> dict[str, Any]:
        return described(self.row)

    @cached_property
    def folder(self) -> str | None:
        run, row = self.run, self.row
        return inside(run.path, row.folder or run.foreign_folders.get((row.arm, row.instance_id, row.trial)))

    @property
    def shell_line(self) -> str | None:
        """The `harness shell` command that opens it. None if we ran no container, or a name is not printable."""
        if not self.row.folder or self.run.info.kind == "import":
            return None
        here, row = Path.cwd(), self.row
        run = self.run.path.relative_to(here) if self.run.path.is_relative_to(here) else self.run.path
        names, flags = [str(run), row.instance_id], ["--arm", row.arm, "--trial", str(row.trial)]
        words = [*flags, "--", *names] if any(name.startswith("-") for name in names) else [*names, *flags]
        line = shlex.join(["harness", "shell", *words])
        return line if line.isprintable() else None

    @cached_property
    def files(self) -> dict[str, tuple[str, int]]:
        """Each file's path and size, by the name that it is shown under."""
        found = plain_files(self.folder, MAX_FILES)
        # A first trial's folder holds those of the later ones.
        own = (name for name in found if not re.match(r"trial-\d+/", name))
        return {printable(name): (name, found[name]) for name in own}

    @property
    def outputs(self) -> list[str]:
        return [name for name in self.files if name.startswith(("outputs/", "artifacts/"))]

    @property
    def patch(self) -> ShownText | None:
        return self._text(PATCH_FILE)

    @property
    def response(self) -> ShownText | None:
        return self._text(RESPONSE_FILE)

    @cached_property
    def failed_names(self) -> list[tuple[str, str]]:
        return [] if self.is_eval else failing_tests(self.folder, self.row)

    @cached_property
    def failed_tests(self) -> list[FailedTest]:
        found = []
        for kind, name in self.failed_names[:MAX_FAILURES]:
            part = own_part(self._log, name) if self._log else None
            found.append(FailedTest(name, kind, part if part is None else as_shown(part)))
        return found

    @property
    def log_end(self) -> str | None:
        return as_shown(excerpt(self._log, [])) if self._log else None

    @cached_property
    def rulings(self) -> list[ShownRuling]:
        """The rulings on an eval's assertions. Those that did not pass come first."""
        if not self.is_eval:
            return []
        entry = self.run.evals.get(self.row.instance_id)
        checks = {one.name: one.command or one.check for one in (entry.assertions if entry else ())}
        found = []
        for ruling in self._stored_rulings():
            name = next(iter(labels_of(ruling)), "")
            stated = ruling.get("passed") if isinstance(ruling.get("passed"), bool) else None
            check = checks.get(name, "")
            evidence, ruled_by = str(ruling.get("evidence") or ""), str(ruling.get("ruled_by") or "")
            passed = self.row.assertions.get(name, stated)
            found.append(ShownRuling(name, passed, "" if check == name else check, evidence, ruled_by))
        found = found or [ShownRuling(name, held, "", "", "") for name, held in self.row.assertions.items()]
        return sorted(found, key=lambda ruling: bool(ruling.passed))

    @cached_property
    def trajectory(self) -> Trajectory | str:
        """Its trajectory, or a sentence that says why there is none."""
        size = plain_size(Path(self.folder, TRAJECTORY_FILE)) if self.folder else None
        if size is not None and size > _MAX_TRAJECTORY_BYTES:
            return "Its trajectory is too large to show."
        try:
            if self._in_a_job:
                found = harbor.trajectory_of(self._in_a_job)
            else:
                found = None if size is None else read_trajectory(Path(str(self.folder)))
        except InputError as error:
            return f"Its trajectory cannot be read: {error}"
        return found or "No trajectory is stored: no agent ran here, or `keep_logs` removed it."

    @property
    def steps(self) -> list[Step]:
        return [] if isinstance(self.trajectory, str) else self.trajectory.steps

    def place_of(self, step: Step) -> int:
        """From 1. A step's own number is whatever its file says."""
        return next(place for place, own in enumerate(self.steps, 1) if own is step)

    @property
    def _in_a_job(self) -> Path | None:
        """Its folder, if that is in a Harbor job."""
        return Path(self.folder) if self.folder and not (self.row.folder or self.is_eval) else None

    @cached_property
    def _log(self) -> bytes:
        if self._in_a_job:
            return tests_output(without_colour(harbor.verifier_output(self._in_a_job)))
        return tests_output(without_colour(read_part(self.folder, LOG_FILE, -_LOG_SEARCHED) or b""))

    def _text(self, name: str) -> ShownText | None:
        content = read_part(self.folder, name, MAX_TEXT_BYTES + 1)
        return None if content is None else ShownText.of(content)

    def _stored_rulings(self) -> list[dict[str, Any]]:
        with suppress(ValueError, RecursionError, InputError):
            fields = json.loads(read_part(self.folder, layout.GRADING_FILE, _MAX_GRADING_BYTES) or b"{}")
            if isinstance(fields, dict):
                return [ruling for ruling in listed(fields, RULING_KEYS, "") if isinstance(ruling, dict)]
        return []
