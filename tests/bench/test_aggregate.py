import pytest

from harness.bench.aggregate import aggregate_iteration
from harness.bench.night import Night
from tests.analysis.made_up import save_run

CHECKS = {"thresholds": {"min_pass_rate": 0}}


@pytest.mark.parametrize(
    ("words", "night", "advice"),
    [
        ("PP " * 8, Night(checks=CHECKS), "Nothing needs attention"),
        ("FF " * 8, Night(checks=CHECKS), "no_regression is missed"),
        ("PP " * 8, Night(checks=CHECKS, is_subset=True), "nothing is approved"),
        ("PP " * 8, Night(checks=CHECKS, changed_meanwhile="skill"), "Do not publish yet"),
        ("PP " * 8, Night(checks=CHECKS | {"reference": ["gone"]}), "a check is still open"),
    ],
    ids=["passes", "fell", "some ids", "agent changed", "reference gone"],
)
def test_a_nights_benchmark_recommends_what_its_gate_decides(tmp_path, words, night, advice):
    Night(verdict="PASS").save(save_run(tmp_path / "iteration-1", "PP " * 8))
    Night(verdict="FAIL").save(save_run(tmp_path / "iteration-2", words))
    night.save(path := save_run(tmp_path / "iteration-3", words))
    aggregate_iteration(path)
    assert advice in (path / "benchmark.md").read_text().partition("## Recommendations")[2]
