"""Whether a patch can change what a project's editable install would produce. In doubt, it can."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from harness.grading.install.build_scripts import PYPROJECT, SETUP_CFG, BuildScripts, build_view
from harness.tar import File
from harness.tasks.patch import changes, file_diffs, inside_paths

_PACKAGING = ("setup.py", SETUP_CFG, PYPROJECT)
_NOT_SHIPPED = re.compile(r"(^|/)(tests?|testing|docs?|examples?)/")
_PROSE = (".rst", ".md")
_MODULES = (".py", ".pyi")
_UNITS = (".c", ".cc", ".cpp", ".cxx", ".pyx")
_COMPILED = re.compile(
    r"\.(c|cc|cpp|cxx|h|hh|hpp|hxx|inc|inl|ipp|tcc|def|s|m|mm|cu|cuh|pyx|pxd|pxi|tp|in|templ|src|f|f9[05]|pyf|rs|go"
    r"|y|l|i|proto|cmake)$|(^|/)(CMakeLists\.txt|meson\.build|Makefile|Cargo\.toml)$",
    re.IGNORECASE,
)
_BUILD_TOOLING = re.compile(
    r"/_*(setup|build|cythonize)(_[^/]*)?(\.py$|/)|^(_?build_\w+|tools?|scripts?|c?extern|vendor)/"
)
_VERSION_LINE = re.compile(r"(\s*(__version__|VERSION)|version)\s*[:=]")


@dataclass(frozen=True)
class InstallNeed:
    """How a patch bears on an editable install."""

    reinstall: bool = False
    """It may change what the install would produce."""
    built: tuple[str, ...] = ()
    """The files that it changes and that are built, so without a new build the tests would see the old code."""
    incremental: bool = False
    """It changes only existing sources of extensions, which the install would compile along with all the others."""


@dataclass(frozen=True)
class EditableInstall:
    """How the image's install leads Python to the work tree."""

    by_wheel: bool = False
    """It was made as a wheel, from nothing. `setup.py develop` keeps its objects for the next build."""
    lists_modules: bool = False
    """It names the top modules that it found, in place of their folder, so Python finds no others."""


class Build:
    """A project's build, as the untouched image has it."""

    def __init__(self, files: Mapping[str, str], install: EditableInstall) -> None:
        """`files` are its scripts and settings, by name."""
        self.scripts, self._install = BuildScripts(files), install

    def inputs(self, patch: bytes, test_patch: str = "") -> list[str]:
        """The patch's paths that the build may read. Only their content tells whether they have changed."""
        scripts, diffs, new = self.scripts, file_diffs(patch), _new_paths(patch)
        edits = {path: diff for path, diff in diffs.items() if path not in new}
        added_text = "\n".join([test_patch, *(line for diff in edits.values() for line in diff.lines("+"))])
        # A new top module that nothing asks for, such as a script that reproduces the bug, need not be found.
        asked_for = set(re.findall(r"\w+", added_text)) - set(map(_top_name, edits))

        def is_input(path: str) -> bool:
            is_new, is_module = path in new, path.endswith(_MODULES)
            if path.endswith(_PROSE):
                return False
            if path in _PACKAGING or scripts.names_in_code(path) or scripts.names_in_settings(path):
                return True
            if self._is_built(path, is_new=is_new) or (is_module and self._is_tooling(path)):
                return True
            if _NOT_SHIPPED.search(path):
                return False
            if is_new:
                return is_module and self._install.lists_modules and _top_name(path) in asked_for
            if is_module:
                return any(map(_VERSION_LINE.match, diffs[path].lines("+-")))
            return scripts.writes_files or scripts.has_extensions

        return [path for path in inside_paths(patch) if is_input(path)]

    def need(self, inputs: Collection[str], before: Mapping[str, File], after: Mapping[str, File]) -> InstallNeed:
        """What follows from the `inputs`, as they were before the patch and as they are now."""
        always = self.scripts.may_read_any_file
        changed = [path for path in inputs if _differs(path, before.get(path), after.get(path))]
        built = [path for path in changed if self._is_built(path, is_new=path not in before)]
        only_units = all(path.endswith(_UNITS) and path in before and path in after for path in changed)
        return InstallNeed(
            reinstall=always or bool(changed),
            built=tuple(built),
            incremental=bool(built) and only_units and self._install.by_wheel and not always,
        )

    def _is_built(self, path: str, *, is_new: bool) -> bool:
        """Whether the tests would see what a build made of the file, and not the file itself."""
        scripts = self.scripts
        if path in _PACKAGING or not (scripts.has_extensions or scripts.writes_files or scripts.may_read_any_file):
            return False
        if scripts.names_in_code(path):
            return True
        if path.endswith(".py"):
            return scripts.compiles_modules and not (is_new or _NOT_SHIPPED.search(path))
        if not _COMPILED.search(path):
            return False
        if not is_new:
            return scripts.has_extensions or not _NOT_SHIPPED.search(path)
        is_in_a_package = "/" in path and not _NOT_SHIPPED.search(path)
        return scripts.has_extensions and (is_in_a_package or scripts.has_pattern_for(path))

    def _is_tooling(self, path: str) -> bool:
        """Whether it may be a script that the build calls, as it does each package's own in a compiled project."""
        calls_others = self.scripts.has_extensions or self.scripts.imports_unread_code
        return calls_others and bool(_BUILD_TOOLING.search(path)) and ("setup" in path or not _NOT_SHIPPED.search(path))


def _top_name(path: str) -> str:
    return path.partition("/")[0].removesuffix(".py")


def _new_paths(patch: bytes) -> set[str]:
    return {one.new for one in changes(patch.decode(errors="surrogateescape")) if one.new and one.new != one.old}


def _differs(path: str, before: File | None, after: File | None) -> bool:
    """Whether the build would read something else. Agents' patches often repeat a change that the image has."""
    if before is None or after is None:
        return before is not after
    if before.content == after.content:
        return False
    if path not in (PYPROJECT, SETUP_CFG):
        return True
    old, new = (build_view(path, file.content.decode(errors="replace")) for file in (before, after))
    return new is None or old != new
