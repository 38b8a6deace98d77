"""One walk through the image's files, which picks out those that could hold the answer."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from harness.agents.shell import joined, run, split
from harness.sandbox.archive import unpack
from harness.sandbox.protocol import Sandbox

ARCHIVES = (".whl", ".egg", ".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".crate", ".conda", ".bundle")
MAX_FILE_BYTES = 2**24
# Package managers fill these with most of the image's files. Only files with a suspect name are read there.
_INSTALLED = [
    *(f"/usr/{name}/*" for name in ("bin", "sbin", "lib", "lib64", "libexec", "include", "share", "local/go")),
    *("/bin/*", "/sbin/*", "/lib/*", "/var/lib/dpkg/*", "/var/lib/apt/*", "/usr/local/lib/*", "/opt/*conda*/*/*"),
    *("*/site-packages/*", "*/node_modules/*", "*/.cargo/*", "*/.rustup/*", "*/go/pkg/*", "*/.m2/*", "*/.gradle/*"),
]
_SUSPECT = ["*.patch", "*.diff", "*.orig", "*.rej", "*.bak", "*.jsonl", "eval*.sh", "tests.json"]
_WALK = r"""
own=$1; shift
find / -ignore_readdir_race \( -path /proc -o -path /sys -o -path /dev -o -path "$own" \) -prune \
  -o -type d \( -path '*/objects/pack' -o -path '*/objects/info' \) -printf 'store\0%h\0' -prune \
  -o -path '*/.git/objects/??' -prune \
  -o -type f \( "$@" \) -printf 'file\0%p\0'
"""
_TRACKED = """cd "$1"; if [ -e .git ]; then git --git-dir=.git ls-tree -rz --name-only "$2"; fi"""
_FETCH = f"""
while IFS= read -r -d '' path; do
  if [ -f "$path" ] && [ "$(stat -Lc %s "$path")" -le {MAX_FILE_BYTES} ]; then printf '%s\\0' "$path"; fi
done | tar -chf - --null --no-recursion -T - || [ $? = 1 ]
"""


@dataclass(frozen=True)
class Survey:
    stores: list[str]
    """Folders of git objects, other than the repository's own."""
    files: list[str]
    """Files that are not the base commit's, and that have a suspect name or lie outside the installed packages."""
    tracked: set[str]
    """The base commit's paths, relative to the working folder."""


def survey(sandbox: Sandbox, workdir: str, base_commit: str, paths: Iterable[str], names: Iterable[str]) -> Survey:
    """Suspect are the files that have the name of one of `paths`, and the archives of the projects in `names`."""
    tests = [
        *(("-name", pattern) for pattern in _SUSPECT),
        *(("-path", "*/" + _literal("/".join(importable(path)[-2:]))) for path in paths),
        *(("-path", "*/site-packages/" + _literal(PurePosixPath(path).name)) for path in paths),
        *(("-iname", re.sub("[-_.]", "?", _literal(name)) + "[-_.]*") for name in names),
    ]
    installed = [word for pattern in _INSTALLED for word in ("-o", "-path", pattern)][1:]
    arguments = ["!", "(", *installed, ")", *(word for test in dict.fromkeys(tests) for word in ("-o", *test))]
    fields = split(run(sandbox, "look through the image", _WALK, _literal(f"{workdir}/.git"), *arguments))
    found = defaultdict(set)
    for kind, path in zip(fields[::2], fields[1::2], strict=True):
        found[kind].add(path)
    tracked = set(split(run(sandbox, f"find the commit {base_commit}", _TRACKED, workdir, base_commit)))
    files = found["file"].difference(f"{workdir}/{path}" for path in tracked)
    return Survey(sorted(found["store"]), sorted(files), tracked)


def fetch(sandbox: Sandbox, paths: Collection[str]) -> dict[str, bytes]:
    """Those of the files that exist and are not too large."""
    if not paths:
        return {}
    archive = run(sandbox, "read files of the image", _FETCH, stdin=joined(paths))
    return {f"/{path}": file.content for path, file in unpack(archive).items()}


def importable(path: str) -> tuple[str, ...]:
    """A path of the repository as it reads once the project is installed."""
    parts = PurePosixPath(path).parts
    return parts[1:] if len(parts) > 1 and parts[0] in ("src", "lib") else parts


def _literal(name: str) -> str:
    return re.sub(r"[][*?\\]", r"\\\g<0>", name)
