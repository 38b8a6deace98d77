import pytest

from harness.errors import InputError
from harness.grading.status import Status
from harness.runs.shards import merge
from harness.runs.store.records import Arm, Rule, RunInfo, SetInfo, TaskInfo, TrialRecord
from harness.runs.store.run import Run


def only_part(path, folder):
    tasks = SetInfo.from_infos("set", [TaskInfo(instance_id="t")])
    info = RunInfo(set=tasks, arms=[Arm(name="m")], rule=Rule(name="strict"), shard=(1, 1), whole_set=tasks.hash)
    row = TrialRecord(instance_id="t", arm="m", trial=1, status=Status.RESOLVED, resolved=True, folder=folder)
    Run(path, info, [row]).save()
    return path


@pytest.mark.parametrize("folder", ["link", "../private", "../part/own"])
def test_a_part_cannot_lead_the_merge_out_of_its_folder(tmp_path, folder):
    part = only_part(tmp_path / "part", folder)
    for place in (tmp_path / "private", part / "own"):
        place.mkdir()
        (place / "notes.txt").write_text("not for sharing")
    (part / "link").symlink_to(tmp_path / "private")
    with pytest.raises(InputError, match="outside the run"):
        merge([part], tmp_path / "merged")
    assert not (tmp_path / "merged").exists()
