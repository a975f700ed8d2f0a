import numpy as np
import pytest

from belkit.stats.scenarios import scenario_chances


@pytest.mark.slow
@pytest.mark.parametrize("observed", [-1, 0.5, 2])
def test_scenarios_chances_are_those_of_bayes_rule(observed):
    means, errors = np.array([0, 1, 3]), []
    for seed in range(3):
        scenarios = np.arange(201) % 3
        d = means[scenarios] + 0.4 * np.random.default_rng(seed + 9).normal(size=201)
        exact = np.exp(-((observed - means) ** 2) / (2 * (0.4**2 + 0.3**2)))
        errors.append(
            scenario_chances(d[:, None] / 0.3, scenarios, np.array([observed / 0.3]), seed)
            - exact / exact.sum()
        )
    np.testing.assert_allclose(np.mean(errors, axis=0), 0, atol=0.08)


def test_a_scenario_of_one_member_is_found_if_the_data_are_its_own():
    d = np.append(np.random.default_rng(0).normal(size=39), 30)[:, None]
    assert scenario_chances(d, np.append(np.zeros(39, int), 1), d[-1])[1] > 0.9
