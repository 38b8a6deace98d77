"""What every back end must do, seen through the Backend, ImageStore and Sandbox protocols alone."""

import hashlib
import random
import select
import socket
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt

from harness.errors import InfraError
from harness.sandbox.backend import DRAFT, TOOLS
from harness.sandbox.protocol import DiskLimitPassed, ExecResult
from harness.sandbox.registry import BACKENDS
from harness.sandbox.retries import Retries
from harness.sandbox.settings import Limits
from harness.tar import File, pack
from tests.engines import connected, eventually
from tests.registry import refusing_address

pytestmark = pytest.mark.parametrize("on", BACKENDS, indirect=True)
NOISE = random.Random(0).randbytes(700_000)


def is_gone(box):
    try:
        box.exec("true", timeout=30)
    except InfraError:
        return True
    return False


def skip_unless(holds, what):
    if not holds:
        pytest.skip(f"the back end does not claim {what}")


def test_exec_gives_the_status_and_both_outputs_in_order(box):
    assert box.exec("echo one; echo two >&2; printf 'three\\0\\377'; exit 7", timeout=30) == ExecResult(
        7, b"one\ntwo\nthree\0\xff"
    )


@pytest.mark.parametrize("stdin", [b"", b"in"])
def test_standard_error_can_be_kept_apart(box, stdin):
    result = box.exec("echo one; echo two > /dev/stderr; cat; seq 99999 >&2", timeout=30, stdin=stdin, merge=False)
    assert result.output == b"one\n" + stdin
    assert result.errors.split() == [b"two", *(b"%d" % number for number in range(1, 100_000))]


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
    skip_unless("memory" not in on.backend.capabilities.unenforced, "a limit on memory")
    with on.start(memory_mb=64) as box:
        assert box.exec("kill -9 $$", timeout=30).exit_code == 137
        assert not box.ran_out_of_memory()
        assert box.exec("python3 -c 'b\"x\" * 2**29'", timeout=100).exit_code == 137
        assert box.ran_out_of_memory()


def test_processes_are_limited(on):
    skip_unless("processes" not in on.backend.capabilities.unenforced, "a limit on processes")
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
    assert is_gone(box)


def test_orphans_are_collected(box):
    assert box.exec("for _ in {1..20}; do (true &); done", timeout=30).ok
    eventually(lambda: not box.exec("grep -qs '^State:.Z' /proc/[0-9]*/status", timeout=30).ok)


def test_a_command_may_keep_less_output_than_the_sandbox_does(box):
    result = box.exec("seq 10000", timeout=30, limit=100)
    assert result.truncated and len(result.output) < 150 and result.output.endswith(b"\n10000\n")


def test_there_is_no_network_unless_it_is_asked_for(on, box, monkeypatch):
    monkeypatch.setenv("HARNESS_NETWORK_MODE", "host")
    with socket.create_server(("127.0.0.1", 0)) as server, on.start() as closed, on.start(network=True) as opened:
        connect = f": > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert opened.exec(connect, timeout=30).ok
        assert "Connection refused" in closed.exec(connect, timeout=30).text
    assert (
        box.exec("grep -o '^[^|]*:' /proc/net/dev | tr -d ' :'; getent hosts $HOSTNAME | cut -c 1-9", timeout=30).text
        == "lo\n127.0.0.1\n"
    )


def test_the_hosts_variables_and_files_are_out_of_reach(on, tmp_path):
    (tmp_path / "secret").write_text("host-secret")
    with (
        connected(on.kind, API_KEY="host-secret", ftp_proxy="host-secret") as backend,
        backend.start(on.image, Limits(), lifetime=60) as box,
    ):
        seen = box.exec("env; cat /proc/[0-9]*/environ", timeout=30).text
        assert "PATH=" in seen and "host-secret" not in seen
        assert box.get(str(tmp_path / "secret")) is None


def test_a_missing_image_is_not_pulled(on):
    with socket.create_server(("127.0.0.1", 0)) as registry:
        with pytest.raises(InfraError):
            on.backend.start(f"127.0.0.1:{registry.getsockname()[1]}/missing:1", Limits(), lifetime=5)
        assert not select.select([registry], [], [], 0)[0]


