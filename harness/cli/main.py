"""The `harness` command."""

import importlib
import pkgutil
import sys

import typer

from harness import cli
from harness.errors import Exit, HarnessError
from harness.files import printable

app = typer.Typer(
    help="Grade coding agents the SWE-bench way.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for found in pkgutil.iter_modules(cli.__path__):
    if found.name != "main" and hasattr(module := importlib.import_module(f"harness.cli.{found.name}"), "app"):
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
