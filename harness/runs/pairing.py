"""Which evals of two results are the same. Their content decides, whatever their numbers.

`renumbered` gives an earlier run the ids of a later one, so that all else can pair tasks by id.
"""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from harness.files import digest
from harness.runs.store.records import TaskInfo
from harness.runs.store.run import Run
from harness.tasks.verification.kinds import Eval

_JUST_A_NUMBER = re.compile(r"(eval[-_ ]?)?\d+", re.IGNORECASE)
_WHOLE, _PROMPT, _ASSERTIONS, _FILES = "whole", "prompt", "assertions", "input_files"
_TELLING = {_WHOLE, _PROMPT, _ASSERTIONS}
"""Agreeing in the other parts alone does not make two evals the same."""


@dataclass(frozen=True)
class Traits:
    """What a result tells of one eval."""

    id: str
    name: str | None = None
    content: Mapping[str, str] = field(default_factory=dict)
    """A hash of each part that it recorded."""
    ruled_on: frozenset[str] = frozenset()
    """The names of the assertions in its trials."""
    digest: str = ""
    """`Task.digest`, which has the id and the input files in it."""


def traits_of(run: Run) -> list[Traits]:
    if not run.info.rule.is_for_evals:
        return [Traits(task.instance_id, digest=task.digest) for task in run.info.set.tasks]
    rows, found = run.by_task(), []
    for task in run.info.set.tasks:
        entry = run.evals.get(task.instance_id)
        ruled_on = frozenset(name for row in rows[task.instance_id] for name in row.assertions)
        name = own_name(entry.eval_name) if entry else None
        found.append(Traits(task.instance_id, name, _content(task, entry), ruled_on, task.digest))
    return found


def traits_of_evals(evals: Mapping[str, Eval]) -> list[Traits]:
    """For evals that are known only by their descriptions."""
    return [
        Traits(name, own_name(entry.eval_name), _content(TaskInfo(instance_id=name), entry))
        for name, entry in evals.items()
    ]


def own_name(name: str | None) -> str | None:
    """An eval's name, unless that only repeats its number."""
    return None if not name or _JUST_A_NUMBER.fullmatch(name) else name


def same_evals(old: Iterable[Traits], new: Iterable[Traits]) -> dict[str, str]:
    """The new id of each old eval that is still there.

    Two are the same if they agree in every part of their content that both recorded. Where they have no such part,
    their rulings, names and ids tell.
    """
    pairs: dict[str, str] = {}
    taken: set[str] = set()

    def join(olds: list[Traits], news: list[Traits], key: Callable[[Traits], Hashable], fits: _Fits) -> None:
        waiting: dict[Hashable, deque[Traits]] = defaultdict(deque)
        for now in news:
            if now.id not in taken and key(now) is not None:
                waiting[key(now)].append(now)
        for was in olds:
            queue = waiting[key(was)]
            if was.id not in pairs and queue and fits(was, queue[0]):
                pairs[was.id] = queue.popleft().id
                taken.add(pairs[was.id])

    # Grouped by the parts that they recorded, evals can be looked up, and need not be tried against each other.
    before, after = _by_parts(old), _by_parts(new)
    groups = [(before[one], after[other], sorted(one & other)) for one in before for other in after]
    groups.sort(key=lambda group: -len(group[2]))
    described = [group for group in groups if _TELLING.intersection(group[2])]
    others = [group for group in groups if not _TELLING.intersection(group[2])]
    for tie_break in _TIE_BREAKS:
        for olds, news, parts in described:
            join(olds, news, _key(parts, tie_break), _nothing_else_differs)
    for tie_break in _TIE_BREAKS:
        for olds, news, parts in others:
            join(olds, news, _key(parts, lambda own: own.ruled_on or None, tie_break), _has_the_same_digest)
    for olds, news, parts in others:
        join(olds, news, _key(parts, lambda own: own.name), _could_be_the_same)
    for olds, news, parts in others:
        join(olds, news, _key(parts, lambda own: own.id), _could_be_the_same)
    return pairs


