"""The agent's patch. Nothing that the agent could alter is trusted: the list of files as it found them stays on the
host, and their old content, the ignore rules and git itself come from a fresh container."""

import re
import tarfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from harness.agents.shell import OutputTooLarge, ScriptError, joined, run, split
from harness.sandbox.archive import File, pack, unpack
from harness.sandbox.protocol import Sandbox

LITTER = """
__pycache__/ *.py[co] *.egg-info/ .eggs/ .tox/ .nox/ .pytest_cache/ .mypy_cache/ .ruff_cache/ .hypothesis/
.coverage .coverage.* /htmlcov/ /build/lib/ /build/lib.*/ /build/temp.*/ /build/bdist.*/ /dist/*.whl /dist/*.tar.gz
/dist/*.egg pip-wheel-metadata/ node_modules/ *.o *.so *.class *.orig *.rej .*.sw[op] nohup.out
"""
# A virtual environment or a tool's cache, whatever its name.
_GENERATED_FOLDER = ("/pyvenv.cfg", "/CACHEDIR.TAG")
_GIT_FOLDER = re.compile(r"(^|[/\\])(\.git|git~1)[. ]*($|[/\\:])", re.IGNORECASE)

# No process in the box can set a file's ctime, so no edit hides from this list and no file need be read for it.
_LIST = r"""cd "$1"
find . -ignore_readdir_race -name .git -prune -o \( -type f -o -type l \) -printf '%P\0%y %m %s %T@ %C@\0'"""
_READ = """cd "$1"; tar -cf - --null --no-recursion --ignore-failed-read -T - || [ $? = 1 ]"""
_PRIVATE_GIT = """
workdir=$1; scratch=$(mktemp -d); mkdir "$scratch/tree"
private() { HOME=$scratch XDG_CONFIG_HOME=$scratch GIT_CONFIG_NOSYSTEM=1 git --git-dir="$scratch/git" "$@"; }
copy() { { tar -C "$workdir" -cf - --null --no-recursion -T - || [ $? = 1 ]; } | tar -xf - -C "$scratch/tree"; }
private init -q --template=; private config core.bare false; mkdir "$scratch/git/info"
"""
_TRACKED = """cd "$1"; if [ -e .git ]; then git --git-dir=.git ls-files -z --recurse-submodules; fi"""
_IGNORED = r"""
cd "$workdir"
find . -name .git -prune -o -name .gitignore -type f -print0 | copy
{ cat "$(git --git-dir=.git rev-parse --git-path info/exclude)" || true; printf '\n%s' "${@:2}"; } \
  > "$scratch/git/info/exclude"
cd "$scratch/tree"
private check-ignore --no-index -z --stdin || [ $? = 1 ]
"""
_DIFF = r"""
echo '* -text -filter -ident !eol !diff !working-tree-encoding' > "$scratch/git/info/attributes"
cd "$scratch"; tar -xf -
cd "$workdir"
while IFS= read -r -d '' path; do
  folder=./$path; while folder=${folder%/*}; [ "$folder" != . ]; do [ ! -L "$folder" ] || continue 2; done
  if [ -f "./$path" ] || [ -L "./$path" ]; then printf './%s\0' "$path"; fi
done < "$scratch/paths" | copy
cd "$scratch/tree"; private add -Af .; before=$(private write-tree); rm -f "$scratch/git/index"
mkdir -p "$scratch/after"; cd "$scratch/after"; private add -Af .
private diff --cached --binary --no-renames "$before"
"""


class BoxWrecked(Exception):
    """The agent left its box in a state from which no patch can be taken. Its own failure, not ours."""


@dataclass(frozen=True)
class Snapshot:
    workdir: str
    found: dict[str, str]
    fresh: Callable[[], Sandbox]
    """Starts another container of the box's image."""

    def patch(self, box: Sandbox) -> bytes:
        now = _listing(_from_box(box, "list the files", _LIST, self.workdir))
        changed = [path for path in sorted(self.found.keys() | now.keys()) if self.found.get(path) != now.get(path)]
        if not changed:
            return b""
        with self.fresh() as fresh:
            paths = self._without_litter(fresh, changed, now)
            files = self._read(box, [path for path in paths if path in now])
            parcel = {"paths": File(joined(paths))} | {f"after/{path}": files[path] for path in paths if path in files}
            try:
                return run(fresh, "make the patch", _PRIVATE_GIT + _DIFF, self.workdir, stdin=pack(parcel))
            except OutputTooLarge as error:
                raise BoxWrecked(str(error)) from error

    def _without_litter(self, fresh: Sandbox, changed: list[str], now: dict[str, str]) -> list[str]:
        tracked = set(split(run(fresh, "list the tracked files", _TRACKED, self.workdir)))
        changed = [path for path in changed if not _is_refused_by_git(path, now.get(path, ""))]
        others = [path for path in changed if path not in tracked]
        markers = (path for path in now if path.endswith(_GENERATED_FOLDER) and path not in tracked)
        generated = tuple(path.rpartition("/")[0] + "/" for path in markers)
        asked = [f"./{path}" for path in others if not path.startswith(generated)]
        script = _PRIVATE_GIT + _IGNORED
        ignored = split(
            run(fresh, "apply the ignore rules", script, self.workdir, *LITTER.split(), stdin=joined(asked))
        )
        wanted = set(asked).difference(ignored)
        return [path for path in changed if path in tracked or f"./{path}" in wanted]

    def _read(self, box: Sandbox, paths: list[str]) -> dict[str, File]:
        if not paths:
            return {}
        archive = _from_box(box, "read the changed files", _READ, self.workdir, joined(f"./{path}" for path in paths))
        try:
            return unpack(archive)
        except (tarfile.TarError, KeyError) as error:
            raise BoxWrecked(f"could not read the changed files: {error}") from error


def take_snapshot(box: Sandbox, workdir: str, fresh: Callable[[], Sandbox]) -> Snapshot:
    return Snapshot(workdir, _listing(run(box, "list the files", _LIST, workdir)), fresh)


def _is_refused_by_git(path: str, status: str) -> bool:
    return bool(_GIT_FOLDER.search(path)) or (status.startswith("l") and f"/{path}".lower().endswith("/.gitmodules"))


def _listing(output: bytes) -> dict[str, str]:
    fields = split(output)
    return dict(zip(fields[::2], fields[1::2], strict=False))


def _from_box(box: Sandbox, doing: str, script: str, workdir: str, stdin: bytes = b"") -> bytes:
    """These scripts worked before the agent came, so if they fail in a live container, the agent broke them."""
    with suppress(ScriptError):
        return run(box, doing, script, workdir, stdin=stdin)
    # What the agent left running may hold all the memory or every process slot.
    box.exec("kill -9 -1", timeout=10)
    try:
        return run(box, doing, script, workdir, stdin=stdin)
    except ScriptError as error:
        raise BoxWrecked(str(error)) from error
