"""A run's identity: all that can change its results, and nothing else.

It is stored in run.json, and holds no path. Whatever must know if two runs are the same asks this module.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from enum import StrEnum
from typing import NamedTuple

from harness.files import digest
from harness.grading.parsers.registry import parser_fingerprint
from harness.grading.verdict import RULE_VERSION
from harness.grading.verifiers.reward import REWARD_VERSION, is_graded_live, require_variables
from harness.images.names import ImageNames
from harness.runs.settings import RunSettings
from harness.runs.store.records import ASSERTIONS, REWARD, Arm, EnvironmentInfo, Kind, Rule, RunInfo, SetInfo, TaskInfo
from harness.tasks.task import Task, TaskSet

HASH = "sha256:"
"""Starts a value that stands for some content, and is of no use to a reader."""
_BUILT = "built:"


class Part(StrEnum):
    """What a difference between two runs is in."""

    PLAN = "plan"
    TASKS = "tasks"
    MODEL = "model"
    AGENT = "agent"
    ENVIRONMENT = "environment"
    RULE = "grading_rule"


class Difference(NamedTuple):
    part: Part
    name: str
    detail: str
    """For a reader, such as "memory_mb 512 → 1024"."""
    grading_only: bool = False
    """The agent never met it, so its patches need only be graded again."""


def describe_run(
    kind: Kind, tasks: TaskSet, arms: list[Arm], settings: RunSettings, rule: Rule | None = None
) -> RunInfo:
    """The run.json of a run that is about to start. Raises InputError for a task that cannot be graded.

    `rule` is for tasks that are not graded by their tests.
    """
    grading, names = settings.grading, ImageNames(settings.images)
    logs_only = False if grading.strict else None
    by_tests = Rule(name=grading.rule, version=RULE_VERSION, fail_fast=grading.fail_fast, logs_only=logs_only)

    if tasks.is_by_reward:
        rule = Rule(name=REWARD, version=REWARD_VERSION, live=any(map(is_graded_live, tasks.tasks)))
        rule.passed_env = ", ".join(grading.pass_env) or "none"
        for task in tasks.tasks:
            require_variables(task, grading)

    def described(task: Task) -> TaskInfo:
        task.require_gradable()
        fields = {
            "parser": "" if rule else parser_of(task),
            "image": _BUILT + names.recipe(task) if task.recipe else names.listed(task),
            "network": grading.gives_network(task),
            "hosts": list(grading.relayed_hosts(task)),
            "statement": digest(task.problem_statement) if kind == "bench" else None,
        }
        names.of(task)  # a lock must pin it
        return TaskInfo.of(task, tasks).model_copy(update=fields)

    environment = EnvironmentInfo(limits=grading.limits, cpus_asked=grading.limits.cpus, network=grading.network)
    if tasks.is_by_reward:
        environment.set_to_default = sorted(
            grading.limits.model_fields_set - grading.limits.model_dump(exclude_defaults=True).keys()
        )
    return RunInfo(
        kind=kind,
        set=SetInfo.from_infos(tasks.name, [described(task) for task in tasks.tasks]),
        arms=arms,
        environment=environment,
        rule=rule or by_tests,
    )


def parser_of(task: Task) -> str:
    """A hash of the user's code that reads the task's log. Empty where it is ours, which the rule's version covers."""
    return "" if task.junit_xml else parser_fingerprint(task.log_parser)


def content_hash(*parts: object) -> str:
    """Stands for an input that is too long to show, or may hold a path."""
    return HASH + digest(*parts)


def conditions(info: RunInfo) -> dict[str, str]:
    """By instance id, a hash of all that decides a verdict but the patch and the image's id."""
    shared = digest(_limits(info), info.rule.model_dump(exclude={"live"}), *info.environment.set_to_default)

    def of(task: TaskInfo) -> str:
        own_rule = [task.leaderboard_rule] if task.leaderboard_rule else []
        return digest(task.digest, task.parser, task.image, task.hosts or task.network, shared, *own_rule)

    return {task.instance_id: of(task) for task in info.set.tasks}


