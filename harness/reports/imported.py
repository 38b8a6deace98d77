"""What `harness import` prints of the run that it made."""

from collections import Counter

from harness.analysis.scores import arm_scores
from harness.analysis.wording import count, rate_range
from harness.reports.blocks import one_line, terminal_table
from harness.runs.store.run import Run


def describe_import(run: Run) -> str:
    tasks, rows = len(run.info.set.tasks), []
    for scores in arm_scores(run):
        arm, tally = scores.arm, f"{scores.resolved:,} of {scores.requested:,}"
        published = "" if arm.published_percent is None else f"{arm.published_percent}%"
        rows.append([arm.name, str(arm.trials), tally, rate_range(scores.low, scores.high), published])
    notes = [f"{arm.name}: {warning}" for arm in run.info.arms for warning in arm.warnings]
    if run.ungraded:
        notes.append(f"Incomplete: {count(run.ungraded, 'trial')} ungraded.")
        causes = Counter(trial.note for trial in run.trials if not trial.status.policy.graded)
        notes += [f"{times:,} x {cause}" for cause, times in causes.most_common(5)]
    return "\n".join(
        [
            one_line(f"Imported {count(tasks, 'task')} of {run.info.set.name} into {run.path}", 1000),
            terminal_table(["arm", "trials", "resolved", "rate", "published"], rows),
            *(one_line(f"! {note}", 1000) for note in notes),
        ]
    )
