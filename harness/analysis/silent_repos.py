"""Repositories in which no log shows a single pass. Patches seldom do that, and a broken set-up does."""

from collections import defaultdict

from harness.analysis.scores import ArmScores
from harness.analysis.wording import count
from harness.grading.status import Stage, Status
from harness.runs.store.records import TrialRecord

_FEWEST_TASKS = 2


def silent_repos(scores: ArmScores) -> dict[str, int]:
    """The repositories with no passing test, each with the number of its tasks whose tests were started."""
    # Where the tests of a trial that we grade do not run, the gold patch has shown that they can.
    was_checked = scores.info.environment.limits is not None
    silent, with_a_pass = defaultdict(set), set()
    repos = {task.instance_id: task.repo for task in scores.info.set.tasks}
    for trial in scores.trials:
        repo = repos[trial.instance_id]
        if trial.resolved or trial.fixed_count or trial.kept_count:
            with_a_pass.add(repo)
        elif _failed_every_test(trial) or (_ran_no_test(trial) and not was_checked):
            silent[repo].add(trial.instance_id)
    return {
        repo: len(ids) for repo, ids in silent.items() if repo and repo not in with_a_pass and len(ids) >= _FEWEST_TASKS
    }


def silent_repo_warning(repo: str, tasks: int) -> str:
    return (
        f"no log of {repo} shows a passing test, in {count(tasks, 'task')}. That is a fault of the set-up, "
        "and says nothing of the patches: check it with the gold patches, and grade these again"
    )


def _failed_every_test(trial: TrialRecord) -> bool:
    """Whether no PASS_TO_PASS test passed, though the task has some."""
    return trial.kept_count == 0 and (trial.failed_count or 0) > (trial.unfixed_count or 0)


def _ran_no_test(trial: TrialRecord) -> bool:
    return trial.status is Status.UNRESOLVED and trial.stage is Stage.TESTS_DID_NOT_RUN
