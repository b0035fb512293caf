"""Sums of smooth terms, by= and random(), against closed forms and invariances."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import sums
from studies import TURN, assert_covers, dropped, notes

import manifold_plm as mp

COLUMNS = ["x0", "x1"]


def fitted(name, n=1000, replication=0, **options):
    data = sums.draw(name, n, "heavy", replication)
    return data, mp.fit_formula(sums.formula(name), data, **options)


@pytest.mark.parametrize("name", sums.SUMS)
def test_each_term_is_found_and_they_add_up(name):
    data, result = fitted(name, 2000)
    assert np.all(np.abs(result.params - 2) < 4 * result.bse)
    np.testing.assert_allclose(result.predict(data), result.fittedvalues, atol=1e-4)
    assert np.ptp(result.g() - sum(term.g(data) for term in result.terms.values())) < 1e-4
    assert 1 + sum(term.edf for term in result.terms.values()) == pytest.approx(result.edf, abs=0.5)
    for key, term in zip(sums.SUMS[name], result.terms.values(), strict=True):
        assert np.var(term.g() - sums.TERMS[key][2](data)) < 0.05
        assert (term.constant_test().pvalue <= 0.005) == (key != "idle")
        if key not in ("by number", "random"):
            assert term.g().mean() == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("name", ["correlated", "by factor", "by number", "random"])
def test_g_is_weighted_ridge_regression_and_edf_its_trace(name):
    data, result = fitted(name, 400)
    system = result.estimate.system
    basis = result.g_hat.multiply_basis(result.sample.t, np.eye(system.design.size))
    weighted = basis.T * system.weights
    penalty = np.diag(1 / system.solution.variances)
    smoother = basis @ np.linalg.solve(weighted @ basis + penalty, weighted)
    partial_residuals = data.y - data[COLUMNS] @ result.params
    np.testing.assert_allclose(smoother @ partial_residuals, result.g(), atol=0.02)
    assert result.edf == pytest.approx(smoother.trace(), abs=0.1)


def test_the_order_of_terms_and_of_rows_does_not_matter_and_x_adds_to_beta():
    data, result = fitted("correlated")
    turned = mp.fit_formula("y ~ x0 + x1 + circle(a) + euclidean(v) + euclidean(u)", data[::-1])
    np.testing.assert_allclose(turned.params, result.params, atol=1e-6)
    moved = mp.fit_formula(sums.formula("correlated"), data.assign(y=data.y + 30 * data.x1))
    np.testing.assert_allclose(moved.params, result.params + np.array([0, 30]), atol=1e-3)


def test_every_front_end_gives_one_fit():
    data, result = fitted("three")
    t, manifolds = [data.a, data[["dir", "speed"]], data.u], ["circle", "cylinder", "euclidean"]
    arrays = mp.fit(data.y, data[COLUMNS], t, manifolds)
    assert list(arrays.terms) == list(result.terms)
    plain = mp.fit(
        data.y.to_numpy(), data[COLUMNS].to_numpy(), [e.to_numpy() for e in t], manifolds
    )
    table = data[[*COLUMNS, "a", "dir", "speed", "u"]]
    named = mp.PartlyLinearRegressor(manifolds, ["a", ["dir", "speed"], "u"]).fit(table, data.y)
    by_position = mp.PartlyLinearRegressor(manifolds).fit(table.to_numpy(), data.y)
    for predicted in (
        arrays.predict(data[COLUMNS], t),
        arrays.predict(data, data),
        plain.predict(data[COLUMNS], [each.to_numpy() for each in t]),
        named.predict(table),
        by_position.predict(table.to_numpy()),
        pickle.loads(pickle.dumps(result)).predict(data),
    ):
        np.testing.assert_allclose(predicted, result.fittedvalues, atol=1e-4)
    np.testing.assert_allclose(plain.terms[0].g([1.0]), result.terms["circle(a)"].g({"a": 1.0}))


def test_a_factor_s_smooths_are_those_of_its_levels_alone():
    data = sums.draw("by factor", 3000, "clean", 0)
    data["y"] -= 2 * (data.x0 + data.x1) + np.sin(2 * data.u)
    with_means, beside = (
        mp.fit_formula(f"y ~ {linear}circle(a, by=kind)", data) for linear in ("", "kind + ")
    )
    assert with_means.params.empty and beside.params["kind[T.k2]"] == pytest.approx(-1, abs=0.15)
    assert set(beside.terms["circle(a)"].bandwidth) == {"k0", "k1", "k2"}
    for _, rows in data.groupby("kind"):
        alone = mp.fit_formula("y ~ circle(a)", rows).fittedvalues
        for result in (with_means, beside):
            assert np.std(result.predict(rows) - alone) < 0.04
    with pytest.raises(mp.InputError, match="never saw the level 'k9'"):
        beside.predict(data[:1].assign(kind="k9"))


@pytest.mark.parametrize("values", [[False, True], [0, 1], [2.5, 7]])
def test_two_values_make_a_factor(values):
    data = sums.draw("two", 600, "clean", 0)
    data["b"] = np.where(data.z > 1, *values)
    assert set(mp.fit_formula("y ~ circle(a, by=b)", data).terms[0].bandwidth) == set(values)


def test_a_coefficient_that_varies_leaves_its_mean_to_a_linear_term():
    data, alone = fitted("by number", 3000)
    beside = mp.fit_formula(sums.formula("by number") + " + z", data)
    angles = {"b": np.linspace(0, TURN, 9)}
    np.testing.assert_allclose(alone.terms[0].g(angles), np.exp(np.sin(angles["b"])), atol=0.2)
    assert beside.params["z"] == pytest.approx(np.i0(1), abs=0.1)
    assert np.std(beside.fittedvalues - alone.fittedvalues) < 0.05


def test_random_effects_are_those_of_a_mixed_model():
    rng, site = np.random.default_rng(0), np.arange(1500) // 5
    data = pd.DataFrame({"site": site, "x": rng.normal(size=1500)})
    data["y"] = data.x + 0.6 * rng.normal(size=300)[site] + rng.normal(size=1500)
    result = mp.fit_formula("y ~ x + random(site)", data, time=False)
    mixed = smf.mixedlm("y ~ x", data, groups="site").fit()
    effects = [effect.iloc[0] for effect in mixed.random_effects.values()]
    assert np.std(result.terms["random(site)"].g(np.arange(300)) - effects) < 0.07
    assert result.terms[0].g([-5]).iloc[0] == 0
    unseen = result.predict({"site": -5, "x": 0.0}).iloc[0]
    assert unseen == pytest.approx(mixed.params["Intercept"], abs=0.03)


@pytest.mark.parametrize("n", [2000, 60_000])
def test_one_large_level_biases_neither_constant_nor_random_variance(n):
    rng = np.random.default_rng(0)
    site = np.where(rng.random(n) < 0.6, 0, rng.integers(12, size=n))
    effects = np.append(6, 3 * rng.normal(size=11))
    data = pd.DataFrame({"site": site, "x": rng.normal(size=n)})
    data["y"] = data.x + effects[site] + rng.normal(size=n)
    result = mp.fit_formula("y ~ x + random(site)", data)
    unseen = result.predict({"site": -5, "x": 0.0}).iloc[0]
    assert unseen == pytest.approx(effects.mean(), abs=0.15)
    unseen_variance = result.terms[0].g_band([-5])["se"].item() ** 2
    assert unseen_variance == pytest.approx(effects.var(ddof=1), rel=0.15)


def test_a_hundred_thousand_levels():
    rng, site = np.random.default_rng(1), np.arange(300_000) % 100_000
    data = pd.DataFrame({"site": site, "x": rng.normal(size=len(site))})
    data["y"] = data.x + (effects := rng.normal(size=100_000))[site] + rng.normal(size=len(site))
    result = mp.fit_formula("y ~ x + random(site)", data)
    assert np.var(result.terms[0].g()[:100_000] - effects) == pytest.approx(1 / 4, rel=0.15)


@pytest.mark.parametrize("terms", ["random(site)", "random(site) + earth(lat, lon)"])
def test_a_column_that_is_constant_in_a_random_level_counts_levels(terms):
    def fit(rng):
        sites = pd.DataFrame(rng.normal(size=(50, 4)), columns=["km", "lat", "lon", "own"])
        data = sites.iloc[np.arange(800) % 50].rename_axis("site").reset_index()
        data["u"] = 0.8 * data.km + rng.normal(size=800)
        data["y"] = -data.km + 0.5 * data.own + data.u + rng.normal(size=800)
        return mp.fit_formula(f"y ~ km + euclidean(u) + {terms}", data, time=False)

    assert_covers(fit, -1, samples=12, most_bias=0.06)
    assert 0.05 < fit(np.random.default_rng(0)).bse["km"] < 0.13


def test_a_main_effect_and_its_interaction():
    coverages = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame(rng.uniform(0, TURN, (3000, 2)), columns=["a", "b"])
        main, both = 2 * np.sin(6 * data.a), np.sin(data.a) * np.sin(data.b)
        data["y"] = main + both + rng.normal(size=3000)
        result = mp.fit_formula("y ~ circle(a):circle(b) + circle(a)", data)
        assert np.var(result.terms["circle(a)"].g() - main) < 0.03
        assert np.var(result.terms["circle(a):circle(b)"].g() - both) < 0.03
        band = result.terms["circle(a):circle(b)"].g_band()
        coverages.append(np.mean((band["lower"] < both) & (both < band["upper"])))
    assert np.mean(coverages) > 0.9


def test_wrong_x_is_found_in_a_sum():
    data = sums.draw("three", 1500, "heavy", 0)
    data.loc[:599, "x0"] = -999
    result = mp.fit_formula(sums.formula("three"), data)
    assert np.array_equal(dropped(result), data.index < 600) and "-999" in notes(result)
    assert np.isfinite(result.terms[1].g_band(data[:5])["upper"]).all()


@pytest.mark.parametrize("options", [{}, {"time": "day"}, {"groups": "site", "time": "day"}])
def test_all_reports_work(options):
    data = sums.draw("random", 600, "heavy", 0).assign(day=np.arange(600))
    result = mp.fit_formula("y ~ x0 + x1 + circle(a, by=kind) + random(site)", data, **options)
    assert "Held-out error" in result.summary().facts and "random(site)" in str(result.summary())
    assert result.summary().terms["edf"].tolist() == [term.edf for term in result.terms.values()]
    for table in (result.g_band(), result.predict_interval(), result.predict_mean_interval()):
        assert (table["lower"] < table["upper"]).all()
    assert result.bootstrap(4).draws.shape == (4, 2) and len(result.outliers()) < 60
    errors = result.compare(2).table.loc["held-out median absolute error"]
    assert errors["robust"] < errors["without g"] and result.constant_test().pvalue <= 1


def test_bands_of_terms_cover_and_an_idle_term_is_rarely_significant():
    found = pd.DataFrame([sums.check("idle", 300, replication) for replication in range(30)]).mean()
    assert found[["β", "angle", "line", "idle"]].min() > 0.87 and found["idle rejected"] < 0.2


def test_the_normalised_series_is_a_mean_of_predictions():
    data = sums.draw("three", 300, "clean", 0)
    formula = "y ~ x0 + x1:z + circle(a) + cylinder(dir, speed) + euclidean(u)"
    result, over = mp.fit_formula(formula, data), ["a", "dir", "x1"]
    means = [result.predict(data.assign(**data.drop(columns=over).loc[i])).mean() for i in range(5)]
    np.testing.assert_allclose(result.normalised(over)[:5], means, atol=0.2)
    whole = ["x0", "dir", "speed"]
    means = [
        result.predict(data.assign(**data.drop(columns=whole).loc[i])).mean() for i in range(5)
    ]
    np.testing.assert_allclose(result.normalised(whole)[:5], means, atol=1e-4)
    with pytest.raises(mp.InputError, match="'speed'"):
        result.normalised(["wind"])


def test_each_term_gets_a_panel():
    import matplotlib.pyplot as plt

    data = sums.draw("random", 500, "clean", 0)
    terms = "circle(a, by=kind) + cylinder(dir, speed, by=kind) + circle(b, by=z) + random(site)"
    result = mp.fit_formula(f"y ~ x0 + x1 + {terms}", data)
    axes = result.plot()
    assert len(axes) == 4 and len(axes[0].lines) == len(axes[1].child_axes) == 3
    curve = axes[2].lines[-1]
    np.testing.assert_allclose(curve.get_ydata(), result.terms[2].g(curve.get_xdata()))
    plt.close("all")


@pytest.mark.parametrize(
    ("terms", "options", "message"),
    [
        ("circle(a) + euclidean(a)", {}, r"circle\(a\) and euclidean\(a\) cannot be told apart"),
        ("euclidean(u) + euclidean(1.8 * u + 32)", {}, "cannot be told apart"),
        ("random(site) + random(site.str.upper())", {}, "cannot be told apart"),
        ("u + circle(a) + euclidean(u)", {}, "'u' is a smooth function"),
        ("site + random(site)", {}, "Not identifiable"),
        ("circle(a) + euclidean(u)", {"method": "gm"}, "takes one smooth term"),
        ("circle(a) + euclidean(u)", {"bandwidth": 1.0}, "list with an entry"),
        ("s(u)", {}, r"euclidean\(u\)"),
        ("circle(a, by=C(u))", {}, "random"),
        ("random(site, kind)", {}, "one column"),
    ],
)
def test_a_mistake_names_its_cause(terms, options, message):
    with pytest.raises(mp.InputError, match=message):
        mp.fit_formula(f"y ~ {terms}", sums.draw("two", 300, "clean", 0), **options)


@pytest.mark.parametrize(("span", "slope"), [(2, 1), (3, 3), (10, 0.3)])
def test_a_trend_does_not_take_the_season(span, slope):
    rng, years = np.random.default_rng(3), np.linspace(0, span, 4000)
    y = np.sin(TURN * years) + slope * years + 0.3 * rng.normal(size=4000)
    result = mp.fit(y, None, [TURN * years % TURN, years], ["circle", "euclidean"])
    assert np.std(result.terms[1].g() - slope * years) < 0.1


@pytest.mark.parametrize("spline", ["bs", "cr", "cc"])
def test_fixed_splines_fit_as_written_and_mark_rows_beyond_their_range(spline):
    data = sums.draw("two", 500, "clean", 0)
    data["y"] += 3 * np.sin(TURN * data.speed)
    result = mp.fit_formula(f"y ~ x0 + x1 + {spline}(speed, df=6) + circle(a) + euclidean(u)", data)
    assert result.scale < 1.15
    supported = result.predict_interval(data[:2].assign(speed=[0.5, 1.1]))["supported"]
    assert supported.tolist() == [True, spline == "cc"]


def varying(seed, n=1000):
    """Rows in which y follows v by 2 + cos(a), and v follows a."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"a": rng.uniform(0, TURN, n), "x": rng.normal(size=n)})
    data["v"] = np.sin(data.a) + rng.normal(size=n)
    data["mean"] = data.x + np.sin(data.a) + data.v * (2 + np.cos(data.a))
    return data.assign(y=data["mean"] + 0.5 * rng.normal(size=n))


