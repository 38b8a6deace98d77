"""`harness validate`: checks that each task of a set is sound.

A task is sound if its gold patch resolves it, and with no patch just its FAIL_TO_PASS tests fail.
With `--deep`, each task has a further trial, for the checks of its certificate.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

from pydantic import BaseModel

from harness.analysis.wording import first_few
from harness.certificate.certify import certificate_of
from harness.certificate.record import Certificate, TaskCheck
from harness.certificate.trial import DEEP, DeepTrial
from harness.errors import Exit, InputError
from harness.files import write_json
from harness.grading.network.host import as_entry
from harness.grading.settings import STRICT
from harness.grading.status import Finding, Status
from harness.grading.verdict import Verdict
from harness.grading.verifiers.protocol import Answer, Graded, ungraded
from harness.logs import Logger
from harness.runs.batch import NO_LISTENER, ProgressListener
from harness.runs.identity import conditions, content_hash, describe_run
from harness.runs.settings import RunSettings
from harness.runs.shards import take_shard
from harness.runs.store.folder import trial_folder
from harness.runs.store.records import Arm, RunInfo, TrialRecord
from harness.runs.store.result import TrialResult
from harness.runs.store.run import Run
from harness.runs.trial import PatchTrial, StepResult, Trial
from harness.runs.worker import Worker
from harness.tasks.hosts import ANY, HTTPBIN
from harness.tasks.predictions import Prediction
from harness.tasks.task import Task, TaskSet
from harness.tasks.verification.reward import ByReward
from harness.workflows.evaluate import planned_trials, run_in_folder

_log = Logger(__name__)

GOLD, NO_PATCH = "gold", "no_patch"
_FLAW, _REMARK = "unsound_task", "rules_differ"


class Validation(BaseModel):
    """validation.json."""

    format_version: Literal[1] = 1
    valid_ids: list[str] = []
    broken: dict[str, list[str]] = {}
    flaky: dict[str, list[str]] = {}
    unchecked: dict[str, list[str]] = {}
    """Nothing was found, but a fault of ours left trials ungraded, or the task has no gold patch to try."""
    need_network: list[str] = []
    """Valid only once they had one."""
    hosts: dict[str, list[str]] = {}
    """What each of those reached."""
    rules_differ: dict[str, list[str]] = {}
    """Valid by the strict rule, though the leaderboard's reads their tests otherwise."""
    no_proof: dict[str, str] | None = None
    """The valid tasks whose gold patch was not proved, and why. None if the rule asked for no proof."""
    certificates: dict[str, Certificate] | None = None
    """Of every task. None without `--deep`."""

    @property
    def exit_status(self) -> Exit:
        uncertified = [one for one in (self.certificates or {}).values() if not one.certified]
        if self.broken or self.flaky or any(one.has_flaw for one in uncertified):
            return Exit.FAILED
        return Exit.INCOMPLETE if self.unchecked or uncertified else Exit.DONE


def validate(
    tasks: TaskSet,
    settings: RunSettings,
    listener: ProgressListener = NO_LISTENER,
    *,
    find_network: bool = False,
    mutants: int | None = None,
) -> tuple[Run, Validation]:
    """Runs the checks. With `find_network`, broken tasks are tried again with any public host in reach.

    `mutants` asks for certificates, and is the most that are tried for each.
    """
    if mutants and tasks.is_by_reward:
        raise InputError(f"--deep needs a gold patch and test lists, and {tasks.name} holds Harbor tasks")
    if mutants and not settings.grading.strict:
        raise InputError("--deep checks what the strict rule can prove, so it cannot go with --leaderboard")
    run = _run(tasks, settings, listener, mutants)
    found, needs = validation_of(run), {}
    offline = [name for name in found.broken if not settings.grading.gives_network(tasks.by_id[name])]
    if find_network and offline:
        _log.info(f"Trying {len(offline)} broken task(s) with a network")
        trying = settings.model_copy(update={"out": run.path / "with-network", "shard": None})
        connected = _online(tasks.only(offline), {name: [ANY] for name in offline})
        needs = _hosts_reached(_run(connected, trying, listener))
    if needs:
        run = _run(_online(tasks, needs), settings.model_copy(update={"out": run.path}), listener, mutants)
    return run, save_validation(run, needs)


