"""What a Python project's build scripts and settings say that its build does. They are read as text, and never run."""

import configparser
import re
import sys
import tomllib
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

PYPROJECT, SETUP_CFG = "pyproject.toml", "setup.cfg"
NESTED = "nested"
"""The name for the text of the packages' own build scripts, which a compiled project's `setup.py` calls."""
_UNREADABLE = (ValueError, AttributeError, TypeError, RecursionError, configparser.Error)
# No build reads these tables of pyproject.toml's [tool], or these sections of setup.cfg.
_OTHER_TOOLS = {
    "pytest", "tox", "coverage", "black", "isort", "ruff", "flake8", "pycodestyle", "pylint", "mypy", "pyright",
    "codespell", "towncrier", "cibuildwheel",
}  # fmt: skip
# These compile only what a build script names, or make nothing but the version's file.
_KNOWN_TOOLS = {
    "setuptools", "distutils", "pkg-resources", "wheel", "pip", "packaging", "toml", "tomli", "certifi",
    "pytest-runner", "setuptools-scm", "setuptools-scm-git-archive", "versioneer", "flit", "flit-core", "hatchling",
    "hatch-vcs", "hatch-fancy-pypi-readme", "poetry", "poetry-core", "pdm-backend", "uv-build", "numpy",
    "oldest-supported-numpy", "scipy", "pybind11", "cython", "extension-helpers", "jinja2",
}  # fmt: skip

_IMPORT = re.compile(r"^[ \t]*(?:from ([\w.]+) import \(?\s*([\w, ]*)|import ([\w., ]+))", re.MULTILINE)
_WORD = re.compile(r"[\w.+-]+")
_QUOTED_NAME = re.compile(r"""['"/]([\w.+-]++)['"]""")
_PATTERN = re.compile(r"""['"]([\w./-]*+\*[\w./*-]*+)['"]""")
_KEY_OF_FILES = re.compile(r"file|path|script|build|source")
_COMPILES = re.compile(r"ext.modules(?! *= *\[\])|Extension\(|cythonize|numpy\.distutils|extension.helpers")
_COMPILES_MODULES = re.compile(r"mypycify|cffi.modules")
_ANY_MODULE = re.compile(r"""(?:[*}'"]|%s)\.py['"]""")
_OWN_HOOKS = re.compile(r"backend-path|build\.hooks|^\[.*cmdclass|^cmdclass *=\s*$", re.MULTILINE)
_SETUP_REQUIRES = re.compile(r"""setup_requires\s*=\s*(\[(?:\s*['"][^'"]*['"],?)*+\s*\]|\S+)""")
_ARGUMENTS = r"\((?:[^()]|\((?:[^()]|\([^()]*+\))*+\))*+"
_WRITES = re.compile(
    r"(?<!stderr)(?<!stdout)\.write(_text|_bytes|lines)?\(|\b(dump|copy2|copyfile|copytree|copy_file|shutil\.copy)\("
    r"|\bfile=(?!sys\.)"
)
_RUNS = re.compile(rf"\b(?:subprocess\.\w+|check_call|check_output|os\.system|spawn|Popen){_ARGUMENTS}")
_TOOLCHAIN = re.compile(r"compiler|pkg.config|--(cflags|libs|atleast)|msbuild|\b(configure|autogen|autoreconf|git)\b")
_LISTS = re.compile(rf"\b(?:[ir]?glob|walk|listdir|scandir|iterdir){_ARGUMENTS}")
_OF_ONE_TYPE = re.compile(r"""\*[^'"/]*\.(?!py['"])\w+['"]""")
_LOADS = re.compile(r"\b(?:exec|execfile|__import__)\(|\b(?:importlib|pkgutil|runpy)\.")
_CLASS = re.compile(r"^( *)class (.*):.*\n(?:\1[ \t].*\n|\n)*", re.MULTILINE)
_PART_OF_INSTALL = re.compile(r"build|develop|install|_info|editable|ext|dist(?<!sdist)|package", re.IGNORECASE)
_LISTS_PACKAGE_DATA = re.compile(r"^( *)def \w*(?:pkg|package)_data\w*\(.*\n(?:\1[ \t].*\n|\n)*", re.MULTILINE)


