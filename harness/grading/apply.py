"""Scripts that change the work tree. No code of the patch runs in them."""

import re
from collections.abc import Collection, Mapping
from pathlib import PurePosixPath
from shlex import quote

from harness.grading.shell import SCRATCH, null_list, trust
from harness.sandbox.archive import File, pack
from harness.tasks.patch import touched_paths

PATCH_FAILED = 10

_UNPACK = """D={scratch}; rm -rf $D/in && mkdir -p $D/in && tar -xf - -C $D/in && cd {workdir} || exit
keep() {{ [ ! -s $D/in/$1 ] || tar -cf $D/in/$1.tar --null --ignore-failed-read -T $D/in/$1 2>/dev/null; }}
put_back() {{ [ ! -s $D/in/$1 ] || {{ xargs -0 rm -rf -- < $D/in/$1; tar -xf $D/in/$1.tar; }}; }}
"""
# The official order. `--reject` succeeds only where plain `git apply` does, so it is left out. A three-way merge gets
# an index of its own and is undone path by path: a reset or a clean would lose the image's own setup changes.
_APPLY = f"""
P=$D/in/patch
three_way() (
  export GIT_INDEX_FILE=$D/in/index
  while IFS= read -rd '' path; do [ ! -f "$path" ] || printf '%s\\0' "$path"; done < $D/in/touched |
    git update-index --add -z --stdin
  git apply --verbose --3way $P
)
shopt -s nullglob
while IFS= read -rd '' stem; do for file in "$stem".*.pyc; do printf '%s\\0' "$file"; done; done < $D/in/bytecode |
  xargs -0r rm -f --
keep protected
git apply --verbose $P || {{
  keep touched
  three_way || {{
    put_back touched
    patch --batch --forward --fuzz=5 -p1 --no-backup-if-mismatch -r - -i $P || git apply --check --reverse $P
  }}
}} || exit {PATCH_FAILED}
put_back protected || exit
"""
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

    def run(self, lines: Collection[str]) -> None:
        self._script += "\n".join([trust(self._workdir), *lines, ""])

    def apply(self, patch: bytes, protected: Collection[str]) -> None:
        """The `protected` paths end as they were before the patch."""
        touched = [PurePosixPath(path) for path in inside_paths(patch)]
        self._script += _APPLY
        self._inputs |= {
            # `patch` refuses a last line with no line end, and tools that strip text lose it.
            "patch": patch if patch.endswith(b"\n") else patch + b"\n",
            "touched": null_list(map(str, touched)),
            "bytecode": null_list(f"{path.parent}/__pycache__/{path.stem}" for path in touched if path.suffix == ".py"),
            "protected": null_list(protected),
        }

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
        return self._script + _CLEAN

    @property
    def stdin(self) -> bytes:
        return pack({name: File(content) for name, content in self._inputs.items()})


def inside_paths(patch: bytes | str) -> list[str]:
    """No tool applies a patch outside the work tree, so neither do we act on such a path."""
    return [path for path in touched_paths(patch) if not path.startswith("/") and ".." not in path.split("/")]


def looks_like_test(path: str) -> bool:
    return bool(_TEST_PATH.search(path))
