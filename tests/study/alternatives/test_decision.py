"""A study's decision."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planes import gauge_run

import belkit as bk
from belkit.study.forward.schedules import Change


@pytest.fixture
def small_study(small_study):
    """In the whole run's store, since most of these studies have the same members."""

    def write(*parts, **settings):
        path = small_study(*parts, **{"migration_years": 200} | settings)
        path.write_text(path.read_text().replace('store = "store"', ""))
        return path

    return write


@given(st.floats(0, 20), st.floats(0, 9), st.floats(0, 30))
def test_a_change_keeps_the_past_and_shares_the_new_rate(year, rate, years):
    wells = bk.Well(0, 0, [1, 3], [5, 15]), bk.Well(0, 0, 1, 18, start=2)
    changed, times = Change(year, rate, years).apply(wells), np.array([year, 100])
    np.testing.assert_allclose(
        [w.injected(times[:1]) for w in changed], [w.injected(times[:1]) for w in wells], atol=1e-9
    )
    assert np.diff(sum(well.injected(times) for well in changed)).item() == pytest.approx(
        rate * years, abs=1e-8
    )


def test_a_member_whose_plan_ends_before_the_decision_injects_nothing_until_then():
    def injected(change):
        return change.apply((bk.Well(0, 0, 2, 5),))[0].injected(np.array([8, 100])).tolist()

    assert injected(Change(8, None, 0)) == injected(Change(8, 1, None)) == [10, 10]
    assert injected(Change(8, 1, 3)) == [10, 13]


def test_more_years_count_from_a_members_own_end_and_leave_a_longer_producer_alone():
    injector, producer, paired = bk.Well(0, 0, 2, 7), bk.Well(0, 0, -1, 30), bk.Well(0, 0, -1, 7)
    longer = Change(None, None, 10).apply((injector, producer, paired))
    assert longer[0].injected(np.array([100])) == 34 and longer[1] == producer
    assert longer[2].periods[-1] == (7, 17, -1)


@pytest.mark.slow
def test_when_all_break_the_limit_the_safest_leaks_least_whatever_it_earns(small_study):
    study = bk.Study.load(
        small_study("", "[decision]\nleakage_limit = 1\ncredit = 900\ncost = 0\npenalty = 0")
    )
    advice = study.decide()
    assert advice.alternatives.outcomes["injected"].iloc[0].tolist() == [80, 130, 180]
    table = advice.decision.table
    assert table["expected"].idxmax() != "close" and (table["chance_breach"] == 1).all()
    assert (advice.best, advice.decision.feasible) == ("close", False)
    assert advice.at(leakage_limit=None).best != "close"
    assert list(advice.table)[:5] == ["expected_value", "error", "chance_best", "chance_of_breach", "chosen"]
    assert advice.table["chosen"].tolist() == [True, False, False] and "The safest is “close”" in repr(advice)


@pytest.mark.slow
def test_the_decision_and_the_headline_rest_on_one_forecast(small_study):
    advice = bk.Study.load(small_study(members=60)).decide().at(credit=200)
    closing = advice.posterior.samples["leaked", "close"]
    np.testing.assert_allclose(closing, advice.forecast.samples.iloc[:, -1])

    leaked = advice.posterior.samples["leaked"].mean()
    even = (200 - 15) * 50 / (leaked.iloc[1] - leaked.iloc[0]) - 200
    assert advice.at(penalty=even + 0.01).too_close and not advice.at(penalty=even + 500).too_close
    sampling_alone = advice.alternatives.choose(advice.prices, replace(advice.posterior, refits=[]))
    assert (advice.decision.table["margin_error"] > 1.5 * sampling_alone.table["margin_error"]).all()

    evidence = advice.forecast.evidence
    useless = advice.alternatives.validate(evidence.at_noise_level(100))
    worth = advice.alternatives.worth(advice.at(penalty=even).prices, useless)
    assert worth.value <= 3 * worth.error and worth.perfect > 0


@pytest.mark.slow
def test_a_limit_on_any_forecast_rules_out_a_rate(small_study):
    decision = (
        '[[forecasts]]\nquantity = "pressure"\nname = "peak"\nx = 5500\ny = 9500\nevery = 1\nuntil = 16\n'
        "[decision]\nyear = 4\npenalty = 0\ncost = 0\n"
        'alternatives = [{ rate = 2 }, { name = "fast", rate = 12 }]\n'
    )
    free = bk.Study.load(small_study("", decision)).decide()
    assert free.alternatives.outcomes["injected"].iloc[0].tolist() == [80, 44, 164]
    assert free.decision.best == "fast" and free.forecast.evidence.d.columns[-1][1] == 4
    limit = 1.1 * free.forecast.samples.max(axis=None)
    capped = bk.Study.load(small_study("", decision + f"limits = {{ peak = {limit} }}")).decide()
    assert capped.decision.best == "as planned"
    assert (capped.table["chance_of_breach: peak"] > 0.5).tolist() == [False, False, True]
    assert capped.at(**{"limits.peak": 1e3}).table["chance_of_breach: peak"].tolist() == [0, 0, 0]


