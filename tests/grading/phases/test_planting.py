import os
import subprocess

from harness.grading.phases.planting import plant
from harness.tasks.bug import PlantedBug
from tests.projects import commit, diff


def test_the_working_code_leaves_no_bytecode(tmp_path):
    working = {"m.py": "x = 1\n", "a b/m.py": "x = 1\n", "m2.py": ""}
    commit(tmp_path, working)
    for name in ("__pycache__/m", "a b/__pycache__/m", "__pycache__/m2"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.cpython-311.pyc").touch()
    bug = PlantedBug(patch=diff(working, {"m.py": "x = 2\n", "a b/m.py": "x = 2\n"}))
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    subprocess.run(["bash", "-c", plant(bug)], cwd=tmp_path, env=env, check=True)
    assert [file.name for file in tmp_path.rglob("*.pyc")] == ["m2.cpython-311.pyc"]
