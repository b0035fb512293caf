"""The picture of g: its level, its region, its slices and its maps, read from what is drawn."""

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import LineCollection
from numpy.testing import assert_allclose
from pictures import contour_points, painted

import manifold_plm as mp
from manifold_plm import plots
from manifold_plm.inference.outline import OUTLINE_POINTS, outlines_of

CURVE = "y ~ x + z + site + circle(dir, period=360)"
COMPASS = "y ~ x + z + polar(dir, speed, period=360)"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def hourly():
    rng, n = np.random.default_rng(1), 3000
    data = pd.DataFrame({"hour": rng.integers(0, 24, n), "day": rng.uniform(0, 365, n)})
    data["dir"], data["speed"] = rng.uniform(0, 360, n), rng.uniform(0, 10, n)
    wave = np.sin(data.hour * np.pi / 12)
    data["y"] = wave * (1 + data.speed / 5) + np.cos(data.day / 58.1) + 0.1 * rng.normal(size=n)
    return data


def on_earth(lat, lon, **options):
    y = np.sin(np.radians(lat) * 3) + 0.05 * np.random.default_rng(0).normal(size=len(lat))
    return mp.fit(y, None, np.column_stack([lat, lon]), "earth", **options)


def without_rows(result):
    return replace(result._subject(), outlines=outlines_of(result._analysis), fit=None)


def curve(ax, k=-1):
    x, y = ax.lines[k].get_data()
    return x[np.isfinite(y)], y[np.isfinite(y)]


# The level


def test_typical_covariates_are_medians_and_commonest_levels(wind):
    wind = wind.iloc[:119].assign(site=["north"] * 30 + ["west"] * 60 + ["east"] * 29)
    wind.loc[5, "x"] = 1e6
    typical = {"x": wind.x.median(), "z": wind.z.median(), "site": "west"}
    assert mp.fit_formula(CURVE, wind).typical == typical


@pytest.mark.parametrize("at", [None, {"x": 1.5, "site": "north"}])
@pytest.mark.parametrize("linear", ["x + site", "bs(x, df=4) + C(z) + speed:site + offset(z / 2)"])
def test_a_curve_and_its_band_are_those_of_the_prediction(wind, linear, at):
    result = mp.fit_formula(f"y ~ {linear} + circle(dir, period=360)", wind)
    ax = result.plot(at=at, data=False)
    angle, drawn = curve(ax)
    expected = result.predict_mean_interval(result.typical | (at or {}) | {"dir": angle})
    assert_allclose(drawn, expected.predicted)
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    ends = [expected.lower.min(), expected.upper.max()]
    assert_allclose([band.min(), band.max()], ends, rtol=1e-4)


def test_at_zero_draws_g_itself_and_arrays_take_at_too(wind):
    result = mp.fit(wind.y, wind[["x", "z"]], np.radians(wind.dir), "circle")
    angle, drawn = curve(result.plot(at=0))
    assert_allclose(drawn, result.g(angle))
    assert_allclose(curve(result.plot(at={"x": 1, "z": 0}))[1], drawn + result.params["x"])


def test_a_transform_of_a_whole_column_is_drawn_at_its_median(wind):
    plain = mp.fit_formula("y ~ x + z + circle(dir, period=360)", wind)
    scaled = mp.fit_formula("y ~ x + I(z / z.max()) + circle(dir, period=360)", wind)
    assert_allclose(curve(scaled.plot())[1], curve(plain.plot())[1], atol=1e-3)


def test_counts_are_drawn_as_counts_or_on_the_link(wind):
    wind["y"] = np.random.default_rng(0).poisson(np.exp(2 + wind.x + np.cos(np.radians(wind.dir))))
    result = mp.fit_formula("y ~ x + circle(dir, period=360)", wind, family="poisson")
    ax = result.plot()
    angle, drawn = curve(ax)
    assert_allclose(drawn, result.predict(result.typical | {"dir": angle}))
    assert_allclose(curve(result.plot(link=True))[1], np.log(drawn))
    rows = ax.collections[0].get_offsets()
    fits = result.predict(result.typical | {"dir": rows[:, 0]})
    assert np.mean(rows[:, 1] / fits) == pytest.approx(1, abs=0.1)


