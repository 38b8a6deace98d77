"""The commands that make and inspect tasks: `task new` and `audit`."""

import json
import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.cli.options import Grading, Ids, Images, Set, chosen_set
from harness.cli.process import say, say_aside
from harness.errors import Exit, InputError

ENVIRONMENT_FILE = "swe-harness.toml"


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
    repeat: Annotated[int, Option(metavar="N", min=1, max=100, help="Runs before and after each fix.")] = 3,
    *,
    grading: Grading,
    images: Images,
) -> int:
    """Turn fix commits into validated tasks. Exits 1 if none of them makes one."""
    from harness.cli.progress import progress
    from harness.runs.settings import RunSettings
    from harness.runs.worker import open_worker
    from harness.tasks.recipe import load_environment
    from harness.workflows.new_task import PYTEST, PYTHON, Project, new_tasks

    if out.suffix.lower() != ".jsonl":
        raise InputError(f"--out {out}: give a .jsonl file")
    if junit_xml and (junit_xml.startswith("/") or ".." in junit_xml.split("/")):
        raise InputError("--junit-xml takes a path inside the repository")
    source = str(Path(repository).resolve()) if Path(repository).exists() else repository
    if not environment and Path(source, ENVIRONMENT_FILE).is_file():
        environment = Path(source, ENVIRONMENT_FILE)
    project = Project(
        source=source,
        name=name or "local/" + re.split("[/:]", source.rstrip("/").removesuffix(".git").rstrip("/"))[-1],
        environment=load_environment(environment) if environment else PYTHON,
        test_command=test_command or PYTEST,
        parser=parser,
        junit_xml=junit_xml,
        tests=tests or (),
    )
    if project.name.startswith((".", "-")) or len(project.name) > 150:
        raise InputError("--name takes a short name, such as acme/shop")
    settings = RunSettings(grading=grading.model_copy(update={"warm": False}), images=images, workers=1)
    kept = seen = 0
    with progress(), open_worker(settings) as worker:
        for commit, task, note in new_tasks(project, commits, out, worker, repeat):
            seen += 1
            kept += bool(task)
            subject = commit.message.partition("\n")[0][:60]
            result = task.instance_id if task else "rejected"
            say(f"{commit.sha[:10]} {subject}", f"  {result}: {note}")
    say(f"{kept} of {seen} commit(s) are tasks" + (f" in {out}" if kept else ""))
    return Exit.DONE if kept else Exit.FAILED


def audit(
    spec: Set,
    ids: Ids = None,
    workers: Annotated[int, Option(min=1, max=256, metavar="N", help="Tasks checked at once.")] = 4,
    as_json: Annotated[bool, Option("--json", help="Print every finding as JSON.")] = False,
    *,
    images: Images,
) -> int:
    """Check that an agent's box does not hold the answer. Exits 1 if a prepared box leaks."""
    from harness.images.supply import ImageSupply
    from harness.sandbox.registry import connect
    from harness.workflows import audit as workflow

    tasks = chosen_set(spec, ids)
    show = say_aside if as_json else say
    with connect() as backend, ImageSupply(backend, images) as supply:
        result = workflow.audit(tasks, supply, workers, lambda task: show(*task.lines()))
    show("", *result.summary())
    if as_json:
        say(json.dumps(result.model_dump(), indent=2))
    return result.exit_status
