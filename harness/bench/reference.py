"""The level that a workspace's nights are held to. It rises with the agent, and falls only when a person says so."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.analysis.checks import CheckOutcome, regression_check
from harness.analysis.comparison import Comparison
from harness.analysis.scores import ArmScores
from harness.analysis.statistics.paired import ALPHA
from harness.analysis.statistics.rates import at_least
from harness.bench.night import load_outcome
from harness.bench.workspace import Acceptance, created, load_workspace
from harness.errors import InputError
from harness.runs.formats.registry import has_results, load_results
from harness.runs.identity import graded_alike
from harness.runs.store.run import iteration_number, iterations, load_run
from harness.workflows.results.compare import choose_arm

POOLED_NIGHTS = 10
LARGE_CHANGE = 0.1
# A lucky night that set the level would fail those after it, so a rise must be beyond doubt, or else large.
_SURE_RISE = 0.001
# Likewise, leaving every lower night out of the pool would keep just the lucky ones, and double the false alarms.
_SIGN_OF_A_FALL = 0.15


@dataclass
class NightHistory:
    """What earlier nights showed. Each entry is one night's arm, on some of its tasks."""

    level: list[ArmScores] = field(default_factory=list)
    """For each task, the night that set its level."""
    pool: list[ArmScores] = field(default_factory=list)
    """The reference: those, and later nights that kept up with them."""
    seen: list[ArmScores] = field(default_factory=list)
    """For each id, the level or else the best night, however that ended and whatever the task then was."""
    missing: list[int] = field(default_factory=list)
    """Nights that set the level, and whose results are gone."""

    @property
    def level_nights(self) -> list[int]:
        numbers = {iteration_number(side.run.path) or 0 for side in self.level}
        return sorted(numbers.union(self.missing))

    def compare(self, night: ArmScores, alpha: float = ALPHA) -> Comparison | None:
        """Compares a night with the reference, on the tasks that both graded alike."""
        return _compare(_alike(self.pool, night), night, alpha)

    def compare_by_id(self, night: ArmScores) -> Comparison | None:
        """Like `compare`, with what else is known of the tasks that the reference lacks. None if nothing is."""
        reference = _alike(self.pool, night)
        others = _only(self.seen, night.tasks.keys() - _ids(reference))
        return _compare([*reference, *others], night) if others else None

    def add(self, night: ArmScores, *, passed: bool) -> None:
        """Takes in the next night, which may raise the level or join the pool."""
        night = night.without_gaps()
        # One night by the leaderboard's rule must not have every strict night after it compared by that rule.
        if not night.tasks or (night.is_leaderboard and any(side.is_strict for side in self.level)):
            return
        if not passed:
            self._remember_if_higher(night)
            return
        held, by_id = self.compare(night), self.compare_by_id(night)
        # The first strict night that keeps up with a level by the leaderboard's rule takes its place.
        if held and (_has_risen(held) or (held.new.rescored and night.is_strict and not has_fallen(held))):
            self._set_level(night.only(held.ids))
        elif held:
            self._pool_if_it_keeps_up(night.only(held.ids))
        new = night.tasks.keys() - (held.ids if held else ())
        if new and not (by_id and has_fallen(by_id)):
            self._set_level(night.only(new))

    def _set_level(self, night: ArmScores) -> None:
        def replaced(sides: list[ArmScores]) -> list[ArmScores]:
            return [*_only(sides, _ids(sides) - night.tasks.keys()), night]

        self.level, self.pool, self.seen = replaced(self.level), replaced(self.pool), replaced(self.seen)

    def _pool_if_it_keeps_up(self, night: ArmScores) -> None:
        nights = Counter(name for side in self.pool for name in side.tasks)
        thin = [name for name in night.tasks if nights[name] < POOLED_NIGHTS]
        against = _compare(_only(self.level, night.tasks), night) if thin else None
        if against and _keeps_up(against):
            self.pool.append(night.only(thin))

    def _remember_if_higher(self, night: ArmScores) -> None:
        without_level = night.tasks.keys() - _ids(self.level)
        known = _compare(_only(self.seen, without_level), night)
        if known and known.difference.change <= 0:
            without_level -= set(known.ids)
        self.seen = [*_only(self.seen, _ids(self.seen) - without_level), *_only([night], without_level)]


