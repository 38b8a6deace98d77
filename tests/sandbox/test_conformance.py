"""What every engine must do."""

import hashlib
import json
import random
import select
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from docker import APIClient
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt

from harness.errors import InfraError
from harness.sandbox.docker import host
from harness.sandbox.docker.engine import Engine
from harness.sandbox.protocol import DiskLimitPassed, ExecResult
from harness.sandbox.retries import Retries
from harness.sandbox.settings import Limits
from tests.engine_proxy import EngineProxy
from tests.engines import connected, eventually
from tests.fault_proxy import Fault, FaultProxy

NOISE = random.Random(0).randbytes(700_000)


def test_exec_gives_the_status_and_both_outputs_in_order(box):
    assert box.exec("echo one; echo two >&2; printf 'three\\0\\377'; exit 7", timeout=30) == ExecResult(
        7, b"one\ntwo\nthree\0\xff"
    )


@pytest.mark.parametrize(("script", "status"), [("exit 255", 255), ("kill -9 $$", 137), ("no-such-program", 127)])
def test_a_failed_command_is_a_result(box, script, status):
    assert box.exec(script, timeout=30).exit_code == status


def test_variables_stay_text_and_last_for_one_command(box):
    value = "a 'b' $(c)\nd=é"
    assert box.exec('printf %s "$V"', timeout=30, env={"V": value}).text == value
    assert box.exec('printf %s "$V"; cat', timeout=30) == ExecResult(0, b"")


def test_stdin_arrives_whole_and_ends(box):
    data = NOISE * 4
    assert box.exec("sha256sum", timeout=60, stdin=data).text.split()[0] == hashlib.sha256(data).hexdigest()


def test_stdin_that_nobody_reads_blocks_nothing(box):
    # Podman now and then drops the end of the output along with the unread input. That is a fault, and is retried.
    retrying = Retrying(retry=retry_if_exception_type(InfraError), stop=stop_after_attempt(8), reraise=True)
    result = retrying(box.exec, "echo done", timeout=60, stdin=NOISE * 4)
    # Podman may add a complaint of its own.
    assert result.ok and result.output.startswith(b"done\n")


def test_files_go_in_and_come_out_unchanged(box):
    path = "/new folder/$(x) 'é'\n" + "n" * 150
    box.put({path: NOISE, "/new folder/empty": b""}, mode=0o750)
    assert box.get(path) == NOISE
    assert box.get("/new folder/empty") == b""
    assert box.exec("stat -c %a '/new folder/empty'", timeout=30).text == "750\n"


def test_get_gives_only_regular_files_within_the_limit(box):
    box.exec("mkfifo /pipe; head -c 2000000 /dev/zero > /large", timeout=30)
    assert [box.get(path) for path in ("/missing", "/etc", "/pipe", "/large")] == [None] * 4


def test_a_stream_talks_both_ways(box):
    with closing(box.stream('echo noise >&2; read -r line; echo "got $line"')) as stream:
        stream.write(b"ping\n")
        assert b"".join(iter(stream.read, b"")) == b"got ping\n"


def test_a_deadline_keeps_the_output_so_far_and_the_box_alive(box):
    assert box.exec("echo early; sleep 200", timeout=2) == ExecResult(None, b"early\n")
    assert box.exec("true", timeout=30).ok


def test_a_background_process_that_holds_stdout_does_not_hang_the_command(box):
    assert box.exec("sleep 200 & echo done; exit 3", timeout=100) == ExecResult(3, b"done\n")


def test_long_output_keeps_its_start_and_its_end(box):
    result = box.exec("echo first; yes 0123456789 | head -n 2000000; echo last", timeout=100)
    assert result.ok and result.truncated and len(result.output) < 2**20 + 100
    assert result.output.startswith(b"first\n") and result.output.endswith(b"0123456789\nlast\n")


def test_a_memory_hog_is_killed_and_told_from_other_kills(on):
    with on.start(memory_mb=64) as box:
        assert box.exec("kill -9 $$", timeout=30).exit_code == 137
        assert not box.ran_out_of_memory()
        assert box.exec("python3 -c 'b\"x\" * 2**29'", timeout=100).exit_code == 137
        assert box.ran_out_of_memory()


def test_processes_are_limited(on):
    count = """
import subprocess
started = []
try:
    while len(started) < 200: started.append(subprocess.Popen(["sleep", "100"], stdout=-3, stderr=-3))
except OSError: pass
print(len(started))
"""
    with on.start(processes=32) as box:
        assert 10 < int(box.exec("python3", timeout=100, stdin=count.encode()).text) < 32
    eventually(lambda: not on.exists(box.id))


