import pytest
from pydantic import ValidationError

from tests.agents.working import settings
from tests.model_server import KEY

MINI = {"type": "mini-swe-agent", "model": "openai/x"}
COMMAND = {"type": "command", "command": "cli"}


def test_a_bundled_config_stays_a_name_and_any_other_is_a_path(tmp_path):
    named = settings(tmp_path, **MINI, config="swebench")
    assert named.config == settings("/elsewhere", **named.model_dump(mode="json")).config == "swebench"
    assert settings(tmp_path, **MINI, config="own.yaml").config == tmp_path / "own.yaml"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"type": "minnie"}, "expected tags"),
        (MINI | {"api_key": KEY}, "Extra inputs"),
        (MINI | {"api_key_env": KEY}, "should match pattern"),
        (MINI | {"base_url": f"https://user:{KEY}@host"}, "no password"),
        (MINI | {"base_url": "host/v1"}, "valid URL"),
        (MINI | {"limits": {"steps": 0}}, "greater than"),
        (COMMAND | {"model": "x"}, "needs both"),
        (COMMAND | {"model": "x", "api": "openai", "limits": {"cost": 1}}, "needs the model's price"),
    ],
)
def test_bad_settings_are_refused_without_repeating_a_key(fields, message):
    with pytest.raises(ValidationError) as caught:
        settings(**fields)
    problem = caught.value.errors()[0]["msg"]
    assert message in problem and KEY not in problem
