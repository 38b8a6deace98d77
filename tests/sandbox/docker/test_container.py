"""What Docker and Podman must do beyond the conformance suite, seen through their API or a proxy in front of it."""

import json
import random
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from docker import APIClient

from harness.errors import InfraError
from harness.sandbox.docker.engine import Engine
from harness.sandbox.protocol import DiskLimitPassed, ExecResult
from harness.sandbox.settings import Limits
from tests.engine_proxy import EngineProxy
from tests.engines import KINDS, connected, eventually
from tests.fault_proxy import Fault, FaultProxy

pytestmark = pytest.mark.parametrize("on", KINDS, indirect=True)
NOISE = random.Random(0).randbytes(700_000)


def exists(on, container_id):
    return bool(on.backend.api.containers(all=True, filters={"id": container_id}))


def test_nothing_is_mounted_and_dockers_proxies_are_not_passed_on(on, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"proxies": {"default": {"httpsProxy": "host-secret"}}}))
    with connected(on.kind, DOCKER_CONFIG=tmp_path) as engine:
        with engine.start(on.image, Limits(), lifetime=60) as box:
            seen = box.exec("env; cat /proc/[0-9]*/environ", timeout=30).text
            assert "PATH=" in seen and "host-secret" not in seen
            assert engine.api.inspect_container(box.id)["Mounts"] == []
        eventually(lambda: not exists(on, box.id))
        with pytest.raises(InfraError, match="create a container"):
            engine.start("swe-harness/missing:1", Limits(), lifetime=5)


def test_a_kill_for_memory_that_it_outlived_is_not_why_it_was_lost(on, monkeypatch):
    monkeypatch.setattr("harness.sandbox.docker.container._DYING_SECONDS", 1)
    with on.start(memory_mb=64) as box:
        assert box.exec("python3 -c 'b\"x\" * 2**29'; sleep 5", timeout=100).ok
        on.backend.api.remove_container(box.id, force=True)
        with pytest.raises(InfraError):
            box.exec("true", timeout=30)


def test_capabilities_are_dropped(box):
    status = box.exec("cat /proc/self/status", timeout=30).text
    assert "CapEff:\t00000000000000fb" in status and "CapBnd:\t00000000000000fb" in status
    assert "NoNewPrivs:\t1" in status
    assert box.exec("touch /owned && chown 5:5 /owned", timeout=30).ok


def test_a_command_may_open_as_many_files_as_the_engine_allows(box):
    soft, hard = map(int, box.exec("ulimit -Sn; ulimit -Hn", timeout=30).text.split())
    assert soft == min(hard, 2**20)


def test_the_stores_folder_is_where_a_container_writes(on, box):
    name = uuid.uuid4().hex
    box.put({f"/{name}": b""})
    search = ["find", on.backend.images.folder, "-xdev", "-maxdepth", "5", "-name", name, "-print", "-quit"]
    assert subprocess.run(search, capture_output=True).stdout


def test_a_deleted_file_counts_against_the_disk_limit_while_it_is_open(on):
    """The engine's own count would miss it."""
    with on.start(disk_mb=32) as box, pytest.raises(DiskLimitPassed):
        box.exec("exec 5> /big; rm /big; head -c 40M /dev/zero >&5; sleep 300 &> /dev/null &", timeout=60)
        box.require_within_disk_limit()


def test_a_container_killed_from_outside_is_our_fault(on):
    with on.start() as box, ThreadPoolExecutor() as pool:
        running = pool.submit(box.exec, "touch /begun; sleep 200", timeout=200)
        eventually(lambda: box.get("/begun") is not None)
        on.backend.api.kill(box.id)
        with pytest.raises(InfraError):
            running.result()
        with pytest.raises(InfraError):
            box.exec("true", timeout=30)


@contextmanager
def another_run(on, lifetime):
    script = f"""
import sys
from harness.sandbox.registry import connect
from harness.sandbox.settings import Limits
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
    eventually(lambda: not exists(on, container_id))


def test_a_sweep_spares_a_run_until_it_dies(on, box):
    with another_run(on, lifetime=200) as (run, container_id):
        on.backend.sweep()
        assert exists(on, container_id)
        run.kill()
    on.backend.sweep()
    eventually(lambda: not exists(on, container_id))
    assert exists(on, box.id)


@contextmanager
def proxied(on):
    with EngineProxy(on.backend) as proxy, closing(Engine(APIClient(proxy.address))) as engine:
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
    eventually(lambda: not exists(on, mine.id))
    assert exists(on, box.id)


def test_closing_the_engine_stops_every_block(on):
    engine, before, after = Engine(on.backend.api), threading.Event(), threading.Event()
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
    eventually(lambda: not exists(on, box.id))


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
        FaultProxy(on.backend, Fault(None, kind, side, place)) as proxy,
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
        monkeypatch.setattr(on.backend.api, "timeout", 8)
        assert box.exec("sleep 4; wc -c; exec >&- 2>&-; sleep 3", timeout=200, stdin=NOISE) == ExecResult(
            0, b"700000\n"
        )


def test_the_engine_measures_a_container_that_the_host_cannot(on, monkeypatch):
    monkeypatch.setattr("harness.sandbox.host.disk.size_of", lambda folders: None)
    with on.start(disk_mb=32) as box:
        with pytest.raises(DiskLimitPassed, match="32 MiB"):
            box.exec("head -c 100M /dev/zero > /big; sleep 300", timeout=300)
        eventually(lambda: not exists(on, box.id))
