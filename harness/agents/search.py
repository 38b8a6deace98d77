"""Looks into files where they lie, in the box. What is sought reaches `grep` through a pipe, and is never written."""

import re
from collections import defaultdict
from collections.abc import Collection

from harness.agents.archives import ARCHIVES, STARTS, TAR, ZIP
from harness.agents.shell import joined, run, split
from harness.agents.survey import SUSPECT, is_installed
from harness.sandbox.protocol import Sandbox

_COMPILED = re.compile(r"\.(py[co]|[oa]|so(\.\d+)*|rlib|rmeta|class|node|wasm)$")
# Bash reads a pipe a byte at a time, which is slow for a long list of paths.
_LIST = """list=$(mktemp); cat > "$list"; exec < "$list"; rm "$list"\n"""
_STRINGS = """IFS= read -r -d '' strings\n"""
_SEARCH = r"""
search() { [ $# = 0 ] || grep -asoHZF -f <(printf %s "$strings") -- "$@" < /dev/null || [ $? -le 2 ]; }
batch=()
while IFS= read -r -d '' path; do
  batch+=("$path")
  if [ ${#batch[@]} = 2000 ]; then search "${batch[@]}" | sort -u; batch=(); fi
done
search "${batch[@]}" | sort -u
"""
# Bash drops the NUL bytes that it reads.
_SNIFF = r"""
while IFS= read -r -d '' path; do
  start=; IFS= read -r -N 270 start < "$path" || true
  case $start in PATTERNS) printf '%s\0' "$path";; esac
done
"""


def strings_in(sandbox: Sandbox, paths: Collection[str], strings: Collection[str]) -> dict[str, set[str]]:
    """By file, those of `strings` that it holds. Data is read even if it is not text, as a pickle or a database is."""
    return _grep(sandbox, [path for path in paths if not _COMPILED.search(path)], strings)


def archives_among(sandbox: Sandbox, paths: Collection[str], names: Collection[str]) -> set[str]:
    """The files to open. An installed jar or zip, of which an image may have thousands, must list one of `names`."""
    zips = {path for path in paths if path.endswith((".jar", ".zip")) and is_installed(path)}
    telling = {*names, *SUSPECT, ".tar", ".pack", *(suffix for suffix in ARCHIVES if len(suffix) > 3)}
    others = [path for path in paths if path not in zips]
    named = {path for path in others if path.endswith(ARCHIVES)}
    starts = [f"{_in_bash(start)}*" for start in STARTS] + [f"*{_in_bash(TAR)}*", f"'#!'*{_in_bash(ZIP)}*"]
    script = _LIST + _SNIFF.replace("PATTERNS", "|".join(starts))
    sniffed = split(run(sandbox, "look for archives", script, stdin=joined(others))) if others else []
    return named.union(sniffed, _grep(sandbox, zips, telling))


def _grep(sandbox: Sandbox, paths: Collection[str], strings: Collection[str]) -> dict[str, set[str]]:
    if not paths or not strings:
        return {}
    asked = joined(["\n".join(strings), *paths])
    output = run(sandbox, "search for grading material", _STRINGS + _LIST + _SEARCH, stdin=asked)
    seen = defaultdict(set)
    for path, text in re.findall("([^\0]+)\0(.*)\n", output.decode(errors="surrogateescape")):
        seen[path].add(text)
    return seen


def _in_bash(mark: bytes) -> str:
    return "$'" + "".join(f"\\x{byte:02x}" for byte in mark if byte) + "'"