def test_zeros_and_ones_are_drawn_as_means(hourly):
    chance = 0.5 + 0.3 * np.sin(hourly.hour * np.pi / 12)
    hourly["y"] = 1.0 * (np.random.default_rng(0).random(len(hourly)) < chance)
    ax = mp.fit_formula("y ~ circle(hour, period=24)", hourly, family="binomial").plot()
    assert_allclose(ax.collections[0].get_offsets()[:, 1], hourly.groupby("hour").y.mean())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": {"wind": 1}}, "Choose from 'x'"),
        ({"at": {"x": [1, 2]}}, "one value"),
        ({"at": {"x": np.inf}}, "finite"),
        ({"at": 3}, "takes a dict"),
        ({"at": {"dir": 90}}, "as many for each|nothing to draw"),
        ({"cmap": "virdis"}, "colour map"),
        ({"contours": 0}, "contours"),
        ({"contours": [2, 1]}, "rising"),
        ({"limits": [(0, 1)]}, "list of 2"),
        ({"alpha": 5}, "alpha"),
    ],
)
def test_bad_options_are_named(wind, options, message):
    with pytest.raises(mp.InputError, match=message):
        mp.fit_formula(COMPASS, wind).plot(**options)


def test_a_centred_term_refuses_covariates(wind):
    with pytest.raises(mp.InputError, match="centred"):
        mp.fit_formula(CURVE + " + euclidean(speed)", wind).plot(at={"x": 1})


# Colours and regions


def test_the_colour_map_and_the_levels_are_the_users(wind):
    result = mp.fit_formula("y ~ x + z + euclidean(dir / 36, speed)", wind)
    middle = result.predict(result.typical | {"dir": 180, "speed": 5}).item()
    ax = result.plot(cmap="gray", contours=[middle - 60, middle - 50, middle + 50], data=False)
    assert_allclose(ax.collections[0].levels - middle, [-60, -50, 50])
    assert not painted(ax, 5, 5)  # the top step of that map is white
    assert painted(result.plot(cmap="gray_r", contours=ax.collections[0].levels), 5, 5)


def test_g_is_drawn_between_whole_hours(hourly):
    result = mp.fit_formula("y ~ torus(hour, day, periods=(24, 365))", hourly, bandwidth=(0.4, 150))
    assert painted(result.plot(), np.arange(0.5, 24), 100).all()
    hour, drawn = curve(result.plot(at={"day": 100}, band=False))
    assert len(hour) == 361
    assert_allclose(drawn, result.g({"hour": hour, "day": 100}), atol=1e-9)


def test_hours_without_data_stay_blank(hourly):
    data = hourly[hourly.hour.isin([6, 9, 12, 15, 18])]
    ax = mp.fit_formula("y ~ torus(hour, day, periods=(24, 365))", data, bandwidth=(2, 150)).plot()
    assert painted(ax, [7.5, 13.5], 100).all() and not painted(ax, [1, 3, 22], 100).any()


def test_a_lone_row_colours_a_few_hundred_kilometres():
    rng = np.random.default_rng(0)
    lat, lon = rng.uniform(20, 60, 600), rng.uniform(-170, 170, 600)
    ax = on_earth(np.append(lat, -30), np.append(lon, -15), bandwidth=6000).plot(data=False)
    assert (ax.get_xlim(), ax.get_ylim()) == ((-180, 180), (-90, 90))
    assert (
        painted(ax, -15, -30) and not painted(ax, [-15, -15, -21, -9], [-25, -35, -30, -30]).any()
    )
    assert painted(ax, np.arange(-150, 150, 10), 40).all()


