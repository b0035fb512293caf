"""Small seeded simulations of the first slope."""

import numpy as np

TURN = 2 * np.pi


def study(fit, samples):
    """The slopes, their standard errors and their limits, for `fit(rng)` on each seed."""
    results = [fit(np.random.default_rng([7, seed])) for seed in range(samples)]
    rows = [[each.params.iloc[0], each.bse.iloc[0], *each.conf_int().iloc[0]] for each in results]
    return np.array(rows).T


def assert_covers(fit, truth, samples=30, least=0.8, most_bias=np.inf):
    slopes, _, lower, upper = study(fit, samples)
    assert np.mean((lower <= truth) & (truth <= upper)) >= least
    assert abs(slopes.mean() - truth) <= most_bias


def dropped(result):
    """Return which rows lost a value of x as wrong."""
    return sum(result.estimate.wrong_x.values(), np.zeros(result.nobs)) > 0


def notes(result):
    return " ".join(result.summary().notes)
