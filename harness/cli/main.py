"""The `harness` command: the table of its commands."""

from collections.abc import Callable
from typing import Annotated

import typer

from harness import __version__
from harness.cli import bench, evaluate, leaderboard, machine, results, serve, shell, tasks, view
from harness.cli.options import as_command
from harness.cli.process import run_as_process, say


def _group(summary: str, commands: dict[str, Callable[..., int]]) -> typer.Typer:
    group = typer.Typer(
        help=summary, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    for name, function in commands.items():
        group.command(name)(as_command(function))
    return group


# The help lists them in this order, which is the order in which a new user needs them.
_COMMANDS: dict[str, Callable[..., int]] = {
    "eval": evaluate.eval_,
    "doctor": machine.doctor,
    "report": results.report,
    "compare": results.compare,
    "gate": results.gate,
    "bench": bench.bench,
    "rank": results.rank,
    "view": view.view,
    "shell": shell.shell,
    "serve": serve.serve,
    "accept": bench.accept,
    "aggregate": bench.aggregate,
    "validate": evaluate.validate,
    "audit": tasks.audit,
    "regrade": evaluate.regrade,
    "merge": evaluate.merge,
    "import": results.import_,
    "export": results.export,
    "submit": leaderboard.submit,
    "verify": leaderboard.verify,
}
app = _group("Grade coding agents the SWE-bench way.\n\nTry: harness eval --set demo --predictions demo", _COMMANDS)
app.add_typer(
    _group("Make tasks from your own repository, or export a set.", {"new": tasks.new, "export": tasks.export}),
    name="task",
)
app.add_typer(
    _group(
        "Build, pull, pin and remove images.",
        {"pull": machine.pull, "build": machine.build, "lock": machine.lock, "prune": machine.prune},
    ),
    name="images",
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        say(f"swe-harness {__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    run_as_process(lambda: app(prog_name="harness"))
