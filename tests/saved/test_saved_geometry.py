"""Manifolds that are made from files, names and masks survive saving."""

import numpy as np
import pandas as pd
import pytest
import shapely
from nibabel import freesurfer
from shapes import globe

import manifold_plm as mp
from manifold_plm.cli import main
from manifold_plm_plugins.geomstats_import import geomstats_space

SPHERE = {"space": "Hypersphere", "space_options": {"dim": 2}}
SPACES = {
    "bures_wasserstein": ("spd", {"n": 3, "metric": "bures_wasserstein"}),
    "correlation": ("correlation", {"n": 4, "triangle": True}),
    "network": ("network", {"edges": [("a", "b"), ("b", "c"), ("b", "d")], "lengths": [4, 3, 1]}),
    "ball_instance": ("geomstats", {"space": geomstats_space("poincare_ball.PoincareBall", 2)}),
    **{
        space: ("geomstats", {"space": space, "space_options": options, "metric": metric})
        for space, options, metric in [
            ("SPDMatrices", {"n": 3}, "SPDBuresWassersteinMetric"),
            ("SpecialOrthogonal", {"n": 3, "point_type": "vector"}, None),
            ("Stiefel", {"n": 3, "p": 2}, None),
            ("PreShapeSpace", {"k_landmarks": 4, "ambient_dim": 3}, "KendallShapeMetric"),
            ("FullRankCorrelationMatrices", {"n": 3}, "PolyHyperbolicCholeskyMetric"),
            ("Landmarks", {"ambient_manifold": SPHERE, "k_landmarks": 2}, None),
            ("UnivariateNormalDistributions", {}, None),
            ("HPDMatrices", {"n": 2}, None),
        ]
    },
}


@pytest.mark.parametrize("case", SPACES)
def test_loaded_model_gives_the_same_predictions(case, tmp_path):
    name, options = SPACES[case]
    manifold, rng = mp.get_manifold(name, **options), np.random.default_rng(0)
    t = manifold.sample(100, rng)
    y = manifold.distance(t[0], t) + 0.05 * rng.normal(size=100)
    result = mp.fit(y, None, t, manifold)
    result.save(tmp_path / "model.plm")
    assert result.edf > 2
    np.testing.assert_allclose(mp.load(tmp_path / "model.plm").g(t), result.fittedvalues, atol=1e-8)


@pytest.mark.parametrize(
    "term",
    [
        "region(lon, lat, path='shape')",
        "network(lon, lat, path='shape')",
        "mesh(vertex, path=['shape'])",
        "geomstats(lon, lat, space='UnivariateNormalDistributions')",
    ],
    ids=lambda term: term.partition("(")[0],
)
def test_command_saves_a_model_that_needs_no_other_file(term, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    corners = [(179, 60), (-179, 61), (-179, 62), (179, 62)]
    shapes = shapely.GeometryCollection([shapely.Polygon(corners), shapely.LineString(corners)])
    if term.startswith("mesh"):
        freesurfer.write_geometry("shape", *globe(100))
    else:
        (tmp_path / "shape").write_text(shapely.to_geojson(shapes))
    fractions, rng = np.linspace(0, 1, 100), np.random.default_rng(0)
    data = pd.DataFrame({"lon": 179 + 2 * fractions, "lat": 60 + fractions, "vertex": range(100)})
    data["y"] = np.sin(4 * fractions) + 0.1 * rng.normal(size=100)
    data.to_csv("rows.csv", index=False)
    expected = mp.fit_formula(f"y ~ {term}", data).fittedvalues
    assert main(["fit", "rows.csv", f"y ~ {term}", "--save", "model.plm"]) == 0
    (tmp_path / "shape").unlink()
    np.testing.assert_allclose(mp.load("model.plm").predict(data), expected, atol=1e-5)
