"""The programs that make and use a warm layer's store of compiled code. They run in the task's Python, 3.5 or later.

The store lies outside the work tree and answers one question: what do these exact bytes compile to? Python still finds
and reads each source, and looks for, checks and writes its `.pyc` file, just as it does on the cold image.
"""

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
COMPILED_SOURCES = r"""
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
MAKE_LAYER = (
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