def save_validation(run: Run, needs: Mapping[str, list[str]] | None = None) -> Validation:
    found = validation_of(run)
    found.hosts = {name: hosts for name, hosts in sorted((needs or {}).items()) if name in found.valid_ids}
    found.need_network = list(found.hosts)
    write_json(run.path / "validation.json", found.model_dump())
    return found


def validation_of(run: Run) -> Validation:
    rows = {name: [row for row in trials if row.arm != DEEP] for name, trials in run.by_task().items()}
    result, planned = Validation(), sum(arm.trials for arm in run.info.arms if arm.name != DEEP)
    for name, trials in rows.items():
        ran = [row for row in trials if row.status is not Status.INFRA_ERROR]
        by_arm = [[_details(row, _FLAW) for row in ran if row.arm == arm] for arm in (GOLD, NO_PATCH)]
        causes = [cause for runs in by_arm for cause in _counted(runs)]
        if any(runs and all(runs) for runs in by_arm):
            result.broken[name] = causes
        elif causes:
            result.flaky[name] = causes
        elif len(ran) < planned:
            result.unchecked[name] = sorted({row.note for row in trials if row not in ran}) or ["not run"]
        else:
            result.valid_ids.append(name)
            remarks = dict.fromkeys(remark for row in ran for remark in _details(row, _REMARK))
            if remarks:
                result.rules_differ[name] = list(remarks)
    if run.info.rule.name == STRICT:
        golds = (row for name in result.valid_ids for row in rows[name] if row.arm == GOLD)
        result.no_proof = {row.instance_id: row.no_proof for row in golds if not row.proved}
    if any(arm.name == DEEP for arm in run.info.arms):
        result.certificates = _certificates(run, result)
    return result


def _counted(runs: Sequence[list[str]]) -> list[str]:
    """Each flaw that an arm's runs found, with how many of them did."""
    times = Counter(flaw for found in runs for flaw in found)
    return [f"{flaw} ({number} of {len(runs)} runs)" for flaw, number in times.items()]


def _certificates(run: Run, found: Validation) -> dict[str, Certificate]:
    rows, no_proof, certificates = run.by_task(), found.no_proof or {}, {}
    for task in run.info.set.tasks:
        name = task.instance_id
        valid = TaskCheck.of(found.broken.get(name) or found.flaky.get(name, []), found.unchecked.get(name))
        gaps = [] if name in found.valid_ids else ["only a valid task can be proved"]
        proof = TaskCheck.of([no_proof[name]] if name in no_proof else [], gaps)
        certificates[name] = certificate_of(run, task, rows[name], valid, proof)
    return certificates


def flaws(task: Task, verdict: Verdict, *, gold: bool) -> list[str]:
    """What a verdict, with the gold patch or with none, shows to be wrong with the task."""
    if isinstance(task.verification, ByReward):
        return _flaws_by_reward(verdict, gold=gold)
    if gold:
        return [] if verdict.resolved else [f"with the gold patch: {_why_gold_fails(verdict)}"]
    if not verdict.outcomes:
        # Tests that do not even build without the fix are sound, if none of them is expected to hold.
        sound = verdict.status is Status.UNRESOLVED and not task.pass_to_pass
        return [] if sound else [f"with no patch: {verdict.note or verdict.status}"]
    passing = sorted(set(task.fail_to_pass).difference(verdict.unfixed))
    found = [f"with no patch: FAIL_TO_PASS {_named(passing)} passing"] if passing else []
    # The gold patch decides about a failure that the leaderboard's rule does not see: it mends it, or shares it.
    broken = [test for test in verdict.broken if test not in verdict.hidden]
    return found + ([f"with no patch: PASS_TO_PASS {_named(broken)} failing"] if broken else [])


def _flaws_by_reward(verdict: Verdict, *, gold: bool) -> list[str]:
    work = "with the solution" if gold else "with no work done"
    if verdict.credit is None or verdict.note:
        return [f"{work}: {verdict.note}"]
    return [] if verdict.resolved == gold else [f"{work}: the reward is {verdict.credit:g}"]


