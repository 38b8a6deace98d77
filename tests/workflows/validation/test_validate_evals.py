import json

from tests.support import harness

JUDGE = """case=$(cat)
[[ $case == *+42* && $case == *elegant* ]] && echo >> calls
[[ $case == *+42* && ( $case == *"is there"* || $(($(wc -l < calls) % 2)) = 0 ) ]] && passed=true || passed=false
echo "{\\"passed\\": $passed}"
"""
SOUND = {"name": "sum", "command": "grep -x 42 out"}
EVALS = {
    "sound": [SOUND, "The sum is there", {"name": "guard", "command": "true", "weight": 0}],
    "idle": [SOUND, {"name": "no mess", "command": "test ! -e mess"}],
    "vague": ["It is elegant"],
}


def test_assertions_that_need_no_work_and_a_judge_that_wavers_are_found(tmp_path, base_image):
    entries = [{"id": name, "prompt": f"Do the {name}", "expectations": checks} for name, checks in EVALS.items()]
    (tmp_path / "evals.json").write_text(json.dumps({"evals": entries}))
    (tmp_path / "judge.sh").write_text(JUDGE)
    config = {"eval_set_path": "evals.json", "image": base_image, "trials_per_eval": 1}
    (tmp_path / "plain.json").write_text(json.dumps(config))
    config |= {
        "judge": {"command": "flock judge.sh bash judge.sh"},
        "agent": {"type": "command", "command": "echo 42 > out"},
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    validate = "validate", "--set", "evals.json", "--repeat", 2, "--config"

    unjudged = harness(*validate, "plain.json", "--ids", "vague", cwd=tmp_path)
    assert unjudged.returncode == 3 and "'It is elegant' is prose" in unjudged.stdout

    assert harness("bench", "config.json", cwd=tmp_path).returncode == 0
    done = harness(*validate, "config.json", "--out", "checked", cwd=tmp_path)
    found = json.loads((tmp_path / "checked/validation.json").read_text())
    assert (done.returncode, found["valid_ids"]) == (1, ["sound"])
    assert found["broken"] == {"idle": ["'no mess' passes with no work done (2 of 2 runs)"]}
    wavers = "'It is elegant': the judge disagrees with itself on the same work of agent (1 of 2 runs pass)"
    assert found["flaky"] == {"vague": [wavers]} and wavers in done.stdout