def test_there_is_no_network_unless_it_is_asked_for(on, box, monkeypatch):
    monkeypatch.setenv("HARNESS_NETWORK_MODE", "host")
    with socket.create_server(("127.0.0.1", 0)) as server, on.start() as closed, on.start(network=True) as opened:
        knock = f": > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert opened.exec(knock, timeout=30).ok
        assert "Connection refused" in closed.exec(knock, timeout=30).text
    assert box.exec("ls /sys/class/net; getent hosts $HOSTNAME | cut -c 1-9", timeout=30).text == "lo\n127.0.0.1\n"


def test_the_hosts_variables_and_files_are_out_of_reach(on, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"proxies": {"default": {"httpsProxy": "host-secret"}}}))
    secrets = {"API_KEY": "host-secret", "ftp_proxy": "host-secret", "DOCKER_CONFIG": tmp_path}
    with connected(on.kind, **secrets) as engine, engine.start(on.image, Limits(), lifetime=60) as box:
        seen = box.exec("env; cat /proc/[0-9]*/environ", timeout=30).text
        assert "PATH=" in seen and "host-secret" not in seen
        assert box.get(str(tmp_path / "config.json")) is None
        assert engine.api.inspect_container(box.id)["Mounts"] == []


def test_capabilities_are_dropped(box):
    status = box.exec("cat /proc/self/status", timeout=30).text
    assert "CapEff:\t00000000000000fb" in status and "CapBnd:\t00000000000000fb" in status
    assert "NoNewPrivs:\t1" in status
    assert box.exec("touch /owned && chown 5:5 /owned", timeout=30).ok


def test_a_container_killed_from_outside_is_our_fault(on):
    with on.start() as box, ThreadPoolExecutor() as pool:
        running = pool.submit(box.exec, "touch /begun; sleep 200", timeout=200)
        eventually(lambda: box.get("/begun") is not None)
        on.engine.api.kill(box.id)
        with pytest.raises(InfraError):
            running.result()
        with pytest.raises(InfraError):
            box.exec("true", timeout=30)


def test_a_missing_image_is_not_pulled(on):
    with socket.create_server(("127.0.0.1", 0)) as registry:
        with pytest.raises(InfraError, match="create a container"):
            on.engine.start(f"127.0.0.1:{registry.getsockname()[1]}/missing:1", Limits(), lifetime=5)
        assert not select.select([registry], [], [], 0)[0]


