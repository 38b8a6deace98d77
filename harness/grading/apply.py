"""Scripts that change the work tree. No code of the patch runs in them."""

import re
from collections.abc import Collection, Mapping
from pathlib import PurePosixPath
from shlex import quote

from harness.grading.shell import SCRATCH, null_list, trust
from harness.sandbox.archive import File, pack
from harness.tasks.patch import touched_paths

PATCH_FAILED = 10
ORIGINALS = f"{SCRATCH}/originals.tar"

_UNPACK = """D={scratch}; rm -rf $D/in && mkdir -p $D/in && tar -xf - -C $D/in && cd {workdir} || exit
keep() {{ [ ! -s $D/in/$1 ] || tar -cf $D/in/$1.tar --null --ignore-failed-read -T $D/in/$1 2>/dev/null; }}
put_back() {{ [ ! -s $D/in/$1 ] || {{ xargs -0 rm -rf -- < $D/in/$1; tar -xf $D/in/$1.tar; }}; }}
forget_bytecode() (
  shopt -s nullglob
  while IFS= read -rd '' stem; do for file in "$stem".*.pyc; do printf '%s\\0' "$file"; done; done < $D/in/$1 |
    xargs -0r rm -f --
)
"""
# The official order. `--reject` succeeds only where plain `git apply` does, so it is left out. Officially a first
# failure resets and cleans the whole tree, which loses the image's own setup changes. Here only the patch's paths are
# reset, and only where it does not apply over them as they are. A three-way merge gets an index of its own.
_APPLY = f"""
P=$D/in/patch
three_way() (
  export GIT_INDEX_FILE=$D/in/index
  rm -f $GIT_INDEX_FILE
  while IFS= read -rd '' path; do [ ! -f "$path" ] || printf '%s\\0' "$path"; done < $D/in/touched |
    git update-index --add -z --stdin
  git apply --verbose --3way $P
)
fuzzy() {{ patch --batch --forward --fuzz=5 -p1 --no-backup-if-mismatch -r - -i $P || git apply --check --reverse $P; }}
listed() {{ xargs -0r git --literal-pathspecs ls-files -z "$@" -- < $D/in/touched 2>/dev/null; }}
reset_touched() {{
  put_back touched
  listed --others --exclude-standard > $D/in/untracked
  listed --modified > $D/in/modified
  [ -s $D/in/untracked ] || [ -s $D/in/modified ] || return
  xargs -0r rm -f -- < $D/in/untracked
  git checkout-index -f -z --stdin < $D/in/modified
}}
forget_bytecode bytecode
keep protected
keep machinery
git apply --verbose $P || {{
  keep touched
  three_way || {{ reset_touched && three_way; }} || {{ put_back touched; fuzzy; }} || {{ reset_touched && fuzzy; }}
}} || exit {PATCH_FAILED}
put_back protected || exit
"""
# A digit for each path, 1 where putting it back changes something.
_UNDO = r"""
kind() {
  if [ -L "$1" ]; then kind=link; elif [ -d "$1" ]; then kind=folder; elif [ -x "$1" ]; then kind=program
  elif [ -e "$1" ]; then kind=file; else kind=none; fi
}
same() {
  kind "$1"; local first=$kind; kind "$2"
  [ $first = $kind ] && case $kind in
    link) [ "$(readlink "$1")" = "$(readlink "$2")" ];;
    file | program) cmp -s "$1" "$2";;
  esac
}
mkdir $D/in/was && tar -xf $D/in/machinery.tar -C $D/in/was || exit
changed=$(while IFS= read -rd '' path; do same "$D/in/was/$path" "$path"; printf %d $(($? > 0)); done < $D/in/machinery)
put_back machinery || exit
"""
# Last of all, so that nothing which quotes the patch can come after it.
_REPORT = "\nprintf '\\n%s\\n' $changed"
_PLACE = """
while IFS= read -rd '' folder; do [ -d "$folder" ] || rm -f -- "$folder"; done < $D/in/folders
xargs -0r rm -rf -- < $D/in/replaced && tar -xmf $D/in/tests.tar --no-same-owner || exit
xargs -0r touch -hd @{time} -- < $D/in/modules
"""
_CLEAN = "\nrm -rf $D/in"
_TEST_PATH = re.compile(r"(^|/)(tests?|testing|specs?|__tests__)/|(^|/)test[^/]*$|[._](test|spec)s?\.\w+$")