@dataclass(frozen=True, slots=True)
class ValidationTrial(PatchTrial):
    """A trial whose flaws are kept as findings. It never takes a cached verdict."""

    def result_without_worker(self) -> TrialResult | None:
        """Even with an empty patch, its tests run. Only a gold patch that the task lacks is not tried."""
        if self.prediction and self.prediction.outage:
            return self.result(ungraded(self.prediction.outage))
        return None

    def perform(self, worker: Worker) -> StepResult:
        graded = worker.grade(self.task, Answer(self.patch or b""), self.key)
        if graded.verdict.status is not Status.INFRA_ERROR:
            gold = self.arm == GOLD
            found = {_FLAW: flaws(self.task, graded.verdict, gold=gold), _REMARK: _remarks(graded, gold=gold)}
            findings = tuple(Finding(kind=kind, detail=detail) for kind in found for detail in found[kind])
            graded = replace(graded, verdict=replace(graded.verdict, findings=findings))
        return StepResult(self.result(graded))


def _run(tasks: TaskSet, settings: RunSettings, listener: ProgressListener, mutants: int | None = None) -> Run:
    repeat = settings.repeat
    arms = [Arm(name=name, trials=repeat, repeat=repeat, gold=name == GOLD) for name in (GOLD, NO_PATCH)]
    if mutants:
        # Statements are no part of a validation's identity, but they are of a certificate's.
        statements = content_hash([task.problem_statement for task in tasks.tasks])
        arms.append(Arm(name=DEEP, inputs={"mutants": str(mutants), "statements": statements}))
    tasks, info = take_shard(tasks, describe_run("validate", tasks, arms, settings), settings.shard)
    patches = {
        GOLD: [{task.instance_id: Prediction(task.gold) for task in tasks.tasks}],
        NO_PATCH: [dict.fromkeys(tasks.by_id, Prediction(b""))],
    }
    settings = settings.model_copy(update={"cache": False})
    trials = planned_trials(tasks, info, patches, settings, ValidationTrial)
    return run_in_folder(tasks, info, _with_deep(trials, info, mutants) if mutants else trials, settings, listener)


def _with_deep(trials: Sequence[Trial], info: RunInfo, mutants: int) -> list[Trial]:
    """Puts each task's deep trial after its others, so that its image is needed only once."""
    graded_under, planned = conditions(info), list[Trial]()
    for name, group in groupby(trials, key=lambda trial: trial.task.instance_id):
        planned += group
        folder = trial_folder(DEEP, name, 1)
        planned.append(DeepTrial(planned[-1].task, DEEP, 1, folder, graded_under[name], cache=False, mutants=mutants))
    return planned


def _hosts_reached(run: Run) -> dict[str, list[str]]:
    """What each valid task's gold patch reached. With none, it needed only a name server or the silent address."""
    reached: dict[str, set[str]] = {name: set() for name in validation_of(run).valid_ids}
    for row in run.trials:
        if row.arm == GOLD and row.instance_id in reached:
            reached[row.instance_id].update(map(as_entry, row.reached))
    return {name: sorted(hosts) or [HTTPBIN] for name, hosts in reached.items()}


def _online(tasks: TaskSet, hosts: Mapping[str, list[str]]) -> TaskSet:
    given = {name: tasks.by_id[name].reaching(named) for name, named in hosts.items()}
    return TaskSet(tasks.name, tuple((tasks.by_id | given).values()))


def _why_gold_fails(verdict: Verdict) -> str:
    if verdict.leaderboard_resolved:
        return f"resolved only by the leaderboard's rule: {verdict.note or verdict.status}"
    if verdict.unfixed or verdict.broken:
        return f"{_named((*verdict.unfixed, *verdict.broken))} failing"
    return verdict.note.removeprefix("the gold patch fails too: ") or verdict.status


def _remarks(graded: Graded, *, gold: bool) -> list[str]:
    """What the strict rule can live with, and someone who also wants the leaderboard's score should know."""
    verdict = graded.verdict
    if graded.rewards:
        return []
    if not gold:
        hidden = list(verdict.hidden)
        return [f"with no patch: {_named(hidden)} passing only by the leaderboard's rule"] if hidden else []
    remarks = []
    found = graded.evidence.facts.scrutiny if graded.evidence else None
    if found and found.tolerated:
        remarks.append(f"with the gold patch: {_named(found.tolerated)} passing only by the leaderboard's rule")
    if verdict.resolved and not verdict.leaderboard_resolved:
        remarks.append(f"with the gold patch: not resolved by the leaderboard's rule: {verdict.note}")
    return remarks


def _details(row: TrialRecord, kind: str) -> list[str]:
    return [finding.detail for finding in row.findings if finding.kind == kind]


def _named(tests: Sequence[str]) -> str:
    return first_few(tests, 3) + (" is" if len(tests) == 1 else " are")
