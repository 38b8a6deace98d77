"""`harness rank`: the arms of any runs, on the tasks that they share and by one rule."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path

from harness.analysis.breakdown import Groups, asked_groups
from harness.analysis.comparison import shared_ids
from harness.analysis.ranking import Ranking, rank
from harness.analysis.rules import LOGS_ONLY
from harness.analysis.scores import ArmScores, arm_scores, by_one_rule
from harness.analysis.silent_repos import silent_repo_warning, silent_repos
from harness.analysis.wording import GOLD, count, first_few
from harness.certificate.vouching import vouched_for
from harness.errors import InputError
from harness.reports.blocks import as_markdown, as_text
from harness.reports.latex import as_latex
from harness.reports.ranking.plots import IMAGE_FORMATS, draw
from harness.reports.ranking.tables import as_csv, ranking_blocks
from harness.runs.formats.registry import load_results
from harness.tasks.task import TaskSet
from harness.workflows.results.report import load_validation, require_a_plan, write_output

MAX_SYSTEMS = 300
_SUFFIXES = (".txt", ".json", ".csv", ".md", ".tex", *(f".{form}" for form in IMAGE_FORMATS))


def rank_runs(
    paths: Sequence[Path],
    *,
    arms: Sequence[str] = (),
    by: Sequence[str] = (),
    tasks: TaskSet | None = None,
    shared_tasks: bool = False,
    strict: bool = True,
    validated: Path | None = None,
) -> Ranking:
    """Ranks the arms of these runs. `tasks` is the set, for a column of `by` or a statement that they did not keep."""
    found = _load(paths)
    sides = _chosen(found, arms)
    notes = [f"{side.arm.name} is left out: its rate is {GOLD}." for side in found if side.arm.gold and not arms]
    sides = [side.numbered_like(sides[0]) for side in sides]
    if len({side.info.rule.counts_partial_credit for side in sides}) > 1:
        raise InputError("only some of these runs were graded by test lists: rank them apart")
    ids = _shared(sides, notes, allowed=shared_tasks)
    sides = by_one_rule([side.only(ids) if strict else side.only(ids).by_leaderboard() for side in sides])
    if strict and any(side.rescored for side in sides):
        notes.append("Ranked by the leaderboard's rule, as some runs have no other verdicts.")
    named = dict(zip(_names(sides), sides, strict=True))
    notes += [f"{name}: {caution}" for name, side in named.items() for caution in _cautions(side)]
    described = max((side.info.set for side in sides), key=lambda info: len(info.tasks[0].columns))
    groups = asked_groups(described, by, tasks)
    if validated:
        groups["validation"] = _validated_groups(validated, sides, tasks, notes)
    return rank(named, groups, list(dict.fromkeys(notes)))


def check_outputs(paths: Sequence[Path], figures: Sequence[str]) -> None:
    if unknown := [path for path in paths if path.suffix.lower() not in _SUFFIXES]:
        raise InputError(f"{unknown[0]}: its suffix names no format. --out takes {', '.join(_SUFFIXES)}")
    if figures and not any(path.suffix.lower()[1:] in IMAGE_FORMATS for path in paths):
        raise InputError("--figure needs an --out that ends in .svg, .pdf or .png")


def write_ranking(ranking: Ranking, path: Path, figures: Sequence[str] = ()) -> None:
    """In the format of the file's suffix. A picture holds `figures`, or else all that the data allows."""
    write_output(path, lambda: render(ranking, path.suffix.lower()[1:], figures), example="ranking.csv")


def render(ranking: Ranking, form: str, figures: Sequence[str] = ()) -> str | bytes:
    if form in IMAGE_FORMATS:
        return draw(ranking, form, figures)
    if form == "json":
        return json.dumps(ranking.model_dump(mode="json"), indent=2) + "\n"
    if form == "csv":
        return as_csv(ranking)
    return {"md": as_markdown, "tex": as_latex, "txt": as_text}[form](ranking_blocks(ranking, folded=form == "txt"))


def _load(paths: Sequence[Path]) -> list[ArmScores]:
    if not paths:
        raise InputError("runs: give at least one")
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("a run is given twice")
    return [side for path in paths for side in arm_scores(require_a_plan(load_results(path)))]


