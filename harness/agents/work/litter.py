"""Which changed files stay out of a patch whatever their size: litter, and what git ignores."""

from collections.abc import Collection, Iterable, Mapping

from harness.agents.shell import run
from harness.files import nul_joined, nul_split
from harness.sandbox.protocol import Sandbox
from harness.tar import File, pack

_LITTER = """
__pycache__/ *.py[co] *.egg-info/ .eggs/ .tox/ .nox/ .pytest_cache/ .mypy_cache/ .ruff_cache/ .hypothesis/
.coverage .coverage.* /htmlcov/ /build/lib/ /build/lib.*/ /build/temp.*/ /build/bdist.*/ /dist/*.whl /dist/*.tar.gz
/dist/*.egg pip-wheel-metadata/ node_modules/ *.o *.so *.class *.orig *.rej .*.sw[op] nohup.out
"""
# A virtual environment or a tool's cache, whatever its name.
_GENERATED_FOLDER = ("/pyvenv.cfg", "/CACHEDIR.TAG")

PRIVATE_GIT = """
workdir=$1; scratch=$(mktemp -d); mkdir "$scratch/tree"
private() { HOME=$scratch XDG_CONFIG_HOME=$scratch GIT_CONFIG_NOSYSTEM=1 git --git-dir="$scratch/git" "$@"; }
copy() { { tar -C "$workdir" -cf - --null --no-recursion -T - || [ $? = 1 ]; } | tar -xf - -C "$scratch/tree"; }
private init -q --template=; private config core.bare false; mkdir "$scratch/git/info"
"""
_IGNORED = r"""
tar -xf - -C "$scratch"
cd "$workdir"
copy < "$scratch/rules"
{ cat "$(git --git-dir=.git rev-parse --git-path info/exclude)" || true; printf '\n%s' "${@:2}"; } \
  > "$scratch/git/info/exclude"
cd "$scratch/tree"
private check-ignore --no-index -z --stdin < "$scratch/paths" || [ $? = 1 ]
"""


def ignored(
    fresh: Sandbox, workdir: str, paths: Collection[str], old_rules: Iterable[str], new_rules: Mapping[str, File]
) -> set[str]:
    """Those of `paths` that are litter, or that the `.gitignore` files cover. `old_rules` are read in `fresh`."""
    if not paths:
        return set()
    sent = {f"tree/{path}": File(file.content) for path, file in new_rules.items()}
    sent["rules"] = File(nul_joined(f"./{path}" for path in old_rules))
    sent["paths"] = File(nul_joined(f"./{path}" for path in paths))
    script = PRIVATE_GIT + _IGNORED
    found = run(fresh, "apply the ignore rules", script, workdir, *_LITTER.split(), stdin=pack(sent))
    return {path.removeprefix("./") for path in nul_split(found)}


def generated(paths: Iterable[str], untracked: Iterable[str]) -> set[str]:
    """Those of `paths` that lie in a folder which one of the `untracked` files marks as a tool's."""
    folders = {path.rpartition("/")[0] for path in untracked if path.endswith(_GENERATED_FOLDER)}
    return {path for path in paths if _lies_in(path, folders)} if folders else set()


def _lies_in(path: str, folders: Collection[str]) -> bool:
    while path:
        path = path.rpartition("/")[0]
        if path in folders:
            return True
    return False