@contextmanager
def another_run(on, lifetime):
    script = f"""
import sys
from harness.sandbox.registry import connect
from harness.sandbox.limits import Limits
with connect() as engine:
    print(engine.start({on.image!r}, Limits(), lifetime={lifetime}).id, flush=True)
    sys.stdin.read()
"""
    command = ["env", f"HARNESS_ENGINE={on.kind}", sys.executable, "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        container_id = run.stdout.readline().strip()
        assert container_id
        yield run, container_id


def test_a_container_expires_when_its_run_is_killed(on):
    with another_run(on, lifetime=1) as (run, container_id):
        run.kill()
    eventually(lambda: not on.exists(container_id))


def test_a_sweep_spares_a_run_until_it_dies(on, box):
    with another_run(on, lifetime=200) as (run, container_id):
        on.engine.sweep()
        assert on.exists(container_id)
        run.kill()
    on.engine.sweep()
    eventually(lambda: not on.exists(container_id))
    assert on.exists(box.id)


@contextmanager
def proxied(on):
    with EngineProxy(on.engine) as proxy, closing(Engine(APIClient(proxy.address))) as engine:
        try:
            yield proxy, engine, engine.start(on.image, Limits(), lifetime=100)
        finally:
            engine.api.timeout = 60
            proxy.resume()


def test_closing_the_engine_ends_commands_and_removes_only_its_own_containers(on, box):
    with proxied(on) as (_, engine, mine), ThreadPoolExecutor() as pool:
        running = pool.submit(mine.exec, "touch /begun; sleep 200", timeout=200)
        eventually(lambda: mine.get("/begun") is not None)
        engine.close()
        with pytest.raises(InfraError):
            running.result()
        with pytest.raises(InfraError, match="stopping"):
            engine.start(on.image, Limits(), lifetime=5)
    eventually(lambda: not on.exists(mine.id))
    assert on.exists(box.id)


def test_a_cancel_ends_one_threads_work_and_no_other(on, box):
    stop, retries, mine = threading.Event(), Retries(on.engine), []

    def work():
        mine.append(on.start())
        return mine[0].exec("touch /begun; sleep 200", timeout=200)

    def trial(job):
        with on.engine.cancellation.scope(stop):
            assert on.engine.cancellation.stopping is stop
            return job()

    with ThreadPoolExecutor() as pool:
        running = pool.submit(trial, lambda: retries.call(work))
        eventually(lambda: mine and mine[0].get("/begun") is not None)
        on.engine.cancellation.cancel(stop)
        with pytest.raises(InfraError):
            running.result()
    for job in (on.start, lambda: retries.call(work)):
        with pytest.raises(InfraError, match="cancelled"):
            trial(job)
    eventually(lambda: not on.exists(mine[0].id))
    assert len(mine) == 1 and on.engine.cancellation.stopping is on.engine.cancellation.closed
    assert retries.call(lambda: box.exec("true", timeout=30)).ok


def test_closing_the_engine_stops_every_block(on):
    engine, before, after = Engine(on.engine.api), threading.Event(), threading.Event()
    with engine.cancellation.scope(before):
        engine.close()
    with engine.cancellation.scope(after):
        assert before.is_set() and after.is_set()


@pytest.mark.parametrize("fault", ["hang", "cut"])
def test_an_engine_that_stops_answering_is_our_fault_and_not_a_timeout(on, fault):
    with proxied(on) as (proxy, engine, box):

        def break_it():
            eventually(lambda: box.get("/begun") is not None)
            engine.api.timeout = 1
            getattr(proxy, fault)()

        threading.Thread(target=break_it, daemon=True).start()
        with pytest.raises(InfraError, match="did not answer"):
            box.exec("touch /begun; sleep 200", timeout=200)
    eventually(lambda: not on.exists(box.id))


@pytest.mark.parametrize(
    ("kind", "side", "place", "script"),
    [
        ("cut", "output", rb"one\n", "echo one; echo two"),
        ("cut", "output", rb"two\n", "echo two; exit 137"),
        ("stall", "output", rb"two\n", "echo two"),
        ("stall", "output", rb"one\n", "echo one; head -c 300000 /dev/zero"),
        ("stall", "output", rb"one\n", "echo one; yes"),
        ("stall", "input", 10, "wc -c"),
        ("stall", "input", 50_000, "wc -c"),
        ("half cut", "input", 50_000, "wc -c"),
    ],
)
def test_a_stream_that_is_cut_or_stalls_is_our_fault(on, kind, side, place, script):
    with (
        FaultProxy(on.engine, Fault(None, kind, side, place)) as proxy,
        closing(Engine(APIClient(proxy.address))) as engine,
        engine.start(on.image, Limits(), lifetime=600) as box,
    ):
        engine.api.timeout = 3
        with pytest.raises(InfraError):
            box.exec(script, timeout=10_000, stdin=NOISE if side == "input" else b"")
        engine.api.timeout = 60
        assert proxy.fired


def test_a_quiet_command_is_not_taken_for_a_stall(on, monkeypatch):
    with on.start() as box:
        monkeypatch.setattr(on.engine.api, "timeout", 8)
        assert box.exec("sleep 4; wc -c; exec >&- 2>&-; sleep 3", timeout=200, stdin=NOISE) == ExecResult(
            0, b"700000\n"
        )


def test_a_script_may_be_long_and_leave_its_output_non_blocking(box):
    assert box.exec(f"wc -c <<< {'x' * 3_000_000}", timeout=100).text == "3000001\n"
    fill = "import os\nos.set_blocking(1, False)\nwhile True: os.write(1, bytes(2**16))"
    assert box.exec("exec python3 2>&-", timeout=100, stdin=fill.encode()).exit_code == 1


def test_a_box_without_its_shell_gives_a_result(on):
    with on.start() as box:
        assert box.exec("kill -9 -1", timeout=30).exit_code == 137
        assert box.exec("rm /usr/bin/bash", timeout=30).ok
        assert not box.exec("true", timeout=30).began


@pytest.mark.parametrize("measured_by", ["host", "engine"])
def test_a_container_that_passes_its_disk_limit_is_removed(on, measured_by, monkeypatch):
    if measured_by == "engine":
        monkeypatch.setattr(host, "size_of", lambda folders: None)
    with on.start(disk_mb=32) as box:
        with pytest.raises(DiskLimitPassed, match="32 MiB"):
            box.exec("head -c 100M /dev/zero > /big; sleep 300", timeout=300)
        eventually(lambda: not on.exists(box.id))
