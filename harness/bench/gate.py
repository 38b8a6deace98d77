"""Gates a stored run: finds its reference, makes the checks, and saves gate.json and gate.md.

`judge` lists the checks that are made. They, and the way to the statistical test, are in analysis/checks.py.
analysis/gate.py turns them into a verdict, and reports/gate.py shows it.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from shlex import quote

from harness.analysis.checks import (
    NO_REGRESSION,
    Check,
    CheckOutcome,
    is_skill_benchmark,
    open_check,
    regression_check,
    threshold_checks,
)
from harness.analysis.comparison import Comparison, pair_up
from harness.analysis.gate import Gate
from harness.analysis.scores import ArmScores
from harness.analysis.statistics.paired import ALPHA, EARLY_ALPHA, FINAL_ALPHA, latest_look
from harness.bench import confirm
from harness.bench.night import NIGHT_FILE, Night, keep_outcome, load_night
from harness.bench.reference import NightHistory, has_fallen, load_history
from harness.errors import InputError
from harness.files import write_atomic, write_json
from harness.reports.blocks import as_markdown
from harness.reports.briefing.stored_gate import GATE_FILE
from harness.reports.gate import gate_blocks, gate_json
from harness.runs.config import Config
from harness.runs.identity import describe_differences, differences, moved_images
from harness.runs.store.run import Run, iteration_number
from harness.workflows.results.compare import USUAL_ARMS, Arms, choose_arm, choose_baseline, references
from harness.workflows.results.report import PAGE_FILE, write_page

SUMMARY_ROWS = 20
_SUMMARY_FILE = "gate.md"

# A mean of tokens or seconds has no bound before its last trial.
_BOUNDED = ("min_pass_rate", "min_improvement_ratio")


@dataclass(frozen=True)
class GateReference:
    """What a run is held to: pinned runs, or its workspace's history."""

    pinned: Sequence[ArmScores] = ()
    history: NightHistory | None = None
    stated: bool = False
    """The user asked for the check, so even a first night cannot pass."""
    shared_tasks: bool = False

    @property
    def has_nothing_to_check(self) -> bool:
        return not (self.stated or (self.history and (self.history.seen or self.history.missing)))

    def compare(self, candidate: ArmScores, alpha: float = ALPHA) -> Comparison | None:
        if self.pinned:
            return pair_up(self.pinned, candidate, self.shared_tasks, alpha)
        return self.history.compare(candidate, alpha) if self.history else None


def gate_run(
    path: Path,
    config: Config | None = None,
    against: Sequence[Path] = (),
    arms: Arms = USUAL_ARMS,
    shared_tasks: bool = False,
) -> Gate:
    """`harness gate`. With no config, a night is judged on its own checks. `against` replaces any other reference."""
    night = load_night(path)
    own = night.config(path) if night else Config(fail_on_regression=False)
    if config is None:
        config = own
    elif config.fail_on_regression is None and own.fail_on_regression is False:
        config = config.model_copy(update={"fail_on_regression": False})
    candidate, baseline = arms.of(path, config)
    reference = find_reference(candidate, config, against, arms.reference, shared_tasks)
    return judge(candidate, baseline, config, reference, night or Night())


def find_reference(
    candidate: ArmScores, config: Config, against: Sequence[Path] = (), arm: str | None = None, shared: bool = False
) -> GateReference:
    """Finds a run's reference. With `shared`, pinned runs are compared on the tasks that they share with it."""
    if paths := against or config.reference:
        pinned = references(paths, candidate, arm, "--against-arm")
        return GateReference(pinned, stated=True, shared_tasks=shared)
    if config.fail_on_regression is False:
        return GateReference()
    return GateReference(history=load_history(candidate, arm), stated=bool(config.fail_on_regression))


def judge(
    candidate: ArmScores, baseline: ArmScores | None, config: Config, reference: GateReference, night: Night
) -> Gate:
    """Makes every check that applies."""
    checks = threshold_checks(candidate, baseline, config)
    comparison = reference.compare(candidate, FINAL_ALPHA if night.looked_early else ALPHA)
    if check := _against_reference(candidate, comparison, reference, night):
        checks.append(check)
    if night.changed_meanwhile:
        why = f"the agent's {night.changed_meanwhile} changed while the night ran"
        checks.append(open_check("one_agent", why, "Run another night."))
    level_nights = reference.history.level_nights if reference.history else []
    return Gate(
        candidate,
        checks,
        is_skill_benchmark(candidate, config),
        comparison,
        level_nights=level_nights,
        is_subset=night.is_subset,
    )


def save_gate(gate: Gate, folder: Path) -> None:
    """Writes gate.json, with the targets for whatever improves the skill, and gate.md, a summary for a review."""
    if folder.resolve() == gate.candidate.run.path.resolve():
        keep_outcome(gate, folder)
    had_page = _has_own_page(folder)
    forget_gate(folder)
    write_json(folder / GATE_FILE, gate_json(gate))
    write_atomic(folder / _SUMMARY_FILE, as_markdown(gate_blocks(gate, SUMMARY_ROWS)))
    if had_page:
        with suppress(InputError):  # the verdict stands without a page
            write_page(folder)


