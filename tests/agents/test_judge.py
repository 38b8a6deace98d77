import pytest

from harness.agents import judge
from harness.errors import InfraError
from tests.model_server import KEY, ModelServer, Raw, completion

FAILED = '{"passed": false}'


@pytest.fixture
def rule(monkeypatch):
    monkeypatch.setenv("SCRIPTED", KEY)
    monkeypatch.setattr("harness.retry.FIRST_WAIT_SECONDS", 0.01)

    def ask(*bodies):
        answers = iter(bodies)
        with ModelServer(lambda call: Raw(next(answers))) as server:
            chosen = judge.Judge(model="m", base_url=f"{server.url}/v1", api_key_env="SCRIPTED")
            return chosen.rule(prompt="Greet.", check="It is polite.", response="Hello.", diff="")

    return ask


@pytest.mark.parametrize("body", ["", "<html>", {"error": "down"}, completion(FAILED, finish_reason="error")])
def test_an_error_inside_a_200_is_no_ruling(rule, body):
    with pytest.raises(InfraError, match="the judge's provider failed"):
        rule(body, body, body)


def test_the_judge_is_asked_again_after_such_an_error(rule):
    assert rule(completion(FAILED, error={"code": 502}), completion('{"passed": true}')).passed
