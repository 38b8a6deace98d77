"""What each page shows. A page is a function from a request to the values of its template."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, TypeVar

from harness.analysis.rules import describe_rule, own_rules
from harness.analysis.scores import ArmScores, arm_scores
from harness.errors import InputError
from harness.files import printable
from harness.reports.briefing.reference import find_references
from harness.reports.briefing.summary import Headline, NamedTask, brief, headline_of
from harness.reports.confined import as_shown, read_part
from harness.reports.run.excerpts import without_colour
from harness.runs.store.records import WITH_SKILL
from harness.runs.store.run import Run
from harness.server.viewer.alignment import align, parting
from harness.server.viewer.catalog import Catalog, ListedRun
from harness.server.viewer.gold import gold_patch
from harness.server.viewer.history import TrialSide, task_history, telling_pair
from harness.server.viewer.search import TrialFilter, choices, find_trials
from harness.server.viewer.trial import ShownText, ShownTrial

PAGE_RUNS, PAGE_STEPS, PAGE_BYTES = 30, 40, 200_000
Values = dict[str, Any]
_Named = TypeVar("_Named")


@dataclass(frozen=True)
class PageRequest:
    catalog: Catalog
    query: Mapping[str, str]
    spec: str | None
    """The set that was given as --set."""

    def number(self, name: str, default: int = 0) -> int:
        given = self.query.get(name) or str(default)
        if not (given.isdecimal() and len(given) < 16):
            raise InputError(f"{name} must be a whole number")
        return int(given)

    def listed(self) -> ListedRun:
        return self.catalog.named(self.query["run"]) if "run" in self.query else self.catalog.heads()[0]

    def one_of(self, name: str, known: Mapping[str, _Named]) -> _Named:
        """The entry that the query's parameter `name` names, as it is stored or as it is shown."""
        given = self.query.get(name, "")
        for own, value in known.items():
            if given in (own, printable(own)):
                return value
        raise InputError(f"there is no such {name} here: {given!r}")

    def instance_id(self, run: Run) -> str:
        return self.one_of("id", {task.instance_id: task.instance_id for task in run.info.set.tasks})

    def scores(self, run: Run, headline: Headline | None = None) -> ArmScores:
        """The arm that is asked for, or else the one that was judged."""
        arms = {scores.arm.name: scores for scores in arm_scores(run)}
        if self.query.get("arm"):
            return self.one_of("arm", arms)
        return arms.get(headline.gate.arm if headline and headline.gate else WITH_SKILL, next(iter(arms.values())))

    def trial(self) -> ShownTrial:
        listed = self.listed()
        run = listed.load()
        rows = self.scores(run).task(self.instance_id(run)).trials
        return ShownTrial(listed, run, self.one_of("trial", {str(row.trial): row for row in rows}))


def run_page(request: PageRequest) -> Values:
    """A run's verdict and scores. It reads the rows of this run alone, however many nights its workspace has."""
    listed = request.listed()
    run = listed.load()
    briefing = brief(run, request.catalog.folders)
    arms = arm_scores(run)
    scores = request.scores(run, briefing.headline)
    told = {task.instance_id for tasks in (briefing.worse, *briefing.responsible.values()) for task in tasks}
    failing = [
        NamedTask(name, scores.label(name), f"{task.resolved} of {task.requested} resolved", task.why)
        for name, task in sorted(scores.tasks.items(), key=lambda item: item[1].high)
        if task.resolved < len(task.trials) and name not in told
    ]
    nights = request.catalog.series(listed) if listed.workspace else [listed]
    place = nights.index(listed)
    return {
        "listed": listed,
        "run": run,
        "rule": describe_rule(run.info.rule, own_rules(run.info.set)),
        "briefing": briefing,
        "arms": arms,
        "arm": scores.arm.name,
        "failing": failing,
        "others_failed": bool(told),
        "other_heads": 0 if "run" in request.query else len(request.catalog.heads()) - 1,
        "earlier": nights[:place][-1:],
        "later": nights[place + 1 :][:1],
    }


