"""Fits on meshes and regions, through every front end."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import shapely
import trimesh
from shapes import archipelago, globe, horseshoe, horseshoe_function, pleat, sheet

import manifold_plm as mp
from manifold_plm.cli import main

RING = horseshoe(8)
REGION = mp.get_manifold("region", boundary=RING)
TERM = f"region(east, north, boundary={RING.tolist()})"
ACROSS = pd.DataFrame({"east": 2.0, "north": [0.11, -0.11], "x": 0.0, "hour": 6.0})
GLOBE = mp.get_manifold("mesh", vertices=globe(300)[0], faces=globe(300)[1])


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def lake(n=600):
    rng = np.random.default_rng(0)
    t, x = REGION.sample(n, rng), rng.normal(size=n)
    data = pd.DataFrame({"east": t[:, 0], "north": t[:, 1], "x": x, "g": horseshoe_function(t)})
    data = data.assign(hour=rng.uniform(0, 24, n), region=rng.choice(["a", "b"], n))
    return data.assign(y=2 * x + data.g + 0.3 * rng.standard_t(3, n))


def on_a_ball(n=500):
    rng = np.random.default_rng(0)
    t, x = mp.get_manifold("sphere").sample(n, rng), rng.normal(size=n)
    return 2 * x + 2 * t[:, 1] + np.sin(3 * t[:, 0]) + 0.3 * rng.normal(size=n), x, t


@pytest.mark.parametrize("options", [{}, {"bandwidth": 0.8}, {"method": "gm", "bandwidth": 0.4}])
def test_g_does_not_leak_across_a_peninsula(options):
    result = mp.fit_formula(f"y ~ x + {TERM}", lake(), **options)
    np.testing.assert_allclose(result.g(ACROSS), [2.94, -2.63], atol=0.3)


def test_islands_do_not_bend_a_g_that_ignores_them():
    region, rng = mp.get_manifold("region", boundary=archipelago(40)), np.random.default_rng(0)
    t = region.sample(3000, rng)
    g = 5 * t[:, 0]
    assert np.std(mp.fit(g + 0.05 * rng.normal(size=3000), None, t, region).g(t) - g) < 0.012


def test_g_does_not_leak_across_a_fold():
    (uv, faces), rng = sheet(9, 9), np.random.default_rng(0)
    mesh = mp.get_manifold("mesh", vertices=pleat(uv, gap=0.001), faces=faces)
    flat, x = rng.random((3000, 2)), rng.normal(size=3000)
    g = np.sin(9 * flat[:, 0])
    y = x + g + 0.3 * rng.normal(size=3000)
    t = pleat(flat, gap=0.001)
    on_mesh, in_space = [
        np.mean((mp.fit(y, x, t, space).g(t) - g) ** 2) for space in (mesh, "euclidean")
    ]
    assert on_mesh < min(in_space / 10, 0.01 * g.var())


def test_a_meshed_sphere_gives_the_fit_on_the_sphere():
    y, x, t = on_a_ball()
    meshed, exact = (mp.fit(y, x, t, space) for space in (GLOBE, "sphere"))
    assert np.std(meshed.g(t) - exact.g(t)) < 0.05


def test_each_lake_keeps_its_level_and_an_empty_one_is_flagged():
    lakes = shapely.MultiPolygon([shapely.box(k, 0, k + 0.99, 1) for k in range(3)])
    region, rng = mp.get_manifold("region", boundary=lakes), np.random.default_rng(0)
    t = region.sample(600, rng)
    t, shores = t[t[:, 0] < 2], np.array([[0.99, 0.5], [1, 0.5]])
    result = mp.fit(5 * (t[:, 0] >= 1) + 0.3 * rng.normal(size=len(t)), None, t, region)
    np.testing.assert_allclose(result.g(shores), [0, 5], atol=0.2)
    with pytest.warns(mp.ExtrapolationWarning):
        assert np.isfinite(result.g(np.array([[2.5, 0.5]])))


def test_sums_products_families_and_bands():
    data, rng = lake(), np.random.default_rng(1)
    data["count"] = rng.poisson(np.exp(2 + data.g / 4 + np.sin(data.hour / 12 * np.pi)))
    counts = mp.fit_formula(f"count ~ {TERM} + circle(hour, period=24)", data, family="poisson")
    np.testing.assert_allclose(counts.predict(ACROSS, link=True), [3.73, 2.34], atol=0.25)
    band = counts.terms["region(east, north)"].g_band(ACROSS)
    assert band["lower"].iloc[0] > band["upper"].iloc[1]
    both = mp.fit_formula(f"y ~ x + region + {TERM}:circle(hour, period=24)", data)
    np.testing.assert_allclose(both.g(ACROSS), [2.94, -2.63], atol=0.5)
    assert [ax.get_title() for ax in both.plot(at={"hour": [3, 9]}).child_axes] == [
        "hour = 3",
        "hour = 9",
    ]


def test_a_smooth_function_of_place_is_refused_as_a_covariate():
    with pytest.raises(mp.InputError, match="Not identifiable"):
        mp.fit_formula(f"y ~ np.sin(2 * east) + {TERM}", lake())


def test_a_point_on_land_is_named():
    data = lake(100)
    data.loc[17, ["east", "north"]] = 2, 0
    with pytest.raises(mp.PointError, match=r"17.*\(2, 0\) is 0.1 outside the region"):
        mp.fit_formula(f"y ~ x + {TERM}", data)


@pytest.mark.parametrize("name", ["mesh", "region"])
def test_the_command_saves_a_model_that_outlives_its_file(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if name == "mesh":
        data = pd.DataFrame(np.column_stack(on_a_ball(200)), columns=[*"yxabc"])
        trimesh.Trimesh(*globe(300)).export(shape := tmp_path / "ball.stl")
        formula = "y ~ x + mesh(a, b, c, path='ball.stl')"
    else:
        data, formula = lake(200), "y ~ x + region(east, north, path='lake.geojson')"
        (shape := tmp_path / "lake.geojson").write_text(shapely.to_geojson(shapely.Polygon(RING)))
    data.to_csv("rows.csv", index=False)
    expected = mp.fit_formula(formula, data).fittedvalues
    assert main(["fit", "rows.csv", formula, "--save", "model.plm"]) == 0
    shape.unlink()
    model = mp.load("model.plm")
    np.testing.assert_allclose(model.predict(data), expected, atol=1e-5)
    assert main(["predict", "model.plm", "rows.csv", "--output", "out.csv"]) == 0
    assert model.plot().collections


def colour_at(ax, point):
    ax.figure.canvas.draw()
    across, up = ax.transData.transform(point).astype(int)
    return np.asarray(ax.figure.canvas.buffer_rgba())[-up, across, :3] / 255


def test_a_region_is_coloured_near_its_data_and_never_on_land():
    result = mp.fit_formula(f"y ~ x + {TERM}", lake().query("g > -2"))
    ax = result.plot(cmap="bwr", data=False, contours=[-9, 0, 9])
    places = [(2, 0.5), (0.5, -0.5), (2, 0), (3, -0.5)]
    expected = [(1, 0, 0), (0, 0, 1), (1, 1, 1), (0.9, 0.9, 0.9)]
    np.testing.assert_allclose([colour_at(ax, place) for place in places], expected, atol=0.03)
    ax = result.plot(
        at={"x": 2}, cmap="bwr", data=False, contours=[-9, 0, 9], limits=[(0, 1), None]
    )
    np.testing.assert_allclose(colour_at(ax, (0.5, -0.5)), (1, 0, 0), atol=0.03)
    assert ax.get_xlim() == (0, 1) and ax.get_xlabel() == "east"


def test_a_mesh_shows_its_near_side_in_each_view():
    result = mp.fit(*on_a_ball(), GLOBE)
    ax = result.plot(cmap="bwr", data=False, contours=[-9, 0, 9])
    assert [text.get_text() for text in ax.texts] == ["seen from −y", "seen from +y"]
    assert [colour_at(ax, (text.get_position()[0], 0)).argmax() for text in ax.texts] == [2, 0]
    assert result.plot(plt.figure().add_subplot(projection="3d")).get_zlabel() == "z"
    with pytest.raises(mp.InputError, match="drawn whole"):
        result.plot(limits=[(0, 1), None])
