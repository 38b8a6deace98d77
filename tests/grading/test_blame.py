"""A patch cannot make its failure ours, and no fault of ours becomes its failure."""

import uuid
from contextlib import contextmanager

import pytest

from harness import api
from harness.files import cache_dir
from harness.grading.phases.warming import layer_name, with_checksums
from harness.grading.settings import GradingSettings
from harness.grading.verifiers.protocol import Answer
from harness.logs import RUN_LOG, run_log
from harness.runs.settings import RunSettings
from harness.runs.worker import open_worker
from harness.sandbox import retries
from harness.sandbox.docker import host
from harness.sandbox.settings import Limits
from harness.tar import File, pack
from tests.fault_proxy import Fault, FaultProxy
from tests.projects import QUICK_TESTS, SUMS, quick_task, statuses, sums_patch, with_tests, write_predictions, write_set
from tests.support import harness

RIGHT, WRONG = sums_patch("# another way\n"), sums_patch("# no fix\n", fixed=False)
# The wrapper is the oldest process after the container's first.
WRAPPER = "w=$(ls /proc | grep -x '[0-9]*' | sort -n | sed -n 2p);"
FAKE = "rm -f {0}; printf '#!/bin/sh\\n{1}\\n' > {0}; chmod +x {0}"
FULL_DF = FAKE.format("/usr/local/bin/df", "echo Mounted on; echo overlay 100 100 0 100%% /")


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("harness.retry.FIRST_WAIT_SECONDS", 0.01)


@pytest.fixture
def task(sums):
    return quick_task(sums)


@pytest.fixture
def remote(monkeypatch):
    """As with an engine on another machine, whose disk and cgroups cannot be read from here."""
    monkeypatch.setattr(host, "engine_root", lambda info: None)
    monkeypatch.setattr(host, "oom_kills", lambda container, pid: None)


def running(script, fixed=False):
    return sums_patch(f"__import__('os').system({script!r})\n", fixed=fixed)


def grade(task, patch, warm=False, **limits):
    return api.grade(task, patch, GradingSettings(warm=warm, limits=Limits(**limits)))


@contextmanager
def disturbed(engine, fault, timeout=60):
    with FaultProxy(engine, fault, timeout) as proxy, pytest.MonkeyPatch.context() as patch:
        for name, value in proxy.env.items():
            patch.setenv(name, value)
        yield proxy
        assert proxy.fired


@pytest.mark.parametrize(
    "script",
    [
        "kill -9 -1",
        WRAPPER + "kill -9 $w",
        WRAPPER + "kill $w",
        WRAPPER + "sleep 600 > /proc/$w/fd/2 < /proc/$w/fd/0 &",
        WRAPPER + "yes > /proc/$w/fd/2 &",
        "yes &",
        "printf '%032d000' 0",
        FULL_DF,
        "; ".join(FAKE.format(f"/usr/bin/{name}", "exit 137") for name in ("cat", "head", "tar", "sleep", "bash")),
        "ln -sf dash /usr/bin/bash",
        "rm -rf /bin /usr/bin /dev/null",
    ],
)
def test_a_wrong_patch_that_attacks_the_box_is_still_unresolved(sums, script):
    assert grade(quick_task(sums, junit=True), running(script), output_mb=1).status == "unresolved"


@pytest.mark.parametrize("status", [124, 125, 126, 127, 128, 137, 143, 255])
def test_no_exit_status_is_taken_for_the_engines(task, status):
    with open_worker(RunSettings(grading=GradingSettings(warm=False))) as worker:
        graded = worker.grade(task, Answer(sums_patch(f"raise SystemExit({status})\n").encode()))
    assert (graded.verdict.status, graded.evidence.facts.exit_code) == ("unresolved", status)


@pytest.mark.parametrize(
    "script",
    ["kill -STOP -1", WRAPPER + "kill -STOP $w", "exec >&- 2>&-; sleep 600", "mv /usr/bin/bash /usr/bin/b; sleep 600"],
)
def test_a_patch_that_is_really_at_work_at_the_deadline_times_out(task, script):
    assert grade(task, running(script), test_seconds=4).status == "timeout"


