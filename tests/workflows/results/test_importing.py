import json
import shutil
import subprocess

import pandas as pd
import pytest

from harness.errors import InputError
from harness.reports.imported import describe_import
from harness.runs.formats.registry import load_results
from harness.runs.store.run import load_run
from harness.workflows.results.compare import choose_arm
from harness.workflows.results.importing import Labels, import_run
from harness.workflows.results.report import build_report
from tests.reports.made_up import make_run
from tests.support import HARNESS, ROOT, harness, shared


@pytest.fixture
def tiny(tmp_path):
    row = {"base_commit": "a" * 40, "FAIL_TO_PASS": ["test"], "eval_script": "pytest", "log_parser": "pytest"}
    rows = [row | {"instance_id": f"t{n}", "image": "tiny", "PASS_TO_PASS": [], "repo": "org/a"} for n in range(4)]
    (tmp_path / "set.json").write_text(json.dumps(rows))
    return str(tmp_path / "set.json")


@pytest.fixture
def imported(tmp_path, tiny):
    def run(*documents, labels=None, **options):
        files = [tmp_path / f"file{n}.json" for n in range(len(documents))]
        for file, document in zip(files, documents, strict=True):
            file.write_text(document if isinstance(document, str) else json.dumps(document))
        return load_run(import_run(files, tiny, tmp_path / "out", labels or Labels(), **options).path)

    return run


def statuses(run):
    return " ".join(trial.status for trial in run.trials)


def test_every_leaderboard_system_imports_to_its_published_percent(tmp_path):
    file = shared("data/verdicts/leaderboard.json")
    done = harness("import", file, "--set", shared("data/sets/verified.parquet"), "--out", tmp_path)
    assert done.returncode == 0
    published = {name: system["published_percent"] for name, system in json.loads(file.read_text()).items()}
    arms = build_report(tmp_path).figures.arms
    assert len(arms) == 22
    assert {arm.name: round(arm.score.rate * 100, 1) for arm in arms} == published
    assert all(arm.published_percent == published[arm.model] and arm.steps and not arm.warnings for arm in arms)


def test_real_reruns_become_trials(tmp_path):
    file = shared("data/verdicts/repeated-runs.json")
    import_run([file], str(shared("data/sets/lite.parquet")), tmp_path, Labels())
    expected = {name: [len(ids) / 300 for ids in runs] for name, runs in json.loads(file.read_text()).items()}
    assert {arm.name: arm.trial_rates for arm in build_report(tmp_path).figures.arms} == expected


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (
            {"resolved_ids": ["t0"], "unresolved_ids": ["t1"], "empty_patch_ids": ["t2"], "error_ids": []},
            "resolved unresolved empty_patch no_prediction",
        ),
        (
            {
                "resolved_ids": [],
                "unresolved_ids": ["t0"],
                "error_ids": ["t1", "t2"],
                "infra_failure_ids": ["t0", "t2"],
            },
            "infra_error infra_error infra_error no_prediction",
        ),
        (
            {"generated": ["t0", "t2", "t3"], "resolved": ["t0"], "no_generation": ["t1"], "no_apply": ["t2"]},
            "resolved no_prediction patch_failed unresolved",
        ),
        (["t1", " t3 ", "t1"], "unresolved resolved unresolved resolved"),
        ({"t0": True, "t1": "False", "t2": 1, "t3": None}, "resolved unresolved resolved infra_error"),
        ({"t0": {"Resolved": True}, "t1": {"resolved": False}}, "resolved unresolved no_prediction no_prediction"),
        ([{"instance_id": "t1", "resolved": True}], "no_prediction resolved no_prediction no_prediction"),
        (
            '\ufeff{"instance_id": "t0", "resolved": true}\r\n\r\n{"instance_id": "t1", "resolved": false}\r\n',
            "resolved unresolved no_prediction no_prediction",
        ),
        (
            {"leaderboards": [{"results": [{"name": "b"}, {"name": "a", "per_instance_details": {"t3": True}}]}] * 2},
            "no_prediction no_prediction no_prediction resolved",
        ),
    ],
)
def test_each_shape(imported, document, expected):
    assert statuses(imported(document)) == expected


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (
            {"resolved_ids": ["t0"], "unresolved_ids": ["t1"], "pending_ids": ["t2"], "failed_ids": ["t3"]},
            "resolved unresolved infra_error infra_error",
        ),
        (
            {"resolved_ids": ["t0"], "unresolved_ids": ["t1"], "submitted_ids": ["t0", "t1", "t2"]},
            "resolved unresolved infra_error no_prediction",
        ),
        (
            {"resolved_ids": [], "error_ids": ["t0", "t1"], "failure_reasons": {"t0": "tests_timed_out"}},
            "timeout infra_error unresolved unresolved",
        ),
        (
            {"resolved": ["t0"], "no_logs": ["t1", "t2"], "no_apply": ["t2"], "reset_failed": ["t3"]},
            "resolved infra_error patch_failed infra_error",
        ),
        (
            {f"t{n}": {"resolved": n == 0, "infra_failure": n != 1} for n in range(3)},
            "resolved unresolved infra_error no_prediction",
        ),
        (
            [
                {"instance_id": "t0", "resolved": False, "exit_status": "LimitsExceeded"},
                {"instance_id": "t1", "resolved": False, "error": "litellm.RateLimitError: slow down"},
                {"instance_id": "t2", "resolved": False, "status": "environment_error"},
                {"instance_id": "t3", "resolved": False, "status": "pending"},
            ],
            "unresolved infra_error infra_error infra_error",
        ),
    ],
)
def test_an_outage_stays_ungraded(imported, document, expected):
    assert statuses(imported(document)) == expected


