"""Which of a score's four parts differ between two runs: model, agent, environment, grading rule."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from harness.reports.scores import ArmScores
from harness.reports.text import count


class Part(NamedTuple):
    name: str
    differs: bool | None
    """None if a side did not record it."""
    detail: str


def differing_parts(old: Sequence[ArmScores], new: ArmScores, ids: Sequence[str]) -> list[Part]:
    return [
        _named("model", old, new, lambda side: side.arm.model),
        _named("agent", old, new, lambda side: side.arm.agent),
        _environment(old, new, ids),
        _named("grading_rule", old, new, _rule),
    ]


def _named(name: str, old: Sequence[ArmScores], new: ArmScores, read: Callable[[ArmScores], str | None]) -> Part:
    before, now = list(dict.fromkeys(map(read, old))), read(new)
    if before == [now]:
        return Part(name, False if now else None, now or "")
    detail = f"{', '.join(value or 'unknown' for value in before)} → {now or 'unknown'}"
    return Part(name, True if now and set(before) - {now, None} else None, detail)


def _rule(side: ArmScores) -> str:
    rule = side.results.run.info.rule
    return rule.name if rule.version is None else f"{rule.name} v{rule.version}"


def _environment(old: Sequence[ArmScores], new: ArmScores, ids: Sequence[str]) -> Part:
    now, found, known = new.results.run.info.environment, [], True
    for before in (side.results.run.info.environment for side in old):
        known = known and all(one.images or one.limits for one in (before, now))
        both = [name for name in ids if name in before.images and name in now.images]
        if images := sum(before.images[name] != now.images[name] for name in both):
            found.append(f"the image of {count(images, 'task')}")
        if before.limits and now.limits:
            limits = zip(before.limits, now.limits, strict=True)
            found += [f"{name} {was:g} → {value:g}" for (name, was), (_, value) in limits if was != value]
        if before.network and now.network and before.network != now.network:
            found.append(f"network {before.network} → {now.network}")
    return Part("environment", True if found else False if known else None, "; ".join(dict.fromkeys(found)))
