import pytest

from harness.agents.box import open_box
from harness.agents.record import AgentRecord
from harness.agents.shell import BoxWrecked
from harness.errors import InfraError
from harness.grading.workspace import place_inputs, place_outputs
from harness.runs.store.work import AgentWork, store_work, stored_work
from harness.sandbox.settings import Limits
from harness.tar import File
from tests.agents.boxes import sh
from tests.projects import with_assertions

NAMES = ("kept", "edited", "gone", "file", "folder/a", "linked", "tool", "same", "caf\udce9")
INPUTS = {name: File(b"1\n") for name in NAMES} | {".gitignore": File(b"out/\n"), "large": File(bytes(2**20))}
EDITS = r"""
echo 2 >> edited; rm -r gone file folder $'caf\351'; mkdir file empty out dist; echo 1 > folder; echo 1 > file/a
echo 1 > out/report; seq 99999 | gzip > dist/a.tar.gz; cp edited edited.orig; chmod 4750 tool; chmod 700 . empty
ln linked hard; ln -s /etc outside; mkfifo pipe; chown 1000:1000 edited; touch -d 1999-01-01 out/report
for name in 'a b' -rf '*' $'new\nline' $'\351' "$(printf 'n%.0s' {1..255})"; do echo 1 > "./$name"; done
cp -p same /tmp/same; echo 2 > same; touch -r /tmp/same same
git init -q; git add -A; git -c user.name=a -c user.email=a@b commit -qm work
python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind("socket")' || true
"""
TREE = r"""cd /workspace; git log --oneline
find . ! -type s -printf '%p %y %m %U %l %Ts\n' -type f -printf '%p %n\n' -exec md5sum {} + | sort"""


@pytest.fixture
def task(sums):
    return with_assertions(sums, inputs=INPUTS)


@pytest.fixture
def box(engine, base_image, task):
    with open_box(engine, base_image, task, Limits(), lifetime=600) as box:
        yield box


def test_a_fresh_container_gets_the_workspace_as_the_agent_left_it(
    engine, base_image, task, box, tmp_path, monkeypatch
):
    monkeypatch.setattr("harness.agents.work.listing.PAGE_BYTES", 100_001)
    assert box.exec(EDITS, timeout=60).ok
    left = box.outputs()
    assert "large" not in left.entries
    record = AgentRecord(ending="finished", seconds=1)
    store_work(tmp_path, AgentWork.of(task, left.diff(INPUTS), record, (), left))
    with engine.start(base_image, Limits(), lifetime=600) as fresh:
        place_inputs(fresh, task, 60)
        place_outputs(fresh, task, stored_work(tmp_path).outputs, 60)
        assert sh(fresh, TREE) == sh(box.sandbox, TREE)


def test_more_than_can_be_carried_is_not_graded_in_part(box):
    box.exec("echo 1 > answer; truncate -s 600M film", timeout=60)
    with pytest.raises(InfraError, match="more than can be graded"):
        box.outputs()


def test_an_archive_that_the_agent_forged_is_its_own_failure(box):
    forge = "cp $(command -v tar) /tmp/tar; printf '#!/bin/sh\\n/tmp/tar -cPf - /etc/hostname' > $(command -v tar)"
    assert box.exec(forge, timeout=60).ok
    with pytest.raises(BoxWrecked, match="outside the workspace"):
        box.outputs()
