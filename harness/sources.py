"""A hash of a user's Python program: its file, the modules that it imports, and the prompts that they name."""

import ast
import importlib.metadata
import importlib.util
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from harness.errors import InputError
from harness.files import digest

MAX_FILES = 20_000
# Other files that a program names may be its output, and would make it another program each time that it ran.
_PROMPTS = (".md", ".yaml", ".yml", ".toml", ".j2", ".jinja", ".jinja2")
_INSTALLED = {"site-packages", "dist-packages"}


def program_digest(main: Path, named: Iterable[str] = ()) -> str:
    """The same wherever the program lies. `named` are further strings that may name a prompt beside it."""
    files = {main.resolve(): "", **_prompts(main.parent, named)}
    modules: dict[str, str] = {}
    pending = [main]
    while pending:
        source = pending.pop()
        imported, strings = _read(source)
        files |= _prompts(source.parent, strings)
        for module in imported - modules.keys() - sys.stdlib_module_names - {"harness"}:
            modules[module] = ""
            for place in _places(module, main.parent):
                if _INSTALLED.intersection(place.parts):
                    modules[module] = _installed(module)
                    continue
                found = {path: name for path, name in _files(place) if path not in files}
                files |= found
                pending += [path for path in found if path.suffix == ".py"]
        if len(files) > MAX_FILES:
            raise InputError(f"{main}: its own modules have more than {MAX_FILES:,} files")
    return digest(sorted((name, digest(path.read_bytes())) for path, name in files.items()), modules)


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


def _prompts(folder: Path, strings: Iterable[str]) -> dict[Path, str]:
    found = {}
    for text in strings:
        if text.endswith(_PROMPTS) or "prompt" in text.rpartition("/")[2].lower():
            with suppress(OSError, ValueError):
                if (folder / text).is_file():
                    found[(folder / text).resolve()] = Path(text).name
    return found


def _places(module: str, beside: Path) -> Iterator[Path]:
    """Its file or its folders. Nothing is imported."""
    specs: list[ModuleSpec | None] = [PathFinder.find_spec(module, [str(beside)])]
    with suppress(ImportError, ValueError):
        specs.append(importlib.util.find_spec(module))
    for spec in filter(None, specs):
        places = spec.submodule_search_locations or [spec.origin or ""]
        yield from (Path(place).resolve() for place in places if place and Path(place).exists())


def _files(place: Path) -> Iterator[tuple[Path, str]]:
    if place.is_file():
        yield place, place.name
    for path in place.rglob("*") if place.is_dir() else ():
        if path.suffix in (".py", *_PROMPTS) and path.is_file():
            yield path, path.relative_to(place.parent).as_posix()


@cache
def _installed(module: str) -> str:
    """From the hashes that the installer recorded, since a package can change and keep its version."""
    names = importlib.metadata.packages_distributions().get(module, [])
    recorded = (file for name in names for file in importlib.metadata.files(name) or ())
    return digest(sorted(file.hash.value for file in recorded if file.hash and file.parts[0].split(".")[0] == module))
