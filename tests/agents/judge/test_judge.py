import io
import json
import sys
import zipfile

import psutil
import pytest
from anthropic.types import MessageCreateParams
from openai.types.chat import CompletionCreateParams
from pydantic import TypeAdapter

from harness.agents.judge.judge import Judge
from harness.errors import InfraError, InputError
from harness.grading.verifiers.protocol import Answer
from harness.tar import File
from harness.tasks.task import Task
from harness.tasks.verification.kinds import Assertion
from tests.engines import eventually
from tests.model_server import KEY, ModelServer, Raw, Say, completion
from tests.projects import outputs, with_assertions

FAILED = '{"passed": false}'
TASK = Task(instance_id="0", base_commit="", fail_to_pass=("unused",))
LONG = "".join(f"{number}\n" for number in range(30_000))


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setenv("SCRIPTED", KEY)
    monkeypatch.setattr("harness.retry.FIRST_WAIT_SECONDS", 0.001)


def rule(script, files=None, *, check="It is right.", inputs=None, api="openai", steps=""):
    """The result or the fault, with the judge's account and the calls that it made."""
    assertion = Assertion(name="right", check=check)
    task = with_assertions(TASK, assertion, inputs={name: File(text.encode()) for name, text in (inputs or {}).items()})
    with ModelServer(script) as server:
        judge = Judge(api=api, model="m", base_url=f"{server.url}/v1", api_key_env="SCRIPTED")
        at_work = judge.for_trial(task, Answer(b"", "Hello.", outputs=outputs(files or {}), steps=steps))
        try:
            result = at_work.rule(assertion)
        except InfraError as error:
            result = error
    return result, at_work.account(), server.calls


def called(call, **ruling):
    """A reply that rules through the tool, with a text that says the opposite."""
    text = json.dumps({"passed": not ruling.get("passed")})
    if call.path.endswith("/messages"):
        blocks = [{"type": "thinking", "thinking": text}, {"type": "text", "text": text}]
        blocks.append({"type": "tool_use", "id": "1", "name": "rule", "input": ruling})
        return Raw({"type": "message", "content": blocks, "usage": {"input_tokens": 10, "output_tokens": 5}})
    calls = [{"id": "1", "type": "function", "function": {"name": "rule", "arguments": json.dumps(ruling)}}]
    return Raw(completion(message={"role": "assistant", "content": text, "tool_calls": calls}))


def within(characters, script):
    return lambda call: Say("maximum context length", status=400) if len(call.text) > characters else script(call)


def needing(name, sign):
    return lambda call: called(call, passed=sign in call.text, needs=[] if sign in call.text else [name])


def read_whole(value):
    """The clients' types check a list only as it is read."""
    if isinstance(value, dict):
        return {name: read_whole(inner) for name, inner in value.items()}
    return value if isinstance(value, str | int) else [read_whole(inner) for inner in value]


@pytest.mark.parametrize(("api", "shape"), [("openai", CompletionCreateParams), ("anthropic", MessageCreateParams)])
@pytest.mark.parametrize("file", [b"%PDF-1.4 text", b"\x89PNG\0"])
def test_the_ruling_is_a_tool_call_and_a_picture_comes_on_request(api, shape, file):
    result, account, calls = rule(needing("out", "base64"), {"out": file}, api=api)
    assert (result.passed, result.ruled_by, account.tokens, account.cost, len(calls)) == (True, "m", 30, None, 2)
    adapter = TypeAdapter(shape)
    for call in calls:
        assert read_whole(adapter.validate_python(call.body)) == call.body and "tool_choice" in call.body


@pytest.mark.parametrize(("refused", "tries"), [("tool_choice", 2), ("tools", 3)])
def test_a_provider_that_refuses_the_tool_is_asked_in_another_way(refused, tries):
    result, _, calls = rule(lambda call: Say("unsupported", status=400) if refused in call.body else Say(FAILED))
    assert (result.passed, len(calls)) == (False, tries)


@pytest.mark.parametrize("body", ["", "<html>", {"error": "down"}, completion(FAILED, finish_reason="error")])
def test_an_error_inside_a_200_is_no_ruling(body):
    assert "the judge's provider failed" in str(rule(lambda call: Raw(body))[0])


def test_the_judge_is_asked_again_and_every_call_is_counted():
    bodies = iter([completion(FAILED, error={"code": 502}), completion("Hm."), completion('{"passed": true}')])
    result, account, _ = rule(lambda call: Raw(next(bodies)))
    assert (result.passed, account.tokens) == (True, 45)


def test_it_sees_every_changed_text_whole_and_neither_the_inputs_nor_the_log():
    inputs = {"kept.txt": "untouched", "edited.txt": f"TODO\n{LONG}"}
    files = {"edited.txt": f"TODO\n{LONG}more\n", "a/node_modules/b/c.js": "installed", "d.bin": b"\0secret"}
    _, _, (call,) = rule(lambda call: Say(FAILED), files, inputs=inputs, steps="cat SKILL.md")
    case = json.loads(call.body["messages"][0]["content"].rpartition("\n")[2])
    assert " TODO\n" in case["diff"] and "+more\n" in case["diff"] and "b/d.bin" in case["diff"]
    assert list(case["not_shown"]) == ["a/node_modules/", "d.bin", "kept.txt", "(the agent's steps)"]
    assert not any(text in call.text for text in ("untouched", "installed", "secret", "SKILL.md"))


