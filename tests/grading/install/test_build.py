import random

import pytest

from harness.grading.install.need import Build, EditableInstall, InstallNeed
from harness.tar import File
from tests.projects import diff

PLAIN = "from setuptools import setup\nsetup(long_description=open('README.rst').read())\n"
COMPILED = "from distutils.core import setup\nfrom tools import tables\nsetup(ext_modules=found('pkg/names.txt'))\n"
# It writes a file and runs programs, as a project does that bundles a C library.
BUNDLING = """import subprocess
def find_package_data(base):
    return list(base.rglob("*"))
class Library(build_ext):
    def run(self):
        subprocess.check_call(["./configure"], cwd=unpacked)
        subprocess.check_call([make], cwd=unpacked)
        subprocess.check_output(["pkg-config", "--libs"])
        config.write_text(str(glob("src/*.c")))
setup(ext_modules=[])
"""
REQUIRES = '[build-system]\nrequires = ["setuptools"]\n'


def build(setup="", **files):
    named = {name.replace("_", "."): text for name, text in files.items()}
    return Build({"setup.py": setup} | named, EditableInstall(by_wheel=True, lists_modules=True))


def need(project, before, changes, in_image=None):
    inputs = project.inputs(diff(before, changes).encode())
    old, new = (
        {path: File(text.encode()) for path, text in files.items() if text is not None}
        for files in (in_image or before, before | changes)
    )
    return project.need(inputs, old, new)


@pytest.mark.parametrize(
    ("setup", "path", "reinstall", "built"),
    [
        (PLAIN, "pkg/core/mod.py", False, False),
        (PLAIN, "pkg/builders/codegen.py", False, False),
        (PLAIN, "pkg/templates/page.html", False, False),
        (PLAIN, "pkg/sample.c", False, False),
        (PLAIN, "README.rst", False, False),
        (PLAIN, "tox.ini", False, False),
        (PLAIN, "setup.py", True, False),
        (COMPILED, "pkg/core.py", False, False),
        (COMPILED, "pkg/_show_versions.py", False, False),
        (COMPILED, "pkg/codegen/generate.py", False, False),
        (COMPILED, "tests/data/input.png", False, False),
        (COMPILED, "pkg/testing/check.c", True, True),
        (COMPILED, "src/ops.inl", True, True),
        (COMPILED, "src/ops.table", True, False),
        ("setup(ext_modules=cythonize(glob('pkg/*.py')))", "pkg/mod.py", True, True),
        ("setup(ext_modules=cythonize([f'pkg/{name}.py' for name in fast]))", "pkg/mod.py", True, True),
        ("setup(ext_modules=mypycify(['pkg']))", "pkg/mod.py", True, True),
        ("setup(cffi_modules=['pkg/ffi.py:builder'])", "pkg/definitions.py", True, True),
        (COMPILED, "pkg/wcs/setup_package.py", True, False),
        (COMPILED, "pkg/_build_utils/openmp.py", True, False),
        (COMPILED, "pkg/fast.pyx", True, True),
        (COMPILED, "src/fast.h", True, True),
        (COMPILED, "pkg/names.txt", True, True),
        (COMPILED, "tools/tables.py", True, True),
        (BUNDLING, "pkg/mod.py", False, False),
        (BUNDLING, "pkg/mod.pyi", False, False),
        (BUNDLING, "pkg/data/defaults", True, False),
    ],
)
def test_what_an_edit_means_for_the_install(setup, path, reinstall, built):
    found = need(build(setup), {path: "a\n"}, {path: "b\n"})
    assert (found.reinstall, found.built) == (reinstall, (path,) * built)


@pytest.mark.parametrize("setup", [PLAIN, COMPILED, BUNDLING])
def test_files_that_an_agent_left_behind_need_no_install(setup):
    strays = ["plot.png", "reproduce.py", "setup_local.py", "try.c", "site/app/__init__.py", "_build/html/index.html"]
    changes = {"pkg/mod.py": "b\n"} | dict.fromkeys(strays, "__version__ = 1\n")
    assert need(build(setup), {"pkg/mod.py": "a\n"}, changes) == InstallNeed()


def test_a_new_top_module_is_installed_if_it_is_asked_for_and_the_install_lists_modules():
    before, changes = {"pkg/mod.py": "a\n"}, {"pkg/mod.py": "import more, pkg.new\n", "more/it.py": "b\n"}
    assert need(build(PLAIN), before, changes).reinstall
    assert not need(Build({"setup.py": PLAIN}, EditableInstall()), before, changes).reinstall
    assert not need(build(PLAIN), before, {"pkg/mod.py": "import pkg.new\n", "pkg/new.py": "b\n"}).reinstall
    assert build(PLAIN).inputs(diff(before, {"more.py": "b\n"}).encode(), "+import more\n") == ["more.py"]


@pytest.mark.parametrize(
    ("files", "path", "reinstall", "built"),
    [
        ({"setup_cfg": "[options]\nscripts =\n  bin/first\n  bin/second\n"}, "bin/second", True, False),
        ({"setup_cfg": "[metadata]\nversion = file: VERSION\n"}, "VERSION", True, False),
        ({"pyproject_toml": "[tool.hatch.version]\npath = 'sums.py'\n"}, "sums.py", True, False),
        ({"pyproject_toml": "[tool.mypy]\nfiles = ['sums.py']\n"}, "sums.py", False, False),
        ({"setup": COMPILED, "nested": "load(join(ROOT, 'docstrings.py'))"}, "pkg/wcs/docstrings.py", True, True),
    ],
)
def test_files_that_settings_and_nested_scripts_name(files, path, reinstall, built):
    found = need(build(**files), {path: "a\n"}, {path: "b\n"})
    assert (found.reinstall, found.built) == (reinstall, (path,) * built)


