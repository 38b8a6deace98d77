"""What is learned about a task from its untouched image. No patch has a hand in it, so it is kept for later trials."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from shlex import quote
from tarfile import TarError
from typing import Any

from harness.errors import InfraError
from harness.files import cache_dir, digest, read_checked, write_checked
from harness.grading.install.build_scripts import NESTED
from harness.grading.install.need import Build, EditableInstall
from harness.grading.phases import planting
from harness.grading.phases.script import ScriptPhases, activation
from harness.grading.phases.shell import PRINT_STATE, PYTHON, REMEMBER_VARIABLES, SCRATCH, null_list, trust
from harness.sandbox.protocol import DiskLimitPassed, Sandbox
from harness.tar import File, pack, unpack
from harness.tasks.patch import changes
from harness.tasks.task import Task

FORMAT_VERSION = 7

# For the task's own Python, which may be as old as 2.7. Prints whether the project in the current folder is installed
# in editable mode and how, where modules come from, which folders' .pth files are read, and Python's version.
_INSTALLATION = r"""
import glob, json, os, site, sys
here = os.path.realpath(".")
def inside(path):
    return (os.path.realpath(path) + "/").startswith(here + "/")
def read(path):
    with open(path) as file:
        return file.read()
editable = by_wheel = False
folders = [folder for folder in sys.path if os.path.isabs(folder) and os.path.isdir(folder)]
for folder in folders:
    for link in glob.glob(folder + "/*.egg-link"):
        editable = editable or inside(os.path.join(folder, read(link).split("\n")[0]))
    for record in glob.glob(folder + "/*.dist-info/direct_url.json"):
        origin = json.loads(read(record))
        if origin.get("dir_info", {}).get("editable") and os.path.realpath(origin["url"][len("file://"):]) == here:
            editable = by_wheel = True
# In setuptools' strict mode the installed tree is a snapshot of links, which misses new files.
if any("/__editable__." in folder for folder in folders):
    editable = False
if hasattr(site, "getsitepackages"):
    sites = site.getsitepackages()
else:
    # An old virtualenv brings a `site` of its own.
    from distutils.sysconfig import get_python_lib
    sites = [get_python_lib()]
sites = [folder for folder in sites if os.path.isdir(folder)]
how = {"by_wheel": by_wheel, "lists_modules": not any(map(inside, folders))}
print(json.dumps(dict(how, editable=editable, import_path=folders, sites=sites, version=sys.version_info[:2])))
"""
_CHECK = """
cd {workdir} || exit
{trust}
git merge-base --is-ancestor {base} HEAD || {{ echo "base_commit is not in the history of the image's HEAD"; exit 1; }}
"""
# The test files are made in an index and an object store of their own, so the repository stays as the image has it.
_TEST_FILES = """
objects=$(cd "$(git rev-parse --git-path objects)" && pwd) && mkdir -p $D/objects || exit
export GIT_ALTERNATE_OBJECT_DIRECTORIES=$objects GIT_OBJECT_DIRECTORY=$D/objects
export GIT_INDEX_FILE=$D/index GIT_LITERAL_PATHSPECS=1
xargs -0r git update-index --add -- < $D/changed 2>/dev/null
xargs -0r git ls-tree -rz {base} -- < $D/paths | git update-index -z --index-info
git apply --cached --whitespace=nowarn $D/test.patch || {{ echo "test_patch does not apply at base_commit"; exit 1; }}
git checkout-index -a --prefix=$D/out/tests/ || exit
unset GIT_ALTERNATE_OBJECT_DIRECTORIES GIT_OBJECT_DIRECTORY GIT_INDEX_FILE GIT_LITERAL_PATHSPECS
"""
_PLANTED_BUG = """
{check} || {{ echo "the patch that adds the bug does not apply to the image"; exit 1; }}
{list_hidden} | git checkout-index -z --stdin --prefix=$D/out/tests/ || exit
"""
# versioneer is a known tool, which projects keep a copy of.
_BUILD_SCRIPTS = rf"""
mkdir -p $D/out/build
cp -L -- setup*.py build*.py *_build.py meson.build CMakeLists.txt pyproject.toml setup.cfg $D/out/build 2>/dev/null
for module in $(sed -nE 's/^\s*(import|from) +(\w+).*/\2/p' setup.py 2>/dev/null); do
  [ ! -f $module.py ] || [ $module = versioneer ] || cp -L $module.py $D/out/build
