"""What a user's Python program is made of: its file, the modules that it imports, and the prompts that they name."""

import ast
import importlib.metadata
import importlib.util
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from harness.errors import InputError
from harness.files import digest

MAX_FILES = 20_000
# Other files that a program names may be its output, and would make it another program each time that it ran.
_PROMPTS = (".md", ".yaml", ".yml", ".toml", ".j2", ".jinja", ".jinja2")
_PROMPT_FOLDERS = ("prompt", "prompts", "templates")
_LOGS = (".log", ".jsonl")
_INSTALLED = {"site-packages", "dist-packages"}
_FOLDERS_DEEP = 3


@dataclass
class Program:
    """A program's files, each with a name that does not depend on where the program lies."""

    code: dict[Path, str] = field(default_factory=dict)
    prompts: dict[Path, str] = field(default_factory=dict)
    modules: dict[str, str] = field(default_factory=dict)
    """All that it imports. An installed one comes with a hash."""

    @property
    def code_digest(self) -> str:
        return digest(_contents(self.code), self.modules)

    @property
    def digest(self) -> str:
        return digest(self.code_digest, _contents(self.prompts))


def read_program(main: Path, named: Collection[str] = ()) -> Program:
    """Finds the program's files without running it. `named` are further strings that may name a prompt."""
    program, pending = Program(code={main.resolve(): ""}), [main]
    while pending:
        source = pending.pop()
        imported, strings = _read(source)
        program.prompts |= _prompts(source.parent, {*strings, *named})
        for module in imported - program.modules.keys() - sys.stdlib_module_names - {"harness"}:
            program.modules[module] = ""
            for place in _places(module, main.parent):
                if _INSTALLED.intersection(place.parts):
                    program.modules[module] = _installed(module)
                    continue
                found = {path: name for path, name in _files(place) if path not in program.code}
                program.code |= found
                pending += [path for path in found if path.suffix == ".py"]
        if len(program.code) + len(program.prompts) > MAX_FILES:
            raise InputError(f"{main}: its own modules and prompts are more than {MAX_FILES:,} files")
    return program


def module_beside(module: str, folder: Path) -> Path | None:
    spec = PathFinder.find_spec(module, [str(folder)])
    return next(_places_of(spec), None) if spec else None


def _contents(files: dict[Path, str]) -> list[tuple[str, str]]:
    return sorted((name, digest(path.read_bytes())) for path, name in files.items())


def _read(source: Path) -> tuple[set[str], set[str]]:
    """The top-level modules that it imports, in a function or not, and its strings."""
    try:
        nodes = list(ast.walk(ast.parse(source.read_bytes())))
    except (SyntaxError, ValueError, RecursionError):
        return set(), set()
    imported = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module and not node.level}
    strings = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    return {name.partition(".")[0] for name in imported}, strings


def _prompts(beside: Path, strings: Collection[str]) -> dict[Path, str]:
    """The prompt files that the strings name.

    A path is often put together from several strings, so each is tried in every folder that another names.
    """
    names = [text for text in strings if text.strip("./") and len(text) < 256 and not {"\0", "\n"} & set(text)]
    folders = {beside.resolve(), beside.resolve().parent, Path.cwd()}
    found: set[Path] = set()
    for _ in range(_FOLDERS_DEEP):
        paths = {folder / name for folder in folders for name in names}
        folders = set()
        for path in paths:
            with suppress(OSError, UnicodeError):
                if path.is_dir():
                    folders.add(path)
                    if path.name.lower() in _PROMPT_FOLDERS:
                        found.update(filter(Path.is_file, path.iterdir()))
                elif (path.suffix in _PROMPTS or "prompt" in path.name.lower()) and path.is_file():
                    found.add(path)
    return {path.resolve(): path.name for path in found if path.suffix not in _LOGS and not path.name.startswith(".")}


def _places(module: str, beside: Path) -> Iterator[Path]:
    """The module's file or its folders."""
    if own := module_beside(module, beside):
        yield own
    with suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(module):
            yield from _places_of(spec)


def _places_of(spec: ModuleSpec) -> Iterator[Path]:
    places = spec.submodule_search_locations or [spec.origin or ""]
    return (Path(place).resolve() for place in places if place and Path(place).exists())


def _files(place: Path) -> Iterator[tuple[Path, str]]:
    if place.is_file():
        yield place, place.name
    for path in place.rglob("*"):
        if path.suffix in (".py", *_PROMPTS) and path.is_file():
            yield path, path.relative_to(place.parent).as_posix()


@cache
def _installed(module: str) -> str:
    """An installed module's hash, from its installer's record: a package can change and keep its version."""
    names = importlib.metadata.packages_distributions().get(module, [])
    recorded = (file for name in names for file in importlib.metadata.files(name) or ())
    return digest(sorted(file.hash.value for file in recorded if file.hash and file.parts[0].split(".")[0] == module))
