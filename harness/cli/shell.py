"""The command that opens a trial's container: `shell`."""

import os
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

from typer import Argument, Option

from harness.cli import options
from harness.cli.process import say_aside
from harness.errors import Exit, InfraError, InputError
from harness.files import printable

if TYPE_CHECKING:
    from harness.tasks.task import Task
    from harness.workflows.shell import OpenShell, Subject


def shell(
    where: Annotated[
        list[str], Argument(metavar="[RUN] INSTANCE_ID", help="A run, a night or a workspace; and one of its tasks.")
    ],
    spec: Annotated[
        str | None, Option("--set", metavar="SET", help="With no RUN, the task's set. Default: the run's own.")
    ] = None,
    arm: Annotated[str | None, Option(metavar="NAME", help="Default: the one under test.")] = None,
    trial: Annotated[int | None, Option(metavar="N", min=1, help="Default: the first that failed.")] = None,
    gold: Annotated[bool, Option("--gold", help="Apply the gold patch, and not a trial's.")] = False,
    bare: Annotated[bool, Option("--bare", help="Apply no patch, as with no RUN.")] = False,
    command: Annotated[
        str | None, Option("--command", "-c", metavar="COMMAND", help="Run this, and exit with its status.")
    ] = None,
    *,
    images: options.Images,
) -> int:
    """Open a shell in a trial's container.

    Its patch and tests are in place, and `tests` runs them. The container goes when the shell ends.
    """
    from harness.cli.progress import progress
    from harness.reopening import origin, replay
    from harness.runs.settings import RunSettings
    from harness.tasks.sets import load_any_set
    from harness.workflows.shell import open_shell

    *folders, instance_id = where
    if len(folders) > 1 or not (folders or spec):
        raise InputError("give a RUN and an INSTANCE_ID, or --set and an INSTANCE_ID")
    names_a_trial = arm is not None or trial is not None
    if sum((gold, bare, names_a_trial)) > 1 or (names_a_trial and not folders):
        raise InputError("give one of --gold, --bare, or a RUN's --arm and --trial")
    run = replay.load_night_or_run(Path(folders[0])) if folders else None
    if not run:
        subject = _without_trial(load_any_set(spec or "", ids=[instance_id]).tasks[0], gold=gold)
    elif gold or bare:
        task = origin.task_of(run.path, run.info, instance_id, spec)
        subject = _without_trial(task, gold=gold, image=run.info.environment.images.get(instance_id))
    else:
        subject = replay.trial_subject(run, instance_id, arm, trial, spec)
    settings = replay.settings_of(run, images) if run else RunSettings(images=images)

    with ExitStack() as stack:
        with progress(kept="images so far"):
            opened = stack.enter_context(open_shell(subject, settings))
        say_aside(f"{instance_id} with {subject.what}", *opened.notes)
        if command is None and sys.stdin.isatty() and sys.stdout.isatty():
            return _interact(opened)
        if not opened.is_whole:
            # A script would take the result for the trial's.
            say_aside("error: the command was not run. Open the shell at a terminal to look around")
            return Exit.FAILED
        if command is None:
            command = sys.stdin.buffer.read().decode(errors="surrogateescape")
        return _run(opened, command)


def _without_trial(task: "Task", *, gold: bool, image: str | None = None) -> "Subject":
    from harness.grading.verifiers.protocol import Answer
    from harness.workflows.shell import Subject

    if not gold:
        return Subject(task, Answer(b""), "no patch", image)
    if not task.gold.strip():
        raise InputError(f"{task.instance_id} has no gold patch")
    return Subject(task, Answer(task.gold), "the gold patch", image)


def _interact(opened: "OpenShell") -> int:
    from harness.cli.terminal import attach

    say_aside("`tests` runs:", *(f"  {line}" for line in opened.tests.splitlines()))
    columns, rows = shutil.get_terminal_size()
    return attach(opened.terminal(rows, columns, os.environ.get("TERM", "xterm")))


def _run(opened: "OpenShell", command: str) -> int:
    result = opened.run(command)
    _pass_on(result.output, sys.stdout)
    _pass_on(result.errors, sys.stderr)
    if result.exit_code is None:
        raise InfraError("the command did not end within a day")
    return result.exit_code


def _pass_on(output: bytes, stream: TextIO) -> None:
    """A pipe gets the bytes as they are, and a terminal only text."""
    stream.buffer.write(printable(output.decode(errors="replace")).encode() if stream.isatty() else output)
    stream.buffer.flush()
