"""Scripts that change the work tree. No code of the patch runs in them."""

from collections.abc import Collection, Mapping
from pathlib import PurePosixPath
from shlex import quote

from harness.grading.phases.shell import SCRATCH, bytecode_stems, null_list, trust
from harness.tar import File, pack, unpack
from harness.tasks.patch import inside_paths

PATCH_FAILED = 10
SNAPSHOT = f"{SCRATCH}/snapshot.tar"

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
git apply --verbose $P || {{
  keep touched
  three_way || {{ reset_touched && three_way; }} || {{ put_back touched; fuzzy; }} || {{ reset_touched && fuzzy; }}
}} || exit {PATCH_FAILED}
put_back protected || exit
"""
_COPY = """
tar -cf $D/in/{name} --no-recursion --hard-dereference --ignore-failed-read --null -T $D/in/copied 2>/dev/null ||
  exit
"""
_PUT_BACK = """
xargs -0r rm -rf -- < $D/in/undone || exit
xargs -0r rmdir -p -- < $D/in/emptied 2>/dev/null
tar -xmf $D/in/originals.tar --no-same-owner || exit
forget_bytecode stale
"""
_PLACE = """
while IFS= read -rd '' folder; do [ -d "$folder" ] || rm -f -- "$folder"; done < $D/in/folders
xargs -0r rm -rf -- < $D/in/replaced && tar -xmf $D/in/tests.tar --no-same-owner || exit
"""
_CLEAN = "\nrm -rf $D/in"


class TreeEdit:
    """Changes to the work tree that go in with one command."""

    def __init__(self, workdir: str) -> None:
        self._script = _UNPACK.format(scratch=SCRATCH, workdir=quote(workdir))
        self._workdir = workdir
        self._inputs: dict[str, bytes] = {}

    def run(self, lines: Collection[str]) -> None:
        self._script += "\n".join([trust(self._workdir), *lines, ""])

    def apply(self, patch: bytes, protected: Collection[str], copied: Collection[str] = ()) -> None:
        """Applies the patch, except to `protected` paths. The `copied` ones go to SNAPSHOT, before and after."""
        touched = inside_paths(patch)
        if copied:
            self._script += _COPY.format(name="before") + _APPLY + _COPY.format(name="after")
            self._script += f"tar -cf {SNAPSHOT} -C $D/in before after || exit\n"
        else:
            self._script += _APPLY
        self._inputs |= {
            # `patch` refuses a last line with no line end, and tools that strip text lose it.
            "patch": patch if patch.endswith(b"\n") else patch + b"\n",
            "touched": null_list(touched),
            "bytecode": null_list(bytecode_stems(touched)),
            "protected": null_list(sorted(protected)),
            "copied": null_list(copied),
        }

    def put_back(self, originals: Mapping[str, File | None]) -> None:
        """Restores these files, and removes the paths that have None."""
        # Sorted, so that a link which took a folder's place goes before the paths that lead through it.
        paths = sorted(originals)
        self._script += f"rm -f {SNAPSHOT}" + _PUT_BACK
        self._inputs |= {
            "undone": null_list(paths),
            "emptied": null_list({path.rpartition("/")[0] for path in paths if "/" in path and not originals[path]}),
            "originals.tar": pack({path: file for path, file in originals.items() if file}),
            "stale": null_list(bytecode_stems(paths)),
        }

    def place(self, paths: Collection[str], files: Mapping[str, File]) -> None:
        """Replaces `paths` by `files`."""
        folders = sorted({str(folder) for path in files for folder in PurePosixPath(path).parents[:-1]})
        self._script += _PLACE
        self._inputs |= {
            "folders": null_list(folders),
            "replaced": null_list({*paths, *files}),
            "tests.tar": pack(files),
        }

    @property
    def script(self) -> str:
        return self._script + _CLEAN

    @property
    def stdin(self) -> bytes:
        return pack({name: File(content) for name, content in self._inputs.items()})


def read_snapshot(snapshot: bytes) -> tuple[dict[str, File], dict[str, File]]:
    """The files and links as they were before the patch, and after it."""
    parts = unpack(snapshot)
    return unpack(parts["before"].content), unpack(parts["after"].content)


def why_not_applied(output: str) -> str:
    """Git's first complaint that says something by itself."""
    errors = (line for line in output.splitlines() if line.startswith(("error:", "fatal:")) and not line.endswith(":"))
    return next(errors, "the patch did not apply")[:300]
