from itertools import combinations, product
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, binomtest, false_discovery_control, fisher_exact

from benchmarks import simulation
from harness.analysis.statistics.paired import (
    benjamini_hochberg,
    confirmed_worse,
    difference_interval,
    is_suspect,
    latest_look,
    regression_p,
    sign_flip_p,
)
from harness.analysis.statistics.power import detectable_drop
from harness.analysis.statistics.rates import settled


def task(old_passes, old_trials, new_passes, new_trials):
    return simulation.attempts(old_passes, old_trials), simulation.attempts(new_passes, new_trials)


OLD, NEW = [3, 3, 2, 3, 0, 1, 3, 2, 3, 0], [3, 1, 2, 0, 0, 2, 2, 0, 3, 0]
VECTOR = [task(old, 3, new, 3) for old, new in zip(OLD, NEW, strict=True)]
LOST, GAINED, SAME = task(1, 1, 0, 1), task(0, 1, 1, 1), task(1, 1, 1, 1)
side = st.integers(1, 30).flatmap(lambda k: st.tuples(st.integers(0, k), st.just(k)))


def test_the_test_vector():
    assert round(regression_p(VECTOR), 5) == 0.02278
    assert sign_flip_p([fmean(new) - fmean(old) for old, new in VECTOR]) == 0.09375


@pytest.mark.parametrize(("lost", "gained"), [(1, 0), (0, 4), (12, 5), (70, 23), (26_000, 25_500)])
def test_one_trial_a_side_is_mcnemars_test(lost, gained):
    expected = binomtest(gained, lost + gained, alternative="less").pvalue
    assert regression_p([LOST] * lost + [GAINED] * gained + [SAME] * 9) == pytest.approx(expected)


def test_nothing_to_compare_is_no_evidence():
    assert regression_p([]) == regression_p([task(3, 3, 0, 0)]) == sign_flip_p([0, 0]) == 1
    assert regression_p([LOST] * 5000) == 0
    with pytest.raises(ValueError, match="between 0"):
        regression_p([([2], [0])])


@pytest.mark.parametrize("scores", [[0, 1], [0, 0.5], [0, 0.25, 0.6, 1]])
@given(st.data())
def test_the_exact_test_counts_every_way_to_deal_the_trials(scores, data):
    trials = st.lists(st.sampled_from(scores), min_size=1, max_size=3)
    tasks = data.draw(st.lists(st.tuples(trials, trials), min_size=1, max_size=3))
    seen = sum(sum(new) for _, new in tasks)
    deals = product(*([sum(hand) for hand in combinations(old + new, len(new))] for old, new in tasks))
    assert regression_p(tasks) == pytest.approx(fmean(sum(deal) <= seen + 1e-9 for deal in deals))


@given(st.lists(st.integers(-30, 30), min_size=1, max_size=8))
def test_sign_flip_counts_every_choice_of_signs(steps):
    flips = product(*((step, -step) for step in steps))
    assert sign_flip_p([step / 30 for step in steps]) == pytest.approx(fmean(sum(f) <= sum(steps) for f in flips))


def test_sign_flip_takes_changes_with_no_common_denominator():
    assert sign_flip_p([-(prime**-0.5) for prime in (2, 3, 5, 7, 11)] + [0.01]) == 2 / 64


@given(st.lists(st.floats(-1, 1)))
def test_the_difference_never_claims_certainty(changes):
    found = difference_interval(changes)
    assert -1 <= found.low <= found.change <= found.high <= 1
    assert found.low < found.high


def test_the_detectable_drop_is_a_little_above_the_usual_formula():
    tasks = [([1, 1, 0], [0, 1, 0])] * 120 + [([1, 1, 1], [1, 1, 1])] * 380  # w = 0.08
    assert 1 < detectable_drop(tasks) / (2.49 * (2 * 0.08 / 1500) ** 0.5) < 1.15


@pytest.mark.parametrize(
    ("tasks", "old", "new", "needed"), [(100, 1, 1, 5), (5, 1, 1, 5), (1, 3, 3, 3), (20, 30, 3, 2)]
)
def test_runs_with_no_noise_must_lose_enough_passes_four_times_in_five(tasks, old, new, needed):
    drop = detectable_drop([task(old, old, new, new)] * tasks)
    assert binom.sf(needed - 1, tasks * new, drop) == pytest.approx(0.8, abs=1e-4)


def test_some_runs_can_detect_no_drop():
    assert regression_p([LOST] * 5) <= 0.05 < regression_p([LOST] * 4)
    assert detectable_drop([SAME] * 4 + [task(0, 1, 0, 1)] * 96) is None
    assert detectable_drop([SAME] * 3 + [LOST, GAINED] * 2) is None
    assert detectable_drop([]) is None


@given(side, side)
def test_fisher_agrees_with_scipy(old, new):
    table = [[new[0], new[1] - new[0]], [old[0], old[1] - old[0]]]
    assert regression_p([task(*old, *new)]) == pytest.approx(fisher_exact(table, alternative="less").pvalue)


@given(st.lists(st.integers(0, 300).map(lambda n: n / 997), min_size=1))
def test_benjamini_hochberg_agrees_with_scipy(p_values):
    assert benjamini_hochberg(p_values) == list(false_discovery_control(p_values) <= 0.1)


def test_a_suspect_lost_two_passes():
    assert [place for place, pair in enumerate(VECTOR) if is_suspect(pair)] == [1, 3, 7]
    assert is_suspect(task(29, 30, 1, 3))
    assert is_suspect(LOST)
    assert not any(map(is_suspect, [task(30, 30, 2, 3), GAINED, SAME, task(3, 3, 0, 0)]))


def test_three_trials_confirm_nothing_and_ten_reruns_do():
    assert not any(confirmed_worse(VECTOR))
    assert confirmed_worse([task(10, 10, 1, 10), task(6, 10, 5, 10)]) == [True, False]
    assert confirmed_worse([]) == []


def test_a_threshold_is_settled_once_the_rest_cannot_change_it():
    ranges = (12, 15), (11, 12), (8, 12), (8, 11)
    assert [settled(low / 15, high / 15, 0.8) for low, high in ranges] == [True, None, None, False]


def test_looks_count_whole_tenths_in_planned_order():
    assert latest_look([True] * 29 + [False] * 71) == 20
    assert latest_look([False] + [True] * 99) == 0
    assert latest_look([True] * 100) == 90
    assert latest_look([]) == 0


@pytest.mark.parametrize("experiment", simulation.EXPERIMENTS)
def test_simulated_error_rates_agree_with_their_targets(experiment):
    figures = simulation.simulate(60 if experiment is simulation.repeats else 200, seed=2, experiments=[experiment])
    assert figures
    assert [(figure.name, figure.mean, figure.target) for figure in figures if not figure.agrees] == []


def test_a_figure_can_miss_its_target():
    assert not simulation.Figure("too many false alarms", [1] * 30 + [0] * 170, "5.0%").agrees
    assert not simulation.Figure("too little power", [1] * 138 + [0] * 62, "80% to 90%").agrees