def test_even_sparse_rows_colour_the_whole_sphere():
    points = mp.get_manifold("sphere").sample(150, np.random.default_rng(0))
    ax = mp.fit(points[:, 2] + points[:, 0] ** 2, None, points, "sphere", bandwidth=1.5).plot()
    assert painted(ax, *np.meshgrid(np.arange(-170, 171, 20), np.arange(-80, 81, 20))).all()
    assert not any(isinstance(each, LineCollection) for each in ax.collections)  # it is no earth


def test_a_map_fits_its_region_and_has_its_coasts():
    rng = np.random.default_rng(0)
    lat, lon = rng.uniform(25, 49, 300), rng.uniform(-124, -67, 300)
    ax = on_earth(np.append(lat, 0), np.append(lon, 10)).plot()  # one row is coded wrongly
    assert_allclose([*ax.get_xlim(), *ax.get_ylim()], [-124, -67, 25, 49], atol=4)
    (coasts,) = (each for each in ax.collections if isinstance(each, LineCollection))
    coast = np.vstack(coasts.get_segments())
    capes = [(-75.53, 35.22), (-124.41, 40.44), (-81.09, 25.12)]  # Hatteras, Mendocino and Sable
    assert all(np.linalg.norm(coast - cape, axis=1).min() < 0.15 for cape in capes)
    assert np.linalg.norm(coast - (-100, 40), axis=1).min() > 8  # Nebraska has none


def test_a_region_may_cross_the_date_line():
    rng = np.random.default_rng(0)
    result = on_earth(rng.uniform(-45, -10, 300), (rng.uniform(160, 200, 300) + 180) % 360 - 180)
    ax = result.plot()
    assert_allclose(ax.get_xlim(), (160, 200), atol=4)
    assert painted(ax, [170, 180, 190], -30).all()
    assert {"170°E", "180°", "170°W"} <= {text.get_text() for text in ax.get_xticklabels()}
    places, levels = contour_points(ax)
    assert_allclose(result.g(places[:, ::-1]), levels, atol=0.01)


def test_a_thin_fringe_of_stations_is_on_the_map():
    rng = np.random.default_rng(0)
    lat, lon = rng.uniform(32, 40, 400), rng.uniform(-122, -114, 400)
    ax = on_earth(np.append(lat, [36] * 3), np.append(lon, [-108, -97, -80])).plot()
    assert ax.get_xlim()[1] > -80


# Small multiples and quantiles


def test_a_product_is_a_compass_for_each_hour(hourly):
    result = mp.fit_formula("y ~ circle(hour, period=24):polar(dir, speed, period=360)", hourly)
    panels = result.plot().child_axes
    assert [each.get_title() for each in panels] == [f"hour = {h}" for h in range(0, 24, 3)]
    assert len({tuple(each.collections[0].levels) for each in panels}) == 1
    places, levels = contour_points(panels[2])
    at = {"hour": 6, "dir": np.degrees(places[:, 0]), "speed": places[:, 1]}
    assert_allclose(result.g(at), levels, atol=0.02)
    chosen = result.plot(at={"hour": [8, 17.5]}).child_axes
    assert [each.get_title() for each in chosen] == ["hour = 8", "hour = 17.5"]


def test_each_slice_is_coloured_where_it_has_data(hourly):
    data = hourly[(hourly.speed < 5) == (hourly.hour < 12)]
    terms = "euclidean(speed):circle(day, period=365):circle(hour, period=24)"
    result = mp.fit_formula(f"y ~ {terms}", data, bandwidth=(20, 150, 11))
    morning, evening = result.plot(at={"hour": [6, 18]}).child_axes
    assert list(painted(morning, [2, 8], 100)) == [True, False]
    assert list(painted(evening, [2, 8], 100)) == [False, True]


