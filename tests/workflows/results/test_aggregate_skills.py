"""What `aggregate` says of a skill, in every layout."""

import json
import random

import pytest

from harness.grading.verifiers.protocol import Judging
from harness.reports.closing import closing_lines
from harness.runs.config import Config
from harness.runs.store.run import load_run
from harness.workflows.results.aggregate import aggregate
from harness.workflows.results.report import build_report
from tests.analysis.made_up import save_json
from tests.runs.made_up import LAYOUTS, Case, Tried, as_ours, as_skill_creator, ruled, steady

SKILL = Config(skill_name="shop")


def reports(path, config=SKILL):
    aggregate(path, config)
    return json.loads((path / "benchmark.json").read_text()), (path / "benchmark.md").read_text()


def random_iterations(rng):
    evals, trials = rng.randint(1, 4), rng.choice([1, 2, 3, 11])
    arms = ["with_skill", "baseline"][: rng.randint(1, 2)]
    weights = [{f"check {n}": rng.choice([1, 1, 3]) for n in range(rng.randint(1, 4))} for _ in range(evals)]
    triggers = [rng.choice([True, False, None]) for _ in range(evals)]

    def tried(names):
        held = {name: rng.random() < 0.6 for name in names}
        tokens = rng.choice([None, rng.randint(1, 9999)])
        return Tried(held, tokens, rng.randint(1, 99) / 2, rng.choice([True, False, None]), rng.random() < 0.1)

    for _ in range(2):
        results = [{arm: [tried(own) for _ in range(trials)] for arm in arms} for own in weights]
        cases = [Case(f"case-{n}", results[n], "", triggers[n], weights[n]) for n in range(evals)]
        yield rng.sample(cases, evals)


@pytest.mark.parametrize("seed", range(20))
def test_one_benchmark_has_the_same_figures_in_every_layout(tmp_path, seed):
    first, second = random_iterations(random.Random(seed))
    found = []
    for write in LAYOUTS:
        write(tmp_path / write.__name__ / "iteration-1", first)
        benchmark, _ = reports(write(tmp_path / write.__name__ / "iteration-2", second))
        del benchmark["timestamp"]
        for entry in benchmark["per_eval"]:
            del entry["content"]
        found.append(benchmark)
    assert found[1:] == found[:-1]
    shares = [
        0 if trial.timed_out else case.entry(0).weighted_share(trial.held)
        for case in second
        for trial in case.arms["with_skill"]
    ]
    assert found[0]["summary"]["with_skill"]["pass_rate"] == pytest.approx(sum(shares) / len(shares), abs=1e-4)


@pytest.mark.parametrize("write", LAYOUTS)
@pytest.mark.parametrize(("first", "now"), [(True, "75.0%"), (False, "50.0%")])
def test_a_regression_names_the_assertion_that_held_before(tmp_path, write, first, now):
    write(tmp_path / "iteration-1", [steady("refund", a=first, b=True, c=True, d=True)])
    found, page = reports(write(tmp_path / "iteration-2", [steady("refund", a=first, b=True, c=False, d=True)]))
    assert [(row["eval_name"], row["assertions"]) for row in found["comparison"]["new_regressions"]] == [
        ("refund", ["c"])
    ]
    assert f"| {now} | confirmed | held before and fails now: c |" in page


def test_a_gain_in_one_assertion_does_not_hide_the_loss_of_another(tmp_path):
    as_ours(tmp_path / "iteration-1", [steady("refund", a=True, b=False)])
    found = reports(as_ours(tmp_path / "iteration-2", [steady("refund", a=False, b=True)]))[0]["comparison"]
    assert [row["assertions"] for row in found["new_regressions"] + found["new_improvements"]] == [["a"], ["b"]]


def test_use_of_the_skill_counts_the_unmeasured_apart(tmp_path):
    def case(name, expected, *used):
        arms = {"with_skill": [Tried({"a": True}, used=one) for one in used], "baseline": [Tried({"a": True})] * 3}
        return Case(name, arms, should_trigger=expected)

    found, page = reports(
        as_ours(tmp_path, [case("in", True, True, True, None), case("out", False, True, False, False)])
    )
    assert found["skill_use"] == {
        "should_trigger": {"trials": 3, "used": 2, "not_used": 0, "not_measured": 1},
        "should_not_trigger": {"trials": 3, "used": 1, "not_used": 2, "not_measured": 0},
    }
    assert [entry["trigger"] for entry in found["per_eval"]] == ["not measured", "not as expected"]
    assert "Where it should not be used, the skill was used in 1 of 3 trials" in page


