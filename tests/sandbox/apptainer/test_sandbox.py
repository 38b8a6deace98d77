"""What Apptainer must do beyond the conformance suite."""

import os
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from harness import api
from harness.errors import InfraError, PermanentFault
from harness.runs.store.run import load_run
from harness.sandbox.apptainer import machine
from harness.sandbox.apptainer.images.folder import store_folder
from harness.sandbox.host import rootless
from harness.sandbox.protocol import ExternalFault
from harness.sandbox.settings import Limits
from tests.engines import connected, eventually
from tests.projects import copies, statuses, sums_patch, write_predictions, write_set
from tests.support import HARNESS, harness

ON_APPTAINER = {"HARNESS_ENGINE": "apptainer"}
# FUSE as distributions set it up, and the right to read our Python wherever that is. Neither outlasts the command.
AS_NOBODY = """mount -t tmpfs none "$0" && mknod -m 666 "$0/fuse" c 10 229 && mount --bind "$0/fuse" /dev/fuse &&
exec setpriv --reuid 65534 --regid 65534 --clear-groups --inh-caps +dac_read_search --ambient-caps +dac_read_search "$@"
"""


@pytest.fixture
def task(sums_on_apptainer):
    return sums_on_apptainer


@pytest.fixture
def start(apptainer, task):
    return lambda **limits: apptainer.start(task.image, Limits(**limits), lifetime=300)


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_a_sandbox_reaches_nothing_of_the_hosts(task, tmp_path):
    (tmp_path / "secret").touch()
    site = {"APPTAINER_BIND": tmp_path, "APPTAINERENV_KEY": "host-secret"}
    with (
        pytest.MonkeyPatch.context() as patch,
        connected("apptainer") as backend,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as neighbour,
    ):
        for name, value in site.items():
            patch.setenv(name, str(value))
        box = backend.start(task.image, Limits(), lifetime=300)
        assert box.exec(f"ls -A /home /sys; ls -d {Path.home()}/.cache/swe-harness 2>&-", timeout=30).text.split() == [
            "/home:", "/sys:", "devices",
        ]  # fmt: skip
        assert box.get(f"{tmp_path}/secret") is None and "host-secret" not in box.exec("env", timeout=30).text
        # Each would change nothing even if it were allowed.
        for refused in (
            "chmod 666 /dev/null",
            ": >> /proc/sys/kernel/core_pattern",
            "unshare -U true",
            "chroot / true",
        ):
            assert box.exec(refused, timeout=30).exit_code not in (0, 127), refused
        status = box.exec("cat /proc/1/status /proc/self/status", timeout=30).text
        assert status.count("Seccomp:\t2") == status.count("NoNewPrivs:\t1") == 2
        assert box.exec("echo /proc/[0-9]*", timeout=30).text.count("/proc/") == 3
        box.signal("kill -9 -1; kill -9 1; kill -INT 1")
        assert box.exec("true", timeout=30).ok and neighbour.poll() is None


def test_root_may_do_what_tests_expect_and_nothing_lasts(start):
    with start() as box:
        script = "touch /f; chmod 0 /f; echo a > /f; chown 5:5 /f; mkdir -m 0 /d; rm /usr/bin/git; cat /f; pwd; umask"
        assert box.exec(f"set -e; {script}", timeout=30).text == "a\n/testbed\n0022\n"
        assert box.exec("""rm -r tests && python -c 'import os; os.rename("/d", "/e")'""", timeout=30).ok
        folder = box.namespaces.folder
    with start() as box:
        assert box.exec("git --version && ! ls /f", timeout=30).ok
    eventually(lambda: not folder.exists())


def test_a_bash_that_is_a_script_is_not_started(start):
    with start() as box:
        assert box.exec("echo '#!/proc/self/exe' > /usr/local/bin/bash; chmod +x /usr/local/bin/bash", timeout=30).ok
        assert not box.exec("true", timeout=30).began


def test_a_lasting_excess_of_memory_or_processes_is_ended(start):
    with start(memory_mb=64, processes=32) as box:
        forks = "import os, time; hoard = b'x' * 2**25; os.fork(); os.fork(); time.sleep(1)"
        assert box.exec("python3", timeout=100, stdin=forks.encode()).ok and not box.ran_out_of_memory()
        hog = "import time; hoard = b'x' * 2**27; time.sleep(200)"
        assert box.exec("python3", timeout=100, stdin=hog.encode()).exit_code == 137 and box.ran_out_of_memory()
        shared = "import mmap, time; hoard = mmap.mmap(-1, 2**27); hoard[::4096] = bytes(2**15); time.sleep(200)"
        assert box.exec("python3", timeout=100, stdin=shared.encode()).exit_code == 137
        if not machine.counts_processes():
            assert box.exec("for _ in {1..40}; do sleep 200 & done; wait", timeout=100).exit_code == 137