def fingerprint(info: RunInfo) -> str:
    """A hash that is equal for two runs that have no `differences`, the ids of their images aside."""
    arms = [arm.model_dump(include={"name", "model", "agent", "trials", "repeat", "inputs"}) for arm in info.arms]
    return digest(info.kind, info.shard, conditions(info), arms)


def differences(
    old: RunInfo, new: RunInfo, arms: tuple[Arm, Arm] | None = None, ids: Collection[str] | None = None
) -> list[Difference]:
    """What differs, of all that both runs recorded.

    With `arms`, just those two are compared, and not the plans. With `ids`, just those tasks.
    """
    if arms:
        found = list(_of_arms(*arms))
    else:
        found = list(_of_plans(old, new))
        for was, now in zip(old.arms, new.arms, strict=False):
            found += _of_arms(was, now)
    found += _of_tasks(old, new, ids)
    found += _of_conditions(old, new)
    return list(dict.fromkeys(found))


def same_tasks(one: RunInfo, other: RunInfo) -> set[str]:
    """The tasks with the same id that are not known to differ in how they grade. Evals are `renumbered` first."""
    return {was.instance_id for was, now in _pairs(one, other) if _has_same_content(was, now) or _is_a_copy(was, now)}


def graded_alike(one: RunInfo, other: RunInfo) -> set[str]:
    """The tasks with the same content, to their scripts' last line, and the same image, parser, rule and judge."""
    if _changed(one.rule.judge, other.rule.judge):
        return set()
    return {
        was.instance_id
        for was, now in _pairs(one, other)
        if _has_same_content(was, now)
        and not _changed(was.rule, now.rule)
        and not (_changed(was.parser, now.parser) or _changed(was.image, now.image) or _tag_moved(one, other, now))
    }


def moved_images(old: RunInfo, new: RunInfo) -> list[str]:
    """The tasks whose image had the same name in both runs, and another content."""
    pairs = _pairs(old, new)
    return [now.instance_id for was, now in pairs if not _changed(was.image, now.image) and _tag_moved(old, new, now)]


def is_built(task: TaskInfo) -> bool:
    """Whether its image is built from a recipe, and so gets another id each time."""
    return (task.image or "").startswith(_BUILT)


def describe_differences(found: Collection[Difference]) -> str:
    return "; ".join(difference.detail for difference in found)


def _of_plans(old: RunInfo, new: RunInfo) -> Iterator[Difference]:
    def plan(info: RunInfo) -> dict[str, object]:
        return {
            "command": info.kind,
            "arms": ", ".join(arm.name for arm in info.arms),
            "trials": ", ".join(str(arm.trials) for arm in info.arms),
            "repeat": max(arm.repeat for arm in info.arms),
            "shard": "/".join(map(str, info.shard)) if info.shard else "none",
        }

    yield from _of_values(Part.PLAN, plan(old), plan(new))
    was, now = ({task.instance_id for task in info.set.tasks} for info in (old, new))
    if was != now:
        yield Difference(Part.PLAN, "tasks", f"the tasks ({len(now - was):,} added, {len(was - now):,} removed)")
    if _changed(old.whole_set, new.whole_set) or _changed(old.whole_conditions, new.whole_conditions):
        yield Difference(Part.PLAN, "whole set", "the set that was split, or its images, parsers or limits")


def _of_arms(old: Arm, new: Arm) -> Iterator[Difference]:
    yield from _of_values(Part.MODEL, {"model": old.model}, {"model": new.model})
    if old.inputs and new.inputs:
        unset = dict.fromkeys([*old.inputs, *new.inputs], "none")
        yield from _of_values(Part.AGENT, {**unset, **old.inputs}, {**unset, **new.inputs})
    yield from _of_values(Part.AGENT, {"agent": old.agent}, {"agent": new.agent})