def test_our_own_summary_comes_back(tmp_path, imported):
    make_run(tmp_path / "ours", {"a": "P F E I"})
    run = imported((tmp_path / "ours" / "summary.json").read_text())
    assert (statuses(run), run.ungraded) == ("resolved unresolved empty_patch infra_error", 1)


def test_a_strict_summary_does_not_pass_for_the_leaderboards(tmp_path, tiny):
    make_run(tmp_path / "ours", {"a": "P F F F"})
    run = load_run(tmp_path / "ours")
    run.trials[1].leaderboard_resolved = True
    run.save()
    with pytest.raises(InputError, match="strict rule's verdicts"):
        import_run([tmp_path / "ours/summary.json"], tiny, tmp_path / "out", Labels())


def test_our_own_summary_tells_whose_fault_an_error_was_and_what_never_ran(tmp_path, tiny, imported):
    make_run(tmp_path / "ours", {"a": "A T - I"})
    summary = json.loads((file := tmp_path / "ours/summary.json").read_text())
    expected = "patch_failed timeout infra_error infra_error"
    assert statuses(imported(summary)) == expected
    file.write_text(json.dumps(summary | {"pending_ids": [], "failure_reasons": {}}))  # as early releases left it
    assert statuses(import_run([file], tiny, tmp_path / "again", Labels())) == expected


def test_a_log_folder_tells_whose_fault_a_missing_report_was(tmp_path, tiny):
    files = {
        "t0/report.json": json.dumps({"t0": {"resolved": True}}),
        "t1/run_instance.log": ">>>>> Patch Apply Failed",
        "t2/test_output.txt": "\nTimeout error: 1800 seconds exceeded.",
        "t3/run_instance.log": "Error in evaluating model for t3: pull access denied",
    }
    for name, text in files.items():
        (tmp_path / "logs" / name).parent.mkdir(parents=True)
        (tmp_path / "logs" / name).write_text(text)
    run = import_run([tmp_path / "logs"], tiny, tmp_path / "out", Labels())
    assert statuses(run) == "resolved patch_failed timeout infra_error"


def test_rows_may_come_through_a_pipe(tmp_path, tiny):
    rows = b'{"instance_id": "t0", "resolved": true}\n{"instance_id": "t1", "resolved": null}\n'
    command = [*HARNESS, "import", "/dev/stdin", "--set", tiny, "--out", tmp_path / "out"]
    assert subprocess.run(command, input=rows, capture_output=True).returncode == 3
    assert statuses(load_run(tmp_path / "out")) == "resolved infra_error no_prediction no_prediction"


def test_rows_as_pandas_saves_them(tmp_path, tiny):
    table = pd.DataFrame({"instance_id": ["t0", "t1", "t2"], "resolved": [1, 0, None], "cost": [0.5, None, None]})
    table.to_parquet(tmp_path / "a.parquet")
    table.to_json(tmp_path / "b.jsonl.gz", orient="records", lines=True)
    (tmp_path / "c.json").write_text(json.dumps(table.to_dict("records")))
    for name in ("a.parquet", "b.jsonl.gz", "c.json"):
        run = import_run([tmp_path / name], tiny, tmp_path / f"{name}-run", Labels())
        assert statuses(run) == "resolved unresolved infra_error no_prediction"
        assert [trial.cost for trial in run.trials] == [0.5, None, None, None]


