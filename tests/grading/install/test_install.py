"""Installs with no network, in a project with two C extensions and a build tool that only pip's cache holds."""

import re

import pytest

from benchmarks.standins.scripts import CACHE_BUILD_TOOLS
from harness.grading.settings import GradingSettings
from harness.grading.verifiers.protocol import Answer
from harness.runs.settings import RunSettings
from harness.runs.worker import open_worker
from tests.projects import NEW_TEST, PYTEST, SUMS, diff, make_task

pytestmark = pytest.mark.slow

MODULE = """#include <Python.h>
static PyObject *run(PyObject *self, PyObject *args) {
    long a, b = 0;
    return PyArg_ParseTuple(args, "l|l", &a, &b) ? PyLong_FromLong(RESULT) : NULL;
}
static PyMethodDef methods[] = {{"run", run, METH_VARARGS, ""}, {NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "NAME", "", -1, methods};
PyMODINIT_FUNC PyInit_NAME(void) { return PyModule_Create(&module); }
"""
SETUP = """import certifi
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
class BuildWithProbe(build_ext):
    def run(self):
        self.warn("probe.c:1:9: error: no such feature")
        super().run()
setup(name="sums", py_modules=["sums"], packages=["fast"], cmdclass={"build_ext": BuildWithProbe}, ext_modules=[
    Extension("fast.add", ["fast/add.c"]), Extension("fast.twice", ["fast/twice.c"]),
])
"""
PYPROJECT = '[build-system]\nrequires = ["setuptools", "certifi"]\nbuild-backend = "setuptools.build_meta"\n'
FILES = SUMS | {
    "sums.py": "from fast.add import run as add\nfrom fast.twice import run as double\n",
    "fast/__init__.py": "",
    "fast/add.c": MODULE.replace("NAME", "add").replace("RESULT", "a - b"),
    "fast/twice.c": '#include "factor.c"\n' + MODULE.replace("NAME", "twice").replace("RESULT", "FACTOR * a"),
    "fast/factor.c": "#define FACTOR 2\n",
    "windows/add.c": "\n",
    "setup.py": SETUP,
    "pyproject.toml": PYPROJECT,
}
FIX = {"fast/add.c": FILES["fast/add.c"].replace("a - b", "a + b")}
STEP = "python -m pip install -e . --verbose"


@pytest.fixture(scope="module")
def task(engine, tmp_path_factory):
    install = (CACHE_BUILD_TOOLS, STEP)
    environment = PYTEST.model_copy(update={"system_packages": ("gcc", "libc6-dev"), "install": install})
    return make_task(engine, tmp_path_factory.mktemp("fast"), FILES, FIX, NEW_TEST, environment, [STEP])


def grade(task, changes):
    """The verdict, and the extensions that were compiled for it."""
    with open_worker(RunSettings(grading=GradingSettings(warm=False))) as worker:
        graded = worker.grade(task, Answer(diff(FILES, changes).encode()))
    return graded.verdict, re.findall(r"building 'fast\.(\w+)' extension", graded.evidence.log.decode())


def test_only_the_extension_whose_source_changed_is_compiled(task):
    verdict, compiled = grade(task, FIX)
    assert verdict.resolved and compiled == ["add"]


def test_all_are_compiled_if_a_changed_source_is_included_in_another(task):
    verdict, compiled = grade(task, FIX | {"fast/factor.c": "#define FACTOR 3\n"})
    assert verdict.broken and compiled == ["add", "twice"]


def test_all_are_compiled_if_a_changed_source_is_no_extensions_own(task):
    verdict, compiled = grade(task, FIX | {"windows/add.c": "int changed;\n"})
    assert verdict.resolved and compiled == ["add", "add", "twice"]


def test_a_stale_build_is_never_tested_and_a_compiler_error_is_not_tried_again(task):
    # The Python part alone would pass on the old build.
    changes = {"fast/add.c": FILES["fast/add.c"] + "no C", "sums.py": FILES["sums.py"] + "add = int.__add__\n"}
    verdict, compiled = grade(task, changes)
    assert verdict.status == "unresolved" and "stale build" in verdict.note and compiled == ["add"]


def test_stray_files_and_settings_that_no_build_reads_set_off_no_install(task):
    strays = {"plot.png": "x", "try.c": "int main;", "pyproject.toml": PYPROJECT + "[tool.black]\nquiet = true\n"}
    verdict, compiled = grade(task, strays | {"sums.py": FILES["sums.py"] + "add = int.__add__\n"})
    assert verdict.resolved and not compiled
