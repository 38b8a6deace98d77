"""Whether a run goes on with the workspace's latest night, or starts the next."""

from datetime import datetime
from pathlib import Path

from harness.agents.settings import CommandSettings, PythonSettings
from harness.bench.night import Night, load_night
from harness.bench.plan import NightPlan
from harness.documents import read_document
from harness.errors import InputError
from harness.files import digest
from harness.logs import Logger
from harness.runs.config import Sample
from harness.runs.identity import Difference, describe_differences, differences
from harness.runs.store.folder import stored_trial
from harness.runs.store.records import RunInfo
from harness.runs.store.run import iterations, load_info
from harness.runs.store.work import AGENT_FILE
from harness.runs.versions import AgentVersion, load_version
from harness.tasks.verification.kinds import Eval

_log = Logger(__name__)


def choose_night(workspace: Path, plan: NightPlan, info: RunInfo, *, insist: bool) -> tuple[Path, Night]:
    """The folder and the record of the night to run. With `insist`, the latest night or an InputError."""
    nights = iterations(workspace)
    latest = max(nights, default=0)
    following = workspace / f"iteration-{latest + 1}", Night()
    path = nights.get(latest)
    night = load_night(nights[latest]) if latest else None
    if not (path and night and (path / "run.json").exists()):
        if insist:
            raise InputError(f"--resume: {workspace} has no night to go on with")
        if path and (night or not any(path.glob("[!.]*"))):
            return path, Night()  # it never began
        return following
    if night.finished and not insist:
        return following

    found = differences(_recorded(path, plan), info)
    if blocking := agents_would_differ(found):
        if insist:
            raise InputError(f"--resume: {path} is of another run. It differs in: {describe_differences(blocking)}")
        _log.info(f"{path} stays unfinished, and a new night starts. It differs in: {describe_differences(blocking)}")
        return following
    if night.has_spent(plan.config.max_cost) and not (insist or found or _has_patches_to_grade(path)):
        _log.info(f"{path} stays unfinished, as it has spent its max_cost, and a new night starts")
        return following
    if found:
        _log.info(f"{path} keeps its patches, and grades them again. It differs in: {describe_differences(found)}")
    return path, night


def agents_would_differ(found: list[Difference]) -> list[Difference]:
    return [difference for difference in found if not difference.grading_only]


def drawn_before(workspace: Path, sample: Sample) -> list[str]:
    """The tasks of the latest night, if it drew them with this seed. A run of `--ids` is passed over."""
    for path in reversed(iterations(workspace).values()):
        night = load_night(path)
        if night and not night.is_subset and (path / "run.json").exists():
            info = load_info(path)
            ids = [task.instance_id for task in info.set.tasks]
            # Version 1 did not record the seed.
            same = len(ids) == sample.size if info.format_version == 1 else night.sample_seed == sample.seed
            return ids if same else []
    return []


def _recorded(path: Path, plan: NightPlan) -> RunInfo:
    """What a night ran. Version 1 kept only a hash of its plan, but its folder shows what the agents were given."""
    info = load_info(path)
    if info.format_version > 1:
        return info
    for task in info.set.tasks:
        if (described := path / f"eval-{task.instance_id}" / "eval_metadata.json").exists():
            task.statement = digest(read_document(described, Eval).prompt)
    for arm in info.arms:
        try:
            arm.inputs = _inputs_of_version_1(path / "versions" / arm.name, plan.versions.get(arm.name), info.created)
        except (InputError, OSError):
            arm.inputs = {"type": "not recorded"}
    return info


def _inputs_of_version_1(folder: Path, now: AgentVersion | None, began: str) -> dict[str, str]:
    """An arm's inputs, where only the main file was kept. The others are today's if none is newer than the night."""
    stored, since = load_version(folder), datetime.fromisoformat(began).timestamp() + 1
    agent, others = stored.agent, list[Path]()
    if now and isinstance(agent, CommandSettings) and isinstance(now.agent, CommandSettings) and now.agent.tools:
        agent = agent.model_copy(update={"tools": agent.tools and now.agent.tools})
        others = [now.agent.tools, *now.agent.tools.rglob("*")]
    if now and isinstance(agent, PythonSettings) and isinstance(now.agent, PythonSettings):
        program = now.agent.program()
        if program and agent.path.read_bytes() == now.agent.path.read_bytes():
            agent = agent.model_copy(update={"path": now.agent.path})
            others = [file for file in (*program.code, *program.prompts) if file != now.agent.path.resolve()]
    newer = {f"file {file.name}": "changed" for file in others if file.lstat().st_mtime >= since}
    return AgentVersion(agent, stored.skill).inputs() | dict(list(newer.items())[:1])


def _has_patches_to_grade(path: Path) -> bool:
    trials = (stored_trial(work.parent) for work in path.glob(f"eval-*/*/{AGENT_FILE}"))
    return any(not trial or trial.row.status.policy.retried for trial in trials)