def test_a_cancel_ends_one_threads_work_and_no_other(on, box):
    stop, retries, mine = threading.Event(), Retries(on.backend), []

    def work():
        mine.append(on.start())
        return mine[0].exec("touch /begun; sleep 200", timeout=200)

    def trial(job):
        with on.backend.cancellation.scope(stop):
            assert on.backend.cancellation.stopping is stop
            return job()

    with ThreadPoolExecutor() as pool:
        running = pool.submit(trial, lambda: retries.call(work))
        eventually(lambda: mine and mine[0].get("/begun") is not None)
        on.backend.cancellation.cancel(stop)
        with pytest.raises(InfraError):
            running.result()
    for job in (on.start, lambda: retries.call(work)):
        with pytest.raises(InfraError, match="cancelled"):
            trial(job)
    eventually(lambda: is_gone(mine[0]))
    assert len(mine) == 1 and on.backend.cancellation.stopping is on.backend.cancellation.closed
    assert retries.call(lambda: box.exec("true", timeout=30)).ok


def test_a_script_may_be_long_and_leave_its_output_non_blocking(box):
    assert box.exec(f"wc -c <<< {'x' * 3_000_000}", timeout=100).text == "3000001\n"
    fill = "import os\nos.set_blocking(1, False)\nwhile True: os.write(1, bytes(2**16))"
    assert box.exec("exec python3 2>&-", timeout=100, stdin=fill.encode()).exit_code == 1


def test_a_box_without_its_shell_gives_a_result(on):
    with on.start() as box:
        assert box.exec("kill -9 -1", timeout=30).exit_code == 137
        assert box.exec("rm /usr/bin/bash", timeout=30).ok
        assert not box.exec("true", timeout=30).began


def test_a_sandbox_that_passes_its_disk_limit_is_removed(on):
    with on.start(disk_mb=32) as box:
        box.require_within_disk_limit()
        with pytest.raises(DiskLimitPassed, match="32 MiB"):
            box.exec("head -c 100M /dev/zero > /big; sleep 300", timeout=300)
        assert is_gone(box)


def test_a_sandbox_ends_with_its_lifetime(on):
    with on.start(lifetime=1) as box, pytest.raises(InfraError):
        box.exec("sleep 200", timeout=200)
        box.exec("true", timeout=30)


def test_leaving_the_back_end_ends_its_commands_and_no_others(on, box):
    with ThreadPoolExecutor() as pool:
        with connected(on.kind) as backend:
            mine = backend.start(on.image, Limits(), lifetime=100)
            running = pool.submit(mine.exec, "touch /begun; sleep 200", timeout=200)
            eventually(lambda: mine.get("/begun") is not None)
            assert backend.images.identity == on.backend.images.identity
        with pytest.raises(InfraError):
            running.result(timeout=60)
    assert backend.cancellation.closed.is_set() and not is_gone(box)


def test_a_sound_back_end_reports_no_fault_and_a_sweep_spares_the_living(on, box):
    on.backend.ping()
    on.backend.sweep()
    box.require_resources()
    with on.start() as fresh, fresh.no_faults_so_far():
        fresh.signal(": > /signalled")
        assert fresh.get("/signalled") == b""
    assert not is_gone(box)


def test_the_store_knows_an_image_by_name_and_by_id(on):
    images = on.backend.images
    found = images.inspect(on.name)
    assert found == images.inspect(on.image)
    assert found.id == on.image and found.size > 10**6 and found.warm_parent is None
    assert on.image in images.ids() and images.built()[on.name] == on.image
    assert images.free_space() is None or images.free_space() > 0


def test_an_image_that_is_not_there(on):
    images = on.backend.images
    with refusing_address() as registry:
        name = f"{registry}/missing:1"
        with pytest.raises(InfraError, match="refused"):
            images.pull(name, lambda: None)
    assert images.inspect(name) is None
    images.remove(name)


