"""What is learned of a task's Python from its image."""

import pytest

from harness.grading.phases.preparation import prepare
from harness.grading.phases.script import read_phases
from harness.grading.verifiers.protocol import Answer
from harness.runs.settings import RunSettings
from harness.runs.worker import open_worker
from harness.sandbox.settings import Limits


@pytest.fixture
def box(engine, sums):
    with open_worker(RunSettings()) as worker:
        image = worker.grade(sums, Answer(sums.gold)).image
    with engine.start(image, Limits(), lifetime=300) as box:
        yield box


@pytest.mark.parametrize("known_shape", [True, False])
def test_a_pth_file_in_a_site_folder_is_read(box, sums, known_shape):
    made = prepare(box, sums, read_phases(sums) if known_shape else None, "not kept", 120, {})
    plant = f"echo 'import sys; print(sys.version_info[:2])' > {made.site_folders[0]}/mine.pth"
    assert str(made.python_version) in box.exec(f"{made.shell}\n{plant}; python -c ''", timeout=30).text


def test_python3_stands_in_for_python_and_an_image_may_have_neither(box, sums):
    def without(name):
        hide = f'for program in $(type -aP {name}); do mv "$program" "$program.hidden"; done'
        box.exec(hide, timeout=30)
        return prepare(box, sums, read_phases(sums), "not kept", 120, {})

    keep = 'real=$(realpath "$(type -P python)"); ln -sf "$real" "$(type -P python3)"'
    assert box.exec(keep, timeout=30).ok
    assert without("python").site_folders
    bare = without("python3")
    assert (bare.site_folders, bare.python_version) == ([], ())
