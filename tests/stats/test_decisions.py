import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from belkit import DirectForecast, cross_validate, decide, value_of_information
from belkit.stats.decisions import exceedance

VALUES = pd.DataFrame({"close": [1, 1, 1, 1], "extend": [0, 2, 3, 3], "double": [-9, 5, 9, 9]})
BREACHES = np.array([[1, 1, 1], [0, 1, 1], [0, 0, 1], [0, 0, 0]], dtype=bool)


def invest_or_not(h):
    return np.concatenate([np.zeros_like(h), h], axis=-1)


def gaussian_value(mean, sd):
    """E max(0, X) - max(0, E X) for X ~ N(mean, sd^2)."""
    return sd * norm.pdf(mean / sd) - abs(mean) * norm.cdf(-abs(mean) / sd)


@pytest.mark.parametrize(
    ("cap", "best", "feasible"),
    [(None, "double", True), (0.5, "extend", True), (0.25, "close", True), (0.1, "close", False)],
)
def test_the_best_allowed_alternative_wins_or_else_the_safest(cap, best, feasible):
    decision = decide(VALUES, BREACHES, cap)
    assert (decision.best, decision.feasible) == (best, feasible)
    assert decision.table.expected.tolist() == [1, 2, 3.5]
    assert decision.table.chance_best.tolist() == [0.25, 0, 0.75]


@pytest.mark.parametrize("mean", [0, 0.5])
def test_the_value_of_information_matches_the_gaussian_closed_form(mean):
    h = np.random.default_rng(0).normal(mean, 1, (4000, 1))
    result = cross_validate(DirectForecast(noise=1.0), h, h, truths=4000, n=100)
    worth = value_of_information(invest_or_not(result.samples), invest_or_not(result.truths))
    assert abs(worth.value - gaussian_value(mean, np.sqrt(0.5))) < 3 * worth.error < 0.05
    assert abs(worth.perfect - gaussian_value(mean, 1)) < 3 * worth.perfect_error < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("mean", [0, 0.2])
def test_useless_data_are_worth_nothing(mean):
    within = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        result = cross_validate(
            DirectForecast(noise=0.1), rng.normal(size=(200, 5)), rng.normal(mean, 1, 200)
        )
        worth = value_of_information(invest_or_not(result.samples), invest_or_not(result.truths))
        assert worth.value <= 2 * worth.error
        within.append(abs(worth.value) <= 2 * worth.error)
    assert sum(within) >= 8


@given(st.integers(0, 10**6))
def test_no_forecast_beats_the_truth_and_an_exact_one_equals_it(seed):
    rng = np.random.default_rng(seed)
    truths, broken = rng.normal(size=(30, 3)), rng.random((30, 3)) < [0, 0.2, 0.6]
    guess = value_of_information(rng.normal(size=(30, 5, 3)), truths)
    assert guess.value <= guess.perfect
    exact = value_of_information(truths[:, None], truths, broken[:, None], broken, cap=0.3)
    assert (exact.value, exact.breach_after) == (exact.perfect, 0)


def test_exceedance_is_the_survival_function():
    samples, limits = np.random.default_rng(0).normal([0, 1], 1, (20_000, 2)), np.array([-1, 0, 2])
    np.testing.assert_allclose(exceedance(samples, limits), norm.sf(limits[:, None], [0, 1]), atol=0.01)


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="breaches must be"):
        decide(VALUES, cap=0.1)
    with pytest.raises(ValueError, match="cap is 10"):
        decide(VALUES, BREACHES, cap=10)
    with pytest.raises(ValueError, match="row 1"):
        decide(VALUES.replace(5, np.nan))
    with pytest.raises(ValueError, match=r"truths has shape \(4, 3\)"):
        value_of_information(np.zeros((5, 9, 3)), VALUES)


def test_when_all_breach_the_least_excess_wins_and_value_never_does():
    values, leaked = np.array([[9.0, 1, 5]] * 2), np.array([[130.0, 120, 110]] * 2)
    assert decide(values, leaked > 100, 0.1, excess=leaked - 100).index == 2
    assert decide(values[:, ::-1], leaked > 100, 0.1).index == 0


def breaching(*chances):
    return np.arange(100)[:, None] < 100 * np.array(chances)


@pytest.mark.parametrize(
    ("chances", "best", "rivals", "close_to_cap"),
    [
        ((0, 0.01, 0.5), "b", [], []),
        ((0, 0.01, 0.13), "b", ["c"], ["c"]),
        ((0, 0.08, 0.5), "b", ["a"], ["b"]),
        ((0.08, 0.01, 0.5), "b", [], []),
        ((0, 0.12, 0.09), "c", ["a", "b"], ["b", "c"]),
        ((0.12, 0.5, 0.6), "a", [], ["a"]),
    ],
)
def test_a_chance_near_the_cap_is_too_close_to_call_only_if_the_choice_hangs_on_it(
    chances, best, rivals, close_to_cap
):
    decision = decide(pd.DataFrame([[1, 2, 3]] * 100, columns=list("abc")), breaching(*chances), 0.1)
    assert (decision.best, decision.rivals, decision.close_to_cap) == (best, rivals, close_to_cap)


def test_the_forecast_s_own_error_adds_to_that_of_sampling():
    decision = decide([[1, 2]] * 100, breaching(0, 0.3), 0.1, breach_error=[0, 0.1])
    assert decision.table.chance_breach_error.tolist() == pytest.approx([0, np.sqrt(0.3 * 0.7 / 99 + 0.01)])
    assert decision.rivals == [1]
    with pytest.raises(ValueError, match="breach_error"):
        decide([[1, 2]] * 100, breaching(0, 0.3), 0.1, breach_error=[0.1] * 3)
