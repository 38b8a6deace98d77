"""Takes one patch through the phases of its task, in one container: apply, install, place the tests, build, test."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from shlex import quote

from harness.errors import InfraError
from harness.grading.evidence import Ending, Evidence, Facts, WitnessReport, join_log
from harness.grading.install.need import InstallNeed
from harness.grading.install.script import RESUME_SHELL, STEP_FAILED, is_editable_install, steps_script
from harness.grading.integrity.launcher import WitnessLauncher
from harness.grading.integrity.machinery import files_to_restore
from harness.grading.layout import protected_paths
from harness.grading.phases.apply import PATCH_FAILED, SNAPSHOT, TreeEdit, read_snapshot, why_not_applied
from harness.grading.phases.planting import plant
from harness.grading.phases.preparation import Preparation
from harness.grading.phases.script import ScriptPhases, only_sets_state
from harness.grading.phases.shell import in_own_shell, quietly
from harness.grading.settings import GradingSettings
from harness.logs import Logger
from harness.sandbox.protocol import DiskLimitPassed, ExecResult, Sandbox, TooLarge
from harness.tar import File
from harness.tasks.patch import file_diffs
from harness.tasks.task import Task

_log = Logger(__name__)
_LINES_SHOWN = 10
_MIN_REPORT_MB = 64
_MAX_SNAPSHOT_MB = 256
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMEXPR_NUM_THREADS")
_NO_WITNESS = WitnessReport(obstacle="its tests fail beside a witness, also with the gold patch")


@dataclass(frozen=True)
class Attempt:
    """What to run. An empty patch tests the image as it is."""

    patch: bytes
    machinery: Collection[str] = ()
    """The paths that `machinery_paths` gives. Those that prove to be test machinery are put back."""
    watched: bool = False
    """Whether the tests run beside a witness."""
    calibrating: bool = False
    """Whether the witness reports on all of the product, as it otherwise does on the patch's own code."""
    always_install: bool = False
    test_seconds: float | None = None
    """A deadline for the tests, where it is shorter than the run's."""

    def describe(self, task: Task) -> str:
        witness = " beside a witness" if self.watched else ""
        if not self.patch:
            return f"the tests with no patch{witness}"
        return f"the gold patch{witness}" if self.patch == task.gold else f"the patch{witness}"


@dataclass(frozen=True)
class Staged:
    """A container in which all is done but running the tests."""

    shell: str
    """A script that gives a fresh shell the state in which they would start."""
    tests: str
    script: str = ""
    """What runs them, where `tests` is only for a reader."""
    notes: tuple[str, ...] = ()
    is_whole: bool = True
    """False if a phase before the tests failed. The `notes` say how."""


class _EndedEarly(Exception):
    def __init__(self, ending: Ending, detail: str) -> None:
        self.ending, self.detail = ending, detail


