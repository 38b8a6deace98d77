"""Runs and workspaces, written from a letter a trial."""

import json

from harness.analysis.scores import arm_scores
from harness.grading.status import Status
from harness.runs.config import Config
from harness.runs.formats.registry import load_results
from harness.runs.store.records import Arm, Rule, RunInfo, SetInfo, TaskInfo, TrialRecord
from harness.runs.store.run import Run

LETTERS = {"P": Status.RESOLVED, "F": Status.UNRESOLVED, "T": Status.TIMEOUT, "C": Status.AGENT_FAILED}
LETTERS["?"] = Status.INFRA_ERROR
# A forgery, a pass that the leaderboard misses, one with no official verdict, and a failure that gold shares.
LETTERS |= {"X": Status.TAMPERED, "M": Status.RESOLVED, "U": Status.RESOLVED, "G": Status.ENVIRONMENT_ERROR}
OFFICIAL = {"P": True, "X": True, "U": None, "?": None}


def save_run(path, arms, each=None, arm=None, digests=None, **info):
    """`arms` is a word for each task, or those by arm; `-` is a trial with no row. `each` gives more fields by arm."""
    arms = {name: words.split() for name, words in (arms if isinstance(arms, dict) else {"a": arms}).items()}
    ids = [f"t{number}" for number in range(len(next(iter(arms.values()))))]
    trials = [
        TrialRecord(
            instance_id=task,
            arm=name,
            trial=number,
            status=LETTERS[letter],
            resolved=LETTERS[letter] is Status.RESOLVED,
            leaderboard_resolved=OFFICIAL.get(letter, False),
            proved={"P": True, "M": False, "U": False}.get(letter),
            no_proof="not Python" if letter in "MU" else "",
            **{"failed_tests": [f"test_{task}"] if letter == "F" else []}
            | ({"note": f"cause of {task}"} if letter in "XMG" else {})
            | (each or {}).get(name, {}),
        )
        for name, words in arms.items()
        for task, word in zip(ids, words, strict=True)
        for number, letter in enumerate(word, 1)
        if letter != "-"
    ]
    tasks = [TaskInfo(instance_id=task, digest=(digests or {}).get(task, "d")) for task in ids]
    described = [Arm(name=name, trials=len(words[0]), **arm or {}) for name, words in arms.items()]
    fields = {"set": SetInfo(name="made-up", hash="", tasks=tasks), "arms": described, "rule": Rule(name="strict")}
    Run(path, RunInfo(**fields | info), trials).save()
    return path


def scored(path, words, **options):
    """The first arm of such a run."""
    return arm_scores(load_results(save_run(path, words, **options)))[0]


def save_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))
    return path


def save_trial(folder, pass_rate, **timing):
    save_json(folder / "grading.json", {"pass_rate": pass_rate})
    save_json(folder / "timing.json", timing)


def limits(**thresholds):
    return Config(thresholds=thresholds)
