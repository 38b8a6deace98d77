"""What a task that needs a network gets. Nothing here contacts any server but its own."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import IPv4Address, IPv6Address, ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import InputError
from harness.grading.network import host
from harness.grading.network.addresses import objection
from harness.grading.network.downloads import failed_download
from harness.grading.network.sidecar import dns_reply
from harness.grading.settings import GradingSettings
from harness.grading.status import Status
from harness.grading.verifiers.protocol import Answer
from harness.images.settings import ImageSettings
from harness.images.supply import ImageSupply
from harness.runs.settings import RunSettings
from harness.runs.store.run import load_run
from harness.runs.worker import open_worker
from harness.sandbox import retries
from harness.tasks.formats.swebench import row_from_task, task_from_row
from harness.tasks.hosts import httpbin_names, open_ports, reaches_out
from tests.projects import ADD, NEW_TEST, sums_patch, with_tests, write_set
from tests.support import build_settings, harness

OWN = {ip_address("93.184.216.34")}
NOT_PUBLIC = """127.0.0.1 127.77.1.1 0.0.0.0 10.1.2.3 172.17.0.1 192.168.1.1 100.64.0.1 169.254.169.254 168.63.129.16
192.0.0.192 198.18.0.1 224.0.0.1 255.255.255.255 93.184.216.34 :: ::1 fe80::1 fd00:ec2::254 fec0::1 ff0e::1 ::7f00:1"""
HTTPBIN_TEST = """
import http.client, json, socket, ssl, urllib.request
import pytest
from pip._vendor import certifi


def test_network():
    assert json.load(urllib.request.urlopen("http://httpbin.org/post", b"a=1"))["form"] == {"a": "1"}
    chunked = http.client.HTTPConnection("httpbin.org")
    chunked.request("POST", "/post", iter([b"a", b"b"]))
    answer = chunked.getresponse()
    assert (answer.headers["Connection"], json.load(answer)["data"]) == ("keep-alive", "ab")
    for bundle in (None, certifi.where()):
        trust = ssl.create_default_context(cafile=bundle)
        assert urllib.request.urlopen("https://httpbin.org/redirect/2", context=trust).url == "https://httpbin.org/get"
    assert urllib.request.urlopen("http://elsewhere.invalid/get").status == 200
    with pytest.raises(socket.gaierror):
        socket.gethostbyname("unlisted.invalid")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("httpbin.org", 1))

    devices = [name for _, name in socket.if_nameindex() if int(open(f"/sys/class/net/{name}/flags").read(), 16) & 1]
    assert devices == ["lo"]
    assert {line.split()[0] for line in open("/proc/net/route")} <= {"Iface", "lo"}
    with pytest.raises(TimeoutError):
        socket.create_connection(("10.255.255.1", 80), 0.2)
"""
# With no entry of its own for that name, the box asks the relay, and the host finds its own loopback.
CALLS_THE_HOST = """
def test_network():
    import urllib.request
    open("/etc/hosts", "w").close()
    assert urllib.request.urlopen("http://localhost:{port}/", timeout=30).read() == b"x" * 300_000
"""
DOWNLOADS = """
def test_network():
    from pip._vendor import requests
    open("/etc/hosts", "w").close()
    requests.get("http://localhost:{port}/", timeout=30).raise_for_status()
