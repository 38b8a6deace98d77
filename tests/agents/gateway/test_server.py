"""The real clients, through the real relay run as a local process, to a scripted provider."""

import http.client
import json
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import anthropic
import openai
import pytest

from harness.agents.gateway.server import open_gateway
from harness.agents.gateway.upstream import Upstream
from harness.agents.gateway.usage import Price
from harness.agents.journal import Journal
from harness.agents.record import AgentEnding, AgentLimits
from harness.errors import InfraError
from harness.sandbox import relay
from tests.model_server import KEY, ModelServer, Raw, Say, completion

HELLO = [{"role": "user", "content": "Say héllo"}]
PRICE = Price(input=2, output=10, cache_read=0.5)


class Pipes:
    def __init__(self, *command):
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def write(self, data):
        with suppress(OSError, ValueError):
            self.process.stdin.write(data)
            self.process.stdin.flush()

    def read(self):
        return self.process.stdout.read1()

    def close(self):
        self.process.kill()
        self.process.wait()


class Link:
    def __init__(self, stack, api, key, limits):
        self.server = stack.enter_context(ModelServer(lambda call: Say("Héllo there", "cat notes.txt")))
        self.journal = Journal(AgentLimits(**limits))
        self._gateway = stack.enter_context(ExitStack())
        upstream = Upstream(api, self.server.url, "pinned", key, PRICE)
        pipes = Pipes(sys.executable, "-I", "-S", relay.__file__)
        self.url = self._gateway.enter_context(open_gateway(pipes, upstream, self.journal))
        if api == "openai":
            self.client = openai.OpenAI(base_url=f"{self.url}/v1", api_key="none", max_retries=0)
        else:
            self.client = anthropic.Anthropic(base_url=self.url, api_key="none", max_retries=0)
        stack.enter_context(self.client)

    def post(self, path, body):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        try:
            with urllib.request.urlopen(self.url + path, data, timeout=30) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def record(self):
        self._gateway.close()
        return self.journal.record("")


@pytest.fixture
def link():
    with ExitStack() as stack:
        yield lambda api="openai", key=KEY, **limits: Link(stack, api, key, limits)


def chat(client):
    return client.chat.completions.create(model="any", messages=HELLO).choices[0].message.content


def chat_stream(client):
    chunks = client.chat.completions.create(model="any", messages=HELLO, stream=True)
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)


def responses(client):
    return client.responses.create(model="any", input="Say héllo").output_text


def responses_stream(client):
    with client.responses.stream(model="any", input="Say héllo") as stream:
        return stream.get_final_response().output_text


def messages(client):
    return client.messages.create(model="any", messages=HELLO, max_tokens=9).content[0].text


def messages_stream(client):
    with client.messages.stream(model="any", messages=HELLO, max_tokens=9) as stream:
        return stream.get_final_text()


STREAMS = [("openai", chat_stream), ("openai", responses_stream), ("anthropic", messages_stream)]


@pytest.mark.parametrize(("api", "ask"), [("openai", chat), ("openai", responses), ("anthropic", messages), *STREAMS])
def test_a_call_is_signed_pinned_metered_and_logged(link, api, ask):
    gate = link(api)
    assert [ask(gate.client), ask(gate.client)] == ["Héllo there"] * 2
    record = gate.record()
    assert [call.body["model"] for call in gate.server.calls] == ["pinned"] * 2
    assert (record.steps, record.tokens) == (2, gate.server.tokens)
    output, cached = 2 * (7 + len("Héllo there") + len("cat notes.txt")), 2 * 11
    assert record.cost == pytest.approx(((record.tokens - output - cached) * 2 + cached * 0.5 + output * 10) / 1e6)
    answer = [("model", "Héllo there"), ("action", "cat notes.txt")]
    assert list(record.trajectory.events()) == [("input", "Say héllo"), *answer, *answer]
    gate.journal.raise_for_outage()


def test_a_stream_arrives_as_it_is_sent_and_is_charged_though_the_client_hangs_up(link):
    gate, hold = link(), threading.Event()
    gate.server.script = lambda call: Say(hold=hold)
    with gate.client.chat.completions.create(model="any", messages=HELLO, stream=True, timeout=20) as chunks:
        assert next(chunks).choices[0].delta.role == "assistant"
    hold.set()
    assert gate.record().tokens == gate.server.tokens > 0


