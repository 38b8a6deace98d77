"""Which of a score's four parts differ between two runs: model, agent, environment, grading rule."""

from collections.abc import Sequence
from typing import NamedTuple

from harness.analysis.scores import ArmScores
from harness.runs import identity


class Part(NamedTuple):
    name: str
    differs: bool | None
    """None if a side did not record it."""
    detail: str


def differing_parts(old: Sequence[ArmScores], new: ArmScores, ids: Sequence[str]) -> list[Part]:
    """The four parts, and then the tasks if what the agent was told differs."""
    found: dict[identity.Difference, None] = {}
    for side in old:
        infos = side.results.run.info, new.results.run.info
        shared = [name for name in ids if name in side.tasks]
        found |= dict.fromkeys(identity.differences(*infos, (side.arm, new.arm), shared))
    parts = []
    for part, same in _if_nothing_differs([*old, new]).items():
        if own := [difference for difference in found if difference.part is part]:
            parts.append(Part(part.value, True, identity.told(own)))
        elif part is not identity.Part.TASKS:
            parts.append(Part(part.value, None if same is None else False, same or ""))
    return parts


def _if_nothing_differs(sides: Sequence[ArmScores]) -> dict[identity.Part, str | None]:
    """What each part then is. None unless every side recorded it, since only that shows it to be the same."""
    arms, infos = [side.arm for side in sides], [side.results.run.info for side in sides]
    rule = infos[-1].rule
    only_named = all(arm.agent and not arm.inputs for arm in arms)
    agent_known = only_named or all(arm.inputs for arm in arms)
    environment_known = all(info.environment.images or info.environment.limits for info in infos)
    return {
        identity.Part.MODEL: arms[-1].model if all(arm.model for arm in arms) else None,
        identity.Part.AGENT: (arms[-1].agent or "") if agent_known else None,
        identity.Part.ENVIRONMENT: "" if environment_known else None,
        identity.Part.RULE: rule.name if rule.version is None else f"{rule.name} v{rule.version}",
        identity.Part.TASKS: None,
    }