def test_a_kill_by_the_jobs_own_limit_and_a_lost_file_system_are_our_faults(start, monkeypatch):
    with start() as box:
        with monkeypatch.context() as patch, pytest.raises(ExternalFault, match="the job ran out of memory"):
            patch.setattr(machine, "oom_kills", lambda: 2**62)
            box.require_resources()
        server = next(helper for helper in box.namespaces._helpers if "squash" in helper.name())
        server.kill()
        eventually(lambda: is_gone(server))
        with pytest.raises(InfraError):
            box.exec("cat /usr/bin/git", timeout=30)
        with pytest.raises(PermanentFault), box.no_faults_so_far():
            pass


def test_what_it_cannot_give_is_refused(apptainer, task, start, monkeypatch):
    monkeypatch.delenv("HARNESS_NETWORK_MODE", raising=False)
    for wanted, cause in (({"full_root": True}, "Docker or Podman"), ({"network": True}, "HARNESS_NETWORK_MODE")):
        with pytest.raises(PermanentFault, match=cause):
            apptainer.start(task.image, Limits(), lifetime=60, **wanted)
    with start() as box, pytest.raises(PermanentFault, match="only one user"):
        box.exec("true", timeout=30, user="nobody")
    monkeypatch.setattr(rootless, "has_fuse", lambda: False)
    with pytest.raises(PermanentFault, match="/dev/fuse"):
        start()


@pytest.mark.parametrize("victims", ["the run", "its whole job"])
def test_kill_9_leaves_nothing_that_the_next_run_does_not_clear(task, started, tmp_path, victims):
    (temporary := tmp_path / "tmp").mkdir()
    variables = ON_APPTAINER | {"APPTAINER_TMPDIR": str(temporary)}
    patch = sums_patch("import time\nopen('/begun', 'w')\ntime.sleep(999)\n")
    endless = write_predictions(tmp_path / "p.jsonl", {"sums": patch})
    line = "eval", "--set", write_set(tmp_path / "s.jsonl", [task]), "--out", tmp_path / "run", "--predictions"
    run = started(*line, endless, env=variables)
    eventually(lambda: list(temporary.glob("*/*/layer/upper/begun")), 120)
    family = psutil.Process(run.pid).children(recursive=True)
    job = [psutil.Process(run.pid), *family] if victims == "its whole job" else [psutil.Process(run.pid)]
    for end in (psutil.Process.suspend, psutil.Process.kill):
        for process in job:
            with suppress(psutil.NoSuchProcess):
                end(process)
    eventually(lambda: all(map(is_gone, family)))
    assert bool(list(temporary.glob("*/*/layer"))) == (victims == "its whole job")
    assert harness(*line, "gold", env=variables).returncode == 0 and not list(temporary.iterdir())


def test_an_agents_box_gives_its_patch(task, monkeypatch):
    monkeypatch.setenv("HARNESS_ENGINE", "apptainer")
    with api.Grader(api.TaskSet("sums", (task,)), cache=False) as grader, grader.environment("sums") as environment:
        assert environment.run("sleep 100", timeout=0.5).exit_code is None
        environment.run("sed -i 's/a - b/a + b/' sums.py; sleep 1000 &> /dev/null &")
        assert environment.grade().reward == 1


@pytest.mark.skipif(os.getuid() != 0, reason="needs root, to become another user")
def test_an_ordinary_user_gets_the_verdicts_and_the_run_records_what_was_not_enforced(apptainer, task):
    tasks = copies(task, 3)
    forks = "import subprocess\nchildren = [subprocess.Popen(['sleep', '99']) for _ in range(400)]\n"
    patches = {"sums-0": task.patch, "sums-1": sums_patch("# no\n", fixed=False), "sums-2": sums_patch(forks)}
    image = apptainer.images.inspect(task.image).id.removeprefix("sha256:")
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        (home / "devices").mkdir()
        copy = f"mkdir -p {home}/store/images && cp -r names {home}/store && cp -r images/{image} {home}/store/images"
        subprocess.run(f"{copy} && chown -R 65534 {home}", shell=True, cwd=store_folder(), check=True)
        line = ["eval", "--set", write_set(home / "s.jsonl", tasks), "--out", home / "run", "--warm", "--workers", "2"]
        line += ["--predictions", write_predictions(home / "p.jsonl", patches)]
        own = {"HOME": name, "HARNESS_CACHE": f"{name}/cache", "HARNESS_APPTAINER_DIR": f"{name}/store"}
        command = [
            "prlimit",
            "--nproc=600",
            "unshare",
            "--mount",
            "sh",
            "-c",
            AS_NOBODY,
            home / "devices",
            *HARNESS,
            *line,
        ]
        done = subprocess.run(command, env=os.environ | ON_APPTAINER | own, cwd=home, capture_output=True, text=True)
        assert done.returncode == 0 and "cannot enforce the limit on memory:" in done.stderr, done.stdout + done.stderr
        assert statuses(home / "run") == {"sums-0": "resolved", "sums-1": "unresolved", "sums-2": "unresolved"}
        environment = load_run(home / "run").info.environment
        assert (environment.unenforced, environment.limits.processes) == (["memory"], 300)
        assert "no enforced limit on memory" in harness("report", home / "run").stdout
