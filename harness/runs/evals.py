"""skill-forge's evals.json: prompts with input files, graded by assertions on what the agent leaves."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness.agents.box import with_files
from harness.agents.judge import Judge
from harness.agents.parcel import Parcel, gather
from harness.agents.secrets import refuse_secret_file
from harness.errors import InfraError, InputError
from harness.files import digest
from harness.grading.blame import Wrecked, retry_or_blame, suspecting
from harness.grading.grader import Graded
from harness.grading.status import Stage, Status
from harness.grading.verdict import Verdict
from harness.runs.config import Assertion, Config, Eval, EvalSet, read_document
from harness.runs.work import Answer
from harness.runs.worker import Worker
from harness.runs.workspace import Graded as Checked
from harness.sandbox.archive import File
from harness.sandbox.protocol import DiskLimitPassed, Sandbox
from harness.tasks.recipe import Environment, Recipe, load_environment
from harness.tasks.task import ID_PATTERN, Task

WORKDIR = "/workspace"
MAX_INPUT_BYTES = 256 * 2**20
MAX_INPUT_FILES = 20_000
_RESPONSE = "/opt/harness/response.txt"
_TRIGGER = "should_trigger"


@dataclass(frozen=True)
class EvalCase:
    task: Task
    """Stands for the eval wherever only its id, prompt and image matter."""
    entry: Eval
    inputs: Mapping[str, File]
    judge: Judge | None
    left_out: list[str]
    """What stays on the host of the folders that it names, and why."""

    def grade(self, worker: Worker, answer: Answer, skill_used: bool | None) -> tuple[Graded, list[Checked]]:
        """Raises InfraError."""
        with worker.image(self.task) as image:
            checked = [self._check(one, worker, image, *answer) for one in self.entry.assertions]
        share = self.entry.weighted_share({one.name: one.passed for one in checked}) or 0.0
        if not checked:
            as_expected = skill_used in (None, self.entry.should_trigger)
            seen = {None: "not measured", True: "the skill was used", False: "the skill was not used"}
            checked, share = [Checked(name=_TRIGGER, passed=as_expected, evidence=seen[skill_used])], as_expected
        status = Status.RESOLVED if share == 1 else Status.UNRESOLVED
        stage = {0.0: Stage.FIXED_NONE, 1.0: Stage.RESOLVED}.get(share, Stage.FIXED_SOME)
        failed = tuple(one.name for one in checked if not one.passed)
        return Graded(Verdict(status, stage, float(share), unfixed=failed), image=image), checked

    def _check(self, assertion: Assertion, worker: Worker, image: str, patch: bytes, response: str) -> Checked:
        if command := assertion.command:
            passed, evidence = self._run(command, worker, image, patch, response)
            return Checked(name=assertion.name, passed=passed, evidence=evidence)
        assert self.judge
        diff = patch.decode(errors="replace")
        ruling = self.judge.rule(prompt=self.entry.prompt, check=assertion.check, response=response, diff=diff)
        return Checked(name=assertion.name, **ruling.model_dump())

    def _run(self, command: str, worker: Worker, image: str, patch: bytes, response: str) -> tuple[bool, str]:
        run = partial(self._run_once, command, worker, image)
        try:
            return retry_or_blame(worker.runner.retries, partial(run, patch, response), partial(run, b"", ""))
        except Wrecked as error:
            return False, str(error)

    def _run_once(self, command: str, worker: Worker, image: str, patch: bytes, response: str) -> tuple[bool, str]:
        """A container for each, since one command may run the agent's code, and that could rig the next."""
        limits = worker.settings.grading.limits
        lifetime = limits.test_seconds + 3 * limits.apply_seconds
        with with_files(worker.engine.start(image, limits, lifetime=lifetime), WORKDIR, self.inputs) as box:
            box.put({_RESPONSE: response.encode(errors="backslashreplace")})
            apply = f"cd {WORKDIR} && git apply --whitespace=nowarn"
            try:
                if patch and not (applied := box.exec(apply, timeout=limits.apply_seconds, stdin=patch)).ok:
                    raise InfraError(f"could not put the agent's files in place: {applied.text[-300:]}")
                with suspecting():
                    return _assert(box, command, limits.test_seconds)
            except DiskLimitPassed as error:
                return False, str(error)


