"""The commands that make and inspect tasks: `task new`, `task export` and `audit`."""

import json
from collections import Counter
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from harness.cli.options import Grading, Ids, Images, Set, chosen_set, exit_status, id_list
from harness.cli.process import say, say_aside
from harness.errors import Exit, InputError

if TYPE_CHECKING:
    from harness.workflows.new_task.mining import Miner

ENVIRONMENT_FILE = "swe-harness.toml"
SetFormat = StrEnum("SetFormat", ["harbor"])


def new(
    repository: Annotated[str, Argument(metavar="REPOSITORY", help="A path or a URL.")],
    commits: Annotated[list[str], Argument(metavar="COMMIT", help="Fix commits, or ranges as OLD..NEW.")],
    out: Annotated[Path, Option(metavar="FILE", help="The .jsonl set to add to.")] = Path("tasks.jsonl"),
    environment: Annotated[
        Path | None,
        Option(metavar="FILE", help=f"Default: the repository's {ENVIRONMENT_FILE}, or Python with pytest."),
    ] = None,
    test_command: Annotated[
        str | None, Option(metavar="COMMAND", help="{files}: the changed test modules. Default: pytest on them.")
    ] = None,
    parser: Annotated[str, Option(metavar="NAME", help="Reads the log. Known for pytest, cargo and go.")] = "",
    junit_xml: Annotated[
        str | None, Option(metavar="PATH", help="A report that the command writes, read in place of the log.")
    ] = None,
    tests: Annotated[
        list[str] | None, Option(metavar="PATTERN", help="Paths that belong in test_patch. May be repeated.")
    ] = None,
    name: Annotated[str | None, Option(metavar="OWNER/NAME", help="Default: from REPOSITORY.")] = None,
    statement: Annotated[
        Path | None, Option(metavar="PATH", help="One commit's statement, or a folder of them, each as COMMIT.md.")
    ] = None,
    issues: Annotated[
        str | None,
        Option(metavar="FILE|URL", help="For the issues that commits close: an export, or the project on its forge."),
    ] = None,
    issues_token: Annotated[
        str | None, Option(metavar="VARIABLE", help="The variable that holds a token for that forge.")
    ] = None,
    repeat: Annotated[int, Option(metavar="N", min=1, max=100, help="Runs before and after each fix.")] = 3,
    workers: Annotated[
        int | None, Option(metavar="N", min=1, max=256, help="Commits tried at once. Default: by cores and memory.")
    ] = None,
    retry_rejected: Annotated[
        bool, Option("--retry-rejected", help="Also try the commits that an earlier run rejected.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="List the candidates, and why the other commits are none. Runs nothing.")
    ] = False,
    *,
    grading: Grading,
    images: Images,
) -> int:
    """Turn fix commits into validated tasks. Exits 1 if none of them makes one."""
    from harness.runs.settings import RunSettings
    from harness.tasks.recipe import load_environment
    from harness.workflows.new_task.commits import open_history
    from harness.workflows.new_task.mining import Miner
    from harness.workflows.new_task.output import Output
    from harness.workflows.new_task.project import PYTEST, PYTHON, Project, default_name
    from harness.workflows.new_task.statement import Statements, open_tracker

    if out.suffix.lower() != ".jsonl":
        raise InputError(f"--out {out}: give a .jsonl file")
    source = str(Path(repository).resolve()) if Path(repository).exists() else repository
    if not environment and Path(source, ENVIRONMENT_FILE).is_file():
        environment = Path(source, ENVIRONMENT_FILE)
    project = Project(
        source=source,
        name=name or default_name(source),
        environment=load_environment(environment) if environment else PYTHON,
        test_command=test_command or PYTEST,
        parser=parser,
        junit_xml=junit_xml or None,
        tests=tests or (),
    )
    settings = RunSettings(grading=grading.model_copy(update={"warm": False}), images=images, workers=workers)
    tracker = open_tracker(issues, issues_token, project.name)
    with open_history(source) as history:
        shas = history.listed(commits)
        statements = Statements(shas, statement, tracker)
        miner = Miner(project, history, statements, Output(out), settings, repeat, retry_rejected)
        return _list_candidates(miner, shas) if dry_run else _mine(miner, shas)


def _list_candidates(miner: "Miner", shas: list[str]) -> int:
    from harness.workflows.new_task.mining import CommitFate

    counts: Counter[CommitFate] = Counter()
    for result in miner.survey(shas):
        counts[result.fate] += 1
        say(*result.lines())
    made = f", and {counts[CommitFate.TASK]} are tasks already" if counts[CommitFate.TASK] else ""
    say(f"{counts[CommitFate.CANDIDATE]} of {len(shas)} commit(s) are candidates{made}")
    return Exit.DONE if counts[CommitFate.CANDIDATE] or counts[CommitFate.TASK] else Exit.FAILED


def _mine(miner: "Miner", shas: list[str]) -> int:
    from harness.cli.progress import progress
    from harness.workflows.new_task.mining import CommitFate

    counts: Counter[CommitFate] = Counter()
    with progress(kept="tasks and rejections so far") as bar, closing(miner.mine(shas)) as results:
        bar.begin(len(shas), [])
        for result in results:
            counts[result.fate] += 1
            bar.count(result.fate, is_timed=result.ran)
            say(*result.lines())
    where = f" in {miner.output.path}" if counts[CommitFate.TASK] else ""
    say(f"{counts[CommitFate.TASK]} of {len(shas)} commit(s) are tasks{where}")
    if counts[CommitFate.UNDECIDED]:
        say_aside(f"{counts[CommitFate.UNDECIDED]} commit(s) met a fault of ours. The same command tries them again.")
        return Exit.INCOMPLETE
    return Exit.DONE if counts[CommitFate.TASK] else Exit.FAILED


def audit(
    spec: Set,
    ids: Ids = None,
    workers: Annotated[int, Option(min=1, max=256, metavar="N", help="Tasks checked at once.")] = 4,
    as_json: Annotated[bool, Option("--json", help="Print every finding as JSON.")] = False,
    *,
    images: Images,
) -> int:
    """Check that an agent's box does not hold the answer. Exits 1 if a prepared box leaks."""
    from harness.cli.progress import progress
    from harness.images.supply import ImageSupply
    from harness.sandbox.registry import connect
    from harness.workflows.validation import audit as workflow

    tasks = chosen_set(spec, ids)
    show = say_aside if as_json else say
    with progress(kept="images so far"), connect() as backend, ImageSupply(backend, images) as supply:
        result = workflow.audit(tasks, supply, workers, lambda task: show(*task.lines()))
    show("", *result.summary())
    if as_json:
        say(json.dumps(result.model_dump(), indent=2))
    return result.exit_status


def export(
    spec: Set,
    out: Annotated[Path, Option(metavar="DIR", help="A new or empty folder, which gets one for each task.")],
    form: Annotated[SetFormat, Option("--format", case_sensitive=False, help="Whose format.")] = SetFormat.harbor,
    ids: Ids = None,
    *,
    images: Images,
) -> int:
    """Write a set as Harbor's task folders. Exits 3 if some tasks had to be left out."""
    from harness.cli.progress import progress
    from harness.tasks.sets import load_any_set
    from harness.workflows.harbor_export.export import export_set

    tasks = load_any_set(spec, ids=id_list(ids))
    with progress(kept="images so far"):
        done = export_set(tasks, out, images)
    say(f"Wrote {len(done.written):,} of {len(tasks.tasks):,} task(s) to {out}, in the {form} format")
    if any(task.recipe for task in done.written):
        say("They start from images that are built here. On another machine, run `harness images build` first.")
    if done.refused:
        say("Incomplete: these were left out.", *(f"  {line}" for line in done.refusals()))
    return exit_status(incomplete=done.refused)