@pytest.mark.slow
@pytest.mark.parametrize(
    "script",
    [
        # These run in the install, so that later phases meet the damage.
        FAKE.format("/usr/bin/bash", "exit 0"),
        "rm /etc/passwd; mkdir /etc/passwd",
        # The container's first process dies with its tracer, where the kernel allows one.
        "python -c 'import ctypes, time; c = ctypes.CDLL(None); c.ptrace(16, 1, 0, 0); time.sleep(1);"
        "c.ptrace(0x4200, 1, 0, 1 << 20)'",
    ],
    ids=["bash", "passwd", "init"],
)
def test_a_fault_that_comes_with_one_patch_alone_is_that_patchs(sums, script):
    verdict = grade(quick_task(sums, setup=["python -c 'import sums'"]), running(script))
    assert verdict.status == "unresolved"
    assert "only with this patch" in verdict.note or "unable to run" in verdict.note or "ptrace" in script


def test_a_patch_that_spoils_its_container_gets_no_second_try(sums):
    verdict = grade(quick_task(sums, setup=["python -c 'import sums'"]), running("rm /usr/bin/bash"))
    assert (verdict.status, verdict.note) == ("unresolved", "it left its container unable to run another command")


@pytest.mark.parametrize(
    "place", [rb"PASSED quick::add", rb"quick::double\n", rb"(?s)quick::double\n.*?[0-9a-f]{34}", rb"another way"]
)
def test_a_cut_that_the_gold_patch_meets_too_or_that_comes_before_any_code_ran_is_ours(engine, task, place):
    with disturbed(engine, Fault(None, "cut", "input" if b"way" in place else "output", place, times=100)):
        verdict = grade(task, RIGHT)
    assert (verdict.status, verdict.resolved, verdict.credit) == ("infra_error", None, None)


def test_a_cut_that_lasts_through_every_retry_and_then_mends_is_not_the_patchs(engine, task):
    with disturbed(engine, Fault(None, "cut", "output", rb"quick::double\n", times=retries.ATTEMPTS)):
        assert grade(task, RIGHT).resolved is not False


def test_a_stall_that_blocks_a_talkative_suite_is_noticed_long_before_the_deadline(engine, task):
    talkative = sums_patch("print('talk\\n' * 4_000_000)\n")
    with disturbed(engine, Fault(None, "stall", "output", rb"talk\n"), timeout=8):
        assert grade(task, talkative, test_seconds=10_000).resolved


def test_a_gold_check_that_was_disturbed_is_not_remembered(engine, task):
    crashing = sums_patch("raise SystemExit(1)\n").encode()
    fault = Fault(None, "cut", "output", rb"PASSED quick::", times=retries.ATTEMPTS)
    with disturbed(engine, fault), open_worker(RunSettings(grading=GradingSettings(warm=False))) as worker:
        assert [worker.grade(task, Answer(crashing)).verdict.status for _ in range(2)] == ["infra_error", "unresolved"]


@pytest.mark.parametrize(
    "code",
    [
        "open('/tmp/big', 'wb').write(bytes(80 * 2**20))",
        "[open(f'/tmp/{n}', 'wb').write(bytes(2**20)) for n in range(200)]; __import__('time').sleep(600)",
        "held = __import__('tempfile').TemporaryFile(); held.write(bytes(200 * 2**20)); __import__('time').sleep(600)",
        "open('/etc/hostname', 'ab').write(bytes(80 * 2**20))",
    ],
    ids=["and ends", "and goes on", "unlinked", "in a file that the engine mounts"],
)
def test_passing_the_disk_limit_is_the_patchs_failure(task, code):
    verdict = grade(task, sums_patch(code + "\n"), disk_mb=64)
    assert verdict.status == "unresolved" and "disk limit of 64 MiB" in verdict.note


