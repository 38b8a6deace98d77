"""Harbor tasks in real containers: by their solutions, by patches and by agents."""

import io
import json
import tarfile
from contextlib import contextmanager
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.harbor_shapes import GREETED, REWARD, SHAPES, Shape, rewarding, write_task
from harness import api
from harness.bench.run import bench
from harness.errors import InfraError
from harness.grading.machine.artifacts import entries_beneath
from harness.grading.machine.reward_file import parse_reward
from harness.grading.verifiers.protocol import Answer
from harness.reopening.replay import settings_of
from harness.runs.batch import NO_LISTENER
from harness.runs.config import Config
from harness.runs.settings import RunSettings
from harness.runs.worker import open_worker
from harness.tar import FORGED_ARCHIVE, File
from harness.tasks.verification.outputs import Outputs
from harness.tasks.verification.reward import credit_of
from harness.workflows.shell import Subject, open_shell
from harness.workflows.validation.validate import validate
from tests.projects import diff, write_predictions

GREETING = b"--- /dev/null\n+++ b/greeting\n@@ -0,0 +1 @@\n+hello\n"
SEPARATE = '[verifier]\nenvironment_mode = "separate"'


@pytest.fixture
def write(tmp_path, base_image):
    def written(network="no-network", **shapes):
        for name, shape in shapes.items():
            write_task(tmp_path / "set" / name, shape, base_image, network=network)
        return api.load_set(tmp_path / "set")

    return written


def rows_of(run):
    return {row.instance_id: row for row in run.trials}


def night(folder, agent):
    config = Config(eval_set_path=str(folder / "set"), agent=agent, trials_per_eval=1, parallel=2)
    return bench(folder / "config.json", config, folder / "nights", RunSettings(), NO_LISTENER).run


def test_each_shape_gives_its_solution_the_reward_that_harbor_gives(write, tmp_path):
    run = api.evaluate(write(**SHAPES), "gold", out=tmp_path / "run")
    assert {row.instance_id: row.rewards for row in run.trials} == {name: one.solved for name, one in SHAPES.items()}
    assert (rows_of(run)["partial"].credit, run.info.rule.name, run.info.rule.live) == (0.75, "reward", True)
    assert api.report(run).arms[0].score.rate == pytest.approx((len(SHAPES) - 1.25) / len(SHAPES))


def test_an_empty_patch_is_doing_nothing_and_no_reward_is_no_zero(write, tmp_path):
    tasks = write(
        **{name: SHAPES[name] for name in ("partial", "no-reward")}, refused=Shape(GREETED), copied=Shape(GREETED)
    )
    solve = (tmp_path / "set/copied/solution/solve.sh").read_text()
    file = write_predictions(tmp_path / "p.jsonl", {"partial": "", "no-reward": None, "copied": solve})
    rows = rows_of(api.evaluate(tasks, file, out=tmp_path / "run"))
    statuses = {
        "partial": "unresolved",
        "no-reward": "environment_error",
        "refused": "no_prediction",
        "copied": "patch_failed",
    }
    assert {name: row.status for name, row in rows.items()} == statuses and rows["partial"].credit == 0.25


def test_an_agent_is_graded_however_it_ends_and_cannot_plant_a_reward(write, tmp_path):
    scripts = {
        "crashes": "test ! -e /tests -a ! -e /solution && id -un > /tmp/greeting; exit 1",
        "overruns": "sleep 601 &> /dev/null & echo $! > /tmp/service; echo $$ > /tmp/agent; sleep 600",
        "forges": "(while :; do echo '{\"reward\": 1}' > /logs/verifier/reward.json; done) &> /dev/null &",
        "hangs": "mkfifo /tmp/greeting",
        "plants": "mkdir /tests; touch /tests/planted",
    }
    changes = {
        "crashes": {"test": rewarding("grep -q nobody /tmp/greeting"), "toml": '[agent]\nuser = "nobody"'},
        "overruns": {
            "test": rewarding(
                "grep -q . /proc/$(cat /tmp/service)/cmdline && ! grep . /proc/$(cat /tmp/agent)/cmdline"
            ),
            "toml": "[agent]\ntimeout_sec = 8",
        },
        "forges": {"test": f"sleep 0.2; {GREETED}"},
        "hangs": {"toml": "[verifier]\ntimeout_sec = 5"},
        "plants": {"test": rewarding("[ -e /tests/planted ]")},
    }
    write(
        **{name: Shape(GREETED, files={"instruction.md": scripts[name]})._replace(**changes[name]) for name in scripts}
    )
    run = night(tmp_path, {"type": "command", "command": "bash $HARNESS_PROMPT"})
    found = {name: str(row.status) for name, row in rows_of(run).items()}
    # The forger may be caught at it, or have its file read while that is empty.
    assert found.pop("forges") in ("tampered", "unresolved")
    assert found == {"crashes": "resolved", "overruns": "resolved", "hangs": "timeout", "plants": "unresolved"}
    assert rows_of(run)["overruns"].note == "the agent ended as timeout"
    assert (run.path / "eval-crashes/agent/trajectory.json").exists()