def _chosen(found: Sequence[ArmScores], arms: Sequence[str]) -> list[ArmScores]:
    known = list(dict.fromkeys(side.arm.name for side in found))
    if unknown := [name for name in arms if name not in known]:
        raise InputError(f"no run has an arm called {unknown[0]!r}. They have: {first_few(known, 30)}")
    sides = [side for side in found if (side.arm.name in arms if arms else not side.arm.gold)]
    if not sides:
        raise InputError(f"these runs hold only the gold patches, whose rate is {GOLD}")
    if len(sides) > MAX_SYSTEMS:
        raise InputError(f"{len(sides):,} systems are past the limit of {MAX_SYSTEMS}. Pick some with --arm")
    return sides


def _shared(sides: Sequence[ArmScores], notes: list[str], *, allowed: bool) -> list[str]:
    """The tasks that all have and grade alike. Unless it is `allowed`, the runs must be of copies of one set."""

    def content(side: ArmScores) -> tuple[object, ...]:
        return tuple((task.instance_id, task.digest, task.content) for task in side.info.set.tasks)

    runs = list({content(side): side for side in sides}.values())
    same = set(runs[0].tasks)
    # A run that recorded no hashes agrees with any other, so it cannot stand for them.
    for one, other in combinations(runs, 2):
        if not (allowed or one.tasks.keys() == other.tasks.keys()):
            raise InputError(
                f"{one.run.shown} and {other.run.shown} ran different sets, of {len(one.tasks):,} and "
                f"{len(other.tasks):,} tasks. Add --shared-tasks to rank on the tasks that all share"
            )
        same &= shared_ids(one, other)
    if not same:
        raise InputError("these runs share no task that they grade alike")
    if left_out := sorted({name for side in runs for name in side.tasks} - same):
        why = "the runs do not share them, or grade them differently"
        notes.append(f"Left out, as {why}: {count(len(left_out), 'task')} ({first_few(left_out, 5)}).")
    return [name for name in runs[0].tasks if name in same]


def _validated_groups(path: Path, sides: Sequence[ArmScores], tasks: TaskSet | None, notes: list[str]) -> Groups:
    """The valid tasks, and those that a certificate vouches for in every run."""
    validation = load_validation(path, sides[0].run)
    groups = {"valid": [name for name in sides[0].tasks if name in validation.valid_ids]}
    if validation.certificates is not None:
        vouched = [vouched_for(side.info, validation.certificates, tasks) for side in sides]
        notes += [warning for one in vouched for warning in one.warnings]
        groups["certified"] = [name for name in sides[0].tasks if all(name in one.ids for one in vouched)]
    return groups


def _names(sides: Sequence[ArmScores]) -> list[str]:
    """An arm's own name, with as much of its run's path as tells it from the others of that name."""
    names = [side.arm.name for side in sides]
    paths = [side.run.path.resolve().parts for side in sides]
    for depth in range(1, max(map(len, paths)) + 1):
        times = Counter(names)
        names = [
            f"{side.arm.name} ({'/'.join(path[-depth:])})" if times[name] > 1 else name
            for name, side, path in zip(names, sides, paths, strict=True)
        ]
    return names


def _cautions(side: ArmScores) -> Iterator[str]:
    if side.ungraded:
        yield f"incomplete, with {count(side.ungraded, 'ungraded trial')}. It stands at its lowest possible score."
    if side.shard:
        yield "this is only shard {} of {}.".format(*side.shard)
    if side.is_strict and side.info.rule.logs_only:
        yield f"it was {LOGS_ONLY}."
    if side.arm.gold:
        yield f"its rate is {GOLD}."
    costs = [trial.cost for task in side.tasks.values() for trial in task.graded_trials]
    if 0 < costs.count(None) < len(costs):
        yield f"its cost is the mean of the {len(costs) - costs.count(None):,} of {len(costs):,} trials that have one."
    yield from (f"{silent_repo_warning(*found)}." for found in silent_repos(side).items())
    yield from side.arm.warnings