def runs_page(request: PageRequest) -> Values:
    start = request.number("start")
    rows: list[Values] = []
    ordered: list[ListedRun] = []
    for head in request.catalog.heads():
        ordered += reversed(request.catalog.series(head)) if head.workspace else [head]
    for listed in ordered[start : start + PAGE_RUNS]:
        try:
            run = listed.load()
            rows.append({"listed": listed, "run": run, "headline": headline_of(run), "arms": arm_scores(run)})
        except (InputError, OSError) as error:
            rows.append({"listed": listed, "run": None, "problem": str(error)})
    return {"rows": rows, "start": start, "size": PAGE_RUNS, "total": len(ordered)}


def trials_page(request: PageRequest) -> Values:
    listed = request.listed()
    run = listed.load()
    wanted = TrialFilter(**{field.name: request.query.get(field.name, "") for field in fields(TrialFilter)})
    start = request.number("start")
    return {
        "listed": listed,
        "label": request.scores(run).label,
        "wanted": wanted,
        "choices": choices(run),
        "start": start,
        "found": find_trials(listed, run, wanted, start),
    }


def task_page(request: PageRequest) -> Values:
    listed = request.listed()
    run = listed.load()
    name, headline = request.instance_id(run), headline_of(run)
    scores = request.scores(run, headline)
    references = find_references(headline.gate, run.path, request.catalog.folders) if headline.gate else []
    history = task_history(request.catalog, listed, scores, name, references)
    others = [ShownTrial(listed, run, row) for row in run.by_task()[name] if row.arm != scores.arm.name]
    trials = {trial.key: trial for trial in (*(trial for night in history for trial in night.trials), *others)}
    sides = telling_pair(history, listed, others)
    if "left" in request.query:
        sides = [TrialSide(side.capitalize(), request.one_of(side, trials)) for side in ("left", "right")]
    steps = [side.trial.steps for side in sides if side.trial.steps]
    pairs = align(*steps) if len(steps) == 2 else []
    parts_at = parting(pairs)
    return {
        "listed": listed,
        "label": scores.label(name),
        "id": name,
        "arm": scores.arm.name,
        "arms": [arm.name for arm in run.info.arms],
        "history": history,
        "keys": list(trials),
        "sides": sides,
        "pairs": pairs,
        "parts_at": parts_at,
        "start": request.number("start", max(0, (parts_at or 0) - PAGE_STEPS // 4)),
        "size": PAGE_STEPS,
        "gold": _gold(request, run, name),
    }


def trial_page(request: PageRequest) -> Values:
    trial, step = request.trial(), request.number("step")
    name = trial.row.instance_id
    return {
        "listed": trial.listed,
        "label": request.scores(trial.run).label(name),
        "trial": trial,
        "whole_step": step,
        "start": request.number("start", max(0, step - 1) // PAGE_STEPS * PAGE_STEPS),
        "size": PAGE_STEPS,
        "gold": _gold(request, trial.run, name),
    }


def file_page(request: PageRequest) -> Values:
    trial, start = request.trial(), request.number("start")
    name, total = request.one_of("name", trial.files)
    content = read_part(trial.folder, name, PAGE_BYTES, start)
    if content is None:
        raise InputError(f"{name} cannot be read")
    is_text = content.count(b"\0") * 1000 <= len(content)
    return {
        "listed": trial.listed,
        "label": request.scores(trial.run).label(trial.row.instance_id),
        "trial": trial,
        "name": name,
        "text": as_shown(without_colour(content).replace(b"\r\n", b"\n")) if is_text else None,
        "start": start,
        "size": PAGE_BYTES,
        "total": total,
    }


def _gold(request: PageRequest, run: Run, instance_id: str) -> ShownText | str | None:
    """The gold patch, or why it is missing. None for an eval."""
    return None if run.info.rule.is_for_evals else gold_patch(run, instance_id, request.spec)