def test_a_coefficient_beside_a_smooth_ignores_the_origin_of_its_multiplier():
    data, angles = varying(0), np.linspace(0, TURN, 9)
    near, far = (
        mp.fit_formula("y ~ x + circle(a) + circle(a, by=w)", data.assign(w=origin + 5 * data.v))
        for origin in (0, 2000)
    )
    np.testing.assert_allclose(far.fittedvalues, near.fittedvalues, atol=1e-3)
    assert np.std(far.fittedvalues - data["mean"]) < 0.1
    low, high = (far.predict({"x": 0.0, "a": angles, "w": w}) for w in (2000, 2001))
    for found in (far.terms[1].g(angles), far.terms[1].g_band({"a": angles})["g"]):
        np.testing.assert_allclose(found, high - low, atol=1e-6)
        np.testing.assert_allclose(5 * found, 2 + np.cos(angles), atol=0.2)


@pytest.mark.parametrize("seed", range(4))
def test_small_levels_with_mostly_outliers_leave_the_other_effects_alone(seed):
    rng, site = np.random.default_rng(seed), np.arange(1200) % 400
    mean = 5 * rng.normal(size=400)[site]
    data = pd.DataFrame({"site": site, "y": mean + 0.5 * rng.normal(size=1200)})
    data.loc[(site < 3) & (data.index >= 400) | (site == 3), "y"] += 1000
    result = mp.fit_formula("y ~ random(site)", data, time=False)
    assert result.terms[0].edf > 380 and result.scale < 0.6
    assert np.abs(result.fittedvalues - mean).max() < 20