class Edit:
    """Changes to the work tree that go in with one command."""

    def __init__(self, workdir: str) -> None:
        self._script = _UNPACK.format(scratch=SCRATCH, workdir=quote(workdir))
        self._workdir = workdir
        self._inputs: dict[str, bytes] = {}
        self._machinery: list[str] = []

    def run(self, lines: Collection[str]) -> None:
        self._script += "\n".join([trust(self._workdir), *lines, ""])

    def apply(self, patch: bytes, protected: Collection[str], machinery: Collection[str] = ()) -> None:
        """The `protected` paths end as they were before the patch. So does the `machinery`, of which `undone` tells."""
        touched = inside_paths(patch)
        self._script += _APPLY
        self._inputs |= {
            # `patch` refuses a last line with no line end, and tools that strip text lose it.
            "patch": patch if patch.endswith(b"\n") else patch + b"\n",
            "touched": null_list(touched),
            "bytecode": _bytecode_stems(touched),
            "protected": null_list(sorted(protected)),
        }
        self._undo(set(machinery).difference(protected))

    def save_originals(self) -> None:
        """Leaves the machinery, as the image had it, at `ORIGINALS`."""
        self._script += f"mv $D/in/machinery.tar {ORIGINALS} || exit\n"

    def put_back_again(self, machinery: Collection[str], originals: bytes) -> None:
        """For after the patch's own code has run. `originals` must have been fetched before that."""
        self._script += f"rm -f {ORIGINALS}\nforget_bytecode stale\n"
        self._inputs |= {"machinery.tar": originals, "stale": _bytecode_stems(machinery)}
        self._undo(machinery)

    @property
    def machinery(self) -> list[str]:
        """The paths that this edit puts back and reports on."""
        return self._machinery

    def undone(self, output: bytes) -> tuple[list[str], bytes]:
        """From the output of a script that succeeded: the machinery that had been changed, and the rest as a log."""
        if not self._machinery:
            return [], output
        log, _, digits = output.removesuffix(b"\n").rpartition(b"\n")
        if len(digits) != len(self._machinery) or digits.strip(b"01"):
            return self._machinery, output
        return [path for path, digit in zip(self._machinery, digits.decode(), strict=True) if digit == "1"], log

    def _undo(self, machinery: Collection[str]) -> None:
        # Sorted, so that a link which took a folder's place goes before the paths that lead through it.
        self._machinery = sorted(machinery)
        if machinery:
            self._script += _UNDO
            self._inputs["machinery"] = null_list(self._machinery)

    def place(self, paths: Collection[str], files: Mapping[str, File], modified: int) -> None:
        """Replace `paths` by `files`. Python modules get the time `modified`, so that their bytecode can be kept."""
        folders = sorted({str(folder) for path in files for folder in PurePosixPath(path).parents[:-1]})
        self._script += _PLACE.format(time=modified)
        self._inputs |= {
            "folders": null_list(folders),
            "replaced": null_list({*paths, *files}),
            "modules": null_list(path for path in files if path.endswith(".py")),
            "tests.tar": pack(files),
        }

    @property
    def script(self) -> str:
        return self._script + _CLEAN + (_REPORT if self._machinery else "")

    @property
    def stdin(self) -> bytes:
        return pack({name: File(content) for name, content in self._inputs.items()})


def inside_paths(patch: bytes | str) -> list[str]:
    """No tool applies a patch outside the work tree, so neither do we act on such a path."""
    return [path for path in touched_paths(patch) if not path.startswith("/") and ".." not in path.split("/")]


def looks_like_test(path: str) -> bool:
    return bool(_TEST_PATH.search(path))


def _bytecode_stems(paths: Collection[str]) -> bytes:
    modules = (PurePosixPath(path) for path in paths if path.endswith(".py"))
    return null_list(f"{module.parent}/__pycache__/{module.stem}" for module in modules)
