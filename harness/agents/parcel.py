"""The one way by which a user's files are chosen for a box: a skill, an agent's tools, an eval's inputs."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache
from os.path import commonpath, realpath
from pathlib import Path

from harness.agents.git_ignores import git_ignores
from harness.agents.private import private_content, private_folder, private_name
from harness.errors import InputError
from harness.redaction import secret_in_setting
from harness.sandbox.archive import File

_PACKAGES = {"node_modules", "site-packages"}
_ENVIRONMENTS = ("conda-meta", "pyvenv.cfg")
_PROGRAMS = (b"\x7fELF", b"#!")


@dataclass
class Parcel:
    paths: dict[str, Path] = field(default_factory=dict)
    """What goes, folders included, by its path from the root."""
    left_out: dict[str, str] = field(default_factory=dict)
    """What stays, with the cause."""

    @property
    def notes(self) -> list[str]:
        return [f"{name} {cause}" for name, cause in self.left_out.items()]

    def files(self) -> dict[str, File]:
        return {
            name: File(path.read_bytes(), 0o755 if path.stat().st_mode & 0o100 else 0o644)
            for name, path in self.paths.items()
            if path.is_file()
        }


def gather(
    root: Path,
    names: Collection[str],
    *,
    max_files: int,
    max_bytes: int,
    where: str,
    programs: bool = False,
    fixtures: bool = False,
) -> Parcel:
    """The files and folders `names` in `root`, without what is private. Raises InputError.

    With `programs`, a link stays a link, and a program goes even if git ignores it, as it does most that were built.
    With `fixtures`, ignored files go, and so does a made-up .env: a task may be about just those.
    """
    parcel, rules, size = Parcel(), _Rules(root.resolve(), programs, fixtures), 0
    pending = [root / name for name in sorted(names)]
    try:
        for path in pending:
            name = path.relative_to(root).as_posix()
            is_link = programs and path.is_symlink()
            cause = private_name(path.name) if is_link else rules.against(path)
            if not cause and not is_link and path.is_file() and path.stat().st_size <= max_bytes:
                cause = private_content(path.name, path.read_bytes())
            if cause:
                parcel.left_out[name] = cause
                continue
            size += path.stat(follow_symlinks=not is_link).st_size
            if len(parcel.paths) >= max_files or size > max_bytes:
                raise InputError(f"{where} may have at most {max_files:,} files and {max_bytes:,} bytes")
            parcel.paths[name] = path
            if not is_link and path.is_dir():
                pending += sorted(path.iterdir())
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from error
    return parcel


class _Rules:
    """Judges a path by its name and its place. A link counts as what it leads to."""

    def __init__(self, root: Path, programs: bool, fixtures: bool) -> None:
        self._root, self._programs, self._fixtures = root, programs, fixtures
        self._ignored_in = cache(git_ignores)
        self._real = cache(lambda path: Path(realpath(path)))
        self._against = cache(self._judge)
        self._whole: set[Path] = set()
        """Programs, in which git's rules do not count."""
        if programs and _is_installed(root):
            self._whole.add(root)

    def against(self, path: Path) -> str | None:
        place = self._real(path.parent) / path.name
        cause = self._against(place, self._top_of(place))
        if not cause and place.is_symlink():
            target = self._real(place)
            return self._against(target, self._top_of(target))
        return cause

    def _top_of(self, place: Path) -> Path:
        """The folders that hold the root are not judged, since the user chose it."""
        if place.is_relative_to(self._root):
            return self._root
        return Path(commonpath([place, self._root]))

    def _judge(self, path: Path, top: Path) -> str | None:
        if path == top:
            return None
        cause = self._against(path.parent, top) or self._against_its_name(path, top)
        if cause or (path.is_dir() and (cause := private_folder(path))):
            return cause
        if self._programs and (path.parent in self._whole or _is_installed(path)):
            self._whole.add(path)
        elif not self._fixtures and path in self._ignored_in(path.parent, top):
            if not (self._programs and _holds_a_program(path)):
                return "is ignored by git"
            self._whole.add(path)
        return None

    def _against_its_name(self, path: Path, top: Path) -> str | None:
        cause = private_name(path.name)
        may_be_made_up = self._fixtures and path.is_file() and path.name != ".git"
        if cause and may_be_made_up and path not in self._ignored_in(path.parent, top):
            return cause if secret_in_setting("", path.read_text("utf-8", "replace")) else None
        return cause


def _is_installed(path: Path) -> bool:
    return path.name in _PACKAGES or any((path / sign).exists() for sign in _ENVIRONMENTS)


def _holds_a_program(path: Path) -> bool:
    for file in path.rglob("*") if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb") as stream:
                if stream.read(4).startswith(_PROGRAMS):
                    return True
    return False
