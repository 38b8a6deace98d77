"""What one night runs: its tasks, its arms and their trials."""

import random
import shlex
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from harness.agents.judge import Judge
from harness.agents.make import make_agent
from harness.agents.secrets import refuse_secret_file
from harness.agents.settings import CommandSettings
from harness.agents.tools import gather_tools
from harness.errors import InputError
from harness.files import digest
from harness.runs.config import Config, EvalSet, Sample, read_document
from harness.runs.evals import EvalCase, is_evals_file, load_evals
from harness.runs.identity import conditions, content, describe_run
from harness.runs.records import Rule, RunInfo
from harness.runs.trial import AgentTrial
from harness.runs.versions import Version, versions_of
from harness.runs.worker import WorkerSettings
from harness.runs.workspace import ASSERTIONS
from harness.sources import module_beside, read_program
from harness.tasks.sets import load_set
from harness.tasks.task import TaskSet

_NAMED = 10


@dataclass(frozen=True)
class Plan:
    config: Config
    tasks: TaskSet
    cases: Mapping[str, EvalCase]
    """By instance id, where the set is an evals.json."""
    versions: Mapping[str, Version]
    """By arm, the one under test first."""
    trials_per_task: int
    worker: WorkerSettings
    cache: bool

    def describe(self) -> RunInfo:
        arms = [version.arm(name, self.trials_per_task) for name, version in self.versions.items()]
        rule = Rule(name=ASSERTIONS, version=1, judge=_judge_digest(self.config.judge)) if self.cases else None
        info = describe_run("bench", self.tasks, arms, self.worker.grading, self.worker.images, rule)
        info.rule.count_at_limit = self.config.count_at_limit
        return info

    def left_out(self) -> list[str]:
        """A line for each folder of the user's that does not go into the boxes whole."""
        notes = {"the evals' inputs": [note for case in self.cases.values() for note in case.left_out]}
        tools = set()
        for version in self.versions.values():
            if version.skill:
                notes.setdefault(f"the skill {version.skill.name}", []).extend(version.skill.left_out)
            if isinstance(version.agent, CommandSettings) and version.agent.tools:
                tools.add(version.agent.tools)
        notes["the agent's tools"] = [note for folder in tools for note in gather_tools(folder).notes]
        return [f"Left out of {what}: {_first(sorted(set(listed)))}" for what, listed in notes.items() if listed]

    def trials(self, info: RunInfo, seed: str) -> list[AgentTrial]:
        """Tasks are shuffled, so that any start of the plan is a fair sample. Arms take turns, and turns to lead."""
        tasks, arms, graded_under = list(self.tasks.tasks), list(self.versions), conditions(info)
        random.Random(seed).shuffle(tasks)
        return [
            AgentTrial(
                task=task,
                arm=arm,
                number=number,
                folder=f"eval-{task.instance_id}/{arm}" + (f"_{number}" if self.trials_per_task > 1 else ""),
                conditions=graded_under[task.instance_id],
                may_be_cached=self.cache,
                version=self.versions[arm],
                case=self.cases.get(task.instance_id),
                count_at_limit=self.config.count_at_limit,
            )
            for place, task in enumerate(tasks)
            for number in range(1, self.trials_per_task + 1)
            for arm in arms[:: 1 if (place + number) % 2 else -1]
        ]


def make_plan(config: Config, worker: WorkerSettings, *, cache: bool, agents_run_here: bool) -> Plan:
    """With all the config's tasks, before any sample is drawn. Raises InputError before anything is spent."""
    spec, cases = config.eval_set_path, {}
    if not spec:
        raise InputError("the config has no `eval_set_path`")
    if is_evals_file(spec):
        cases = {case.task.instance_id: case for case in load_evals(Path(spec), config)}
        tasks = TaskSet(Path(spec).name, tuple(case.task for case in cases.values()))
        name = config.skill_name or read_document(Path(spec), EvalSet).skill_name
        config = config.model_copy(update={"skill_name": name})
    else:
        tasks = load_set(spec, ids=config.ids or None)
    if config.skill_name and not config.skill_path:
        raise InputError(f"the skill {config.skill_name} needs its `skill_path` in the config")
    tasks, versions = tasks.only(config.ids), versions_of(config)
    for task in tasks.tasks:
        refuse_secret_file(
            f"the statement of {task.instance_id}",
            task.problem_statement.encode(errors="replace"),
            may_hold_samples=True,
        )
    if agents_run_here:  # otherwise the nodes hold the keys
        for version in versions.values():
            make_agent(version.agent, tasks.tasks[0])
        if config.judge:
            config.judge.key()
    return Plan(config, tasks, cases, versions, config.trials_per_eval, worker, cache)


def draw(tasks: TaskSet, sample: Sample, drawn_before: Collection[str]) -> TaskSet:
    """The tasks that were drawn before stay. Others are ranked one by one, so no task moves another's place."""
    kept = set(drawn_before)
    ranked = sorted(tasks.by_id, key=lambda name: (name not in kept, digest(sample.seed, name)))
    return tasks.only(ranked[: sample.size])


def _first(notes: list[str]) -> str:
    more = [f"and {len(notes) - _NAMED:,} more"] if len(notes) > _NAMED else []
    return "; ".join(notes[:_NAMED] + more)


def _judge_digest(judge: Judge | None) -> str:
    if not judge:
        return ""
    words = [judge.command or ""]
    with suppress(ValueError):
        words = shlex.split(judge.command or "")
    parts = [_word_digest(word, before) for before, word in pairwise(["", *words])]
    return content(judge.model_dump(include={"api", "model", "base_url"}), parts)


def _word_digest(word: str, before: str) -> str:
    """A script counts by its content, and an interpreter by its name: neither by where it lies. Output is no input."""
    path = Path(word)
    if before.endswith(">") or path.suffix == ".log":
        return ""
    with suppress(OSError):
        if before == "-m" and (module := module_beside(word.partition(".")[0], Path.cwd())):
            sources = sorted(module.rglob("*.py")) if module.is_dir() else [module]
            return digest([read_program(source).digest for source in sources])
        if path.is_file() and path.suffix == ".py":
            return read_program(path).digest
        if path.is_file():
            with path.open("rb") as file:
                is_binary = b"\0" in file.read(1024)
            return path.name if is_binary else digest(path.read_bytes())
    return word