def _of_tasks(old: RunInfo, new: RunInfo, ids: Collection[str] | None) -> Iterator[Difference]:
    wanted = None if ids is None else set(ids)
    pairs = [(was, now) for was, now in _pairs(old, new) if wanted is None or now.instance_id in wanted]

    def of(part: Part, name: str, read: Callable[[TaskInfo], object], *, grading_only: bool) -> Iterator[Difference]:
        if changed := [now.instance_id for was, now in pairs if _changed(read(was), read(now))]:
            yield Difference(part, name, f"the {name} of {_some(changed)}", grading_only)

    yield from of(Part.TASKS, "content", lambda task: task.digest or None, grading_only=False)
    yield from of(Part.TASKS, "statement", lambda task: task.statement, grading_only=False)
    yield from of(Part.RULE, "parser", lambda task: task.parser, grading_only=True)
    yield from of(Part.RULE, "leaderboard's rule", lambda task: task.rule, grading_only=True)
    yield from of(Part.ENVIRONMENT, "network", lambda task: task.hosts or task.network, grading_only=True)
    yield from of(Part.ENVIRONMENT, "image", lambda task: task.image, grading_only=False)
    images = old.environment.images, new.environment.images
    same_name = (now.instance_id for was, now in pairs if not _changed(was.image, now.image))
    if moved := [name for name in same_name if _changed(images[0].get(name), images[1].get(name))]:
        yield Difference(Part.ENVIRONMENT, "image id", f"the image of {_some(moved)}", grading_only=True)


def _of_conditions(old: RunInfo, new: RunInfo) -> Iterator[Difference]:
    for found in _of_values(Part.ENVIRONMENT, _limits(old), _limits(new)):
        # An agent's box has the same resources as a grading box, but deadlines of its own.
        yield found._replace(grading_only=found.name.endswith("_seconds"))
    if old.environment.limits and new.environment.limits:
        for name in sorted(set(old.environment.set_to_default) ^ set(new.environment.set_to_default)):
            detail = f"whether {name} holds in place of each task's own"
            yield Difference(Part.ENVIRONMENT, name, detail, grading_only=name.endswith("_seconds"))
    networks = ({"network": info.environment.network} for info in (old, new))
    rules = ({f"the grading rule's {name}": value for name, value in info.rule} for info in (old, new))
    for found in (*_of_values(Part.ENVIRONMENT, *networks), *_of_values(Part.RULE, *rules)):
        yield found._replace(grading_only=True)
    if old.rule.name == new.rule.name == ASSERTIONS and (old.rule.version == 1) != (new.rule.version == 1):
        yield Difference(Part.RULE, "work", "what is kept of an agent's work: a patch, or its whole workspace")


def _of_values(part: Part, old: Mapping[str, object], new: Mapping[str, object]) -> Iterator[Difference]:
    for name, now in new.items():
        was = old.get(name)
        if _changed(was, now):
            values = [f"{value:g}" if isinstance(value, float) else str(value) for value in (was, now)]
            hidden = any(value.startswith(HASH) for value in values)
            yield Difference(part, name, name if hidden else f"{name} {' → '.join(values)}")


def _limits(info: RunInfo) -> dict[str, object]:
    """The limits as asked for, since each machine gives the cores that it has."""
    limits = info.environment.limits
    return limits.model_dump() | {"cpus": info.environment.cpus_asked} if limits else {}


def _has_same_content(was: TaskInfo, now: TaskInfo) -> bool:
    return not (_changed(was.digest or None, now.digest or None) or _changed(was.content or None, now.content or None))


def _is_a_copy(was: TaskInfo, now: TaskInfo) -> bool:
    return was.grading is not None and was.grading == now.grading


def _tag_moved(one: RunInfo, other: RunInfo, task: TaskInfo) -> bool:
    was, now = (info.environment.images.get(task.instance_id) for info in (one, other))
    return task.image is not None and not is_built(task) and _changed(was, now)


def _pairs(old: RunInfo, new: RunInfo) -> Iterator[tuple[TaskInfo, TaskInfo]]:
    earlier = {task.instance_id: task for task in old.set.tasks}
    return ((earlier[task.instance_id], task) for task in new.set.tasks if task.instance_id in earlier)


def _changed(was: object, now: object) -> bool:
    """Whether they are known to differ. None is a value that was not recorded."""
    return was is not None and now is not None and was != now


def _some(ids: list[str]) -> str:
    return f"1 task, {ids[0]}" if len(ids) == 1 else f"{len(ids):,} tasks, such as {ids[0]}"
