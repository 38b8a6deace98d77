"""Warm layers: the compiled code and the locale that every trial of a task would otherwise make again.

A layer is made from the untouched image, and has no file in the work tree. A trial only names the modules to compile.
Its store of code answers one question: what do these exact bytes compile to? Python still finds and reads each
source, and looks for, checks and writes its `.pyc` file, just as it does on the cold image.

The programs here run in the task's Python, 3.5 or later.
"""

import hashlib
import io
import json
import re
import tarfile
import time
from collections.abc import Callable
from contextlib import suppress
from shlex import quote
from tarfile import TarError

from harness.errors import InfraError
from harness.files import cache_dir, digest
from harness.grading.phases.preparation import Preparation
from harness.grading.phases.script import ScriptPhases
from harness.grading.phases.shell import PYTHON, quietly
from harness.logs import Logger
from harness.sandbox.backend import Backend
from harness.sandbox.protocol import Sandbox
from harness.sandbox.settings import Limits
from harness.tar import unpack
from harness.tasks.task import Task
from harness.threads import Once

_log = Logger(__name__)

FORMAT_VERSION = 3
_SECONDS = 120
_CHECKSUMS = "/.swe-harness.sha256"
_CHECK_SECONDS = 300
_MAX_SOURCES = 20_000
# Making a layer costs about what it saves in this many trials.
_TRIALS_TO_PAY_BACK = 5
# A task that this many runs have graded is graded regularly, so its layer will pay back in later ones.
_REGULAR_RUNS = 3
_HASH_SEED = re.compile(r"PYTHONHASHSEED=['\"]?(\d{1,10})")

# The store is an index, `{size of source: [(offset, size of entry, checksum of code)]}`, after its own size in 4 bytes,
# and then the entries. Each is a source followed by its code.
STORE = "/.swe-harness.bytecode"
# A remainder is a checksum that needs no module.
_PRIME = 1_000_000_007

# Runs as Python starts. It loads no module, leaves no file open, and keeps its own hold on whatever a test may mock.
_HOOK = f"""
import _frozen_importlib_external as machinery, builtins, posix, sys
from _imp import _fix_co_filename
from marshal import loads
from posix import close, open, pread
original, real_compile = machinery.SourceLoader.source_to_code, compile
index = start = None
def stored(source, path):
    global index, start
    store = open("{STORE}", posix.O_RDONLY)
    try:
        if index is None:
            start = 4 + int.from_bytes(pread(store, 4, 0), "big")
            index = loads(pread(store, start - 4, 4))
        for offset, size, checksum in index.get(len(source), ()):
            entry = pread(store, size, start + offset)
            dumped = entry[len(source):]
            if entry.startswith(source) and int.from_bytes(dumped, "big") % {_PRIME} == checksum:
                code = loads(dumped)
                _fix_co_filename(code, path)
                return code
    finally:
        close(store)
def source_to_code(self, data, path, *more, **options):
    code = None
    if type(data) is bytes and not more and not options and builtins.compile is real_compile:
        try:
            code = stored(data, path)
        except (OSError, EOFError, ValueError, TypeError, AttributeError, OverflowError, MemoryError):
            pass
    return code or original(self, data, path, *more, **options)
# These may change what the compiler makes of a source, or says about it.
settings = b"PYTHONNODEBUGRANGES", b"PYTHONOLDPARSER", b"PYTHONINTMAXSTRDIGITS"
switches = set(sys._xoptions).difference(["dev", "faulthandler", "utf8"])
unusual = sys.flags.optimize or sys.flags.bytes_warning or switches or any(map(posix.environ.get, settings))
if sys.version == version and not unusual:
    machinery.SourceLoader.source_to_code = source_to_code
"""

# Prints the sources that this container has compiled. Its input is the import path, as JSON. It goes only a little way
# past folders that nothing was imported from.
_COMPILED_SOURCES = r"""
import json, os, sys
born = os.stat("/etc/hostname").st_mtime
ending = ".%s.pyc" % sys.implementation.cache_tag
def is_new(path):
    return os.path.lexists(path) and os.lstat(path).st_ctime >= born
def walk(folder, patience):
    cache = folder + "/__pycache__"
    if is_new(cache) and os.path.isdir(cache):
        patience = max(patience, 1)
        for name in os.listdir(cache):
            if name.endswith(ending) and is_new(cache + "/" + name):
                sys.stdout.buffer.write(os.fsencode("%s/%s.py\0" % (folder, name[:-len(ending)])))
    for entry in os.scandir(folder) if patience else ():
        if entry.is_dir(follow_symlinks=False) and entry.name not in (".git", "__pycache__"):
            walk(entry.path, patience - 1)
here = os.path.realpath(".")
walk(here, 3)
for root in set(map(os.path.realpath, json.load(sys.stdin))) - {here}:
    walk(root, 1)
"""