def load_history(candidate: ArmScores, arm: str | None = None) -> NightHistory:
    """Replays the iterations before the candidate's, from the last that was accepted."""
    path = candidate.run.path.resolve()
    own = iteration_number(path) or 0
    earlier = {number: folder for number, folder in iterations(path.parent).items() if number < own}
    history, start, needed = NightHistory(), -1, list[int]()

    def scores(folder: Path) -> ArmScores:
        # Only evals need what their folders tell, and a night of other tasks has hundreds of those.
        needs_folders = candidate.info.rule.is_for_evals or not (folder / "run.json").exists()
        run = load_results(folder) if needs_folders else load_run(folder)
        night = choose_arm(run, arm, "--against-arm", usual=candidate.arm.name).numbered_like(candidate)
        return night.by_leaderboard() if candidate.is_leaderboard else night

    if own and (accepted := _last_acceptance(path.parent, earlier, own)):
        start, needed = accepted.latest, [accepted.night]
        if accepted.night in earlier:
            history.add(scores(earlier[accepted.night]), passed=True)
    for number, folder in earlier.items():
        if number <= start or not has_results(folder):
            continue
        outcome = load_outcome(folder)
        try:
            night = scores(folder)
        except InputError as error:
            if not outcome.may_be_reference:
                continue
            raise InputError(f"{error}. It may be the reference: mend it, or `harness accept` a later night") from error
        run = night.run
        sound = outcome.may_be_reference and not (run.info.stopped_early or run.info.shard)
        history.add(night, passed=sound)
        needed = outcome.reference or needed
        if sound and not run.trials and not history.level:
            history.missing.append(number)
    history.missing += [number for number in needed if number not in earlier or not has_results(earlier[number])]
    return history


def _last_acceptance(workspace: Path, earlier: dict[int, Path], own: int) -> Acceptance | None:
    for accepted in reversed(load_workspace(workspace).accepted):
        folder = earlier.get(accepted.night)
        if accepted.latest < own and (not folder or created(folder) == accepted.created):
            return accepted
    return None


def has_fallen(comparison: Comparison) -> bool:
    return regression_check(comparison).outcome is not CheckOutcome.MET


def _has_risen(comparison: Comparison) -> bool:
    gain = comparison.difference.change
    return gain > 0 and comparison.p_rise <= (ALPHA if at_least(gain, LARGE_CHANGE) else _SURE_RISE)


def _keeps_up(comparison: Comparison) -> bool:
    return comparison.p_value > _SIGN_OF_A_FALL and not at_least(-comparison.difference.change, LARGE_CHANGE)


def _compare(sides: Sequence[ArmScores], night: ArmScores, alpha: float = ALPHA) -> Comparison | None:
    covered = _ids(sides)
    return Comparison(sides, night, [name for name in night.tasks if name in covered], alpha) if sides else None


def _alike(sides: Sequence[ArmScores], night: ArmScores) -> list[ArmScores]:
    """The sides, on the night's tasks that they graded as it did."""
    return [kept for side in sides for kept in _only([side], graded_alike(side.info, night.info) & night.tasks.keys())]


def _only(sides: Sequence[ArmScores], ids: Collection[str]) -> list[ArmScores]:
    """The sides that have any of these tasks, on those tasks alone."""
    kept = [(side, side.tasks.keys() & ids) for side in sides]
    return [side if len(own) == len(side.tasks) else side.only(sorted(own)) for side, own in kept if own]


def _ids(sides: Sequence[ArmScores]) -> set[str]:
    return {name for side in sides for name in side.tasks}
