import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import loadmat

from belkit import falsify
from belkit.stats.falsification import METHODS

NOISE = 0.05
RAMP = np.linspace(1, 2, 20)


def prior_and_observation(seed, members, values, noise=NOISE, shape=lambda x: x):
    rng = np.random.default_rng(seed)
    d = shape(rng.normal(size=(members + 1, 3)) @ np.cos(np.outer(range(3), np.linspace(0, np.pi, values))))
    return d[1:], d[0] + noise * rng.normal(size=values)


@pytest.mark.parametrize(
    ("members", "values", "noise", "shape", "method"),
    [
        (199, 20, NOISE, np.asarray, "mahalanobis"),
        (39, 150, NOISE, np.exp, "mahalanobis"),
        (39, 60, 0, np.asarray, "mahalanobis"),
        (39, 1, 0, np.sign, "mahalanobis"),
        (39, 10, NOISE, np.asarray, "lof"),
        (39, 10, NOISE, np.asarray, "one_class_svm"),
    ],
)
@pytest.mark.slow
def test_a_true_prior_is_rejected_one_time_in_twenty(members, values, noise, shape, method):
    cases = (prior_and_observation(seed, members, values, noise, shape) for seed in range(400))
    rejected = [falsify(*case, noise, 1000 + i, method=method).falsified for i, case in enumerate(cases)]
    assert 0.02 <= np.mean(rejected) <= 0.08


@pytest.mark.parametrize("method", METHODS)
def test_every_method_catches_misfits_inside_and_outside_the_components(method):
    d, d_obs = prior_and_observation(0, 200, 40)
    assert not falsify(d, d_obs, NOISE, method=method).falsified
    assert falsify(d, d_obs + 6, NOISE, method=method).falsified
    check = falsify(d, d_obs + 3 * NOISE * (-1) ** np.arange(40), NOISE, method=method)
    assert check.falsified
    assert check.outside_components


def test_one_drifting_gauge_of_a_table_is_caught():
    caught = 0
    for seed in range(20):
        d, d_obs = prior_and_observation(seed, 100, 200)
        d_obs[2::5] += np.linspace(0, 3 * NOISE, 40)
        caught += falsify(d.reshape(100, 40, 5), d_obs.reshape(40, 5), NOISE).falsified
    assert caught >= 17


def test_a_misfit_is_caught_beside_sharp_fronts_that_few_components_cannot_hold():
    rng, time = np.random.default_rng(0), np.linspace(0, 1, 40)[:, None]
    speed, delay = rng.lognormal(0, 0.5, (2, 220, 1, 5))
    d, noise = np.clip(2 * speed * time - 0.4 * delay, 0, 0.8), 0.002
    observed = d[200:] + noise * (rng.normal(size=d[200:].shape) + rng.choice([-3, 3], d[200:].shape))
    assert sum(falsify(d[:200], d_obs, noise).falsified for d_obs in observed) >= 18


def test_the_distance_is_mahalanobis():
    covariance = np.array([[4.0, 1.5], [1.5, 1.0]])
    d = np.random.default_rng(0).multivariate_normal([10, 20], covariance, 20_000)
    offset = np.array([2.0, -1.0])
    exact = np.sqrt(offset @ np.linalg.solve(covariance + 0.01 * np.eye(2), offset))
    check = falsify(d, np.add([10, 20], offset), 0.1, variance=1)
    assert check.distance == pytest.approx(exact, rel=0.02)
    assert check.threshold == pytest.approx(np.sqrt(-2 * np.log(0.05)), rel=0.02)


@given(st.integers(0, 10**6), st.integers(20, 60), st.integers(1, 80), st.sampled_from([0, 1e-13, NOISE, 9]))
def test_verdict_p_value_and_threshold_agree_in_any_units(seed, members, values, noise):
    d, d_obs = prior_and_observation(seed, members, values, noise)
    check = falsify(d, 1.5 * d_obs, noise)
    assert check.falsified == (check.p_value <= 0.05) == (check.distance > check.threshold)
    assert falsify(1024 * d, 1536 * d_obs, 1024 * noise).p_value == check.p_value


def test_gaps_are_skipped_and_counted():
    d, d_obs = prior_and_observation(0, 50, 10)
    check = falsify(d, np.r_[np.nan, np.nan, d_obs[2:]], NOISE)
    assert (check.gaps, check.distance) == (2, falsify(d[:, 2:], d_obs[2:], NOISE).distance)


def test_a_prior_that_never_varies_is_still_tested():
    assert falsify(np.zeros((50, 4)), np.full(4, 0.05), 0.01).falsified
    assert not falsify(np.zeros((50, 4)), np.zeros(4), 0.01).falsified


@pytest.mark.parametrize("setting", [{"method": "chi2"}, {"level": 5}, {"level": 0.001}, {"variance": 90}])
def test_a_wrong_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        falsify(*prior_and_observation(0, 50, 10), NOISE, **setting)


@pytest.mark.slow
def test_real_oil_rates_pass_and_a_misfit_of_three_deviations_does_not(reference_data):
    d = loadmat(reference_data / "libya/PriorData.mat", simplify_cells=True)["HistoricalStruct"]["data"]
    noise, rng, verdicts = 0.1 * np.sqrt(d.var(axis=0).mean()), np.random.default_rng(0), []
    for truth in d[200:240]:
        d_obs, misfit = truth + noise * rng.normal(size=truth.shape), rng.choice([-3, 3], truth.shape)
        verdicts.append([falsify(d[:200], x, noise).falsified for x in (d_obs, d_obs + noise * misfit)])
    true, wrong = np.sum(verdicts, axis=0)
    assert true <= 6
    assert wrong == 40