"""
WRONG = sums_patch("# no fix\n", fixed=False).encode()


def needing(sums, test, *hosts):
    tests = {name: text + test for name, text in NEW_TEST.items()}
    task = with_tests(sums, tests, pass_to_pass=("tests/test_sums.py::test_network",))
    return task.reaching(hosts)


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.calls += 1
            self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
            self.end_headers()
            self.wfile.write(b"x" * 300_000)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as started:
        started.calls, started.statuses = 0, []
        threading.Thread(target=started.serve_forever, daemon=True).start()
        yield started
        started.shutdown()


@pytest.fixture(scope="module")
def worker(engine):
    with open_worker(RunSettings(images=ImageSettings(build=build_settings()))) as opened:
        opened.supply.relay_image()
        yield opened


def test_httpbin_is_served_privately_to_a_box_with_no_route_out(worker, sums, tmp_path):
    rows = write_set(tmp_path / "s.jsonl", [needing(sums, HTTPBIN_TEST, "httpbin.org", "elsewhere.invalid=httpbin")])
    done = harness("eval", "--set", rows, "--predictions", "gold", "--out", tmp_path / "run")
    (row,) = load_run(tmp_path / "run").trials
    assert (row.status, row.proved) == (Status.RESOLVED, True), done.stdout
    assert row.reached == ["elsewhere.invalid (private httpbin)", "httpbin.org (private httpbin)"]
    assert row.refused == ["unlisted.invalid: the task does not name it"]
    assert "unlisted.invalid" in done.stdout


def test_the_relay_refuses_the_hosts_loopback(worker, sums, server):
    task = needing(sums, CALLS_THE_HOST.format(port=server.server_port), f"localhost:{server.server_port}")
    graded = worker.grade(task, Answer(task.gold))
    assert graded.evidence.facts.refused == (f"localhost:{server.server_port}: the host's own address",)
    assert not graded.verdict.resolved and server.calls == 0


def test_a_named_host_is_reached_and_its_outage_is_not_the_patchs_fault(worker, sums, server, monkeypatch):
    # The test's own server stands in for a public one.
    monkeypatch.setattr(host, "objection", lambda address, own: None if address.is_loopback else "not the test's")
    monkeypatch.setattr(retries, "ATTEMPTS", 1)
    task = needing(sums, CALLS_THE_HOST.format(port=server.server_port), f"localhost:{server.server_port}")
    graded = worker.grade(task, Answer(task.gold))
    assert (graded.verdict.status, server.calls) == (Status.RESOLVED, 1)
    assert graded.evidence.facts.reached == (f"localhost:{server.server_port}",)

    server.shutdown()
    server.socket.close()
    verdict = worker.grade(task, Answer(sums_patch("# honest\n").encode())).verdict
    assert verdict.status is Status.INFRA_ERROR and "network was down" in verdict.note


def test_the_relay_works_on_apptainer(sums_on_apptainer, server, monkeypatch):
    monkeypatch.setenv("HARNESS_ENGINE", "apptainer")
    monkeypatch.setattr(host, "objection", lambda address, own: None if address.is_loopback else "not the test's")
    # With no httpbin to serve, any image with Python will do, and that spares a build.
    monkeypatch.setattr(ImageSupply, "relay_image", lambda supply: sums_on_apptainer.image)
    target = f"localhost:{server.server_port}"
    sums = sums_on_apptainer.model_copy(update={"fail_to_pass": (ADD,)})
    task = needing(sums, CALLS_THE_HOST.format(port=server.server_port), target)
    with open_worker(RunSettings()) as worker:
        graded = worker.grade(task, Answer(task.gold))
    assert (graded.verdict.status, server.calls) == (Status.RESOLVED, 1), graded.verdict.note
    assert graded.evidence.facts.reached == (target,)


def test_an_outage_that_only_the_patch_meets_is_not_its_fault_either(worker, sums, server, monkeypatch):
    monkeypatch.setattr(host, "objection", lambda address, own: None if address.is_loopback else "not the test's")
    monkeypatch.setattr(retries, "ATTEMPTS", 1)
    server.shutdown()
    server.socket.close()
    patch = sums_patch(CALLS_THE_HOST.format(port=server.server_port) + "\ntest_network()\n")
    verdict = worker.grade(sums.reaching([f"localhost:{server.server_port}"]), Answer(patch.encode())).verdict
    assert verdict.status is Status.INFRA_ERROR and "network was down" in verdict.note


@pytest.mark.parametrize("settings", [{"strict": False}, {"network": "never"}])
def test_a_host_that_is_missing_leaves_the_trial_ungraded(worker, sums, settings):
    task = needing(sums, "\ndef test_network():\n    __import__('socket').gethostbyname('b.invalid')\n", "a.invalid")
    with open_worker(worker.settings.model_copy(update={"grading": GradingSettings(**settings)})) as other:
        verdict = other.grade(task, Answer(WRONG)).verdict
    assert verdict.status is Status.ENVIRONMENT_ERROR and "need hosts on the internet" in verdict.note


def test_a_busy_host_is_tried_again_and_a_wrong_patch_still_fails(worker, sums, server, monkeypatch):
    monkeypatch.setattr(host, "objection", lambda address, own: None if address.is_loopback else "not the test's")
    task = needing(sums, DOWNLOADS.format(port=server.server_port), f"localhost:{server.server_port}")
    server.statuses = [503]
    assert worker.grade(task, Answer(sums_patch("# honest\n").encode())).verdict.status is Status.RESOLVED
    assert worker.grade(task, Answer(WRONG)).verdict.status is Status.UNRESOLVED


def test_the_index_of_the_images_pip_is_in_reach_and_no_other_host(worker, sums):
    test = "\ndef test_network():\n    import socket\n    socket.gethostbyname('index.invalid')\n"
    test += "    assert socket.socket().connect_ex(('index.invalid', 80))\n"
    tests = {name: text + test for name, text in NEW_TEST.items()}
    setup = ["export PIP_INDEX_URL=http://index.invalid:8080/simple"]
    task = with_tests(sums, tests, setup=setup, pass_to_pass=("tests/test_sums.py::test_network",)).reaching(["@pip"])
    assert worker.grade(task, Answer(task.gold)).verdict.status is Status.RESOLVED


@pytest.mark.parametrize("address", NOT_PUBLIC.split())
def test_own_private_and_link_local_addresses_are_refused(address):
    assert objection(ip_address(address), OWN)


@pytest.mark.parametrize("address", ["8.8.8.8", "172.32.0.1", "2606:4700::1111", "64:ff9b::808:808"])
def test_public_addresses_are_not(address):
    assert objection(ip_address(address), OWN) is None


@given(st.ip_addresses(v=4) | st.sampled_from([ip_address(text) for text in NOT_PUBLIC.split() if ":" not in text]))
def test_an_ipv4_address_is_the_same_inside_an_ipv6_one(address):
    forms = (f"::ffff:{address}", f"64:ff9b::{address}", (0x2002 << 112) + (int(address) << 80))
    assert {objection(IPv6Address(form), OWN) for form in forms} == {objection(address, OWN)}


@given(st.binary(max_size=80))
def test_a_query_of_any_bytes_is_answered_or_dropped(query):
    try:
        reply = dns_reply(query, lambda name: IPv4Address("127.77.1.1"))
    except IndexError:
        return
    assert reply[:2] == query[:2] and len(reply) <= len(query) + 16


def test_entries_open_only_their_own_names_and_ports():
    hosts = ["example.org", "*.example.net", "example.org:8080", "other.org=httpbin"]
    assert open_ports(hosts, "example.org") == {80, 443, 8080}
    assert open_ports(hosts, "a.example.net") == {80, 443}
    assert not any(open_ports(hosts, name) for name in ("a.example.org", "example.net", "example.org.evil.com"))
    assert httpbin_names(hosts) == ["other.org"] and "httpbin.org" in httpbin_names(["*"])
    assert reaches_out(hosts) and not reaches_out(["httpbin.org", "other.org=httpbin"])


def test_a_row_names_its_hosts(sums, tmp_path):
    def hosts(**columns):
        return task_from_row(json.loads(json.dumps(row_from_task(sums) | columns)), tmp_path).hosts

    assert (hosts(), hosts(needs_network=True)) == ((), ("*",))
    for typed in (["b.org", " A.org"], "a.org, b.org", "['a.org', 'b.org']"):
        assert hosts(network_hosts=typed) == ("a.org", "b.org")
    for bad in ("https://a.org/", "10.0.0.1", "a.org:70000", "$(id)"):
        with pytest.raises(InputError, match="is not a host's name"):
            hosts(network_hosts=[bad])


@pytest.mark.parametrize(
    ("line", "is_a_fault"),
    [
        ("[ERROR] transfer failed for https://repo.test/g/p/1/p-1.pom, status: 503 Service Unavailable", True),
        ("> Could not GET 'https://repo.test/g/a/1/a-1.pom'. Received status code 429 from server", True),
        ("server returned unexpected HTTP status code 503 for http://repo.test:8080/config.json", True),
        ("npm ERR! 503 Service Unavailable - GET https://repo.test/leaf", True),
        ("[INFO] Downloaded from central: https://repo.test/g/a/1/a-1.jar (503 kB at 429 kB/s)", False),
        ("> Could not GET 'https://repo.test/g/a/1/a-1.pom'. Received status code 404 from server", False),
        ("Fetching https://repo.test/\nexpected status 503 from http://localhost/", False),
    ],
)
def test_a_servers_fault_is_read_from_a_build_tools_log(line, is_a_fault):
    assert bool(failed_download(f"before\n{line}\nafter".encode(), ["repo.test:443"])) == is_a_fault
