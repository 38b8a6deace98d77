"""When a patched project must be installed again, and the script that does it, even with no network."""

import configparser
import re
import tomllib
from dataclasses import dataclass
from pathlib import PurePosixPath

from harness.grading.phases.shell import PRINT_STATE, REMEMBER_VARIABLES, SCRATCH, in_own_shell, quietly
from harness.tasks.patch import changes, touched_paths

STEP_FAILED, _INSTALL_FAILED = 11, 12
_STATE = f"{SCRATCH}/state"
RESUME_SHELL = quietly(f"source {_STATE}")
# With no network pip would only wait, and then fail all the same. The odd spellings tell our values from the task's.
_OFFLINE = "export PIP_RETRIES=${PIP_RETRIES-00} PIP_DISABLE_PIP_VERSION_CHECK=${PIP_DISABLE_PIP_VERSION_CHECK-oN}"
_UNDO_OFFLINE = """
[ "${PIP_RETRIES-}" != 00 ] || unset PIP_RETRIES
[ "${PIP_DISABLE_PIP_VERSION_CHECK-}" != oN ] || unset PIP_DISABLE_PIP_VERSION_CHECK"""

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

# These build tools compile only what a build script names, or make nothing but the version's file.
_KNOWN_TOOLS = {
    "setuptools", "wheel", "pip", "packaging", "toml", "tomli", "certifi", "pytest-runner", "setuptools-scm",
    "setuptools-scm-git-archive", "versioneer", "flit", "flit-core", "hatchling", "hatch-vcs",
    "hatch-fancy-pypi-readme", "poetry", "poetry-core", "pdm-backend", "uv-build", "numpy", "oldest-supported-numpy",
    "scipy", "pybind11", "cython", "extension-helpers",
}  # fmt: skip
_IN_SETUP = re.compile(r"""setup_requires\s*=\s*(\[(?:\s*['"][^'"]*['"],?)*+\s*\]|\S+)|cythonize\([^()]*\*\.py['"]""")


@dataclass(frozen=True)
class InstallNeed:
    """How a patch bears on an editable install."""

    reinstall: bool
    """It may change what the install would produce."""
    rebuild: bool
    """It changes something that is built, so without a new build the tests would see the old code."""


def install_need(patch: bytes, build_scripts: str) -> InstallNeed:
    """What the patch needs. Only plain Python modules, prose, and the files of tests and docs need no install."""
    code = re.sub(r"(?m)^\s*#.*", "", build_scripts)
    named = {PurePosixPath(word).name for word in re.findall(r"[\w./-]+\.\w+", code)} - {"__init__.py", "setup.py"}
    for imported in re.findall(r"(?m)^\s*(?:from|import) ([\w., ]+)", code):
        named.update(f"{word}.py" for word in re.findall(r"\w+", imported))
    reinstall = rebuild = False
    for path in touched_paths(patch):
        shipped = not _NOT_SHIPPED.search(path)
        prose = path.endswith((".rst", ".md"))
        tooling = _BUILD_TOOLING.search(path) or _TOOL_FOLDER.match(path)
        if (PurePosixPath(path).name in named and not prose) or (shipped and _COMPILED.search(path)):
            rebuild = True
        if tooling and (shipped or "setup" in path):
            reinstall = True
        if shipped and not prose and not path.endswith(".py"):
            reinstall = True
    changed = changes(patch.decode(errors="surrogateescape"))
    added = [change.new for change in changed if change.new and change.new != change.old]
    modules = [path for path in added if path.endswith(".py") and not _NOT_SHIPPED.search(path)]
    reinstall |= any(map(_TOP_PACKAGE.fullmatch, modules)) or bool(modules and _FINDS_MODULES.search(code))
    reinstall |= bool(_VERSION_LINE.search(patch)) or _generates_files(code)
    return InstallNeed(reinstall or rebuild, rebuild)


def is_editable_install(step: str) -> bool:
    return bool(_EDITABLE.fullmatch(step))


def has_unknown_plugin(pyproject: str, setup_cfg: str, build_scripts: str) -> bool:
    """Whether the build uses a tool that may make files out of plain modules, or its tools cannot be told."""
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
    return any(not name or re.sub(r"[_.]", "-", name[0].lower()) not in _KNOWN_TOOLS for name in names)


def steps_script(shell: str, steps: tuple[str, ...], *, install_may_fail: bool, online: bool) -> str:
    """A script that runs the steps in `shell`, and saves its state for RESUME_SHELL.

    As an official script does, it goes on after a step that fails, and then exits with STEP_FAILED.
    """
    note_failure = f"_harness_status={STEP_FAILED}"
    on_failed_install = note_failure if install_may_fail else f"exit {_INSTALL_FAILED}"
    lines = [
        f"rm -f {_STATE}.new; {REMEMBER_VARIABLES} _harness_status=0",
        "" if online else _OFFLINE,
        shell,
        quietly(f"trap '{note_failure}' ERR"),
        *(_with_fallbacks(step, on_failed_install) for step in steps),
        quietly("trap - ERR" + ("" if online else _UNDO_OFFLINE)),
        quietly(f"{PRINT_STATE} > {_STATE}.new && mv {_STATE}.new {_STATE} && exit $_harness_status; exit 1"),
    ]
    return in_own_shell("\n".join(lines))


def _with_fallbacks(step: str, on_failure: str) -> str:
    """The step, and what to do if it is an install that fails."""
    if _BY_SETUP.fullmatch(step):
        return f"{step} || {on_failure}"
    if is_editable_install(step) or _BY_PIP.fullmatch(step):
        # An isolated build downloads its tools. Failing that, use those in the image, then leave dependencies alone.
        return f"{step} || {step} --no-build-isolation || {step} --no-build-isolation --no-deps || {on_failure}"
    return step


def _generates_files(code: str) -> bool:
    """Whether the build writes files, which may come from any source. Commands such as `test` are left out."""
    run = _CLASS.sub(lambda found: found[0] if _PART_OF_INSTALL.search(found[2]) else "", code)
    return bool(_GENERATES.search(run))
