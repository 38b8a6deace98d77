"""One small repository, as a row of each sibling set."""

from tests.projects import ADD, DOUBLE, PYTEST, diff, make_task

SUMS = """EVENS = [2, 4]


def add(a, b):
    return a - b


def double(number):
    return 2 * number
"""
TEST_SUMS = "import sums\n\n\ndef test_double():\n    assert sums.double(3) == 6\n"
TEST_EVENS = """import pytest
import sums


@pytest.mark.parametrize("number", sums.EVENS)
def test_even(number):
    assert number % 2 == 0
"""
FILES = {"sums.py": SUMS, "conftest.py": "", "tests/test_sums.py": TEST_SUMS, "tests/test_evens.py": TEST_EVENS}
FIXED = SUMS.replace("a - b", "a + b")
WITH_BUG = SUMS.replace("2 * number", "number ** 2")
NEW_TEST = {"tests/test_sums.py": TEST_SUMS + "\n\ndef test_add():\n    assert sums.add(1, 2) == 3\n"}
EVENS = ["tests/test_evens.py::test_even[2]", "tests/test_evens.py::test_even[4]"]

_CONDA = "mkdir -p /opt/miniconda3/bin && echo 'conda() { :; }' > /opt/miniconda3/bin/activate"
_RUN_SCRIPT = '#!/bin/bash\nset -e\nIFS=, read -ra files <<< "$1"\necho "$GREETING" >&2\npytest "${files[@]}"\n'
_PARSER = """import json, re, sys
results = re.findall(r"(?m)^(\\S+::\\S+) ([A-Z]+)", open(sys.argv[1]).read())
json.dump({"tests": [{"name": name, "status": status} for name, status in results]}, open(sys.argv[3], "w"))
"""


def build(engine, folder):
    environment = PYTEST.model_copy(update={"install": (_CONDA,)})
    return make_task(engine, folder, FILES, {"sums.py": FIXED}, NEW_TEST, environment)


def change(sums, start=SUMS, **files):
    return diff(FILES | {"sums.py": start}, {"sums.py": sums, **files})


def rows(task):
    """By set, with that set's own columns."""
    shared = {"instance_id": "sums", "problem_statement": "It is wrong.", "image": task.image}
    classic = shared | task.model_dump(include={"base_commit", "patch", "test_patch"}) | {"repo": "a/testbed"}
    lists = {"FAIL_TO_PASS": [ADD], "PASS_TO_PASS": [DOUBLE]}
    all_tests = lists | {"PASS_TO_PASS": [DOUBLE, *EVENS]}
    install = {"test_cmd": "pytest -rA", "log_parser": "parse_log_pytest"}
    pro = {
        "fail_to_pass": repr([ADD]),
        "pass_to_pass": repr([DOUBLE, *EVENS]),
        "selected_test_files_to_run": '["tests/test_sums.py", "tests/test_evens.py"]',
        "before_repo_set_cmd": "git clean -fd\ngit checkout 0123abc -- tests/test_sums.py",
        "workdir": "/testbed",
    }
    smith = {
        "repo": "swesmith/mewwts__addict.75284f95",
        "patch": change(WITH_BUG),
        "FAIL_TO_PASS": [DOUBLE],
        "PASS_TO_PASS": EVENS,
    }
    return {
        "pro": classic | pro,
        "smith": shared | smith,
        "gym": classic | lists | {"repo": "pydantic/pydantic", "version": "2.7"},
        "rebench": classic | lists | {"install_config": install},
        "rebench-v2": classic | all_tests | {"install_config": install | {"base_image_name": "python"}},
        "live": classic | all_tests | {"test_cmds": ["pytest -rA"], "log_parser": "pytest"},
    }


def pro_checkout(folder, instance_id="sums", run_script=_RUN_SCRIPT, parser=_PARSER):
    files = {
        f"run_scripts/{instance_id}/run_script.sh": run_script,
        f"run_scripts/{instance_id}/parser.py": parser,
        f"dockerfiles/base_dockerfile/{instance_id}/Dockerfile": "FROM x\nENV GREETING=hello \\\n    OTHER=1\n",
        f"dockerfiles/instance_dockerfile/{instance_id}/Dockerfile": 'FROM y\nENV PYTEST_ADDOPTS="--tb=short -v"\n',
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return str(folder)