class Execution:
    """One attempt in one fresh container. Changes to the work tree are queued, so that several take one command."""

    def __init__(
        self, box: Sandbox, task: Task, attempt: Attempt, settings: GradingSettings, threads: int | None
    ) -> None:
        self.box, self.task, self.attempt = box, task, attempt
        self.patch_in_place = False
        """Once it is, the patch may have had a hand in whatever happens next."""
        self._limits, self._online = settings.limits, settings.gives_internet(task)
        if attempt.test_seconds and attempt.test_seconds < self._limits.test_seconds:
            self._limits = self._limits.model_copy(update={"test_seconds": attempt.test_seconds})
        self._limit_threads = "\n".join(f"export {var}=${{{var}:-{threads}}}" for var in _THREAD_VARIABLES if threads)
        self._junit_path = f"{task.workdir}/{task.junit_xml}" if task.junit_xml else None
        self._edits = TreeEdit(task.workdir)
        self._originals: dict[str, File | None] = {}
        self._log = b""
        self._setup_failure = ""
        self._seconds: dict[str, float] = {}

    def run(self, plan: ScriptPhases | None, preparation: Preparation) -> Evidence:
        """Runs the phases of `plan`. With none, the task's script runs as written."""
        try:
            self._start(plan, preparation)
            need = self._apply_patch(plan, preparation)
            evidence = self._run_phases(plan, preparation, need) if plan else self._run_as_written()
            self.box.require_within_disk_limit()
        except DiskLimitPassed as error:
            return self._ended_early(Ending.STOPPED, str(error))
        except _EndedEarly as error:
            return self._ended_early(error.ending, error.detail)
        return evidence

    def stage(self, plan: ScriptPhases | None, preparation: Preparation) -> Staged:
        """Runs the phases before the tests, or as many as can be run."""
        tests = plan.tests if plan else "bash /eval.sh"
        shell = f"cd {quote(self.task.workdir)}\n{quietly(preparation.shell)}"
        try:
            self._start(plan, preparation)
            need = self._apply_patch(plan, preparation)
            if plan:
                shell = self._set_up(plan, preparation, need, {})
            else:
                self._flush_edits()
                self.box.put({"/eval.sh": self.task.eval_script.encode(errors="surrogateescape")})
        except _EndedEarly as error:
            last_lines = self._log.decode(errors="replace").splitlines()[-_LINES_SHOWN:]
            cause = f"It did not get to the tests: {error.detail}"
            return Staged(shell, tests, notes=(cause, *last_lines), is_whole=False)
        notes = [self._setup_failure] if self._setup_failure else []
        if self._originals:
            notes.append(f"As in grading, its changes to the test machinery are undone: {', '.join(self._originals)}")
        return Staged(shell, tests, notes=tuple(notes))

    def check_disk_and_memory(self, evidence: Evidence) -> Evidence:
        """Adds whether a limit explains a failure. Raises InfraError if what containers share ran out."""
        if evidence.facts.ending is Ending.STOPPED:
            return evidence
        try:
            self.box.require_resources()
            return evidence.with_facts(out_of_memory=self.box.ran_out_of_memory())
        except DiskLimitPassed as error:
            return self._ended_early(Ending.STOPPED, str(error))

    def _start(self, plan: ScriptPhases | None, preparation: Preparation) -> None:
        """Queues what comes before the patch."""
        self._edits.run(plan.system_steps if plan else ())
        if self.task.planted_bug:
            # An agent that never saw a hidden file may write one of that name.
            written = [path for path, diff in file_diffs(self.attempt.patch).items() if diff.new]
            in_the_way = [path for path in written if path in preparation.tests]
            self._edits.run([f"{plant(self.task.planted_bug, in_the_way)} || exit"])

    def _set_up(
        self, plan: ScriptPhases, preparation: Preparation, need: InstallNeed, guarded: Mapping[str, File]
    ) -> str:
        """Installs, places the tests and builds. Returns a script that gives a fresh shell the state after that."""
        shell = quietly(f"{preparation.shell}\n{self._limit_threads}")
        shell = self._install(shell, plan.setup, preparation, need)
        self._edits.place(plan.test_paths, {**preparation.tests, **guarded})
        self._flush_edits()
        return self._run_steps("build", shell, plan.build, InstallNeed(), may_fail=False)

    def _run_phases(self, plan: ScriptPhases, preparation: Preparation, need: InstallNeed) -> Evidence:
        witness = None
        if self.attempt.watched:
            witness = WitnessLauncher(self.task, preparation, self.attempt.patch, calibrating=self.attempt.calibrating)
        shell = self._set_up(plan, preparation, need, witness.guarded if witness else {})
        result, report = self._test_with_witness(in_own_shell(f"{shell}\n{plan.tests}"), witness)
        log, span = join_log(self._log, result.output, result.exit_code)
        return replace(self._evidence(result, log, tests=span), witness_report=report)

    def _run_as_written(self) -> Evidence:
        self._flush_edits()
        script = self.task.eval_script.encode(errors="surrogateescape")
        result = self._test(f"{self._limit_threads}\ncat > /eval.sh && exec bash /eval.sh < /dev/null", script)
        # Only the script's own output: what applying the patch printed could pass for results.
        return self._evidence(result, result.output, tests=None)

    def _apply_patch(self, plan: ScriptPhases | None, preparation: Preparation) -> InstallNeed:
        """Queues the patch, and then the undoing of its changes to the test machinery. None of its code runs."""
        patch, machinery, build = self.attempt.patch, self.attempt.machinery, preparation.build
        inputs = build.inputs(patch, plan.test_patch) if plan and _installs_editable(plan.setup, preparation) else []
        if patch:
            self._edits.apply(patch, protected_paths(self.task, patch), sorted({*machinery, *inputs}))
        if not (patch and (machinery or inputs)):
            return build.need((), {}, {})
        before, after = self._snapshot()
        if machinery:
            self._originals = files_to_restore(self.task, patch, before, after)
        self._edits.put_back(self._originals)
        now = {path: file for path, file in (after | self._originals).items() if file}
        return build.need(inputs, before, now)

    def _snapshot(self) -> tuple[dict[str, File], dict[str, File]]:
        """Applies what is queued, and reads the files that were asked for, before the patch and after it."""
        self._flush_edits()
        try:
            snapshot = self.box.get(SNAPSHOT, limit=_MAX_SNAPSHOT_MB * 2**20)
        except TooLarge:
            cause = f"it changes more than {_MAX_SNAPSHOT_MB} MiB of test files and build inputs"
            raise _EndedEarly(Ending.STOPPED, cause) from None
        if snapshot is None:
            raise InfraError("the patched files could not be read from the container")
        return read_snapshot(snapshot)

    def _install(self, shell: str, steps: tuple[str, ...], preparation: Preparation, need: InstallNeed) -> str:
        """Runs the task's setup steps, without an editable install that the patch cannot affect."""
        editable = _installs_editable(steps, preparation)
        # With the internet, an install may fetch what the image lacks.
        if editable and not (need.reinstall or self.attempt.always_install or self._online):
            self._log += b"The install is editable and the patch changes no build input, so it is not repeated.\n"
            steps = steps[1:]
        if not all(map(only_sets_state, steps)):
            self._flush_edits()
            if self._originals:
                # The install runs the patch's code. A file that the task's own steps name is theirs to change.
                named = {word.removeprefix("./") for step in steps for word in step.split()}
                self._edits.put_back({path: file for path, file in self._originals.items() if path not in named})
        return self._run_steps("install", shell, steps, need, may_fail=editable and not need.built)

    def _flush_edits(self) -> None:
        edits, self._edits = self._edits, TreeEdit(self.task.workdir)
        result = self._run_setup_phase("apply", edits.script, self._limits.apply_seconds, edits.stdin)
        if result.exit_code == PATCH_FAILED:
            raise _EndedEarly(Ending.PATCH_FAILED, why_not_applied(result.text))
        if not result.ok:
            raise _EndedEarly(Ending.SETUP_FAILED, "the files could not be put in place")
        self.patch_in_place = True

    def _run_steps(self, phase: str, shell: str, steps: tuple[str, ...], need: InstallNeed, *, may_fail: bool) -> str:
        """Runs the steps in `shell`, and returns the shell as they left it."""
        if all(map(only_sets_state, steps)):
            return "\n".join([shell, *steps])
        script = steps_script(shell, steps, need, install_may_fail=may_fail, online=self._online)
        result = self._run_setup_phase(phase, script, self._limits.install_seconds)
        if result.exit_code == STEP_FAILED:
            self._setup_failure = f"a step of the {phase} failed"
        elif not result.ok:
            raise _EndedEarly(Ending.SETUP_FAILED, f"the {phase} failed, and a stale build is never tested")
        return RESUME_SHELL

    def _run_setup_phase(self, phase: str, script: str, seconds: float, stdin: bytes = b"") -> ExecResult:
        result = self._exec(phase, script, seconds, stdin)
        if result.output:
            self._log += result.output.removesuffix(b"\n") + b"\n"
        if result.timed_out:
            raise _EndedEarly(Ending.TIMEOUT, f"the {phase} took more than {seconds:g} s")
        return result

    def _test_with_witness(self, script: str, witness: WitnessLauncher | None) -> tuple[ExecResult, WitnessReport]:
        if not witness:
            return self._test(script), _NO_WITNESS
        result = self._test(witness.script + script, witness.archive(self._originals))
        output, report = witness.take_records(result.output)
        return replace(result, output=output), report

    def _test(self, script: str, stdin: bytes = b"") -> ExecResult:
        if self._junit_path:
            # A report that came with the image or the patch is not the tests' own.
            script = f"rm -rf -- {quote(self._junit_path)}\n{script}"
        return self._exec("test", script, self._limits.test_seconds, stdin)

    def _exec(self, phase: str, script: str, seconds: float, stdin: bytes) -> ExecResult:
        start = time.monotonic()
        _log.debug("%s: begins", phase)
        result = self.box.exec(script, timeout=seconds, stdin=stdin)
        taken = time.monotonic() - start
        self._seconds[phase] = self._seconds.get(phase, 0) + taken
        ending = "timed out" if result.timed_out else f"exit status {result.exit_code}"
        _log.debug("%s: %.1f s, %s", phase, taken, ending)
        if result.began:
            return result
        if self.patch_in_place:
            # The engine has shown that the container itself is broken. A retry would give the patch a second chance.
            raise _EndedEarly(Ending.STOPPED, "it left its container unable to run another command")
        raise InfraError(result.text.strip())

    def _evidence(self, result: ExecResult, log: bytes, tests: tuple[int, int] | None) -> Evidence:
        """With no span of `tests`, the result is the whole script's, whose exit status is not the tests' own."""
        ending, detail, junit = Ending.FINISHED, self._setup_failure, None
        if result.timed_out:
            ending, detail = Ending.TIMEOUT, f"the tests took more than {self._limits.test_seconds:g} s"
        elif self._junit_path:
            # A runner copies what the tests print into its report, and a report cannot be cut as a log can.
            limit_mb = max(self._limits.output_mb, _MIN_REPORT_MB)
            try:
                junit = self.box.get(self._junit_path, limit=limit_mb * 2**20)
            except TooLarge:
                ending = Ending.STOPPED
                detail = f"the JUnit report is larger than the limit of {limit_mb:,} MiB (--max-output)"
        facts = Facts(
            ending=ending,
            detail=detail,
            exit_code=result.exit_code if tests else None,
            tests=tests,
            truncated=result.truncated,
            setup_complained=bool(self._setup_failure),
            undone=tuple(self._originals),
        )
        return Evidence(facts, log, junit, self._seconds)

    def _ended_early(self, ending: Ending, detail: str) -> Evidence:
        _log.debug("the attempt ended early: %s", detail)
        facts = Facts(ending=ending, detail=detail, undone=tuple(self._originals))
        return Evidence(facts, self._log, seconds=self._seconds)


def _installs_editable(steps: tuple[str, ...], preparation: Preparation) -> bool:
    return preparation.editable and bool(steps) and is_editable_install(steps[0])