def renumbered(old: Run, like: Run) -> Run:
    """The run, with each eval that `like` also has under the id and the hashes that it has there.

    Any other keeps its id if that is free, and so reads as a task whose content has changed.
    """
    if old is like or not (old.info.rule.is_for_evals or like.info.rule.is_for_evals):
        return old
    pairs = same_evals(traits_of(old), traits_of(like))
    later = {task.instance_id: task for task in like.info.set.tasks}
    ids, moved_to, tasks = {}, set(pairs.values()), []
    used = later.keys() | {task.instance_id for task in old.info.set.tasks}
    for task in old.info.set.tasks:
        name = task.instance_id
        if name in pairs:
            name = pairs[name]
            hashes = {"digest": later[name].digest, "content": later[name].content}
        else:
            name = spare_id(name, used) if name in moved_to else name
            hashes = {"digest": task.digest or task.content, "content": task.content or task.digest}
        ids[task.instance_id] = name
        tasks.append(task.model_copy(update={"instance_id": name, **hashes}))
    images = {ids[name]: image for name, image in old.info.environment.images.items() if name in ids}
    parts = {
        "set": old.info.set.model_copy(update={"tasks": tasks}),
        "environment": old.info.environment.model_copy(update={"images": images}),
    }
    return replace(
        old,
        info=old.info.model_copy(update=parts),
        trials=[row.model_copy(update={"instance_id": ids[row.instance_id]}) for row in old.trials],
        evals={ids[name]: entry for name, entry in old.evals.items() if name in ids},
        requested={(arm, ids[name]): trials for (arm, name), trials in old.requested.items()},
    )


def spare_id(name: str, used: set[str]) -> str:
    """An id for an earlier eval whose own now belongs to another. It is added to `used`."""
    while name in used:
        name += " (earlier)"
    used.add(name)
    return name


_Fits = Callable[[Traits, Traits], bool]
_TIE_BREAKS: tuple[Callable[[Traits], Hashable], ...] = (
    lambda own: own.name and (own.name, own.id),
    lambda own: own.name,
    lambda own: (own.ruled_on, own.id),
    lambda own: own.ruled_on,
    lambda own: own.id,
    lambda own: "any",
)
"""Among evals of equal content, in this order."""


def _key(parts: list[str], *more: Callable[[Traits], Hashable]) -> Callable[[Traits], Hashable]:
    """What two evals must share to be paired. None for one that lacks any of it."""

    def key(own: Traits) -> Hashable:
        values = (*(own.content[part] for part in parts), *(read(own) for read in more))
        return None if None in values else values

    return key


def _by_parts(evals: Iterable[Traits]) -> dict[frozenset[str], list[Traits]]:
    groups = defaultdict(list)
    for own in evals:
        groups[frozenset(own.content)].append(own)
    return groups


def _content(task: TaskInfo, entry: Eval | None) -> dict[str, str]:
    parts: dict[str, object] = {}
    if entry:
        parts = entry.model_dump(include=entry.model_fields_set & {"expected_output", "should_trigger"})
        if _FILES in entry.model_fields_set:
            parts[_FILES] = sorted(entry.input_files)
        if entry.prompt.strip():
            parts[_PROMPT] = entry.prompt.split()
        if entry.assertions:
            checks = ((one.command or "", (one.check or one.name).split(), one.weight) for one in entry.assertions)
            parts[_ASSERTIONS] = sorted(checks)
    hashes = {name: digest(value) for name, value in sorted(parts.items())}
    if task.digest and task.content:
        hashes[_WHOLE] = task.content
    elif task.digest and entry and not entry.input_files:
        hashes[_WHOLE] = digest(entry.content, [])  # `Task.content`, which release 0.1.0 did not store
    return hashes


def _has_the_same_digest(was: Traits, now: Traits) -> bool:
    return not (was.digest and now.digest) or was.digest == now.digest


def _nothing_else_differs(was: Traits, now: Traits) -> bool:
    """For two evals that agree in all the parts that both recorded."""
    both = was.content.keys() & now.content.keys()
    if _WHOLE in both:
        return True
    # In a night of release 0.1.0 only the digest shows an edited input file, and only under the same id.
    if was.id == now.id and not _has_the_same_digest(was, now):
        return False
    return _ASSERTIONS in both or not _has_other_rulings(was, now)


def _has_other_rulings(was: Traits, now: Traits) -> bool:
    """Whether they share none. Less would not show it, as a grader rewords some and leaves some out."""
    return bool(was.ruled_on and now.ruled_on) and was.ruled_on.isdisjoint(now.ruled_on)


def _could_be_the_same(was: Traits, now: Traits) -> bool:
    if was.digest and now.digest:
        return was.digest == now.digest
    if was.name and now.name:
        return was.name == now.name
    return not _has_other_rulings(was, now)