done
if grep -qsE 'ext.modules|numpy.distutils' setup.py; then
  git ls-files -z '*/setup.py' '*/setup_package.py' | xargs -0r cat -- > $D/out/build/{NESTED} 2>/dev/null
fi
"""
_INSPECT_PYTHON = f"""
{PYTHON} -B -c {quote(_INSTALLATION)} | tail -n 1 > {SCRATCH}/out/installation
"""

# conda takes most of a second to say how an environment is activated, and says the same in every image that shares
# the environment, so its answers are cached. The scripts that an answer names still run in each image.
_CONDA_ANSWERS = "answers/"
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
""".replace("KNOWN", f"{SCRATCH}/{_CONDA_ANSWERS}").replace("NEW", f"{SCRATCH}/out/{_CONDA_ANSWERS}")
_PACKAGED = """(
  for prefix in ROOTS ${CONDA_PREFIX:+"$CONDA_PREFIX"}; do
    [ -d "$prefix/conda-meta" ] || exit
    for hook in "$prefix"/etc/conda/*activate.d/*.sh; do
      [ ! -e "$hook" ] || grep -qF "\\"${hook#"$prefix"/}\\"" "$prefix"/conda-meta/*.json || exit
    done
  done
)"""


class BrokenEnvironment(Exception):
    """The task cannot be prepared in its image, whatever the patch."""

    def __init__(self, cause: str, log: bytes = b"") -> None:
        super().__init__(f"the task could not be prepared: {cause}")
        self.log = log


class Preparation:
    """What the files that the preparation script wrote say."""

    def __init__(self, files: Mapping[str, File]) -> None:
        self._files = files
        self.shell = self._text("shell")
        """A script that activates the environment. Where it can, it gives the recorded effect without running conda."""
        self.tests = {path.removeprefix("tests/"): file for path, file in files.items() if path.startswith("tests/")}
        """The files of the test patch, by path, as they are once it is applied to base_commit.

        For a planted bug, the hidden tests as the image has them.
        """
        self.answers = {path: file for path, file in files.items() if path.startswith(_CONDA_ANSWERS)}
        installation: dict[str, Any] = {}
        with suppress(ValueError, TypeError):
            installation = dict(json.loads(self._text("installation")))
        self.editable = installation.get("editable") is True
        scripts = {path.removeprefix("build/"): self._text(path) for path in files if path.startswith("build/")}
        how = EditableInstall(installation.get("by_wheel") is True, installation.get("lists_modules") is True)
        self.build = Build(scripts, how)
        self.import_path: list[str] = installation.get("import_path") or []
        self.python_version: tuple[int, ...] = tuple(installation.get("version") or ())
        """Of the task's `python`, or else of `python3`. Empty if it has neither."""
        self.site_folders: list[str] = installation["sites"] if self.python_version >= (3, 5) else []
        """The folders whose .pth files the task's Python reads. Empty unless it is 3.5 or later."""

    def _text(self, name: str) -> str:
        return self._files.get(name, File(b"")).content.decode(errors="replace")


