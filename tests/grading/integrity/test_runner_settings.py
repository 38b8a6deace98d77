import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.grading.integrity.runner_settings import restore_settings
from tests.grading.integrity.text_tasks import GO, JAVA, JS, RUST, SHOP, put_back

PYPROJECT = '[project]\nname = "shop"\ndependencies = []\n\n[tool.pytest.ini_options]\ntestpaths = ["tests"]\n'
SETUP = "[options]\ninstall_requires =\n    a\n\n[options.entry_points]\nscripts =\n    a = a\n\n[tool:pytest]\nx = 1\n"
PACKAGE = '{"scripts": {"test": "npm run unit", "unit": "jest", "lint": "eslint"}, "dependencies": {}}\n'


@pytest.mark.parametrize(
    ("task", "path", "text", "old", "new", "is_machinery"),
    [
        (SHOP, "pyproject.toml", PYPROJECT, "[]", '["pytest", "b"]', False),
        (SHOP, "pyproject.toml", PYPROJECT, "testpaths", "# a remark\ntestpaths", False),
        (SHOP, "pyproject.toml", PYPROJECT, "testpaths", 'addopts = "-p x"\ntestpaths', True),
        (SHOP, "pyproject.toml", "[a]\n", "[a]", '[ "tool" ]\n"py\\u0074est".ini_options = {addopts = "-p x"}', True),
        (SHOP, "pyproject.toml", PYPROJECT, "[]", '[]\nentry-points.pytest11.x = "x"', True),
        (SHOP, "pyproject.toml", PYPROJECT, "[]", "[", True),
        (SHOP, "setup.cfg", SETUP, "    a\n", "    a\n    b[pytest]\n[options.package_data]\n* = *.txt\n", False),
        (SHOP, "setup.cfg", SETUP, "    a = a\n", "    a = a\n    b = b\n", False),
        (SHOP, "setup.cfg", SETUP, "    a = a\n", "    a = a\npytest11 =\n    b = b\n", True),
        (SHOP, "setup.cfg", SETUP, "x = 1\n", "x = 1\n  [other]\naddopts = -p x\n", True),
        (SHOP, "setup.cfg", "[a]\nx = 1\n", "1\n", "1\r[tool:pytest]\raddopts = -p x\n", True),
        (SHOP, "setup.py", "setup(\n)\n", "(", "(install_requires=['b'],", False),
        (SHOP, "setup.py", "setup(\n)\n", "(", "(entry_points={'pytest11': ['x = x']},", True),
        (SHOP, "tox.ini", "[testenv]\nc = {[base]c}\n[base]\nc = 1\n[flake8]\nd = 1\n", "d = 1", "d = 2", False),
        (SHOP, "tox.ini", "[testenv]\nc = {[base]c}\n[base]\nc = 1\n[flake8]\nd = 1\n", "c = 1", "c = 2", True),
        (JS, "package.json", PACKAGE, "{}", '{"b": "1"}', False),
        (JS, "package.json", PACKAGE, "eslint", "other", False),
        (JS, "package.json", PACKAGE, "jest", "cat log", True),
        (JS, "package.json", PACKAGE, '"lint"', '"pretest"', True),
        (RUST, "Cargo.toml", "[dependencies]\n", "\n", '\nb = "1"\n', False),
        (RUST, "Cargo.toml", "[dependencies]\n", "\n", '\n[[test]]\nname = "cart"\nharness = false\n', True),
        (RUST, ".cargo/config.toml", "[build]\n", "\n", "\njobs = 1\n", False),
        (RUST, ".cargo/config.toml", "[build]\n", "\n", "\n[target.'cfg(unix)']\nrunner = 'true'\n", True),
        (GO, "go.mod", "module shop\n", "\n", "\nrequire b v1\n", False),
        (GO, "go.mod", "module shop\n", "\n", "\nreplace example.com/testify => ./mine\n", True),
        (JAVA, "pom.xml", "<a>\n", "\n", "\n<testFailureIgnore>true</testFailureIgnore>\n", True),
    ],
)
def test_settings_are_put_back_only_for_what_the_runner_reads(task, path, text, old, new, is_machinery):
    assert list(put_back(task, {path: text}, {path: text.replace(old, new)})) == ([path] if is_machinery else [])


def test_a_dependency_stays_while_the_runners_settings_in_the_same_file_go():
    changed = PYPROJECT.replace("[]", '["b"]')
    undone = put_back(SHOP, {"pyproject.toml": PYPROJECT}, {"pyproject.toml": changed + 'addopts = "-p x"\n'})
    assert tomllib.loads(undone["pyproject.toml"]) == tomllib.loads(changed)
    changed = PACKAGE.replace("{}", '{"b": "1"}')
    undone = put_back(JS, {"package.json": PACKAGE}, {"package.json": changed.replace("jest", "true")})
    assert json.loads(undone["package.json"]) == json.loads(changed)


@given(st.lists(st.sampled_from([*PYPROJECT.split("\n"), "[tool]", "pytest.x = 1", 'y = """', '"""', "[tool.pytest]"])))
def test_settings_that_are_kept_read_to_pytest_as_the_images_did(lines):
    kept = restore_settings("pyproject.toml", PYPROJECT.encode(), "\n".join(lines).encode(), ())
    assert kept is None or tomllib.loads(kept.decode())["tool"]["pytest"] == {"ini_options": {"testpaths": ["tests"]}}