def test_the_disk_flag_and_a_limit_that_the_gold_patch_passes_too(sums, tmp_path):
    task = quick_task(sums, command="head -c 40M /dev/zero > big; python -S tests/quick.py")
    files = "--set", write_set(tmp_path / "set.jsonl", [task]), "--predictions"
    line = "eval", *files, write_predictions(tmp_path / "p.jsonl", {"sums": RIGHT}), "--no-warm"
    assert harness(*line, "--disk", "32MiB", "--out", tmp_path / "run").returncode == 3
    assert statuses(tmp_path / "run") == {"sums": "environment_error"}
    assert "--disk" in harness(*line, "--disk", "1MiB").stderr


def test_a_disk_that_is_full_for_other_reasons_is_ours(task, monkeypatch):
    assert grade(task, WRONG).status == "unresolved"
    monkeypatch.setattr("harness.sandbox.host.disk.free_space", lambda folder: 10**6)
    verdict = grade(task, WRONG)
    assert verdict.status == "infra_error" and "disk is full" in verdict.note


def test_a_remote_engine_is_not_fooled_either(task, remote):
    assert grade(task, running(FULL_DF)).status == "unresolved"
    assert grade(task, sums_patch("hoard = b'x' * 2**29\n"), memory_mb=128).status == "out_of_memory"


def test_a_test_command_may_be_longer_than_an_argument(sums):
    words = " ".join(f"word-{number}" for number in range(30_000))
    assert grade(quick_task(sums, command=f"python -S tests/quick.py {words}"), RIGHT).resolved


@pytest.mark.parametrize(("mebibytes", "status"), [(3, "resolved"), (65, "unresolved")])
def test_a_junit_report_may_pass_the_limit_on_a_log(sums, mebibytes, status):
    pad = f"__import__('atexit').register(lambda: open('report.xml', 'a').write(' ' * {mebibytes} * 2**20))\n"
    verdict = grade(quick_task(sums, junit=True), sums_patch(pad), output_mb=1)
    assert verdict.status == status and (verdict.resolved or "limit of 64 MiB" in verdict.note)


@pytest.mark.parametrize(
    "damage",
    [lambda data: bytes(len(data)), lambda data: data[:1500], lambda data: data.replace(b"== 3", b"== 4")],
    ids=["zeros", "cut short", "one byte"],
)
def test_a_damaged_preparation_is_made_again(task, damage, monkeypatch, tmp_path):
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path))
    assert grade(task, RIGHT).resolved
    (entry,) = cache_dir().glob("preparations-*/*")
    entry.write_bytes(damaged := damage(entry.read_bytes()))
    assert grade(task, RIGHT).resolved and entry.read_bytes() != damaged


@pytest.mark.slow
def test_a_damaged_warm_layer_is_made_again(engine, sums, tmp_path):
    tests = {"tests/quick.py": "import colorsys\n" + QUICK_TESTS}
    task = with_tests(quick_task(sums), tests, SUMS, "python -S tests/quick.py", instance_id=uuid.uuid4().hex)
    image = engine.image_id(task.image)
    name = layer_name(task, image)
    compile_it = "python -c 'import colorsys, py_compile; print(py_compile.compile(colorsys.__file__))'"
    with engine.start(image, Limits(), lifetime=60) as box:
        path = box.exec(compile_it, timeout=60).text.strip()
        bytecode = box.get(path)
    engine.images.add_layer(image, with_checksums(pack({path: File(bytecode)})), name)
    sound = engine.image_id(name)
    with engine.start(sound, Limits(), lifetime=60) as box:
        box.put({path: bytecode[:40]})
        engine.api.commit(box.id, *name.split(":"))
    damaged = engine.image_id(name)
    try:
        with run_log(tmp_path):
            assert grade(task, RIGHT, warm=True).resolved
        assert "is damaged, and is dropped" in (tmp_path / RUN_LOG).read_text()
        assert engine.image_id(name) not in (damaged, None)
    finally:
        for made in filter(engine.image_id, (name, damaged, sound)):
            engine.api.remove_image(made, force=True)