@pytest.mark.slow
def test_a_short_hard_alternative_is_judged_at_its_own_peak(small_study):
    decision = (
        '[[forecasts]]\nquantity = "pressure"\nname = "far"\nx = 3500\ny = 9500\n[decision]\nyear = 2\n'
        "alternatives = [{ rate = 15, years = 2 }]\nlimits = { far = 0.01 }"
    )
    advice = bk.Study.load(small_study("", decision)).decide()
    assert (np.diff(advice.alternatives.outcomes["highest far"]) > 0).all() and advice.decision.index == 0


@pytest.mark.slow
def test_a_limit_holds_at_the_end_of_injection_even_if_the_forecasts_times_skip_it(small_study):
    decision = (
        '[[forecasts]]\nquantity = "pressure"\nname = "gauge"\nx = 5500\ny = 9500\ntimes = [0.001, 200]\n'
        "[decision]\nyear = 2\nalternatives = [{ rate = 8 }]\nlimits = { gauge = 0.2 }"
    )
    study = bk.Study.load(small_study("", decision))
    at_the_end = study.ensemble()["overpressure"].sel(survey=16, x=5500, y=9500) / 1e6
    highest = study.decide("prior").alternatives.outcomes["highest gauge"]
    assert study.evidence().h.max(axis=None) < 0.2 < at_the_end.min()
    often = gauge_run(study, 3, 5500, 9500, np.geomspace(0.01, 16, 500))
    assert highest["as planned"][3] == pytest.approx(often.max(), rel=5e-3)
    assert (highest["inject 8 Mt a year"] > 1.2 * highest["as planned"]).all()


@pytest.mark.slow
def test_a_limit_on_a_late_forecast_is_not_judged_during_injection(small_study):
    gauge = '[[forecasts]]\nquantity = "pressure"\ntimes = [100]\n[decision]\nlimits = { pressure = 0.2 }'
    advice = bk.Study.load(small_study("", gauge)).decide("prior")
    highest = advice.alternatives.outcomes["highest pressure", "close"]
    np.testing.assert_array_equal(highest, advice.forecast.evidence.h.iloc[:, 0])


@pytest.mark.slow
def test_longer_injection_never_looks_safer_at_a_gauge(small_study):
    gauge = '[[forecasts]]\nquantity = "pressure"\ntimes = [0.1, 100]\n[decision]\nlimits = { pressure = 1 }'
    highest = bk.Study.load(small_study("", gauge)).decide("prior").alternatives.outcomes["highest pressure"]
    assert highest.ge(0.99 * highest["close"], axis=0).all(axis=None)


@pytest.mark.slow
def test_a_limit_covers_every_forecast_of_its_name_and_a_rate_that_falls(small_study):
    gauges = "".join(f'[[forecasts]]\nquantity = "pressure"\nx = {x}\ny = 9500\n' for x in (6500, 500))
    path = small_study("", gauges + "[decision]\nextra_years = []\nlimits = { pressure = 1 }")
    study = bk.Study.load(path, **{"wells.1.rate": [5, 0.5], "wells.1.years": [7.5, 8.5]})
    highest = study.decide("prior").alternatives.outcomes["highest pressure", "as planned"]
    often = gauge_run(study, 3, 6500, 9500, np.geomspace(0.01, 7.5, 500))
    assert highest[3] == pytest.approx(often.max(), rel=5e-3)
    assert (highest > 3 * study.evidence().h.max(axis=1)).all()


@pytest.mark.slow
def test_tight_rock_passes_the_fracture_limit_and_is_not_advised_to_go_on(small_study):
    study = bk.Study.load(small_study(), **{"aquifer.permeability": 30})
    advice = study.decide()
    assert (advice.decision.best, advice.decision.feasible) == ("close", False)
    ratios = advice.posterior.samples["fracture_ratio"]
    assert ratios.ge(ratios["close"], axis=0).all(axis=None)
    assert advice.table["chance_of_breach: fracture pressure"]["close"] > 0.97


@pytest.mark.slow
def test_the_safest_need_not_be_the_plan(small_study):
    decision = "[decision]\nyear = 2\nalternatives = [{ rate = 4 }]\nleakage_limit = 1\npenalty = 0\ncost = 0"
    decision = bk.Study.load(small_study("", decision)).decide().decision
    assert (decision.best, decision.feasible) == ("inject 4 Mt a year", False)
