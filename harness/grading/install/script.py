"""The script that runs a task's setup steps. It installs a patched project again, even with no network."""

import re
from collections.abc import Collection
from pathlib import PurePosixPath
from shlex import join, quote

from harness.grading.install.need import InstallNeed
from harness.grading.phases.shell import PRINT_STATE, PYTHON, REMEMBER_VARIABLES, SCRATCH, in_own_shell, quietly

STEP_FAILED, _INSTALL_FAILED = 11, 12
_STATE = f"{SCRATCH}/state"
RESUME_SHELL = quietly(f"source {_STATE}")
# With no network pip would only wait, and then fail all the same. The odd spellings tell our values from the task's.
_OFFLINE = "export PIP_RETRIES=${PIP_RETRIES-00} PIP_DISABLE_PIP_VERSION_CHECK=${PIP_DISABLE_PIP_VERSION_CHECK-oN}"
_UNDO_OFFLINE = """
[ "${PIP_RETRIES-}" != 00 ] || unset PIP_RETRIES
[ "${PIP_DISABLE_PIP_VERSION_CHECK-}" != oN ] || unset PIP_DISABLE_PIP_VERSION_CHECK"""

_PIP = r"(?:python[\d.]* -m )?pip[\d.]* install"
_FLAGS = r"(?: (?:-[vq]+|--verbose|--quiet|--no-use-pep517|--no-build-isolation|--no-deps|--no-index))*"
_PROJECT = r"""['"]?\.(?:\[[\w, -]+\])?['"]?"""
_EDITABLE = re.compile(rf"{_PIP}{_FLAGS} (?:-e|--editable) {_PROJECT}{_FLAGS}|python[\d.]* setup\.py develop")
_BY_PIP = re.compile(rf"{_PIP}(?: [\w=./-]+)* {_PROJECT}(?: [\w=./-]+)*")
_BY_SETUP = re.compile(r"python[\d.]* setup\.py(?: [\w=./-]+)+")

_PIP_LOG = f"{SCRATCH}/pip.log"
_NO_COMPILER_ERROR = quietly(
    rf"! grep -qE '\.(c|cc|cpp|cxx|h|hpp):[0-9:]+ error: |Error compiling Cython file' {_PIP_LOG}"
)

# pip's cache still holds the tools that built the image, but under hashes of their addresses, which only an index
# would give. This links each by its proper name in the folder that is its argument. It runs in Python 2.7 or later.
_LINK_CACHED_WHEELS = r"""
import os, re, sys, zipfile
cache = os.environ.get("PIP_CACHE_DIR") or os.path.expanduser(os.environ.get("XDG_CACHE_HOME", "~/.cache") + "/pip")
for folder, _, names in os.walk(cache):
    for path in (os.path.join(folder, name) for name in names):
        try:
            with zipfile.ZipFile(path) as wheel:
                record, = [name for name in wheel.namelist() if re.match(r"[^/]+\.dist-info/WHEEL$", name)]
                tags = re.findall(r"(?m)^Tag: *([\w.]+)-([\w.]+)-([\w.]+)", wheel.read(record).decode("utf-8"))
            parts = [record[:-len(".dist-info/WHEEL")]] + [".".join(sorted(set(part))) for part in zip(*tags)]
            os.symlink(path, os.path.join(sys.argv[1], "-".join(parts) + ".whl"))
        except Exception:
            pass
sys.exit(not os.listdir(sys.argv[1]))
"""
_WHEELS = f"{SCRATCH}/wheels"
_FIND_WHEELS = quietly(
    f"(rm -rf {_WHEELS} && mkdir -p {_WHEELS} && cd / && {PYTHON} -SBc {quote(_LINK_CACHED_WHEELS)} {_WHEELS})"
)

# setuptools makes an editable wheel in an empty folder, and so compiles everything. Given a folder that holds the
# image's binaries, it compiles only the extensions that have a newer source. Their time is the container's start.
# A subclass of the command takes its settings under its own name.
_OBJECTS = f"{SCRATCH}/build"
_REUSE_BINARIES = f"""(
  rm -rf {_OBJECTS} && mkdir -p {_OBJECTS}/lib || exit
  git ls-files -z --others -- '*.so' ':!build' | while IFS= read -rd '' binary; do
    for place in "$binary" "${{binary#*/}}"; do
      install -DT -- "$binary" "{_OBJECTS}/lib/$place" && touch -r /etc/hostname "{_OBJECTS}/lib/$place" || exit
    done
  done || exit
  subclasses=$(sed -nE 's/^ *class (\\w+)\\(.*[bB]uild_?[eE]xt.*/\\1/p' setup*.py)
  for command in $(printf '%s\\n' build_ext $subclasses | sort -u); do
    printf '%s\\n' "[$command]" 'build_lib = {_OBJECTS}/lib' 'build_temp = {_OBJECTS}/temp'
  done > {_OBJECTS}/setup.cfg
)"""