def skewed(z):
    return 3 + np.exp(z[:, :1]) * RAMP


def several_skewed(z):
    return np.exp(z @ np.cos(np.outer(range(5), np.linspace(0, np.pi, 20))) / 2)


def scenarios(z):
    return (3 * np.sign(z[:, :1]) + 0.3 * z[:, 1:2]) * RAMP


def scenarios_beside_wider_data(z):
    return np.hstack([scenarios(z)[:, :4], 20 * z[:, 2:] @ np.vander(RAMP, 3).T])


def one_gauge_below(d):
    return np.r_[d[:, :4].min(axis=0) - 1, d[0, 4:]]


EMPTY_PLACES = {
    "below a skewed prior": (skewed, 0.02, lambda d: d.min(axis=0) - 1),
    "just below, with precise data": (skewed, 0.001, lambda d: d.min(axis=0) - 0.05),
    "just below, in the prior's shape": (skewed, 1e-4, lambda d: d.min(axis=0) - 0.005 * RAMP),
    "above a prior skewed the other way": (lambda z: -skewed(z), 0.02, lambda d: d.max(axis=0) + 1),
    "below, with five unknowns": (several_skewed, 0.02, lambda d: d.min(axis=0) - 1),
    "below in one gauge": (several_skewed, 0.02, one_gauge_below),
    "between scenarios": (scenarios, 0.05, lambda d: 0 * RAMP),
    "between unequal scenarios": (lambda z: scenarios(z - [1, 0, 0, 0, 0]), 0.05, lambda d: 0 * RAMP),
    "between scenarios, in a few values": (scenarios_beside_wider_data, 0.05, lambda d: np.zeros(24)),
}


@pytest.mark.parametrize("case", EMPTY_PLACES)
@pytest.mark.slow
def test_data_where_no_member_lies_are_caught_and_true_data_are_not(case):
    make, noise, place = EMPTY_PLACES[case]
    caught, alarms = [], []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        truth, *d = make(rng.normal(size=(201, 5)))
        error = noise * rng.normal(size=len(truth))
        if seed < 40:
            caught.append(falsify(d, place(np.array(d)) + error, noise, seed).falsified)
        alarms.append(falsify(d, truth + error, noise, seed).falsified)
    assert np.mean(caught) >= 0.9
    assert np.mean(alarms) <= 0.1


def test_exact_data_are_judged_in_any_units():
    z = np.random.default_rng(3).normal(size=(200, 2))
    d = np.c_[20 + z[:, 0], 0.3 + 0.05 * z[:, 1]]
    for saturation, wrong in ((0.8, True), (0.32, False)):
        megapascal, pascal = (falsify(d * [unit, 1], [20 * unit, saturation], 0) for unit in (1, 1e6))
        assert pascal.falsified == wrong
        assert pascal.distance == pytest.approx(megapascal.distance)


def gauge_and_others(seed, step):
    """80 members of a gauge, a survey, and a well that sees a rare leak. The gauge steps by so many deviations."""
    rng, months = np.random.default_rng(seed), np.linspace(1, 2, 24)
    z = rng.normal(size=(81, 32))
    survey, leak = z[:, 2:] @ rng.normal(size=(30, 100)) > 6, 9 * np.maximum(z[:, 1:2] - 1.7, 0)
    d = np.c_[np.exp(0.3 * z[:, :1]) * months, 0.3 * survey, leak * months[:4]]
    return d[1:], d[0] + NOISE * (rng.normal(size=128) + step * (np.arange(128) // 12 == 1))


INSTRUMENTS = np.repeat(["gauge", "survey", "well"], [24, 100, 4])


@pytest.mark.parametrize("instruments", [INSTRUMENTS, None])
def test_other_instruments_do_not_hide_a_failing_gauge(instruments):
    checks = [falsify(*gauge_and_others(seed, 8), NOISE, instruments=instruments) for seed in range(10)]
    assert all(check.falsified for check in checks)
    if instruments is not None:
        assert all("gauge" in check.failed and check.by_instrument["gauge"] < 0.03 for check in checks)
        assert sum(len(check.failed) for check in checks) <= 11


@pytest.mark.slow
def test_instruments_share_one_false_alarm_rate():
    checks = [
        falsify(*gauge_and_others(seed, 0), NOISE, seed, instruments=INSTRUMENTS) for seed in range(200)
    ]
    assert 0.02 <= np.mean([check.falsified for check in checks]) <= 0.08


def test_instruments_that_contradict_each_other_are_caught_and_neither_is_blamed():
    d = np.random.default_rng(0).normal(size=(100, 1)) * np.ones(9)
    check = falsify(d, [0.5] * 4 + [-0.5] * 4 + [np.nan], NOISE, instruments=list("aaaabbbbc"))
    assert check.falsified and check.failed == [] and list(check.by_instrument.index) == ["a", "b"]
    with pytest.raises(ValueError, match="a name for each of d's 9"):
        falsify(d, d[0], NOISE, instruments=["a", "b"])