class BuildScripts:
    """The scripts and settings at the top of a work tree, by name."""

    def __init__(self, files: Mapping[str, str]) -> None:
        self._settings = {name: files.get(name, "") for name in (PYPROJECT, SETUP_CFG)}
        self._nested = files.get(NESTED, "")
        self._scripts = {name: text for name, text in files.items() if name not in (*self._settings, NESTED)}
        self._settings_text = _without_comments("\n".join(self._settings.values()))
        self._code = _without_comments("\n".join(self._scripts.values()))
        # Without the classes of other commands, such as `test`.
        self._install_code = _CLASS.sub(lambda found: found[0] if _PART_OF_INSTALL.search(found[2]) else "", self._code)

    @cached_property
    def has_extensions(self) -> bool:
        return bool(_COMPILES.search(self._code + self._settings_text))

    @cached_property
    def compiles_modules(self) -> bool:
        """Whether plain modules that it does not name may become extensions, which then hide them."""
        code = self._install_code
        return bool(_COMPILES_MODULES.search(code) or ("cythonize" in code and _ANY_MODULE.search(code)))

    @cached_property
    def writes_files(self) -> bool:
        return bool(_WRITES.search(self._install_code) or _RUNS.search(self._install_code))

    @cached_property
    def imports_unread_code(self) -> bool:
        return any(f"{name.partition('.')[0]}.py" not in self._scripts for name in _imported(self._install_code))

    @cached_property
    def may_read_any_file(self) -> bool:
        """Whether it may make files out of plain modules that it does not name."""
        if self.compiles_modules or _OWN_HOOKS.search(self._settings_text) or self._has_unknown_tool():
            return True
        code = self._install_code
        programs = _RUNS.findall(code)
        # After a `configure`, a `make` is that of a bundled C library.
        if any("configure" in call for call in programs):
            programs = [call for call in programs if "make" not in call]
        if not all(map(_TOOLCHAIN.search, programs)):
            return True
        if not self.writes_files:
            return False
        if self.imports_unread_code or _LOADS.search(code) or _ANY_MODULE.search(code):
            return True
        return not all(map(_OF_ONE_TYPE.search, _LISTS.findall(_LISTS_PACKAGE_DATA.sub("", code))))

    def names_in_code(self, path: str) -> bool:
        """Whether a script may name the file, or import it."""
        parts = path.removesuffix(".py").split("/")
        is_imported = any(".".join(parts[start:]) in self._imports for start in range(min(len(parts), 3)))
        return PurePosixPath(path).name in self._names_in_code or (path.endswith(".py") and is_imported)

    def names_in_settings(self, path: str) -> bool:
        return PurePosixPath(path).name in self._names_in_settings

    def has_pattern_for(self, path: str) -> bool:
        return any(fnmatchcase(path, pattern) for pattern in _PATTERN.findall(self._install_code) if "." in pattern)

    @cached_property
    def _imports(self) -> set[str]:
        return _imported(self._code)

    @cached_property
    def _names_in_code(self) -> set[str]:
        dotted = (word for word in _WORD.findall(self._code) if "." in word)
        quoted = _QUOTED_NAME.findall(self._code + self._nested)
        return {*dotted, *quoted, *self._scripts} - {"__init__.py", "setup.py"}

    @cached_property
    def _names_in_settings(self) -> set[str]:
        views = (build_view(name, text) for name, text in self._settings.items())
        values = (
            value for view in views for key, value in _values(view) if _KEY_OF_FILES.search(key) or "file:" in value
        )
        return {word for value in values for word in _WORD.findall(value)} - {"__init__.py"}

    def _has_unknown_tool(self) -> bool:
        """Whether the build uses a tool that is not known to leave plain modules alone, or its tools cannot be told."""
        pyproject, setup_cfg = (build_view(name, text) for name, text in self._settings.items())
        if pyproject is None or setup_cfg is None:
            return True
        required = [*pyproject["build-system"]["requires"]]
        required += setup_cfg.get("options", {}).get("setup_requires", "").splitlines()
        for listed in _SETUP_REQUIRES.findall(self._code):
            if not listed.startswith("["):
                return True
            required += re.findall(r"""['"]([^'"]+)['"]""", listed)
        return not all(_is_tool(_package(entry)) for entry in required if entry.strip())


def build_view(name: str, text: str) -> dict[str, Any] | None:
    """What a build reads in pyproject.toml or setup.cfg. None if the text cannot be parsed."""
    try:
        return _build_tables(text) if name == PYPROJECT else _build_sections(text)
    except _UNREADABLE:
        return None


def _build_tables(text: str) -> dict[str, Any]:
    tables = tomllib.loads(text)
    tools = {name: table for name, table in tables.get("tool", {}).items() if name not in _OTHER_TOOLS}
    system = tables.get("build-system", {})
    # Another version of the same tool would make the same of the same sources.
    required = sorted(map(_package, system.get("requires", [])))
    return tables | {"tool": tools, "build-system": system | {"requires": required}}


def _build_sections(text: str) -> dict[str, Any]:
    settings = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes="#")
    settings.read_string(text)
    tool = re.compile(r"(?:tool:)?([^:.-]*).*")
    return {name: dict(keys) for name, keys in settings.items() if tool.sub(r"\1", name, 1) not in _OTHER_TOOLS}


def _values(view: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Each text among the settings, with its own key."""
    if isinstance(view, str):
        yield key, view
    elif isinstance(view, list):
        for item in view:
            yield from _values(item, key)
    elif isinstance(view, dict):
        for name, item in view.items():
            yield from _values(item, name)


def _package(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement.strip())[0].lower()


def _imported(code: str) -> set[str]:
    """The dotted names that the code imports, but for Python's own and those of known tools."""
    names: set[str] = set()
    for package, members, modules in _IMPORT.findall(code):
        listed = [entry.split()[0] for entry in (members or modules).split(",") if entry.strip()]
        names.update([package, *(f"{package}.{name}" for name in listed)] if package else listed)
    return {name for name in names if not _is_tool(name.partition(".")[0])}


def _is_tool(name: str) -> bool:
    return name in sys.stdlib_module_names or re.sub(r"[_.]", "-", name.lower()) in _KNOWN_TOOLS


def _without_comments(text: str) -> str:
    return re.sub(r"(?m)^[ \t]*#.*", "", text) + "\n"
