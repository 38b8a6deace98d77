"""Caches conda's answer to how an environment is activated.

That takes it most of a second, and is the same in every image that shares the environment. The scripts that the
answer names still run in each image.
"""

import re
from collections.abc import Iterable

from harness.grading.phases.shell import SCRATCH

ANSWERS = "answers/"
_ACTIVATE = re.compile(r"(?:source|\.) (/[\w./-]+)/bin/activate( \w+)?")
_SOURCED = re.compile(r"(?:source|\.) (\S+)")
# A function with the program's path as its name stands in for it. The key is all that conda reads for its answer.
_STAND_IN = """
function ROOT/bin/conda {
  local prefix=ROOT/envs/${3:-} key
  case ${3:-base} in base) prefix=ROOT;; esac
  [ "${1:-} ${2:-}" = "shell.posix activate" ] && [ $# -le 3 ] && [ -d "$prefix/conda-meta" ] ||
    { command ROOT/bin/conda "$@"; return; }
  key=$(
    places=(ROOT "$prefix" "${CONDA_PREFIX:-ROOT}" ~ ~/.conda ~/.config/conda /etc/conda /var/lib/conda)
    { echo "$@"; env; ls ROOT/conda-meta
      for place in "${places[@]}"; do
        ls "$place"/etc/conda/*.d
        cat "$place"/{.condarc,condarc,condarc.d/*,conda-meta/state,etc/conda/env_vars.d/*} "${CONDARC:-}"
      done
    } 2>&1 | sha256sum | cut -c1-64
  )
  if [ -n "$key" ] && [ -f KNOWN$key ]; then cat KNOWN$key; return; fi
  local answer; answer=$(command ROOT/bin/conda "$@") || return
  printf '%s\\n' "$answer"
  [[ -z $key || $answer != *"$prefix"* ]] || { mkdir -p NEW; printf '%s\\n' "$answer" > NEW$key; }
}
""".replace("KNOWN", f"{SCRATCH}/{ANSWERS}").replace("NEW", f"{SCRATCH}/out/{ANSWERS}")
_PACKAGED = """(
  for prefix in ROOTS ${CONDA_PREFIX:+"$CONDA_PREFIX"}; do
    [ -d "$prefix/conda-meta" ] || exit
    for hook in "$prefix"/etc/conda/*activate.d/*.sh; do
      [ ! -e "$hook" ] || grep -qF "\\"${hook#"$prefix"/}\\"" "$prefix"/conda-meta/*.json || exit
    done
  done
)"""


def only_sets_variables(activate: Iterable[str]) -> str:
    """A shell test, for after the lines have run, that they used conda and no script but those of its packages.

    Any other script may read the work tree, write a file or start a service, which no recording would repeat.
    """
    sourced = [found[1] for found in map(_SOURCED.match, activate) if found]
    roots = {path.removesuffix("/bin/activate").removesuffix("/etc/profile.d/conda.sh") for path in sourced}
    return _PACKAGED.replace("ROOTS", " ".join(sorted(roots))) if roots else "false"


def with_known_answers(activate: Iterable[str]) -> list[str]:
    """The same lines, which take conda's answers from the scratch folder, and leave new ones in its `out`."""
    lines = list(activate)
    roots = {found[1] for line in lines if (found := _ACTIVATE.fullmatch(line))}
    stand_ins = [_STAND_IN.replace("ROOT", root) for root in roots]
    return [*stand_ins, *lines, *(f"unset -f {root}/bin/conda" for root in roots)]