def forget_gate(folder: Path) -> None:
    """Removes a saved verdict, so that no stop or fault leaves it standing for the next."""
    for name in (GATE_FILE, _SUMMARY_FILE):
        (folder / name).unlink(missing_ok=True)
    if _has_own_page(folder):
        (folder / PAGE_FILE).unlink()


def _has_own_page(folder: Path) -> bool:
    """Whether it is a night with the page that `bench` writes, which leads with the verdict."""
    return (folder / NIGHT_FILE).exists() and (folder / PAGE_FILE).is_file()


@dataclass
class EarlyStop:
    """Tells when the trials still to come can no longer change the gate's verdict."""

    config: Config
    reference: GateReference
    looks: bool
    """Whether a clear regression decides the gate."""
    looked_at: int = 0

    def is_decided(self, run: Run, order: Sequence[str], finished: Sequence[bool]) -> bool:
        """Judges the run so far, given its tasks in planned order and which of them are finished."""
        candidate = choose_arm(run, run.info.arms[0].name, "")
        checks = threshold_checks(candidate, choose_baseline(candidate, None), self.config)
        checks = [check for check in checks if check.outcome is not CheckOutcome.SKIPPED]
        bounded = [check.outcome for check in checks if check.name in _BOUNDED]
        if CheckOutcome.MISSED in bounded:
            return True
        if self.reference.has_nothing_to_check:
            return bool(checks) and bounded.count(CheckOutcome.MET) == len(checks)
        look = latest_look(finished)
        if not self.looks or look <= self.looked_at:
            return False
        self.looked_at = look
        whole = self.reference.compare(candidate)
        if not whole:
            return False
        covered = replace(whole, ids=sorted(set(order[:look]).intersection(whole.ids)))
        # The gate will also see the trials that finished ahead of the look.
        return max(covered.p_value, whole.p_value) <= EARLY_ALPHA


def _against_reference(
    candidate: ArmScores, comparison: Comparison | None, reference: GateReference, night: Night
) -> Check | None:
    """The regression check, or None if there is nothing to hold the run to."""
    check = None
    if comparison:
        check = regression_check(comparison)
        if night.confirm:
            check = confirm.confirmed(check, comparison)
        if check.outcome is not CheckOutcome.MET:
            if reference.history and not comparison.ungraded:
                return replace(check, next_step=f"{check.next_step or ''} {_how_to_accept(candidate)}".strip())
            return check
    if reference.history:
        return _doubt_about_history(candidate, comparison, reference.history, reference.stated) or check
    return _doubt_about_images(comparison) or check


def _doubt_about_images(comparison: Comparison | None) -> Check | None:
    """An open check, if finding no regression against pinned runs shows nothing."""
    if not comparison:
        return None
    for side in comparison.old:
        if moved := moved_images(side.info, comparison.new.info):
            why = f"{len(moved):,} task(s), such as {moved[0]}, ran on another image than in {side.run.shown}"
            return open_check(NO_REGRESSION, why, "Run both on the same images: see `harness images lock`.")
    return None


def _doubt_about_history(
    candidate: ArmScores, comparison: Comparison | None, history: NightHistory, stated: bool
) -> Check | None:
    """An open check, if finding no regression against the workspace's reference shows nothing."""
    accept = _how_to_accept(candidate)
    if history.missing:
        gone = ", ".join(f"iteration-{number}" for number in history.missing)
        return open_check(NO_REGRESSION, f"the reference is gone: {gone}", f"Put it back. {accept}")
    tasks, compared = len(candidate.tasks), len(comparison.ids) if comparison else 0
    by_id = history.compare_by_id(candidate)
    if by_id and has_fallen(by_id):
        uncovered = _what_is_uncovered(candidate, compared, history)
        why = f"{uncovered}, and against earlier nights: {regression_check(by_id).detail}"
        return open_check(NO_REGRESSION, why, accept)
    if 2 * compared >= tasks or not (stated or history.level):
        return None
    if iteration_number(candidate.run.path) is None:
        return open_check(NO_REGRESSION, "there is no reference", "Name one with --against.")
    next_step = "Unless another check fails, this night becomes the reference. Keep the workspace, and run the next."
    return open_check(NO_REGRESSION, _what_is_uncovered(candidate, compared, history), next_step)


def _what_is_uncovered(candidate: ArmScores, compared: int, history: NightHistory) -> str:
    if not history.level:
        return "there is no reference, as no earlier night was whole and did not fail"
    last = history.level[-1]
    found = differences(last.info, candidate.info, (last.arm, last.arm))
    tasks = len(candidate.tasks)
    lack = f"the reference does not cover {tasks - compared:,} of {tasks:,} tasks"
    return f"{lack} (it differs in: {describe_differences(found)})" if found else lack


def _how_to_accept(candidate: ArmScores) -> str:
    return f"To accept this night's level on purpose: harness accept {quote(candidate.run.shown)}"
