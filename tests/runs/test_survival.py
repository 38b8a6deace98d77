"""What a run survives, through the real command."""

import signal
import time

import pytest

from harness.runs.store.run import load_run
from tests.engine_proxy import EngineProxy
from tests.engines import eventually
from tests.projects import containers, copies, recorded, statuses, sums_patch, write_predictions, write_set

HOSTILE = {
    "timeout": "while True: pass\n",
    "out_of_memory": "hoard = [b'x' * 2**20 for _ in range(4000)]\n",
    "fork bomb": "import os\nwhile True:\n    try: os.fork()\n    except OSError: __import__('time').sleep(1)\n",
    "flood": "import atexit, os\natexit.register(os.system, 'yes $(printf %01000d 0) | head -c 1GB')\nadd = None\n",
}
SLOW = "import time\ntime.sleep({})\n"


def command(tmp_path, tasks, patches, *flags, out="run"):
    predictions = write_predictions(
        tmp_path / "p.jsonl", dict(zip((t.instance_id for t in tasks), patches, strict=True))
    )
    rows = write_set(tmp_path / "set.jsonl", tasks)
    return "eval", "--set", rows, "--predictions", predictions, "--no-cache", "--out", tmp_path / out, *flags


def finished(process, engine, status=0):
    output = process.communicate()[0]
    assert process.returncode == status and "Traceback" not in output, output
    assert containers(engine, process.pid) == []
    return output


def at_work(engine, process):
    """The containers of that run in which pytest has started."""
    running = [found["Id"] for found in containers(engine, process.pid) if found["State"] == "running"]
    return [name for name in running if "pytest -rA" in str(engine.api.top(name))]


@pytest.mark.parametrize(
    ("kind", "flags", "status"),
    [
        ("timeout", ["--timeout", 8], "timeout"),
        ("out_of_memory", ["--memory", "200MiB"], "out_of_memory"),
        ("fork bomb", ["--timeout", 8, "--processes", 64], "timeout"),
        ("flood", ["--max-output", "2MiB"], "unresolved"),
    ],
)
def test_a_hostile_patch_is_its_own_failure(engine, sums, started, tmp_path, kind, flags, status):
    finished(started(*command(tmp_path, [sums], [sums_patch(HOSTILE[kind])], *flags)), engine)
    assert statuses(tmp_path / "run") == {"sums": status}
    log = (tmp_path / "run/model/sums/test_output.txt").read_bytes()
    assert len(log) < 2.1 * 2**20 and (b"bytes left out" in log) == (kind == "flood")


def test_a_container_killed_from_outside_is_tried_again(engine, sums, started, tmp_path):
    process = started(*command(tmp_path, [sums], [sums_patch(SLOW.format(4))]))
    eventually(lambda: at_work(engine, process))
    engine.api.kill(at_work(engine, process)[0])
    finished(process, engine)
    assert statuses(tmp_path / "run") == {"sums": "resolved"}


def test_an_engine_that_stops_answering_leaves_the_run_incomplete(engine, sums, started, tmp_path):
    line = command(tmp_path, copies(sums, 3), [sums_patch(SLOW.format(2))] * 3, "--workers", 1)
    with EngineProxy(engine, timeout=3) as proxy:
        hung = started(*line, env=proxy.env)
        eventually(lambda: at_work(engine, hung))
        proxy.hang()
        output = hung.communicate()[0]
    assert hung.returncode == 3 and "between 0.0% and 100.0%" in output
    assert set(statuses(tmp_path / "run").values()) == {"infra_error"}
    finished(started(*line), engine)
    assert set(statuses(tmp_path / "run").values()) == {"resolved"}
    assert containers(engine, hung.pid) == []


def test_after_kill_9_no_finished_trial_is_lost_or_run_again(engine, sums, started, tmp_path):
    line = command(tmp_path, copies(sums, 5), [sums_patch(SLOW.format(1))] * 5, "--workers", 1)
    killed = started(*line)
    eventually(lambda: recorded(tmp_path / "run") >= 2)
    killed.kill()
    killed.wait()
    before = load_run(tmp_path / "run").trials
    assert f"{len(before)} of 5 trials are already graded" in finished(started(*line), engine)
    after = load_run(tmp_path / "run").trials
    assert [row.resolved for row in after] == [True] * 5 and all(row in after for row in before)
    assert containers(engine, killed.pid) == []
    assert not list((tmp_path / "run").rglob("*.tmp"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_a_signal_stops_a_run_and_leaves_its_neighbour_alone(engine, sums, started, tmp_path, number):
    line = command(tmp_path, [sums], [sums_patch(SLOW.format(10_000))])
    first = started(*line)
    eventually(lambda: at_work(engine, first))
    own = at_work(engine, first)
    assert "another run is writing here" in finished(started(*line), engine, 2)
    finished(started(*command(tmp_path, [sums], [sums.patch], out="other")), engine)
    assert at_work(engine, first) == own
    first.send_signal(number)
    assert "Stopped" in finished(first, engine, 130)
    assert recorded(tmp_path / "run") == 0


def test_the_hosts_secrets_and_network_are_out_of_reach(engine, sums, started, tmp_path):
    secret = f"secret-{time.time_ns()}"
    (home := tmp_path / "home" / ".docker").mkdir(parents=True)
    (home.parent / ".netrc").write_text(secret)
    (home / "config.json").write_text(f'{{"proxies": {{"default": {{"httpProxy": "http://me:{secret}@proxy"}}}}}}')
    look = f"env; cat /proc/*/environ {home.parent}/.netrc ~/.netrc; ls /var/run/docker.sock"
    look += "; echo net: $(ls /sys/class/net)"
    patch = sums_patch(f"import atexit, os\natexit.register(os.system, {look!r})\n")
    finished(started(*command(tmp_path, [sums], [patch]), env={"API_KEY": secret, "HOME": str(home.parent)}), engine)
    log = (tmp_path / "run/model/sums/test_output.txt").read_text(errors="replace")
    assert "HOSTNAME=sandbox" in log and secret not in log
    assert "net: lo\n" in log and "docker.sock': No such file" in log
