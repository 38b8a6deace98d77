"""Runs one patch through the phases of its task, in a fresh box, and gathers the evidence."""

import logging
import time
from collections.abc import Collection
from dataclasses import dataclass, replace
from shlex import quote

from harness.errors import InfraError
from harness.grading.evidence import Ending, Evidence, Facts, WitnessReport, join_log
from harness.grading.integrity.machinery import originals
from harness.grading.integrity.watch import Witness
from harness.grading.layout import protected_paths
from harness.grading.phases import install
from harness.grading.phases.apply import PATCH_FAILED, SNAPSHOT, TreeEdit, read_snapshot
from harness.grading.phases.preparation import Preparation
from harness.grading.phases.script import ScriptPhases, only_sets_state
from harness.grading.phases.shell import PRINT_STATE, REMEMBER_VARIABLES, SCRATCH, quietly
from harness.sandbox.protocol import DiskLimitPassed, ExecResult, Sandbox, TooLarge
from harness.sandbox.settings import Limits
from harness.tar import File
from harness.tasks.task import Task

_log = logging.getLogger(__name__)

_COMPLAINED, _INSTALL_FAILED = 11, 12
_STATE = f"{SCRATCH}/state"
_LEAST_REPORT_MB = 64
_MOST_MACHINERY_MB = 256
_ARGUMENT_BYTES = 100_000
_THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMEXPR_NUM_THREADS")
# With no network pip would only wait, and then fail all the same. The odd spellings tell our values from the task's.
_NO_WAITING = "export PIP_RETRIES=${PIP_RETRIES-00} PIP_DISABLE_PIP_VERSION_CHECK=${PIP_DISABLE_PIP_VERSION_CHECK-oN}"
_WAITING_AGAIN = """
[ "${PIP_RETRIES-}" != 00 ] || unset PIP_RETRIES
[ "${PIP_DISABLE_PIP_VERSION_CHECK-}" != oN ] || unset PIP_DISABLE_PIP_VERSION_CHECK"""


@dataclass(frozen=True)
class Attempt:
    """What to run. An empty patch tests the image as it is."""

    patch: bytes
    protected: Collection[str] = ()
    """The paths that `machinery` gives. Those that prove to be test machinery are put back."""
    watched: bool = False
    """Whether the tests run beside a witness."""
    calibrating: bool = False
    """Whether the witness reports on all of the product, as it otherwise does on the patch's own code."""
    always_install: bool = False


class _Ended(Exception):
    def __init__(self, ending: Ending, detail: str) -> None:
        self.facts = Facts(ending=ending, detail=detail)