def test_a_small_level_keeps_an_effect_that_is_usual_among_the_large():
    rng = np.random.default_rng(0)
    site = np.append(np.arange(900) % 30, 30 + np.arange(20) % 10)
    mean = 20 * rng.normal(size=40)[site]
    data = pd.DataFrame({"site": site, "y": mean + rng.normal(size=920)})
    assert np.abs(mp.fit_formula("y ~ random(site)", data).fittedvalues - mean).max() < 4


@pytest.mark.parametrize(("count", "linear"), [(1, ""), (20, ""), (300, ""), (20, "v + ")])
def test_sentinel_in_multiplier_is_imputed_and_reported(count, linear):
    data = varying(1)
    data.loc[: count - 1, "v"] = -999
    result = mp.fit_formula(f"y ~ x + {linear}circle(a) + circle(a, by=v)", data)
    assert np.array_equal(dropped(result), data.index < count)
    assert "`v`" in notes(result) and f"imputes it in {count} row" in notes(result)
    assert count == 1 or "-999" in notes(result)
    assert np.std((result.fittedvalues - data["mean"])[count:]) < 0.1
    assert result.terms[1].constant_test().pvalue < 0.01


def test_a_far_multiplier_that_y_follows_is_kept():
    data = varying(2)
    data["w"] = np.exp(1.5 * data.v)
    data["y"] += (data.w - data.v) * (2 + np.cos(data.a))
    assert not dropped(mp.fit_formula("y ~ x + circle(a) + circle(a, by=w)", data)).any()