def test_a_file_with_no_system_is_named_after_itself(imported):
    run = imported({"big": {"instances": {"t0": True}}}, {"t0": False})
    assert [arm.name for arm in run.info.arms] == ["big", "file1"]


def test_several_files_are_trials(imported):
    run = imported(["t0"], {"resolved": ["t0", "t1"]}, labels=Labels("mine", "m", "a", 37.5))
    (arm,) = run.info.arms
    assert (arm.name, arm.model, arm.agent, arm.trials, arm.warnings) == ("mine", "m", "a", 2, [])
    assert build_report(run.path).figures.arms[0].trial_rates == [0.25, 0.5]


def test_a_folder_of_official_reports_is_one_trial(tmp_path, tiny):
    tests = [(["a"], ["b"], ["c"], []), (["a", "b"], [], [], ["c"]), ([], ["a"], ["c"], []), ([], ["a"], [], ["c"])]
    for n, (fixed, unfixed, kept, broken) in enumerate(tests):
        status = {"FAIL_TO_PASS": {"success": fixed, "failure": unfixed}}
        status["PASS_TO_PASS"] = {"success": kept, "failure": broken}
        (folder := tmp_path / "logs" / f"t{n}").mkdir(parents=True)
        (folder / "report.json").write_text(json.dumps({f"t{n}": {"resolved": False, "tests_status": status}}))
    run = import_run([tmp_path / "logs"], tiny, tmp_path / "out", Labels())
    assert [(trial.stage, trial.credit, trial.failed_tests) for trial in run.trials] == [
        ("fixed_some", 0.5, ["b"]),
        ("broke_pass_to_pass", 0, ["c"]),
        ("fixed_none", 0, ["a"]),
        (None, 0, ["a", "c"]),
    ]
    with pytest.raises(InputError, match="name their folder"):
        import_run(list(tmp_path.glob("logs/*/report.json")), tiny, tmp_path / "out", Labels())


def test_an_iteration_of_skill_forge_imports_to_the_score_that_it_has_in_place(tmp_path, said):
    evals = [{"eval_id": n, "prompt": "Do", "should_trigger": True} for n in range(2)]
    (tmp_path / "evals.json").write_text(json.dumps({"evals": evals}))
    for name, rate in {"0/with_skill": 1, "1/with_skill": 0.5, "0/baseline": 0, "1/baseline": "lots"}.items():
        (folder := tmp_path / f"iteration-1/eval-{name}").mkdir(parents=True)
        (folder / "grading.json").write_text(json.dumps({"pass_rate": rate}))
    run = import_run([tmp_path / "iteration-1"], str(tmp_path / "evals.json"), tmp_path / "out", Labels())
    assert run.trials == load_results(tmp_path / "iteration-1").trials
    assert (choose_arm(load_results(run.path), None, "--arm").low, run.ungraded) == (0.75, 1)
    assert "eval-1/baseline/grading.json" in said[0] and "ungraded" in describe_import(run)
    source, evals = tmp_path / "iteration-1", str(tmp_path / "evals.json")
    other = shutil.copytree(source, tmp_path / "iteration-2")
    for out, message in ((source, "overwrite what it reads"), (other, "holds results")):
        with pytest.raises(InputError, match=message):
            import_run([source], evals, out, Labels())
        assert not (out / "run.json").exists()
    shutil.copytree(other / "eval-0/with_skill", other / "eval-0/with_skill_2")
    with pytest.raises(InputError, match="different numbers of trials"):
        import_run([other], evals, tmp_path / "out", Labels())
    with pytest.raises(InputError, match="needs no import"):
        import_run([ROOT / "tests/fixtures/v1/project/workspace/iteration-1"], "demo", tmp_path / "out", Labels())
    (tmp_path / "ids.json").write_text('["0"]')
    with pytest.raises(InputError, match="different rules"):
        import_run([tmp_path / "iteration-1", tmp_path / "ids.json"], "demo", tmp_path / "out", Labels())


