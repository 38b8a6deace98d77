"""The commands for a leaderboard entry: `submit`, and the reviewer's `verify`."""

import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from harness.cli import options
from harness.cli.options import chosen_set, exit_status
from harness.cli.process import say

if TYPE_CHECKING:
    from harness.leaderboard.verify import Verified

_SAME_CAUSE_SHOWN = 10


def submit(
    run: options.StoredRun,
    out: Annotated[Path, Option(metavar="DIR", help="A new or empty folder, for the two trees.")],
    arm: Annotated[str | None, Option(metavar="NAME", help="The arm to submit, if the run has several.")] = None,
    trial: Annotated[int | None, Option(metavar="N", min=1, help="Which of each task's samples, if several.")] = None,
    name: Annotated[str | None, Option("--name", metavar="NAME", help="The entry's name. Default: the arm's.")] = None,
    trajs: Annotated[
        Path | None,
        Option(metavar="DIR", help="Your agent's trajectories, as ID.* or ID/ID.traj*. Default: the run's."),
    ] = None,
    spec: Annotated[str | None, Option("--set", metavar="SET", help="The run's set, if it has moved.")] = None,
    split: Annotated[
        str | None, Option(metavar="NAME", help="lite, verified, test or multilingual. Default: by the set's name.")
    ] = None,
) -> int:
    """Write a run as a submission to the SWE-bench leaderboard. Uploads nothing."""
    from harness.analysis.wording import percent
    from harness.leaderboard import submit as workflow

    done = workflow.submit(run, out, workflow.SubmitOptions(spec, arm, trial, name, split, trajs))
    claimed = len(done.claimed)
    say(f"Claimed: {claimed:,} of {done.tasks:,} ({percent(claimed / done.tasks)}), by the official rule on the logs")
    _list(f"Not true by the strict rule: {len(done.untrue):,} of these claims", done.untrue.items(), most=None)
    if claimed and not done.untrue:
        say("The strict rule finds none of these claims untrue")
    _list("Resolved by the strict rule, but not by the official one, so not claimed", done.unclaimed.items())
    _list(f"Incomplete: the leaderboard will count {len(done.gaps):,} task(s) as failures", done.gaps.items())
    say(*(f"! {note}" for note in done.notes))
    say(f"To publish in a repository of yours: {out / workflow.REPOSITORY}")
    say(f"For the pull request, once each TODO is filled in and a logo.png added: {out / done.entry}")
    return exit_status(incomplete=done.gaps)


def verify(
    folders: Annotated[list[Path], Argument(metavar="DIR", help="A submission, or each of its two trees.")],
    spec: options.Set,
    rerun: Annotated[
        int | None, Option(metavar="N", min=1, help="Also grade N random patches afresh, the claimed ones first.")
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Picks them. Default: a new one, which is printed.")] = None,
    workers: options.Workers = None,
    out: Annotated[Path | None, Option(metavar="RUN", help="A new run folder for them. Default: in runs/.")] = None,
    *,
    grading: options.Grading,
    images: options.Images,
) -> int:
    """Check a submission's claims and patches. Each must follow from its logs and predictions, or it exits 1."""
    from harness.cli.progress import progress
    from harness.leaderboard import verify as workflow
    from harness.runs.settings import RunSettings

    tasks = chosen_set(spec, None)
    if not rerun:
        return _print_verified(workflow.verify(folders, tasks))
    seed = secrets.randbelow(10**6) if seed is None else seed
    settings = RunSettings(grading=grading, images=images, workers=workers, cache=False, out=out)
    with progress() as listener:
        found = workflow.verify(folders, tasks, workflow.Rerun(rerun, seed, settings, listener))
    if found.rerun:
        say(f"Graded afresh: {found.rerun.planned:,} task(s), picked with --seed {seed}, in {found.rerun.path}")
    return _print_verified(found)


def _print_verified(found: "Verified") -> int:
    from harness.analysis.wording import count, percent

    claimed = len(found.claimed)
    say(f"Claimed: {claimed:,} of {found.tasks:,} ({percent(claimed / found.tasks)})")
    _list("Mismatches", found.mismatches, most=None)
    _list("Borne out by the official rule, but not true by the strict one", found.doubts, most=None)
    _list("Could not be graded afresh", found.ungraded)
    say(*(f"! {note}" for note in found.notes))
    if found.mismatches and not found.has_markers:
        say("! No log marks where its tests start, so each was read whole.")
    if found.mismatches:
        say(f"Not verified: {count(len(found.mismatches), 'problem')}")
    elif found.ungraded:
        say("Incomplete: the logs bear out every claim, but not every rerun reached a verdict")
    elif not found.has_markers:
        say(
            "Verified by reading each log whole. None marks where its tests start, so the leaderboard would refuse them"
        )
    else:
        say("Verified: each claim follows from its log, and each tested patch is the prediction")
    return found.exit_status


def _list(title: str, causes: Iterable[tuple[str, str]], most: int | None = _SAME_CAUSE_SHOWN) -> None:
    """A line for each, but only `most` of those with one cause."""
    from harness.reports.blocks import one_line

    by_cause: dict[str, list[str]] = {}
    for name, cause in causes:
        by_cause.setdefault(cause, []).append(name)
    if by_cause:
        say(f"{title}:")
    for cause, names in by_cause.items():
        say(*("  " + one_line(f"{name}: {cause}", 600) for name in names[:most]))
        if most and len(names) > most:
            say(f"  and {len(names) - most:,} more with that cause")