def test_a_client_that_asks_for_usage_gets_it(link):
    gate = link()
    options = {"stream": True, "stream_options": {"include_usage": True}}
    *_, last = gate.client.chat.completions.create(model="any", messages=HELLO, **options)
    assert last.usage.total_tokens == gate.record().tokens


def test_large_calls_at_once_do_not_mix(link):
    gate = link()
    gate.server.script = lambda call: Say(call.body["messages"][0]["content"])

    def echoed(number):
        text = f"{number} " * 200_000
        asked = [{"role": "user", "content": text}]
        chunks = gate.client.chat.completions.create(model="any", messages=asked, stream=True)
        return "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == text

    with ThreadPoolExecutor(12) as pool:
        assert all(pool.map(echoed, range(12)))
    assert gate.record().tokens == gate.server.tokens


def test_counting_tokens_is_free(link):
    gate = link("anthropic")
    assert gate.client.messages.count_tokens(model="any", messages=HELLO).input_tokens > 0
    assert (gate.record().steps, gate.record().tokens) == (None, None)


@pytest.mark.parametrize(
    ("limits", "ending"), [({"steps": 2}, AgentEnding.STEP_LIMIT), ({"cost": 5e-4}, AgentEnding.COST_LIMIT)]
)
def test_no_call_passes_a_limit(link, limits, ending):
    gate = link(**limits)
    chat(gate.client)
    chat(gate.client)
    with pytest.raises(openai.BadRequestError, match=ending):
        chat(gate.client)
    assert (len(gate.server.calls), gate.record().ending) == (2, ending)


def test_calls_at_once_cannot_pass_the_limit_on_steps(link):
    gate = link(steps=3)
    with ThreadPoolExecutor(10) as pool:
        for _ in range(10):
            pool.submit(chat, gate.client)
    assert (gate.record().steps, len(gate.server.calls)) == (3, 3)


def test_missing_usage_is_unknown_and_ends_a_trial_with_a_budget(link):
    gate = link(cost=5)
    chat(gate.client)
    gate.server.script = lambda call: Say(usage=False)
    chat(gate.client)
    assert (gate.record().tokens, gate.record().cost) == (None, None)
    assert gate.record().known_cost > 0
    with pytest.raises(InfraError, match="cannot be kept"):
        gate.journal.raise_for_outage()


def says(part):
    return {"messages": [{"role": "user", "content": [part]}]}


LINK = "http://example.invalid/fix"
REFUSED = [
    {"tools": [{"type": "web_search"}]},
    {"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]},
    {"tools": [{"type": "code_execution_20250825", "name": "code_execution"}]},
    {"tools": [{"type": "mcp", "server_url": LINK}]},
    {"tools": [{"type": "invented_next_year"}]},
    {"tools": [{"googleSearch": {}}]},
    {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]},
    {"tools": [{"type": "namespace", "tools": [{"type": "web_search"}]}]},
    {"Tools": [{"type": "web_search"}]},
    {"input": [{"type": "additional_tools", "tools": [{"type": "web_search"}]}]},
    {"web_search_options": {}},
    {"mcp_servers": [{"url": LINK}]},
    {"plugins": [{"id": "web"}]},
    {"background": True},
    says({"type": "image_url", "image_url": {"url": LINK}}),
    says({"type": "input_file", "file_url": LINK}),
    says({"type": "tool_result", "content": [{"type": "document", "source": {"type": "url", "url": LINK}}]}),
]
ALLOWED = [
    {"tools": [{"type": "function", "function": {"name": "web_search", "parameters": {"image_url": {"url": "x"}}}}]},
    {"tools": [{"name": "WebFetch", "input_schema": {}}, {"type": "bash_20250124", "name": "bash"}]},
    {"background": False, "prompt_cache_key": "k"},
    says({"type": "text", "text": LINK}),
    says({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}),
    says({"type": "image", "source": {"type": "base64", "data": "AAAA"}}),
    says({"type": "tool_use", "name": "show", "input": {"image_url": LINK}}),
]


