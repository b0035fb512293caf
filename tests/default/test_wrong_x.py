"""A value is imputed if "this x is wrong" explains its row's y, and only then."""

import numpy as np
import pandas as pd
import pytest
import wrong_values
from studies import TURN, assert_covers, dropped, notes

import manifold_plm as mp

CASES = [
    (fault, share, law, effect)
    for fault, (shares, _) in wrong_values.FAULTS.items()
    for share, law, effect in [(shares[0], "normal", 3.0), (shares[-1], "skewed", 0.5)]
]


@pytest.mark.parametrize(("fault", "share", "law", "effect"), CASES)
def test_wrong_values_leave_under_a_tenth_of_bias(fault, share, law, effect):
    found = wrong_values.run(fault, share, law, effect, samples=4)
    assert abs(found["bias"]) < 10 and found["good values lost"] < 5


def test_a_missing_elevation_coded_zero():
    def fit(rng, n=1500):
        lat, lon = rng.uniform(30, 48, n), rng.uniform(-122, -75, n)
        relief = 1 + 0.3 * np.sin(1.1 * lat) + 0.25 * rng.normal(size=n)
        km = np.abs(2 * np.exp(-(((lon + 108) / 6) ** 2)) * relief + rng.normal(0.15, 0.08, n))
        y = 45 - 0.5 * lat + np.sin(lon / 5) - 6 * km + 0.8 * rng.normal(size=n)
        return mp.fit(y, np.where(rng.random(n) < 0.08, 0, km), np.c_[lat, lon], "earth")

    assert_covers(fit, -6, samples=10, most_bias=0.15)


def heights(n=1200, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"height": rng.gamma(4, 0.4, n), "a": rng.uniform(0, TURN, n)})
    return data.assign(y=2 * data.height + np.cos(data.a) + rng.normal(size=n)), rng


def test_slope_is_that_of_the_complete_rows_and_the_summary_names_the_sentinel():
    data, _ = heights()
    data.loc[:995, "height"] = 99
    result, clean = (mp.fit_formula("y ~ height + circle(a)", rows) for rows in (data, data[996:]))
    assert "83% of `height` is 99, taken as missing" in notes(result) and "996 rows" in notes(
        result
    )
    assert result.outliers().index[:996].equals(data.index[:996])
    np.testing.assert_allclose(result.conf_int(), clean.conf_int(), atol=0.5 * clean.bse.item())
    ours, theirs = (each.predict_interval(data[-5:]) for each in (result, clean))
    np.testing.assert_allclose(ours.upper - ours.lower, theirs.upper - theirs.lower, rtol=0.1)


def test_one_code_does_not_hide_another():
    data, _ = heights()
    data.loc[:299, "height"], data.loc[300:499, "height"] = -999, 0
    result = mp.fit_formula("y ~ height + circle(a)", data)
    assert dropped(result)[:500].all() and dropped(result).sum() < 510


def test_wrong_values_that_follow_t_are_found_by_their_distance_from_their_neighbours():
    data, rng = heights(2000)
    data["y"] += 2 * (trend := 8 * np.sin(data.a))
    data["height"] += trend + 4.0 * (np.arange(2000) < 400) * rng.choice([-1, 1], 2000)
    assert mp.fit_formula("y ~ height + circle(a)", data).params.iloc[0] == pytest.approx(
        2, abs=0.1
    )


EFFECTS = {"root": np.sqrt, "logarithm": np.log1p, "ceiling": lambda x: 2 * np.tanh(x / 3)}


@pytest.mark.parametrize("effect", EFFECTS)
@pytest.mark.parametrize("wet", [0.3, 1])
def test_a_bend_costs_no_rows(effect, wet):
    data, rng = heights(4000)
    rain = rng.lognormal(0, 1.2, 4000) * (rng.uniform(size=4000) < wet)
    y = data.y - 2 * data.height + EFFECTS[effect](rain)
    assert dropped(mp.fit(y, rain, data.a, "circle")).mean() < 0.01


def test_the_tail_of_a_covariate_without_effect_is_left_alone():
    results = [
        mp.fit(data.y - 2 * data.height, rng.lognormal(size=300), data.a, "circle")
        for data, rng in (heights(300, seed) for seed in range(30))
    ]
    assert sum(dropped(result).any() for result in results) <= 1


def test_a_spline_in_the_hour_keeps_its_rows():
    data, rng = heights(3000)
    data["hour"] = rng.integers(0, 24, 3000)
    data["y"] += 6 * np.exp(-((data.hour - 8) ** 2) / 6) * rng.gamma(3, 1 / 3, 3000)
    result = mp.fit_formula("y ~ height + bs(hour, df=6) + circle(a)", data)
    assert not dropped(result).any() and np.mean(result.weights < 0.01) < 0.03


def test_a_far_group_that_follows_the_slope_is_heard_in_full():
    data, rng = heights(300)
    x = np.where(np.arange(300) < 15, rng.normal(300, 30, 300), data.height)
    result = mp.fit(data.y + 2 * (x - data.height), x, data.a, "circle")
    assert result.weights[:15].min() > 0.3 and result.bse.iloc[0] < 0.002


def test_a_level_whose_x_is_all_a_code_keeps_its_coefficient():
    data, _ = heights()
    data["site"] = np.where(np.arange(1200) < 100, "b", "a")
    data.loc[:99, "height"] = 99
    result = mp.fit_formula("y ~ height + site + circle(a)", data)
    assert result.params["height"] == pytest.approx(2, abs=0.15) and np.isfinite(result.bse).all()


def test_a_few_clean_rows_are_seldom_taken_as_wrong():
    def drops(rng, n=15):
        x, t = rng.normal(size=n), rng.uniform(0, 6.28, n)
        return dropped(mp.fit(0.2 * x + rng.normal(size=n), x, t, "circle", time=False)).any()

    assert sum(drops(rng) for rng in map(np.random.default_rng, range(200))) <= 3
