"""Shell fragments. The phases of one eval script run in separate shells, and each must start where the last ended."""

from collections.abc import Iterable
from pathlib import PurePosixPath
from shlex import quote

from harness.files import nul_joined

SCRATCH = "/tmp/.harness"
PYTHON = '"$(command -v python || command -v python3)"'
_MAX_ARGUMENT_BYTES = 100_000

REMEMBER_VARIABLES = "_harness_known=$'\\n'$(compgen -v)$'\\n' _harness_exported=$(compgen -e)"
# Prints a script that gives a fresh shell all that has changed since REMEMBER_VARIABLES. `set -x` comes last.
PRINT_STATE = r"""{
shopt -p
for _harness_name in $_harness_exported; do [ -n "${!_harness_name+set}" ] || echo "unset $_harness_name"; done
for _harness_name in $(compgen -v); do
  case $_harness_name in BASH*|PIPESTATUS|FUNCNAME|_|_harness_*) continue;; esac
  case $_harness_known in *$'\n'$_harness_name$'\n'*) ;; *) declare -p "$_harness_name";; esac
done
export -p; declare -f; umask -p; echo "ulimit -Sn $(ulimit -Sn)"; printf 'cd %q\n' "$PWD"; set +o
} 2>/dev/null"""


def quietly(script: str) -> str:
    """Runs `script` with no trace of it in the log."""
    return f"{{ :\n{script}\n}} 2>/dev/null"


def in_own_shell(script: str) -> str:
    """Runs `script` so that traced lines begin with one `+`, as in an official log, if it fits in an argument."""
    fits = len(script.encode(errors="backslashreplace")) <= _MAX_ARGUMENT_BYTES
    return f"exec bash -c {quote(script)}" if fits else script


def trust(workdir: str) -> str:
    """Lets git work in a repository that another user owns, as some images have."""
    return f"git config --global --add safe.directory {quote(workdir)}"


def null_list(paths: Iterable[str]) -> bytes:
    """The paths as input for `xargs -0` and `read -d ''`, so that none is ever read as shell or as an option."""
    return nul_joined(f"./{path}" for path in paths)


def bytecode_stems(paths: Iterable[str]) -> list[str]:
    """For each Python module among the paths, the stem of its cached bytecode: the files are `STEM.*.pyc`."""
    modules = (PurePosixPath(path) for path in paths if path.endswith(".py"))
    return [f"{module.parent}/__pycache__/{module.stem}" for module in modules]