@pytest.mark.parametrize(("api", "path"), [("openai", "/v1/responses"), ("anthropic", "/v1/messages")])
def test_what_would_reopen_the_network_never_reaches_the_provider(link, api, path):
    gate = link(api)
    assert [extra for extra in REFUSED if gate.post(path, {"messages": HELLO} | extra)[0] != 400] == []
    assert gate.server.calls == []
    assert [extra for extra in ALLOWED if gate.post(path, {"messages": HELLO} | extra)[0] != 200] == []


def test_other_paths_and_bad_bodies_are_refused(link):
    gate = link()
    for path in ("/v1/files", "/v1/messages", "/v1/responses/../files", "/v1/batches"):
        assert gate.post(path, {})[0] == 404
    for body in (b"", b"[]", b"\xff", b"[" * 100_000):
        assert gate.post("/v1/responses", body)[0] == 400
    assert gate.post("/v1/responses", b" " * (2**25 + 1))[0] == 413
    assert gate.server.calls == []
    assert chat(gate.client) == "Héllo there"
    gate.journal.raise_for_outage()


def test_a_key_that_the_provider_quotes_reaches_neither_box_nor_record(link):
    gate = link(key="sk-mistyped-123456")
    status, text = gate.post("/v1/chat/completions", {"messages": HELLO})
    assert (status, "[redacted]" in text) == (401, True)
    assert "mistyped" not in text + gate.record().model_dump_json()


@pytest.mark.parametrize(
    ("say", "outage"),
    [
        (Say("Overloaded", status=529), True),
        (Say("Slow down", status=429), True),
        (Say("Your credit balance is too low", status=400), True),
        (Say("prompt is too long", status=400), False),
    ],
)
def test_whose_fault_a_refusal_is(link, say, outage):
    gate = link("anthropic")
    gate.server.script = lambda call: say
    with pytest.raises(anthropic.APIStatusError, match=say.text):
        messages(gate.client)
    assert gate.record().steps == (0 if outage else 1)
    with pytest.raises(InfraError, match=say.text) if outage else ExitStack():
        gate.journal.raise_for_outage()


def test_an_outage_is_forgotten_once_the_provider_is_back(link):
    gate = link()
    gate.server.down()
    with pytest.raises(openai.InternalServerError):
        chat(gate.client)
    with pytest.raises(InfraError):
        gate.journal.raise_for_outage()
    gate.server.up()
    chat(gate.client)
    gate.journal.raise_for_outage()
    assert (gate.record().steps, gate.record().tokens) == (1, gate.server.tokens)


@pytest.mark.parametrize(("api", "ask"), STREAMS)
def test_a_stream_that_breaks_off_fails_for_the_client_and_is_an_outage(link, api, ask):
    gate = link(api)
    gate.server.script = lambda call: Say(cut=True)
    with pytest.raises(Exception, match=r"(?i)connection"):
        ask(gate.client)
    gate.record()
    with pytest.raises(InfraError):
        gate.journal.raise_for_outage()


CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
DONE = "data: [DONE]"
HALF = {"choices": [{"delta": {"content": "echo 4"}}]}
STOP = {"choices": [{"delta": {}, "finish_reason": "stop"}]}
START = {"type": "message_start", "message": {"content": [], "usage": {"input_tokens": 40, "output_tokens": 1}}}
GONE = {"code": 502, "message": "the provider disconnected"}
FULL = {"code": "context_length_exceeded", "message": "Too many tokens."}
OUTAGES = [
    (CHAT, ""),
    (CHAT, "<html>Bad gateway</html>"),
    (CHAT, "null"),
    (CHAT, {}),
    (CHAT, {"choices": None}),
    (CHAT, completion() | {"choices": []}),
    (CHAT, completion("", usage={})),
    (CHAT, {"error": GONE}),
    (CHAT, {"error": "overloaded"}),
    (CHAT, {"error": {"code": ["odd"]}}),
    (CHAT, {"error": {"type": "invalid_request_error", "message": "Your credit balance is too low"}}),
    (CHAT, {"error": {"type": "invalid_request_error", "code": "rate_limit_exceeded"}}),
    (CHAT, completion(error=GONE)),
    (CHAT, completion(finish_reason="error")),
    (CHAT, completion(finish_reason="network_error")),
    (CHAT, completion(finish_reason="insufficient_system_resource")),
    (CHAT, completion(finish_reason="abort")),
    (CHAT, completion(native_finish_reason="network_error")),
    (CHAT, []),
    (CHAT, [HALF, DONE]),
    (CHAT, [HALF, {"error": GONE, "usage": {"prompt_tokens": 1, "completion_tokens": 1}}, DONE]),
    (CHAT, [HALF, {"choices": [{"delta": {}, "finish_reason": "error"}]}, DONE]),
    (CHAT, [HALF, "event: error\ndata: upstream gone", STOP, DONE]),
    (CHAT, [HALF, 'event: error\ndata: {"message":\ndata: "upstream gone"}', STOP, DONE]),
    (CHAT, [HALF, 'data: {"choices": [{"del', STOP, DONE]),
    (RESPONSES, {"status": "failed", "error": None, "output": []}),
    (RESPONSES, {"status": "in_progress", "output": [], "usage": {"input_tokens": 1, "output_tokens": 0}}),
    (RESPONSES, [{"type": "response.failed", "response": {"error": {"code": "server_error"}}}]),
    (RESPONSES, [{"type": "response.completed", "response": {"status": "failed", "output": []}}]),
    (RESPONSES, [{"type": "error", "code": "server_error", "message": "Sorry."}]),
    (MESSAGES, {"type": "error", "error": {"type": "overloaded_error"}}),
    (MESSAGES, [START, {"type": "error", "error": {"type": "overloaded_error"}}, {"type": "message_stop"}]),
]
NO_OUTAGES = [
    (CHAT, completion("error: none")),
    (CHAT, completion(finish_reason="length")),
    (CHAT, completion("", usage={}, finish_reason="content_filter")),
    (CHAT, completion(native_finish_reason="MALFORMED_FUNCTION_CALL")),
    (CHAT, completion(usage="plenty")),
    (CHAT, completion() | {"error": {"message": "", "code": None}}),
    (CHAT, {"error": FULL}),
    (CHAT, completion(finish_reason="error", error={"code": 400, "message": "The maximum context length is 8192"})),
    (CHAT, [": still working", HALF, STOP | {"usage": 7}, DONE]),
    (RESPONSES, {"status": "incomplete", "error": None, "output": []}),
    (RESPONSES, [{"type": "response.failed", "response": {"status": "failed", "error": FULL}}]),
    (MESSAGES, [START, {"type": "error", "error": {"type": "invalid_request_error", "message": "prompt is too long"}}]),
]


def ask_raw(gate, path, body):
    """Whether the client was given a whole answer with status 200."""
    gate.server.script = lambda call: Raw(body)
    try:
        return gate.post(path, {"messages": HELLO, "stream": isinstance(body, list)})[0] == 200
    except (http.client.HTTPException, ConnectionError):
        return False


@pytest.mark.parametrize(("path", "body"), OUTAGES)
def test_an_error_inside_a_200_is_an_outage_and_fails_for_the_client(link, path, body):
    gate = link("anthropic" if path == MESSAGES else "openai")
    assert not ask_raw(gate, path, body)
    assert (gate.record().steps, gate.journal.reached_model) == (0, False)
    with pytest.raises(InfraError, match="the model provider failed"):
        gate.journal.raise_for_outage()


@pytest.mark.parametrize(("path", "body"), NO_OUTAGES)
def test_a_full_context_or_an_odd_answer_stays_the_agents(link, path, body):
    gate = link("anthropic" if path == MESSAGES else "openai")
    assert ask_raw(gate, path, body)
    assert (gate.record().steps, gate.journal.reached_model) == (1, True)
    gate.journal.raise_for_outage()


REASONED = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 5120}
COMPACTED = [
    {"type": "compaction", "input_tokens": 900, "output_tokens": 50},
    {"type": "message", "input_tokens": 40, "output_tokens": 9},
]


def anthropic_stream(**usage):
    return [START, {"type": "message_delta", "usage": usage}, {"type": "message_stop"}]


