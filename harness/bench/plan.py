"""What one night runs: its tasks, its arms and their trials."""

import random
import shlex
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

from harness.agents.adapters.registry import make_agent
from harness.agents.adapters.tools import gather_tools
from harness.agents.judge import Judge
from harness.documents import read_document
from harness.errors import InputError
from harness.files import digest
from harness.programs import module_beside, read_program
from harness.runs.config import Config, Sample
from harness.runs.identity import conditions, content_hash, describe_run
from harness.runs.settings import RunSettings
from harness.runs.store.records import ASSERTIONS, Rule, RunInfo
from harness.runs.trial import AgentTrial
from harness.runs.versions import AgentVersion, GatherTools, versions_of
from harness.tasks.formats import evals
from harness.tasks.formats.evals import EvalSet
from harness.tasks.recipe import Recipe, load_environment
from harness.tasks.sets import load_any_set
from harness.tasks.task import Task, TaskSet
from harness.tasks.verification import ByAssertions
from harness.uploads.gather import log_left_out
from harness.uploads.private import refuse_secret_file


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
        rule = None
        if isinstance(self.tasks.tasks[0].verification, ByAssertions):
            rule = Rule(name=ASSERTIONS, version=1, judge=_judge_digest(self.config.judge))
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
        return [
            AgentTrial(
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
        tasks = TaskSet(Path(spec).name, _as_configured(tasks.tasks, config))
        name = config.skill_name or read_document(Path(spec), EvalSet).skill_name
        config = config.model_copy(update={"skill_name": name})
    if config.skill_name and not config.skill_path:
        raise InputError(f"the skill {config.skill_name} needs its `skill_path` in the config")
    gather_once = cache(gather_tools)
    versions = versions_of(config, gather_once)
    for task in tasks.tasks:
        statement = task.problem_statement.encode(errors="replace")
        refuse_secret_file(f"the statement of {task.instance_id}", statement, may_hold_samples=True)
    if not settings.ray:  # otherwise the nodes hold the keys
        for version in versions.values():
            make_agent(version.agent, tasks.tasks[0])
        if config.judge:
            config.judge.key()
    settings = settings.model_copy(update={"judge": config.judge})
    return NightPlan(config, tasks, versions, config.trials_per_eval, settings, gather_once)


def draw(tasks: TaskSet, sample: Sample, drawn_before: Collection[str]) -> TaskSet:
    """A sample. Tasks that were drawn before stay, and the others are ranked one by one, so none moves another."""
    kept = set(drawn_before)
    ranked = sorted(tasks.by_id, key=lambda name: (name not in kept, digest(sample.seed, name)))
    return tasks.only(ranked[: sample.size])


def _as_configured(tasks: tuple[Task, ...], config: Config) -> tuple[Task, ...]:
    """The evals on the config's image or environment. Raises InputError if one needs a judge that the config lacks."""
    for task in tasks:
        assert isinstance(task.verification, ByAssertions)
        for assertion in task.verification.entry.assertions:
            if not (assertion.command or config.judge):
                raise InputError(
                    f"{config.eval_set_path}: eval {task.instance_id}: the assertion {assertion.name!r} is prose: "
                    "name a `judge` in the config, or give it a `command`"
                )
    changes: dict[str, object] = {}
    if config.image:
        changes = {"image": config.image, "recipe": None}
    elif config.environment:
        changes = {"recipe": Recipe(environment=load_environment(config.environment))}
    return tuple(task.model_copy(update=changes) for task in tasks)


def _judge_digest(judge: Judge | None) -> str:
    """The judge's share of the run's identity."""
    if not judge:
        return ""
    words = [judge.command or ""]
    with suppress(ValueError):
        words = shlex.split(judge.command or "")
    parts = [_word_digest(word, before) for before, word in pairwise(["", *words])]
    return content_hash(judge.model_dump(include={"api", "model", "base_url"}), parts)


def _word_digest(word: str, before: str) -> str:
    """How a word of the command counts: a script by its content, a binary by its name, output not at all."""
    path = Path(word)
    if before.endswith(">") or path.suffix == ".log":
        return ""
    with suppress(OSError):
        module = module_beside(word.partition(".")[0], Path.cwd()) if before == "-m" else None
        if module:
            sources = sorted(module.rglob("*.py")) if module.is_dir() else [module]
            return digest([read_program(source).digest for source in sources])
        if path.is_file() and path.suffix == ".py":
            return read_program(path).digest
        if path.is_file():
            with path.open("rb") as file:
                is_binary = b"\0" in file.read(1024)
            return path.name if is_binary else digest(path.read_bytes())
    return word
