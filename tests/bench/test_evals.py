"""A skill-forge evals.json as the set."""

import json

import pytest

from harness.agents.judge import Judge
from tests.model_server import KEY, ModelServer, Say

SHOUT = {
    "eval_id": 0,
    "eval_name": "shout",
    "prompt": "Write files/in.txt in capitals to out.txt",
    "input_files": ["files/in.txt"],
    "assertions": [
        {"name": "capitals", "command": "grep -x HELLO out.txt && grep -q finished $HARNESS_RESPONSE", "weight": 3},
        {"name": "fresh container", "command": "test -e /tmp/left"},
        {"name": "polite", "check": "The answer is polite", "weight": 4},
    ],
}
AGENT = {"type": "command", "command": "tr a-z A-Z < files/in.txt > out.txt; touch /tmp/left; echo finished"}


@pytest.fixture
def evals(nightly, base_image):
    def write(entry=SHOUT, **fields):
        (nightly.folder / "files").mkdir(exist_ok=True)
        (nightly.folder / "files/in.txt").write_text("hello\n")
        (nightly.folder / "evals.json").write_text(json.dumps({"evals": [entry]}))
        nightly.configure(eval_set_path="evals.json", image=base_image, agent=AGENT, **fields)

    return write


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_commands_and_a_model_as_judge_give_the_weighted_share(nightly, evals, api):
    with ModelServer(lambda call: Say('```json\n{"passed": true, "evidence": "It is."}\n```')) as server:
        url = server.url + "/v1" * (api == "openai")
        evals(judge={"api": api, "model": "scripted", "base_url": url, "api_key_env": "SCRIPTED"})
        nightly.run()
    grading = nightly.read(1, "eval-0/agent/grading.json")
    assert [one["passed"] for one in grading["assertions"]] == [True, False, True] and grading["pass_rate"] == 7 / 8
    assert nightly.read(1, "benchmark.json")["summary"]["with_skill"]["pass_rate"] == 7 / 8
    (row,) = nightly.rows(1)
    assert (row.failed_tests, row.absent_tests, row.leaderboard_resolved) == (["fresh container"], [], None)
    assert "The answer is polite" in server.calls[0].text and "+HELLO" in server.calls[0].text


def test_a_judge_sees_all_the_text():
    diff = (
        "diff --git a/b b/b\nGIT binary patch\nliteral 3\nKcmZQzU|;|M\n\ndiff --git a/c b/c\n"
        + "+x\n" * 99_999
        + "+end\n"
    )
    with ModelServer(lambda call: Say('{"passed": true}')) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_API_KEY", KEY)
        Judge(model="m", base_url=server.url + "/v1").rule(
            prompt="", check="", response="y" * 10**6 + "last", diff=diff
        )
    asked = server.calls[0].text
    assert "ylast" in asked and "+end" in asked and "a/b b/b" in asked and "KcmZ" not in asked


def test_a_judge_that_fails_leaves_the_trial_ungraded_and_its_work_kept(nightly, evals):
    evals(judge={"command": f"cat {nightly.folder}/ruling"})
    nightly.run(status=3)
    work = nightly.read(1, "eval-0/agent/agent.json")
    (nightly.folder / "ruling").write_text('{"passed": false}')
    nightly.run()
    assert nightly.rows(1)[0].credit == 3 / 8 and nightly.read(1, "eval-0/agent/agent.json") == work


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({}, "name a `judge`"),
        ({"eval_id": "../up"}, "folder name"),
        ({"assertions": []}, "no assertion"),
        ({"assertions": SHOUT["assertions"][:1], "input_files": ["missing"]}, "no input file"),
        ({"assertions": SHOUT["assertions"][:1], "input_files": ["../secret"]}, "must lie under"),
    ],
)
def test_an_eval_that_cannot_be_graded_is_refused(nightly, evals, changes, cause):
    evals(SHOUT | changes)
    assert cause in nightly.run(status=2)
