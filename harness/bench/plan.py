"""What one night runs: its tasks, its arms and their trials."""

import random
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.agents.adapters.registry import make_agent
from harness.agents.settings import ControlSettings
from harness.agents.tools.folder import gather_tools
from harness.analysis.wording import first_few
from harness.documents import read_document
from harness.errors import InputError
from harness.files import digest
from harness.runs.config import Config, Sample
from harness.runs.identity import conditions, describe_run
from harness.runs.machine_trial import MachineTrial
from harness.runs.settings import RunSettings
from harness.runs.store.records import RunInfo
from harness.runs.trial import AgentTrial
from harness.runs.versions import AgentVersion, GatherTools, versions_of
from harness.tasks.formats import evals
from harness.tasks.formats.evals.file import EvalSet
from harness.tasks.sets import load_any_set
from harness.tasks.task import TaskSet
from harness.uploads.gather import log_left_out
from harness.uploads.private import refuse_secret_file
from harness.workflows.evals import on_configured_image, require_judge, rule_of_evals


@dataclass(frozen=True)
class NightPlan:
    config: Config
    tasks: TaskSet
    versions: Mapping[str, AgentVersion]
    """By arm, the one under test first."""
    trials_per_task: int
    settings: RunSettings
    gather_tools: GatherTools

    def describe(self) -> RunInfo:
        """The night's run.json."""
        arms = [version.arm(name, self.trials_per_task, self.gather_tools) for name, version in self.versions.items()]
        rule = rule_of_evals(self.config.judge) if self.tasks.evals else None
        info = describe_run("bench", self.tasks, arms, self.settings, rule)
        info.rule.count_at_limit = self.config.count_at_limit
        return info

    @property
    def tools_folders(self) -> set[Path]:
        return {version.agent.tools_folder for version in self.versions.values() if version.agent.tools_folder}

    def log_left_out(self) -> None:
        """Logs a line for each folder of the user's that does not go into the boxes whole."""
        notes: dict[str, list[str]] = {}
        for version in self.versions.values():
            if version.skill:
                notes.setdefault(f"the skill {version.skill.name}", []).extend(version.skill.left_out)
        notes["the agent's tools"] = [note for folder in self.tools_folders for note in self.gather_tools(folder).notes]
        for what, listed in notes.items():
            log_left_out(what, listed)

    def trials(self, info: RunInfo, seed: str) -> list[AgentTrial]:
        """The trials in order. Tasks are shuffled, so that any start is a fair sample, and arms take turns to lead."""
        tasks, arms, graded_under = list(self.tasks.tasks), list(self.versions), conditions(info)
        random.Random(seed).shuffle(tasks)
        kind = MachineTrial if self.tasks.is_by_reward else AgentTrial
        return [
            kind(
                task=task,
                arm=arm,
                number=number,
                folder=f"eval-{task.instance_id}/{arm}" + (f"_{number}" if self.trials_per_task > 1 else ""),
                conditions=graded_under[task.instance_id],
                cache=self.settings.cache,
                version=self.versions[arm],
                count_at_limit=self.config.count_at_limit,
            )
            for place, task in enumerate(tasks)
            for number in range(1, self.trials_per_task + 1)
            for arm in arms[:: 1 if (place + number) % 2 else -1]
        ]


def make_plan(config: Config, settings: RunSettings) -> NightPlan:
    """The plan for all the config's tasks, before any sample is drawn. Raises InputError before anything is spent."""
    spec = config.eval_set_path
    if not spec:
        raise InputError("the config has no `eval_set_path`")
    tasks = load_any_set(spec, ids=config.ids or None)
    if evals.recognises(Path(spec)):
        require_judge(tasks, config)
        tasks = on_configured_image(tasks, config)
        name = config.skill_name or read_document(Path(spec), EvalSet).skill_name
        config = config.model_copy(update={"skill_name": name})
    if config.skill_name and not config.skill_path:
        raise InputError(f"the skill {config.skill_name} needs its `skill_path` in the config")
    gather_once = cache(gather_tools)
    versions = versions_of(config, gather_once)
    if not all(isinstance(version.agent, ControlSettings) for version in versions.values()):
        _require_statements(tasks)
    for task in tasks.tasks:
        statement = task.problem_statement.encode(errors="replace")
        refuse_secret_file(f"the statement of {task.instance_id}", statement, may_hold_samples=True)
    if not settings.ray:  # otherwise the nodes hold the keys
        for version in versions.values():
            make_agent(version.agent, tasks.tasks[0])
        if config.judge:
            config.judge.upstream()
    settings = settings.model_copy(update={"judge": config.judge})
    return NightPlan(config, tasks, versions, config.trials_per_eval, settings, gather_once)


def _require_statements(tasks: TaskSet) -> None:
    """An agent that is told nothing would fail through no fault of its own."""
    if silent := [task.instance_id for task in tasks.tasks if not task.problem_statement.strip()]:
        raise InputError(
            f"{len(silent):,} task(s) have no statement to give an agent: {first_few(silent)}. "
            "Write one, or name the others in `ids`"
        )


def draw(tasks: TaskSet, sample: Sample, drawn_before: Collection[str]) -> TaskSet:
    """A sample. Tasks that were drawn before stay, and the others are ranked one by one, so none moves another."""
    kept = set(drawn_before)
    ranked = sorted(tasks.by_id, key=lambda name: (name not in kept, digest(sample.seed, name)))
    return tasks.only(ranked[: sample.size])
