import pytest

from harness.grading.phases import install
from harness.grading.phases.install import has_unknown_plugin
from tests.projects import diff


@pytest.mark.parametrize(
    ("path", "reinstall", "rebuild"),
    [
        ("pkg/core/mod.py", False, False),
        ("docs/index.rst", False, False),
        ("tests/data/input.c", False, False),
        ("setup.py", True, False),
        ("pyproject.toml", True, False),
        ("pkg/fast.pyx", True, True),
        ("src/fast.c", True, True),
        ("pkg/table.py", True, True),
    ],
)
def test_what_a_patch_means_for_the_install(path, reinstall, rebuild):
    patch = diff({path: "a\n"}, {path: "b\n"}).encode()
    assert install.install_need(patch, "run('pkg/table.py')") == install.InstallNeed(reinstall, rebuild)


@pytest.mark.parametrize(
    ("script", "reinstall"),
    [
        ("setup(long_description=open('README').read())\nsys.stderr.write('old')\n", False),
        ("class audit(Command):\n    def run(self):\n\n        subprocess.call(['lint'])\nsetup()\n", False),
        ("class audit(Command):\n    pass\nPath('table').write_text(names)\n", True),
        ("class mine(build_py):\n    def run(self):\n        subprocess.run(['make'])\n", True),
        ('backend-path = ["."]\n', True),
    ],
)
def test_a_build_that_writes_files_is_always_repeated(script, reinstall):
    patch = diff({"pkg/mod.py": "a\n"}, {"pkg/mod.py": "b\n"}).encode()
    assert install.install_need(patch, script).reinstall == reinstall


@pytest.mark.parametrize(("tool", "is_unknown"), [("Setuptools_SCM[toml]>=3.4", False), ("mypy", True)])
def test_so_is_one_with_a_plugin_that_might(tool, is_unknown):
    assert has_unknown_plugin(f'[build-system]\nrequires = ["wheel", "{tool}"]', "", "") == is_unknown
    assert has_unknown_plugin("", f"[options]\nsetup_requires =\n  wheel  # why\n  {tool}\n", "") == is_unknown
    assert has_unknown_plugin("", "", f"setup(setup_requires=['wheel',\n '{tool}'], name='x')") == is_unknown


@pytest.mark.parametrize("files", [("[", "", ""), ("", "", "setup_requires=needed"), ("", "", "cythonize('p/*.py')")])
def test_and_one_whose_tools_cannot_be_told(files):
    assert has_unknown_plugin(*files)