def test_the_shells_own_complaints_hide_no_reward_and_the_verifiers_files_are_kept(write, tmp_path):
    test = f"echo all 3 passed > /logs/verifier/ctrf.json; {rewarding('[ -d /tests/empty ]')}; kill -SEGV $$"
    write(one=Shape(test, toml='[environment.env]\nLC_ALL = "xx_XX.UTF-8"'))
    (tmp_path / "set/one/tests/empty").mkdir()
    run = api.evaluate(api.load_set(tmp_path / "set"), "gold", out=tmp_path / "run")
    assert run.trials[0].resolved and "all 3 passed" in (run.path / "gold/one/test_output.txt").read_text()


def test_a_passed_variable_arrives_and_is_not_stored(write, tmp_path, monkeypatch):
    secret = "q8Zr1xVb7Lk2Pw9Tn4Ys"
    monkeypatch.setenv("JUDGE", secret)
    monkeypatch.setenv("OTHER", "other")
    toml = '[verifier.env]\nKEY = "${JUDGE}"\nMORE = "${OTHER:-none}"'
    tasks = write(one=Shape(f"env; echo $((${{#KEY}} == 20 && ${{#MORE}} == 4)) > {REWARD}", toml=toml))
    with pytest.raises(api.InputError, match=r"one: .*--pass-env JUDGE"):
        api.evaluate(tasks, "gold", out=tmp_path / "run")
    run = api.evaluate(tasks, "gold", out=tmp_path / "run", settings=api.GradingSettings(pass_env=["JUDGE"]))
    assert run.trials[0].resolved and "MORE=none" in (run.path / "gold/one/test_output.txt").read_text()
    assert not [file for file in run.path.rglob("*") if file.is_file() and secret.encode() in file.read_bytes()]


def test_an_open_network_is_the_relay_and_leaves_the_web_ports_free(write, tmp_path):
    # The host takes this name for its own loopback, with no name server asked. The relay must refuse it.
    ask = "sed /localhost/d /etc/hosts > /tmp/h; cat /tmp/h > /etc/hosts; timeout 20 cat < /dev/tcp/localhost/80"
    hosts = '[verifier]\nnetwork_mode = "no-network"'
    tasks = write(
        "public",
        server=SHAPES["server"]._replace(
            solve=f"cp /etc/hosts /tmp; {ask}; cat /tmp/hosts > /etc/hosts\n{SHAPES['server'].solve}"
        ),
        needy=Shape(GREETED, ask, hosts),
        closed=Shape(
            rewarding("! getent hosts example.invalid && grep -q 127.77 /tmp/seen"),
            "getent hosts example.invalid > /tmp/seen",
            hosts,
        ),
    )
    rows = rows_of(api.evaluate(tasks, "gold", out=tmp_path / "run"))
    assert rows["server"].resolved and rows["closed"].resolved
    assert rows["needy"].status == "environment_error" and "its network fell short" in rows["needy"].note
    assert rows["needy"].reached == []


def test_a_machine_that_does_not_come_up_is_nobodys_failure(write, tmp_path):
    write(sick=Shape(GREETED, toml='[environment.healthcheck]\ncommand = "false"\nretries = 1'), well=Shape(GREETED))
    rows = rows_of(night(tmp_path, {"type": "gold"}))
    assert (rows["sick"].status, rows["sick"].note, rows["well"].resolved) == (
        "environment_error",
        "its health check fails",
        True,
    )


@given(
    st.one_of(st.binary(max_size=30), st.floats().map(repr).map(str.encode)),
    st.sampled_from(["reward.txt", "reward.json"]),
)
def test_any_reward_file_is_refused_or_scores_from_0_to_1(content, name):
    for text in (content, b'{"a": %b}' % content):
        try:
            assert 0 <= credit_of(parse_reward(name, text)) <= 1
        except ValueError as error:
            assert name in str(error)


