"""One patch a task, chosen among an arm's samples. It is an arm of its own, and never one more sample."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any, Self

from harness.errors import InputError
from harness.logs import Logger
from harness.tasks.predictions.submission import Prediction, Submission

_log = Logger(__name__)

_NAMED_AS_A_CHOICE = re.compile(r"chosen|choice|select|rerank|best|final|vote|pick|all_preds")
_BY_CHANCE = 0.001

_Patches = Sequence[Sequence[bytes]]
"""A row for each task, with each sample's patch."""


@dataclass(frozen=True)
class Chooser:
    """A column that ranks a task's samples. Among equals the first is chosen, and a sample with no value comes last."""

    column: str
    lowest: bool = False

    @classmethod
    def parse(cls, text: str) -> Self:
        column, _, end = (part.strip() for part in text.partition(":"))
        if not column or end.lower() not in ("", "highest", "lowest"):
            raise InputError(f"--choose-by takes COLUMN or COLUMN:lowest, not {text!r}")
        return cls(column, end.lower() == "lowest")

    def __str__(self) -> str:
        return f"lowest-{self.column}" if self.lowest else self.column

    def rank(self, score: float | None) -> tuple[bool, float]:
        return (False, 0) if score is None else (True, -score if self.lowest else score)


def with_choices(submissions: Sequence[Submission], choosers: Sequence[Chooser]) -> list[Submission]:
    """The submissions, and after each arm's samples the choices among them."""
    arms: dict[str, list[Submission]] = {}
    for submission in submissions:
        arms.setdefault(submission.arm, []).append(submission)
    if choosers and all(len(samples) == 1 for samples in arms.values()):
        raise InputError("--choose-by needs several samples a task, and each arm has one")
    found = []
    for samples in arms.values():
        choices = []
        if ready := _ready_made_choices(samples):
            given, samples = samples, [sample for place, sample in enumerate(samples) if place not in ready]
            choices += [_as_own_arm(given[place], samples, is_alone=len(ready) == 1) for place in ready]
        if len(samples) > 1:
            choices += [_chosen(samples, chooser, place) for place, chooser in enumerate(choosers)]
        names = Counter([*arms, *(choice.arm for choice in choices)])
        if taken := next((name for name, times in names.items() if times > 1), None):
            raise InputError(f"the choice would be the arm {taken}, which is taken. Give another --name")
        found += [*samples, *choices]
    return found


def _chosen(samples: Sequence[Submission], chooser: Chooser, place: int) -> Submission:
    def score(prediction: Prediction) -> float | None:
        return prediction.scores[place] if prediction.scores else None

    first = samples[0]
    if all(score(prediction) is None for sample in samples for prediction in sample.predictions.values()):
        raise InputError(f"--choose-by {chooser.column}: no prediction of {first.arm} has a number in that column")
    by_task, predictions = _by_task(samples), {}
    if all(len(set(map(score, candidates))) == 1 for candidates in by_task.values()):
        raise InputError(f"--choose-by {chooser.column}: a task's samples all have the same value. Give each its own")
    for name, candidates in by_task.items():
        best = max(candidates, key=lambda prediction: chooser.rank(score(prediction)))
        if outage := next((candidate.outage for candidate in candidates if candidate.outage), ""):
            best = replace(best, outage=f"a sample to choose from is missing: {outage}")
        predictions[name] = _at_the_cost_of(best, candidates)
    arm = f"{first.arm}@{chooser}"
    return replace(first, arm=arm, predictions=predictions, outside=[], chosen_from=first.arm, chosen_by=str(chooser))


def _ready_made_choices(samples: Sequence[Submission]) -> list[int]:
    """The places of those that only copy the others' patches, if their names or the odds show that to be no chance."""
    if len(samples) < 3 or any(sample.gold for sample in samples):
        return []
    table = [
        [sample.predictions.get(name, Prediction(b"")).patch.strip() for sample in samples]
        for name in _by_task(samples)
    ]
    named = _named_as_choices(samples)
    if named and _copy_the_rest(table, named):
        return named

    have_their_own = {place for row in table for place in _unique_places(row)}
    # A sample that mostly failed has nothing of its own either.
    copies = [place for place, one in enumerate(samples) if place not in have_their_own and _is_full(one, len(table))]
    if not (copies and _copy_the_rest(table, copies)):
        return []
    if _log_chance(table, len(samples), len(copies)) < math.log(_BY_CHANCE):
        return copies
    if len(copies) == 1:
        _log.warning(
            f"{samples[copies[0]].source}: a sample there holds only copies of the other samples' patches. "
            "If it is a choice among them, give it a --name of its own"
        )
    return []


def _named_as_choices(samples: Sequence[Submission]) -> list[int]:
    """A word that most files have, as in final_1 to final_5, tells none from the others."""
    words = [set(_NAMED_AS_A_CHOICE.findall(f"{PurePath(one.source).name} {one.label}".lower())) for one in samples]
    times = Counter(word for own in words for word in own)
    return [place for place, own in enumerate(words) if any(2 * times[word] < len(samples) for word in own)]


def _copy_the_rest(table: _Patches, suspects: Sequence[int]) -> bool:
    """Whether each patch at these places is empty, or is also one of the rest, of which there are at least two."""
    for row in table:
        rest = [patch for place, patch in enumerate(row) if place not in suspects]
        if len(rest) < 2 or not {row[place] for place in suspects} <= {b"", *rest}:
            return False
    return True


def _log_chance(table: _Patches, samples: int, copies: int) -> float:
    """The logarithm of the chance that so many of the samples have no patch of their own."""
    ways = math.log(math.comb(samples, copies))
    # An empty patch is no copy, so its task is no evidence.
    shares = (math.comb(samples - len(_unique_places(row)), copies) for row in table if all(row))
    return ways + math.fsum(math.log(share) - ways for share in shares)


def _unique_places(patches: Sequence[bytes]) -> list[int]:
    times = Counter(patches)
    return [place for place, patch in enumerate(patches) if patch and times[patch] == 1]


def _is_full(sample: Submission, tasks: int) -> bool:
    return 2 * sum(bool(prediction.patch.strip()) for prediction in sample.predictions.values()) > tasks


def _as_own_arm(choice: Submission, samples: Sequence[Submission], *, is_alone: bool) -> Submission:
    by = choice.label if _NAMED_AS_A_CHOICE.search(choice.label.lower()) else PurePath(choice.source).name
    arm, candidates = f"{choice.arm}@{'chosen' if is_alone else by.partition('.')[0]}", _by_task(samples)
    _log.info(f"{choice.source}: each patch is one of {choice.arm}'s other samples, so it is a choice: the arm {arm}")
    predictions = {name: _at_the_cost_of(own, candidates.get(name, [own])) for name, own in choice.predictions.items()}
    return replace(choice, arm=arm, predictions=predictions, chosen_from=choice.arm, chosen_by=by)


def _by_task(samples: Sequence[Submission]) -> dict[str, list[Prediction]]:
    found: dict[str, list[Prediction]] = {}
    for sample in samples:
        for name, prediction in sample.predictions.items():
            found.setdefault(name, []).append(prediction)
    return found


def _at_the_cost_of(chosen: Prediction, candidates: Sequence[Prediction]) -> Prediction:
    """A choice costs all the samples that it was made from."""
    totals: dict[str, Any] = {}
    for figure in ("tokens", "cost", "steps", "seconds"):
        spent = [getattr(candidate, figure) for candidate in candidates]
        totals[figure] = None if None in spent else sum(spent)
    return replace(chosen, **totals)