def test_a_few_stations_are_curves_and_not_maps(hourly):
    hourly["lat"] = np.resize([40.0, 45.0, 50.0], len(hourly))
    hourly["lon"] = hourly.lat / 5
    result = mp.fit_formula("y ~ earth(lat, lon):circle(hour, period=24)", hourly[:600])
    ax = result.plot(band=False)
    assert ax.get_xlabel() == "hour" and len(ax.lines) == 3
    assert ax.lines[0].get_label() == "lat = 40, lon = 8"


@pytest.mark.filterwarnings("ignore::manifold_plm.ExtrapolationWarning")
def test_quantiles_share_a_plot_and_never_cross(wind):
    fits = mp.fit_formula("y ~ x + z + circle(dir, period=360)", wind, quantile=[0.49, 0.5, 0.51])
    # Lines with unequal slopes cross, far enough out on the side where the upper one falls.
    x = -1 / (fits[0.51].params["x"] - fits[0.5].params["x"])
    ax = fits.plot(at={"x": x, "z": 12})
    angle = curve(ax)[0]
    new = fits[0.5].typical | {"x": x, "z": 12, "dir": angle}
    assert (np.diff([fit.predict(new) for fit in fits.values()], axis=0) < 0).any()
    assert_allclose(np.transpose([curve(ax, k)[1] for k in (-3, -2, -1)]), fits.predict(new))


def test_quantiles_of_surfaces_and_of_sums(wind):
    ax = mp.fit_formula(COMPASS, wind, quantile=[0.25, 0.75]).plot()
    assert [each.get_title() for each in ax.child_axes] == ["quantile = 0.25", "quantile = 0.75"]
    terms = "circle(dir, period=360, by=site) + random(z)"
    fits = mp.fit_formula(f"y ~ x + {terms}", wind, quantile=[0.25, 0.75])
    by_site, effects = fits.plot(band=False)
    angle, drawn = curve(by_site.child_axes[1])
    assert_allclose(drawn, fits[0.75].terms[0].g({"dir": angle, "site": "north"}))
    assert_allclose(np.sort(effects.lines[1].get_ydata()), np.sort(fits[0.75].terms[1].g(range(9))))


# Without rows, and without refits


def test_a_model_without_rows_draws_the_same_terms(wind):
    terms = "circle(dir, period=360, by=site) + euclidean(speed) + random(z)"
    result = mp.fit_formula(f"y ~ x + {terms}", wind)
    for bare, full in zip(plots.plot_g(without_rows(result)), result.plot(data=False), strict=True):
        assert len(bare.collections) == len(full.collections) > 0
        for ours, theirs in zip(bare.lines, full.lines, strict=True):
            # The outline is rounded to 1/64 of the interdecile range, which moves a line's ends.
            actual, expected = ours.get_xydata(), theirs.get_xydata()
            errors = np.nanmax(np.abs(actual - expected), axis=0)
            ranges = np.nanmax(expected, axis=0) - np.nanmin(expected, axis=0)
            assert (errors <= ranges / 20).all()


def test_an_outline_traces_the_region_of_the_rows(hourly):
    hourly["speed"] = np.random.default_rng(0).gamma(3, 1 + 0.5 * np.sin(np.radians(hourly.dir)))
    result = mp.fit_formula("y ~ torus(dir, speed, periods=(360, 20))", hourly)
    subject = without_rows(result)
    assert len(subject.outlines[0].points) == OUTLINE_POINTS
    grid = np.meshgrid(np.linspace(5, 355, 40), np.linspace(0.5, 19.5, 40))
    bare, full = painted(plots.plot_g(subject), *grid), painted(result.plot(data=False), *grid)
    assert 0.3 < full.mean() < 0.8 and np.mean(bare != full) < 0.06


def test_plots_do_not_refit(wind):
    def raise_on_refit(*arguments):
        raise RuntimeError("refitted")

    options = {"data": wind, "time": np.arange(len(wind))}
    for formula in (COMPASS, CURVE):
        result = replace(mp.fit_formula(formula, **options), refit=raise_on_refit)
        assert result.plot().has_data()
    result.plot_diagnostics()
    result.plot_partial_residuals()