def test_a_layer_is_added_listed_and_removed_only_when_free_or_forced(on):
    skip_unless(on.backend.capabilities.layers, "layers")
    images, name = on.backend.images, f"swe-harness/warm:{uuid.uuid4().hex}"
    images.add_layer(on.image, pack({"added": File(name.encode())}), name)
    layer = images.inspect(name)
    try:
        assert layer.warm_parent == on.image and images.warm_layers()[name] == (layer.id, on.image)
        assert name not in images.built()
        with on.backend.start(layer.id, Limits(), lifetime=60) as box:
            with pytest.raises(InfraError):
                images.remove(name)
            assert box.get("/added") == name.encode()
            images.remove(name, force=True)
            assert images.inspect(name) is None
    finally:
        images.remove(layer.id, force=True)
    assert images.inspect(on.image)


def test_a_service_shares_the_loopback_and_is_closed_with_its_sandbox(on):
    skip_unless(on.backend.capabilities.services, "services")
    serve = "import socket; s = socket.create_server(('127.0.0.1', 80)); print(flush=True); s.accept()[0].send(b'hi')"
    with on.start() as box:
        service = on.start(beside=box)
        with closing(service.stream(f'python3 -c "{serve}"')) as stream:
            assert stream.read()
            assert box.exec("cat < /dev/tcp/127.0.0.1/80", timeout=30).output == b"hi"
    assert is_gone(service)


def test_a_terminal_has_its_size_and_gives_the_status(box):
    with closing(box.terminal("read -r word; stty size; exit ${#word}", 31, 97)) as terminal:
        terminal.write(b"seven!!\n")
        assert b"31 97" in b"".join(iter(terminal.read, b"")) and terminal.status() == 7


def test_a_terminal_has_a_name_in_the_sandbox(box):
    with closing(box.terminal("echo reached > $(tty)", 24, 80)) as terminal:
        assert b"reached" in b"".join(iter(terminal.read, b"")) and terminal.status() == 0


def writes(script):
    return lambda sandbox: sandbox.exec(f"cd {DRAFT} && {script}", timeout=60)


def test_tools_are_added_once_and_no_sandbox_changes_them_or_is_charged_for_them(on):
    skip_unless(on.backend.capabilities.tools, "tools")
    store, key = on.backend.tools, uuid.uuid4().hex
    assert store.find(key) is None
    fill = writes("head -c 20M /dev/zero > large; echo $RANDOM$RANDOM > name")
    with ThreadPoolExecutor() as threads:
        (tools,) = set(threads.map(lambda _: store.add(key, on.image, fill), range(2)))
    assert store.find(key) == tools and tools in store.ids()
    with on.backend.start(on.image, Limits(disk_mb=16), lifetime=300, tools=tools) as sandbox:
        name = sandbox.get(f"{TOOLS}/name")
        for change in ("touch new", "rm name", "chmod 777 name", "echo >> name"):
            assert not sandbox.exec(f"cd {TOOLS} && {change}", timeout=30).ok
        sandbox.require_within_disk_limit()
        with pytest.raises(InfraError):
            store.remove(tools)
    copy = store.add(uuid.uuid4().hex, on.image, writes(f"cp {TOOLS}/name ."), base=tools)
    with on.backend.start(on.image, Limits(), lifetime=300, tools=copy) as sandbox:
        assert name and sandbox.get(f"{TOOLS}/name") == name
    for each in (tools, copy):
        eventually(lambda each=each: is_removed(store, each))
    assert store.find(key) is None
    with pytest.raises(InfraError, match="tools were removed"):
        on.backend.start(on.image, Limits(), lifetime=300, tools=tools)


def is_removed(store, tools):
    with suppress(InfraError):
        store.remove(tools)
    return tools not in store.ids()


def test_tools_that_were_not_written_whole_are_never_found(on):
    skip_unless(on.backend.capabilities.tools, "tools")
    store, key = on.backend.tools, uuid.uuid4().hex

    def fail(sandbox):
        writes("touch half")(sandbox)
        assert store.find(key) is None
        raise InfraError("cut short")

    with pytest.raises(InfraError, match="cut short"):
        store.add(key, on.image, fail)
    assert store.find(key) is None
