"""`python -m harness.run_evaluation`: the official harness's flags and files, for scripts that were written for it."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from harness.cli.options import exit_status, images_from_environment
from harness.cli.process import run_as_process, say, show_record
from harness.cli.progress import progress
from harness.documents import validating
from harness.errors import InputError
from harness.grading.settings import GradingSettings
from harness.leaderboard.official_run import OfficialOutcome, OfficialRequest, run_officially
from harness.logs import sending_to
from harness.reports.blocks import one_line
from harness.runs.batch import NO_LISTENER, ProgressListener
from harness.runs.settings import RunSettings
from harness.sandbox.settings import Limits

_COUNTS = {
    "Total instances": "total_instances",
    "Instances submitted": "submitted_instances",
    "Instances completed": "completed_instances",
    "Instances resolved": "resolved_instances",
    "Instances unresolved": "unresolved_instances",
    "Instances with likely infrastructure failures": "infra_failure_instances",
    "Instances with empty patches": "empty_patch_instances",
    "Instances with errors": "error_instances",
}
_YES, _NO = ("yes", "true", "t", "y", "1"), ("no", "false", "f", "n", "0")


def main(
    dataset_name: str,
    split: str,
    instance_ids: Sequence[str] | None,
    predictions_path: str,
    max_workers: int | None,
    open_file_limit: int,
    run_id: str,
    timeout: float,
    rewrite_reports: bool,
    modal: bool,
    report_dir: str | Path | None = ".",
    task_repo: str | None = None,
) -> Path:
    """Takes the arguments of the official `main`, and returns the path of the summary."""
    request = OfficialRequest(
        str(dataset_name), split, instance_ids or (), str(predictions_path), run_id, Path(report_dir or "."),
        rewrite_reports, task_repo and str(task_repo),
    )  # fmt: skip
    return _run(request, _settings(max_workers, timeout, modal=modal), NO_LISTENER).report_file


def _settings(workers: int | None, timeout: float, *, modal: bool, proof: bool = True) -> RunSettings:
    if modal:
        raise InputError("--modal is not supported. For many machines, use `harness eval` with --ray or --shard")
    with validating("run_evaluation"):
        grading = GradingSettings(limits=Limits(test_seconds=timeout), strict=proof)
        return RunSettings(grading=grading, images=images_from_environment(), workers=workers)


def _run(request: OfficialRequest, settings: RunSettings, listener: ProgressListener) -> OfficialOutcome:
    done = run_officially(request, settings, listener)
    say(*(f"{label}: {done.summary[key]}" for label, key in _COUNTS.items()))
    say(f"Instances incomplete: {len(done.summary['incomplete_ids'])}")
    if "strict_resolved_ids" in done.summary:
        say(f"Resolved by the strict rule: {len(done.summary['strict_resolved_ids'])}")
    say(*(one_line(f"! {name} counts as resolved, but is {cause}", 600) for name, cause in done.untrue.items()))
    causes = done.summary["failure_reasons"]
    say(*(one_line(f"! {name} is ungraded: {causes[name]}", 600) for name in done.summary["infra_failure_ids"][:10]))
    if done.run:
        say(f"Run folder: {done.run.path}")
    say(f"Report written to {done.report_file}")
    return done


def _switch(word: str) -> bool:
    if word.lower() not in (*_YES, *_NO):
        raise argparse.ArgumentTypeError("give true or false")
    return word.lower() in _YES


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m harness.run_evaluation", description=__doc__)
    add = parser.add_argument
    add("-d", "--dataset_name", default="SWE-bench/SWE-bench_Lite", help="A hub id, a file or a folder.")
    add("-s", "--split", default="test")
    add("-i", "--instance_ids", nargs="+", default=(), help="Only these tasks.")
    add("-p", "--predictions_path", required=True, help="A predictions file, or gold.")
    add("-id", "--run_id", required=True, help="Names the folder under logs/run_evaluation.")
    add("-t", "--timeout", type=float, default=1800, help="Seconds for a task's tests.")
    add("--max_workers", type=int, help="Default: by cores and memory.")
    add("--report_dir", type=Path, default=Path(), help="For the summary.")
    add("--rewrite_reports", type=_switch, default=False, help="Only read the logs that are there again.")
    add("--modal", type=_switch, default=False, help="Must be false.")
    add(
        "--open_file_limit",
        "--cache_level",
        "--clean",
        "--force_rebuild",
        metavar="VALUE",
        help="These have no effect.",
    )
    rule = parser.add_mutually_exclusive_group().add_argument
    rule("--strict", action="store_true", help="Write the strict rule's verdicts, not the leaderboard's.")
    rule("--leaderboard", action="store_true", help="Skip the strict rule's checks.")
    return parser


def _from_command_line() -> None:
    flags = _parser().parse_args()
    if flags.strict and flags.rewrite_reports:
        raise InputError("--rewrite_reports follows the official rule. `harness regrade` reads logs by the strict one")
    request = OfficialRequest(
        flags.dataset_name, flags.split, flags.instance_ids, flags.predictions_path, flags.run_id, flags.report_dir,
        flags.rewrite_reports, strict=flags.strict,
    )  # fmt: skip
    settings = _settings(flags.max_workers, flags.timeout, modal=flags.modal, proof=not flags.leaderboard)
    with sending_to(partial(show_record, verbose=False)), progress() as listener:
        done = _run(request, settings, listener)
    sys.exit(exit_status(incomplete=done.ungraded))


if __name__ == "__main__":
    run_as_process(_from_command_line)