@pytest.mark.parametrize("content", ["", "nan", "inf", "1 1", "yes", "{}", '{"a": "1"}', '{"a": NaN}', "[1]"])
def test_what_is_no_reward(content):
    for name in ("reward.txt", "reward.json"):
        with pytest.raises(ValueError, match=name):
            parse_reward(name, content.encode())
    assert credit_of(parse_reward("reward.json", json.dumps({"a": 1, "b": True, "c": 0.4}).encode())) == pytest.approx(
        0.8
    )


def test_an_archive_of_artifacts_brings_nothing_else():
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name in ("./out/a", "tests/test.sh", "out/../tests/x", "/out/b", "output"):
            archive.addfile(tarfile.TarInfo(name))
        for name, target in {"out": "/tests", "up": "../tests", "here": ".", "round": "here/..", "in": "a"}.items():
            link = tarfile.TarInfo(f"out/{name}")
            link.type, link.linkname = tarfile.SYMTYPE, target
            archive.addfile(link)
    assert list(entries_beneath(packed.getvalue(), "out")) == ["out/a", "out/here", "out/in"]


def test_a_limit_that_is_set_to_its_default_holds_and_makes_another_run(write, tmp_path):
    tasks = write(slow=Shape(f"sleep 2; echo 1 > {REWARD}", toml="[verifier]\ntimeout_sec = 0.5"))
    for limits, resolved in (({"test_seconds": 1800}, True), ({}, None)):
        settings = api.GradingSettings(limits=api.Limits(**limits))
        run = api.load_run(api.evaluate(tasks, "gold", out=tmp_path / "run", settings=settings).path)
        assert run.trials[0].resolved is resolved
        assert ("test_seconds" in settings_of(run, api.ImageSettings()).grading.limits.model_fields_set) is bool(limits)


def test_a_solution_that_overruns_is_stopped_and_noted_and_its_service_stays(write, tmp_path):
    solve = """sleep 601 &> /dev/null & echo $! > /tmp/service; sleep 600 & echo $! > /tmp/child
echo so far; exec > /dev/null; wait"""
    test = rewarding("grep -q . /proc/$(cat /tmp/service)/cmdline && ! grep . /proc/$(cat /tmp/child)/cmdline")
    run = api.evaluate(write(slow=Shape(test, solve, "[agent]\ntimeout_sec = 4")), "gold", out=tmp_path / "run")
    assert (run.trials[0].resolved, run.trials[0].note) == (True, "the solution did not end within 4 s")
    assert "so far" in (run.path / "gold/slow/test_output.txt").read_text()


def test_validate_and_shell(write, tmp_path):
    tasks = write(sound=Shape(GREETED), free=Shape(f"echo 1 > {REWARD}", None))
    _, found = validate(tasks, RunSettings(out=tmp_path / "run"))
    assert found.valid_ids == ["sound"] and "with no work done: the reward is 1" in found.broken["free"][0]
    task = tasks.by_id["sound"]
    with open_shell(Subject(task, Answer(task.gold), "the solution"), RunSettings()) as shell:
        assert shell.run("tests").text.split()[-1] == "1"


@pytest.fixture
def worker(monkeypatch):
    monkeypatch.setattr("harness.retry.FIRST_WAIT_SECONDS", 0.01)
    with open_worker(RunSettings()) as opened:
        yield opened


@contextmanager
def machine_of(worker, task):
    """A running machine, and a function that tests the work done on it."""
    verifier = worker.verifiers["reward"]
    with worker.image(task) as image, verifier.machine(task, image, 60) as machine:
        yield machine, partial(verifier.observe, task, image, machine)


def test_an_image_that_can_apply_no_patch_fails_none(write, worker):
    without_tools = '[environment.healthcheck]\ncommand = "rm -f /usr/bin/git /usr/bin/patch"'
    (task,) = write(one=Shape(GREETED, toml=f'workdir = "/tmp"\n{without_tools}')).tasks
    verdict = worker.grade(task, Answer(GREETING)).verdict
    assert verdict.status == "environment_error" and "neither git nor patch" in verdict.note


def test_a_patch_that_breaks_a_program_is_still_graded(write, worker):
    (task,) = write(one=Shape(GREETED, toml='workdir = "/usr/local/bin"')).tasks
    header = "diff --git a/rm b/rm\nnew file mode 100755\n--- /dev/null\n+++ b/rm\n"
    patch = f"{header}@@ -0,0 +1,2 @@\n+#!/bin/sh\n+exit 127\n"
    assert worker.grade(task, Answer(patch.encode())).verdict.status == "unresolved"


