"""`harness task new`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness.cli.options import grading_options, image_options
from harness.errors import Exit, InputError
from harness.files import printable

if TYPE_CHECKING:
    from harness.grading.settings import GradingSettings
    from harness.images.settings import ImageSettings

app = typer.Typer(name="task", help="Make tasks from your own repository.", no_args_is_help=True)
ENVIRONMENT_FILE = "swe-harness.toml"


@app.command()
@image_options
@grading_options
def new(
    repository: Annotated[str, typer.Argument(metavar="REPOSITORY", help="A path or a URL.")],
    commits: Annotated[list[str], typer.Argument(metavar="COMMIT...", help="Fix commits, or ranges as OLD..NEW.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .jsonl set to add to.")] = Path("tasks.jsonl"),
    environment: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help=f"Default: the repository's {ENVIRONMENT_FILE}, or Python with pytest."),
    ] = None,
    test_command: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="{files}: the changed test modules. Default: pytest on them."),
    ] = None,
    parser: Annotated[str, typer.Option(metavar="NAME", help="Reads the log. Known for pytest, cargo and go.")] = "",
    junit_xml: Annotated[
        str | None, typer.Option(metavar="PATH", help="A report that the command writes, read in place of the log.")
    ] = None,
    tests: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Paths that belong in test_patch. May be repeated.")
    ] = None,
    name: Annotated[str | None, typer.Option(metavar="OWNER/NAME", help="Default: from REPOSITORY.")] = None,
    repeat: Annotated[int, typer.Option(metavar="N", min=1, max=100, help="Runs before and after each fix.")] = 3,
    *,
    grading: "GradingSettings",
    images: "ImageSettings",
) -> None:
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
    environment = environment or (own if (own := Path(source, ENVIRONMENT_FILE)).is_file() else None)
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
        for made in new_tasks(project, commits, out, worker, repeat):
            kept, seen = kept + bool(made.task), seen + 1
            subject = made.commit.message.partition("\n")[0][:60]
            result = made.task.instance_id if made.task else "rejected"
            print(printable(f"{made.commit.sha[:10]} {subject}\n  {result}: {made.note}"), flush=True)
    print(printable(f"{kept} of {seen} commit(s) are tasks" + (f" in {out}" if kept else "")))
    raise typer.Exit(Exit.DONE if kept else Exit.FAILED)
