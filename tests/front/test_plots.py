"""Plots show the fit's own numbers, in the right place."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from pictures import contour_points, painted

import manifold_plm as mp

FORMULA = "y ~ x + z + site + cylinder(dir, speed, period=360)"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_a_curve_has_its_band_and_is_blank_without_data(wind):
    result = mp.fit_formula(
        "y ~ x + z + circle(dir, period=360)", wind[wind.dir < 180], bandwidth=40
    )
    ax = plt.subplot()
    assert result.plot(ax=ax, at=0) is ax
    angle, g = ax.lines[-1].get_data()
    assert ax.get_xlim() == (0, 360) and np.isnan(g[np.abs(angle - 270) < 10]).all()
    assert_allclose(g[angle < 170], result.g(angle[angle < 170]))
    assert "95% band" in ax.get_legend_handles_labels()[1]


@pytest.mark.parametrize("projection", ["polar", None])
def test_a_compass_has_north_up_and_runs_clockwise(wind, projection):
    result = mp.fit_formula(FORMULA, wind)
    ax = plt.subplot(projection=projection)
    assert result.plot(ax, at=0) is ax
    compass = ax if projection else ax.child_axes[0]
    north, east, south = compass.transData.transform([(0, 5), (np.pi / 2, 5), (np.pi, 5)])
    assert north[1] > east[1] > south[1] and east[0] > north[0]
    places, levels = contour_points(compass)
    assert_allclose(result.g(places * [180 / np.pi, 1]), levels, atol=0.02)


def test_one_wild_point_does_not_ruin_the_axes(wind):
    wind.loc[9, "speed"], wind.loc[10, "y"], wind.loc[11, "x"] = 1048, 1e6, 1e4
    result = mp.fit_formula(FORMULA, wind)
    assert result.plot().get_ylim()[1] < 12
    for ax in [result.plot_partial_residuals(), *result.plot_diagnostics().flat[:3]]:
        assert max(np.abs([*ax.get_xlim(), *ax.get_ylim()])) < 20


def test_a_map_takes_limits(wind):
    result = mp.fit_formula("y ~ x + z + earth(4 * speed, dir / 4)", wind, bandwidth=2500)
    ax = result.plot(limits=[(-60, 90), None])
    assert ax.get_xlim() == (-60, 90) and list(painted(ax, [-35, 45], 20)) == [False, True]


@pytest.mark.filterwarnings("ignore::manifold_plm.ExtrapolationWarning")  # contours end at gaps
@pytest.mark.parametrize(("angle", "span"), [("dir", (0, 360)), ("dir - 180", (-180, 180))])
def test_a_torus_shows_whole_periods_as_the_user_gave_them(wind, angle, span):
    result = mp.fit_formula(f"y ~ x + z + torus({angle}, speed, periods=(360, 10))", wind)
    ax = result.plot(at=0)
    assert (ax.get_xlim(), ax.get_ylim()) == (span, (0, 10))
    assert ax.collections[2].get_offsets()[:, 0].min() < span[0] + 10
    places, levels = contour_points(ax)
    assert_allclose(result.g(places), levels, atol=0.02)


def test_a_wide_bandwidth_does_not_paint_an_empty_region(wind):
    formula = "y ~ x + z + torus(dir / 2, speed, periods=(360, 10))"
    ax = mp.fit_formula(formula, wind, bandwidth=(170, 4)).plot()
    assert not painted(ax, *np.meshgrid(np.arange(210, 331, 10), np.arange(1, 10))).any()
    assert painted(ax, *np.meshgrid(np.arange(30, 151, 10), np.arange(1, 10))).all()


def test_without_a_chart_rows_are_placed_by_distance(wind):
    result = mp.fit_formula("y ~ x + euclidean(dir / 36, speed, z)", wind)
    dots = result.plot(at=0).collections[0]
    kept = ~result.estimate.isolated
    g, t = result.g().to_numpy()[kept], result.sample.t[kept]
    assert_allclose(dots.get_array(), g)
    assert_allclose(dots.get_offsets()[:, 0], np.linalg.norm(t - t[g.argmax()], axis=1))


def test_partial_residuals_of_a_covariate_and_of_a_factor(wind):
    result = mp.fit_formula(FORMULA, wind)
    x, partial = result.plot_partial_residuals("x").collections[0].get_offsets().T
    assert np.polyfit(x, partial, 1)[0] == pytest.approx(result.params["x"], abs=0.02)
    ax = result.plot_partial_residuals("site")
    assert [text.get_text() for text in ax.get_xticklabels()] == ["east", "north", "west"]
    with pytest.raises(mp.InputError, match="Choose from 'x'"):
        result.plot_partial_residuals("dir")


@pytest.mark.parametrize(
    ("terms", "name"), [("bs(x, df=4)", None), ("bs(x, df=4)", "x"), ("x + I(x**2)", "x")]
)
def test_a_spline_or_a_polynomial_is_one_term(wind, terms, name):
    wind["y"] += wind.x**2
    result = mp.fit_formula(f"y ~ {terms} + z + circle(dir, period=360)", wind)
    ax = result.plot_partial_residuals(name)
    x, effect = ax.lines[-1].get_data()
    assert (
        ax.get_xlabel() == "x"
        and np.ptp(effect - result.predict({"x": x, "z": 0, "dir": 0})) < 1e-9
    )
    assert_allclose(np.polyfit(*ax.collections[0].get_offsets().T, 2)[:2], [1, 2], atol=0.1)


def test_the_partial_residuals_of_a_quantile_are_in_the_units_of_y(wind):
    result = mp.fit_formula("y ~ x + z + circle(dir, period=360)", wind, quantile=0.75)
    x, partial = result.plot_partial_residuals("x").collections[0].get_offsets().T
    assert_allclose(partial - result.params["x"] * x, wind.y - result.fittedvalues)


@pytest.mark.parametrize("options", [{}, {"method": "ls", "neighbors": mp.Search([10, 20, 40])}])
def test_the_bandwidth_curve_shows_the_search(wind, options):
    result = mp.fit_formula(FORMULA, wind, **options)
    ax = result.plot_bandwidth("z")
    curve = result.bandwidth_curve[np.isfinite(result.bandwidth_curve.criterion)]
    assert_allclose(ax.lines[0].get_ydata(), curve.criterion)
    widths, betas = ax.figure.axes[1].lines[0].get_data()
    widest = {"neighbors": 40} if options else {"bandwidth": (widths[-1], result.bandwidth[1])}
    assert betas[-1] == pytest.approx(mp.fit_formula(FORMULA, wind, **options | widest).params["z"])
    with pytest.raises(mp.InputError, match="no search"):
        mp.fit_formula(FORMULA, wind, bandwidth=(90, 5)).plot_bandwidth()


def test_dollar_signs_in_names_stay_text(wind):
    odd = wind.rename(columns=lambda name: f"${name}^^$")
    points = odd[["$dir^^$", "$speed^^$"]]
    result = mp.fit(odd["$y^^$"], odd["$x^^$"], points, mp.get_manifold("cylinder", period=360))
    panels = plt.subplots(2, 4)[1]
    result.plot_diagnostics(panels[0])
    result.plot(panels[1, 0])
    result.plot_partial_residuals(ax=panels[1, 1])
    result.plot_bandwidth(ax=panels[1, 2])
    panels[0, 0].figure.canvas.draw()  # mathtext would fail on ^^
    assert panels[1, 1].get_xlabel() == "$x^^$"


@pytest.mark.parametrize("terms", ["euclidean(speed)", "euclidean(speed) + random(site)"])
def test_one_term_and_a_sum_are_saved_alike(wind, terms, tmp_path):
    mp.fit_formula(f"y ~ x + {terms}", wind).plot().figure.savefig(tmp_path / "g.png")


def test_the_surfaces_of_levels_share_one_colour_bar(wind):
    result = mp.fit_formula("y ~ x + z + euclidean(dir, speed, by=site)", wind)
    (ax,) = result.plot()
    assert len({panel.collections[0].norm for panel in ax.child_axes}) == 1
    assert len(ax.child_axes) == 3 and len(ax.figure.axes) == 2


def test_the_legend_of_levels_is_beside_their_curves(wind):
    (ax,) = mp.fit_formula("y ~ x + z + circle(dir, period=360, by=site)", wind).plot()
    ax.figure.canvas.draw()
    box = ax.get_legend().get_window_extent()
    assert ax.get_window_extent().x1 <= box.x0 and box.x1 <= ax.figure.bbox.x1


def test_a_band_that_explodes_does_not_set_the_axes(wind, monkeypatch):
    compute_band = mp.Result._compute_band

    def exploding(*arguments, **options):
        band = compute_band(*arguments, **options)
        band["upper"][:10] += 1e3
        return band

    result = mp.fit_formula("y ~ x + z + circle(dir, period=360)", wind)
    usual = result.plot(data=False).get_ylim()
    band = result.predict_mean_interval({**result.typical, "dir": np.arange(360)})
    assert usual[0] < band["lower"].min() and band["upper"].max() < usual[1]
    monkeypatch.setattr(mp.Result, "_compute_band", exploding)
    assert np.ptp(result.plot(data=False).get_ylim()) < 2 * np.ptp(usual)


def test_random_effects_have_their_intervals(wind):
    term = mp.fit_formula("y ~ x + circle(dir, period=360) + random(z)", wind).terms["random(z)"]
    band = term.g_band(range(9), alpha=0.2).sort_values("g")
    ends = np.array(term.plot(alpha=0.2).collections[0].get_segments())[:, :, 1]
    assert_allclose(ends, band[["lower", "upper"]], atol=1e-5)
