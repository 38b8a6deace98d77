import json

import pytest

from harness.documents import read_document
from harness.errors import InputError
from harness.runs.config import SKILL_THRESHOLDS, load_config
from harness.runs.versions import versions_of
from harness.tasks.formats.evals import EvalSet
from tests.analysis.made_up import save_json

EXAMPLE = {
    "skill_name": "tidy",
    "skill_path": "./tidy",
    "eval_set_path": "./evals/evals.json",
    "trials_per_eval": 3,
    "baseline_type": "no_skill",
    "previous_benchmark": None,
    "thresholds": {
        "min_pass_rate": 0.8,
        "max_avg_tokens": 100000,
        "max_avg_duration_seconds": 120,
        "min_improvement_ratio": 1.0,
    },
}


def test_skill_forges_config_loads_with_paths_beside_it(tmp_path):
    config = load_config(save_json(tmp_path / "bench.json", EXAMPLE))
    assert config.thresholds == SKILL_THRESHOLDS
    assert (config.skill_path, config.eval_set_path) == (tmp_path / "tidy", str(tmp_path / "evals/evals.json"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.JSON", json.dumps({"eval_set_path": "lite", "reference": ["r"], "thresholds": {"max_avg_tokens": 1e5}})),
        ("c.yml", "eval_set_path: lite\n\nreference: r\nthresholds:\n  max_avg_tokens: 1e5\n"),
        ("c.toml", 'eval_set_path = "lite"\nreference = "r"\n[thresholds]\nmax_avg_tokens = 100_000\n'),
    ],
)
def test_each_format_as_windows_saves_it(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    config = load_config(tmp_path / name)
    assert (config.eval_set_path, config.reference) == ("lite", [tmp_path / "r"])
    assert config.thresholds.stated == {"max_avg_tokens": 100_000}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.json", '{"thresholds": {"min_passrate": 0.8}}', "thresholds.min_passrate: unknown key"),
        ("c.json", '{"min_pass_rate": 0.8}', "min_pass_rate: unknown key"),
        ("c.json", '{"thresholds": {"min_pass_rate": 80}}', "less than or equal to 1"),
        ("c.json", '{"thresholds": {"max_avg_tokens": NaN}}', "max_avg_tokens"),
        ("c.json", '{"thresholds": {}, "thresholds": {}}', "given twice"),
        ("c.json", '{"trials_per_eval": 0}', "trials_per_eval"),
        ("c.json", '{"format_version": 2}', "format_version"),
        ("c.json", '{\n"skill_name": }', "line 2"),
        ("c.json", "[" * 100_000, "nested too deeply"),
        ("c.json", " " * 2**21, "larger than the limit"),
        ("c.yaml", "thresholds:\n  min_pass_rate: no\n", "not true or false"),
        ("c.yaml", "thresholds: {min_pass_rate: 1}\nthresholds:\n", "given twice"),
        ("c.yaml", "skill_name: !!python/name:os.getcwd\n", "not valid YAML"),
        ("c.yaml", "skill_name: !!map text\n", "not valid YAML"),
        ("c.yaml", "skill_name: !!bool text\n", "not valid YAML"),
        ("c.yaml", "", "expected keys"),
        ("c.toml", "skill_name = ", "not valid TOML"),
        ("c.ini", "", ".toml"),
    ],
    ids=lambda value: value[:30],
)
def test_a_wrong_config_is_refused_with_its_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        load_config(tmp_path / name)


def test_evals_weigh_their_assertions_and_have_distinct_ids(tmp_path):
    entry = {"eval_id": 0, "assertions": [{"name": "a", "weight": 3}, {"name": "b"}]}
    (loaded,) = read_document(save_json(tmp_path / "evals.json", {"evals": [entry]}), EvalSet).evals
    assert loaded.weighted_share({"a": True, "b": False}) == 0.75
    assert loaded.weighted_share({"a": True}) is None
    with pytest.raises(InputError, match="id '0' is given twice"):
        read_document(save_json(tmp_path / "evals.json", {"evals": [entry, entry]}), EvalSet)


def test_toml_can_turn_a_default_threshold_off(tmp_path):
    (tmp_path / "config.toml").write_text('[thresholds]\nmax_avg_tokens = "none"\n')
    limits = load_config(tmp_path / "config.toml").thresholds.for_a_skill
    assert "max_avg_tokens" not in limits and limits["min_pass_rate"] == 0.8


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        ({"command": "true"}, "agent: it needs a 'type'"),
        ({"type": "claude_code"}, "its 'type' is 'claude_code', and must be one of .*'claude-code'"),
        ({"type": "command", "command": "true", "api": "openai", "model": "m"}, "`max_cost` needs a `price`"),
    ],
)
def test_an_agent_that_cannot_run_is_refused_before_any_call(tmp_path, agent, message):
    (tmp_path / "config.json").write_text(json.dumps({"agent": agent, "max_cost": 5}))
    with pytest.raises(InputError, match=message):
        versions_of(load_config(tmp_path / "config.json"))
