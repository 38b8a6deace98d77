"""The `harness` command."""

import sys

import typer

from harness.cli import (
    aggregate,
    audit,
    bench,
    compare,
    doctor,
    evaluate,
    gate,
    images,
    importing,
    report,
    task,
    validate,
)
from harness.errors import Exit, HarnessError
from harness.files import printable

app = typer.Typer(
    help="Grade coding agents the SWE-bench way.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (evaluate, validate, bench, report, compare, gate, aggregate, importing, audit, images, task, doctor):
    app.add_typer(module.app)


def main() -> None:
    try:
        app(prog_name="harness")
    except HarnessError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        wrong_path = FileNotFoundError | FileExistsError | IsADirectoryError | NotADirectoryError | PermissionError
        sys.exit(Exit.BAD_INPUT if isinstance(error, wrong_path) else Exit.INCOMPLETE)
