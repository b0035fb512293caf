"""Distances and densities against values computed from closed forms in 80-digit arithmetic."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

import manifold_plm as mp
from manifold_plm_plugins.geomstats_import import geomstats_space

CASES = list(
    map(json.loads, Path(__file__).with_name("reference_pairs.jsonl").read_text().splitlines())
)
RENAMED = {
    "real_projective": ("projective", {}),
    "spd_affine": ("spd", {}),
    "spd_log_euclidean": ("spd", {"metric": "log_euclidean"}),
    "kendall_planar": ("kendall", {}),
}


def build(space, params):
    match space:
        case "circle":
            return mp.scaled("circle", params["radius"])
        case "cylinder" if params["radius"] != 1:
            return mp.product(build("circle", params), "euclidean")
        case "cylinder":
            return mp.get_manifold("cylinder")
        case "so3_vector":
            vectors = geomstats_space("special_orthogonal.SpecialOrthogonal", 3, "vector")
            return mp.get_manifold("geomstats", space=vectors)
        case "product":
            return mp.product(*(build(**factor) for factor in params["factors"]))
        case "scaled":
            return mp.scaled(build(**params["base"]), params["length_factor"])
    name, options = RENAMED.get(space, (space, {}))
    return mp.get_manifold(name, **params, **options)


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['space']}-{case['tag']}")
def test_reference_pair(case):
    manifold = build(case["space"], case["params"])
    a, b = (np.concatenate([np.ravel(part) for part in case[end]]).astype(float) for end in "ab")
    distance = {"desired": case["distance"], "atol": 1e-13, "rtol": 1e-12}
    for t, s in [(a, b), (b, a)]:
        np.testing.assert_allclose(manifold.distance(t, s), **distance)
        np.testing.assert_allclose(math.hypot(*manifold.normal_coordinates(t, s)), **distance)
        np.testing.assert_allclose(manifold.volume_density(t, s), case["theta"], 1e-11, 1e-14)