def stations(seed, height=0.0, count=40, n=600):
    """Each station has one place, and an effect of its own beside a smooth of that `height`."""
    rng, site = np.random.default_rng(seed), np.arange(n) % count
    data = pd.DataFrame({"site": site, "u": rng.random(count)[site], "x": rng.normal(size=n)})
    data["smooth"] = height * np.cos(5 * data.u)
    data["mean"] = data.x + data.smooth + rng.normal(size=count)[site]
    return data.assign(y=data["mean"] + 0.5 * rng.normal(size=n))


def covered(table, values):
    return np.mean((table["lower"] < values) & (values < table["upper"]))


@pytest.mark.parametrize("height", [0, 2])
def test_a_smooth_of_the_levels_places_takes_their_effects_for_noise(height):
    found = []
    for data in (stations(seed, height) for seed in range(12)):
        smooth, effects = mp.fit_formula("y ~ x + euclidean(u) + random(site)", data).terms.values()
        inside = covered(smooth.g_band(), data.smooth - data.smooth.mean())
        found.append([smooth.edf, effects.edf, inside, smooth.constant_test().pvalue < 0.05])
    own, of_effects, inside, rejected = np.mean(found, axis=0)
    assert own < 7 and of_effects > 28 and inside > 0.75
    assert rejected > 0.8 if height else rejected < 0.3