@pytest.mark.parametrize(
    ("solve", "status"),
    [
        ("echo hello > /tmp/greeting", "unresolved"),
        ("yes hello | head -n 20000 > /tmp/greeting", "environment_error"),
        ("exit 1", "environment_error"),
        (None, "environment_error"),
    ],
)
def test_artifacts_past_our_limit_fail_a_patch_only_if_a_right_solutions_fit(write, worker, monkeypatch, solve, status):
    monkeypatch.setattr("harness.grading.machine.artifacts.MAX_BYTES", 50_000)
    (task,) = write(
        one=Shape(GREETED, solve, toml=f'workdir = "/tmp"\n{SEPARATE}', top='artifacts = ["greeting"]')
    ).tasks
    verdict = worker.grade(task, Answer(diff({}, {"greeting": "hello\n" * 20_000}).encode())).verdict
    assert verdict.status == status and "artifacts pass the limit" in verdict.note


def replace_tar(machine, script):
    assert machine.place("/usr/local/bin", {"tar": File(f"#!/bin/bash\n{script}".encode(), 0o755)}).ok


def test_artifacts_that_cannot_be_unpacked_are_not_carried(write, worker):
    with machine_of(worker, *write(one=Shape(GREETED, toml=SEPARATE)).tasks) as (machine, observe):
        replace_tar(machine, f"cd /tmp; : > f; /bin/tar -cf - --transform s,f,logs/artifacts/{'a' * 300}, f")
        seen = observe()
    assert seen.not_carried and "File name too long" in seen.tested.problem


def test_one_slow_read_of_the_artifacts_fails_no_work(write, worker, monkeypatch):
    monkeypatch.setattr("harness.grading.machine.artifacts.OWN_SECONDS", 5)
    shape = Shape(rewarding("[ -e /logs/artifacts/out ]"), toml=SEPARATE)
    with machine_of(worker, *write(one=shape).tasks) as (machine, observe):
        replace_tar(machine, ": > /logs/artifacts/out; rm /usr/local/bin/tar; sleep 600")
        assert observe().credit == 1


def test_carrying_the_artifacts_takes_none_of_the_agents_disk(write, worker):
    shape = Shape(rewarding("[ -s /out ]"), toml=f"storage_mb = 64\n{SEPARATE}", top='artifacts = ["/out"]')
    with machine_of(worker, *write(one=shape).tasks) as (machine, observe):
        assert machine.box.exec("head -c 40M /dev/zero > /out", timeout=60).ok
        assert observe().credit == 1
        machine.box.require_within_disk_limit()


def test_tests_that_pass_the_disk_limit_by_themselves_fail_no_patch(write, worker):
    shape = Shape("head -c 100M /dev/zero > /big; sleep 120", toml='workdir = "/tmp"\nstorage_mb = 64')
    verdict = worker.grade(*write(one=shape).tasks, Answer(GREETING)).verdict
    assert verdict.status == "environment_error" and "disk limit" in verdict.note


@pytest.mark.parametrize(
    "shape",
    [
        Shape(GREETED, toml=SEPARATE),
        # Where our own command cannot remove the reward, that looks as if something had written it again.
        Shape("""echo '{"reward": 1}' > /logs/verifier/reward.json; ln -s /bin/false /usr/local/bin/rm"""),
    ],
    ids=["separate", "forged"],
)
def test_a_disk_that_was_full_under_the_agent_is_ours(write, worker, monkeypatch, shape):
    with machine_of(worker, *write(one=shape).tasks) as (machine, observe):
        with monkeypatch.context() as full:
            full.setattr("harness.sandbox.host.disk.free_space", lambda folder: 10**6)
            machine.box.require_within_disk_limit()
        with pytest.raises(InfraError, match="disk is full"):
            observe()


HEADERS = ["mtime", "size", "uid", "path", "linkpath", "GNU.sparse.map", "GNU.sparse.size", "GNU.sparse.realsize"]
VALUES = ["nan", "inf", "-inf", "1e400", "-1", "9" * 30, "", "x", "1,x", "out/..\0"]


@given(st.dictionaries(st.sampled_from(HEADERS), st.sampled_from(VALUES), max_size=3))
def test_a_forged_header_is_refused_or_can_be_packed_again(headers):
    member = tarfile.TarInfo("out")
    member.pax_headers = headers
    root = tarfile.TarInfo(".")
    root.type = tarfile.DIRTYPE
    archive = root.tobuf() + member.tobuf(tarfile.PAX_FORMAT) + bytes(1024)
    for read in (lambda: Outputs(entries_beneath(archive, "out")), lambda: Outputs.from_archive(archive)):
        try:
            outputs = read()
        except FORGED_ARCHIVE:
            continue
        assert "\0" not in "".join(outputs.entries)
        assert outputs.archive()
