from harness.agents.work import artifacts
from harness.agents.work.artifacts import collect_artifacts
from harness.redaction import hide

SECRET = "a-password-3f9a1c7e5b"
FILES = f"""mkdir -p 'my logs/deep' /tmp/out; echo {SECRET} > 'my logs/deep/a.log'; echo b > /tmp/out/b
ln -s /etc/passwd link.log; ln -s /etc /tmp/out/etc; mkfifo /tmp/out/pipe; head -c 2000 /dev/zero > core"""


def test_only_plain_files_leave_within_the_limit_and_without_secrets(desk, monkeypatch):
    monkeypatch.setattr(artifacts, "MAX_BYTES", 1000)
    hide(SECRET)
    box = desk.box
    assert box.exec(FILES, timeout=60).ok
    patterns = ["my logs/**/*.log", "*.log", "/tmp/out", "/tmp/out/*", "core", "missing", "$(touch /tmp/out/ran)"]
    taken, (note,) = collect_artifacts(box.sandbox, box.workdir, patterns)
    contents = {path: file.content for path, file in taken.files.items()}
    assert contents == {"testbed/my logs/deep/a.log": b"*" * len(SECRET) + b"\n", "tmp/out/b": b"b\n"}
    assert "1 artifact(s) left out" in note and "/testbed/core" in note


def test_no_match_is_no_fault_and_a_fault_is_only_noted(desk):
    taken, notes = collect_artifacts(desk.box.sandbox, desk.box.workdir, ["nothing*"])
    assert (taken.files, notes) == ({}, [])
    assert "could not be collected" in collect_artifacts(desk.box.sandbox, "/gone", ["*"])[1][0]