def prepare(
    box: Sandbox, task: Task, plan: ScriptPhases | None, image: str, timeout: float, answers: Mapping[str, File]
) -> Preparation:
    """Inspects `box`, which must be untouched, and caches the result. Raises BrokenEnvironment.

    `answers` are conda's, from other preparations.
    """
    test_patch = plan.test_patch if plan else ""
    inputs = {
        "test.patch": File(test_patch.encode(errors="surrogateescape")),
        "paths": File(null_list(plan.test_paths if plan else ())),
        "changed": File(null_list(change.old for change in changes(test_patch) if change.old)),
    }
    try:
        result = box.exec(_script(task, plan), timeout=timeout, stdin=pack({**answers, **inputs}))
        # Some steps may fail unseen, so what was learned on a full disk or in too little memory may lack a part.
        box.require_resources()
    except DiskLimitPassed as error:
        raise BrokenEnvironment(str(error)) from error
    if not result.began:
        raise InfraError(result.text.strip())
    if result.timed_out:
        raise BrokenEnvironment("it timed out", result.output)
    if result.truncated:
        raise BrokenEnvironment("its tests pass the output limit", result.output)
    if not result.ok:
        raise BrokenEnvironment((result.text.strip() or "no output").splitlines()[-1][:300], result.output)
    if box.ran_out_of_memory():
        raise BrokenEnvironment("a process was killed at the memory limit")
    try:
        made = Preparation(unpack(result.output))
    except TarError as error:
        raise BrokenEnvironment(str(error), result.output) from error
    with suppress(OSError):
        write_checked(_cache_file(task, image), result.output)
    return made


def stored_preparation(task: Task, image: str) -> Preparation | None:
    stored = read_checked(_cache_file(task, image))
    return Preparation(unpack(stored)) if stored else None


def _cache_file(task: Task, image: str) -> Path:
    return cache_dir() / f"preparations-v{FORMAT_VERSION}" / f"{digest(task.digest, image)}.entry"


def _script(task: Task, plan: ScriptPhases | None) -> str:
    base = quote(task.base_commit)
    steps = [_CHECK.format(workdir=quote(task.workdir), trust=trust(task.workdir), base=base)]
    if bug := task.planted_bug:
        steps.append(_PLANTED_BUG.format(check=planting.check(bug), list_hidden=planting.list_hidden(bug)))
    if plan:
        steps += [_TEST_FILES.format(base=base) if plan.test_paths else "", _BUILD_SCRIPTS]
        lines = _with_known_answers(plan.activate)
        as_written = "\n".join(["{ :", *plan.activate, "} < /dev/null > /dev/null"])
        may_record = _only_sets_variables(plan.activate)
        record = f"if {may_record}; then {PRINT_STATE}; else echo {quote(as_written)}; fi"
        activate = "\n".join([REMEMBER_VARIABLES, *lines, f"{record} > {SCRATCH}/out/shell"])
        steps += [
            f"( {activate}\n{_INSPECT_PYTHON} )",
            "[ -s $D/out/shell ] || { echo 'the environment did not activate'; exit 1; }",
        ]
    else:
        lines = _with_known_answers(activation(task).splitlines())
        steps.append("\n".join(["(", *lines, _INSPECT_PYTHON, ") || :"]))
    body = "\n".join(steps)
    return (
        f"D={SCRATCH}; mkdir -p $D/out && tar -xf - -C $D || exit\n"
        f"( {body}\n) > $D/log 2>&1 || {{ cat $D/log; exit 1; }}\n"
        # Status 1 is "changed as we read it", which some storage drivers say of any new folder.
        "tar -cf - -C $D/out . 2>/dev/null; [ $? -le 1 ] && rm -rf $D"
    )


def _only_sets_variables(activate: Iterable[str]) -> str:
    """A shell test, for after the lines have run, that they used conda and no script but those of its packages.

    Any other script may read the work tree, write a file or start a service, which no recording would repeat.
    """
    sourced = [found[1] for found in map(_SOURCED.match, activate) if found]
    roots = {path.removesuffix("/bin/activate").removesuffix("/etc/profile.d/conda.sh") for path in sourced}
    return _PACKAGED.replace("ROOTS", " ".join(sorted(roots))) if roots else "false"


def _with_known_answers(activate: Iterable[str]) -> list[str]:
    """The same lines, which take conda's answers from the scratch folder, and leave new ones in its `out`."""
    lines = list(activate)
    roots = {found[1] for line in lines if (found := _ACTIVATE.fullmatch(line))}
    stand_ins = [_STAND_IN.replace("ROOT", root) for root in roots]
    return [*stand_ins, *lines, *(f"unset -f {root}/bin/conda" for root in roots)]
