"""One made-up skill benchmark, in each of the three layouts."""

from typing import NamedTuple

from harness.grading.status import Status
from harness.grading.verifiers.protocol import AssertionResult
from harness.runs.formats.skill_forge import write_eval, write_trial
from harness.runs.store.records import ASSERTIONS, Arm, Rule, RunInfo, SetInfo, TaskInfo, TrialRecord
from harness.runs.store.result import failures
from harness.runs.store.run import Run
from harness.tasks.task import Task
from harness.tasks.verification.kinds import ByAssertions, Eval
from tests.analysis.made_up import save_json


class Tried(NamedTuple):
    held: dict[str, bool]
    tokens: int | None = 100
    seconds: float = 2.0
    used: bool | None = None
    timed_out: bool = False


class Case(NamedTuple):
    name: str
    arms: dict[str, list[Tried]]
    prompt: str = ""
    should_trigger: bool | None = None
    weights: dict[str, float] | None = None

    def entry(self, number):
        names = self.arms["with_skill"][0].held
        assertions = [{"name": name, "check": name, "weight": (self.weights or {}).get(name, 1)} for name in names]
        fields = {"prompt": self.prompt or f"Do the {self.name}", "should_trigger": self.should_trigger}
        return Eval(eval_id=number, eval_name=self.name, assertions=assertions, **fields)


def steady(name, prompt="", **held):
    """An eval whose six trials all end alike."""
    return Case(name, {"with_skill": [Tried(held)] * 6}, prompt)


def ruled(**held):
    return {"expectations": [{"text": text, "passed": passed} for text, passed in held.items()]}


def _timing(trial):
    return {"total_tokens": trial.tokens or 0, "duration_ms": trial.seconds * 1000, "timed_out": trial.timed_out}


def as_skill_forge(path, cases):
    for number, case in enumerate(cases):
        save_json(path / f"eval-{number}/eval_metadata.json", case.entry(number).model_dump())
        for arm, trials in case.arms.items():
            for place, trial in enumerate(trials):
                folder = path / f"eval-{number}/{arm}_{place}"
                rulings = [{"name": name, "passed": held} for name, held in trial.held.items()]
                save_json(folder / "grading.json", {"assertions": rulings, "skill_used": trial.used})
                save_json(folder / "timing.json", _timing(trial))
    return path


def as_skill_creator(path, cases, baseline="without_skill"):
    for number, case in enumerate(cases):
        entry = case.entry(number)
        declared = [{"text": one.name, "weight": one.weight} if case.weights else one.name for one in entry.assertions]
        save_json(path / case.name / "eval_metadata.json", entry.model_dump() | {"assertions": declared})
        for arm, trials in case.arms.items():
            for place, trial in enumerate(trials, 1):
                folder = path / case.name / arm.replace("baseline", baseline) / f"run-{place}"
                save_json(folder / "grading.json", ruled(**trial.held) | {"skill_used": trial.used})
                save_json(folder / "timing.json", _timing(trial))
    return path


def as_ours(path, cases, first_release=False, judging=None, baseline_inputs=None):
    infos, rows = [], []
    for number, case in enumerate(cases):
        entry = case.entry(number)
        verification = ByAssertions(entry=entry)
        task = Task(instance_id=str(number), base_commit="", problem_statement=entry.prompt, verification=verification)
        infos.append(TaskInfo.of(task).model_copy(update={"content": None} if first_release else {}))
        write_eval(path, entry)
        for arm, trials in case.arms.items():
            for place, trial in enumerate(trials, 1):
                row = _row(entry, arm, place, trial).model_copy(update={"judging": judging})
                results = [AssertionResult(name=name, passed=held) for name, held in row.assertions.items()]
                write_trial(path / row.folder, entry, row, results)
                rows.append(row.model_copy(update={"assertions": {}} if first_release else {}))
    inputs = {"with_skill": {"command": "c", "skill": "s"}, "baseline": baseline_inputs or {"command": "c"}}
    arms = [Arm(name=arm, trials=len(trials), inputs=inputs[arm]) for arm, trials in cases[0].arms.items()]
    info = RunInfo(kind="bench", set=SetInfo.from_infos("evals", infos), arms=arms, rule=Rule(name=ASSERTIONS))
    Run(path, info, rows).save()
    return path


def as_first_release(path, cases):
    return as_ours(path, cases, first_release=True)


def _row(entry, arm, place, trial):
    share = entry.weighted_share(trial.held)
    status = Status.RESOLVED if share == 1 else Status.UNRESOLVED
    graded = {"credit": share, "assertions": trial.held, **failures([n for n, held in trial.held.items() if not held])}
    return TrialRecord(
        instance_id=str(entry.eval_id),
        arm=arm,
        trial=place,
        status=Status.TIMEOUT if trial.timed_out else status,
        resolved=share == 1 and not trial.timed_out,
        tokens=trial.tokens,
        seconds={"agent": trial.seconds},
        skill_used=trial.used,
        folder=f"eval-{entry.eval_id}/{arm}_{place}",
        **{} if trial.timed_out else graded,
    )


LAYOUTS = [as_skill_forge, as_skill_creator, as_ours, as_first_release]
