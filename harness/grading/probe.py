"""Programs for the task's own Python, which may be as old as 2.7."""

# Prints whether the project in the current folder is installed in editable mode, where modules come from, which
# folders' .pth files are read, and Python's version.
INSTALLATION = r"""
import glob, json, os, site, sys
here = os.path.realpath(".")
def inside(path):
    return (os.path.realpath(path) + "/").startswith(here + "/")
def read(path):
    with open(path) as file:
        return file.read()
editable = False
folders = [folder for folder in sys.path if os.path.isabs(folder) and os.path.isdir(folder)]
for folder in folders:
    for link in glob.glob(folder + "/*.egg-link"):
        editable = editable or inside(os.path.join(folder, read(link).split("\n")[0]))
    for record in glob.glob(folder + "/*.dist-info/direct_url.json"):
        origin = json.loads(read(record))
        if origin.get("dir_info", {}).get("editable") and os.path.realpath(origin["url"][len("file://"):]) == here:
            editable = True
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
print(json.dumps({"editable": editable, "import_path": folders, "sites": sites, "version": sys.version_info[:2]}))
"""

# Finds the bytecode that this container has made for sources that came with the image. Reads its orders as JSON, and
# writes either the sources' names, or a tar archive of the bytecode with its folders. It goes only a little way
# past folders that nothing was imported from, and under Python 2 it fails, which leaves the image cold.
NEW_BYTECODE = r"""
import json, os, re, sys, tarfile
orders = json.load(sys.stdin)
born = os.stat("/etc/hostname").st_mtime
here = os.path.realpath(".")
tests = [os.path.join(here, path) for path in orders["tests"]]
# Where the project is pytest, a patch can change what pytest makes of a source.
rewritten = "" if os.path.isdir("src/_pytest") or os.path.isdir("_pytest") else r"(-pytest-[\w.]+|-PYTEST)?"
bytecode = re.compile(r"(\w+)\.cpython-\d+%s\.pyc$" % rewritten)
found = {}
def is_new(path):
    return os.path.lexists(path) and os.lstat(path).st_ctime >= born
def holds_test_data(folder):
    inside = folder[len(here):] + "/" if folder.startswith(here + "/") else ""
    return re.search(r"^/test(ing)?/|/tests/", inside) and not any(test.startswith(folder + "/") for test in tests)
def walk(folder, patience):
    cache = folder + "/__pycache__"
    if is_new(cache):
        patience = max(patience, 1)
        for match in filter(None, map(bytecode.match, os.listdir(cache))):
            source, made = "%s/%s.py" % (folder, match.group(1)), cache + "/" + match.group(0)
            if is_new(made) and os.path.isfile(source) and (source in tests or not is_new(source)):
                found[made] = source
    for entry in os.scandir(folder) if patience else ():
        if entry.is_dir(follow_symlinks=False) and entry.name not in (".git", "__pycache__"):
            if not holds_test_data(entry.path):
                walk(entry.path, patience - 1)
walk(here, 3)
for root in set(map(os.path.realpath, orders["roots"])) - {here}:
    walk(root, 1)
if not orders["archive"]:
    print("\n".join(set(found.values())))
    sys.exit()
paths = set(found) | set(filter(is_new, ["/usr/lib/locale/locale-archive"]))
for path in list(paths):
    while path.count("/") > 1:
        path = os.path.dirname(path)
        paths.add(path)
with tarfile.open(fileobj=sys.stdout.buffer, mode="w|", format=tarfile.GNU_FORMAT) as archive:
    for path in sorted(paths):
        archive.add(path, recursive=False)
"""