class Execution:
    def __init__(self, box: Sandbox, task: Task, limits: Limits, *, network: bool, threads: int | None) -> None:
        self._box, self._task, self._limits, self._network = box, task, limits, network
        self._threads = "\n".join(f"export {name}=${{{name}:-{threads}}}" for name in _THREAD_COUNTS if threads)
        self.exposed = False
        """Whether the patch is in place, and so may have had a hand in whatever happens next."""
        self._log = b""
        self._complaint = ""
        self._seconds: dict[str, float] = {}
        self._originals: dict[str, File | None] = {}

    def run(self, attempt: Attempt, plan: ScriptPhases | None, preparation: Preparation) -> Evidence:
        edit = TreeEdit(self._task.workdir)
        edit.run(plan.chores if plan else ())
        if attempt.patch:
            edit.apply(attempt.patch, protected_paths(self._task, attempt.patch), attempt.protected)
        try:
            if attempt.patch and attempt.protected:
                edit = self._putting_back(edit, attempt.patch)
            evidence = self._in_phases(edit, attempt, plan, preparation) if plan else self._as_written(edit)
            self._box.require_within_disk_limit()
        except DiskLimitPassed as error:
            return self.stopped(error)
        except _Ended as ended:
            evidence = Evidence(ended.facts, self._log, seconds=self._seconds)
        return evidence.with_facts(undone=tuple(self._originals))

    def stopped(self, cause: DiskLimitPassed) -> Evidence:
        facts = Facts(ending=Ending.STOPPED, detail=str(cause), undone=tuple(self._originals))
        return Evidence(facts, self._log, seconds=self._seconds)

    def _in_phases(self, edit: TreeEdit, attempt: Attempt, plan: ScriptPhases, preparation: Preparation) -> Evidence:
        shell, setup = quietly(f"{preparation.shell}\n{self._threads}"), plan.setup
        reach = install.install_need(attempt.patch, preparation.build_scripts)
        editable = preparation.editable and bool(setup) and install.is_editable_install(setup[0])
        if editable and not (reach.reinstall or attempt.always_install or preparation.has_unknown_plugin):
            self._log += b"The install is editable and the patch touches no build input, so it is not repeated.\n"
            setup = setup[1:]
        if not all(map(only_sets_state, setup)):
            self._edit(edit)
            edit = TreeEdit(self._task.workdir)
            if self._originals:
                # The install runs the patch's code. A file that the task's own steps name is theirs to change.
                named = {word.removeprefix("./") for step in setup for word in step.split()}
                edit.put_back({path: file for path, file in self._originals.items() if path not in named})
        shell = self._steps("install", shell, setup, may_fail=editable and not reach.rebuild)
        watch = None
        if attempt.watched:
            watch = Witness(self._task, preparation, attempt.patch, calibrating=attempt.calibrating)
        edit.place(plan.test_paths, preparation.tests | (watch.guarded if watch else {}))
        self._edit(edit)
        shell = self._steps("build", shell, plan.build, may_fail=False)
        result, testimony = self._watched_tests(_in_own_shell(f"{shell}\n{plan.tests}"), watch)
        log, span = join_log(self._log, result.output, result.exit_code)
        return replace(self._evidence(result, log, exit_code=result.exit_code, tests=span), testimony=testimony)

    def _watched_tests(self, script: str, watch: Witness | None) -> tuple[ExecResult, WitnessReport]:
        if not watch:
            return self._tests(script), WitnessReport(
                obstacle="its tests fail beside a witness, also with the gold patch"
            )
        result = self._tests(watch.script + script, watch.archive(self._originals))
        output, testimony = watch.take_records(result.output)
        return replace(result, output=output), testimony

    def _as_written(self, edit: TreeEdit) -> Evidence:
        self._edit(edit)
        script = self._task.eval_script.encode(errors="surrogateescape")
        result = self._tests(f"{self._threads}\ncat > /eval.sh && exec bash /eval.sh < /dev/null", script)
        # Only the script's own output: what applying the patch printed could pass for results.
        return self._evidence(result, result.output, exit_code=None, tests=None)

    def _putting_back(self, applying: TreeEdit, patch: bytes) -> TreeEdit:
        """Applies the patch, and returns the edit that puts the test machinery back. No code of the patch has run."""
        self._edit(applying)
        try:
            snapshot = self._box.get(SNAPSHOT, limit=_MOST_MACHINERY_MB * 2**20)
        except TooLarge:
            raise _Ended(Ending.STOPPED, f"it changes more than {_MOST_MACHINERY_MB} MiB of test files") from None
        if snapshot is None:
            raise InfraError("the test machinery could not be read from the container")
        self._originals = originals(self._task, patch, *read_snapshot(snapshot))
        edit = TreeEdit(self._task.workdir)
        edit.put_back(self._originals)
        return edit

    def _edit(self, edit: TreeEdit) -> None:
        result = self._phase("apply", edit.script, self._limits.apply_seconds, edit.stdin)
        if result.exit_code == PATCH_FAILED:
            errors = [line for line in result.text.splitlines() if line.startswith(("error:", "fatal:"))]
            raise _Ended(Ending.PATCH_FAILED, errors[0][:300] if errors else "the patch did not apply")
        if not result.ok:
            raise _Ended(Ending.SETUP_FAILED, "the files could not be put in place")
        self.exposed = True

    def _steps(self, phase: str, shell: str, steps: tuple[str, ...], *, may_fail: bool) -> str:
        """Runs the steps, and returns the script that takes up the shell where they left it."""
        if all(map(only_sets_state, steps)):
            return "\n".join([shell, *steps])
        on_failure = f"_harness_status={_COMPLAINED}" if may_fail else f"exit {_INSTALL_FAILED}"
        script = [
            f"rm -f {_STATE}.new; {REMEMBER_VARIABLES} _harness_status=0",
            "" if self._network else _NO_WAITING,
            shell,
            quietly(f"trap '_harness_status={_COMPLAINED}' ERR"),
            *(
                f"{install.with_fallbacks(step)} || {on_failure}" if install.is_install(step) else step
                for step in steps
            ),
            quietly("trap - ERR" + ("" if self._network else _WAITING_AGAIN)),
            quietly(f"{PRINT_STATE} > {_STATE}.new && mv {_STATE}.new {_STATE} && exit $_harness_status; exit 1"),
        ]
        result = self._phase(phase, _in_own_shell("\n".join(script)), self._limits.install_seconds)
        if result.exit_code == _COMPLAINED:
            self._complaint = f"a step of the {phase} failed"
        elif not result.ok:
            raise _Ended(Ending.SETUP_FAILED, f"the {phase} failed, and a stale build is never tested")
        return quietly(f"source {_STATE}")

    def _phase(self, phase: str, script: str, seconds: float, stdin: bytes = b"") -> ExecResult:
        result = self._timed(phase, script, seconds, stdin)
        self._log += result.output if result.output.endswith(b"\n") or not result.output else result.output + b"\n"
        if result.timed_out:
            raise _Ended(Ending.TIMEOUT, f"the {phase} took more than {seconds:g} s")
        return result

    def _tests(self, script: str, stdin: bytes = b"") -> ExecResult:
        if report := self._report_path():
            # A report that came with the image or the patch is not the tests' own.
            script = f"rm -rf -- {quote(report)}\n{script}"
        return self._timed("test", script, self._limits.test_seconds, stdin)

    def _timed(self, phase: str, script: str, seconds: float, stdin: bytes) -> ExecResult:
        start = time.monotonic()
        result = self._box.exec(script, timeout=seconds, stdin=stdin)
        taken = time.monotonic() - start
        self._seconds[phase] = self._seconds.get(phase, 0) + taken
        _log.debug(
            "%s: %.1f s, %s", phase, taken, "timed out" if result.timed_out else f"exit status {result.exit_code}"
        )
        # The engine has shown that the container itself is spoilt. Another try would be another throw of the dice.
        if not result.began and self.exposed:
            raise _Ended(Ending.STOPPED, "it left its container unable to run another command")
        if not result.began:
            raise InfraError(result.text.strip())
        return result

    def _evidence(
        self, result: ExecResult, log: bytes, exit_code: int | None, tests: tuple[int, int] | None
    ) -> Evidence:
        facts = Facts(
            ending=Ending.TIMEOUT if result.timed_out else Ending.FINISHED,
            detail=f"the tests took more than {self._limits.test_seconds:g} s" if result.timed_out else self._complaint,
            exit_code=exit_code,
            tests=tests,
            truncated=result.truncated,
            setup_complained=bool(self._complaint),
        )
        path = self._report_path()
        if result.timed_out or not path:
            return Evidence(facts, log, None, self._seconds)
        # A runner copies what the tests print into its report, and a report cannot be cut as a log can.
        most = max(self._limits.output_mb, _LEAST_REPORT_MB)
        try:
            return Evidence(facts, log, self._box.get(path, limit=most * 2**20), self._seconds)
        except TooLarge:
            cause = f"the JUnit report is larger than the limit of {most:,} MiB (--max-output)"
            return Evidence(facts, log, None, self._seconds).with_facts(ending=Ending.STOPPED, detail=cause)

    def _report_path(self) -> str | None:
        return f"{self._task.workdir}/{self._task.junit_xml}" if self._task.junit_xml else None


def _in_own_shell(script: str) -> str:
    """So that traced lines begin with one `+`, as in an official log. A script too long for an argument gets more."""
    fits = len(script.encode(errors="backslashreplace")) <= _ARGUMENT_BYTES
    return f"exec bash -c {quote(script)}" if fits else script