def test_an_iteration_is_imported_by_its_evals_content_and_held_to_the_sets_assertions(tmp_path):
    prompts = {0: "Refund", 1: "Export", 2: "Edited", 3: "Half checked"}
    evals = [{"id": n, "prompt": prompt, "expectations": ["A", "B"]} for n, prompt in prompts.items()]
    (tmp_path / "evals.json").write_text(json.dumps({"evals": evals}))
    ran = [("Export", [False, False]), ("Refund", [True, True]), ("Original", [True, True]), ("Half checked", [True])]
    for number, (prompt, passed) in enumerate(ran):
        (folder := tmp_path / f"iteration-1/eval-{number}/with_skill").mkdir(parents=True)
        (folder.parent / "eval_metadata.json").write_text(json.dumps({"eval_id": number, "prompt": prompt}))
        rulings = [{"text": text, "passed": held} for text, held in zip("AB", passed, strict=False)]
        (folder / "grading.json").write_text(json.dumps({"expectations": rulings}))
    run = import_run([tmp_path / "iteration-1"], str(tmp_path / "evals.json"), tmp_path / "out", Labels())
    assert [row.resolved for row in run.trials] == [True, False, None, None]


def test_one_system_of_many(imported):
    instances = {f"t{n}": {"resolved": n == 0, "cost": 0.5, "api_calls": 7} for n in range(4)}
    systems = {name: {"published_percent": 50, "instances": instances} for name in ("Big", "Big mini", "Small")}
    run = imported(systems, systems=["big"])
    assert [(arm.name, arm.published_percent) for arm in run.info.arms] == [("Big", 50)]
    assert "give 25.00% of 4 tasks, not the published 50.0%" in run.info.arms[0].warnings[0]
    assert (run.trials[0].cost, run.trials[0].steps, run.trials[0].tokens) == (0.5, 7, None)
    with pytest.raises(InputError, match="matches 2 systems"):
        imported(systems, systems=["bi"])
    with pytest.raises(InputError, match="pick it with --system"):
        imported(systems, labels=Labels(name="x"))
    (part,) = imported(systems, systems=["small"], ids=["t0"]).info.arms
    assert part.published_percent is None
    assert "left out 3 ids outside the set" in part.warnings[0]


def test_a_summary_of_another_size_is_pointed_out(imported):
    run = imported({"total_instances": 2.0, "resolved_ids": ["t0"], "unresolved_ids": ["t1"]})
    assert [warning.split(" (")[0] for warning in run.info.arms[0].warnings] == [
        "the summary covers 2 tasks, and the set has 4",
    ]
    assert statuses(run) == "resolved unresolved infra_error infra_error"


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (" \n", "empty"),
        ('{\n"t0": tru}', "file0.json:2: not valid JSON"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        ('{"t0": true, "t0": false}', "'t0' is given twice"),
        ([{"instance_id": "t0", "resolved": True}] * 2, "'t0' is given twice"),
        ({"t0": "maybe"}, "t0: resolved: Input should be a valid boolean"),
        ({"t0": {"resolved": True, "cost": -1}}, "t0: cost"),
        ([{"instance_id": "t0", "model_patch": ""}], "resolved: Field required"),
        ({"passed": ["t0"], "failed": ["t1"]}, "Expected an official summary"),
        ({"resolved_ids": "t0"}, "must be a list"),
        ({"resolved_ids": ["t0"], "unresolved_ids": ["t0"]}, "both resolved and unresolved"),
        ({"resolved_ids": ["t0"], "pending_instances": 2}, "unfinished report"),
        ({"leaderboards": 3}, "needs results"),
        (["other"], "none of its ids"),
        (3, "expected an official summary"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(tmp_path, imported, document, cause):
    with pytest.raises(InputError, match=cause):
        imported(document)
    assert not (tmp_path / "out").exists()


def test_results_are_never_overwritten(tmp_path, tiny, imported):
    make_run(tmp_path / "out", {"a": "P"})
    with pytest.raises(InputError, match="what it reads"):
        import_run([tmp_path / "out" / "summary.json"], tiny, tmp_path / "out", Labels())
    assert load_run(tmp_path / "out").info.kind == "eval"


def test_a_published_figure_is_checked_against_our_grading(tmp_path, imported):
    published = imported({"t0": True, "t1": True, "t2": False, "t3": False}, labels=Labels(published_percent=50))
    ours = make_run(tmp_path / "ours", {"a": "P F F F"})
    ours.info.set = published.info.set
    ours.save()
    assert "reproduced" not in harness("compare", published.path, ours.path).stdout
    shown = harness("compare", published.path, ours.path, "--same-system").stdout
    assert "The published 50% is not reproduced: our grading gives 25.0%" in shown
    assert "tests/test_a.py::test_one" in shown.partition("reproduced")[2]