@pytest.mark.parametrize(
    ("path", "body", "tokens"),
    [
        (CHAT, completion(usage=REASONED), 5120),
        (CHAT, completion(usage=REASONED, finish_reason="error"), 5120),
        (CHAT, [HALF | {"usage": REASONED | {"total_tokens": 200}}, STOP | {"usage": REASONED}, DONE], 5120),
        (CHAT, [HALF, {"choices": [STOP["choices"][0] | {"usage": REASONED}]}, DONE], 5120),
        (MESSAGES, anthropic_stream(input_tokens=0, output_tokens=9), 49),
        (MESSAGES, anthropic_stream(input_tokens=None, output_tokens=9, iterations=COMPACTED), 999),
    ],
)
def test_every_reported_token_is_counted_once(link, path, body, tokens):
    gate = link("anthropic" if path == MESSAGES else "openai")
    ask_raw(gate, path, body)
    assert gate.record().tokens == tokens


def test_a_call_that_a_stop_cuts_off_keeps_what_it_reported(link):
    gate, hold = link("anthropic"), threading.Event()
    gate.server.script = lambda call: Say("Half of it", hold=hold)
    with gate.client.messages.stream(model="any", messages=HELLO, max_tokens=9) as stream:
        assert next(stream.text_stream) == "Half "
        gate.journal.end(None)
        record = gate.record()
    hold.set()
    assert record.known_cost > 0 and record.trajectory.steps[-1].message == "Half "


def test_pings_do_not_hide_that_a_provider_is_silent(link):
    gate, hold = link(), threading.Event()
    gate.server.script = lambda call: Raw([], hold=hold)
    with urllib.request.urlopen(gate.url + CHAT, b'{"messages": [], "stream": true}', timeout=30) as stream:
        stream.read(1000)  # About a second of pings.
        gate.journal.limits = AgentLimits(seconds=1)
        gate.journal.end(AgentEnding.TIMEOUT)
    hold.set()
    with pytest.raises(InfraError, match="unanswered"):
        gate.journal.raise_for_outage()


def test_a_relay_that_cannot_start_says_what_the_image_needs():
    upstream = Upstream("openai", "http://unused.invalid", "pinned", KEY)
    with pytest.raises(InfraError, match=r"Python 3\.5"), open_gateway(Pipes("true"), upstream, Journal(AgentLimits())):
        pass


@pytest.mark.parametrize(
    ("api", "base", "url"),
    [
        ("openai", "http://host", "http://host/v1/x"),
        ("openai", "http://host/api/v4", "http://host/api/v4/x"),
        ("anthropic", "http://host/anthropic", "http://host/anthropic/v1/x"),
        ("anthropic", "http://host/v1", "http://host/v1/x"),
    ],
)
def test_base_urls_as_each_provider_writes_them(api, base, url):
    assert Upstream(api, base, "pinned", KEY).url("/x") == url


@pytest.mark.parametrize(
    ("api", "path", "sent"), [("openai", "/v1/chat/completions", f"Bearer {KEY}"), ("anthropic", "/v1/messages", None)]
)
def test_the_provider_gets_no_login_from_netrc(link, netrc, api, path, sent):
    linked = link(api)
    assert linked.post(path, {"messages": HELLO})[0] == 200
    assert linked.server.calls[0].headers.get("authorization") == sent


@pytest.mark.parametrize(("exempt", "is_proxied"), [("", True), ("127.0.0.1", False)])
def test_calls_go_through_the_environments_proxy(link, server, monkeypatch, exempt, is_proxied):
    monkeypatch.setenv("http_proxy", server.url.replace("//", "//me:secret@"))
    monkeypatch.setenv("no_proxy", exempt)
    linked = link()
    with closing(http.client.HTTPConnection(linked.url.removeprefix("http://"), timeout=30)) as direct:
        direct.request("POST", "/v1/chat/completions", json.dumps({"messages": HELLO}))
        direct.getresponse().read()
    through = [(f"{linked.server.url}/v1/chat/completions", "Basic bWU6c2VjcmV0")] if is_proxied else []
    assert [(call.path, call.headers.get("proxy-authorization")) for call in server.calls] == through
    assert bool(linked.server.calls) != is_proxied
