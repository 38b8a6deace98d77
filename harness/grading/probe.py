"""A program for the task's own Python, which may be as old as 2.7."""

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