def test_assertions_that_measure_nothing_are_named_only_against_no_skill(tmp_path):
    def trials(helped):
        return [Tried({"<b>": True, "hard": False, "coin": heads, "helped": helped}) for heads in (True, False)]

    cases = [Case("refund", {"with_skill": trials(True), "baseline": trials(False)})]
    for write in LAYOUTS:
        found, page = reports(write(tmp_path / write.__name__, cases))
        idle = {row["assertion"]: row["outcome"] for row in found["assertions_that_measure_nothing"]}
        assert idle == {"<b>": "always passes", "hard": "always fails", "coin": "sometimes passes"}
        assert r"| refund | \<b\> | 2 of 2 | 2 of 2 | always passes |" in page
    others = [
        as_skill_creator(tmp_path / "old", cases, "old_skill"),
        as_ours(tmp_path / "version", cases, baseline_inputs={"command": "c", "skill": "old"}),
        as_ours(tmp_path / "agent", cases, baseline_inputs={"command": "another"}),
    ]
    assert [reports(path)[0]["assertions_that_measure_nothing"] for path in others] == [None] * 3


def test_a_judge_is_named_and_its_spending_kept_apart(tmp_path):
    judging = Judging(judge="m-1", is_model=True, assertions=["b"], tokens=50)
    found, page = reports(as_ours(tmp_path, [steady("refund", a=True, b=True)], judging=judging))
    totals = {"judge": "m-1", "model_judged": True, "trials": 6, "rulings": 6, "tokens": 300, "cost": None}
    assert (found["judges"], found["summary"]["with_skill"]["avg_tokens"]) == ([totals], 100)
    assert [row["judge"] for row in found["per_eval"][0]["with_skill"]["assertions"]] == [None, "m-1"]
    assert "| refund | b | 6 of 6 | m-1 (model-judged) |" in page
    for text in (page, "\n".join(closing_lines(load_run(tmp_path))), build_report(tmp_path).render("html")):
        assert "model-judged by m-1" in text and "tokens: 300; its cost: unknown" in text


def creators_file():
    runs = [
        {"eval_id": 7, "eval_name": "refund", "configuration": arm, "result": {"tokens": 80}, **ruled(a=True, b=held)}
        for arm, held in (("with_skill", True), ("without_skill", False))
    ]
    return {"metadata": {"skill_name": "shop"}, "runs": runs, "run_summary": {}, "notes": ["An analyst's remark"]}


def test_skill_creators_benchmark_serves_as_the_previous_one(tmp_path):
    config = Config(previous_benchmark=save_json(tmp_path / "benchmark.json", creators_file()))
    found = reports(as_skill_creator(tmp_path / "now", [steady("refund", a=True, b=False)]), config)[0]["comparison"]
    assert (found["pass_rate_delta"], found["token_delta"], found["previous"]["improvement_ratio"]) == (-0.5, 20, 2)
    assert [row["assertions"] for row in found["new_regressions"]] == [["b"]]


def test_nothing_that_skill_creator_wrote_is_lost(tmp_path):
    theirs = creators_file()
    original = save_json(as_skill_creator(tmp_path, [steady("refund", a=True)]) / "benchmark.json", theirs).read_bytes()
    (tmp_path / "benchmark.md").write_text("Their page")
    first, again = reports(tmp_path)[0], reports(tmp_path)[0]
    assert all(again[key] == theirs[key] for key in ("metadata", "runs", "run_summary"))
    assert again["notes"] == first["notes"] == [*theirs["notes"], *again["harness_notes"]]
    save_json(tmp_path / "benchmark.json", theirs | {"notes": []})
    reports(tmp_path)
    assert (tmp_path / "benchmark.original.json").read_bytes() == original
    assert (tmp_path / "benchmark.original.md").read_text() == "Their page"
    assert len(list(tmp_path.glob("benchmark.original*.json"))) == 2


def test_no_one_is_told_to_drop_an_assertion_that_caught_a_regression_or_the_check_of_the_trigger(tmp_path):
    def cases(quotes):
        without = [Tried({"quotes": False, "idle": True, "should_trigger": True})] * 6
        own = [Tried({"quotes": quotes, "idle": True, "should_trigger": True})] * 6
        return [Case("refund", {"with_skill": own, "baseline": without})]

    as_ours(tmp_path / "iteration-1", cases(True))
    found, _ = reports(as_ours(tmp_path / "iteration-2", cases(False)))
    assert [row["assertions"] for row in found["comparison"]["new_regressions"]] == [["quotes"]]
    assert [row["assertion"] for row in found["assertions_that_measure_nothing"]] == ["idle"]
