from harness.workflows.results.importing import Labels, import_run
from tests.runs.formats.harbor_jobs import atif, trial, write_job


def test_a_job_and_its_import_show_the_same_evidence(view, tmp_path):
    files = {"agent/trajectory.json": atif("I will <look>"), "verifier/test-stdout.txt": "no such service"}
    job = write_job(tmp_path / "job", [trial("a", 0), trial("b", 1)], files=files)
    import_run([job], None, tmp_path / "run", Labels())
    viewer = view(tmp_path)
    assert "terminus__m1" in viewer.text()
    for run in ("job", "run"):
        page = viewer.text("trial", run=run, id="a", arm="terminus__m1", trial=1)
        assert "I will <look>" in page and "no such service" in page
        assert "harness shell" not in page
        assert "It has no patch" in page
        page = viewer.text("task", run=run, id="a")
        assert "no such service" in page and "reward of 0" in page