# Writes the layer as a tar archive: the store, the .pth file that holds the hook, and a locale if one was just made.
# Its argument is a site folder, and its input is the sources' names.
_MAKE_LAYER = (
    f"STORE, HOOK, PRIME = {STORE!r}, {_HOOK!r}, {_PRIME}"
    + r"""
import io, marshal, os, sys, tarfile, types, warnings
def constants(value):
    if isinstance(value, types.CodeType):
        return constants(value.co_consts)
    if isinstance(value, (tuple, frozenset)):
        return [constants(each) for each in value]
    return repr(value)
def compiled(source, path):
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        code = compile(source, path, "exec", dont_inherit=True)
    dumped = marshal.dumps(code)
    # A stored module would not warn again, and a constant set may come back in another order.
    if not warned and constants(marshal.loads(dumped)) == constants(code):
        return dumped
index, entries = {}, io.BytesIO()
for path in map(os.fsdecode, sys.stdin.buffer.read().split(b"\0")):
    try:
        with open(path, "rb") as file:
            source = file.read()
        code = compiled(source, path)
    except Exception:
        continue
    if code:
        place = entries.tell(), len(source) + len(code), int.from_bytes(code, "big") % PRIME
        index.setdefault(len(source), []).append(place)
        entries.write(source + code)
head = marshal.dumps(index)
# Python leaves frames with this file name out of an import's traceback.
line = "import sys; exec(compile(%a, '<frozen importlib._bootstrap_external>', 'exec'), {'version': %a})\n"
files = {
    STORE: len(head).to_bytes(4, "big") + head + entries.getvalue(),
    os.path.realpath(sys.argv[1]) + "/swe-harness-warm.pth": (line % (HOOK, sys.version)).encode(),
}
paths = set(files)
locale = "/usr/lib/locale/locale-archive"
if os.path.exists(locale) and os.stat(locale).st_ctime >= os.stat("/etc/hostname").st_mtime:
    paths.add(locale)
for path in list(paths):
    while path.count("/") > 1:
        path = os.path.dirname(path)
        paths.add(path)
with tarfile.open(fileobj=sys.stdout.buffer, mode="w|", format=tarfile.GNU_FORMAT) as archive:
    for path in sorted(paths):
        if path in files:
            entry = tarfile.TarInfo(path[1:])
            entry.size, entry.mtime = len(files[path]), int(os.stat(sys.executable).st_mtime)
            archive.addfile(entry, io.BytesIO(files[path]))
        else:
            archive.add(path, recursive=False)
"""
)


