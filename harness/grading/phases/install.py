"""Whether a project's build uses a tool that may make files out of plain modules."""

import configparser
import re
import tomllib
from dataclasses import dataclass
from pathlib import PurePosixPath

from harness.tasks.patch import changes, touched_paths

# JOINED When the project must be installed again, and how that is done with no network.

_PIP = r"(?:python[\d.]* -m )?pip[\d.]* install"
_FLAGS = r"(?: (?:-[vq]+|--verbose|--quiet|--no-use-pep517|--no-build-isolation|--no-deps|--no-index))*"
_PROJECT = r"""['"]?\.(?:\[[\w, -]+\])?['"]?"""
_EDITABLE = re.compile(rf"{_PIP}{_FLAGS} (?:-e|--editable) {_PROJECT}{_FLAGS}|python[\d.]* setup\.py develop")
_BY_PIP = re.compile(rf"{_PIP}(?: [\w=./-]+)* {_PROJECT}(?: [\w=./-]+)*")
_BY_SETUP = re.compile(r"python[\d.]* setup\.py(?: [\w=./-]+)+")

_BUILD_TOOLING = re.compile(r"(^|/|_)(setup|build|cythonize|codegen|generate|generator|version|release)[^/]*(\.py$|/)")
_TOOL_FOLDER = re.compile(r"(tools?|scripts?|cextern|extern|vendor)/")
_NOT_SHIPPED = re.compile(r"(^|/)(tests?|testing|docs?|examples?)/")
_COMPILED = re.compile(
    r"\.(c|cc|cpp|cxx|h|hh|hpp|m|mm|cu|pyx|pxd|pxi|tp|in|templ|src|f|f90|pyf|rs|go|y|l|i|proto|cmake)$"
    r"|(^|/)(CMakeLists\.txt|meson\.build|Makefile|Cargo\.toml)$",
    re.IGNORECASE,
)
_TOP_PACKAGE = re.compile(r"([^/]+/){1,2}__init__\.py")
_VERSION_LINE = re.compile(rb"^[-+]\s*(__version__|VERSION)\s*[:=]", re.MULTILINE)
# An editable install may list the top modules that it found, and Python then finds no others.
_FINDS_MODULES = re.compile(r"py.modules|find.namespace|packages\.find")
_GENERATES = re.compile(
    r"(?<!stderr)(?<!stdout)\.write(_text|_bytes|lines)?\(|\b(dump|copy2|copyfile|copytree|copy_file|spawn|Popen)\("
    r"|\b(subprocess\.\w+|check_call|check_output|os\.system|shutil\.copy)\(|\bfile=(?!sys\.)"
    r"|backend-path|build\.hooks|^\[.*cmdclass|^cmdclass *=\s*$",
    re.MULTILINE,
)
_CLASS = re.compile(r"^( *)class (.*):.*\n(?:\1[ \t].*\n|\n)*", re.MULTILINE)
_PART_OF_INSTALL = re.compile(r"build|develop|install|_info|editable|ext|dist(?<!sdist)", re.IGNORECASE)


@dataclass(frozen=True)
class InstallNeed:
    """How a patch bears on an editable install."""

    reinstall: bool
    """It may change what the install would produce."""
    rebuild: bool
    """It changes something that is built, so without a new build the tests would see the old code."""


def install_need(patch: bytes, build_scripts: str) -> InstallNeed:
    """Only plain Python modules, prose, and the files of tests and docs are known to need no install."""
    code = re.sub(r"(?m)^\s*#.*", "", build_scripts)
    named = {PurePosixPath(word).name for word in re.findall(r"[\w./-]+\.\w+", code)} - {"__init__.py", "setup.py"}
    for imported in re.findall(r"(?m)^\s*(?:from|import) ([\w., ]+)", code):
        named.update(f"{word}.py" for word in re.findall(r"\w+", imported))
    reinstall = rebuild = False
    for path in touched_paths(patch):
        shipped, prose = not _NOT_SHIPPED.search(path), path.endswith((".rst", ".md"))
        feeds_build = PurePosixPath(path).name in named and not prose
        rebuild |= feeds_build or (shipped and bool(_COMPILED.search(path)))
        tooling = _BUILD_TOOLING.search(path) or _TOOL_FOLDER.match(path)
        reinstall |= bool(tooling and (shipped or "setup" in path)) or (
            shipped and not prose and not path.endswith(".py")
        )
    changed = changes(patch.decode(errors="surrogateescape"))
    added = [change.new for change in changed if change.new and change.new != change.old]
    modules = [path for path in added if path.endswith(".py") and not _NOT_SHIPPED.search(path)]
    reinstall |= any(map(_TOP_PACKAGE.fullmatch, modules)) or bool(modules and _FINDS_MODULES.search(code))
    reinstall |= bool(_VERSION_LINE.search(patch)) or _generates_files(code)
    return InstallNeed(reinstall or rebuild, rebuild)


def _generates_files(code: str) -> bool:
    """What a build writes may come from any source. Commands that no install runs, such as `test`, are left out."""
    run = _CLASS.sub(lambda found: found[0] if _PART_OF_INSTALL.search(found[2]) else "", code)
    return bool(_GENERATES.search(run))


def is_editable_install(step: str) -> bool:
    return bool(_EDITABLE.fullmatch(step))


def is_install(step: str) -> bool:
    return is_editable_install(step) or bool(_BY_PIP.fullmatch(step) or _BY_SETUP.fullmatch(step))


def with_fallbacks(step: str) -> str:
    """An isolated build downloads its tools. Failing that, use those in the image, then leave dependencies alone."""
    if _BY_SETUP.fullmatch(step):
        return step
    return f"{step} || {step} --no-build-isolation || {step} --no-build-isolation --no-deps"


# They compile only what a build script names, or make nothing but the version's file.
_KNOWN = {
    "setuptools", "wheel", "pip", "packaging", "toml", "tomli", "certifi", "pytest-runner", "setuptools-scm",
    "setuptools-scm-git-archive", "versioneer", "flit", "flit-core", "hatchling", "hatch-vcs",
    "hatch-fancy-pypi-readme", "poetry", "poetry-core", "pdm-backend", "uv-build", "numpy", "oldest-supported-numpy",
    "scipy", "pybind11", "cython", "extension-helpers",
}  # fmt: skip
_IN_SETUP = re.compile(r"""setup_requires\s*=\s*(\[(?:\s*['"][^'"]*['"],?)*+\s*\]|\S+)|cythonize\([^()]*\*\.py['"]""")


def has_unknown_plugin(pyproject: str, setup_cfg: str, build_scripts: str) -> bool:
    """True also where the requirements cannot be read."""
    try:
        required = list(tomllib.loads(pyproject).get("build-system", {}).get("requires", []))
        settings = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes="#")
        settings.read_string(setup_cfg)
        required += settings.get("options", "setup_requires", fallback="").splitlines()
    except (ValueError, AttributeError, TypeError, configparser.Error):
        return True
    for listed in _IN_SETUP.findall(build_scripts):
        if not listed.startswith("["):
            return True
        required += re.findall(r"""['"]([^'"]+)['"]""", listed)
    names = (re.match(r"[\w.-]*", str(entry).strip()) for entry in required if str(entry).strip())
    return any(not name or re.sub(r"[_.]", "-", name[0].lower()) not in _KNOWN for name in names)
