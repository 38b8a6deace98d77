import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from harness.analysis.statistics.rates import pass_all, pass_at, rate_interval, rerun_spread, step_survival

OLD = [[1] * passes + [0] * (3 - passes) for passes in (3, 3, 2, 3, 0, 1, 3, 2, 3, 0)]
counts = st.lists(st.integers(1, 8).flatmap(lambda k: st.tuples(st.floats(0, 1), st.just(k))), min_size=1)


def test_the_test_vector():
    rate, low, high, n_eff = rate_interval([sum(scores) / 3 for scores in OLD], [3] * 10)
    assert (round(rate, 4), round(low, 4), round(high, 4), round(n_eff, 3)) == (0.6667, 0.3990, 0.8577, 12.857)


@pytest.mark.parametrize("passes", [0, 1, 17, 40])
def test_one_trial_a_task_gives_wilsons_interval(passes):
    found = rate_interval([1] * passes + [0] * (40 - passes), [1] * 40)
    assert (found.low, found.high) == pytest.approx(tuple(binomtest(passes, 40).proportion_ci(method="wilson")))


def test_effective_size_is_the_tasks_when_they_agree_and_at_most_the_trials():
    assert rate_interval([2 / 3] * 5, [3] * 5).n_eff == 5
    assert rate_interval([0.5] * 9 + [0.6], [10] * 10).n_eff == pytest.approx(100)
    assert rate_interval([0], [0]) == (0, 0, 1, 0)


@given(counts)
def test_the_interval_holds_the_rate(tasks):
    found = rate_interval(*zip(*tasks, strict=True))
    assert 0 <= found.low <= found.rate <= found.high <= 1
    assert found.low < found.high


def test_rerun_spread():
    assert rerun_spread(OLD) == pytest.approx((3 * 2 / 9 / 2) ** 0.5 / 10)
    assert rerun_spread([[1], [0]]) is None


def test_pass_at_and_pass_all():
    assert [pass_at(OLD, j) for j in (1, 2, 3)] == pytest.approx([2 / 3, 23 / 30, 0.8])
    assert [pass_all(OLD, j) for j in (1, 2, 3)] == pytest.approx([2 / 3, 17 / 30, 0.5])
    assert pass_at(OLD, 4) is None


def test_an_attempt_whose_verdict_varies_passes_by_chance():
    assert pass_at([[0.5, 0.2, 0]], 3) == pytest.approx(1 - 0.5 * 0.8)
    assert pass_all([[0.5, 0.2, 1]], 3) == pytest.approx(0.1)
    assert pass_at([[0.5, 0.2, 1]], 1) == pytest.approx(1.7 / 3)


def test_step_survival():
    assert step_survival(0.25, 2) == 0.5
    assert step_survival(0.25, 0) is None


def test_a_rate_above_one_is_refused():
    with pytest.raises(ValueError, match="between 0"):
        rate_interval([4], [3])
