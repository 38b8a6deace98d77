"""Rewrites the generated part of docs/commands.md and docs/api.md: all that follows MARK. `make docs` runs it."""

import ast
import inspect
import re
from collections.abc import Iterator
from enum import Enum
from itertools import pairwise
from pathlib import Path
from textwrap import indent

import typer

from harness import api
from harness.cli import options
from harness.cli.main import app
from harness.training import environment

DOCS = Path(__file__).parent.parent / "docs"
MARK = "<!-- `make docs` writes the rest of this page from the code. -->\n"
FLAG_GROUPS = {"Grading flags": options.Grading, "Image flags": options.Images}
# The attributes that docs/api.md promises. Adding one here is a promise to keep it.
PROMISED = {
    "Task": "instance_id repo base_commit problem_statement patch test_patch fail_to_pass pass_to_pass",
    "TaskSet": "name tasks by_id",
    "GradingSettings": "limits network strict fail_fast warm",
    "Limits": "cpus memory_mb processes disk_mb output_mb apply_seconds install_seconds test_seconds",
    "Verdict": "status resolved leaderboard_resolved credit note proved no_proof unfixed broken absent findings",
    "Grader": "__init__ submit grade grade_async environment close",
    "Grade": "instance_id status reward credit leaderboard_resolved proved note findings failed_tests cached log",
    "TaskEnvironment": "statement workdir run patch grade run_async patch_async grade_async close",
    "CommandResult": "exit_code output",
    "ImageSettings": "mirror template lock disk_budget",
    "Run": "path trials ungraded to_frame",
    "Comparison": "p_value regressed lost gained",
    "Ranking": "systems pairs notes complete to_frame",
    "Report": "arms complete warnings",
}
WITH_METHODS = ("Grader", "TaskEnvironment")
_NUMBERS = ("LIFETIME_SECONDS", "COMMAND_SECONDS", "OUTPUT_BYTES")
DEFAULTS = {"DEFAULTS": "GradingSettings()"} | {name: getattr(environment, name) for name in _NUMBERS}


def commands(group=None, name="harness") -> Iterator[tuple[str, typer.core.TyperCommand]]:
    """Each command under its full name, in the order of the help."""
    for word, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{name} {word}")
        else:
            yield f"{name} {word}", command


def command_reference() -> str:
    index, sections, shared = ["| Command | What it does |", "|---|---|"], [], {}
    for name, command in commands():
        index.append(f"| {link(f'`{name}`')} | {command.get_short_help_str(120)} |")
        context = typer.Context(command)
        rows = {flag.name: flag_row(flag, context) for flag in command.params if flag.name != "verbose"}
        also = []
        for title, group in FLAG_GROUPS.items():
            names = inspect.signature(group.__metadata__[0]).parameters
            if names.keys() <= rows.keys():
                shared[title] = [rows.pop(flag) for flag in names]
                also.append(f"the {link(title.lower())}")
        usage = " ".join([name, *command.collect_usage_pieces(context)]).replace("{", "").replace("}", "")
        sections += [f"## `{name}`", command.help, f"```\n{usage}\n```"]
        if rows:
            sections.append(flag_table(rows.values()))
        if also:
            sections.append(f"It also takes {' and '.join(also)}.")
    for title, rows in shared.items():
        sections += [f"## {title}", flag_table(rows)]
    return "\n\n".join(["\n".join(index), *sections])


def link(heading: str) -> str:
    return f"[{heading}](#{heading.strip('`').replace(' ', '-')})"


def flag_row(flag, context: typer.Context) -> str:
    spelling, meaning = (text.replace("|", "\\|") for text in flag.get_help_record(context))
    if flag.param_type_name == "argument":
        spelling = flag.metavar
    meaning = re.sub(r"(\d+)<=x<=(\d+)", r"\1 to \2", re.sub(r"x>=(\d+)", r"at least \1", meaning))
    return f"| `{spelling}` | {' '.join(meaning.split())} |"


def flag_table(rows) -> str:
    return "\n".join(["| Argument or flag | Meaning |", "|---|---|", *rows])


def api_reference() -> str:
    functions = [name for name in api.__all__ if inspect.isfunction(getattr(api, name))]
    classes = [*PROMISED, *(name for name in api.__all__ if name not in [*functions, *PROMISED])]
    sections = []
    for name in [*functions, *classes]:
        thing = getattr(api, name)
        node = ast.parse(inspect.getsource(thing)).body[0]
        sections += [f"### `{name}`", ast.get_docstring(node)]
        if name in functions:
            sections.append(f"```pyi\n{signature(node)}\n```")
        elif name in WITH_METHODS:
            sections.append(f"```pyi\n{methods(node, PROMISED[name].split())}\n```")
        elif name in PROMISED:
            sections.append(attribute_table(node, PROMISED[name].split()))
        elif issubclass(thing, Enum):
            sections.append(", ".join(f"`{member.name}`" for member in thing))
        else:
            sections.append(f"A subclass of `{thing.__base__.__name__}`.")
    return "\n\n".join(filter(None, sections))


def signature(function: ast.FunctionDef | ast.AsyncFunctionDef) -> str:
    arguments = ast.unparse(function.args).replace("=", " = ")
    for name, value in DEFAULTS.items():
        arguments = arguments.replace(f"= {name}", f"= {value}")
    if len(arguments) > 90:
        arguments = "\n" + indent(re.sub(r", (?=\w+: |\*)", ",\n", arguments), "    ") + ",\n"
    keyword = "async def" if isinstance(function, ast.AsyncFunctionDef) else "def"
    return f"{keyword} {function.name}({arguments}) -> {ast.unparse(function.returns)}"


def methods(cls: ast.ClassDef, names: list[str]) -> str:
    found = {getattr(node, "name", None): node for node in cls.body}
    blocks = []
    for function in map(found.__getitem__, names):
        decorators = "".join(f"@{ast.unparse(decorator)}\n" for decorator in function.decorator_list)
        summary = ast.get_docstring(function)
        blocks.append(decorators + signature(function) + (f':\n    """{summary}"""' if summary else ""))
    return "\n\n".join(blocks)


def attribute_table(cls: ast.ClassDef, names: list[str]) -> str:
    found = {}
    for node, following in pairwise([*cls.body, None]):
        if isinstance(node, ast.AnnAssign):
            found[node.target.id] = node.annotation, following.value.value if isinstance(following, ast.Expr) else ""
        elif isinstance(node, ast.FunctionDef):
            found[node.name] = node.returns, ast.get_docstring(node) or ""
    rows = ["| Attribute | Type | Note |", "|---|---|---|"]
    for name in names:
        annotation, note = found[name]
        cells = (
            f"`{name}{'()' * name.startswith('to_')}`",
            f"`{ast.unparse(annotation).strip(chr(39))}`",
            " ".join(note.split()),
        )
        rows.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    return "\n".join(rows)


def pages() -> dict[Path, str]:
    """Each page as it should be."""
    generated = {DOCS / "commands.md": command_reference(), DOCS / "api.md": api_reference()}
    return {path: f"{path.read_text('utf-8').partition(MARK)[0]}{MARK}\n{text}\n" for path, text in generated.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