def _assert(box: Sandbox, command: str, seconds: float) -> tuple[bool, str]:
    script = f"cd {WORKDIR} || exit\n{command}"
    result = box.exec(script, timeout=seconds, env={"HARNESS_RESPONSE": _RESPONSE})
    if not result.began:
        raise InfraError(result.text.strip())
    box.require_within_disk_limit()
    if not result.ok:
        box.require_disk_space()
    ending = "timed out" if result.timed_out else f"exit status {result.exit_code}"
    return result.ok, f"{ending}: {result.text[-1000:]}".strip().removesuffix(":")


def is_evals_file(spec: str) -> bool:
    """A set of tasks may be JSON too, but it has no list called `evals`."""
    path = Path(spec)
    if path.suffix.lower() != ".json" or not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(re.search(rb'(?<!\\)"evals"\s*:\s*\[', file.read(2**20)))


def load_evals(path: Path, config: Config) -> list[EvalCase]:
    environment = load_environment(config.environment) if config.environment else Environment(python="3.11")
    cases = []
    for entry in read_document(path, EvalSet).evals:
        where = f"{path}: eval {entry.eval_id}"
        if problem := _problem(entry, config.judge):
            raise InputError(f"{where}: {problem}")
        parcel = _inputs(entry, path.parent, where)
        inputs = parcel.files()
        refuse_secret_file(where, entry.model_dump_json().encode(), may_hold_samples=True)
        for name, file in inputs.items():
            refuse_secret_file(f"{where}: its input {name}", file.content, may_hold_samples=True)
        files = [(name, digest(file.content)) for name, file in sorted(inputs.items())]
        task = Task(
            instance_id=str(entry.eval_id),
            base_commit="",
            problem_statement=entry.prompt,
            fail_to_pass=tuple(one.name for one in entry.assertions) or (_TRIGGER,),
            eval_script=json.dumps([entry.model_dump(exclude={"eval_name"}), files]),
            workdir=WORKDIR,
            image=config.image or "",
            recipe=None if config.image else Recipe(environment=environment),
        )
        cases.append(EvalCase(task, entry, inputs, config.judge, parcel.notes))
    return cases


def _problem(entry: Eval, judge: Judge | None) -> str | None:
    if not re.fullmatch(ID_PATTERN, str(entry.eval_id)):
        return "its id becomes a folder name, so it may hold only letters, digits and _.+@=-"
    if not entry.prompt.strip():
        return "it has no prompt"
    if not any(one.weight for one in entry.assertions) and (entry.assertions or entry.should_trigger is None):
        return "it has no assertion with a weight, so nothing could be graded"
    for one in entry.assertions:
        if not (one.command or one.check.strip()):
            return f"the assertion {one.name!r} has neither a command nor a check"
        if not (one.command or judge):
            return f"the assertion {one.name!r} is prose: name a `judge` in the config, or give it a `command`"
    return None


def _inputs(entry: Eval, folder: Path, where: str) -> Parcel:
    # skill-forge keeps evals.json in the skill's `evals` folder, and may give paths from the skill's.
    roots = [folder.resolve(), *([folder.resolve().parent] if folder.resolve().name == "evals" else [])]
    names: dict[Path, set[str]] = {root: set() for root in roots}
    for name in (name.replace("\\", "/") for name in entry.input_files):
        if name.startswith("/") or ".." in name.split("/"):
            raise InputError(f"{where}: the input file {name} must lie under {folder}")
        if not (root := next((root for root in roots if (root / name).exists()), None)):
            raise InputError(f"{where}: no input file {folder / name}")
        names[root].add(Path(name).as_posix())
    inputs = Parcel()
    for root, named in names.items():
        parcel = gather(
            root,
            named,
            max_files=MAX_INPUT_FILES,
            max_bytes=MAX_INPUT_BYTES,
            where=f"{where}: its inputs",
            fixtures=True,
        )
        # Without a file that it names, the eval would fail through no fault of the agent's.
        if name := min(named.intersection(parcel.left_out), default=""):
            raise InputError(f"{where}: the input {name} cannot go into the agent's box: it {parcel.left_out[name]}")
        for path in parcel.paths.values():
            if not path.resolve().is_relative_to(roots[-1]):
                raise InputError(f"{where}: {path} is a link to something outside {roots[-1]}")
        inputs.paths |= parcel.paths
        inputs.left_out |= parcel.left_out
    return inputs