class WarmLayers:
    """Finds, makes and checks the warm layers of one run."""

    def __init__(self, backend: Backend, limits: Limits, adopt: Callable[[Task, str], None]) -> None:
        self._backend, self._limits, self._adopt = backend, limits, adopt
        self._claims: dict[str, object] = {}
        self._intact: Once[bool] = Once()
        self._dropped: set[str] = set()
        self._is_regular: Once[bool] = Once()
        self._worth_making: set[str] = set()

    def expect(self, task: Task, image: str, later_trials: int) -> None:
        """Notes a trial, and how many of the run's could still use a layer made after it."""
        name = layer_name(task, image)
        is_regular = self._is_regular.get(name, lambda: _count_run(name) >= _REGULAR_RUNS)
        if is_regular or later_trials >= _TRIALS_TO_PAY_BACK:
            self._worth_making.add(name)

    def is_worth_making(self, task: Task, image: str) -> bool:
        return layer_name(task, image) in self._worth_making

    def find(self, task: Task, image: str) -> str | None:
        """The task's layer, if it has one. One whose record cannot be read is removed, so that it can be made again."""
        images, name = self._backend.images, layer_name(task, image)
        try:
            layer = images.inspect(name)
            if not layer or layer.id in self._dropped:
                return None
            if layer.warm_parent:
                return layer.id if layer.warm_parent == image else None
        except InfraError as error:
            _log.debug("the warm layer could not be inspected: %s", error)
        with suppress(InfraError):
            images.remove(name)
        return None

    def drop_if_damaged(self, task: Task, image: str, layer: str) -> bool:
        """Checks the layer, and says whether it was dropped. A check takes a container, so do it only with cause."""
        try:
            is_intact = self._intact.get(layer, lambda: self._is_intact(layer))
        except InfraError:
            # Damage can keep it from starting, but so can an outage. Then this raises.
            self._backend.start(image, self._limits, lifetime=_CHECK_SECONDS).close()
            is_intact = self._is_intact_on_second_try(layer)
        if is_intact:
            return False
        _log.debug("the warm layer %.19s is damaged, and is dropped", layer)
        self._dropped.add(layer)
        with suppress(InfraError):
            self._backend.images.remove(layer_name(task, image), force=True)
        return True

    def make(self, box: Sandbox, task: Task, image: str, plan: ScriptPhases, preparation: Preparation) -> None:
        """Makes the layer after `box` ran the tests cold. It is tried once in a run: a failure costs only speed."""
        name, claim = layer_name(task, image), object()
        if self._claims.setdefault(name, claim) is not claim:
            return
        try:
            sources = _compiled_sources(box, task, preparation)
            layer = self._compile(sources, task, image, plan, preparation) if sources else None
            if layer:
                self._backend.images.add_layer(image, with_checksums(layer), name)
                self._adopt(task, name)
        except (InfraError, TarError) as error:
            _log.debug("no warm layer could be made: %s", error)

    def _is_intact_on_second_try(self, layer: str) -> bool:
        """With the engine known to work, a layer that cannot be checked counts as damaged."""
        try:
            return self._intact.get(layer, lambda: self._is_intact(layer))
        except InfraError as error:
            self._backend.cancellation.raise_if_stopping()
            _log.debug("the warm layer %.19s cannot be checked, though the image below it starts: %s", layer, error)
            return False

    def _is_intact(self, layer: str) -> bool:
        """Whether each of its files is still as it was made. Engines do not check an image once it is unpacked."""
        _log.debug("checking the warm layer %.19s, since damage to it could explain the failure", layer)
        with self._backend.start(layer, self._limits, lifetime=2 * _CHECK_SECONDS) as box:
            return box.exec(f"sha256sum -c {_CHECKSUMS} > /dev/null", timeout=_CHECK_SECONDS).ok

    def _compile(
        self, sources: list[bytes], task: Task, image: str, plan: ScriptPhases, preparation: Preparation
    ) -> bytes | None:
        _log.debug("making a warm layer of %d modules, in a container of its own", len(sources))
        # The order of a set of strings can be relied on only under a fixed seed, so it is checked under the task's.
        fixed = _HASH_SEED.search(task.eval_script)
        seed = fixed[1] if fixed else "${PYTHONHASHSEED:-0}"
        script = [
            f"{{ cd {quote(task.workdir)}",
            *plan.system_steps,
            "} > /dev/null",
            preparation.shell,
            f"seed={seed}; unset ${{!PYTHON*}}; cd /",
            f"PYTHONHASHSEED=$seed {PYTHON} -SB -c {quote(_MAKE_LAYER)} {quote(preparation.site_folders[0])}",
        ]
        with self._backend.start(image, self._limits, lifetime=3 * _SECONDS) as box:
            layer = _output(box, "\n".join(script), b"\0".join(sources))
            box.require_resources()
            return layer


def layer_name(task: Task, image: str) -> str:
    return f"swe-harness/warm:{digest(FORMAT_VERSION, task.digest, image)[:20]}"


def _count_run(layer: str) -> int:
    """Counts this run among those that could have used the layer, a byte each, and returns their number."""
    tally = cache_dir() / "gradings-v1" / layer.rpartition(":")[2]
    with suppress(OSError):
        tally.parent.mkdir(parents=True, exist_ok=True)
        with tally.open("ab") as file:
            if file.tell() < _REGULAR_RUNS:
                file.write(b".")
            return file.tell()
    return 0


def _compiled_sources(box: Sandbox, task: Task, preparation: Preparation) -> list[bytes]:
    script = f"{preparation.shell}\ncd {quote(task.workdir)} && {PYTHON} -ISB -c {quote(_COMPILED_SOURCES)}"
    names = _output(box, script, json.dumps(preparation.import_path).encode()) or b""
    return sorted({name for name in names.split(b"\0") if name.endswith(b".py")})[:_MAX_SOURCES]


def _output(box: Sandbox, script: str, stdin: bytes) -> bytes | None:
    result = box.exec(quietly(script), timeout=_SECONDS, stdin=stdin)
    return result.output if result.ok and not result.truncated else None


def with_checksums(layer: bytes) -> bytes:
    files = {path: file for path, file in unpack(layer).items() if not (file.symlink or "\n" in path)}
    lines = [f"{hashlib.sha256(file.content).hexdigest()}  /{path}\n" for path, file in files.items()]
    listing = "".join(lines or [f"{hashlib.sha256().hexdigest()}  /dev/null\n"]).encode(errors="surrogateescape")
    entry = tarfile.TarInfo(_CHECKSUMS.lstrip("/"))
    # The time gives a layer that is made again a digest of its own, so the engine unpacks it anew.
    entry.size, entry.mtime = len(listing), int(time.time())
    buffer = io.BytesIO(layer)
    with tarfile.open(fileobj=buffer, mode="a", format=tarfile.GNU_FORMAT) as archive:
        archive.addfile(entry, io.BytesIO(listing))
    return buffer.getvalue()