def test_a_new_source_is_built_only_in_a_project_that_would_compile_it():
    assert need(build("setup(ext_modules=cythonize('*.pyx'))"), {}, {"fast.pyx": "a\n"}).built
    unknown = build(pyproject_toml=REQUIRES.replace("setuptools", "other"))
    assert need(unknown, {}, {"repro/Makefile": "a\n"}) == InstallNeed(reinstall=True)


def test_a_new_version_is_installed():
    assert need(
        build(PLAIN), {"pkg/__init__.py": "__version__ = 1\n"}, {"pkg/__init__.py": "__version__ = 2\n"}
    ).reinstall


@pytest.mark.parametrize(
    ("path", "before", "after", "reinstall"),
    [
        ("pyproject.toml", REQUIRES, REQUIRES.replace('tools"', 'tools==68.0.0"'), False),
        ("pyproject.toml", REQUIRES, REQUIRES + "[tool.pytest.ini_options]\naddopts = '-q'\n", False),
        ("pyproject.toml", REQUIRES, REQUIRES.replace('"]', '", "mypy"]'), True),
        ("pyproject.toml", REQUIRES, REQUIRES + "[project.scripts]\nrun = 'pkg:main'\n", True),
        ("pyproject.toml", REQUIRES, REQUIRES + "[tool.setuptools]\npackages = []\n", True),
        ("pyproject.toml", REQUIRES, "[", True),
        ("pyproject.toml", REQUIRES, "tool = 1\n", True),
        ("setup.cfg", "[options]\n", "[options]\n[tool:pytest]\nx = 1\n[mypy-pkg.*]\ny = 1\n", False),
        ("setup.cfg", "[options]\n", "[options]\ninstall_requires = appdirs\n", True),
        ("setup.cfg", "[options]\n", None, True),
    ],
)
def test_only_settings_that_a_build_reads_count(path, before, after, reinstall):
    assert need(build(PLAIN), {path: before}, {path: after}).reinstall == reinstall


def test_a_change_that_the_image_already_has_is_none():
    assert not need(build(PLAIN), {"setup.py": "a\n"}, {"setup.py": "b\n"}, in_image={"setup.py": "b\n"}).reinstall


@pytest.mark.parametrize(
    ("changes", "incremental"),
    [
        ({"src/a.c": "b\n"}, True),
        ({"src/a.c": "b\n", "src/a.h": "b\n"}, False),
        ({"src/a.c": "b\n", "setup.py": "b\n"}, False),
        ({"src/new.c": "b\n"}, False),
        ({"src/a.c": None}, False),
    ],
)
def test_a_build_is_incremental_only_for_edited_sources(changes, incremental):
    found = need(build(COMPILED), dict.fromkeys(["src/a.c", "src/a.h", "setup.py"], "a\n"), changes)
    assert found.built and found.incremental == incremental


@pytest.mark.parametrize(
    ("script", "may"),
    [
        (PLAIN + "sys.stderr.write('old')\n", False),
        (BUNDLING, False),
        ("class audit(Command):\n    def run(self):\n\n        subprocess.call(['lint'])\nsetup()\n", False),
        ("Path('pkg/_version.py').write_text(subprocess.check_output(['git', 'describe']))\n", False),
        ("class audit(Command):\n    pass\nPath('table').write_text(str(glob('parts/*.py')))\n", True),
        ("Path('table').write_text(str(os.listdir('parts')))\n", True),
        ("import pkg\nPath('table').write_text(pkg.names())\n", True),
        ("Path('table').write_text(open(f'parts/{name}.py').read())\n", True),
        ("class mine(build_py):\n    def run(self):\n        subprocess.run(['make'])\n", True),
        ("subprocess.run([sys.executable, '-m', 'pkg.tables'])\n", True),
        ("setup(setup_requires=needed)", True),
        ("cythonize('p/*.py')", True),
    ],
)
def test_a_build_that_may_make_files_out_of_any_module_is_always_repeated(script, may):
    assert need(build(script), {"pkg/mod.py": "a\n"}, {"pkg/mod.py": "b\n"}).reinstall == may


@pytest.mark.parametrize(("tool", "is_unknown"), [("Setuptools_SCM[toml]>=3.4", False), ("mypy", True)])
def test_so_is_one_with_a_tool_that_might(tool, is_unknown):
    projects = [
        build(pyproject_toml=f'[build-system]\nrequires = ["wheel", "{tool}"]'),
        build(setup_cfg=f"[options]\nsetup_requires =\n  wheel  # why\n  {tool}\n"),
        build(f"setup(setup_requires=['wheel',\n '{tool}'], name='x')"),
    ]
    assert [project.scripts.may_read_any_file for project in projects] == [is_unknown] * 3


@pytest.mark.parametrize("pyproject", ["[", '[build-system]\nbackend-path = ["."]\n'])
def test_and_one_whose_tools_cannot_be_told(pyproject):
    assert build(pyproject_toml=pyproject).scripts.may_read_any_file


def test_more_changes_never_need_less():
    paths = ["setup.py", "src/a.c", "src/a.h", "pkg/mod.py", "pkg/names.txt", "docs/a.rst", "tools/tables.py"]
    before, project, draw = dict.fromkeys(paths, "a\n"), build(COMPILED), random.Random(15)
    for _ in range(10):
        more = draw.sample(paths, 4)
        small, large = (need(project, before, dict.fromkeys(some, "b\n")) for some in (more[:2], more))
        assert small.reinstall <= large.reinstall and set(small.built) <= set(large.built)