@pytest.mark.parametrize("options", [{}, {"groups": "site"}])
def test_intervals_at_unseen_level_include_its_variance(options):
    data, new = stations(0, count=150), stations(1, count=2000, n=2000)
    new["site"] += 150
    result = mp.fit_formula("y ~ x + random(site)", data, **options)
    assert 0.9 < covered(result.predict_interval(new), new.y) < 0.985
    assert 0.9 < covered(result.predict_mean_interval(new), new["mean"]) < 0.985
    assert 0.9 < covered(result.terms[0].g_band(new), new["mean"] - new.x) < 0.985


def test_three_terms_on_few_rows_leave_residuals():
    def scale(seed):
        rng = np.random.default_rng(seed)
        a, b, u = rng.uniform(0, TURN, (3, 20))
        x = rng.normal(size=20)
        y = x + np.sin(a) + np.cos(0.8 * u) + 0.5 * rng.normal(size=20)
        return mp.fit(y, x, [a, b, u], ["circle", "circle", "euclidean"], time=False).scale

    assert np.quantile([scale(seed) for seed in range(60)], 0.1) > 0.12


@pytest.mark.parametrize("options", [{}, {"groups": "site"}])
def test_random_effects_are_detected_or_low_power_is_noted(options):
    result = mp.fit_formula("y ~ x + random(site)", stations(0, count=150), **options)
    assert (result.terms[0].constant_test().pvalue < 0.05) != ("little power" in notes(result))