def is_editable_install(step: str) -> bool:
    return bool(_EDITABLE.fullmatch(step))


def steps_script(shell: str, steps: tuple[str, ...], need: InstallNeed, *, install_may_fail: bool, online: bool) -> str:
    """A script that runs the steps in `shell`, and saves its state for RESUME_SHELL.

    As an official script does, it goes on after a step that fails, and then exits with STEP_FAILED.
    """
    note_failure = f"_harness_status={STEP_FAILED}"
    on_failed_install = note_failure if install_may_fail else f"exit {_INSTALL_FAILED}"
    lines = [
        f"rm -f {_STATE}.new {_PIP_LOG}; {REMEMBER_VARIABLES} _harness_status=0",
        "" if online else _OFFLINE,
        shell,
        _forget_translations(need.built),
        quietly(f"trap '{note_failure}' ERR"),
        *(_with_fallbacks(step, need, on_failed_install) for step in steps),
        quietly("trap - ERR" + ("" if online else _UNDO_OFFLINE)),
        quietly(f"{PRINT_STATE} > {_STATE}.new && mv {_STATE}.new {_STATE} && exit $_harness_status; exit 1"),
    ]
    return in_own_shell("\n".join(lines))


def _with_fallbacks(step: str, need: InstallNeed, on_failure: str) -> str:
    """The step, and what to do if it is an install that fails."""
    if _BY_SETUP.fullmatch(step):
        return f"{step} || {on_failure}"
    if not (is_editable_install(step) or _BY_PIP.fullmatch(step)):
        return step
    pip = f"PIP_LOG={_PIP_LOG} {step}" if need.built else step
    from_cache = f"{_FIND_WHEELS} && PIP_NO_INDEX=1 PIP_FIND_LINKS={_WHEELS} {pip}"
    # An isolated build downloads its tools. Failing that, take them from pip's cache, or use those in the image.
    # Each way, leave dependencies alone if one cannot be had.
    ways = [from_cache, f"{pip} --no-build-isolation"]
    install = _first_that_works([pip, *(way + option for way in ways for option in ("", " --no-deps"))])
    if need.incremental:
        install = _first_that_works([_incremental(install, need.built), install])
    return f"{install} || {on_failure}"


def _first_that_works(tries: list[str]) -> str:
    """Goes on to the next try, unless a compiler has refused the code: it would only do so again."""
    first, *others = tries
    return " || ".join([first, *(f"{{ {_NO_COMPILER_ERROR} && {{ {other}; }}; }}" for other in others)])


def _incremental(install: str, units: Collection[str]) -> str:
    """The install, compiling only the extensions that have these sources. It fails unless each was compiled."""
    paths = [PurePosixPath(unit) for unit in units]
    includes = join(part for path in paths for part in ("-e", rf"^[# ]*include.*\b{re.escape(path.name)}\b"))
    may_try = quietly(f"! git grep -qE {includes} && {_REUSE_BINARIES}")
    objects = [quote(f"*/{path.with_suffix('.o')}") for path in paths]
    were_compiled = " && ".join(f'[ -n "$(find {_OBJECTS}/temp -path {name})" ]' for name in objects)
    was_in_full = f"""! grep -qF {_OBJECTS}/ {_PIP_LOG} && grep -q "building '.*' extension" {_PIP_LOG}"""
    # After a success, a compiler's error in the log is only a probe's, and must not stop the next try.
    is_whole = quietly(f"{{ {were_compiled}; }} || {{ {was_in_full}; }} || ! rm -f {_PIP_LOG}")
    return f"{{ {may_try} && (export DIST_EXTRA_CONFIG={_OBJECTS}/setup.cfg; {install}) && {is_whole}; }}"


def _forget_translations(changed: Collection[str]) -> str:
    """Removes the C that Cython once made of these files. A build that lacks Cython would take it in their place."""
    stems = [path.removesuffix(".pyx") for path in changed if path.endswith(".pyx")]
    translations = join(f"{stem}{suffix}" for stem in stems for suffix in (".c", ".cpp"))
    return quietly(f"git --literal-pathspecs clean -qfx -- {translations} || :") if stems else ""