@pytest.mark.parametrize(
    "name", ["kept.txt", "/workspace/in/kept.txt", "in/", "(the agent's steps)", "the transcript", "*.txt"]
)
def test_it_is_shown_what_it_asks_for(name):
    result, _, calls = rule(needing(name, "the sign"), inputs={"in/kept.txt": "the sign"}, steps="the sign")
    assert (result.passed, len(calls)) == (True, 2)


def test_it_is_told_that_what_it_asks_for_does_not_exist():
    result, _, calls = rule(
        lambda call: called(call, passed=False, needs=[] if '[\\"a.txt' in call.text else ["a.txt"])
    )
    assert (result.passed, len(calls)) == (False, 2)


def test_a_judge_that_never_asks_still_sees_all_that_the_agent_wrote():
    with zipfile.ZipFile(document := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", "<p>sign-1</p>")
    files = {"a.docx": document.getvalue(), "b.csv": "sign-2".encode("utf-16"), "c.png": b"\x89PNG\0"}
    files |= {"app/pyvenv.cfg": "", "app/bin/activate": "installed", "app/main.py": "sign-3"}
    last = rule(lambda call: Say(FAILED), files)[2][-1].text
    assert all(sign in last for sign in ("sign-1", "sign-2", "sign-3", "image/png")) and "installed" not in last


def test_a_reply_that_was_cut_off_is_no_ruling():
    assert "cut off" in str(rule(lambda call: Raw(completion('{"passed": true}', finish_reason="length")))[0])


def test_a_file_that_the_check_names_is_shown_at_once():
    assert len(rule(needing("", "the sign"), check="It sums kept.txt.", inputs={"in/kept.txt": "the sign"})[2]) == 1


def test_a_long_lock_file_never_pushes_the_source_out():
    files = {"package-lock.json": LONG[:100_000], "src/total.js": LONG + "Math.round"}
    result, _, calls = rule(within(300_000, lambda call: Say(json.dumps({"passed": "Math.round" in call.text}))), files)
    assert (result.passed, len(calls)) == (True, 2)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (lambda call: Say('{"passed": true}'), "was not shown 'data.txt'"),
        (needing("data.txt", "TODO"), "more than it can take"),
        (needing("program", "TODO"), "cannot be shown"),
        (lambda call: called(call, passed=True, needs=["the plan"]), "cannot be shown"),
    ],
)
def test_a_ruling_on_less_than_it_needs_is_none(script, cause):
    files = {"data.txt": LONG + "TODO", "main.py": "pass", "program": b"\x7fELF\0"}
    assert cause in str(rule(within(100_000, script), files)[0])


def test_a_judge_may_say_that_what_was_left_out_does_not_matter():
    result, _, _ = rule(within(100_000, needing("", "+pass")), {"data.txt": LONG, "main.py": "pass"})
    assert result.passed and "It was not shown 'data.txt'" in result.evidence


def test_the_list_of_what_is_not_shown_stays_short():
    inputs = {f"data/{number % 3}/{number}.txt": "1" for number in range(5000)}
    _, _, (call,) = rule(lambda call: Say(FAILED), inputs=inputs)
    assert len(call.text) < 5000 and "data/2/" in call.text


def test_a_command_can_ask_too(tmp_path):
    (tmp_path / "judge.py").write_text(
        "import json, sys\nmore = json.load(sys.stdin)['more']\n"
        "print(json.dumps({'passed': more['in'] == 'sign'} if more else {'needs': ['in']}))"
    )
    assertion = Assertion(name="right", check="It is right.")
    task = with_assertions(TASK, assertion, inputs={"in": File(b"sign")})
    at_work = Judge(command=f"{sys.executable} {tmp_path}/judge.py").for_trial(task, Answer(b""))
    assert at_work.rule(assertion).passed and not at_work.account().is_model


@pytest.mark.parametrize(("api", "sent"), [("openai", f"Bearer {KEY}"), ("anthropic", None)])
def test_the_provider_gets_no_login_from_netrc(netrc, api, sent):
    _, _, calls = rule(lambda call: Say(FAILED), api=api)
    assert [call.headers.get("authorization") for call in calls] == [sent]


def test_a_key_that_no_header_can_carry_is_bad_input(monkeypatch):
    monkeypatch.setenv("SCRIPTED", f"\N{LEFT DOUBLE QUOTATION MARK}{KEY}\N{RIGHT DOUBLE QUOTATION MARK}")
    with pytest.raises(InputError, match="SCRIPTED"):
        rule(lambda call: Say(FAILED))


def test_a_command_that_times_out_leaves_no_process(tmp_path):
    assertion, noted = Assertion(name="right", check="It is right."), tmp_path / "pids"
    judge = Judge(command=f"sleep 100 & echo $! >> {noted}; wait", seconds=0.3)
    at_work = judge.for_trial(with_assertions(TASK, assertion), Answer(b"", "Hello.", outputs=outputs({})))
    with pytest.raises(InfraError, match="took more than"):
        at_work.rule(assertion)
    pids = {int(pid) for pid in noted.read_text().split()}

    def alive():
        found = psutil.process_iter(["status"])
        return [one for one in found if one.pid in pids and one.info["status"] != psutil.STATUS_ZOMBIE]

    assert pids
    eventually(lambda: not alive())
